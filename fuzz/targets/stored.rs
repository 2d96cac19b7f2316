//! The decoders of stored rows and runs, behind the checksums that keep mere damage from them.

#![no_main]

use std::sync::LazyLock;

use gluestore::Store;
use gluestore::governance::{Audit, Estate, Model};
use gluestore::history::Diff;
use gluestore::interchange::{DumpOptions, dump};
use gluestore_fuzz::LAKE;

static GOVERNED: LazyLock<Store> = LazyLock::new(|| {
    let catalog = LAKE.store().fork().unwrap().catalog();
    let estate = Estate::of_catalog(&catalog).unwrap();
    catalog.write(|tx| Model::edit(tx).import(&estate)).unwrap();
    catalog.store().sync().unwrap();
    catalog.store().clone()
});

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let store = GOVERNED.fork().unwrap();
    store.catalog().write(|tx| tx.delete_partitions_where("lake", "events", "region = 'eu'")).unwrap();
    store.spoil_rows(edits).unwrap();
    let catalog = store.catalog();
    drop(store.verify());
    let (Ok(past), Ok(view)) = (catalog.view_at(1), catalog.view()) else { return };
    drop(dump(&view, &DumpOptions::new().versions(true), std::io::sink()));
    drop(view.partitions("lake", "typed").filter("n > 0 OR x = 1.5").map(|query| query.to_vec()));
    drop(view.table_log("lake", "events").map(|log| log.count()));
    drop(Diff::new(&past, &view).noise(true).to_vec());
    drop(Model::of(&view).write_ddl(std::io::sink()));
    for estate in [Estate::of_catalog(&catalog), Estate::of_import(past.catalog().view().unwrap(), None)] {
        drop(estate.and_then(|estate| Audit::new(&catalog).run(&estate)?.findings()));
    }
    drop(catalog.write(|tx| tx.restore_catalog(&past)));
});
