//! A disk that records what is done to it, fails on request, and shows what a power loss could leave.

use std::io;
use std::ops::{Bound, Range};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::disk::{Disk, Draft, Storage};

/// A write is torn only between sectors.
const SECTOR: usize = 512;

#[derive(Clone, Debug)]
pub(in crate::engine) enum Io {
    Write(usize, Vec<u8>),
    SetLen(usize),
    Sync,
    /// As on Linux, the writes since the last sync stay readable, and no later sync stores them.
    FailedSync,
    Publish,
    SyncName,
    /// No I/O: a caller was told that this commit is durable.
    Acknowledged(u64),
}

#[derive(Debug, Default)]
pub(in crate::engine) struct State {
    bytes: Vec<u8>,
    has_name: bool,
    locks: Vec<RangeLock>,
    /// For each handle, whether a sync has failed since its last.
    has_unheard_failure: Vec<bool>,
    pub(in crate::engine) trace: Vec<Io>,
    /// Counts writes, resizes and syncs, and also reads if `fails_reads` is set.
    pub(in crate::engine) calls: u64,
    pub(in crate::engine) failing_calls: Range<u64>,
    pub(in crate::engine) fails_reads: bool,
    pub(in crate::engine) is_slow: bool,
    /// What the next checks of the name do, last first.
    pub(in crate::engine) name_checks: Vec<fn() -> crate::base::error::Result<()>>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::engine) struct Simulated(pub(in crate::engine) Arc<Mutex<State>>);

/// Like a file descriptor, it has locks of its own, and hears once of each sync that has failed.
#[derive(Debug)]
struct Handle {
    disk: Simulated,
    id: u64,
}

#[derive(Debug)]
struct RangeLock {
    handle: u64,
    bytes: Range<u64>,
    is_shared: bool,
}

fn bytes_in(start: Bound<u64>, end: Bound<u64>) -> Range<u64> {
    let first = match start {
        Bound::Included(byte) => byte,
        _ => 0,
    };
    match end {
        Bound::Included(byte) => first..byte + 1,
        Bound::Excluded(byte) => first..byte,
        Bound::Unbounded => first..u64::MAX,
    }
}

fn put(bytes: &mut Vec<u8>, offset: usize, data: &[u8]) {
    bytes.resize(bytes.len().max(offset + data.len()), 0);
    bytes[offset..][..data.len()].copy_from_slice(data);
}

impl State {
    fn call(&mut self) -> io::Result<()> {
        self.calls += 1;
        if self.failing_calls.contains(&self.calls) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl Simulated {
    /// A disk with this file on it, or with none.
    pub(in crate::engine) fn holding(image: Option<Vec<u8>>) -> Self {
        Self(Arc::new(Mutex::new(State {
            has_name: image.is_some(),
            bytes: image.unwrap_or_default(),
            ..State::default()
        })))
    }

    fn handle(&self) -> Handle {
        let handles = &mut self.0.lock().has_unheard_failure;
        handles.push(false);
        Handle { disk: self.clone(), id: handles.len() as u64 - 1 }
    }

    pub(in crate::engine) fn record(&self, io: Io) {
        self.0.lock().trace.push(io);
    }
}

impl Disk for Simulated {
    fn open(&self, _: bool) -> io::Result<Storage> {
        let has_name = self.0.lock().has_name;
        if has_name { Ok(Arc::new(self.handle())) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn open_redb(&self, builder: &redb::Builder) -> Result<redb::Database, redb::Error> {
        Ok(builder.create_with_backend(self.handle())?)
    }

    fn check_name(&self) -> crate::base::error::Result<()> {
        let hook = self.0.lock().name_checks.pop();
        hook.map_or(Ok(()), |hook| hook())
    }

    fn draft(&self) -> io::Result<Box<dyn Draft>> {
        self.handle().set_len(0).map_err(io::Error::other)?;
        Ok(Box::new(self.clone()))
    }

    fn sync_name(&self) -> io::Result<()> {
        self.record(Io::SyncName);
        Ok(())
    }
}

impl Draft for Simulated {
    fn open(&self) -> io::Result<Storage> {
        Ok(Arc::new(self.handle()))
    }

    fn publish(self: Box<Self>) -> io::Result<()> {
        self.0.lock().has_name = true;
        self.record(Io::Publish);
        Ok(())
    }
}

impl Handle {
    /// Another thread may run before each call.
    fn state(&self) -> parking_lot::MutexGuard<'_, State> {
        #[cfg(shuttle)]
        shuttle::thread::sleep(std::time::Duration::ZERO);
        self.disk.0.lock()
    }

    fn conflicts(&self, state: &State, bytes: &Range<u64>, is_shared: bool) -> bool {
        let overlaps = |lock: &&RangeLock| lock.bytes.start < bytes.end && bytes.start < lock.bytes.end;
        state
            .locks
            .iter()
            .filter(overlaps)
            .any(|lock| lock.handle != self.id && !(lock.is_shared && is_shared))
    }

    fn try_lock(&self, bytes: Range<u64>, is_shared: bool) -> Result<bool, BackendError> {
        let mut state = self.state();
        let is_free = !self.conflicts(&state, &bytes, is_shared);
        state.locks.extend(is_free.then_some(RangeLock { handle: self.id, bytes, is_shared }));
        Ok(is_free)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl StorageBackend for Handle {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state().bytes.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let mut state = self.state();
        if state.fails_reads {
            state.call()?;
        }
        let found = state.bytes.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
        out.copy_from_slice(found.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut state = self.state();
        state.call()?;
        state.bytes.resize(len as usize, 0);
        state.trace.push(Io::SetLen(len as usize));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        // Lets other writers queue up, as they do behind a real sync.
        if self.state().is_slow {
            std::thread::sleep(std::time::Duration::from_micros(300));
        }
        let mut state = self.state();
        let outcome = state.call();
        state.trace.push(if outcome.is_ok() { Io::Sync } else { Io::FailedSync });
        state.has_unheard_failure.iter_mut().for_each(|unheard| *unheard |= outcome.is_err());
        match std::mem::take(&mut state.has_unheard_failure[self.id as usize]) {
            true => Err(io::Error::from(io::ErrorKind::StorageFull).into()),
            false => Ok(()),
        }
    }

    /// As through a page cache, what goes to the disk is each whole sector that was touched.
    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let (mut state, start) = (self.state(), offset as usize);
        let outcome = state.call();
        let end =
            if outcome.is_ok() { start + data.len() } else { (start + data.len() / 2) / SECTOR * SECTOR };
        if end > start {
            put(&mut state.bytes, start, &data[..end - start]);
            let sectors = start / SECTOR * SECTOR..end.next_multiple_of(SECTOR).min(state.bytes.len());
            let written = Io::Write(sectors.start, state.bytes[sectors].to_vec());
            state.trace.push(written);
        }
        Ok(outcome?)
    }

    fn close(&self) -> Result<(), BackendError> {
        self.disk.0.lock().locks.retain(|lock| lock.handle != self.id);
        Ok(())
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.try_lock(bytes_in(start, end), false)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.try_lock(bytes_in(start, end), true)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.state().locks.retain(|lock| lock.handle != self.id || lock.bytes != bytes_in(start, end));
        Ok(())
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        Ok(self.conflicts(&self.state(), &bytes_in(start, end), false))
    }
}

/// What is on the platter, and what is on its way there, at some point of a trace.
#[derive(Default)]
pub(in crate::engine) struct Platter {
    durable: Vec<u8>,
    unsynced: Vec<Io>,
    is_published: bool,
    is_name_synced: bool,
    pub(in crate::engine) acknowledged: u64,
}

impl Platter {
    pub(in crate::engine) fn holding(image: Option<Vec<u8>>, acknowledged: u64) -> Self {
        let (is_published, is_name_synced) = (image.is_some(), image.is_some());
        Self {
            durable: image.unwrap_or_default(),
            unsynced: Vec::new(),
            is_published,
            is_name_synced,
            acknowledged,
        }
    }

    pub(in crate::engine) fn apply(&mut self, io: &Io) {
        match io {
            Io::Write(..) | Io::SetLen(_) => self.unsynced.push(io.clone()),
            Io::Sync => self.unsynced.drain(..).for_each(|io| match io {
                Io::Write(offset, data) => put(&mut self.durable, offset, &data),
                Io::SetLen(len) => self.durable.resize(len, 0),
                _ => {}
            }),
            Io::FailedSync => self.unsynced.retain(|io| matches!(io, Io::SetLen(_))),
            Io::Publish => self.is_published = true,
            Io::SyncName => self.is_name_synced = self.is_published,
            Io::Acknowledged(commit) => self.acknowledged = self.acknowledged.max(*commit),
        }
    }

    /// The file after a power loss now: unsynced writes are dropped, torn and reordered. `None` if it has no name.
    pub(in crate::engine) fn after_power_loss(&self, random: &mut Rng) -> Option<Vec<u8>> {
        let (mut image, mut unsynced) = (self.durable.clone(), Vec::from_iter(&self.unsynced));
        let (survival, tears) = ([0, 1, 5, 9, 10][random.usize(..5)], random.bool());
        random.shuffle(&mut unsynced);
        // A file system journals a file's length, so its changes land in order, up to some point.
        let lengths = Vec::from_iter(
            self.unsynced.iter().filter_map(|io| if let Io::SetLen(len) = io { Some(*len) } else { None }),
        );
        lengths[..random.usize(..=lengths.len())].iter().for_each(|len| image.resize(*len, 0));
        for io in unsynced {
            let Io::Write(offset, data) = io else { continue };
            let lands = random.u8(..10) < survival;
            for (nth, sector) in data.chunks(SECTOR).enumerate() {
                let start = offset + nth * SECTOR;
                if lands != (tears && random.u8(..24) == 0) && start + sector.len() <= image.len() {
                    put(&mut image, start, sector);
                }
            }
        }
        (self.is_name_synced || (self.is_published && random.bool())).then_some(image)
    }
}
