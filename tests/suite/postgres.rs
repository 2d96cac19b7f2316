//! What is particular to a store in PostgreSQL. `tests/clients/test_faults.py` has kills and failovers.

use std::time::Duration;

use gluestore::model::{Column, Database, StorageDescriptor, Table};
use gluestore::{Catalog, ErrorKind, Keep, Retention, Store};

use crate::support::{Folder, LAKE, fill, kind, new_schema, numbered};

struct Schema {
    url: String,
    client: postgres::Client,
}

impl Schema {
    fn new() -> Self {
        let url = new_schema().expect("GLUESTORE_TEST_POSTGRES");
        Self {
            client: postgres::Client::connect(url.split_once('?').unwrap().0, postgres::NoTls).unwrap(),
            url,
        }
    }

    fn node(&self) -> Catalog {
        Store::options().retention_interval(None).open(&self.url).unwrap().catalog()
    }

    fn sql(&mut self, text: &str) -> Vec<String> {
        let answer =
            self.client.simple_query(&text.replace("{s}", self.url.rsplit_once('=').unwrap().1)).unwrap();
        let first = |message| {
            if let postgres::SimpleQueryMessage::Row(row) = message {
                row.get(0).map(str::to_owned)
            } else {
                None
            }
        };
        answer.into_iter().filter_map(first).collect()
    }
}

fn create(catalog: &Catalog, name: &str, column: &str) -> gluestore::Result<u64> {
    let table = Table::new(name)
        .storage_descriptor(StorageDescriptor::default().columns([Column::new(column, "int")]));
    catalog.write(|tx| tx.create_table("db", table)).map(|committed| committed.number())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_goes_there_and_back_with_every_commit() {
    let (folder, schema) = (Folder::churned(), Schema::new());
    for words in [
        &["import", LAKE][..],
        &["label", "first", "1"],
        &["branch", "etl", "3"],
        &["--branch", "etl", "rename", "db", "other"],
    ] {
        folder.ok(&[&["gluestore"], words].concat());
    }
    folder.ok(&["catalog-compact", "--into", &schema.url]);
    assert_eq!(folder.run(&["catalog-compact", "--into", &schema.url]).status, 2);
    folder.ok(&["catalog-compact", &schema.url, "--into", "back"]);
    folder.ok(&["gluestore", "diff", &format!("{}@first", schema.url), "1"]);
    folder.ok(&["gluestore", "--store", &schema.url, "backup", "saved"]);
    let restored = new_schema().unwrap();
    folder.ok(&["gluestore", "backup", "saved", "--restore", &restored]);
    let all = [folder.store(), schema.url.into(), folder.path("back"), restored.into()].map(|location| {
        let store = Store::open(location).unwrap();
        store.verify().unwrap();
        let commit = |number| {
            (
                store.commit_id(number).unwrap(),
                store.catalog().view_at(number).unwrap().fingerprint().unwrap(),
            )
        };
        (
            Vec::from_iter(store.history().unwrap().map(commit)),
            store.labels().unwrap(),
            store.branches().unwrap(),
        )
    });
    assert_eq!(all[0].0.len(), 14);
    assert!(all.iter().all(|each| *each == all[0]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_schema_with_other_things_is_left_alone_and_a_read_creates_none() {
    let (folder, mut schema) = (Folder::new(), Schema::new());
    assert_eq!(folder.run(&["gluestore", "--store", &schema.url, "ls"]).status, 3);
    assert_eq!(folder.run(&["gluestore", "--store", &schema.url, "sql", "DROP TABLE a.b"]).status, 2);
    schema.sql("CREATE SCHEMA {s}; CREATE TABLE {s}.head (id int)");
    assert_eq!(kind(Store::open(&schema.url)), Some(ErrorKind::NotAStore));
    assert_eq!(schema.sql("SELECT tablename FROM pg_tables WHERE schemaname = '{s}'"), ["head"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_that_race_from_the_start_lose_no_update_and_leave_no_garbage() {
    let mut schema = Schema::new();
    let (url, increment) = (&schema.url, |tx: &mut gluestore::Transaction| {
        let Ok(table) = tx.table("db", "t") else {
            return tx
                .create_database(Database::new("db"))
                .and_then(|()| tx.create_table("db", Table::new("t")));
        };
        tx.update_table("db", table).map(drop)
    });
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let catalog = Store::open(url).unwrap().catalog();
                std::thread::scope(|scope| {
                    for _ in 0..4 {
                        scope.spawn(|| (0..25).for_each(|_| _ = catalog.write(increment).unwrap()));
                    }
                    (0..5).for_each(|_| catalog.store().sync().unwrap());
                });
            });
        }
    });
    let catalog = schema.node();
    assert_eq!(catalog.view().unwrap().table_versions("db", "t").unwrap().count(), 300);
    catalog.store().compact(Retention::new()).unwrap();
    let pages = schema.sql("SELECT count(*) FROM {s}.pages");
    catalog.store().compact(Retention::new()).unwrap();
    assert_eq!(
        schema.sql("SELECT count(*) FROM {s}.pages UNION ALL SELECT count(*) FROM {s}.log"),
        [&*pages[0], "0"]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_loses_its_lock_stores_nothing_stale() {
    let mut schema = Schema::new();
    let [slow, other] = [(); 2].map(|()| schema.node());
    fill(&slow, &[("n", "int")], []);
    for (name, partitions) in [("a", 0), ("b", 1), ("c", 400_000)] {
        let stale = slow.write(|tx| {
            schema
                .sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation = '{s}.locks'::regclass");
            create(&other, name, "id")?;
            assert!(tx.table("db", name).is_err());
            tx.add_partitions("db", "t", numbered(0..partitions))
        });
        assert!(matches!(kind(stale), Some(ErrorKind::Busy | ErrorKind::Io)), "{name}");
    }
    assert_eq!(create(&slow, "d", "id").unwrap(), 5);
    assert_eq!(other.view().unwrap().partitions("db", "t").count().unwrap(), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_view_on_one_node_holds_off_pruning_by_another_and_outlasts_its_pages() {
    let schema = Schema::new();
    let [reader, pruner] = [(); 2].map(|()| schema.node());
    fill(&pruner, &[("n", "int")], numbered(0..3000));
    pruner.store().sync().unwrap();
    pruner.write(|tx| tx.delete_table("db", "t")).unwrap();
    let past = reader.view_at(1).unwrap();
    create(&pruner, "u", "id").unwrap();
    pruner.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    assert_eq!(past.partitions("db", "t").to_vec().unwrap().len(), 3000);
    drop(past);
    reader.store().clone().close().unwrap();
    pruner.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    assert_eq!(kind(pruner.view_at(1)), Some(ErrorKind::Expired));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_commits_are_lost_a_node_serves_nothing_of_them() {
    for has_checkpoint in [false, true] {
        let mut schema = Schema::new();
        let node = schema.node();
        fill(&node, &[("n", "int")], []);
        let each =
            |text: &str| ["head", "log", "pages", "garbage"].map(|table| text.replace('#', table)).join(";");
        schema.sql(&each("CREATE TABLE {s}.old_# AS SELECT * FROM {s}.#"));
        create(&node, "lost", "lost").unwrap();
        has_checkpoint.then(|| node.store().sync().unwrap());
        let (view, mut feed) = (node.view().unwrap(), node.store().commits_after(2).unwrap());
        (0..3).for_each(|_| drop(view.table("db", "lost").unwrap()));

        schema.sql(&each("DELETE FROM {s}.#; INSERT INTO {s}.# SELECT * FROM {s}.old_#"));
        // It gets the same commit number and the same ids.
        create(&schema.node(), "lost", "kept").unwrap();
        let columns =
            node.view().unwrap().table("db", "lost").unwrap().storage_descriptor.unwrap().columns.unwrap();
        assert_eq!(columns[0].name, "kept");
        assert_eq!(kind(view.table("db", "lost")), Some(ErrorKind::Busy));
        assert_eq!(create(&node, "later", "id").unwrap(), 3);
        assert_eq!(kind(feed.next_within(Duration::ZERO)), Some(ErrorKind::Expired));
        node.store().verify().unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_damaged_row_is_an_error() {
    for damage in [
        "UPDATE {s}.pages SET page = set_byte(page, 20, 255 - get_byte(page, 20))",
        "DELETE FROM {s}.log",
        "DELETE FROM {s}.head",
    ] {
        let mut schema = Schema::new();
        fill(&schema.node(), &[("n", "int")], numbered(0..100));
        schema.node().store().sync().and_then(|()| create(&schema.node(), "u", "id")).unwrap();
        schema.sql(damage);
        assert_eq!(
            kind(Store::open(&schema.url).and_then(|store| store.verify())),
            Some(ErrorKind::Damaged),
            "{damage}"
        );
    }
}
