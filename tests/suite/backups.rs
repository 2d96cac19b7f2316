use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gluestore::backup::Backup;
use gluestore::model::Table;
use gluestore::{ErrorKind, Keep, Retention, Store};

use crate::support::{Folder, dumped, empty, fill, kind, numbered};

fn update(store: &Store, text: impl ToString) -> u64 {
    store
        .catalog()
        .write(|tx| tx.update_table("db", Table::new("u").description(text.to_string())))
        .unwrap()
        .number()
}

#[test]
fn later_saves_are_small_and_any_commit_comes_back_even_one_that_the_store_has_pruned() {
    let folder = Folder::churned();
    let (store, backup) = (Store::open(folder.store()).unwrap(), Backup::in_folder(folder.path("a/b")));
    store.catalog().write(|tx| tx.create_table("db", Table::new("u"))).unwrap();
    store.set_label("early", 3).unwrap();
    let first = backup.save(&store).unwrap().bytes_written;
    assert_eq!(backup.save(&store).unwrap().bytes_written, 0);

    let mut states = vec![(12, dumped(&store.catalog()))];
    for round in 0..80 {
        let commit = match round {
            5 => store.catalog().write(|tx| tx.delete_partitions_where("db", "t", "n < 5")).unwrap().number(),
            _ => update(&store, round),
        };
        states.extend((round < 7).then(|| (commit, dumped(&store.catalog()))));
        match round {
            3 => store.sync().unwrap(),
            9 => drop(store.compact(Retention::new().keep_history(Keep::Count(1))).unwrap()),
            _ => {}
        }
        if round > 7 || round % 3 == 1 {
            let written = backup.save(&store).unwrap().bytes_written;
            assert!(round > 8 || written < first / 4, "round {round}: {written} of {first}");
        }
    }
    states.push((92, dumped(&store.catalog())));
    for (commit, expected) in &states {
        let path = folder.path(&commit.to_string());
        assert_eq!(backup.restore(&path, Some((*commit).into())).unwrap(), *commit);
        let restored = Store::open(&path).unwrap();
        assert!(dumped(&restored.catalog()) == *expected, "commit {commit}");
        assert_eq!((restored.verify_at(3).unwrap().table_versions, update(&restored, "on")), (3, commit + 1));
        restored.verify().unwrap();
    }
    let at = |revision: &str| backup.restore(folder.path(revision), Some(revision.parse().unwrap()));
    assert_eq!((at("early").unwrap(), at("0s").unwrap(), kind(at("93"))), (3, 92, Some(ErrorKind::NotFound)));
    assert_eq!(kind(backup.save(&Store::open(folder.path("13")).unwrap())), Some(ErrorKind::InvalidInput));

    backup.prune(Keep::Count(1)).unwrap();
    assert!(fs::read_dir(folder.path("a/b/packs")).unwrap().count() < 20);
    assert_eq!(
        (backup.restore(folder.path("last"), None).unwrap(), kind(at("11"))),
        (92, Some(ErrorKind::Expired))
    );
}

#[test]
fn a_damaged_or_missing_object_is_refused_and_leaves_no_store() {
    let (folder, catalog) = (Folder::new(), empty());
    let backup = Backup::in_folder(folder.path("backup"));
    assert_eq!(kind(backup.restore(folder.store(), None)), Some(ErrorKind::StoreMissing));
    fill(&catalog, &[("n", "int")], numbered(0..3));
    backup.save(catalog.store()).unwrap();
    for objects in ["backup/packs", "backup/generations"] {
        let path = fs::read_dir(folder.path(objects)).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&path).unwrap();
        for bad in [&whole[1..], &whole[..whole.len() - 1], &[]] {
            fs::write(&path, bad).unwrap();
            assert_eq!(kind(backup.restore(folder.store(), None)), Some(ErrorKind::Damaged));
        }
        fs::write(&path, whole).unwrap();
    }
    assert!(!folder.store().exists());
}

#[test]
fn the_command_keeps_up_with_a_live_store() {
    let folder = Folder::with_lake();
    let catalog = Store::open(folder.store()).unwrap().catalog();
    let mut child = folder
        .command(&["gluestore", "backup", "saved", "--every", "1s"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().starts_with("Saved commit 1 "));
    catalog.write(|tx| tx.delete_database("raw")).unwrap();
    assert!(lines.next().unwrap().starts_with("Saved commit 2 "));
    child.kill().and_then(|()| child.wait()).unwrap();
    folder.ok(&["gluestore", "backup", "saved", "--restore", "new"]);
    folder.ok(&["gluestore", "diff", "new", "--all"]);
}

#[test]
fn a_save_replaces_packs_that_were_lost_and_verify_finds_those_that_were_spoiled() {
    let folder = Folder::with_lake();
    let backup = |flags: &[&str]| folder.run(&[&["gluestore", "backup", "b"], flags].concat()).status;
    assert_eq!(
        [backup(&["--list"]), backup(&["--verify"]), backup(&[]), backup(&["--verify"])],
        [3, 3, 0, 0]
    );
    let pack = fs::read_dir(folder.path("b/packs")).unwrap().next().unwrap().unwrap().path();
    fs::write(&pack, "spoiled").unwrap();
    assert_eq!(backup(&["--verify"]), 3);
    fs::remove_file(pack).unwrap();
    assert_eq!([backup(&[]), backup(&["--verify"])], [0, 0]);
}

#[test]
fn a_restore_at_a_commit_has_the_labels_and_branches_that_were_saved_with_it() {
    let folder = Folder::with_lake();
    let (store, backup) = (Store::open(folder.store()).unwrap(), Backup::in_folder(folder.path("saved")));
    backup.save(&store).unwrap();
    store.set_label("release", 1).unwrap();
    store.create_branch("etl", 1).unwrap();
    backup.save(&store).unwrap();
    backup.restore(folder.path("new"), Some(1.into())).unwrap();
    let restored = Store::open(folder.path("new")).unwrap();
    assert_eq!((restored.labels().unwrap().len(), restored.branches().unwrap().len()), (1, 2));
    backup.save(&restored).unwrap();

    let on_etl =
        restored.catalog().on_branch("etl").unwrap().write(|tx| tx.delete_database("raw")).unwrap().number();
    backup.save(&restored).unwrap();
    restored.delete_branch("etl").unwrap();
    backup.save(&restored).unwrap();
    backup.restore(folder.path("with-etl"), Some(on_etl.into())).unwrap();
    assert_eq!(Store::open(folder.path("with-etl")).unwrap().branches().unwrap()[1].commit, on_etl);
}

#[test]
fn a_salvaged_store_keeps_its_retention_rule() {
    let (folder, rule) = (Folder::with_lake(), Retention::new().keep_history(Keep::Count(50)));
    Store::open(folder.store()).unwrap().set_retention(rule).unwrap();
    assert_eq!(Store::salvage(folder.store(), folder.path("new")).unwrap().losses, [""; 0]);
    assert_eq!(Store::open(folder.path("new")).unwrap().retention().unwrap(), rule);
}
