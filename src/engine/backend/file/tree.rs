//! Reading redb's trees without redb, which checks no page that it reads and makes readers take locks.
//!
//! Each page is checked against the checksum that its parent has for it, from the header down. So a page that is
//! damaged is an error, and so is one that a later checkpoint has reused. The caller tells the two apart by whether the root has changed.

use std::ops::Bound;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::header::Slot;
use super::page::{Geometry, MAX_DEPTH, PAGE, Page, Pointer, Widths, bad_page, table_in};
use super::{Backend, Find, State, VisitChunk, cut_short, io};
use crate::base::error::Result;

#[derive(Clone)]
struct ByMemory;

impl Weighter<u128, Arc<Page>> for ByMemory {
    fn weight(&self, _: &u128, page: &Arc<Page>) -> u64 {
        page.weight() as u64
    }
}

/// Pages of the chunks' tree by checksum, so no entry is ever stale.
pub(super) struct PageCache(Cache<u128, Arc<Page>, ByMemory>);

impl PageCache {
    pub(super) fn new(bytes: usize) -> Self {
        Self(Cache::with_weighter(bytes / PAGE as usize, bytes as u64, ByMemory))
    }
}

impl Backend {
    fn read_page(&self, geometry: Geometry, pointer: Pointer, widths: Widths) -> Result<Page> {
        let range = geometry.bytes_of(pointer).ok_or_else(bad_page)?;
        if range.end - range.start > 1 << 20 && range.end > io(self.file.len())? {
            return Err(cut_short());
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        io(self.file.read(range.start, &mut bytes))?;
        Page::parse(bytes, widths).filter(|page| page.matches(pointer)).ok_or_else(bad_page)
    }

    /// Visits a table's keys and values in order, past the cache.
    pub(super) fn walk(
        &self,
        geometry: Geometry,
        table: Option<(Pointer, Widths)>,
        visit: VisitChunk<'_>,
    ) -> Result<()> {
        let Some((root, widths)) = table else { return Ok(()) };
        let mut pending = vec![root];
        // Crafted branches could name the same pages over and over.
        for _ in 0..=io(self.file.len())? / PAGE {
            let Some(pointer) = pending.pop() else { return Ok(()) };
            let page = self.read_page(geometry, pointer, widths)?;
            pending.extend(page.children().rev());
            page.entries().try_for_each(|(key, value)| visit(key, value))?;
        }
        Err(bad_page())
    }

    /// Checks every page of every table in a list of tables.
    pub(super) fn check_tables(&self, geometry: Geometry, list: Option<Pointer>) -> Result<()> {
        self.walk(geometry, list.map(|list| (list, Widths::default())), &mut |_, definition| {
            self.walk(geometry, table_in(definition), &mut |_, _| Ok(()))
        })
    }

    pub(super) fn is_whole(&self, geometry: Geometry, slot: Slot) -> Result<()> {
        slot.roots.into_iter().try_for_each(|list| self.check_tables(geometry, list))
    }

    pub(in crate::engine) fn find_chunk(
        &self,
        state: &State,
        find: Find<'_>,
        visit: VisitChunk<'_>,
    ) -> Result<()> {
        let Some(root) = state.root.chunks else { return Ok(()) };
        self.find_under(state.root.geometry, (root, 0), find, visit).map(drop)
    }

    /// Returns whether the subtree has the chunk.
    fn find_under(
        &self,
        geometry: Geometry,
        (pointer, depth): (Pointer, usize),
        find: Find<'_>,
        visit: VisitChunk<'_>,
    ) -> Result<bool> {
        let page = match self.pages.0.get(&pointer.checksum) {
            _ if depth > MAX_DEPTH => return Err(bad_page()),
            Some(page) => page,
            None => {
                let page = Arc::new(self.read_page(geometry, pointer, Widths::default())?);
                self.pages.0.insert(pointer.checksum, Arc::clone(&page));
                page
            }
        };
        let passed = page.partition_point(|key| match find {
            Find::AtOrBefore(wanted) if page.is_leaf() => key <= wanted,
            Find::AtOrBefore(wanted) | Find::From(Bound::Included(wanted)) => key < wanted,
            Find::From(Bound::Excluded(wanted)) => key <= wanted,
            Find::From(Bound::Unbounded) => false,
        });
        let is_forward = matches!(find, Find::From(_));
        if page.is_leaf() {
            let nth =
                if is_forward { Some(passed).filter(|nth| *nth < page.keys) } else { passed.checked_sub(1) };
            return nth
                .map(|nth| page.entry(nth))
                .map_or(Ok(false), |(key, sealed)| visit(key, sealed).map(|()| true));
        }
        // If the key's own child has nothing on the wanted side of it, its neighbour has.
        let neighbour =
            if is_forward { Some(passed + 1).filter(|nth| *nth <= page.keys) } else { passed.checked_sub(1) };
        for nth in [passed].into_iter().chain(neighbour) {
            if self.find_under(geometry, (page.child(nth).ok_or_else(bad_page)?, depth + 1), find, visit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
