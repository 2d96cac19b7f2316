//! A table's effective columns: those that its readers see, wherever the table keeps them.
//!
//! Spark, Delta, Hudi and Avro tables have a schema in a parameter, and Glue's own list may be a
//! placeholder, empty or out of date. Where both are real, Spark reads one and Athena the other. So
//! a column of either counts, and audits and diffs watch both.

pub(crate) mod avro;
pub(crate) mod spark;

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::name::folded;
use super::{Column, Parameters, Table};
use crate::base::error::{Error, Result};

/// A schema that a table keeps in a parameter.
pub(crate) struct EmbeddedSchema {
    pub(crate) parameter: &'static str,
    /// Spark's include the partition keys.
    pub(crate) columns: Vec<Column>,
    /// The positions of the columns that every data file must have: Avro's fields without a default.
    pub(crate) required: Vec<usize>,
}

/// Whether a parameter holds the text of a schema, or a part of it.
pub(crate) fn is_schema_text(parameter: &str) -> bool {
    parameter == avro::LITERAL || spark::is_schema_text(parameter)
}

fn unreadable(parameter: &str, why: &str) -> Error {
    Error::invalid(format!("{parameter} cannot be read: {}", String::from_iter(why.chars().take(300))))
}

impl Table {
    /// The data columns that readers see, without the partition keys.
    ///
    /// If the table keeps its schema in `spark.sql.sources.schema`, whole or in parts, or in
    /// `avro.schema.literal`, they are that schema's columns, followed by any that only
    /// [`columns`](Table::columns) has. Spark's placeholder `col array<string>` is left out, and so
    /// are the columns that Iceberg has dropped. If the schema [cannot be read](Table::check_schema),
    /// they are only those of `columns`.
    ///
    /// ```
    /// use gluestore::model::{Column, Table};
    ///
    /// let schema = r#"{"type": "struct", "fields": [{"name": "id", "type": "long"}]}"#;
    /// let orders = Table::new("orders").parameters([("spark.sql.sources.schema", schema)]);
    /// assert_eq!(*orders.effective_columns(), [Column::new("id", "bigint")]);
    /// ```
    pub fn effective_columns(&self) -> Cow<'_, [Column]> {
        self.columns_with(self.embedded_schema().ok().flatten().as_ref())
    }

    /// Fails if the table keeps its schema in a parameter, and that is cut short or malformed.
    pub fn check_schema(&self) -> Result<()> {
        self.embedded_schema().map(drop)
    }

    /// The effective columns, for a caller that has read the table's schema already.
    pub(crate) fn columns_with(&self, schema: Option<&EmbeddedSchema>) -> Cow<'_, [Column]> {
        let listed = self.listed_columns();
        let Some(schema) = schema else { return listed };
        let is_data = |column: &&Column| !self.keys().iter().any(|key| key.is_called(&column.name));
        let mut columns = Vec::from_iter(schema.columns.iter().filter(is_data).cloned());
        if !listed.is_empty() {
            let by_name = HashMap::from_iter(listed.iter().map(|column| (folded(&column.name), column)));
            for column in &mut columns {
                if let Some(own) = by_name.get(&folded(&column.name)) {
                    // People edit comments in Glue's list, so those are the newer ones.
                    column.comment =
                        own.comment.clone().filter(|text| !text.is_empty()).or(column.comment.take());
                    column.parameters.clone_from(&own.parameters);
                }
            }
            let names = HashSet::from_iter(schema.columns.iter().map(|column| folded(&column.name)));
            let is_taken = |column: &&Column| names.contains(&folded(&column.name)) && is_data(column);
            columns.extend(listed.iter().filter(|column| !is_taken(column)).cloned());
        }
        columns.into()
    }

    /// Glue's own list, without a placeholder or dropped columns.
    pub(crate) fn listed_columns(&self) -> Cow<'_, [Column]> {
        match self.columns() {
            _ if self.has_placeholder() => Cow::Borrowed(&[]),
            columns if columns.iter().all(Column::is_current) => columns.into(),
            columns => columns.iter().filter(|column| column.is_current()).cloned().collect(),
        }
    }

    fn lists_columns(&self) -> bool {
        self.columns().iter().any(Column::is_current) && !self.has_placeholder()
    }

    /// Whether Glue's list is what Spark stores when Hive could not read the table.
    pub(crate) fn has_placeholder(&self) -> bool {
        matches!(self.columns(), [only] if only.name == "col" && only.data_type.as_deref() == Some("array<string>"))
            && (self.spark_provider().is_some() || self.settings().any(spark::has_schema))
    }

    /// Whether only files outside the catalog, such as a Delta log, say what its columns are.
    pub(crate) fn has_external_schema(&self) -> bool {
        let is_elsewhere = || self.spark_provider().or(self.setting("avro.schema.url")).is_some();
        !self.lists_columns() && (self.refers_to_schema() || is_elsewhere())
    }

    /// Whether it takes its columns from a schema in a registry.
    pub(crate) fn refers_to_schema(&self) -> bool {
        self.storage_descriptor
            .as_ref()
            .is_some_and(|descriptor| descriptor.format.schema_reference.is_some())
    }

    /// The data source that Spark reads it with, unless that is Hive.
    pub(crate) fn spark_provider(&self) -> Option<&str> {
        self.setting("spark.sql.sources.provider").filter(|name| !name.eq_ignore_ascii_case("hive"))
    }

    /// The maps that engines keep schemas in. As in Hive, the table's own overrides the serde's.
    fn settings(&self) -> impl Iterator<Item = &Parameters> {
        let descriptor = self.storage_descriptor.as_ref();
        let serde =
            descriptor.and_then(|descriptor| descriptor.format.serde_info.as_ref()?.parameters.as_ref());
        [self.parameters.as_ref(), serde, descriptor.and_then(|descriptor| descriptor.parameters.as_ref())]
            .into_iter()
            .flatten()
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings().find_map(|map| map.get(name))
    }

    /// The schema in its parameters, if it has one that an engine goes by.
    pub(crate) fn embedded_schema(&self) -> Result<Option<EmbeddedSchema>> {
        // Hive takes the word `none` for no schema.
        let literal = self.setting(avro::LITERAL).filter(|text| !["", "none"].contains(&text.trim()));
        let spark = self.settings().find(|map| spark::has_schema(map));
        // What an Iceberg table has there is left over from before its migration.
        if (literal.is_none() && spark.is_none()) || self.is_iceberg() {
            return Ok(None);
        }
        let (is_data_source, is_listed) = (self.spark_provider().is_some(), self.lists_columns());
        let [_, serde] = self.format_classes();
        let literal = literal.filter(|_| !is_listed || serde.is_empty() || serde.contains("avro"));
        match (spark, literal) {
            (Some(map), _) if is_data_source => spark::read(map),
            (_, Some(text)) => avro::read(text).map(Some),
            // Spark drops its copy of a Hive table's schema as soon as Glue's list differs from it.
            (Some(map), None) if !is_listed => spark::read(map),
            _ => Ok(None),
        }
    }
}
