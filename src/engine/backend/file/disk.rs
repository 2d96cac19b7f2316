//! What a store needs of a disk, so that tests can put one beneath it that fails.

use std::io;
use std::sync::Arc;

use redb::StorageBackend;

use crate::base::error::Result;

pub(in crate::engine) type Storage = Arc<dyn StorageBackend>;

/// One name on a disk.
pub(in crate::engine) trait Disk: Send + Sync {
    /// A handle with locks of its own. The error is `NotFound` if no file has the name.
    fn open(&self, write: bool) -> io::Result<Storage>;
    /// redb on a handle of its own, with nothing in between.
    fn open_redb(&self, builder: &redb::Builder) -> Result<redb::Database, redb::Error>;

    /// The error is `Replaced` if the name no longer leads to the file that was first opened.
    fn check_name(&self) -> Result<()>;
    /// A new file that does not have the name yet.
    fn draft(&self) -> io::Result<Box<dyn Draft>>;
    /// Makes the name survive a power loss.
    fn sync_name(&self) -> io::Result<()>;
}

pub(in crate::engine) trait Draft {
    fn open(&self) -> io::Result<Storage>;
    /// Gives the file the name, unless that is taken.
    fn publish(self: Box<Self>) -> io::Result<()>;
}
