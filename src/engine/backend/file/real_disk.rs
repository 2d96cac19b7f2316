//! The real disk.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use redb::backends::FileBackend;

use super::disk::{Disk, Draft, Storage};
use super::open::{cannot_create, format_draft};
use super::{LockName, Locks, Settings};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::new_file::{NewFile, OWNER_ONLY, sync_directory_of};

pub(in crate::engine) struct FileDisk {
    /// Symbolic links in it are followed anew each time, as the next program to open the store will.
    path: PathBuf,
    /// The device and inode that the path first led to.
    identity: OnceLock<(u64, u64)>,
}

struct FileDraft(NewFile, PathBuf);

#[cfg(unix)]
fn identity_of(metadata: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn identity_of(_: &Metadata) -> (u64, u64) {
    (0, 0)
}

/// It asks for no times. Once they have been asked for, Linux journals the next write's, which slows its sync by a third.
#[cfg(target_os = "linux")]
fn identity_at(path: &Path) -> io::Result<(u64, u64)> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
    match statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
        Err(rustix::io::Errno::NOSYS) => fs::metadata(path).map(|found| identity_of(&found)),
        found => Ok(found.map(|found| (makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino))?),
    }
}

#[cfg(not(target_os = "linux"))]
fn identity_at(path: &Path) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|found| identity_of(&found))
}

/// A path to the same place that does not depend on the working directory, which may change or be removed.
pub(crate) fn anchored(path: &Path) -> io::Result<PathBuf> {
    let mut rest = path.components().filter(|part| *part != Component::CurDir).peekable();
    if rest.peek() != Some(&Component::ParentDir) {
        return std::path::absolute(path);
    }
    let mut anchored = std::env::current_dir()?;
    while rest.next_if_eq(&Component::ParentDir).is_some() {
        anchored.pop();
    }
    anchored.extend(rest);
    Ok(anchored)
}

impl FileDisk {
    /// Refuses what is not a file. An empty one, as `mktemp` leaves it, becomes a new store if that is allowed.
    pub(in crate::engine) fn at(path: &Path, settings: &Settings) -> Result<Self> {
        let path = anchored(path).map_err(|cause| Error::io("open the store", cause))?;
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

    fn handle(&self, write: bool) -> io::Result<FileBackend> {
        let file = File::options().read(true).write(write).open(&self.path)?;
        let identity = identity_of(&file.metadata()?);
        if *self.identity.get_or_init(|| identity) != identity {
            return Err(io::Error::other("another file has taken its place; open that one afresh"));
        }
        Ok(FileBackend::new(file))
    }
}

impl Disk for FileDisk {
    fn open(&self, write: bool) -> io::Result<Storage> {
        Ok(Arc::new(self.handle(write)?))
    }

    fn open_redb(&self, builder: &redb::Builder) -> Result<redb::Database, redb::Error> {
        Ok(builder.create_with_backend(self.handle(true)?)?)
    }

    fn check_name(&self) -> Result<()> {
        match identity_at(&self.path) {
            Ok(found) if self.identity.get() == Some(&found) => Ok(()),
            Ok(_) => Err(Error::replaced("was replaced by another")),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Err(Error::replaced("was removed or renamed"))
            }
            Err(cause) => Err(Error::io("find the store's file at its path", cause)),
        }
    }

    fn draft(&self) -> io::Result<Box<dyn Draft>> {
        Ok(Box::new(FileDraft(NewFile::beside(&self.path, OWNER_ONLY)?, self.path.clone())))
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
    fn open(&self) -> io::Result<Storage> {
        Ok(Arc::new(FileBackend::new(self.0.file.try_clone()?)))
    }

    fn publish(self: Box<Self>) -> io::Result<()> {
        self.0.publish(&self.1)
    }
}

fn replace_empty(path: &Path, settings: &Settings) -> Result<()> {
    let path = fs::canonicalize(path).map_err(cannot_create)?;
    let empty = File::options().read(true).write(true).open(&path).map_err(cannot_create)?;
    let locks = Arc::new(Locks::on(Arc::new(FileBackend::new(empty)), settings.busy_timeout));
    let _write_lock = locks.lock(LockName::Write)?;
    let metadata = fs::metadata(&path).map_err(cannot_create)?;
    if metadata.len() > 0 {
        return Ok(());
    }
    let draft = FileDraft(NewFile::beside(&path, OWNER_ONLY).map_err(cannot_create)?, path.clone());
    format_draft(&draft, settings)?;
    draft.0.file.set_permissions(metadata.permissions()).map_err(cannot_create)?;
    draft.0.replace(&path).map_err(cannot_create)
}
