//! The one path by which partitions are written: rows, index entries and running sums together.

use std::ops::Range;
use std::sync::Arc;

use super::index::Indexer;
use super::row::{Creation, RowDecoder, RowEncoder, fingerprint_of};
use super::walk::Walk;
use super::{PartitionSet, listed};
use crate::base::codec::{Decoder, prefix_end};
use crate::base::error::{Error, ObjectKind, Result};
use crate::catalog::history::event::{Action, Event};
use crate::catalog::kinds::declared_index::{check_values, indexed_keys};
use crate::catalog::kinds::statistics;
use crate::catalog::storage::document::Owner;
use crate::catalog::storage::fingerprint::{Fingerprint, RunningSum};
use crate::catalog::storage::keys;
use crate::catalog::{Outcome, Transaction};
use crate::engine::{Reader, Row};
use crate::language::filter::Filter;
use crate::model::value::{KeyType, put_values, read_values};
use crate::model::{Partition, Text, Timestamp};

/// A bulk write is sorted and applied in slices of this many partitions or bytes.
const SLICE_ROWS: usize = if cfg!(test) { 16 } else { 8192 };
const SLICE_BYTES: usize = 4 << 20;
const MAX_VALUE_CHARS: usize = 1024;

/// What to do with a partition whose values are taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfTaken {
    /// Report it as [`Outcome::Unchanged`].
    Skip,
    Replace,
    /// Replace it unless its content is the same.
    Merge,
}

/// A partition that is encoded and waiting in the slice.
struct Pending {
    key: Range<usize>,
    body: Range<usize>,
    fingerprint: Fingerprint,
    creation_time: Option<Timestamp>,
    position: usize,
}

pub(super) struct SetWriter<'t> {
    tx: &'t mut Transaction,
    pub(super) set: PartitionSet,
    sum: RunningSum,
    /// How many partitions it has added, updated and deleted.
    written: [u64; 3],
    encoder: RowEncoder,
    decoder: RowDecoder,
}

impl Transaction {
    /// Runs `change` on a table's partitions as one operation, and brings the running sums up to date.
    pub(super) fn change_partitions<T>(
        &mut self,
        database: &str,
        table: &str,
        change: impl FnOnce(&mut SetWriter<'_>) -> Result<T>,
    ) -> Result<T> {
        let set = self.open_partitions(&self.reader()?, database, table)?;
        let before = set.table.partition_sum(&self.reader()?)?;
        self.atomically(|tx| {
            let encoder = RowEncoder::for_table(Arc::clone(&set.loaded));
            let mut writer =
                SetWriter { tx, set, sum: before, written: [0; 3], encoder, decoder: RowDecoder::default() };
            let value = change(&mut writer)?;
            let SetWriter { set: PartitionSet { table, .. }, sum, written, .. } = writer;
            if written != [0; 3] {
                let actions = [Action::PartitionsAdded, Action::PartitionsUpdated, Action::PartitionsDeleted];
                for (action, count) in actions.into_iter().zip(written) {
                    tx.record(Event::of_table(action, &table).times(count));
                }
                sum.store(tx.txn(), keys::PARTITION_SUM, table.head.set)?;
                tx.update_database_sum(&table, Some(table.member(&before)), Some(table.member(&sum)))?;
            }
            Ok(value)
        })
    }

    /// Copies one set's partitions to a new one, keyed and indexed by other types.
    pub(in crate::catalog) fn copy_partitions(
        &mut self,
        from: u64,
        to: u64,
        types: &[KeyType],
    ) -> Result<()> {
        let (source, target) = (keys::owned(keys::PARTITION, from), keys::owned(keys::PARTITION, to));
        let mut indexer = Indexer::new(to);
        let mut resume = Some(source.clone());
        while let Some(start) = resume.take() {
            let mut batch = self.txn().batch();
            let reader = self.reader()?;
            let mut scan = reader.range(&start, prefix_end(&source))?;
            while let Some((old_key, row)) = scan.row() {
                if batch.weight() >= SLICE_BYTES {
                    resume = Some(old_key.to_vec());
                    break;
                }
                let mut key = target.clone();
                put_values(types, &read_values(&old_key[source.len()..], types.len())?, &mut key);
                batch.write(&key, None, Some(row));
                indexer.entries(&key[target.len()..], |entry| batch.write(entry, None, Some(&[])));
                scan.advance()?;
            }
            drop(scan);
            drop(reader);
            self.txn().apply(batch)?;
        }
        let sum = RunningSum::load(&self.reader()?, keys::PARTITION_SUM, from)?;
        sum.store(self.txn(), keys::PARTITION_SUM, to)
    }
}

impl PartitionSet {
    pub(super) fn check_count(&self, values: &[Text]) -> Result<()> {
        let keys = self.loaded.key_types.len();
        if values.len() == keys && keys > 0 {
            return Ok(());
        }
        let message = format!(
            "the partition {} has {} values, but the table {} has {keys} partition keys",
            listed(values),
            values.len(),
            self.table
        );
        Err(Error::invalid(message).about(ObjectKind::Partition))
    }
}

impl SetWriter<'_> {
    pub(super) fn row(&self, values: &[impl AsRef<str>]) -> Result<Option<Row>> {
        self.tx.reader()?.get(&self.set.key(values))
    }

    /// Stores partitions, keeping any `creation_time` that they have. `report` gets each one's
    /// position in the stream, its outcome, and its key.
    pub(super) fn put(
        &mut self,
        partitions: impl Iterator<Item = Result<Partition>>,
        if_taken: IfTaken,
        mut report: impl FnMut(&PartitionSet, usize, Outcome, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut bytes, mut slice) = (Vec::new(), Vec::new());
        let indexed = indexed_keys(&self.tx.reader()?, &self.set.table, self.set.loaded.definition.keys())?;
        for (position, partition) in partitions.enumerate() {
            let partition = partition?;
            if let Err(unfit) = check_values(&indexed, self.set.loaded.definition.keys(), &partition.values) {
                // One that is older than the index may still be updated.
                self.row(&partition.values)?.ok_or(unfit)?;
            }
            slice.push(self.encode(partition, position, &mut bytes)?);
            if slice.len() == SLICE_ROWS || bytes.len() >= SLICE_BYTES {
                self.apply_slice(&bytes, &mut slice, if_taken, &mut report)?;
                bytes.clear();
            }
        }
        self.apply_slice(&bytes, &mut slice, if_taken, &mut report)
    }

    fn encode(&mut self, mut partition: Partition, position: usize, bytes: &mut Vec<u8>) -> Result<Pending> {
        let place = |values: &[Text]| format!("partition {}", listed(values));
        if partition
            .values
            .iter()
            .any(|value| value.len() > MAX_VALUE_CHARS && value.chars().count() > MAX_VALUE_CHARS)
        {
            return Err(Error::invalid(format!("a value is longer than {MAX_VALUE_CHARS} characters"))
                .within(place(&partition.values)));
        }
        let start = bytes.len();
        bytes.extend_from_slice(&self.set.prefix);
        put_values(&self.set.loaded.key_types, &partition.values, bytes);
        let key = start..bytes.len();
        self.encoder
            .put_body(self.tx, &mut partition, bytes)
            .map_err(|error| error.within(place(&partition.values)))?;
        let (body, fingerprint) = (key.end..bytes.len(), fingerprint_of(&partition));
        Ok(Pending { key, body, fingerprint, creation_time: partition.creation_time, position })
    }

    /// In key order, one pass over the stored rows finds every taken key.
    fn apply_slice(
        &mut self,
        bytes: &[u8],
        slice: &mut Vec<Pending>,
        if_taken: IfTaken,
        report: &mut impl FnMut(&PartitionSet, usize, Outcome, &[u8]) -> Result<()>,
    ) -> Result<()> {
        slice.sort_by(|a, b| bytes[a.key.clone()].cmp(&bytes[b.key.clone()]));
        let Some(first) = slice.first() else { return Ok(()) };
        let newborn = Creation { commit: self.tx.commit(), time: Some(self.tx.now()) };
        let mut batch = self.tx.txn().batch();
        let reader = self.tx.reader()?;
        let mut scan = reader.range(&bytes[first.key.clone()], prefix_end(&self.set.prefix))?;
        let (mut indexer, mut row, mut previous) = (Indexer::new(self.set.table.head.set), Vec::new(), None);
        for pending in slice.drain(..) {
            let key = &bytes[pending.key];
            scan.skip_to(key)?;
            let is_taken = scan.row().is_some_and(|(stored, _)| stored == key);
            if previous.replace(key) == Some(key) || (is_taken && if_taken == IfTaken::Skip) {
                report(&self.set, pending.position, Outcome::Unchanged, key)?;
                continue;
            }
            let old = if is_taken { reader.get(key)? } else { None };
            let mut birth = newborn;
            if let Some(old) = &old {
                let replaced = stored_fingerprint(self.tx, &reader, &self.set, &mut self.decoder, key, old)?;
                if if_taken != IfTaken::Replace && replaced == pending.fingerprint {
                    report(&self.set, pending.position, Outcome::Unchanged, key)?;
                    continue;
                }
                self.sum.remove(replaced);
                birth = Creation::take(&mut Decoder(old.value()))?;
            } else {
                indexer.entries(&key[self.set.prefix.len()..], |entry| batch.write(entry, None, Some(&[])));
            }
            row.clear();
            Creation { time: pending.creation_time.or(birth.time), ..birth }.put(&mut row);
            row.extend_from_slice(&bytes[pending.body]);
            batch.write(key, old.as_ref(), Some(&row));
            self.sum.add(pending.fingerprint);
            self.written[usize::from(is_taken)] += 1;
            report(
                &self.set,
                pending.position,
                if is_taken { Outcome::Updated } else { Outcome::Created },
                key,
            )?;
        }
        drop(scan);
        drop(reader);
        self.tx.txn().apply(batch)
    }

    /// Deletes the partitions with these keys, which are distinct. Returns how many there were.
    pub(super) fn remove(&mut self, keys: &[Vec<u8>]) -> Result<u64> {
        let (mut batch, before) = (self.tx.txn().batch(), self.sum.count);
        let reader = self.tx.reader()?;
        for key in keys {
            let Some(old) = reader.get(key)? else { continue };
            self.sum.remove(stored_fingerprint(self.tx, &reader, &self.set, &mut self.decoder, key, &old)?);
            batch.write(key, Some(&old), None);
            self.written[2] += 1;
        }
        let has_statistics =
            reader.prefix(&keys::owned(keys::STATISTICS, self.set.table.head.id))?.row().is_some();
        drop(reader);
        self.tx.txn().apply(batch)?;
        for key in keys.iter().filter(|_| has_statistics) {
            let values = self.set.values_in(key)?;
            if !values.is_empty() {
                let prefix = statistics::prefix(&self.set.table, &values);
                self.tx.delete_documents(&prefix, Owner::Table(&mut self.set.table))?;
            }
        }
        Ok(before.wrapping_sub(self.sum.count))
    }

    /// Deletes the partitions that match `filter` and that `spare` does not claim. Returns how many.
    pub(super) fn remove_matching(
        &mut self,
        filter: Option<Filter>,
        mut spare: impl FnMut(&[Text]) -> Result<bool>,
    ) -> Result<u64> {
        let mut walk = Walk::default();
        walk.filter = filter.map(Into::into);
        let (mut removed, mut has_more) = (0, true);
        while has_more {
            let (mut matches, mut weight) = (Vec::new(), 0);
            has_more = walk.step(&self.tx.reader()?, &self.set, |key, row| {
                matches.push(key.to_vec());
                weight += key.len() + row.len();
                matches.len() < SLICE_ROWS && weight < SLICE_BYTES
            })?;
            let mut doomed = Vec::new();
            for key in matches {
                if !spare(&self.set.values_in(&key)?)? {
                    doomed.push(key);
                }
            }
            removed += self.remove(&doomed)?;
        }
        Ok(removed)
    }
}

fn stored_fingerprint(
    tx: &Transaction,
    reader: &Reader<'_>,
    set: &PartitionSet,
    decoder: &mut RowDecoder,
    key: &[u8],
    row: &Row,
) -> Result<Fingerprint> {
    Ok(fingerprint_of(&decoder.decode(tx, Some(reader), set.values_in(key)?, row.value())?))
}
