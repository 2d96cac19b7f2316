//! Looking after a store as a whole: measuring, verifying and compacting it.

mod collect;
mod compact;
mod stats;
mod verify;

pub use self::compact::{CompactOptions, CompactReport, KeepHistory};
pub use self::stats::{Counts, StorageStats};
