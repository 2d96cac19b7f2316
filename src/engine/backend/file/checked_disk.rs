//! The file as redb sees it, for the length of one [`Writer`](super::Writer).
//!
//! - redb checks no page that it reads, and would give damage a fresh checksum. Here each page is checked on its way in.
//! - redb doubles its file, and may then write to the far end. Here it is told a length that is a power of two, so that its
//!   allocator fills the free part from the low end, and the real file grows only as far as it is written.
//! - It may not write into the log, nor into a file that has been overwritten.
//! - Each transaction is locked and marked as [`state`](super::state) describes.

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;
use std::{fmt, io};

use foldhash::HashMap;
use redb::{BackendError, StorageBackend};

use super::disk::Storage;
use super::header::{self, REDB_LEN, bad_header};
use super::page::{Geometry, PAGE, Page, Pointer, Widths, bad_page, table_in};
use super::state::outlast_leases;
use super::{Backend, Lock, LockName, State, in_use, io, overwritten};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sync::Mutex;

/// redb's regions have this size, and it grows by whole ones once it has filled the first.
const REGION: u64 = 4 << 30;
/// A commit's sync also waits for the pages that a checkpoint has written, so no more than this are left unsynced.
const UNSYNCED_BYTES: u64 = 1 << 20;
const OUT_OF_ROOM: &str = "the store's log is in the way of its pages";

/// The next writer moves the log, and then the work can be tried again.
pub(in crate::engine) fn is_out_of_room(error: &Error) -> bool {
    error.kind() == ErrorKind::Busy && error.to_string().ends_with(OUT_OF_ROOM)
}

#[derive(Clone, Copy)]
enum Expected {
    /// A page of the list of tables.
    List(Pointer),
    Table(Pointer, Widths),
    /// It was written through this disk.
    Own,
}

#[derive(Default)]
struct Tracked {
    /// The length that redb is told, and the real one.
    len: u64,
    file_len: u64,
    /// As it was last read or written. It is empty in a new file.
    header: Vec<u8>,
    /// By offset. A page is entered when its parent is read.
    pages: HashMap<u64, Expected>,
    unsynced: u64,
    /// The transaction that the header names, while it is not yet durable.
    committing: Option<(u64, Lock, Instant)>,
    has_begun_commit: bool,
    /// Set by the first error, and to keep redb from writing as it is dropped.
    failure: Option<Error>,
}

#[derive(Clone)]
pub(super) struct CheckedDisk {
    backend: Arc<Backend>,
    /// Where the log starts.
    limit: Option<u64>,
    tracked: Arc<Mutex<Tracked>>,
}

impl Tracked {
    fn expect(&mut self, geometry: Geometry, expected: Expected) {
        if let Expected::List(pointer) | Expected::Table(pointer, _) = expected
            && let Some(bytes) = geometry.bytes_of(pointer)
        {
            self.pages.entry(bytes.start).or_insert(expected);
        }
    }

    fn check(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (pointer, widths) = match *self.pages.get(&offset).ok_or_else(bad_page)? {
            Expected::Own => return Ok(()),
            Expected::List(pointer) => (pointer, None),
            Expected::Table(pointer, widths) => (pointer, Some(widths)),
        };
        let page = Page::parse(bytes.to_vec(), widths.unwrap_or_default());
        let (page, geometry) = (
            page.filter(|page| page.matches(pointer)).ok_or_else(bad_page)?,
            header::geometry_in(&self.header),
        );
        for child in page.children() {
            self.expect(
                geometry,
                widths.map_or(Expected::List(child), |widths| Expected::Table(child, widths)),
            );
        }
        for (root, widths) in
            page.entries().filter(|_| widths.is_none()).filter_map(|(_, table)| table_in(table))
        {
            self.expect(geometry, Expected::Table(root, widths));
        }
        Ok(())
    }
}

impl CheckedDisk {
    /// `None` is for an empty file.
    pub(super) fn new(backend: &Arc<Backend>, state: Option<&State>) -> Result<Self> {
        let (mut tracked, limit) = (Tracked::default(), state.and_then(|state| Some(state.log?.offset)));
        if let Some(state) = state {
            tracked.file_len = io(backend.page_file.len())?;
            let (end, stated) = (limit.unwrap_or(tracked.file_len), state.header.stated_len());
            if stated > 4 * end + 2 * REGION {
                return Err(bad_header());
            }
            let pages = end.max(stated).saturating_sub(PAGE);
            tracked.len = PAGE
                + if pages > REGION { pages.next_multiple_of(REGION) } else { pages.next_power_of_two() };
            tracked.header = state.header.0[..REDB_LEN].to_vec();
            state
                .root
                .slot
                .roots
                .into_iter()
                .flatten()
                .for_each(|list| tracked.expect(state.root.geometry, Expected::List(list)));
        }
        let disk = Self { backend: Arc::clone(backend), limit, tracked: Arc::default() };
        *disk.tracked.lock() = tracked;
        Ok(disk)
    }

    /// The first error, which redb knows only as a failure of the disk.
    pub(super) fn failure(&self) -> Option<Error> {
        self.tracked.lock().failure.clone()
    }

    /// Whether the header may have been pointed at a new transaction.
    pub(super) fn has_begun_commit(&self) -> bool {
        self.tracked.lock().has_begun_commit
    }

    /// From now on it refuses everything.
    pub(super) fn detach(&self) {
        let mut tracked = self.tracked.lock();
        tracked.failure.get_or_insert_with(in_use);
        tracked.committing = None;
    }

    /// The latest transaction's id, and the length that redb has given the file.
    pub(super) fn id_and_len(&self) -> Result<(u64, u64)> {
        let tracked = self.tracked.lock();
        Ok((header::slot_in(&tracked.header, true).ok_or_else(bad_header)?.id, tracked.len))
    }

    fn run<T>(&self, call: impl FnOnce(&mut Tracked, &Storage) -> Result<T>) -> Result<T, BackendError> {
        let mut tracked = self.tracked.lock();
        let outcome =
            tracked.failure.clone().map_or_else(|| call(&mut tracked, &self.backend.page_file), Err);
        outcome.map_err(|error| BackendError::Io(io::Error::other(tracked.failure.insert(error).to_string())))
    }

    fn extend_to(&self, tracked: &mut Tracked, end: u64) -> Result<()> {
        if self.limit.is_some_and(|limit| end > limit) {
            self.backend.wanted_end.fetch_max(end, Ordering::Relaxed);
            return Err(Error::new(ErrorKind::Busy, OUT_OF_ROOM));
        }
        if end > tracked.file_len {
            let len = (end + end / 64).next_multiple_of(16 * PAGE);
            io(self.backend.page_file.set_len(len))?;
            tracked.file_len = len;
        }
        Ok(())
    }

    fn write_header(&self, tracked: &mut Tracked, new: &[u8]) -> Result<()> {
        let (mut new, file) = (new.get(..REDB_LEN).ok_or_else(bad_header)?.to_vec(), &self.backend.page_file);
        // A file that is shorter than a clean header says is taken to be cut short.
        if tracked.len > tracked.file_len {
            header::set_unclean(&mut new);
        }
        let new = &new[..];
        let id_in = |header| header::slot_in(header, true).map(|slot| slot.id);
        let lock = match id_in(new).filter(|id| Some(*id) != id_in(&tracked.header)) {
            Some(id) => Some((id, self.backend.locks.try_lock(LockName::Root(id))?.ok_or_else(in_use)?)),
            None => None,
        };
        tracked.has_begun_commit |= lock.is_some();
        io(file.write(0, new))?;
        new.clone_into(&mut tracked.header);
        tracked.committing = lock.map(|(id, lock)| (id, lock, Instant::now())).or(tracked.committing.take());
        Ok(())
    }

    fn check_not_overwritten(tracked: &Tracked, file: &Storage) -> Result<()> {
        let mut found = [0; REDB_LEN];
        match io(file.read(0, &mut found[..tracked.header.len()])) {
            Ok(()) if found.starts_with(&tracked.header) => Ok(()),
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            _ => Err(overwritten()),
        }
    }
}

impl StorageBackend for CheckedDisk {
    fn len(&self) -> Result<u64, BackendError> {
        self.run(|tracked, _| Ok(tracked.len))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.run(|tracked, file| {
            io(file.read(offset, out))?;
            if offset == 0 { Self::check_not_overwritten(tracked, file) } else { tracked.check(offset, out) }
        })
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.run(|tracked, _| {
            tracked.len = len;
            Ok(())
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.run(|tracked, file| {
            if std::mem::take(&mut tracked.unsynced) == 0 {
                return Ok(());
            }
            self.backend.sync(file)?;
            let Some((id, _lock, written)) = tracked.committing.take() else { return Ok(()) };
            outlast_leases(written);
            Self::check_not_overwritten(tracked, file).and_then(|()| header::mark_root(file, id))
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.run(|tracked, file| {
            let end = offset + data.len() as u64;
            Self::check_not_overwritten(tracked, file)?;
            self.extend_to(tracked, end)?;
            if self.limit.is_some() && tracked.unsynced > UNSYNCED_BYTES {
                self.backend.sync(file)?;
                tracked.unsynced = 0;
            }
            tracked.unsynced += data.len() as u64;
            if offset == 0 {
                return self.write_header(tracked, data);
            }
            tracked.pages.extend((offset..end).step_by(PAGE as usize).map(|page| (page, Expected::Own)));
            io(file.write(offset, data))
        })
    }

    /// The caller holds the checkpoint lock, so redb needs none.
    fn try_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool, BackendError> {
        Ok(true)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool, BackendError> {
        Ok(true)
    }

    fn lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<(), BackendError> {
        Ok(())
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<(), BackendError> {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<(), BackendError> {
        Ok(())
    }

    fn query_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool, BackendError> {
        Ok(false)
    }
}

impl fmt::Debug for CheckedDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckedDisk").field("limit", &self.limit).finish_non_exhaustive()
    }
}
