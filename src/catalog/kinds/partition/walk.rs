//! Finds the rows that match a filter, in key order, a bounded amount of work at a time.
//!
//! An index yields prefixes in its own order. To give them in key order without holding them all, a
//! walk takes the smallest few thousand, its *window*, reads their rows, and then takes the next.

use std::collections::VecDeque;
use std::sync::Arc;

use super::PartitionSet;
use super::index::split_entry;
use crate::base::codec::{prefix_end, step_past_prefix};
use crate::base::error::Result;
use crate::catalog::storage::keys;
use crate::engine::{Reader, Rows, Scan};
use crate::language::filter::{Filter, Lookup, Ranges, Span, is_within};
use crate::model::value::{component_len, components};

/// How many rows one step may look at, which bounds how long it holds one snapshot.
const ROWS_PER_STEP: u64 = 65_536;
/// The window doubles from the first size to the second, so a short page costs little.
const WINDOWS: [usize; 2] = if cfg!(test) { [2, 8] } else { [1024, 16_384] };
/// An index that must be read this far to fill a window narrows too little, and a scan takes over.
const ENTRIES_PER_WINDOW: u64 = if cfg!(test) { 60 } else { 200_000 };
/// How far each route is tried in order to choose between them.
const PROBE_ROWS: u64 = 512;

/// One of `total` disjoint parts of a listing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub(super) number: u32,
    pub(super) total: u32,
}

impl Segment {
    /// By a hash of the values, so a partition stays in its segment whatever else is added.
    fn holds(self, values: &[u8]) -> bool {
        let hash = values.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        });
        let mixed = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        (mixed * u64::from(self.total)) >> 32 == u64::from(self.number)
    }
}

pub(super) enum Found<'a> {
    /// A key and its row.
    One(&'a [u8], &'a [u8]),
    Many(Rows),
}

#[derive(Default)]
pub(super) struct Walk {
    pub(super) filter: Option<Arc<Filter>>,
    pub(super) segment: Option<Segment>,
    /// The encoded values to go on from.
    pub(super) from: Vec<u8>,
    /// `None` until it is chosen; empty for a scan.
    pub(super) route: Option<Vec<Lookup>>,
    window: VecDeque<Span>,
    window_size: usize,
    /// Where the next window starts, if there is to be one.
    next_window: Option<Vec<u8>>,
    pub(super) entries_read: u64,
    pub(super) rows_read: u64,
}

/// The smallest spans seen so far, and the point from which spans have been let go.
struct Window<'a> {
    from: &'a [u8],
    size: usize,
    spans: Vec<Span>,
    limit: Option<Vec<u8>>,
}

impl Window<'_> {
    fn is_past(&self, start: &[u8]) -> bool {
        self.limit.as_deref().is_some_and(|limit| start >= limit)
    }

    fn add(&mut self, (start, end): Span) {
        if end.as_slice() <= self.from || self.is_past(&start) {
            return;
        }
        self.spans.push((start, end));
        if self.spans.len() >= 2 * self.size {
            self.spans.sort_unstable();
            // The limit must lie beyond `from`, or the walk would stand still.
            let kept = self.size.max(self.spans.partition_point(|(start, _)| start.as_slice() <= self.from));
            if let Some((limit, _)) = self.spans.drain(kept..).next() {
                self.limit = Some(limit);
            }
        }
    }
}

/// Moves `scan` to the next row whose components after `start` lie within `bounds`.
/// Returns false at the end, or once `read` has reached `most`.
#[inline]
fn find_within<'a>(
    scan: &mut Scan<'_>,
    bounds: impl Iterator<Item = &'a Ranges> + Clone,
    start: usize,
    (read, most): (&mut u64, u64),
    next: &mut Vec<u8>,
) -> Result<bool> {
    while let Some((key, _)) = scan.row().filter(|_| *read < most) {
        *read += 1;
        if is_within(bounds.clone(), key, start, next) {
            return Ok(true);
        }
        scan.skip_to(next)?;
    }
    Ok(false)
}

/// Opens what a lookup reads, and gives the length of its prefix and the bounds on its components.
fn open_lookup<'r, 'f>(
    reader: &'r Reader<'_>,
    set: &PartitionSet,
    lookup: &'f Lookup,
    bounds: &'f [Ranges],
) -> Result<(Scan<'r>, usize, impl Iterator<Item = &'f Ranges> + Clone + use<'f>)> {
    let (prefix, others) = match lookup.key {
        0 => (set.prefix.clone(), bounds.get(1..).unwrap_or_default()),
        key => (keys::index(set.table.head.set, key), &bounds[..key.min(bounds.len())]),
    };
    let first = lookup.ranges.spans().first().map_or(&[][..], |(start, _)| start);
    let scan = reader.range(&[&prefix, first].concat(), prefix_end(&prefix))?;
    Ok((scan, prefix.len(), std::iter::once(&lookup.ranges).chain(others)))
}

/// The route that reads least, as far as a short try of each shows.
fn choose_route(reader: &Reader<'_>, set: &PartitionSet, filter: &Filter) -> Result<Vec<Lookup>> {
    let (mut best, mut least) = (filter.routes.first(), PROBE_ROWS);
    for route in filter.routes.iter().filter(|_| filter.routes.len() > 1) {
        let (mut read, mut next) = (0, Vec::new());
        for lookup in route {
            let (mut scan, start, bounds) = open_lookup(reader, set, lookup, &filter.bounds)?;
            while find_within(&mut scan, bounds.clone(), start, (&mut read, least), &mut next)? {
                scan.advance()?;
            }
        }
        if read < least {
            (best, least) = (Some(route), read);
        }
    }
    Ok(best.cloned().unwrap_or_default())
}

impl Walk {
    /// Gathers the spans that one index gives. Returns false if it gives too many.
    fn gather(
        reader: &Reader<'_>,
        set: &PartitionSet,
        lookup: &Lookup,
        bounds: &[Ranges],
        window: &mut Window<'_>,
        read: &mut u64,
    ) -> Result<bool> {
        let (mut scan, start, bounds) = open_lookup(reader, set, lookup, bounds)?;
        let floor = &window.from[..components(window.from).take(lookup.key).map(<[u8]>::len).sum()];
        let (most, mut next) = (*read + ENTRIES_PER_WINDOW, Vec::new());
        while find_within(&mut scan, bounds.clone(), start, (read, most), &mut next)? {
            let Some((entry, _)) = scan.row() else { break };
            let (value, before) = split_entry(&entry[start..])?;
            let (same_value, prefix) = (&entry[..start + value.len()], [before, value].concat());
            if before < floor {
                scan.skip_to(&[same_value, floor].concat())?;
            } else if window.is_past(&prefix) {
                scan.skip_to(&prefix_end(same_value))?;
            } else {
                let end = prefix_end(&prefix);
                window.add((prefix, end));
                scan.advance()?;
            }
        }
        Ok(scan.row().is_none())
    }

    fn fill_window(&mut self, reader: &Reader<'_>, set: &PartitionSet) -> Result<()> {
        let route = match (&mut self.route, &self.filter) {
            (Some(route), _) => route,
            (route, None) => route.insert(Vec::new()),
            (route, Some(filter)) => route.insert(choose_route(reader, set, filter)?),
        };
        self.window_size = (2 * self.window_size).clamp(WINDOWS[0], WINDOWS[1]);
        let mut window = Window { from: &self.from, size: self.window_size, spans: Vec::new(), limit: None };
        let bounds = self.filter.as_ref().map_or(&[][..], |filter| &filter.bounds);
        let mut narrows = !route.is_empty();
        for lookup in route.iter() {
            if lookup.key == 0 {
                lookup.ranges.spans().iter().for_each(|span| window.add(span.clone()));
            } else if narrows {
                narrows = Self::gather(reader, set, lookup, bounds, &mut window, &mut self.entries_read)?;
            }
        }
        if !narrows {
            route.clear();
            (window.spans, window.limit) = (Ranges::everything().into_spans(), None);
        }
        let clip =
            |(start, end): Span| (start, window.limit.clone().filter(|limit| *limit < end).unwrap_or(end));
        self.window = Ranges::union(window.spans.into_iter().map(clip)).into_spans().into();
        self.next_window = window.limit;
        Ok(())
    }

    /// Shows `visit` the next matching rows, for as long as it returns true. Returns whether there may be more.
    pub(super) fn step(
        &mut self,
        reader: &Reader<'_>,
        set: &PartitionSet,
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<bool> {
        self.step_in_bulk(reader, set, false, |found| match found {
            Found::One(key, row) => visit(key, row),
            Found::Many(_) => true,
        })
    }

    /// Where the rows end that must match because this one does: those that share all the values which the filter tests.
    fn end_of_like(&self, key: &[u8], start: usize, out: &mut Vec<u8>) -> bool {
        let tested = self.filter.as_ref().and_then(|filter| filter.tested.last()).map_or(0, |last| last + 1);
        let len = components(&key[start..]).take(tested).map(<[u8]>::len).sum::<usize>();
        key[..start + len].clone_into(out);
        step_past_prefix(out);
        self.segment.is_none() && component_len(&key[start + len..]).is_some()
    }

    /// [`Walk::step`], which with `takes_many` gives whole runs of matches without testing each.
    pub(super) fn step_in_bulk(
        &mut self,
        reader: &Reader<'_>,
        set: &PartitionSet,
        takes_many: bool,
        mut visit: impl FnMut(Found<'_>) -> bool,
    ) -> Result<bool> {
        if self.window.is_empty() {
            self.fill_window(reader, set)?;
        }
        let start = set.prefix.len();
        let first = self.window.front().map_or(&self.from, |(first, _)| first.max(&self.from));
        let mut next = [&set.prefix[..], first].concat();
        let mut scan = reader.range(&next, prefix_end(&set.prefix))?;
        let mut most = self.rows_read + ROWS_PER_STEP;
        while let Some(((_, end), (key, _))) = self.window.front().zip(scan.row()) {
            let values = &key[start..];
            if values >= end.as_slice() {
                self.window.pop_front();
                if let Some((first, _)) = self.window.front() {
                    next.clear();
                    next.extend_from_slice(&set.prefix);
                    next.extend_from_slice(first);
                    scan.skip_to(&next)?;
                }
                continue;
            }
            if self.rows_read >= most {
                values.clone_into(&mut self.from);
                return Ok(true);
            }
            self.rows_read += 1;
            if self.filter.as_ref().is_some_and(|filter| !is_within(&filter.bounds, key, start, &mut next)) {
                scan.skip_to(&next)?;
                continue;
            }
            let matches = self.filter.as_ref().is_none_or(|filter| filter.accepts(values))
                && self.segment.is_none_or(|segment| segment.holds(values));
            if matches && takes_many && self.end_of_like(key, start, &mut next) {
                if next.strip_prefix(&set.prefix[..]).is_none_or(|like| end.as_slice() < like) {
                    next = [&set.prefix[..], end].concat();
                }
                if let Some(rows) = scan.take_rows(&next)? {
                    self.rows_read += rows.len() as u64 - 1;
                    most = if visit(Found::Many(rows)) { most } else { 0 };
                    continue;
                }
            }
            if matches && scan.row().is_some_and(|(key, row)| !visit(Found::One(key, row))) {
                most = 0;
            }
            scan.advance()?;
        }
        self.window.clear();
        Ok(self.next_window.take().map(|from| self.from = from).is_some())
    }
}
