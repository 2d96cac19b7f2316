//! Random pulls, pushes, merges and deletions of branches, while a colleague adds to the live catalog and drops from it.
//!
//! Nothing is dropped in the store. So whatever the branches do, a push must bring back nothing that the colleague
//! has dropped, and take away nothing else.

use std::collections::BTreeSet;

use gluestore::model::Partition;
use gluestore::{Catalog, Keep, Retention};

use super::merging::{edit, mirrored};
use crate::support::{amount, keyed};

/// Tables, partitions of `db.t` and parameters of `db.u`, told apart by their first digit.
fn items(catalog: &Catalog) -> BTreeSet<String> {
    let view = catalog.view().unwrap();
    let mut items =
        BTreeSet::from_iter(view.table_names("db").unwrap().map(|name| name.unwrap().to_string()));
    items.extend(view.partitions("db", "t").into_iter().map(|found| found.unwrap().values[0].to_string()));
    let parameters = view.table("db", "u").unwrap().parameters.unwrap_or_default();
    items.extend(parameters.iter().map(|(key, _)| key.to_owned()));
    items.retain(|item| item.len() == 4);
    items
}

fn set(catalog: &Catalog, item: &str, is_there: bool) {
    edit(catalog, |tx| match (&item[..1], is_there) {
        ("1", true) => tx.create_table("db", keyed(item, &[])),
        ("1", false) => tx.delete_table("db", item),
        ("2", true) => tx.add_partition("db", "t", Partition::new([item])),
        ("2", false) => tx.delete_partition("db", "t", &[item]),
        _ => {
            let mut table = tx.table("db", "u")?;
            let parameters = table.parameters.get_or_insert_default();
            drop(if is_there { parameters.insert(item, "set") } else { parameters.remove(item) });
            tx.update_table("db", table).map(drop)
        }
    });
}

/// Returns how many pushes were made from a branch that had something which the colleague had dropped.
fn run(seed: u64) -> u32 {
    let ((live, folder, main), mut random) = (mirrored(), fastrand::Rng::with_seed(seed));
    let (mut branches, mut steps, mut tempted) = (vec!["main".to_owned()], Vec::new(), 0);
    let (mut of_colleague, mut dropped) = (BTreeSet::new(), BTreeSet::new());
    let on = |branch: &str| main.on_branch(branch).unwrap();
    for step in 0..60 {
        let (item, before) = (format!("{}{step:03}", random.u8(1..4)), items(&live.catalog));
        let [branch, other] = [(); 2].map(|()| random.choice(&branches).unwrap().clone());
        let action = random.u8(..24);
        steps.push(format!("{action} {branch} {other} {item}"));
        match action {
            0..2 => {
                set(&live.catalog, &item, true);
                of_colleague.insert(item);
            }
            2..5 => {
                // Work that two branches have is each one's to push.
                let holders = |item| branches.iter().filter(|name| items(&on(name)).contains(item)).count();
                let free = before.iter().filter(|item| of_colleague.contains(*item) || holders(*item) == 1);
                if let Some(item) = random.choice(Vec::from_iter(free)) {
                    set(&live.catalog, item, false);
                    dropped.insert(item.clone());
                    steps.push(format!("dropped {item}"));
                }
            }
            5..7 => set(&on(&branch), &item, true),
            7..9 if branches.len() < 4 => {
                main.store()
                    .create_branch(&format!("b{step}"), on(&branch).view().unwrap().commit())
                    .unwrap();
                branches.push(format!("b{step}"));
            }
            7..9 if branch != "main" => {
                main.store().delete_branch(&branch).unwrap();
                branches.retain(|name| *name != branch);
            }
            7..10 => drop(main.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap()),
            10..14 => {
                on(&branch).merge(&other).unwrap_or_else(|error| panic!("{seed} {steps:#?}: {error}"));
            }
            _ => {
                let command = if action < 19 { &["pull"][..] } else { &["push", "--yes", "--prune"] };
                let words = [&["--branch", &branch], command].concat();
                let mut ran = live.run(&folder, &words);
                if ran.err.contains("merge main into it first") {
                    on(&branch).merge("main").unwrap();
                    steps.push("merged main".to_owned());
                    ran = live.run(&folder, &words);
                }
                let (own, after) = (items(&on(&branch)), items(&live.catalog));
                let context = format!("seed {seed}, {steps:#?}: {}{}", ran.out, ran.err);
                assert_eq!(ran.status, 0, "{context}");
                assert!(after.is_superset(&before) && after.is_disjoint(&dropped), "{after:?}, {context}");
                if action < 19 {
                    assert!(own.is_superset(&after) && own.is_disjoint(&dropped), "{own:?}, {context}");
                } else {
                    assert!(&own - &dropped == &own & &after, "{own:?} {after:?}, {context}");
                    tempted += u32::from(!own.is_disjoint(&dropped));
                }
            }
        }
    }
    tempted
}

#[test]
fn no_branch_undoes_what_a_colleague_has_done() {
    assert!((0..amount("GLUESTORE_SEEDS", 6)).map(run).sum::<u32>() > 3);
}
