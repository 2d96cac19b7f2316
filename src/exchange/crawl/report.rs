//! What a crawl says of itself.

use serde::Serialize;

use crate::model::Text;

/// How far a crawl has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Progress {
    /// The data files and metadata files that were listed.
    pub files_listed: u64,
    /// Those that had to be read. A table's metadata counts as one.
    pub files_read: u64,
}

/// What became of a table's definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum TableOutcome {
    /// It is new.
    Created,
    /// Its columns, format or counts changed.
    Updated,
    /// It is as it was.
    Unchanged,
}

/// A table that a crawl found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct CrawledTable {
    /// Its database.
    pub database_name: Text,
    /// Its name.
    pub name: Text,
    /// What became of it.
    pub outcome: TableOutcome,
    /// `parquet`, `orc`, `avro`, `json`, `csv`, `iceberg`, `delta` or `hudi`.
    pub format: String,
    /// Its location.
    pub location: String,
    /// How many data columns it has.
    pub columns: u64,
    /// How many partitions were found.
    pub partitions: u64,
    /// How many files it has, unless it is an Iceberg, Delta or Hudi table.
    pub files: Option<u64>,
    /// How many rows those have. It is an estimate if a text or Avro file is longer than its sample.
    pub records: Option<u64>,
}

/// What a crawl found and changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct CrawlReport {
    /// The tables that were found.
    pub tables: Vec<CrawledTable>,
    /// The tables whose data is gone, as `DATABASE.TABLE`.
    pub removed_tables: Vec<String>,
    /// How many partitions are new.
    pub partitions_added: u64,
    /// How many have new counts, columns or a new format.
    pub partitions_updated: u64,
    /// How many were removed because their data is gone.
    pub partitions_removed: u64,
    /// How many files were listed and read.
    #[serde(flatten)]
    pub progress: Progress,
    /// A sentence for each file that could not be read, each clash of types, and each thing that was left out.
    pub notes: Vec<String>,
}
