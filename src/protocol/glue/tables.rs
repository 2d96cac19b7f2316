use serde_json::json;

use super::call::{Answer, Call, done, reply};
use super::databases::{is_shown, wants};
use super::fault::{Fault, Outcome};
use super::paging::Page;
use super::pattern;
use super::pattern::passes;
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::{UpdateOptions, View};
use crate::model::name::folded;
use crate::model::stream::ObjectWriter;
use crate::model::{Table, VersionId, ViewRepresentation};

const ICEBERG_METADATA: &str = "LATEST_ICEBERG_METADATA";

impl Call<'_> {
    /// Gives a link its target's schema, if that can be reached and the caller may see it.
    pub(super) fn present(&self, view: &View, mut table: Table) -> Table {
        if table.target_table.is_some() && table.storage_descriptor.is_none() {
            let names =
                view.follow_table_link(table.database_name.as_deref().unwrap_or_default(), &table.name);
            let target = names.and_then(|(database, name)| view.table(&database, &name));
            if let Some(Ok(target)) = self.session.tables("glue:GetTable", view, [target].into_iter()).next()
            {
                let Table { storage_descriptor, partition_keys, table_type, parameters, .. } = target;
                table = Table { storage_descriptor, partition_keys, table_type, parameters, ..table };
            }
        }
        table.status.take_if(|_| !self.request.include_status_details);
        table
    }

    fn take_table_input(&mut self) -> Outcome<Table> {
        let is_open = self.request.open_table_format_input.is_some() && !self.request.name.is_empty();
        let table = self
            .request
            .table_input
            .take()
            .map(|table| *table)
            .or_else(|| is_open.then(|| Table::new(&self.request.name)));
        let table = table.ok_or_else(|| Fault::invalid("CreateIcebergTableInput cannot be equal to null"))?;
        if table.key_with_parameters().is_some() {
            return Err(Fault::invalid("Parameters not supported for partition columns"));
        }
        if !self.request.name.is_empty() && folded(&self.request.name) != folded(&table.name) {
            return Err(Fault::invalid("Name and TableInput.Name differ. A table cannot be renamed."));
        }
        self.request.table_name = table.name.clone();
        #[cfg(feature = "iceberg")]
        self.permit_pointer(&table)?;
        Ok(table)
    }

    fn asks_for(&self, attribute: &str) -> bool {
        self.request.attributes_to_get.iter().flatten().any(|asked| asked == attribute)
    }

    fn permit_metadata(&self, view: &View, database: &str, name: &str) -> Result<()> {
        self.session.judge(view, (database, Some(name)), |table| table.permit_whole())?;
        #[cfg(feature = "iceberg")]
        self.glue.permit_metadata(self.caller, view, (database, name))?;
        Ok(())
    }

    /// Checks the file that a definition points at. That may read files, so it comes before the transaction.
    #[cfg(feature = "iceberg")]
    fn permit_pointer(&self, table: &Table) -> Outcome<()> {
        let Some(file) = table.metadata_location().filter(|_| self.session.guard.is_some()) else {
            return Ok(());
        };
        let view = self.view()?;
        Ok(self.glue.permit_pointer(self.caller, &view, (&self.database(&view)?, &table.name), file)?)
    }

    fn with_iceberg_metadata(&self, view: &View, mut table: Table) -> Outcome<Table> {
        if self.asks_for(ICEBERG_METADATA) && table.is_iceberg() {
            let database = table.database_name.as_deref().unwrap_or_default();
            self.permit_metadata(view, database, &table.name)?;
            // A link shows its target's pointer.
            if let Ok((database, name)) = view.follow_table_link(database, &table.name)
                && table.target_table.is_some()
            {
                self.permit_metadata(view, &database, &name)?;
            }
            let metadata = self.in_warehouse(|warehouse| warehouse.describe(&table))?;
            table.extra.insert("IcebergTableMetadata", metadata);
        }
        Ok(table)
    }

    /// Trims tables to `AttributesToGet`.
    fn trimmer(&self) -> Outcome<impl Fn(Table) -> Table> {
        let wants = if self.asks_for("DEFAULT") || self.asks_for(ICEBERG_METADATA) {
            None
        } else {
            wants(&self.request)?
        };
        Ok(move |table: Table| match &wants {
            None => table,
            Some(wants) => Table {
                table_type: table.table_type.filter(|_| wants("TABLE_TYPE")),
                database_name: table.database_name,
                ..Table::new(table.name)
            },
        })
    }
}

pub(super) fn create(call: &mut Call<'_>) -> Answer {
    let mut table = call.take_table_input()?;
    if let Some(input) = &call.request.open_table_format_input {
        let view = call.view()?;
        let database = view.database(&call.database(&view)?)?;
        view.check_name_is_free(&database.name, &table.name)?;
        table = call.in_warehouse(|warehouse| warehouse.define(&database, table, input, None))?;
    }
    call.write(|tx| {
        let (database, name) = (call.database(tx)?, table.name.clone());
        tx.create_table(&database, table)?;
        let mut indexes = call.request.partition_indexes.iter();
        Ok(done(indexes.try_for_each(|index| tx.create_partition_index(&database, &name, index.clone()))?))
    })
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    let (view, trim) = (call.view()?, call.trimmer()?);
    let table = call.database(&view).and_then(|database| Ok(view.table(&database, &call.request.name)?));
    let table = call.session.shown(&view, table.map_err(|fault| fault.if_missing("Entity Not Found"))?)?;
    let table = call.present(&view, table);
    reply("Table", &trim(call.with_iceberg_metadata(&view, table)?))
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    if call.asks_for(ICEBERG_METADATA) {
        return Err(Fault::invalid("Only GetTable gives LATEST_ICEBERG_METADATA."));
    }
    let (page, trim) = (Page::of(call, 100)?, call.trimmer()?);
    let (view, database) = (&page.view, call.database(&page.view)?);
    let tables: Box<dyn Iterator<Item = Result<Table>>> = if call.request.expression.is_empty() {
        Box::new(view.tables_after(&database, page.after_name(0))?)
    } else {
        let pattern = pattern::compile(&call.request.expression, true)?;
        let names = view.table_names_after(&database, page.after_name(0))?;
        Box::new(
            names
                .filter(move |name| passes(name, |name| pattern.is_match(name)))
                .map(|name| view.table(&database, &name?)),
        )
    };
    let tables =
        tables.filter(|item| passes(item, |table| is_shown(&call.request, table.federated_table.is_some())));
    let mut writer = ObjectWriter::default();
    page.answer(
        "TableList",
        call.session.tables("glue:GetTables", view, tables),
        |table| vec![table.name.clone()],
        |out, table| writer.put(out, trim(call.present(view, table))),
    )
}

/// Applies `ViewUpdateAction`: the request's dialects are added to, replace or leave the view's.
fn merge_dialects(action: &str, old: Table, new: &mut Table) -> Outcome<()> {
    let Some(definition) = &mut new.view_definition else {
        return Err(Fault::invalid("ViewUpdateAction needs a ViewDefinition."));
    };
    let mut kept: Vec<ViewRepresentation> =
        old.view_definition.and_then(|old| old.representations).unwrap_or_default();
    for given in definition.representations.take().unwrap_or_default() {
        let (at, dialect) = (
            kept.iter().position(|old| old.dialect == given.dialect),
            given.dialect.clone().unwrap_or_default(),
        );
        match (action, at) {
            ("ADD", Some(_)) => {
                return Err(Fault::invalid(format_args!("The view already has the dialect {dialect}.")));
            }
            ("REPLACE" | "DROP", None) => {
                return Err(Fault::invalid(format_args!("The view does not have the dialect {dialect}.")));
            }
            ("DROP", Some(at)) => drop(kept.remove(at)),
            (_, Some(at)) => kept[at] = given,
            (_, None) => kept.push(given),
        }
    }
    definition.representations = Some(kept);
    Ok(())
}

/// The new file is written before the transaction, which then swaps it in only for the version that it follows.
fn update_iceberg(call: &Call<'_>, input: &serde_json::Value, options: UpdateOptions) -> Answer {
    if call.request.table_input.is_some() {
        return Err(Fault::invalid("Give either TableInput, or Name and UpdateOpenTableFormatInput."));
    }
    let view = call.view()?;
    let database = call.database(&view)?;
    let old = view.table(&database, &call.request.name)?;
    #[cfg(feature = "iceberg")]
    call.glue.permit_metadata(call.caller, &view, (&database, &old.name))?;
    let new = call.in_warehouse(|warehouse| warehouse.update(&old, input))?;
    call.write(|tx| {
        if tx.table(&database, &old.name)? != old {
            return Err(Error::new(ErrorKind::Conflict, "").into());
        }
        Ok(done(tx.update_table_with(&database, new, options)?))
    })
}

pub(super) fn update(call: &mut Call<'_>) -> Answer {
    let mut options = UpdateOptions::new().skip_archive(call.request.skip_archive);
    if let Some(version) = &call.request.version_id {
        options = options.if_version(version.parse::<VersionId>()?);
    }
    if let Some(input) = &call.request.update_open_table_format_input {
        return update_iceberg(call, input, options);
    }
    let mut table = call.take_table_input()?;
    if call.glue.strict && table.view_definition.is_some() && call.request.view_update_action.is_none() {
        return Err(Fault::invalid(
            "View update action must be one of: [ADD, REPLACE, ADD_OR_REPLACE, DROP]",
        ));
    }
    call.write(|tx| {
        let database = call.database(tx)?;
        let old = tx.table(&database, &table.name)?;
        table.extra.keep_hive_member(&old.extra);
        if let Some(action) = &call.request.view_update_action {
            merge_dialects(action, old, &mut table)?;
        }
        Ok(done(tx.update_table_with(&database, table, options)?))
    })
}

pub(super) fn delete(call: &mut Call<'_>) -> Answer {
    let database = call.write(|tx| {
        let database = call.database(tx)?;
        tx.delete_table(&database, &call.request.name)?;
        Ok(database)
    })?;
    call.forget_transitions(&database, Some(&call.request.name));
    Ok(done(()))
}

pub(super) fn batch_delete(call: &mut Call<'_>) -> Answer {
    let (database, errors) = call.write(|tx| {
        let (database, mut errors) = (call.database(tx)?, Vec::new());
        for name in &call.request.tables_to_delete {
            if let Err(error) = tx.delete_table(&database, name) {
                let detail = Fault::from(error)
                    .if_missing(format_args!("Table {} not found", folded(name)))
                    .into_detail()?;
                errors.push(json!({"TableName": name, "ErrorDetail": detail}));
            }
        }
        Ok((database, errors))
    })?;
    call.request.tables_to_delete.iter().for_each(|name| call.forget_transitions(&database, Some(name)));
    reply("Errors", &errors)
}
