//! The catalog's key spaces. docs/format.md has the same table with the values.

use std::borrow::Cow;

use crate::codec::{Decoder, put_ordered};
use crate::engine::space::FIRST_PLAIN;
use crate::error::Result;
use crate::model::VersionId;
use crate::model::value::{put_text, take_text};

/// Account, region, name.
pub(super) const DATABASE: u8 = 0x01;
/// Database id: the tally of its tables.
pub(super) const DATABASE_TALLY: u8 = 0x02;
/// Database id, name.
pub(super) const TABLE: u8 = 0x03;
/// Table id, version from the newest down.
pub(super) const VERSION: u8 = 0x04;
/// Set id: the tally of a table's partitions.
pub(super) const PARTITION_TALLY: u8 = 0x05;
/// Set id, typed values.
pub(super) const PARTITION: u8 = 0x06;
/// Database id, name.
pub(super) const FUNCTION: u8 = 0x07;
/// Database id.
pub(super) const TAGS: u8 = 0x08;
/// Table id.
pub(super) const DECLARED_INDEXES: u8 = 0x09;
/// Table id, a partition's values or none, column.
pub(super) const STATISTICS: u8 = 0x0A;
/// The id of a database or table: the key of the row that last named it.
pub(super) const PLACE: u8 = 0x0B;
/// The spaces of objects. In all but the first, a key starts with its owner's id.
pub(super) const VERSIONED: std::ops::RangeInclusive<u8> = DATABASE..=PLACE;
/// Account, region, a ledger's number, its own key.
pub(super) const LEDGER: u8 = 0x10;
/// Account, region, a ledger's number.
pub(super) const LEDGER_TALLY: u8 = 0x11;
/// Set id, key position, that key's value, the values before it.
pub(super) const INDEX: u8 = FIRST_PLAIN;
/// The name of a setting of the whole store.
pub(super) const SETTING: u8 = FIRST_PLAIN + 1;
/// Like [`LEDGER`], without history.
pub(super) const PLAIN_LEDGER: u8 = FIRST_PLAIN + 2;

pub(super) fn databases(account: &str, region: &str) -> Vec<u8> {
    named(&named(&[DATABASE], account), region)
}

/// The key or prefix of what an object owns in a space.
pub(super) fn owned(space: u8, owner: u64) -> Vec<u8> {
    let mut key = Vec::with_capacity(64);
    key.push(space);
    put_ordered(&mut key, owner);
    key
}

/// The id that a key made by [`owned`] starts with.
pub(super) fn owner(key: &[u8]) -> Result<u64> {
    split_owner(key).map(|(owner, _)| owner)
}

/// That id, and the rest of the key.
pub(super) fn split_owner(key: &[u8]) -> Result<(u64, &[u8])> {
    let mut input = Decoder(key);
    input.byte()?;
    Ok((input.ordered()?, input.0))
}

pub(super) fn named(prefix: &[u8], name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(prefix.len() + name.len() + 1);
    key.extend_from_slice(prefix);
    put_text(name, &mut key);
    key
}

/// The name in a key made by [`named`].
pub(super) fn name_after(key: &[u8], prefix_len: usize) -> Result<Cow<'_, str>> {
    let mut input = Decoder(key);
    input.take(prefix_len)?;
    take_text(&mut input)
}

pub(super) fn table(database: u64, name: &str) -> Vec<u8> {
    let mut key = owned(TABLE, database);
    put_text(name, &mut key);
    key
}

pub(super) fn version(table: u64, version: VersionId) -> Vec<u8> {
    let mut key = owned(VERSION, table);
    key.extend_from_slice(&(!version.0).to_be_bytes());
    key
}

pub(super) fn version_in(key: &[u8]) -> Result<VersionId> {
    let mut input = Decoder(key);
    input.take(key.len().saturating_sub(8))?;
    Ok(VersionId(!u64::from_be_bytes(input.array()?)))
}

pub(super) fn index(set: u64, position: usize) -> Vec<u8> {
    let mut key = owned(INDEX, set);
    put_ordered(&mut key, position as u64);
    key
}
