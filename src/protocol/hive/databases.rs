use thrift::protocol::TType;

use super::fault::{Exception, Fault};
use super::methods::Argument::{Cascade, DeletesData, IsOptional, Object, Pattern};
use super::unused::Folders;
use super::{Answer, Call, changes, check_catalog, fits, list};
use crate::base::error::{IfPresent, Result};
use crate::catalog::View;
use crate::exchange::hive::objects::{read_database, write_database};
use crate::exchange::hive::value::Value;
use crate::model::{Database, Text};
use crate::services::access::Permission;
use crate::services::access::guard::Target;

impl Call<'_> {
    /// Spark fails on a database with no location, so such a one is shown in the warehouse.
    pub(super) fn located(&self, mut database: Database) -> Database {
        let usual = || {
            Some(
                format!(
                    "{}/{}.db",
                    self.glue.warehouse.as_ref()?.location().trim_end_matches('/'),
                    database.name
                )
                .into(),
            )
        };
        database.location_uri =
            database.location_uri.clone().filter(|location| !location.is_empty()).or_else(usual);
        database
    }

    /// Those that fit a pattern and that the caller may see.
    pub(super) fn databases(&self, view: &View, pattern: &Value) -> Result<Vec<Text>> {
        self.session.check(|guard| guard.require("glue:GetDatabases", Target::Catalog))?;
        let mut names = Vec::new();
        for database in view.databases() {
            let name = database?.name;
            if fits(pattern, &name) && self.session.lists_database("glue:GetDatabases", view, &name)? {
                names.push(name);
            }
        }
        Ok(names)
    }
}

pub(super) fn create(call: &Call<'_>) -> Answer {
    check_catalog(call.get(Object).field(8).as_str())?;
    let database = call.located(read_database(call.get(Object)));
    let location = database.location_uri.clone();
    call.write(|tx| {
        call.session.permit_database(
            tx,
            ("glue:CreateDatabase", Permission::CreateDatabase),
            &database.name,
        )?;
        call.permit_locations(location.as_deref())?;
        tx.create_lake_database(database)?;
        Ok(call.create_folders(location.as_deref())?.into())
    })
}

pub(super) fn get(call: &Call<'_>) -> Answer {
    let (view, name) = (call.view()?, call.database_name()?);
    call.session.permit_database(&view, ("glue:GetDatabase", Permission::Describe), &name)?;
    Ok(write_database(&call.located(view.database(&name)?)))
}

pub(super) fn names(call: &Call<'_>) -> Answer {
    list(
        TType::String,
        call.databases(&*call.view()?, call.get(Pattern))?.into_iter().map(|name| Ok(name.into())),
    )
}

pub(super) fn get_several(call: &Call<'_>) -> Answer {
    let view = call.view()?;
    let names = call.databases(&view, call.get(Pattern))?;
    list(TType::Struct, names.iter().map(|name| Ok(write_database(&call.located(view.database(name)?)))))
}

pub(super) fn alter(call: &Call<'_>) -> Answer {
    let (name, new) = (call.database_name()?, read_database(call.get(Object)));
    if !new.name.is_empty() && new.name != name {
        return Err(Fault::new(
            Exception::Meta,
            "this protocol cannot rename a database; use `gluestore rename`",
        ));
    }
    call.write(|tx| {
        call.session.permit_database(tx, ("glue:UpdateDatabase", Permission::Alter), &name)?;
        call.permit_locations(new.location_uri.as_deref())?;
        let stored = tx.database(&name)?;
        Ok(tx.update_database(changes::database(stored.clone(), &call.located(stored), &new))?.into())
    })
}

pub(super) fn drop(call: &Call<'_>) -> Answer {
    let (name, deletes_data) = (call.database_name()?, call.get(DeletesData).is_true());
    let (doomed, location) = call.write(|tx| {
        call.session.permit_database(tx, ("glue:DeleteDatabase", Permission::Drop), &name)?;
        if call.get(IsOptional).is_true() && tx.database(&name).if_present()?.is_none() {
            return Ok(Default::default());
        }
        if !call.get(Cascade).is_true()
            && (tx.table_count(&name)? > 0 || tx.functions(&name)?.next().is_some())
        {
            // Spark looks for these words.
            let message = format!("Database {} is not empty; drop it with CASCADE", name.escape_debug());
            return Err(Fault::new(Exception::InvalidOperation, message));
        }
        call.session.check(|guard| guard.permit_emptying(tx, &name))?;
        let (mut doomed, location) = (Folders::new(), call.located(tx.database(&name)?).location_uri);
        for table in tx.tables(&name)?.filter(|_| deletes_data) {
            doomed.extend(call.folders_of_table(tx, &name, &table?)?);
        }
        tx.delete_database(&name)?;
        Ok((doomed, location.filter(|_| deletes_data)))
    })?;
    call.delete_folders(doomed);
    location.iter().for_each(|location| call.delete_if_empty(location));
    Ok(Value::Absent)
}
