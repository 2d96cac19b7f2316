//! Bringing a catalog's runs up to its clock.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::machine::{micros, next_due, time_in};
use super::record::{COUNTERS, Counters, Run};
use super::schedule::{Schedule, Scheduled};
use super::{Machine, RunOptions};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::{Catalog, Category, Fingerprint, Store, Transaction, View};
use crate::model::{Text, Timestamp};

/// The account and the region of each.
type CatalogNames = Arc<[[Text; 2]]>;

const MAX_CACHED: usize = 256;
const MAX_OFFSET: Duration = Duration::from_secs(100 * 366 * 86_400);

#[derive(Default)]
pub(crate) struct Runner {
    pub(crate) options: RunOptions,
    /// By the fingerprint of all the definitions that they were read from.
    schedules: Mutex<HashMap<Fingerprint, Arc<Vec<Schedule>>>>,
    /// The addresses of the catalogs that have something to wait for, as of a sequence number of the store.
    waiting: Mutex<Option<(u64, CatalogNames)>>,
    /// The branch's id, and the account, region and id of each run that this process is executing.
    pub(super) executing: Mutex<HashSet<(u64, [Text; 3])>>,
    /// The lock that the threads of those hold, in a store that several nodes serve.
    pub(super) turn: Mutex<std::sync::Weak<crate::engine::Lock>>,
}

impl Runner {
    pub(crate) fn new(options: RunOptions) -> Self {
        Self { options, ..Self::default() }
    }

    fn schedules_in(&self, view: &View) -> Result<Arc<Vec<Schedule>>> {
        let (_, fingerprint) = view.collection_summary(Category::Definition.collection())?;
        let known = self.schedules.lock().get(&fingerprint).cloned();
        let schedules = known.map_or_else(|| Schedule::all(view).map(Arc::new), Ok)?;
        let mut cache = self.schedules.lock();
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(fingerprint, Arc::clone(&schedules));
        Ok(schedules)
    }

    /// What schedules owe by `now`, in order. Those of a branch fire only when its clock is advanced.
    fn firings(&self, view: &View, now: Timestamp) -> Result<Vec<(Timestamp, Scheduled)>> {
        if view.catalog().branch() == Store::MAIN { self.owed(view, now) } else { Ok(Vec::new()) }
    }

    fn owed(&self, view: &View, now: Timestamp) -> Result<Vec<(Timestamp, Scheduled)>> {
        if !self.options.has_scheduler {
            return Ok(Vec::new());
        }
        let schedules = self.schedules_in(view)?;
        let after = COUNTERS.find(view, "")?.unwrap_or_default().scheduled_until;
        let mut firings = Vec::from_iter(
            schedules
                .iter()
                .flat_map(|schedule| schedule.times(after, now).map(|time| (time, schedule.of.clone()))),
        );
        firings.sort();
        Ok(firings)
    }

    fn is_behind(&self, view: &View, now: Timestamp) -> Result<bool> {
        Ok(next_due(view, now)?.is_some() || !self.firings(view, now)?.is_empty())
    }

    fn catch_up(&self, machine: &mut Machine<'_>) -> Result<()> {
        self.catch_up_with(self.firings(machine.tx, machine.now)?, machine)
    }

    fn catch_up_with(&self, firings: Vec<(Timestamp, Scheduled)>, machine: &mut Machine<'_>) -> Result<()> {
        let now = machine.now;
        for (time, scheduled) in firings {
            machine.run_until(time).and_then(|()| machine.fire_schedule(&scheduled))?;
        }
        let counters = COUNTERS.find(machine.tx, "")?.unwrap_or_default();
        if self.options.has_scheduler && counters.scheduled_until < now {
            COUNTERS.put(machine.tx, "", &Counters { scheduled_until: now, ..counters })?;
        }
        machine.run_until(now)
    }

    /// Makes a change, after all that was due before it and with all that follows at once. [`Runner::dispatch`] comes after the commit.
    pub(crate) fn change<T, E: From<Error>>(
        &self,
        tx: &mut Transaction,
        change: impl FnOnce(&mut Machine<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut machine = Machine::new(tx, &self.options)?;
        self.catch_up(&mut machine)?;
        let value = change(&mut machine)?;
        self.catch_up(&mut machine)?;
        Ok(value)
    }

    pub(crate) fn write<T>(
        self: &Arc<Self>,
        catalog: &Catalog,
        change: impl FnOnce(&mut Machine<'_>) -> Result<T>,
    ) -> Result<T> {
        let value = catalog.write(|tx| self.change(tx, change))?.into_value();
        self.dispatch(catalog);
        Ok(value)
    }

    /// Reads runs as they are now, and stores nothing. What is due is worked out in a transaction that is then dropped;
    /// whoever writes next comes to the same result, since each event has its own time.
    pub(crate) fn read<T, E: From<Error>>(
        &self,
        view: &View,
        read: impl FnOnce(&View, Timestamp) -> Result<T, E>,
    ) -> Result<T, E> {
        let now = time_in(view)?;
        if !self.is_behind(view, now)? {
            return read(view, now);
        }
        let (mut read, mut answer) = (Some(read), None);
        let dropped = view.catalog().write(|tx| {
            answer = self.change(tx, |machine| {
                Ok::<_, Error>(read.take().map(|read| read(machine.tx, machine.now)))
            })?;
            Err::<(), _>(Error::new(ErrorKind::ReadOnly, "it was only a read"))
        });
        match (dropped, answer, read) {
            (Err(error), ..) if error.kind() != ErrorKind::ReadOnly => Err(error.into()),
            (_, Some(answer), _) => answer,
            // A store that is open only for reading shows what its writer last stored.
            (_, _, read) => read.ok_or_else(crate::base::codec::malformed)?(view, now),
        }
    }

    /// Whether time alone, or an executor, can change anything in a catalog.
    fn is_waiting(&self, view: &View) -> Result<bool> {
        Ok(next_due(view, Timestamp::from_micros(i64::MAX))?.is_some()
            || Run::active(view, None).next().is_some()
            || (self.options.has_scheduler && !self.schedules_in(view)?.is_empty()))
    }

    /// Ticks the catalogs that need it. Which those are is worked out again only after the store has changed.
    pub(crate) fn tick_all(self: &Arc<Self>, store: &Store) -> Result<()> {
        let (sequence, known) = (store.engine().sequence()?, self.waiting.lock().clone());
        let addresses = match known {
            Some((own, addresses)) if own == sequence => addresses,
            _ => {
                let mut addresses = Vec::new();
                for catalog in store.catalogs_with_resources()? {
                    addresses.extend(
                        self.is_waiting(&catalog.view()?)?
                            .then(|| [catalog.account(), catalog.region()].map(Text::from)),
                    );
                }
                Arc::clone(&self.waiting.lock().insert((sequence, addresses.into())).1)
            }
        };
        addresses.iter().try_for_each(|[account, region]| self.tick(&store.catalog_for(account, region)?))
    }

    pub(crate) fn tick(self: &Arc<Self>, catalog: &Catalog) -> Result<()> {
        let view = catalog.view()?;
        if self.is_behind(&view, time_in(&view)?)? {
            return self.write(catalog, |_| Ok(()));
        }
        self.dispatch(catalog);
        Ok(())
    }

    pub(crate) fn advance(self: &Arc<Self>, catalog: &Catalog, by: Duration) -> Result<Timestamp> {
        self.write(catalog, |machine| {
            let mut counters = COUNTERS.find(machine.tx, "")?.unwrap_or_default();
            counters.offset = counters.offset.saturating_add(micros(by));
            if counters.offset > micros(MAX_OFFSET) {
                return Err(Error::invalid("the clock can be advanced by 100 years in all"));
            }
            COUNTERS.put(machine.tx, "", &counters)?;
            let now = time_in(machine.tx)?;
            machine.now = now;
            self.catch_up_with(self.owed(machine.tx, now)?, machine).map(|()| now)
        })
    }
}
