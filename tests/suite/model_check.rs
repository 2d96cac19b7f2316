//! Random work on a store and on plain maps. Every readable commit must show the same in both.

use std::collections::BTreeMap;

use fastrand::Rng;
use gluestore::model::{Column, Database, Partition, StorageDescriptor, Table};
use gluestore::{
    CompactOptions, Error, ErrorKind, KeepHistory, Result, Store, Transaction, UpdateOptions, View,
};

use crate::support::{Folder, keyed, kind};

#[derive(Clone, Debug, Default, PartialEq)]
struct ModelTable {
    /// The mark and the number of keys of each version.
    versions: BTreeMap<u64, (u32, usize)>,
    partitions: BTreeMap<Vec<String>, u32>,
}

type Model = BTreeMap<String, BTreeMap<String, ModelTable>>;

const KEYS: [&[(&str, &str)]; 3] = [
    &[("a", "string"), ("b", "int")],
    &[("a", "int"), ("b", "string")],
    &[("a", "int"), ("b", "int"), ("c", "date")],
];
const VALUES: [&str; 5] = ["7", "07", "10", "x", "-1"];

fn descriptor(mark: u32, location: String) -> StorageDescriptor {
    StorageDescriptor::default().columns([Column::new(format!("c{}", mark % 7), "int")]).location(location)
}

fn table(name: &str, mark: u32, keys: &[(&str, &str)]) -> Table {
    keyed(name, keys)
        .description(mark.to_string())
        .storage_descriptor(descriptor(mark, "s3://b/t/".to_owned()))
}

fn partition(values: &[String], mark: u32) -> Partition {
    let location = if mark.is_multiple_of(4) {
        format!("s3://other/{mark}")
    } else {
        format!("s3://b/t/{}/", values.join("/"))
    };
    Partition::new(values)
        .parameters([("mark", mark.to_string())])
        .storage_descriptor(descriptor(mark, location))
}

fn read(view: &View) -> Result<Model> {
    let mut model = Model::new();
    for database in view.databases() {
        let database = database?.name;
        let tables = model.entry(database.to_string()).or_default();
        for current in view.tables(&database)? {
            let (current, mut found) = (current?, ModelTable::default());
            assert_eq!(view.table_versions(&database, &current.name)?.next().unwrap()?, current);
            for version in view.table_versions(&database, &current.name)? {
                let version = version?;
                let mark: u32 = version.description.as_ref().unwrap().parse().unwrap();
                assert_eq!(version.columns()[0].name, *format!("c{}", mark % 7));
                found.versions.insert(version.version_id.unwrap().0, (mark, version.keys().len()));
            }
            let query = || view.partitions(&database, &current.name);
            for stored in query() {
                let stored = stored?;
                let values: Vec<String> = stored.values.iter().map(ToString::to_string).collect();
                let mark = stored.parameters.as_ref().unwrap().get("mark").unwrap().parse().unwrap();
                let given = partition(&values, mark);
                assert_eq!(stored.location(), given.location());
                assert_eq!(
                    stored.storage_descriptor.as_ref().unwrap().columns,
                    given.storage_descriptor.unwrap().columns
                );
                assert_eq!(view.partition(&database, &current.name, &values)?, stored);
                found.partitions.insert(values, mark);
            }
            assert_eq!(query().count()?, found.partitions.len() as u64);
            let tens = found.partitions.keys().filter(|values| values[1] == "10").count();
            assert_eq!(query().filter("b = '10'")?.count()?, tens as u64);
            tables.insert(current.name.to_string(), found);
        }
    }
    Ok(model)
}

/// Does one random thing to both, and checks that they agree on whether it worked.
fn step(random: &mut Rng, tx: &mut Transaction, model: &mut Model) {
    let database = ["x", "y"][random.usize(..2)];
    let name = ["s", "t"][random.usize(..2)];
    let (mark, keys) = (random.u32(..1000), KEYS[random.usize(..3)]);
    let (has_database, found) =
        (model.contains_key(database), model.get_mut(database).and_then(|tables| tables.get_mut(name)));
    let Some(found) = found.filter(|_| random.u8(..20) > 0) else {
        match random.u8(..12) {
            0 => assert_eq!(tx.delete_database(database).is_ok(), model.remove(database).is_some()),
            1..4 => {
                let removed = model.get_mut(database).and_then(|tables| tables.remove(name));
                assert_eq!(tx.delete_table(database, name).is_ok(), removed.is_some());
            }
            4..7 => {
                assert_eq!(tx.create_database(Database::new(database.to_uppercase())).is_ok(), !has_database);
                model.entry(database.to_owned()).or_default();
            }
            _ => {
                let tables = model.get_mut(database).filter(|tables| !tables.contains_key(name));
                assert_eq!(tx.create_table(database, table(name, mark, keys)).is_ok(), tables.is_some());
                let new = ModelTable { versions: [(0, (mark, keys.len()))].into(), ..ModelTable::default() };
                tables.map(|tables| tables.insert(name.to_owned(), new));
            }
        }
        return;
    };
    let (&current, &(_, arity)) = found.versions.last_key_value().unwrap();
    let mut drawn = Rng::with_seed(random.u64(..));
    let mut values =
        || (0..arity).map(|_| VALUES[drawn.usize(..VALUES.len())].to_owned()).collect::<Vec<_>>();
    match random.u8(..12) {
        0..3 => {
            let (skip_archive, expected) = (random.u8(..4) == 0, current + u64::from(random.u8(..5) == 0));
            let options = UpdateOptions::new().skip_archive(skip_archive).if_version(expected);
            let outcome = tx.update_table_with(database, table(name, mark, keys), options);
            assert_eq!(kind(outcome), (expected != current).then_some(ErrorKind::Conflict));
            if expected == current {
                found.versions.retain(|version, _| !(skip_archive && *version == current));
                found.versions.insert(current + 1, (mark, keys.len()));
            }
        }
        3 => {
            let version = random.u64(..=current);
            let removed = version != current && found.versions.remove(&version).is_some();
            assert_eq!(tx.delete_table_version(database, name, version).is_ok(), removed);
        }
        4..7 => {
            let batch: Vec<_> = (0..random.usize(..12)).map(|_| values()).collect();
            let rejected = tx.batch_create_partitions(
                database,
                name,
                batch.iter().map(|values| partition(values, mark)),
            );
            let mut taken = Vec::new();
            for (index, values) in batch.into_iter().enumerate() {
                taken.extend(found.partitions.contains_key(&values).then_some(index));
                found.partitions.entry(values).or_insert(mark);
            }
            assert_eq!(rejected.unwrap().iter().map(|item| item.index).collect::<Vec<_>>(), taken);
        }
        7 => {
            let pair = [values(), values()];
            let is_free =
                pair[0] != pair[1] && pair.iter().all(|values| !found.partitions.contains_key(values));
            assert_eq!(
                tx.add_partitions(database, name, pair.iter().map(|values| partition(values, mark))).is_ok(),
                is_free
            );
            found.partitions.extend(pair.into_iter().filter(|_| is_free).map(|values| (values, mark)));
        }
        8 | 9 => {
            let from = values();
            let to = if random.bool() { from.clone() } else { values() };
            let works =
                found.partitions.contains_key(&from) && (from == to || !found.partitions.contains_key(&to));
            assert_eq!(tx.update_partition(database, name, &from, partition(&to, mark)).is_ok(), works);
            if works {
                found.partitions.remove(&from);
                found.partitions.insert(to, mark);
            }
        }
        10 => {
            let doomed = found.partitions.keys().nth(random.usize(..8)).cloned().unwrap_or_else(values);
            assert_eq!(
                tx.delete_partition(database, name, &doomed).is_ok(),
                found.partitions.remove(&doomed).is_some()
            );
        }
        _ => {
            let deleted = found.partitions.extract_if(.., |values, _| values[1] == "-1").count();
            assert_eq!(tx.delete_partitions_where(database, name, "b = '-1'").unwrap(), deleted as u64);
        }
    }
}

fn check_seed(seed: u64) {
    let (mut random, folder) = (Rng::with_seed(seed), Folder::new());
    let open = |random: &mut Rng| {
        Store::options().exclusive(random.bool()).durable(random.bool()).open(folder.store()).unwrap()
    };
    let mut store = open(&mut random);
    let (mut commits, mut oldest, mut labelled) = (vec![Model::new()], 0, None);
    for round in 1..=150 {
        let mut model = commits.last().unwrap().clone();
        let outcome = store.catalog().write(|tx| {
            (0..random.usize(1..6)).for_each(|_| step(&mut random, tx, &mut model));
            assert_eq!(read(tx)?, model);
            if random.u8(..8) == 0 { Err(Error::new(ErrorKind::InvalidInput, "abandoned")) } else { Ok(()) }
        });
        if outcome.is_ok_and(|committed| committed.changed()) {
            commits.push(model);
        }
        let latest = commits.len() as u64 - 1;
        match random.u8(..40) {
            0 | 1 => {
                drop(store);
                store = open(&mut random);
            }
            2 => drop(store.compact(CompactOptions::new()).unwrap()),
            3 | 4 => {
                let keep = random.u64(1..25);
                store.compact(CompactOptions::new().keep_history(KeepHistory::Commits(keep))).unwrap();
                oldest = oldest.max((latest + 1).saturating_sub(keep));
            }
            5 if labelled.is_none() => store.set_label("kept", *labelled.insert(latest)).unwrap(),
            _ => {}
        }
        if round % 50 == 0 {
            store.verify().unwrap();
            assert_eq!(store.catalog().view().unwrap().commit(), latest);
            for (commit, model) in (0..).zip(&commits) {
                let found = store
                    .catalog()
                    .view_at(commit)
                    .and_then(|view| read(&view))
                    .map_err(|error| error.kind());
                let is_kept = commit >= oldest || labelled == Some(commit);
                assert_eq!(
                    found.as_ref(),
                    if is_kept { Ok(model) } else { Err(&ErrorKind::Expired) },
                    "commit {commit}"
                );
            }
        }
    }
}

#[test]
fn every_readable_commit_equals_the_model() {
    let seeds = std::env::var("GLUESTORE_SEEDS").map_or(8, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        check_seed(seed);
    }
}
