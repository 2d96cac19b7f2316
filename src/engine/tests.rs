//! The engine against a map of maps.

use std::collections::BTreeMap;
use std::time::Duration;

use super::backend::simulated::Simulated;
use super::*;
use crate::base::error::ErrorKind;

pub(super) const SETTINGS: Settings = Settings {
    access: Access::Exclusive,
    durable: true,
    create: true,
    awaits_copy: false,
    check_on_open: false,
    background: false,
    cache_bytes: 1 << 20,
    busy_timeout: Duration::from_secs(5),
    first_record: super::first_record,
    random_id: next_id,
};

/// Each test has a thread of its own, so a seed gives the same bytes on every run.
fn next_id() -> u64 {
    thread_local!(static IDS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    IDS.set(IDS.get() + 1);
    IDS.get()
}

type State = BTreeMap<Vec<u8>, Vec<u8>>;

fn open(disk: &Simulated) -> Arc<Engine> {
    Engine::on_disk(Box::new(disk.clone()), SETTINGS, Arc::new(|| 0)).unwrap()
}

/// The URL of a new schema, if the tests are run by `tests/clients/postgres.py`.
pub(super) fn new_schema() -> Option<String> {
    let url = std::env::var("GLUESTORE_TEST_POSTGRES").ok()?;
    Some(format!("{url}?schema=test_{:x}", fastrand::u64(..)))
}

fn random_key(rng: &mut fastrand::Rng) -> Vec<u8> {
    vec![rng.u8(1..3), rng.u8(0..12), rng.u8(215..)]
}

fn assert_reads(reader: &Reader<'_>, state: &State, rng: &mut fastrand::Rng) {
    let mut found = State::new();
    for space in [1, 2] {
        let visit = |key: &[u8], value: &[u8]| {
            assert!(found.last_key_value().is_none_or(|(last, _)| last.as_slice() < key));
            found.insert(key.to_vec(), value.to_vec());
            Ok(())
        };
        reader.prefix(&[space]).unwrap().try_for_each(visit).unwrap();
    }
    assert!(found == *state, "a scan differs from the model");
    let mut keys: Vec<_> = (0..20).map(|_| random_key(rng)).collect();
    keys.sort();
    let mut scan = reader.prefix(&[1]).unwrap();
    for key in keys {
        assert_eq!(reader.get(&key).unwrap().as_ref().map(Row::value), state.get(&key).map(Vec::as_slice));
        scan.skip_to(&key).unwrap();
        let expected = state.range(key..).next().map(|(key, _)| key.as_slice()).filter(|key| key[0] == 1);
        assert_eq!(scan.row().map(|(key, _)| key), expected);
    }
}

fn random_writes(txn: &mut Txn, state: &mut State, rng: &mut fastrand::Rng) -> Result<Vec<Vec<u8>>> {
    let count = if rng.u8(..12) == 0 { 500 } else { rng.usize(1..8) };
    let keys: Vec<_> = (0..count).map(|_| random_key(rng)).collect();
    for key in &keys {
        let len = if rng.u8(..) == 0 { 9000 } else { rng.usize(..400) };
        let value = (rng.u8(..4) > 0).then(|| (0..len).map(|_| rng.u8(..16)).collect::<Vec<_>>());
        txn.write(key, value.as_deref())?;
        match value {
            Some(value) => state.insert(key.clone(), value),
            None => state.remove(key),
        };
    }
    Ok(keys)
}

#[test]
fn every_readable_commit_equals_the_model() {
    for seed in 0..4 {
        println!("seed {seed}");
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (disk, schema) = (Simulated::default(), new_schema());
        let open = |disk| match schema.as_ref().and_then(|url| super::Url::of(url.as_ref())) {
            Some(url) => {
                Engine::at_url(&url.unwrap(), Settings { access: Access::Shared, ..SETTINGS }, Arc::new(|| 0))
                    .unwrap()
            }
            None => open(disk),
        };
        let mut engine = open(&disk);
        let mut states = vec![State::new()];
        let (mut horizon, mut labelled) = (0, None);
        for _ in 0..120 {
            let mut state = states[states.len() - 1].clone();
            let abandon = rng.u8(..8) == 0;
            let written = engine.write(|txn| {
                let keys = random_writes(txn, &mut state, rng)?;
                assert_reads(&txn.reader(), &state, rng);
                if abandon { Err(Error::invalid("abandoned")) } else { Ok(keys) }
            });
            if let Ok(keys) = written {
                let mut ranges = Vec::new();
                let add = |first: &[u8], last: &[u8]| ranges.push(first.to_vec()..=last.to_vec());
                let reader = engine.reader().unwrap();
                reader.commit_record(states.len() as u64, |record| record.each_range(add)).unwrap();
                let covered = |key: &Vec<u8>| ranges.iter().any(|range| range.contains(key));
                assert!(keys.iter().all(covered));
                states.push(state);
            }
            let latest = states.len() as u64 - 1;
            match rng.u8(..24) {
                0 => {
                    drop(engine);
                    engine = open(&disk);
                }
                1 => engine.checkpoint().unwrap(),
                2 if labelled.is_none() => {
                    engine.set_label("kept", Some(latest)).unwrap();
                    labelled = Some(latest);
                }
                3 => {
                    horizon = rng.u64(horizon..=latest);
                    let mut maintenance = Maintenance::new(&engine);
                    maintenance.advance_horizon(horizon, 0).unwrap();
                    maintenance.erase_pruned().unwrap();
                    maintenance.repack().unwrap();
                    assert!(maintenance.shrink(Duration::ZERO).unwrap());
                }
                _ => {}
            }
            for commit in [latest, rng.u64(..=latest), labelled.unwrap_or(horizon)] {
                match engine.reader().unwrap().at(commit) {
                    Ok(view) => assert_reads(&view, &states[commit as usize], rng),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Expired);
                        assert!(commit < horizon && Some(commit) != labelled);
                    }
                }
            }
        }
        engine.verify().unwrap();
    }
}

fn counter(reader: &Reader<'_>) -> u8 {
    reader.get(&[1]).unwrap().map_or(0, |row| row.value()[0])
}

fn increment(engine: &Arc<Engine>) -> Result<()> {
    engine.write(|txn| {
        let next = counter(&txn.reader()) + 1;
        txn.write(&[1], Some(&[next]))
    })
}

#[test]
fn concurrent_commits_share_syncs_and_lose_nothing() {
    let disk = Simulated::default();
    let engine = open(&disk);
    disk.0.lock().is_slow = true;
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..20).for_each(|_| increment(&engine).unwrap()));
        }
    });
    assert!(engine.latest.known().unwrap().memtable.last_record < 200);
    for commit in 0..=200 {
        assert_eq!(counter(&engine.reader().unwrap().at(commit).unwrap()), commit as u8);
    }
}

#[test]
fn plain_rows_take_no_commit_and_leave_no_history() {
    let engine = open(&Simulated::default());
    for secret in [b"old", b"new"] {
        engine.write(|txn| txn.write(&[space::FIRST_PLAIN, 1], Some(secret))).unwrap();
    }
    let reader = engine.reader().unwrap();
    assert_eq!(reader.head().commit, 0);
    assert_eq!(reader.get(&[space::FIRST_PLAIN, 1]).unwrap().unwrap().value(), b"new");
    assert!(reader.prefix(&[space::HISTORY]).unwrap().row().is_none());
}

#[test]
fn a_blob_used_during_a_collection_survives_it() {
    let engine = open(&Simulated::default());
    let intern = |content: &[u8]| {
        engine.write(|txn| txn.intern(blake3::hash(content).as_bytes(), || Ok(content.to_vec()))).unwrap()
    };
    let (reused, garbage) = (intern(b"reused"), intern(b"garbage"));
    let collected = Maintenance::new(&engine).collect_blobs(|| {
        intern(b"reused");
        Ok(std::collections::HashSet::new())
    });
    assert_eq!(collected.unwrap(), 1);
    let reader = engine.reader().unwrap();
    assert_eq!(reader.blob(&reused, |content| Ok(content.to_vec())).unwrap(), b"reused");
    assert!(reader.blob(&garbage, |_| Ok(())).is_err());
}

#[test]
fn a_panic_in_the_leader_fails_its_group_and_later_writes_go_on() {
    // The leader checks the file's name before it writes, and again after the sync.
    for (access, checks_before) in
        [(Access::Exclusive, 0), (Access::Exclusive, 1), (Access::Shared, 0), (Access::Shared, 1)]
    {
        let disk = Simulated::default();
        let engine =
            Engine::on_disk(Box::new(disk.clone()), Settings { access, ..SETTINGS }, Arc::new(|| 0)).unwrap();
        let mut state = disk.0.lock();
        state.name_checks.push(|| panic!("in the leader"));
        state.name_checks.extend(std::iter::repeat_n((|| Ok(())) as fn() -> _, checks_before));
        state.is_slow = true;
        drop(state);
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let writers = [(); 8].map(|()| {
                scope.spawn(|| [(); 5].map(|()| increment(&engine).err().map(|error| error.kind())))
            });
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        let count = |kind| outcomes.iter().filter(|outcome| **outcome == kind).count();
        let (acknowledged, unknown) = (count(None), count(Some(ErrorKind::OutcomeUnknown)));
        assert!(unknown > 0 && acknowledged > 0);
        increment(&engine).unwrap();
        assert_eq!(
            usize::from(counter(&engine.reader().unwrap())),
            acknowledged + checks_before * unknown + 1
        );
        engine.verify().unwrap();
    }
}

#[test]
fn a_file_that_is_taken_away_during_the_sync_gets_no_acknowledgement() {
    let disk = Simulated::default();
    let engine = open(&disk);
    disk.0.lock().name_checks = vec![|| Err(Error::replaced("was removed")), || Ok(())];
    assert_eq!(increment(&engine).unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    increment(&engine).unwrap();
    assert_eq!(counter(&engine.reader().unwrap()), 2);
}
