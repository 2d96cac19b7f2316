//! Adding, altering, renaming and dropping partitions.

use std::collections::{BTreeSet, HashSet};

use thrift::protocol::TType;

use super::fault::{Exception, Fault, Outcome};
use super::folders::check_leaves_nothing;
use super::methods::Argument::{
    Database, DeletesData, IsOptional, NeedsResult, Object, Objects, PartitionColumns, SkipsColumns,
};
use super::unused::{Folders, Owner, Unused};
use super::{Answer, Call, Need, changes, check_catalog, list, without_catalog};
use crate::base::error::{IfPresent, Result};
use crate::catalog::{StatisticsOf, View};
use crate::exchange::hive::objects::{
    PartitionWriter, read_columns, read_partitions, write_columns, write_partition,
};
use crate::exchange::hive::value::{Value, fields};
use crate::model::name::folded;
use crate::model::{Partition, Table, Text};
use crate::services::access::Permission::{Delete, Describe, Insert};
use crate::services::access::guard::{is_allowed, locations_in};

const ADD: Need = ("glue:BatchCreatePartition", Insert);
const ALTER: Need = ("glue:BatchUpdatePartition", Insert);
const DROP: Need = ("glue:BatchDeletePartition", Delete);

fn refusal(why: impl ToString) -> Fault {
    Fault::new(Exception::Meta, why)
}

impl Call<'_> {
    /// The call's one object, or its list of them.
    pub(super) fn objects(&self) -> &[Value] {
        if self.get(Object).is_present() {
            std::slice::from_ref(self.get(Object))
        } else {
            self.get(Objects).items()
        }
    }

    fn partitions_input(&self) -> Result<Vec<Partition>> {
        self.objects().iter().try_for_each(|partition| check_catalog(partition.field(9).as_str()))?;
        let mut partitions = read_partitions(self.objects());
        partitions.iter_mut().for_each(|partition| self.stamp(&mut partition.parameters));
        Ok(partitions)
    }

    /// Hive 4 may send partitions without their columns, which are then the call's or the table's.
    fn fill_columns(&self, table: &Table, partitions: &mut [Partition]) {
        let given = || Some(self.get(PartitionColumns)).filter(|given| given.is_present()).map(read_columns);
        if let Some(columns) = self
            .get(SkipsColumns)
            .is_true()
            .then(|| given().unwrap_or_else(|| table.columns().to_vec().into()))
        {
            let descriptors = partitions.iter_mut().flat_map(|partition| &mut partition.storage_descriptor);
            descriptors.for_each(|descriptor| descriptor.columns = Some(columns.clone()));
        }
    }

    fn target_to_alter(&self, view: &View) -> Outcome<(Text, Text)> {
        let (database, name) = self.named_target(view, ALTER)?;
        match self.session.visibility(view, &database, &name)? {
            Some(_) => Err(refusal(
                "a caller from whom columns are hidden cannot alter partitions, since it would drop those",
            )),
            None => Ok((database, name)),
        }
    }

    /// What the reply to a write has of its partitions, which is no more than a read would show.
    fn shown(
        &self,
        view: &View,
        (database, name): (&str, &str),
        partitions: Vec<Partition>,
    ) -> Result<Vec<Partition>> {
        let mut visibility = None;
        let read = self.session.permit_table(view, ("glue:GetPartitions", Describe), database, name);
        let may_read = is_allowed(
            read.and_then(|()| self.session.visibility(view, database, name)).map(|own| visibility = own),
        )?;
        let shown = |partition: Partition| match &visibility {
            _ if !may_read => Partition::new(partition.values),
            Some(visibility) => visibility.partition(partition),
            None => partition,
        };
        Ok(partitions.into_iter().map(shown).collect())
    }

    fn permit_locations_of(&self, partitions: &[Partition]) -> Result<()> {
        self.permit_locations(
            partitions.iter().flat_map(|partition| &partition.storage_descriptor).flat_map(locations_in),
        )
    }

    /// The table that partitions are for. Some methods name it only in them.
    fn table_of_partitions(&self) -> Outcome<(Text, Text)> {
        let mut named =
            self.objects().iter().map(|partition| [2, 3].map(|id| folded(partition.field(id).as_str())));
        let names = match named.clone().next() {
            Some([database, name]) if !self.get(Database).is_present() => {
                (without_catalog(&database)?, name.as_ref().into())
            }
            _ => self.names()?,
        };
        match named.all(|[database, name]| (&*database, &*name) == (&*names.0, &*names.1)) {
            true => Ok(names),
            false => Err(refusal("the partitions of one call must all be of the table that it names")),
        }
    }

    fn reply_with(&self, names: &(Text, Text), partitions: &[Partition]) -> Answer {
        if *self.get(NeedsResult) == Value::Bool(false) {
            return Ok(Value::Absent);
        }
        let mut writer = PartitionWriter::default();
        list(TType::Struct, partitions.iter().map(|partition| writer.write(partition, (&names.0, &names.1))))
    }
}

/// Gives a partition what it lacks from its table.
fn complete(table: &Table, partition: &mut Partition) -> Outcome<()> {
    if partition.values.len() != table.keys().len() || partition.values.iter().any(|value| value.is_empty()) {
        return Err(refusal(table.wrong_keys()));
    }
    if partition.location().is_none() {
        let usual = table.new_partition(&partition.values).storage_descriptor.unwrap_or_default();
        partition.storage_descriptor.get_or_insert_with(|| usual.clone()).location = usual.location.clone();
    }
    Ok(())
}

/// Adds all or none, and returns those that were new.
fn add(
    call: &Call<'_>,
    (database, name): &(Text, Text),
    partitions: impl FnOnce(&Table) -> Outcome<Vec<Partition>>,
) -> Outcome<Vec<Partition>> {
    call.write(|tx| {
        let (database, name) = call.target(tx, ADD, (database, name))?;
        let table = tx.table(&database, &name)?;
        let mut partitions = partitions(&table)?;
        call.fill_columns(&table, &mut partitions);
        partitions.iter_mut().try_for_each(|partition| complete(&table, partition))?;
        call.permit_locations_of(&partitions)?;
        if HashSet::<_>::from_iter(partitions.iter().map(|partition| &partition.values)).len()
            < partitions.len()
        {
            return Err(refusal("the list has a partition twice"));
        }
        let rejected = tx.batch_add_partitions(&database, &name, partitions.iter().cloned())?;
        if let Some(taken) = rejected.first().filter(|_| !call.get(IsOptional).is_true()) {
            return Err(taken.error.clone().into());
        }
        let (taken, mut index) = (HashSet::<_>::from_iter(rejected.iter().map(|taken| taken.index)), 0..);
        partitions.retain(|_| index.next().is_some_and(|index| !taken.contains(&index)));
        partitions.iter_mut().for_each(|partition| partition.creation_time = Some(tx.now()));
        call.create_folders(
            partitions.iter().filter(|_| table.is_managed()).filter_map(Partition::location),
        )?;
        Ok(call.shown(tx, (&database, &name), partitions)?)
    })
}

fn add_given(call: &Call<'_>) -> Outcome<((Text, Text), Vec<Partition>)> {
    let (names, partitions) = (call.table_of_partitions()?, call.partitions_input()?);
    let added = if partitions.is_empty() { partitions } else { add(call, &names, |_| Ok(partitions))? };
    Ok((names, added))
}

fn only((database, name): &(Text, Text), added: &[Partition]) -> Answer {
    Ok(write_partition(added.first().ok_or_else(|| refusal("the call has no partition"))?, (database, name)))
}

pub(super) fn add_one(call: &Call<'_>) -> Answer {
    add_given(call).and_then(|(names, added)| only(&names, &added))
}

pub(super) fn add_counting(call: &Call<'_>) -> Answer {
    Ok((add_given(call)?.1.len() as i32).into())
}

pub(super) fn add_several(call: &Call<'_>) -> Answer {
    let (names, added) = add_given(call)?;
    let columns = added
        .first()
        .filter(|_| call.get(SkipsColumns).is_true())
        .and_then(|first| first.storage_descriptor.as_ref()?.columns.as_ref());
    Ok(fields! {1 => call.reply_with(&names, &added)?, 3 => columns.map(|columns| write_columns(columns))})
}

pub(super) fn append(call: &Call<'_>) -> Answer {
    let names = call.names()?;
    let added = add(call, &names, |table| {
        let mut partition = table.new_partition(call.values(table)?);
        call.stamp(&mut partition.parameters);
        Ok(vec![partition])
    })?;
    only(&names, &added)
}

/// A partition that comes with no location keeps its own.
fn changed(old: Partition, mut new: Partition) -> Partition {
    if let Some(descriptor) = &mut new.storage_descriptor {
        descriptor.location = descriptor.location.take().or(old.location().map(Text::from));
    }
    changes::partition(old, &new)
}

pub(super) fn alter(call: &Call<'_>) -> Answer {
    let mut partitions = call.partitions_input()?;
    call.permit_locations_of(&partitions)?;
    call.write(|tx| {
        let (database, name) = call.target_to_alter(tx)?;

        call.fill_columns(&tx.table(&database, &name)?, &mut partitions);
        let update = |new: Partition| {
            Ok((new.values.clone(), changed(tx.partition(&database, &name, &new.values)?, new)))
        };
        let updates = partitions.into_iter().map(update).collect::<Result<Vec<_>>>()?;
        Ok(tx.batch_update_partitions(&database, &name, updates).map(|_| Value::Absent)?)
    })
}

pub(super) fn rename(call: &Call<'_>) -> Answer {
    let (view, new) =
        (call.view()?, call.partitions_input()?.pop().ok_or_else(|| refusal("the call has no partition"))?);
    let (database, name) = call.named_target(&view, ALTER)?;
    let table = view.table(&database, &name)?;
    let (values, target) = (call.values(&table)?, table.new_partition(&new.values));
    let source = view.partition(&database, &name, &values)?;
    let planned = match source.location().zip(target.location()).filter(|_| table.is_managed()) {
        Some((source, target)) => call.plan_move(
            source,
            target,
            Owner { database, table: name, partitions: Some([values.clone()].into()) },
        )?,
        None => None,
    };
    call.write_moving(|tx| {
        let (database, name) = call.target_to_alter(tx)?;
        let old = tx.partition(&database, &name, &values)?;
        if new.values == values {
            return Err(Fault::new(Exception::InvalidOperation, "the partition already has these values"));
        }
        let moved = planned.map(|planned| planned.confirmed(tx, old.location())).transpose()?.flatten();
        if moved.is_none() {
            check_leaves_nothing(&table, &old)?;
        }
        let mut partition = changed(old, new);
        if let Some(moved) = &moved {
            partition.storage_descriptor.get_or_insert_default().location = Some((&moved.target).into());
        }
        call.permit_locations_of(std::slice::from_ref(&partition))?;
        let [from, to] =
            [&values, &partition.values].map(|values| StatisticsOf::partition(&database, &name, values));
        let statistics =
            tx.column_statistics(&from, &Vec::from_iter(table.columns().iter().map(|column| &column.name)))?;
        tx.update_partition(&database, &name, &values, partition)?;
        statistics.iter().flatten().try_for_each(|statistics| tx.set_column_statistics(&to, statistics))?;
        Ok(moved)
    })?;
    source.location().iter().for_each(|location| call.delete_empty_parents(&table, location));
    Ok(Value::Absent)
}

/// Drops all or none, and returns them as the caller may see them.
fn drop(
    call: &Call<'_>,
    is_optional: bool,
    values: impl FnOnce(&Table) -> Outcome<Vec<Vec<Text>>>,
) -> Outcome<Vec<Partition>> {
    let (view, deletes_data) = (call.view()?, call.get(DeletesData).is_true());
    let (database, name) = call.named_target(&view, DROP)?;
    let table = view.table(&database, &name)?;
    let values = BTreeSet::from_iter(values(&table)?);
    let found = view.batch_get_partitions(&database, &name, &values)?;
    let locations = found.iter().flatten().filter(|_| deletes_data).filter_map(Partition::location);
    let folders = call.folders_to_delete(&view, (&database, &table), locations)?;
    let mut unused = Unused::among(
        folders,
        &call.session.catalog,
        Some(Owner { database, table: name, partitions: Some(values.clone()) }),
    )?;
    let dropped = call.write(|tx| {
        let ((database, name), mut dropped, mut doomed) =
            (call.named_target(tx, DROP)?, Vec::new(), Folders::new());
        let table = tx.table(&database, &name)?;
        unused.confirm(tx)?;
        for values in &values {
            let found = tx.partition(&database, &name, values);
            let Some(partition) = if is_optional { found.if_present() } else { found.map(Some) }? else {
                continue;
            };
            match partition
                .location()
                .and_then(|location| call.folder(location))
                .filter(|folder| unused.folders.contains(folder) && table.is_managed())
            {
                Some(folder) => _ = doomed.insert(folder),
                None if deletes_data => check_leaves_nothing(&table, &partition)?,
                None => {}
            }
            dropped.push(partition);
        }
        unused.folders = doomed;
        tx.batch_delete_partitions(&database, &name, dropped.iter().map(|partition| &partition.values))?;
        Ok(call.shown(tx, (&database, &name), dropped)?)
    })?;
    let folders = unused.folders.clone();
    call.delete_unused(Ok(unused));
    folders
        .iter()
        .filter_map(|folder| folder.to_str())
        .for_each(|folder| call.delete_empty_parents(&table, folder));
    Ok(dropped)
}

pub(super) fn drop_one(call: &Call<'_>) -> Answer {
    drop(call, false, |table| Ok(vec![call.values(table)?])).map(|_| true.into())
}

pub(super) fn drop_several(call: &Call<'_>) -> Answer {
    let names = call.get(Object).field(1);
    if !names.is_present() {
        return Err(refusal(
            "gluestore cannot read Hive's serialized expressions; name the partitions to drop",
        ));
    }
    let values = |table: &Table| {
        Ok(names.items().iter().map(|name| table.partition_values(name.as_str())).collect::<Result<_>>()?)
    };
    call.reply_with(&call.names()?, &drop(call, *call.get(IsOptional) != Value::Bool(false), values)?)
}
