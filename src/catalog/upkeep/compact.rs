//! Pruning by a rule that the user gives, and reclaiming space.

use std::fs::File;
use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, Instant};

use super::collect::collect;
use crate::catalog::{Revision, keys};
use crate::engine::{Maintenance, scratch_beside, sync_directory_of};
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::store::Store;

/// How much history to keep. Labelled commits are kept besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeepHistory {
    /// This many of the latest commits. The very latest is always kept.
    Commits(u64),
    /// Every state that the store has had within this time.
    Age(Duration),
}

/// A number of commits such as `100`, or an age such as `30d`.
impl FromStr for KeepHistory {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(Revision::Commit(count @ 1..)) => Ok(Self::Commits(count)),
            Ok(Revision::Age(age)) => Ok(Self::Age(age)),
            _ => Err(Error::invalid(format!(
                "{} is not a number of commits from 1 up, or an age like 12h, 30d or 4w",
                Quoted(text)
            ))),
        }
    }
}

/// What compaction may discard. By default nothing: it only reclaims space.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CompactOptions {
    keep_history: Option<KeepHistory>,
    keep_versions: Option<u64>,
}

impl CompactOptions {
    /// Loses nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Prunes older commits, which can then no longer be read.
    pub fn keep_history(self, keep: KeepHistory) -> Self {
        Self { keep_history: Some(keep), ..self }
    }

    /// Deletes, as a commit, all but each table's newest `count` versions. The current one counts, and always stays.
    pub fn keep_versions(self, count: u64) -> Self {
        Self { keep_versions: Some(count.max(1)), ..self }
    }
}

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
    /// False if readers never paused long enough for the file to shrink. Its free space is still reused.
    pub shrunk: bool,
    /// The longest time that other writers were kept waiting.
    pub longest_pause: Duration,
    /// All such times together.
    pub total_pause: Duration,
}

impl Store {
    /// Prunes as `options` allow, removes what nothing can reach, packs the rest and shrinks the file.
    ///
    /// It works in short steps while other threads and processes use the store, and a crash at any
    /// point leaves the store whole. Only the last step makes this process's readers wait too.
    pub fn compact(&self, options: CompactOptions) -> Result<CompactReport> {
        let engine = self.engine();
        let mut maintenance = Maintenance::new(engine);
        let mut report = CompactReport { bytes_before: self.file_bytes()?, ..CompactReport::default() };
        let oldest_before = engine.reader()?.head().horizon;
        if let Some(count) = options.keep_versions {
            let began = Instant::now();
            report.versions_deleted = self.trim_versions(count)?;
            maintenance.paused_since(began);
        }
        if let Some(keep) = options.keep_history {
            maintenance.advance_horizon(self.oldest_to_keep(keep)?)?;
        }
        maintenance.erase_pruned()?;
        (report.rows_collected, report.blobs_collected) = collect(engine, &mut maintenance)?;
        maintenance.repack()?;
        report.shrunk = maintenance.shrink(engine.settings().busy_timeout)?;

        let head = *engine.reader()?.head();
        Ok(CompactReport {
            bytes_after: self.file_bytes()?,
            commits_pruned: head.horizon.saturating_sub(oldest_before.max(1)),
            oldest_commit: head.horizon,
            latest_commit: head.commit,
            longest_pause: maintenance.pauses.longest,
            total_pause: maintenance.pauses.total,
            ..report
        })
    }

    /// Writes a compacted copy to a new file, and leaves this store and its writers alone.
    pub fn compact_into(&self, path: impl AsRef<Path>, options: CompactOptions) -> Result<CompactReport> {
        let path = path.as_ref();
        let failed = |cause| Error::io(format_args!("write {}", path.display()), cause);
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} exists; give the copy a new name", path.display()),
            ));
        }
        let scratch = scratch_beside(path).map_err(failed)?;
        let report = self.compact_copy(scratch.as_file(), options)?;
        scratch.as_file().sync_all().map_err(failed)?;
        scratch.persist_noclobber(path).map_err(|refused| failed(refused.error))?;
        sync_directory_of(path).map_err(failed)?;
        Ok(report)
    }

    /// Reports what [`Store::compact`] would do, by doing it to a temporary copy.
    pub fn compact_dry_run(&self, options: CompactOptions) -> Result<CompactReport> {
        self.compact_copy(&self.scratch_file()?, options)
    }

    fn compact_copy(&self, file: &File, options: CompactOptions) -> Result<CompactReport> {
        let failed = |cause| Error::io("use a temporary file", cause);
        let bytes_before = self.file_bytes()?;
        let report = self.copy_into(file.try_clone().map_err(failed)?)?.compact(options)?;
        let bytes_after = Some(file.metadata().map_err(failed)?.len());
        Ok(CompactReport {
            bytes_before,
            bytes_after,
            longest_pause: Duration::ZERO,
            total_pause: Duration::ZERO,
            ..report
        })
    }

    fn oldest_to_keep(&self, keep: KeepHistory) -> Result<u64> {
        match keep {
            KeepHistory::Commits(count) => {
                Ok((self.engine().reader()?.head().commit + 1).saturating_sub(count))
            }
            KeepHistory::Age(age) => match self.resolve(Revision::Age(age)) {
                Err(already_pruned) if already_pruned.kind() == ErrorKind::Expired => Ok(0),
                commit => commit,
            },
        }
    }

    /// One commit for each catalog that has versions to lose.
    fn trim_versions(&self, keep: u64) -> Result<u64> {
        let mut deleted = 0;
        for catalog in self.catalogs()? {
            let view = catalog.view()?;
            // Found before the write begins, so that writers wait only for the deletes.
            let mut crowded = Vec::new();
            for database in view.databases() {
                let tables = view.list_tables(&database?.name, "", |reader, database, name, head| {
                    let mut versions = reader.prefix(&keys::owned(keys::VERSION, head.id))?;
                    for _ in 0..keep.min(head.version.0 + 1) {
                        versions.advance()?;
                    }
                    Ok(versions.row().map(|_| (database.name.clone(), name)))
                })?;
                for table in tables {
                    crowded.extend(table?);
                }
            }
            let trimmed = catalog.write(|tx| {
                tx.set_message(format!("keep {keep} versions of each table"));
                crowded
                    .iter()
                    .map(|(database, table)| tx.trim_versions(database, table, keep))
                    .sum::<Result<u64>>()
            })?;
            deleted += trimmed.into_value();
        }
        Ok(deleted)
    }
}
