//! Tables and views, which differ only in their metadata.

use serde_json::{Value, json};

use super::routes::Need;
use super::{Answer, Call, one_level, text};
use crate::base::error::{Error, IfPresent, Result};
use crate::catalog::View;
use crate::model::{Table, Text};
use crate::services::access::Permission;
use crate::services::access::guard::is_allowed;
use crate::services::iceberg::commit::{Change, Revise};
use crate::services::iceberg::holders::Holder;
use crate::services::iceberg::metadata::{File, Metadata};
use crate::services::iceberg::spec::TableMetadata;

const READ: Need = ("glue:GetTable", Permission::Describe);
const OVERWRITE: Need = ("glue:UpdateTable", Permission::Alter);
const PURGE: Need = ("gluestore:PurgeTable", Permission::Drop);

impl Call<'_> {
    /// The database that holds the tables of a namespace.
    fn database(&self, view: &View, namespace: &str) -> Result<Text> {
        view.follow_database_link(namespace)
    }

    /// The database and the metadata file of the table or view in the path.
    fn find<M: Metadata>(&self, view: &View) -> Result<(Text, String)> {
        let database = self.database(view, self.namespace())?;
        self.session.permit_table(view, self.need, &database, self.name())?;
        let file = M::file_of(&view.table(&database, self.name())?)?.to_owned();
        Ok((database, file))
    }

    fn change<'r>(&self, view: &View, database: Text, name: &str, request: &'r Value) -> Result<Change<'r>> {
        self.session.permit_table(view, self.need_for(request), &database, name)?;
        if view.id_of(&database, Some(name))?.is_some() && self.need_for(request) == self.need {
            // The reply to a commit is the whole metadata.
            self.session.permit_table(view, READ, &database, name)?;
            self.session.check(|_| self.check_uuid_stays(&view.table(&database, name)?, request))?;
        }
        self.glue.permit_metadata(self.caller, view, (&database, name))?;
        self.permit_locations(request).map(|()| Change { database, name: name.into(), request })
    }

    /// The UUID says whose files are, so a caller that could choose it could claim another table's.
    fn check_uuid_stays(&self, table: &Table, commit: &Value) -> Result<()> {
        let updates = commit["updates"].as_array().into_iter().flatten();
        for assigned in updates.filter(|update| update["action"] == "assign-uuid") {
            let own = table.metadata_location().and_then(|file| self.glue.warehouse.as_ref()?.uuid_in(file));
            let is_own =
                |own: &String| assigned["uuid"].as_str().is_some_and(|uuid| uuid.eq_ignore_ascii_case(own));
            if own.is_some_and(|own| !own.is_empty() && !is_own(&own)) {
                return Err(Error::invalid(
                    "under access control a table keeps its UUID; leave out the assign-uuid",
                ));
            }
        }
        Ok(())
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
    loaded(Some(&file.location), &file.metadata.to_json())
}

pub(super) fn list<M: Metadata>(call: &Call<'_>) -> Answer {
    let (view, after) = (call.catalog.view()?, call.after()?);
    let database = call.database(&view, call.namespace())?;
    call.permit_database(&view, &database)?;
    let names = call
        .session
        .tables(call.need.0, &view, view.tables_after(&database, &after)?)
        .filter(|table| table.as_ref().map_or(true, |table| M::file_of(table).is_ok()))
        .map(|table| Ok(table?.name));
    call.page("identifiers", names, |name| json!({"namespace": [call.namespace()], "name": name}))
}

pub(super) fn create<M: Revise>(call: &Call<'_>) -> Answer {
    let (view, name, warehouse) = (call.catalog.view()?, text(&call.body, "name")?, call.warehouse()?);
    let database = call.database(&view, call.namespace())?;
    call.session
        .permit_table(&view, call.need, &database, name)
        .and_then(|()| call.permit_locations(&call.body))?;
    view.check_name_is_free(&database, name)?;
    let first = M::first(warehouse, &view.database(&database)?, name, &call.body)?;
    if call.body["stage-create"] == true {
        return loaded(None, &first.to_json());
    }
    first_of(&warehouse.create(
        (&call.catalog, &call.glue.holders),
        &call.message(),
        (&database, name),
        first,
    )?)
}

pub(super) fn register<M: Metadata>(call: &Call<'_>) -> Answer {
    let (name, location) = (text(&call.body, "name")?, text(&call.body, "metadata-location")?);
    let view = call.catalog.view()?;
    let database = call.database(&view, call.namespace())?;
    call.session
        .permit_table(&view, call.need, &database, name)
        .and_then(|()| call.permit_locations(&call.body))?;
    call.glue.permit_pointer(call.caller, &view, (&database, name), location)?;
    // If the table has this pointer already, that has checked nothing, and the reply is the whole metadata.
    if view.table(&database, name).if_present()?.is_some_and(|old| old.metadata_location() == Some(location))
    {
        call.session.permit_table(&view, READ, &database, name)?;
        call.glue.permit_metadata(call.caller, &view, (&database, name))?;
    }
    let file = call.warehouse()?.load_to_register::<M>(location)?;
    call.permit_locations(
        &json!({"location": file.metadata.folder(), "properties": file.metadata.settings()}),
    )?;
    call.write(|tx| {
        let table = file.point(Table::new(name), None);
        match tx.table(&database, name).if_present()? {
            Some(old) if call.body["overwrite"] == true && M::file_of(&old).is_ok() => {
                call.session.permit_table(tx, OVERWRITE, &database, name)?;
                tx.update_table(&database, table).map(std::mem::drop)
            }
            _ => tx.create_table(&database, table),
        }
    })?;
    first_of(&[file])
}

pub(super) fn load<M: Metadata>(call: &Call<'_>) -> Answer {
    let view = call.session.now()?;
    let (database, file) = call.find::<M>(&view)?;
    call.session.check(|guard| guard.table(&view, &database, call.name())?.permit_whole())?;
    call.glue.permit_metadata(call.caller, &view, (&database, call.name()))?;
    loaded(Some(&file), &call.warehouse()?.read_json(&file)?)
}

pub(super) fn exists<M: Metadata>(call: &Call<'_>) -> Answer {
    Ok(call.find::<M>(&call.catalog.view()?).map(|_| String::new())?)
}

pub(super) fn commit<M: Revise>(call: &Call<'_>) -> Answer {
    let view = call.catalog.view()?;
    let change = call.change(&view, call.database(&view, call.namespace())?, call.name(), &call.body)?;
    first_of(&call.warehouse()?.commit::<M>(
        (&call.catalog, &call.glue.holders),
        &call.message(),
        &[change],
    )?)
}

pub(super) fn commit_all(call: &Call<'_>) -> Answer {
    let (view, requests) = (call.catalog.view()?, call.body["table-changes"].as_array());
    let changes = requests
        .ok_or_else(|| Error::invalid("the request needs a list table-changes"))?
        .iter()
        .map(|request| {
            call.identified(&view, &request["identifier"])
                .and_then(|(database, name)| call.change(&view, database, name, request))
        });
    let changes = changes.collect::<Result<Vec<_>>>()?;
    Ok(call
        .warehouse()?
        .commit::<TableMetadata>((&call.catalog, &call.glue.holders), &call.message(), &changes)
        .map(|_| String::new())?)
}

pub(super) fn drop<M: Metadata>(call: &Call<'_>) -> Answer {
    call.write(|tx| call.find::<M>(tx).and_then(|(database, _)| tx.delete_table(&database, call.name())))?;
    Ok(String::new())
}

pub(super) fn drop_table(call: &Call<'_>) -> Answer {
    if !call.option("purgeRequested").is_some_and(|truth| truth.eq_ignore_ascii_case("true")) {
        return drop::<TableMetadata>(call);
    }
    let warehouse = call.warehouse()?;
    let (id, file) = call.write(|tx| {
        let (database, file) = call.find::<TableMetadata>(tx)?;
        // A drop can be undone and a purge cannot, so it is a right of its own.
        call.session.permit_table(tx, PURGE, &database, call.name())?;
        warehouse.check_inside(&file)?;
        let id = tx.id_of(&database, Some(call.name()))?;
        tx.delete_table(&database, call.name()).map(|()| (id, file))
    })?;
    // A dropped original can be restored, so its files go only if the caller could have purged it.
    let keeps = |dropped: &Holder| {
        let may_purge = || {
            call.glue.judge_holder(call.caller, dropped, |table| is_allowed(table.check(PURGE.0, PURGE.1)))
        };
        // Nothing that is done on a branch may keep `main` from restoring a table.
        let is_of_main = call.catalog.branch() != crate::catalog::Store::MAIN
            && call.catalog.on_main().view()?.knows(dropped.identity.id)?;
        Ok(is_of_main || (Some(dropped.identity.id) < id && !may_purge()?))
    };
    if let Err(error) = warehouse.purge((call.catalog.store(), &call.glue.holders), &file, keeps) {
        tracing::warn!(%error, "the files of a purged table stay");
    }
    Ok(String::new())
}

pub(super) fn rename<M: Metadata>(call: &Call<'_>) -> Answer {
    Ok(call.write(|tx| {
        let (from, to) =
            (call.identified(tx, &call.body["source"])?, call.identified(tx, &call.body["destination"])?);
        for need in [call.need, READ, ("glue:DeleteTable", Permission::Drop)] {
            call.session.permit_table(tx, need, &from.0, from.1)?;
        }
        call.session.permit_table(tx, ("glue:CreateTable", Permission::CreateTable), &to.0, to.1)?;
        M::file_of(&tx.table(&from.0, from.1)?)?;
        tx.rename_table((&from.0, from.1), (&to.0, to.1)).map(|()| String::new())
    })?)
}

/// The report goes to the log.
pub(super) fn report_metrics(call: &Call<'_>) -> Answer {
    tracing::debug!(kind = text(&call.body, "report-type")?, metrics = %call.body["metrics"], "iceberg report");
    exists::<TableMetadata>(call)
}
