//! Incremental backups of a live store, history included, in a folder or in S3.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! use gluestore::backup::Backup;
//! use gluestore::{Store, model::Database};
//!
//! let store = Store::in_memory()?;
//! store.catalog().write(|tx| tx.create_database(Database::new("lake")))?;
//! let backup = Backup::in_folder(folder.path().join("backup"));
//! backup.save(&store)?;
//!
//! let path = folder.path().join("restored.gluestore");
//! backup.restore(&path, None)?;
//! assert!(Store::open(&path)?.catalog().view()?.database("lake").is_ok());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod folder;
mod manifest;
mod prune;
mod restore;
#[cfg(feature = "s3")]
mod s3;
mod save;

use std::fmt;
use std::io;

pub use self::save::Saved;
use crate::error::{Error, Result};
use crate::model::Timestamp;

/// Named objects that appear whole or not at all. A name is a folder, a slash and a file's name.
trait Objects: Send + Sync {
    /// Durable on return. The error is `AlreadyExists` if the name is taken.
    fn create(&self, name: &str, bytes: Vec<u8>) -> io::Result<()>;
    fn get(&self, name: &str) -> io::Result<Vec<u8>>;
    /// The files' names in a folder, in any order.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn delete(&self, name: &str) -> io::Result<()>;
}

/// A place that holds the backups of one store.
///
/// Each [save](Backup::save) adds a generation, which shares what is unchanged with the one before.
pub struct Backup {
    objects: Box<dyn Objects>,
    place: String,
}

/// One saved state of a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Generation {
    /// Counted from 1.
    pub number: u64,
    /// The start of the unbroken history that it holds. It has earlier labelled commits too.
    pub oldest_commit: u64,
    /// Its latest commit.
    pub latest_commit: u64,
    /// The time of that commit.
    pub time: Timestamp,
}

impl Backup {
    fn failed(&self, action: &str, name: &str, cause: io::Error) -> Error {
        Error::io(format_args!("{action} {}/{name}", self.place), cause)
    }

    /// What the backup holds, oldest first.
    pub fn generations(&self) -> Result<Vec<Generation>> {
        let names = self
            .objects
            .list(manifest::FOLDER)
            .map_err(|cause| self.failed("list", manifest::FOLDER, cause))?;
        let mut generations: Vec<_> = names.iter().filter_map(|name| Generation::named(name)).collect();
        generations.sort_unstable();
        Ok(generations)
    }
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Backup").field(&self.place).finish()
    }
}
