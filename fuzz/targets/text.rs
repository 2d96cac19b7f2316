//! Filters, LIKE, partition values, column types, times and revisions.

#![no_main]

use gluestore::history::Diff;
use gluestore::model::{Column, Partition, Table, Timestamp, VersionId};
use gluestore::{Error, ErrorKind, Keep, Revision};
use gluestore_fuzz::LAKE;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let view = LAKE.view().unwrap();
    match view.partitions("lake", "typed").filter(text) {
        Ok(query) => drop(query.to_vec().unwrap()),
        Err(error) => assert!(error.position().is_none_or(|at| text.is_char_boundary(at))),
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        assert_eq!(time.to_string().parse::<Timestamp>().unwrap(), time);
    }
    if let Ok(keep) = text.parse::<Keep>() {
        assert_eq!(keep.to_string().parse::<Keep>().unwrap(), keep);
    }
    drop((text.parse::<Revision>().map(|revision| LAKE.view_at(revision)), text.parse::<VersionId>()));

    let (old, new) = text.split_once('|').unwrap_or((text, "int"));
    let [old, new] =
        [old, new].map(|data_type| Table::new("t").partition_keys([Column::new("c", data_type)]));
    Diff::of_tables(&old, &new, true);

    let abandoned = LAKE.write(|tx| {
        if tx.add_partition("lake", "typed", Partition::new([text; 5])).is_ok() {
            assert!(tx.partitions("lake", "typed").to_vec()?.iter().any(|found| found.values == [text; 5]));
        }
        Err::<(), _>(Error::new(ErrorKind::Conflict, "abandoned"))
    });
    assert_eq!(abandoned.unwrap_err().kind(), ErrorKind::Conflict);
});
