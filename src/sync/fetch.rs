//! Reading a live catalog into a temporary file, on several threads.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Seek, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Remote;
use super::remote::{Answer, Refusal, member};
use crate::catalog::View;
use crate::error::{Error, Result};
use crate::interchange::{Import, ImportOptions};
use crate::model::name::folded;
use crate::model::{Database, Partition, Table, Text};

const THREADS: usize = 8;
const SEGMENTS: usize = 8;
const COLUMNS_PER_CALL: usize = 100;

/// What a pull or a push covers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SyncOptions {
    pub(super) database: Option<Text>,
    versions: bool,
    pub(super) statistics: bool,
}

impl SyncOptions {
    /// Every database, with its tables, partitions, partition indexes, functions and tags.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this database.
    pub fn database(self, name: &str) -> Self {
        Self { database: Some(folded(name).as_ref().into()), ..self }
    }

    /// Also pulls each table's archived versions, which takes a call for each table.
    pub fn versions(self, versions: bool) -> Self {
        Self { versions, ..self }
    }

    /// Also pulls column statistics, which takes a call for each table and for each partition.
    pub fn statistics(self, statistics: bool) -> Self {
        Self { statistics, ..self }
    }
}

/// A live catalog as it was read, in temporary files. Glue has no snapshots, so it spans the time of reading.
pub struct Fetched {
    pub(super) import: Import,
    pub(super) view: View,
    pub(super) options: SyncOptions,
    /// The operations that the service does not have or allow, each with a database.
    pub(super) unread: BTreeSet<(&'static str, Text)>,
    pub(super) notes: Vec<String>,
    pub(super) account: String,
}

impl Fetched {
    /// What was read, as a catalog of its own.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// What could not be read, and is therefore left as it is.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl std::fmt::Debug for Fetched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fetched").field("options", &self.options).finish_non_exhaustive()
    }
}

/// What more there is to ask about a table.
struct Listed {
    names: Value,
    database: Text,
    has_keys: bool,
    columns: Vec<Text>,
}

struct Fetch<'a> {
    remote: &'a Remote,
    options: &'a SyncOptions,
    pages: Mutex<File>,
    objects: AtomicU64,
    progress: &'a (dyn Fn(u64) + Sync),
    unread: Mutex<BTreeSet<(&'static str, Text)>>,
    /// The first refusal of each operation, and whether it holds for every database.
    refusals: Mutex<std::collections::BTreeMap<&'static str, (String, bool)>>,
    has_failed: AtomicBool,
}

fn with(mut request: Value, more: Value) -> Value {
    request
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.extend(more.as_object().cloned().unwrap_or_default()));
    request
}

fn temporary(cause: std::io::Error) -> Error {
    Error::io("use a temporary file", cause)
}

/// An object may be deleted between its listing and the next call.
fn unless_gone<T: Default>(outcome: Result<T, Refusal>) -> Result<T, Refusal> {
    outcome.or_else(
        |refusal| if refusal.code == "EntityNotFoundException" { Ok(T::default()) } else { Err(refusal) },
    )
}

impl Fetch<'_> {
    fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<Vec<R>, Refusal> + Sync,
    ) -> Result<Vec<R>> {
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Ok(Vec::new())));
        let work_through = || {
            while let Some(item) = items
                .get(next.fetch_add(1, Ordering::Relaxed))
                .filter(|_| !self.has_failed.load(Ordering::Relaxed))
            {
                let outcome = unless_gone(work(item));
                let mut results = results.lock();
                match (&mut *results, outcome) {
                    (Ok(all), Ok(some)) => all.extend(some),
                    (Ok(_), Err(refusal)) => *results = Err(refusal.error),
                    (Err(_), _) => {}
                }
                self.has_failed.fetch_or(results.is_err(), Ordering::Relaxed);
            }
        };
        std::thread::scope(|scope| {
            // Without more threads it is only slower.
            (1..THREADS.min(items.len()))
                .for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, work_through));
            work_through();
        });
        results.into_inner()
    }

    fn keep_text(&self, text: &str) -> Result<()> {
        if self.has_failed.load(Ordering::Relaxed) {
            return Err(Error::invalid("another call has failed"));
        }
        self.pages
            .lock()
            .write_all(&zstd::bulk::compress(text.as_bytes(), 1).map_err(temporary)?)
            .map_err(temporary)
    }

    /// Keeps a list, beside the names of its owner.
    fn keep(&self, names: &Value, page: &Answer, list: &str) -> Result<()> {
        let raw = page.get(list).map_or("[]", |raw| raw.get());
        let count = serde_json::from_str::<Option<Vec<&RawValue>>>(raw)
            .map_err(|_| self.remote.not_glue())?
            .unwrap_or_default()
            .len() as u64;
        (self.progress)(count + self.objects.fetch_add(count, Ordering::Relaxed));
        let names = names.to_string();
        let comma = if names == "{}" { "" } else { "," };
        if count == 0 {
            Ok(())
        } else {
            self.keep_text(&format!("{}{comma}\"{list}\":{raw}}}\n", &names[..names.len() - 1]))
        }
    }

    fn keep_all(&self, operation: &str, names: &Value, more: Value, list: &str) -> Result<(), Refusal> {
        self.remote.each_page(operation, with(names.clone(), more), |page| self.keep(names, page, list))
    }

    /// For what a role is often not allowed to read, and emulators often lack.
    fn optional(
        &self,
        operation: &'static str,
        database: &Text,
        read: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if !self.refusals.lock().get(operation).is_some_and(|(_, is_for_all)| *is_for_all) {
            let Err(refusal) = unless_gone(read()) else { return Ok(()) };
            let is_lacking = ["Unknown", "Unsupported", "NotImplemented", "NotSupported"]
                .iter()
                .any(|word| refusal.code.contains(word))
                || (refusal.code.is_empty() && matches!(refusal.status, Some(500 | 501)));
            if !is_lacking && !refusal.code.starts_with("AccessDenied") {
                return Err(refusal);
            }
            self.refusals.lock().entry(operation).or_insert((refusal.error.to_string(), is_lacking));
        }
        self.unread.lock().insert((operation, database.clone()));
        Ok(())
    }

    fn databases(&self) -> Result<Vec<Database>> {
        let mut databases = Vec::new();
        self.remote.each_page("GetDatabases", json!({"MaxResults": 100}), |page| {
            page.get("DatabaseList").ok_or_else(|| self.remote.not_glue())?;
            member(page, "DatabaseList").map(|some: Vec<Database>| databases.extend(some))
        })?;
        databases.retain(|database| {
            self.options.database.as_ref().is_none_or(|only| *only == *folded(&database.name))
        });
        // With all three lists, an import takes it for a whole catalog.
        self.keep_text(&json!({"DatabaseList": databases, "TableList": [], "Partitions": []}).to_string())
            .map(|()| databases)
    }

    fn database(&self, database: &Database, account: &str) -> Result<Vec<Listed>, Refusal> {
        let (name, mut listed) = (Text::from(&*folded(&database.name)), Vec::new());
        let names = json!({"DatabaseName": name});
        self.optional("GetTags", &name, || {
            let tags = self
                .remote
                .call("GetTags", json!({"ResourceArn": self.remote.database_arn(account, &name)}))?;
            let tags: serde_json::Map<_, _> = member(&tags, "Tags")?;
            Ok(if tags.is_empty() {
                Ok(())
            } else {
                self.keep_text(&json!({"DatabaseTags": {"DatabaseName": name, "Tags": tags}}).to_string())
            }?)
        })?;
        // A link would answer with its target's contents.
        if database.target_database.is_some() {
            return Ok(listed);
        }
        self.optional("GetUserDefinedFunctions", &name, || {
            self.keep_all(
                "GetUserDefinedFunctions",
                &names,
                json!({"Pattern": ".*", "MaxResults": 100}),
                "UserDefinedFunctions",
            )
        })?;
        self.remote.each_page("GetTables", with(names.clone(), json!({"MaxResults": 100})), |page| {
            listed.extend(
                member::<Vec<Table>>(page, "TableList")?
                    .iter()
                    .filter(|table| table.target_table.is_none())
                    .map(|table| Listed {
                        names: json!({"DatabaseName": name, "TableName": table.name}),
                        database: name.clone(),
                        has_keys: !table.keys().is_empty(),
                        columns: table
                            .columns()
                            .iter()
                            .filter(|_| self.options.statistics)
                            .map(|column| column.name.clone())
                            .collect(),
                    }),
            );
            self.keep(&names, page, "TableList")
        })?;
        Ok(listed)
    }

    /// `of` is empty for the table, or has a partition's values.
    fn statistics(&self, table: &Listed, operation: &'static str, of: Value) -> Result<(), Refusal> {
        let names = with(table.names.clone(), of);
        table.columns.chunks(COLUMNS_PER_CALL).try_for_each(|columns| {
            self.optional(operation, &table.database, || {
                self.keep_all(operation, &names, json!({"ColumnNames": columns}), "ColumnStatisticsList")
            })
        })
    }

    fn keep_partitions(&self, table: &Listed, page: &Answer) -> Result<()> {
        self.keep(&table.names, page, "Partitions")?;
        for partition in
            if self.options.statistics { member::<Vec<Partition>>(page, "Partitions")? } else { Vec::new() }
        {
            self.statistics(
                table,
                "GetColumnStatisticsForPartition",
                json!({"PartitionValues": partition.values}),
            )?;
        }
        Ok(())
    }

    /// Returns the segments that are still to be listed. One page is enough for most tables.
    fn table<'t>(&self, table: &'t Listed) -> Result<Vec<(&'t Listed, usize)>, Refusal> {
        if self.options.versions {
            self.keep_all("GetTableVersions", &table.names, json!({"MaxResults": 100}), "TableVersions")?;
        }
        self.statistics(table, "GetColumnStatisticsForTable", json!({}))?;
        if !table.has_keys {
            return Ok(Vec::new());
        }
        self.optional("GetPartitionIndexes", &table.database, || {
            self.keep_all("GetPartitionIndexes", &table.names, json!({}), "PartitionIndexDescriptorList")
        })?;
        let first =
            self.remote.call("GetPartitions", with(table.names.clone(), json!({"MaxResults": 1000})))?;
        if member::<String>(&first, "NextToken")?.is_empty() {
            return Ok(self.keep_partitions(table, &first).map(|()| Vec::new())?);
        }
        Ok((0..SEGMENTS).map(|segment| (table, segment)).collect())
    }

    fn segment(&self, (table, number): &(&Listed, usize)) -> Result<Vec<()>, Refusal> {
        let more =
            json!({"MaxResults": 1000, "Segment": {"SegmentNumber": number, "TotalSegments": SEGMENTS}});
        self.remote
            .each_page("GetPartitions", with(table.names.clone(), more), |page| {
                self.keep_partitions(table, page)
            })
            .map(|()| Vec::new())
    }
}

impl Remote {
    /// Reads the catalog. `progress` is told now and then how many objects have come.
    pub fn fetch(&self, options: SyncOptions, progress: impl Fn(u64) + Sync) -> Result<Fetched> {
        let (pages, (objects, unread, refusals, has_failed)) =
            (tempfile::tempfile().map_err(temporary)?.into(), Default::default());
        let fetch = Fetch {
            remote: self,
            options: &options,
            pages,
            objects,
            progress: &progress,
            unread,
            refusals,
            has_failed,
        };
        let databases = fetch.databases()?;
        let account = self
            .catalog_id
            .as_deref()
            .or_else(|| databases.first()?.catalog_id.as_deref())
            .unwrap_or_default()
            .to_owned();
        let tables = fetch.in_parallel(&databases, |database| fetch.database(database, &account))?;
        let segments = fetch.in_parallel(&Vec::from_iter(&tables), |table| fetch.table(table))?;
        fetch.in_parallel(&segments, |segment| fetch.segment(segment))?;

        let (mut pages, unread) = (fetch.pages.into_inner(), fetch.unread.into_inner());
        let notes = fetch
            .refusals
            .into_inner()
            .into_values()
            .map(|(why, _)| format!("{why}; what it lists is left as it is"))
            .collect();
        pages.rewind().map_err(temporary)?;
        let import =
            Import::new(ImportOptions::new().max_expansion(u64::MAX))?.read("Glue's answers", pages)?;
        Ok(Fetched { view: import.to_view()?, import, options, unread, notes, account })
    }
}
