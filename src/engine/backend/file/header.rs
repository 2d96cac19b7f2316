//! The file's first sector. redb's header takes 320 bytes of it, and the rest says where the log is and what has been synced.
//!
//! A sector is written whole or not at all, so a mark is never on the disk without what it speaks of.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::disk::Storage;
use super::io;
use super::page::{Geometry, PAGE, Pointer, number_at};
use crate::base::error::{Error, Result};

pub(super) const MAGIC: &[u8; 9] = b"redb\x1A\x0A\xA9\x0D\x0A";
pub(super) const REDB_LEN: usize = 320;
const FLAGS: usize = MAGIC.len();
const IS_UNCLEAN: u8 = 2;
const IS_TWO_PHASE: u8 = 4;

/// The log's offset, capacity and salt, and their checksum. They are all 0 if there is no log.
const LOG: usize = REDB_LEN;
/// That checksum again, once it has been synced.
const LOG_MARK: usize = LOG + 32;
/// One more than the id of redb's latest transaction that has been synced.
const ROOT_MARK: usize = LOG_MARK + 8;
/// A transaction's id, the end of its last page, and their checksum.
const PAGES_END: usize = ROOT_MARK + 8;
const LEN: usize = PAGES_END + 24;
/// The number of a record that is durable, and its checksum. It is no part of [`Header`], whose changes readers watch.
const RECORD_MARK: usize = LEN;

#[derive(Clone, PartialEq)]
pub(super) struct Header(pub(super) [u8; LEN]);

/// One of redb's last two transactions.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot {
    pub(super) id: u64,
    /// The roots of the lists of our tables and of redb's own.
    pub(super) roots: [Option<Pointer>; 2],
}

/// Where the log is.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Region {
    pub(super) offset: u64,
    pub(super) capacity: u64,
    /// Seeds the log's checksums, so that no user's data can look like a record.
    pub(super) salt: u64,
}

pub(super) fn bad_header() -> Error {
    Error::damaged("its header is unreadable")
}

fn with_checksum(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// The 128 bytes of the primary slot, or of the other.
pub(super) fn slot_bytes(header: &[u8], is_primary: bool) -> Option<&[u8; 128]> {
    let nth = usize::from(header.get(FLAGS)? & 1 == u8::from(is_primary));
    header.get(64 + 128 * nth..)?.first_chunk()
}

pub(super) fn slot_in(header: &[u8], is_primary: bool) -> Option<Slot> {
    let (content, checksum) = slot_bytes(header, is_primary)?.split_last_chunk()?;
    let root = |flag: usize, at: usize| Pointer::at(content, at).filter(|_| content[flag] != 0);
    let slot = Slot { id: number_at::<8>(content, 104)?, roots: [root(1, 8), root(2, 40)] };
    (xxh3_128(content) == u128::from_le_bytes(*checksum)).then_some(slot)
}

pub(super) fn geometry_in(header: &[u8]) -> Geometry {
    let pages = |at| number_at::<4>(header, at).unwrap_or_default();
    Geometry(pages(16), pages(20))
}

pub(super) fn is_clean(header: &[u8]) -> bool {
    header.get(FLAGS).is_some_and(|flags| flags & IS_UNCLEAN == 0)
}

pub(super) fn set_unclean(header: &mut [u8]) {
    header.iter_mut().skip(FLAGS).take(1).for_each(|flags| *flags |= IS_UNCLEAN);
}

impl Region {
    pub(super) fn end(self) -> u64 {
        self.offset + self.capacity
    }
}

impl Header {
    pub(super) fn read(file: &Storage) -> Result<Self> {
        let mut bytes = [0; LEN];
        io(file.read(0, &mut bytes))?;
        bytes.starts_with(MAGIC).then_some(Self(bytes)).ok_or_else(bad_header)
    }

    fn number(&self, at: usize) -> u64 {
        number_at::<8>(&self.0, at).unwrap_or_default()
    }

    fn checked<const N: usize>(&self, at: usize) -> Option<[u64; N]> {
        let numbers = std::array::from_fn(|nth| self.number(at + 8 * nth));
        self.0[at..].starts_with(&with_checksum(&numbers)).then_some(numbers)
    }

    pub(super) fn slot(&self, is_primary: bool) -> Option<Slot> {
        slot_in(&self.0, is_primary)
    }

    /// Format 1 committed in one phase when it was exclusive. After a crash, its latest transaction may lack pages.
    pub(super) fn may_be_torn(&self) -> bool {
        !is_clean(&self.0) && self.0[FLAGS] & IS_TWO_PHASE == 0
    }

    /// The length that redb takes the file to have. No checksum covers it.
    pub(super) fn stated_len(&self) -> u64 {
        let Geometry(header_pages, data_pages) = geometry_in(&self.0);
        let [regions, rest] = [24, 28].map(|at| number_at::<4>(&self.0, at).unwrap_or_default());
        let pages = regions.saturating_mul(header_pages + data_pages).saturating_add(1 + rest);
        pages.saturating_mul(PAGE)
    }

    pub(super) fn log(&self) -> Result<Option<Region>> {
        match self.checked(LOG) {
            Some([offset, capacity, salt])
                if capacity.is_power_of_two() && capacity >= PAGE && offset | capacity < 1 << 56 =>
            {
                Ok(Some(Region { offset, capacity, salt }))
            }
            None if self.0[LOG..LOG_MARK] == [0; 32] => Ok(None),
            _ => Err(bad_header()),
        }
    }

    pub(super) fn is_log_synced(&self) -> bool {
        self.number(LOG + 24) == self.number(LOG_MARK)
    }

    /// `None` in a file that only format 1 has written to.
    pub(super) fn synced_root(&self) -> Option<u64> {
        self.number(ROOT_MARK).checked_sub(1)
    }

    /// Where the pages of this transaction end, if that is known.
    pub(super) fn pages_end(&self, id: u64) -> Option<u64> {
        self.checked(PAGES_END).filter(|[own, _]| *own == id).map(|[_, end]| end)
    }
}

fn log_bytes(log: Option<Region>) -> Vec<u8> {
    log.map_or(vec![0; 32], |log| with_checksum(&[log.offset, log.capacity, log.salt]))
}

pub(super) fn write_log(file: &Storage, log: Option<Region>) -> Result<()> {
    io(file.write(LOG as u64, &log_bytes(log)))
}

pub(super) fn mark_log(file: &Storage, log: Option<Region>) -> Result<()> {
    io(file.write(LOG_MARK as u64, &log_bytes(log)[24..]))
}

pub(super) fn mark_root(file: &Storage, id: u64) -> Result<()> {
    io(file.write(ROOT_MARK as u64, &id.saturating_add(1).to_le_bytes()))
}

pub(super) fn mark_pages_end(file: &Storage, id: u64, end: u64) -> Result<()> {
    io(file.write(PAGES_END as u64, &with_checksum(&[id, end])))
}

pub(super) fn mark_record(file: &Storage, number: u64) -> Result<()> {
    io(file.write(RECORD_MARK as u64, &with_checksum(&[number])))
}

/// A record that the store must have, or 0.
pub(super) fn marked_record(file: &Storage) -> u64 {
    let mut bytes = [0; 16];
    let number = file.read(RECORD_MARK as u64, &mut bytes).ok().and_then(|()| number_at::<8>(&bytes, 0));
    number.filter(|number| bytes[..] == with_checksum(&[*number])).unwrap_or(0)
}
