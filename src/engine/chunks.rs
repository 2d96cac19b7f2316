//! Rows at rest: compressed chunks of about a page, each filed under its first key.

use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::backend::{Find, Pages};
use super::envelope::{Checksum, Effort};
use super::hashing::HashIndex;
use super::run::{Run, Tombstones};
use super::{backend, envelope};
use crate::base::codec::{malformed, prefix_end};
use crate::base::error::Result;

/// What a key and its value may take of a 4 KiB redb page. One byte more would take two pages.
const PAGE_ROOM: usize = 4060;
/// Bounds the work of reading one row from a chunk that compresses very well.
const MAX_DECODED: usize = 48 << 10;
/// A cache remembers one miss for so many of its bytes. With fewer misses it is slow to follow reads that move to other
/// chunks, and with more it decodes many in vain when they range over more than it holds.
const BYTES_PER_MISS: usize = 64 << 10;

#[derive(Clone)]
struct ByMemory;

impl Weighter<Checksum, Arc<Run>> for ByMemory {
    fn weight(&self, _: &Checksum, run: &Arc<Run>) -> u64 {
        (run.weight() + HashIndex::BYTES_PER_ROW * run.len()) as u64 + 192
    }
}

/// Decoded chunks by checksum. An entry is named by its content, so it is never stale.
pub(super) struct ChunkCache {
    runs: Cache<Checksum, Arc<Run>, ByMemory>,
    /// The start of the checksums of chunks that one row was lately taken from.
    missed: Box<[AtomicU64]>,
}

impl ChunkCache {
    pub(super) fn new(bytes: usize) -> Self {
        let runs = Cache::with_weighter(bytes / (MAX_DECODED / 2), bytes as u64, ByMemory);
        Self { runs, missed: (0..(bytes / BYTES_PER_MISS).max(1)).map(|_| AtomicU64::new(0)).collect() }
    }

    fn decoded(&self, key: &[u8], sealed: &[u8]) -> Result<Arc<Run>> {
        let checksum = envelope::stated_checksum(sealed)?;
        if let Some(run) = self.runs.get(&checksum) {
            return Ok(run);
        }
        let run = Arc::new(rows_in(key, &envelope::open_checked(sealed)?)?);
        self.runs.insert(checksum, Arc::clone(&run));
        Ok(run)
    }

    /// A full cache takes a chunk for one row's sake only if that chunk was also wanted a moment ago.
    fn wants(&self, checksum: Checksum) -> bool {
        let (start, slot) =
            (u128::from_le_bytes(checksum) as u64, (u128::from_le_bytes(checksum) >> 96) as usize);
        self.runs.contains_key(&checksum)
            || self.missed[slot % self.missed.len()].swap(start, Ordering::Relaxed) == start
            || self.runs.weight() < self.runs.capacity() / 16 * 15
    }
}

pub(super) fn decode(key: &[u8], sealed: &[u8]) -> Result<Run> {
    rows_in(key, &envelope::open(key, sealed)?)
}

fn rows_in(key: &[u8], payload: &[u8]) -> Result<Run> {
    let run = Run::deserialize(payload)?;
    if run.is_empty() || run.key(0) != key || key.is_empty() {
        return Err(malformed());
    }
    Ok(run)
}

/// The chunks of one redb transaction.
#[derive(Clone, Copy)]
pub(super) struct Chunks<'a> {
    pub(super) pages: &'a dyn Pages,
    pub(super) cache: &'a ChunkCache,
}

impl Chunks<'_> {
    pub(super) fn find(&self, find: Find<'_>) -> Result<Option<Arc<Run>>> {
        let mut found = None;
        self.pages.find_chunk(find, &mut |key, sealed| {
            found = Some(self.cache.decoded(key, sealed)?);
            Ok(())
        })?;
        Ok(found)
    }

    /// A run that has `key` if any chunk does, and whether it is that whole chunk.
    pub(super) fn around(&self, key: &[u8]) -> Result<Option<(Arc<Run>, bool)>> {
        let mut found = None;
        self.pages.find_chunk(Find::AtOrBefore(key), &mut |first, sealed| {
            found = Some(match self.cache.wants(envelope::stated_checksum(sealed)?) {
                true => (self.cache.decoded(first, sealed)?, true),
                false => (Arc::new(Run::pick(&envelope::open_checked(sealed)?, key)?), false),
            });
            Ok(())
        })?;
        Ok(found)
    }

    fn first_key(&self, find: Find<'_>) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.pages.find_chunk(find, &mut |key, _| {
            found = Some(key.to_vec());
            Ok(())
        })?;
        Ok(found)
    }

    /// The chunk that `key` belongs in. Key spaces do not share chunks: they compress and age differently.
    fn home_of(&self, key: &[u8]) -> Result<Option<Arc<Run>>> {
        for find in [Find::AtOrBefore(key), Find::From(Bound::Excluded(key))] {
            if self.first_key(find)?.is_some_and(|first| first.first() == key.first()) {
                return self.find(find);
            }
        }
        Ok(None)
    }
}

/// Applies `updates` to the chunks, rewriting each affected chunk once. Returns the weight of the old rows in those.
pub(super) fn fold(writer: &backend::Writer, cache: &ChunkCache, updates: &Run) -> Result<usize> {
    let chunks = Chunks { pages: writer, cache };
    let mut packer = Packer::new(Effort::Quick);
    let (mut next, mut rewritten) = (0, 0);
    while next < updates.len() {
        let key = updates.key(next);
        let home = chunks.home_of(key)?.unwrap_or_default();
        let mut end = updates.gallop(next, &prefix_end(&key[..1]));
        if !home.is_empty() {
            if let Some(following) = chunks.first_key(Find::From(Bound::Excluded(home.key(0))))? {
                end = end.min(updates.gallop(next, &following)).max(next + 1);
            }
            writer.remove_chunk(home.key(0))?;
        }
        packer.write(writer, &home.overlaid(updates, next..end, Tombstones::Drop))?;
        (next, rewritten) = (end, rewritten + home.weight());
    }
    Ok(rewritten)
}

/// Rewrites about `budget` bytes of rows, starting at `from`, as full and well-compressed chunks.
/// Returns where to go on.
pub(super) fn repack(writer: &backend::Writer, from: &[u8], budget: usize) -> Result<Option<Vec<u8>>> {
    let mut rows = Run::default();
    let resume = loop {
        let mut next = None;
        writer.find_chunk(Find::From(Bound::Included(from)), &mut |key, sealed| {
            next = Some(decode(key, sealed)?);
            Ok(())
        })?;
        let Some(chunk) = next else { break None };
        if !rows.is_empty() && (rows.weight() >= budget || rows.key(0)[0] != chunk.key(0)[0]) {
            break Some(chunk.key(0).to_vec());
        }
        writer.remove_chunk(chunk.key(0))?;
        rows.copy_rows(&chunk, 0..chunk.len());
    };
    Packer::new(Effort::Thorough).write(writer, &rows)?;
    Ok(resume)
}

/// Cuts rows into chunks that just fit a page, guessing from how the last chunk compressed.
struct Packer {
    effort: Effort,
    /// How many bytes of rows are expected to fill a page.
    page_weight: usize,
    serialized: Vec<u8>,
}

impl Packer {
    fn new(effort: Effort) -> Self {
        Self { effort, page_weight: MAX_DECODED, serialized: Vec::new() }
    }

    /// The weight of rows to try in the next chunk, when `remaining` is left to write.
    fn aim(&self, remaining: usize) -> usize {
        // Ordinary writes leave room, so that the next small change does not split the chunk again.
        let percent = if self.effort == Effort::Quick { 88 } else { 97 };
        let aim = (self.page_weight * percent / 100).min(MAX_DECODED);
        if remaining <= self.page_weight.min(MAX_DECODED) {
            remaining
        } else if self.effort == Effort::Quick && remaining < 2 * aim {
            remaining / 2
        } else {
            aim
        }
    }

    fn seal(&mut self, run: &Run, rows: Range<usize>) -> Result<Vec<u8>> {
        self.serialized.clear();
        run.serialize(rows.clone(), &mut self.serialized);
        envelope::seal(run.key(rows.start), &self.serialized, self.effort)
    }

    fn write(&mut self, writer: &backend::Writer, run: &Run) -> Result<()> {
        let mut remaining = (0..run.len()).map(|row| run.row_weight(row)).sum();
        let (mut start, mut ceiling, mut may_grow) = (0, usize::MAX, true);
        while start < run.len() {
            let aim = self.aim(remaining).min(ceiling);
            let (mut end, mut weight) = (start + 1, run.row_weight(start));
            while end < run.len() && weight + run.row_weight(end) <= aim {
                weight += run.row_weight(end);
                end += 1;
            }
            let sealed = self.seal(run, start..end)?;
            let stored = sealed.len() + run.key(start).len();
            self.page_weight = (weight as u64 * PAGE_ROOM as u64 / stored as u64) as usize;
            if stored > PAGE_ROOM && end > start + 1 {
                (ceiling, may_grow) = (weight - 1, false);
                continue;
            }
            // A guess made from other rows can be far too low. One correction is enough.
            if std::mem::take(&mut may_grow) && end < run.len() && self.aim(remaining) > aim * 5 / 4 {
                continue;
            }
            writer.put_chunk(run.key(start), &sealed)?;
            (start, ceiling, may_grow) = (end, usize::MAX, true);
            remaining -= weight;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_follows_reads_that_go_round_many_other_chunks() {
        let (cache, mut random) = (ChunkCache::new(256 << 20), fastrand::Rng::with_seed(1));
        let mut run = Run::default();
        run.push(b"key", Some(&[0; MAX_DECODED]));
        let run = Arc::new(run);
        for _ in 0..20_000 {
            cache.runs.insert(random.u128(..).to_le_bytes(), Arc::clone(&run));
        }
        let others = Vec::from_iter((0..1000).map(|_| random.u128(..).to_le_bytes()));
        let taken_in_a_round = || others.iter().filter(|checksum| cache.wants(**checksum)).count();
        assert_eq!(taken_in_a_round(), 0);
        assert!(taken_in_a_round() > others.len() / 2);
    }
}
