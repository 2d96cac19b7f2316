//! Grants through drops, renames and restores, and the rights that a request's contents need.

use serde_json::{Value, json};

use super::{ADMIN, Lake, OTHER, USER, User, as_of, deny_by_tag, iceberg_table, table};
use crate::support::{Folder, each};

fn granted(admin: &User<'_>) -> Vec<String> {
    let all = admin.glue("ListPermissions", json!({})).ok()["PrincipalResourcePermissions"].take();
    let name = |grant: &Value| {
        let resource = grant["Resource"].as_object().unwrap().values().next().unwrap();
        Vec::from_iter(["DatabaseName", "Name"].iter().filter_map(|member| resource[member].as_str()))
            .join(".")
    };
    all.as_array().unwrap().iter().map(name).collect()
}

#[test]
fn a_grant_ends_with_its_table_and_comes_back_with_it() {
    let lake = Lake::new(&[]);
    let (admin, ana) = lake.users();
    admin.create_closed_database("hr");
    lake.sql("CREATE TABLE hr.t (first int)");
    admin.grant(USER, "SELECT", json!({"Table": table("hr", "t")}));
    let filter = json!({"TableCatalogId": "123456789012", "DatabaseName": "hr", "TableName": "t", "Name": "f",
        "ColumnNames": ["first"], "RowFilter": {"AllRowsWildcard": {}}});
    admin.glue("CreateDataCellsFilter", json!({"TableData": filter})).ok();
    let (commit, time) = lake.now();

    admin.glue("DeleteTable", table("hr", "t")).ok();
    assert_eq!(granted(&admin), [""; 0]);
    admin.glue("ListDataCellsFilter", json!({})).hides("first");
    ana.glue("GetTable", as_of(table("hr", "t"), time)).refused();
    lake.sql("CREATE TABLE hr.t (second int)");
    ana.glue("GetTable", table("hr", "t")).refused();

    lake.run(&format!("restore hr.t --to {commit}"));
    assert_eq!(granted(&admin), ["hr.t"]);
    ana.glue("GetTable", table("hr", "t")).shows("first");
    lake.run(&format!("restore hr.t --to {}", commit + 2));
    ana.glue("GetTable", table("hr", "t")).refused();
}

#[test]
fn grants_end_with_their_database_and_leave_a_former_name() {
    let lake = Lake::new(&[]);
    let (admin, ana) = lake.users();
    lake.sql("CREATE DATABASE hr; CREATE TABLE hr.a (x int)");
    admin.grant(USER, "DESCRIBE", json!({"Database": {"Name": "hr"}}));
    admin.grant(USER, "SELECT", json!({"Table": {"DatabaseName": "hr", "TableWildcard": {}}}));
    admin.grant(USER, "SELECT", json!({"Table": table("hr", "a")}));
    let (commit, _) = lake.now();
    lake.run("rename hr.a hr.b");
    lake.run("rename hr staff");
    assert_eq!(granted(&admin), ["staff", "staff.ALL_TABLES", "staff.b"]);

    lake.sql("DROP DATABASE staff CASCADE");
    assert_eq!(granted(&admin), [""; 0]);
    for name in ["hr", "staff"] {
        admin.create_closed_database(name);
        lake.sql(&format!("CREATE TABLE {name}.b (y int)"));
        ana.glue("GetTable", table(name, "b")).refused();
    }
    lake.run(&format!("restore --to {commit}"));
    assert_eq!(granted(&admin), ["hr", "hr.ALL_TABLES", "hr.a"]);
}

#[test]
fn no_rename_or_restore_opens_a_closed_table() {
    let lake = Lake::new(&[deny_by_tag()]);
    let (admin, ana) = lake.users();
    lake.sql(
        "CREATE DATABASE open; CREATE DATABASE later; CREATE DATABASE tagged; CREATE TABLE open.free (x int); \
         CREATE TABLE open.a (x int); CREATE TABLE open.b (x int); CREATE TABLE later.c (x int); CREATE TABLE tagged.e (x int)",
    );
    let tags = json!({"ResourceArn": "arn:aws:glue:us-east-1:123456789012:database/tagged", "TagsToAdd": {"secret": "yes"}});
    admin.glue("TagResource", tags).ok();
    let (open, _) = lake.now();
    for name in ["a", "b"] {
        admin.grant(OTHER, "SELECT", json!({"Table": table("open", name)}));
    }
    let closing =
        json!({"Name": "later", "DatabaseInput": {"Name": "later", "CreateTableDefaultPermissions": []}});
    admin.glue("UpdateDatabase", closing).ok();
    admin.create_closed_database("closed");
    lake.sql("CREATE TABLE closed.d (x int); DROP TABLE open.a; DROP DATABASE tagged CASCADE");

    let visible = || each(&ana.glue("SearchTables", json!({})).ok()["TableList"], "/Name");
    for command in [
        "rename closed.d open.d".to_owned(),
        format!("restore open.a --to {open}"),
        // The table lives on under its new name, so the restore makes a copy.
        "rename open.b closed.b".to_owned(),
        format!("restore open.b --to {open}"),
        format!("restore later --to {open}"),
        format!("restore tagged.e --to {open}"),
        format!("restore --to {open}"),
    ] {
        lake.run(&command);
        assert_eq!(visible(), "free", "{command}");
    }
}

#[test]
fn an_open_table_comes_back_open_whatever_else_has_had_its_name() {
    let lake = Lake::new(&[]);
    let (admin, ana) = lake.users();
    let replace_with_closed = || {
        lake.sql("DROP TABLE IF EXISTS hr.t; CREATE TABLE hr.t (closed int)");
        admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "t")}));
        ana.glue("GetTable", table("hr", "t")).refused();
    };
    let restore_and_read = |commit, column| {
        lake.run(&format!("restore --to {commit}"));
        ana.glue("GetTable", table("hr", "t")).shows(column);
    };
    lake.sql("CREATE DATABASE hr; CREATE TABLE hr.t (first int)");
    let (first, _) = lake.now();
    replace_with_closed();
    restore_and_read(first, "first");

    lake.sql("DROP TABLE hr.t; CREATE TABLE hr.t (second int)");
    let (second, _) = lake.now();
    restore_and_read(first, "first");
    restore_and_read(second, "second");
}

/// The last release of format 1 wrote the store. In the database `hr`, whose tables are closed, `ana` was granted
/// `SELECT` on `dropped`, `again`, `renamed`, `back` and `kept`. Then `dropped` and `again` were dropped, `again` was
/// created anew, `renamed` became `moved`, and `back` was renamed and renamed back. Commit 7 has all the grants.
#[test]
fn grants_that_format_1_left_behind_count_for_nothing() {
    let folder = Folder::new();
    folder.write(
        "catalog.gluestore",
        zstd::decode_all(&include_bytes!("orphaned_grants.gluestore.zst")[..]).unwrap(),
    );
    let lake = Lake::in_folder(folder, &[]);
    let (admin, ana) = lake.users();
    let visible = || each(&ana.glue("GetTables", json!({"DatabaseName": "hr"})).ok()["TableList"], "/Name");
    assert_eq!(granted(&admin), ["hr.back", "hr.kept", "hr.moved"]);
    lake.sql("CREATE TABLE hr.renamed (x int)");
    assert_eq!(visible(), "back kept moved");

    lake.folder.ok(&["catalog-dump", "--format", "snapshot", "--output", "copy.snapshot"]);
    let copy = Folder::new();
    copy.ok(&["gluestore", "import", lake.folder.path("copy.snapshot").to_str().unwrap()]);
    assert_eq!(granted(&Lake::in_folder(copy, &[]).user("admin")), ["hr.back", "hr.kept", "hr.moved"]);

    lake.run("restore hr.dropped --to 7");
    admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "again")}));
    assert_eq!(visible(), "back dropped kept moved");
}

#[test]
fn tags_on_any_create_need_the_right_to_tag() {
    let lake = Lake::new(&[json!({"Effect": "Deny", "Action": "glue:TagResource", "Resource": "*"})]);
    let ana = lake.user("ana");
    let connection = json!({"Name": "n", "ConnectionType": "NETWORK", "ConnectionProperties": {}});
    let role = "arn:aws:iam::123456789012:role/r";
    let creates = [
        ("CreateDatabase", json!({"DatabaseInput": {"Name": "n"}})),
        ("CreateConnection", json!({"ConnectionInput": connection})),
        ("CreateRegistry", json!({"RegistryName": "n"})),
        (
            "CreateSchema",
            json!({"SchemaName": "n", "DataFormat": "AVRO", "Compatibility": "NONE", "SchemaDefinition": r#"{"type":"string"}"#}),
        ),
        (
            "CreateJob",
            json!({"Name": "n", "Role": "r", "Command": {"Name": "glueetl", "ScriptLocation": "s3://b/a.py"}}),
        ),
        (
            "CreateCrawler",
            json!({"Name": "n", "Role": "r", "DatabaseName": "n", "Targets": {"S3Targets": [{"Path": "s3://b/a"}]}}),
        ),
        ("CreateTrigger", json!({"Name": "n", "Type": "ON_DEMAND", "Actions": [{"JobName": "n"}]})),
        ("CreateWorkflow", json!({"Name": "n"})),
        ("CreateSession", json!({"Id": "n", "Role": role, "Command": {}})),
        ("CreateDevEndpoint", json!({"EndpointName": "n", "RoleArn": role})),
        (
            "CreateMLTransform",
            json!({"Name": "n", "Role": role, "InputRecordTables": [], "Parameters": {"TransformType": "FIND_MATCHES"}}),
        ),
    ];
    let model = super::requests::service_model();
    let mut with_tags = Vec::from_iter(gluestore::glue::Glue::operations().filter(|operation| {
        operation.starts_with("Create") && super::requests::members(&model, operation).contains(&"Tags")
    }));
    with_tags.retain(|operation| creates.iter().all(|(known, _)| known != operation));
    assert_eq!(with_tags, [""; 0]);
    for (operation, request) in creates {
        let mut tagged = request.clone();
        tagged["Tags"] = json!({"team": "mine"});
        ana.glue(operation, tagged).refused().shows("glue:TagResource");
        ana.glue(operation, request).ok();
    }
}

#[test]
fn every_way_to_name_a_closed_location_needs_access_to_it() {
    const CLOSED: &str = "s3://closed/part";
    let lake = Lake::new(&[]);
    let (admin, ana) = lake.users();
    let location = json!({"DataLocation": {"ResourceArn": "arn:aws:s3:::closed"}});
    admin.grant(ADMIN, "DATA_LOCATION_ACCESS", location.clone());
    lake.sql("CREATE DATABASE db");
    ana.create_iceberg("db", iceberg_table("t", &["id"]));
    let mut writing_there = iceberg_table("u", &["id"]);
    writing_there["properties"] = json!({"write.data.path": CLOSED});
    let file = admin.create_iceberg("db", writing_there.clone());
    admin.rest("DELETE namespaces/db/tables/u", Value::Null).ok();

    let update = json!({"action": "set-properties", "updates": {"write.data.path": CLOSED}});
    let by_rest = [
        ("POST namespaces", json!({"namespace": ["new"], "properties": {"location": CLOSED}})),
        ("POST namespaces/db/tables", writing_there),
        ("POST namespaces/db/tables/t", json!({"requirements": [], "updates": [update]})),
        ("POST namespaces/db/register", json!({"name": "v", "metadata-location": file})),
        ("POST namespaces/db/properties", json!({"updates": {"location": CLOSED}})),
    ];
    let create = |name: &str, descriptor: Value| json!({"DatabaseName": "db", "TableInput": {"Name": name, "StorageDescriptor": descriptor}});
    let by_glue = [
        create("a", json!({"AdditionalLocations": [CLOSED]})),
        create("b", json!({"SerdeInfo": {"Parameters": {"path": CLOSED}}})),
        super::pointing_at("db", "c", &format!("{CLOSED}/metadata/1.json")),
    ];
    let replies = || {
        let others = by_glue.iter().map(|request| ana.glue("CreateTable", request.clone()));
        by_rest.iter().map(|(route, body)| ana.rest(route, body.clone())).chain(others)
    };
    replies().for_each(|reply| _ = reply.refused().shows("DataLocationAccess"));
    let update = json!({"Schema": {"Fields": []}, "Location": CLOSED, "Action": "set-location"});
    let input = json!({"UpdateIcebergInput": {"UpdateIcebergTableInput": {"Updates": [update]}}});
    ana.glue("UpdateTable", json!({"DatabaseName": "db", "Name": "t", "UpdateOpenTableFormatInput": input}))
        .refused();
    admin.grant(USER, "DATA_LOCATION_ACCESS", location);
    replies().for_each(|reply| _ = reply.ok());
}
