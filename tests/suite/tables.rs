//! Builders, formats, alterations, Hive names, and the SQL for them.

use gluestore::model::{
    Alterations, Column, Database, Partition, Position, SortOrder, Table, TableBuilder, TableFormat,
};
use gluestore::sql::{Answer, Sql};
use gluestore::{Catalog, ErrorKind, Result, StatisticsOf};
use serde_json::json;

use crate::support::{Folder, empty, import, kind, statistics};

fn builder() -> TableBuilder {
    Table::builder("T").columns(
        [("id", "int"), ("dt", "date"), ("name", "string")].map(|(name, kind)| Column::new(name, kind)),
    )
}

fn built(builder: TableBuilder) -> Result<Catalog> {
    let catalog = empty();
    catalog
        .write(|tx| tx.create_database(Database::new("db")).and_then(|()| tx.build_table("db", builder)))?;
    Ok(catalog)
}

fn table(catalog: &Catalog) -> Table {
    catalog.view().unwrap().table("db", "t").unwrap()
}

fn schema(columns: &[Column]) -> String {
    Vec::from_iter(columns.iter().map(|column| format!("{} {}", column.name, column.hive_type()))).join(", ")
}

fn sql(catalog: &Catalog, text: &str) -> Result<Vec<Answer>> {
    let script = Sql::parse(text, "db")?.warehouse("s3://w/");
    Ok(catalog.write(|tx| script.run(tx))?.into_value())
}

#[test]
fn a_builder_fills_in_storage_from_a_format_and_a_warehouse() {
    let described = builder().file_format("ORC").warehouse("s3://w/").partitioned_by(["DT"]).comment("c");
    let described = described.bucketed_by(["id"], 4).sorted_by("name", SortOrder::Descending);
    let found = table(
        &built(described.property("serde.parameter.orc.create.index", "true").property("k", "v")).unwrap(),
    );
    assert_eq!([schema(found.columns()), schema(found.keys())], ["id int, name string", "dt date"]);
    assert_eq!(
        json!(found.properties()),
        json!({"location": "s3://w/db/t", "format": "ORC", "comment": "c", "k": "v", "EXTERNAL": "TRUE",
            "input-format": "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
            "output-format": "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
            "serde-lib": "org.apache.hadoop.hive.ql.io.orc.OrcSerde", "serde.parameter.orc.create.index": "true"})
    );
    let format = json!(found.storage_descriptor.unwrap());
    assert_eq!(
        json!([format["NumberOfBuckets"], format["BucketColumns"], format["SortColumns"]]),
        json!([4, ["id"], [{"Column": "name", "SortOrder": 0}]])
    );

    for (format, serde) in [
        ("parquet", "ParquetHiveSerDe"),
        ("avro", "AvroSerDe"),
        ("json", "JsonSerDe"),
        ("csv", "OpenCSVSerde"),
        ("textfile", "LazySimpleSerDe"),
    ] {
        let found =
            table(&built(builder().file_format(format).location("s3://own").warehouse("s3://w")).unwrap());
        assert!(
            found.properties().get("serde-lib").unwrap().ends_with(serde)
                && found.location() == Some("s3://own")
        );
    }
    let refused = [
        builder().file_format("xlsx"),
        builder().partitioned_by(["nothing"]),
        builder().partitioned_by(["id", "dt", "name"]),
        builder().partitioned_by(["dt"]).bucketed_by(["dt"], 2),
        builder().bucketed_by(["id"], 0),
        builder().sorted_by("nothing", SortOrder::Ascending),
        builder().columns([Column::new("ID", "int")]),
        builder().property("comment", "c"),
        builder().property("table-format", "ICEBERG"),
        builder().not_null("id"),
    ];
    assert_eq!(refused.map(|builder| kind(built(builder))), [Some(ErrorKind::InvalidInput); 10]);
}

#[test]
fn formats_are_told_and_narrow_listing_and_loading() {
    let (catalog, serde) = (empty(), |name| json!({"SerdeInfo": {"SerializationLibrary": name}}));
    let tables = json!([{"Name": "delta", "Parameters": {"spark.sql.sources.provider": "DELTA"}, "StorageDescriptor": serde("ParquetHiveSerDe")},
        {"Name": "hive", "Parameters": {"classification": "parquet"}, "StorageDescriptor": serde("OrcSerde")},
        {"Name": "hudi", "StorageDescriptor": {"InputFormat": "org.apache.hudi.hadoop.HoodieParquetInputFormat"}},
        {"Name": "iceberg", "Parameters": {"table_type": "ICEBERG"}},
        {"Name": "parquet", "StorageDescriptor": serde("ParquetHiveSerDe")},
        {"Name": "view", "TableType": "VIRTUAL_VIEW"}]);
    import(&catalog, json!({"DatabaseName": "db", "TableList": tables}));
    let (view, wanted) = (catalog.view().unwrap(), [TableFormat::Hive, TableFormat::Delta]);
    assert!(
        view.tables("db").unwrap().map(Result::unwrap).all(|table| table.name == table.format().to_string())
    );
    assert_eq!(
        Vec::from_iter(view.tables_of_format("db", &wanted).unwrap().map(|table| table.unwrap().name)),
        ["delta", "hive"]
    );
    assert_eq!(
        ["hive", "hudi"].map(|name| kind(view.table_of_format("db", name, &wanted))),
        [None, Some(ErrorKind::NotFound)]
    );
    assert_eq!(kind(sql(&catalog, "ALTER TABLE iceberg ADD COLUMN a int")), Some(ErrorKind::InvalidInput));
    sql(&catalog, "ALTER TABLE iceberg SET TBLPROPERTIES ('k' = 'v')").unwrap();
}

#[test]
fn a_list_of_alterations_is_one_version_and_can_cascade() {
    let catalog = built(builder().partitioned_by(["dt"]).bucketed_by(["id"], 2).warehouse("s3://w")).unwrap();
    let filled = catalog.write(|tx| {
        tx.add_partition_by_name("db", "t", "dt=2026-08-01")?;
        tx.add_partition("db", "t", Partition::new(["2026-08-02"]))?;
        tx.set_column_statistics(&StatisticsOf::table("db", "t"), &statistics("name", 1))
    });
    filled.unwrap();
    let alter = |steps: Alterations| catalog.write(|tx| tx.alter_table("db", "t", &steps));
    let steps =
        Alterations::new().add_column(Column::new("a", "int"), Position::First).rename_column("ID", "key");
    let steps = steps
        .retype_column("key", "bigint")
        .drop_column("name")
        .add_column(Column::new("b", "date"), Position::Last);
    let steps =
        steps.move_column("a", Position::After("key".into())).comment_column("dt", "day").comment("c");
    assert_eq!(
        alter(steps.set_property("k", "v").remove_property("EXTERNAL").cascade(true)).unwrap().into_value().0,
        1
    );

    let (found, view) = (table(&catalog), catalog.view().unwrap());
    assert_eq!(schema(found.columns()), "key bigint, a int, b date");
    assert_eq!(
        json!([found.parameters, found.keys()[0].comment, json!(found.storage_descriptor)["BucketColumns"]]),
        json!([{"k": "v"}, "day", ["key"]])
    );
    let [own, bare] = <[_; 2]>::try_from(view.partitions("db", "t").to_vec().unwrap())
        .unwrap()
        .map(|each| each.storage_descriptor);
    assert_eq!((schema(&own.unwrap().columns.unwrap()), bare), (schema(found.columns()), None));
    assert_eq!(view.all_column_statistics("db", "t").unwrap().count(), 0);

    let then = || Alterations::new().set_property("lost", "v");
    let refused = [
        then().drop_column("dt"),
        then().drop_column("key"),
        then().drop_column("nothing"),
        then().rename_column("a", "DT"),
        then().add_column(Column::new("B", "int"), Position::Last),
        then().move_column("a", Position::After("dt".into())),
        then().set_property("serde-lib", "other"),
        then().set_property("comment", "c"),
        then().set_property("table_type", "ICEBERG"),
    ];
    assert_eq!(refused.map(|steps| kind(alter(steps))), [Some(ErrorKind::InvalidInput); 9]);
    assert!(!alter(Alterations::new().set_property("k", "v")).unwrap().changed());
    alter(then().rename("u")).unwrap();
    assert_eq!(catalog.view().unwrap().table("db", "u").unwrap().version_id.unwrap().0, 2);
}

#[test]
fn concurrent_alterations_lose_nothing() {
    let catalog = built(builder()).unwrap();
    std::thread::scope(|scope| {
        for (thread, catalog) in [&catalog; 4].into_iter().enumerate() {
            let steps = move |nth| {
                Alterations::new().add_column(Column::new(format!("c{thread}_{nth}"), "int"), Position::Last)
            };
            scope.spawn(move || {
                (0..10).for_each(|nth| {
                    assert!(catalog.write(|tx| tx.alter_table("db", "t", &steps(nth))).unwrap().changed())
                })
            });
        }
    });
    assert_eq!(table(&catalog).columns().len(), 43);
}

#[test]
fn hive_names_escape_and_come_back() {
    let catalog = built(builder().partitioned_by(["name", "dt"]).location("s3://b/t/")).unwrap();
    let values = [["", "2026-08-01"], ["100%zz é", "2026-08-01"], ["a/b=c:d", "2026-08-02"]];
    catalog.write(|tx| tx.add_partitions("db", "t", values.map(Partition::new))).unwrap();
    let view = catalog.view().unwrap();
    let names = Vec::from_iter(view.partition_names("db", "t").unwrap().map(Result::unwrap));
    assert_eq!(
        names,
        [
            "name=__HIVE_DEFAULT_PARTITION__/dt=2026-08-01",
            "name=100%25zz é/dt=2026-08-01",
            "name=a%2Fb%3Dc%3Ad/dt=2026-08-02"
        ]
    );
    for (name, values) in names.iter().zip(values) {
        assert_eq!(view.partition_by_name("db", "t", name).unwrap().values, values);
        catalog.write(|tx| tx.delete_partition_by_name("db", "t", name)).unwrap();
    }
    catalog.write(|tx| tx.add_partition_by_name("db", "t", "DT=2026-08-03/name=a%2fb")).unwrap();
    let added = catalog.view().unwrap().partitions("db", "t").to_vec().unwrap();
    assert_eq!(
        Vec::from_iter(added.iter().map(Partition::location)),
        [Some("s3://b/t/name=a%2Fb/dt=2026-08-03")]
    );
    assert_eq!(
        ["dt=1", "a/b", "name=a/day=1"].map(|name| kind(view.partition_by_name("db", "t", name))),
        [Some(ErrorKind::InvalidInput); 3]
    );
}

#[test]
fn sql_creates_alters_shows_and_drops() {
    let catalog = empty();
    let script = "CREATE DATABASE db;
        CREATE EXTERNAL TABLE t (a int, b string, c int) PARTITIONED BY (dt date, n int) TBLPROPERTIES ('format' = 'parquet', 'serde-name' = 's');
        ALTER TABLE t ADD PARTITION (dt='2026-08-01', n=10) PARTITION (dt='2026-08-01', n=9) PARTITION (dt='2026-08-02', n=1);
        ALTER TABLE t ADD COLUMNS (d date FIRST, e int), DROP COLUMN c, CHANGE b Name varchar(9) COMMENT 'who' AFTER d,
            ALTER COLUMN a TYPE bigint, RENAME COLUMN e TO f, SET TBLPROPERTIES ('comment' = 'sales', 'k' = 'v') CASCADE;
        ALTER TABLE t PARTITION (dt='2026-08-02', n=1) SET LOCATION 's3://else';
        SHOW PARTITIONS t PARTITION (dt='2026-08-01');
        ALTER TABLE t DROP IF EXISTS PARTITION (dt='2026-08-01'), PARTITION (dt='1999-01-01', n=1);
        SHOW PARTITIONS t";
    let names = |names: &[&str]| Answer::Names(names.iter().map(ToString::to_string).collect());
    assert_eq!(
        sql(&catalog, script).unwrap(),
        [names(&["dt=2026-08-01/n=9", "dt=2026-08-01/n=10"]), names(&["dt=2026-08-02/n=1"])]
    );
    let found = table(&catalog);
    assert_eq!(schema(found.columns()), "d date, Name varchar(9), a bigint, f int");
    assert_eq!(
        (found.format(), found.location(), found.description.as_deref()),
        (TableFormat::Parquet, Some("s3://w/db/t"), Some("sales"))
    );
    assert_eq!((catalog.view().unwrap().commit(), found.version_id.unwrap().0), (1, 1));

    let [Answer::Ddl(ddl)] = &sql(&catalog, "SHOW CREATE TABLE t").unwrap()[..] else { panic!() };
    let before = catalog.view().unwrap().table_fingerprint("db", "t").unwrap();
    sql(&catalog, &format!("DROP TABLE t;\n{ddl}")).unwrap();
    assert_eq!(catalog.view().unwrap().table_fingerprint("db", "t").unwrap(), before);

    for (text, expected) in [
        ("DROP TABLE t;\n  DROP TABLE t", "2:3: there is no table"),
        ("CREATE TABLE t (a int)", "1:1: the table \"db.t\" already exists"),
        (
            "ALTER TABLE t SET TBLPROPERTIES ('format' = 'orc')",
            "1:1: table \"t\": the property format cannot change",
        ),
        (
            "ALTER TABLE t ADD COLUMN g int DEFAULT 1",
            "1:32: a Glue table cannot hold constraints or defaults",
        ),
        ("DROP DATABASE db", "1:1: the database \"db\" has tables"),
        ("DROP VIEW t", "1:1: \"t\" is not a view"),
        (
            "SELECT 1",
            "1:1: invalid DDL: expected CREATE, ALTER, DROP, SHOW, DESCRIBE, MSCK REPAIR TABLE or USE",
        ),
    ] {
        let error = sql(&catalog, text).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{text}: {error}");
    }
    assert_eq!(catalog.view().unwrap().commit(), 2);
    let moved = "CREATE DATABASE e; ALTER TABLE t RENAME TO e.u; DROP DATABASE db; DROP TABLE IF EXISTS t; SHOW DATABASES; SHOW TABLES IN e";
    assert_eq!(sql(&catalog, moved).unwrap(), [names(&["e"]), names(&["u"])]);
}

#[test]
fn show_reads_the_past_and_creates_no_store() {
    let folder = Folder::new();
    assert_eq!(
        ["SHOW TABLES", "DROP TABLE t"].map(|text| folder.run(&["gluestore", "sql", text]).status),
        [3, 2]
    );
    folder.ok(&["gluestore", "sql", "CREATE TABLE t (a int)", "--dry-run"]);
    assert!(!folder.store().exists());
    folder.ok(&["gluestore", "sql", "CREATE TABLE t (a int)"]);
    folder.ok(&["gluestore", "sql", "DROP TABLE t"]);
    assert_eq!(folder.ok(&["gluestore", "sql", "SHOW TABLES", "--at", "1"]), "t\n");
    assert_eq!(folder.run(&["gluestore", "sql", "CREATE TABLE t (a int)", "--at", "1"]).status, 2);
}
