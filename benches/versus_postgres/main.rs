//! A store in PostgreSQL against normalised tables in the same server. docs/benchmark.md has the method.
//!
//! `tests/clients/postgres.py cargo bench --bench versus_postgres [-- PARTITIONS]`

#[path = "../common/mod.rs"]
mod common;
mod peer;

use gluestore::model::{Database, Partition, Table, Timestamp};
use gluestore::{Catalog, Store};

use self::common::data::{DATABASE, Data, EVENTS, NOW, PER_DAY, REGIONS, day, region, table_name};
use self::common::{medians, seconds, shown};
use self::peer::Peer;

const THREADS: usize = 16;
const ROUNDS: usize = 5;
const TABLES: usize = 1000;

/// A key and its value.
struct Query(&'static str, String);

/// Every write is durable when it returns, and every read sees all that other nodes have written.
trait Node: Send {
    fn create_tables(&mut self, tables: Vec<Table>);
    fn add_partitions(&mut self, partitions: Vec<Partition>);
    fn table(&mut self, name: &str) -> Table;
    /// Reads a table, sets a parameter and stores it as the next version.
    fn set_parameter(&mut self, table: &str, name: &str, value: &str);
    fn partitions(&mut self, query: &Query) -> Vec<Partition>;
}

impl Node for Catalog {
    fn create_tables(&mut self, tables: Vec<Table>) {
        self.write(|tx| tx.create_database(Database::new(DATABASE))).unwrap();
        self.write(|tx| tables.into_iter().try_for_each(|table| tx.create_table(DATABASE, table))).unwrap();
    }

    fn add_partitions(&mut self, partitions: Vec<Partition>) {
        self.write(|tx| tx.add_partitions(DATABASE, EVENTS, partitions)).unwrap();
    }

    fn table(&mut self, name: &str) -> Table {
        self.view().unwrap().table(DATABASE, name).unwrap()
    }

    fn set_parameter(&mut self, table: &str, name: &str, value: &str) {
        let committed = self.write(|tx| {
            let mut table = tx.table(DATABASE, table)?;
            table.parameters.get_or_insert_default().insert(name, value);
            tx.update_table(DATABASE, table)
        });
        committed.unwrap();
    }

    fn partitions(&mut self, Query(key, value): &Query) -> Vec<Partition> {
        self.view()
            .unwrap()
            .partitions(DATABASE, EVENTS)
            .filter(&format!("{key} = '{value}'"))
            .unwrap()
            .to_vec()
            .unwrap()
    }
}

fn print(what: &str, [ours, theirs]: [f64; 2]) {
    println!("| {what} | {} | {} | {:.1}x |", shown(ours), shown(theirs), theirs / ours);
}

/// The time for each of `count` calls that the threads share.
fn in_threads(
    threads: &mut [Box<dyn Node>],
    count: usize,
    call: impl Fn(&mut dyn Node, usize) + Sync,
) -> f64 {
    let (call, step) = (&call, threads.len());
    let took = seconds(|| {
        std::thread::scope(|scope| {
            for (first, node) in threads.iter_mut().enumerate() {
                scope.spawn(move || (first..count).step_by(step).for_each(|nth| call(&mut **node, nth)));
            }
        })
    });
    took / count as f64
}

fn main() {
    let url = std::env::var("GLUESTORE_TEST_POSTGRES").expect("run it through tests/clients/postgres.py");
    let (data, open) = (Data::new(common::partitions_wanted()), || {
        Store::options().clock(|| Timestamp::from_seconds(NOW)).open(&url).unwrap().catalog()
    });
    Peer::create(&url);
    let (mut ours, mut peer) = (open(), Peer::open(&url));
    println!(
        "| {} partitions | gluestore | Normalised tables | As good |\n|---|--:|--:|--:|",
        data.partitions
    );

    let both: [&mut dyn Node; 2] = [&mut ours, &mut peer];
    let loads = both.map(|node| {
        node.create_tables(
            [data.events()].into_iter().chain((0..TABLES).map(|number| data.table(number))).collect(),
        );
        let partitions = Vec::from_iter(data.arrivals().into_iter().map(|number| data.partition(number)));
        seconds(|| node.add_partitions(partitions))
    });
    print("Bulk load", loads);
    peer.analyze();
    let bytes = ["gluestore", "peer"].map(|schema| peer.bytes(schema) / f64::from(1 << 20));
    println!("| Bytes | {:.0} MiB | {:.0} MiB | {:.1}x |", bytes[0], bytes[1], bytes[1] / bytes[0]);

    let days = data.partitions / PER_DAY;
    let by_day = Vec::from_iter((0..20).map(|nth| Query("dt", day(nth * days / 20))));
    let by_region = Vec::from_iter((0..4).map(|nth| Query("region", region(nth * REGIONS / 4))));
    for (what, queries) in [("Filter on the first key", by_day), ("Filter on the second key", by_region)] {
        assert!(queries.iter().all(|query| Some(ours.partitions(query)).filter(|found| !found.is_empty())
            == Some(peer.partitions(query))));
        let run = |node: &mut dyn Node| {
            seconds(|| queries.iter().for_each(|query| drop(node.partitions(query)))) / queries.len() as f64
        };
        print(what, medians((0..ROUNDS).map(|_| [run(&mut ours), run(&mut peer)])));
        print(
            &format!("{what}, on a node with empty caches"),
            medians((0..ROUNDS).map(|_| [run(&mut open()), run(&mut peer)])),
        );
    }
    assert!((0..TABLES).all(|nth| ours.table(&table_name(nth)) == data.table(nth)
        && peer.table(&table_name(nth)) == data.table(nth)));

    let get = |node: &mut dyn Node, nth: usize| drop(node.table(&table_name(nth % TABLES)));
    let update = |node: &mut dyn Node, nth: usize| {
        node.set_parameter(&table_name(nth % TABLES), "round", &nth.to_string())
    };
    let mut updates = 0;
    for (threads, nodes) in [(1, 1), (THREADS, 1), (THREADS, 2), (THREADS, 4)] {
        let nodes = Vec::from_iter((0..nodes).map(|_| open()));
        let mut sides: [Vec<Box<dyn Node>>; 2] = [
            (0..threads).map(|nth| Box::new(nodes[nth % nodes.len()].clone()) as _).collect(),
            (0..threads).map(|_| Box::new(Peer::open(&url)) as _).collect(),
        ];
        sides.iter_mut().flatten().for_each(|node| (0..TABLES).for_each(|nth| get(&mut **node, nth)));
        let who = format!("threads: {threads}, nodes: {}", nodes.len());
        print(
            &format!("Warm get; {who}"),
            medians((0..ROUNDS).map(|_| sides.each_mut().map(|side| in_threads(side, 8000, get)))),
        );
        let count = if threads == 1 { TABLES } else { 4 * TABLES };
        print(
            &format!("Durable update; {who}"),
            medians((0..ROUNDS).map(|_| sides.each_mut().map(|side| in_threads(side, count, update)))),
        );
        updates += (ROUNDS * count / TABLES) as u64;
    }
    for node in [&mut ours as &mut dyn Node, &mut peer] {
        assert!((0..TABLES).all(|nth| node.table(&table_name(nth)).version_id.unwrap().0 == updates));
    }
}
