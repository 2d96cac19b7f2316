//! Databases.

use serde_json::json;

use crate::base::codec::{Decoder, Record, put_bytes, put_varint};
use crate::base::error::{Error, ObjectKind, Quoted, Result};
use crate::catalog::history::event::{Action, Event};
use crate::catalog::kinds::objects::as_json;
use crate::catalog::kinds::{Arn, Kind, Operations, Parent, Spec, Storage, from_json, to_json};
use crate::catalog::storage::content::{storable_json, stored_json};
use crate::catalog::storage::fingerprint::{Fingerprint, RunningSum};
use crate::catalog::storage::{document, keys};
use crate::catalog::{Category, Listing, Outcome, Transaction, View};
use crate::engine::{Reader, Row};
use crate::model::name::{folded, stored_name};
use crate::model::{Database, DatabaseIdentifier, Text, Timestamp};

/// Databases.
pub const DATABASE: Kind<Database> = Kind::new(&Spec {
    name: "database",
    members: ["Database", "DatabaseList"],
    object: ObjectKind::Database,
    storage: Storage::Tuned(Operations {
        get: |view, path| to_json(view.database(&path.join("/"))?),
        list: |view, _| as_json(view.databases()),
        put: |tx, _, json| tx.merge_database(from_json(json)?),
        delete: |tx, path| tx.delete_database(&path.join("/")),
    }),
    arn: Arn::InCatalog,
    has_tags: true,
    read_action: "glue:GetDatabase",
    example: |state| json!({"Name": "example", "Description": state.to_string()}),
    ..Spec::DEFAULT
});

/// Follows the database's id in its row.
#[derive(rkyv::Archive, rkyv::Serialize)]
struct DatabaseRecord {
    create_time: i64,
    /// Canonical JSON, without the members that the store fills in.
    definition: String,
}

impl Record for DatabaseRecord {
    const LAYOUT: u8 = 1;
}

/// A database that exists, as its children need it.
#[derive(Clone)]
pub(in crate::catalog) struct DatabaseRef {
    pub(in crate::catalog) id: u64,
    pub(in crate::catalog) name: Text,
}

pub(in crate::catalog) fn id_in(row: &[u8]) -> Result<u64> {
    Decoder(row).varint()
}

/// The row of a database of which only the id is known.
pub(in crate::catalog) fn bare_row(id: u64) -> Result<Vec<u8>> {
    row_of(id, &DatabaseRecord { create_time: 0, definition: definition_of(Database::default())? })
}

fn row_of(id: u64, record: &DatabaseRecord) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    put_varint(&mut row, id);
    record.encode_into(&mut row).map(|()| row)
}

/// The same row for a database with another id.
pub(in crate::catalog) fn with_id(row: &[u8], id: u64) -> Result<Vec<u8>> {
    row_of(id, &record_in(row)?)
}

fn record_in(row: &[u8]) -> Result<DatabaseRecord> {
    let mut input = Decoder(row);
    input.varint()?;
    DatabaseRecord::decode(input.0, |record| {
        Ok(DatabaseRecord {
            create_time: record.create_time.into(),
            definition: record.definition.to_string(),
        })
    })
}

fn definition_of(database: Database) -> Result<String> {
    let database = database.with_defaults();
    storable_json(&Database { name: Text::default(), create_time: None, catalog_id: None, ..database })
}

fn fingerprint_of(reader: &Reader<'_>, row: &[u8]) -> Result<Fingerprint> {
    let (record, tables) = (record_in(row)?, RunningSum::load(reader, keys::DATABASE_SUM, id_in(row)?)?);
    let documents = document::sum(reader, Parent::Database, id_in(row)?)?;
    Ok(Fingerprint::of(b'd', |out| {
        put_bytes(out, record.definition.as_bytes());
        tables.put(out);
        documents.put(out);
    }))
}

impl View {
    pub(in crate::catalog) fn database_key(&self, folded_name: &str) -> Vec<u8> {
        keys::named(&self.catalog.0.databases, folded_name)
    }

    pub(in crate::catalog) fn database_row(&self, reader: &Reader<'_>, folded_name: &str) -> Result<Row> {
        reader.get(&self.database_key(folded_name))?.ok_or_else(|| {
            Error::not_found(ObjectKind::Database, format!("there is no database {}", Quoted(folded_name)))
        })
    }

    pub(in crate::catalog) fn open_database(&self, reader: &Reader<'_>, name: &str) -> Result<DatabaseRef> {
        let name = folded(name);
        Ok(DatabaseRef { id: id_in(self.database_row(reader, &name)?.value())?, name: name.as_ref().into() })
    }

    pub(in crate::catalog) fn decode_database(&self, name: &str, row: &[u8]) -> Result<Database> {
        let record = record_in(row)?;
        Ok(stored_json::<Database>(&record.definition)?
            .name(name)
            .create_time(Timestamp::from_micros(record.create_time))
            .catalog_id(&self.catalog.0.account))
    }

    /// The database called `name`, in any case.
    pub fn database(&self, name: &str) -> Result<Database> {
        let name = folded(name);
        self.decode_database(&name, self.database_row(&self.reader()?, &name)?.value())
    }

    /// What a database links to. Nearly all are no links, and are not parsed.
    pub(in crate::catalog) fn database_target(&self, name: &str) -> Result<Option<DatabaseIdentifier>> {
        let row = self.database_row(&self.reader()?, &folded(name))?;
        if memchr::memmem::find(row.value(), b"\"TargetDatabase\"").is_none() {
            return Ok(None);
        }
        Ok(self.decode_database(name, row.value())?.target_database)
    }

    /// Whether it has no database, and nothing outside the databases.
    pub(crate) fn is_empty(&self) -> Result<bool> {
        let mut outside =
            [Category::Definition, Category::Permission].into_iter().flat_map(|each| self.resources(each));
        Ok(self.reader()?.prefix(&self.catalog.0.databases)?.row().is_none()
            && outside.next().transpose()?.is_none())
    }

    /// Every database, in name order.
    pub fn databases(&self) -> Listing<Database> {
        self.databases_after("")
    }

    /// The databases whose names sort after `name`, to resume a listing.
    pub fn databases_after(&self, name: &str) -> Listing<Database> {
        let prefix = &self.catalog.0.databases;
        Listing::new(self, prefix.clone(), Some(self.database_key(&folded(name))), |view, _, key, row| {
            view.decode_database(&keys::name_after(key, view.catalog.0.databases.len())?, row)
        })
    }

    /// The fingerprint of a database's definition, tags and functions, and of its tables with their
    /// partitions, statistics and declared indexes. It reads no table.
    pub fn database_fingerprint(&self, name: &str) -> Result<Fingerprint> {
        let reader = self.reader()?;
        fingerprint_of(&reader, self.database_row(&reader, &folded(name))?.value())
    }

    pub(super) fn sum_of_databases(&self) -> Result<RunningSum> {
        let (reader, prefix) = (self.reader()?, &self.catalog.0.databases);
        let mut databases = RunningSum::default();
        reader.prefix(prefix)?.try_for_each(|key, row| {
            let name = keys::name_after(key, prefix.len())?;
            databases.add(Fingerprint::of_member(&name, fingerprint_of(&reader, row)?, &[]));
            Ok(())
        })?;
        Ok(databases)
    }

    /// [`View::fingerprint`] without what is outside the databases.
    pub(crate) fn databases_fingerprint(&self) -> Result<Fingerprint> {
        Ok(self.sum_of_databases()?.fingerprint(b'c'))
    }
}

impl Transaction {
    fn check_database_free(&self, name: &str) -> Result<()> {
        self.reader()?.get(&self.database_key(name))?.map_or(Ok(()), |_| {
            Err(Error::exists(ObjectKind::Database, format!("the database {} already exists", Quoted(name))))
        })
    }

    /// Creates a database. Its name is folded to lower case.
    pub fn create_database(&mut self, database: Database) -> Result<()> {
        self.check_database_free(&stored_name("database", &database.name)?)?;
        self.merge_database(Database { create_time: None, ..database }).map(drop)
    }

    /// Replaces the whole definition of the database of that name. It keeps its tables and `CreateTime`,
    /// and an empty `CreateTableDefaultPermissions` unless that is given.
    pub fn update_database(&mut self, database: Database) -> Result<()> {
        // To leave the member out must not open the tables that it had closed.
        let closed = self.database(&database.name)?.create_table_default_permissions.filter(Vec::is_empty);
        let create_table_default_permissions = database.create_table_default_permissions.clone().or(closed);
        self.merge_database(Database { create_time: None, create_table_default_permissions, ..database })
            .map(drop)
    }

    /// Creates or replaces a database, keeping its `create_time` if it has one.
    pub(crate) fn merge_database(&mut self, database: Database) -> Result<Outcome> {
        let name = stored_name("database", &database.name)?;
        let given_time = database.create_time.map(Timestamp::as_micros);
        let definition = definition_of(database)?;
        let existing = self.reader()?.get(&self.database_key(&name))?;
        let (id, create_time, outcome) = match existing {
            None => (self.txn().new_id(), self.now().as_micros(), Outcome::Created),
            Some(row) => match record_in(row.value())? {
                old if old.definition == definition => return Ok(Outcome::Unchanged),
                old => (id_in(row.value())?, old.create_time, Outcome::Updated),
            },
        };
        let record = DatabaseRecord { create_time: given_time.unwrap_or(create_time), definition };
        let (key, row) = (self.database_key(&name), row_of(id, &record)?);
        self.atomically(|tx| {
            if outcome == Outcome::Created {
                tx.clear_grants(&name, None)?;
            }
            tx.write_name(id, &key, &row)
        })?;
        let action = if outcome == Outcome::Created { Action::Created } else { Action::Updated };
        self.record(Event::of_database(action, &DatabaseRef { id, name }));
        Ok(outcome)
    }

    /// Deletes a database with all that is in it, in one small write, and ends its grants. The name starts empty if used again.
    pub fn delete_database(&mut self, name: &str) -> Result<()> {
        let database = self.open_database(&self.reader()?, name)?;
        let key = self.database_key(&database.name);
        self.atomically(|tx| {
            tx.record(Event::of_database(Action::Deleted, &database));
            tx.set_grants_aside(&database.name, None)?;
            tx.txn().write(&key, None)
        })
    }

    /// Renames a database, with all that is in it. Links and view texts that name it are not rewritten.
    pub fn rename_database(&mut self, from: &str, to: &str) -> Result<()> {
        let old = self.open_database(&self.reader()?, from)?;
        let new = DatabaseRef { id: old.id, name: stored_name("database", to)? };
        self.check_database_free(&new.name)?;
        let row = self.database_row(&self.reader()?, &old.name)?;
        let [old_key, new_key] = [&old, &new].map(|database| self.database_key(&database.name));
        self.atomically(|tx| {
            tx.record(Event::of_database(Action::Renamed, &new).formerly(&old, None));
            tx.moving_database_grants([&old.name, &new.name], |tx| {
                tx.txn().write(&old_key, None)?;
                tx.write_name(new.id, &new_key, row.value())
            })
        })
    }
}
