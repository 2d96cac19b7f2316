//! `MSCK REPAIR TABLE`: the `key=value` folders of a table that exists.

use std::io;

use foldhash::HashSet;
use rayon::prelude::*;

use super::Data;
use super::grouping::key_and_value;
use super::source::{Source, is_hidden, joined};
use crate::base::error::{Error, Quoted, Result};
use crate::base::location::Address;
use crate::catalog::{Transaction, View};
use crate::model::name::counted;
use crate::model::value::{HIVE_NULL, KeyType};
use crate::model::{Column, Table, TableFormat, Text};

/// What is in a table's location, and not in the catalog, and the reverse.
pub(crate) struct Repair {
    location: Text,
    keys: Vec<Column>,
    /// The values and the location of each folder.
    folders: Vec<(Vec<Text>, String)>,
    /// The same of each partition that has no files.
    gone: Vec<(Vec<Text>, Text)>,
    /// Folders that are not named as the next key asks.
    strays: Vec<String>,
}

/// A folder's path, with its values if it is a partition.
type Listed = Vec<(String, Option<Vec<Text>>)>;

fn list(source: &Source, path: String, keys: &[Column], values: Vec<Text>) -> io::Result<Listed> {
    let Some(key) = keys.get(values.len()) else { return Ok(vec![(path, Some(values))]) };
    let folders = source.list(&path)?.folders.into_par_iter().filter(|name| !is_hidden(name));
    let inner = folders.map(|name| match key_and_value(&name) {
        (Some(own), value)
            if key.is_called(&own)
                && (value == HIVE_NULL || KeyType::of(key).fits(&value))
                && !value.is_empty() =>
        {
            list(source, joined(&path, &name), keys, [&values[..], &[value]].concat())
        }
        _ => Ok(vec![(joined(&path, &name), None)]),
    });
    Ok(inner.collect::<io::Result<Vec<_>>>()?.concat())
}

impl Repair {
    /// With `drops`, it also looks for the partitions whose files are gone.
    pub(crate) fn read(view: &View, table: &Table, data: &Data, drops: bool) -> Result<Self> {
        let name = Quoted(&table.name);
        if table.keys().is_empty()
            || !matches!(table.format(), TableFormat::Hive | TableFormat::Parquet | TableFormat::Hudi)
        {
            return Err(Error::invalid(format!(
                "the table {name} has no partitions in the catalog, so there are none to find"
            )));
        }
        let location = table.location().unwrap_or_default();
        let address = Address::parse(location).ok_or_else(|| {
            Error::invalid(format!(
                "the table {name} needs a location in a folder or in S3, and has {}",
                Quoted(location)
            ))
        })?;
        let source = data.open(&address)?;
        let threads = source.threads()?;
        let listed = threads.install(|| list(&source, String::new(), table.keys(), Vec::new()));
        let listed = listed.map_err(|cause| Error::io(format_args!("list {}", Quoted(location)), cause))?;
        let mut doubtful = Vec::new();
        if drops {
            let present = HashSet::from_iter(listed.iter().map(|(path, _)| path.as_str()));
            let mut rows =
                view.partitions(table.database_name.as_deref().unwrap_or_default(), &table.name).into_iter();
            while let Some(row) = rows.next_row()? {
                let own = row
                    .location()
                    .and_then(|location| Some((address.path_of(location)?, Text::from(location))));
                doubtful.extend(
                    own.filter(|(path, _)| !present.contains(path.as_str()))
                        .map(|own| (row.values().to_vec(), own)),
                );
            }
        }
        let gone = doubtful.into_par_iter().filter(|(_, (path, _))| source.is_empty(path));
        let gone = threads.install(|| gone.map(|(values, (_, location))| (values, location)).collect());
        let (mut folders, mut strays) = (Vec::new(), Vec::new());
        for (path, values) in listed {
            let url = joined(location.trim_end_matches('/'), &path);
            match values {
                Some(values) => folders.push((values, url)),
                None => strays.push(url),
            }
        }
        Ok(Self { location: location.into(), keys: table.keys().to_vec(), folders, gone, strays })
    }

    pub(crate) fn is_of(&self, table: &Table) -> bool {
        table.location() == Some(&self.location) && table.keys() == self.keys
    }

    /// Gives a sentence on what it did.
    pub(crate) fn apply(&self, tx: &mut Transaction, table: &Table, adds: bool) -> Result<String> {
        let database = table.database_name.as_deref().unwrap_or_default();
        let mut dropped = 0;
        for (values, location) in &self.gone {
            let stored = tx.batch_get_partitions(database, &table.name, [values])?.pop().flatten();
            if stored.is_some_and(|partition| partition.location() == Some(location)) {
                tx.delete_partition(database, &table.name, values)?;
                dropped += 1;
            }
        }
        let partitions = self.folders.iter().filter(|_| adds).map(|(values, url)| {
            let mut partition = table.new_partition(values);
            partition.storage_descriptor.get_or_insert_default().location = Some(url.into());
            partition
        });
        let added =
            partitions.clone().count() - tx.batch_add_partitions(database, &table.name, partitions)?.len();
        let mut sentence = format!("{}: added {}", Quoted(&table.name), counted(added as u64, "partition"));
        if dropped > 0 {
            sentence += &format!(", and dropped {dropped}");
        }
        if let Some(first) = self.strays.first() {
            let count = counted(self.strays.len() as u64, "folder");
            sentence += &format!(
                "; passed over {count} not named KEY=VALUE with a value of the key's type, such as {first:?}"
            );
        }
        Ok(sentence)
    }
}
