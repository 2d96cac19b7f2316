//! The version of the file format, and the way from format 1 to it.

use redb::TableDefinition;

use super::{Disk, guarded};
use crate::base::error::{Error, ErrorKind, Result};

/// The format that this release writes.
pub(crate) const FORMAT: u64 = 2;

pub(super) const FACTS: TableDefinition<&str, u64> = TableDefinition::new("gluestore");
pub(super) const FORMAT_KEY: &str = "format";
pub(super) const LOG_START_KEY: &str = "log";

pub(super) fn not_a_store() -> Error {
    Error::new(ErrorKind::NotAStore, "the file is not a gluestore store; it was left untouched")
}

/// Refuses a format that this release cannot read.
pub(crate) fn check_format(format: u64) -> Result<()> {
    match format {
        0 => Err(not_a_store()),
        1..=FORMAT => Ok(()),
        _ => Err(Error::new(
            ErrorKind::TooNew,
            format!(
                "the store has format {format}, and this release reads up to {FORMAT}; upgrade gluestore"
            ),
        )),
    }
}

/// Format 2 only adds to format 1, so no row is rewritten, and readers need no migration. The new number keeps out the
/// releases that know no log. The store gets its id with its first change.
///
/// redb takes its own locks here, which fail while such a release has the file open. It also checks every page, and
/// repairs what a crash left. A crash in between leaves either format.
pub(super) fn migrate(disk: &dyn Disk) -> Result<()> {
    guarded(|| {
        let mut builder = redb::Builder::new();
        let database = disk.open_redb(builder.set_cache_size(16 << 20).set_check_integrity_on_open(true))?;
        let mut transaction = database.begin_write()?;
        transaction.set_quick_repair(true);
        transaction.open_table(FACTS)?.insert(FORMAT_KEY, FORMAT)?;
        transaction.commit()?;
        Ok(database.close()?)
    })
}
