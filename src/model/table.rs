//! Tables and views.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shape::shapes;
use super::{Column, Columns, Parameters, StorageDescriptor, Text, Timestamp};
use crate::base::error::{Error, Quoted};
use crate::base::location::Address;

pub(crate) const MANAGED: &str = "MANAGED_TABLE";

shapes! {
    /// A table, or one version of it.
    ///
    /// The store fills in `database_name`, `create_time`, `update_time`, `created_by`, `catalog_id`
    /// and `version_id`, and ignores them on input. So a table that was read can be changed and
    /// written back as it is.
    Table {
        /// Stored in lower case.
        name: req Text = "Name",
        database_name: opt Text = "DatabaseName",
        description: opt Text = "Description",
        owner: opt Text = "Owner",
        create_time: opt Timestamp = "CreateTime",
        update_time: opt Timestamp = "UpdateTime",
        last_access_time: opt Timestamp = "LastAccessTime",
        last_analyzed_time: opt Timestamp = "LastAnalyzedTime",
        /// Stored as 0 if absent.
        retention: opt_int i32 = "Retention",
        storage_descriptor: opt StorageDescriptor = "StorageDescriptor",
        partition_keys: opt Columns = "PartitionKeys",
        view_original_text: opt Text = "ViewOriginalText",
        view_expanded_text: opt Text = "ViewExpandedText",
        table_type: opt Text = "TableType",
        parameters: opt Parameters = "Parameters",
        created_by: opt Text = "CreatedBy",
        /// Stored as `false` if absent.
        is_registered_with_lake_formation: opt bool = "IsRegisteredWithLakeFormation",
        target_table: opt Box<TableIdentifier> = "TargetTable",
        catalog_id: opt Text = "CatalogId",
        version_id: opt VersionId = "VersionId",
        federated_table: opt Box<FederatedTable> = "FederatedTable",
        view_definition: opt Box<ViewDefinition> = "ViewDefinition",
        /// Stored as `false` if absent.
        is_multi_dialect_view: opt bool = "IsMultiDialectView",
        /// Stored as `false` if absent.
        is_materialized_view: opt bool = "IsMaterializedView",
        status: opt Box<TableStatus> = "Status",
    }

    /// Upkeep that Glue does for an Iceberg table. gluestore only keeps its settings.
    TableOptimizer {
        /// `compaction`, `retention` or `orphan_file_deletion`.
        optimizer_type: req Text = "type",
        configuration: req TableOptimizerConfiguration = "configuration",
    }

    /// The settings of a [`TableOptimizer`]. Those of its type are in `extra`.
    TableOptimizerConfiguration {
        role_arn: opt Text = "roleArn",
        enabled: opt bool = "enabled",
    }

    /// The table that a resource link points to.
    TableIdentifier {
        catalog_id: opt Text = "CatalogId",
        database_name: opt Text = "DatabaseName",
        name: opt Text = "Name",
        region: opt Text = "Region",
    }

    /// A table that lives in another metastore.
    FederatedTable {
        identifier: opt Text = "Identifier",
        database_identifier: opt Text = "DatabaseIdentifier",
        connection_name: opt Text = "ConnectionName",
        connection_type: opt Text = "ConnectionType",
    }

    /// A view in one or more SQL dialects.
    ViewDefinition {
        is_protected: opt bool = "IsProtected",
        definer: opt Text = "Definer",
        view_version_id: opt_int i64 = "ViewVersionId",
        view_version_token: opt Text = "ViewVersionToken",
        refresh_seconds: opt_int i64 = "RefreshSeconds",
        last_refresh_type: opt Text = "LastRefreshType",
        sub_objects: list Text = "SubObjects",
        sub_object_version_ids: list i64 = "SubObjectVersionIds",
        representations: list ViewRepresentation = "Representations",
    }

    /// A view's text in one dialect.
    ViewRepresentation {
        dialect: opt Text = "Dialect",
        dialect_version: opt Text = "DialectVersion",
        view_original_text: opt Text = "ViewOriginalText",
        view_expanded_text: opt Text = "ViewExpandedText",
        validation_connection: opt Text = "ValidationConnection",
        is_stale: opt bool = "IsStale",
    }

    /// The state of a change that Glue applies in the background.
    TableStatus {
        requested_by: opt Text = "RequestedBy",
        updated_by: opt Text = "UpdatedBy",
        request_time: opt Timestamp = "RequestTime",
        update_time: opt Timestamp = "UpdateTime",
        action: opt Text = "Action",
        state: opt Text = "State",
        error: opt ErrorDetail = "Error",
        details: opt StatusDetails = "Details",
    }

    /// The change behind a [`TableStatus`].
    StatusDetails {
        requested_change: opt Box<Table> = "RequestedChange",
        view_validations: list ViewValidation = "ViewValidations",
    }

    /// An engine's verdict on a view's text.
    ViewValidation {
        dialect: opt Text = "Dialect",
        dialect_version: opt Text = "DialectVersion",
        view_validation_text: opt Text = "ViewValidationText",
        update_time: opt Timestamp = "UpdateTime",
        state: opt Text = "State",
        error: opt ErrorDetail = "Error",
    }

    /// An error that Glue recorded.
    ErrorDetail {
        error_code: opt Text = "ErrorCode",
        error_message: opt Text = "ErrorMessage",
    }
}

impl Table {
    /// A table with only a name.
    pub fn new(name: impl Into<Text>) -> Self {
        Self::default().name(name)
    }

    /// The data columns; none if there is no storage descriptor.
    pub fn columns(&self) -> &[Column] {
        self.storage_descriptor
            .as_ref()
            .and_then(|descriptor| descriptor.columns.as_ref())
            .map_or(&[], |list| list)
    }

    /// The partition keys; none if they are absent.
    pub fn keys(&self) -> &[Column] {
        self.partition_keys.as_ref().map_or(&[], |list| list)
    }

    /// Glue allows `Parameters` only on data columns.
    pub(crate) fn key_with_parameters(&self) -> Option<&Column> {
        self.keys().iter().find(|key| key.parameters.as_ref().is_some_and(|map| !map.is_empty()))
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.as_ref()?.get(name)
    }

    pub(crate) fn is_view(&self) -> bool {
        let kind = self.table_type.as_deref().unwrap_or_default();
        kind.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"VIEW"))
    }

    /// Whether a metastore deletes its files with it. Glue takes any text for a type, so only a table that says so is managed.
    pub(crate) fn is_managed(&self) -> bool {
        self.table_type.as_deref() == Some(MANAGED)
            && self.parameter("EXTERNAL").is_none_or(|own| !own.eq_ignore_ascii_case("true"))
    }

    /// The folder of a managed table, if that is on this machine. A metastore deletes it with the table, and a restore does not bring it back.
    pub fn managed_folder(&self) -> Option<PathBuf> {
        let address = Address::parse(self.location().filter(|_| self.is_managed())?)?;
        (!address.is_s3).then(|| address.path())
    }

    pub(crate) fn is_iceberg(&self) -> bool {
        self.parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"))
    }

    /// The file that holds an Iceberg table's or view's metadata.
    pub fn metadata_location(&self) -> Option<&str> {
        self.parameter("metadata_location").filter(|location| !location.is_empty())
    }

    /// The location in the storage descriptor.
    pub fn location(&self) -> Option<&str> {
        self.storage_descriptor.as_ref()?.location.as_deref()
    }
}

/// The number of a table version. It starts at 0 and rises with each update. In JSON it is a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionId(pub u64);

impl From<u64> for VersionId {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for VersionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Glue's ids are Java longs, which also leaves room to count up from any of them.
        let number = text.parse::<i64>().ok().and_then(|number| u64::try_from(number).ok());
        number.map(Self).ok_or_else(|| {
            Error::invalid(format!("the version id {} is not a whole number of up to 63 bits", Quoted(text)))
        })
    }
}

impl Serialize for VersionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(itoa::Buffer::new().format(self.0))
    }
}

impl<'de> Deserialize<'de> for VersionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
