//! Pull and push, against a strict server on loopback.

#![cfg(feature = "sync")]

mod aws;
mod branches;
mod live;
mod merging;
mod random;
mod random_branches;
mod upgrade;

use std::sync::atomic::Ordering;

use gluestore::model::{Alterations, Database, Function, Partition, PartitionIndex};
use gluestore::{Catalog, StatisticsOf};

use self::live::{Live, local};
use crate::support::{Folder, LAKE, amount, fill, import, keyed, numbered, statistics};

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
    let (live, folder) = (Live::throttling(), Folder::new());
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
    let (live, folder, owner) =
        (Live::throttling(), Folder::new(), StatisticsOf::partition("db", "t", &["1"]));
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
    let (live, folder) = (Live::throttling(), Folder::new());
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
    live.before("UpdateTable", move || {
        other_writer.write(|tx| tx.update_table("lake", tx.table("lake", "events")?)).unwrap();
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

#[test]
fn the_readmes_round_trip_through_a_branch_reaches_the_live_catalog() {
    let (live, folder) = (Live::start(), Folder::new());
    import(&live.catalog, std::fs::read_to_string(LAKE).unwrap());
    let mut blocks = include_str!("../../README.md").split("```");
    let script = blocks.find(|block| block.contains("gluestore merge")).unwrap().strip_prefix("sh").unwrap();
    let script = script
        .replace("&&", ";")
        .replace("gluestore push", "echo yes | gluestore push")
        .replace("production.", "catalog.");
    let ran = live.run_program("us-east-1", &folder, &["sh", "-ec", &script]);
    assert_eq!(ran.status, 0, "{}{}", ran.out, ran.err);
    assert_eq!(
        live.catalog.view().unwrap().table("lake", "events").unwrap().columns().last().unwrap().name,
        "source"
    );
    live.assert_equals(&folder);
}
