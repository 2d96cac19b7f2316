use gluestore::interchange::{DumpFormat, DumpOptions, Import, ImportOptions, Snapshot, dump};
use gluestore::model::{Column, Database, Partition, StorageDescriptor, Table, Timestamp};
use gluestore::{Catalog, ErrorKind, Store};
use serde_json::json;

use crate::support::{Api, Folder, LAKE, dumped, empty, fill, import, import_with, keyed, kind, numbered};

fn snapshot(catalog: &Catalog) -> Vec<u8> {
    let mut out = Vec::new();
    dump(&catalog.view().unwrap(), &DumpOptions::new().format(DumpFormat::Snapshot), &mut out).unwrap();
    out
}

fn lake() -> Catalog {
    let catalog = empty();
    import(&catalog, std::fs::read_to_string(LAKE).unwrap());
    catalog
}

/// A snapshot made by hand, from the documented format.
fn framed(version: u8, lines: &str) -> Vec<u8> {
    let mut bytes =
        [b"\x5a\x2a\x4d\x18\x16\0\0\0gluestore snapshot".as_slice(), &[version, 0, 0, 0]].concat();
    bytes.extend(zstd::encode_all(lines.as_bytes(), 1).unwrap());
    bytes.extend(b"\x5b\x2a\x4d\x18\x20\0\0\0");
    bytes.extend(*blake3::hash(&bytes).as_bytes());
    bytes
}

#[test]
fn every_way_in_gives_the_same_catalog_and_the_same_bytes() {
    let original = lake();
    // Partitions from before a change of keys, and more distinct columns than are remembered at once.
    fill(&original, &[("n", "int")], numbered(0..3));
    let widened = original.write(|tx| {
        tx.update_table("db", keyed("t", &[("n", "int"), ("m", "int")]))?;
        let odd = ["tab\there", "line\nbreak", "", " ", "\r", "plain"];
        let described = |text: &str| {
            let columns = [Column::new("c", "int").comment(text)];
            StorageDescriptor::default().columns(columns).location(text).parameters([("k", text)])
        };
        let partition = |(nth, text): (usize, &str)| {
            let time = Timestamp::from_micros(nth as i64 - 3);
            Partition::new([&nth.to_string(), text])
                .storage_descriptor(described(odd[nth / 3 % 6]))
                .last_access_time(time)
        };
        tx.add_partitions("db", "t", odd.into_iter().cycle().take(40).enumerate().map(partition))?;
        (0..7).try_for_each(|nth| {
            let columns = [Column::new("c", "int").comment((nth % 6).to_string().repeat(1 << 20))];
            tx.create_table(
                "db",
                Table::new(format!("w{nth}"))
                    .storage_descriptor(StorageDescriptor::default().columns(columns)),
            )
        })
    });
    widened.unwrap();
    let bytes = snapshot(&original);

    let [loaded, imported, merged] = [(); 3].map(|()| empty());
    Snapshot::read(&bytes[..]).unwrap().load(&loaded).unwrap();
    let direct = import_with(&imported, ImportOptions::new(), &bytes).unwrap();
    merged.write(|tx| tx.create_database(Database::new("zz"))).unwrap();
    assert_eq!(kind(Snapshot::read(&bytes[..]).unwrap().load(&merged)), Some(ErrorKind::InvalidInput));
    let mut staged = import_with(&merged, ImportOptions::new(), &bytes).unwrap();
    staged.notes.clear();
    assert_eq!(staged, direct);
    merged.write(|tx| tx.delete_database("zz")).unwrap();
    for copy in [loaded, imported, merged] {
        assert!(dumped(&copy) == dumped(&original) && snapshot(&copy) == bytes);
        copy.store().verify().unwrap();
    }
}

#[test]
fn it_mixes_with_other_inputs_and_prunes_by_its_empty_lists_too() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], []);
    let bytes = snapshot(&catalog);
    catalog.write(|tx| tx.add_partitions("db", "t", numbered(0..3))).unwrap();
    let import = Import::new(ImportOptions::new().prune(true)).unwrap().read("snapshot", &bytes[..]).unwrap();
    let import = import.read("more", &br#"{"Name": "u", "DatabaseName": "db"}"#[..]).unwrap();
    let report = import.apply(&catalog).unwrap().into_value();
    assert_eq!((report.tables.created, report.tables.unchanged, report.partitions.deleted), (1, 1, 3));
}

#[test]
fn any_cut_or_changed_byte_refuses_all_of_it() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], numbered(0..3));
    let (bytes, target) = (snapshot(&catalog), empty());
    let flipped = |at: usize| [&bytes[..at], &[bytes[at] ^ 1 << (at % 8)], &bytes[at + 1..]].concat();
    for at in 0..bytes.len() {
        for bad in [bytes[..at].to_vec(), flipped(at), [&bytes[..], &bytes[..=at]].concat()] {
            assert_eq!(kind(Snapshot::read(&bad[..])), Some(ErrorKind::InvalidInput), "byte {at}");
            if at < 40 || at % 16 == 0 {
                assert_eq!(
                    kind(import_with(&target, ImportOptions::new(), bad)),
                    Some(ErrorKind::InvalidInput)
                );
            }
        }
    }
    assert_eq!(target.view().unwrap().commit(), 0);
}

#[test]
fn the_documented_format_reads_and_faults_in_it_are_placed() {
    let lines = r#"database {"Name": "db"}
columns [{"Name": "id", "Type": "int"}]
format {"InputFormat": "in"}
table 0 0 {"Name": "t", "VersionId": "3", "StorageDescriptor": {"Location": "s3://b/"}}
"#;
    let catalog = empty();
    let load = |version, lines: &str| Snapshot::read(&framed(version, lines)[..])?.load(&catalog);
    assert!(load(2, lines).unwrap_err().to_string().contains("upgrade"));
    for bad in [
        "table 1 0 {}\n",
        "crawler {}\n",
        "like\t1\n",
        "columns\ta\tint\n",
        "partition - - {\"Values\": [\"1\"]}\n",
        "tags [\n",
        "tags {}",
    ] {
        assert!(load(1, &format!("{lines}{bad}")).unwrap_err().to_string().starts_with("line 5: "), "{bad}");
    }
    assert_eq!(load(1, lines).unwrap().number(), 1);
    let table = catalog.view().unwrap().table_version("db", "t", 3).unwrap();
    assert_eq!((&*table.columns()[0].name, table.location()), ("id", Some("s3://b/")));
}

#[test]
fn a_fork_has_the_history_and_leaves_the_original_alone() {
    let folder = Folder::with_lake();
    let before = std::fs::read(folder.store()).unwrap();
    let fork = Store::options().read_only(true).open(folder.store()).unwrap().fork().unwrap();
    fork.catalog().write(|tx| tx.delete_database("lake")).unwrap();
    assert_eq!([1, 2].map(|commit| fork.verify_at(commit).unwrap().databases), [2, 1]);
    assert!(std::fs::read(folder.store()).unwrap() == before);
}

#[test]
fn a_catalog_without_databases_keeps_its_policy_and_is_told_of_hidden_secrets() {
    let (catalog, arguments) = (empty(), json!({"--password": "hunter2"}));
    let api = Api::on(catalog.store());
    let allow = |user: &str| {
        let principal = json!({"AWS": format!("arn:aws:iam::123456789012:user/{user}")});
        let statement =
            json!({"Effect": "Allow", "Principal": principal, "Action": "glue:*", "Resource": "*"});
        api.ok("PutResourcePolicy", json!({"PolicyInJson": json!({"Statement": [statement]}).to_string()}));
    };
    api.ok(
        "CreateJob",
        json!({"Name": "j", "Role": "r", "Command": {"Name": "glueetl"}, "DefaultArguments": arguments}),
    );
    allow("former");
    let old = snapshot(&catalog);
    allow("present");

    let import_into = |catalog: &Catalog| {
        Import::new(ImportOptions::new()).unwrap().read("old", &old[..]).unwrap().apply(catalog).unwrap()
    };
    let again = import_into(&catalog);
    assert!(!again.changed());
    assert_eq!(
        again.value().notes,
        ["old:2:1: not kept: the store has other permissions in the resource policy; --prune replaces them"]
    );
    assert_eq!(kind(Snapshot::read(&old[..]).unwrap().load(&catalog)), Some(ErrorKind::InvalidInput));
    assert!(api.ok("GetResourcePolicy", json!({})).to_string().contains("present"));
    assert!(import_into(&empty()).value().notes[0].starts_with("the job \"j\" has (hidden)"));
}
