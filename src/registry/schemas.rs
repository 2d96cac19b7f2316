//! Registries and schemas.

use super::{DEFAULT_REGISTRY, Registry, Schema, SchemaVersion};
use crate::catalog::{Keeping, Shelf, Transaction, View};
use crate::error::{Error, ObjectKind, Quoted, Result};

const REGISTRIES: Shelf<Registry> = Shelf::new("registry", Keeping::Definition, ObjectKind::Registry);
/// By `registry/name`.
pub(super) const SCHEMAS: Shelf<Schema> = Shelf::new("schema", Keeping::Definition, ObjectKind::Schema);

fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=255).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_$#.".contains(&byte))
    {
        return Ok(());
    }
    Err(Error::invalid(format!("the {what} name {} must be 1 to 255 letters, digits or -_$#.", Quoted(name))))
}

impl Schema {
    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.registry_name, self.name)
    }
}

impl View {
    /// A registry. Names match only in their own case.
    pub fn registry(&self, name: &str) -> Result<Registry> {
        REGISTRIES.get(self, name)
    }

    /// Every registry, in name order.
    pub fn registries(&self) -> impl Iterator<Item = Result<Registry>> {
        REGISTRIES.values(self, "")
    }

    /// A schema.
    pub fn schema(&self, registry: &str, name: &str) -> Result<Schema> {
        SCHEMAS.get(self, &format!("{registry}/{name}"))
    }

    /// The schemas of one registry or of all, in order of `registry/name`.
    pub fn schemas(&self, registry: Option<&str>) -> Result<impl Iterator<Item = Result<Schema>> + use<'_>> {
        let registry = registry.map(|name| self.registry(name)).transpose()?;
        Ok(SCHEMAS.values(self, &registry.map_or(String::new(), |registry| format!("{}/", registry.name))))
    }
}

impl Transaction {
    /// Creates a registry.
    pub fn create_registry(&mut self, registry: Registry) -> Result<()> {
        check_name("registry", &registry.name)?;
        let registry = Registry { created_time: self.now(), updated_time: self.now(), ..registry };
        REGISTRIES.add(self, &registry.name, &registry)
    }

    /// Replaces the description of the registry of that name.
    pub fn update_registry(&mut self, registry: Registry) -> Result<()> {
        let registry = Registry {
            description: registry.description,
            updated_time: self.now(),
            ..self.registry(&registry.name)?
        };
        REGISTRIES.put(self, &registry.name, &registry)
    }

    /// Deletes a registry with all its schemas.
    pub fn delete_registry(&mut self, name: &str) -> Result<()> {
        let schemas = self.schemas(Some(name))?.collect::<Result<Vec<_>>>()?;
        self.atomically(|tx| {
            schemas.iter().try_for_each(|schema| tx.delete_schema(name, &schema.name))?;
            REGISTRIES.remove(tx, name)
        })
    }

    /// Creates a schema with its first version, and gives that.
    pub fn create_schema(&mut self, schema: Schema, definition: &str) -> Result<SchemaVersion> {
        check_name("schema", &schema.name)?;
        let fresh = Schema::new(&schema.registry_name, schema.name, schema.data_format, schema.compatibility);
        let schema = Schema {
            description: schema.description,
            created_time: self.now(),
            updated_time: self.now(),
            ..fresh
        };
        self.atomically(|tx| {
            if schema.registry_name == DEFAULT_REGISTRY && REGISTRIES.find(tx, DEFAULT_REGISTRY)?.is_none() {
                tx.create_registry(Registry::new(DEFAULT_REGISTRY))?;
            }
            tx.registry(&schema.registry_name)?;
            SCHEMAS.add(tx, &schema.path(), &schema)?;
            tx.register_schema_version(&schema.registry_name, &schema.name, definition)
        })
    }

    /// Replaces the description, the compatibility and the checkpoint of the schema of that name. No version is checked again.
    pub fn update_schema(&mut self, schema: Schema) -> Result<()> {
        let Schema { registry_name, name, description, compatibility, checkpoint, .. } = schema;
        if self.schema_version(&registry_name, &name, Some(checkpoint))?.incompatibility.is_some() {
            return Err(Error::invalid(format!(
                "version {checkpoint} failed, so it cannot be the checkpoint"
            )));
        }
        let schema = Schema {
            description,
            compatibility,
            checkpoint,
            updated_time: self.now(),
            ..self.schema(&registry_name, &name)?
        };
        SCHEMAS.put(self, &schema.path(), &schema)
    }

    /// Deletes a schema with all its versions.
    pub fn delete_schema(&mut self, registry: &str, name: &str) -> Result<()> {
        let versions = self.schema_versions(registry, name)?.collect::<Result<Vec<_>>>()?;
        self.atomically(|tx| {
            versions.iter().try_for_each(|version| tx.remove_schema_version(version))?;
            SCHEMAS.remove(tx, &format!("{registry}/{name}"))
        })
    }
}
