use std::time::{Duration, Instant};

use gluestore::model::{Column, StorageDescriptor, Table};
use gluestore::{Catalog, ErrorKind, Keep, Retention, Store};

use crate::support::{Folder, amount, fill, kind, numbered, ticking};

fn update(catalog: &Catalog, number: u64) {
    let descriptor = StorageDescriptor::default().columns([Column::new(format!("c{number}"), "int")]);
    let noise = format!("{:x}", fastrand::Rng::with_seed(number).u128(..));
    catalog
        .write(|tx| tx.update_table("db", Table::new("t").storage_descriptor(descriptor).description(noise)))
        .unwrap();
}

fn versions(catalog: &Catalog) -> usize {
    catalog.view().unwrap().table_versions("db", "t").unwrap().count()
}

#[test]
fn with_no_rule_nothing_goes_and_an_age_keeps_what_was_current_within_it() {
    let (catalog, tick) = ticking();
    let store = catalog.store();
    fill(&catalog, &[], []);
    for number in 1..=4 {
        tick(86_400);
        update(&catalog, number);
    }
    store.apply_retention().unwrap();
    assert_eq!((store.stats().unwrap().oldest_commit, versions(&catalog)), (0, 5));

    let rule = Retention::new().keep_history("60h".parse().unwrap()).keep_versions("1d12h".parse().unwrap());
    store.set_retention(rule).unwrap();
    assert_eq!(store.retention().unwrap(), rule);
    store.apply_retention().unwrap();
    assert_eq!((store.stats().unwrap().oldest_commit, versions(&catalog)), (2, 3));
}

#[test]
fn a_label_and_an_open_view_each_keep_their_one_commit() {
    let (catalog, _) = ticking();
    fill(&catalog, &[("n", "int")], numbered(0..3));
    let held = catalog.view().unwrap();
    (0..3).for_each(|number| update(&catalog, number));
    catalog.store().set_label("third", 3).unwrap();
    catalog.write(|tx| tx.delete_database("db")).unwrap();
    catalog.store().set_retention(Retention::new().keep_history(Keep::Count(1))).unwrap();
    let readable = || {
        catalog.store().apply_retention().unwrap();
        (0..=5)
            .filter(|commit| kind(catalog.view_at(*commit)) != Some(ErrorKind::Expired))
            .collect::<Vec<_>>()
    };
    assert_eq!(readable(), [1, 3, 5]);
    assert_eq!(held.partitions("db", "t").to_vec().unwrap().len(), 3);
    drop(held);
    assert_eq!(readable(), [3, 5]);
}

#[test]
fn a_running_process_applies_a_rule_that_another_one_sets() {
    let folder = Folder::new();
    let options = Store::options().retention_interval(Some(Duration::from_millis(5)));
    let catalog = options.open(folder.store()).unwrap().catalog();
    fill(&catalog, &[], []);
    (0..5).for_each(|number| update(&catalog, number));
    folder.ok(&["gluestore", "retention", "--keep-versions", "2", "--keep-history", "1"]);
    let began = Instant::now();
    while catalog.store().stats().unwrap().oldest_commit < 7 {
        assert!(began.elapsed() < Duration::from_secs(60), "the rule was never applied");
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(versions(&catalog), 2);
    drop(catalog);
    // The thread has let go of the file.
    Store::options().exclusive(true).busy_timeout(Duration::ZERO).open(folder.store()).unwrap();
}

#[test]
fn under_a_rule_endless_updates_leave_the_file_level() {
    let (folder, updates) = (Folder::new(), amount("GLUESTORE_UPDATES", 16_000));
    let store = Store::options().durable(false).retention_interval(None).open(folder.store()).unwrap();
    store
        .set_retention(Retention::new().keep_history(Keep::Count(100)).keep_versions(Keep::Count(10)))
        .unwrap();
    fill(&store.catalog(), &[], []);
    let mut sizes = Vec::new();
    for number in 1..=updates {
        update(&store.catalog(), number);
        if number % 500 == 0 {
            store.apply_retention().and_then(|()| store.sync()).unwrap();
            let stats = store.stats().unwrap();
            sizes.push([stats.file_bytes.unwrap(), stats.bytes_by_kind.values().sum()]);
        }
    }
    let (early, late) = sizes.split_at(sizes.len() / 4);
    for measure in 0..2 {
        let [early, late] = [early, late].map(|sizes| sizes.iter().map(|size| size[measure]).max().unwrap());
        assert!(late <= early + early / 5, "{sizes:?}");
    }
}
