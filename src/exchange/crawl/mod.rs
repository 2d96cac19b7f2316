//! Finding tables and partitions in folders of data files, on a disk or in S3.
//!
//! [`Crawl::read`] lists and reads, and holds no lock. [`Findings::apply`] then stores the result as one commit.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let lake = folder.path().join("lake");
//! # std::fs::create_dir_all(lake.join("orders/dt=2026-08-01"))?;
//! # std::fs::write(lake.join("orders/dt=2026-08-01/part-0.csv"), "id,total\n1,9.50\n")?;
//! use gluestore::crawl::Crawl;
//!
//! let catalog = gluestore::Store::in_memory()?.catalog();
//! let report = Crawl::new(lake.to_string_lossy(), "shop").read(&catalog.view()?)?.apply(&catalog)?.into_value();
//! assert_eq!((report.tables[0].name.as_str(), report.partitions_added), ("orders", 1));
//! assert_eq!(catalog.view()?.table("shop", "orders")?.columns()[1].data_type.as_deref(), Some("double"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache;
mod data;
mod definition;
mod exclusions;
mod formats;
mod found;
mod grouping;
mod layout;
mod removals;
mod repair;
mod report;
mod revise;
mod scan;
mod source;
mod store;
mod table_formats;
mod types;
mod walk;

use std::fmt;
use std::sync::Arc;

pub use self::data::Data;
pub(crate) use self::formats::{Classifier, CsvClassifier, JsonClassifier};
pub(crate) use self::repair::Repair;
pub use self::report::{CrawlReport, CrawledTable, Progress, TableOutcome};
pub(crate) use self::revise::Changes;
use self::scan::Scan;
pub(crate) use self::store::Role;
use crate::base::error::Result;
use crate::catalog::{Catalog, Committed, Transaction, View};
use crate::model::{TableFormat, Text};
use crate::services::access::guard::Guard;

const MAX_NOTES: usize = 1000;

/// One location of a crawl.
#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    pub(crate) location: String,
    pub(crate) database: Text,
    /// The one table that all of it is.
    pub(crate) table: Option<Text>,
    /// Whether that table is to be updated whoever made it.
    pub(crate) owns_table: bool,
    pub(crate) exclusions: Vec<String>,
    /// The only format of tables that is sought, and how deep.
    pub(crate) only: Option<TableFormat>,
    pub(crate) max_depth: Option<usize>,
    /// How many files of each folder are read.
    pub(crate) sample_size: Option<usize>,
}

/// What becomes of a table or a partition whose data is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum OnMissing {
    #[default]
    Keep,
    Deprecate,
    Delete,
}

type OnProgress = dyn Fn(Progress) -> Result<()> + Send + Sync;

/// A crawl's settings. The [module](self) has an example.
#[derive(Clone, Default)]
#[must_use]
pub struct Crawl {
    pub(crate) targets: Vec<Target>,
    pub(crate) data: Data,
    /// What marks the tables that it makes.
    pub(crate) name: String,
    pub(crate) table_prefix: String,
    pub(crate) classifiers: Vec<Classifier>,
    /// By default it follows from `on_missing`.
    pub(crate) changes: Option<Changes>,
    pub(crate) on_missing: OnMissing,
    pub(crate) has_new_folders_only: bool,
    /// Which part of their locations the tables are, counting the bucket as the first.
    pub(crate) table_level: Option<usize>,
    pub(crate) combines_schemas: bool,
    pub(crate) message: Option<String>,
    pub(crate) on_progress: Option<Arc<OnProgress>>,
}

impl Crawl {
    /// A crawl of a folder, a file or `s3://bucket/prefix` into a database, which is created if need be.
    pub fn new(location: impl Into<String>, database: impl Into<Text>) -> Self {
        let target = Target { location: location.into(), database: database.into(), ..Target::default() };
        Self {
            targets: vec![target],
            data: Data::anywhere(),
            name: "gluestore".to_owned(),
            ..Self::default()
        }
    }

    /// Makes all of the location one table, with this name.
    pub fn table(mut self, name: impl Into<Text>) -> Self {
        self.targets[0].table = Some(name.into());
        self
    }

    /// Passes over the files and folders that match a glob. One with a slash is for the path below the location,
    /// and one without for a name at any depth. `*` stays within a name, and `**` does not.
    pub fn exclude(mut self, pattern: impl AsRef<str>) -> Self {
        let pattern = pattern.as_ref().trim_end_matches('/');
        let anchored = pattern.strip_prefix("./").or(pattern.strip_prefix('/'));
        let pattern = match anchored.or(pattern.contains('/').then_some(pattern)) {
            Some(path) => path.to_owned(),
            None => format!("**/{pattern}"),
        };
        self.targets[0].exclusions.extend([format!("{pattern}/**"), pattern]);
        self
    }

    /// Also deletes the partitions whose files are gone, and the tables and columns that a crawl made and whose files are gone.
    pub fn prune(self, prunes: bool) -> Self {
        Self { on_missing: if prunes { OnMissing::Delete } else { OnMissing::Keep }, ..self }
    }

    /// What may be read, and the settings for S3. By default it is [anywhere](Data::anywhere), with no settings.
    pub fn data(self, data: Data) -> Self {
        Self { data, ..self }
    }

    /// The commit's message. By default it names the location.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Is called often, from any thread. An error stops the crawl.
    pub fn on_progress(self, report: impl Fn(Progress) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    fn changes(&self) -> Changes {
        self.changes.unwrap_or(if self.on_missing == OnMissing::Delete {
            Changes::All
        } else {
            Changes::AddAndWiden
        })
    }

    /// Lists the location, and reads the folders that have changed since the last crawl that `view` knows of.
    /// It blocks, so async code calls it on a blocking thread.
    pub fn read(&self, view: &View) -> Result<Findings> {
        self.read_as(view, None)
    }

    pub(crate) fn read_as(&self, view: &View, guard: Option<&Guard>) -> Result<Findings> {
        let tally = walk::Tally::new(view.catalog().interrupt());
        let scans = self.targets.iter().map(|target| Scan::run(self, target, (view, guard), &tally));
        Ok(Findings { scans: scans.collect::<Result<_>>()?, progress: tally.progress(), crawl: self.clone() })
    }
}

impl fmt::Debug for Crawl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawl").field("targets", &self.targets).finish_non_exhaustive()
    }
}

/// The tables and partitions that a crawl found, which are not stored yet.
#[must_use]
pub struct Findings {
    crawl: Crawl,
    scans: Vec<Scan>,
    progress: Progress,
}

impl Findings {
    /// Stores them as one commit, or none if nothing is new.
    pub fn apply(&self, catalog: &Catalog) -> Result<Committed<CrawlReport>> {
        catalog.write_if_changing(|tx| self.store(tx, None))
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &crate::model::Table> {
        self.scans.iter().flat_map(|scan| &scan.tables).map(|found| &found.definition)
    }

    pub(crate) fn store(&self, tx: &mut Transaction, role: Option<Role<'_>>) -> Result<CrawlReport> {
        let locations =
            Vec::from_iter(self.scans.iter().map(|scan| source::joined(&scan.url, &scan.root_path)));
        tx.set_message(
            self.crawl.message.clone().unwrap_or_else(|| format!("crawl {}", locations.join(", "))),
        );
        let mut report = CrawlReport { progress: self.progress, ..CrawlReport::default() };
        for scan in &self.scans {
            store::Writer { crawl: &self.crawl, scan, role, report: &mut report }.store(tx)?;
            report.notes.extend(scan.notes.iter().cloned());
        }
        if report.notes.len() > MAX_NOTES {
            let others = report.notes.drain(MAX_NOTES..).count();
            report.notes.push(format!("there are {others} more notes like these"));
        }
        Ok(report)
    }
}

impl fmt::Debug for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Findings").field("progress", &self.progress).finish_non_exhaustive()
    }
}
