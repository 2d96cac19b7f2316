use gluestore::history::{Change, Diff};
use gluestore::interchange::{Import, ImportOptions};
use gluestore::model::{Column, Database, Partition, SerdeInfo, StorageDescriptor, StorageFormat, Table};
use gluestore::{Catalog, View};
use serde_json::json;

use crate::support::{Folder, LAKE, dumped, empty, fill, import, keyed, numbered, ticking};

fn flag(is_breaking: bool) -> &'static str {
    if is_breaking { "!" } else { "" }
}

fn details(from: &Table, to: &Table, noise: bool) -> Vec<String> {
    let found = Diff::of_tables(from, to, noise).into_iter().flat_map(|change| change.details);
    found
        .map(|detail| {
            format!("{:?} {:?} {}{}", detail.edit, detail.aspect, detail.name, flag(detail.is_breaking))
        })
        .collect()
}

fn headings(from: &View, to: &View) -> Vec<String> {
    let heading = |change: Change| {
        let names =
            [Some(change.database_name), change.table_name].into_iter().flatten().chain(change.values);
        format!("{:?} {}{}", change.edit, names.collect::<Vec<_>>().join("."), flag(change.is_breaking))
    };
    Diff::new(from, to).to_vec().unwrap().into_iter().map(heading).collect()
}

/// Columns as `name type`, split by semicolons.
fn table(serde: &str, columns: &str) -> Table {
    let columns = columns.split(';').map(|column| column.trim().split_once(' ').unwrap());
    let descriptor = StorageDescriptor::default()
        .columns(columns.map(|(name, data_type)| Column::new(name, data_type)).collect::<Vec<_>>())
        .format(StorageFormat::default().serde_info(SerdeInfo::default().serialization_library(serde)));
    Table::new("t").storage_descriptor(descriptor)
}

#[test]
fn columns_are_named_down_into_nested_types() {
    let old =
        table("Parquet", "a int; b string; c array<struct<x:int,y:map<string,float>>>; d date; e bigint");
    let new = table("Parquet", "d date; a bigint; n int; c array<struct<y:map<string,double>,z:int>>; e int");
    assert_eq!(
        details(&old, &new, false),
        [
            "Removed Column b!",
            "Moved Column d",
            "Retyped Column a",
            "Added Column n",
            "Removed Column c.element.x!",
            "Retyped Column c.element.y.value",
            "Added Column c.element.z",
            "Retyped Column e!",
        ]
    );
}

#[test]
fn a_shift_breaks_only_formats_that_are_read_by_position() {
    let shifted = |serde| {
        details(
            &table(serde, "a int; b int; c int"),
            &table(serde, "c int; a int; m int; b int; z int"),
            false,
        )
    };
    assert_eq!(shifted("OpenCSVSerde"), ["Moved Column c!", "Added Column m!", "Added Column z"]);
    assert_eq!(shifted("JsonSerDe"), ["Moved Column c", "Added Column m", "Added Column z"]);
}

#[test]
fn keys_location_format_and_parameters_are_told_apart_from_noise() {
    let of = |value| serde_json::from_value::<Table>(value).unwrap();
    let old = of(json!({"Name": "t", "UpdateTime": 1, "Parameters": {"sizeKey": "1", "team": "a"},
        "PartitionKeys": [{"Name": "dt", "Type": "string"}],
        "StorageDescriptor": {"Location": "s3://a", "NumberOfBuckets": -1, "Columns": [{"Name": "Id", "Type": "INTEGER"}],
            "SerdeInfo": {"Parameters": {"field.delim": ","}}}}));
    let new = of(json!({"Name": "t", "UpdateTime": 2, "Parameters": {"sizeKey": "2", "team": "b"},
        "PartitionKeys": [{"Name": "dt", "Type": "date"}, {"Name": "hour", "Type": "int"}],
        "StorageDescriptor": {"Location": "s3://b", "NumberOfBuckets": 0, "Columns": [{"Name": "id", "Type": "int"}],
            "BucketColumns": [], "SerdeInfo": {"Parameters": {"field.delim": ";"}}}}));
    let shown = [
        "Retyped PartitionKey dt!",
        "Added PartitionKey hour!",
        "Changed Parameter team",
        "Changed Location Location!",
        "Changed Format SerdeInfo.Parameters.field.delim!",
    ];
    assert_eq!(details(&old, &new, false), shown);
    let mut noise = details(&old, &new, true);
    noise.retain(|detail| !shown.contains(&detail.as_str()));
    assert_eq!(
        noise,
        [
            "Changed Column id",
            "Changed Column id",
            "Changed Parameter sizeKey",
            "Added Format BucketColumns",
            "Changed Format NumberOfBuckets",
            "Changed Other UpdateTime",
        ]
    );
}

#[test]
fn commits_show_renames_and_partitions_and_hide_a_rewrite_of_the_same() {
    let (catalog, tick) = ticking();
    fill(&catalog, &[("n", "int")], numbered(0..5));
    tick(5);
    catalog.write(|tx| tx.update_table("db", keyed("t", &[("n", "int")]))).unwrap();
    let changed = catalog.write(|tx| {
        tx.create_database(Database::new("new"))?;
        tx.rename_table(("db", "t"), ("new", "u"))?;
        tx.delete_partition("new", "u", &["1"])?;
        tx.update_partition("new", "u", &["2"], Partition::default().parameters([("team", "a")]))?;
        tx.update_partition("new", "u", &["3"], Partition::default().parameters([("numRows", "9")]))?;
        tx.add_partitions("new", "u", numbered(10..11))
    });
    changed.unwrap();
    let [first, second, third] = [1, 2, 3].map(|commit| catalog.view_at(commit).unwrap());
    assert!(headings(&first, &second).is_empty());
    assert_eq!(Diff::new(&first, &second).noise(true).to_vec().unwrap()[0].details.len(), 2);
    assert_eq!(
        headings(&first, &third),
        ["Added new", "Renamed new.u!", "Removed new.u.1", "Changed new.u.2", "Added new.u.10"]
    );
    assert_eq!(
        Diff::new(&third, &first)
            .table("db", "t")
            .for_each(|_| Ok::<_, gluestore::Error>(()))
            .unwrap()
            .hidden,
        1
    );
}

fn against(catalog: &Catalog, file: impl ToString) -> Vec<String> {
    let import = Import::new(ImportOptions::new()).unwrap().read("in.json", file.to_string().as_bytes());
    headings(&import.unwrap().to_view().unwrap(), &catalog.view().unwrap())
}

#[test]
fn a_file_speaks_only_for_what_it_lists_in_full() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], numbered(0..2));
    let (dump, table) = (dumped(&catalog), catalog.view().unwrap().table("db", "t").unwrap());
    import(&catalog, json!([{"Name": "u", "DatabaseName": "db"}, {"Name": "v", "DatabaseName": "other"}]));
    import(&catalog, json!({"Database": {"Name": "db", "Description": "new"}}));
    catalog.write(|tx| tx.add_partitions("db", "t", numbered(2..3))).unwrap();

    let partition = |value| json!({"Values": [value], "DatabaseName": "db", "TableName": "t"});
    assert!(against(&catalog, json!({"Table": table})).is_empty());
    assert!(against(&catalog, json!({"TableList": [table], "NextToken": "more"})).is_empty());
    assert_eq!(against(&catalog, json!({"TableList": [table]})), ["Added db.u"]);
    assert_eq!(against(&catalog, json!({"Partition": partition("9")})), ["Removed db.t.9"]);
    assert_eq!(against(&catalog, json!({"Partitions": [partition("0"), partition("1")]})), ["Added db.t.2"]);
    assert_eq!(against(&catalog, json!({"DatabaseList": [{"Name": "db"}]})), ["Changed db", "Added other"]);
    assert_eq!(
        against(&catalog, dump),
        ["Changed db", "Added db.t.2", "Added db.u", "Added other", "Added other.v"]
    );
}

#[test]
fn the_command_takes_every_kind_of_side_and_exits_with_1_on_a_difference() {
    let folder = Folder::with_lake();
    for words in [
        &["gluestore", "label", "start"][..],
        &["catalog-dump", "--format", "snapshot", "-o", "start.snapshot"],
        &["catalog-dump", "--format", "ndjson", "-o", "start.ndjson"],
        &["catalog-compact", "--into", "copy"],
        &["gluestore", "rename", "raw.countries", "raw.nations"],
    ] {
        folder.ok(words);
    }
    let old_sides = ["1", "start", "@start", "start.snapshot", "start.ndjson", "copy", "copy@1", LAKE];
    for side in old_sides {
        assert_eq!(folder.ok(&["gluestore", "diff", side, "start.snapshot"]), "", "{side}");
        assert_eq!(folder.ok(&["gluestore", "diff", side, "--database", "lake"]), "", "{side}");
        let ran = folder.run(&["gluestore", "diff", side, "--json"]);
        let report: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
        assert_eq!((ran.status, &report["Breaking"]), (1, &json!(1)), "{side}");
    }
    assert_eq!(folder.run(&["gluestore", "diff", "lake.events@0"]).status, 1);
    folder.ok(&["gluestore", "diff", "lake.events@2"]);
    folder.ok(&["gluestore", "diff", "0", "--breaking"]);
    folder.ok(&["gluestore", "diff", "copy", "start.ndjson", "--store", "missing"]);
}
