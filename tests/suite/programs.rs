//! Exit statuses, streams and flags. The text of the output is held by the examples in the docs.

use std::fs;
use std::process::Stdio;

use gluestore::Store;
use serde_json::Value;

use crate::support::{Folder, LAKE, fill, numbered};

const READERS: [&[&str]; 10] = [
    &["gluestore", "log"],
    &["gluestore", "fingerprint"],
    &["gluestore", "ls"],
    &["gluestore", "ls", "lake"],
    &["gluestore", "show", "lake.events"],
    &["gluestore", "versions", "lake.events"],
    &["gluestore", "partitions", "lake.events"],
    &["gluestore", "stats"],
    &["gluestore", "verify"],
    &["catalog-dump"],
];

#[test]
fn the_suggested_next_steps_work() {
    let folder = Folder::new();
    let ran = folder.run(&["gluestore", "--store", "my lake", "import", LAKE, "--region", "eu-west-1"]);
    let steps: Vec<&str> = ran.err.lines().filter(|line| line.starts_with("  ")).collect();
    assert_eq!(steps.len(), 4);
    assert!(steps.iter().all(|step| folder.ok(&["sh", "-c", step]).contains("lake")));
}

#[test]
fn every_reader_takes_at_and_json_and_changes_nothing() {
    let folder = Folder::with_lake();
    Store::open(folder.store()).unwrap().catalog().write(|tx| tx.delete_database("lake")).unwrap();
    let before = fs::read(folder.store()).unwrap();
    for reader in READERS {
        let with = |flags: &[&str]| folder.run(&[reader, flags].concat()).out;
        assert!(
            serde_json::from_str::<Value>(&with(&["--at", "1", "--json"])).unwrap().is_object(),
            "{reader:?}"
        );
        assert_ne!(with(&["--at", "1"]), with(&[]), "{reader:?}");
    }
    assert!(fs::read(folder.store()).unwrap() == before);
}

#[test]
fn only_a_real_import_of_good_input_creates_a_store() {
    let folder = Folder::new();
    for command in READERS.into_iter().chain([
        &["catalog-compact"][..],
        &["gluestore", "diff", "0"],
        &["gluestore", "label", "x"],
        &["gluestore", "restore", "--to", "0"],
        &["gluestore", "rename", "a", "b"],
        &["gluestore", "retention", "--clear"],
    ]) {
        assert_eq!(folder.run(command).status, 3, "{command:?}");
    }
    assert!(folder.ok(&["gluestore", "import", LAKE, "--dry-run"]).contains("5 created"));
    folder.write("cut.json", "{");
    folder.write("orphan.json", r#"{"Values": ["1"], "DatabaseName": "db", "TableName": "t"}"#);
    for bad in ["cut.json", "orphan.json", "missing.json"] {
        assert_eq!(folder.run(&["gluestore", "import", LAKE, bad]).status, 2);
    }
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn a_dry_run_reports_against_the_store_and_leaves_it() {
    let folder = Folder::with_lake();
    folder.write("one.json", r#"[{"Name": "events", "DatabaseName": "lake"}]"#);
    let before = fs::read(folder.store()).unwrap();
    let report: Value = serde_json::from_str(&folder.ok(&[
        "gluestore",
        "import",
        "one.json",
        "--prune",
        "--dry-run",
        "--json",
    ]))
    .unwrap();
    assert_eq!(report["DeletedTables"], serde_json::json!(["lake.daily_checkouts", "lake.orders"]));
    assert!(fs::read(folder.store()).unwrap() == before);
}

#[test]
fn bad_usage_exits_with_2_and_prints_no_data() {
    let folder = Folder::with_lake();
    for command in [
        &["gluestore", "show", "events"][..],
        &["gluestore", "show", "lake.nope"],
        &["gluestore", "ls", "nope", "--json"],
        &["gluestore", "ls", "--at", "9"],
        &["gluestore", "ls", "--account", "me"],
        &["gluestore", "partitions", "lake.events", "--count", "--where", "dt >"],
        &["gluestore", "log", "lake.nope"],
        &["gluestore", "log", "--follow", "--after", "9"],
        &["gluestore", "label", "7th"],
        &["gluestore", "restore", "--to", "30d"],
        &["gluestore", "diff", "nope"],
        &["gluestore", "diff", "0", "--table", "lake.nope", "--json"],
        &["gluestore", "diff", "lake.events@0", "1"],
        &["gluestore", "restore", "lake.nope", "--to", "0"],
        &["gluestore", "rename", "lake.events", "lake.orders"],
        &["gluestore", "rename", "lake", "raw.events"],
        &["gluestore", "retention", "--keep-history", "0"],
        &["catalog-dump", "--database", "nope", "--format", "snapshot"],
        &["catalog-dump", "--database", "nope"],
        &["catalog-dump", "-o", "catalog.gluestore"],
        &["catalog-compact", "--keep-versions", "0"],
    ] {
        let ran = folder.run(command);
        assert!(
            ran.status == 2 && ran.out.is_empty() && ran.err.starts_with("error:"),
            "{command:?}: {}",
            ran.err
        );
    }
}

#[test]
fn a_failed_dump_leaves_the_old_file() {
    let folder = Folder::with_lake();
    folder.write("out.json", "old");
    assert_eq!(folder.run(&["catalog-dump", "--database", "nope", "-o", "out.json"]).status, 2);
    assert_eq!(fs::read_to_string(folder.path("out.json")).unwrap(), "old");
    folder.ok(&["catalog-dump", "-o", "out.json"]);
    assert_eq!(fs::read_to_string(folder.path("out.json")).unwrap(), folder.ok(&["catalog-dump"]));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    fill(&Store::open(folder.store()).unwrap().catalog(), &[("n", "int")], numbered(0..30_000));
    for command in [
        &["catalog-dump"][..],
        &["gluestore", "partitions", "db.t"],
        &["gluestore", "partitions", "db.t", "--json"],
    ] {
        let mut child =
            folder.command(command).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command:?}");
    }
}

#[test]
fn names_may_hold_dots_and_text_cannot_drive_the_terminal() {
    let folder = Folder::new();
    folder.write(
        "in.json",
        r#"{"Name": "c.d", "DatabaseName": "a.b", "Description": "\u001b[2Jone\ntwo\u009b"}"#,
    );
    folder.ok(&["sh", "-c", "GLUESTORE_STORE=elsewhere gluestore import - < in.json"]);
    assert!(
        folder
            .ok(&["gluestore", "show", "a.b.c.d", "--store", "elsewhere"])
            .contains(r"\u{1b}[2Jone\ntwo\u{9b}")
    );
}
