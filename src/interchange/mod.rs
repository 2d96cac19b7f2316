//! Catalogs in and out: as the JSON that AWS's tools write, and as snapshots.

mod attachment;
mod duckdb;
mod dump;
mod expansion;
#[cfg(feature = "import")]
mod import;
mod snapshot;

pub use self::dump::{DumpFormat, DumpOptions, dump};
#[cfg(feature = "import")]
pub(crate) use self::import::read_text;
#[cfg(feature = "import")]
pub use self::import::{Changes, Import, ImportOptions, ImportReport};
pub use self::snapshot::Snapshot;
use crate::error::Error;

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
