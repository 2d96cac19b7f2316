//! Connections, and the catalog's settings for encryption.

use serde_json::Value;

use super::shape::shapes;
use super::{Parameters, Text, Timestamp};

shapes! {
    /// How to reach a data store. The store fills in the times, `last_updated_by` and `connection_schema_version`.
    Connection {
        name: req Text = "Name",
        description: opt Text = "Description",
        /// Such as `JDBC` or `KAFKA`.
        connection_type: req Text = "ConnectionType",
        match_criteria: list Text = "MatchCriteria",
        connection_properties: req Parameters = "ConnectionProperties",
        spark_properties: opt Parameters = "SparkProperties",
        athena_properties: opt Parameters = "AthenaProperties",
        python_properties: opt Parameters = "PythonProperties",
        physical_connection_requirements: opt PhysicalConnectionRequirements = "PhysicalConnectionRequirements",
        /// The credentials in it are secrets.
        authentication_configuration: opt Value = "AuthenticationConfiguration",
        creation_time: opt Timestamp = "CreationTime",
        last_updated_time: opt Timestamp = "LastUpdatedTime",
        last_updated_by: opt Text = "LastUpdatedBy",
        connection_schema_version: opt_int i32 = "ConnectionSchemaVersion",
    }

    /// The network that a connection is made from.
    PhysicalConnectionRequirements {
        subnet_id: opt Text = "SubnetId",
        security_group_id_list: list Text = "SecurityGroupIdList",
        availability_zone: opt Text = "AvailabilityZone",
    }

    /// A named choice of encryption for what jobs write. It is only recorded.
    SecurityConfiguration {
        name: req Text = "Name",
        /// The store fills it in.
        created_time_stamp: opt Timestamp = "CreatedTimeStamp",
        encryption_configuration: req Value = "EncryptionConfiguration",
    }

    /// A catalog's settings for encryption.
    EncryptionSettings {
        /// It is recorded and not applied: the store's file is not encrypted.
        encryption_at_rest: req EncryptionAtRest = "EncryptionAtRest",
        connection_password_encryption: req PasswordEncryption = "ConnectionPasswordEncryption",
    }

    /// What Glue would encrypt the catalog with.
    EncryptionAtRest {
        /// Stored as `DISABLED` if empty.
        catalog_encryption_mode: req Text = "CatalogEncryptionMode",
        sse_aws_kms_key_id: opt Text = "SseAwsKmsKeyId",
        catalog_encryption_service_role: opt Text = "CatalogEncryptionServiceRole",
    }

    /// Whether the passwords of connections are encrypted when those are created or updated, and with which key.
    PasswordEncryption {
        return_connection_password_encrypted: req bool = "ReturnConnectionPasswordEncrypted",
        aws_kms_key_id: opt Text = "AwsKmsKeyId",
    }
}

impl Connection {
    /// A connection with a name and a type.
    pub fn new(name: impl Into<Text>, connection_type: impl Into<Text>) -> Self {
        Self::default().name(name).connection_type(connection_type)
    }
}
