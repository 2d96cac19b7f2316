//! The seam between the engine and where its bytes are: a [`file`], or a schema in PostgreSQL.
//!
//! A back end keeps *chunks*, each under its first key, and a log of the *records* that the chunks lack. The engine asks it for:
//!
//! - a [`State`], which finds the chunk at or next to a key, and says whether it is still the latest;
//! - an append of one record to a state;
//! - a [`Writer`], which replaces chunks and drops records, all at once;
//! - named [`Locks`].
//!
//! A state keeps nothing alive. Once a later checkpoint has replaced a chunk, finding it in an older state is a `Damaged` error,
//! and the engine goes on with a later state.

mod file;
mod locks;
#[cfg(feature = "postgres")]
mod postgres;
mod url;

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

#[cfg(test)]
pub(super) use self::file::simulated;
pub(super) use self::file::{
    Disk, FileDisk, Found, LEASE, Presence, RawFile, Table, is_out_of_room, overwritten,
};
pub(crate) use self::file::{FORMAT, anchored, check_format};
pub(crate) use self::locks::Lock;
pub(super) use self::locks::{BusyTimeout, Fence, LockName, Locks};
pub(crate) use self::url::Url;
use crate::base::error::Result;

/// Who else may use the store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Shared,
    Exclusive,
    ReadOnly,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) access: Access,
    pub(crate) durable: bool,
    pub(crate) create: bool,
    /// In a database, a store that it creates opens for no one else until it has been filled with a copy.
    pub(crate) awaits_copy: bool,
    pub(crate) check_on_open: bool,
    /// Whether checkpoints have a thread of their own. Tests of faults do without, so that a seed gives one order of writes.
    pub(crate) background: bool,
    pub(crate) cache_bytes: usize,
    pub(crate) busy_timeout: Duration,
    /// Gives the record that a new store starts with, whose number is 1.
    pub(crate) first_record: fn(&Settings) -> Result<Vec<u8>>,
    /// Gives the ids of stores, writers and logs.
    pub(crate) random_id: fn() -> u64,
}

impl Settings {
    fn may_create(&self) -> bool {
        self.create && self.access != Access::ReadOnly
    }
}

/// Which chunk to look for, by its first key.
#[derive(Clone, Copy)]
pub(super) enum Find<'a> {
    AtOrBefore(&'a [u8]),
    From(Bound<&'a [u8]>),
}

pub(super) type VisitChunk<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// The chunks at one time.
pub(super) trait Pages {
    /// Shows `visit` the chunk's key and bytes, if there is such a chunk.
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()>;
}

/// A record's number and its bytes.
pub(super) type Record = (u64, Vec<u8>);

pub(super) struct Update<S = State> {
    pub(super) state: S,
    pub(super) records: Vec<Record>,
    /// Whether they follow the state that was known. If not, they start with a checkpoint's.
    pub(super) is_continued: bool,
}

impl<S> Update<S> {
    fn map(self, state: impl FnOnce(S) -> State) -> Update {
        Update { state: state(self.state), records: self.records, is_continued: self.is_continued }
    }
}

pub(super) enum Freshness {
    /// It stays the latest for [`LEASE`].
    Leased,
    Latest,
    Unknown,
}

/// One opening of a store.
pub(super) enum Backend {
    File(Arc<file::Backend>),
    #[cfg(feature = "postgres")]
    Postgres(Arc<postgres::Backend>),
}

/// One root of the chunks, and the records after it.
#[derive(Clone)]
pub(super) enum State {
    File(Arc<file::Backend>, file::State),
    #[cfg(feature = "postgres")]
    Postgres(Arc<postgres::Backend>, postgres::State),
}

enum Changes {
    File(Box<file::Writer>),
    #[cfg(feature = "postgres")]
    Postgres(Box<postgres::Writer>),
}

/// Changes of the chunks that take effect together. Dropping it abandons them.
pub(crate) struct Writer {
    changes: Changes,
    pub(super) lock: Arc<Lock>,
}

/// Runs the same code on either back end.
macro_rules! either {
    ($kind:ident, $value:expr, ($($part:pat),+) => $body:expr) => {
        match $value {
            $kind::File($($part),+) => $body,
            #[cfg(feature = "postgres")]
            $kind::Postgres($($part),+) => $body,
        }
    };
}

impl Backend {
    /// Opens a store in a file, and creates or migrates it if it should be.
    pub(super) fn on_disk(disk: Box<dyn Disk>, settings: Settings) -> Result<(Self, Presence)> {
        file::Backend::open(disk, settings).map(|(backend, presence)| (Self::File(backend), presence))
    }

    pub(super) fn in_memory(settings: &Settings) -> Result<Self> {
        file::Backend::in_memory(settings).map(Self::File)
    }

    /// A new store in an empty file.
    pub(super) fn on_file(file: std::fs::File, settings: &Settings) -> Result<Self> {
        file::Backend::on_file(file, settings).map(Self::File)
    }

    #[cfg(feature = "postgres")]
    pub(super) fn at_url(url: &Url, settings: &Settings) -> Result<Self> {
        postgres::Backend::open(url, settings).map(Self::Postgres)
    }

    #[cfg(not(feature = "postgres"))]
    pub(super) fn at_url(_: &Url, _: &Settings) -> Result<Self> {
        Err(crate::base::error::Error::invalid("a store in PostgreSQL needs the feature postgres"))
    }

    /// A store in memory as it is now, or `None` for any other.
    pub(super) fn copy_of_memory(&self) -> Option<Self> {
        self.file()?.copy_of_memory().map(Self::File)
    }

    #[inline]
    fn file(&self) -> Option<&Arc<file::Backend>> {
        match self {
            Self::File(backend) => Some(backend),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        }
    }

    /// Whether it is across a network. A look at it then takes long, and a lock may be lost without notice.
    #[inline]
    pub(super) fn is_remote(&self) -> bool {
        self.file().is_none()
    }

    #[inline]
    pub(super) fn locks(&self) -> &Arc<Locks> {
        either!(Self, self, (backend) => &backend.locks)
    }

    /// The latest state, with all of its records.
    pub(super) fn read(&self) -> Result<Update> {
        match self {
            Self::File(backend) => {
                Ok(backend.read(None)?.map(|state| State::File(Arc::clone(backend), state)))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(backend) => {
                Ok(backend.read(None)?.map(|state| State::Postgres(Arc::clone(backend), state)))
            }
        }
    }

    /// Keeps the chunks of every state that is read from now on, for a copy that needs them all.
    pub(super) fn pin_pages(&self) -> Result<Lock> {
        let pin = self.locks().try_share(LockName::PagesPinned)?.ok_or_else(|| self.locks().busy())?;
        self.locks().await_release(LockName::PagesReused).map(|()| pin)
    }

    /// The error is `Replaced` if the store's path no longer leads to its file.
    pub(super) fn check_path(&self) -> Result<()> {
        self.file().map_or(Ok(()), |backend| backend.check_path())
    }

    /// The bytes that a store in a database takes there.
    pub(super) fn remote_bytes(&self) -> Result<Option<u64>> {
        match self {
            Self::File(_) => Ok(None),
            #[cfg(feature = "postgres")]
            Self::Postgres(backend) => backend.bytes().map(Some),
        }
    }

    /// How many times a database has failed a request or a connection, also if trying again helped.
    pub(super) fn remote_errors(&self) -> u64 {
        match self {
            Self::File(_) => 0,
            #[cfg(feature = "postgres")]
            Self::Postgres(backend) => backend.errors(),
        }
    }

    /// Releases every lock at once.
    pub(super) fn close(&self) {
        either!(Self, self, (backend) => backend.close())
    }
}

impl Pages for State {
    #[inline]
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        either!(Self, self, (backend, state) => backend.find_chunk(state, find, visit))
    }
}

impl State {
    pub(super) fn last_record(&self) -> u64 {
        either!(Self, self, (_, state) => state.last_record)
    }

    /// Whether the two end with the same record.
    pub(super) fn ends_as(&self, other: &Self) -> bool {
        match (self, other) {
            #[cfg(feature = "postgres")]
            (Self::Postgres(_, own), Self::Postgres(_, other)) => own.ends_as(other),
            _ => self.last_record() == other.last_record(),
        }
    }

    pub(super) fn has_pages_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(_, own), Self::File(_, other)) => own.has_pages_of(other),
            #[cfg(feature = "postgres")]
            (Self::Postgres(_, own), Self::Postgres(_, other)) => own.has_pages_of(other),
            #[cfg(feature = "postgres")]
            _ => false,
        }
    }

    /// The same log, on the root of a state that has seen a later checkpoint.
    pub(super) fn on_pages_of(self, other: &Self) -> Self {
        match (self, other) {
            (Self::File(backend, own), Self::File(_, other)) => Self::File(backend, own.on_pages_of(other)),
            #[cfg(feature = "postgres")]
            (Self::Postgres(backend, own), Self::Postgres(_, other)) => {
                Self::Postgres(backend, own.on_pages_of(other))
            }
            #[cfg(feature = "postgres")]
            (own, _) => own,
        }
    }

    pub(super) fn freshness(&self) -> Result<Freshness> {
        match self {
            Self::File(backend, state) => Ok(backend.freshness(state)),
            #[cfg(feature = "postgres")]
            Self::Postgres(backend, state) => backend.freshness(state),
        }
    }

    /// Reads what has changed since.
    pub(super) fn read_on(&self) -> Result<Update> {
        match self {
            Self::File(backend, state) => {
                Ok(backend.read(Some(state))?.map(|state| Self::File(Arc::clone(backend), state)))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(backend, state) => {
                Ok(backend.read(Some(state))?.map(|state| Self::Postgres(Arc::clone(backend), state)))
            }
        }
    }

    /// Makes a record durable, and returns the state after it. An error is `OutcomeUnknown` if it may have been stored.
    pub(super) fn append(&self, sealed: &[u8]) -> Result<Self> {
        match self {
            Self::File(backend, state) => Ok(Self::File(Arc::clone(backend), backend.append(state, sealed)?)),
            #[cfg(feature = "postgres")]
            Self::Postgres(backend, state) => {
                Ok(Self::Postgres(Arc::clone(backend), backend.append(state, sealed)?))
            }
        }
    }

    /// It was read under the checkpoint `lock`. If it has no log, the caller also holds the write lock.
    pub(super) fn write(&self, lock: &Arc<Lock>) -> Result<Writer> {
        let changes = match self {
            Self::File(backend, state) => Changes::File(backend.write(state, lock)?.into()),
            #[cfg(feature = "postgres")]
            Self::Postgres(backend, state) => Changes::Postgres(backend.write(state)?.into()),
        };
        Ok(Writer { changes, lock: Arc::clone(lock) })
    }

    /// Moves pages to the start of a file, and returns false if they are pinned. In a database it deletes stray pages.
    pub(super) fn compact(&self, lock: &Lock) -> Result<bool> {
        match self {
            Self::File(backend, state) => backend.compact(state, lock),
            #[cfg(feature = "postgres")]
            Self::Postgres(backend, state) => backend.delete_strays(state).map(|()| true),
        }
    }

    /// Checks every page of a state whose pages are pinned, past the caches.
    pub(super) fn check_pages(&self) -> Result<()> {
        either!(Self, self, (backend, state) => backend.check_pages(state))
    }
}

/// What only a file needs, since it has its log and its pages in one row of bytes. A database looks after its own space.
impl State {
    fn in_file<T>(&self, otherwise: T, work: impl FnOnce(&Arc<file::Backend>, &file::State) -> T) -> T {
        match self {
            Self::File(backend, state) => {
                drop(otherwise);
                work(backend, state)
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(..) => otherwise,
        }
    }

    pub(super) fn format(&self) -> u64 {
        self.in_file(FORMAT, |_, state| state.format())
    }

    pub(super) fn has_log(&self) -> bool {
        self.in_file(true, |_, state| state.has_log())
    }

    /// Whether it has a record that may not be durable, which the next writer must [settle](Self::settle).
    pub(super) fn is_doubtful(&self) -> bool {
        self.in_file(false, |_, state| state.is_doubtful)
    }

    pub(super) fn settle(&self) -> Result<()> {
        self.in_file(Ok(()), |backend, state| backend.settle(state))
    }

    /// Whether a record of this length can be appended with no [`State::move_log`].
    pub(super) fn has_room(&self, len: usize) -> bool {
        self.in_file(true, |backend, state| backend.has_room(state, len))
    }

    pub(super) fn move_log(&self, len: usize) -> Result<()> {
        self.in_file(Ok(()), |backend, state| backend.move_log(state, len))
    }

    pub(super) fn remove_log(&self) -> Result<()> {
        self.in_file(Ok(()), |backend, state| backend.remove_log(state))
    }

    /// Cuts at most so many bytes off a file that has no log. Returns whether it then ends with its last page.
    pub(super) fn truncate(&self, lock: &Lock, most: u64) -> Result<bool> {
        self.in_file(Ok(true), |backend, state| backend.truncate(state, lock, most))
    }
}

impl Writer {
    pub(super) fn put_chunk(&self, key: &[u8], sealed: &[u8]) -> Result<()> {
        either!(Changes, &self.changes, (writer) => writer.put_chunk(key, sealed))
    }

    pub(super) fn remove_chunk(&self, key: &[u8]) -> Result<()> {
        either!(Changes, &self.changes, (writer) => writer.remove_chunk(key))
    }

    /// Stores a record beside the chunks. The log goes on from the last of those.
    pub(super) fn put_record(&self, number: u64, sealed: &[u8]) -> Result<()> {
        either!(Changes, &self.changes, (writer) => writer.put_record(number, sealed))
    }

    /// Drops the records of `state`.
    pub(super) fn clear_records(&self, state: &State) -> Result<()> {
        match (&self.changes, state) {
            (Changes::File(writer), State::File(_, state)) => writer.clear_records(state),
            // There the checkpoint's record takes their place.
            #[cfg(feature = "postgres")]
            _ => Ok(()),
        }
    }

    /// An error is `OutcomeUnknown` if it may have taken effect.
    pub(super) fn commit(self) -> Result<()> {
        either!(Changes, self.changes, (writer) => writer.commit())
    }
}

impl Pages for Writer {
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        either!(Changes, &self.changes, (writer) => writer.find_chunk(find, visit))
    }
}
