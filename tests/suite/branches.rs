//! Branches, merges, reverts and blame through the library. `src/engine/branch_tests.rs` checks them against a model.

mod beside;
mod programs;

use gluestore::history::{Diff, Merge, Side};
use gluestore::model::Partition;
use gluestore::sql::Sql;
use gluestore::{Catalog, ErrorKind, Keep, Retention, Revision, StatisticsOf, UpdateOptions};

use crate::support::{empty, kind, statistics, ticking, values};

const LAKE: &str = "CREATE DATABASE db; CREATE TABLE db.t (id bigint, note string) PARTITIONED BY (n int) LOCATION 's3://b/t';
    ALTER TABLE db.t ADD PARTITION (n = 1) PARTITION (n = 2); CREATE TABLE db.u (id int)";

#[track_caller]
fn sql(catalog: &Catalog, statements: &str) -> u64 {
    catalog.write(|tx| Sql::parse(statements, "default")?.run(tx)).unwrap().number()
}

fn branch(main: &Catalog, name: &str) -> Catalog {
    main.store().create_branch(name, main.view().unwrap().commit()).unwrap();
    main.on_branch(name).unwrap()
}

fn pair() -> (Catalog, Catalog) {
    let main = empty();
    sql(&main, LAKE);
    let etl = branch(&main, "etl");
    (main, etl)
}

fn columns(catalog: &Catalog, table: &str) -> String {
    let table = catalog.view().unwrap().table("db", table).unwrap();
    Vec::from_iter(table.columns().iter().map(|column| column.name.as_str())).join(" ")
}

fn conflicts(main: &Catalog, etl: &Catalog) -> Vec<String> {
    let merge = Merge::of_branch(&main.view().unwrap(), &etl.view().unwrap(), None).unwrap();
    merge.conflicts().iter().map(ToString::to_string).collect()
}

#[test]
fn different_columns_parameters_and_partitions_of_one_table_merge_as_one_commit() {
    let (main, etl) = pair();
    let ours = sql(&main, "ALTER TABLE db.t ADD COLUMNS (a int); ALTER TABLE db.t ADD PARTITION (n = 3)");
    sql(&etl, "ALTER TABLE db.t ADD COLUMNS (b int); ALTER TABLE db.t DROP PARTITION (n = 1)");
    let theirs = sql(&etl, "ALTER TABLE db.t SET TBLPROPERTIES ('k' = 'v')");
    assert_eq!((columns(&main, "t"), main.view().unwrap().commit()), ("id note a".into(), ours));

    let held = [&main, &etl].map(|side| side.view().unwrap().table("db", "t").unwrap());
    let merge = main.store().commit_info(main.merge("etl").unwrap().number()).unwrap();
    assert_eq!(
        (merge.parent, merge.merged, merge.message.as_deref()),
        (ours, Some(theirs), Some("merge etl"))
    );
    assert_eq!(columns(&main, "t"), "id note a b");
    assert_eq!(values(main.view().unwrap().partitions("db", "t")), ["2", "3"]);
    for table in held {
        let options = UpdateOptions::new().if_version(table.version_id.unwrap());
        assert_eq!(
            kind(main.write(|tx| tx.update_table_with("db", table.clone(), options))),
            Some(ErrorKind::Conflict)
        );
    }

    assert!(!main.merge("etl").unwrap().changed() && etl.merge("main").unwrap().changed());
    assert_eq!(etl.view().unwrap().fingerprint().unwrap(), main.view().unwrap().fingerprint().unwrap());
    assert!(!main.merge("etl").unwrap().changed());
    let log = |catalog: &Catalog| {
        Vec::from_iter(catalog.view().unwrap().log().unwrap().map(|commit| commit.unwrap().number))
    };
    assert_eq!((log(&main), log(&etl)), (vec![5, 2, 1], vec![6, 4, 3, 1]));
}

#[test]
fn what_cannot_be_merged_is_a_conflict_and_stores_nothing() {
    let retype = "DROP TABLE db.t; CREATE TABLE db.t (id bigint) PARTITIONED BY (n string)";
    for (ours, theirs, expected) in [
        (
            "ALTER TABLE db.t CHANGE id id int",
            "ALTER TABLE db.t CHANGE id id string",
            "base bigint, ours int, theirs string",
        ),
        ("DROP TABLE db.t", "ALTER TABLE db.t ADD PARTITION (n = 3)", "ours (deleted), theirs (added)"),
        ("DROP DATABASE db CASCADE", "CREATE TABLE db.new (a int)", "ours (deleted), theirs (added)"),
        ("ALTER TABLE db.t ADD PARTITION (n = 3)", retype, "(the table was replaced)"),
        ("ALTER TABLE db.t RENAME TO db.other", retype, "(the table was replaced)"),
        ("CREATE TABLE db.new (a int)", "CREATE TABLE db.new (b int)", "(no base)"),
        (
            "ALTER TABLE db.t RENAME TO db.a",
            "ALTER TABLE db.t RENAME TO db.b",
            "base db.t, ours db.a, theirs db.b",
        ),
    ] {
        let (main, etl) = pair();
        let (before, _) = (sql(&main, ours), sql(&etl, theirs));
        assert!(conflicts(&main, &etl)[0].contains(expected), "{:?}", conflicts(&main, &etl));
        assert_eq!(
            (kind(main.merge("etl")), main.view().unwrap().commit()),
            (Some(ErrorKind::Conflict), before)
        );

        let (ours, theirs) = (main.view().unwrap(), etl.view().unwrap());
        let prefer =
            |side| ours.preview(|tx| Merge::of_branch(tx, &theirs, Some(side))?.apply(tx)).unwrap().0;
        assert_eq!(Diff::new(&ours, &prefer(Side::Ours)).to_vec().unwrap(), [], "{expected}");
        assert_eq!(Diff::new(&theirs, &prefer(Side::Theirs)).to_vec().unwrap(), [], "{expected}");
    }
}

#[test]
fn partitions_under_a_retyped_key_conflict() {
    let (main, etl) = pair();
    let retyped = |tx: &mut gluestore::Transaction| {
        tx.update_table(
            "db",
            tx.table("db", "t")?.partition_keys([gluestore::model::Column::new("n", "string")]),
        )
    };
    main.write(retyped).unwrap();
    etl.write(|tx| tx.add_partition("db", "t", Partition::new(["3"]))).unwrap();
    assert!(conflicts(&main, &etl)[0].contains("the partition keys are now: n string"));
}

#[test]
fn a_table_keeps_its_identity_through_merges_in_both_directions() {
    let (main, etl) = pair();
    sql(&etl, "CREATE DATABASE more; CREATE TABLE db.new (a int); ALTER TABLE db.new ADD COLUMNS (b int)");
    etl.write(|tx| tx.swap_tables(("db", "t"), ("db", "u"))).unwrap();
    main.merge("etl").unwrap();
    assert_eq!(main.view().unwrap().table_versions("db", "new").unwrap().count(), 2);
    assert_eq!(values(main.view().unwrap().partitions("db", "u")), ["1", "2"]);

    sql(&main, "ALTER TABLE db.new RENAME TO more.moved; ALTER TABLE db.u ADD PARTITION (n = 3)");
    sql(&etl, "ALTER TABLE db.new ADD COLUMNS (c int); ALTER TABLE db.u ADD PARTITION (n = 4)");
    main.merge("etl").unwrap();
    assert_eq!(main.view().unwrap().table("more", "moved").unwrap().columns().len(), 3);
    assert_eq!(values(main.view().unwrap().partitions("db", "u")), ["1", "2", "3", "4"]);
    main.store().verify().unwrap();
}

#[test]
fn statistics_that_a_branch_measured_are_merged() {
    let (main, etl) = pair();
    let of = StatisticsOf::table("db", "t");
    etl.write(|tx| tx.set_column_statistics(&of, &statistics("id", 7))).unwrap();
    main.merge("etl").unwrap();
    assert_eq!(etl.view().unwrap().fingerprint().unwrap(), main.view().unwrap().fingerprint().unwrap());
}

#[test]
fn a_revert_undoes_one_commit_and_keeps_the_later_ones() {
    let (main, etl) = pair();
    let before = main.view().unwrap().fingerprint().unwrap();
    let revert = |number| main.write(|tx| Merge::of_revert(tx, &main.view_at(number)?, None)?.apply(tx));
    let [first, second] =
        ["a", "b"].map(|name| sql(&main, &format!("ALTER TABLE db.t ADD COLUMNS ({name} int)")));
    let dropped = sql(&main, "DROP DATABASE db CASCADE");
    assert_eq!(kind(revert(first)), Some(ErrorKind::Conflict));
    revert(dropped).and_then(|_| revert(first)).unwrap();
    assert_eq!(columns(&main, "t"), "id note b");
    revert(second).unwrap();
    assert_eq!(main.view().unwrap().fingerprint().unwrap(), before);
    assert_eq!(kind(revert(sql(&etl, "DROP TABLE db.u"))), Some(ErrorKind::InvalidInput));
    main.store().verify().unwrap();
}

#[test]
fn a_new_branch_can_revert_a_commit_from_before_its_start() {
    let (main, _) = pair();
    let added = sql(&main, "ALTER TABLE db.t ADD COLUMNS (a int)");
    let new = branch(&main, "new");
    new.write(|tx| Merge::of_revert(tx, &new.view_at(added)?, None)?.apply(tx)).unwrap();
    assert_eq!([columns(&new, "t"), columns(&main, "t")], ["id note", "id note a"]);
}

#[test]
fn a_longer_history_keeps_the_commits_of_main_that_a_shorter_one_spared() {
    let (main, etl) = pair();
    let set = |on: &Catalog, n: u32| sql(on, &format!("ALTER TABLE db.t SET TBLPROPERTIES ('n' = '{n}')"));
    let commits = [1, 2, 3].map(|n| set(&main, n));
    (4..7).for_each(|n| _ = set(&etl, n));
    for count in [3, 10] {
        main.store().compact(Retention::new().keep_history(Keep::Count(count))).unwrap();
        commits.iter().for_each(|commit| drop(main.view_at(*commit).unwrap()));
    }
}

#[test]
fn blame_follows_renames_and_merges_and_admits_what_was_pruned() {
    let (main, etl) = pair();
    let commented = sql(&main, "ALTER TABLE db.t CHANGE note note string COMMENT 'new'");
    sql(&etl, "ALTER TABLE db.t ADD COLUMNS (b int)");
    let merged = main.merge("etl").unwrap().number();
    let set = sql(
        &main,
        "ALTER TABLE db.t RENAME TO db.v; ALTER TABLE db.v SET TBLPROPERTIES ('password' = 'hunter2')",
    );
    let blamed = || {
        let all = main.view().unwrap().blame("db", "v").unwrap();
        assert!(all.iter().all(|part| part.value != "hunter2"));
        ["id", "note", "b", "n", "password"]
            .map(|name| Some(all.iter().find(|part| part.name == name).unwrap().commit.as_ref()?.number))
    };
    assert_eq!(blamed(), [1, commented, merged, 1, set].map(Some));
    main.store().delete_branch("etl").unwrap();
    main.store().compact(Retention::new().keep_history(Keep::Count(2))).unwrap();
    assert_eq!(blamed(), [None, None, None, None, Some(set)]);
}

#[test]
fn a_revision_names_a_branch_and_a_time_is_about_the_catalogs_own() {
    let (main, wait) = ticking();
    sql(&main, LAKE);
    let etl = branch(&main, "etl");
    for (catalog, column) in [(&etl, "a"), (&main, "b"), (&etl, "c")] {
        wait(10);
        sql(catalog, &format!("ALTER TABLE db.t ADD COLUMNS ({column} int)"));
    }
    let at = |catalog: &Catalog, text: &str| catalog.view_at(text.parse::<Revision>().unwrap()).unwrap();
    assert_eq!(
        ["0s", "5s", "15s", "25s"].map(|age| [&main, &etl].map(|side| at(side, age).commit())),
        [[3, 4], [3, 2], [1, 2], [1, 1]]
    );
    assert_eq!(
        [at(&main, "etl"), at(&etl, "main"), at(&main, "2")].map(|view| view.catalog().branch().to_owned()),
        ["etl", "main", "etl"]
    );

    let store = main.store();
    store.set_label("v1", 2).unwrap();
    for name in ["main", "etl", "v1"] {
        assert_eq!(kind(store.create_branch(name, 1)), Some(ErrorKind::AlreadyExists));
    }
    for name in ["", "7", "a/b", "a...b", "é", "before-pull"] {
        assert_eq!(kind(store.create_branch(name, 1)), Some(ErrorKind::InvalidInput));
    }
    store.delete_branch("etl").unwrap();
    store.compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    assert_eq!(at(&main, "v1").table("db", "t").unwrap().columns().len(), 3);
}

#[test]
fn a_busy_branch_does_not_prune_the_commits_that_main_keeps() {
    let (main, etl) = pair();
    let own = [1, 2, 3].map(|n| sql(&main, &format!("ALTER TABLE db.t ADD COLUMNS (m{n} int)")));
    (0..9).for_each(|n| _ = sql(&etl, &format!("ALTER TABLE db.u ADD COLUMNS (e{n} int)")));
    main.store().compact(Retention::new().keep_history(Keep::Count(2))).unwrap();
    assert_eq!(own.map(|commit| main.view_at(commit).is_ok()), [false, true, true]);
    main.merge("etl").unwrap();
    assert!(columns(&main, "u").ends_with("e8") && columns(&main, "t").ends_with("m3"));
}

#[test]
fn the_feed_has_the_commits_of_every_branch_and_a_deleted_one_fails_its_readers() {
    let (main, etl) = pair();
    let (held, _) = (main.view_at(sql(&etl, "DROP TABLE db.u")).unwrap(), sql(&main, "DROP TABLE db.t"));
    main.store().delete_branch("etl").unwrap();
    let again = branch(&main, "etl");
    assert_eq!([kind(held.table("db", "t")), kind(etl.view())], [Some(ErrorKind::Expired); 2]);
    assert!(again.view().unwrap().table("db", "u").is_ok());

    let mut feed = main.store().commits_after(0).unwrap();
    let next = |_| feed.next_within(std::time::Duration::ZERO).unwrap().unwrap().branch;
    assert_eq!([(); 3].map(next), ["main", "etl", "main"]);
}

#[test]
fn a_renamed_column_does_not_add_up_with_another_rename_or_a_drop() {
    for ours in ["CHANGE note label string", "DROP COLUMN note"] {
        let (main, etl) = pair();
        sql(&main, &format!("ALTER TABLE db.t {ours}"));
        sql(&etl, "ALTER TABLE db.t CHANGE note title string");
        assert!(conflicts(&main, &etl)[0].contains("theirs id, title"), "{ours}");
    }
}

#[test]
fn a_conflict_that_each_side_has_settled_its_own_way_comes_up_again() {
    let (main, etl) = pair();
    sql(&main, "ALTER TABLE db.t SET TBLPROPERTIES ('k' = 'm')");
    sql(&etl, "ALTER TABLE db.t SET TBLPROPERTIES ('k' = 'e')");
    for (ours, theirs) in [(&main, etl.view().unwrap()), (&etl, main.view().unwrap())] {
        ours.write(|tx| Merge::of_branch(tx, &theirs, Some(Side::Ours))?.apply(tx)).unwrap();
    }
    assert!(conflicts(&main, &etl)[0].contains("ours m, theirs e"));
}

#[test]
fn what_a_branch_has_merged_and_reverted_does_not_come_back_through_main() {
    let (main, etl) = pair();
    let staging = branch(&main, "staging");
    sql(&etl, "CREATE TABLE db.new (a int)");
    let merged = staging.view_at(staging.merge("etl").unwrap().number()).unwrap();
    staging.write(|tx| Merge::of_revert(tx, &merged, None)?.apply(tx)).unwrap();
    main.merge("staging").unwrap();
    assert!(!main.merge("etl").unwrap().changed() && !main.merge("staging").unwrap().changed());
}

#[test]
fn an_iceberg_table_is_merged_whole_and_so_is_a_revert_of_its_commit() {
    let (main, folder) = (empty(), crate::support::Folder::new());
    let main = main
        .with_warehouse(&gluestore::iceberg::Warehouse::new(folder.path("lake").to_str().unwrap()).unwrap());
    sql(&main, "CREATE DATABASE db; CREATE TABLE db.t (a int) USING iceberg");
    let etl = branch(&main, "etl");
    sql(&etl, "ALTER TABLE db.t ADD COLUMNS (b int)");
    let (commit, theirs) = (sql(&main, "ALTER TABLE db.t ADD COLUMNS (c int)"), etl.view().unwrap());
    main.write(|tx| Merge::of_branch(tx, &theirs, Some(Side::Ours))?.apply(tx)).unwrap();
    assert_eq!(columns(&main, "t"), "a c");

    let (later, commit) = (branch(&main, "later"), main.view_at(commit).unwrap());
    main.write(|tx| Merge::of_revert(tx, &commit, None)?.apply(tx)).unwrap();
    later.merge("main").unwrap();
    assert_eq!(columns(&later, "t"), "a");
}

#[test]
fn statistics_do_not_outlive_their_column_in_either_direction() {
    for is_into_main in [true, false] {
        let (main, etl) = pair();
        let of = StatisticsOf::table("db", "t");
        etl.write(|tx| {
            ["id", "note"]
                .into_iter()
                .try_for_each(|name| tx.set_column_statistics(&of, &statistics(name, 1)))
        })
        .unwrap();
        sql(&main, "ALTER TABLE db.t CHANGE id id string");
        let (ours, theirs) = if is_into_main { (&main, "etl") } else { (&etl, "main") };
        ours.merge(theirs).unwrap();
        assert_eq!(
            ["id", "note"]
                .map(|name| ours.view().unwrap().column_statistics(&of, &[name]).unwrap()[0].is_some()),
            [false, true]
        );
    }
}

#[test]
fn databases_that_have_swapped_names_are_never_merged_by_name() {
    let (main, etl) = pair();
    let first = etl.write(|tx| tx.rename_database("db", "old")).unwrap().number();
    sql(&etl, "CREATE DATABASE db");
    assert!(conflicts(&main, &etl)[0].contains("a commit at a time"));
    main.write(|tx| Merge::of_branch(tx, &etl.view_at(first)?, None)?.apply(tx)).unwrap();
    main.merge("etl").unwrap();
    assert_eq!(["old", "db"].map(|name| main.view().unwrap().table_count(name).unwrap()), [2, 0]);
}

#[test]
fn a_database_that_takes_a_dropped_name_is_merged_after_the_drop() {
    let (main, etl) = pair();
    sql(&main, "CREATE DATABASE b");
    etl.merge("main").unwrap();
    let dropped = etl.write(|tx| tx.delete_database("b")).unwrap().number();
    etl.write(|tx| tx.rename_database("db", "b")).unwrap();
    assert!(conflicts(&main, &etl)[0].contains("a commit at a time"));
    main.write(|tx| Merge::of_branch(tx, &etl.view_at(dropped)?, None)?.apply(tx)).unwrap();
    main.merge("etl").unwrap();
    assert_eq!(main.view().unwrap().table_count("b").unwrap(), 2);
}

#[test]
fn a_rename_of_a_database_that_cannot_be_followed_is_a_conflict_if_the_other_side_has_used_either_name() {
    let run = |catalog: &Catalog, steps: &str| {
        for step in steps.split(", ") {
            match step.split_once(" -> ") {
                Some((from, to)) => drop(catalog.write(|tx| tx.rename_database(from, to)).unwrap()),
                None => drop(sql(catalog, step)),
            }
        }
    };
    for (ours, theirs, is_conflict) in [
        ("b -> c", "b -> c, db -> b", true),
        ("b -> c", "b -> c, CREATE DATABASE b, CREATE TABLE b.new (a int)", true),
        ("db -> old, CREATE DATABASE db", "CREATE TABLE db.new (a int)", true),
        ("db -> old, CREATE DATABASE db", "ALTER TABLE db.t DROP PARTITION (n = 1)", true),
        ("db -> c, b -> db", "DROP DATABASE b CASCADE", true),
        ("db -> c, CREATE DATABASE db", "db -> c", true),
        ("CREATE DATABASE c", "DROP DATABASE b CASCADE, db -> b", true),
        ("db -> old, CREATE DATABASE db", "CREATE TABLE b.new (a int)", false),
    ] {
        let main = empty();
        sql(&main, &format!("{LAKE}; CREATE DATABASE b; CREATE TABLE b.t (id int)"));
        let etl = branch(&main, "etl");
        run(&main, ours);
        run(&etl, theirs);
        let found = conflicts(&main, &etl);
        assert_eq!(
            found.first().is_some_and(|text| text.contains("a commit at a time")),
            is_conflict,
            "{ours} | {theirs}: {found:?}"
        );
        assert_eq!(main.merge("etl").is_err(), is_conflict);
    }
}
