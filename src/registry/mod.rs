//! The Schema Registry. Its operations are methods of [`View`](crate::View) and [`Transaction`](crate::Transaction).
//!
//! ```
//! use gluestore::registry::{Compatibility, DataFormat, Registry, Schema};
//!
//! let record = |fields| format!(r#"{{"type": "record", "name": "Order", "fields": [{fields}]}}"#);
//! let catalog = gluestore::Store::in_memory()?.catalog();
//! let second = catalog.write(|tx| {
//!     tx.create_registry(Registry::new("shop"))?;
//!     tx.create_schema(Schema::new("shop", "orders", DataFormat::Avro, Compatibility::Backward), &record(""))?;
//!     tx.register_schema_version("shop", "orders", &record(r#"{"name": "id", "type": "long"}"#))
//! })?;
//! assert_eq!(
//!     second.into_value().incompatibility.as_deref(),
//!     Some("it cannot read the data of version 1: at id: the reader has no default for a field that the writer lacks")
//! );
//! # Ok::<(), gluestore::Error>(())
//! ```

mod avro;
mod format;
mod json;
mod protobuf;
mod schemas;
mod shape;
mod versions;

use serde::{Deserialize, Serialize};

pub use self::format::{Compatibility, DataFormat};
#[cfg(feature = "cloudformation")]
pub(crate) use self::versions::version_id;
use crate::model::{Columns, Text, Timestamp};

/// The registry of the schemas that name none. It is created when it is first used.
pub const DEFAULT_REGISTRY: &str = "default-registry";

/// A named group of schemas. The store fills in its times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Registry {
    /// Letters, digits and `-_$#.`.
    pub name: Text,
    /// What it is for.
    pub description: Option<Text>,
    /// When it was created.
    pub created_time: Timestamp,
    /// When it was last updated.
    pub updated_time: Timestamp,
}

impl Registry {
    /// A registry with only a name.
    pub fn new(name: impl Into<Text>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A line of versions under one rule of compatibility. The store fills in its numbers and times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Schema {
    /// The registry that it is in.
    pub registry_name: Text,
    /// Letters, digits and `-_$#.`.
    pub name: Text,
    /// What it is for.
    pub description: Option<Text>,
    /// The language of its definitions, which cannot change.
    pub data_format: DataFormat,
    /// What a new version must keep to.
    pub compatibility: Compatibility,
    /// The first version that new ones are checked against.
    pub checkpoint: u64,
    /// The highest number that a version has, be it a failed one.
    pub latest_version: u64,
    /// The number that the next version will get.
    pub next_version: u64,
    /// When it was created.
    pub created_time: Timestamp,
    /// When it was last updated.
    pub updated_time: Timestamp,
}

impl Schema {
    /// A schema to create.
    pub fn new(
        registry: impl Into<Text>,
        name: impl Into<Text>,
        data_format: DataFormat,
        compatibility: Compatibility,
    ) -> Self {
        let (created_time, updated_time) = Default::default();
        Self {
            registry_name: registry.into(),
            name: name.into(),
            description: None,
            data_format,
            compatibility,
            checkpoint: 1,
            latest_version: 0,
            next_version: 1,
            created_time,
            updated_time,
        }
    }
}

/// One definition of a schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct SchemaVersion {
    /// The registry of its schema.
    pub registry_name: Text,
    /// Its schema.
    pub schema_name: Text,
    /// A UUID made from those names and the definition, and so the same in any store.
    pub id: Text,
    /// Counted from 1.
    pub number: u64,
    /// The text as it was first sent.
    pub definition: String,
    /// Why it broke the schema's rule. Glue calls such a version `FAILURE`, and any other `AVAILABLE`.
    pub incompatibility: Option<String>,
    /// The definition as a table's columns, if it describes a record.
    pub columns: Option<Columns>,
    /// Keys, values and when each pair was added, oldest first.
    pub metadata: Vec<(Text, Text, Timestamp)>,
    /// When it was registered.
    pub created_time: Timestamp,
}
