//! Changing an object through Hive without losing what Hive cannot see of it.
//!
//! A client sends back the whole object as it was shown, with its changes. So each member that differs from what was shown
//! is taken from the client, and all the rest stays as it is stored.

use std::collections::HashMap;

use crate::exchange::hive::objects::{
    read_database, read_function, read_partitions, read_table, write_database, write_function,
    write_partition, write_table,
};
use crate::model::name::folded;
use crate::model::{
    Column, Columns, Database, Extra, Function, HIVE_MEMBER, Parameters, Partition, StorageDescriptor, Table,
    Text,
};

macro_rules! take_changed {
    ($stored:expr, $shown:expr, $new:expr; $($member:ident),*) => {
        $(if $new.$member != $shown.$member {
            $stored.$member.clone_from(&$new.$member);
        })*
    };
}

fn take_hive_member(stored: &mut Extra, new: &Extra) {
    stored.insert(HIVE_MEMBER, new.get(HIVE_MEMBER).cloned().unwrap_or_default());
}

/// A column that stays keeps the case of its name, and its parameters.
pub(super) fn columns(stored: &Option<Columns>, new: &[Column]) -> Columns {
    let stored = HashMap::<_, _>::from_iter(
        stored.iter().flat_map(|all| all.iter()).map(|column| (folded(&column.name), column)),
    );
    let column = |new: &Column| match stored.get(&folded(&new.name)) {
        Some(old) => {
            Column { data_type: new.data_type.clone(), comment: new.comment.clone(), ..(*old).clone() }
        }
        None => new.clone(),
    };
    new.iter().map(column).collect()
}

fn take_columns(stored: &mut Option<Columns>, shown: &Option<Columns>, new: &Option<Columns>) {
    if new != shown {
        *stored = new.as_ref().map(|new| columns(stored, new));
    }
}

fn take_descriptor(
    stored: &mut Option<StorageDescriptor>,
    shown: &Option<StorageDescriptor>,
    new: &Option<StorageDescriptor>,
) {
    let Some((shown, new)) = shown.as_ref().zip(new.as_ref()).filter(|(shown, new)| shown != new) else {
        return;
    };
    let stored = stored.get_or_insert_default();
    take_columns(&mut stored.columns, &shown.columns, &new.columns);
    take_changed!(stored, shown, new; location, parameters);
    take_changed!(stored.format, shown.format, new.format; input_format, output_format, compressed, number_of_buckets, serde_info,
        bucket_columns, sort_columns, skewed_info, stored_as_sub_directories);
}

/// What is only shown, and comes back untouched, is not stored.
fn take_parameters(stored: &mut Option<Parameters>, shown: &Option<Parameters>, new: &Option<Parameters>) {
    if let Some((shown, new)) = shown.as_ref().zip(new.as_ref()).filter(|(shown, new)| shown != new) {
        let old = stored.take().unwrap_or_default();
        let kept = new.iter().filter_map(|(name, value)| {
            Some((name, if shown.get(name) == Some(value) { old.get(name)? } else { value }))
        });
        *stored = Some(kept.collect());
    }
}

pub(super) fn database(mut stored: Database, shown: &Database, new: &Database) -> Database {
    let shown = read_database(&write_database(shown));
    take_changed!(stored, shown, new; description, parameters);
    stored.location_uri =
        new.location_uri.clone().filter(|_| new.location_uri != shown.location_uri).or(stored.location_uri);
    take_hive_member(&mut stored.extra, &new.extra);
    stored
}

pub(super) fn table(mut stored: Table, shown: &Table, new: &Table) -> Table {
    let shown = read_table(&write_table(shown));
    take_changed!(stored, shown, new; owner, last_access_time, retention, view_original_text, view_expanded_text, table_type);
    take_parameters(&mut stored.parameters, &shown.parameters, &new.parameters);
    take_columns(&mut stored.partition_keys, &shown.partition_keys, &new.partition_keys);
    take_descriptor(&mut stored.storage_descriptor, &shown.storage_descriptor, &new.storage_descriptor);
    take_hive_member(&mut stored.extra, &new.extra);
    stored
}

pub(super) fn partition(mut stored: Partition, new: &Partition) -> Partition {
    for shown in read_partitions(&[write_partition(&stored, (&Text::default(), &Text::default()))]) {
        take_changed!(stored, shown, new; values, last_access_time, parameters);
        take_descriptor(&mut stored.storage_descriptor, &shown.storage_descriptor, &new.storage_descriptor);
    }
    stored
}

pub(super) fn function(mut stored: Function, new: &Function) -> Function {
    let shown = read_function(&write_function(&stored));
    take_changed!(stored, shown, new; function_name, class_name, owner_name, owner_type, resource_uris);
    stored
}
