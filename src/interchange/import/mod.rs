//! Import, in two steps. Reading [stages](staging) every object in a temporary file, so the input
//! may come in any order and be of any size. [Applying](apply) then is one short transaction.

mod apply;
mod attachments;
mod json;
mod listings;
mod outline;
mod preview;
mod report;
mod snapshot;
mod source;
mod staging;
mod walk;

use std::fmt;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use self::json::JsonStream;
use self::listings::Listings;
use self::report::Notes;
pub use self::report::{Changes, ImportReport};
use self::staging::Staging;
use self::walk::Walk;
use super::snapshot::{MARK_LEN, is_snapshot};
use super::{Limits, Snapshot, unreadable};
use crate::catalog::{Catalog, Committed, Transaction};
use crate::error::{Error, Result};
use crate::model::Text;

/// Settings for an [`Import`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    database: Option<Text>,
    table: Option<Text>,
    prune: bool,
    message: Option<String>,
    limits: Limits,
}

impl ImportOptions {
    /// Adds and updates, and deletes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The database of the objects that name none.
    pub fn database(self, name: impl Into<Text>) -> Self {
        Self { database: Some(name.into()), ..self }
    }

    /// The table of the objects that name none.
    pub fn table(self, name: impl Into<Text>) -> Self {
        Self { table: Some(name.into()), ..self }
    }

    /// Deletes what is missing from a whole listing of a database's tables or a table's partitions.
    pub fn prune(self, prune: bool) -> Self {
        Self { prune, ..self }
    }

    /// The commit's message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// The most JSON that one database, table or partition may take. 64 MiB by default.
    pub fn max_object_bytes(self, bytes: usize) -> Self {
        Self { limits: Limits { max_object_bytes: bytes.max(1), ..self.limits }, ..self }
    }

    /// How many times its own size a compressed input may expand to. 10,000 by default.
    pub fn max_expansion(self, times: u64) -> Self {
        Self { limits: Limits { max_expansion: times, ..self.limits }, ..self }
    }
}

/// Exported catalogs that have been read, to be stored as one commit.
///
/// The kind of each input is told from its content.
///
/// ```
/// use gluestore::interchange::{Import, ImportOptions};
///
/// let json = r#"{"TableList": [{"Name": "events", "DatabaseName": "lake"}]}"#;
/// let import = Import::new(ImportOptions::new())?.read("tables.json", json.as_bytes())?;
///
/// let catalog = gluestore::Store::in_memory()?.catalog();
/// assert_eq!(import.apply(&catalog)?.into_value().tables.created, 1);
/// assert!(!import.apply(&catalog)?.changed());
/// # Ok::<(), gluestore::Error>(())
/// ```
#[must_use]
pub struct Import {
    options: ImportOptions,
    staging: Staging,
    /// A snapshot that is the only input, with its name. An empty catalog takes it without staging.
    sole_snapshot: Option<(String, Snapshot)>,
    listings: Listings,
    notes: Notes,
    progress: Box<dyn Fn(u64) + Send + Sync>,
}

impl Import {
    /// An import that has read nothing yet.
    pub fn new(options: ImportOptions) -> Result<Self> {
        let (listings, notes) = Default::default();
        Ok(Self {
            options,
            staging: Staging::new()?,
            sole_snapshot: None,
            listings,
            notes,
            progress: Box::new(drop),
        })
    }

    /// Tells `progress` now and then how many objects have been read.
    pub fn on_progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Reads a file, or the JSON files in a folder and below it.
    pub fn read_path(mut self, path: impl AsRef<Path>) -> Result<Self> {
        for path in source::files_at(path.as_ref(), &mut self.notes)? {
            let file = File::open(&path).map_err(|cause| unreadable(&path, &cause))?;
            self = self.read(&path.display().to_string(), file)?;
        }
        Ok(self)
    }

    /// Reads a stream. Errors and notes call it `name`.
    pub fn read(mut self, name: &str, mut input: impl Read) -> Result<Self> {
        let (limits, failed) = (self.options.limits, |cause| unreadable(Path::new(name), &cause));
        if let Some((name, snapshot)) = self.sole_snapshot.take() {
            self.stage_snapshot(&name, &snapshot)?;
        }
        let start = source::start_of(&mut input, MARK_LEN as u64).map_err(failed)?;
        let (is_snapshot, input) = (is_snapshot(&start), Cursor::new(start).chain(input));
        if is_snapshot {
            let snapshot = Snapshot::read_within(input, limits).map_err(|error| error.within(name))?;
            if self.staging.is_empty() {
                self.sole_snapshot = Some((name.to_owned(), snapshot));
            } else {
                self.stage_snapshot(name, &snapshot)?;
            }
            return Ok(self);
        }
        let text = source::decoded(input, limits.max_expansion).map_err(failed)?;
        let mut json = JsonStream::new(name, text, limits.max_object_bytes);
        self.listings.start_input();
        let found = self.staging.stage(name, &self.progress, |stager| {
            Walk::new(&self.options, stager, &mut self.listings, &mut self.notes).input(&mut json)
        })?;
        if !found {
            return Err(Error::invalid(format!(
                "{name}:1:1: there is no database, table or partition in it; \
                 import reads JSON such as the output of `aws glue get-tables`"
            )));
        }
        Ok(self)
    }

    /// Stores what was read as one commit, or as none if the catalog already has it all.
    pub fn apply(&self, catalog: &Catalog) -> Result<Committed<ImportReport>> {
        let commit = |store: &dyn Fn(&mut Transaction) -> Result<ImportReport>| {
            catalog.write(|tx| {
                tx.set_message(self.options.message.clone().unwrap_or_else(|| "import".to_owned()));
                store(tx)
            })
        };
        let Some((name, snapshot)) = &self.sole_snapshot else { return commit(&|tx| apply::apply(self, tx)) };
        let staged = || {
            let mut import = Self::new(self.options.clone())?;
            import.stage_snapshot(name, snapshot).map(|()| import)
        };
        if !catalog.view()?.is_empty()? {
            return staged()?.apply(catalog);
        }
        commit(&|tx| {
            if tx.is_empty()? {
                snapshot::load(snapshot, tx).map_err(|error| error.within(name))
            } else {
                apply::apply(&staged()?, tx)
            }
        })
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("options", &self.options).finish_non_exhaustive()
    }
}
