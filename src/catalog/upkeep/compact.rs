//! Giving space back to the file system.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::Retention;
use super::collect::collect;
use crate::base::error::{Error, Result};
use crate::base::new_file::write_new;
use crate::catalog::Store;
use crate::catalog::store::{scratch_file, write_new_store};
use crate::engine::{Identity, Maintenance};

/// What a compaction did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompactReport {
    /// The size of the file before, if there is one.
    pub bytes_before: Option<u64>,
    /// The size of the resulting file.
    pub bytes_after: Option<u64>,
    /// Commits that fell out of the unbroken history.
    pub commits_pruned: u64,
    /// Every commit from this one on can still be read.
    pub oldest_commit: u64,
    /// The latest commit.
    pub latest_commit: u64,
    /// Table versions deleted.
    pub versions_deleted: u64,
    /// Rows and index entries of deleted objects that no commit could reach any more.
    pub rows_collected: u64,
    /// Column lists, formats and partition shapes that nothing referred to any more.
    pub blobs_collected: u64,
    /// False if a backup or a check kept the pages from being moved. Its free space is still reused.
    pub shrunk: bool,
    /// The longest time that other writers were kept waiting.
    pub longest_pause: Duration,
    /// All such times together.
    pub total_pause: Duration,
}

impl Store {
    /// Prunes as `rule` allows, removes what nothing can reach, packs the rest and shrinks the file.
    ///
    /// It works in short steps while other threads and processes use the store, and a crash at any
    /// point leaves the store whole. Readers never wait.
    /// The rule that the store [holds](Store::retention) plays no part unless it is passed.
    pub fn compact(&self, rule: Retention) -> Result<CompactReport> {
        let engine = self.engine();
        let mut maintenance = Maintenance::new(engine);
        let mut report = CompactReport { bytes_before: self.file_bytes()?, ..CompactReport::default() };
        (report.versions_deleted, _) = self.prune_by_rule(rule, &mut maintenance)?;
        maintenance.erase_pruned()?;
        (report.rows_collected, report.blobs_collected) = collect(engine, &mut maintenance)?;
        maintenance.repack()?;
        report.shrunk = maintenance.shrink(engine.settings().busy_timeout)?;

        let head = *engine.reader()?.head();
        Ok(CompactReport {
            bytes_after: self.file_bytes()?,
            commits_pruned: maintenance.commits_pruned,
            oldest_commit: head.horizon,
            latest_commit: head.commit,
            longest_pause: maintenance.pauses.longest,
            total_pause: maintenance.pauses.total,
            ..report
        })
    }

    /// Writes a compacted copy to a new file or to a URL, and leaves this store and its writers alone.
    pub fn compact_into(&self, path: impl AsRef<Path>, rule: Retention) -> Result<CompactReport> {
        write_new_store(path.as_ref(), |file| self.compact_copy(file, rule))
    }

    /// Writes a copy, history and all, to a new file or to a URL. It appears only once it is whole.
    pub fn copy_to(&self, path: impl AsRef<Path>) -> Result<()> {
        if Self::is_url(&path) {
            let copy = Self::options().retention_interval(None).awaiting_copy().open(&path)?;
            let copied = copy.engine().copy_from(self.engine(), Identity::Same).and(copy.close());
            return copied.map_err(|error| error.within(Self::display(&path)));
        }
        write_new(path.as_ref(), |file| self.copy_into(file, Identity::Same)?.close())
    }

    /// Reports what [`Store::compact`] would do, by doing it to a temporary copy.
    pub fn compact_dry_run(&self, rule: Retention) -> Result<CompactReport> {
        self.compact_copy(&scratch_file(self.path())?, rule)
    }

    fn compact_copy(&self, file: &File, rule: Retention) -> Result<CompactReport> {
        let failed = |cause| Error::io("use a temporary file", cause);
        let bytes_before = self.file_bytes()?;
        let copy = self.copy_into(file, Identity::Same)?;
        let report = copy.compact(rule)?;
        copy.close()?;
        let bytes_after = Some(file.metadata().map_err(failed)?.len());
        Ok(CompactReport {
            bytes_before,
            bytes_after,
            longest_pause: Duration::ZERO,
            total_pause: Duration::ZERO,
            ..report
        })
    }
}
