//! Looking after a store as a whole: measuring, verifying, pruning and compacting it.

mod collect;
mod compact;
mod keeper;
mod retention;
mod retire;
mod salvage;
mod stats;
mod trim;
mod verify;

pub use self::compact::CompactReport;
pub(crate) use self::keeper::Keeper;
pub use self::retention::{Keep, Retention};
pub use self::salvage::SalvageReport;
pub use self::stats::{Counts, StorageStats};
