use gluestore::history::Diff;
use gluestore::model::{Database, Partition, PartitionIndex, Table};
use gluestore::{Catalog, StatisticsOf};
use serde_json::{Value, json};

use crate::support::{empty, fill, import, import_with, keyed, numbered, statistics, ticking};

#[test]
fn stores_filled_in_different_orders_and_at_different_times_agree() {
    let keys = &[("n", "int")];
    let direct = empty();
    fill(&direct, keys, numbered(0..50));
    let owner = StatisticsOf::partition("db", "t", &["7"]);
    direct.write(|tx| tx.set_column_statistics(&owner, &statistics("id", 1))).unwrap();

    let (roundabout, tick) = ticking();
    tick(1000);
    let filled = roundabout.write(|tx| {
        tx.create_database(Database::new("first").description("goes"))?;
        tx.create_table("first", Table::new("gone"))?;
        tx.create_table("first", keyed("u", &[("n", "string")]))?;
        tx.add_partitions("first", "u", (0..60).rev().map(|number| Partition::new([number.to_string()])))?;
        tx.update_table("first", keyed("u", keys))?;
        tx.create_partition_index("first", "u", PartitionIndex::new("gone", ["n"]))?;
        tx.delete_partition_index("first", "u", "gone")?;
        tx.rename_database("first", "db")?;
        tx.rename_table(("db", "u"), ("db", "t"))?;
        tx.set_column_statistics(&StatisticsOf::partition("db", "t", &["55"]), &statistics("id", 1))?;
        tx.set_column_statistics(
            &owner,
            &statistics("id", 1).analyzed_time(gluestore::model::Timestamp::from_seconds(5)),
        )?;
        tx.delete_partitions_where("db", "t", "n >= 50")?;
        tx.delete_table("db", "gone")?;
        tx.update_database(Database::new("db"))
    });
    filled.unwrap();
    let [first, second] = [direct, roundabout].map(|catalog| {
        let view = catalog.view().unwrap();
        [
            view.fingerprint(),
            view.database_fingerprint("db"),
            view.table_fingerprint("db", "t"),
            view.partitions_fingerprint("db", "t"),
        ]
        .map(Result::unwrap)
    });
    assert_eq!(first, second);
}

/// A dump with a value in members of every kind.
fn everything() -> Value {
    let descriptor = json!({
        "Columns": [{"Name": "id", "Type": "int", "Comment": "c", "Parameters": {"k": "v"}, "Later": 1}],
        "Location": "s3://b/t/", "AdditionalLocations": ["s3://b/u/"], "InputFormat": "in", "OutputFormat": "out",
        "Compressed": false, "NumberOfBuckets": 4, "BucketColumns": ["id"], "StoredAsSubDirectories": false,
        "SerdeInfo": {"Name": "s", "SerializationLibrary": "lib", "Parameters": {"k": "v"}},
        "SortColumns": [{"Column": "id", "SortOrder": 1}], "SkewedInfo": {"SkewedColumnNames": ["id"]},
        "SchemaReference": {"SchemaVersionNumber": 1}, "Parameters": {"k": "v"}, "Later": "x"
    });
    json!({
        "DatabaseList": [{"Name": "db", "Description": "d", "LocationUri": "s3://b/", "Parameters": {"k": "v"},
            "CreateTableDefaultPermissions": [{"Permissions": ["ALL"]}], "Later": true}],
        "TableList": [{"Name": "t", "DatabaseName": "db", "Description": "d", "Owner": "o", "Retention": 1,
            "TableType": "EXTERNAL_TABLE", "ViewOriginalText": "a", "ViewExpandedText": "b", "Parameters": {"k": "v"},
            "IsRegisteredWithLakeFormation": false, "IsMultiDialectView": false, "IsMaterializedView": false,
            "TargetTable": {"Name": "u"}, "FederatedTable": {"Identifier": "i"}, "ViewDefinition": {"Definer": "me"},
            "PartitionKeys": [{"Name": "a", "Type": "string"}, {"Name": "b", "Type": "string", "Comment": "c"}],
            "StorageDescriptor": descriptor, "Later": [1]}],
        "Partitions": [{"DatabaseName": "db", "TableName": "t", "Values": ["1", "2"], "Parameters": {"k": "7"},
            "StorageDescriptor": descriptor, "Later": 1}],
        "DatabaseTagsList": [{"DatabaseName": "db", "Tags": {"k": "v"}}],
        "UserDefinedFunctions": [{"DatabaseName": "db", "FunctionName": "f", "ClassName": "C"}],
        "PartitionIndexes": [{"DatabaseName": "db", "TableName": "t", "IndexName": "i", "Keys": ["a"]}],
        "ColumnStatisticsList": [{"DatabaseName": "db", "TableName": "t", "ColumnName": "id", "ColumnType": "int",
            "StatisticsData": {"Type": "LONG", "LongColumnStatisticsData": {"NumberOfNulls": 1}}}]
    })
}

fn leaves(value: &Value, pointer: String) -> Vec<String> {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(name, inner)| leaves(inner, format!("{pointer}/{name}"))).collect()
        }
        Value::Array(items) => {
            (0..).zip(items).flat_map(|(nth, item)| leaves(item, format!("{pointer}/{nth}"))).collect()
        }
        _ => vec![pointer],
    }
}

#[test]
fn a_change_of_any_one_field_alters_the_fingerprint_and_shows_in_a_diff() {
    let original = empty();
    import(&original, everything());
    let prints = |catalog: &Catalog| {
        let view = catalog.view().unwrap();
        [view.fingerprint(), view.table_fingerprint("db", "t"), view.partitions_fingerprint("db", "t")]
            .map(Result::ok)
    };
    let mut tried = 0;
    for pointer in leaves(&everything(), String::new()) {
        let (mut changed, catalog) = (everything(), empty());
        let leaf = changed.pointer_mut(&pointer).unwrap();
        *leaf = match &leaf {
            Value::Bool(truth) => json!(!truth),
            Value::Number(number) => json!(number.as_i64().unwrap() - 1),
            text => json!(format!("{}x", text.as_str().unwrap())),
        };
        // A change of a name may leave another object without its owner.
        if import_with(&catalog, Default::default(), changed.to_string()).is_err() {
            continue;
        }
        let differs: Vec<bool> =
            prints(&original).iter().zip(prints(&catalog)).map(|(old, new)| *old != new).collect();
        assert_eq!(
            differs,
            [true, pointer.starts_with("/TableList"), pointer.starts_with("/Partitions")],
            "{pointer}"
        );
        let views = [&original, &catalog].map(|catalog| catalog.view().unwrap());
        let is_statistic = pointer.starts_with("/ColumnStatistics");
        assert!(
            !Diff::new(&views[0], &views[1]).noise(is_statistic).to_vec().unwrap().is_empty(),
            "{pointer}"
        );
        tried += 1;
    }
    assert!(tried > 75, "{tried}");
}
