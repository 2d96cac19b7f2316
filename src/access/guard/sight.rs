//! Hiding the columns that a caller may not select.

use super::Guard;
use super::lake::insufficient;
use crate::access::Permission;
use crate::access::table_access::is_within;
use crate::error::Result;
use crate::model::{HiveType, Parameters, Partition, StorageDescriptor, Table, Text};

/// Parameters in which engines repeat the schema, or point to a file that does.
const SCHEMA_PARAMETERS: [&str; 11] = [
    "spark.sql.sources.schema",
    "spark.sql.statistics.colStats",
    "avro.schema",
    "columns",
    "paths",
    "mapping.",
    "COLUMN_STATS_ACCURATE",
    "schema.name-mapping",
    "current-schema",
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-enabled.column.",
];

/// The paths that a caller may see of a table, as it is today. What an old version has besides is hidden too.
pub(crate) struct Sight(Vec<Text>);

impl Sight {
    fn hide_parameters(parameters: &mut Option<Parameters>) {
        let is_shown =
            |(name, _): &(&str, &str)| !SCHEMA_PARAMETERS.iter().any(|start| name.starts_with(start));
        *parameters = parameters.as_ref().map(|all| all.iter().filter(is_shown).collect());
    }

    pub(crate) fn partition(&self, mut partition: Partition) -> Partition {
        partition.storage_descriptor.iter_mut().for_each(|descriptor| self.hide_in(descriptor));
        Self::hide_parameters(&mut partition.parameters);
        partition
    }

    pub(crate) fn has_whole(&self, path: &str) -> bool {
        self.0.iter().any(|own| is_within(path, own))
    }

    /// What is left of a type. `None` if nothing is.
    fn pruned(&self, path: &str, of: HiveType) -> Option<HiveType> {
        match of {
            _ if self.has_whole(path) => Some(of),
            HiveType::Struct(fields) => {
                let kept = Vec::from_iter(fields.into_iter().filter_map(|(name, of)| {
                    Some((name.clone(), self.pruned(&format!("{path}.{name}"), of)?))
                }));
                (!kept.is_empty()).then_some(HiveType::Struct(kept))
            }
            _ => None,
        }
    }

    fn hide_skew(&self, descriptor: &mut StorageDescriptor) {
        descriptor
            .format
            .skewed_info
            .take_if(|skew| !skew.skewed_column_names.iter().flatten().all(|name| self.has_whole(name)));
    }

    fn hide_in(&self, descriptor: &mut StorageDescriptor) {
        self.hide_skew(descriptor);
        descriptor.columns.iter_mut().for_each(|columns| {
            columns.retain_mut(|column| {
                self.has_whole(&column.name)
                    || self
                        .pruned(&column.name, column.hive_type())
                        .map(|of| column.data_type = Some(of.to_string().into()))
                        .is_some()
            });
        });
        let format = &mut *descriptor.format;
        format.bucket_columns.iter_mut().for_each(|names| names.retain(|name| self.has_whole(name)));
        format
            .sort_columns
            .iter_mut()
            .for_each(|sorted| sorted.retain(|sorted| self.has_whole(&sorted.column)));

        format.schema_reference = None;
        format.serde_info.iter_mut().for_each(|serde| Self::hide_parameters(&mut serde.parameters));
        Self::hide_parameters(&mut descriptor.parameters);
    }

    fn hide(&self, mut table: Table) -> Table {
        table.storage_descriptor.iter_mut().for_each(|descriptor| self.hide_in(descriptor));
        Self::hide_parameters(&mut table.parameters);
        // A view's text names its columns.
        Table {
            view_original_text: None,
            view_expanded_text: None,
            view_definition: None,
            status: None,
            ..table
        }
    }
}

impl Guard {
    /// `None` if the caller sees all of the table. One who may alter it must, or an update would drop the rest.
    pub(crate) fn sight(&self, database: &str, name: &str, read: Option<&Table>) -> Result<Option<Sight>> {
        match self.access(database, name, read)? {
            Some(access) if !access.allows(Permission::Describe) => {
                Err(insufficient(Permission::Describe, name))
            }
            access => Ok(access
                .filter(|access| access.is_limited && !access.allows(Permission::Alter))
                .map(|access| Sight(access.columns))),
        }
    }

    /// The columns of which the caller may read every value, unless those are all. Statistics and skew show values.
    pub(crate) fn sight_of_values(
        &self,
        database: &str,
        name: &str,
        read: Option<&Table>,
    ) -> Result<Option<Sight>> {
        let access = self.access(database, name, read)?.filter(|access| !access.allows(Permission::Alter));
        Ok(access.filter(|access| access.is_limited || !access.allows(Permission::Select)).map(
            |mut access| {
                access.columns.retain(|path| {
                    !access.cell_filters.iter().any(|(own, rows)| own == path && rows != "TRUE")
                });
                Sight(access.columns)
            },
        ))
    }

    /// A table as the caller may see it.
    pub(crate) fn shown(&self, mut table: Table) -> Result<Table> {
        let (database, name) = (table.database_name.clone().unwrap_or_default(), table.name.clone());
        let is_skewed = table
            .storage_descriptor
            .as_ref()
            .is_some_and(|descriptor| descriptor.format.skewed_info.is_some());
        if is_skewed && let Some(values) = self.sight_of_values(&database, &name, Some(&table))? {
            table.storage_descriptor.iter_mut().for_each(|descriptor| values.hide_skew(descriptor));
        }
        Ok(match self.sight(&database, &name, Some(&table))? {
            Some(sight) => sight.hide(table),
            None => table,
        })
    }
}
