use gluestore::model::{Database, Function, Partition, PartitionIndex, Table};
use gluestore::{Catalog, ErrorKind, Keep, Retention, StatisticsOf};

use crate::support::{dumped, empty, fill, keyed, kind, numbered, statistics, ticking, values};

const KEYS: &[(&str, &str)] = &[("n", "int")];

fn versions(catalog: &Catalog, table: &str) -> Vec<(u64, String)> {
    let view = catalog.view().unwrap();
    let listed = view.table_versions("db", table).unwrap().map(Result::unwrap);
    listed
        .map(|found| (found.version_id.unwrap().0, found.description.unwrap_or_default().to_string()))
        .collect()
}

fn describe(catalog: &Catalog, table: &str, description: &str) {
    catalog.write(|tx| tx.update_table("db", keyed(table, KEYS).description(description))).unwrap();
}

fn restore_table(catalog: &Catalog, table: &str, commit: u64) -> bool {
    let past = catalog.view_at(commit).unwrap();
    catalog.write(|tx| tx.restore_table(&past, "db", table)).unwrap().changed()
}

#[test]
fn a_dropped_database_of_100_000_partitions_comes_back_the_same() {
    let (catalog, tick) = ticking();
    fill(&catalog, KEYS, numbered(0..100_000));
    let whole = catalog.write(|tx| {
        tx.update_table("db", keyed("t", KEYS).description("second"))?;
        tx.create_partition_index("db", "t", PartitionIndex::new("by_n", ["n"]))?;
        tx.set_column_statistics(&StatisticsOf::partition("db", "t", &["7"]), &statistics("id", 1))?;
        tx.create_function("db", Function::new("f"))?;
        tx.set_tags("database/db", [("team", "data")])
    });
    catalog.store().set_label("whole", whole.unwrap().number()).unwrap();
    let before = (catalog.view().unwrap().fingerprint().unwrap(), dumped(&catalog));
    tick(60);
    catalog.write(|tx| tx.delete_partitions_where("db", "t", "n < 10")).unwrap();
    let dropped = catalog.write(|tx| tx.delete_database("db")).unwrap().number();
    catalog.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();

    let past = catalog.view_at("whole".parse::<gluestore::Revision>().unwrap()).unwrap();
    catalog.write(|tx| tx.restore_database(&past, "db")).unwrap();
    assert!((catalog.view().unwrap().fingerprint().unwrap(), dumped(&catalog)) == before);
    assert_eq!(catalog.store().verify().unwrap().partitions, 100_000);

    let past = catalog.view_at(dropped).unwrap();
    catalog.write(|tx| tx.restore_database(&past, "db")).unwrap();
    assert_eq!(catalog.view().unwrap().databases().count(), 0);
}

#[test]
fn a_living_table_gets_the_past_as_its_next_version() {
    let catalog = empty();
    fill(&catalog, KEYS, []);
    ["one", "two"].into_iter().for_each(|text| describe(&catalog, "t", text));
    catalog.write(|tx| tx.delete_table_version("db", "t", 0)).unwrap();
    assert!(restore_table(&catalog, "t", 2));
    let expected = [(3, "one"), (2, "two"), (1, "one"), (0, "")].map(|(id, text)| (id, text.to_owned()));
    assert_eq!(versions(&catalog, "t"), expected);
    assert!(!restore_table(&catalog, "t", 2));
}

#[test]
fn a_table_that_lives_under_another_name_is_copied_and_the_two_part_ways() {
    let catalog = empty();
    fill(&catalog, &[("a", "int"), ("b", "int")], [Partition::new(["1", "2"])]);
    catalog.write(|tx| tx.rename_table(("db", "t"), ("db", "u"))).unwrap();
    restore_table(&catalog, "t", 1);
    catalog.write(|tx| tx.add_partition("db", "u", Partition::new(["3", "2"]))).unwrap();
    let listed = |table| values(catalog.view().unwrap().partitions("db", table).filter("b = 2").unwrap());
    assert_eq!([listed("t"), listed("u")], [vec!["1/2"], vec!["1/2", "3/2"]]);

    // The name is newer than the commit, but the table is not.
    restore_table(&catalog, "u", 1);
    assert_eq!(listed("u"), ["1/2"]);
    catalog.store().verify().unwrap();
}

#[test]
fn a_table_brings_its_database_back_and_nothing_else() {
    let catalog = empty();
    fill(&catalog, KEYS, numbered(0..3));
    catalog.write(|tx| tx.create_table("db", Table::new("other"))).unwrap();
    catalog.write(|tx| tx.delete_database("db")).unwrap();
    restore_table(&catalog, "t", 2);
    let view = catalog.view().unwrap();
    assert_eq!((view.table_count("db").unwrap(), view.partitions("db", "t").count().unwrap()), (1, 3));
}

#[test]
fn only_a_view_of_the_same_catalog_will_do() {
    let catalog = empty();
    fill(&catalog, KEYS, []);
    for other in [
        catalog.store().fork().unwrap().catalog(),
        catalog.store().catalog_for("123456789012", "eu-west-1").unwrap(),
    ] {
        let past = other.view_at(0).unwrap();
        assert_eq!(kind(catalog.write(|tx| tx.restore_catalog(&past))), Some(ErrorKind::InvalidInput));
    }
}

#[test]
fn renames_keep_versions_and_partitions_and_refuse_a_taken_name() {
    let catalog = empty();
    fill(&catalog, KEYS, numbered(0..3));
    describe(&catalog, "t", "one");
    let before = dumped(&catalog);
    let moved = catalog.write(|tx| {
        tx.create_database(Database::new("other"))?;
        tx.create_table("other", Table::new("new"))?;
        assert_eq!(kind(tx.rename_table(("db", "t"), ("other", "NEW"))), Some(ErrorKind::AlreadyExists));
        assert_eq!(kind(tx.rename_database("db", "other")), Some(ErrorKind::AlreadyExists));
        tx.swap_tables(("db", "t"), ("other", "new"))?;
        tx.rename_database("other", "Third")?;
        assert_eq!(tx.partition("third", "new", &["2"])?.database_name.unwrap(), "third");
        tx.delete_table("db", "t")?;
        tx.rename_table(("third", "new"), ("db", "t"))?;
        tx.delete_database("third")
    });
    moved.unwrap();
    assert_eq!(dumped(&catalog), before);
}

#[test]
fn a_dropped_table_is_found_through_its_renamed_database() {
    let catalog = empty();
    fill(&catalog, KEYS, numbered(0..3));
    catalog.write(|tx| tx.rename_database("db", "new").and(tx.delete_table("new", "t"))).unwrap();
    let past = catalog.view_at(1).unwrap();
    catalog.write(|tx| tx.restore_table(&past, "new", "t")).unwrap();
    let view = catalog.view().unwrap();
    assert_eq!(view.partitions("new", "t").count().unwrap(), 3);
    assert!(gluestore::history::Diff::new(&past, &view).table("db", "t").to_vec().unwrap()[0].is_breaking);
}

#[test]
fn a_past_listing_resumes_after_a_partition_that_has_since_gone() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], numbered(0..3));
    catalog.write(|tx| tx.delete_partitions_where("db", "t", "n < 9")).unwrap();
    assert_eq!(values(catalog.view_at(1).unwrap().partitions("db", "t").after(&["0"])), ["1", "2"]);
}
