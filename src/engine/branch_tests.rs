//! Random writes, branches, merges, reverts, deletions, pruning and reopenings, against plain maps that are copied for each commit.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::backend::simulated::{Io, Platter, Simulated};
use super::fault_tests::{MODES, amount, open};
use crate::base::error::{ErrorKind, Result};
use crate::catalog::history::Merge;
use crate::catalog::{Catalog, Keep, Retention, Store, Transaction, View};
use crate::model::{Column, Database, Partition, Table};

/// A table's name, its parameters and its partitions.
type Members = BTreeMap<String, String>;
/// By each table's description, which no other has.
type State = BTreeMap<String, Members>;

const NAME: &str = "name";

fn read(view: &View) -> Result<State> {
    let mut state = State::new();
    for table in
        view.databases().next().transpose()?.map(|_| view.tables("db")).transpose()?.into_iter().flatten()
    {
        let table = table?;
        let mut members = Members::from([(NAME.to_owned(), table.name.to_string())]);
        members.extend(
            table.parameters.iter().flat_map(|map| map.iter()).map(|(key, value)| (key.into(), value.into())),
        );
        // The first two go through the index.
        for filter in ["b = 0", "b = 1", "b > 1"] {
            for partition in view.partitions("db", &table.name).filter(filter)? {
                let partition = partition?;
                let value = partition.parameters.unwrap().get("v").unwrap().to_owned();
                assert!(members.insert(partition.values.join("/"), value).is_none());
            }
        }
        state.insert(table.description.unwrap().into(), members);
    }
    Ok(state)
}

fn change(tx: &mut Transaction, mut state: State, random: &mut Rng) -> Result<State> {
    let unique = format!("u{}", random.u32(..));
    let (id, mut members) = match state.keys().nth(random.usize(..=state.len())).cloned() {
        Some(id) => state.remove_entry(&id).unwrap(),
        None => {
            let name = if random.bool() { format!("t{}", random.u8(..3)) } else { unique.clone() };
            if !state.values().any(|members| members[NAME] == name) {
                let keys = ["a", "b"].map(|key| Column::new(key, "int"));
                tx.create_table(
                    "db",
                    Table::new(&name).description(&unique).partition_keys(keys).parameters([("p", "")]),
                )?;
                state.insert(unique, Members::from([(NAME.into(), name), ("p".into(), String::new())]));
            }
            return Ok(state);
        }
    };
    let name = members[NAME].clone();
    match random.u8(..20) {
        0 => return tx.delete_table("db", &name).map(|()| state),
        1 => tx
            .rename_table(("db", &name), ("db", &unique))
            .map(|()| _ = members.insert(NAME.into(), unique))?,
        2..8 => {
            let (mut table, key) = (tx.table("db", &name)?, format!("p{}", random.u8(..20)));
            table.parameters.get_or_insert_default().insert(&key, &unique);
            tx.update_table("db", table).map(|_| members.insert(key, unique))?;
        }
        size => {
            // Now and then enough to spill.
            for _ in 0..if size == 8 && random.u8(..6) == 0 { 150 } else { 2 } {
                let values = [random.u16(..200).to_string(), random.u8(..3).to_string()];
                let value = if size == 8 { unique.repeat(40) } else { unique.clone() };
                let key = members
                    .keys()
                    .find(|key| **key >= values.join("/") && key.contains('/'))
                    .filter(|_| size > 15)
                    .cloned();
                let values =
                    key.as_deref().map_or(values.to_vec(), |key| key.split('/').map(str::to_owned).collect());
                if members.remove(&values.join("/")).is_some() {
                    tx.delete_partition("db", &name, &values)?;
                }
                if size < 18 {
                    tx.add_partition("db", &name, Partition::new(&values).parameters([("v", &value)]))?;
                    members.insert(values.join("/"), value);
                }
            }
        }
    }
    state.insert(id, members);
    Ok(state)
}

/// The outer `None` is a conflict.
fn pick<T: PartialEq>([base, ours, theirs]: [Option<&T>; 3]) -> Option<Option<&T>> {
    (ours == base).then_some(theirs).or((theirs == base || theirs == ours).then_some(ours))
}

/// `None` is a conflict.
fn merged(sides: [&State; 3]) -> Option<State> {
    let mut state = State::new();
    for id in BTreeSet::from_iter(sides.iter().flat_map(|side| side.keys())) {
        let tables = sides.map(|side| side.get(id));
        let members = match (pick(tables), tables) {
            (Some(members), _) => members.cloned(),
            (None, [base, Some(ours), Some(theirs)]) => {
                let keys = BTreeSet::from_iter(
                    [base, Some(ours), Some(theirs)].into_iter().flatten().flat_map(Members::keys),
                );
                let member = |key: &String| {
                    pick(tables.map(|table| table?.get(key))).map(|value| Some((key.clone(), value?.clone())))
                };
                Some(
                    keys.into_iter().map(member).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect(),
                )
            }
            // Deleting a table goes well with deleting some of its partitions.
            (None, [Some(base), Some(kept), None] | [Some(base), None, Some(kept)]) => {
                let is_less = kept.iter().all(|(key, value)| base.get(key) == Some(value));
                is_less
                    .then_some(None)
                    .filter(|_| base.keys().all(|key| key.contains('/') || kept.contains_key(key)))?
            }
            _ => return None,
        };
        state.extend(members.map(|members| (id.clone(), members)));
    }
    (BTreeSet::from_iter(state.values().map(|members| &members[NAME])).len() == state.len()).then_some(state)
}

/// Where a name has passed from one table to another, or a table is new to both sides, a merge may see a conflict that ids would settle.
fn is_ambiguous(sides: [&State; 3]) -> bool {
    let holders = BTreeSet::from_iter(
        sides.iter().flat_map(|side| side.iter().map(|(id, members)| (&members[NAME], id))),
    );
    BTreeSet::from_iter(holders.iter().map(|(name, _)| name)).len() < holders.len()
        || sides[1].keys().any(|id| sides[2].contains_key(id) && !sides[0].contains_key(id))
}

#[derive(Clone, Default)]
struct Commit {
    state: State,
    parent: u64,
    /// With itself.
    ancestors: BTreeSet<u64>,
}

struct World {
    disk: Simulated,
    /// The store is there instead, if it is given.
    schema: Option<String>,
    store: Store,
    random: Rng,
    commits: BTreeMap<u64, Commit>,
    branches: BTreeMap<String, u64>,
    /// Whether a branch has started from a past commit, whose merge bases may have been pruned.
    has_old_start: bool,
    outcomes: BTreeMap<&'static str, u32>,
}

fn open_at(disk: &Simulated, schema: Option<&str>, seed: u64) -> Store {
    schema
        .map_or_else(
            || open(disk, MODES[seed as usize % 2]),
            |url| Store::options().retention_interval(None).open(url),
        )
        .unwrap()
}

impl World {
    fn any_branch(&mut self) -> (String, u64) {
        let nth = self.random.usize(..self.branches.len());
        self.branches.iter().nth(nth).map(|(name, tip)| (name.clone(), *tip)).unwrap()
    }

    fn catalog(&self, branch: &str) -> Catalog {
        self.store.catalog().on_branch(branch).unwrap()
    }

    fn note(&mut self, branch: &str, number: u64, state: State, merged: Option<u64>) {
        let parent = self.branches.insert(branch.to_owned(), number).unwrap();
        if parent != number {
            let parents = [Some(parent), merged].into_iter().flatten();
            let ancestors =
                parents.flat_map(|parent| self.commits[&parent].ancestors.clone()).chain([number]).collect();
            self.commits.insert(number, Commit { state: state.clone(), parent, ancestors });
            self.disk.record(Io::Acknowledged(number));
        }
        assert_eq!(read(&self.catalog(branch).view().unwrap()).unwrap(), state, "{branch} at {number}");
    }

    /// `None` if the bases conflict with each other.
    fn base(&mut self, [ours, theirs]: [&BTreeSet<u64>; 2]) -> Option<State> {
        let (mut state, mut covered) = (None, BTreeSet::new());
        for number in ours.intersection(theirs).copied().collect::<Vec<_>>().into_iter().rev() {
            let commit = self.commits[&number].clone();
            if !covered.contains(&number) {
                state = Some(match state {
                    None => commit.state,
                    Some(first) => {
                        *self.outcomes.entry("several bases").or_default() += 1;
                        let base = self.base([&covered, &commit.ancestors])?;
                        let sides = [&base, &first, &commit.state];
                        merged(sides).filter(|_| !is_ambiguous(sides))?
                    }
                });
                covered.extend(commit.ancestors);
            }
        }
        state
    }

    fn apply(
        &mut self,
        branch: &str,
        sides: [&State; 3],
        second: Option<u64>,
        plan: impl Fn(&View) -> Result<Merge>,
    ) {
        let (catalog, expected) = (self.catalog(branch), merged(sides));
        let apply = |tx: &mut Transaction| plan(tx)?.apply(tx);
        let preview = catalog.view().unwrap().preview(apply).and_then(|(view, ())| read(&view));
        let outcome = match (catalog.write(apply).map_err(|error| (error.kind(), error)), expected) {
            (Ok(committed), Some(state)) => {
                assert_eq!(preview.unwrap(), state);
                self.note(branch, committed.number(), state, second);
                if second.is_some() { "merged" } else { "reverted" }
            }
            (Err((ErrorKind::Conflict, _)), expected) if expected.is_none() || is_ambiguous(sides) => {
                "conflict"
            }
            (Err((ErrorKind::Expired, _)), _) if second.is_none() || self.has_old_start => "pruned",
            (outcome, expected) => panic!("{outcome:?} for {expected:#?} from {sides:#?}"),
        };
        *self.outcomes.entry(outcome).or_default() += 1;
    }

    fn step(&mut self, seed: u64) {
        let ((name, tip), (other, other_tip)) = (self.any_branch(), self.any_branch());
        let (own, catalog) = (self.commits[&tip].clone(), self.catalog(&name));
        let past = *own.ancestors.iter().nth(self.random.usize(..own.ancestors.len())).unwrap();
        match self.random.u8(..40) {
            0..3 if self.branches.len() < 5 => {
                let (start, new) = (
                    if seed.is_multiple_of(2) { tip } else { past.max(1) },
                    format!("b{}", self.random.u8(..6)),
                );
                match self.store.create_branch(&new, start) {
                    Ok(_) => self.has_old_start |= self.branches.insert(new, start).is_none() && start != tip,
                    Err(error) => assert!(
                        self.branches.contains_key(&new)
                            || (start != tip && error.kind() == ErrorKind::Expired),
                        "{error}"
                    ),
                }
            }
            3 if name != Store::MAIN => {
                self.store.delete_branch(&name).unwrap();
                self.branches.remove(&name);
                assert!(catalog.view().is_err() && catalog.write(|_| Ok(())).is_err());
            }
            4..14 => {
                let (theirs, view) = (self.commits[&other_tip].clone(), self.catalog(&other).view().unwrap());
                if let Some(base) = self.base([&own.ancestors, &theirs.ancestors]) {
                    self.apply(&name, [&base, &own.state, &theirs.state], Some(other_tip), |ours| {
                        Merge::of_branch(ours, &view, None)
                    });
                }
            }
            14..16 if past > 1 => {
                let commit = self.commits[&past].clone();
                let before = self.commits[&commit.parent].state.clone();
                self.apply(&name, [&commit.state, &own.state, &before], None, |ours| {
                    Merge::of_revert(ours, &catalog.view_at(past)?, None)
                });
            }
            16 => {
                _ = self
                    .store
                    .compact(Retention::new().keep_history(Keep::Count(self.random.u64(1..20))))
                    .unwrap()
            }
            17 => {
                std::mem::replace(&mut self.store, Store::in_memory().unwrap()).close().unwrap();
                drop(catalog);
                self.store = open_at(&self.disk, self.schema.as_deref(), seed);
            }
            18..21 => match catalog.view_at(past).and_then(|view| read(&view)) {
                Ok(state) => assert_eq!(state, self.commits[&past].state, "commit {past}"),
                Err(error) => assert!(error.kind() == ErrorKind::Expired && past != tip, "{error}"),
            },
            _ => {
                let committed = catalog.write(|tx| change(tx, own.state, &mut self.random)).unwrap();
                self.note(&name, committed.number(), committed.into_value(), None);
            }
        }
    }

    fn after(seed: u64, steps: usize, schema: Option<String>) -> Self {
        let (disk, (has_old_start, outcomes)) = (Simulated::default(), Default::default());
        let (store, random) = (open_at(&disk, schema.as_deref(), seed), Rng::with_seed(seed));
        store.catalog().write(|tx| tx.create_database(Database::new("db"))).unwrap();
        let commits = [0, 1]
            .map(|number| (number, Commit { ancestors: (0..=number).collect(), ..Commit::default() }))
            .into();
        let mut world = Self {
            disk,
            schema,
            store,
            random,
            commits,
            branches: [(Store::MAIN.to_owned(), 1)].into(),
            has_old_start,
            outcomes,
        };
        (0..steps).for_each(|_| world.step(seed));
        world
    }

    /// Gives the latest commit of each branch, which reads as the model's.
    fn check(&self, store: &Store) -> BTreeMap<String, u64> {
        store.verify().unwrap();
        let branches = store.branches().unwrap().into_iter().map(|branch| {
            let view = store.catalog().on_branch(&branch.name).unwrap().view().unwrap();
            assert_eq!(read(&view).unwrap(), self.commits[&branch.commit].state, "{branch:?}");
            (branch.name.to_string(), branch.commit)
        });
        branches.collect()
    }
}

#[test]
fn branches_read_and_merge_as_copied_maps_do() {
    let (first, mut outcomes) = (amount("GLUESTORE_SEED", 0), BTreeMap::<_, u32>::new());
    for seed in first..first + amount("GLUESTORE_SEEDS", 6) {
        println!("seed {seed}");
        let world = World::after(seed, 250, super::tests::new_schema());
        assert_eq!(world.check(&world.store), world.branches);
        world.outcomes.iter().for_each(|(outcome, count)| *outcomes.entry(*outcome).or_default() += count);

        world
            .branches
            .keys()
            .filter(|name| *name != Store::MAIN)
            .for_each(|name| world.store.delete_branch(name).unwrap());
        let reader = world.store.engine().reader().unwrap();
        for space in
            [&[super::space::BRANCH_ROWS][..], &[super::space::BRANCH_PLAIN_ROWS], &[super::space::BRANCH]]
        {
            assert!(!reader.any_ever(space).unwrap(), "{space:?}");
        }
    }
    println!("{outcomes:?}");
    assert!(
        ["merged", "reverted", "conflict", "several bases"]
            .iter()
            .all(|outcome| outcomes.contains_key(outcome))
    );
}

#[test]
fn a_power_loss_leaves_every_branch_at_one_of_its_commits() {
    for seed in 0..amount("GLUESTORE_SEEDS", 2) {
        let mut world = World::after(seed, 120, None);
        let (trace, mut platter) = (std::mem::take(&mut world.disk.0.lock().trace), Platter::default());
        for io in &trace {
            platter.apply(io);
            if platter.acknowledged > 0 && world.random.usize(..trace.len()) < 60 {
                let store =
                    open(&Simulated::holding(platter.after_power_loss(&mut world.random)), MODES[0]).unwrap();
                assert!(*store.history().unwrap().end() >= platter.acknowledged);
                world.check(&store);
            }
        }
    }
}
