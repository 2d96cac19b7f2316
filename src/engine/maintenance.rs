//! Pruning history and reclaiming its space, in short transactions that let other writers in between.
//!
//! # Protocol
//!
//! 1. One transaction moves the *horizon*, the oldest commit that can be read. Older commits that have a label or a
//!    [pin](super::pin) are recorded as *kept*. From then on, every other commit before the horizon is refused.
//! 2. Sweeps erase the past rows that neither a kept commit nor one from the horizon on can see, and the records of
//!    the refused commits. A sweep looks for such rows without the write lock. It then takes the lock, checks
//!    each row again, and erases a few thousand.
//!
//! # Invariants
//!
//! - The horizon never moves back, and a commit that has been refused is never kept again. So a row that is found
//!   to be unreachable stays so.
//! - Each step leaves a whole store. The work can be killed anywhere and run again.
//! - A failover that loses commits can bring rows back to life, so no step is taken after one.
//!
//! # Order of locks
//!
//! `Engine::pruner`, then the write lock, then the slots of the pins.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::backend::BusyTimeout;
use super::reader::{Reader, lost_in_failover};
use super::run::Run;
use super::space::PastRow;
use super::txn::Txn;
use super::{Engine, chunks, space};
use crate::base::codec::prefix_end;
use crate::base::error::{Error, ErrorKind, Result};

const ROWS_PER_STEP: usize = if cfg!(test) { 50 } else { 20_000 };
const ERASURES_PER_STEP: usize = if cfg!(test) { 20 } else { 4096 };
const REPACK_BYTES_PER_STEP: usize = 8 << 20;
/// Cutting a file short holds up its writers for as long as it takes to free the blocks.
const TRUNCATION_PER_STEP: u64 = 16 << 20;

/// How long maintenance kept other writers waiting.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pauses {
    pub(crate) longest: Duration,
    pub(crate) total: Duration,
}

/// Asks maintenance on another thread to give up.
#[derive(Clone, Default)]
pub(crate) struct Stop(Arc<AtomicBool>);

impl Stop {
    pub(crate) fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Busy, "the store is being closed"));
        }
        Ok(())
    }
}

pub(crate) struct Maintenance<'a> {
    pub(super) engine: &'a Arc<Engine>,
    pub(crate) stop: Stop,
    pub(crate) pauses: Pauses,
    pub(crate) commits_pruned: u64,
    /// The engine's, when the work began.
    era: u64,
}

impl<'a> Maintenance<'a> {
    pub(crate) fn new(engine: &'a Arc<Engine>) -> Self {
        let era = engine.latest.known().map_or(0, |snapshot| snapshot.era);
        Self { engine, stop: Stop::default(), pauses: Pauses::default(), commits_pruned: 0, era }
    }

    /// Counts the time since `began` as time that writers were kept out.
    pub(crate) fn paused_since(&mut self, began: Instant) {
        let pause = began.elapsed();
        self.pauses.longest = self.pauses.longest.max(pause);
        self.pauses.total += pause;
    }

    pub(super) fn step<T>(&mut self, change: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let mut began = Instant::now();
        let outcome = self.engine.write(|txn| {
            began = Instant::now();
            if txn.uncommitted.era == self.era { change(txn) } else { Err(lost_in_failover()) }
        });
        self.paused_since(began);
        outcome
    }

    /// Erases the rows under `prefix` that `keep` rejects, without history, and returns how many.
    ///
    /// It looks for them while others write, and asks `keep` again about each once it has the write lock.
    pub(crate) fn sweep(
        &mut self,
        prefix: &[u8],
        mut keep: impl FnMut(&Reader<'_>, &[u8], &[u8]) -> Result<bool>,
    ) -> Result<u64> {
        let mut erased = 0;
        let mut resume = Some(prefix.to_vec());
        while let Some(start) = resume {
            self.stop.check()?;
            let (mut doomed, (pin, reader)) = (Run::default(), self.engine.pinned_reader()?);
            let mut scan = reader.range(&start, prefix_end(prefix))?;
            for _ in 0..ROWS_PER_STEP {
                let Some((key, value)) = scan.row().filter(|_| doomed.len() < ERASURES_PER_STEP) else {
                    break;
                };
                if !keep(&reader, key, value)? {
                    doomed.push(key, None);
                }
                scan.advance()?;
            }
            resume = scan.row().map(|(key, _)| key.to_vec());
            drop(scan);
            drop((pin, reader));
            if !doomed.is_empty() {
                erased += self.step(|txn| erase_unless(txn, &doomed, &mut keep))?;
            }
        }
        Ok(erased)
    }

    /// Erases, with their history, the keys of a versioned space that `keep` rejects.
    pub(crate) fn sweep_with_history(
        &mut self,
        space: u8,
        keep: impl Fn(&[u8]) -> Result<bool>,
    ) -> Result<u64> {
        let current = self.sweep(&[space], |_, key, _| keep(key))?;
        let past = self
            .sweep(&[space::HISTORY, space], |_, entry, stored| keep(PastRow::parse(entry, stored)?.key))?;
        Ok(current + past)
    }

    /// Moves the horizon to `wanted`, and returns whether any commit was given up.
    ///
    /// Labelled commits and those of any process's views are spared, each alone. So a forgotten
    /// view holds one state of the store, not all that follow it. So are the commits that branches
    /// stand on, and the last `of_main` commits of `main`, however busy the others are.
    pub(crate) fn advance_horizon(&mut self, wanted: u64, of_main: u64) -> Result<bool> {
        let engine = self.engine;
        let of_main = engine.reader()?.main_commits_before(wanted, of_main)?;
        let _one_at_a_time = engine.pruner.lock();
        let (mut fence, mut pruned) = (None, 0);
        let outcome = self.step(|txn| {
            let before = kept_commits(&txn.reader())?;
            let horizon = wanted.min(txn.head.commit).max(txn.head.horizon);
            let is_readable = |commit| commit >= txn.head.horizon || before.contains(&commit);
            let mut spared = txn.commits_of_branches(horizon)?;
            spared.extend(of_main);
            // A stricter rule may have moved the horizon further, and spared commits that this one keeps too.
            spared.extend(before.range(wanted..));
            spared.retain(|commit| is_readable(*commit));
            spared.extend(txn.reader().labels()?.into_iter().map(|(_, commit)| commit));
            let (spared, held) = engine.begin_pruning(horizon, spared, is_readable)?;
            fence = Some(held);
            pruned = horizon.saturating_sub(txn.head.horizon.max(1));
            let has_moved = std::mem::replace(&mut txn.head.horizon, horizon) != horizon;
            let mut batch = txn.batch();
            for commit in before.symmetric_difference(&spared) {
                batch.write(
                    &space::commit_key(space::KEPT, *commit),
                    None,
                    spared.contains(commit).then_some(&[]),
                );
            }
            txn.apply(batch).map(|()| has_moved || before != *spared)
        });
        drop(fence);
        engine.end_pruning();
        outcome.inspect(|_| self.commits_pruned += pruned)
    }

    /// Erases the history and the records that only pruned commits needed.
    pub(crate) fn erase_pruned(&mut self) -> Result<()> {
        let reader = self.engine.reader()?;
        let (horizon, kept) = (reader.head().horizon, kept_commits(&reader)?);
        drop(reader);
        if horizon == 0 {
            return Ok(());
        }
        self.sweep(&[space::HISTORY], |_, entry, stored| {
            let row = PastRow::parse(entry, stored)?;
            Ok(row.replaced > horizon
                || kept.range(row.written..).next().is_some_and(|kept| *kept < row.replaced))
        })?;
        let readable = |commit: u64| commit >= horizon || kept.contains(&commit);
        self.sweep(&[space::LOG], |_, key, _| Ok(readable(space::trailing_commit(key)?)))?;
        self.sweep(&[space::SUBJECT], |_, key, _| Ok(readable(!space::trailing_commit(key)?)))?;
        Ok(())
    }

    /// Rewrites every chunk full and well compressed. No row changes, so writers do not wait.
    pub(crate) fn repack(&mut self) -> Result<()> {
        let (latest, mut resume) = (&self.engine.latest, Some(Vec::new()));
        while let Some(start) = resume {
            self.engine.beside_writers(|snapshot, lock| {
                match start.is_empty() || snapshot.memtable.is_due() {
                    true => latest.fold(snapshot, lock),
                    false => Ok(()),
                }
            })?;
            resume = self.engine.beside_writers(|snapshot, lock| {
                let writer = snapshot.state.write(lock)?;
                let resume = chunks::repack(&writer, &start, REPACK_BYTES_PER_STEP)?;
                writer.commit().map(|()| resume)
            })?;
        }
        Ok(())
    }

    /// Moves the pages to the start of the file and cuts off the rest, while others read and write.
    ///
    /// Pages stay where they are for a copy that is under way, so it tries for up to `timeout`. Returns whether they were moved.
    pub(crate) fn shrink(&mut self, timeout: Duration) -> Result<bool> {
        let (engine, mut deadline) = (self.engine, BusyTimeout::new(timeout));
        let is_moved = loop {
            let is_moved = engine.beside_writers(|snapshot, lock| snapshot.state.compact(lock))?;
            if is_moved || !deadline.wait() {
                break is_moved;
            }
        };
        loop {
            // What was committed meanwhile is folded first, so that little is left to do under the write lock.
            if engine.latest.reload()?.memtable.records() > 0 {
                engine.beside_writers(|snapshot, lock| engine.latest.fold(snapshot, lock))?;
            }
            let ((_writing, base), began) = (engine.lock_for_writing()?, Instant::now());
            engine.await_sync(base.failures)?;
            let is_done = engine.latest.truncate(&engine.latest.lock_checkpoint()?, TRUNCATION_PER_STEP)?;
            self.paused_since(began);
            if is_done {
                return Ok(is_moved);
            }
        }
    }
}

fn erase_unless(
    txn: &mut Txn,
    doomed: &Run,
    keep: &mut impl FnMut(&Reader<'_>, &[u8], &[u8]) -> Result<bool>,
) -> Result<u64> {
    let (mut batch, mut erased, reader) = (txn.batch(), 0, txn.reader());
    let mut scan = reader.range(doomed.key(0), prefix_end(doomed.key(doomed.len() - 1)))?;
    for key in (0..doomed.len()).map(|row| doomed.key(row)) {
        scan.skip_to(key)?;
        if let Some((_, value)) = scan.row().filter(|(found, _)| *found == key)
            && !keep(&reader, key, value)?
        {
            batch.erase(key);
            erased += 1;
        }
    }
    drop(scan);
    drop(reader);
    txn.apply_erasures(batch).map(|()| erased)
}

pub(super) fn kept_commits(reader: &Reader<'_>) -> Result<BTreeSet<u64>> {
    let mut kept = BTreeSet::new();
    reader.prefix(&[space::KEPT])?.try_for_each(|key, _| {
        kept.insert(space::trailing_commit(key)?);
        Ok(())
    })?;
    Ok(kept)
}
