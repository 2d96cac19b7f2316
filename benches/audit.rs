//! A full audit against Python's `json.load`, and a re-audit against a full one. docs/benchmark.md has the method.

mod common;

use std::path::Path;
use std::process::{Command, Stdio};

use gluestore::governance::{Audit, AuditReport, Code, Estate, Model};
use gluestore::interchange::{DumpOptions, dump};
use gluestore::model::Database;
use gluestore::{Catalog, Store};

use crate::common::data::Data;
use crate::common::{medians, seconds, shown};

const ROUNDS: usize = 5;
const DATABASES: usize = 100;
const CHANGES: usize = 10;

fn database_of(table: usize) -> String {
    format!("team_{:02}", table % DATABASES)
}

fn json_load(path: &Path, tables: usize) -> f64 {
    let program = "import json, sys, time
began = time.perf_counter()
dump = json.load(open(sys.argv[1]))
print(time.perf_counter() - began, len(dump['TableList']))";
    let printed =
        String::from_utf8(Command::new("python3").args(["-c", program]).arg(path).output().unwrap().stdout)
            .unwrap();
    let (time, count) = printed.trim().split_once(' ').unwrap();
    assert_eq!(count, tables.to_string());
    time.parse().unwrap()
}

/// Takes the last column from ten more tables, in a commit each.
fn change(catalog: &Catalog, data: &Data, round: usize) {
    for number in (0..CHANGES).map(|nth| nth * (data.tables / CHANGES + 7) % data.tables + round) {
        let mut table = data.table(number);
        table.storage_descriptor.as_mut().unwrap().columns.as_mut().unwrap().pop();
        catalog.write(|tx| tx.update_table(&database_of(number), table)).unwrap();
    }
}

fn timed(audit: Audit, catalog: &Catalog) -> (f64, AuditReport) {
    let mut report = None;
    let time = seconds(|| report = Some(audit.run(&Estate::of_catalog(catalog).unwrap()).unwrap()));
    (time, report.unwrap())
}

fn command(store: &Path, flags: &[&str]) -> f64 {
    let mut audit = Command::new(env!("CARGO_BIN_EXE_gluestore"));
    audit.args(["audit", "--json"]).args(flags).arg("--store").arg(store).stdout(Stdio::null());
    seconds(|| assert_eq!(audit.status().unwrap().code(), Some(1)))
}

fn main() {
    let (mut data, folder) = (Data::new(0), common::folder());
    data.tables = common::partitions_wanted() / 10;
    let (path, json) = (folder.path().join("store"), folder.path().join("dump.json"));
    let open = || Store::open(&path).unwrap().catalog();
    let catalog = open();
    let filled = catalog.write(|tx| {
        (0..DATABASES).try_for_each(|number| tx.create_database(Database::new(database_of(number))))?;
        (0..data.tables).try_for_each(|number| tx.create_table(&database_of(number), data.table(number)))
    });
    filled.unwrap();
    dump(&catalog.view().unwrap(), &DumpOptions::new(), std::fs::File::create(&json).unwrap()).unwrap();
    let estate = Estate::of_catalog(&catalog).unwrap();
    let import = seconds(|| drop(catalog.write(|tx| Model::edit(tx).import(&estate)).unwrap()));
    let findings = Audit::new(&catalog).run(&estate).unwrap().findings().unwrap().len();
    drop((estate, catalog));

    let [load, full, again, listing, full_command, again_command] = medians((0..ROUNDS).map(|round| {
        change(&open(), &data, 2 * round);
        let [(again, quick), (full, thorough)] = [false, true].map(|is_full| {
            let catalog = open();
            timed(Audit::new(&catalog).full(is_full), &catalog)
        });
        let mut listed = Vec::new();
        let listing = seconds(|| listed = quick.findings().unwrap());
        assert!(listed == thorough.findings().unwrap());
        assert_eq!([quick.run().examined, thorough.run().examined], [CHANGES as u64, data.tables as u64]);
        assert!(quick.run().counts.contains(&(Code::FieldRemoved, (CHANGES * (2 * round + 1)) as u64)));

        change(&open(), &data, 2 * round + 1);
        let again_command = command(&path, &[]);
        [json_load(&json, data.tables), full, again, listing, command(&path, &["--full"]), again_command]
    }));
    let megabytes = json.metadata().unwrap().len() / 1_000_000;
    println!(
        "{} tables, {findings} findings, a dump of {megabytes} MB; the model import took {}",
        data.tables,
        shown(import)
    );
    println!("\n| | measured | against | times as fast |\n|---|--:|--:|--:|");
    for (what, measured, baseline) in [
        ("Full audit, against `json.load`", full, load),
        ("Re-audit after 10 changes, against the full one", again, full),
        ("The same two, with every finding unpacked", again + listing, full + listing),
        ("`gluestore audit --full --json`, against `json.load`", full_command, load),
        ("`gluestore audit --json` after 10 changes, against `--full`", again_command, full_command),
    ] {
        println!("| {what} | {} | {} | {:.1}x |", shown(measured), shown(baseline), baseline / measured);
    }
}
