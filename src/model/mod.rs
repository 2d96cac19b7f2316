//! Glue's objects as plain Rust types.
//!
//! Fields are public, and each has a setter of the same name. `None` is a member that is absent,
//! which Glue tells apart from one that is empty. Every type reads and writes Glue's JSON through
//! serde, and keeps members that it has no field for in [`Extra`].
//!
//! ```
//! use gluestore::model::{Column, StorageDescriptor, Table};
//!
//! let events = Table::new("events")
//!     .partition_keys([Column::new("dt", "date")])
//!     .storage_descriptor(StorageDescriptor::default().columns([Column::new("id", "bigint")]));
//! assert_eq!(events.columns()[0].name, "id");
//! ```

pub(crate) mod alter;
pub(crate) mod clock;
mod compute;
mod connection;
mod database;
mod descriptor;
pub(crate) mod effective;
pub(crate) mod file_format;
mod function;
pub(crate) mod hive_type;
mod job;
pub(crate) mod name;
pub(crate) mod packed;
mod parameters;
mod partition;
pub(crate) mod partition_name;
pub(crate) mod permission;
pub(crate) mod properties;
pub(crate) mod schema;
pub(crate) mod secret;
pub(crate) mod shape;
mod shared;
mod statistics;
pub(crate) mod stream;
mod table;
pub(crate) mod table_builder;
pub(crate) mod table_format;
mod text;
mod time;
pub(crate) mod timeline;
pub(crate) mod value;

pub use self::alter::{Alterations, Position};
pub use self::compute::{
    DevEndpoint, InteractiveSession, MlTransform, SessionCommand, TransformInput, TransformParameters,
};
pub use self::connection::{
    Connection, EncryptionAtRest, EncryptionSettings, PasswordEncryption, PhysicalConnectionRequirements,
    SecurityConfiguration,
};
pub use self::database::{
    DataLakePrincipal, Database, DatabaseIdentifier, FederatedDatabase, PrincipalPermissions,
};
pub use self::descriptor::{
    Column, Columns, SchemaId, SchemaReference, SerdeInfo, SkewedInfo, SortColumn, StorageDescriptor,
    StorageFormat,
};
pub use self::function::{Function, ResourceUri};
pub use self::hive_type::HiveType;
pub use self::job::{
    Classifier, ConnectionsList, Crawler, CrawlerSchedule, CrawlerTargets, ExecutionProperty, Job,
    JobCommand, S3Target, SchemaChangePolicy, Trigger, TriggerAction, TriggerCondition, TriggerPredicate,
    Workflow,
};
pub use self::parameters::Parameters;
pub use self::partition::{Partition, PartitionIndex};
pub use self::secret::hide_passwords;
pub use self::shape::Extra;
pub(crate) use self::shape::HIVE_MEMBER;
pub(crate) use self::shared::Original;
pub use self::shared::Shared;
pub use self::statistics::{
    BooleanStatistics, ColumnStatistics, DateStatistics, DecimalNumber, DecimalStatistics, Double,
    DoubleStatistics, LengthStatistics, LongStatistics, StatisticsData,
};
pub(crate) use self::table::MANAGED;
pub use self::table::{
    ErrorDetail, FederatedTable, StatusDetails, Table, TableIdentifier, TableOptimizer,
    TableOptimizerConfiguration, TableStatus, VersionId, ViewDefinition, ViewRepresentation, ViewValidation,
};
pub use self::table_builder::{SortOrder, TableBuilder};
pub use self::table_format::TableFormat;
pub use self::text::Text;
pub(crate) use self::time::EPOCH;
pub use self::time::Timestamp;
pub use self::value::KeyType;
