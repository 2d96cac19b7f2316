//! Creating, altering, renaming and dropping tables.

use std::collections::HashSet;

use super::fault::{Exception, Fault, Outcome};
use super::folders::Move;
use super::methods::Argument::{Cascade, Constraints, DeletesData, ExpectedKey, ExpectedValue, Object};
use super::table_reads::READ;
use super::unused::{Folders, Owner};
use super::{Answer, Call, Need, changes, check_catalog};
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::base::location::canonical;
use crate::catalog::{StatisticsOf, Transaction, View};
use crate::exchange::hive::objects::{read_table, write_table};
use crate::exchange::hive::value::Value;
use crate::model::name::folded;
use crate::model::partition_name::escaped;
use crate::model::{Column, Columns, Partition, StorageDescriptor, Table, Text};
use crate::services::access::Permission;
use crate::services::access::guard::{LOCATION_PROPERTIES, locations_in};

const CREATE: Need = ("glue:CreateTable", Permission::CreateTable);
pub(super) const ALTER: Need = ("glue:UpdateTable", Permission::Alter);
const DROP: Need = ("glue:DeleteTable", Permission::Drop);
const POINTER: &str = "metadata_location";
/// How many partitions are rewritten at a time.
const BATCH: usize = 10_000;

fn unsupported(what: &str) -> Fault {
    Fault::new(Exception::Meta, format!("gluestore does not support {what}"))
}

/// Iceberg's library for Java retries a commit when it finds these words.
fn modified(name: &str, found: Option<&str>, expected: &str) -> Fault {
    let found = found.unwrap_or("null");
    let message = format!(
        "The table has been modified. The parameter value for key '{name}' is '{found}'. The expected value was '{expected}'"
    );
    Fault::new(Exception::Meta, message)
}

fn names_and_types(columns: &[Column]) -> Vec<[String; 2]> {
    Vec::from_iter(columns.iter().map(|column| {
        [&*column.name, column.data_type.as_deref().unwrap_or("string")].map(|text| folded(text).into_owned())
    }))
}

fn set_serde_path(descriptor: &mut StorageDescriptor, path: &str) {
    if descriptor.serde_path().is_some_and(|own| own != path) {
        descriptor
            .format
            .serde_info
            .get_or_insert_default()
            .parameters
            .get_or_insert_default()
            .insert("path", path);
    }
}

/// Spark reads from the serde's `path`, so that follows the location.
fn set_location(table: &mut Table, location: &str) {
    let descriptor = table.storage_descriptor.get_or_insert_default();
    descriptor.location = Some(location.into());
    set_serde_path(descriptor, location);
}

fn rewrite_partitions(
    tx: &mut Transaction,
    (database, table): (&str, &str),
    mut change: impl FnMut(&mut Partition),
) -> Result<()> {
    let mut last: Option<Vec<Text>> = None;
    loop {
        let query = last.iter().fold(tx.partitions(database, table), |query, last| query.after(last));
        let mut batch = query.into_iter().take(BATCH).collect::<Result<Vec<_>>>()?;
        let Some(end) = batch.last() else { return Ok(()) };
        last = Some(end.values.clone());
        batch.iter_mut().for_each(&mut change);
        tx.merge_partitions((database, table), batch.into_iter().map(Ok), true, |_| ())?;
    }
}

/// Those of the columns that are gone or have another type. Without `cascades`, partitions keep their columns.
fn delete_stale_statistics(
    tx: &mut Transaction,
    (database, name): (&str, &str),
    tables: [&Table; 2],
    cascades: bool,
) -> Result<()> {
    let [old, new] = tables.map(|table| HashSet::<_>::from_iter(names_and_types(table.columns())));
    let stale = HashSet::<_>::from_iter(old.difference(&new).map(|[column, _]| &**column));
    let all = tx.all_column_statistics(database, name)?.take_while(|entry| {
        !stale.is_empty() && entry.as_ref().map_or(true, |(values, _)| cascades || values.is_empty())
    });
    let all = all
        .map(|entry| entry.map(|(values, statistics)| (values, statistics.column_name)))
        .collect::<Result<Vec<_>>>()?;
    let mut doomed = all.iter().filter(|(_, column)| stale.contains(&*folded(column)));
    doomed.try_for_each(|(values, column)| {
        tx.delete_column_statistics(&StatisticsOf::either(database, name, values), column)
    })
}

impl Call<'_> {
    pub(super) fn permit_locations<'l>(&self, locations: impl IntoIterator<Item = &'l str>) -> Result<()> {
        self.session
            .check(|guard| locations.into_iter().try_for_each(|location| guard.permit_location(location)))
    }

    /// The table in the call.
    fn table_input(&self) -> Outcome<Table> {
        check_catalog(self.get(Object).field(17).as_str())?;
        let mut table = read_table(self.get(Object));
        if table.parameter("transactional").is_some_and(|truth| truth.eq_ignore_ascii_case("true")) {
            return Err(unsupported("ACID tables; leave out the property transactional"));
        }
        if table.table_type.as_deref() == Some("MATERIALIZED_VIEW") {
            return Err(unsupported("materialized views"));
        }
        if (1..)
            .zip(self.method.arguments)
            .any(|(id, own)| *own == Constraints && !self.arguments.field(id).items().is_empty())
        {
            return Err(unsupported("constraints; create the table without them"));
        }
        self.stamp(&mut table.parameters);
        Ok(table)
    }

    fn permit_contents(&self, table: &Table) -> Result<()> {
        let properties = LOCATION_PROPERTIES.iter().filter_map(|name| table.parameter(name));
        self.permit_locations(table.storage_descriptor.iter().flat_map(locations_in).chain(properties))?;
        self.session.check(|guard| guard.permit_definer(table))
    }

    /// This may read files, so it comes before the transaction.
    fn permit_pointer(&self, need: Need, names: (&str, &str), table: &Table) -> Result<()> {
        let Some(file) = table.metadata_location().filter(|_| self.session.guard.is_some()) else {
            return Ok(());
        };
        let view = self.view()?;
        self.glue.permit_pointer(self.caller, &view, (&self.home(&view, need, names)?, names.1), file)
    }

    fn usual_location(&self, view: &View, (database, name): (&str, &str)) -> Result<Option<String>> {
        let base = self.located(view.database(database)?).location_uri;
        Ok(base
            .map(|base| format!("{}/{}", base.trim_end_matches('/'), escaped(name).replace("..", "%2E%2E"))))
    }

    /// Iceberg's writers through Glue or REST take no lock, so a commit must follow the current one whether or not it says so.
    fn check_unchanged(&self, old: &Table, new: &Table) -> Outcome<()> {
        let [name, value] =
            [(ExpectedKey, "expected_parameter_key"), (ExpectedValue, "expected_parameter_value")].map(
                |(argument, setting)| self.get(argument).text().or(self.setting(setting).map(Text::from)),
            );
        match name.zip(value) {
            Some((name, value)) if old.parameter(&name) != Some(&value) => {
                return Err(modified(&name, old.parameter(&name), &value));
            }
            Some((name, _)) if name == POINTER => return Ok(()),
            _ => {}
        }
        match (old.metadata_location(), new.parameter("previous_metadata_location")) {
            (Some(current), previous)
                if new.metadata_location().is_some_and(|file| file != current)
                    && previous != Some(current) =>
            {
                let mut fault = modified(POINTER, Some(current), previous.unwrap_or("null"));
                fault.message += "; to change it by hand, set previous_metadata_location to the current one";
                Err(fault)
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn create(call: &Call<'_>) -> Answer {
    let mut table = call.table_input()?;
    let database = table.database_name.clone().unwrap_or_default();
    call.permit_pointer(CREATE, (&database, &table.name), &table)?;
    call.write(|tx| {
        let database = call.home(tx, CREATE, (&database, &table.name)).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Fault::new(Exception::InvalidObject, error),
            _ => error.into(),
        })?;
        if table.location().is_none() && !table.is_view() {
            let location = call.usual_location(tx, (&database, &table.name))?.ok_or_else(|| {
                Fault::new(Exception::Meta, "neither the table nor its database has a location; give one, or start the server with --warehouse")
            })?;
            table.storage_descriptor.get_or_insert_default().location = Some(location.into());
        }
        call.permit_contents(&table)?;
        let folder = table.location().filter(|_| table.is_managed()).map(Text::from);
        tx.create_table(&database, table)?;
        Ok(call.create_folders(folder.as_deref())?.into())
    })
}

/// Hive 4 asks what a table would become, since its own metastore changes types and locations.
pub(super) fn unchanged(call: &Call<'_>) -> Answer {
    Ok(write_table(&call.table_input()?))
}

/// Where a rename takes a managed table's folder from and to. One that its owner has placed stays, and so does Iceberg's, whose files name each other.
fn planned_move(call: &Call<'_>, from: (&str, &str), to: (&str, &str), new: &Table) -> Result<Option<Move>> {
    let view = call.view()?;
    let (from, to) = ((&*call.home(&view, ALTER, from)?, from.1), (&*call.home(&view, CREATE, to)?, to.1));
    let old = view.table(from.0, from.1)?;
    let Some(source) =
        old.location().filter(|_| old.is_managed() && new.is_managed() && old.metadata_location().is_none())
    else {
        return Ok(None);
    };
    let is_there = |location: Option<&str>| location.and_then(canonical) == canonical(source);
    let target =
        call.usual_location(&view, to)?.filter(|_| new.location().is_none() || is_there(new.location()));
    let Some(target) =
        target.filter(|_| is_there(call.usual_location(&view, from).ok().flatten().as_deref()))
    else {
        return Ok(None);
    };
    call.plan_move(source, &target, Owner { database: from.0.into(), table: from.1.into(), partitions: None })
}

pub(super) fn alter(call: &Call<'_>) -> Answer {
    let ((database, name), mut new) = (call.names()?, call.table_input()?);
    let (to_database, to_name) =
        (new.database_name.clone().unwrap_or_else(|| database.clone()), new.name.clone());
    let (from, to) = ((&*database, &*name), (&*to_database, &*to_name));
    call.permit_pointer(ALTER, from, &new)?;
    let planned = if from == to { None } else { planned_move(call, from, to, &new)? };
    call.write_moving(|tx| {
        let mut home = call.home(tx, ALTER, from)?;
        let old = tx.table(&home, &name)?;
        if old.target_table.is_some() {
            return Err(
                Error::invalid(format!("the table {} is a link; alter its target", Quoted(&name))).into()
            );
        }
        call.check_unchanged(&old, &new)?;
        if names_and_types(old.keys()) != names_and_types(new.keys()) && !(old.is_view() && new.is_view()) {
            return Err(Fault::new(Exception::InvalidOperation, "partition keys can not be changed"));
        }
        let moved = planned.map(|planned| planned.confirmed(tx, old.location())).transpose()?.flatten();
        if from != to {
            [READ, DROP]
                .into_iter()
                .try_for_each(|need| call.session.permit_table(tx, need, &home, &name))?;
            let target = call.home(tx, CREATE, to)?;
            // Iceberg looks for these words.
            tx.rename_table((&home, &name), (&target, &to_name)).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => {
                    Error::new(error.kind(), format!("new table {target}.{to_name} already exists"))
                }
                _ => error,
            })?;
            home = target;
        }
        // Spark has pointed the path at the folder that it expects a renamed table to be moved to.
        let stays =
            new.location().is_none() || (from != to && old.is_managed() && new.location() == old.location());
        if let Some(location) =
            moved.as_ref().map(|moved| &*moved.target).or(old.location().filter(|_| stays && !new.is_view()))
        {
            set_location(&mut new, location);
        }
        let table =
            changes::table(old.clone(), &call.session.completed(tx, old.clone())?, &new).name(&to_name);
        call.permit_contents(&table)?;
        let cascades = (call.get(Cascade).is_true() || call.setting("CASCADE") == Some("true"))
            && old.columns() != table.columns();
        if cascades {
            call.session.permit_table(
                tx,
                ("glue:BatchUpdatePartition", Permission::Insert),
                &home,
                &to_name,
            )?;
        }
        delete_stale_statistics(tx, (&home, &to_name), [&old, &table], cascades)?;
        if cascades || moved.is_some() {
            // Partitions that shared their columns go on sharing them.
            let mut last: Option<[Option<Columns>; 2]> = None;
            rewrite_partitions(tx, (&home, &to_name), |partition| {
                let Some(descriptor) = &mut partition.storage_descriptor else { return };
                if cascades {
                    if last.as_ref().is_none_or(|[before, _]| *before != descriptor.columns) {
                        last = Some([
                            descriptor.columns.clone(),
                            Some(changes::columns(&descriptor.columns, table.columns())),
                        ]);
                    }
                    descriptor.columns = last.as_ref().and_then(|[_, after]| after.clone());
                }
                let location = moved
                    .as_ref()
                    .zip(descriptor.location.as_deref())
                    .and_then(|(moved, location)| moved.relocated(location));
                descriptor.location = location.or(descriptor.location.take());
                let path = moved
                    .as_ref()
                    .zip(descriptor.serde_path())
                    .and_then(|(moved, path)| moved.relocated(path));
                path.iter().for_each(|path| set_serde_path(descriptor, path));
            })?;
        }
        tx.update_table(&home, table)?;
        Ok(moved)
    })
}

pub(super) fn drop(call: &Call<'_>) -> Answer {
    let (database, name) = call.names()?;
    let doomed = call.write(|tx| {
        let home = call.home(tx, DROP, (&database, &name))?;
        let doomed = match call.get(DeletesData).is_true() {
            true => call.folders_of_table(tx, &home, &tx.table(&home, &name)?)?,
            false => Folders::new(),
        };
        Ok(tx.delete_table(&home, &name).map(|()| doomed)?)
    })?;
    call.delete_folders(doomed);
    Ok(Value::Absent)
}
