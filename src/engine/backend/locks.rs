//! Named locks, among this process's threads and between processes.
//!
//! In a file each is one byte, far past its end, so a killed process leaves none behind. A database has its own, as [`Remote`].
//! Whoever needs both takes [`LockName::Write`] before [`LockName::Checkpoint`].

use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::file::{Storage, io};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::interrupt::Interrupt;
use crate::base::sync::{Mutex, thread};

/// redb leaves the bytes from 896 to 1024 above 2^62 alone. Format 1 has its write lock at this one too.
const FIRST: u64 = (1 << 62) + 1000;
const COMMITS: u64 = 1 << 60;
const RECORDS: u64 = 1 << 61;
const ROOTS: u64 = 3 << 60;

#[derive(Clone, Copy)]
pub(in crate::engine) enum LockName {
    /// The right to commit.
    Write,
    /// The right to change the pages.
    Checkpoint,
    /// Every opening shares it, but for an exclusive one.
    Open,
    /// Every opening that may write shares it, so the last one to close knows that it is.
    Writable,
    /// Shared by those who need today's pages to stay as they are.
    PagesPinned,
    /// Held by a checkpoint that has not seen such a pin.
    PagesReused,
    /// Held from before this record of the log is written until it is synced or given up.
    Record(u64),
    /// The same for this transaction of redb.
    Root(u64),
    /// The right to hand runs to an executor. Only a database has it.
    Runs,
    /// Shared by those who are reading this commit.
    Commit(u64),
}

impl LockName {
    /// The first two have a second byte, which is held while waiting for them.
    fn byte(self) -> u64 {
        match self {
            Self::Write => FIRST,
            Self::Checkpoint => FIRST + 2,
            Self::Open => FIRST + 4,
            Self::Writable => FIRST + 5,
            Self::PagesPinned => FIRST + 6,
            Self::PagesReused => FIRST + 7,
            Self::Runs => FIRST + 8,
            Self::Record(number) => RECORDS + number % COMMITS,
            Self::Root(id) => ROOTS + id % COMMITS,
            Self::Commit(number) => COMMITS + number % COMMITS,
        }
    }
}

/// Sleeps between tries, a little longer each time, until a deadline.
pub(in crate::engine) struct BusyTimeout {
    began: Instant,
    timeout: Duration,
    pause: Duration,
    interrupt: Option<Interrupt>,
}

impl BusyTimeout {
    pub(in crate::engine) fn new(timeout: Duration) -> Self {
        Self { began: Instant::now(), timeout, pause: Duration::from_micros(50), interrupt: None }
    }

    fn sleep(&mut self) {
        thread::sleep(self.pause);
        self.pause = (self.pause * 2).min(Duration::from_millis(2));
    }

    /// Returns false, at once, when the time is up.
    pub(in crate::engine) fn wait(&mut self) -> bool {
        let has_time = self.began.elapsed() < self.timeout
            && self.interrupt.iter().try_for_each(Interrupt::check).is_ok();
        has_time.then(|| self.sleep());
        has_time
    }
}

/// What a database holds until it is dropped.
pub(super) type Held = Box<dyn Send + Sync>;

/// Locks between machines. They are lost when their holder falls silent, so nothing may rely on them to keep the store whole.
pub(super) trait Remote: Send + Sync {
    /// `None` if another process still has it after this long.
    fn lock(self: Arc<Self>, name: LockName, wait: Duration) -> Result<Option<Held>>;
    fn share(self: Arc<Self>, name: LockName) -> Result<Held>;
    /// How often sharing has had to wait for any pruning to end.
    fn waits_for_pruning(&self) -> u64;
    /// Whether another node may have taken [`LockName::Runs`] while this one holds it.
    fn has_lost_runs(&self) -> bool;
    /// Whether this process has had the write lock for long enough that others should get their turn.
    fn has_had_its_turn(&self) -> bool;
    /// The commits that other processes are reading. They can begin to read no earlier one while the fence is held.
    fn fence(self: Arc<Self>, wait: Duration) -> Result<Option<(Held, Vec<Range<u64>>)>>;
}

pub(in crate::engine) struct Locks {
    remote: Option<Arc<dyn Remote>>,
    /// `None` if no other process can have the file.
    file: Option<Storage>,
    /// This process's holders of each byte. The system does not show a handle its own locks.
    held: Mutex<HashMap<u64, usize>>,
    timeout: Duration,
    waits: AtomicBool,
}

/// It is released when it is dropped.
pub(crate) struct Lock(Arc<Locks>, u64, Option<Held>);

/// Commits that no other process can begin to read while it lives.
pub(in crate::engine) struct Fence(Arc<Locks>, Vec<Range<u64>>, Option<Held>);

/// redb remembers each lock by its bounds, so they must be spelled as in [`Locks::unlock`].
fn only(byte: u64) -> (Bound<u64>, Bound<u64>) {
    (Bound::Included(byte), Bound::Excluded(byte + 1))
}

impl Locks {
    pub(super) fn on(file: Storage, timeout: Duration) -> Self {
        Self { file: Some(file), ..Self::private(timeout) }
    }

    pub(super) fn private(timeout: Duration) -> Self {
        Self { remote: None, file: None, held: Mutex::default(), timeout, waits: AtomicBool::new(true) }
    }

    pub(super) fn through(remote: Arc<dyn Remote>, timeout: Duration) -> Self {
        Self { remote: Some(remote), ..Self::private(timeout) }
    }

    #[inline]
    pub(in crate::engine) fn are_shared(&self) -> bool {
        self.file.is_some() || self.remote.is_some()
    }

    /// A number that changes whenever a commit may have been pruned just before it was shared. A file has none, as that is always so.
    #[inline]
    pub(in crate::engine) fn waits_for_pruning(&self) -> Option<u64> {
        self.remote.as_ref().map(|remote| remote.waits_for_pruning())
    }

    /// Adds the database's lock to that of this process.
    fn with_remote(&self, mut lock: Lock, name: LockName, wait: Duration) -> Result<Option<Lock>> {
        let Some(remote) = &self.remote else { return Ok(Some(lock)) };
        lock.2 = Arc::clone(remote).lock(name, wait)?;
        Ok(lock.2.is_some().then_some(lock))
    }

    /// For a file whose other locks then need not reach the system.
    pub(super) fn try_open_exclusively(file: &Storage) -> Result<bool> {
        let (start, end) = only(LockName::Open.byte());
        match file.try_lock_range(start, end) {
            Err(redb::BackendError::Unsupported) => {
                io(file.try_lock_range(Bound::Unbounded, Bound::Unbounded))
            }
            locked => io(locked),
        }
    }

    fn try_byte(self: &Arc<Self>, byte: u64, is_shared: bool) -> Result<Option<Lock>> {
        let (mut held, (start, end)) = (self.held.lock(), only(byte));
        let is_granted = match (held.contains_key(&byte), &self.file) {
            (true, _) => is_shared,
            (false, None) => true,
            (false, Some(file)) if is_shared => io(file.try_lock_shared_range(start, end))?,
            (false, Some(file)) => io(file.try_lock_range(start, end))?,
        };
        Ok(is_granted.then(|| {
            *held.entry(byte).or_default() += 1;
            Lock(Arc::clone(self), byte, None)
        }))
    }

    pub(in crate::engine) fn try_lock(self: &Arc<Self>, name: LockName) -> Result<Option<Lock>> {
        self.try_byte(name.byte(), false)?
            .map_or(Ok(None), |lock| self.with_remote(lock, name, Duration::ZERO))
    }

    pub(in crate::engine) fn try_share(self: &Arc<Self>, name: LockName) -> Result<Option<Lock>> {
        let mut lock = self.try_byte(name.byte(), true)?;
        if let Some((lock, remote)) = lock.as_mut().zip(self.remote.as_ref()) {
            lock.2 = Some(Arc::clone(remote).share(name)?);
        }
        Ok(lock)
    }

    /// Tries until `attempt` succeeds. The time counts only while it is another process that holds the byte.
    fn wait_for<T>(
        &self,
        byte: u64,
        deadline: &mut BusyTimeout,
        attempt: impl Fn() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(granted) = attempt()? {
                return Ok(granted);
            }
            if self.file.is_none() || self.held.lock().contains_key(&byte) {
                deadline.sleep();
                deadline.began = Instant::now();
            } else if !(self.waits.load(Ordering::Relaxed) && deadline.wait()) {
                return Err(self.busy());
            }
        }
    }

    pub(in crate::engine) fn busy(&self) -> Error {
        let message = format!(
            "another process kept the store busy for {:.1?}; try again, or raise the busy timeout",
            self.timeout
        );
        Error::new(ErrorKind::Busy, message)
    }

    /// Waits for the write lock or the checkpoint lock. A holder cannot take it again before a waiter has had it.
    pub(in crate::engine) fn lock(self: &Arc<Self>, name: LockName) -> Result<Lock> {
        self.lock_unless(name, None)
    }

    /// The same, but it gives up once `interrupt` is triggered.
    pub(in crate::engine) fn lock_unless(
        self: &Arc<Self>,
        name: LockName,
        interrupt: Option<&Interrupt>,
    ) -> Result<Lock> {
        let lock = self
            .lock_here(name, BusyTimeout { interrupt: interrupt.cloned(), ..BusyTimeout::new(self.timeout) });
        interrupt.into_iter().try_for_each(Interrupt::check)?;
        self.with_remote(lock?, name, self.timeout)?.ok_or_else(|| self.busy())
    }

    fn lock_here(self: &Arc<Self>, name: LockName, mut deadline: BusyTimeout) -> Result<Lock> {
        let (byte, deadline) = (name.byte(), &mut deadline);
        if !self.is_wanted(name)
            && let Some(lock) = self.try_byte(byte, false)?
        {
            return Ok(lock);
        }
        let _waiting = self.wait_for(byte + 1, deadline, || self.try_byte(byte + 1, false))?;
        self.wait_for(byte, deadline, || self.try_byte(byte, false))
    }

    pub(in crate::engine) fn await_release(&self, name: LockName) -> Result<()> {
        let deadline = &mut BusyTimeout::new(self.timeout);
        self.wait_for(name.byte(), deadline, || Ok((!self.is_held(name)?).then_some(())))
    }

    /// Waits for this process's threads alone.
    pub(in crate::engine) fn await_own_release(&self, name: LockName) {
        let mut pause = BusyTimeout::new(self.timeout);
        while self.held.lock().contains_key(&name.byte()) {
            pause.sleep();
        }
    }

    fn is_byte_held(&self, byte: u64) -> Result<bool> {
        let (is_ours, (start, end)) = (self.held.lock().contains_key(&byte), only(byte));
        match &self.file {
            Some(file) if !is_ours => io(file.query_lock_range(start, end)),
            _ => Ok(is_ours),
        }
    }

    pub(in crate::engine) fn is_held(&self, name: LockName) -> Result<bool> {
        self.is_byte_held(name.byte())
    }

    /// Whether someone is waiting in [`Locks::lock`].
    pub(in crate::engine) fn is_wanted(&self, name: LockName) -> bool {
        self.is_byte_held(name.byte() + 1).unwrap_or(false)
            || (matches!(name, LockName::Write)
                && self.remote.as_ref().is_some_and(|remote| remote.has_had_its_turn()))
    }

    /// From now on, a lock that another process holds is refused at once.
    pub(in crate::engine) fn stop_waiting(&self) {
        self.waits.store(false, Ordering::Relaxed);
    }

    /// Locks these commits, but for those that other processes are reading, which it returns.
    pub(in crate::engine) fn fence(
        self: &Arc<Self>,
        mut pending: Vec<Range<u64>>,
    ) -> Result<(Fence, Vec<u64>)> {
        let (mut fence, mut in_use) = (Fence(Arc::clone(self), Vec::new(), None), Vec::new());
        if let Some(remote) = &self.remote {
            let (held, read) = Arc::clone(remote).fence(self.timeout)?.ok_or_else(|| self.busy())?;
            for (wanted, read) in
                pending.iter().flat_map(|wanted| read.iter().map(move |read| (wanted, read)))
            {
                in_use.extend(wanted.start.max(read.start)..wanted.end.min(read.end));
            }
            fence.2 = Some(held);
        }
        // Locks cannot be listed, so a range that has one is halved until that is found.
        while let Some((commits, file)) = pending.pop().zip(self.file.as_ref()) {
            let bytes = LockName::Commit(commits.start).byte()..LockName::Commit(commits.end).byte();
            if bytes.is_empty() {
                continue;
            }
            if io(file.try_lock_range(Bound::Included(bytes.start), Bound::Excluded(bytes.end)))? {
                fence.1.push(bytes);
            } else if commits.end - commits.start == 1 {
                in_use.push(commits.start);
            } else {
                let middle = commits.start.midpoint(commits.end);
                pending.extend([commits.start..middle, middle..commits.end]);
            }
        }
        Ok((fence, in_use))
    }

    /// A lock that cannot be released goes when the file is closed.
    fn unlock(&self, bytes: Range<u64>) {
        if let Some(file) = &self.file {
            let _ = file.unlock_range(Bound::Included(bytes.start), Bound::Excluded(bytes.end));
        }
    }
}

impl Lock {
    /// For [`LockName::Runs`], whether another node may have it by now.
    pub(crate) fn is_lost(&self) -> bool {
        self.0.remote.as_ref().is_some_and(|remote| remote.has_lost_runs())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let Self(locks, byte, remote) = self;
        drop(remote.take());
        let mut held = locks.held.lock();
        match held.get_mut(byte) {
            Some(holders @ 2..) => *holders -= 1,
            _ => {
                held.remove(byte);
                locks.unlock(*byte..*byte + 1);
            }
        }
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        self.1.drain(..).for_each(|bytes| self.0.unlock(bytes));
    }
}
