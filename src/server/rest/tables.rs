//! Tables and views, which differ only in their metadata.

use iceberg::spec::TableMetadata;
use serde_json::{Value, json};

use super::{Answer, Call, one_level, text};
use crate::access::Permission;
use crate::catalog::View;
use crate::error::{Error, IfPresent, Result};
use crate::iceberg::commit::{Change, Revise};
use crate::iceberg::metadata::{File, Metadata};
use crate::model::{Table, Text};

impl Call<'_> {
    /// The database that holds the tables of a namespace.
    fn database(&self, view: &View, namespace: &str) -> Result<Text> {
        view.follow_database_link(namespace)
    }

    /// The database and the metadata file of the table or view in the path.
    fn find<M: Metadata>(&self, view: &View) -> Result<(Text, String)> {
        let database = self.database(view, self.namespace())?;
        self.permit_table(self.need, &database, self.name())?;
        let file = M::file_of(&view.table(&database, self.name())?)?.to_owned();
        Ok((database, file))
    }

    fn change<'r>(&self, database: Text, name: &str, request: &'r Value) -> Result<Change<'r>> {
        self.permit_table(self.need_for(request), &database, name)?;
        self.permit_locations(request).map(|()| Change { database, name: name.into(), request })
    }

    /// The database and name in a `TableIdentifier`.
    fn identified<'v>(&self, view: &View, identifier: &'v Value) -> Result<(Text, &'v str)> {
        Ok((self.database(view, one_level(&identifier["namespace"])?)?, text(identifier, "name")?))
    }
}

fn loaded(location: Option<&str>, metadata: &dyn std::fmt::Display) -> Answer {
    Ok(format!(r#"{{"metadata-location":{},"metadata":{metadata},"config":{{}}}}"#, json!(location)))
}

fn first_of<M: Metadata>(files: &[File<M>]) -> Answer {
    let file = files.first().ok_or_else(|| Error::invalid("there is nothing to commit"))?;
    loaded(Some(&file.location), &file.metadata.to_json()?)
}

pub(super) fn list<M: Metadata>(call: &Call<'_>) -> Answer {
    let (view, after) = (call.catalog.view()?, call.after()?);
    let database = call.database(&view, call.namespace())?;
    call.permit_database(&database)?;
    let names = call
        .visit
        .tables(call.need.0, &view, view.tables_after(&database, &after)?)
        .filter(|table| table.as_ref().map_or(true, |table| M::file_of(table).is_ok()))
        .map(|table| Ok(table?.name));
    call.page("identifiers", names, |name| json!({"namespace": [call.namespace()], "name": name}))
}

pub(super) fn create<M: Revise>(call: &Call<'_>) -> Answer {
    let (view, name, warehouse) = (call.catalog.view()?, text(&call.body, "name")?, call.warehouse()?);
    let database = call.database(&view, call.namespace())?;
    call.permit_table(call.need, &database, name).and_then(|()| call.permit_locations(&call.body))?;
    view.check_name_is_free(&database, name)?;
    let first = M::first(warehouse, &view.database(&database)?, name, &call.body)?;
    if call.body["stage-create"] == true {
        return loaded(None, &first.to_json()?);
    }
    first_of(&warehouse.create(&call.catalog, &call.message(), (&database, name), first)?)
}

pub(super) fn register<M: Metadata>(call: &Call<'_>) -> Answer {
    let (name, location) = (text(&call.body, "name")?, text(&call.body, "metadata-location")?);
    let database = call.database(&call.catalog.view()?, call.namespace())?;
    call.permit_table(call.need, &database, name).and_then(|()| call.permit_locations(&call.body))?;
    let file = call.warehouse()?.load_to_register::<M>(location)?;
    call.write(|tx| {
        let table = file.point(Table::new(name), None);
        match tx.table(&database, name).if_present()? {
            Some(old) if call.body["overwrite"] == true && M::file_of(&old).is_ok() => {
                call.permit_table(("glue:UpdateTable", Permission::Alter), &database, name)?;
                tx.update_table(&database, table).map(std::mem::drop)
            }
            _ => tx.create_table(&database, table),
        }
    })?;
    first_of(&[file])
}

pub(super) fn load<M: Metadata>(call: &Call<'_>) -> Answer {
    let (database, file) = call.find::<M>(&*call.visit.now()?)?;
    call.visit.check(|guard| guard.permit_whole(&database, call.name()))?;
    loaded(Some(&file), &call.warehouse()?.read_json(&file)?)
}

pub(super) fn exists<M: Metadata>(call: &Call<'_>) -> Answer {
    Ok(call.find::<M>(&call.catalog.view()?).map(|_| String::new())?)
}

pub(super) fn commit<M: Revise>(call: &Call<'_>) -> Answer {
    let database = call.database(&call.catalog.view()?, call.namespace())?;
    let change = call.change(database, call.name(), &call.body)?;
    first_of(&call.warehouse()?.commit::<M>(&call.catalog, &call.message(), &[change])?)
}

pub(super) fn commit_all(call: &Call<'_>) -> Answer {
    let (view, requests) = (call.catalog.view()?, call.body["table-changes"].as_array());
    let changes = requests
        .ok_or_else(|| Error::invalid("the request needs a list table-changes"))?
        .iter()
        .map(|request| {
            call.identified(&view, &request["identifier"])
                .and_then(|(database, name)| call.change(database, name, request))
        });
    let changes = changes.collect::<Result<Vec<_>>>()?;
    Ok(call
        .warehouse()?
        .commit::<TableMetadata>(&call.catalog, &call.message(), &changes)
        .map(|_| String::new())?)
}

/// Gives the file that it pointed to.
fn delete<M: Metadata>(call: &Call<'_>) -> Result<String> {
    call.write(|tx| {
        call.find::<M>(tx).and_then(|(database, file)| tx.delete_table(&database, call.name()).map(|()| file))
    })
}

pub(super) fn drop<M: Metadata>(call: &Call<'_>) -> Answer {
    Ok(delete::<M>(call).map(|_| String::new())?)
}

pub(super) fn drop_table(call: &Call<'_>) -> Answer {
    if !call.option("purgeRequested").is_some_and(|truth| truth.eq_ignore_ascii_case("true")) {
        return drop::<TableMetadata>(call);
    }
    let warehouse = call.warehouse()?;
    let (database, file) = call.find::<TableMetadata>(&call.catalog.view()?)?;
    // A table can be pointed at any files in the warehouse, so deleting them is a right of its own.
    call.permit_table(("gluestore:PurgeTable", Permission::Drop), &database, call.name())?;
    warehouse.check_inside(&file)?;
    match warehouse.load(&delete::<TableMetadata>(call)?) {
        Ok(file) => warehouse.purge(&file),
        Err(error) => tracing::warn!(%error, "the files of a purged table stay"),
    }
    Ok(String::new())
}

pub(super) fn rename<M: Metadata>(call: &Call<'_>) -> Answer {
    Ok(call.write(|tx| {
        let (from, to) =
            (call.identified(tx, &call.body["source"])?, call.identified(tx, &call.body["destination"])?);
        for need in
            [call.need, ("glue:GetTable", Permission::Describe), ("glue:DeleteTable", Permission::Drop)]
        {
            call.permit_table(need, &from.0, from.1)?;
        }
        call.permit_table(("glue:CreateTable", Permission::CreateTable), &to.0, to.1)?;
        M::file_of(&tx.table(&from.0, from.1)?)?;
        tx.rename_table((&from.0, from.1), (&to.0, to.1)).map(|()| String::new())
    })?)
}

/// The report goes to the log.
pub(super) fn report_metrics(call: &Call<'_>) -> Answer {
    tracing::debug!(kind = text(&call.body, "report-type")?, metrics = %call.body["metrics"], "iceberg report");
    exists::<TableMetadata>(call)
}
