//! Hostile sizes, with the programs held to 1 GiB of address space.

use std::io::Read;

use gluestore::model::Partition;

use crate::support::{Folder, empty, fill};

#[test]
#[cfg(target_os = "linux")]
fn what_is_past_a_limit_is_refused_under_a_memory_cap() {
    let folder = Folder::with_lake();
    let bomb = |start: &'static str, byte| {
        zstd::encode_all(start.as_bytes().chain(std::io::repeat(byte).take(1 << 30)), 1).unwrap()
    };
    folder.write("bomb.zst", bomb(r#"{"Name": ""#, b'x'));
    let endless = |start: &str, more: &str| {
        format!("(printf '{start}'; yes '{more}' | tr -d '\\n') | gluestore import -")
    };
    let cases = [
        ("gluestore import bomb.zst --max-expansion 100".to_owned(), "--max-expansion"),
        ("gluestore diff bomb.zst".to_owned(), "--max-object-bytes"),
        (endless(r#"{"Name": ""#, &"x".repeat(999)), "--max-object-bytes"),
        (endless("", "["), "deeper than 128"),
        (endless("", r#"{"a":"#), "deeper than 128"),
        (format!("gluestore partitions lake.events --where '{}'", "(".repeat(50_000)), "128"),
    ];
    for (command, limit) in cases {
        let ran = folder.run(&["sh", "-c", &format!("ulimit -v 1048576; {command}")]);
        assert!(ran.status == 2 && ran.err.contains(limit), "{command:.60}: {}", ran.err);
    }
}

/// With backtracking, each of these would outlast the universe.
#[test]
fn no_pattern_takes_exponential_time() {
    let (catalog, long) = (empty(), "a".repeat(250));
    fill(&catalog, &[("s", "string")], [Partition::new([&long])]);
    catalog.write(|tx| tx.rename_table(("db", "t"), ("db", &long))).unwrap();
    let (view, filter) = (catalog.view().unwrap(), format!("s LIKE '{}b'", "%a".repeat(100)));
    assert_eq!(view.partitions("db", &long).filter(&filter).unwrap().count().unwrap(), 0);

    let request = br#"{"DatabaseName": "db", "Expression": "((a+)+)+b"}"#;
    let answer =
        gluestore::glue::Glue::new(catalog.store().clone()).call("GetTables", &Default::default(), request);
    assert_eq!(answer.body(), br#"{"TableList":[]}"#);
}
