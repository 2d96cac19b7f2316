//! The layout of redb's pages, which is a stable part of its file format.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128;

use crate::base::error::Error;

pub(super) const PAGE: u64 = 4096;
pub(super) const MAX_DEPTH: usize = 24;
pub(super) const MAX_PAGE_BYTES: u64 = 512 << 20;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;

/// The widths of a table's keys and values, where they are fixed.
pub(super) type Widths = [Option<usize>; 2];

/// A page's number, and the checksum that its parent has for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pointer {
    pub(super) number: u64,
    pub(super) checksum: u128,
}

pub(super) fn bad_page() -> Error {
    Error::damaged("a page does not match its checksum")
}

pub(super) fn number_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let digits = bytes.get(offset..)?.first_chunk::<N>()?;
    Some(digits.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn length_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    number_at::<N>(bytes, offset)?.try_into().ok()
}

impl Pointer {
    fn of(bytes: &[u8], number_offset: usize, checksum_offset: usize) -> Option<Self> {
        let checksum = u128::from_le_bytes(*bytes.get(checksum_offset..)?.first_chunk()?);
        Some(Self { number: number_at::<8>(bytes, number_offset)?, checksum })
    }

    pub(super) fn at(bytes: &[u8], offset: usize) -> Option<Self> {
        Self::of(bytes, offset, offset + 8)
    }
}

/// How many pages each of the file's regions has, for its header and for data.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry(pub(super) u64, pub(super) u64);

impl Geometry {
    pub(super) fn bytes_of(self, pointer: Pointer) -> Option<Range<u64>> {
        let (Self(header_pages, data_pages), number) = (self, pointer.number);
        let (order, region) = (number >> 59, number >> 20 & 0xF_FFFF);
        let pages =
            region * (header_pages + data_pages) + 1 + header_pages + ((number & 0xF_FFFF >> order) << order);
        let start = pages.checked_mul(PAGE).filter(|start| *start < 1 << 60)?;
        (PAGE << order <= MAX_PAGE_BYTES).then(|| start..start + (PAGE << order))
    }
}

/// The root and the widths in a table's entry in the list of tables. `None` if it is empty.
pub(super) fn table_in(definition: &[u8]) -> Option<(Pointer, Widths)> {
    let width = |at: usize| length_at::<4>(definition, at + 1).filter(|_| definition[at] != 0);
    Pointer::at(definition, 10).filter(|_| definition[9] != 0).map(|root| (root, [width(42), width(47)]))
}

/// A leaf's keys and values, or a branch's keys and children. Every key of a child is at most the key after that child.
pub(super) struct Page {
    bytes: Vec<u8>,
    /// Where the first key starts, and then where each key and each value ends.
    bounds: Vec<usize>,
    pub(super) keys: usize,
}

impl Page {
    /// It is not yet known to lie within `bytes`.
    pub(super) fn parse(bytes: Vec<u8>, widths: Widths) -> Option<Self> {
        let keys = length_at::<2>(&bytes, 2).filter(|keys| *keys > 0)?;
        let (widths, first_end) = match bytes[0] {
            LEAF => (&widths[..], 4),
            BRANCH => (&widths[..1], 8 + 24 * (keys + 1)),
            _ => return None,
        };
        let mut ends = (first_end..).step_by(4);
        let mut bounds = Vec::with_capacity(1 + keys * widths.len());
        bounds.push(first_end + 4 * keys * widths.iter().filter(|width| width.is_none()).count());
        for width in widths.iter().flat_map(|width| std::iter::repeat_n(*width, keys)) {
            bounds.push(match width {
                Some(width) => bounds.last()?.checked_add(width)?,
                None => length_at::<4>(&bytes, ends.next()?)?,
            });
        }
        Some(Self { bytes, bounds, keys })
    }

    /// Whether its offsets rise, as those of a real page do.
    pub(super) fn is_ordered(&self) -> bool {
        self.bounds.is_sorted()
    }

    /// Where its content ends.
    pub(super) fn end(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    pub(super) fn matches(&self, pointer: Pointer) -> bool {
        self.bytes.get(..self.end()).is_some_and(|content| xxh3_128(content) == pointer.checksum)
    }

    pub(super) fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&self.bounds[..]) + size_of::<Self>()
    }

    pub(super) fn is_leaf(&self) -> bool {
        self.bytes[0] == LEAF
    }

    #[inline]
    pub(super) fn key(&self, nth: usize) -> &[u8] {
        self.bytes.get(self.bounds[nth]..self.bounds[nth + 1]).unwrap_or_default()
    }

    /// Of a leaf.
    pub(super) fn entry(&self, nth: usize) -> (&[u8], &[u8]) {
        (self.key(nth), self.key(self.keys + nth))
    }

    /// Of a branch, which has one more than it has keys.
    pub(super) fn child(&self, nth: usize) -> Option<Pointer> {
        Pointer::of(&self.bytes, 8 + 16 * (self.keys + 1) + 8 * nth, 8 + 16 * nth)
    }

    /// A branch has none.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..if self.is_leaf() { self.keys } else { 0 }).map(|nth| self.entry(nth))
    }

    /// A leaf has none.
    pub(super) fn children(&self) -> impl DoubleEndedIterator<Item = Pointer> {
        (0..if self.is_leaf() { 0 } else { self.keys + 1 }).filter_map(|nth| self.child(nth))
    }

    /// How many keys, from the first on, pass a test.
    #[inline]
    pub(super) fn partition_point(&self, passes: impl Fn(&[u8]) -> bool) -> usize {
        let (mut low, mut high) = (0, self.keys);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if passes(self.key(middle)) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }
}
