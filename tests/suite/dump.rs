use gluestore::interchange::{DumpFormat, DumpOptions, ImportOptions, dump};
use gluestore::model::Partition;
use gluestore::{Catalog, Store};
use serde_json::Value;

use crate::support::{LAKE, dumped, empty, fill, import, import_with, keyed, numbered};

fn lake() -> Catalog {
    let catalog = empty();
    import(&catalog, std::fs::read_to_string(LAKE).unwrap());
    catalog
}

fn bytes(catalog: &Catalog, options: &DumpOptions) -> Vec<u8> {
    let mut out = Vec::new();
    dump(&catalog.view().unwrap(), options, &mut out).unwrap();
    out
}

#[test]
fn a_dump_imports_into_a_new_store_as_the_same_bytes() {
    let catalog = lake();
    fill(&catalog, &[("n", "int")], numbered(0..3));
    let rekeyed = catalog.write(|tx| {
        tx.update_table("db", keyed("t", &[("n", "int"), ("s", "string")]))?;
        tx.update_table("db", keyed("t", &[("n", "int"), ("s", "string")]))?;
        tx.add_partition("db", "t", Partition::new(["07", "\"\n\u{1}é"]))
    });
    rekeyed.unwrap();
    for source in [catalog, empty()] {
        for (format, versions) in
            [(DumpFormat::Json, false), (DumpFormat::Json, true), (DumpFormat::Ndjson, true)]
        {
            let options = DumpOptions::new().format(format).versions(versions);
            let (first, copy) = (bytes(&source, &options), Store::in_memory().unwrap().catalog());
            if !first.is_empty() {
                import_with(&copy, ImportOptions::new(), &first).unwrap();
            }
            assert_eq!(String::from_utf8(bytes(&copy, &options)), String::from_utf8(first));
        }
    }
}

#[test]
fn json_has_the_shapes_of_the_aws_cli() {
    let whole: Value = serde_json::from_str(&dumped(&lake())).unwrap();
    let lengths = |dump: &Value| {
        ["DatabaseList", "TableList", "Partitions", "TableVersions"]
            .map(|list| dump[list].as_array().map(Vec::len))
    };
    assert_eq!(lengths(&whole), [2, 5, 15, 7].map(Some));
    assert_eq!(whole["TableList"][1]["StorageDescriptor"]["Columns"][0]["Name"], "event_id");

    let one: Value = serde_json::from_slice(&bytes(&lake(), &DumpOptions::new().database("RAW"))).unwrap();
    assert_eq!(lengths(&one), [Some(1), Some(2), Some(3), None]);
}
