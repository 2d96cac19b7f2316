//! A commit held open for reading.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Engine;
use super::reader::{self, Reader};
use crate::error::Result;

/// The commits that this process's views are reading.
#[derive(Default)]
pub(super) struct Pins {
    pub(super) views: BTreeMap<u64, usize>,
    /// Set while a new horizon is on its way to the disk, with the commits that it spares.
    pub(super) pruning: Option<(u64, Vec<u64>)>,
}

/// A commit number, and a pin that keeps this process from pruning it. It holds no redb transaction.
pub(crate) struct View {
    engine: Arc<Engine>,
    commit: u64,
}

impl Engine {
    fn pin(self: &Arc<Self>, commit: u64) -> Result<View> {
        let mut pins = self.pins.lock();
        if let Some((horizon, spared)) = &pins.pruning
            && commit < *horizon
            && !spared.contains(&commit)
        {
            return Err(reader::expired(commit, *horizon));
        }
        *pins.views.entry(commit).or_default() += 1;
        Ok(View { engine: Arc::clone(self), commit })
    }

    pub(crate) fn view_at(self: &Arc<Self>, commit: u64) -> Result<View> {
        let view = self.pin(commit)?;
        view.reader()?;
        Ok(view)
    }

    pub(crate) fn view(self: &Arc<Self>) -> Result<View> {
        loop {
            let commit = self.snapshot()?.memtable.head.commit;
            // Only a commit and a pruning, both since the line above, can make this go round again.
            if let Ok(view) = self.pin(commit)
                && self.known.load().head.horizon <= commit
            {
                return Ok(view);
            }
            std::thread::yield_now();
        }
    }
}

impl View {
    pub(crate) fn commit(&self) -> u64 {
        self.commit
    }

    pub(crate) fn reader(&self) -> Result<Reader<'_>> {
        self.engine.reader()?.at(self.commit)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let mut pins = self.engine.pins.lock();
        match pins.views.get_mut(&self.commit) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(pins.views.remove(&self.commit)),
        }
    }
}
