//! Iceberg tables through the library, SQL, templates and Glue's protocol.

use gluestore::cloudformation::{Deployment, Template};
use gluestore::glue::{Caller, Glue};
use gluestore::iceberg::Warehouse;
use gluestore::model::{
    Alterations, Column, Database, Position, SortOrder, Table, TableBuilder, TableFormat,
};
use gluestore::{Catalog, ErrorKind, Result};
use serde_json::{Value, json};

use crate::support::{Folder, empty, kind};

struct Lake {
    folder: Folder,
    warehouse: Warehouse,
    catalog: Catalog,
}

impl Lake {
    fn new() -> Self {
        let folder = Folder::new();
        let warehouse = Warehouse::new(folder.path("lake").to_str().unwrap()).unwrap();
        let catalog = empty().with_warehouse(&warehouse);
        catalog.write(|tx| tx.create_database(Database::new("db"))).unwrap();
        Self { folder, warehouse, catalog }
    }

    fn build(&self, builder: TableBuilder) -> Result<()> {
        self.catalog.write(|tx| tx.build_table("db", builder)).map(drop)
    }

    fn alter(&self, steps: Alterations) -> Result<()> {
        self.catalog.write(|tx| tx.alter_table("db", "t", &steps)).map(drop)
    }

    fn table(&self) -> Table {
        self.catalog.view().unwrap().table("db", "t").unwrap()
    }

    fn metadata(&self) -> Value {
        let file = self.table().metadata_location().unwrap().strip_prefix("file://").unwrap().to_owned();
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
    }

    fn fields(&self) -> Value {
        let metadata = self.metadata();
        metadata["schemas"][metadata["current-schema-id"].as_u64().unwrap() as usize]["fields"].clone()
    }

    fn columns(&self) -> String {
        let shown = |column: &Column| format!("{} {}", column.name, column.data_type.as_ref().unwrap());
        Vec::from_iter(self.table().columns().iter().filter(|column| column.is_current()).map(shown))
            .join(", ")
    }

    fn files(&self) -> usize {
        std::fs::read_dir(self.folder.path("lake/db/t/metadata")).map_or(0, Iterator::count)
    }

    fn call(&self, operation: &str, mut request: Value) -> Value {
        request["DatabaseName"] = json!("db");
        let glue = Glue::new(self.catalog.store().clone()).warehouse(self.warehouse.clone());
        serde_json::from_slice(
            glue.call(operation, &Caller::default(), request.to_string().as_bytes()).body(),
        )
        .unwrap()
    }
}

fn iceberg(columns: &[(&str, &str)]) -> TableBuilder {
    Table::builder("t")
        .table_format(TableFormat::Iceberg)
        .columns(columns.iter().map(|(name, of)| Column::new(*name, *of)))
}

#[test]
fn every_type_has_its_iceberg_type_and_its_glue_type() {
    let types = [
        ("boolean", "boolean", "boolean"),
        ("byte", "int", "int"),
        ("tinyint", "int", "int"),
        ("short", "int", "int"),
        ("smallint", "int", "int"),
        ("integer", "int", "int"),
        ("long", "long", "bigint"),
        ("float", "float", "float"),
        ("double", "double", "double"),
        ("decimal(12,3)", "decimal(12, 3)", "decimal(12,3)"),
        ("string", "string", "string"),
        ("varchar(9)", "string", "string"),
        ("char(2)", "string", "string"),
        ("date", "date", "date"),
        ("time(6)", "time", "string"),
        ("timestamp(6)", "timestamp", "timestamp"),
        ("timestamptz(6)", "timestamptz", "timestamp"),
        ("binary", "binary", "binary"),
        ("fixed(16)", "binary", "binary"),
        ("uuid", "uuid", "string"),
    ];
    for (given, own, shown) in types {
        let lake = Lake::new();
        lake.build(iceberg(&[("c", given), ("n", &format!("map<string,array<struct<f:{given}>>>"))]))
            .unwrap();
        assert_eq!(lake.fields()[0]["type"].as_str().unwrap().replace(' ', ""), own.replace(' ', ""));
        assert_eq!(lake.columns(), format!("c {shown}, n map<string,array<struct<f:{shown}>>>"));
    }
    for refused in [
        "timestamp(3)",
        "time(9)",
        "uniontype<int,string>",
        "interval_day_time",
        "decimal(39,0)",
        "struct<a:int,A:int>",
        "",
    ] {
        let lake = Lake::new();
        assert_eq!(
            (kind(lake.build(iceberg(&[("c", refused)]))), lake.files()),
            (Some(ErrorKind::InvalidInput), 0),
            "{refused}"
        );
    }
}

#[test]
fn a_new_table_has_its_transforms_its_order_and_the_marks_that_clients_expect() {
    let lake = Lake::new();
    let columns = [
        ("id", "bigint"),
        ("s", "string"),
        ("y", "date"),
        ("m", "date"),
        ("d", "timestamp"),
        ("h", "timestamptz"),
    ];
    let keys = ["S", "year(y)", "months(m)", "day(d)", "hour(h)", "bucket(16, id)", "truncate(s, 4)"];
    let builder = iceberg(&columns)
        .not_null("id")
        .comment("why")
        .file_format("ORC")
        .sorted_by("id", SortOrder::Descending);
    for bad in ["hour(y)", "bucket(0, id)", "week(d)", "day(nothing)", "bucket(id)"] {
        assert_eq!(
            kind(lake.build(builder.clone().partitioned_by([bad]))),
            Some(ErrorKind::InvalidInput),
            "{bad}"
        );
    }
    lake.build(builder.clone().partitioned_by(keys.map(str::to_lowercase))).unwrap();
    assert_eq!((kind(lake.build(builder)), lake.files()), (Some(ErrorKind::AlreadyExists), 1));

    let (metadata, table) = (lake.metadata(), lake.table());
    let fields = metadata["partition-specs"][0]["fields"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(fields.map(|field| field["transform"].as_str().unwrap())),
        ["identity", "year", "month", "day", "hour", "bucket[16]", "truncate[4]"]
    );
    assert_eq!(
        metadata["sort-orders"][0]["fields"],
        json!([{"source-id": 1, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}])
    );
    assert_eq!(
        (&metadata["format-version"], &metadata["properties"]),
        (&json!(2), &json!({"comment": "why", "write.format.default": "orc"}))
    );
    assert_eq!(
        json!(table.columns()[0].parameters),
        json!({"iceberg.field.id": "1", "iceberg.field.optional": "false", "iceberg.field.current": "true"})
    );
    assert_eq!(
        (table.table_type.as_deref(), table.properties().get("table_type")),
        (Some("EXTERNAL_TABLE"), Some("ICEBERG"))
    );
    assert_eq!((table.keys(), table.location()), (&[][..], metadata["location"].as_str()));

    lake.build(Table::builder("again").property("metadata_location", table.metadata_location().unwrap()))
        .unwrap();
    assert_eq!(
        (lake.catalog.view().unwrap().table("db", "again").unwrap().columns(), lake.files()),
        (table.columns(), 1)
    );
}

#[test]
fn alterations_keep_field_ids_and_are_one_file_or_none() {
    let lake = Lake::new();
    let columns = [
        ("id", "int"),
        ("old", "float"),
        ("at", "timestamptz"),
        ("items", "array<struct<sku:string,n:int>>"),
        ("m", "map<string,decimal(5,2)>"),
    ];
    lake.build(iceberg(&columns).not_null("id").partitioned_by(["day(at)"])).unwrap();
    let before = lake.fields();
    let steps = Alterations::new()
        .retype_column("id", "bigint")
        .set_nullable("id", true)
        .rename_column("ID", "key")
        .drop_column("old")
        .add_column(Column::new("old", "string"), Position::First)
        .retype_column("at", "timestamp")
        .add_column(Column::new("items.price", "double"), Position::After("items.sku".into()))
        .rename_column("items.element.n", "count")
        .retype_column("items.count", "bigint")
        .comment_column("items.sku", "stock unit")
        .retype_column("m.value", "decimal(9,2)")
        .set_property("team", "growth");
    lake.alter(steps).unwrap();
    assert_eq!(
        lake.columns(),
        "old string, key bigint, at timestamp, items array<struct<sku:string,price:double,count:bigint>>, m map<string,decimal(9,2)>"
    );
    let after = lake.fields();
    assert_eq!(after[1], json!({"id": 1, "name": "key", "required": false, "type": "long"}));
    assert_eq!((&after[0]["id"], &after[2]["type"]), (&json!(11), &json!("timestamptz")));
    let nested = |fields: &Value, at: usize| fields[3]["type"]["element"]["fields"][at].clone();
    assert_eq!(
        (&nested(&after, 2)["id"], &nested(&after, 0)["doc"]),
        (&nested(&before, 1)["id"], &json!("stock unit"))
    );
    assert_eq!((lake.files(), &lake.metadata()["properties"]), (2, &json!({"team": "growth"})));

    let (table, then) = (lake.table(), || Alterations::new().set_property("team", "other"));
    for steps in [
        then().retype_column("key", "int"),
        then().retype_column("m.value", "decimal(12,3)"),
        then().retype_column("m.key", "int"),
        then().drop_column("at"),
        then().drop_column("items.element"),
        then().rename_column("key", "OLD"),
        then().add_column(Column::new("key.x", "int"), Position::Last),
        then().retype_column("items", "array<struct<sku:string>>"),
        then().set_property("metadata_location", "x"),
        then().set_property("location", "/etc"),
        then().set_property("format-version", "1"),
    ] {
        assert_eq!(kind(lake.alter(steps.clone())), Some(ErrorKind::InvalidInput), "{steps:?}");
    }
    lake.alter(Alterations::new().set_property("team", "growth")).unwrap();
    assert_eq!((lake.table(), lake.files()), (table, 2));
    lake.alter(Alterations::new().remove_property("team")).unwrap();
    assert_eq!(lake.table().properties().get("team"), None);
}

#[test]
fn nothing_outside_the_warehouse_is_read_or_written() {
    let (lake, other) = (Lake::new(), Lake::new());
    other.build(iceberg(&[("id", "int")])).unwrap();
    let (root, outside) = (lake.warehouse.location(), other.folder.path("lake"));
    lake.folder.write("lake/note.json", r#"{"password": "hunter2"}"#);
    std::os::unix::fs::symlink(&outside, lake.folder.path("lake/link")).unwrap();
    for location in [
        format!("{root}/../x"),
        format!("{root}x"),
        format!("{root}/link/x"),
        "s3://lake/x".into(),
        "lake/x".into(),
        "file://host/x".into(),
    ] {
        assert!(
            lake.build(iceberg(&[("id", "int")]).location(&location))
                .unwrap_err()
                .to_string()
                .contains("outside the warehouse"),
            "{location}"
        );
        assert!(lake.build(iceberg(&[("id", "int")]).property("write.metadata.path", &location)).is_err());
    }
    let file = other.table().metadata_location().unwrap().to_owned();
    for location in [
        file.replace(other.warehouse.location(), &format!("{root}/link")),
        file,
        format!("{root}/note.json"),
        root.into(),
    ] {
        let error = lake.build(Table::builder("t").property("metadata_location", &location)).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && !error.to_string().contains("hunter2"), "{error}");
    }
    lake.build(
        Table::builder("../../up").table_format(TableFormat::Iceberg).columns([Column::new("id", "int")]),
    )
    .unwrap();
    assert!(
        lake.folder.path("lake/db/..%2F..%2Fup/metadata").is_dir()
            && !outside.join("x").exists()
            && !lake.folder.path("x").exists()
    );
}

#[test]
fn glue_creates_updates_and_describes_a_table() {
    let lake = Lake::new();
    let open = json!({"IcebergInput": {"MetadataOperation": "CREATE", "Version": "1"}});
    let mut input = json!({"Name": "plain", "StorageDescriptor": {"Columns": [{"Name": "id", "Type": "int"}]}, "PartitionKeys": [{"Name": "dt"}]});
    let create =
        |input: &Value| lake.call("CreateTable", json!({"TableInput": input, "OpenTableFormatInput": open}));
    assert_eq!(create(&input)["Message"], "Cannot create partitions in an iceberg table");
    input["PartitionKeys"] = json!([]);
    assert_eq!((create(&input), &create(&input)["__type"]), (json!({}), &json!("AlreadyExistsException")));
    let describe = |name| {
        lake.call("GetTable", json!({"Name": name, "AttributesToGet": ["LATEST_ICEBERG_METADATA"]}))["Table"]
            ["IcebergTableMetadata"]
            .take()
    };
    assert_eq!(describe("plain")["FormatVersion"], "1");

    let location = format!("{}/db/t", lake.warehouse.location());
    let field = |id: u32, name, of: Value| json!({"Id": id, "Name": name, "Type": of, "Required": false});
    let tags = field(
        2,
        "tags",
        json!({"type": "list", "element-id": 3, "element": "string", "element-required": false}),
    );
    let own = json!({
        "Location": location, "Schema": {"Fields": [field(1, "id", json!("int")), tags]}, "Properties": {"KeepsItsCase": "1"},
        "PartitionSpec": {"Fields": [{"SourceId": 1, "Transform": "bucket[4]", "Name": "shard"}]},
    });
    let open = json!({"IcebergInput": {"MetadataOperation": "CREATE", "CreateIcebergTableInput": own}});
    assert_eq!(lake.call("CreateTable", json!({"Name": "t", "OpenTableFormatInput": open})), json!({}));
    let update = |first: Value, version: &str| {
        let update = json!({"Location": location, "Schema": {"Fields": [first, tags, field(4, "n", json!("date"))]}, "Properties": {"k": "v"}});
        let input = json!({"UpdateIcebergInput": {"UpdateIcebergTableInput": {"Updates": [update]}}});
        lake.call(
            "UpdateTable",
            json!({"Name": "t", "VersionId": version, "UpdateOpenTableFormatInput": input}),
        )["__type"]
            .take()
    };
    assert_eq!(update(field(1, "id", json!("string")), "0"), "InvalidInputException");
    assert_eq!(update(field(90, "id", json!("long")), "0"), "InvalidInputException");
    assert_eq!(update(field(1, "id", json!("long")), "7"), "ConcurrentModificationException");
    assert_eq!(update(field(1, "key", json!("long")), "0"), Value::Null);
    assert_eq!(lake.columns(), "key bigint, tags array<string>, n date");
    let described = describe("t");
    assert_eq!(
        (&described["Properties"], &described["Schemas"][1]["Fields"][1]),
        (&json!({"KeepsItsCase": "1", "k": "v"}), &tags)
    );
}

#[test]
fn a_template_creates_a_table_and_then_evolves_it() {
    let lake = Lake::new();
    let deploy = |catalog: &Catalog, columns: &str| {
        let text = format!(
            "Resources:\n  T:\n    Type: AWS::Glue::Table\n    Properties:\n      DatabaseName: db\n      \
             OpenTableFormatInput: {{IcebergInput: {{MetadataOperation: CREATE, Version: 2}}}}\n      \
             TableInput: {{Name: t, StorageDescriptor: {{Columns: [{columns}]}}}}\n"
        );
        let template = Template::read("t.yaml", text.as_bytes()).unwrap();
        catalog.write(|tx| Deployment::new("s").apply(tx, &template)).map(|committed| committed.changed())
    };
    let first = "{Name: id, Type: int}, {Name: u, Type: uuid}";
    assert!(deploy(&lake.catalog.store().catalog(), first).unwrap_err().to_string().contains("--warehouse"));
    assert_eq!([first, first].map(|columns| deploy(&lake.catalog, columns).unwrap()), [true, false]);
    let uuid = lake.metadata()["table-uuid"].clone();
    lake.alter(Alterations::new().add_column(Column::new("theirs", "date"), Position::Last)).unwrap();
    deploy(&lake.catalog, "{Name: id, Type: bigint}, {Name: u, Type: uuid}, {Name: n, Type: double}")
        .unwrap();
    assert_eq!(
        (lake.columns().as_str(), &lake.metadata()["table-uuid"]),
        ("id bigint, u string, theirs date, n double", &uuid)
    );
}

#[test]
fn a_dry_run_writes_no_file_and_a_restore_warns_of_a_lost_one() {
    let folder = Folder::new();
    let sql = |text, more: &[&str]| {
        folder.ok(&[&["gluestore", "sql", text, "--warehouse", "lake", "--default-format", "iceberg"], more]
            .concat())
    };
    let script = "CREATE TABLE t (id int, at timestamp) PARTITIONED BY (day(at), bucket(4, id)); ALTER TABLE t ADD COLUMN n int";
    assert!(sql(script, &["--dry-run"]).contains("default.t") && !folder.path("lake").exists());
    sql(script, &[]);
    sql("ALTER TABLE t DROP COLUMN n; CREATE EXTERNAL TABLE h (id int)", &[]);
    assert!(folder.ok(&["gluestore", "ls", "default", "--table-format", "hive"]).contains("lake/default/h"));
    let diff = folder.run(&["gluestore", "diff", "1", "2"]).out;
    assert!(diff.contains("- column n") && diff.contains("breaking"), "{diff}");

    assert_eq!(folder.run(&["gluestore", "restore", "--to", "1"]).err, "");
    sql("DROP DATABASE default CASCADE", &[]);
    std::fs::remove_dir_all(folder.path("lake")).unwrap();
    assert!(
        folder.run(&["gluestore", "revert", "main"]).err.contains("the metadata file of default.t is gone")
    );
    assert!(
        folder
            .run(&["gluestore", "restore", "--to", "2"])
            .err
            .contains("the metadata file of default.t is gone")
    );
}

#[test]
fn mistakes_with_a_warehouse_are_named() {
    let lake = Lake::new();
    let table = || Table::builder("t").table_format(TableFormat::Iceberg).columns([Column::new("id", "int")]);
    assert!(lake.build(table().partitioned_by(["day(id)"])).unwrap_err().to_string().contains("day(id)"));
    lake.build(table()).unwrap();
    let (bare, comment) = (lake.catalog.store().catalog(), Alterations::new().set_property("k", "v"));
    assert_eq!(kind(bare.write(|tx| tx.alter_table("db", "t", &comment))), Some(ErrorKind::InvalidInput));
    assert_eq!(kind(Warehouse::new("s3:/bucket")), Some(ErrorKind::InvalidInput));
    std::fs::remove_dir_all(lake.folder.path("lake/db/t")).unwrap();
    assert_eq!(kind(lake.alter(comment)), Some(ErrorKind::InvalidInput));
}
