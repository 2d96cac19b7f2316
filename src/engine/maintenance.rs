//! Pruning and reclaiming space, in short transactions that let other writers in between.
//!
//! Each step leaves a whole store, so the work can be killed anywhere and simply run again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::kv::Patience;
use super::reader::Reader;
use super::space::{self, PastRow};
use super::txn::Txn;
use super::{Engine, chunks};
use crate::codec::prefix_end;
use crate::error::Result;

const ROWS_PER_STEP: usize = if cfg!(test) { 50 } else { 20_000 };
const REPACK_BYTES_PER_STEP: usize = 2 << 20;

/// How long maintenance kept other writers waiting.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pauses {
    pub(crate) longest: Duration,
    pub(crate) total: Duration,
}

pub(crate) struct Maintenance<'a> {
    pub(super) engine: &'a Arc<Engine>,
    pub(crate) pauses: Pauses,
}

impl<'a> Maintenance<'a> {
    pub(crate) fn new(engine: &'a Arc<Engine>) -> Self {
        Self { engine, pauses: Pauses::default() }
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
            change(txn)
        });
        self.paused_since(began);
        outcome
    }

    /// Erases the rows under `prefix` that `keep` rejects, without history, and returns how many.
    pub(crate) fn sweep(
        &mut self,
        prefix: &[u8],
        mut keep: impl FnMut(&Reader<'_>, &[u8], &[u8]) -> Result<bool>,
    ) -> Result<u64> {
        let mut erased = 0;
        let mut resume = Some(prefix.to_vec());
        while let Some(start) = resume {
            resume = self.step(|txn| {
                let mut batch = txn.batch();
                let reader = txn.reader();
                let mut scan = reader.range(&start, prefix_end(prefix))?;
                for _ in 0..ROWS_PER_STEP {
                    let Some((key, value)) = scan.row() else { break };
                    if !keep(&reader, key, value)? {
                        batch.erase(key);
                        erased += 1;
                    }
                    scan.advance()?;
                }
                let resume = scan.row().map(|(key, _)| key.to_vec());
                drop(scan);
                drop(reader);
                txn.apply_erasures(batch)?;
                Ok(resume)
            })?;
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

    /// Moves the horizon towards `wanted`. Labelled commits and this process's views are spared.
    pub(crate) fn advance_horizon(&mut self, wanted: u64) -> Result<()> {
        let engine = self.engine;
        let _one_at_a_time = engine.pruner.lock();
        let outcome = self.step(|txn| {
            let mut spared: BTreeSet<u64> =
                txn.reader().labels()?.into_iter().map(|(_, commit)| commit).collect();
            let before = kept_commits(&txn.reader())?;
            let mut pins = engine.pins.lock();
            let oldest_view =
                pins.views.range(txn.head.horizon..).next().map_or(u64::MAX, |(commit, _)| *commit);
            let horizon = wanted.min(oldest_view).min(txn.head.commit).max(txn.head.horizon);
            spared.extend(before.iter().filter(|commit| pins.views.contains_key(commit)));
            spared.retain(|commit| *commit < horizon);
            pins.pruning = Some((horizon, spared.iter().copied().collect()));
            drop(pins);

            txn.head.horizon = horizon;
            let mut batch = txn.batch();
            for commit in before.symmetric_difference(&spared) {
                batch.write(
                    &space::commit_key(space::KEPT, *commit),
                    None,
                    spared.contains(commit).then_some(&[]),
                );
            }
            txn.apply(batch)
        });
        engine.pins.lock().pruning = None;
        outcome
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

    /// Rewrites every chunk full and well compressed.
    pub(crate) fn repack(&mut self) -> Result<()> {
        let mut resume = Some(Vec::new());
        while let Some(start) = resume {
            resume = self.step(|txn| {
                txn.spill()?;
                let writer = txn.spill.as_ref();
                writer.map_or(Ok(None), |writer| chunks::repack(writer, &start, REPACK_BYTES_PER_STEP))
            })?;
        }
        Ok(())
    }

    /// Shrinks the file. That needs a moment with no read under way in any process, so it tries
    /// for up to `timeout`, with writers running in between. Returns whether the moment came.
    pub(crate) fn shrink(&mut self, timeout: Duration) -> Result<bool> {
        let mut patience = Patience::new(timeout);
        loop {
            let (turn, base) = self.engine.take_turn()?;
            let began = Instant::now();
            let shrunk = self.engine.shrink_in_turn(&turn, base)?;
            drop(turn);
            self.paused_since(began);
            if shrunk || !patience.wait() {
                return Ok(shrunk);
            }
            std::thread::sleep(began.elapsed());
        }
    }
}

pub(super) fn kept_commits(reader: &Reader<'_>) -> Result<BTreeSet<u64>> {
    let mut kept = BTreeSet::new();
    reader.prefix(&[space::KEPT])?.try_for_each(|key, _| {
        kept.insert(space::trailing_commit(key)?);
        Ok(())
    })?;
    Ok(kept)
}
