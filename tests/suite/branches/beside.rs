//! Where branches meet secrets, runs, backups, salvage and the governed model.

use gluestore::glue::{Caller, Glue};
use gluestore::runs::RunOptions;
use serde_json::{Value, json};

use super::{branch, pair};
use crate::support::{Api, Folder, ticking};

fn on(api: &Api, name: &str) -> Api {
    Api(api.0.clone(), Caller::default().branch(name))
}

fn connection(name: &str, description: &str, password: &str) -> Value {
    let properties =
        json!({"JDBC_CONNECTION_URL": "jdbc:mysql://host/db", "USERNAME": "u", "PASSWORD": password});
    json!({"Name": name, "ConnectionInput": {"Name": name, "Description": description, "ConnectionType": "JDBC", "ConnectionProperties": properties}})
}

#[test]
fn a_branchs_password_reaches_main_only_with_a_connection_that_has_none_there() {
    let (main, _) = pair();
    let api = Api::on(main.store());
    api.ok("CreateConnection", connection("old", "first", "of main"));
    branch(&main, "work");
    let work = on(&api, "work");
    let password = |api: &Api, name: &str| {
        api.ok("GetConnection", json!({"Name": name}))["Connection"]["ConnectionProperties"]["PASSWORD"]
            .take()
    };
    assert_eq!(password(&work, "old"), "of main");

    work.ok("UpdateConnection", connection("old", "second", "of the branch"));
    work.ok("CreateConnection", connection("new", "first", "new"));
    assert_eq!([password(&api, "old"), password(&work, "old")], ["of main", "of the branch"]);
    main.merge("work").unwrap();
    assert_eq!([password(&api, "old"), password(&api, "new")], ["of main", "new"]);
    assert_eq!(api.ok("GetConnection", json!({"Name": "old"}))["Connection"]["Description"], "second");
    work.ok("DeleteConnection", json!({"ConnectionName": "old"}));
    assert_eq!(password(&api, "old"), "of main");
}

#[test]
fn a_branch_has_its_own_runs_and_its_schedules_wait_for_its_clock() {
    let (main, wait) = ticking();
    let api = Api(Glue::new(main.store().clone()).runs(RunOptions::new().scheduler(true)), Caller::default());
    api.ok("CreateJob", json!({"Name": "j", "Role": "r", "Command": {}}));
    let trigger = json!({"Name": "hourly", "Type": "SCHEDULED", "Schedule": "cron(30 * * * ? *)", "StartOnCreation": true, "Actions": [{"JobName": "j"}]});
    api.ok("CreateTrigger", trigger);
    api.ok("StartJobRun", json!({"JobName": "j"}));
    let (catalog, etl) = (branch(&main, "etl"), on(&api, "etl"));
    let runs = || {
        [&api, &etl]
            .map(|api| api.ok("GetJobRuns", json!({"JobName": "j"}))["JobRuns"].as_array().unwrap().len())
    };
    assert_eq!(runs(), [1, 0]);
    wait(3600);
    etl.ok("StartJobRun", json!({"JobName": "j"}));
    assert_eq!(runs(), [2, 1]);
    api.0.advance_clock(&catalog, std::time::Duration::from_secs(7200)).unwrap();
    assert_eq!(runs(), [2, 3]);
}

#[test]
fn backups_copies_and_salvage_keep_branches() {
    let folder = Folder::with_lake();
    let ok = |words: &str| folder.ok(&Vec::from_iter(words.split(' ')));
    ok("gluestore branch etl");
    folder.ok(&[
        "gluestore",
        "--branch",
        "etl",
        "sql",
        "CREATE TABLE lake.extra (a int); ALTER TABLE lake.events ADD COLUMNS (b int)",
    ]);
    folder.ok(&["gluestore", "sql", "CREATE DATABASE later"]);
    ok("gluestore branch young");
    ok("gluestore backup saved");
    ok("gluestore backup saved --restore restored");
    ok("gluestore backup saved --restore earlier --at 2");
    ok("catalog-compact --keep-history 1 --into compacted");
    ok("gluestore salvage --into salvaged");
    let changes = |store: &str| folder.run(&["gluestore", "diff", "main...etl", "--store", store]).out;
    assert!(changes("catalog.gluestore").contains("+ table lake.extra"));
    for store in ["restored", "earlier", "compacted", "salvaged"] {
        assert_eq!(changes(store), changes("catalog.gluestore"), "{store}");
        assert_eq!(ok(&format!("gluestore branch --store {store}")).contains("young"), store != "earlier");
        ok(&format!("gluestore merge etl --store {store}"));
        ok(&format!("gluestore verify --store {store}"));
    }
}

#[test]
fn drift_that_a_branch_accepts_is_accepted_on_main_after_the_merge() {
    let folder = Folder::with_lake();
    let status =
        |words: &str| folder.run(&Vec::from_iter(["gluestore"].into_iter().chain(words.split(' ')))).status;
    assert_eq!([status("model import"), status("branch etl")], [0; 2]);
    folder.ok(&["gluestore", "--branch", "etl", "sql", "DROP TABLE lake.events"]);
    assert_eq!([status("audit"), status("audit --branch etl")], [0, 1]);
    assert_eq!(
        [status("model accept lake.events --branch etl"), status("merge etl"), status("audit")],
        [0; 3]
    );
}

#[test]
fn the_versions_that_two_sides_have_registered_never_add_up() {
    let main = crate::support::empty();
    let api = Api::on(main.store());
    let avro = |name: &str| {
        json!({"type": "record", "name": "r", "fields": [{"name": name, "type": "int"}]}).to_string()
    };
    api.ok("CreateSchema", json!({"SchemaName": "s", "DataFormat": "AVRO", "Compatibility": "NONE", "SchemaDefinition": avro("a")}));
    let theirs = branch(&main, "work");
    let id = json!({"SchemaName": "s", "RegistryName": "default-registry"});
    for (api, name) in [(&api, "ours"), (&on(&api, "work"), "second"), (&on(&api, "work"), "third")] {
        api.ok("RegisterSchemaVersion", json!({"SchemaId": id, "SchemaDefinition": avro(name)}));
    }
    assert_eq!(super::conflicts(&main, &theirs).len(), 1);
    let prefer = Some(gluestore::history::Side::Ours);
    main.write(|tx| gluestore::history::Merge::of_branch(tx, &theirs.view()?, prefer)?.apply(tx)).unwrap();
    assert_eq!(api.ok("ListSchemaVersions", json!({"SchemaId": id}))["Schemas"].as_array().unwrap().len(), 2);
}

#[test]
fn the_side_that_wins_keeps_its_schemas_with_their_registry() {
    use gluestore::history::{Merge, Side};
    let schema = |name: &str| json!({"RegistryId": {"RegistryName": "r"}, "SchemaName": name, "DataFormat": "JSON", "Compatibility": "NONE", "SchemaDefinition": "{}"});
    let version = json!({"SchemaId": {"RegistryName": "r", "SchemaName": "s"}, "SchemaDefinition": r#"{"type": "object"}"#});
    for (operation, request, prefer, left) in [
        ("RegisterSchemaVersion", version, Side::Ours, "s"),
        ("CreateSchema", schema("new"), Side::Ours, "new"),
        ("CreateSchema", schema("new"), Side::Theirs, ""),
    ] {
        let main = crate::support::empty();
        let api = Api::on(main.store());
        api.ok("CreateRegistry", json!({"RegistryName": "r"}));
        api.ok("CreateSchema", schema("s"));
        let theirs = branch(&main, "work");
        api.ok(operation, request);
        on(&api, "work").ok("DeleteRegistry", json!({"RegistryId": {"RegistryName": "r"}}));
        assert!(!super::conflicts(&main, &theirs).is_empty());
        main.write(|tx| Merge::of_branch(tx, &theirs.view()?, Some(prefer))?.apply(tx)).unwrap();
        assert_eq!(crate::support::each(&api.ok("ListSchemas", json!({}))["Schemas"], "/SchemaName"), left);
        main.store().verify().unwrap();
    }
}
