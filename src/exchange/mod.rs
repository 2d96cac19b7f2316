//! Ways in and out of a catalog: imports, dumps, snapshots, SQL, templates, pull and push.

#[cfg(feature = "cloudformation")]
pub mod cloudformation;
mod column_list;
#[cfg(feature = "crawl")]
pub mod crawl;
#[cfg(feature = "import")]
mod declared;
#[cfg(feature = "import")]
mod document;
mod duckdb;
mod dump;
mod expansion;
#[cfg(any(feature = "hive", feature = "sync"))]
pub(crate) mod hive;
#[cfg(feature = "import")]
mod import;
#[cfg(any(feature = "glue", feature = "cloudformation"))]
pub(crate) mod service_model;
mod snapshot;
pub mod sql;
mod sql_dump;
#[cfg(feature = "sync")]
pub mod sync;
#[cfg(feature = "terraform")]
mod terraform;
mod terraform_names;
mod terraform_writer;

pub use self::dump::{DumpFormat, DumpOptions, dump};
#[cfg(feature = "import")]
pub(crate) use self::import::read_text;
#[cfg(feature = "import")]
pub use self::import::{Changes, Import, ImportOptions, ImportReport};
pub use self::snapshot::Snapshot;
use crate::base::error::Error;

#[derive(Clone, Copy, Debug)]
struct Limits {
    max_object_bytes: usize,
    max_expansion: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_object_bytes: 64 << 20, max_expansion: 10_000 }
    }
}

/// Input that cannot be read is the caller's to fix, unlike a store that cannot.
pub(crate) fn unreadable(path: &std::path::Path, cause: &std::io::Error) -> Error {
    Error::invalid(format!("cannot read {}: {cause}", path.display()))
}
