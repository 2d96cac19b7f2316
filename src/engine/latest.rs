//! The latest durable state of the store, as this process knows it.
//!
//! Readers take it without a lock. Whoever finds that the file has moved on reads the new records for all of them. The
//! file must go on from what was known: one that was overwritten, as `cp` does, is refused from then on.
//!
//! A database may go back in time when it fails over. That starts a new *era*. Commit numbers and ids from the lost commits will be
//! used again, so a view, a transaction or a cache entry of one era is never used in another.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use crossbeam::utils::CachePadded;

use super::backend::{self, Backend, Find, Freshness, LEASE, Pages, State, Update, VisitChunk};
use super::chunks::ChunkCache;
use super::journal::{Entry, Memtable};
use super::reader::Reader;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sync::Mutex;
use crate::base::sync::atomic::AtomicBool;

/// A durable state of the whole store. It holds no page: one that has been reused fails its checksum.
pub(super) struct Snapshot {
    pub(super) era: u64,
    pub(super) state: State,
    pub(super) memtable: Memtable,
}

/// A snapshot for the length of one read.
pub(super) enum Held {
    /// Never `None`. It spares readers a count that all of them would write to.
    Borrowed(arc_swap::Guard<Option<Arc<Snapshot>>>),
    Owned(Arc<Snapshot>),
}

impl std::ops::Deref for Held {
    type Target = Snapshot;

    #[inline]
    fn deref(&self) -> &Snapshot {
        match self {
            Self::Borrowed(guard) => {
                guard.as_deref().unwrap_or_else(|| unreachable!("only a snapshot is borrowed"))
            }
            Self::Owned(snapshot) => snapshot,
        }
    }
}

impl Pages for Snapshot {
    #[inline]
    fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        self.state.find_chunk(find, visit)
    }
}

impl Snapshot {
    pub(super) fn of(era: u64, update: &Update, known: Option<&Self>) -> Result<Arc<Self>> {
        let mut memtable =
            known.filter(|_| update.is_continued).map(|known| known.memtable.clone()).unwrap_or_default();
        for (number, sealed) in &update.records {
            memtable.apply(*number, Entry::open(*number, sealed)?)?;
        }
        Ok(Arc::new(Self { era, state: update.state.clone(), memtable }))
    }
}

pub(super) struct Latest {
    pub(super) backend: Backend,
    pub(super) cache: ChunkCache,
    /// `None` once the store has been closed or overwritten.
    published: ArcSwapOption<Snapshot>,
    /// Which of the two it was.
    refusal: OnceLock<Error>,
    /// Held to replace `published`. It has the number of the last reload, and its failure.
    updating: Mutex<(u64, Option<Error>)>,
    /// How many reloads have begun.
    reloads: AtomicU64,
    /// Whether no other process can commit, so that readers need not look at the file.
    is_sole_writer: AtomicBool,
    /// Until this many nanoseconds after `epoch`, `published` is the latest.
    lease: CachePadded<AtomicU64>,
    epoch: Instant,
}

impl Latest {
    pub(super) fn new(backend: Backend, cache_bytes: usize) -> Result<Self> {
        Ok(Self {
            published: ArcSwapOption::new(Some(Snapshot::of(0, &backend.read()?, None)?)),
            is_sole_writer: AtomicBool::new(!backend.locks().are_shared()),
            cache: ChunkCache::new(cache_bytes),
            refusal: OnceLock::new(),
            updating: Mutex::default(),
            reloads: AtomicU64::new(0),
            lease: CachePadded::default(),
            epoch: Instant::now(),
            backend,
        })
    }

    fn refused(&self) -> Error {
        self.refusal.get().cloned().unwrap_or_else(backend::overwritten)
    }

    /// From now on nothing is read from the file or written to it.
    pub(super) fn refuse(&self, why: Error) {
        let _updating = self.updating.lock();
        let _ = self.refusal.set(why);
        self.published.store(None);
    }

    /// The caller holds the write lock, and has refreshed since taking it.
    pub(super) fn set_sole_writer(&self, is_sole: bool) {
        let is_sure = is_sole && !self.backend.is_remote();
        self.is_sole_writer.store(is_sure || !self.backend.locks().are_shared(), Ordering::Release);
    }

    /// The state that was last seen, with no look at the file.
    pub(super) fn known(&self) -> Result<Arc<Snapshot>> {
        self.published.load_full().ok_or_else(|| self.refused())
    }

    /// A state that has every commit which was acknowledged before this call.
    #[inline]
    pub(super) fn get(&self) -> Result<Held> {
        if !self.is_sole_writer.load(Ordering::Acquire) {
            let now = self.epoch.elapsed().as_nanos() as u64;
            if now >= self.lease.load(Ordering::Acquire) {
                return self.refresh_at(now).map(Held::Owned);
            }
        }
        self.held()
    }

    /// [`Latest::known`] for the length of one read.
    #[inline]
    pub(super) fn held(&self) -> Result<Held> {
        let published = self.published.load();
        if published.is_some() { Ok(Held::Borrowed(published)) } else { Err(self.refused()) }
    }

    /// Looks at the file, whatever locks and leases there are.
    pub(super) fn refresh(&self) -> Result<Arc<Snapshot>> {
        self.refresh_at(self.epoch.elapsed().as_nanos() as u64)
    }

    fn refresh_at(&self, now: u64) -> Result<Arc<Snapshot>> {
        let known = self.known()?;
        match known.state.freshness()? {
            Freshness::Leased => self.lease.store(now + LEASE.as_nanos() as u64, Ordering::Release),
            Freshness::Latest => {}
            Freshness::Unknown => return self.reload(),
        }
        Ok(known)
    }

    /// [`Latest::refresh`] that also takes up the latest checkpoint.
    pub(super) fn reload(&self) -> Result<Arc<Snapshot>> {
        let begun = self.reloads.load(Ordering::SeqCst);
        let mut last = self.updating.lock();
        // One that began after this call will do, so that threads do not queue up for a request each.
        if self.backend.is_remote() && last.0 > begun {
            return last.1.clone().map_or_else(|| self.known(), Err);
        }
        let number = self.reloads.fetch_add(1, Ordering::SeqCst) + 1;
        let loaded = self.known().and_then(|known| self.load_after(&known));
        *last = (number, loaded.as_ref().err().cloned());
        match &loaded {
            Ok(snapshot) => self.published.store(Some(Arc::clone(snapshot))),
            Err(error) if error.kind() == ErrorKind::Replaced => {
                let _ = self.refusal.set(error.clone());
                self.published.store(None);
            }
            Err(_) => {}
        }
        loaded
    }

    fn load_after(&self, known: &Snapshot) -> Result<Arc<Snapshot>> {
        let before = &known.memtable;
        loop {
            let update = known.state.read_on()?;
            let snapshot = Snapshot::of(known.era, &update, Some(known))?;
            let after = &snapshot.memtable;
            if update.is_continued || (after.last_record, after.head) == (before.last_record, before.head) {
                return Ok(snapshot);
            }
            let descends = Reader::fixed(Arc::clone(&snapshot), self).descends_from(before.head.position());
            match descends {
                Err(_) if !self.backend.read()?.state.has_pages_of(&snapshot.state) => {}
                Err(error) => return Err(error),
                Ok(descends) if descends == Some(false) || after.last_record < before.last_record => {
                    if !self.backend.is_remote() {
                        return Err(backend::overwritten());
                    }
                    // Only a store that has never been written to is filled with a copy of another.
                    if before.head.sequence > 1
                        && after.head.sequence > 1
                        && after.head.store != before.head.store
                    {
                        return Err(Error::new(
                            ErrorKind::Replaced,
                            "the schema now holds another store; open it again",
                        ));
                    }
                    if before.head.sequence > 1 {
                        let (was, is) = (before.head.commit, after.head.commit);
                        tracing::error!(
                            was,
                            is,
                            "the database has lost commits, so all that was cached is dropped"
                        );
                    }
                    return Snapshot::of(known.era + 1, &update, None);
                }
                Ok(_) => return Ok(snapshot),
            }
        }
    }

    /// Takes up a state that this process has written over all of the pages, and that need not follow from the last.
    pub(super) fn adopt(&self) -> Result<Arc<Snapshot>> {
        if self.backend.is_remote() {
            return self.reload();
        }
        let _updating = self.updating.lock();
        let snapshot = self.known().and_then(|known| Snapshot::of(known.era, &self.backend.read()?, None))?;
        self.published.store(Some(Arc::clone(&snapshot)));
        Ok(snapshot)
    }

    /// Shows readers a record that has been appended on top of `base`, and is durable.
    pub(super) fn publish(&self, base: &Snapshot, state: State, entry: Entry) -> Result<Arc<Snapshot>> {
        let _updating = self.updating.lock();
        let known = self.known()?;
        if known.state.ends_as(&state) {
            return Ok(known);
        }
        // A checkpoint may have ended meanwhile. If instead another node has written, readers have its record already, and the
        // transactions that are queued have not seen it. So they get a state that their append will fail on.
        let is_next = known.state.ends_as(&base.state);
        let before = if is_next { &*known } else { base };
        let state = if std::ptr::eq(base, before) { state } else { state.on_pages_of(&before.state) };
        let mut memtable = before.memtable.clone();
        memtable.apply(state.last_record(), entry)?;
        let snapshot = Arc::new(Snapshot { era: before.era, state, memtable });
        if is_next {
            self.published.store(Some(Arc::clone(&snapshot)));
        }
        Ok(snapshot)
    }

    /// The error is `Replaced` if the file was removed, renamed, replaced or overwritten.
    pub(super) fn check_file(&self) -> Result<Arc<Snapshot>> {
        let snapshot = self.refresh()?;
        self.backend.check_path().map(|()| snapshot)
    }
}
