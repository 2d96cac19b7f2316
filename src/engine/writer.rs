//! The write lock, and group commit.
//!
//! # Protocol
//!
//! 1. A thread takes the write lock. That is a mutex in this process and, for a shared store, a lock on the file or
//!    in the database, which the process keeps until its commit queue is empty.
//! 2. It runs its transaction on top of the last durable state and all that is queued. Transactions run one at a
//!    time, so they are serializable.
//! 3. It adds its rows to the queue and releases the mutex. The next transaction runs while the disk syncs.
//! 4. The first thread in the queue is the *leader*. It writes everything that is queued as one record of the log
//!    with one sync, shows the result to readers, and wakes the other members of its group. If more has been
//!    queued meanwhile, it makes the first of those threads the next leader.
//!
//! # Invariants
//!
//! - No commit is acknowledged or shown to a reader before its sync.
//! - A transaction that fails or changes nothing also waits for the commits that it has read.
//! - When a group fails, so does every transaction that ran on top of it. `Queue::failures` counts failed groups,
//!   and each transaction compares that with the count at its start.
//! - A leader always answers its group and names its successor, even after a panic. The others sleep until it does.
//!
//! # Order of locks
//!
//! `Writers::writing`, the file's write lock, its checkpoint lock, `Writers::queue`, and last `Latest::updating`. The queue is
//! never locked during a sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use super::backend::{self, Access, BusyTimeout, Lock, LockName};
use super::journal::{Entry, Head, put_checkpoint};
use super::latest::Snapshot;
use super::mailbox::{Address, Mailbox};
use super::run::{Run, Stack};
use super::txn::{Base, Txn};
use super::{Engine, chunks};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::interrupt::Interrupt;
use crate::base::sync::thread::{self, ThreadId};
use crate::base::sync::{Condvar, Mutex, MutexGuard};

#[derive(Default)]
pub(super) struct Writers {
    writing: Mutex<()>,
    queue: Mutex<Queue>,
    /// Signalled when the queue has no leader left.
    synced: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The thread that has the write lock.
    running: Option<ThreadId>,
    file_lock: Option<Lock>,
    /// The last durable state, while the file is locked. After a failure it is `None`, and is read from the file again.
    durable: Option<Arc<Snapshot>>,
    /// The rows of the group being synced, then of those waiting.
    unsynced: Vec<Arc<Run>>,
    /// The counters after all of them.
    head: Head,
    waiting: Vec<Address<Reply>>,
    has_leader: bool,
    failures: u64,
}

enum Reply {
    /// The outcome, and the members that have yet to hear it.
    Done(Result<()>, Vec<Address<Reply>>),
    Lead,
}

/// Each member wakes the next. Woken all at once, they would only queue up again for the write lock.
fn pass_on(outcome: &Result<()>, mut members: Vec<Address<Reply>>) {
    if let Some(next) = members.pop() {
        next.send(Reply::Done(outcome.clone(), members));
    }
}

const NOTHING_STORED: &str = "nothing was stored";

fn failed_meanwhile() -> Error {
    Error::new(
        ErrorKind::Io,
        format!("{NOTHING_STORED}, because the store failed while this write was under way"),
    )
}

fn waited_too_long() -> Error {
    Error::new(
        ErrorKind::Busy,
        format!("{NOTHING_STORED}, because other writes kept this one waiting too long"),
    )
}

fn check_deadline(deadline: Option<Instant>) -> Result<()> {
    if deadline.is_some_and(|deadline| Instant::now() >= deadline) { Err(waited_too_long()) } else { Ok(()) }
}

fn outcome_unknown(error: Error) -> Error {
    error.with_kind(ErrorKind::OutcomeUnknown).within("the commit may or may not have been stored")
}

/// The write lock, held.
pub(crate) struct WriteGuard<'a> {
    engine: &'a Engine,
    _guard: MutexGuard<'a, ()>,
}

impl Drop for WriteGuard<'_> {
    fn drop(&mut self) {
        let mut queue = self.engine.writers.queue.lock();
        queue.running = None;
        self.engine.unlock_file_if_idle(&mut queue);
    }
}

impl Engine {
    pub(super) fn check_writable(&self) -> Result<()> {
        if self.settings.access == Access::ReadOnly {
            return Err(Error::new(ErrorKind::ReadOnly, "the store was opened read-only"));
        }
        if self.is_writing_here() {
            return Err(Error::invalid("a write cannot start inside another; use the open transaction"));
        }
        Ok(())
    }

    /// Takes the write lock, which keeps out the writers of every process.
    pub(super) fn lock_for_writing(&self) -> Result<(WriteGuard<'_>, Base)> {
        self.lock_by(None, None)
    }

    /// A writer that can be interrupted waits for other threads as it does for other processes, and no longer.
    fn lock_out_threads(&self, interrupt: Option<&Interrupt>) -> Result<MutexGuard<'_, ()>> {
        let Some(interrupt) = interrupt else { return Ok(self.writers.writing.lock()) };
        let mut timeout = BusyTimeout::new(self.settings.busy_timeout);
        loop {
            interrupt.check()?;
            match self.writers.writing.try_lock() {
                Some(guard) => return Ok(guard),
                None if timeout.wait() => {}
                None => return Err(waited_too_long()),
            }
        }
    }

    fn lock_by(
        &self,
        deadline: Option<Instant>,
        interrupt: Option<&Interrupt>,
    ) -> Result<(WriteGuard<'_>, Base)> {
        self.check_writable()?;
        let (writing, locks) = (
            WriteGuard { engine: self, _guard: self.lock_out_threads(interrupt)? },
            &self.latest.backend.locks(),
        );
        check_deadline(deadline)?;
        let mut queue = self.writers.queue.lock();
        if queue.has_leader && locks.is_wanted(LockName::Write) {
            queue = self.writers.synced.wait_while(queue, |queue| queue.has_leader);
        }
        queue.running = Some(thread::current().id());
        let durable = match queue.durable.clone() {
            Some(durable) => durable,
            None => {
                let held = queue.file_lock.take();
                drop(queue);
                let lock = held.map_or_else(
                    || self.latest.known().and_then(|_| locks.lock_unless(LockName::Write, interrupt)),
                    Ok,
                )?;
                // Even a transaction that changes nothing may act on what it reads, so that must be durable.
                let settled =
                    |latest| self.latest.settled(latest).map_err(|error| self.stored_nothing(error));
                let refreshed = self.latest.refresh().and_then(settled);
                queue = self.writers.queue.lock();
                queue.file_lock = Some(lock);
                let durable = refreshed?;
                self.latest.set_sole_writer(true);
                (queue.durable, queue.head) = (Some(Arc::clone(&durable)), durable.memtable.head);
                durable
            }
        };
        let base =
            Base { durable, unsynced: queue.unsynced.clone(), head: queue.head, failures: queue.failures };
        drop(queue);
        check_deadline(deadline).map(|()| (writing, base))
    }

    /// Whether this thread has a transaction open.
    pub(crate) fn is_writing_here(&self) -> bool {
        self.writers.queue.lock().running == Some(thread::current().id())
    }

    /// Waits until no write is under way in this process, and lets none begin while the guard lives.
    pub(super) fn exclude_writers(&self) -> MutexGuard<'_, ()> {
        let guard = self.writers.writing.lock();
        drop(self.writers.synced.wait_while(self.writers.queue.lock(), |queue| queue.has_leader));
        guard
    }

    pub(crate) fn begin(
        self: &Arc<Self>,
        deadline: Option<Instant>,
        interrupt: Option<&Interrupt>,
    ) -> Result<(WriteGuard<'_>, Txn)> {
        let (writing, base) = self.lock_by(deadline, interrupt)?;
        Ok((writing, Txn::new(Arc::clone(self), base, false)))
    }

    /// Runs and commits a transaction.
    pub(crate) fn write<T>(self: &Arc<Self>, change: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let (writing, mut txn) = self.begin(None, None)?;
        match change(&mut txn) {
            Ok(value) => writing.commit(txn).map(|_| value),
            Err(error) => writing.abandon(txn).and(Err(error)),
        }
    }

    fn unlock_file_if_idle(&self, queue: &mut Queue) {
        if queue.running.is_none() && !queue.has_leader {
            self.latest.set_sole_writer(false);
            (queue.durable, queue.file_lock) = (None, None);
        }
    }

    /// Waits, with the write lock held, until all that is queued is durable.
    pub(super) fn await_sync(&self, failures: u64) -> Result<Arc<Snapshot>> {
        let queue = self.writers.synced.wait_while(self.writers.queue.lock(), |queue| queue.has_leader);
        queue.durable.clone().filter(|_| queue.failures == failures).ok_or_else(failed_meanwhile)
    }

    fn note_failure(&self, error: Error) -> Error {
        self.failed_writes.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        tracing::error!(%error, "a write to the store failed");
        self.write_failure.lock().insert(error).clone()
    }

    /// For a write that surely left no trace.
    pub(super) fn stored_nothing(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Io
            && !self.is_closing()
            && !error.to_string().starts_with(NOTHING_STORED)
        {
            self.note_failure(error.within(NOTHING_STORED))
        } else {
            error
        }
    }

    /// Words the failure of a commit by what became of it.
    fn commit_failed(&self, error: Error) -> Error {
        self.failed_remote_commits.fetch_add(self.is_remote().into(), std::sync::atomic::Ordering::SeqCst);
        if error.kind() != ErrorKind::OutcomeUnknown {
            return self.stored_nothing(error);
        }
        // If it is there, this process's readers see it as all others do.
        let _ = self.latest.reload();
        self.note_failure(outcome_unknown(error))
    }

    /// Checks that what a transaction read without writing is still the latest. A database's lock may have been lost meanwhile.
    fn confirm(&self, durable: &Snapshot) -> Result<Arc<Snapshot>> {
        let latest = self.latest.check_file()?;
        if self.is_remote() && !latest.state.ends_as(&durable.state) {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("{NOTHING_STORED}, because this node lost the write lock; try again"),
            ));
        }
        Ok(latest)
    }

    fn write_group(&self, durable: Arc<Snapshot>, group: Vec<Arc<Run>>, head: Head) -> Result<Arc<Snapshot>> {
        let mut rows = Stack::default();
        group.into_iter().for_each(|run| rows.push(run));
        if rows.is_empty() && head == durable.memtable.head {
            return self.confirm(&durable);
        }
        let (entry, last) =
            (Entry { is_checkpoint: false, head, rows: rows.flattened() }, durable.memtable.last_record);
        let sealed = entry.seal(last + 1)?;
        let base = self.latest.with_room(&durable, sealed.len())?;
        // Only a copy that is written over the file, or a node that has taken our lock, can have added records.
        if !base.state.ends_as(&durable.state) {
            return Err(failed_meanwhile());
        }
        let began = Instant::now();
        let state = base.state.append(&sealed)?;
        self.observer.load().iter().for_each(|observe| observe(began.elapsed()));
        let published = self.latest.publish(&base, state, entry);
        published
            .map_err(|error| error.with_kind(ErrorKind::OutcomeUnknown))
            .inspect(|snapshot| self.announce(snapshot))
    }

    /// Syncs everything queued, and answers its callers. The leader is the first of them.
    fn lead(&self) -> Result<()> {
        let mut queue = self.writers.queue.lock();
        let mut members = std::mem::take(&mut queue.waiting);
        let (durable, group, head) = (queue.durable.clone(), queue.unsynced.clone(), queue.head);
        drop(queue);
        let write = || {
            let snapshot = self.write_group(durable.ok_or_else(failed_meanwhile)?, group, head)?;
            self.checkpoint_if_due(&snapshot.memtable);
            Ok(snapshot)
        };
        let panicked =
            |_| Err(Error::new(ErrorKind::OutcomeUnknown, "the thread that was writing it panicked"));
        let written = catch_unwind(AssertUnwindSafe(write)).unwrap_or_else(panicked);
        let written = written.map_err(|error| self.commit_failed(error));

        let (mut queue, mut stranded) = (self.writers.queue.lock(), Vec::new());
        let replaced = std::mem::replace(&mut queue.durable, written.as_ref().ok().cloned());
        if written.is_ok() {
            queue.unsynced.drain(..members.len());
        } else {
            queue.failures += 1;
            queue.unsynced.clear();
            stranded = std::mem::take(&mut queue.waiting);
        }
        let successor = queue.waiting.first().cloned();
        if successor.is_none() {
            queue.has_leader = false;
            self.unlock_file_if_idle(&mut queue);
            self.writers.synced.notify_all();
        }
        drop(queue);
        successor.inspect(|next| next.send(Reply::Lead));
        if !stranded.is_empty() {
            pass_on(&Err(failed_meanwhile()), stranded);
        }
        let outcome = written.map(drop);
        members.reverse();
        members.pop();
        pass_on(&outcome, members);
        drop(replaced);
        outcome
    }
}

impl WriteGuard<'_> {
    /// Makes the transaction durable, and returns the counters after it.
    pub(crate) fn commit(self, mut txn: Txn) -> Result<Head> {
        let (state, rows) = txn.seal()?;
        let (head, failures) = (txn.head, txn.failures);
        if let Some(writer) = state.spill {
            chunks::fold(&writer, &self.engine.latest.cache, &rows)
                .map_err(|error| self.engine.stored_nothing(error))?;
            return self.commit_alone(writer, &state.durable, head);
        }
        let changed = !rows.is_empty() || head != txn.first_head;
        drop((txn, state.durable));
        self.enqueue(changed.then_some((rows, head)), failures)?;
        Ok(head)
    }

    /// Drops the transaction. What it read is durable by the time this returns, as its caller may act on it.
    pub(crate) fn abandon(self, txn: Txn) -> Result<()> {
        let failures = txn.failures;
        drop(txn);
        self.enqueue(None, failures)
    }

    /// Commits a transaction in the pages, whose chunks have all of `base`.
    pub(super) fn commit_alone(self, writer: backend::Writer, base: &Snapshot, head: Head) -> Result<Head> {
        let (engine, lock) = (self.engine, Arc::clone(&writer.lock));
        let unknown = |error: Error| error.with_kind(ErrorKind::OutcomeUnknown);
        let commit = || {
            writer.clear_records(&base.state)?;
            put_checkpoint(&writer, base.memtable.last_record + 1, head)?;
            engine.latest.backend.check_path()?;
            writer.commit()?;
            // The file may have been taken away during the sync.
            engine.latest.backend.check_path().and_then(|()| engine.latest.adopt()).map_err(unknown)
        };
        let snapshot = commit().map_err(|error| engine.commit_failed(error))?;
        engine.announce(&snapshot);
        // This finds where the pages end, so that the next log starts there.
        let _ = engine.latest.truncate(&lock, u64::MAX);
        Ok(head)
    }

    fn enqueue(self, change: Option<(Arc<Run>, Head)>, failures: u64) -> Result<()> {
        let engine = self.engine;
        let mut queue = engine.writers.queue.lock();
        let stale = queue.failures != failures;
        if stale || (change.is_none() && queue.unsynced.is_empty()) {
            let durable = queue.durable.clone().filter(|_| !stale);
            drop(queue);
            return engine.confirm(&*durable.ok_or_else(failed_meanwhile)?).map(drop);
        }
        let (rows, head) = change.unwrap_or_else(|| (Arc::default(), queue.head));
        let mailbox = Mailbox::new();
        queue.unsynced.push(rows);
        queue.head = head;
        queue.waiting.push(mailbox.address());
        let leads = !std::mem::replace(&mut queue.has_leader, true);
        drop(queue);
        drop(self);
        match if leads { Reply::Lead } else { mailbox.receive() } {
            Reply::Lead => engine.lead(),
            Reply::Done(outcome, others) => {
                pass_on(&outcome, others);
                outcome
            }
        }
    }
}
