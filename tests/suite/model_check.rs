//! Random work on a store and on plain maps. Every readable commit must show the same in both.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gluestore::history::{Diff, Edit};
use gluestore::model::{Column, Database, Partition, StorageDescriptor, Table};
use gluestore::{
    Catalog, Error, ErrorKind, Keep, ObjectKind, Result, Retention, StatisticsOf, Store, Transaction,
    UpdateOptions, View,
};

use crate::support::{Folder, amount, keyed, kind, statistics};

#[derive(Clone, Debug, Default, PartialEq)]
struct ModelTable {
    /// The mark and the number of keys of each version.
    versions: BTreeMap<u64, (u32, usize)>,
    partitions: BTreeMap<Vec<String>, u32>,
    /// By a partition's values, or none for the table.
    statistics: BTreeMap<Vec<String>, u32>,
}

impl ModelTable {
    fn current(&self) -> (u64, (u32, usize)) {
        self.versions.last_key_value().map(|(id, content)| (*id, *content)).unwrap()
    }

    /// Whether this is `past` restored: its content, its versions, and perhaps later ones.
    fn revives(&self, past: &Self) -> bool {
        let until_past = self.versions.range(..=past.current().0).map(|(id, content)| (*id, *content));
        (&self.partitions, &self.statistics, self.current().1)
            == (&past.partitions, &past.statistics, past.current().1)
            && until_past.eq(past.versions.clone())
    }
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
            for entry in view.all_column_statistics(&database, &current.name)? {
                let (values, entry) = entry?;
                let mark = entry.statistics_data.long.unwrap().number_of_nulls as u32;
                found.statistics.insert(values.iter().map(ToString::to_string).collect(), mark);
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
    let (database, name) = random_name(random);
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
    match random.u8(..13) {
        12 => {
            let values = found.partitions.keys().nth(random.usize(..4)).cloned().unwrap_or_default();
            let owner = match &values[..] {
                [] => StatisticsOf::table(database, name),
                values => StatisticsOf::partition(database, name, values),
            };
            tx.set_column_statistics(&owner, &statistics("id", mark.into())).unwrap();
            found.statistics.insert(values, mark);
        }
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
            let rejected =
                tx.batch_add_partitions(database, name, batch.iter().map(|values| partition(values, mark)));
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
    found.statistics.retain(|values, _| values.is_empty() || found.partitions.contains_key(values));
}

fn random_name(random: &mut Rng) -> (&'static str, &'static str) {
    (["x", "y"][random.usize(..2)], ["s", "t"][random.usize(..2)])
}

fn find<'m>(model: &'m Model, (database, name): (&str, &str)) -> Option<&'m ModelTable> {
    model.get(database)?.get(name)
}

fn rename(random: &mut Rng, tx: &mut Transaction, model: &mut Model) {
    let (from, to) = (random_name(random), random_name(random));
    let tables = [from, to].map(|name| find(model, name).cloned());
    let works = match random.u8(..5) {
        0 => {
            let works = model.contains_key(from.0) && !model.contains_key(to.0);
            assert_eq!(tx.rename_database(from.0, to.0).is_ok(), works);
            let moved = works.then(|| model.remove(from.0).unwrap());
            return model.extend(moved.map(|tables| (to.0.to_owned(), tables)));
        }
        1 | 2 => (tx.swap_tables(from, to).is_ok(), from != to && tables.iter().all(Option::is_some)),
        _ => {
            (tx.rename_table(from, to).is_ok(), model.contains_key(to.0) && matches!(tables, [Some(_), None]))
        }
    };
    assert_eq!(works.0, works.1);
    for ((database, name), table) in [to, from].into_iter().zip(tables).filter(|_| works.0) {
        let tables = model.get_mut(database).unwrap();
        tables.remove(name);
        tables.extend(table.map(|table| (name.to_owned(), table)));
    }
}

/// The model does not track which table is which across renames, so it checks what a restore promises
/// and takes the new version ids from the store.
fn restore(random: &mut Rng, tx: &mut Transaction, model: &mut Model, (view, past): (&View, &Model)) {
    let ((database, name), depth) = (random_name(random), random.usize(..3));
    let is_in = |model: &Model| match depth {
        0 => true,
        1 => model.contains_key(database),
        _ => find(model, (database, name)).is_some(),
    };
    let run = |tx: &mut Transaction| match depth {
        0 => tx.restore_catalog(view),
        1 => tx.restore_database(view, database),
        _ => tx.restore_table(view, database, name),
    };
    assert_eq!(run(tx).is_ok(), is_in(past) || is_in(model));
    let after = read(tx).unwrap();
    for other in ["x", "y"].into_iter().flat_map(|database| [(database, "s"), (database, "t")]) {
        let [was, before, is] = [past, model, &after].map(|model| find(model, other));
        if (depth > 0 && other.0 != database) || (depth > 1 && other.1 != name) {
            assert_eq!(is, before);
        } else if is_in(past) {
            assert_eq!(is.is_some(), was.is_some());
            assert!(is.zip(was).is_none_or(|(is, was)| is.revives(was)), "{is:?} is not {was:?}");
        } else {
            let mut tables = past.values().flat_map(BTreeMap::values);
            assert!(is.is_none_or(|is| tables.any(|renamed_since| is.revives(renamed_since))));
        }
        assert!(is.zip(before).is_none_or(|(is, before)| is.current().0 >= before.current().0));
    }
    match depth {
        0 => assert_eq!(tx.fingerprint().unwrap(), view.fingerprint().unwrap()),
        1 if is_in(past) => assert_eq!(
            tx.database_fingerprint(database).unwrap(),
            view.database_fingerprint(database).unwrap()
        ),
        _ => {}
    }
    if is_in(past) {
        run(tx).unwrap();
        assert_eq!(read(tx).unwrap(), after, "a second restore changed something");
    }
    *model = after;
}

/// Between commits a diff trusts the log. Against a fork it cannot, and both must find the model's differences.
fn check_diff(catalog: &Catalog, commits: [(u64, &Model); 2]) {
    let [(from, old), (to, new)] = commits;
    let mut expected = BTreeSet::new();
    for name in ["x", "y"].into_iter().flat_map(|database| [(database, "s"), (database, "t")]) {
        let (Some(old), Some(new)) = (find(old, name), find(new, name)) else { continue };
        let keys = old.partitions.keys().chain(new.partitions.keys());
        let differing = keys.filter(|values| old.partitions.get(*values) != new.partitions.get(*values));
        expected.extend(differing.map(|values| format!("{}.{} {values:?}", name.0, name.1)));
    }
    let before = catalog.view_at(from).unwrap();
    let [logged, plain] = [catalog.clone(), catalog.store().fork().unwrap().catalog()]
        .map(|other| Diff::new(&before, &other.view_at(to).unwrap()).to_vec().unwrap());
    let partitions = plain.iter().filter(|change| change.object == ObjectKind::Partition);
    let named = |change: &gluestore::history::Change| {
        format!("{}.{} {:?}", change.database_name, change.table_name.as_ref().unwrap(), change.values)
    };
    assert_eq!(partitions.map(named).collect::<BTreeSet<_>>(), expected);
    if logged.iter().all(|change| change.edit != Edit::Renamed) {
        assert_eq!(logged, plain, "from {from} to {to}");
    }
}

/// What a store should hold: the state at each commit, and which of them can still be read.
struct Expected {
    commits: Vec<Model>,
    oldest: u64,
    labels: BTreeMap<String, u64>,
    /// The commits before `oldest` that had a label at the last pruning.
    spared: BTreeSet<u64>,
}

impl Expected {
    fn latest(&self) -> u64 {
        self.commits.len() as u64 - 1
    }

    fn readable(&self) -> Vec<u64> {
        self.spared.iter().copied().chain(self.oldest..=self.latest()).collect()
    }

    fn draw(&self, random: &mut Rng) -> (u64, &Model) {
        let readable = self.readable();
        let recent = readable.len().saturating_sub(if random.bool() { 6 } else { usize::MAX });
        let commit = readable[random.usize(recent..readable.len())];
        (commit, &self.commits[commit as usize])
    }

    fn prune(&mut self, versions: Option<usize>, history: u64) {
        let mut model = self.commits.last().unwrap().clone();
        for table in model.values_mut().flat_map(BTreeMap::values_mut) {
            while versions.is_some_and(|keep| table.versions.len() > keep) {
                table.versions.pop_first();
            }
        }
        if model != *self.commits.last().unwrap() {
            self.commits.push(model);
        }
        self.oldest = self.oldest.max((self.latest() + 1).saturating_sub(history));
        self.spared = self.labels.values().copied().filter(|commit| *commit < self.oldest).collect();
    }

    fn check(&self, store: &Store) {
        store.verify().unwrap();
        assert_eq!(store.labels().unwrap(), Vec::from_iter(self.labels.clone()));
        let readable = self.readable();
        let logged = store
            .catalog()
            .view()
            .unwrap()
            .log()
            .unwrap()
            .map(|commit| commit.unwrap().number)
            .collect::<Vec<_>>();
        assert!(logged.iter().rev().eq(readable.iter().filter(|commit| **commit > 0)));
        for (commit, model) in (0..).zip(&self.commits) {
            let found =
                store.catalog().view_at(commit).and_then(|view| read(&view)).map_err(|error| error.kind());
            let expected = if readable.contains(&commit) { Ok(model) } else { Err(&ErrorKind::Expired) };
            assert_eq!(found.as_ref(), expected, "commit {commit}");
        }
    }
}

fn check_seed(seed: u64) {
    let (mut random, folder) = (Rng::with_seed(seed), Folder::new());
    let schema = crate::support::new_schema();
    let open = |random: &mut Rng| {
        let options = Store::options().retention_interval(None);
        match &schema {
            Some(url) => options.open(url),
            None => options.exclusive(random.bool()).durable(random.bool()).open(folder.store()),
        }
        .unwrap()
    };
    let mut store = open(&mut random);
    let mut expected =
        Expected { commits: vec![Model::new()], oldest: 0, labels: BTreeMap::new(), spared: BTreeSet::new() };
    for round in 1..=150 {
        let mut model = expected.commits.last().unwrap().clone();
        let outcome = store.catalog().write(|tx| {
            for nth in 0..random.usize(1..6) {
                match random.u8(..24) {
                    0..3 => rename(&mut random, tx, &mut model),
                    // A restore that comes first can use the log.
                    drawn if drawn == 3 || (drawn < 7 && nth == 0) => {
                        let (commit, past) = expected.draw(&mut random);
                        restore(&mut random, tx, &mut model, (&store.catalog().view_at(commit)?, past));
                    }
                    _ => step(&mut random, tx, &mut model),
                }
            }
            assert_eq!(read(tx)?, model);
            if random.u8(..8) == 0 { Err(Error::new(ErrorKind::InvalidInput, "abandoned")) } else { Ok(()) }
        });
        if outcome.is_ok_and(|committed| committed.changed()) {
            expected.commits.push(model);
        }
        let label = ["a", "b"][random.usize(..2)];
        match random.u8(..40) {
            0 | 1 => {
                drop(store);
                store = open(&mut random);
            }
            2 => drop(store.compact(Retention::new()).unwrap()),
            3 | 4 => {
                let (history, versions) = (random.u64(1..25), random.bool().then(|| random.usize(1..4)));
                let mut rule = Retention::new().keep_history(Keep::Count(history));
                rule.versions = versions.map(|count| Keep::Count(count as u64));
                if random.bool() {
                    store.compact(rule).unwrap();
                } else {
                    store.set_retention(rule).and_then(|()| store.apply_retention()).unwrap();
                }
                expected.prune(versions, history);
            }
            5 | 6 => {
                let (commit, _) = expected.draw(&mut random);
                store.set_label(label, commit).unwrap();
                expected.labels.insert(label.to_owned(), commit);
            }
            7 => assert_eq!(store.delete_label(label).is_ok(), expected.labels.remove(label).is_some()),
            8..20 => check_diff(&store.catalog(), [expected.draw(&mut random), expected.draw(&mut random)]),
            _ => {}
        }
        if round % 50 == 0 {
            expected.check(&store);
        }
    }
}

#[test]
fn every_readable_commit_equals_the_model() {
    for seed in 0..amount("GLUESTORE_SEEDS", 8) {
        println!("seed {seed}");
        check_seed(seed);
    }
}
