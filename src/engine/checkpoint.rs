//! Checkpoints, which fold the journal into the chunks so that memory and the log can be used again.
//!
//! One begins in a thread of its own once the journal is large enough, and holds only the checkpoint lock. Commits go on
//! meanwhile, and stay in the journal. A writer waits for a checkpoint only if the journal has grown far beyond that size,
//! or if it must change the pages itself: for a transaction too large for memory, or to remove the log.
//!
//! The write lock comes before the checkpoint lock. So a checkpoint that finds the log in the way of its pages gives up,
//! and is tried again after a writer has moved the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::backend::{self, Lock, LockName, is_out_of_room};
use super::journal::{Memtable, put_checkpoint};
use super::latest::{Latest, Snapshot};
use super::{Engine, chunks};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sync::{Mutex, thread};

/// These bound the memory that the journal takes, and the time that opening a busy or killed store spends on it.
const WEIGHT: usize = 8 << 20;
const RECORDS: u64 = if cfg!(shuttle) {
    2
} else if cfg!(test) {
    12
} else {
    2048
};
/// How many times as large the journal may grow while checkpoints are held up, as by a compaction.
const BACKLOG: u64 = 16;

impl Memtable {
    fn exceeds(&self, times: u64) -> bool {
        self.stack.weight() as u64 > times * WEIGHT as u64 || self.records() > times * RECORDS
    }

    pub(super) fn is_due(&self) -> bool {
        self.exceeds(1)
    }
}

#[derive(Default)]
pub(super) struct Checkpointer {
    thread: Mutex<Option<thread::JoinHandle<()>>>,
    /// Set while the thread runs, and after a failure. None starts before this record.
    not_before: Arc<AtomicU64>,
}

impl Latest {
    /// Folds all of a snapshot that was read under `lock`.
    pub(super) fn fold(&self, snapshot: &Snapshot, lock: &Arc<Lock>) -> Result<()> {
        let memtable = &snapshot.memtable;
        if memtable.records() == 0 {
            return Ok(());
        }
        let writer = snapshot.state.write(lock)?;
        chunks::fold(&writer, &self.cache, &memtable.stack.clone().flattened())?;
        writer.clear_records(&snapshot.state)?;
        put_checkpoint(&writer, memtable.last_record, memtable.head)?;
        // No row changes, whether it is stored or not.
        writer.commit().map_err(|error| match error.kind() {
            ErrorKind::OutcomeUnknown => error.with_kind(ErrorKind::Io),
            _ => error,
        })?;
        self.reload().map(drop)
    }

    fn fold_if_due(&self) -> Result<()> {
        let Some(lock) = self.backend.locks().try_lock(LockName::Checkpoint)? else { return Ok(()) };
        let snapshot = self.reload()?;
        if snapshot.memtable.is_due() && snapshot.state.has_log() && !snapshot.state.is_doubtful() {
            self.fold(&snapshot, &Arc::new(lock))?;
        }
        Ok(())
    }

    /// The latest state, with nothing in doubt. The caller holds the write lock, as for all that follows.
    pub(super) fn settled(&self, snapshot: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        if !snapshot.state.is_doubtful() {
            return Ok(snapshot);
        }
        snapshot.state.settle().and_then(|()| self.reload())
    }

    /// The latest state, with room in the log for a record of this length.
    pub(super) fn with_room(&self, durable: &Arc<Snapshot>, len: usize) -> Result<Arc<Snapshot>> {
        // A database checks in the append itself that nothing else has been written.
        let mut snapshot =
            if self.backend.is_remote() { Arc::clone(durable) } else { self.settled(self.check_file()?)? };
        if snapshot.memtable.exceeds(BACKLOG) {
            snapshot = self.fold_all(&self.lock_checkpoint()?)?;
        }
        if !snapshot.state.has_room(len) {
            // Another process's checkpoint may have made room.
            snapshot = self.settled(self.reload()?)?;
        }
        if snapshot.state.has_room(len) {
            return Ok(snapshot);
        }
        snapshot.state.move_log(len)?;
        self.reload()
    }

    pub(super) fn lock_checkpoint(&self) -> Result<Arc<Lock>> {
        self.backend.locks().lock(LockName::Checkpoint).map(Arc::new)
    }

    fn fold_all(&self, lock: &Arc<Lock>) -> Result<Arc<Snapshot>> {
        loop {
            let snapshot = self.settled(self.reload()?)?;
            match self.fold(&snapshot, lock) {
                Err(error) if is_out_of_room(&error) => snapshot.state.move_log(0)?,
                folded => return folded.and_then(|()| self.settled(self.known()?)),
            }
        }
    }

    /// Leaves everything in the pages.
    fn remove_log(&self, lock: &Arc<Lock>) -> Result<Arc<Snapshot>> {
        self.backend.check_path()?;
        let snapshot = self.fold_all(lock)?;
        if !snapshot.state.has_log() {
            return Ok(snapshot);
        }
        snapshot.state.remove_log().and_then(|()| self.reload())
    }

    /// Removes the log, and cuts at most so many bytes off the file. Returns whether it then ends with its last page.
    pub(super) fn truncate(&self, lock: &Arc<Lock>, most: u64) -> Result<bool> {
        let is_done = self.remove_log(lock)?.state.truncate(lock, most)?;
        self.reload().map(|_| is_done)
    }
}

impl Engine {
    /// Starts a checkpoint if one is due and none is under way. Its failure fails no commit.
    pub(super) fn checkpoint_if_due(&self, memtable: &Memtable) {
        let (not_before, record) = (&self.checkpointer.not_before, memtable.last_record);
        if !memtable.is_due()
            || record < not_before.load(Ordering::Acquire)
            || self.latest.backend.locks().is_held(LockName::Checkpoint).unwrap_or(true)
        {
            return;
        }
        let (latest, next) = (Arc::clone(&self.latest), Arc::clone(not_before));
        let run = move || {
            let failure = latest.fold_if_due().err().filter(|error| !is_out_of_room(error));
            failure
                .iter()
                .for_each(|error| tracing::warn!(%error, "a checkpoint failed, and will be tried again"));
            next.store(failure.map_or(0, |_| record + RECORDS / 4), Ordering::Release);
        };
        if !self.settings.background {
            return run();
        }
        self.await_checkpoint();
        not_before.store(u64::MAX, Ordering::Release);
        match thread::Builder::new().name("gluestore-checkpoint".to_owned()).spawn(run) {
            Ok(thread) => *self.checkpointer.thread.lock() = Some(thread),
            Err(_) => not_before.store(record + RECORDS / 4, Ordering::Release),
        }
    }

    pub(super) fn await_checkpoint(&self) {
        let thread = self.checkpointer.thread.lock().take();
        thread.map(thread::JoinHandle::join);
    }

    /// Folds the journal into the chunks, and syncs the file even in the non-durable mode.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        let (_writing, base) = self.lock_for_writing()?;
        self.await_sync(base.failures)?;
        self.latest.check_file()?;
        self.latest.fold_all(&self.latest.lock_checkpoint()?).map(drop)
    }

    /// Runs a change of the pages that changes no row, while others commit.
    pub(super) fn beside_writers<T>(&self, change: impl Fn(&Snapshot, &Arc<Lock>) -> Result<T>) -> Result<T> {
        loop {
            self.check_writable()?;
            let lock = self.latest.lock_checkpoint()?;
            let snapshot = self.latest.reload()?;
            self.latest.backend.check_path()?;
            if snapshot.state.has_log() && !snapshot.state.is_doubtful() {
                match change(&snapshot, &lock) {
                    Err(error) if is_out_of_room(&error) => {}
                    outcome => return outcome,
                }
            }
            drop(lock);
            let (_writing, base) = self.lock_for_writing()?;
            self.await_sync(base.failures).and_then(|durable| self.latest.with_room(&durable, 0))?;
        }
    }

    /// Begins a transaction in the pages themselves, with the write lock held. Returns the state that it builds on.
    pub(super) fn begin_bulk(&self, failures: u64) -> Result<(backend::Writer, Arc<Snapshot>)> {
        let expected = self.await_sync(failures)?;
        let lock = self.latest.lock_checkpoint()?;
        // If this transaction is abandoned, the next log starts after the file's end, which must not be the last log's.
        let snapshot = self.latest.truncate(&lock, u64::MAX).and_then(|_| self.latest.known())?;
        if !snapshot.state.ends_as(&expected.state) {
            return Err(Error::new(ErrorKind::Io, "the store changed while this write was under way"));
        }
        Ok((snapshot.state.write(&lock)?, snapshot))
    }
}
