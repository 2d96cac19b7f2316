//! What a restore does to grants: each stays with its object, and nothing that was closed is opened.

use super::moves::{CarriedGrants, DROPPED, dropped_name};
use super::{GrantRecord, RECORDS, grant_record_name, part_of, renamed_columns, table_in};
use crate::base::error::Result;
use crate::catalog::storage::identity::Identity;
use crate::catalog::{Transaction, View};
use crate::model::Text;

impl GrantRecord {
    /// For an object that holds the content of two: it grants only what both did.
    fn narrowed_by(mut self, other: Self) -> Self {
        if !self.is_closed() || !other.is_closed() {
            return if other.is_closed() || self.is_empty() { other } else { self };
        }
        let theirs = other.grants.unwrap_or_default();
        self.grants.iter_mut().for_each(|own| own.retain(|grant| theirs.contains(grant)));
        self.filters.retain(|name, filter| other.filters.get(name) == Some(filter));
        self.renamed_columns.extend(other.renamed_columns);
        self
    }
}

impl View {
    /// The grants for the object `target`, or a new one, that a restore fills from `source`.
    fn restored_grants(
        &self,
        identity: fn(&View, u64) -> Result<Identity>,
        source: u64,
        target: Option<u64>,
    ) -> Result<CarriedGrants> {
        let carried = self.carried_grants(&identity(self, source)?)?;
        let Some(target) = target.filter(|target| *target != source) else { return Ok(carried) };
        let other = self.carried_grants(&identity(self, target)?)?;
        Ok(CarriedGrants {
            own: carried.own.narrowed_by(other.own),
            of_tables: carried.of_tables.narrowed_by(other.of_tables),
            is_closed_by_database: carried.is_closed_by_database || other.is_closed_by_database,
        })
    }

    /// Call it before the restore writes anything.
    pub(in crate::catalog) fn restored_database_grants(
        &self,
        source: u64,
        target: Option<u64>,
    ) -> Result<CarriedGrants> {
        self.restored_grants(View::database_identity, source, target)
    }

    /// The same for a table, which gets the columns that `source` has in `past`.
    pub(in crate::catalog) fn restored_table_grants(
        &self,
        past: &View,
        source: u64,
        target: Option<u64>,
    ) -> Result<CarriedGrants> {
        let mut carried = self.restored_grants(View::table_identity, source, target)?;
        for id in [Some(source), target]
            .into_iter()
            .flatten()
            .filter(|_| !carried.own.is_empty())
            .collect::<Vec<_>>()
        {
            if let [Some(old), Some(new)] = [self.newest_version(id)?, past.newest_version(source)?] {
                renamed_columns::note(&mut carried.own.renamed_columns, old.columns(), new.columns());
            }
        }
        Ok(carried)
    }
}

/// The grants of a catalog across a restore, which may give any name to any object.
#[derive(Default)]
pub(in crate::catalog) struct GrantsInRestore {
    /// Each record that was in force, with its name and its object's id.
    before: Vec<(Text, u64, GrantRecord)>,
    /// By id, what the restored databases and tables are to have.
    pub(in crate::catalog) databases: Vec<(u64, CarriedGrants)>,
    pub(in crate::catalog) tables: Vec<(u64, CarriedGrants)>,
}

impl GrantsInRestore {
    pub(in crate::catalog) fn begin(view: &View) -> Result<Self> {
        let mut before = Vec::new();
        // As in a drop, an object without a record gets an empty one if its name has had any.
        for name in view.names_ever_granted("")?.into_keys().filter(|name| !name.starts_with('\n')) {
            if let Some(id) = view.id_for_record(&name)? {
                before.push((name.clone(), id, view.grant_record(&name)?));
            }
        }
        Ok(Self { before, databases: Vec::new(), tables: Vec::new() })
    }

    pub(in crate::catalog) fn finish(self, tx: &mut Transaction) -> Result<()> {
        let mut moved = Vec::new();
        for (name, id, record) in self.before {
            if tx.id_for_record(&name)? == Some(id) {
                continue;
            }
            RECORDS.remove(tx, &name)?;
            let part = part_of(&name);
            let object =
                if table_in(part).is_some() { tx.table_identity(id) } else { tx.database_identity(id) }?;
            if object.is_dropped {
                DROPPED.put(tx, &dropped_name(id, part), &record)?;
            } else if !record.is_empty() {
                moved.push((
                    grant_record_name(&object.database, object.table.as_deref().unwrap_or(part)),
                    record,
                ));
            }
        }
        moved.iter().try_for_each(|(name, record)| tx.put_grant_record(name, record))?;
        for (id, carried) in self.databases {
            tx.give_grants(&tx.database_identity(id)?, carried)?;
        }
        self.tables.into_iter().try_for_each(|(id, carried)| tx.give_table_grants(id, carried))
    }
}
