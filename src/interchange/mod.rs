//! Catalogs in and out as the JSON that AWS's tools write.

mod attachment;
mod dump;
#[cfg(feature = "import")]
mod import;

pub use self::dump::{DumpFormat, DumpOptions, dump};
#[cfg(feature = "import")]
pub use self::import::{Changes, Import, ImportOptions, ImportReport};
