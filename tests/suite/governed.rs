//! The governed model.

use gluestore::governance::{Audit, Code, Estate, Loss, Model, ModelReport, Primitive};
use gluestore::interchange::ImportOptions;
use gluestore::{Catalog, ErrorKind, Result, Retention, Store};
use serde_json::{Value, json};

use crate::support::{Folder, empty, import, kind};

pub fn columns(columns: &[(&str, &str)]) -> Value {
    columns.iter().map(|(name, data_type)| json!({"Name": name, "Type": data_type})).collect()
}

/// A table of `lake` with nothing to find in it.
pub fn tidy(name: &str, listed: &[(&str, &str)]) -> Value {
    json!({"Name": name, "DatabaseName": "lake", "Description": "d", "Parameters": {"classification": "csv"},
        "StorageDescriptor": {"Location": format!("s3://b/{name}/"), "Columns": columns(listed)}})
}

pub fn estate(tables: &[&Value]) -> Estate {
    let text = json!({"TableList": tables}).to_string();
    Estate::read(ImportOptions::new(), |import| import.read("tables.json", text.as_bytes())).unwrap()
}

pub fn govern(catalog: &Catalog, estate: &Estate) -> Result<ModelReport> {
    Ok(catalog.write(|tx| Model::edit(tx).import(estate))?.into_value())
}

/// Each finding as its code, subject and detail.
pub fn found(catalog: &Catalog, estate: &Estate) -> Vec<String> {
    let findings = Audit::new(catalog).run(estate).unwrap().findings().unwrap();
    findings
        .iter()
        .map(|each| format!("{} {} {}", each.code, each.subject, each.detail).trim().to_owned())
        .collect()
}

fn accept(catalog: &Catalog, subject: &str) -> Result<Vec<Code>> {
    let accepted = catalog.write(|tx| Model::edit(tx).accept(subject))?.into_value();
    Ok(accepted.findings.iter().map(|finding| finding.code).collect())
}

fn exported(catalog: &Catalog, identity: &str) -> Value {
    json!(Model::of(&catalog.view().unwrap()).governed_type(identity).unwrap())
}

fn events() -> Value {
    let listed =
        [("event_id", "string"), ("user_id", "bigint"), ("payload", "struct<action:string,value:double>")];
    let mut events = tidy("events", &listed);
    events["StorageDescriptor"]["Columns"][0]["Comment"] = json!("The key");
    events["PartitionKeys"] = columns(&[("event_date", "date")]);
    events
}

#[test]
fn a_table_becomes_a_type_with_elements_and_vendor_metadata() {
    let (catalog, text) = (empty(), json!({"TableList": [events()]}).to_string());
    let report = govern(&catalog, &estate(&[&events()])).unwrap();
    assert_eq!(report.state.fingerprint.as_bytes(), blake3::hash(text.as_bytes()).as_bytes());
    assert_eq!((report.state.project.as_str(), report.state.fields, report.state.commit), ("lake", 4, 1));
    let [loss] = &report.lossiness[..] else { panic!("{report:?}") };
    assert_eq!((loss.kind, loss.subject.as_str()), (Loss::TypeApproximation, "lake.events.payload"));

    let governed = exported(&catalog, "lake.events");
    let of_elements =
        |pointer| Value::from_iter((0..4).map(|at| governed["elements"][at].pointer(pointer).cloned()));
    assert_eq!(
        json!([governed["id"], governed["label"], governed["mapsTo"]]),
        json!(["lakeEvents", "events", {"standard": "glue", "uri": "lake.events"}])
    );
    assert_eq!(
        of_elements("/id"),
        json!(["lakeEventsEventId", "lakeEventsUserId", "lakeEventsPayload", "lakeEventsEventDate"])
    );
    assert_eq!(of_elements("/primitive"), json!(["String", "Integer", "String", "DateTime"]));
    assert_eq!(of_elements("/metadata/glueMeta"), json!([{}, {}, {}, {"glue.partitionKey": "true"}]));
    assert_eq!(of_elements("/metadata/glueDescription"), json!(["The key", null, null, null]));
    assert_eq!(
        governed["metadata"],
        json!({"glueUniqueId": "lake.events", "glueResourceKind": "table", "glueMaterialization": "external_table",
            "glueRelationName": "s3://b/events/", "glueContract": false, "glueAccess": null, "glueDescription": "d",
            "glueTags": [], "glueMeta": {"glue.classification": "csv"}, "glueChecks": []})
    );
    assert_eq!(found(&catalog, &estate(&[&events()])), ["semi-structured-column lake.events payload"]);
    assert!(catalog.view().unwrap().databases().next().is_none(), "the catalog itself is untouched");
}

#[test]
fn the_type_map_says_what_it_approximates() {
    use Primitive::*;
    let map = [
        (Integer, false, "int INTEGER bigint smallint tinyint"),
        (Double, false, "double float"),
        (Double, true, "decimal(19,4) decimal"),
        (Boolean, false, "boolean"),
        (DateTime, false, "timestamp date"),
        (String, false, "string varchar"),
        (
            String,
            true,
            "char(2) varchar(9) binary array<int> map<int,int> struct<a:int> uniontype<int> interval",
        ),
    ];
    for (primitive, is_approximate, types) in map {
        for data_type in types.split(' ') {
            let catalog = empty();
            let report = govern(&catalog, &estate(&[&tidy("t", &[("c", data_type)])])).unwrap();
            let governed = Model::of(&catalog.view().unwrap()).governed_type("lake.t").unwrap();
            assert_eq!(
                (governed.elements()[0].primitive(), report.lossiness.len()),
                (primitive, is_approximate.into()),
                "{data_type}"
            );
        }
    }
}

#[test]
fn identity_kind_and_fields_follow_the_rules_at_their_edges() {
    let (catalog, nameless) = (empty(), json!({"DatabaseName": "lake", "TableType": "EXTERNAL_TABLE"}));
    let bare = json!({"Name": "v", "TableType": "MATERIALIZED_VIEW", "PartitionKeys": columns(&[("ID", "date")]),
        "StorageDescriptor": {"Columns": columns(&[("id", "int"), ("Id", "string")])}});
    let files = estate(&[&nameless, &bare]);
    govern(&catalog, &files).unwrap();
    let governed = exported(&catalog, "v");
    assert_eq!(
        json!([governed["id"], governed["physicalName"], governed["metadata"]["glueMaterialization"]]),
        json!(["v", "v", "view"])
    );
    assert_eq!(json!([governed["elements"][0]["dataType"], governed["elements"][1]]), json!(["int", null]));
    assert_eq!(found(&catalog, &files), ["table-no-description v", "partition-key-repeated v.ID"]);
    assert!(files.notes()[0].ends_with("this table has no Name"));
    assert!(govern(&catalog, &estate(&[&nameless])).unwrap_err().to_string().contains("no table to govern"));
}

#[test]
fn identities_that_collapse_are_refused_by_name() {
    let cases = [
        ([tidy("a_b", &[]), tidy("a-b", &[])], ["lake.a-b", "lake.a_b"]),
        ([tidy("a", &[("b_c", "int"), ("b c", "int")]), tidy("z", &[])], ["lake.a.b_c", "lake.a.b c"]),
        ([tidy("a", &[("b_c", "int")]), tidy("a_b", &[("c", "int")])], ["lake.a.b_c", "lake.a_b.c"]),
        ([tidy("a", &[("b", "int")]), tidy("a_b", &[])], ["lake.a.b", "lake.a_b"]),
    ];
    for ([first, second], names) in cases {
        let (catalog, both) = (empty(), estate(&[&first, &second]));
        let error = govern(&catalog, &both).unwrap_err().to_string();
        assert!(names.iter().all(|name| error.contains(&format!("\"{name}\""))), "{error}");
        assert_eq!(catalog.view().unwrap().commit(), 0);
        assert!(
            govern(&catalog, &estate(&[&first])).and_then(|_| govern(&catalog, &estate(&[&second]))).is_err()
        );

        let skipping = empty();
        skipping.write(|tx| Model::edit(tx).skip(names[1]).import(&both)).unwrap();
        found(&skipping, &both);
        assert_eq!(kind(accept(&skipping, "lake")), Some(ErrorKind::InvalidInput));
    }
}

#[test]
fn importing_again_adds_and_refreshes_but_hides_no_drift() {
    let catalog = empty();
    govern(&catalog, &estate(&[&tidy("t", &[("a", "int"), ("b", "int"), ("c", "int")]), &tidy("u", &[])]))
        .unwrap();
    let mut changed = tidy("t", &[("a", "string"), ("new", "date"), ("c", "int")]);
    changed["StorageDescriptor"]["Location"] = json!("s3://c/");
    changed["PartitionKeys"] = columns(&[("dt", "date")]);
    let later = estate(&[&changed]);
    let report = govern(&catalog, &later).unwrap();
    assert_eq!([report.types_added, report.elements_added, report.drifted], [0, 2, 2]);

    let governed = exported(&catalog, "lake.t");
    assert_eq!(
        Value::from_iter((0..5).map(|at| governed["elements"][at]["label"].clone())),
        json!(["a", "new", "b", "c", "dt"])
    );
    assert_eq!(
        json!([governed["elements"][0]["dataType"], governed["elements"][0]["metadata"]["glueDataType"]]),
        json!(["int", "string"])
    );
    assert_eq!(governed["metadata"]["glueRelationName"], "s3://c/");
    assert_eq!(found(&catalog, &later).len(), 5);

    assert_eq!(accept(&catalog, "lake.t.A").unwrap(), [Code::FieldTypeDrift]);
    assert_eq!(accept(&catalog, "lake.t.a").unwrap(), []);
    assert_eq!(
        accept(&catalog, "lake.t").unwrap(),
        [Code::PartitionKeysChanged, Code::LocationMoved, Code::FieldRemoved]
    );
    assert_eq!(accept(&catalog, "lake").unwrap(), [Code::DatasetRemoved]);
    assert_eq!(found(&catalog, &later), [""; 0]);
    assert_eq!(kind(accept(&catalog, "lake.t.nothing")), Some(ErrorKind::NotFound));

    let first = Estate::of_import(catalog.view().unwrap(), Some(1)).unwrap();
    assert!(
        found(&catalog, &first)
            .contains(&"field-type-drift lake.t.a governed: string, estate: int".to_owned())
    );
    assert_eq!(accept(&catalog, "lake").unwrap(), [], "a look at the past is not what was last seen");
}

#[test]
fn accept_takes_what_was_last_audited() {
    let (catalog, typed) = (empty(), |data_type| tidy("t", &[("a", data_type)]));
    let governed_type = || exported(&catalog, "lake.t")["elements"][0]["dataType"].clone();
    import(&catalog, typed("int"));
    govern(&catalog, &Estate::of_catalog(&catalog).unwrap()).unwrap();
    import(&catalog, typed("date"));

    found(&catalog, &estate(&[&typed("bigint")]));
    accept(&catalog, "lake.t").unwrap();
    assert_eq!(governed_type(), "bigint");
    found(&catalog, &Estate::of_catalog(&catalog).unwrap());
    accept(&catalog, "lake.t").unwrap();
    assert_eq!(governed_type(), "date");
    let given = estate(&[&typed("double")]);
    catalog.write(|tx| Model::edit(tx).seen_in(&given).accept("lake.t.a")).unwrap();
    assert_eq!(governed_type(), "double");
}

#[test]
fn snapshots_share_what_is_equal_and_outlast_history_and_damage() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    let mut tables = Vec::from_iter(
        (0..400).map(|n| tidy(&format!("t{n:03}"), &[(&format!("c{:x}", random.u128(..)), "int")])),
    );
    let catalog = Store::open(folder.store()).unwrap().catalog();
    let size_after_import = |tables: &[Value]| {
        govern(&catalog, &estate(&Vec::from_iter(tables))).unwrap();
        catalog.store().compact(Retention::new().keep_history("1".parse().unwrap())).unwrap();
        catalog.store().stats().unwrap().bytes_by_kind.values().sum::<u64>()
    };
    let first = size_after_import(&tables);
    tables.insert(200, tidy("t199x", &[]));
    assert!(size_after_import(&tables) < first + first / 5);
    catalog.store().verify().unwrap();

    assert_eq!(Store::salvage(folder.store(), folder.path("new")).unwrap().losses, [""; 0]);
    let saved = Store::open(folder.path("new")).unwrap().catalog();
    let oldest = Estate::of_import(saved.view().unwrap(), Some(1)).unwrap();
    assert_eq!(found(&saved, &oldest), ["dataset-removed lake.t199x governed: table, estate: none"]);
}

#[test]
fn generated_ddl_has_native_types_and_says_what_it_drops() {
    let (catalog, view) =
        (empty(), json!({"Name": "v", "DatabaseName": "lake", "TableType": "VIRTUAL_VIEW"}));
    govern(&catalog, &estate(&[&events(), &view, &tidy("bare", &[]), &tidy("odd", &[("c", "int); DROP")])]))
        .unwrap();
    catalog.write(|tx| Model::edit(tx).allow("lake.events.event_id", ["a", "b'"])).unwrap();
    let mut sql = Vec::new();
    let losses = Model::of(&catalog.view().unwrap()).write_ddl(&mut sql).unwrap();
    let sql = String::from_utf8(sql).unwrap();
    let expected = "CREATE EXTERNAL TABLE IF NOT EXISTS `lake`.`events` (
  `event_id` string COMMENT 'The key Allowed values: a, b\\'',
  `user_id` bigint,
  `payload` struct<`action`:string,`value`:double>)
COMMENT 'd'
PARTITIONED BY (
  `event_date` date)
STORED AS PARQUET
LOCATION 's3://YOUR-BUCKET/lake/events/';\n";
    assert!(sql.starts_with(expected) && !sql.contains("DROP"), "{sql}");
    assert_eq!(
        Vec::from_iter(losses.iter().map(|loss| (loss.kind, loss.subject.as_str()))),
        [
            (Loss::StructuralDrop, "lake.bare"),
            (Loss::TypeApproximation, "lake.odd.c"),
            (Loss::StructuralDrop, "lake.v")
        ]
    );
    assert_eq!(import(&empty(), sql).tables.created, 2);
}

#[test]
fn reconcile_pairs_by_location_and_not_by_name() {
    let at = |name, location| json!({"Name": name, "DatabaseName": "d", "StorageDescriptor": {"Location": location}});
    let left = estate(&[&at("a", "s3://b/1/"), &at("b", "s3://b/2")]);
    assert_eq!(
        json!(left.reconcile(&estate(&[&at("b", "s3://b/3"), &at("c", "s3a://b/1")])).unwrap()),
        json!({"pairs": [{"physicalName": "s3://b/1", "left": ["d.a"], "right": ["d.c"]}],
            "onlyLeft": [{"physicalName": "s3://b/2", "left": ["d.b"], "right": []}],
            "onlyRight": [{"physicalName": "s3://b/3", "left": [], "right": ["d.b"]}]})
    );
}
