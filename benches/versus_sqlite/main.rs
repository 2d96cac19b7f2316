//! gluestore against SQLite on the same work, with every answer checked. docs/benchmark.md has the method.
//!
//! It stores 1,000,000 partitions, or with `-- 100000` a tenth of everything.

#[path = "../common/mod.rs"]
mod common;
mod sqlite;
mod subject;

use std::hint::black_box;

use gluestore::model::{Partition, Table};

use crate::common::data::{Data, HOURS, PER_DAY, REGIONS, day, region, table_name};
use crate::common::{medians, seconds, shown};
use crate::sqlite::{Layout, Sqlite};
use crate::subject::{Gluestore, Query, Subject};

const ROUNDS: u64 = 5;
const THREADS: usize = 16;
const UPDATES_PER_THREAD: usize = 250;

/// Exclusive, shared, SQLite A and SQLite B, in the order of the columns.
type Each<T> = [T; 4];
const FILES: Each<&str> = ["exclusive", "shared", "a", "b"];

struct Contest {
    subjects: Each<Box<dyn Subject>>,
    /// Dropped after the subjects have closed their files.
    folder: tempfile::TempDir,
}

impl Contest {
    fn new(first_table: &Table) -> Self {
        let folder = common::folder();
        let [exclusive, shared, a, b] = FILES.map(|name| folder.path().join(name));
        let subjects: Each<Box<dyn Subject>> = [
            Box::new(Gluestore::create(&exclusive, true)),
            Box::new(Gluestore::create(&shared, false)),
            Box::new(Sqlite::create(&a, Layout::JsonRows)),
            Box::new(Sqlite::create(&b, Layout::Normalised)),
        ];
        subjects.iter().for_each(|subject| subject.create_tables(vec![first_table.clone()]));
        Self { subjects, folder }
    }

    /// Compacts and closes the stores, and prints what their files take for each of `count` objects.
    fn print_sizes(self, what: &str, count: usize) {
        self.each(|subject| subject.compact());
        drop(self.subjects);
        let bytes = FILES.map(|name| self.folder.path().join(name).metadata().unwrap().len());
        println!(
            "| {what} | {} | | |",
            bytes.map(|bytes| format!("{:.0} B", bytes as f64 / count as f64)).join(" | ")
        );
    }

    fn each<T>(&self, work: impl FnMut(&dyn Subject) -> T) -> Each<T> {
        self.subjects.each_ref().map(|subject| &**subject).map(work)
    }

    /// The median time of one request. In each round every subject gets the same new requests.
    /// An untimed round comes first, and compares each whole answer with `expected`.
    fn race<R, A: PartialEq + std::fmt::Debug>(
        &self,
        requests: usize,
        draw: impl Fn(&mut fastrand::Rng) -> (usize, R),
        ask: impl Fn(&dyn Subject, &R) -> A,
        expected: impl Fn(usize) -> A,
    ) -> Each<f64> {
        let drawn = |round: u64| {
            let mut random = fastrand::Rng::with_seed(round);
            (0..requests).map(|_| draw(&mut random)).collect::<Vec<_>>()
        };
        for (number, request) in drawn(ROUNDS) {
            let expected = expected(number);
            self.each(|subject| assert_eq!(ask(subject, &request), expected));
        }
        medians((0..ROUNDS).map(|round| {
            let drawn = drawn(round);
            let ask_all = |subject: &dyn Subject| {
                drawn.iter().for_each(|(_, request)| drop(black_box(ask(subject, request))))
            };
            self.each(|subject| seconds(|| ask_all(subject)) / requests as f64)
        }))
    }

    /// Checks a query against the partitions with these numbers.
    fn check_partitions(&self, data: &Data, query: &Query, numbers: impl Iterator<Item = usize> + Clone) {
        self.each(|subject| {
            let mut expected = numbers.clone().map(|number| data.partition(number));
            subject.partitions(query, &mut |found| assert_eq!(Some(found), expected.next()));
            assert_eq!(expected.next(), None);
        });
    }

    fn race_query<N: Iterator<Item = usize> + Clone>(
        &self,
        data: &Data,
        (requests, choices): (usize, usize),
        query: impl Fn(usize) -> Query,
        matches: impl Fn(usize) -> N,
    ) -> Each<f64> {
        self.check_partitions(data, &query(choices / 2), matches(choices / 2));
        let draw = |random: &mut fastrand::Rng| {
            let choice = random.usize(..choices);
            (choice, query(choice))
        };
        let count = |subject: &dyn Subject, query: &Query| {
            let mut count = 0;
            subject.partitions(query, &mut |found| count += black_box(found).values.len() / 3);
            count
        };
        self.race(requests, draw, count, |choice| matches(choice).count())
    }
}

fn print_times(what: &str, times: Each<f64>) {
    let [exclusive, shared, a, b] = times;
    let against = |peer: f64| format!("{:.1}x ({:.1}x)", peer / exclusive, peer / shared);
    println!("| {what} | {} | {} | {} |", times.map(shown).join(" | "), against(a), against(b));
}

/// Times storing every partition, `batch` to a commit. Making them is not timed.
fn load(data: &Data, batch: usize) -> (Contest, Each<f64>) {
    let contest = Contest::new(&data.events());
    let times = contest.each(|subject| {
        let partitions: Vec<Partition> =
            data.arrivals().into_iter().map(|number| data.partition(number)).collect();
        let mut partitions = partitions.into_iter();
        seconds(|| {
            while partitions.len() > 0 {
                subject.add_partitions(&mut partitions.by_ref().take(batch));
            }
        })
    });
    contest.each(|subject| {
        subject.delete_partitions(&Vec::from_iter(data.doomed().map(|number| data.values(number))))
    });
    (contest, times)
}

fn partitions_in_batches(data: &Data) {
    let (contest, times) = load(data, 100);
    contest.check_partitions(data, &Query::All, 0..data.partitions);
    print_times("Load in batches of 100", times);
}

fn partitions(data: &Data) {
    let (contest, times) = load(data, data.partitions);
    print_times("Bulk load", times);
    contest.each(|subject| subject.analyze());

    let all = |_| 0..data.partitions;
    print_times("Full scan", contest.race_query(data, (1, 1), |_| Query::All, all));
    let of_day = |day| day * PER_DAY..(day + 1) * PER_DAY;
    let days = (100, data.partitions / PER_DAY);
    print_times(
        "Filter on the first key",
        contest.race_query(data, days, |number| Query::Day(day(number)), of_day),
    );
    let of_region = |region| all(0).filter(move |number| number / HOURS % REGIONS == region);
    let regions = contest.race_query(data, (4, REGIONS), |number| Query::Region(region(number)), of_region);
    print_times("Filter on another key", regions);
    let draw = |random: &mut fastrand::Rng| {
        let number = random.usize(..data.partitions);
        (number, data.values(number))
    };
    let gets = contest.race(
        50_000,
        draw,
        |subject, values| subject.partition(values),
        |number| data.partition(number),
    );
    print_times("Get a partition", gets);
    contest.print_sizes("File size of a partition", data.partitions);
}

fn untidy(data: &Data) {
    let data = Data::untidy(data.partitions / 4);
    println!("| **{} untidy partitions** | | | | | | |", data.partitions);
    partitions_in_batches(&data);
    partitions(&data);
}

fn tables(data: &Data) {
    let contest = Contest::new(&data.events());
    contest
        .each(|subject| subject.create_tables((0..data.tables).map(|number| data.table(number)).collect()));
    contest.each(|subject| subject.analyze());
    let draw = |random: &mut fastrand::Rng| {
        let number = random.usize(..data.tables);
        (number, table_name(number))
    };
    print_times(
        "Get a table",
        contest.race(50_000, draw, |subject, name| subject.table(name), |number| data.table(number)),
    );

    let table_of =
        |thread: usize, update: usize| table_name((thread * UPDATES_PER_THREAD + update) % data.tables);
    let updates = |subject: &dyn Subject, threads: usize, round: u64| {
        let write = |thread| {
            (0..UPDATES_PER_THREAD).for_each(|update| {
                subject.set_parameter(&table_of(thread, update), "round", &round.to_string())
            })
        };
        let time = seconds(|| {
            std::thread::scope(|scope| {
                (0..threads).for_each(|thread| drop(scope.spawn(move || write(thread))))
            })
        });
        time / (threads * UPDATES_PER_THREAD) as f64
    };
    let [many, one] = [THREADS, 1].map(|threads| {
        medians((0..ROUNDS).map(|round| contest.each(|subject| updates(subject, threads, round))))
    });
    contest.each(|subject| {
        let versions =
            (0..data.tables).map(|number| subject.table(&table_name(number)).version_id.unwrap().0);
        assert_eq!(versions.sum::<u64>(), ROUNDS * ((THREADS + 1) * UPDATES_PER_THREAD) as u64);
    });
    print_times("Durable update, 16 threads", many);
    print_times("Durable update, 1 thread", one);
}

fn versions(data: &Data) {
    let contest = Contest::new(&data.version(0));
    for number in 1..data.versions {
        let version = data.version(number);
        contest.each(|subject| subject.replace_tables(vec![version.clone()]));
    }
    contest.each(|subject| subject.analyze());
    let draw = |random: &mut fastrand::Rng| {
        let before = random.usize(100..=data.versions);
        (before, before as u64)
    };
    let page = |before: usize| (before - 100..before).rev().map(|number| data.version(number)).collect();
    let times = contest.race(100, draw, |subject, before| subject.hundred_versions_before(*before), page);
    print_times("A page of 100 versions", times);
    contest.print_sizes("File size of a version", data.versions);
}

fn main() {
    let data = Data::new(common::partitions_wanted());
    println!(
        "{} partitions of {} bytes as JSON, {} tables, {} versions; SQLite {}\n",
        data.partitions,
        serde_json::to_string(&data.partition(1)).unwrap().len(),
        data.tables,
        data.versions,
        rusqlite::version()
    );
    println!("| | exclusive | shared | SQLite A | SQLite B | against A (shared) | against B (shared) |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let parts: [common::Part; 5] = [
        ("batches", partitions_in_batches),
        ("partitions", partitions),
        ("tables", tables),
        ("versions", versions),
        ("untidy", untidy),
    ];
    common::run(&parts, &data);
}
