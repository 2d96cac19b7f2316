//! The store's file: redb's pages, and after them a write-ahead log.
//!
//! ```text
//! | header | pages of redb | room for them to grow | log |
//! ```
//!
//! A commit appends one record to the [`log`]. A checkpoint moves records into the pages, through a [`Writer`]. Readers
//! never enter redb: they [walk its tree](tree) themselves, check each page against the checksum in its parent, and
//! take no lock. [`state`] explains how they learn of commits. When the last writer closes the store, the log is cut off.
//!
//! No other module names a redb type, and a panic in redb does not get past this one.

mod checked_disk;
mod disk;
mod format;
mod header;
mod log;
mod memory;
mod open;
mod page;
mod raw;
mod real_disk;
#[cfg(test)]
pub(in crate::engine) mod simulated;
mod state;
mod tree;
mod writer;

use std::io::ErrorKind::UnexpectedEof;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use redb::BackendError;

pub(in crate::engine) use self::checked_disk::is_out_of_room;
pub(in crate::engine) use self::disk::Disk;
pub(super) use self::disk::Storage;
pub(crate) use self::format::{FORMAT, check_format};
pub(in crate::engine) use self::open::Presence;
pub(in crate::engine) use self::raw::{Found, RawFile, Table};
pub(in crate::engine) use self::real_disk::FileDisk;
pub(crate) use self::real_disk::anchored;
pub(in crate::engine) use self::state::{LEASE, State};
use self::tree::PageCache;
pub(in crate::engine) use self::writer::Writer;
use super::{
    Access, BusyTimeout, Find, Freshness, Lock, LockName, Locks, Pages, Record, Settings, Update, VisitChunk,
};
use crate::base::error::{Error, ErrorKind, Result};

pub(in crate::engine) fn overwritten() -> Error {
    Error::replaced("was overwritten")
}

fn cut_short() -> Error {
    Error::damaged("the file is cut short")
}

fn translate(error: redb::Error) -> Error {
    match error {
        redb::Error::Io(cause) if cause.kind() == UnexpectedEof => cut_short(),
        redb::Error::Io(cause) => Error::io("read or write the store", cause),
        redb::Error::PreviousIo | redb::Error::DatabaseClosed => {
            Error::new(ErrorKind::Io, "the store's file failed during this call; try again")
        }
        redb::Error::DatabaseAlreadyOpen
        | redb::Error::LockProtocolMismatch
        | redb::Error::TransactionInProgress => in_use(),
        redb::Error::Unsupported => Error::new(
            ErrorKind::Io,
            "this system lacks the byte-range locks that sharing a store needs; open it exclusively",
        ),
        other => Error::damaged(other),
    }
}

fn in_use() -> Error {
    Error::new(
        ErrorKind::Busy,
        "the store is in use, and one of its users needs it exclusively, or is an earlier release; close the other, or open both shared",
    )
}

pub(super) fn io<T>(outcome: Result<T, BackendError>) -> Result<T> {
    outcome.map_err(|cause| translate(cause.into()))
}

/// Runs redb, which may panic on a file that is malformed though its checksums hold.
fn guarded<T>(call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(redb::Error::Corrupted("a page is malformed".to_owned())))
        .map_err(translate)
}

/// One opening of a store's file.
pub(in crate::engine) struct Backend {
    settings: Settings,
    /// `None` for a store in memory or in a temporary file.
    disk: Option<Box<dyn Disk>>,
    /// The same as `file`, for a store in memory.
    memory: Option<Arc<memory::MemoryFile>>,
    /// Linux reports a failed write once to each handle, so readers, the log and the pages each sync through their own.
    file: Storage,
    log_file: Storage,
    page_file: Storage,
    pub(super) locks: Arc<Locks>,
    pages: PageCache,
    /// Where a checkpoint wanted to write when it found the log in its way, or 0.
    wanted_end: AtomicU64,
    /// A store that is not durable may have lost commits at a failed sync, so nothing more is built on it.
    has_failed_sync: AtomicBool,
    /// For the log's handle and the pages', whether a sync has failed since it last began a piece of work.
    has_old_error: [AtomicBool; 2],
}

impl Backend {
    fn new(settings: Settings, disk: Option<Box<dyn Disk>>, files: [Storage; 3], locks: Locks) -> Self {
        let [file, log_file, page_file] = files;
        Self {
            disk,
            memory: None,
            file,
            log_file,
            page_file,
            locks: Arc::new(locks),
            pages: PageCache::new(settings.cache_bytes / 8),
            wanted_end: AtomicU64::new(0),
            has_failed_sync: AtomicBool::new(false),
            has_old_error: Default::default(),
            settings,
        }
    }

    pub(super) fn check_path(&self) -> Result<()> {
        self.disk.as_ref().map_or(Ok(()), |disk| disk.check_name())
    }

    fn check_no_lost_commits(&self) -> Result<()> {
        if !self.settings.durable && self.has_failed_sync.load(Ordering::Acquire) {
            let message = "an earlier write failed, and the store is not durable; reopen it";
            return Err(Error::new(ErrorKind::Io, message));
        }
        Ok(())
    }

    /// No one opens a temporary file after a crash, and whoever gives it a name syncs it first.
    fn sync(&self, file: &Storage) -> Result<()> {
        self.check_no_lost_commits()?;
        let synced = if self.disk.is_some() { io(file.sync_data()) } else { Ok(()) };
        synced.inspect_err(|_| {
            self.has_old_error
                .iter()
                .chain([&self.has_failed_sync])
                .for_each(|flag| flag.store(true, Ordering::Release));
        })
    }

    /// Lets a handle report an earlier failure now, so that it does not fail the work that is about to begin.
    fn clear_old_error(&self, is_log: bool) {
        if self.has_old_error[usize::from(is_log)].swap(false, Ordering::AcqRel) {
            let _ = if is_log { &self.log_file } else { &self.page_file }.sync_data();
        }
    }
}
