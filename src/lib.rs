//! An embedded, crash-safe, versioned store for AWS Glue Data Catalog metadata.
//!
//! A [`Store`] is one file. It holds a [`Catalog`] for each account and region. A [`Transaction`]
//! changes any number of objects as one numbered commit, and a [`View`] reads any commit.
//!
//! ```
//! use gluestore::Store;
//! use gluestore::model::{Column, Database, Partition, Table};
//!
//! let catalog = Store::in_memory()?.catalog();
//! let commit = catalog.write(|tx| {
//!     tx.create_database(Database::new("lake"))?;
//!     tx.create_table("lake", Table::new("events").partition_keys([Column::new("dt", "date")]))?;
//!     tx.add_partitions("lake", "events", ["2026-07-31", "2026-08-01"].map(|dt| Partition::new([dt])))
//! })?;
//!
//! for partition in catalog.view()?.partitions("lake", "events").filter("dt >= '2026-08-01'")? {
//!     assert_eq!(partition?.values, ["2026-08-01"]);
//! }
//! assert!(catalog.view_at(commit.number() - 1)?.table("lake", "events").is_err());
//! # Ok::<(), gluestore::Error>(())
//! ```
//!
//! Glue's objects are in [`model`]. Each other module is one capability.
//!
//! # Features
//!
//! The default features build the programs. With `default-features = false` the crate is a small
//! synchronous library, and these add to it:
//!
//! | Feature | Adds |
//! |---|---|
//! | `import` | `interchange::Import`, which reads exports and DDL |
//! | `glue` | `glue::Glue`: the JSON 1.1 protocol as a synchronous function |
//! | `aws-sdk` | `glue`, and `Glue::sdk_http_client` for the AWS Rust SDK |
//! | `server` | `glue`, and `server::Server`: an axum router |
//! | `ui` | `server`, with its pages at `/ui` |
//! | `hive` | `glue` and `iceberg`, and `Glue::call_hive`: the Hive Metastore's protocol |
//! | `runs` | `glue`, with jobs, crawlers and workflows |
//! | `iceberg` | Iceberg metadata and, with `server`, its REST catalog |
//! | `registry` | The Schema Registry |
//! | `key-file` | `KeyFile`, for connection passwords |
//! | `cloudformation` | `import` with templates, and `cloudformation::Deployment` |
//! | `terraform` | `import` with Terraform's configurations, plans and states |
//! | `crawl` | `crawl::Crawl`, which finds tables in data files, and `MSCK REPAIR TABLE` |
//! | `tls` | `server`, with HTTPS |
//! | `postgres` (default) | Stores in PostgreSQL |
//! | `s3` (default) | Backups, warehouses and crawls in S3 |
//! | `sync` (default) | `import`, and `sync::Remote`: a live Glue catalog |
//! | `cli` (default) | All but `aws-sdk`, `postgres`, `s3` and `sync`, and the three programs |

#![forbid(unsafe_code)]
#![warn(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::print_stdout, clippy::print_stderr)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(test, allow(clippy::unwrap_used, clippy::print_stdout))]
// The lower layers have no features, so a smaller build leaves some of their code unused.
#![cfg_attr(
    not(all(feature = "cli", feature = "postgres", feature = "s3", feature = "sync")),
    allow(dead_code, unused_imports)
)]

// The layers, from the bottom up. Each uses only those before it.
mod base;

pub mod model;

mod language;

mod engine;

mod catalog;

mod services;

mod exchange;

#[cfg(feature = "glue")]
mod protocol;

#[cfg(feature = "server")]
pub mod server;

#[cfg(all(test, feature = "cli"))]
mod tests;

pub use crate::base::error::{Error, ErrorKind, ObjectKind, Result};
pub use crate::base::interrupt::Interrupt;
pub use crate::base::new_file::replace_file;
pub use crate::catalog::upkeep::backup;
pub use crate::catalog::{
    Action, BranchInfo, Catalog, CommitInfo, Committed, CompactReport, Counts, Event, Explanation,
    Fingerprint, Keep, KeyProvider, Listing, Log, OpenOptions, PartitionIter, PartitionRow, Partitions,
    Rejected, Retention, Revision, SalvageReport, Search, StatisticsOf, StorageStats, Store, Transaction,
    UpdateOptions, View, history, kinds,
};
pub use crate::engine::CommitId;
#[cfg(feature = "cloudformation")]
pub use crate::exchange::cloudformation;
#[cfg(feature = "crawl")]
pub use crate::exchange::crawl;
pub use crate::exchange::sql;
#[cfg(feature = "sync")]
pub use crate::exchange::sync;
pub use crate::model::clock::Clock;
pub use crate::model::timeline::Gap;
#[cfg(feature = "glue")]
pub use crate::protocol::glue;
#[cfg(feature = "iceberg")]
pub use crate::services::iceberg;
#[cfg(feature = "key-file")]
pub use crate::services::key_file::KeyFile;
#[cfg(feature = "registry")]
pub use crate::services::registry;
#[cfg(feature = "runs")]
pub use crate::services::runs;
pub use crate::services::{access, governance};

/// Catalogs in and out: as the JSON that AWS's tools write, as DDL, and as snapshots.
pub mod interchange {
    #[cfg(feature = "import")]
    pub use crate::exchange::{Changes, Import, ImportOptions, ImportReport};
    pub use crate::exchange::{DumpFormat, DumpOptions, Snapshot, dump};
}

/// Runs the Rust examples of the manual.
#[cfg(all(doctest, feature = "glue"))]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/library.md"), include_str!("../docs/snapshots.md"))]
struct Manual;
