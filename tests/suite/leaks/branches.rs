//! A branch is no way round the permissions of main.

use serde_json::{Value, json};

use super::{Lake, OTHER, User, deny, table};

fn column_names(user: &User<'_>, name: &str) -> Vec<Value> {
    let mut found = user.glue("GetTable", table("hr", name)).ok();
    Vec::from_iter(
        found["Table"]["StorageDescriptor"]["Columns"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .map(|column| column["Name"].take()),
    )
}

fn lake(denials: &[Value]) -> Lake {
    let lake = Lake::new(denials);
    lake.sql("CREATE DATABASE hr; CREATE TABLE hr.staff (name string, pay int) PARTITIONED BY (dt date); CREATE TABLE hr.notes (a int)");
    lake.run("branch etl");
    lake
}

#[test]
fn what_main_closes_after_a_branch_began_is_closed_on_it_under_any_name() {
    let lake = lake(&[]);
    let (admin, ana) = lake.users();
    assert_eq!(column_names(&ana.on("etl"), "staff"), ["name", "pay"]);
    admin.exclude(table("hr", "staff"), &["pay"]);
    admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "notes")}));
    lake.run("--branch etl rename hr.staff hr.people");
    assert_eq!(column_names(&ana.on("etl"), "people"), ["name"]);
    ana.on("etl").glue("GetTable", table("hr", "notes")).refused();

    let grant = json!({"Principal": {"DataLakePrincipalIdentifier": OTHER}, "Resource": {"Table": table("hr", "notes")}, "Permissions": ["ALL"]});
    admin.on("etl").glue("GrantPermissions", grant).shows("Change them on main");
    admin.on("etl").glue("ListPermissions", json!({})).shows(OTHER);
}

#[test]
fn a_closed_table_of_a_branch_stays_closed_when_main_has_an_open_one_of_its_name() {
    let lake = lake(&[]);
    let (admin, ana) = lake.users();
    admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "staff")}));
    lake.run("branch later");
    lake.run("--branch later rename hr.staff hr.people");
    lake.run("--branch later restore hr.staff --to main");
    lake.sql("DROP TABLE hr.staff; CREATE TABLE hr.staff (open int)");
    assert_eq!(column_names(&ana, "staff"), ["open"]);
    ana.on("later").glue("GetTable", table("hr", "staff")).refused();

    // Nor does a restore on a branch put a closed table's columns into that one.
    admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "notes")}));
    let (commit, _) = lake.now();
    lake.sql("ALTER TABLE hr.notes RENAME TO hr.moved; CREATE TABLE hr.notes (open int)");
    lake.run("branch last");
    lake.run(&format!("--branch last restore hr.notes --to {commit}"));
    ana.on("last").glue("GetTable", table("hr", "notes")).refused();
}

#[test]
fn creating_deleting_and_merging_are_actions_of_their_own() {
    for (action, start) in [
        ("CreateBranch", "PUT /branches/new"),
        ("DeleteBranch", "DELETE /branches/etl"),
        ("MergeBranch", "POST /branches/etl/merge"),
    ] {
        let lake = lake(&[
            json!({"Effect": "Deny", "Action": format!("gluestore:{action}"), "Resource": "arn:aws:glue:*:*:branch/*"}),
        ]);
        let (admin, ana) = lake.users();
        ana.signed(start, None, "").refused().shows(action);
        assert_eq!(lake.send(start, "", "").status, 403);
        admin.signed(start, None, "").ok();
    }
}

#[test]
fn a_merge_needs_the_right_to_make_each_of_its_changes() {
    let changes = [
        ("glue:UpdateTable", "ALTER TABLE hr.staff SET TBLPROPERTIES ('k' = 'v')"),
        ("glue:DeleteTable", "DROP TABLE hr.notes"),
        ("glue:CreateTable", "CREATE TABLE hr.new (a int)"),
        ("glue:CreateTable", "ALTER TABLE hr.notes RENAME TO hr.renamed"),
        (
            "glue:*CreatePartition",
            "ALTER TABLE hr.staff ADD PARTITION (dt = '2026-01-01') LOCATION 's3://b/p'",
        ),
        ("glue:GetTable", "ALTER TABLE hr.notes RENAME TO hr.renamed"),
        ("glue:CreateDatabase", "CREATE DATABASE other"),
        ("glue:DeleteDatabase", "DROP DATABASE hr CASCADE"),
    ];
    for (action, statement) in changes {
        for is_denied in [true, false] {
            let lake = lake(&[
                json!({"Effect": "Deny", "Action": if is_denied { action } else { "glue:GetJob" }, "Resource": "*"}),
            ]);
            lake.folder.ok(&["gluestore", "--branch", "etl", "sql", statement]);
            let (before, reply) =
                (lake.now().0, lake.user("ana").signed("POST /branches/etl/merge", None, ""));
            assert_eq!(
                (reply.status, lake.now().0 == before),
                (if is_denied { 403 } else { 200 }, is_denied),
                "{statement}: {}",
                reply.text
            );
        }
    }
}

#[test]
fn a_refused_merge_names_nothing_that_is_hidden() {
    let lake = lake(&[deny(&["table/hr/zq*", "job/zq*"])]);
    let (admin, ana) = lake.users();
    admin.on("etl").glue("CreateJob", json!({"Name": "zqjob", "Role": "r", "Command": {}})).ok();
    ana.signed("POST /branches/etl/merge", None, "").refused().hides("zq");
    lake.folder.ok(&["gluestore", "--branch", "etl", "sql", "CREATE TABLE hr.zqtable (a int)"]);
    lake.sql("CREATE TABLE hr.zqtable (zqcolumn int)");
    ana.signed("POST /branches/etl/merge", None, "").refused().hides("zq");
    ana.on("etl").page("review").shows("not shown").hides("zq");
}

#[test]
fn what_is_created_closed_on_a_branch_stays_closed_there_and_after_the_merge() {
    let lake = lake(&[]);
    let (admin, ana) = lake.users();
    admin.on("etl").create_closed_database("shut");
    admin.on("etl").glue("CreateTable", json!({"DatabaseName": "shut", "TableInput": {"Name": "t"}})).ok();
    ana.on("etl").glue("GetTable", table("shut", "t")).refused();
    admin.signed("POST /branches/etl/merge", None, "").ok();
    ana.glue("GetTable", table("shut", "t")).refused();
}

#[test]
fn the_changes_page_shows_an_edit_to_a_column_that_may_be_seen() {
    let lake = lake(&[]);
    let (admin, ana) = lake.users();
    admin.exclude(table("hr", "staff"), &["pay"]);
    let before = lake.now().0;
    lake.sql("ALTER TABLE hr.staff CHANGE COLUMN name name string COMMENT 'in full'; ALTER TABLE hr.staff CHANGE COLUMN pay pay bigint");
    ana.page(&format!("changes?from={before}")).shows("in full").hides("pay").hides("bigint");
}

#[test]
fn a_merge_needs_the_right_to_pass_a_role_to_set_a_tag_and_to_start_a_trigger() {
    let trigger = json!({"Name": "t", "Type": "SCHEDULED", "Schedule": "cron(0 1 * * ? *)", "Actions": [{"JobName": "j"}]});
    let tags = json!({"ResourceArn": "arn:aws:glue:us-east-1:123456789012:database/hr", "TagsToAdd": {"owner": "me"}});
    let of_owner = json!({"ForAnyValue:StringEquals": {"aws:TagKeys": "owner"}});
    for (denial, operation, request) in [
        (
            json!({"Action": "iam:PassRole"}),
            "CreateJob",
            json!({"Name": "other", "Role": "root", "Command": {}}),
        ),
        (json!({"Action": "glue:TagResource", "Condition": of_owner}), "TagResource", tags),
        (json!({"Action": "glue:StartTrigger"}), "StartTrigger", json!({"Name": "t"})),
    ] {
        let mut denial = denial;
        (denial["Effect"], denial["Resource"]) = (json!("Deny"), json!("*"));
        let lake = lake(&[denial]);
        let (admin, ana) = lake.users();
        admin.glue("CreateJob", json!({"Name": "j", "Role": "r", "Command": {}})).ok();
        admin.glue("CreateTrigger", trigger.clone()).ok();
        lake.run("branch late");
        admin.on("late").glue(operation, request).ok();
        ana.signed("POST /branches/late/merge", None, "").refused();
        assert_eq!(
            admin.signed("POST /branches/late/merge", None, r#"{"DryRun": true}"#).ok()["Changed"],
            true
        );
    }
}

#[test]
fn a_revert_of_a_replacement_brings_the_closed_table_back_closed() {
    let lake = lake(&[]);
    let (admin, ana) = lake.users();
    admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "notes")}));
    lake.folder.ok(&[
        "gluestore",
        "--branch",
        "etl",
        "sql",
        "DROP TABLE hr.notes; CREATE TABLE hr.notes (open int)",
    ]);
    lake.run("merge etl");
    lake.run("revert main");
    assert_eq!(column_names(&admin, "notes"), ["a"]);
    ana.glue("GetTable", table("hr", "notes")).refused();
}

#[test]
fn a_closed_table_that_wins_over_its_replacement_stays_closed() {
    let lake = lake(&[]);
    let (admin, ana) = lake.users();
    admin.grant(OTHER, "SELECT", json!({"Table": table("hr", "notes")}));
    lake.sql("DROP TABLE hr.notes; CREATE TABLE hr.notes (open int)");
    lake.folder.ok(&["gluestore", "--branch", "etl", "sql", "ALTER TABLE hr.notes ADD COLUMNS (b int)"]);
    lake.run("merge etl --theirs");
    assert_eq!(column_names(&admin, "notes"), ["a", "b"]);
    ana.glue("GetTable", table("hr", "notes")).refused();
}
