//! Pull and push, against a strict server on loopback that throttles.

#![cfg(feature = "sync")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use gluestore::glue::{Caller, Glue};
use gluestore::model::{Alterations, Database, Function, Partition, PartitionIndex};
use gluestore::{Catalog, StatisticsOf, Store};
use parking_lot::Mutex;

use crate::support::{Folder, LAKE, Ran, amount, empty, fill, import, keyed, numbered, statistics};

/// Sees each operation first, and may name an error to answer with.
type Meddler = Box<dyn FnMut(&str) -> Option<&'static str> + Send>;

struct Live {
    catalog: Catalog,
    url: String,
    meddler: Arc<Mutex<Meddler>>,
    throttled: Arc<AtomicU32>,
}

fn answer(stream: TcpStream, glue: &Glue, meddle: impl Fn(&str) -> Option<&'static str>) -> Option<()> {
    let mut input = BufReader::new(&stream);
    loop {
        let head: Vec<String> =
            input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ")?.parse().ok()?];
        input.read_exact(&mut body).ok()?;
        assert!(header("authorization: AWS4-HMAC-SHA256 Credential=test/")?.contains("/glue/aws4_request"));
        let operation = header("x-amz-target: AWSGlue.")?;
        let (status, body) = match meddle(operation) {
            Some(error) => (400, format!(r#"{{"__type": "{error}", "Message": "No."}}"#).into_bytes()),
            None => Some(glue.call(operation, &Caller::default(), &body))
                .map(|reply| (reply.status(), reply.body().to_vec()))?,
        };
        let start = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n", body.len());
        (&stream).write_all(&[start.as_bytes(), &body].concat()).ok()?;
    }
}

impl Live {
    fn start() -> Self {
        let (listener, catalog) = (TcpListener::bind("127.0.0.1:0").unwrap(), empty());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let live = Self {
            catalog,
            url,
            meddler: Arc::new(Mutex::new(Box::new(|_| None))),
            throttled: Arc::default(),
        };
        let glue = Glue::new(live.catalog.store().clone()).strict(true);
        let shared =
            Arc::new((glue, Arc::clone(&live.meddler), Arc::clone(&live.throttled), AtomicU32::new(0)));
        std::thread::spawn(move || {
            for (stream, shared) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || {
                    let (glue, meddler, throttled, calls) = &*shared;
                    answer(stream, glue, |operation| {
                        let is_throttled = calls.fetch_add(1, Ordering::Relaxed) % 9 == 8;
                        throttled.fetch_add(is_throttled.into(), Ordering::Relaxed);
                        if is_throttled { Some("ThrottlingException") } else { meddler.lock()(operation) }
                    })
                });
            }
        });
        live
    }

    fn refuse(&self, refused: &'static str, error: &'static str) {
        *self.meddler.lock() = Box::new(move |operation| (operation == refused).then_some(error));
    }

    fn run(&self, folder: &Folder, words: &[&str]) -> Ran {
        let url = format!("AWS_ENDPOINT_URL={}", self.url);
        let environment = [
            "env",
            "-u",
            "AWS_PROFILE",
            "-u",
            "AWS_ENDPOINT_URL_GLUE",
            &url,
            "AWS_ACCESS_KEY_ID=test",
            "AWS_SECRET_ACCESS_KEY=test",
            "AWS_REGION=us-east-1",
            "AWS_EC2_METADATA_DISABLED=true",
            "AWS_CONFIG_FILE=/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
            "NO_PROXY=127.0.0.1",
            "no_proxy=127.0.0.1",
            "gluestore",
        ];
        folder.run(&[&environment[..], words].concat())
    }

    fn ok(&self, folder: &Folder, words: &[&str]) -> Ran {
        let ran = self.run(folder, words);
        assert_eq!(ran.status, 0, "{words:?}: {}", ran.err);
        ran
    }

    fn assert_equals(&self, folder: &Folder) {
        let fingerprints =
            [&self.catalog, &local(folder)].map(|catalog| catalog.view().unwrap().fingerprint().unwrap());
        assert_eq!(fingerprints[0], fingerprints[1]);
    }
}

fn local(folder: &Folder) -> Catalog {
    Store::open(folder.store()).unwrap().catalog()
}

/// One of everything, and a table with this many partitions.
fn furnish(catalog: &Catalog, partitions: u32) {
    import(catalog, std::fs::read_to_string(LAKE).unwrap());
    fill(catalog, &[("n", "int")], numbered(0..partitions));
    let furnished = catalog.write(|tx| {
        tx.set_tags("database/db", [("team", "data"), ("tier", "1")])?;
        tx.create_function("db", Function::new("f").class_name("F"))?;
        tx.create_partition_index("db", "t", PartitionIndex::new("by_n", ["n"]))
    });
    furnished.unwrap();
}

fn disturb(catalog: &Catalog) {
    let disturbed = catalog.write(|tx| {
        tx.delete_database("raw")?;
        tx.delete_table("lake", "orders")?;
        tx.delete_partitions_where("db", "t", "n < 30")?;
        tx.update_partition("db", "t", &["30"], Partition::new(["30"]).parameters([("k", "v")]))?;
        tx.add_partition("db", "t", Partition::new(["-1"]))?;
        tx.alter_table("lake", "events", &Alterations::new().drop_column("tags"))?;
        tx.update_database(Database::new("db").description("d"))?;
        tx.create_table("db", keyed("u", &[]))?;
        tx.set_tags("database/db", [("team", "data")])?;
        tx.delete_function("db", "f")?;
        tx.delete_partition_index("db", "t", "by_n")
    });
    disturbed.unwrap();
}

#[test]
fn a_pull_has_its_sources_fingerprint_and_a_second_makes_no_commit() {
    let (live, folder) = (Live::start(), Folder::new());
    furnish(&live.catalog, amount("GLUESTORE_PULLED", 9000) as u32);
    live.ok(&folder, &["pull", "--check"]);
    live.ok(&folder, &["pull", "--dry-run", "--database", "raw"]);
    assert!(!folder.store().exists());

    assert!(live.ok(&folder, &["pull"]).out.ends_with("Stored as commit 1.\n"));
    live.assert_equals(&folder);
    assert!(live.ok(&folder, &["pull"]).out.ends_with("stays at commit 1.\n"));
    disturb(&live.catalog);
    assert!(live.ok(&folder, &["pull"]).out.ends_with("Stored as commit 2.\n"));
    live.assert_equals(&folder);
    assert!(live.throttled.load(Ordering::Relaxed) > 5);
}

#[test]
fn a_pull_that_fails_stores_nothing_and_one_that_is_denied_tags_keeps_them() {
    let (live, folder, owner) = (Live::start(), Folder::new(), StatisticsOf::partition("db", "t", &["1"]));
    furnish(&live.catalog, 3);
    live.catalog.write(|tx| tx.set_column_statistics(&owner, &statistics("id", 1))).unwrap();
    live.refuse("GetPartitions", "AccessDeniedException");
    let refused = live.run(&folder, &["pull"]);
    assert!(
        refused.status == 3
            && refused.err.contains("GetPartitions failed with AccessDeniedException")
            && !folder.store().exists()
    );

    live.refuse("", "");
    live.ok(&folder, &["pull", "--statistics", "--versions"]);
    live.assert_equals(&folder);
    assert_eq!(local(&folder).view().unwrap().table_versions("lake", "events").unwrap().count(), 3);
    live.catalog.write(|tx| tx.delete_column_statistics(&owner, "id")).unwrap();
    live.refuse("GetTags", "AccessDeniedException");
    assert!(live.ok(&folder, &["pull", "--statistics"]).err.contains("is left as it is"));
    live.assert_equals(&folder);
    assert_eq!(live.run(&folder, &["pull", "--database", "nothing"]).status, 2);
}

#[test]
fn a_push_asks_first_deletes_only_if_told_and_loses_no_ones_update() {
    let (live, folder) = (Live::start(), Folder::new());
    furnish(&local(&folder), 250);
    assert_eq!(
        [live.run(&folder, &["push"]).status, live.run(&folder, &["push", "--dry-run"]).status],
        [2, 0]
    );
    assert_eq!(live.catalog.view().unwrap().commit(), 0);
    live.ok(&folder, &["push", "--yes"]);
    live.assert_equals(&folder);

    disturb(&local(&folder));
    let other_writer = live.catalog.clone();
    *live.meddler.lock() = Box::new(move |operation| {
        let theirs = || other_writer.write(|tx| tx.update_table("lake", tx.table("lake", "events")?));
        (operation == "UpdateTable").then(theirs).and(None)
    });
    let raced = live.run(&folder, &["push", "--yes"]);
    assert!(raced.status == 2 && raced.err.contains("ConcurrentModificationException"), "{}", raced.err);

    live.refuse("", "");
    assert!(live.ok(&folder, &["push", "--yes"]).err.contains("--prune deletes them"));
    let counts = live.catalog.view().unwrap().counts().unwrap();
    assert_eq!([counts.databases, counts.tables, counts.partitions], [3, 7, 266]);
    live.ok(&folder, &["push", "--yes", "--prune"]);
    live.assert_equals(&folder);
}
