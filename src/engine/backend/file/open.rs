//! Creating a store, and opening one that may be old, damaged, foreign or in use. Neither reads more of a large store than of a small one.

use std::sync::Arc;

use redb::backends::FileBackend;

use super::disk::{Disk, Draft, Storage};
use super::format::{FORMAT, migrate, not_a_store};
use super::header::{MAGIC, bad_header};
use super::memory::MemoryFile;
use super::{Access, Backend, BusyTimeout, Lock, LockName, Locks, Settings, cut_short, in_use, io};
use crate::base::error::{Error, ErrorKind, Result};

pub(super) fn cannot_create(cause: std::io::Error) -> Error {
    Error::io("create the store", cause)
}

pub(super) fn format_draft(draft: &dyn Draft, settings: &Settings) -> Result<()> {
    let file = draft.open().map_err(cannot_create)?;
    Backend::private(Arc::clone(&file), None, settings)
        .initialize()
        .map_err(|error| error.with_kind(ErrorKind::Io))?;
    io(file.sync_data())
}

/// Tells a store whose first bytes are damaged from some other file.
fn check_magic(file: &Storage) -> Result<()> {
    let len = io(file.len())?;
    let mut start = vec![0; len.min(MAGIC.len() as u64) as usize];
    io(file.read(0, &mut start))?;
    let wrong = start.iter().zip(MAGIC).filter(|(found, expected)| found != expected).count();
    let is_zeroed = start.iter().all(|byte| *byte == 0);
    match wrong {
        0 if start.len() == MAGIC.len() => Ok(()),
        0 if len > 0 => Err(cut_short()),
        1.. if len.is_multiple_of(4096) && (wrong <= 4 || is_zeroed) => Err(bad_header()),
        _ => Err(not_a_store()),
    }
}

fn handle(disk: &dyn Disk, write: bool) -> Result<Storage> {
    disk.open(write).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => Error::new(ErrorKind::StoreMissing, "there is no store here"),
        _ => Error::io("open the store", cause),
    })
}

/// A half-made file would be refused as foreign, so a store gets its name only once it is whole.
fn create(disk: &dyn Disk, settings: &Settings) -> Result<()> {
    let draft = disk.draft().map_err(cannot_create)?;
    format_draft(&*draft, settings)?;
    match draft.publish() {
        // Whoever won the race made an empty store too.
        Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => Err(cannot_create(cause)),
        _ => Ok(()),
    }
}

fn retrying_while_busy<T>(settings: &Settings, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let mut timeout = BusyTimeout::new(settings.busy_timeout);
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Busy && timeout.wait() => {}
            outcome => return outcome,
        }
    }
}

/// What shows other processes that the store is open.
#[derive(Default)]
pub(in crate::engine) struct Presence {
    _open: Option<Lock>,
    pub(in crate::engine) writable: Option<Lock>,
}

impl Backend {
    /// On a file that no one else knows of.
    fn private(file: Storage, memory: Option<Arc<MemoryFile>>, settings: &Settings) -> Arc<Self> {
        let files = [Arc::clone(&file), Arc::clone(&file), file];
        let mut backend = Self::new(*settings, None, files, Locks::private(settings.busy_timeout));
        backend.memory = memory;
        Arc::new(backend)
    }

    pub(in crate::engine) fn in_memory(settings: &Settings) -> Result<Arc<Self>> {
        let file = Arc::new(MemoryFile::default());
        let backend = Self::private(file.clone(), Some(file), settings);
        backend.initialize().map(|()| backend)
    }

    /// A store in memory as it is now, or `None` for any other.
    pub(in crate::engine) fn copy_of_memory(&self) -> Option<Arc<Self>> {
        let file = Arc::new(self.memory.as_ref()?.copy());
        Some(Self::private(file.clone(), Some(file), &self.settings))
    }

    /// A new store in an empty file.
    pub(in crate::engine) fn on_file(file: std::fs::File, settings: &Settings) -> Result<Arc<Self>> {
        let backend = Self::private(Arc::new(FileBackend::new(file)), None, settings);
        backend.initialize().map(|()| backend)
    }

    /// Opens a store, and creates or migrates it if it should be.
    pub(in crate::engine) fn open(disk: Box<dyn Disk>, settings: Settings) -> Result<(Arc<Self>, Presence)> {
        let (writes, open) = (settings.access != Access::ReadOnly, |write| handle(&*disk, write));
        if settings.may_create() && open(false).is_err_and(|error| error.kind() == ErrorKind::StoreMissing) {
            create(&*disk, &settings)?;
        }
        check_magic(&open(false)?)?;
        let file = open(writes)?;
        let own = || if writes { open(true) } else { Ok(Arc::clone(&file)) };
        let (files, mut presence) = ([Arc::clone(&file), own()?, own()?], Presence::default());
        if writes {
            // Its creator may have been killed before doing so.
            disk.sync_name().map_err(cannot_create)?;
        }
        let locks = match settings.access {
            Access::Exclusive => {
                retrying_while_busy(&settings, || {
                    Locks::try_open_exclusively(&file)?.then_some(()).ok_or_else(in_use)
                })?;
                Locks::private(settings.busy_timeout)
            }
            _ => Locks::on(file, settings.busy_timeout),
        };
        let backend = Arc::new(Self::new(settings, Some(disk), files, locks));
        let share =
            |name| retrying_while_busy(&settings, || backend.locks.try_share(name)?.ok_or_else(in_use));
        presence._open = Some(share(LockName::Open)?);
        if writes {
            presence.writable = Some(share(LockName::Writable)?);
            retrying_while_busy(&settings, || backend.migrate_if_old())?;
        }
        Ok((backend, presence))
    }

    fn migrate_if_old(&self) -> Result<()> {
        let is_old = || Ok::<_, Error>(self.read_format()? < FORMAT);
        let Some(disk) = self.disk.as_ref() else { return Ok(()) };
        if is_old()? {
            let _write_lock = self.locks.lock(LockName::Write)?;
            if is_old()? {
                migrate(&**disk)?;
                self.settle(&self.read(None)?.state)?;
            }
        }
        Ok(())
    }

    /// Releases every lock at once. A child process may hold a copy of the handle, so dropping that is not enough.
    pub(in crate::engine) fn close(&self) {
        if self.disk.is_some() {
            let _ = self.file.close();
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.close();
    }
}
