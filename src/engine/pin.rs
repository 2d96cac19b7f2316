//! Pins, which keep a commit that is being read from being pruned.
//!
//! Each thread counts its pins in a slot of its own, so that readers do not contend. Pruning locks all slots in
//! order, notes the commits that are pinned, and leaves its new horizon in each slot until that is durable. A pin
//! is therefore either seen by the pruning or refused by it.
//!
//! Between processes the same is done with locks on the file, which end with their process. A pin shares its commit's lock, and
//! pruning holds the locks of all the commits that it gives up. A thread that pins one commit over and over keeps the lock
//! in between, so that a view costs no system call, and a timer releases it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::backend::{BusyTimeout, Fence, Lock, LockName};
use super::branch::Branch;
use super::reader::{self, Reader};
use crate::base::error::{ErrorKind, Result};
use crate::base::sync::Mutex;

/// After this many pins of one commit, its lock is kept.
const BUSY: u64 = if cfg!(shuttle) { u64::MAX } else { 16 };
const IDLE: Duration = Duration::from_millis(20);

/// The commits that the threads of one slot are reading.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Pins(Mutex<Pinned>);

struct Entry {
    commit: u64,
    pins: usize,
    lock: Option<Lock>,
}

#[derive(Default)]
struct Pinned {
    /// In order. Only the commit of `streak` may have no pins.
    entries: Vec<Entry>,
    /// The commit that was last pinned, and how many times in a row.
    streak: (u64, u64),
    timer: Option<std::thread::JoinHandle<()>>,
    /// Set while a new horizon is on its way to the disk, with the commits that it spares.
    pruning: Option<(u64, Arc<BTreeSet<u64>>)>,
}

impl Pinned {
    fn position(&self, commit: u64) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&commit, |entry| entry.commit)
    }

    fn release_idle(&mut self) {
        if let Ok(at) = self.position(self.streak.0)
            && self.entries[at].pins == 0
        {
            self.entries.remove(at);
        }
        self.streak.1 = 0;
    }
}

impl Pins {
    /// Runs until a whole interval has passed with no pin.
    fn release_when_idle(&self) {
        let mut seen = None;
        loop {
            std::thread::park_timeout(IDLE);
            let mut pinned = self.0.lock();
            if seen.replace(pinned.streak) == Some(pinned.streak) || pinned.timer.is_none() {
                pinned.release_idle();
                pinned.timer = None;
                return;
            }
        }
    }
}

/// A commit that no process will prune. It holds no page.
pub(crate) struct Pin {
    pins: Arc<Pins>,
    commit: u64,
    era: u64,
}

impl Engine {
    /// It is `None` while another process is pruning the commit.
    #[inline]
    fn try_pin(&self, commit: u64, era: u64) -> Result<Option<Pin>> {
        let (pins, locks) = (self.pins.own(), self.latest.backend.locks());
        let mut pinned = pins.0.lock();
        if let Some((horizon, spared)) = &pinned.pruning
            && commit < *horizon
            && !spared.contains(&commit)
        {
            return Err(reader::expired(commit, *horizon));
        }
        if pinned.streak.0 != commit {
            pinned.release_idle();
        }
        pinned.streak = (commit, pinned.streak.1 + 1);
        match pinned.position(commit) {
            Ok(at) => pinned.entries[at].pins += 1,
            Err(at) => {
                match locks.are_shared().then(|| locks.try_share(LockName::Commit(commit))).transpose()? {
                    Some(None) => return Ok(None),
                    lock => pinned.entries.insert(at, Entry { commit, pins: 1, lock: lock.flatten() }),
                }
            }
        }
        Ok(Some(Pin { pins: Arc::clone(pins), commit, era }))
    }

    pub(crate) fn pin(&self, commit: u64) -> Result<Pin> {
        let mut deadline = BusyTimeout::new(self.settings.busy_timeout);
        loop {
            let (pinned, reader) = (self.try_pin(commit, 0)?, self.reader()?);
            reader.check_readable(commit)?;
            match pinned {
                Some(mut pin) => {
                    pin.era = reader.era();
                    return Ok(pin);
                }
                None if deadline.wait() => {}
                None => return Err(self.latest.backend.locks().busy()),
            }
        }
    }

    /// Pins the latest commit of a branch. `None` is `main`.
    pub(crate) fn pin_latest(&self, branch: Option<&Branch>) -> Result<Pin> {
        let latest = || match branch {
            None => self.latest.get().map(|snapshot| (snapshot.memtable.head.main(), snapshot.era)),
            Some(branch) => self.reader().and_then(|reader| Ok((reader.tip_of(branch)?, reader.era()))),
        };
        let locks = self.latest.backend.locks();
        let (waits, (mut commit, mut era)) = (locks.waits_for_pruning(), latest()?);
        // A lease that kept the commit before it was read spares a second look at a database.
        let now = || {
            if waits.is_some() && waits == locks.waits_for_pruning() {
                self.latest.held()
            } else {
                self.latest.get()
            }
        };
        loop {
            let pinned = match self.try_pin(commit, era) {
                Ok(Some(pin)) if now()?.memtable.head.horizon <= commit => return Ok(pin),
                Ok(Some(pin)) => self.reader()?.check_readable(commit).map(|()| pin),
                Ok(None) => self.pin(commit),
                Err(error) => Err(error),
            };
            // Only a commit and a pruning, both since the branch was read, can make this go round again.
            let before = commit;
            if pinned.as_ref().is_err_and(|error| error.kind() == ErrorKind::Expired) {
                (commit, era) = latest()?;
            }
            if commit == before {
                return pinned;
            }
        }
    }

    /// Reads a state that has a pinned commit. A database is not asked again, so rows without history may be as they were at the pin.
    #[inline]
    pub(crate) fn reader_with(&self, pin: &Pin) -> Result<Reader<'_>> {
        let snapshot = if self.is_remote() { self.latest.held() } else { self.latest.get() }?;
        pin.check_era(snapshot.era).map(|()| Reader::new(snapshot, &self.latest))
    }

    /// Reads the latest commit, for as long as it takes.
    pub(crate) fn pinned_reader(&self) -> Result<(Pin, Reader<'_>)> {
        loop {
            let reader = self.reader()?;
            match self.pin(reader.head().commit) {
                Err(error) if error.kind() == ErrorKind::Expired => crate::base::sync::thread::yield_now(),
                pinned => return pinned.map(|pin| (pin, reader)),
            }
        }
    }

    /// Returns the commits before `horizon` that must be kept: those in `spared`, and the readable ones that are pinned.
    ///
    /// No other can be pinned here until [`Engine::end_pruning`], nor elsewhere until the fence is dropped.
    pub(super) fn begin_pruning(
        &self,
        horizon: u64,
        mut spared: BTreeSet<u64>,
        is_readable: impl Fn(u64) -> bool,
    ) -> Result<(Arc<BTreeSet<u64>>, Fence)> {
        let mut slots = Vec::from_iter(self.pins.all().map(|pins| pins.0.lock()));
        slots.iter_mut().for_each(|slot| slot.release_idle());
        let own = slots.iter().flat_map(|slot| &slot.entries).map(|entry| entry.commit);
        spared.extend(own.filter(|commit| is_readable(*commit)));
        spared.retain(|commit| *commit < horizon);
        let starts = [0].into_iter().chain(spared.iter().map(|commit| commit + 1));
        let gaps = starts.zip(spared.iter().copied().chain([horizon])).map(|(start, end)| start..end);
        let (fence, others) = self.latest.backend.locks().fence(gaps.collect())?;
        spared.extend(others.into_iter().filter(|commit| is_readable(*commit)));
        let spared = Arc::new(spared);
        slots.iter_mut().for_each(|slot| slot.pruning = Some((horizon, Arc::clone(&spared))));
        Ok((spared, fence))
    }

    pub(super) fn end_pruning(&self) {
        self.pins.all().for_each(|pins| pins.0.lock().pruning = None);
    }

    /// Stops the timers too.
    pub(super) fn release_idle_pins(&self) {
        for pins in self.pins.all() {
            let timer = pins.0.lock().timer.take();
            timer.inspect(|timer| timer.thread().unpark()).map(std::thread::JoinHandle::join);
        }
    }
}

impl Pin {
    pub(crate) fn commit(&self) -> u64 {
        self.commit
    }

    pub(crate) fn era(&self) -> u64 {
        self.era
    }

    #[inline]
    pub(super) fn check_era(&self, era: u64) -> Result<()> {
        if self.era == era { Ok(()) } else { Err(reader::lost_in_failover()) }
    }
}

impl Drop for Pin {
    #[inline]
    fn drop(&mut self) {
        let mut pinned = self.pins.0.lock();
        let Ok(at) = pinned.position(self.commit) else { return };
        pinned.entries[at].pins -= 1;
        if pinned.entries[at].pins > 0 {
            return;
        }
        let is_busy =
            pinned.entries[at].lock.is_some() && pinned.streak.0 == self.commit && pinned.streak.1 >= BUSY;
        if is_busy && pinned.timer.is_none() {
            let (pins, builder) =
                (Arc::clone(&self.pins), std::thread::Builder::new().name("gluestore-pins".to_owned()));
            pinned.timer = builder.spawn(move || pins.release_when_idle()).ok();
        }
        if !is_busy || pinned.timer.is_none() {
            pinned.entries.remove(at);
        }
    }
}

impl Clone for Pin {
    fn clone(&self) -> Self {
        let mut pinned = self.pins.0.lock();
        if let Ok(at) = pinned.position(self.commit) {
            pinned.entries[at].pins += 1;
        }
        Self { pins: Arc::clone(&self.pins), commit: self.commit, era: self.era }
    }
}
