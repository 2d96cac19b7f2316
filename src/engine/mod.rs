//! Ordered bytes under MVCC. The only user of redb, and it knows nothing of Glue.
//!
//! A row lives under its key, stamped with the commit that wrote it. Replacing or deleting it moves
//! it to the history space, so reading the present never pays for the past. New rows go to a
//! [journal], and from there in bulk into compressed [chunks].

mod ancestry;
pub(crate) mod backend;
mod blobs;
mod branch;
#[cfg(test)]
mod branch_tests;
mod branch_upkeep;
mod checkpoint;
mod chunks;
mod closing;
mod commit_id;
mod cursor;
mod directory;
mod envelope;
#[cfg(test)]
mod fault_tests;
mod hashing;
mod inspect;
#[cfg(all(test, shuttle))]
mod interleaving_tests;
mod journal;
mod latest;
mod lineage;
mod log;
mod mailbox;
mod maintenance;
mod overlay;
mod parts;
mod pin;
mod reader;
mod rewind;
mod run;
mod salvage;
mod scan;
pub(crate) mod space;
#[cfg(fuzzing)]
mod spoil;
#[cfg(test)]
mod tests;
mod trial;
mod txn;
mod uncommitted;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::{Condvar, Mutex};

pub(crate) use self::ancestry::Ancestry;
pub(crate) use self::backend::{Access, FORMAT, Lock, Settings, Url, anchored};
use self::backend::{Backend, Disk, FileDisk, Presence};
pub(crate) use self::blobs::BlobId;
pub(crate) use self::branch::{Branch, MAIN, no_branch};
pub use self::commit_id::CommitId;
pub(crate) use self::inspect::Identity;
pub(crate) use self::journal::first_record;
use self::latest::{Latest, Snapshot};
pub(crate) use self::lineage::{Position, random_id};
pub(crate) use self::maintenance::{Maintenance, Stop};
pub(crate) use self::overlay::{Scan, branch_key};
pub(crate) use self::parts::{Frozen, Part, PartId};
pub(crate) use self::pin::Pin;
pub(crate) use self::reader::{Reader, Row, in_era, lost_in_failover};
pub(crate) use self::run::Run;
pub(crate) use self::salvage::DamagedStore;
pub(crate) use self::scan::Rows;
pub(crate) use self::txn::{Batch, Txn};
pub(crate) use self::uncommitted::Uncommitted;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::per_thread::PerThread;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// No other process commits to an exclusive store, but one may take its file away.
const EXCLUSIVE_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The time in microseconds since the epoch.
pub(crate) type Now = Arc<dyn Fn() -> i64 + Send + Sync>;

/// Is told how long each group of commits took to become durable.
type Observer = Box<dyn Fn(Duration) + Send + Sync>;

pub(crate) struct Engine {
    settings: Settings,
    clock: Now,
    /// Stamped on what this opening writes.
    writer_id: u64,
    failed_remote_commits: std::sync::atomic::AtomicU64,
    latest: Arc<Latest>,
    checkpointer: checkpoint::Checkpointer,
    has_written: AtomicBool,
    is_temporary: bool,
    closer: Mutex<()>,
    is_closing: AtomicBool,
    /// The last commit of this process, for followers to wait on.
    announced: (Mutex<u64>, Condvar),
    writers: writer::Writers,
    pins: PerThread<Arc<pin::Pins>>,
    pruner: crate::base::sync::Mutex<()>,
    /// Why the last write to the file failed, until one succeeds.
    write_failure: Mutex<Option<Error>>,
    failed_writes: AtomicU64,
    observer: ArcSwapOption<Observer>,
    presence: Mutex<Presence>,
}

impl Engine {
    pub(crate) fn open(path: &Path, settings: Settings, clock: Now) -> Result<Arc<Self>> {
        Self::on_disk(Box::new(FileDisk::at(path, &settings)?), settings, clock)
    }

    pub(crate) fn at_url(url: &Url, settings: Settings, clock: Now) -> Result<Arc<Self>> {
        Self::on(Backend::at_url(url, &settings)?, Presence::default(), settings, clock).map(Arc::new)
    }

    fn on_disk(disk: Box<dyn Disk>, settings: Settings, clock: Now) -> Result<Arc<Self>> {
        let (backend, presence) = Backend::on_disk(disk, settings)?;
        Self::on(backend, presence, settings, clock).map(Arc::new)
    }

    pub(crate) fn in_memory(settings: Settings, clock: Now) -> Result<Arc<Self>> {
        let settings = Settings { access: Access::Exclusive, ..settings };
        Self::on_memory(Backend::in_memory(&settings)?, settings, clock)
    }

    fn on_memory(backend: Backend, settings: Settings, clock: Now) -> Result<Arc<Self>> {
        let mut engine = Self::on(backend, Presence::default(), settings, clock)?;
        engine.is_temporary = true;
        Ok(Arc::new(engine))
    }

    /// A copy in memory with an id of its own. If this store is in memory too, the two share their pages until one changes them.
    pub(crate) fn fork(&self) -> Result<Arc<Self>> {
        let clock = Arc::clone(&self.clock);
        let Some(backend) = self.latest.known().map(|_| self.latest.backend.copy_of_memory())? else {
            let copy = Self::in_memory(self.settings, clock)?;
            return copy.copy_from(self, Identity::New).map(|()| copy);
        };
        let copy = Self::on_memory(backend, Settings { check_on_open: false, ..self.settings }, clock)?;
        copy.write(|txn| {
            txn.head.store = copy.writer_id;
            Ok(())
        })?;
        Ok(copy)
    }

    /// A new store in a temporary file that no one else can know of.
    pub(crate) fn scratch(file: std::fs::File, settings: Settings, clock: Now) -> Result<Arc<Self>> {
        let settings = Settings { access: Access::Exclusive, durable: false, ..settings };
        Self::on(Backend::on_file(file, &settings)?, Presence::default(), settings, clock).map(Arc::new)
    }

    fn on(backend: Backend, presence: Presence, settings: Settings, clock: Now) -> Result<Self> {
        let latest = Latest::new(backend, settings.cache_bytes / 2)?;
        if settings.check_on_open {
            let _pin = latest.backend.pin_pages()?;
            latest.reload()?.state.check_pages()?;
        }
        Ok(Self {
            latest: Arc::new(latest),
            settings,
            clock,
            writer_id: (settings.random_id)(),
            failed_remote_commits: Default::default(),
            checkpointer: checkpoint::Checkpointer::default(),
            has_written: AtomicBool::new(false),
            is_temporary: false,
            closer: Mutex::default(),
            is_closing: AtomicBool::new(false),
            announced: Default::default(),
            writers: writer::Writers::default(),
            pins: PerThread::default(),
            pruner: Default::default(),
            write_failure: Mutex::default(),
            failed_writes: AtomicU64::new(0),
            observer: ArcSwapOption::empty(),
            presence: Mutex::new(presence),
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn clock(&self) -> &Now {
        &self.clock
    }

    /// Whether it is in a database, so that even a small read waits for the network.
    #[inline]
    pub(crate) fn is_remote(&self) -> bool {
        self.latest.backend.is_remote()
    }

    pub(crate) fn remote_bytes(&self) -> Result<Option<u64>> {
        self.latest.backend.remote_bytes()
    }

    /// How many writes, and requests to a database, have failed.
    pub(crate) fn errors(&self) -> u64 {
        self.failed_writes.load(Ordering::Relaxed) + self.latest.backend.remote_errors()
    }

    pub(crate) fn observe_commits(&self, observer: impl Fn(Duration) + Send + Sync + 'static) {
        self.observer.store(Some(Arc::new(Box::new(observer))));
    }

    /// The right to hand runs to an executor, which one node of a database has at a time. `None` if another has it.
    pub(crate) fn try_lock_runs(&self) -> Result<Option<Lock>> {
        self.latest.backend.locks().try_lock(backend::LockName::Runs)
    }

    pub(crate) fn write_failure(&self) -> Option<Error> {
        let replaced = self.check_file().err().filter(|error| error.kind() == ErrorKind::Replaced);
        replaced.or_else(|| self.write_failure.lock().clone())
    }

    /// The error is `Replaced` if the file was removed, renamed, replaced or overwritten.
    pub(crate) fn check_file(&self) -> Result<()> {
        self.latest.check_file().map(drop)
    }

    /// Notes a commit of this process, and wakes its followers.
    fn announce(&self, snapshot: &Snapshot) {
        self.has_written.store(true, Ordering::Relaxed);
        self.write_failure.lock().take();
        *self.announced.0.lock() = snapshot.memtable.head.commit;
        self.announced.1.notify_all();
    }

    /// Sleeps until there may be a commit after `seen`, or for `timeout` at most.
    pub(crate) fn await_commit(&self, seen: u64, timeout: Duration) {
        // Other processes cannot wake this one.
        let poll =
            if self.settings.access == Access::Exclusive { EXCLUSIVE_POLL_INTERVAL } else { POLL_INTERVAL };
        self.announced.1.wait_while_for(
            &mut self.announced.0.lock(),
            |last| *last <= seen,
            timeout.min(poll),
        );
    }

    /// A number that changes whenever a row does, but for pruning.
    pub(crate) fn sequence(&self) -> Result<u64> {
        Ok(self.reader()?.sequence())
    }

    /// That of the file, which is older than [`FORMAT`] until it has been opened for writing.
    pub(crate) fn format(&self) -> Result<u64> {
        Ok(self.latest.reload()?.state.format())
    }

    /// Reads the latest commit.
    #[inline]
    pub(crate) fn reader(&self) -> Result<Reader<'_>> {
        Ok(Reader::new(self.latest.get()?, &self.latest))
    }
}
