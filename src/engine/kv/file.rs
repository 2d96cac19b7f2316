//! Creating and opening store files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use redb::ConcurrencyMode;
use tempfile::NamedTempFile;

use super::shadow::Shadow;
use super::{Access, Gate, Handle, Kv, Patience, Settings, attempt, guarded, not_a_store, translate};
use crate::error::{Error, ErrorKind, Result};

const REDB_MAGIC: &[u8] = b"redb\x1A\x0A\xA9\x0D\x0A";

/// Opens the store, with the gate that its writers must pass or that its reader must keep shut.
pub(in crate::engine) fn open_file(path: &Path, settings: &Settings) -> Result<(Kv, Option<Gate>)> {
    prepare(path, settings)?;
    let mut patience = Patience::new(settings.busy_timeout);
    loop {
        let opened = match settings.access {
            Access::ReadOnly => open_to_read(path, settings),
            Access::Shared | Access::Exclusive => open_to_write(path, settings),
        };
        match opened {
            Err(error) if error.kind() == ErrorKind::Busy && patience.wait() => {}
            opened => return opened,
        }
    }
}

/// Creates the store if it should be, and refuses what is plainly something else.
fn prepare(path: &Path, settings: &Settings) -> Result<()> {
    let may_create = settings.create && settings.access != Access::ReadOnly;
    let metadata = match fs::metadata(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            return Err(Error::io("open the store", cause));
        }
        Err(_) if may_create => return create(path, settings),
        Err(_) => return Err(Error::new(ErrorKind::StoreMissing, "there is no store here")),
        Ok(metadata) => metadata,
    };
    if !metadata.is_file() {
        return Err(Error::new(ErrorKind::NotAStore, "a store is a single file, and this is not one"));
    }
    if metadata.len() == 0 && may_create {
        return replace_empty(path, settings);
    }
    let mut magic = Vec::new();
    let read = open(path, false)?.take(REDB_MAGIC.len() as u64).read_to_end(&mut magic);
    read.map_err(|cause| Error::io("read the store", cause))?;
    if magic == REDB_MAGIC { Ok(()) } else { Err(not_a_store()) }
}

fn open(path: &Path, write: bool) -> Result<File> {
    let opened = File::options().read(true).write(write).open(path);
    opened.map_err(|cause| Error::io("open the store", cause))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary file that can be renamed to `path`, with the permissions of an ordinary new file.
pub(crate) fn scratch_beside(path: &Path) -> io::Result<NamedTempFile> {
    let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
    tempfile::Builder::new().prefix(".gluestore-").make_in(directory_of(path), create)
}

/// Makes a file's new name survive a power loss.
pub(crate) fn sync_directory_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory_of(path))?.sync_all() } else { Ok(()) }
}

fn cannot_create(cause: io::Error) -> Error {
    Error::io("create the store", cause)
}

/// A half-made redb file is refused as foreign, so a store gets its name only once it is whole.
fn new_store_beside(path: &Path, settings: &Settings) -> Result<NamedTempFile> {
    let scratch = scratch_beside(path).map_err(cannot_create)?;
    drop(Kv::on_file(scratch.reopen().map_err(cannot_create)?, settings)?);
    scratch.as_file().sync_all().map_err(cannot_create)?;
    Ok(scratch)
}

fn create(path: &Path, settings: &Settings) -> Result<()> {
    match new_store_beside(path, settings)?.persist_noclobber(path) {
        // Whoever won the race made the same empty store.
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => {
            Err(cannot_create(failed.error))
        }
        _ => sync_directory_of(path).map_err(cannot_create),
    }
}

/// An empty file, as `mktemp` leaves one, becomes a new store.
fn replace_empty(path: &Path, settings: &Settings) -> Result<()> {
    let path = fs::canonicalize(path).map_err(cannot_create)?;
    let gate = Gate::new(open(&path, true)?, settings.busy_timeout);
    gate.enter()?;
    let metadata = fs::metadata(&path).map_err(cannot_create)?;
    if metadata.len() > 0 {
        return Ok(());
    }
    let scratch = new_store_beside(&path, settings)?;
    scratch.as_file().set_permissions(metadata.permissions()).map_err(cannot_create)?;
    scratch.persist(&path).map_err(|failed| cannot_create(failed.error))?;
    sync_directory_of(&path).map_err(cannot_create)
}

/// Opens the file as it is. Returns `None` if it needs recovery first.
fn open_unrepaired(path: &Path, settings: &Settings, check: bool) -> Result<Option<Kv>> {
    let mut builder = settings.builder();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_check_integrity_on_open(check);
    let opened = match attempt(|| Ok(builder.open_read_only(path)?)) {
        Err(redb::Error::Unsupported) => {
            builder.set_concurrency_mode(ConcurrencyMode::ExclusiveWriter);
            attempt(|| Ok(builder.open_read_only(path)?))
        }
        opened => opened,
    };
    match opened {
        Ok(database) => Ok(Some(Kv::new(Handle::ReadOnly(database)))),
        // A failed check of a crashed file may only mean that its last commit is to be rolled back.
        Err(redb::Error::Corrupted(_)) if check && open_unrepaired(path, settings, false)?.is_none() => {
            Ok(None)
        }
        Err(redb::Error::RepairAborted) => Ok(None),
        Err(redb::Error::UpgradeRequired(_)) => Err(not_a_store()),
        Err(error) => Err(translate(error)),
    }
}

/// Recovers a crashed file in memory. The caller keeps writers out.
fn open_shadow(path: &Path, settings: &Settings, check: bool) -> Result<Kv> {
    let file = open(path, false)?;
    let mut builder = settings.builder();
    builder.set_check_integrity_on_open(check);
    let database = guarded(|| Ok(builder.create_with_backend(Shadow::over(file)?)?))?;
    Ok(Kv::new(Handle::Writable(database)))
}

fn open_to_read(path: &Path, settings: &Settings) -> Result<(Kv, Option<Gate>)> {
    let check = settings.check_on_open;
    let opened = if let Some(kv) = open_unrepaired(path, settings, check)? {
        (kv, None)
    } else {
        let gate = Gate::new(open(path, false)?, settings.busy_timeout);
        gate.enter_to_read()?;
        match open_unrepaired(path, settings, check)? {
            Some(recovered_meanwhile) => (recovered_meanwhile, None),
            None => (open_shadow(path, settings, check)?, Some(gate)),
        }
    };
    opened.0.check_format()?;
    Ok(opened)
}

fn open_to_write(path: &Path, settings: &Settings) -> Result<(Kv, Option<Gate>)> {
    let gate = Gate::new(open(path, true)?, settings.busy_timeout);
    gate.enter()?;
    // A writable open changes the file, so its format is checked without one.
    match open_unrepaired(path, settings, false)? {
        Some(probe) => probe.check_format()?,
        None => open_shadow(path, settings, false)?.check_format()?,
    }
    let shared = settings.access == Access::Shared;
    let mut builder = settings.builder();
    builder.set_check_integrity_on_open(settings.check_on_open);
    if shared {
        builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
    }
    let kv = Kv::new(Handle::Writable(guarded(|| Ok(builder.open(path)?))?));
    gate.leave();
    Ok((kv, shared.then_some(gate)))
}
