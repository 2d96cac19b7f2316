//! An open transaction: buffered writes over the state that it began on.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{MappedRecursiveRwLockWriteGuard, RecursiveRwLockWriteGuard};

use super::branch::{Branch, MAIN};
use super::journal::Head;
use super::latest::Snapshot;
use super::reader::{Reader, Row};
use super::run::{Run, Stack};
use super::uncommitted::{Rows, Uncommitted};
use super::{BlobId, Engine, Pin, chunks, log, space};
use crate::base::codec::put_varint;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::interrupt::Interrupt;

/// A transaction with more buffered than this writes it to the file, uncommitted.
const SPILL_WEIGHT: usize = if cfg!(test) { 64 << 10 } else { 16 << 20 };
/// Rows that land all over the file rewrite it at every spill, so then a transaction buffers up to this many times as much.
const MAX_SPILL_GROWTH: usize = 8;

/// The most that one [`Batch`] may hold.
const MAX_BATCH_WEIGHT: usize = 256 << 20;

/// The most that a transaction may write which is never stored, and so cannot spill.
const MAX_PREVIEW_WEIGHT: usize = 1 << 30;

const OPEN: &str = "a transaction has its rows until it ends";

/// Writes in any order, to be [applied](Txn::apply) together. Of equal keys the last one counts.
pub(crate) struct Batch {
    rows: Run,
    commit: u64,
    stamped: Vec<u8>,
    /// Whether its rows are still to be put in a branch's own layer.
    is_for_branch: bool,
}

impl Batch {
    pub(crate) fn weight(&self) -> usize {
        self.rows.weight()
    }

    /// Writes a key whose present row is `old`. `None` for `value` deletes it.
    pub(crate) fn write(&mut self, key: &[u8], old: Option<&Row>, value: Option<&[u8]>) {
        if self.is_for_branch || !space::is_versioned(key) {
            return self.rows.push(key, value);
        }
        if let Some(old) = old.filter(|old| old.written() != self.commit) {
            self.rows.push(&space::history_key(key, self.commit), Some(old.stored()));
        }
        self.stamped.clear();
        put_varint(&mut self.stamped, self.commit);
        self.stamped.extend_from_slice(value.unwrap_or_default());
        self.rows.push(key, value.map(|_| self.stamped.as_slice()));
    }

    /// Writes a row with the stamp that it has, and leaves no history of what it replaces.
    pub(super) fn put_back(&mut self, key: &[u8], stored: &[u8]) {
        self.rows.push(key, Some(stored));
    }

    /// Removes a row and leaves no history of it.
    pub(super) fn erase(&mut self, key: &[u8]) {
        self.rows.push(key, None);
    }
}

/// A state that a transaction can go back to.
pub(crate) struct Savepoint {
    own: Stack,
    head: Head,
    is_commit: bool,
    is_change: bool,
    spills: usize,
}

pub(crate) struct Txn {
    engine: Arc<Engine>,
    pub(crate) uncommitted: Arc<Uncommitted>,
    /// The counters, and the number of failed group commits, when it began.
    pub(super) first_head: Head,
    pub(super) failures: u64,
    spills: usize,
    spill_weight: usize,
    /// The counters as this transaction will leave them, but for `commit` and `time`.
    pub(super) head: Head,
    time: i64,
    /// Whether it counts in the lineage. Pruning and packing do not, as a store loses nothing by lacking them.
    pub(super) is_change: bool,
    /// Why it can no longer commit.
    failure: Option<Error>,
    pub(crate) interrupt: Option<Interrupt>,
    changes: Run,
    /// Blobs that it has lately found to be stored, by hash.
    pub(super) interned: foldhash::HashMap<[u8; 32], BlobId>,
    /// The ids that the commit can be found by.
    pub(crate) subjects: BTreeSet<u64>,
    pub(crate) summary: Vec<u8>,
    pub(crate) author: Option<String>,
    pub(crate) message: Option<String>,
    pub(super) merged: Option<u64>,
}

/// What a transaction began on.
pub(super) struct Base {
    pub(super) durable: Arc<Snapshot>,
    pub(super) unsynced: Vec<Arc<Run>>,
    pub(super) head: Head,
    /// How many group commits had failed by then.
    pub(super) failures: u64,
}

impl Txn {
    pub(super) fn new(engine: Arc<Engine>, base: Base, is_trial: bool) -> Self {
        let (durable, unsynced) = (base.durable, base.unsynced);
        let rows = Rows { durable, unsynced, own: Stack::default(), spill: None, is_commit: false, is_trial };
        Self {
            head: base.head,
            time: (engine.clock)().max(base.head.time),
            engine,
            first_head: base.head,
            failures: base.failures,
            uncommitted: Uncommitted::new(&base.head, rows),
            spills: 0,
            spill_weight: SPILL_WEIGHT,
            is_change: false,
            failure: None,
            interrupt: None,
            changes: Run::default(),
            interned: foldhash::HashMap::default(),
            subjects: BTreeSet::new(),
            summary: Vec::new(),
            author: None,
            message: None,
            merged: None,
        }
    }

    /// The number that this transaction's commit will have.
    pub(crate) fn commit(&self) -> u64 {
        self.uncommitted.commit
    }

    /// The commit that its branch is at.
    pub(crate) fn parent(&self) -> u64 {
        self.uncommitted.parent
    }

    /// Moves a new transaction from `main` to the latest commit of a branch.
    pub(crate) fn enter(&mut self, branch: Option<&Arc<Branch>>) -> Result<()> {
        let Some(branch) = branch else { return Ok(()) };
        let parent = self.reader().tip_of(branch)?;
        self.stand_on(Some(Arc::clone(branch)), parent, None);
        Ok(())
    }

    pub(super) fn stand_on(&mut self, branch: Option<Arc<Branch>>, parent: u64, pin: Option<Pin>) {
        let Some(own) = Arc::get_mut(&mut self.uncommitted) else {
            unreachable!("a new transaction has no views")
        };
        (own.branch, own.parent, own.pin) = (branch, parent, pin);
    }

    /// The time of that commit, in microseconds since the epoch.
    pub(crate) fn time(&self) -> i64 {
        self.time
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        self.uncommitted.reader(&self.engine).unwrap_or_else(|_| unreachable!("{OPEN}"))
    }

    fn rows(&self) -> MappedRecursiveRwLockWriteGuard<'_, Rows> {
        RecursiveRwLockWriteGuard::map(self.uncommitted.write(), |rows| {
            rows.as_mut().unwrap_or_else(|| unreachable!("{OPEN}"))
        })
    }

    /// An id that no committed object has had.
    pub(crate) fn new_id(&mut self) -> u64 {
        self.head.last_id += 1;
        self.head.last_id
    }

    /// Whether it has changed a versioned row, and so takes a commit number.
    pub(crate) fn is_commit(&self) -> bool {
        self.uncommitted.has_written()
    }

    /// Whether a [trial](Engine::begin_trial) has come to a change.
    pub(crate) fn has_ended_trial(&self) -> bool {
        self.failure.is_some()
    }

    pub(crate) fn batch(&self) -> Batch {
        Batch {
            rows: Run::default(),
            commit: self.commit(),
            stamped: Vec::new(),
            is_for_branch: self.uncommitted.branch.is_some(),
        }
    }

    pub(crate) fn apply(&mut self, batch: Batch) -> Result<()> {
        if batch.weight() > MAX_BATCH_WEIGHT {
            return Err(Error::invalid("the object is too large: a stored one may take 128 MiB"));
        }
        let mut rows = batch.rows.sorted();
        if let Some(branch) = &self.uncommitted.branch {
            let mut own = Batch { is_for_branch: false, ..self.batch() };
            self.reader().write_on_branch(&branch.layers, &rows, &mut own)?;
            rows = own.rows.sorted();
        }
        self.rows().is_commit |= !rows.is_empty() && space::is_versioned(rows.key(0));
        self.is_change |=
            !rows.is_empty() && (rows.key(0) < &[space::HISTORY][..] || rows.key(0)[0] == space::LABEL);
        self.push(rows)
    }

    /// Applies a batch of erased rows, which no readable commit can see. It takes no commit number.
    pub(super) fn apply_erasures(&mut self, batch: Batch) -> Result<()> {
        self.push(batch.rows.sorted())
    }

    fn push(&mut self, rows: Run) -> Result<()> {
        self.interrupt.iter().try_for_each(Interrupt::check)?;
        let (weight, is_trial) = {
            let all = &mut *self.rows();
            all.own.push(Arc::new(rows));
            (all.own.weight(), all.is_trial)
        };
        if self.uncommitted.is_preview() {
            let message = || {
                format!("a change of more than {} MiB cannot be tried in memory", MAX_PREVIEW_WEIGHT >> 20)
            };
            return if weight > MAX_PREVIEW_WEIGHT {
                Err(Error::new(ErrorKind::LimitExceeded, message()))
            } else {
                Ok(())
            };
        }
        if is_trial && (self.is_change || weight > self.spill_weight) {
            return Err(self
                .failure
                .insert(Error::new(ErrorKind::Busy, "the trial has found a change"))
                .clone());
        }
        if weight > self.spill_weight {
            self.spill()?;
        }
        Ok(())
    }

    /// Sets or, with `None`, deletes one key.
    pub(crate) fn write(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let old = if space::is_versioned(key) { self.reader().get(key)? } else { None };
        let mut batch = self.batch();
        batch.write(key, old.as_ref(), value);
        self.apply(batch)
    }

    /// Moves everything buffered into the chunks of a redb transaction.
    fn spill(&mut self) -> Result<()> {
        self.spills += 1;
        let spilled = self.fold_rows().map_err(|error| self.engine.stored_nothing(error));
        self.failure = self.failure.take().or(spilled.clone().err());
        spilled
    }

    /// On failure the redb transaction is dropped, and with it the checkpoint lock.
    fn fold_rows(&mut self) -> Result<()> {
        let (uncommitted, engine) = (Arc::clone(&self.uncommitted), &self.engine);
        let mut locked = uncommitted.write();
        let Some(rows) = locked.as_mut() else { return Ok(()) };
        let writer = match rows.spill.take() {
            Some(writer) => writer,
            None => {
                let (writer, base) = engine.begin_bulk(self.failures)?;
                (rows.durable, rows.unsynced) = (base, Vec::new());
                writer
            }
        };
        let own = std::mem::take(&mut rows.own).flattened();
        log::add_changed_ranges(&own, &mut self.changes);
        if chunks::fold(&writer, &engine.latest.cache, &own)? > own.weight() / 2 {
            self.spill_weight = MAX_SPILL_GROWTH * SPILL_WEIGHT;
        }
        rows.spill = Some(writer);
        Ok(())
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        let rows = self.rows();
        Savepoint {
            own: rows.own.clone(),
            head: self.head,
            is_commit: rows.is_commit,
            is_change: self.is_change,
            spills: self.spills,
        }
    }

    /// Undoes the writes since `savepoint`. Spilled ones cannot be undone, so then the commit fails.
    pub(crate) fn roll_back(&mut self, savepoint: Savepoint) {
        if savepoint.spills != self.spills {
            let message = "a bulk write in this transaction failed part way, so nothing was stored";
            self.failure.get_or_insert_with(|| Error::invalid(message));
            return;
        }
        self.interned.clear();
        (self.head, self.is_change) = (savepoint.head, savepoint.is_change);
        let mut rows = self.rows();
        (rows.own, rows.is_commit) = (savepoint.own, savepoint.is_commit);
    }

    /// Ends the transaction. Returns its state, and the rows that are still buffered with the commit's record.
    pub(super) fn seal(&mut self) -> Result<(Rows, Arc<Run>)> {
        self.failure.take().map_or(Ok(()), Err)?;
        let mut stack = Stack::default();
        let mut rows = self.uncommitted.write().take().unwrap_or_else(|| unreachable!("{OPEN}"));
        let own = std::mem::take(&mut rows.own).flattened();
        log::add_changed_ranges(&own, &mut self.changes);
        stack.push(own);
        if self.is_change {
            // Another node may have seen a change of ours that a failover has since lost. Under the same id, our
            // next change would pass for its descendant. We learn of such a loss as a new era or as a failed commit.
            let doubts = self.uncommitted.era + self.engine.failed_remote_commits.load(Ordering::SeqCst);
            let writer = self.engine.writer_id.wrapping_add(doubts).max(1);
            stack.push(Arc::new(self.head.count_change(writer)));
        }
        if rows.is_commit {
            (self.head.commit, self.head.time) = (self.commit(), self.time);
            let branch = self.uncommitted.branch.as_deref();
            self.head.after_main = branch.map_or(0, |_| self.head.after_main + 1);
            self.head.last_on_branch = branch.map_or(self.head.last_on_branch, |_| self.head.commit);
            self.subjects.extend(branch.map(Branch::id));
            let mut changes = Vec::new();
            self.changes.serialize(0..self.changes.len(), &mut changes);
            let record = log::CommitRecord {
                time: self.time,
                writer: self.head.writer,
                branch: branch.map_or(MAIN, Branch::id),
                branch_name: branch.map_or("", |branch| &branch.name),
                parent: self.uncommitted.parent,
                merged: self.merged,
                main: self.head.main(),
                author: self.author.as_deref(),
                message: self.message.as_deref(),
                summary: &self.summary,
                changes: &changes,
            };
            stack.push(Arc::new(log::rows_of(self.head.commit, &record, &self.subjects)));
        }
        Ok((rows, stack.flattened()))
    }
}

impl Drop for Txn {
    fn drop(&mut self) {
        // The views of a preview go on reading its rows.
        if !self.uncommitted.is_preview() {
            self.uncommitted.write().take();
        }
    }
}
