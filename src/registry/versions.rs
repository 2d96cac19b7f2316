//! The versions of schemas, their metadata, and the tables that refer to them.

use super::format::canonical;
use super::schemas::SCHEMAS;
use super::{Compatibility, DEFAULT_REGISTRY, SchemaVersion};
use crate::catalog::{Keeping, Shelf, Transaction, View};
use crate::error::{Error, IfPresent, ObjectKind, Quoted, Result};
use crate::model::{SchemaId, SchemaReference, Table, Text};

const VERSIONS: Shelf<SchemaVersion> =
    Shelf::new("schemaVersion", Keeping::Definition, ObjectKind::SchemaVersion);
/// The name of each version on that shelf, by its id.
const IDS: Shelf<Text> = Shelf::new("schemaVersionId", Keeping::Definition, ObjectKind::SchemaVersion);

/// Numbers are counted down, so that the latest is found first.
fn shelf_name(registry: &str, schema: &str, number: u64) -> String {
    format!("{registry}/{schema}\t{:016x}", !number)
}

impl SchemaVersion {
    fn shelf_name(&self) -> String {
        shelf_name(&self.registry_name, &self.schema_name, self.number)
    }
}

pub(crate) fn version_id(registry: &str, schema: &str, definition: &str) -> Text {
    let hex = blake3::hash(format!("{registry}/{schema}/{}", canonical(definition)).as_bytes()).to_hex();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30]).into()
}

fn no_version(which: impl std::fmt::Display) -> Error {
    Error::not_found(ObjectKind::SchemaVersion, format!("there is no schema version {which}"))
}

impl SchemaId {
    /// Its registry and its name.
    pub(crate) fn registry_and_name(&self) -> Result<(&str, &str)> {
        let names = match (&self.schema_arn, &self.schema_name) {
            (Some(arn), None) => arn.split_once(":schema/").and_then(|(_, path)| path.split_once('/')),
            (None, Some(name)) => {
                Some((self.registry_name.as_deref().unwrap_or(DEFAULT_REGISTRY), name.as_str()))
            }
            _ => None,
        };
        names.ok_or_else(|| {
            Error::invalid(
                "a SchemaId needs either a SchemaArn that ends in :schema/REGISTRY/NAME, or a SchemaName",
            )
        })
    }
}

impl View {
    /// The versions of a schema, newest first.
    pub fn schema_versions(
        &self,
        registry: &str,
        schema: &str,
    ) -> Result<impl Iterator<Item = Result<SchemaVersion>> + use<'_>> {
        Ok(VERSIONS.values(self, &format!("{}\t", self.schema(registry, schema)?.path())))
    }

    /// The version of that number, or with `None` the latest that did not fail.
    pub fn schema_version(&self, registry: &str, schema: &str, number: Option<u64>) -> Result<SchemaVersion> {
        let mut all = self.schema_versions(registry, schema)?;
        let found = match number {
            Some(number) => VERSIONS.find(self, &shelf_name(registry, schema, number))?,
            None => all
                .find(|version| version.as_ref().map_or(true, |version| version.incompatibility.is_none()))
                .transpose()?,
        };
        found.ok_or_else(|| no_version(format_args!("{} of {}", number.unwrap_or(1), Quoted(schema))))
    }

    /// The version with this id.
    pub fn schema_version_by_id(&self, id: &str) -> Result<SchemaVersion> {
        let found = IDS.find(self, id)?.map(|name| VERSIONS.find(self, &name)).transpose()?.flatten();
        found.filter(|version| version.id == id).ok_or_else(|| no_version(Quoted(id)))
    }

    /// The version with this definition. In JSON, spaces and the order of members do not count.
    pub fn schema_version_by_definition(
        &self,
        registry: &str,
        schema: &str,
        definition: &str,
    ) -> Result<SchemaVersion> {
        self.schema(registry, schema)
            .and_then(|_| self.schema_version_by_id(&version_id(registry, schema, definition)))
    }

    pub(crate) fn referred_version(&self, reference: &SchemaReference) -> Result<SchemaVersion> {
        match (&reference.schema_version_id, &reference.schema_id) {
            (Some(id), _) => self.schema_version_by_id(id),
            (None, Some(schema)) => {
                let (registry, name) = schema.registry_and_name()?;
                self.schema_version(registry, name, reference.schema_version_number.map(i64::unsigned_abs))
            }
            (None, None) => Err(Error::invalid("give a SchemaId or a SchemaVersionId")),
        }
    }

    /// Gives a table the columns of its `SchemaReference`, less its partition keys. One that leads nowhere changes nothing.
    pub fn resolve_schema(&self, mut table: Table) -> Result<Table> {
        let reference = table
            .storage_descriptor
            .as_ref()
            .and_then(|descriptor| descriptor.format.schema_reference.as_ref());
        let is_whole = |reference: &&SchemaReference| {
            reference.schema_version_id.is_some()
                || reference.schema_id.as_ref().is_some_and(|id| id.registry_and_name().is_ok())
        };
        let version = reference
            .filter(is_whole)
            .map(|reference| self.referred_version(reference).if_present())
            .transpose()?;
        if let Some(mut columns) = version.flatten().and_then(|version| version.columns) {
            columns.retain(|column| !table.keys().iter().any(|key| key.is_called(&column.name)));
            table.storage_descriptor.get_or_insert_default().columns = Some(columns);
        }
        Ok(table)
    }
}

impl Transaction {
    /// Adds a version, or gives the one that has this definition. As in Glue, one that breaks the schema's rule
    /// is stored too, with its [`incompatibility`](SchemaVersion::incompatibility).
    pub fn register_schema_version(
        &mut self,
        registry: &str,
        name: &str,
        definition: &str,
    ) -> Result<SchemaVersion> {
        let (mut schema, id) = (self.schema(registry, name)?, version_id(registry, name, definition));
        if let Some(existing) = self.schema_version_by_id(&id).if_present()? {
            return Ok(existing);
        }
        let parsed = schema.data_format.parse(definition)?;
        if schema.compatibility == Compatibility::Disabled && schema.latest_version > 0 {
            return Err(Error::invalid(format!(
                "Compatibility DISABLED does not allow versioning. SchemaId: {}",
                schema.path()
            )));
        }
        let highest =
            self.schema_versions(registry, name)?.next().transpose()?.map_or(0, |version| version.number);
        let earlier = self.schema_versions(registry, name)?.take_while(|version| {
            version.as_ref().map_or(true, |version| version.number >= schema.checkpoint)
        });
        let version = SchemaVersion {
            registry_name: registry.into(),
            schema_name: name.into(),
            id,
            number: schema.next_version.max(highest.saturating_add(1)),
            definition: definition.to_owned(),
            incompatibility: schema.compatibility.first_breach(schema.data_format, &parsed, earlier)?,
            columns: parsed.columns(),
            metadata: Vec::new(),
            created_time: self.now(),
        };
        (schema.latest_version, schema.next_version) = (version.number, version.number.saturating_add(1));
        self.atomically(|tx| {
            SCHEMAS.put(tx, &schema.path(), &schema)?;
            IDS.put(tx, &version.id, &version.shelf_name().into())?;
            VERSIONS.put(tx, &version.shelf_name(), &version)
        })?;
        Ok(version)
    }

    pub(super) fn remove_schema_version(&mut self, version: &SchemaVersion) -> Result<()> {
        IDS.remove(self, &version.id).and_then(|()| VERSIONS.remove(self, &version.shelf_name()))
    }

    /// Deletes any version but the checkpoint. Its number is not used again.
    pub fn delete_schema_version(&mut self, registry: &str, name: &str, number: u64) -> Result<()> {
        let (mut schema, version) =
            (self.schema(registry, name)?, self.schema_version(registry, name, Some(number))?);
        if number == schema.checkpoint {
            return Err(Error::invalid("Cannot delete checkpoint version."));
        }
        self.atomically(|tx| {
            tx.remove_schema_version(&version)?;
            schema.latest_version =
                tx.schema_versions(registry, name)?.next().transpose()?.map_or(0, |version| version.number);
            SCHEMAS.put(tx, &schema.path(), &schema)
        })
    }

    /// Adds a pair to the metadata of the version with this id. A key may have several values.
    pub fn add_schema_metadata(&mut self, id: &str, key: &str, value: &str) -> Result<()> {
        let mut version = self.schema_version_by_id(id)?;
        if version.metadata.iter().any(|pair| pair.0 == key && pair.1 == value) {
            return Err(Error::exists(
                ObjectKind::SchemaVersion,
                format!("the version's {} already has the value {}", Quoted(key), Quoted(value)),
            ));
        }
        version.metadata.push((key.into(), value.into(), self.now()));
        VERSIONS.put(self, &version.shelf_name(), &version)
    }

    /// Removes such a pair.
    pub fn delete_schema_metadata(&mut self, id: &str, key: &str, value: &str) -> Result<()> {
        let mut version = self.schema_version_by_id(id)?;
        let at = version.metadata.iter().position(|pair| pair.0 == key && pair.1 == value);
        version.metadata.remove(at.ok_or_else(|| {
            no_version(format_args!("whose {} has the value {}", Quoted(key), Quoted(value)))
        })?);
        VERSIONS.put(self, &version.shelf_name(), &version)
    }
}
