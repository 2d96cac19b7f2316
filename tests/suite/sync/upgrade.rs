//! Mirrors that earlier releases filled. Those of format 1 have no base, and `tests/formats/1/mirrors.sh` wrote them.

use std::fs::File;

use gluestore::model::Partition;
use gluestore::{Catalog, Store};

use super::live::{Live, local};
use super::merging::edit;
use crate::support::{Folder, values};

/// The mirrors' logs name this endpoint.
const ENDPOINT: &str = "http://127.0.0.1:45661";

fn unpack(name: &str) -> Folder {
    unpack_fixture(&format!("1/mirrors/{name}"))
}

fn unpack_fixture(name: &str) -> Folder {
    let (folder, path) = (Folder::new(), format!("{}/tests/formats/{name}.zst", env!("CARGO_MANIFEST_DIR")));
    folder.write("catalog.gluestore", zstd::decode_all(File::open(path).unwrap()).unwrap());
    folder
}

fn columns(catalog: &Catalog) -> String {
    let table = catalog.view().unwrap().table("shop", "orders").unwrap();
    Vec::from_iter(table.columns().iter().map(|column| column.name.clone())).join(" ")
}

#[test]
fn a_mirror_of_format_1_goes_on_with_no_step() {
    for (name, first) in [("default", "pull"), ("named", "pull"), ("default", "push"), ("named", "push")] {
        let (home, folder) = (unpack("live"), unpack(name));
        home.ok(&["gluestore", "sql", "ALTER TABLE shop.orders ADD COLUMNS (theirs int)"]);
        home.ok(&["gluestore", "sql", "ALTER TABLE quiet.codes CHANGE id id string"]);
        let live = Live::serving(Store::open(home.store()).unwrap(), u32::MAX).known_as(ENDPOINT);
        edit(&live.catalog, |tx| {
            tx.delete_table("shop", "refunds")?;
            tx.delete_partition("shop", "orders", &["1"])?;
            tx.add_partition("shop", "orders", Partition::new(["2"]))
        });
        if first == "push" {
            live.ok(&folder, &["push", "--yes", "--prune"]);
        }
        live.ok(&folder, &["pull"]);
        let store = local(&folder);
        assert_eq!(columns(&store), "id total theirs ours", "{name}, {first}");
        assert_eq!(values(store.view().unwrap().partitions("shop", "orders")), ["2"]);
        assert!(store.view().unwrap().table("shop", "refunds").is_err());
        live.ok(&folder, &["push", "--yes", "--prune"]);
        live.assert_equals(&folder);
    }
}

#[test]
fn a_mirror_of_format_1_is_not_replaced_by_another_catalog() {
    let (folder, other) = (unpack("default"), Live::start().known_as(ENDPOINT));
    edit(&other.catalog, |tx| tx.create_database(gluestore::model::Database::new("shop")));
    assert!(other.ends(2, &folder, &["pull"]).err.contains("was pulled from another catalog"));
    assert_eq!(columns(&local(&folder)), "id total ours");
}

#[test]
fn a_mirror_of_format_2_keeps_its_base() {
    let (home, folder) = (unpack_fixture("2/store"), unpack_fixture("2/store"));
    home.ok(&["gluestore", "sql", "ALTER TABLE lake.events ADD COLUMNS (theirs int); DROP TABLE lake.typed"]);
    let live = Live::serving(Store::open(home.store()).unwrap(), u32::MAX).known_as(ENDPOINT);
    live.ok(&folder, &["pull", "--account", "333333333333"]);
    let mirror =
        Store::open(folder.store()).unwrap().catalog_for("333333333333", Store::DEFAULT_REGION).unwrap();
    let (view, expected) = (mirror.view().unwrap(), ["coupon", "theirs", "ours"].map(Into::into));
    let events = view.table("lake", "events").unwrap();
    assert!(Vec::from_iter(events.columns().iter().map(|column| column.name.clone())).ends_with(&expected));
    assert!(view.table("lake", "typed").is_err());
}
