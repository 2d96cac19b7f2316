//! Each side keeps the other's work.

use gluestore::model::{Alterations, Column, Database, Partition, Position, Table, Timestamp};
use gluestore::{Catalog, Keep, Retention, Transaction};
use serde_json::{Value, json};

use super::live::{Live, local};
use crate::support::{Folder, fill, import, keyed, numbered, values};

#[track_caller]
pub fn edit<T>(catalog: &Catalog, change: impl FnOnce(&mut Transaction) -> gluestore::Result<T>) {
    catalog.write(change).unwrap();
}

#[track_caller]
pub fn describe(catalog: &Catalog, table: &str, text: &str) {
    edit(catalog, |tx| tx.update_table("db", tx.table("db", table)?.description(text)));
}

#[track_caller]
pub fn table(catalog: &Catalog, name: &str) -> Table {
    catalog.view().unwrap().table("db", name).unwrap()
}

pub fn tables(catalog: &Catalog) -> String {
    Vec::from_iter(catalog.view().unwrap().table_names("db").unwrap().map(Result::unwrap)).join(" ")
}

pub fn columns(catalog: &Catalog, name: &str) -> String {
    Vec::from_iter(table(catalog, name).columns().iter().map(|column| column.name.clone())).join(" ")
}

pub fn add_column(catalog: &Catalog, name: &str, column: &str) {
    edit(catalog, |tx| {
        tx.alter_table("db", name, &Alterations::new().add_column(Column::new(column, "int"), Position::Last))
    });
}

fn pointer(number: u32, writer: &str) -> String {
    format!("s3://lake/ice/metadata/{number:05}-{writer}.metadata.json")
}

/// As an engine commits to `db.ice`.
fn commit(catalog: &Catalog, number: u32, writer: &str) {
    let mut ice = table(catalog, "ice");
    let parameters = ice.parameters.as_mut().unwrap();
    let old = parameters.insert("metadata_location", pointer(number, writer)).unwrap();
    parameters.insert("previous_metadata_location", old);
    edit(catalog, |tx| tx.update_table("db", ice));
}

fn iceberg(writer: &str) -> Table {
    keyed("ice", &[]).parameters([("table_type", "ICEBERG"), ("metadata_location", &pointer(0, writer))])
}

/// `db.t` with three partitions, `db.u` and the Iceberg table `db.ice`, pulled into a new store.
pub fn mirrored() -> (Live, Folder, Catalog) {
    let (live, folder) = (Live::start(), Folder::new());
    fill(&live.catalog, &[("n", "int")], numbered(0..3));
    edit(&live.catalog, |tx| tx.create_table("db", keyed("u", &[])).and(tx.create_table("db", iceberg("a"))));
    live.ok(&folder, &["pull"]);
    let store = local(&folder);
    (live, folder, store)
}

#[test]
fn a_push_sends_only_what_changed_here() {
    let (live, folder, store) = mirrored();
    (1..3).for_each(|number| commit(&live.catalog, number, "a"));
    add_column(&live.catalog, "t", "theirs");
    edit(&live.catalog, |tx| tx.delete_table("db", "u").and(tx.create_table("db", keyed("new", &[]))));
    describe(&store, "t", "ours");
    describe(&store, "ice", "ours");
    add_column(&store, "t", "ours");

    live.ok(&folder, &["push", "--yes", "--prune"]);
    assert_eq!(Vec::from_iter(live.writes().into_iter().map(|(operation, _)| operation)), ["UpdateTable"; 2]);
    assert_eq!(table(&live.catalog, "ice").metadata_location(), Some(&*pointer(2, "a")));
    assert_eq!(table(&live.catalog, "ice").description.unwrap(), "ours");
    assert_eq!([columns(&live.catalog, "t"), tables(&live.catalog)], ["id theirs ours", "ice new t"]);

    live.ok(&folder, &["push", "--yes", "--prune"]);
    assert_eq!(live.writes(), []);
    live.ok(&folder, &["pull"]);
    live.assert_equals(&folder);
}

#[test]
fn a_pull_keeps_work_that_was_not_pushed_however_often_it_runs() {
    let (live, folder, store) = mirrored();
    add_column(&store, "t", "ours");
    edit(&store, |tx| {
        tx.create_database(Database::new("scratch"))?;
        tx.create_table("db", keyed("new", &[]))?;
        tx.delete_table("db", "u")?;
        tx.delete_partition("db", "t", &["0"])?;
        tx.add_partition("db", "t", Partition::new(["10"]))
    });
    for night in 0..3 {
        add_column(&live.catalog, "t", &format!("c{night}"));
        edit(&live.catalog, |tx| tx.add_partition("db", "t", Partition::new([format!("2{night}")])));
        live.ok(&folder, &["pull"]);
        store.store().set_retention(Retention::new().keep_history(Keep::Count(1))).unwrap();
        store.store().apply_retention().unwrap();
    }
    assert_eq!([columns(&store, "t"), tables(&store)], ["id c0 c1 c2 ours", "ice new t"]);
    assert_eq!(values(store.view().unwrap().partitions("db", "t")), ["1", "2", "10", "20", "21", "22"]);

    // The deletions wait for --prune, and a pull in between does not undo them.
    assert!(
        live.ok(&folder, &["push", "--yes"]).err.contains("2 live objects that the store lacks will stay")
    );
    live.ok(&folder, &["pull"]);
    assert_eq!([tables(&live.catalog), tables(&store)], ["ice new t u", "ice new t"]);
    live.ok(&folder, &["push", "--yes", "--prune"]);
    live.assert_equals(&folder);
}

#[test]
fn a_conflict_stops_both_and_names_the_three_values() {
    let (live, folder, store) = mirrored();
    describe(&live.catalog, "t", "base");
    live.ok(&folder, &["pull"]);
    for (catalog, text) in [(&store, "ours"), (&live.catalog, "theirs")] {
        describe(catalog, "t", text);
        add_column(catalog, "u", text);
        edit(catalog, |tx| tx.update_table("db", tx.table("db", "t")?.parameters([("password", text)])));
    }
    let report = "! table db.t: Description\n    base:  base\n    store: ours\n    live:  theirs\n\
        ! table db.t: parameter password\n    base:  none\n    store: (hidden)\n    live:  (hidden)\n";
    for words in [&["pull"][..], &["pull", "--dry-run"], &["push", "--yes"], &["push", "--dry-run"]] {
        assert_eq!(live.conflicts(&folder, words), report);
    }
    let json: Value = serde_json::from_str(&live.conflicts(&folder, &["push", "--json"])).unwrap();
    let first = json!({"Object": "Table", "DatabaseName": "db", "TableName": "t", "Member": "Description", "Base": "base", "Ours": "ours", "Theirs": "theirs"});
    assert_eq!(json["Conflicts"][0], first);

    live.ok(&folder, &["pull", "--ours"]);
    live.ok(&folder, &["push", "--yes"]);
    live.assert_equals(&folder);
    assert_eq!(
        [&*table(&store, "t").description.unwrap(), &columns(&store, "u")],
        ["ours", "id theirs ours"]
    );
}

#[test]
fn force_makes_the_other_side_equal() {
    let (live, folder, store) = mirrored();
    let diverge = |number| {
        commit(&live.catalog, number, "a");
        describe(&store, "t", &format!("ours {number}"));
        describe(&live.catalog, "t", "theirs");
        edit(&store, |tx| tx.create_table("db", keyed(&format!("ours{number}"), &[])));
        edit(&live.catalog, |tx| tx.create_table("db", keyed(&format!("theirs{number}"), &[])));
    };
    diverge(1);
    live.ok(&folder, &["pull", "--force"]);
    live.assert_equals(&folder);
    diverge(2);
    assert!(
        live.ok(&folder, &["push", "--force", "--prune", "--yes"])
            .out
            .contains("00001-a.metadata.json  [breaking]")
    );
    live.assert_equals(&folder);
    assert_eq!(tables(&store), "ice ours2 t theirs1 u");
}

#[test]
fn a_deletion_conflicts_with_a_change_inside() {
    let (live, folder, store) = mirrored();
    edit(&store, |tx| tx.delete_table("db", "t"));
    edit(&live.catalog, |tx| tx.add_partition("db", "t", Partition::new(["7"])));
    let report =
        "! partition db.t 7: definition\n    base:  none\n    store: (deleted)\n    live:  (added)\n";
    assert_eq!(live.conflicts(&folder, &["push", "--yes", "--prune"]), report);
    assert_eq!(live.conflicts(&folder, &["pull"]), report);

    live.ok(&folder, &["pull", "--ours"]);
    live.ok(&folder, &["pull"]);
    live.ok(&folder, &["push", "--yes", "--prune"]);
    assert_eq!(tables(&live.catalog), "ice u");

    edit(&live.catalog, |tx| tx.delete_database("db"));
    edit(&store, |tx| tx.create_table("db", keyed("new", &[])));
    assert!(live.conflicts(&folder, &["pull"]).starts_with("! table db.new: "));
}

#[test]
fn with_no_base_a_push_creates_what_is_missing_and_changes_nothing() {
    let (live, folder) = (Live::start(), Folder::new());
    let store = local(&folder);
    for (catalog, text, count) in [(&store, "ours", 3), (&live.catalog, "theirs", 2)] {
        fill(catalog, &[("n", "int")], numbered(0..count));
        edit(catalog, |tx| tx.create_table("db", keyed("u", &[]).description(text)));
        edit(catalog, |tx| tx.create_table("db", keyed(text, &[])));
    }
    edit(&live.catalog, |tx| tx.update_database(Database::new("db").description("kept")));
    assert!(live.conflicts(&folder, &["pull"]).contains("db.u: Description\n    base:  (no base)"));

    assert!(live.ends(1, &folder, &["push", "--yes", "--prune"]).out.contains("! table db.u: Description"));
    assert_eq!(
        Vec::from_iter(live.writes().into_iter().map(|(operation, _)| operation)),
        ["CreateTable", "BatchCreatePartition"]
    );
    live.conflicts(&folder, &["push", "--yes", "--prune"]);
    live.ok(&folder, &["push", "--yes", "--prune", "--ours"]);
    live.ok(&folder, &["pull"]);
    live.assert_equals(&folder);
    assert_eq!([&tables(&store), &*table(&store, "u").description.unwrap()], ["ours t theirs u", "ours"]);
    assert_eq!(store.view().unwrap().database("db").unwrap().description.unwrap(), "kept");
}

#[test]
fn an_iceberg_pointer_is_never_merged_or_moved_back() {
    let (live, folder, store) = mirrored();
    commit(&live.catalog, 1, "a");
    live.ok(&folder, &["pull"]);
    folder.ok(&["gluestore", "restore", "--to", "before-pull"]);
    for flag in ["--prune", "--ours"] {
        assert!(
            live.conflicts(&folder, &["push", "--yes", flag])
                .starts_with("! table db.ice: parameter metadata_location")
        );
    }
    live.ok(&folder, &["pull", "--force"]);

    commit(&live.catalog, 2, "a");
    (2..5).for_each(|number| commit(&store, number, "b"));
    for words in [&["pull"][..], &["pull", "--theirs"], &["push", "--yes"], &["push", "--yes", "--ours"]] {
        assert!(live.conflicts(&folder, words).contains(&pointer(2, "a")));
    }
    live.ok(&folder, &["pull", "--force"]);
    commit(&store, 3, "b");
    live.ok(&folder, &["push", "--yes"]);
    live.assert_equals(&folder);

    commit(&live.catalog, 1, "a");
    live.conflicts(&folder, &["pull"]);
    // dbt makes its tables anew each night, which a mirror must follow.
    let anew = iceberg("c").database_name("db").create_time(Timestamp::from_seconds(4_000_000_000));
    edit(&live.catalog, |tx| tx.delete_table("db", "ice"));
    import(&live.catalog, json!({"TableList": [anew]}));
    live.ok(&folder, &["pull"]);
    live.assert_equals(&folder);
}

#[test]
fn a_pull_follows_renames_and_a_push_carries_them_out() {
    let (live, folder, store) = mirrored();
    edit(&store, |tx| tx.rename_table(("db", "t"), ("db", "renamed")).and(tx.rename_database("db", "lake")));
    for night in 0..2 {
        add_column(&live.catalog, "t", &format!("c{night}"));
        edit(&live.catalog, |tx| tx.add_partition("db", "t", Partition::new([format!("1{night}")])));
        edit(&live.catalog, |tx| tx.create_table("db", keyed(&format!("n{night}"), &[])));
        live.conflicts(&folder, &["push", "--yes", "--prune"]);
        live.ok(&folder, &["pull"]);
    }
    let view = store.view().unwrap();
    assert_eq!(values(view.partitions("lake", "renamed")), ["0", "1", "2", "10", "11"]);
    assert_eq!(
        (view.table("lake", "renamed").unwrap().columns().len(), view.counts().unwrap().tables),
        (3, 5)
    );
    live.ok(&folder, &["push", "--yes", "--prune"]);
    live.assert_equals(&folder);
}

#[test]
fn a_second_live_catalog_does_not_replace_the_first_ones_mirror() {
    let (live, folder, store) = mirrored();
    let other = Live::start();
    fill(&other.catalog, &[], []);
    // It would refuse the other region's ARN.
    live.refuse("GetTags", "AccessDeniedException");
    for ran in [live.run_in("eu-west-1", &folder, &["pull"]), other.run(&folder, &["pull"])] {
        assert!(ran.status == 2 && ran.err.contains(&format!("was pulled from {}", live.url)), "{}", ran.err);
    }
    // Credentials for another account, whose catalog is empty.
    live.filter(
        |_, request, pass| {
            if request["CatalogId"].is_null() { Ok(json!({"DatabaseList": []})) } else { pass(request) }
        },
    );
    live.ends(2, &folder, &["pull"]);
    live.refuse("", "");
    live.assert_equals(&folder);

    other.ok(&folder, &["pull", "--account", "222222222222"]);
    other.ok(&folder, &["pull", "--force"]);
    assert_eq!(tables(&store), "t");
    live.ends(1, &folder, &["push", "--yes", "--prune"]);
    assert_eq!(live.writes(), []);
}

#[test]
fn each_live_catalog_and_each_database_has_its_own_base() {
    let (production, folder, store) = mirrored();
    let staging = Live::start();
    edit(&store, |tx| tx.create_database(Database::new("other")));
    staging.ok(&folder, &["push", "--yes"]);
    describe(&store, "t", "new");
    staging.ok(&folder, &["push", "--yes"]);
    production.ok(&folder, &["push", "--yes", "--database", "other"]);
    production.ok(&folder, &["pull", "--database", "other"]);
    assert_eq!(table(&production.catalog, "t").description, None);
    production.ok(&folder, &["push", "--yes"]);
    [production, staging].iter().for_each(|live| live.assert_equals(&folder));
}

#[test]
fn before_pull_is_the_state_before_a_catalogs_last_pull() {
    let (live, folder, _) = mirrored();
    let gate = ["gluestore", "diff", "before-pull", "--breaking"];
    edit(&live.catalog, |tx| tx.delete_table("db", "u"));
    live.ok(&folder, &["pull"]);
    live.ok(&folder, &["pull", "--account", "222222222222"]);
    assert_eq!(folder.run(&gate).out, "- table db.u  [breaking]\n");
    live.ok(&folder, &["pull"]);
    folder.ok(&gate);
}

#[test]
fn a_base_that_a_restored_backup_lacks_is_not_trusted() {
    let (live, folder, store) = mirrored();
    describe(&live.catalog, "t", "theirs");
    live.ok(&folder, &["pull"]);
    drop(store);
    folder.ok(&["gluestore", "backup", "vault"]);
    std::fs::remove_file(folder.store()).unwrap();
    folder.ok(&["gluestore", "backup", "vault", "--restore", "catalog.gluestore", "--at", "1"]);
    describe(&local(&folder), "u", "takes the number of the pull");
    live.ends(1, &folder, &["push", "--yes"]);
    assert_eq!(live.writes(), []);
}

#[test]
fn a_rename_here_conflicts_with_a_deletion_there() {
    let (live, folder, store) = mirrored();
    edit(&store, |tx| tx.rename_table(("db", "u"), ("db", "renamed")));
    edit(&live.catalog, |tx| tx.delete_table("db", "u"));
    let report = "! table db.u: name\n    base:  db.u\n    store: db.renamed\n    live:  (deleted)\n";
    assert_eq!(live.conflicts(&folder, &["push", "--yes"]), report);
    live.ok(&folder, &["push", "--yes", "--ours"]);
    live.assert_equals(&folder);
}

#[test]
fn before_pull_of_a_database_is_the_state_before_that_one_was_pulled() {
    let (live, folder, _) = mirrored();
    edit(&live.catalog, |tx| tx.delete_table("db", "u").and(tx.create_database(Database::new("other"))));
    let preview = live.ok(&folder, &["pull", "--database", "db", "--dry-run"]).out;
    assert!(preview.contains("- table db.u"), "{preview}");
    live.ok(&folder, &["pull", "--database", "db"]);
    live.ok(&folder, &["pull", "--database", "other"]);
    let gate = folder.run(&["gluestore", "diff", "before-pull", "--database", "db", "--breaking"]);
    assert_eq!((gate.status, &*gate.out), (1, "- table db.u  [breaking]\n"));
}

#[test]
fn choosing_a_side_never_deletes_an_iceberg_table_that_has_new_commits() {
    let (live, folder, store) = mirrored();
    commit(&live.catalog, 1, "a");
    edit(&store, |tx| tx.delete_table("db", "ice"));
    live.conflicts(&folder, &["push", "--yes", "--prune", "--ours"]);
}

#[test]
fn replacing_a_live_table_takes_prune() {
    let (live, folder, store) = mirrored();
    edit(&store, |tx| {
        tx.delete_table("db", "t").and(tx.create_table("db", keyed("t", &[("day", "string")])))
    });
    live.conflicts(&folder, &["push", "--yes"]);
    live.ok(&folder, &["push", "--yes", "--prune"]);
    live.assert_equals(&folder);
}

#[test]
fn a_first_pull_checks_nothing_and_names_what_only_the_store_has() {
    let (live, folder, _) = mirrored();
    for since in ["before-pull", "30d"] {
        let gate = folder.run(&["gluestore", "diff", since, "--breaking"]);
        assert!(gate.status == 2 && gate.err.contains("nothing was checked"), "{}", gate.err);
    }
    let used = Folder::new();
    used.ok(&["gluestore", "--region", "eu-west-3", "sql", "CREATE DATABASE elsewhere"]);
    live.ok(&used, &["pull"]);
    let gate = used.run(&["gluestore", "diff", "before-pull", "--breaking"]);
    assert!(gate.status == 2 && gate.err.contains("nothing was checked"), "{}", gate.err);

    let other = Folder::new();
    other.ok(&["gluestore", "sql", "CREATE DATABASE sample"]);
    assert!(live.ok(&other, &["pull"]).err.contains("only the store has, such as \"sample\""));
    assert!(!live.ok(&other, &["pull"]).err.contains("only the store has"));
}
