//! The Schema Registry.

use gluestore::registry::{Compatibility, DataFormat, Schema};
use serde_json::{Value, json};

use crate::support::{Api, each, empty};

/// What a change is, the old and the new definition, whether the new reads the old, and whether the old reads the new.
type Change = (&'static str, String, String, bool, bool);

fn avro(fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#)
}

fn avro_changes() -> Vec<Change> {
    let one = |of: &str| avro(&format!(r#"{{"name": "a", "type": {of}}}"#));
    let two = |rest: &str| {
        avro(&format!(r#"{{"name": "a", "type": "int"}}, {{"name": "b", "type": "int"{rest}}}"#))
    };
    let choices = |rest: &str| one(&format!(r#"{{"type": "enum", "name": "E", "symbols": {rest}}}"#));
    let list = |of: &str| {
        one(&format!(
            r#"{{"type": "record", "name": "L", "fields": [{{"name": "v", "type": "{of}"}}, {{"name": "next", "type": ["null", "L"]}}]}}"#
        ))
    };
    let int = || one(r#""int""#);
    vec![
        ("add with a default", int(), two(r#", "default": 0"#), true, true),
        ("add without", int(), two(""), false, true),
        ("drop without a default", two(""), int(), true, false),
        ("widen", int(), one(r#""long""#), true, false),
        ("retype", int(), one(r#""string""#), false, false),
        ("make nullable", int(), one(r#"["null", "int"]"#), true, false),
        (
            "rename with an alias",
            int(),
            avro(r#"{"name": "z", "type": "int", "aliases": ["a"]}"#),
            true,
            false,
        ),
        ("add a symbol", choices(r#"["A"]"#), choices(r#"["A", "B"]"#), true, false),
        (
            "drop a symbol, with a default",
            choices(r#"["A", "B"]"#),
            choices(r#"["A"], "default": "A""#),
            true,
            true,
        ),
        ("widen inside a recursive type", list("int"), list("double"), true, false),
        (
            "narrow items",
            one(r#"{"type": "array", "items": "long"}"#),
            one(r#"{"type": "array", "items": "int"}"#),
            false,
            true,
        ),
    ]
}

fn closed(properties: Value, required: &[&str]) -> String {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
        .to_string()
}

fn json_changes() -> Vec<Change> {
    let one = |schema: Value| closed(json!({"a": schema}), &[]);
    let (int, both) =
        (|| one(json!({"type": "integer"})), || json!({"a": {"type": "integer"}, "b": {"type": "string"}}));
    let open = |properties: Value| json!({"type": "object", "properties": properties}).to_string();
    let tagged = |tags: &[&str]| {
        let choice =
            |tag| json!({"type": "object", "required": ["tag"], "properties": {"tag": {"const": tag}}});
        json!({"oneOf": Vec::from_iter(tags.iter().map(choice))}).to_string()
    };
    let negated = |of: &str| {
        json!({"definitions": {"d": {"type": of}}, "not": {"$ref": "#/definitions/d"}}).to_string()
    };
    let referred = |of: &str| {
        json!({"properties": {"a": {"$ref": "#/definitions/t"}}, "definitions": {"t": {"type": of}}})
            .to_string()
    };
    vec![
        ("describe", int(), one(json!({"type": "integer", "description": "x"})), true, true),
        ("add an optional property", int(), closed(both(), &[]), true, false),
        ("add a required property", int(), closed(both(), &["b"]), false, false),
        ("add to an open object", open(json!({})), open(both()), false, true),
        ("require", closed(both(), &[]), closed(both(), &["a"]), false, true),
        ("widen", int(), one(json!({"type": "number"})), true, false),
        ("retype", int(), one(json!({"type": "string"})), false, false),
        ("add a choice", one(json!({"enum": ["x"]})), one(json!({"enum": ["x", "y"]})), true, false),
        (
            "shorten",
            one(json!({"type": "string", "maxLength": 9})),
            one(json!({"type": "string", "maxLength": 5})),
            false,
            true,
        ),
        ("make nullable", int(), one(json!({"oneOf": [{"type": "null"}, {"type": "integer"}]})), true, false),
        (
            "add an overlapping choice",
            int(),
            one(json!({"oneOf": [{"type": "number"}, {"type": "integer"}]})),
            false,
            false,
        ),
        ("add a tagged choice", tagged(&["a", "b"]), tagged(&["a", "b", "c"]), true, false),
        ("change what a negation refers to", negated("integer"), negated("string"), false, false),
        ("widen behind a reference", referred("integer"), referred("number"), true, false),
    ]
}

fn proto(fields: &str) -> String {
    format!("syntax = \"proto2\"; message M {{ {fields} }}")
}

fn proto_changes() -> Vec<Change> {
    let (a, with) =
        (|| proto("optional int32 a = 1;"), |more: &str| proto(&format!("optional int32 a = 1; {more}")));
    vec![
        ("add an optional field", a(), with("optional string b = 2;"), true, true),
        ("add a required field", a(), with("required string b = 2;"), false, true),
        ("drop a required field", with("required string b = 2;"), a(), true, false),
        ("widen", a(), proto("optional int64 a = 1;"), true, true),
        ("retype", a(), proto("optional string a = 1;"), false, false),
        ("renumber", a(), proto("optional int32 a = 2;"), false, false),
        ("repeat", a(), proto("repeated int32 a = 1;"), true, false),
        (
            "move into a oneof",
            with("optional int32 b = 2;"),
            proto("oneof o { int32 a = 1; int32 b = 2; }"),
            false,
            true,
        ),
        ("add a message", a(), a() + " message N {}", true, false),
    ]
}

const MODES: [Compatibility; 8] = {
    use Compatibility::{Backward, BackwardAll, Disabled, Forward, ForwardAll, Full, FullAll, None};
    [None, Disabled, Backward, BackwardAll, Forward, ForwardAll, Full, FullAll]
};

/// Whether the last definition is accepted under a mode that is set after the others are in.
fn accepts(format: DataFormat, mode: Compatibility, checkpoint: u64, definitions: &[&str]) -> bool {
    let (last, earlier) = definitions.split_last().unwrap();
    let outcome = empty().write(|tx| {
        tx.create_schema(Schema::new("default-registry", "s", format, Compatibility::None), earlier[0])?;
        earlier.iter().try_for_each(|definition| {
            tx.register_schema_version("default-registry", "s", definition).map(drop)
        })?;
        let mut schema = tx.schema("default-registry", "s")?;
        (schema.compatibility, schema.checkpoint) = (mode, checkpoint);
        tx.update_schema(schema)?;
        Ok(tx.register_schema_version("default-registry", "s", last))
    });
    match outcome.unwrap().into_value() {
        Ok(version) => version.incompatibility.is_none(),
        Err(error) if mode == Compatibility::Disabled => {
            !error.to_string().starts_with("Compatibility DISABLED")
        }
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn each_change_under_each_mode() {
    for (format, changes) in [
        (DataFormat::Avro, avro_changes()),
        (DataFormat::Json, json_changes()),
        (DataFormat::Protobuf, proto_changes()),
    ] {
        for (what, old, new, back, forth) in changes {
            let found = MODES.map(|mode| accepts(format, mode, 1, &[&old, &new]));
            assert_eq!(
                found,
                [true, false, back, back, forth, forth, back && forth, back && forth],
                "{format:?}: {what}"
            );
        }
    }
}

#[test]
fn the_all_modes_look_back_to_the_checkpoint() {
    let avro_of = |of: &str, doc: &str| avro(&format!(r#"{{"name": "a", "type": "{of}", "doc": "{doc}"}}"#));
    let json_of = |of: &str, doc: &str| closed(json!({"a": {"type": of, "title": doc}}), &[]);
    let proto_of = |of: &str, doc: &str| proto(&format!("optional {of} a = 1; /* {doc} */"));
    for (format, [first, second, third]) in [
        (DataFormat::Avro, [avro_of("int", ""), avro_of("string", ""), avro_of("string", "x")]),
        (DataFormat::Json, [json_of("integer", ""), json_of("string", ""), json_of("string", "x")]),
        (DataFormat::Protobuf, [proto_of("int32", ""), proto_of("string", ""), proto_of("string", "x")]),
    ] {
        let found =
            |checkpoint| MODES.map(|mode| accepts(format, mode, checkpoint, &[&first, &second, &third]));
        assert_eq!(found(1), [true, false, true, false, true, false, true, false], "{format:?}");
        assert_eq!(found(2), [true, false, true, true, true, true, true, true], "{format:?}");
    }
}

#[test]
fn a_definition_reaches_no_file_and_no_url() {
    let (folder, listener) =
        (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let path = folder.path().join("other.proto");
    std::fs::write(&path, "{}").unwrap();
    listener.set_nonblocking(true).unwrap();
    for url in
        [format!("file://{}", path.display()), format!("http://{}/s.json", listener.local_addr().unwrap())]
    {
        assert!(DataFormat::Json.check(&json!({"$ref": url}).to_string()).is_err());
        DataFormat::Json.check(&json!({"$schema": url}).to_string()).unwrap();
    }
    std::fs::write(&path, "syntax = \"proto3\"; message O {}").unwrap();
    assert!(
        DataFormat::Protobuf
            .check(&format!("syntax = \"proto3\"; import \"{}\"; message M {{}}", path.display()))
            .is_err()
    );
    assert!(listener.accept().is_err());
    for format in [DataFormat::Avro, DataFormat::Json, DataFormat::Protobuf] {
        for hostile in
            ["", "[", &"[".repeat(100_000), &"message M {".repeat(10_000), "\u{0}", "{\"type\": 5}"]
        {
            assert!(format.check(hostile).is_err(), "{format:?} {hostile:.20}");
        }
    }
}

#[test]
fn a_schema_reference_gives_nested_columns() {
    let api = Api::on(empty().store());
    api.ok("CreateDatabase", json!({"DatabaseInput": {"Name": "db"}}));
    let inner = r#"{"name": "who", "type": ["null", {"type": "record", "name": "W", "fields": [{"name": "tags", "type": {"type": "array", "items": "string"}}]}]}"#;
    let object = json!({"id": {"type": "integer"}, "who": {"type": "object", "properties": {"tags": {"type": "array", "items": {"type": "string"}}}}});
    for (format, definition) in [
        ("AVRO", avro(&format!(r#"{{"name": "id", "type": "long"}}, {inner}"#))),
        ("JSON", closed(object, &[])),
        (
            "PROTOBUF",
            proto("optional int64 id = 1; message W { repeated string tags = 1; } optional W who = 2;"),
        ),
    ] {
        api.ok("CreateSchema", json!({"SchemaName": format, "DataFormat": format, "Compatibility": "NONE", "SchemaDefinition": definition}));
        let descriptor = json!({"SchemaReference": {"SchemaId": {"SchemaName": format}}});
        api.ok(
            "CreateTable",
            json!({"DatabaseName": "db", "TableInput": {"Name": format, "StorageDescriptor": descriptor}}),
        );
        let table = api.ok("GetTable", json!({"DatabaseName": "db", "Name": format}));
        assert_eq!(
            each(&table["Table"]["StorageDescriptor"]["Columns"], "/Type"),
            "bigint struct<tags:array<string>>",
            "{format}"
        );
    }
    assert_eq!(
        each(
            &api.ok("GetTables", json!({"DatabaseName": "db"}))["TableList"],
            "/StorageDescriptor/Columns/1/Name"
        ),
        "who who who"
    );
}

#[test]
fn versions_and_metadata_on_the_wire() {
    let (api, id) = (Api::on(empty().store()), json!({"RegistryName": "r", "SchemaName": "s"}));
    let changes = avro_changes();
    let mut schema = json!({"RegistryId": {"RegistryName": "r"}, "SchemaName": "s", "DataFormat": "AVRO", "SchemaDefinition": changes[0].1, "Tags": {"a": "b"}});
    api.fails("CreateSchema", schema.clone(), "InvalidInputException: Compatibility is not valid.");
    schema["Compatibility"] = "BACKWARD".into();
    api.fails("CreateSchema", schema.clone(), "Registry is not found. RegistryName: r, RegistryArn: null");
    api.ok("CreateRegistry", json!({"RegistryName": "r"}));
    let created = api.ok("CreateSchema", schema.clone());
    api.fails("CreateSchema", schema, "AlreadyExistsException: Schema already exists. SchemaName: s");
    assert_eq!(api.ok("GetTags", json!({"ResourceArn": created["SchemaArn"]})), json!({"Tags": {"a": "b"}}));

    let register = |definition: &str| {
        api.ok("RegisterSchemaVersion", json!({"SchemaId": id, "SchemaDefinition": definition}))
    };
    let answers =
        json!([register(&changes[0].2), register(&changes[4].2), register(&changes[0].2.replace(' ', ""))]);
    assert_eq!(
        (each(&answers, "/VersionNumber"), each(&answers, "/Status")),
        ("2 3 2".into(), "AVAILABLE FAILURE AVAILABLE".into())
    );
    assert_eq!(
        api.ok("GetSchemaVersion", json!({"SchemaId": id, "SchemaVersionNumber": {"LatestVersion": true}}))["VersionNumber"],
        2
    );
    let first = api.ok("ListSchemaVersions", json!({"SchemaId": id, "MaxResults": 2}));
    assert_eq!(
        each(
            &api.ok("ListSchemaVersions", json!({"SchemaId": id, "NextToken": first["NextToken"]}))["Schemas"],
            "/VersionNumber"
        ),
        "1"
    );
    let numbers = json!({"SchemaId": id, "FirstSchemaVersionNumber": {"VersionNumber": 1}, "SecondSchemaVersionNumber": {"VersionNumber": 3}, "SchemaDiffType": "SYNTAX_DIFF"});
    assert_eq!(
        api.ok("GetSchemaVersionsDiff", numbers)["Diff"],
        r#"[{"op":"replace","path":"/fields/0/type","value":"string"}]"#
    );
    api.fails(
        "UpdateSchema",
        json!({"SchemaId": id, "Compatibility": "FULL"}),
        "Schema version checkpoint is missing.",
    );
    api.fails(
        "DeleteSchemaVersions",
        json!({"SchemaId": id, "Versions": "1-2"}),
        "Cannot delete checkpoint version.",
    );
    assert_eq!(
        each(
            &api.ok("DeleteSchemaVersions", json!({"SchemaId": id, "Versions": "3-4"}))["SchemaVersionErrors"],
            "/VersionNumber"
        ),
        "4"
    );

    let pair = |key: &str, value: &str| json!({"SchemaVersionId": created["SchemaVersionId"], "MetadataKeyValue": {"MetadataKey": key, "MetadataValue": value}});
    [("k", "1"), ("k", "2"), ("l", "3")]
        .into_iter()
        .for_each(|(key, value)| _ = api.ok("PutSchemaVersionMetadata", pair(key, value)));
    api.fails("PutSchemaVersionMetadata", pair("k", "1"), "AlreadyExistsException");
    api.fails("RemoveSchemaVersionMetadata", pair("k", "9"), "EntityNotFoundException");
    let page = api.ok(
        "QuerySchemaVersionMetadata",
        json!({"SchemaVersionId": created["SchemaVersionId"], "MaxResults": 1}),
    );
    assert_eq!(
        (
            &page["MetadataInfoMap"]["k"]["MetadataValue"],
            each(&page["MetadataInfoMap"]["k"]["OtherMetadataValueList"], "/MetadataValue")
        ),
        (&json!("2"), "1".into())
    );
    let rest = api.ok(
        "QuerySchemaVersionMetadata",
        json!({"SchemaVersionId": created["SchemaVersionId"], "NextToken": page["NextToken"]}),
    );
    assert_eq!(Vec::from_iter(rest["MetadataInfoMap"].as_object().unwrap().keys()), ["l"]);

    api.ok("DeleteRegistry", json!({"RegistryId": {"RegistryArn": created["RegistryArn"]}}));
    api.fails(
        "GetSchemaVersion",
        json!({"SchemaVersionId": created["SchemaVersionId"]}),
        "Schema version is not found.",
    );
    api.fails("GetTags", json!({"ResourceArn": created["SchemaArn"]}), "EntityNotFoundException");
}
