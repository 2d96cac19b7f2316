//! User-defined functions.

use super::shape::shapes;
use super::{Text, Timestamp};

shapes! {
    /// A user-defined function. The store fills in `database_name`, `create_time` and `catalog_id`,
    /// and ignores them on input.
    Function {
        /// Stored in lower case.
        function_name: req Text = "FunctionName",
        database_name: opt Text = "DatabaseName",
        class_name: opt Text = "ClassName",
        owner_name: opt Text = "OwnerName",
        function_type: opt Text = "FunctionType",
        owner_type: opt Text = "OwnerType",
        create_time: opt Timestamp = "CreateTime",
        resource_uris: list ResourceUri = "ResourceUris",
        artifact_location: opt Text = "ArtifactLocation",
        governance_mode: opt Text = "GovernanceMode",
        catalog_id: opt Text = "CatalogId",
    }

    /// A file that a function needs.
    ResourceUri {
        resource_type: opt Text = "ResourceType",
        uri: opt Text = "Uri",
        last_modified: opt Timestamp = "LastModified",
    }
}

impl Function {
    /// A function with only a name.
    pub fn new(name: impl Into<Text>) -> Self {
        Self::default().function_name(name)
    }
}
