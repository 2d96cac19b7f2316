//! What earlier releases stored. `tests/formats` has a folder for each format, which is never written again.

use std::fs;
use std::path::Path;

use gluestore::Store;
use serde_json::Value;

use crate::files::modes;
use crate::support::{Api, Folder, documents};

/// A later release may answer with more members.
fn has_all_of(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().all(|(name, member)| has_all_of(&found[name], member))
        }
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(found, item)| has_all_of(found, item))
        }
        _ => found == expected,
    }
}

/// Each line is an operation, a request, its answer, and whether a snapshot holds that.
fn check_answers(fixture: &Path, store: &Store, is_snapshot: bool) {
    let (api, lines) = (Api::on(store), fs::read_to_string(fixture.join("answers.ndjson")).unwrap());
    assert!(lines.lines().count() > 30);
    for line in lines.lines() {
        let (operation, request, expected, in_snapshot): (String, Value, Value, bool) =
            serde_json::from_str(line).unwrap();
        if in_snapshot || !is_snapshot {
            let found = api.ok(&operation, request);
            assert!(has_all_of(&found, &expected), "{operation} gave {found}\nin place of {expected}");
        }
    }
}

fn check_commands(fixture: &Path, folder: &Folder) {
    let transcript = fs::read_to_string(fixture.join("commands.ndjson")).unwrap();
    assert!(transcript.lines().count() > 10);
    for line in transcript.lines() {
        let (command, expected): (String, String) = serde_json::from_str(line).unwrap();
        let found = folder.ok(&["sh", "-c", &command]);
        match (serde_json::from_str(&found), serde_json::from_str(&expected)) {
            (Ok(json), Ok(then)) => {
                assert!(has_all_of(&json, &then), "{command} gave {json}\nin place of {then}")
            }
            _ if command.contains("ndjson") => {
                let mut lines = found.lines();
                assert!(
                    expected.lines().all(|then| lines.any(|line| line == then)),
                    "{command} gave {found}"
                );
            }
            _ => assert_eq!(found, expected, "{command}"),
        }
    }
}

fn each_format(check: impl Fn(&Path, Folder)) {
    let latest = Store::in_memory().unwrap().stats().unwrap().format_version;
    assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{latest}")).exists());
    let entries = fs::read_dir(documents().join("tests/formats")).unwrap().map(|entry| entry.unwrap().path());
    let fixtures = Vec::from_iter(entries.filter(|path| path.join("store.zst").exists()));
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let folder = Folder::new();
        folder.write("catalog.gluestore.keys", fs::read(fixture.join("keys")).unwrap());
        check(&fixture, folder);
    }
}

#[test]
fn a_store_of_every_format_opens_whole_in_every_mode() {
    each_format(|fixture, folder| {
        for options in modes() {
            folder.write(
                "catalog.gluestore",
                zstd::decode_all(fs::File::open(fixture.join("store.zst")).unwrap()).unwrap(),
            );
            let store = options.retention_interval(None).open(folder.store()).unwrap();
            store.verify().unwrap();
            check_answers(fixture, &store, false);
            drop(store);
            check_commands(fixture, &folder);
        }
    });
}

#[test]
fn stats_give_the_format_that_the_file_has() {
    each_format(|fixture, folder| {
        let packed = fs::File::open(fixture.join("store.zst")).unwrap();
        folder.write("catalog.gluestore", zstd::decode_all(packed).unwrap());
        let stats = Store::options().read_only(true).open(folder.store()).unwrap().stats().unwrap();
        assert!(fixture.ends_with(stats.format_version.to_string()));
    });
}

#[test]
fn a_backup_of_every_format_restores_whole() {
    each_format(|fixture, folder| {
        folder.ok(&[
            "gluestore",
            "backup",
            fixture.join("backup").to_str().unwrap(),
            "--restore",
            "catalog.gluestore",
        ]);
        check_answers(
            fixture,
            &Store::options().retention_interval(None).open(folder.store()).unwrap(),
            false,
        );
        check_commands(fixture, &folder);
    });
}

#[test]
fn a_snapshot_of_every_format_loads_whole() {
    each_format(|fixture, folder| {
        folder.ok(&["gluestore", "import", fixture.join("snapshot").to_str().unwrap()]);
        check_answers(fixture, &Store::open(folder.store()).unwrap(), true);
    });
}
