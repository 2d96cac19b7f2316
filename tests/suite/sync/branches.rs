//! The base of a pull or a push goes wherever its commits do.

use gluestore::model::{Alterations, Database, Partition};
use gluestore::{Catalog, Keep, Retention};

use super::live::Live;
use super::merging::{add_column, columns, describe, edit, mirrored, tables};
use crate::support::{Folder, fill, keyed};

/// Runs commands that are separated by commas.
#[track_caller]
fn run(live: &Live, folder: &Folder, commands: &str) {
    for words in commands.split(", ").map(|command| Vec::from_iter(command.split(' '))) {
        match words.iter().any(|word| ["pull", "push"].contains(word)) {
            true => drop(live.ok(folder, &words)),
            false => drop(folder.ok(&[&["gluestore"], &words[..]].concat())),
        }
    }
}

#[test]
fn a_branch_is_pushed_from_the_base_of_main_unless_it_lacks_that() {
    let (live, folder, store) = mirrored();
    add_column(&store, "u", "ours");
    run(&live, &folder, "branch etl, branch stale");
    add_column(&store.on_branch("etl").unwrap(), "t", "mine");
    add_column(&live.catalog, "t", "theirs");
    live.ok(&folder, &["--branch", "etl", "push", "--yes"]);
    assert!(columns(&live.catalog, "t").ends_with("theirs mine"));

    live.ok(&folder, &["pull"]);
    let push = ["--branch", "stale", "push", "--yes", "--ours"];
    assert!(live.ends(2, &folder, &push).err.contains("merge main into it first"));
    folder.ok(&["gluestore", "--branch", "stale", "merge", "main"]);
    live.ok(&folder, &push);
    assert!(columns(&live.catalog, "t").ends_with("theirs mine"));
}

#[test]
fn what_a_merged_branch_has_pulled_is_not_pushed_back() {
    for steps in [
        "--branch b pull, merge b",
        "--branch b pull, merge b, branch b --delete",
        "--branch b pull, branch c b, --branch c rename db.u db.v, --branch c rename db.v db.u, branch b --delete, merge c, branch c --delete",
        "--branch b pull, branch c, --branch c merge b, branch b --delete, merge c, branch c --delete",
    ] {
        let (live, folder, store) = mirrored();
        edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
        run(&live, &folder, &format!("branch b, {steps}"));
        store.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
        edit(&live.catalog, |tx| tx.delete_table("db", "new"));
        run(&live, &folder, "push --yes, pull");
        assert_eq!([&live.catalog, &store].map(tables), ["ice t u"; 2], "{steps}");
        store.store().verify().unwrap();
    }
}

#[test]
fn what_a_merged_branch_has_pushed_can_be_undone_on_main() {
    for steps in [
        "--branch b push --yes, merge b",
        "--branch b push --yes, merge b, branch b --delete",
        "merge b, --branch b push --yes",
        "merge b, --branch b push --yes, branch b --delete",
        "merge b, push --yes, --branch b push --yes, --branch b pull",
    ] {
        let (live, folder, store) = mirrored();
        run(&live, &folder, "branch b");
        edit(&store.on_branch("b").unwrap(), |tx| tx.create_table("db", keyed("new", &[])));
        run(&live, &folder, steps);
        assert_eq!(tables(&live.catalog), "ice new t u");
        edit(&store, |tx| tx.delete_table("db", "new"));
        run(&live, &folder, "push --yes --prune, pull");
        assert_eq!([&live.catalog, &store].map(tables), ["ice t u"; 2], "{steps}");
    }
}

#[test]
fn what_the_live_catalog_has_undone_between_the_pulls_of_two_branches_stays_undone() {
    for (first, then) in [
        ("pull", "--branch b pull"),
        ("pull", "--branch b pull, merge b"),
        ("--branch b pull", "pull, merge b"),
        ("--branch b pull", "pull, --branch b merge main, --branch b push --yes --prune, merge b"),
        ("--branch a pull", "--branch b pull, merge a, merge b"),
        ("--branch a pull", "--branch b pull, merge b, merge a"),
        (
            "--branch a pull",
            "--branch b pull, --branch a merge b, branch b --delete, merge a, branch a --delete",
        ),
    ] {
        let (live, folder, store) = mirrored();
        run(&live, &folder, "branch a, branch b, --branch b pull");
        edit(&live.catalog, |tx| {
            tx.create_database(Database::new("brief"))?;
            tx.create_table("db", keyed("brief", &[]))?;
            tx.delete_partition("db", "t", &["0"])?;
            tx.add_partition("db", "t", Partition::new(["7"]))
        });
        run(&live, &folder, first);
        edit(&live.catalog, |tx| {
            tx.delete_database("brief")?;
            tx.delete_table("db", "brief")?;
            tx.create_table("db", keyed("new", &[]))?;
            tx.delete_partition("db", "t", &["7"])?;
            tx.add_partitions("db", "t", ["0", "8"].map(|value| Partition::new([value])))
        });
        run(&live, &folder, &format!("{then}, push --yes --prune, pull"));
        assert_eq!(live.writes(), [], "{first}; {then}");
        assert_eq!(tables(&store), "ice new t u", "{first}; {then}");
        live.assert_equals(&folder);
    }
}

#[test]
fn a_merge_does_not_publish_again_what_was_pushed_and_has_been_dropped_since() {
    let (live, folder, store) = mirrored();
    run(&live, &folder, "branch b");
    edit(&store.on_branch("b").unwrap(), |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "--branch b push --yes, pull");
    edit(&store, |tx| tx.delete_table("db", "new"));
    run(&live, &folder, "push --yes --prune, merge b, push --yes, pull");
    assert_eq!([&live.catalog, &store].map(tables), ["ice t u"; 2]);
}

#[test]
fn a_store_that_is_restored_to_before_a_merge_does_not_go_by_its_base() {
    let (live, folder, store) = mirrored();
    edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "branch b, --branch b pull");
    add_column(&store, "t", "ours");
    run(&live, &folder, "merge b, backup saved, backup saved --restore restored --at 3");
    live.run(&folder, &["--store", "restored", "push", "--yes", "--prune"]);
    assert_eq!(tables(&live.catalog), "ice new t u");
}

#[test]
fn a_branch_refuses_the_pull_of_another_catalog_as_main_does() {
    let ((live, folder, _), other) = (mirrored(), Live::start());
    fill(&other.catalog, &[], []);
    run(&live, &folder, "branch b");
    assert!(other.ends(2, &folder, &["--branch", "b", "pull"]).err.contains("was pulled from"));

    run(&other, &folder, "--branch b pull --force, merge b");
    live.run(&folder, &["push", "--yes", "--prune"]);
    assert_eq!(tables(&live.catalog), "ice t u");
}

#[test]
fn main_does_not_go_by_a_pull_that_only_dropped_a_database_on_a_branch() {
    let (live, folder, store) = mirrored();
    edit(&live.catalog, |tx| tx.create_database(Database::new("brief")));
    run(&live, &folder, "pull, branch b");
    edit(&live.catalog, |tx| tx.delete_database("brief"));
    run(&live, &folder, "--branch b pull --database brief, push --yes, pull");
    assert_eq!(live.writes(), []);
    assert!(store.view().unwrap().database("brief").is_err());
}

#[test]
fn an_earlier_pull_of_a_branch_keeps_its_base() {
    for steps in
        ["merge first, push --yes --prune", "--branch c push --yes --prune, merge c, push --yes --prune"]
    {
        let (live, folder, _) = mirrored();
        edit(&live.catalog, |tx| tx.delete_table("db", "u"));
        run(&live, &folder, "branch b, --branch b pull, label first b, branch c b");
        edit(&live.catalog, |tx| tx.create_table("db", keyed("u", &[])));
        run(&live, &folder, &format!("--branch b pull, {steps}, pull"));
        assert_eq!(live.writes(), [], "{steps}");
        live.assert_equals(&folder);
    }
}

#[test]
fn a_rename_that_a_branch_has_pushed_is_in_the_base_after_its_merge() {
    for (rename, table) in [("db.u db.v", "db.v"), ("db other", "other.u")] {
        let (live, folder, store) = mirrored();
        run(&live, &folder, &format!("branch b, --branch b rename {rename}, --branch b push --yes --prune"));
        edit(&store, |tx| tx.create_database(Database::new("more")));
        run(&live, &folder, "push --yes, merge b");
        folder.ok(&["gluestore", "sql", &format!("ALTER TABLE {table} ADD COLUMNS (ours int)")]);
        run(&live, &folder, "push --yes, pull");
        live.assert_equals(&folder);
    }
}

#[test]
fn a_commit_from_before_the_last_pull_is_pushed_only_by_force() {
    let (live, folder, store) = mirrored();
    add_column(&store, "t", "ours");
    add_column(&live.catalog, "t", "theirs");
    run(&live, &folder, "label approved, pull");
    let refusal = live.ends(2, &folder, &["push", "--yes", "--ours", "--at", "approved"]).err;
    assert!(refusal.contains("commit 2 is from before the last pull"), "{refusal}");
    run(&live, &folder, "push --yes");
    assert!(columns(&live.catalog, "t").ends_with("theirs ours"));
    run(&live, &folder, "push --yes --force --at approved");
    assert!(!columns(&live.catalog, "t").contains("theirs"));
}

fn drop_column(catalog: &Catalog, column: &str) {
    edit(catalog, |tx| tx.alter_table("db", "t", &Alterations::new().drop_column(column)));
}

#[test]
fn a_stale_branch_does_not_go_by_the_older_base_of_another() {
    let (live, folder, _) = mirrored();
    run(&live, &folder, "branch old, --branch old pull");
    edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "pull, branch stale");
    edit(&live.catalog, |tx| tx.delete_table("db", "new"));
    run(&live, &folder, "pull");
    live.run(&folder, &["--branch", "stale", "push", "--yes"]);
    assert_eq!(tables(&live.catalog), "ice t u");
}

#[test]
fn a_merge_of_an_earlier_commit_of_main_leaves_a_branch_stale() {
    let (live, folder, store) = mirrored();
    run(&live, &folder, "branch stale");
    add_column(&store, "t", "ours");
    edit(&live.catalog, |tx| tx.delete_table("db", "u"));
    run(&live, &folder, "label approved, pull, --branch stale merge approved");
    live.run(&folder, &["--branch", "stale", "push", "--yes"]);
    assert_eq!(tables(&live.catalog), "ice t");
}

#[test]
fn what_a_branch_has_pushed_to_a_table_that_main_changed_too_can_be_undone_on_main() {
    let (live, folder, store) = mirrored();
    run(&live, &folder, "branch b");
    add_column(&store.on_branch("b").unwrap(), "t", "x");
    add_column(&store, "t", "ours");
    run(&live, &folder, "--branch b push --yes, push --yes, merge b");
    drop_column(&store, "x");
    run(&live, &folder, "push --yes --prune, pull");
    assert_eq!([&live.catalog, &store].map(|catalog| columns(catalog, "t")), ["id ours"; 2]);
}

#[test]
fn a_merge_keeps_the_base_of_what_main_has_pushed_since_the_branch_was_pulled() {
    let (live, folder, store) = mirrored();
    add_column(&store, "t", "x");
    edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "branch b, --branch b pull, push --yes");
    drop_column(&store.on_branch("b").unwrap(), "x");
    run(&live, &folder, "merge b, push --yes --prune, pull");
    assert_eq!([&live.catalog, &store].map(|catalog| columns(catalog, "t")), ["id"; 2]);
}

#[test]
fn a_merge_takes_the_base_of_what_both_sides_have_and_the_branch_has_pushed() {
    let (live, folder, store) = mirrored();
    add_column(&store, "t", "x");
    edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "branch b, --branch b pull, pull, --branch b push --yes, merge b");
    drop_column(&live.catalog, "x");
    run(&live, &folder, "push --yes");
    assert_eq!(columns(&live.catalog, "t"), "id");
}

#[test]
fn a_branch_keeps_its_base_however_often_the_one_that_it_started_from_is_pulled() {
    let (live, folder, store) = mirrored();
    edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "branch b, --branch b pull");
    add_column(&store.on_branch("b").unwrap(), "t", "ours");
    run(&live, &folder, "branch c b");
    edit(&live.catalog, |tx| tx.delete_table("db", "new"));
    for night in 0..15 {
        describe(&live.catalog, "u", &night.to_string());
        run(&live, &folder, "--branch b pull");
    }
    // Those of main, of c, of the latest pull and of the ten before it.
    let labels = store.store().labels().unwrap();
    assert_eq!(labels.iter().filter(|(name, _)| name.starts_with("branches/b/sync-base/")).count(), 13);
    store.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    run(&live, &folder, "--branch c push --yes");
    assert_eq!(columns(&live.catalog, "t"), "id ours");
    assert_eq!(tables(&live.catalog), "ice t u");
}

#[test]
fn a_restored_store_pulls_what_a_branch_had_pulled_in_a_commit_that_is_gone() {
    let (live, folder, _) = mirrored();
    run(&live, &folder, "branch b, --branch b pull");
    edit(&live.catalog, |tx| tx.create_table("db", keyed("new", &[])));
    run(&live, &folder, "--branch b pull, backup saved, backup saved --restore restored --at 1");
    live.ok(&folder, &["--store", "restored", "pull"]);
}

#[test]
fn a_push_after_a_merge_keeps_the_live_order_of_columns() {
    let (live, folder, store) = mirrored();
    add_column(&live.catalog, "u", "theirs");
    run(&live, &folder, "branch b, --branch b pull");
    add_column(&store, "u", "ours");
    run(&live, &folder, "push --yes, merge b, push --yes");
    assert_eq!(columns(&live.catalog, "u"), "id theirs ours");
}

#[test]
fn a_merge_of_a_drop_does_not_prune_what_a_colleague_has_created_again() {
    let (live, folder, _) = mirrored();
    edit(&live.catalog, |tx| tx.delete_table("db", "u").and(tx.delete_partition("db", "t", &["0"])));
    run(&live, &folder, "branch b, --branch b pull");
    let noise = [("transient_lastDdlTime", "2")];
    edit(&live.catalog, |tx| {
        tx.create_table("db", keyed("u", &[]).parameters(noise))?;
        tx.add_partition("db", "t", Partition::new(["0"]).parameters(noise))
    });
    run(&live, &folder, "pull, merge b, pull, push --yes --prune");
    assert_eq!(live.writes(), []);
    live.assert_equals(&folder);
}

#[test]
fn a_deleted_branch_leaves_its_heir_the_base_that_it_shared_with_main() {
    for steps in ["branch b --delete", "--branch c pull, branch b --delete"] {
        let (live, folder, store) = mirrored();
        add_column(&live.catalog, "t", "theirs");
        run(&live, &folder, &format!("branch b, --branch b pull, branch c b, {steps}"));
        add_column(&store, "u", "ours");
        run(&live, &folder, "push --yes, merge c");
        drop_column(&live.catalog, "theirs");
        run(&live, &folder, "push --yes");
        assert_eq!(columns(&live.catalog, "t"), "id", "{steps}");
    }
}

#[test]
fn main_does_not_push_what_an_unmerged_branch_has_reverted() {
    let (live, folder, _) = mirrored();
    add_column(&live.catalog, "u", "theirs");
    run(&live, &folder, "branch b, --branch b pull, --branch b revert 2, --branch b pull");
    run(&live, &folder, "branch b --delete, pull, push --yes");
    assert_eq!(columns(&live.catalog, "u"), "id theirs");
}

#[test]
fn a_merge_of_main_lifts_the_refusal_after_main_has_reverted_its_pull() {
    let (live, folder, store) = mirrored();
    run(&live, &folder, "branch b");
    add_column(&store.on_branch("b").unwrap(), "t", "mine");
    add_column(&live.catalog, "u", "theirs");
    run(&live, &folder, "pull, revert 3, --branch b merge main, --branch b push --yes");
    assert_eq!(columns(&live.catalog, "t"), "id mine");
}
