//! What the fuzz targets share.

use std::sync::LazyLock;

use gluestore::interchange::{Import, ImportOptions};
use gluestore::model::Timestamp;
use gluestore::{Catalog, Store};

/// Partition keys of every type.
const TYPED: &str = r#"{"Name": "typed", "DatabaseName": "lake",
    "PartitionKeys": [{"Name": "s"}, {"Name": "n", "Type": "int"}, {"Name": "d", "Type": "date"},
        {"Name": "t", "Type": "timestamp"}, {"Name": "x", "Type": "decimal(9,2)"}],
    "Partitions": [{"Values": ["a", "1", "2026-08-01", "2026-08-01 12:00:00", "1.5"]},
        {"Values": ["", "-07", "soon", "2026-08-01", "1e3"]}]}"#;

pub fn empty() -> Catalog {
    let options = Store::options().cache_bytes(1 << 20).retention_interval(None);
    options.clock(|| Timestamp::from_seconds(1_800_000_000)).in_memory().unwrap().catalog()
}

/// The example catalog, and the table `lake.typed`.
pub static LAKE: LazyLock<Catalog> = LazyLock::new(|| {
    let (catalog, import) = (empty(), Import::new(ImportOptions::new()).unwrap());
    let import = import.read("lake", &include_bytes!("../../examples/lake.json")[..]).unwrap();
    import.read("typed", TYPED.as_bytes()).unwrap().apply(&catalog).unwrap();
    catalog.store().sync().unwrap();
    catalog
});
