use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use gluestore::glue::{Caller, Glue};
use gluestore::interchange::{DumpOptions, Import, ImportOptions, ImportReport, dump};
use gluestore::model::{
    Column, ColumnStatistics, Database, LongStatistics, Partition, StatisticsData, StorageDescriptor, Table,
    Timestamp,
};
use gluestore::{Catalog, ErrorKind, OpenOptions, Partitions, Result, Store};
use serde_json::Value;

pub const LAKE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/lake.json");
pub const NOW: i64 = 1_800_000_000;

/// The URL of a new schema, if the tests are run by `tests/clients/postgres.py`.
pub fn new_schema() -> Option<String> {
    let url = std::env::var("GLUESTORE_TEST_POSTGRES").ok()?;
    Some(format!("{url}?schema=test_{:x}", fastrand::u64(..)))
}

/// In memory, or in PostgreSQL.
fn new_store(options: OpenOptions) -> Store {
    match new_schema() {
        Some(url) => options.open(url),
        None => options.in_memory(),
    }
    .unwrap()
}

/// An empty catalog whose clock stands still.
pub fn empty() -> Catalog {
    new_store(Store::options().clock(|| Timestamp::from_seconds(NOW))).catalog()
}

/// An empty catalog that prunes only when asked, and a way to move its clock on by some seconds.
pub fn ticking() -> (Catalog, impl Fn(i64)) {
    let now = Arc::new(AtomicI64::new(NOW));
    let clock = Arc::clone(&now);
    let options = Store::options().retention_interval(None);
    let store = new_store(options.clock(move || Timestamp::from_seconds(clock.load(Ordering::Relaxed))));
    (store.catalog(), move |seconds| _ = now.fetch_add(seconds, Ordering::Relaxed))
}

pub fn statistics(column: &str, nulls: i64) -> ColumnStatistics {
    let data = StatisticsData::default().kind("LONG").long(LongStatistics::default().number_of_nulls(nulls));
    ColumnStatistics::default().column_name(column).column_type("bigint").statistics_data(data)
}

/// A size for a test: small, unless the variable asks for a long run.
pub fn amount(variable: &str, quick: u64) -> u64 {
    std::env::var(variable).map_or(quick, |count| count.parse().unwrap())
}

pub fn keyed(name: &str, keys: &[(&str, &str)]) -> Table {
    Table::new(name)
        .partition_keys(
            keys.iter().map(|(name, data_type)| Column::new(*name, *data_type)).collect::<Vec<_>>(),
        )
        .storage_descriptor(StorageDescriptor::default().columns([Column::new("id", "bigint")]))
}

/// Creates the table `db.t` with these keys and partitions.
pub fn fill(catalog: &Catalog, keys: &[(&str, &str)], partitions: impl IntoIterator<Item = Partition>) {
    let filled = catalog.write(|tx| {
        tx.create_database(Database::new("db"))?;
        tx.create_table("db", keyed("t", keys))?;
        tx.add_partitions("db", "t", partitions)
    });
    filled.unwrap();
}

pub fn numbered(numbers: std::ops::Range<u32>) -> impl Iterator<Item = Partition> {
    numbers.map(|number| Partition::new([number.to_string()]))
}

/// Each partition's values, joined by slashes.
pub fn values(query: Partitions) -> Vec<String> {
    query.into_iter().map(|partition| partition.unwrap().values.join("/")).collect()
}

pub fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

pub fn import_with(
    catalog: &Catalog,
    options: ImportOptions,
    input: impl AsRef<[u8]>,
) -> Result<ImportReport> {
    Ok(Import::new(options)?.read("in.json", input.as_ref())?.apply(catalog)?.into_value())
}

pub fn import(catalog: &Catalog, input: impl ToString) -> ImportReport {
    import_with(catalog, ImportOptions::new(), input.to_string()).unwrap()
}

pub fn dumped(catalog: &Catalog) -> String {
    let mut out = Vec::new();
    dump(&catalog.view().unwrap(), &DumpOptions::new().versions(true), &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// A working folder for the programs.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_lake() -> Self {
        let folder = Self::new();
        folder.ok(&["gluestore", "import", LAKE]);
        folder
    }

    /// Eleven commits: `db.t` with 3,000 partitions, then ten versions with columns of their own.
    pub fn churned() -> Self {
        let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(5));
        let catalog = Store::open(folder.store()).unwrap().catalog();
        let noisy =
            |partition: Partition| partition.parameters([("noise", format!("{:x}", random.u128(..)))]);
        fill(&catalog, &[("n", "int")], numbered(0..3000).map(noisy));
        for number in 0..10 {
            let descriptor = StorageDescriptor::default().columns([Column::new(format!("c{number}"), "int")]);
            catalog
                .write(|tx| tx.update_table("db", keyed("t", &[("n", "int")]).storage_descriptor(descriptor)))
                .unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The programs' default store.
    pub fn store(&self) -> PathBuf {
        self.path("catalog.gluestore")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_gluestore")).parent().unwrap().to_owned();
        let others = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&others))).unwrap();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.0).env("PATH", path).env_remove("GLUESTORE_STORE");
        command
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        let output = self.command(words).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn ok(&self, words: &[&str]) -> String {
        let ran = self.run(words);
        assert_eq!(ran.status, 0, "{words:?}: {}", ran.err);
        ran.out
    }
}

/// Glue in process, as one caller.
#[derive(Clone)]
pub struct Api(pub Glue, pub Caller);

impl Api {
    pub fn on(store: &Store) -> Self {
        Self(Glue::new(store.clone()), Caller::default())
    }

    /// The answer, or the error as `Code: message`.
    pub fn call(&self, operation: &str, request: Value) -> Result<Value, String> {
        let response = self.0.call(operation, &self.1, request.to_string().as_bytes());
        let body: Value = serde_json::from_slice(response.body()).unwrap();
        match response.error_code() {
            Some(code) => Err(format!("{code}: {}", body["Message"].as_str().unwrap())),
            None => Ok(body),
        }
    }

    #[track_caller]
    pub fn ok(&self, operation: &str, request: Value) -> Value {
        self.call(operation, request).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, operation: &str, request: Value, with: &str) {
        let error = self.call(operation, request).unwrap_err();
        assert!(error.contains(with), "{operation}: {error}");
    }
}

/// One member of each item of a list, joined by spaces.
#[track_caller]
pub fn each(list: &Value, pointer: &str) -> String {
    let text = |found: &Value| found.as_str().map_or(found.to_string(), str::to_owned);
    Vec::from_iter(list.as_array().unwrap().iter().map(|item| text(item.pointer(pointer).unwrap()))).join(" ")
}

/// The checkout whose docs, examples and stored fixtures are tested. `tests/upgrade` gives that of an earlier release.
pub fn documents() -> PathBuf {
    std::env::var_os("GLUESTORE_EARLIER").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from)
}
