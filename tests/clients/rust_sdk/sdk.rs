use aws_sdk_glue::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_glue::types::{Column, DatabaseInput, PartitionInput, TableInput};
use aws_sdk_glue::{Client, Config};
use gluestore::Store;
use gluestore::glue::{Caller, Glue};

#[tokio::test]
async fn an_ordinary_client_reaches_the_store_without_a_socket() -> Result<(), Box<dyn std::error::Error>> {
    let store = Store::in_memory()?;
    let config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("eu-west-1"))
        .credentials_provider(Credentials::new("210987654321", "dummy", None, None, "test"))
        .endpoint_url("http://127.0.0.1:9")
        .http_client(Glue::new(store.clone()).sdk_http_client(Caller::default()));
    let glue = Client::from_conf(config.build());

    glue.create_database().database_input(DatabaseInput::builder().name("lake").build()?).send().await?;
    let table = TableInput::builder()
        .name("t")
        .partition_keys(Column::builder().name("n").r#type("int").build()?)
        .build()?;
    glue.create_table().database_name("lake").table_input(table.clone()).send().await?;
    let partitions = (0..12).map(|n| PartitionInput::builder().values(n.to_string()).build()).collect();
    glue.batch_create_partition()
        .database_name("lake")
        .table_name("t")
        .set_partition_input_list(Some(partitions))
        .send()
        .await?;

    let listing =
        glue.get_partitions().database_name("lake").table_name("t").expression("n > 6").max_results(2);
    let pages = listing.into_paginator().send().try_collect().await?;
    let values: Vec<&str> =
        pages.iter().flat_map(|page| page.partitions()).map(|partition| &*partition.values()[0]).collect();
    assert_eq!(values, ["7", "8", "9", "10", "11"]);

    let stale = glue.update_table().database_name("lake").table_input(table).version_id("5").send().await;
    assert!(stale.unwrap_err().into_service_error().is_concurrent_modification_exception());
    assert_eq!(store.catalog_for("210987654321", "eu-west-1")?.view()?.table_count("lake")?, 1);
    Ok(())
}
