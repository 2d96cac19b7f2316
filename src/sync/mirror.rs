//! Making a catalog equal to one that was fetched.

use super::Fetched;
use crate::catalog::{StatisticsOf, Transaction, View};
use crate::error::{Error, IfPresent, ObjectKind, Quoted, Result};
use crate::history::{Aspect, Change, Diff, Edit};
use crate::interchange::ImportReport;
use crate::model::Text;

impl Fetched {
    /// Whether it is known what the live catalog has of this kind in a database.
    pub(super) fn has_read(&self, operation: &'static str, database: &Text) -> bool {
        !self.unread.contains(&(operation, database.clone()))
    }

    /// The changes between two views in the databases that were asked for, noise aside.
    pub(super) fn differences(&self, from: &View, to: &View) -> Result<Vec<Change>> {
        let diff = self.options.database.iter().fold(Diff::new(from, to), |diff, name| diff.database(name));
        let mut changes = diff.to_vec()?;
        changes.retain_mut(|change| {
            let database = change.database_name.clone();
            change
                .details
                .retain(|detail| detail.aspect != Aspect::Tag || self.has_read("GetTags", &database));
            match change.object {
                ObjectKind::Function => self.has_read("GetUserDefinedFunctions", &database),
                ObjectKind::PartitionIndex => self.has_read("GetPartitionIndexes", &database),
                _ => change.edit != Edit::Changed || !change.details.is_empty(),
            }
        });
        Ok(changes)
    }

    /// Deletes what the live catalog no longer has. It goes first, as an old index could forbid new keys.
    fn delete(&self, tx: &mut Transaction, change: &Change, report: &mut ImportReport) -> Result<()> {
        let (database, table) = (&change.database_name, change.table_name.as_deref().unwrap_or_default());
        let name = change.name.as_deref().unwrap_or_default();
        let (counts, deleted) = match (change.object, change.edit) {
            (ObjectKind::Database, Edit::Changed) => {
                let gone = change
                    .details
                    .iter()
                    .filter(|detail| detail.aspect == Aspect::Tag && detail.edit == Edit::Removed);
                return tx.untag_database(database, &Vec::from_iter(gone.map(|detail| &detail.name)));
            }
            (ObjectKind::PartitionIndex, Edit::Changed) => {
                return tx.delete_partition_index(database, table, name);
            }
            (ObjectKind::Database, Edit::Removed) => (&mut report.databases, tx.delete_database(database)),
            (ObjectKind::Table, Edit::Removed) => {
                report.deleted_tables.push(format!("{database}.{table}"));
                report.partitions.deleted += change.partition_count.unwrap_or(0);
                (&mut report.tables, tx.delete_table(database, table))
            }
            (ObjectKind::Partition, Edit::Removed) => {
                (&mut report.partitions, tx.delete_partition(database, table, &change.values))
            }
            (ObjectKind::Function, Edit::Removed) => {
                (&mut report.functions, tx.delete_function(database, name))
            }
            (ObjectKind::PartitionIndex, Edit::Removed) => {
                (&mut report.partition_indexes, tx.delete_partition_index(database, table, name))
            }
            _ => return Ok(()),
        };
        counts.deleted += 1;
        // A table has gone with its database.
        deleted.if_present().map(drop)
    }

    fn delete_statistics(&self, tx: &mut Transaction, database: &Text) -> Result<u64> {
        let mut deleted = 0;
        for table in self.view.table_names(database)? {
            let table = table?;
            if tx.documents_fingerprint(database, &table)?
                == self.view.documents_fingerprint(database, &table)?
            {
                continue;
            }
            let names_in = |view: &View| {
                let all = view
                    .all_column_statistics(database, &table)?
                    .map(|entry| entry.map(|(values, found)| (values, found.column_name)));
                all.collect::<Result<std::collections::BTreeSet<_>>>()
            };
            for (values, column) in names_in(tx)?.difference(&names_in(&self.view)?) {
                if self.has_read(
                    if values.is_empty() {
                        "GetColumnStatisticsForTable"
                    } else {
                        "GetColumnStatisticsForPartition"
                    },
                    database,
                ) {
                    tx.delete_column_statistics(&StatisticsOf::either(database, &table, values), column)?;
                    deleted += 1;
                }
            }
        }
        Ok(deleted)
    }

    /// Adds, updates and deletes until the transaction's catalog has what the live one had. Objects keep
    /// their times and version ids, as in an import.
    pub fn mirror(&self, tx: &mut Transaction) -> Result<ImportReport> {
        if let Some(name) = self.options.database.as_ref().filter(|name| self.view.table_count(name).is_err())
        {
            return Err(Error::not_found(
                ObjectKind::Database,
                format!("the live catalog has no database {}", Quoted(name)),
            ));
        }
        tx.atomically(|tx| {
            let mut gone = ImportReport::default();
            self.differences(tx, &self.view)?
                .iter()
                .try_for_each(|change| self.delete(tx, change, &mut gone))?;
            let mut report = self.import.apply_in(tx)?;
            for database in self.view.databases().filter(|_| self.options.statistics) {
                report.column_statistics.deleted += self.delete_statistics(tx, &database?.name)?;
            }
            report.databases.deleted = gone.databases.deleted;
            report.tables.deleted = gone.tables.deleted;
            report.partitions.deleted = gone.partitions.deleted;
            report.functions.deleted = gone.functions.deleted;
            report.partition_indexes.deleted = gone.partition_indexes.deleted;
            Ok(ImportReport { deleted_tables: gone.deleted_tables, ..report })
        })
    }
}
