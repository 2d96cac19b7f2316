//! Content that many rows share, stored once under its hash.
//!
//! Blobs have no reference counts, which every write would have to keep up. A collection starts a
//! new epoch, marks what the rows refer to, and sweeps unmarked blobs of earlier epochs. A writer
//! that uses a blob meanwhile stamps it with the new epoch, and so keeps it.

use std::collections::HashSet;

use super::maintenance::Maintenance;
use super::reader::Reader;
use super::space;
use super::txn::Txn;
use crate::codec::{Decoder, put_varint};
use crate::error::{Error, Result};

/// The first half of the content's BLAKE3 hash.
pub(crate) type BlobId = [u8; 16];

pub(crate) fn blob_id(digest: &[u8; 32]) -> BlobId {
    std::array::from_fn(|index| digest[index])
}

fn key(id: &BlobId) -> [u8; 17] {
    let mut key = [space::BLOB; 17];
    key[1..].copy_from_slice(id);
    key
}

impl Reader<'_> {
    pub(crate) fn blob<T>(&self, id: &BlobId, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let row = self.get(&key(id))?.ok_or_else(|| Error::damaged("shared content is missing"))?;
        read(space::split_stamp(row.value())?.1)
    }
}

impl Txn {
    /// Makes sure that a blob is stored. `content` runs only if it is not.
    pub(crate) fn intern(&mut self, id: &BlobId, content: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        if let Some(row) = self.reader().get(&key(id))?
            && Decoder(row.value()).varint()? == self.head.blob_epoch
        {
            return Ok(());
        }
        let mut stored = Vec::new();
        put_varint(&mut stored, self.head.blob_epoch);
        stored.extend(content()?);
        self.write(&key(id), Some(&stored))
    }
}

impl Maintenance<'_> {
    /// Removes the blobs that `mark` does not name, and returns how many.
    pub(crate) fn collect_blobs(
        &mut self,
        mark: impl FnOnce(&Reader<'_>) -> Result<HashSet<BlobId>>,
    ) -> Result<u64> {
        let epoch = self.step(|txn| {
            txn.head.blob_epoch += 1;
            Ok(txn.head.blob_epoch)
        })?;
        let live = mark(&self.engine.reader()?)?;
        self.sweep(&[space::BLOB], |_, key, stored| {
            Ok(live.contains(&Decoder(&key[1..]).array()?) || Decoder(stored).varint()? >= epoch)
        })
    }
}
