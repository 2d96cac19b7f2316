//! Partitions.

use super::shape::shapes;
use super::{Parameters, StorageDescriptor, Text, Timestamp};

shapes! {
    /// A partition. The store fills in `database_name`, `table_name`, `creation_time` and
    /// `catalog_id`, and ignores them on input.
    Partition {
        /// One for each partition key, in the keys' order.
        values: req Vec<Text> = "Values",
        database_name: opt Text = "DatabaseName",
        table_name: opt Text = "TableName",
        creation_time: opt Timestamp = "CreationTime",
        last_access_time: opt Timestamp = "LastAccessTime",
        storage_descriptor: opt StorageDescriptor = "StorageDescriptor",
        parameters: opt Parameters = "Parameters",
        last_analyzed_time: opt Timestamp = "LastAnalyzedTime",
        catalog_id: opt Text = "CatalogId",
    }

    /// An index that a table declares on some of its partition keys.
    PartitionIndex {
        index_name: req Text = "IndexName",
        keys: req Vec<Text> = "Keys",
    }
}

impl PartitionIndex {
    /// An index on the keys with these names.
    pub fn new(name: impl Into<Text>, keys: impl IntoIterator<Item: Into<Text>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), ..Self::default().index_name(name) }
    }
}

impl Partition {
    /// A partition with only its values.
    pub fn new(values: impl IntoIterator<Item: Into<Text>>) -> Self {
        Self { values: values.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The location in the storage descriptor.
    pub fn location(&self) -> Option<&str> {
        self.storage_descriptor.as_ref()?.location.as_deref()
    }
}
