//! Glue's rules for names, shapes, versions and fingerprints.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use gluestore::model::{Database, Partition, Table, Timestamp};
use gluestore::{ErrorKind, ObjectKind, Store};
use serde_json::{Value, json};

use crate::support::{NOW, empty, fill, keyed, kind, numbered, values};

#[test]
fn names_are_folded_and_checked() {
    let catalog = empty();
    catalog.write(|tx| tx.create_database(Database::new("Lake"))).unwrap();
    catalog.write(|tx| tx.create_table("LAKE", keyed("Événements", &[("Day", "date")]))).unwrap();
    let table = catalog.view().unwrap().table("lake", "ÉVÉNEMENTS").unwrap();
    assert_eq!(
        [&*table.name, table.database_name.as_ref().unwrap(), &table.keys()[0].name],
        ["événements", "lake", "Day"]
    );

    let create = |name: &str| kind(catalog.write(|tx| tx.create_table("lake", Table::new(name))));
    assert_eq!(create("événements"), Some(ErrorKind::AlreadyExists));
    assert_eq!(create(&"é".repeat(255)), None);
    for name in ["", "two\nlines", &"x".repeat(256)] {
        assert_eq!(create(name), Some(ErrorKind::InvalidInput));
    }
    assert_eq!(catalog.view().unwrap().table("nope", "t").unwrap_err().object(), Some(ObjectKind::Database));
}

#[test]
fn each_account_and_region_has_its_own_catalog() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], []);
    let store = catalog.store();
    for (account, region) in [("210987654321", "us-east-1"), ("123456789012", "eu-west-1")] {
        let other = store.catalog_for(account, region).unwrap();
        assert_eq!(other.view().unwrap().databases().count(), 0);
        fill(&other, &[("n", "int")], numbered(0..3));
        assert_eq!(other.view().unwrap().table("db", "t").unwrap().catalog_id.unwrap(), account);
    }
    assert_eq!(catalog.view().unwrap().partitions("db", "t").count().unwrap(), 0);
    assert_eq!(store.catalogs().unwrap().len(), 3);
    assert_eq!(kind(store.catalog_for("12", "us-east-1")), Some(ErrorKind::InvalidInput));
}

#[test]
fn the_whole_shape_comes_back_with_unknown_members_at_any_depth() {
    let descriptor = json!({
        "Columns": [{"Name": "id", "Type": "int", "Comment": "", "Parameters": {}, "Masked": true}],
        "Location": "s3://b/t/", "AdditionalLocations": [], "InputFormat": "i", "OutputFormat": "o",
        "Compressed": true, "NumberOfBuckets": 4, "BucketColumns": ["id"], "StoredAsSubDirectories": true,
        "SerdeInfo": {"Name": "s", "SerializationLibrary": "l", "Parameters": {"a": "b"}, "Flavour": [1.5]},
        "SortColumns": [{"Column": "id", "SortOrder": 1}], "Parameters": {"n": "007"},
        "SkewedInfo": {"SkewedColumnNames": ["id"], "SkewedColumnValues": [], "SkewedColumnValueLocationMaps": {}},
        "SchemaReference": {"SchemaId": {"RegistryName": "r", "SchemaName": "s"}, "SchemaVersionNumber": 2},
        "Tiering": {"Days": 30},
    });
    let table = json!({
        "Name": "t", "DatabaseName": "db", "CatalogId": "123456789012", "VersionId": "0", "Description": "", "Owner": "o",
        "CreateTime": NOW, "UpdateTime": NOW, "LastAccessTime": 5.25, "LastAnalyzedTime": 6, "Retention": 9,
        "StorageDescriptor": descriptor, "PartitionKeys": [{"Name": "k"}], "Parameters": {},
        "ViewOriginalText": "a", "ViewExpandedText": "b", "TableType": "VIRTUAL_VIEW",
        "IsRegisteredWithLakeFormation": true, "IsMultiDialectView": true, "IsMaterializedView": false,
        "TargetTable": {"CatalogId": "1", "DatabaseName": "d", "Name": "n", "Region": "r"},
        "FederatedTable": {"Identifier": "i", "ConnectionName": "c"},
        "ViewDefinition": {"IsProtected": true, "Representations": [{"Dialect": "ATHENA", "IsStale": false, "Plan": {}}]},
        "Status": {"State": "FAILED", "Error": {"ErrorCode": "E"}, "Details": {"RequestedChange": {"Name": "t"}}},
        "NewMember": {"Deep": [{"Er": null}]},
    });
    let partition = json!({
        "Values": ["a\u{0}b"], "DatabaseName": "db", "TableName": "t", "CatalogId": "123456789012", "CreationTime": NOW,
        "LastAccessTime": -1, "LastAnalyzedTime": 1.5, "StorageDescriptor": descriptor, "Parameters": {"n": "+1"}, "New": 1,
    });
    let catalog = empty();
    let stored = catalog.write(|tx| {
        tx.create_database(Database::new("db"))?;
        tx.create_table("db", serde_json::from_value(table.clone()).unwrap())?;
        tx.add_partition("db", "t", serde_json::from_value(partition.clone()).unwrap())
    });
    stored.unwrap();
    let view = catalog.store().scratch_copy().unwrap().catalog().view().unwrap();
    assert_eq!(json!(view.table("db", "t").unwrap()), table);
    assert_eq!(json!(view.partition("db", "t", &["a\0b"]).unwrap()), partition);
}

#[test]
fn absent_members_stay_absent_and_defaults_are_filled_in() {
    let catalog = empty();
    fill(&catalog, &[], []);
    let table = json!(catalog.view().unwrap().table("db", "t").unwrap());
    assert_eq!(
        (&table["Parameters"], &table["PartitionKeys"], &table["Retention"]),
        (&Value::Null, &json!([]), &json!(0))
    );
    assert_eq!(table["StorageDescriptor"]["SortColumns"], json!([]));
}

#[test]
fn partitions_that_no_longer_fit_the_keys_are_listed_and_deleted() {
    let catalog = empty();
    fill(&catalog, &[("n", "string")], numbered(9..11));
    let rekeyed = catalog.write(|tx| {
        tx.update_table("db", keyed("t", &[("n", "int"), ("r", "string")]))?;
        assert_eq!(kind(tx.add_partition("db", "t", Partition::new(["1"]))), Some(ErrorKind::InvalidInput));
        tx.add_partition("db", "t", Partition::new(["11", "eu"]))
    });
    let (before, view) = (catalog.view_at(rekeyed.unwrap().number() - 1).unwrap(), catalog.view().unwrap());
    assert_eq!(values(before.partitions("db", "t")), ["10", "9"]);
    assert_eq!(values(view.partitions("db", "t")), ["9", "10", "11/eu"]);
    assert_eq!(values(view.partitions("db", "t").filter("r <> 'us'").unwrap()), ["11/eu"]);
    assert_eq!(view.partition_first_commit("db", "t", &["9"]).unwrap(), 1);
    catalog.write(|tx| tx.delete_partition("db", "t", &["9"])).unwrap();
    assert_eq!(catalog.store().verify().unwrap().partitions, 2);
}

#[test]
fn fingerprints_follow_content_and_not_how_it_came_about() {
    let (direct, roundabout) = (empty(), Store::in_memory().unwrap().catalog());
    fill(&direct, &[("n", "int")], numbered(0..5));
    fill(&roundabout, &[("n", "string")], numbered(3..9));
    let fingerprint = |catalog: &gluestore::Catalog| catalog.view().unwrap().fingerprint().unwrap();
    roundabout.write(|tx| tx.update_table("db", keyed("t", &[("n", "int")]).retention(0))).unwrap();
    roundabout.write(|tx| tx.add_partitions("db", "t", numbered(0..3))).unwrap();
    assert_ne!(fingerprint(&direct), fingerprint(&roundabout));
    roundabout.write(|tx| tx.delete_partitions_where("db", "t", "n >= 5")).unwrap();
    assert_eq!(fingerprint(&direct), fingerprint(&roundabout));
}

#[test]
fn commits_are_recorded_and_their_time_never_runs_backwards() {
    let seconds = Arc::new(AtomicI64::new(1000));
    let clock = Arc::clone(&seconds);
    let store = Store::options()
        .clock(move || Timestamp::from_seconds(clock.load(Ordering::Relaxed)))
        .in_memory()
        .unwrap();
    let catalog = store.catalog().with_author("loader");
    fill(&catalog, &[("n", "int")], []);
    for (time, table) in [(500, "u"), (2000, "v")] {
        seconds.store(time, Ordering::Relaxed);
        let created = catalog.write(|tx| {
            tx.set_message("another");
            tx.create_table("db", Table::new(table))
        });
        created.unwrap();
    }
    let second = store.commit_info(2).unwrap();
    assert_eq!(
        (second.time.as_seconds(), second.author.as_deref(), second.message.as_deref()),
        (1000, Some("loader"), Some("another"))
    );
    assert_eq!(catalog.view_at(Timestamp::from_seconds(1999)).unwrap().commit(), 2);
}
