//! The real disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use redb::backends::FileBackend;
use tempfile::NamedTempFile;

use super::disk::{Backend, Disk, Draft};
use super::open::{cannot_create, format_draft};
use super::{Gate, Settings};
use crate::error::{Error, ErrorKind, Result};

pub(in crate::engine) struct FileDisk {
    path: PathBuf,
    /// The device and inode that the path first led to. A store is reopened only if it still does.
    identity: OnceLock<(u64, u64)>,
}

struct FileDraft(NamedTempFile, PathBuf);

#[cfg(unix)]
fn identity_of(file: &File) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn identity_of(_: &File) -> io::Result<(u64, u64)> {
    Ok((0, 0))
}

impl FileDisk {
    /// Refuses what is not a file. An empty one, as `mktemp` leaves it, becomes a new store if that is allowed.
    pub(in crate::engine) fn at(path: &Path, settings: &Settings) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|cause| Error::io("open the store", cause))?;
        match fs::metadata(&path) {
            Ok(metadata) if !metadata.is_file() => {
                return Err(Error::new(
                    ErrorKind::NotAStore,
                    "a store is a single file, and this is not one",
                ));
            }
            Ok(metadata) if metadata.len() == 0 && settings.may_create() => replace_empty(&path, settings)?,
            _ => {}
        }
        Ok(Self { path, identity: OnceLock::new() })
    }
}

impl Disk for FileDisk {
    fn open(&self, write: bool) -> io::Result<Backend> {
        let file = File::options().read(true).write(write).open(&self.path)?;
        let identity = identity_of(&file)?;
        if *self.identity.get_or_init(|| identity) != identity {
            return Err(io::Error::other("another file has taken its place; open that one afresh"));
        }
        Ok(Box::new(FileBackend::new(file)))
    }

    fn draft(&self) -> io::Result<Box<dyn Draft>> {
        Ok(Box::new(FileDraft(scratch_beside(&self.path)?, self.path.clone())))
    }

    fn sync_name(&self) -> io::Result<()> {
        match sync_directory_of(&self.path) {
            // Whoever made a store in a folder that we may not read has synced it.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            synced => synced,
        }
    }
}

impl Draft for FileDraft {
    fn open(&self) -> io::Result<Backend> {
        Ok(Box::new(FileBackend::new(self.0.reopen()?)))
    }

    fn publish(self: Box<Self>) -> io::Result<()> {
        self.0.persist_noclobber(&self.1).map(drop).map_err(|failed| failed.error)
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary file that can be renamed to `path`. Only its owner can read it.
pub(super) fn scratch_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".gluestore-").tempfile_in(directory_of(path))
}

/// Makes a file's new name survive a power loss.
pub(crate) fn sync_directory_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory_of(path))?.sync_all() } else { Ok(()) }
}

/// Fills a new file, which appears at `path` only once it is whole and durable.
pub(crate) fn write_new<T>(path: &Path, fill: impl FnOnce(&File) -> Result<T>) -> Result<T> {
    let failed = |cause| Error::io(format_args!("write {}", path.display()), cause);
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("{} exists; choose a new name", path.display()),
        ));
    }
    let scratch = scratch_beside(path).map_err(failed)?;
    let filled = fill(scratch.as_file())?;
    scratch.as_file().sync_all().map_err(failed)?;
    scratch.persist_noclobber(path).map_err(|refused| failed(refused.error))?;
    sync_directory_of(path).map_err(failed).map(|()| filled)
}

fn replace_empty(path: &Path, settings: &Settings) -> Result<()> {
    let path = fs::canonicalize(path).map_err(cannot_create)?;
    let empty = File::options().read(true).write(true).open(&path).map_err(cannot_create)?;
    let gate = Gate::new(Box::new(FileBackend::new(empty)), settings.busy_timeout);
    gate.enter()?;
    let metadata = fs::metadata(&path).map_err(cannot_create)?;
    if metadata.len() > 0 {
        return Ok(());
    }
    let draft = FileDraft(scratch_beside(&path).map_err(cannot_create)?, path.clone());
    format_draft(&draft, settings)?;
    draft.0.as_file().set_permissions(metadata.permissions()).map_err(cannot_create)?;
    draft.0.persist(&path).map(drop).map_err(|failed| cannot_create(failed.error))
}
