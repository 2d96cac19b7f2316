//! Reading a live catalog into a temporary file, on several threads.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Seek, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::hidden::Presence;
use super::remote::{Answer, Refusal, THROTTLED_TRIES, asks_for_retry, member, pause};
use super::{Remote, SyncOptions};
use crate::base::error::{Error, Result};
use crate::catalog::View;
use crate::catalog::history::merge::Name;
use crate::exchange::{Import, ImportOptions};
use crate::model::name::folded;
use crate::model::{Database, Partition, Table, Text};

const THREADS: usize = 8;
const SEGMENTS: usize = 8;
const COLUMNS_PER_CALL: usize = 100;

/// A table, a partition's values or none, and a folded column name.
pub(super) type StatisticsName = (Name, Vec<Text>, Text);

/// A live catalog as it was read, in temporary files. Glue has no snapshots, so it spans the time of reading.
pub struct Fetched {
    pub(super) remote: Remote,
    pub(super) view: View,
    pub(super) options: SyncOptions,
    /// The operations that the service does not have or allow, each with a database.
    pub(super) unread: BTreeSet<(&'static str, Text)>,
    pub(super) notes: Vec<String>,
    /// The statistics that Glue failed to give, and did not say are absent.
    pub(super) unread_statistics: BTreeSet<StatisticsName>,
    /// Every database as it was listed, in the options' scope or not.
    pub(super) databases: BTreeMap<Text, Database>,
    /// It is empty if Glue's answers do not tell.
    pub(super) account: String,
    /// When the reading began.
    pub(super) time: SystemTime,
    /// What Glue said to the names that were missing from its listings.
    pub(super) presence: Mutex<BTreeMap<Name, Presence>>,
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
    name: Text,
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
    refusals: Mutex<BTreeMap<&'static str, (String, bool)>>,
    unread_statistics: Mutex<BTreeSet<StatisticsName>>,
    has_failed: AtomicBool,
}

pub(super) fn with(mut request: Value, more: Value) -> Value {
    request
        .as_object_mut()
        .into_iter()
        .for_each(|members| members.extend(more.as_object().cloned().unwrap_or_default()));
    request
}

pub(super) fn statistics_operation(values: &[Text]) -> &'static str {
    if values.is_empty() { "GetColumnStatisticsForTable" } else { "GetColumnStatisticsForPartition" }
}

fn temporary(cause: std::io::Error) -> Error {
    Error::io("use a temporary file", cause)
}

/// An object may be deleted between its listing and the next call.
fn unless_gone<T: Default>(outcome: Result<T, Refusal>) -> Result<T, Refusal> {
    outcome.or_else(|refusal| if refusal.is_not_found() { Ok(T::default()) } else { Err(refusal) })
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
            if !is_lacking && !refusal.is_denied() {
                return Err(refusal);
            }
            self.refusals.lock().entry(operation).or_insert((refusal.error.to_string(), is_lacking));
        }
        self.unread.lock().insert((operation, database.clone()));
        Ok(())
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
            let mut tables = member::<Vec<Table>>(page, "TableList")?;
            listed.extend(tables.iter().filter(|table| table.target_table.is_none()).map(|table| {
                Listed {
                    names: json!({"DatabaseName": name, "TableName": table.name}),
                    database: name.clone(),
                    name: folded(&table.name).as_ref().into(),
                    has_keys: !table.keys().is_empty(),
                    columns: table
                        .columns()
                        .iter()
                        .filter(|_| self.options.statistics)
                        .map(|column| column.name.clone())
                        .collect(),
                }
            }));
            if tables.iter().all(|table| table.target_table.is_none()) {
                return self.keep(&names, page, "TableList");
            }
            // Glue lists a link with the definition of its target.
            for link in tables.iter_mut().filter(|table| table.target_table.is_some()) {
                (link.storage_descriptor, link.partition_keys, link.table_type, link.parameters) =
                    Default::default();
            }
            let list = serde_json::value::to_raw_value(&tables).map_err(|_| self.remote.not_glue())?;
            self.keep(&names, &Answer::from([("TableList".to_owned(), list)]), "TableList")
        })?;
        Ok(listed)
    }

    /// Reads some columns' statistics. Glue reports a failure for each column in an answer that succeeds.
    fn statistics_of(&self, table: &Listed, values: &[Text], columns: &[Text]) -> Result<(), Refusal> {
        let (operation, mut columns) = (statistics_operation(values), columns.to_vec());
        let of = if values.is_empty() { json!({}) } else { json!({"PartitionValues": values}) };
        let names = with(table.names.clone(), of);
        for tries in 1..=THROTTLED_TRIES {
            let answer = self.remote.call(operation, with(names.clone(), json!({"ColumnNames": columns})))?;
            self.keep(&names, &answer, "ColumnStatisticsList")?;
            columns.clear();
            for failure in member::<Vec<Value>>(&answer, "Errors")? {
                let [column, code] = [&failure["ColumnName"], &failure["Error"]["ErrorCode"]]
                    .map(|text| text.as_str().unwrap_or_default());
                if asks_for_retry(code) && tries < THROTTLED_TRIES {
                    columns.push(column.into());
                } else if code != "EntityNotFoundException" {
                    let owner = Name::table(&table.database, &table.name);
                    let why = format!("{operation} failed with {code} for a column of {}", owner.full());
                    self.refusals.lock().entry("Errors").or_insert((why, false));
                    self.unread_statistics.lock().insert((
                        owner,
                        values.to_vec(),
                        folded(column).as_ref().into(),
                    ));
                }
            }
            if columns.is_empty() {
                break;
            }
            pause(tries);
        }
        Ok(())
    }

    /// `values` are a partition's, or none for the table.
    fn statistics(&self, table: &Listed, values: &[Text]) -> Result<(), Refusal> {
        table.columns.chunks(COLUMNS_PER_CALL).try_for_each(|columns| {
            let read = || self.statistics_of(table, values, columns);
            self.optional(statistics_operation(values), &table.database, read)
        })
    }

    /// An index that failed or is being deleted is listed for a while, and is none.
    fn indexes(&self, table: &Listed) -> Result<(), Refusal> {
        let mut indexes = self.remote.partition_indexes(&table.names)?;
        indexes.retain(|index| !["FAILED", "DELETING"].iter().any(|status| index["IndexStatus"] == *status));
        if !indexes.is_empty() {
            self.keep_text(
                &with(table.names.clone(), json!({"PartitionIndexDescriptorList": indexes})).to_string(),
            )?;
        }
        Ok(())
    }

    fn keep_partitions(&self, table: &Listed, page: &Answer) -> Result<()> {
        self.keep(&table.names, page, "Partitions")?;
        for partition in
            if self.options.statistics { member::<Vec<Partition>>(page, "Partitions")? } else { Vec::new() }
        {
            self.statistics(table, &partition.values)?;
        }
        Ok(())
    }

    /// Returns the segments that are still to be listed. One page is enough for most tables.
    fn table<'t>(&self, table: &'t Listed) -> Result<Vec<(&'t Listed, usize)>, Refusal> {
        if self.options.versions {
            self.keep_all("GetTableVersions", &table.names, json!({"MaxResults": 100}), "TableVersions")?;
        }
        self.statistics(table, &[])?;
        if !table.has_keys {
            return Ok(Vec::new());
        }
        self.optional("GetPartitionIndexes", &table.database, || self.indexes(table))?;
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
    /// `request` may name a catalog.
    pub(super) fn databases(&self, request: Value) -> Result<Vec<Database>, Refusal> {
        let mut databases = Vec::new();
        self.each_page("GetDatabases", with(request, json!({"MaxResults": 100})), |page| {
            page.get("DatabaseList").ok_or_else(|| self.not_glue())?;
            member(page, "DatabaseList").map(|some: Vec<Database>| databases.extend(some))
        })?;
        Ok(databases)
    }

    /// The account of the catalog that listed these, or nothing if they do not tell.
    pub(super) fn account(&self, databases: &[Database]) -> String {
        self.catalog_id
            .as_deref()
            .or_else(|| databases.first()?.catalog_id.as_deref())
            .unwrap_or_default()
            .to_owned()
    }

    /// The descriptors of a table's indexes, with their statuses.
    pub(super) fn partition_indexes(&self, table: &Value) -> Result<Vec<Value>, Refusal> {
        let mut indexes = Vec::new();
        self.each_page("GetPartitionIndexes", table.clone(), |page| {
            member(page, "PartitionIndexDescriptorList").map(|some: Vec<Value>| indexes.extend(some))
        })?;
        Ok(indexes)
    }

    /// Reads the catalog. `progress` is told now and then how many objects have come.
    pub fn fetch(&self, options: SyncOptions, progress: impl Fn(u64) + Sync) -> Result<Fetched> {
        let fetch = Fetch {
            remote: self,
            options: &options,
            pages: tempfile::tempfile().map_err(temporary)?.into(),
            objects: AtomicU64::default(),
            progress: &progress,
            unread: Mutex::default(),
            refusals: Mutex::default(),
            unread_statistics: Mutex::default(),
            has_failed: AtomicBool::default(),
        };
        let (time, listed) = (SystemTime::now(), self.databases(json!({}))?);
        let account = self.account(&listed);
        let databases: BTreeMap<Text, Database> =
            listed.into_iter().map(|database| (folded(&database.name).as_ref().into(), database)).collect();
        let wanted = Vec::from_iter(
            databases.iter().filter(|(name, _)| options.covers(name)).map(|(_, database)| database),
        );
        // With all three lists, an import takes it for a whole catalog.
        fetch.keep_text(&json!({"DatabaseList": wanted, "TableList": [], "Partitions": []}).to_string())?;
        let tables = fetch.in_parallel(&wanted, |database| fetch.database(database, &account))?;
        let segments = fetch.in_parallel(&Vec::from_iter(&tables), |table| fetch.table(table))?;
        fetch.in_parallel(&segments, |segment| fetch.segment(segment))?;

        let (mut pages, unread) = (fetch.pages.into_inner(), fetch.unread.into_inner());
        let refusals = fetch.refusals.into_inner().into_values();
        // A metastore has no tags and no indexes, which is nothing to warn of.
        let notes = refusals
            .filter(|(_, is_lacking)| !(*is_lacking && self.is_metastore()))
            .map(|(why, _)| format!("{why}; what it lists is left as it is"))
            .collect();
        let unread_statistics = fetch.unread_statistics.into_inner();
        pages.rewind().map_err(temporary)?;
        let import =
            Import::new(ImportOptions::new().max_expansion(u64::MAX))?.read("Glue's answers", pages)?;
        Ok(Fetched {
            remote: self.clone(),
            view: import.to_view()?,
            options,
            unread,
            notes,
            unread_statistics,
            databases,
            account,
            time,
            presence: Mutex::default(),
        })
    }
}
