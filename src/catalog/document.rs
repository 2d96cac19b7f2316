//! Rows for the small, rare objects that hang on a database or a table, stored as canonical JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::content::{canonical_json, storable_json, stored_json};
use super::database::DatabaseRef;
use super::event::{Action, Event};
use super::fingerprint::{Fingerprint, Tally};
use super::table::TableRef;
use super::{Outcome, Transaction, keys};
use crate::codec::{Decoder, put_bytes};
use crate::engine::Reader;
use crate::error::Result;
use crate::model::{ColumnStatistics, Function, Timestamp};

const LAYOUT: u8 = 1;

pub(super) const OF_DATABASES: [u8; 2] = [keys::FUNCTION, keys::TAGS];
pub(super) const OF_TABLES: [u8; 2] = [keys::DECLARED_INDEXES, keys::STATISTICS];

pub(super) enum Owner<'a> {
    Database(&'a DatabaseRef),
    Table(&'a mut TableRef),
}

pub(super) fn encode(document: &impl Serialize) -> Result<Vec<u8>> {
    Ok([&[LAYOUT], storable_json(document)?.as_bytes()].concat())
}

pub(super) fn decode<T: DeserializeOwned>(row: &[u8]) -> Result<T> {
    let mut input = Decoder(row);
    input.layout(LAYOUT)?;
    stored_json(input.text_of(input.0.len())?)
}

pub(super) fn get<T: DeserializeOwned>(reader: &Reader<'_>, key: &[u8]) -> Result<Option<T>> {
    reader.get(key)?.map(|row| decode(row.value())).transpose()
}

fn fingerprint_of(key: &[u8], row: &[u8]) -> Result<Fingerprint> {
    let timeless = match key[0] {
        keys::FUNCTION => canonical_json(&Function { create_time: None, ..decode(row)? }),
        keys::STATISTICS => {
            canonical_json(&decode::<ColumnStatistics>(row)?.analyzed_time(Timestamp::default()))
        }
        _ => canonical_json(&decode::<serde_json::Value>(row)?),
    };
    let (_, name) = keys::split_owner(key)?;
    Ok(Fingerprint::of(b'a', |out| {
        out.push(key[0]);
        put_bytes(out, name);
        put_bytes(out, timeless.as_bytes());
    }))
}

/// Reads all of an owner's documents. A table keeps this sum in its head, as it may have millions.
pub(super) fn tally(reader: &Reader<'_>, spaces: [u8; 2], owner: u64) -> Result<Tally> {
    let mut tally = Tally::default();
    for space in spaces {
        let documents = reader.prefix(&keys::owned(space, owner))?;
        documents.try_for_each(|key, row| fingerprint_of(key, row).map(|member| tally.add(member)))?;
    }
    Ok(tally)
}

impl Transaction {
    fn write_document(&mut self, key: &[u8], row: Option<&[u8]>, owner: &mut Owner<'_>) -> Result<Outcome> {
        let old = self.reader()?.get(key)?;
        let old = old.as_ref().map(|old| old.value());
        if old == row {
            return Ok(Outcome::Unchanged);
        }
        let action = match key[0] {
            keys::FUNCTION => Action::FunctionsChanged,
            keys::TAGS => Action::TagsChanged,
            keys::STATISTICS => Action::StatisticsChanged,
            _ => Action::IndexesChanged,
        };
        self.atomically(|tx| {
            tx.txn().write(key, row)?;
            let event = match owner {
                Owner::Database(database) => Event::of_database(action, database),
                Owner::Table(table) => {
                    let mut documents = table.head.documents;
                    old.map(|old| fingerprint_of(key, old))
                        .transpose()?
                        .inspect(|old| documents.remove(*old));
                    row.map(|row| fingerprint_of(key, row)).transpose()?.inspect(|new| documents.add(*new));
                    tx.set_documents(table, documents)?;
                    Event::of_table(action, table)
                }
            };
            tx.record(event);
            Ok(if old.is_none() { Outcome::Created } else { Outcome::Updated })
        })
    }

    /// Stores a document unless it is there already.
    pub(super) fn put_document(
        &mut self,
        key: &[u8],
        document: &impl Serialize,
        mut owner: Owner<'_>,
    ) -> Result<Outcome> {
        self.write_document(key, Some(&encode(document)?), &mut owner)
    }

    /// Deletes the documents under `prefix`.
    pub(super) fn delete_documents(&mut self, prefix: &[u8], mut owner: Owner<'_>) -> Result<Outcome> {
        let mut keys = Vec::new();
        self.reader()?.prefix(prefix)?.try_for_each(|key, _| {
            keys.push(key.to_vec());
            Ok(())
        })?;
        keys.iter().try_fold(Outcome::Unchanged, |_, key| self.write_document(key, None, &mut owner))
    }
}
