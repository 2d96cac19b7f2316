//! Spark's schemas: the JSON of a `StructType`, in one parameter or cut into several.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{EmbeddedSchema, unreadable};
use crate::base::error::{Quoted, Result};
use crate::model::hive_type::MAX_DEPTH;
use crate::model::{Column, HiveType, Parameters, StorageFormat, Table, Text};

const WHOLE: &str = "spark.sql.sources.schema";
const PART_COUNT: &str = "spark.sql.sources.schema.numParts";
const FIRST_PART: &str = "spark.sql.sources.schema.part.0";
const PART: &str = "spark.sql.sources.schema.part.";
const PARTITION_COLUMN: &str = "spark.sql.sources.schema.partCol.";

/// Any type that is written as an object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Complex<'a> {
    #[serde(rename = "type")]
    kind: Text,
    #[serde(borrow)]
    fields: Option<Vec<Field<'a>>>,
    element_type: Option<&'a RawValue>,
    key_type: Option<&'a RawValue>,
    value_type: Option<&'a RawValue>,
    sql_type: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Field<'a> {
    name: Text,
    #[serde(borrow, rename = "type")]
    data_type: &'a RawValue,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    comment: Option<Text>,
    /// Spark writes `string` for `char` and `varchar`, and the declared type here.
    #[serde(rename = "__CHAR_VARCHAR_TYPE_STRING")]
    declared: Option<Text>,
    #[serde(rename = "HIVE_TYPE_STRING")]
    declared_before_spark_3: Option<Text>,
}

pub(super) fn is_schema_text(parameter: &str) -> bool {
    parameter == WHOLE || parameter == PART_COUNT || parameter.starts_with(PART)
}

pub(super) fn has_schema(map: &Parameters) -> bool {
    [WHOLE, PART_COUNT, FIRST_PART].iter().any(|name| map.get(name).is_some())
}

fn joined(map: &Parameters) -> Result<Cow<'_, str>, String> {
    if let Some(whole) = map.get(WHOLE) {
        return Ok(whole.into());
    }
    let count = match map.get(PART_COUNT) {
        Some(count) => count.trim().parse().map_err(|_| format!("numParts is {}", Quoted(count)))?,
        None => map.iter().filter(|(name, _)| name.starts_with(PART)).count(),
    };
    let part =
        |number| map.get(&format!("{PART}{number}")).ok_or_else(|| format!("part.{number} is missing"));
    (0..count).map(part).collect()
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|fault| fault.to_string())
}

fn field_type(field: &Field<'_>, depth: usize) -> Result<HiveType, String> {
    let written = hive_type(Some(field.data_type), depth)?;
    let declared = field.metadata.as_ref().filter(|_| written == HiveType::String);
    let declared = declared.and_then(|all| all.declared.as_ref().or(all.declared_before_spark_3.as_ref()));
    let declared = declared.map(|text| HiveType::parse(text));
    Ok(declared.filter(|of| matches!(of, HiveType::Char(_) | HiveType::Varchar(_))).unwrap_or(written))
}

fn hive_type(json: Option<&RawValue>, depth: usize) -> Result<HiveType, String> {
    let json = json.ok_or("a nested type does not say what it holds")?.get();
    if depth > MAX_DEPTH {
        return Err(format!("its types are nested more than {MAX_DEPTH} deep"));
    }
    if json.starts_with('"') {
        return Ok(match parsed::<Text>(json)?.as_str() {
            "byte" => HiveType::TinyInt,
            "short" => HiveType::SmallInt,
            "null" => HiveType::Void,
            name => HiveType::parse(name),
        });
    }
    let (complex, inner) = (parsed::<Complex<'_>>(json)?, |json| hive_type(json, depth + 1));
    match (complex.kind.as_str(), &complex.fields) {
        ("array", _) => Ok(HiveType::Array(inner(complex.element_type)?.into())),
        ("map", _) => Ok(HiveType::Map([inner(complex.key_type)?, inner(complex.value_type)?].into())),
        ("udt", _) => inner(complex.sql_type),
        ("struct", Some(fields)) => {
            let fields =
                fields.iter().map(|field| Ok((field.name.to_string(), field_type(field, depth + 1)?)));
            fields.collect::<Result<_, String>>().map(HiveType::Struct)
        }
        (kind, _) => Err(format!("{} is no complete type of Spark's", Quoted(kind))),
    }
}

fn columns(map: &Parameters) -> Result<Vec<Column>, String> {
    let text = joined(map)?;
    let root = parsed::<Complex<'_>>(&text)?;
    let fields = root.fields.filter(|_| root.kind == "struct").ok_or("it is not a struct with fields")?;
    let keys = map.iter().filter(|(name, _)| name.starts_with(PARTITION_COLUMN) && !fields.is_empty());
    let column = |field: &Field<'_>| {
        let comment = field.metadata.as_ref().and_then(|metadata| metadata.comment.clone());
        Ok(Column { comment, ..Column::new(&field.name, field_type(field, 1)?.to_string()) })
    };
    let columns = fields.iter().map(column).collect::<Result<Vec<_>, String>>()?;
    for (_, key) in keys {
        if !columns.iter().any(|column| column.is_called(key)) {
            return Err(format!("it lacks the partition column {}", Quoted(key)));
        }
    }
    Ok(columns)
}

/// `None` for a struct without fields, which Delta writes when the schema is only in its log.
pub(crate) fn read(map: &Parameters) -> Result<Option<EmbeddedSchema>> {
    let columns = columns(map).map_err(|why| unreadable(WHOLE, &why))?;
    Ok((!columns.is_empty()).then(|| EmbeddedSchema { parameter: WHOLE, columns, required: Vec::new() }))
}

fn type_json(of: &HiveType) -> Value {
    match of {
        HiveType::TinyInt => "byte".into(),
        HiveType::SmallInt => "short".into(),
        HiveType::Int => "integer".into(),
        HiveType::BigInt => "long".into(),
        HiveType::Char(_) | HiveType::Varchar(_) => "string".into(),
        HiveType::Array(element) => {
            json!({"type": "array", "elementType": type_json(element), "containsNull": true})
        }
        HiveType::Map(pair) => {
            json!({"type": "map", "keyType": type_json(&pair[0]), "valueType": type_json(&pair[1]), "valueContainsNull": true})
        }
        HiveType::Struct(fields) => {
            json!({"type": "struct", "fields": Value::from_iter(fields.iter().map(|(name, of)| field_json(name, of)))})
        }
        other => other.to_string().into(),
    }
}

fn field_json(name: &str, of: &HiveType) -> Value {
    let mut field = json!({"name": name, "type": type_json(of), "nullable": true, "metadata": {}});
    if matches!(of, HiveType::Char(_) | HiveType::Varchar(_)) {
        field["metadata"]["__CHAR_VARCHAR_TYPE_STRING"] = of.to_string().into();
    }
    field
}

fn column_json(column: &Column) -> Value {
    let mut field = field_json(&column.name, &column.hive_type());
    column.comment.iter().for_each(|comment| field["metadata"]["comment"] = comment.as_str().into());
    field
}

fn set_list<'n>(map: &mut Parameters, [count, each]: [&str; 2], names: impl Iterator<Item = &'n Text>) {
    for (position, name) in names.enumerate() {
        map.insert(format!("{WHOLE}.{each}.{position}"), name);
        map.insert(format!("{WHOLE}.{count}"), (position + 1).to_string());
    }
}

/// Adds the parameters by which Spark knows a data source's table.
pub(crate) fn describe(
    map: &mut Parameters,
    provider: &str,
    (columns, keys): (&[Column], &[Column]),
    required: &[Text],
    format: &StorageFormat,
) {
    map.insert("spark.sql.sources.provider", provider);
    let field = |column: &Column| {
        let mut field = column_json(column);
        field["nullable"] = (!required.contains(&column.name)).into();
        field
    };
    let fields = Value::from_iter(columns.iter().chain(keys).map(field));
    map.insert(WHOLE, json!({"type": "struct", "fields": fields}).to_string());
    set_list(map, ["numPartCols", "partCol"], keys.iter().map(|key| &key.name));
    set_list(map, ["numBucketCols", "bucketCol"], format.bucket_columns.iter().flatten());
    set_list(
        map,
        ["numSortCols", "sortCol"],
        format.sort_columns.iter().flatten().map(|sorted| &sorted.column),
    );
    format
        .number_of_buckets
        .iter()
        .for_each(|count| _ = map.insert(format!("{WHOLE}.numBuckets"), count.to_string()));
    if !keys.is_empty() {
        map.insert("spark.sql.partitionProvider", "catalog");
    }
}

/// Makes the same changes to Spark's schema as were made to Glue's columns since `old`, or Spark would not see them.
pub(crate) fn follow_columns(table: &mut Table, old: &Table) {
    let schema = old.parameters.as_ref().filter(|map| has_schema(map) && !old.has_placeholder());
    let Some(Value::Array(mut fields)) =
        schema.and_then(|map| Some(parsed::<Value>(&joined(map).ok()?).ok()?.get_mut("fields")?.take()))
    else {
        return;
    };
    if fields.is_empty() {
        return;
    }
    let before = |name: &str| old.columns().iter().chain(old.keys()).find(|column| column.is_called(name));
    let mut field = |column: &Column| {
        let at =
            fields.iter().position(|field| field["name"].as_str().is_some_and(|name| column.is_called(name)));
        let (kept, mut new) = (at.map(|at| fields.remove(at)), column_json(column));
        match (kept, before(&column.name)) {
            (Some(kept), Some(before)) if before == column => kept,
            (Some(kept), _) => {
                ["name", "nullable"].into_iter().for_each(|member| new[member] = kept[member].clone());
                new
            }
            (None, _) => new,
        }
    };
    let [columns, keys] =
        [table.columns(), table.keys()].map(|list| Vec::from_iter(list.iter().map(&mut field)));
    // What only Spark's schema had stays.
    fields.retain(|field| field["name"].as_str().and_then(before).is_none());
    let key_names = Vec::from_iter(keys.iter().filter_map(|key| key["name"].as_str().map(Text::from)));
    let map = table.parameters.get_or_insert_default();
    *map = map.iter().filter(|(name, _)| !is_schema_text(name)).collect();
    map.insert(WHOLE, json!({"type": "struct", "fields": ([columns, fields, keys].concat())}).to_string());
    set_list(map, ["numPartCols", "partCol"], key_names.iter());
}
