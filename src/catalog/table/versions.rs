//! A table's list of versions.

use super::TableRef;
use super::record::decode_version;
use crate::catalog::{Listing, Transaction, View, keys};
use crate::engine::{Reader, Row};
use crate::error::{Error, ErrorKind, ObjectKind, Result};
use crate::model::{Table, VersionId};

fn version_row(reader: &Reader<'_>, table: &TableRef, version: VersionId) -> Result<Row> {
    reader.get(&keys::version(table.head.id, version))?.ok_or_else(|| {
        let message =
            format!("the table {table} has no version {version}; its current one is {}", table.head.version);
        Error::not_found(ObjectKind::TableVersion, message)
    })
}

impl View {
    /// One version of a table, current or archived.
    pub fn table_version(&self, database: &str, name: &str, version: impl Into<VersionId>) -> Result<Table> {
        let (reader, version) = (self.reader()?, version.into());
        let table = self.open_table(&reader, database, name)?;
        let definition =
            decode_version(self.caches(), &reader, version_row(&reader, &table, version)?.value())?;
        Ok(self.situate(definition, &table.database, table.name, version))
    }

    /// A table's versions, newest first. The current one is among them.
    pub fn table_versions(&self, database: &str, name: &str) -> Result<Listing<'_, Table>> {
        self.table_versions_before(database, name, u64::MAX)
    }

    /// The versions older than `version`, newest first, to resume a listing.
    pub fn table_versions_before(
        &self,
        database: &str,
        name: &str,
        version: impl Into<VersionId>,
    ) -> Result<Listing<'_, Table>> {
        let table = self.open_table(&self.reader()?, database, name)?;
        let (prefix, after) =
            (keys::owned(keys::VERSION, table.head.id), keys::version(table.head.id, version.into()));
        Ok(Listing::new(self, prefix, Some(after), move |reader, key, row| {
            let definition = decode_version(self.caches(), reader, row)?;
            Ok(self.situate(definition, &table.database, table.name.clone(), keys::version_in(key)?))
        }))
    }
}

impl Transaction {
    /// Takes an archived version off a table's list. The others keep their numbers.
    pub fn delete_table_version(
        &mut self,
        database: &str,
        name: &str,
        version: impl Into<VersionId>,
    ) -> Result<()> {
        let (table, version) = (self.open_table(&self.reader()?, database, name)?, version.into());
        if version == table.head.version {
            let message =
                format!("version {version} is the current one of {table}; only archived ones can be deleted");
            return Err(Error::invalid(message).about(ObjectKind::TableVersion));
        }
        version_row(&self.reader()?, &table, version)?;
        self.txn().write(&keys::version(table.head.id, version), None)?;
        self.retally(&table, None, None)
    }

    /// Deletes all but a table's newest `keep` versions, at least 1, and returns how many.
    pub(in crate::catalog) fn trim_versions(&mut self, database: &str, name: &str, keep: u64) -> Result<u64> {
        let table = match self.open_table(&self.reader()?, database, name) {
            Err(deleted_meanwhile) if deleted_meanwhile.kind() == ErrorKind::NotFound => return Ok(0),
            table => table?,
        };
        let mut versions = Vec::new();
        self.reader()?.prefix(&keys::owned(keys::VERSION, table.head.id))?.try_for_each(|key, _| {
            versions.push(keys::version_in(key)?);
            Ok(())
        })?;
        let surplus = usize::try_from(keep).ok().and_then(|keep| versions.get(keep..)).unwrap_or_default();
        for version in surplus {
            self.txn().write(&keys::version(table.head.id, *version), None)?;
            self.retally(&table, None, None)?;
        }
        Ok(surplus.len() as u64)
    }
}
