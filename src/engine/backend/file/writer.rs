//! Changing the pages, through redb. It is opened for one transaction at a time, under the checkpoint lock.

use std::ops::Bound;
use std::sync::Arc;

use redb::{CompactionMode, ConcurrencyMode, Database, ReadableTable, TableDefinition, WriteTransaction};

use super::checked_disk::CheckedDisk;
use super::format::{FACTS, FORMAT, FORMAT_KEY, LOG_START_KEY};
use super::log::room_after;
use super::{Backend, Find, Lock, LockName, Pages, State, VisitChunk, guarded, header, io};
use crate::base::error::{ErrorKind, Result};

const CHUNKS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("chunks");
const JOURNAL: TableDefinition<u64, &[u8]> = TableDefinition::new("journal");

/// redb, open. Dropping it writes nothing, since each commit has stored all that the next opening needs.
struct Opened {
    database: Option<Database>,
    disk: CheckedDisk,
}

impl Opened {
    fn new(backend: &Arc<Backend>, state: Option<&State>) -> Result<Self> {
        backend.check_no_lost_commits()?;
        backend.clear_old_error(false);
        let mut opened = Self { database: None, disk: CheckedDisk::new(backend, state)? };
        let mut builder = redb::Builder::new();
        // In this mode every commit has two phases, also those of a compaction. So the header never names a page that is missing.
        builder
            .set_cache_size(backend.settings.cache_bytes / 8)
            .set_concurrency_mode(ConcurrencyMode::SingleWriter);
        opened.database = Some(opened.run(|| Ok(builder.create_with_backend(opened.disk.clone())?))?);
        Ok(opened)
    }

    fn run<T>(&self, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
        guarded(call).map_err(|error| self.disk.failure().unwrap_or(error))
    }

    fn begin(&self) -> Result<WriteTransaction> {
        self.run(|| {
            let mut transaction = self.database.as_ref().ok_or(redb::Error::DatabaseClosed)?.begin_write()?;
            transaction.set_quick_repair(true);
            Ok(transaction)
        })
    }

    /// Closing has redb give up the free pages at its end. Returns where the others end.
    fn close(mut self, backend: &Backend) -> Result<u64> {
        let database = self.database.take();
        self.run(|| Ok(database.map(Database::close).transpose()?))?;
        let (id, len) = self.disk.id_and_len()?;
        header::mark_pages_end(&backend.page_file, id, len).map(|()| len)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.disk.detach();
        let _ = guarded(|| Ok(self.database.take().map(Database::close)));
    }
}

/// One transaction. Dropping it abandons its changes.
pub(in crate::engine) struct Writer {
    transaction: WriteTransaction,
    opened: Opened,
    _reusing: Option<Lock>,
    _lock: Arc<Lock>,
}

/// A savepoint keeps redb from reusing the pages of its own and of every later transaction.
fn keep_pages(transaction: &WriteTransaction, is_pinned: bool) -> Result<(), redb::Error> {
    let savepoints = Vec::from_iter(transaction.list_persistent_savepoints()?);
    if is_pinned && savepoints.is_empty() {
        transaction.persistent_savepoint()?;
    }
    for id in savepoints.into_iter().filter(|_| !is_pinned) {
        transaction.delete_persistent_savepoint(id)?;
    }
    Ok(())
}

impl Backend {
    /// `None` if pages are pinned. A pin that comes later waits for the lock.
    fn lock_for_reuse(&self) -> Result<Option<Lock>> {
        let lock = self.locks.try_lock(LockName::PagesReused)?;
        Ok(if self.locks.is_held(LockName::PagesPinned)? { None } else { lock })
    }

    /// `state` was read under the checkpoint `lock`. If it has no log, the caller also holds the write lock.
    pub(in crate::engine) fn write(self: &Arc<Self>, state: &State, lock: &Arc<Lock>) -> Result<Writer> {
        self.write_on(Some(state), Arc::clone(lock))
    }

    fn write_on(self: &Arc<Self>, state: Option<&State>, lock: Arc<Lock>) -> Result<Writer> {
        let (reusing, opened) = (self.lock_for_reuse()?, Opened::new(self, state)?);
        let transaction = opened.begin()?;
        opened.run(|| keep_pages(&transaction, reusing.is_none()))?;
        Ok(Writer { transaction, opened, _reusing: reusing, _lock: lock })
    }

    /// Makes an empty file an empty store.
    pub(super) fn initialize(self: &Arc<Self>) -> Result<()> {
        let writer = self.write_on(None, Arc::new(self.locks.lock(LockName::Checkpoint)?))?;
        writer.set_fact(FORMAT_KEY, FORMAT)?;
        writer.opened.run(|| Ok(writer.transaction.open_table(CHUNKS).map(drop)?))?;
        writer.put_record(1, &(self.settings.first_record)(&self.settings)?)?;
        let Writer { transaction, opened, .. } = writer;
        opened.run(|| Ok(transaction.commit()?))?;
        io(self.page_file.set_len(opened.close(self)?))
    }

    /// Cuts at most so many bytes off a file that has no log, beyond those that a new log would add again. Returns whether it then ends with its last page.
    pub(in crate::engine) fn truncate(self: &Arc<Self>, state: &State, _: &Lock, most: u64) -> Result<bool> {
        // An opening of redb that was cut short may have left a clean header that claims more.
        let is_current = |end: &u64| !header::is_clean(&state.header.0) || state.header.stated_len() <= *end;
        let end = state
            .pages_end()
            .filter(is_current)
            .map_or_else(|| Opened::new(self, Some(state))?.close(self), Ok)?;
        let len = io(self.page_file.len())?;
        let shorter = len.saturating_sub(most.saturating_add(room_after(end))).max(end);
        if shorter != len {
            io(self.page_file.set_len(shorter))?;
        }
        Ok(shorter == end)
    }

    /// Moves pages to the start of the file. Returns false if they are pinned.
    pub(in crate::engine) fn compact(self: &Arc<Self>, state: &State, _: &Lock) -> Result<bool> {
        let Some(_reusing) = self.lock_for_reuse()? else { return Ok(false) };
        let mut opened = Opened::new(self, Some(state))?;
        let (transaction, mut database) = (opened.begin()?, opened.database.take());
        let compacted = opened.run(|| {
            keep_pages(&transaction, false)?;
            transaction.commit()?;
            Ok(database.as_mut().map(|database| database.compact(CompactionMode::Maximum)).transpose()?)
        });
        opened.database = database;
        compacted.and_then(|_| opened.close(self)).map(|_| true)
    }
}

impl Writer {
    pub(in crate::engine) fn put_chunk(&self, key: &[u8], sealed: &[u8]) -> Result<()> {
        self.opened.run(|| Ok(self.transaction.open_table(CHUNKS)?.insert(key, sealed).map(drop)?))
    }

    pub(in crate::engine) fn remove_chunk(&self, key: &[u8]) -> Result<()> {
        self.opened.run(|| Ok(self.transaction.open_table(CHUNKS)?.remove(key).map(drop)?))
    }

    /// Stores a record among the pages. The log goes on from the last of those.
    pub(in crate::engine) fn put_record(&self, number: u64, sealed: &[u8]) -> Result<()> {
        self.opened.run(|| Ok(self.transaction.open_table(JOURNAL)?.insert(number, sealed).map(drop)?))
    }

    fn set_fact(&self, key: &str, value: u64) -> Result<()> {
        self.opened.run(|| Ok(self.transaction.open_table(FACTS)?.insert(key, value).map(drop)?))
    }

    /// Drops the records of `state`, from the pages and from the log.
    pub(in crate::engine) fn clear_records(&self, state: &State) -> Result<()> {
        self.opened.run(|| Ok(self.transaction.delete_table(JOURNAL).map(drop)?))?;
        self.set_fact(LOG_START_KEY, state.end)
    }

    /// An error is `OutcomeUnknown` if the header may name this transaction.
    pub(in crate::engine) fn commit(self) -> Result<()> {
        let Self { transaction, opened, .. } = self;
        opened.run(|| Ok(transaction.commit()?)).map_err(|error| match opened.disk.has_begun_commit() {
            true => error.with_kind(ErrorKind::OutcomeUnknown),
            false => error,
        })
    }
}

impl Pages for Writer {
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        self.opened.run(|| {
            let table = self.transaction.open_table(CHUNKS)?;
            let found = match find {
                Find::AtOrBefore(key) => table.upper_bound(Bound::Included(key))?.peek_prev()?,
                Find::From(bound) => table.lower_bound(bound)?.peek_next()?,
            };
            Ok(found.map_or(Ok(()), |(key, sealed)| visit(key.value(), sealed.value())))
        })?
    }
}
