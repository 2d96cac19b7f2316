//! What creating, dropping, renaming and updating an object do to its grants.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    ALL_TABLES, GrantRecord, Owner, RECORDS, closes_its_tables, grant_record_name, part_of, renamed_columns,
};
use crate::base::error::{ObjectKind, Result};
use crate::catalog::kinds::{Kind, Spec, database};
use crate::catalog::storage::identity::{Identity, database_address};
use crate::catalog::storage::{document, keys};
use crate::catalog::{Category, Transaction, View};
use crate::model::{Column, Text};

/// By id. Ids mean nothing in another store, so these stay out of snapshots.
pub(super) const DROPPED: Kind<GrantRecord> =
    Kind::new(&Spec::private("droppedGrants", Category::State, ObjectKind::Permission));

pub(super) fn dropped_name(id: u64, part: &str) -> String {
    format!("{id}{}", if part == ALL_TABLES { "*" } else { "" })
}

/// What an object takes along through a rename or a restore.
#[derive(Clone, Default)]
pub(in crate::catalog) struct CarriedGrants {
    pub(super) own: GrantRecord,
    /// For a database, the record of all its tables.
    pub(super) of_tables: GrantRecord,
    pub(super) is_closed_by_database: bool,
}

impl View {
    /// The names that start with `start` and have had a record in any commit that can be read, and whether one closed it.
    pub(super) fn names_ever_granted(&self, start: &str) -> Result<BTreeMap<Text, bool>> {
        let mut names = BTreeMap::new();
        RECORDS
            .each_ever(self, start, |name, record| *names.entry(name).or_default() |= record.is_closed())?;
        Ok(names)
    }

    /// The record that an object has, or had when it was dropped.
    fn last_record(&self, object: &Identity, part: &str) -> Result<GrantRecord> {
        let name = grant_record_name(&object.database, part);
        if !object.is_dropped {
            return self.grant_record(&name);
        }
        if let Some(record) = DROPPED.find(self, &dropped_name(object.id, part))? {
            return Ok(record);
        }
        // Either it had no record, or format 1 dropped it and left the record under its name.
        if let Some(row) = self.stored_grants(&name)?
            && self.owner_of_record(&name, &row)? != Owner::Present
        {
            return document::decode(row.value());
        }
        let (mut homes, mut was_closed) = (BTreeSet::new(), false);
        self.reader()?.each_ever(&keys::owned(keys::NAME_BY_ID, object.home), |_, key| {
            database_address(key).map(|[_, _, name]| _ = homes.insert(grant_record_name(&name, part)))
        })?;
        for name in &homes {
            was_closed |= self.names_ever_granted(name)?.get(name.as_str()) == Some(&true);
        }
        // The record that closed the name may be that of an earlier or a later object.
        let is_closed = (was_closed || homes.is_empty()) && !self.was_dropped_without_record(object, part)?;
        Ok(GrantRecord::without_grants(is_closed))
    }

    /// Whether history or this transaction has the drop of an object, and shows that it had no record until then.
    fn was_dropped_without_record(&self, object: &Identity, part: &str) -> Result<bool> {
        let identity = if object.table.is_some() { View::table_identity } else { View::database_identity };
        let mut changes = Vec::new();
        if self.settled_commit().is_none() {
            // The commit before a transaction cannot be viewed until it is durable.
            changes
                .extend(self.catalog.view_at(self.last_commit()).ok().map(|before| [before, self.clone()]));
        }
        changes.extend(
            self.around_last_change(object.id)?.into_iter().chain(self.around_last_change(object.home)?),
        );
        for [before, after] in changes {
            let then = identity(&before, object.id)?;
            if !then.is_dropped && identity(&after, object.id)?.is_dropped {
                let name = grant_record_name(&then.database, then.table.as_deref().unwrap_or(part));
                return before.grant_record(&name).map(|record: GrantRecord| record.is_empty());
            }
        }
        Ok(false)
    }

    fn has_closed_defaults(&self, home: &Identity) -> Result<bool> {
        if !home.is_database_dropped {
            return Ok(closes_its_tables(&self.database(&home.database)?));
        }
        let mut closes = false;
        self.reader()?.each_ever(&self.database_key(&home.database), |_, row| {
            closes |= database::id_in(row)? == home.id && closes_its_tables(&self.decode_database("", row)?);
            Ok(())
        })?;
        Ok(closes)
    }

    pub(super) fn carried_grants(&self, object: &Identity) -> Result<CarriedGrants> {
        let home = self.database_identity(object.home)?;
        let of_tables = self.last_record(&home, ALL_TABLES)?;
        Ok(CarriedGrants {
            own: self.last_record(object, object.table.as_deref().unwrap_or_default())?,
            is_closed_by_database: of_tables.is_closed() || self.has_closed_defaults(&home)?,
            of_tables: if object.table.is_none() { of_tables } else { GrantRecord::default() },
        })
    }

    /// Whether a database or a table is closed, or was when it was dropped.
    pub(crate) fn was_closed(&self, object: &Identity) -> Result<bool> {
        let carried = self.carried_grants(object)?;
        Ok(carried.own.is_closed() || (object.table.is_some() && carried.is_closed_by_database))
    }
}

impl Transaction {
    /// Makes `record` the one in force under the name of an object that exists.
    pub(in crate::catalog) fn put_grant_record(&mut self, name: &str, record: &GrantRecord) -> Result<()> {
        let is_stale = match (self.stored_grants(name)?, self.id_for_record(name)?) {
            (Some(row), Some(id)) => self.is_older_than_name(&row, id)?,
            _ => false,
        };
        if is_stale || record.is_empty() {
            RECORDS.remove(self, name)?;
        }
        if record.is_empty() || RECORDS.find(self, name)?.as_ref() == Some(record) {
            return Ok(());
        }
        RECORDS.put(self, name, record)
    }

    /// For a new database or table.
    pub(in crate::catalog) fn clear_grants(&mut self, database: &str, table: Option<&str>) -> Result<()> {
        let parts = table.map_or_else(|| vec!["", ALL_TABLES], |table| vec![table]);
        for name in parts.into_iter().map(|part| grant_record_name(database, part)) {
            if self.stored_grants(&name)?.is_some() {
                RECORDS.remove(self, &name)?;
            }
        }
        Ok(())
    }

    /// For a table, or a database with all its tables, that is about to be dropped.
    pub(in crate::catalog) fn set_grants_aside(&mut self, database: &str, table: Option<&str>) -> Result<()> {
        let start = grant_record_name(database, table.unwrap_or_default());
        // An object without a record gets an empty one if its name has had any, or it would be taken for their owner.
        for name in
            self.names_ever_granted(&start)?.into_keys().filter(|name| table.is_none() || *name == start)
        {
            if let Some(id) = self.id_for_record(&name)? {
                let record = self.grant_record(&name)?;
                DROPPED.put(self, &dropped_name(id, part_of(&name)), &record)?;
                RECORDS.remove(self, &name)?;
            }
        }
        Ok(())
    }

    /// For a table that is about to be renamed.
    pub(in crate::catalog) fn take_table_grants(&mut self, id: u64) -> Result<CarriedGrants> {
        let table = self.table_identity(id)?;
        let carried = self.carried_grants(&table)?;
        self.clear_grants(&table.database, table.table.as_deref()).map(|()| carried)
    }

    /// Files the grants under the names that their object has now.
    pub(super) fn give_grants(&mut self, object: &Identity, carried: CarriedGrants) -> Result<()> {
        let CarriedGrants { mut own, mut of_tables, is_closed_by_database } = carried;
        let (home, all_tables) =
            (self.database_identity(object.home)?, grant_record_name(&object.database, ALL_TABLES));
        let has_opened = is_closed_by_database && !self.has_closed_defaults(&home)?;
        if object.table.is_none() {
            of_tables.grants = of_tables.grants.or(has_opened.then(Vec::new));
            self.put_grant_record(&all_tables, &of_tables)?;
            DROPPED.remove(self, &dropped_name(object.id, ALL_TABLES))?;
        } else if has_opened && !self.grant_record::<Value, Value>(&all_tables)?.is_closed() {
            own.grants.get_or_insert_default();
        }
        DROPPED.remove(self, &dropped_name(object.id, ""))?;
        self.put_grant_record(
            &grant_record_name(&object.database, object.table.as_deref().unwrap_or_default()),
            &own,
        )
    }

    pub(in crate::catalog) fn give_table_grants(&mut self, id: u64, carried: CarriedGrants) -> Result<()> {
        self.give_grants(&self.table_identity(id)?, carried)
    }

    /// Runs `rename`, which gives a database another name, and moves its records and its tables'.
    pub(in crate::catalog) fn moving_database_grants(
        &mut self,
        [from, to]: [&str; 2],
        rename: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let records =
            self.grant_records(&grant_record_name(from, "")).collect::<Result<Vec<(Text, GrantRecord)>>>()?;
        let left_behind = RECORDS.names(self, &grant_record_name(to, "")).collect::<Result<Vec<_>>>()?;
        left_behind.iter().try_for_each(|name| RECORDS.remove(self, name))?;
        rename(self)?;
        records.iter().try_for_each(|(name, record)| {
            RECORDS.remove(self, name)?;
            RECORDS.put(self, &grant_record_name(to, part_of(name)), record)
        })
    }

    /// Notes what an update of a table may have renamed, if it has grants or filters.
    pub(in crate::catalog) fn note_renamed_columns(
        &mut self,
        database: &str,
        table: &str,
        [old, new]: [&[Column]; 2],
    ) -> Result<()> {
        let name = grant_record_name(database, table);
        let mut record: GrantRecord = self.grant_record(&name)?;
        if record.is_empty() {
            return Ok(());
        }
        renamed_columns::note(&mut record.renamed_columns, old, new);
        self.put_grant_record(&name, &record)
    }
}
