//! Rows for the small, rare objects, which are stored as canonical JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::content::{storable_json, stored_json};
use super::{Outcome, Transaction};
use crate::codec::Decoder;
use crate::engine::Reader;
use crate::error::Result;

const LAYOUT: u8 = 1;

pub(super) fn decode<T: DeserializeOwned>(row: &[u8]) -> Result<T> {
    let mut input = Decoder(row);
    input.layout(LAYOUT)?;
    stored_json(input.text_of(input.0.len())?)
}

pub(super) fn get<T: DeserializeOwned>(reader: &Reader<'_>, key: &[u8]) -> Result<Option<T>> {
    reader.get(key)?.map(|row| decode(row.value())).transpose()
}

impl Transaction {
    /// Stores a document unless it is there already, and files the commit under `subjects`.
    pub(super) fn put_document(
        &mut self,
        key: &[u8],
        document: &impl Serialize,
        subjects: &[u64],
    ) -> Result<Outcome> {
        let row = [&[LAYOUT], storable_json(document)?.as_bytes()].concat();
        let outcome = match self.reader()?.get(key)? {
            None => Outcome::Created,
            Some(old) if old.value() == row => return Ok(Outcome::Unchanged),
            Some(_) => Outcome::Updated,
        };
        subjects.iter().for_each(|subject| self.txn().touch(*subject));
        self.txn().write(key, Some(&row)).map(|()| outcome)
    }

    /// Deletes the documents under `prefix`, and returns whether there were any.
    pub(super) fn delete_documents(&mut self, prefix: &[u8], subjects: &[u64]) -> Result<bool> {
        let mut keys = Vec::new();
        self.reader()?.prefix(prefix)?.try_for_each(|key, _| {
            keys.push(key.to_vec());
            Ok(())
        })?;
        for key in &keys {
            subjects.iter().for_each(|subject| self.txn().touch(*subject));
            self.txn().write(key, None)?;
        }
        Ok(!keys.is_empty())
    }
}
