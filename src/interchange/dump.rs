//! Writing a catalog as JSON.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::catalog::{Counts, View};
use crate::error::{Error, Result};
use crate::model::{Database, Table, Text, VersionId};

/// The layout of a dump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpFormat {
    /// One object with `DatabaseList`, `TableList`, `Partitions` and, if asked for, `TableVersions`.
    #[default]
    Json,
    /// One `{"Database": ...}`, `{"Table": ...}`, `{"Partition": ...}` or `{"TableVersion": ...}` a line.
    Ndjson,
}

/// What [`dump`] writes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DumpOptions {
    format: DumpFormat,
    database: Option<Text>,
    versions: bool,
}

impl DumpOptions {
    /// Every database, current table and partition, as [`DumpFormat::Json`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the layout.
    pub fn format(self, format: DumpFormat) -> Self {
        Self { format, ..self }
    }

    /// Only this database.
    pub fn database(self, name: impl Into<Text>) -> Self {
        Self { database: Some(name.into()), ..self }
    }

    /// Every version of each table too.
    pub fn versions(self, versions: bool) -> Self {
        Self { versions, ..self }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TableVersion {
    table: Table,
    version_id: Option<VersionId>,
}

/// Writes lists of objects, each object on a line of its own.
struct Lists<W: Write> {
    out: BufWriter<W>,
    format: DumpFormat,
    /// What one object of the open list is called. Empty before the first list.
    item: &'static str,
    items: u64,
}

fn write_failed(cause: io::Error) -> Error {
    Error::io("write the dump", cause)
}

impl<W: Write> Lists<W> {
    fn open(&mut self, list: &str, item: &'static str) -> Result<()> {
        let before = if self.item.is_empty() { "{" } else { "\n]," };
        (self.item, self.items) = (item, 0);
        match self.format {
            DumpFormat::Json => write!(self.out, "{before}\n\"{list}\": [").map_err(write_failed),
            DumpFormat::Ndjson => Ok(()),
        }
    }

    fn push(&mut self, object: &impl Serialize) -> Result<()> {
        self.items += 1;
        let written = match self.format {
            DumpFormat::Json => self
                .out
                .write_all(if self.items == 1 { b"\n" } else { b",\n" })
                .and_then(|()| Ok(serde_json::to_writer(&mut self.out, object)?)),
            DumpFormat::Ndjson => write!(self.out, "{{\"{}\":", self.item)
                .and_then(|()| Ok(serde_json::to_writer(&mut self.out, object)?))
                .and_then(|()| self.out.write_all(b"}\n")),
        };
        written.map_err(write_failed)
    }

    fn finish(mut self) -> io::Result<()> {
        if self.format == DumpFormat::Json {
            self.out.write_all(b"\n]\n}\n")?;
        }
        self.out.flush()
    }
}

fn each_database(
    view: &View,
    only: Option<&str>,
    mut visit: impl FnMut(Database) -> Result<()>,
) -> Result<()> {
    match only {
        Some(name) => visit(view.database(name)?),
        None => view.databases().try_for_each(|database| visit(database?)),
    }
}

fn each_table(
    view: &View,
    only: Option<&str>,
    mut visit: impl FnMut(&str, &str) -> Result<()>,
) -> Result<()> {
    each_database(view, only, |database| {
        view.table_names(&database.name)?.try_for_each(|table| visit(&database.name, &table?))
    })
}

/// Streams what `view` shows to `out`, and returns how many objects it wrote.
///
/// The same content gives the same bytes, and an import reads them back.
pub fn dump(view: &View, options: &DumpOptions, out: impl Write) -> Result<Counts> {
    let only = options.database.as_deref();
    // A missing database must fail before anything is written.
    only.map(|name| view.database(name)).transpose()?;
    let out = BufWriter::with_capacity(256 << 10, out);
    let mut lists = Lists { out, format: options.format, item: "", items: 0 };
    let mut counts = Counts::default();

    lists.open("DatabaseList", "Database")?;
    each_database(view, only, |database| lists.push(&database))?;
    counts.databases = lists.items;

    lists.open("TableList", "Table")?;
    each_database(view, only, |database| {
        view.tables(&database.name)?.try_for_each(|table| lists.push(&table?))
    })?;
    counts.tables = lists.items;

    lists.open("Partitions", "Partition")?;
    each_table(view, only, |database, table| {
        view.partitions(database, table).into_iter().try_for_each(|partition| lists.push(&partition?))
    })?;
    counts.partitions = lists.items;

    if options.versions {
        lists.open("TableVersions", "TableVersion")?;
        each_table(view, only, |database, table| {
            view.table_versions(database, table)?.try_for_each(|table| {
                let table = table?;
                lists.push(&TableVersion { version_id: table.version_id, table })
            })
        })?;
        counts.table_versions = lists.items;
    }
    lists.finish().map_err(write_failed)?;
    Ok(counts)
}
