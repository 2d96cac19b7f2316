//! An emulator's own crawler: each folder like `dt=2026-08-01` under a target becomes a partition.

use std::error::Error;
use std::time::Duration;

use gluestore::Store;
use gluestore::glue::{Caller, Glue};
use gluestore::model::{Column, Database, Partition, Table};
use gluestore::runs::{Ending, RunOptions, Work};
use serde_json::{Value, json};

fn crawl(work: &Work) -> Result<(), Box<dyn Error>> {
    let folder =
        work.definition()["Targets"]["S3Targets"][0]["Path"].as_str().ok_or("there is no S3 target")?;
    let mut partitions = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        partitions.extend(
            entry?.file_name().to_string_lossy().strip_prefix("dt=").map(|day| Partition::new([day])),
        );
    }
    // Those that exist are passed over, so a crawl that is handed over twice does no harm.
    work.catalog().write(|tx| tx.batch_add_partitions("lake", "events", partitions))?;
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (store, folder) = (Store::in_memory()?, tempfile::tempdir()?);
    std::fs::create_dir(folder.path().join("dt=2026-08-01"))?;
    store.catalog().write(|tx| {
        tx.create_database(Database::new("lake"))?;
        tx.create_table("lake", Table::new("events").partition_keys([Column::new("dt", "date")]))
    })?;

    let executor = |work: &Work| {
        crawl(work).map_or_else(|error| Ending::Failed(error.to_string()), |()| Ending::Succeeded)
    };
    let glue = Glue::new(store.clone()).runs(RunOptions::new().executor(executor));
    let call = |operation, request: Value| {
        serde_json::from_slice::<Value>(
            glue.call(operation, &Caller::default(), request.to_string().as_bytes()).body(),
        )
    };

    call(
        "CreateCrawler",
        json!({"Name": "events", "Role": "crawler", "Targets": {"S3Targets": [{"Path": folder.path()}]}}),
    )?;
    call("StartCrawler", json!({"Name": "events"}))?;
    while call("GetCrawler", json!({"Name": "events"}))?["Crawler"]["State"] == "RUNNING" {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(store.catalog().view()?.partitions("lake", "events").count()?, 1);
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
