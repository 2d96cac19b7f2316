//! The objects that an import has read, sorted in a temporary store.
//!
//! ```text
//! key := space, names, what sets the object apart from its table's others, arrival number
//! row := input number, line, column, object
//! ```

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::thread;

use crossbeam::channel;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::small_kinds::Other;
use super::stager::{self, Object, Stager};
use crate::base::codec::{Decoder, malformed, prefix_end, put_varint};
use crate::base::error::{Error, Result};
use crate::base::interrupt::Interrupt;
use crate::base::text_position::TextPosition;
use crate::catalog::kinds::partition::row::{Creation, RowDecoder, RowEncoder};
use crate::catalog::{Catalog, Store, Transaction, View};
use crate::engine::space::FIRST_PLAIN;
use crate::engine::{Batch, Reader, Scan};
use crate::language::ddl::NewPartition;
use crate::model::value::{put_text, put_texts, read_texts, take_text};
use crate::model::{Database, Partition, Table, Text, VersionId};

const DATABASES: u8 = FIRST_PLAIN + 0x61;
/// A table as such sorts first, and then its versions from the newest down.
const TABLES: u8 = FIRST_PLAIN + 0x62;
const PARTITIONS: u8 = FIRST_PLAIN + 0x63;
const OTHERS: u8 = FIRST_PLAIN + 0x64;
/// Partitions from DDL, in the order that they came.
const NEW_PARTITIONS: u8 = FIRST_PLAIN + 0x65;
const ARRIVAL_LEN: usize = 8;
const BATCH_BYTES: usize = 2 << 20;
/// How far the reading may run ahead, in what it hands over at a time.
const BATCHES_WAITING: usize = 2;

pub(super) struct Staging {
    catalog: Catalog,
    pub(super) inputs: Vec<String>,
    arrivals: u64,
    /// The first few `CatalogId`s in the input.
    pub(super) accounts: BTreeSet<Text>,
    /// The database of the first table.
    pub(super) first_database: Option<Text>,
}

fn key_of(space: u8, names: &[&str]) -> Vec<u8> {
    let mut key = Vec::with_capacity(96);
    key.push(space);
    names.iter().for_each(|name| put_text(name, &mut key));
    key
}

fn table_key(database: &str, table: &str, version: Option<VersionId>) -> Vec<u8> {
    let mut key = key_of(TABLES, &[database, table]);
    key.extend(version.map_or(0, |version| !version.0).to_be_bytes());
    key
}

fn partition_key((database, table): (&str, &str), values: &[Text]) -> Vec<u8> {
    let mut key = key_of(PARTITIONS, &[database, table]);
    put_texts(values, &mut key);
    key
}

impl Staging {
    pub(super) fn new(interrupt: Option<&Interrupt>) -> Result<Self> {
        let file = tempfile::tempfile().map_err(|cause| Error::io("create a temporary file", cause))?;
        let catalog = Store::options().cache_bytes(16 << 20).scratch(&file)?.catalog();
        let catalog =
            interrupt.into_iter().fold(catalog, |catalog, interrupt| catalog.with_interrupt(interrupt));
        Ok(Self { catalog, inputs: Vec::new(), arrivals: 0, accounts: BTreeSet::new(), first_database: None })
    }

    /// Adds the objects of one input. A second thread encodes and sorts them while this one reads on.
    pub(super) fn stage<T>(
        &mut self,
        name: &str,
        progress: &(dyn Fn(u64) + Sync),
        read: impl FnOnce(&mut Stager) -> Result<T>,
    ) -> Result<T> {
        self.inputs.push(name.to_owned());
        let ((sender, receiver), (spent, returned)) =
            (channel::bounded::<stager::Batch>(BATCHES_WAITING), channel::unbounded());
        let store = move || {
            self.catalog.clone().write(|tx| {
                let (batch, encoder) = (tx.txn().batch(), RowEncoder::default());
                let mut sink = Sink { staging: self, tx, batch, encoder, progress };
                for mut objects in receiver {
                    for (object, position) in &mut objects {
                        sink.add(object, *position)
                            .map_err(|error| error.within(format!("{name}:{position}")))?;
                    }
                    let _ = spent.send(objects);
                }
                sink.flush()
            })
        };
        thread::scope(|scope| {
            let storing =
                thread::Builder::new().name("gluestore-import".to_owned()).spawn_scoped(scope, store);
            let storing = storing.map_err(|cause| Error::io("start a thread", cause))?;
            let outcome = read(&mut Stager::new(sender, returned));
            // Its error is about an earlier object, and is what stopped the reading.
            storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(outcome)
        })
    }

    pub(super) fn origin(&self, number: usize, position: TextPosition) -> Origin<'_> {
        Origin { input: self.inputs.get(number).map_or("", String::as_str), number, position }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    pub(super) fn view(&self) -> Result<View> {
        self.catalog.view()
    }
}

struct Sink<'s> {
    staging: &'s mut Staging,
    tx: &'s mut Transaction,
    batch: Batch,
    encoder: RowEncoder,
    progress: &'s dyn Fn(u64),
}

impl Sink<'_> {
    fn flush(&mut self) -> Result<()> {
        (self.progress)(self.staging.arrivals);
        let full = std::mem::replace(&mut self.batch, self.tx.txn().batch());
        self.tx.txn().apply(full)
    }

    fn start_row(&mut self, position: TextPosition, account: Option<Text>) -> Vec<u8> {
        if self.staging.accounts.len() < 8 {
            self.staging.accounts.extend(account);
        }
        let mut row = Vec::with_capacity(128);
        for number in [self.staging.inputs.len() as u64 - 1, position.line, position.column] {
            put_varint(&mut row, number);
        }
        row
    }

    fn put(&mut self, mut key: Vec<u8>, row: &[u8]) -> Result<()> {
        self.staging.arrivals += 1;
        key.extend(self.staging.arrivals.to_be_bytes());
        self.batch.write(&key, None, Some(row));
        if self.batch.weight() > BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    fn put_json(&mut self, key: Vec<u8>, mut row: Vec<u8>, object: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut row, object).map_err(|fault| Error::invalid(fault.to_string()))?;
        self.put(key, &row)
    }

    fn add(&mut self, object: &mut Object, position: TextPosition) -> Result<()> {
        match object {
            Object::Database(database) => {
                let row = self.start_row(position, database.catalog_id.take());
                self.put_json(key_of(DATABASES, &[&database.name]), row, database)
            }
            Object::Other(other) => {
                let row = self.start_row(position, None);
                self.put_json(key_of(OTHERS, &[&other.identity()]), row, other)
            }
            Object::Table(database, table, version) => {
                self.staging.first_database.get_or_insert_with(|| database.clone());
                table.version_id = version.or(table.version_id);
                let row = self.start_row(position, table.catalog_id.take());
                self.put_json(table_key(database, &table.name, *version), row, table)
            }
            Object::NewPartition([database, table], new) => {
                let (mut key, row) =
                    (key_of(NEW_PARTITIONS, &[database, table]), self.start_row(position, None));
                key.extend(self.staging.arrivals.to_be_bytes());
                self.put_json(key, row, new)
            }
            Object::Partition([database, table], partition) => {
                let mut row = self.start_row(position, partition.catalog_id.take());
                Creation { commit: 0, time: partition.creation_time }.put(&mut row);
                self.encoder.put_body(self.tx, partition, &mut row)?;
                self.put(partition_key((database, table), &partition.values), &row)
            }
        }
    }
}

/// Where in the input an object was.
#[derive(Clone, Copy)]
pub(super) struct Origin<'s> {
    input: &'s str,
    number: usize,
    position: TextPosition,
}

impl Origin<'_> {
    /// Sorts as the input was read.
    pub(super) fn order(&self) -> (usize, u64, u64) {
        (self.number, self.position.line, self.position.column)
    }
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.input, self.position)
    }
}

/// An object as the input last gave it.
pub(super) struct Found<'s, T> {
    pub(super) object: T,
    pub(super) origin: Origin<'s>,
    /// Where it was given before with other content.
    pub(super) overrides: Vec<Origin<'s>>,
}

/// Reads what was staged.
pub(super) struct Staged<'s> {
    pub(super) staging: &'s Staging,
    pub(super) view: &'s View,
    pub(super) reader: Reader<'s>,
}

impl Staged<'_> {
    fn objects<T, D>(&self, start: &[u8], end: Vec<u8>, decode: D) -> Result<Objects<'_, T, D>>
    where
        D: FnMut(&[u8], &[u8]) -> Result<T>,
    {
        let scan = self.reader.range(start, end)?;
        Ok(Objects { scan, staging: self.staging, decode, gives_all: false, item: PhantomData })
    }

    fn json_objects<T: DeserializeOwned + PartialEq>(
        &self,
        start: &[u8],
        end: Vec<u8>,
    ) -> Result<impl Iterator<Item = Result<Found<'_, T>>> + use<'_, T>> {
        self.objects(start, end, |_, json| serde_json::from_slice(json).map_err(|_| malformed()))
    }

    pub(super) fn databases(&self) -> Result<impl Iterator<Item = Result<Found<'_, Database>>>> {
        self.json_objects(&[DATABASES], vec![DATABASES + 1])
    }

    pub(super) fn others(&self) -> Result<impl Iterator<Item = Result<Found<'_, Other>>>> {
        self.json_objects(&[OTHERS], vec![OTHERS + 1])
    }

    fn each_owner(&self, space: u8, mut visit: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
        let mut scan = self.reader.prefix(&[space])?;
        while let Some((key, _)) = scan.row() {
            let mut names = Decoder(&key[1..]);
            let (database, table) = (take_text(&mut names)?, take_text(&mut names)?);
            visit(&database, &table)?;
            let next = prefix_end(&key_of(space, &[&database, &table]));
            scan.skip_to(&next)?;
        }
        Ok(())
    }

    /// Shows `visit` the names of each table that the input gives, as such or in versions.
    pub(super) fn each_table(&self, visit: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
        self.each_owner(TABLES, visit)
    }

    pub(super) fn each_table_with_partitions(
        &self,
        visit: impl FnMut(&str, &str) -> Result<()>,
    ) -> Result<()> {
        self.each_owner(PARTITIONS, visit)
    }

    pub(super) fn each_table_with_new_partitions(
        &self,
        visit: impl FnMut(&str, &str) -> Result<()>,
    ) -> Result<()> {
        self.each_owner(NEW_PARTITIONS, visit)
    }

    pub(super) fn new_partitions(
        &self,
        database: &str,
        table: &str,
    ) -> Result<impl Iterator<Item = Result<Found<'_, NewPartition>>> + use<'_>> {
        let prefix = key_of(NEW_PARTITIONS, &[database, table]);
        self.json_objects(&prefix, prefix_end(&prefix))
    }

    pub(super) fn table(&self, database: &str, table: &str) -> Result<Option<Found<'_, Table>>> {
        let key = table_key(database, table, None);
        self.json_objects(&key, prefix_end(&key))?.next().transpose()
    }

    /// Each time that the input defines a table.
    pub(super) fn every_definition(
        &self,
        database: &str,
        table: &str,
    ) -> Result<impl Iterator<Item = Result<Found<'_, Table>>> + use<'_>> {
        let key = table_key(database, table, None);
        let objects = self.objects(&key, prefix_end(&key), |_, json| {
            serde_json::from_slice(json).map_err(|_| malformed())
        })?;
        Ok(Objects { gives_all: true, ..objects })
    }

    /// Newest first.
    pub(super) fn versions(
        &self,
        database: &str,
        table: &str,
    ) -> Result<impl Iterator<Item = Result<Found<'_, Table>>> + use<'_>> {
        let end = prefix_end(&key_of(TABLES, &[database, table]));
        self.json_objects(&prefix_end(&table_key(database, table, None)), end)
    }

    pub(super) fn partitions(
        &self,
        database: &str,
        table: &str,
    ) -> Result<impl Iterator<Item = Result<Found<'_, Partition>>> + use<'_>> {
        let (prefix, mut decoder) = (key_of(PARTITIONS, &[database, table]), RowDecoder::default());
        let prefix_len = prefix.len();
        self.objects(&prefix, prefix_end(&prefix), move |key, row| {
            decoder.decode(self.view, Some(&self.reader), read_texts(&key[prefix_len..])?, row)
        })
    }

    pub(super) fn has_table(&self, database: &str, table: &str) -> Result<bool> {
        [TABLES, PARTITIONS, NEW_PARTITIONS].into_iter().try_fold(false, |has, space| {
            Ok(has || self.reader.prefix(&key_of(space, &[database, table]))?.row().is_some())
        })
    }

    pub(super) fn has_partition(&self, table: (&str, &str), values: &[Text]) -> Result<bool> {
        Ok(self.reader.prefix(&partition_key(table, values))?.row().is_some())
    }
}

struct Objects<'s, T, D> {
    scan: Scan<'s>,
    staging: &'s Staging,
    decode: D,
    /// Whether an object that comes again is given each time.
    gives_all: bool,
    item: PhantomData<T>,
}

impl<'s, T: PartialEq, D: FnMut(&[u8], &[u8]) -> Result<T>> Objects<'s, T, D> {
    fn take(&mut self) -> Result<Option<Found<'s, T>>> {
        let (mut found, mut identity) = (None::<Found<'s, T>>, Vec::new());
        while let Some((key, row)) = self.scan.row() {
            let key = &key[..key.len().saturating_sub(ARRIVAL_LEN)];
            if found.is_some() && (self.gives_all || key != identity) {
                break;
            }
            key.clone_into(&mut identity);
            let mut row = Decoder(row);
            let origin = self
                .staging
                .origin(row.length()?, TextPosition { line: row.varint()?, column: row.varint()? });
            let object = (self.decode)(key, row.0)?;
            let overrides = found.map_or_else(Vec::new, |mut earlier| {
                earlier.overrides.extend((earlier.object != object).then_some(earlier.origin));
                earlier.overrides
            });
            found = Some(Found { object, origin, overrides });
            self.scan.advance()?;
        }
        Ok(found)
    }
}

impl<'s, T: PartialEq, D: FnMut(&[u8], &[u8]) -> Result<T>> Iterator for Objects<'s, T, D> {
    type Item = Result<Found<'s, T>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take().transpose()
    }
}
