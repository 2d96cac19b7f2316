//! Isolation between threads, and transactions too large to buffer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use gluestore::model::{Database, Partition, Table};
use gluestore::{Error, ErrorKind, Result, Store, UpdateOptions};

use crate::support::{Folder, empty, fill, keyed, kind, numbered};

#[test]
fn read_then_write_loses_no_update_across_threads_and_handles() {
    let folder = Folder::new();
    let handles = [(); 2].map(|()| Store::open(folder.store()).unwrap().catalog());
    fill(&handles[0], &[], []);
    let increment = |catalog: &gluestore::Catalog| {
        let committed = catalog.write(|tx| {
            let table = tx.table("db", "t")?;
            let next = table.retention.unwrap() + 1;
            tx.update_table("db", table.retention(next))
        });
        committed.unwrap().number()
    };
    let mut commits: Vec<u64> = thread::scope(|scope| {
        let threads = handles
            .iter()
            .cycle()
            .take(8)
            .map(|catalog| scope.spawn(|| [(); 20].map(|()| increment(catalog))));
        threads.collect::<Vec<_>>().into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    commits.sort_unstable();
    assert_eq!(commits, (2..162).collect::<Vec<_>>());
    assert_eq!(handles[1].view().unwrap().table("db", "t").unwrap().retention, Some(160));
}

#[test]
fn one_of_many_swaps_wins() {
    let catalog = empty();
    fill(&catalog, &[], []);
    let swap = || {
        kind(
            catalog
                .write(|tx| tx.update_table_with("db", keyed("t", &[]), UpdateOptions::new().if_version(0))),
        )
    };
    let outcomes =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(swap)).map(|thread| thread.join().unwrap()));
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Some(ErrorKind::Conflict)).count(), 7);
    assert_eq!(catalog.view().unwrap().table_versions("db", "t").unwrap().count(), 2);
}

#[test]
fn a_reader_neither_waits_for_an_open_transaction_nor_sees_it() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], numbered(0..2));
    let count = || catalog.view()?.partitions("db", "t").count();
    let earlier = catalog.view().unwrap();
    let written = catalog.write(|tx| {
        tx.add_partitions("db", "t", numbered(2..5))?;
        assert_eq!(thread::scope(|scope| scope.spawn(count).join().unwrap())?, 2);
        tx.partitions("db", "t").count()
    });
    assert_eq!((written.unwrap().into_value(), count().unwrap()), (5, 5));
    assert_eq!(earlier.partitions("db", "t").to_vec().unwrap().len(), 2);
}

#[test]
fn a_panic_or_a_nested_write_stores_nothing_and_harms_no_one() {
    let catalog = empty();
    let panicking = || {
        catalog.write(|tx| -> Result<()> {
            tx.create_database(Database::new("db"))?;
            panic!("the caller's own bug")
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert_eq!(kind(catalog.write(|_| catalog.write(|_| Ok(())))), Some(ErrorKind::InvalidInput));
    fill(&catalog, &[], []);
    assert_eq!(catalog.view().unwrap().commit(), 1);
}

#[test]
fn a_transaction_that_spills_is_still_all_or_nothing() {
    let folder = Folder::new();
    let catalog = Store::open(folder.store()).unwrap().catalog();
    fill(&catalog, &[("n", "int")], []);
    let heavy =
        || numbered(0..3000).map(|partition: Partition| partition.parameters([("pad", "x".repeat(8000))]));
    for fails in [true, false] {
        let outcome = catalog.write(|tx| {
            tx.create_table("db", Table::new("beside"))?;
            tx.add_partitions("db", "t", heavy())?;
            assert_eq!(tx.partitions("db", "t").filter("n >= 1000")?.count()?, 2000);
            assert_eq!(catalog.view()?.partitions("db", "t").filter("n >= 0")?.count()?, 0);
            if fails { Err(Error::new(ErrorKind::InvalidInput, "abandoned")) } else { Ok(()) }
        });
        assert_eq!(outcome.is_err(), fails);
        let counts = catalog.store().verify().unwrap();
        assert_eq!((counts.tables, counts.partitions), if fails { (1, 0) } else { (2, 3000) });
    }
}
