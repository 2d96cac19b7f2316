//! The chunks as a tree of rows that never change: a root that lists leaves, and leaves that list chunks, each by its first key.
//!
//! No two pages ever have the same id, so nothing in the cache is ever stale, and nodes need tell each other nothing.

use std::ops::{Bound, Range};
use std::sync::{Arc, OnceLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::connection::LONG;
use super::{Backend, Find, State, VisitChunk, column, malformed};
use crate::base::codec::{Decoder, put_bytes};
use crate::base::error::{Error, Result};

/// A scan that has to fetch a chunk fetches up to this many.
const READ_AHEAD: usize = 64;

/// The number of the root that it was written for, its writer's random number, and a count. All are big-endian.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct PageId(pub(super) [u8; 20]);

impl PageId {
    pub(super) fn new(generation: u64, writer: i64, count: u32) -> Self {
        let bytes = [&generation.to_be_bytes()[..], &writer.to_be_bytes(), &count.to_be_bytes()].concat();
        Self(std::array::from_fn(|at| bytes[at]))
    }

    pub(super) fn generation(self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|at| self.0[at]))
    }

    /// A store that has had no checkpoint has no root.
    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Option<Self>> {
        (!bytes.is_empty()).then(|| bytes.try_into().map(Self).map_err(|_| malformed())).transpose()
    }

    pub(super) fn bytes_of(id: &Option<Self>) -> &[u8] {
        id.as_ref().map_or(&[], |id| &id.0)
    }

    /// What follows a page's bytes in its row.
    pub(super) fn checksum(self, bytes: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(bytes, xxh3_64(&self.0)).to_le_bytes()
    }
}

/// First keys and pages, in order.
pub(super) type Entries = Vec<(Box<[u8]>, PageId)>;

pub(super) fn encode(entries: &Entries) -> Vec<u8> {
    let mut out = Vec::new();
    for (key, id) in entries {
        put_bytes(&mut out, key);
        out.extend(id.0);
    }
    out
}

fn decode(page: &[u8]) -> Result<Arc<Entries>> {
    let (mut input, mut entries) = (Decoder(page), Vec::new());
    while !input.0.is_empty() {
        entries.push((input.bytes()?.into(), PageId(input.array()?)));
    }
    Ok(entries.into())
}

pub(super) struct Root {
    pub(super) id: Option<PageId>,
    leaves: OnceLock<Arc<Entries>>,
}

impl Root {
    pub(super) fn new(id: Option<PageId>) -> Self {
        Self { id, leaves: OnceLock::new() }
    }
}

#[derive(Clone)]
pub(super) struct ByMemory;

impl Weighter<PageId, Arc<[u8]>> for ByMemory {
    fn weight(&self, _: &PageId, chunk: &Arc<[u8]>) -> u64 {
        chunk.len() as u64 + 96
    }
}

impl Weighter<PageId, Arc<Entries>> for ByMemory {
    fn weight(&self, _: &PageId, leaf: &Arc<Entries>) -> u64 {
        leaf.iter().map(|(key, _)| key.len() as u64 + 56).sum::<u64>() + 96
    }
}

pub(super) struct PageCache {
    pub(super) chunks: Cache<PageId, Arc<[u8]>, ByMemory>,
    pub(super) leaves: Cache<PageId, Arc<Entries>, ByMemory>,
}

impl PageCache {
    pub(super) fn new(bytes: usize) -> Self {
        let (of_chunks, of_leaves) = (bytes / 4 * 3, bytes / 4);
        Self {
            chunks: Cache::with_weighter(of_chunks >> 12, of_chunks as u64, ByMemory),
            leaves: Cache::with_weighter(of_leaves >> 15, of_leaves as u64, ByMemory),
        }
    }
}

/// How many entries come before the chunk that is sought or, for [`Find::AtOrBefore`], up to and with it.
fn passed(entries: &Entries, find: Find<'_>) -> usize {
    entries.partition_point(|(key, _)| match find {
        Find::AtOrBefore(wanted) | Find::From(Bound::Excluded(wanted)) => **key <= *wanted,
        Find::From(Bound::Included(wanted)) => **key < *wanted,
        Find::From(Bound::Unbounded) => false,
    })
}

/// The position in a root of the leaf that a key belongs in.
pub(super) fn leaf_of(root: &Entries, key: &[u8]) -> usize {
    passed(root, Find::AtOrBefore(key)).saturating_sub(1)
}

/// The leaf that has the chunk, and its position there.
pub(super) fn search(
    root: &Entries,
    find: Find<'_>,
    leaf: impl Fn(PageId) -> Result<Arc<Entries>>,
) -> Result<Option<(Arc<Entries>, usize)>> {
    let (first, is_forward) = (passed(root, find).saturating_sub(1), matches!(find, Find::From(_)));
    for (_, id) in root.iter().skip(first).take(if is_forward { 2 } else { 1 }) {
        let leaf = leaf(*id)?;
        let at = passed(&leaf, find);
        if let Some(at) = if is_forward { Some(at).filter(|at| *at < leaf.len()) } else { at.checked_sub(1) }
        {
            return Ok(Some((leaf, at)));
        }
    }
    Ok(None)
}

impl Backend {
    /// Gives them in the order asked for.
    fn fetch(&self, ids: &[PageId]) -> Result<Vec<Arc<[u8]>>> {
        let wanted = Vec::from_iter(ids.iter().map(|id| &id.0[..]));
        let rows = self.pool.query("SELECT id, page FROM {s}.pages WHERE id = ANY($1)", &[&wanted], LONG)?;
        let found = rows.iter().map(|row| Ok((column(row, 0)?, column(row, 1)?)));
        let found = found.collect::<Result<foldhash::HashMap<&[u8], &[u8]>>>()?;
        let page = |id: &PageId| {
            let row = found.get(&id.0[..]).ok_or_else(|| {
                Error::damaged("a page is missing, or a checkpoint replaced it while it was being read")
            })?;
            let page = row.split_last_chunk().filter(|(page, checksum)| id.checksum(page) == **checksum);
            Ok(page.ok_or_else(|| Error::damaged("a page fails its checksum"))?.0.into())
        };
        ids.iter().map(page).collect()
    }

    fn fetch_entries(&self, id: PageId) -> Result<Arc<Entries>> {
        decode(self.fetch(&[id])?.first().ok_or_else(malformed)?)
    }

    pub(super) fn leaves_of(&self, root: &Root) -> Result<Arc<Entries>> {
        if let Some(leaves) = root.leaves.get() {
            return Ok(Arc::clone(leaves));
        }
        let leaves = root.id.map_or_else(|| Ok(Arc::default()), |id| self.leaf(id))?;
        Ok(Arc::clone(root.leaves.get_or_init(|| leaves)))
    }

    pub(super) fn leaf(&self, id: PageId) -> Result<Arc<Entries>> {
        self.pages.leaves.get_or_insert_with(&id, || self.fetch_entries(id))
    }

    /// The chunk at the start of `wanted`. A scan, which has just read the one before, gets the others with it.
    pub(super) fn chunk(&self, leaf: &Entries, wanted: Range<usize>) -> Result<Arc<[u8]>> {
        let (id, cache) = (leaf[wanted.start].1, &self.pages.chunks);
        if let Some(chunk) = cache.get(&id) {
            return Ok(chunk);
        }
        let streak = leaf[..wanted.start]
            .iter()
            .rev()
            .take(READ_AHEAD)
            .take_while(|(_, id)| cache.contains_key(id))
            .count();
        let ahead =
            leaf[wanted].iter().skip(1).take(streak).map(|(_, id)| *id).filter(|id| !cache.contains_key(id));
        let ids = Vec::from_iter([id].into_iter().chain(ahead));
        let chunks = self.fetch(&ids)?;
        ids.into_iter().zip(&chunks).for_each(|(id, chunk)| cache.insert(id, Arc::clone(chunk)));
        chunks.into_iter().next().ok_or_else(malformed)
    }

    pub(in crate::engine) fn find_chunk(
        &self,
        state: &State,
        find: Find<'_>,
        visit: VisitChunk<'_>,
    ) -> Result<()> {
        let Some((leaf, at)) = search(&*self.leaves_of(&state.root)?, find, |id| self.leaf(id))? else {
            return Ok(());
        };
        let end = if matches!(find, Find::From(_)) { leaf.len() } else { at + 1 };
        visit(&leaf[at].0, &self.chunk(&leaf, at..end)?)
    }

    pub(in crate::engine) fn check_pages(&self, state: &State) -> Result<()> {
        let root = state.root.id.map_or_else(|| Ok(Arc::default()), |id| self.fetch_entries(id))?;
        root.iter().try_for_each(|(_, id)| {
            self.fetch(&Vec::from_iter(self.fetch_entries(*id)?.iter().map(|(_, id)| *id))).map(drop)
        })
    }
}
