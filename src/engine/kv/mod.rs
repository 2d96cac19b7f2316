//! The seam to redb: find, put and remove chunks, append to the journal, commit.
//!
//! No other module names a redb type, and a panic in redb does not get past this one.

mod file;
mod gate;
mod shadow;

use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::RwLock;
use redb::{
    CompactionMode, Database, Durability, ReadOnlyDatabase, ReadOnlyTable, ReadTransaction, ReadableDatabase,
    ReadableTable, StorageBackend, TableDefinition, WriteTransaction,
};

pub(super) use self::file::open_file;
pub(crate) use self::file::{scratch_beside, sync_directory_of};
pub(super) use self::gate::{Gate, Patience};
use crate::error::{Error, ErrorKind, Result};

/// The version of the file format that this release reads and writes.
pub(crate) const FORMAT_VERSION: u64 = 1;

const FORMAT: TableDefinition<&str, u64> = TableDefinition::new("gluestore");
const FORMAT_KEY: &str = "format";
const CHUNKS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("chunks");
const JOURNAL: TableDefinition<u64, &[u8]> = TableDefinition::new("journal");

/// Who else may use the file.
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
    pub(crate) check_on_open: bool,
    pub(crate) cache_bytes: usize,
    pub(crate) busy_timeout: Duration,
}

impl Settings {
    fn builder(&self) -> redb::Builder {
        let mut builder = redb::Builder::new();
        builder.set_cache_size(self.cache_bytes / 8);
        builder
    }
}

fn translate(error: redb::Error) -> Error {
    match error {
        redb::Error::Io(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
            Error::damaged("the file is cut short")
        }
        redb::Error::Io(cause) => Error::io("read or write the store", cause),
        redb::Error::PreviousIo => {
            Error::new(ErrorKind::Io, "an earlier write to the store failed; reopen it")
        }
        redb::Error::DatabaseAlreadyOpen
        | redb::Error::LockProtocolMismatch
        | redb::Error::TransactionInProgress => Error::new(
            ErrorKind::Busy,
            "the store is in use, and one of its users needs it exclusively; close the other, or open both shared",
        ),
        redb::Error::Unsupported => Error::new(
            ErrorKind::Io,
            "this system lacks the byte-range locks that sharing a store needs; open it exclusively",
        ),
        other => Error::damaged(other),
    }
}

/// Runs redb, which may panic on a damaged file.
fn attempt<T>(call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, redb::Error> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(redb::Error::Corrupted("a page is malformed".to_owned())))
}

fn guarded<T>(call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    attempt(call).map_err(translate)
}

enum Handle {
    Writable(Database),
    ReadOnly(ReadOnlyDatabase),
}

/// An open redb database.
pub(super) struct Kv {
    /// Locked for writing only to shrink the file, for which redb wants `&mut`.
    handle: RwLock<Handle>,
}

impl Kv {
    fn new(handle: Handle) -> Self {
        Self { handle: RwLock::new(handle) }
    }

    pub(super) fn in_memory(settings: &Settings) -> Result<Self> {
        Self::on_disk(redb::backends::InMemoryBackend::new(), settings)
    }

    pub(super) fn on_file(file: std::fs::File, settings: &Settings) -> Result<Self> {
        Self::on_disk(redb::backends::FileBackend::new(file), settings)
    }

    /// Opens or creates a store on any disk, such as one that fails on purpose.
    pub(super) fn on_disk(disk: impl StorageBackend, settings: &Settings) -> Result<Self> {
        let is_new = guarded(|| Ok(disk.len()? == 0))?;
        let kv =
            Self::new(Handle::Writable(guarded(|| Ok(settings.builder().create_with_backend(disk)?))?));
        if is_new {
            let writer = kv.write()?;
            guarded(|| {
                writer.0.open_table(FORMAT)?.insert(FORMAT_KEY, FORMAT_VERSION)?;
                writer.0.open_table(CHUNKS)?;
                Ok(())
            })?;
            super::journal::Memtable::default().checkpoint(&writer, super::Head::default())?;
            writer.commit(true)?;
        }
        kv.check_format()?;
        Ok(kv)
    }

    fn begin_read(&self) -> Result<ReadTransaction, redb::Error> {
        Ok(match &*self.handle.read() {
            Handle::Writable(database) => database.begin_read()?,
            Handle::ReadOnly(database) => database.begin_read()?,
        })
    }

    fn check_format(&self) -> Result<()> {
        let version = guarded(|| match self.begin_read()?.open_table(FORMAT) {
            Ok(table) => Ok(table.get(FORMAT_KEY)?.map(|version| version.value())),
            Err(redb::TableError::Storage(cause)) => Err(cause.into()),
            Err(_) => Ok(None),
        })?;
        match version {
            Some(FORMAT_VERSION) => Ok(()),
            Some(newer) if newer > FORMAT_VERSION => Err(Error::new(
                ErrorKind::TooNew,
                format!(
                    "the store has format {newer}, and this release reads up to {FORMAT_VERSION}; upgrade gluestore"
                ),
            )),
            _ => Err(not_a_store()),
        }
    }

    pub(super) fn read(&self) -> Result<Reader> {
        guarded(|| {
            let transaction = self.begin_read()?;
            Ok(Reader { chunks: transaction.open_table(CHUNKS)?, transaction })
        })
    }

    pub(super) fn write(&self) -> Result<Writer> {
        match &*self.handle.read() {
            Handle::Writable(database) => guarded(|| Ok(Writer(database.begin_write()?))),
            Handle::ReadOnly(_) => Err(read_only()),
        }
    }

    /// Gives free pages back to the file system. Returns false if a reader was in the way.
    pub(super) fn shrink(&self) -> Result<bool> {
        let Handle::Writable(database) = &mut *self.handle.write() else { return Err(read_only()) };
        // This process's own reads are short, and no new one can start.
        let mut patience = Patience::new(Duration::from_millis(20));
        loop {
            match attempt(|| Ok(database.compact(CompactionMode::Maximum)?)) {
                Err(redb::Error::TransactionInProgress) if patience.wait() => {}
                Err(redb::Error::TransactionInProgress) => return Ok(false),
                outcome => return outcome.map(|_| true).map_err(translate),
            }
        }
    }
}

fn not_a_store() -> Error {
    Error::new(ErrorKind::NotAStore, "the file is not a gluestore store; it was left untouched")
}

pub(super) fn read_only() -> Error {
    Error::new(ErrorKind::ReadOnly, "the store was opened read-only")
}

/// Which chunk to look for, by its first key.
#[derive(Clone, Copy)]
pub(super) enum Find<'a> {
    AtOrBefore(&'a [u8]),
    From(Bound<&'a [u8]>),
}

type Visit<'a, K> = &'a mut dyn FnMut(K, &[u8]) -> Result<()>;
type VisitChunk<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// The chunks as one redb transaction sees them.
pub(super) trait Pages {
    /// Shows `visit` the chunk's key and bytes, if there is such a chunk.
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()>;
}

fn find_in(
    table: &impl ReadableTable<&'static [u8], &'static [u8]>,
    find: Find<'_>,
    visit: VisitChunk<'_>,
) -> Result<Result<()>, redb::Error> {
    let found = match find {
        Find::AtOrBefore(key) => table.upper_bound(Bound::Included(key))?.peek_prev()?,
        Find::From(bound) => table.lower_bound(bound)?.peek_next()?,
    };
    Ok(found.map_or(Ok(()), |(key, sealed)| visit(key.value(), sealed.value())))
}

pub(super) struct Reader {
    chunks: ReadOnlyTable<&'static [u8], &'static [u8]>,
    transaction: ReadTransaction,
}

impl Reader {
    pub(super) fn journal_after(&self, number: u64, visit: Visit<'_, u64>) -> Result<()> {
        guarded(|| {
            let journal = self.transaction.open_table(JOURNAL)?;
            for record in journal.range((Bound::Excluded(number), Bound::Unbounded))? {
                let (number, sealed) = record?;
                if let Err(error) = visit(number.value(), sealed.value()) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }
}

impl Pages for Reader {
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        guarded(|| find_in(&self.chunks, find, visit))?
    }
}

/// Dropping a writer abandons its changes.
pub(super) struct Writer(WriteTransaction);

impl Writer {
    pub(super) fn put_chunk(&self, key: &[u8], sealed: &[u8]) -> Result<()> {
        guarded(|| Ok(self.0.open_table(CHUNKS)?.insert(key, sealed).map(drop)?))
    }

    pub(super) fn remove_chunk(&self, key: &[u8]) -> Result<()> {
        guarded(|| Ok(self.0.open_table(CHUNKS)?.remove(key).map(drop)?))
    }

    pub(super) fn append_journal(&self, number: u64, sealed: &[u8]) -> Result<()> {
        guarded(|| Ok(self.0.open_table(JOURNAL)?.insert(number, sealed).map(drop)?))
    }

    pub(super) fn clear_journal(&self) -> Result<()> {
        guarded(|| Ok(self.0.delete_table(JOURNAL).map(drop)?))
    }

    pub(super) fn commit(mut self, sync: bool) -> Result<()> {
        if !sync {
            guarded(|| Ok(self.0.set_durability(Durability::None)?))?;
        }
        // redb may have written the commit whole before it reported the failure.
        guarded(|| Ok(self.0.commit()?)).map_err(|error| {
            error.with_kind(ErrorKind::OutcomeUnknown).within("the commit may or may not have been stored")
        })
    }
}

impl Pages for Writer {
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        guarded(|| find_in(&self.0.open_table(CHUNKS)?, find, visit))?
    }
}
