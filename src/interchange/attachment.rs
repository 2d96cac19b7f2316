//! The small things that hang on a database or a table, each with its owner's names, as a dump lists them.

use serde::Serialize;

use crate::model::{ColumnStatistics, Parameters, PartitionIndex, Text};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Tags<'a> {
    pub(super) database_name: &'a str,
    pub(super) tags: Parameters,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Index<'a> {
    pub(super) database_name: &'a str,
    pub(super) table_name: &'a str,
    #[serde(flatten)]
    pub(super) index: PartitionIndex,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Statistics<'a> {
    pub(super) database_name: &'a str,
    pub(super) table_name: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) partition_values: Vec<Text>,
    #[serde(flatten)]
    pub(super) statistics: ColumnStatistics,
}
