//! The write-ahead log: a ring of records in a part of the file that has been filled beforehand, so that a sync
//! has no allocation to record.
//!
//! ```text
//! | frame n | body ... checksum | frame n+1 | body ... checksum | end frame |
//! ```
//!
//! A record is written together with a new end frame, over the old one. A frame and the checksum before it lie in one
//! sector. So after a power loss each whole record is followed by a valid frame, and anything else there is damage.
//! After the sync the end frame is written again, to say that the record before it is durable. Damage to the
//! log's last pages would take that frame with it, so the header also names each record that begins the log or a page of it.
//!
//! A *position* counts bytes from the store's first record on, and wraps around in the ring. Each checkpoint stores the
//! position up to which it has taken the records, and the ring is free before that. When the ring is too small, or in
//! the way of the pages, its records are copied further up and the header is changed.
//!
//! Everything that writes here holds the write lock.

use std::sync::atomic::Ordering;
use std::time::Instant;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::disk::Storage;
use super::header::{self, Region};
use super::page::{PAGE, number_at};
use super::state::{Watch, outlast_leases};
use super::{Backend, Lock, LockName, State, cut_short, in_use, io, overwritten};
use crate::base::error::{Error, ErrorKind, Result};

pub(super) const FRAME_LEN: usize = 32;
const CHECKSUM_LEN: usize = 8;
pub(super) const ALIGNMENT: usize = 64;
const LEAST_CAPACITY: u64 = 64 << 10;
/// The least room that is left for the pages before a new log, and before one that was in their way.
const ROOM: [u64; 2] = [256 << 10, 2 << 20];

/// The checksum that ends a record, and the frame after it.
pub(super) type Joint = [u8; CHECKSUM_LEN + FRAME_LEN];

#[derive(Clone, Copy, Default)]
pub(super) struct Frame {
    pub(super) number: u64,
    /// Of the body. It is 0 in an end frame.
    pub(super) len: u32,
    /// Whether the records before it are durable.
    pub(super) follows_sync: bool,
    /// Set in the end frame of a log that is being moved or removed, which sends readers to the header.
    pub(super) is_closed: bool,
    pub(super) checksum: u64,
}

impl Frame {
    pub(super) fn parse_unchecked(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            number: number_at::<8>(bytes, 0)?,
            len: number_at::<4>(bytes, 8)? as u32,
            follows_sync: *bytes.get(12)? != 0,
            is_closed: *bytes.get(13)? != 0,
            checksum: number_at::<8>(bytes, 16)?,
        })
    }

    pub(super) fn parse(bytes: &[u8], log: Region) -> Option<Self> {
        Self::parse_unchecked(bytes)
            .filter(|frame| bytes.starts_with(&frame.encode(log)) && frame.size() < log.capacity)
    }

    fn encode(self, log: Region) -> [u8; FRAME_LEN] {
        let mut bytes = [0; FRAME_LEN];
        bytes[..8].copy_from_slice(&self.number.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.len.to_le_bytes());
        (bytes[12], bytes[13]) = (self.follows_sync.into(), self.is_closed.into());
        bytes[16..24].copy_from_slice(&self.checksum.to_le_bytes());
        let own = xxh3_64_with_seed(&bytes[..24], log.salt);
        bytes[24..].copy_from_slice(&own.to_le_bytes());
        bytes
    }

    /// How far it is to the next frame.
    pub(super) fn size(self) -> u64 {
        size_for(self.len as usize)
    }

    /// The body in the bytes that follow this frame, if it is whole.
    pub(super) fn body(self, following: &[u8], log: Region) -> Option<&[u8]> {
        let body = following.get(..self.len as usize)?;
        let stated = number_at::<8>(following, self.size() as usize - size_of::<Joint>())?;
        (stated == self.checksum && xxh3_64_with_seed(body, log.salt ^ self.number) == stated).then_some(body)
    }
}

/// How far after the pages' end a new log begins.
pub(super) fn room_after(pages_end: u64) -> u64 {
    ROOM[0] + pages_end / 16
}

fn size_for(body_len: usize) -> u64 {
    (size_of::<Joint>() as u64 + body_len as u64).next_multiple_of(ALIGNMENT as u64)
}

impl Region {
    /// Where the bytes from `back` before a position on are, and how many fit before the ring wraps.
    fn place(self, position: u64, back: usize, len: usize) -> (u64, usize) {
        let start = position.wrapping_add((FRAME_LEN - back) as u64) % self.capacity;
        (self.offset + start, len.min((self.capacity - start) as usize))
    }

    fn read_into(self, file: &Storage, position: u64, back: usize, out: &mut [u8]) -> Result<()> {
        let (offset, fitting) = self.place(position, back, out.len());
        let (first, wrapped) = out.split_at_mut(fitting);
        io(file.read(offset, first))?;
        if wrapped.is_empty() { Ok(()) } else { io(file.read(self.offset, wrapped)) }
    }

    fn write(self, file: &Storage, position: u64, back: usize, bytes: &[u8]) -> Result<()> {
        let (offset, fitting) = self.place(position, back, bytes.len());
        let (first, wrapped) = bytes.split_at(fitting);
        io(file.write(offset, first))?;
        if wrapped.is_empty() { Ok(()) } else { io(file.write(self.offset, wrapped)) }
    }

    pub(super) fn joint(self, file: &Storage, position: u64) -> Result<Joint> {
        let mut joint = [0; size_of::<Joint>()];
        self.read_into(file, position, CHECKSUM_LEN, &mut joint).map(|()| joint)
    }

    /// From the joint at one position to the end of the joint at another.
    pub(super) fn span(self, file: &Storage, from: u64, to: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (to - from) as usize + size_of::<Joint>()];
        self.read_into(file, from, CHECKSUM_LEN, &mut bytes).map(|()| bytes)
    }

    /// Whether some frame says that this record was durable. Then it cannot merely have been cut off by a crash.
    pub(super) fn vouches_for(self, file: &Storage, number: u64) -> Result<bool> {
        let mut block = vec![0; self.capacity.min(1 << 20) as usize];
        for offset in (self.offset..self.end()).step_by(block.len()) {
            io(file.read(offset, &mut block))?;
            let mut frames =
                block.chunks(ALIGNMENT).filter_map(|bytes| Frame::parse(&bytes[FRAME_LEN..], self));
            if frames.any(|frame| frame.number > number && frame.follows_sync) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) fn frame_in(joint: &[u8], log: Region, number: u64) -> Option<Frame> {
    Frame::parse(joint.get(CHECKSUM_LEN..)?, log).filter(|frame| frame.number == number)
}

impl State {
    fn end_frame(&self, follows_sync: bool) -> Frame {
        Frame { number: self.last_record + 1, follows_sync, ..Frame::default() }
    }

    /// The bytes that the records since the checkpoint take.
    pub(in crate::engine) fn log_bytes(&self) -> u64 {
        self.end - self.root.log_start
    }

    pub(in crate::engine) fn has_log(&self) -> bool {
        self.log.is_some()
    }

    fn needs(&self, body_len: usize) -> u64 {
        self.log_bytes() + size_for(body_len) + 2 * ALIGNMENT as u64
    }
}

impl Backend {
    /// No one else has the lock, since only the holder of the write lock takes it.
    fn lock_next_record(&self, state: &State) -> Result<Lock> {
        self.clear_old_error(true);
        self.locks.try_lock(LockName::Record(state.last_record + 1))?.ok_or_else(in_use)
    }

    fn write_end(&self, log: Region, state: &State, frame: Frame) -> Result<()> {
        log.write(&self.log_file, state.end, 0, &frame.encode(log))
    }

    /// Whether a record of this length can be appended with no [`Backend::move_log`].
    pub(in crate::engine) fn has_room(&self, state: &State, body_len: usize) -> bool {
        let wanted_end = self.wanted_end.load(Ordering::Relaxed);
        state.log.is_some_and(|log| state.needs(body_len) <= log.capacity && wanted_end <= log.offset)
    }

    /// Makes a record durable, and returns the state after it. An error is `OutcomeUnknown` if it may have been stored.
    pub(in crate::engine) fn append(&self, state: &State, body: &[u8]) -> Result<State> {
        let (number, durable) = (state.last_record + 1, self.settings.durable);
        let fitting =
            state.log.filter(|log| state.needs(body.len()) <= log.capacity).zip(body.len().try_into().ok());
        let (log, len) = fitting.ok_or_else(|| Error::invalid("the commit is too large for the log"))?;
        let checksum = xxh3_64_with_seed(body, log.salt ^ number);
        let frame = Frame { number, len, follows_sync: durable, is_closed: false, checksum };
        let mut next = State { end: state.end + frame.size(), last_record: number, ..state.clone() };

        let mut bytes = Vec::with_capacity(frame.size() as usize + FRAME_LEN);
        bytes.extend(frame.encode(log));
        bytes.extend_from_slice(body);
        bytes.resize(frame.size() as usize - CHECKSUM_LEN, 0);
        bytes.extend(checksum.to_le_bytes());
        bytes.extend(next.end_frame(false).encode(log));

        self.check_no_lost_commits()?;
        let _syncing = self.lock_next_record(state)?;
        if let Err(error) = log.write(&self.log_file, state.end, 0, &bytes) {
            let is_partial =
                log.span(&self.file, state.end, next.end).is_ok_and(|found| found[CHECKSUM_LEN..] != bytes);
            return Err(if is_partial { error } else { self.take_back(log, state, error) });
        }
        if durable {
            let written = Instant::now();
            self.sync(&self.log_file).map_err(|error| self.take_back(log, state, error))?;
            // The file may have been taken away during the sync.
            let is_ours = |joint: Joint| joint[..] == bytes[bytes.len() - joint.len()..];
            self.check_path()
                .and_then(|()| log.joint(&self.file, next.end))
                .and_then(|joint| is_ours(joint).then_some(()).ok_or_else(overwritten))
                .map_err(|error| error.with_kind(ErrorKind::OutcomeUnknown))?;
            outlast_leases(written);
            // If this fails, readers take the record for one whose writer has died, and sync it again.
            let is_marked = self.write_end(log, &next, next.end_frame(true)).is_ok();
            let page = |position: u64| (position + FRAME_LEN as u64) / PAGE;
            if is_marked && (state.log_bytes() == 0 || page(state.end) != page(next.end)) {
                let _ = header::mark_record(&self.log_file, number);
            }
        }
        let mut joint = [0; size_of::<Joint>()];
        joint[..CHECKSUM_LEN].copy_from_slice(&checksum.to_le_bytes());
        joint[CHECKSUM_LEN..].copy_from_slice(&next.end_frame(durable).encode(log));
        (next.joint, next.watch) = (Some(joint), Watch::End);
        Ok(next)
    }

    /// Removes a record that may or may not have reached the disk. No reader has seen it.
    fn take_back(&self, log: Region, state: &State, error: Error) -> Error {
        match self
            .write_end(log, state, state.end_frame(self.settings.durable))
            .and_then(|()| self.sync(&self.log_file))
        {
            Ok(()) => error,
            Err(_) => error.with_kind(ErrorKind::OutcomeUnknown),
        }
    }

    /// Makes sure that all of `state` is on the disk, after a writer that died or failed.
    ///
    /// After a failed sync Linux may still show what it has not stored, and will not try again. So it is written again.
    pub(in crate::engine) fn settle(&self, state: &State) -> Result<()> {
        let _syncing = self.lock_next_record(state)?;
        header::write_log(&self.log_file, state.log)?;
        if let Some(log) = state.log {
            log.write(
                &self.log_file,
                state.root.log_start,
                CHECKSUM_LEN,
                &self.records_with_end(state, log, false)?,
            )?;
        }
        self.sync(&self.log_file)?;
        state.log.map(|log| self.write_end(log, state, state.end_frame(true))).transpose()?;
        header::mark_log(&self.log_file, state.log)?;
        header::mark_root(&self.log_file, state.root.slot.id)
    }

    /// The records since the checkpoint, with an end frame for `log`.
    fn records_with_end(&self, state: &State, log: Region, follows_sync: bool) -> Result<Vec<u8>> {
        let old = state.log.map(|old| old.span(&self.file, state.root.log_start, state.end)).transpose()?;
        let mut bytes = old.unwrap_or_else(|| vec![0; size_of::<Joint>()]);
        bytes.truncate(bytes.len() - FRAME_LEN);
        bytes.extend(state.end_frame(follows_sync).encode(log));
        Ok(bytes)
    }

    /// Points the header at another log, or at none.
    fn switch_log(&self, state: &State, to: Option<Region>) -> Result<()> {
        let _syncing = self.lock_next_record(state)?;
        // Readers watch only the end of the log that they know, so that changes first.
        let closed = Frame { is_closed: true, ..state.end_frame(true) };
        state.log.map(|old| self.write_end(old, state, closed)).transpose()?;
        header::write_log(&self.log_file, to)?;
        self.sync(&self.log_file)?;
        header::mark_log(&self.log_file, to)
    }

    /// Starts a log, or moves it further up, with room in it for a record and before it for the pages.
    pub(in crate::engine) fn move_log(&self, state: &State, body_len: usize) -> Result<()> {
        let (len, wanted_end) = (io(self.file.len())?, self.wanted_end.load(Ordering::Relaxed));
        // A copy of this very state has the same header, but is short until `cp` has finished.
        if state.log.is_none() && len < state.pages_end().unwrap_or(state.file_len) {
            return Err(cut_short());
        }
        let offset = match state.log {
            None => {
                let end = state.pages_end().unwrap_or(len);
                end.max(wanted_end) + room_after(end)
            }
            Some(old) if wanted_end > old.offset => old.end().max(wanted_end + ROOM[1] + wanted_end / 8),
            Some(old) => old.end(),
        };
        let (needed, capacity) =
            (state.needs(body_len), state.log.map_or(LEAST_CAPACITY, |old| old.capacity));
        let log = Region {
            offset: offset.next_multiple_of(PAGE),
            capacity: if needed > capacity { (needed + needed / 2).next_power_of_two() } else { capacity },
            salt: state.log.map_or_else(self.settings.random_id, |old| old.salt),
        };
        self.clear_old_error(true);
        let records = self.records_with_end(state, log, true)?;
        let filled = (|| {
            io(self.log_file.set_len(len.max(log.end())))?;
            // Linux caches a long write as one large unit, all of which it then goes through at each sync.
            let zeros = [0; 16 << 10];
            (log.offset..log.end())
                .step_by(zeros.len())
                .try_for_each(|at| io(self.log_file.write(at, &zeros)))?;
            log.write(&self.log_file, state.root.log_start, CHECKSUM_LEN, &records)?;
            self.sync(&self.log_file)
        })();
        // A full disk gets back what this has taken.
        filled.inspect_err(|_| _ = self.log_file.set_len(len))?;
        self.switch_log(state, Some(log))?;
        self.wanted_end.store(0, Ordering::Relaxed);
        Ok(())
    }

    /// Gives up a log whose records are all in the pages. The caller also holds the checkpoint lock.
    pub(in crate::engine) fn remove_log(&self, state: &State) -> Result<()> {
        debug_assert!(state.log_bytes() == 0 && !state.is_doubtful);
        self.wanted_end.store(0, Ordering::Relaxed);
        self.switch_log(state, None)
    }
}
