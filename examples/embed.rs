//! A catalog inside a program: `cargo run --example embed`.

use gluestore::model::{Column, Database, Partition, StorageDescriptor, Table};
use gluestore::{Result, Store, UpdateOptions};

fn main() -> Result<()> {
    // `Store::open("lake.gluestore")` keeps it in a file instead.
    let catalog = Store::in_memory()?.catalog();

    let storage = StorageDescriptor::default().columns([Column::new("id", "bigint")]);
    let events = Table::new("events")
        .partition_keys([Column::new("dt", "date")])
        .storage_descriptor(storage.clone().location("s3://example-lake/events/"));
    let days = ["2026-07-31", "2026-08-01", "2026-08-02"].map(|dt| {
        let location = format!("s3://example-lake/events/dt={dt}/");
        Partition::new([dt]).storage_descriptor(storage.clone().location(location))
    });
    let created = catalog.write(|tx| {
        tx.create_database(Database::new("lake"))?;
        tx.create_table("lake", events)?;
        tx.add_partitions("lake", "events", days)
    })?;

    let view = catalog.view()?;
    for partition in view.partitions("lake", "events").filter("dt >= '2026-08-01'")? {
        println!("{}", partition?.location().unwrap_or_default());
    }

    // The update goes through only if no one has changed the table since it was read.
    let table = view.table("lake", "events")?;
    let unchanged = UpdateOptions::new().if_version(table.version_id.unwrap_or_default());
    catalog.write(|tx| tx.update_table_with("lake", table.owner("analytics"), unchanged))?;

    assert_eq!(catalog.view()?.table("lake", "events")?.owner.as_deref(), Some("analytics"));
    assert_eq!(catalog.view_at(created.number())?.table("lake", "events")?.owner, None);
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
