//! 64 clients on one server under a retention rule, beside backups, checks and compactions. Every write is read back,
//! and memory and file size must be level in the second half. It runs for an hour, or for the number of seconds given.
//! The rule keeps 30 seconds of writes, so the file follows their rate, and the run needs a steady share of the machine.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/suite/wire.rs"]
mod wire;

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gluestore::model::Database;
use gluestore::{Keep, Retention, Store};
use serde_json::json;

use crate::wire::{Served, Tenant};

const CLIENTS: u64 = 64;

fn work(server: &Served, tenant: &mut Tenant, until: Instant, all_writes: &AtomicU64) {
    let (mut connection, mut writes) = (server.connect(), 0_u64);
    while Instant::now() < until {
        let (status, body) = tenant.write(&mut connection).unwrap();
        assert_eq!(status, 200, "{body}");
        tenant.check(&mut connection).unwrap();
        writes += 1;
        all_writes.fetch_add(1, Ordering::Relaxed);
        if writes.is_multiple_of(10) {
            // The token of the next page is abandoned.
            let page =
                connection.call("GetTables", &json!({"DatabaseName": "db", "MaxResults": 10})).unwrap();
            assert_eq!(page.0, 200, "{}", page.1);
        }
    }
}

/// Runs an operator's commands in 60 rounds. Compaction comes only twice in each quarter, so that the file has time to grow.
fn maintain(store: &Path, began: Instant, length: Duration) {
    let run = |program: &str, words: &str| {
        let mut command = Command::new(program);
        command
            .args(words.split_whitespace())
            .env("GLUESTORE_STORE", store)
            .current_dir(store.parent().unwrap());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    };
    for round in 0..60 {
        std::thread::sleep((began + length * round / 60).saturating_duration_since(Instant::now()));
        for words in ["branch trial", "backup saved --keep 2", "verify", "branch trial --delete"] {
            run(env!("CARGO_BIN_EXE_gluestore"), words);
        }
        if [3, 10].contains(&(round % 15)) {
            run(env!("CARGO_BIN_EXE_catalog-compact"), "");
            run(env!("CARGO_BIN_EXE_gluestore"), "backup saved --verify");
        }
    }
}

/// The server's resident memory and the file's size, in MiB.
fn measure(server: &Served, store: &Path) -> [f64; 2] {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    [resident.unwrap() / 1024.0, store.metadata().unwrap().len() as f64 / f64::from(1 << 20)]
}

fn main() {
    let length =
        Duration::from_secs(std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(3600));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("store");
    let store = Store::open(&path).unwrap();
    store.catalog().write(|tx| tx.create_database(Database::new("db"))).unwrap();
    store
        .set_retention(Retention::new().keep_history("30s".parse().unwrap()).keep_versions(Keep::Count(10)))
        .unwrap();
    drop(store);

    let (mut server, mut tenants) =
        (Served::start(&path, &[]), Vec::from_iter((0..CLIENTS).map(Tenant::new)));
    let (began, mut largest) = (Instant::now(), [[0.0_f64; 2]; 4]);
    let (new_writes, mut writes) = (AtomicU64::new(0), [0_u64; 4]);
    std::thread::scope(|scope| {
        for tenant in &mut tenants {
            scope.spawn(|| work(&server, tenant, began + length, &new_writes));
        }
        scope.spawn(|| maintain(&path, began, length));
        while let quarter @ 0..4 = (4.0 * began.elapsed().div_duration_f64(length)) as usize {
            let sizes = largest[quarter].iter_mut().zip(measure(&server, &path));
            sizes.for_each(|(most, now)| *most = most.max(now));
            std::thread::sleep(Duration::from_millis(200));
            writes[quarter] += new_writes.swap(0, Ordering::Relaxed);
        }
    });
    writes[3] += new_writes.into_inner();
    server.terminate();
    assert!(server.child.wait().unwrap().success());
    let server = Served::start(&path, &[]);
    tenants.iter_mut().for_each(|tenant| tenant.check(&mut server.connect()).unwrap());
    Store::options().read_only(true).open(&path).unwrap().verify().unwrap();

    println!("{} writes in {length:?}, each read back, with no error", writes.iter().sum::<u64>());
    println!("writes in each quarter: {}", writes.map(|count| count.to_string()).join(", "));
    for (nth, what) in ["memory", "file size"].into_iter().enumerate() {
        println!(
            "largest {what} in each quarter: {} MiB",
            largest.map(|quarter| format!("{:.1}", quarter[nth])).join(", ")
        );
    }
    assert!((0..2).all(|nth| largest[3][nth] <= 1.1 * largest[1][nth].max(largest[2][nth])), "not level");
}
