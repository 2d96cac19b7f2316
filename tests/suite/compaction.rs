use std::fs;
use std::process::Stdio;
use std::time::Instant;

use gluestore::model::{Column, Partition, StorageDescriptor, Table};
use gluestore::{ErrorKind, Keep, Retention, Store};

use crate::support::{Folder, dumped, fill, keyed, kind, numbered};

const LATEST_ONLY: Keep = Keep::Count(1);

/// Eleven commits: `db.t` with 3,000 partitions, then ten versions with columns of their own.
fn churned() -> Folder {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(5));
    let catalog = Store::open(folder.store()).unwrap().catalog();
    let noisy = |partition: Partition| partition.parameters([("noise", format!("{:x}", random.u128(..)))]);
    fill(&catalog, &[("n", "int")], numbered(0..3000).map(noisy));
    for number in 0..10 {
        let descriptor = StorageDescriptor::default().columns([Column::new(format!("c{number}"), "int")]);
        catalog
            .write(|tx| tx.update_table("db", keyed("t", &[("n", "int")]).storage_descriptor(descriptor)))
            .unwrap();
    }
    folder
}

#[test]
fn without_a_rule_nothing_is_lost_and_with_one_the_space_comes_back() {
    let folder = churned();
    let store = Store::open(folder.store()).unwrap();
    store.catalog().write(|tx| tx.delete_table("db", "t")).unwrap();
    let plain = store.compact(Retention::new()).unwrap();
    assert_eq!((plain.commits_pruned, plain.blobs_collected), (0, 0));
    assert_eq!(store.verify_at(11).unwrap().partitions, 3000);

    let pruned = store.compact(Retention::new().keep_history(LATEST_ONLY)).unwrap();
    assert_eq!((pruned.commits_pruned, pruned.oldest_commit), (11, 12));
    assert!(pruned.rows_collected > 3000 && pruned.blobs_collected > 10, "{pruned:?}");
    assert!(pruned.bytes_after.unwrap() < plain.bytes_after.unwrap() / 2, "{pruned:?}");
    assert_eq!(kind(store.catalog().view_at(11)), Some(ErrorKind::Expired));
}

#[test]
fn keeping_versions_is_a_commit_that_history_still_shows() {
    let folder = churned();
    assert!(folder.ok(&["catalog-compact", "--keep-versions", "3"]).contains("versions: 8 deleted"));
    let listed = |at| folder.ok(&["gluestore", "versions", "db.t", "--at", at]).lines().count() - 1;
    assert_eq!([listed("11"), listed("12")], [11, 3]);
}

#[test]
fn a_view_that_another_process_pruned_expires() {
    let folder = churned();
    let view = Store::open(folder.store()).unwrap().catalog().view_at(3).unwrap();
    folder.ok(&["catalog-compact", "--keep-history", "2"]);
    assert_eq!(kind(view.table("db", "t")), Some(ErrorKind::Expired));
}

#[test]
fn a_dry_run_and_a_copy_leave_the_store_as_it_is() {
    let folder = churned();
    let before = fs::read(folder.store()).unwrap();
    assert!(
        folder.ok(&["catalog-compact", "--keep-history", "1", "--dry-run"]).contains("10 commits pruned")
    );
    folder.ok(&["catalog-compact", "--keep-history", "1", "--into", "copy"]);
    assert!(fs::read(folder.store()).unwrap() == before);
    assert_eq!(folder.ok(&["catalog-dump", "copy"]), folder.ok(&["catalog-dump"]));
    assert_eq!(folder.run(&["catalog-compact", "--into", "copy"]).status, 2);
}

#[test]
fn it_runs_beside_a_service_that_reads_and_writes() {
    let folder = churned();
    let catalog = Store::open(folder.store()).unwrap().catalog();
    let mut child =
        folder.command(&["catalog-compact", "--keep-versions", "2"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut tables = 1;
    while child.try_wait().unwrap().is_none() {
        catalog.write(|tx| tx.create_table("db", Table::new(format!("u{tables}")))).unwrap();
        assert_eq!(
            catalog.view().unwrap().partitions("db", "t").filter("n < 10").unwrap().count().unwrap(),
            10
        );
        tables += 1;
    }
    assert!(
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().contains("writers:  paused for")
    );
    let counts = catalog.store().verify().unwrap();
    assert_eq!((counts.tables, counts.table_versions), (tables, tables + 1));
}

#[test]
fn killed_at_any_point_it_leaves_a_whole_store() {
    let folder = churned();
    let (image, expected) = (fs::read(folder.store()).unwrap(), folder.ok(&["catalog-dump", "--versions"]));
    let began = Instant::now();
    folder.ok(&["catalog-compact", "--keep-history", "1"]);
    let whole_run = began.elapsed();
    for step in 0..16 {
        folder.write("catalog.gluestore", &image);
        let mut child = folder
            .command(&["catalog-compact", "--keep-history", "1"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole_run * step / 16);
        child.kill().unwrap();
        child.wait().unwrap();
        let store = Store::open(folder.store()).unwrap();
        store.verify().unwrap();
        assert!(dumped(&store.catalog()) == expected, "step {step}");
    }
}
