//! Connections, security configurations and encryption settings.

use serde_json::json;

use super::{Kind, Made, set_tags, text, typed};
use crate::model::{Connection, EncryptionSettings};

pub(super) const KINDS: &[Kind] = &[
    Kind {
        resource_type: "AWS::Glue::DataCatalogEncryptionSettings",
        make: |draft| {
            Ok(Made::new(
                draft.catalog.account(),
                draft.request("PutDataCatalogEncryptionSettings", draft.properties.clone())?,
            ))
        },
        find: |_, _| Ok(()),
        store: |tx, made, _| tx.set_encryption_settings(&typed(&made.json["DataCatalogEncryptionSettings"])?),
        delete: |tx, _| tx.set_encryption_settings(&EncryptionSettings::default()),
        is_shared: true,
    },
    Kind {
        resource_type: "AWS::Glue::Connection",
        make: |draft| {
            let mut input = draft.properties["ConnectionInput"].as_object().cloned().unwrap_or_default();
            let name = draft.name_at(&draft.properties["ConnectionInput"]["Name"]);
            input.insert("Name".to_owned(), name.clone());
            input.entry("ConnectionProperties").or_insert(json!({}));
            let request = draft.request(
                "CreateConnection",
                json!({"ConnectionInput": input, "Tags": draft.properties["Tags"]}),
            )?;
            let (public, secrets) = typed::<Connection>(&request["ConnectionInput"])?.split()?;
            Ok(Made {
                public: Some(json!([public, request["Tags"]])),
                secrets,
                ..Made::new(text(&name), request)
            })
        },
        find: |view, name| view.connection(name).map(drop),
        store: |tx, made, exists| {
            let connection: Connection = typed(&made.json["ConnectionInput"])?;
            match exists {
                true if tx.holds_connection(&connection)? => {}
                true => tx.update_connection(connection)?,
                false => tx.create_connection(connection)?,
            }
            set_tags(tx, "connection", made)
        },
        delete: |tx, name| tx.delete_connection(name),
        is_shared: false,
    },
    Kind {
        resource_type: "AWS::Glue::SecurityConfiguration",
        make: |draft| {
            let mut configuration =
                draft.properties["EncryptionConfiguration"].as_object().cloned().unwrap_or_default();
            configuration
                .remove("S3Encryptions")
                .into_iter()
                .for_each(|list| _ = configuration.insert("S3Encryption".to_owned(), list));
            let name = draft.name_at(&draft.properties["Name"]);
            Ok(Made::new(
                text(&name),
                draft.request(
                    "CreateSecurityConfiguration",
                    json!({"Name": name, "EncryptionConfiguration": configuration}),
                )?,
            ))
        },
        find: |view, name| view.security_configuration(name).map(drop),
        store: |tx, made, exists| {
            exists.then(|| tx.delete_security_configuration(&made.name)).transpose()?;
            tx.create_security_configuration(typed(&made.json)?)
        },
        delete: |tx, name| tx.delete_security_configuration(name),
        is_shared: false,
    },
];
