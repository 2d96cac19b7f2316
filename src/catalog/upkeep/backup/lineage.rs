//! Keeping a destination to one line of one store's history.
//!
//! A store may add a generation only if it has passed through the state that the last one holds. So commit
//! numbers mean one thing in a destination, and deleting old generations never deletes another store's backup.

use super::manifest::Manifest;
use super::{Backup, Generation};
use crate::base::error::{Error, Result};
use crate::catalog::store::scratch_file;
use crate::engine::{Position, Reader};

impl Backup {
    pub(super) fn check_lineage(
        &self,
        reader: &Reader<'_>,
        last: &Generation,
        manifest: &Manifest,
    ) -> Result<()> {
        let refuse = |what: &str| {
            Err(Error::invalid(format!("{} holds {what}; back up to a new destination", self.destination)))
        };
        if manifest.store != 0 && manifest.store != reader.head().store {
            return refuse("another store");
        }
        let saved = manifest
            .position
            .unwrap_or_else(|| Position::in_format_1(last.latest_commit, last.time.as_micros()));
        let descends = match reader.descends_from(saved)? {
            Some(descends) => descends,
            // This reads a whole generation, but only once: the next one has a position that the store knows.
            None => {
                reader.shares_rows_with(&self.assemble(last, &scratch_file(None)?)?.engine().reader()?)?
            }
        };
        match (descends, manifest.store) {
            (true, _) => Ok(()),
            (false, 0) => refuse("another store, or changes that this one does not have"),
            (false, _) => refuse(&format!(
                "changes up to commit {} that this store does not have, as it is an older copy, was restored or lost them in a failover",
                last.latest_commit
            )),
        }
    }
}
