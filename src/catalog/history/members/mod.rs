//! Differences between two definitions, member by member, and which of them matter.

mod records;
mod schemas;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

pub(super) use self::records::of_parts;
use self::schemas::Schemas;
use super::columns::ColumnDiff;
use super::{Aspect, Detail};
use crate::model::effective::is_schema_text;
use crate::model::{Columns, Partition, StorageDescriptor, Table};

/// These say which object it is, not what it is like.
const IDENTITY: [&str; 5] = ["Name", "DatabaseName", "TableName", "CatalogId", "FunctionName"];
const NOISY_MEMBERS: [&str; 8] = [
    "CreateTime",
    "CreationTime",
    "UpdateTime",
    "LastAccessTime",
    "LastAnalyzedTime",
    "CreatedBy",
    "VersionId",
    "Status",
];
/// What crawlers, Hive, Spark and Impala write on each run.
const NOISY_PARAMETERS: [&str; 19] = [
    "CRAWL_RUN_ID",
    "CrawlerFindings",
    "UPDATED_BY_CRAWLER",
    "CrawlerSchemaDeserializerVersion",
    "CrawlerSchemaSerializerVersion",
    "averageRecordSize",
    "objectCount",
    "recordCount",
    "sizeKey",
    "COLUMN_STATS_ACCURATE",
    "STATS_GENERATED_VIA_STATS_TASK",
    "impala.lastComputeStatsTime",
    "last_modified_by",
    "last_modified_time",
    "numFiles",
    "numRows",
    "rawDataSize",
    "totalSize",
    "transient_lastDdlTime",
];
/// These change which rows a reader finds.
const BREAKING_PARAMETERS: [&str; 6] = [
    "table_type",
    "skip.header.line.count",
    "skip.footer.line.count",
    "storage.location.template",
    "spark.sql.sources.provider",
    "avro.schema.url",
];

fn is_blank(value: Option<&Value>) -> bool {
    match value {
        Some(Value::Array(items)) => items.is_empty(),
        Some(Value::Object(members)) => members.is_empty(),
        Some(Value::String(text)) => text.is_empty(),
        other => other.is_none(),
    }
}

fn detail_of(path: &[&str], values: [Option<&Value>; 2]) -> Detail {
    let texts = values
        .map(|value| value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    let (mut is_noise, mut is_breaking) = (values.into_iter().all(is_blank), false);
    let is_respelled = matches!(&texts, [Some(from), Some(to)] if from.eq_ignore_ascii_case(to));
    let (aspect, name) = match path {
        ["StorageDescriptor", "Location"] | ["LocationUri"] => {
            let [from, to] =
                texts.each_ref().map(|text| text.as_deref().unwrap_or_default().trim_end_matches('/'));
            // A database's location is only a default for new tables.
            is_breaking = path.len() == 2 && from != to && !from.is_empty();
            (Aspect::Location, &path[path.len() - 1..])
        }
        ["Parameters", name] | ["StorageDescriptor", "Parameters", name] => {
            is_noise = NOISY_PARAMETERS.contains(name) || name.starts_with("spark.sql.statistics.");
            is_noise |= ["table_type", "spark.sql.sources.provider"].contains(name) && is_respelled;
            // Beside its schema, Spark keeps the columns that it partitions, buckets and sorts by.
            let is_layout = name.starts_with("spark.sql.sources.schema.") && !is_schema_text(name);
            is_breaking = BREAKING_PARAMETERS.contains(name) || name.starts_with("projection.") || is_layout;
            (Aspect::Parameter, if path.len() == 2 { &path[1..] } else { path })
        }
        ["StorageDescriptor", member @ ..] if !member.is_empty() => {
            match member {
                // Glue writes both 0 and -1 for no buckets.
                ["NumberOfBuckets"]
                    if values.iter().all(|value| value.and_then(Value::as_i64) <= Some(0)) =>
                {
                    is_noise = true;
                }
                ["SerdeInfo", "Parameters", "paths"] => is_noise = true,
                ["InputFormat" | "NumberOfBuckets" | "BucketColumns"]
                | ["SchemaReference", ..]
                | ["SerdeInfo", "SerializationLibrary"]
                | ["SerdeInfo", "Parameters", _] => is_breaking = true,
                _ => {}
            }
            (Aspect::Format, member)
        }
        ["Tags", _] => {
            is_noise = false;
            (Aspect::Tag, &path[1..])
        }
        _ => {
            is_noise |= path.first().is_some_and(|member| NOISY_MEMBERS.contains(member));
            is_breaking = match path {
                ["TableType"] => texts.iter().flatten().any(|kind| kind == "VIRTUAL_VIEW"),
                _ => matches!(path, ["TargetTable" | "TargetDatabase", ..]),
            };
            (Aspect::Other, path)
        }
    };
    Detail { is_noise, is_breaking: is_breaking && !is_noise, ..Detail::new(aspect, &name.join("."), texts) }
}

fn is_identity(path: &[&str]) -> bool {
    matches!(path, [member] if IDENTITY.contains(member))
}

/// Whether a difference in the member at this path says nothing about the object.
pub(super) fn is_noise(path: &[&str], values: [Option<&Value>; 2]) -> bool {
    is_identity(path) || detail_of(path, values).is_noise
}

fn walk<'v>(path: &mut Vec<&'v str>, values: [Option<&'v Value>; 2], details: &mut Vec<Detail>) {
    if values[0] == values[1] || is_identity(path) {
        return;
    }
    let names: BTreeSet<&String> = values
        .iter()
        .flatten()
        .filter_map(|value| value.as_object())
        .flat_map(|members| members.keys())
        .collect();
    if names.is_empty() || values.iter().flatten().any(|value| !value.is_object()) {
        return details.push(detail_of(path, values));
    }
    for name in names {
        path.push(name);
        walk(path, values.map(|value| value?.get(name)), details);
        path.pop();
    }
}

/// Compares any two objects by their JSON.
pub(super) fn compare<T: Serialize>(sides: [&T; 2], details: &mut Vec<Detail>) {
    let values = sides.map(|side| serde_json::to_value(side).ok());
    walk(&mut Vec::new(), values.each_ref().map(Option::as_ref), details);
}

/// Parquet, JSON, Avro and the open table formats are read by column name. The rest, or one that is
/// not known, by position.
fn is_positional(descriptor: Option<&StorageDescriptor>, marks: [Option<&str>; 2]) -> bool {
    let serde = descriptor
        .and_then(|descriptor| descriptor.format.serde_info.as_ref()?.serialization_library.as_deref());
    let mut hints = [serde, marks[0], marks[1]].into_iter().flatten().map(str::to_ascii_lowercase);
    !hints.any(|hint| {
        ["parquet", "json", "avro", "iceberg", "delta", "hudi"].iter().any(|format| hint.contains(format))
    })
}

/// Compares lists of columns, and empties them so that comparing their owners does not again.
fn compare_columns(lists: [Option<&mut Columns>; 2], mut diff: ColumnDiff<'_>) {
    let [old, new] = lists.map(|list| list.map(std::mem::take).unwrap_or_default());
    diff.columns(&old, &new);
}

fn compare_descriptors(sides: [&mut Option<StorageDescriptor>; 2], details: &mut Vec<Detail>) {
    let is_positional = is_positional(sides[1].as_ref(), [None; 2]);
    let lists = sides.map(|side| side.as_mut()?.columns.as_mut());
    compare_columns(lists, ColumnDiff { aspect: Aspect::Column, is_positional, details });
}

/// A list that was emptied, against one that is absent, says nothing new.
fn drop_emptied(details: &mut Vec<Detail>) {
    for (aspect, name) in [(Aspect::Column, "Columns"), (Aspect::PartitionKey, "PartitionKeys")] {
        if details.iter().any(|detail| detail.aspect == aspect) {
            details.retain(|detail| detail.aspect == aspect || !(detail.is_noise && detail.name == name));
        }
    }
}

pub(super) fn of_tables([mut old, mut new]: [Table; 2]) -> Vec<Detail> {
    let mut details = Vec::new();
    let (schemas, marks) = (Schemas::of([&old, &new]), [new.parameter("table_type"), new.spark_provider()]);
    // A view from DDL has no columns, so nothing says that its new text still gives the old ones.
    let has_unknown_columns = new.view_original_text.is_some()
        && new.columns().iter().all(|column| column.data_type.as_deref().is_none_or(str::is_empty));
    schemas.compare_columns(
        [&old, &new],
        is_positional(new.storage_descriptor.as_ref(), marks),
        &mut details,
    );
    for descriptor in [&mut old, &mut new].into_iter().filter_map(|table| table.storage_descriptor.as_mut()) {
        descriptor.columns.iter_mut().for_each(|columns| *columns = Columns::default());
    }
    let keys = ColumnDiff { aspect: Aspect::PartitionKey, is_positional: true, details: &mut details };
    compare_columns([old.partition_keys.as_mut(), new.partition_keys.as_mut()], keys);
    compare([&old, &new], &mut details);
    schemas.judge_parameters(&mut details);
    for detail in details.iter_mut().filter(|detail| has_unknown_columns && detail.name == "ViewOriginalText")
    {
        detail.is_breaking = detail.from.is_some();
    }
    if new.rewinds_pointer_of(&old) {
        let is_pointer =
            |detail: &&mut Detail| detail.aspect == Aspect::Parameter && detail.name == "metadata_location";
        details.iter_mut().filter(is_pointer).for_each(|detail| detail.is_breaking = true);
    }
    drop_emptied(&mut details);
    details
}

pub(super) fn of_partitions([mut old, mut new]: [Partition; 2]) -> Vec<Detail> {
    let mut details = Vec::new();
    let unnamed = |partition: &mut Partition| {
        (partition.database_name, partition.table_name, partition.catalog_id) = (None, None, None)
    };
    [&mut old, &mut new].into_iter().for_each(unnamed);
    if old != new {
        compare_descriptors([&mut old.storage_descriptor, &mut new.storage_descriptor], &mut details);
        compare([&old, &new], &mut details);
        drop_emptied(&mut details);
    }
    details
}
