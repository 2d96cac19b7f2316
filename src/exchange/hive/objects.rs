//! Databases, tables, partitions and functions as Hive has them.
//!
//! They become what AWS's client for Hive would store in Glue. What Glue has no member for goes in the member [`HIVE_MEMBER`].

use serde_json::json;
use thrift::protocol::TType;

use super::value::{Value, fields};
use super::wire::encoded;
use crate::base::error::Result;
use crate::model::name::folded;
use crate::model::{
    Column, Columns, Database, Extra, Function, HIVE_MEMBER, MANAGED, Parameters, Partition, ResourceUri,
    SerdeInfo, Shared, SkewedInfo, SortColumn, StorageDescriptor, StorageFormat, Table, Text, Timestamp,
};

pub(crate) const CATALOG: &str = "hive";
pub(crate) const EXTERNAL: &str = "EXTERNAL_TABLE";
const VIEW: &str = "VIRTUAL_VIEW";
/// Hive numbers these from 1.
const OWNER_TYPES: [&str; 3] = ["USER", "ROLE", "GROUP"];
const RESOURCE_TYPES: [&str; 3] = ["JAR", "FILE", "ARCHIVE"];

fn name_in(names: [&str; 3], number: &Value) -> Option<Text> {
    Some(Text::from(*names.get(usize::try_from(number.integer()?).ok()?.checked_sub(1)?)?))
}

fn number_in(names: [&str; 3], name: Option<&str>) -> Option<i32> {
    (1..).zip(names).find(|(_, own)| Some(*own) == name).map(|(number, _)| number)
}

pub(crate) fn seconds(time: Option<Timestamp>) -> i32 {
    time.map_or(0, |time| time.as_seconds().clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}

fn time(seconds: &Value) -> Option<Timestamp> {
    seconds.integer().map(Timestamp::from_seconds)
}

fn map(parameters: &Option<Parameters>) -> Value {
    parameters.as_ref().unwrap_or(&Parameters::new()).into()
}

fn lower(name: &str) -> Text {
    folded(name).as_ref().into()
}

fn hive_extra(mut members: serde_json::Value) -> Extra {
    let mut extra = Extra::default();
    if let Some(all) = members.as_object_mut() {
        all.retain(|_, member| !member.is_null());
        if !all.is_empty() {
            extra.insert(HIVE_MEMBER, members);
        }
    }
    extra
}

fn hive_member<'e>(extra: &'e Extra, name: &str) -> Option<&'e serde_json::Value> {
    extra.get(HIVE_MEMBER)?.get(name)
}

fn hive_text<'e>(extra: &'e Extra, name: &str) -> Option<&'e str> {
    hive_member(extra, name)?.as_str()
}

pub(crate) fn write_database(database: &Database) -> Value {
    fields! {
        1 => &database.name,
        2 => database.description.as_ref(),
        3 => database.location_uri.as_ref(),
        4 => map(&database.parameters),
        6 => hive_text(&database.extra, "OwnerName"),
        // Trino fails on an owner that has no type.
        7 => number_in(OWNER_TYPES, hive_text(&database.extra, "OwnerType")).or(hive_text(&database.extra, "OwnerName").map(|_| 1)),
        8 => CATALOG,
        9 => seconds(database.create_time),
        10 => hive_text(&database.extra, "ManagedLocationUri"),
    }
}

pub(crate) fn read_database(value: &Value) -> Database {
    Database {
        name: lower(value.field(1).as_str()),
        description: value.field(2).text(),
        location_uri: value.field(3).text().filter(|location| !location.is_empty()),
        parameters: Some(value.field(4).to_parameters()),
        create_time: time(value.field(9)),
        extra: hive_extra(json!({
            "OwnerName": value.field(6).text(),
            "OwnerType": name_in(OWNER_TYPES, value.field(7)),
            "ManagedLocationUri": value.field(10).text(),
        })),
        ..Database::default()
    }
}

pub(crate) fn write_columns(columns: &[Column]) -> Value {
    Value::structs(columns.iter().map(|column| {
        fields! {1 => &*folded(&column.name), 2 => column.data_type.as_deref().unwrap_or("string"), 3 => column.comment.as_ref()}
    }))
}

pub(crate) fn read_columns(list: &Value) -> Columns {
    let column = |value: &Value| Column {
        name: lower(value.field(1).as_str()),
        data_type: value.field(2).text(),
        comment: value.field(3).text(),
        ..Column::default()
    };
    list.items().iter().map(column).collect()
}

/// Glue has one string for each list of skewed values, in which each value follows its length and a `$`.
fn joined(values: &Value) -> Text {
    let part = |value: &Value| format!("{}${}", value.as_str().encode_utf16().count(), value.as_str());
    String::from_iter(values.items().iter().map(part)).into()
}

/// A string of any other form is one value.
fn split(text: &str) -> Value {
    let (mut values, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let next = rest.split_once('$').and_then(|(len, after)| {
            let (mut units, mut chars) = (len.parse::<usize>().ok()?, after.chars());
            while units > 0 {
                units = units.checked_sub(chars.next()?.len_utf16())?;
            }
            after.split_at_checked(after.len() - chars.as_str().len())
        });
        let Some((value, after)) = next else { return Value::texts([text]) };
        values.push(value);
        rest = after;
    }
    Value::texts(values)
}

/// Clients expect every list and map to be there.
fn write_format(format: &StorageFormat) -> [(i16, Value); 9] {
    let (no_serde, no_skew) = Default::default();
    let (serde, skew) =
        (format.serde_info.as_ref().unwrap_or(&no_serde), format.skewed_info.as_ref().unwrap_or(&no_skew));
    let sorted = format
        .sort_columns
        .iter()
        .flatten()
        .map(|sorted| fields! {1 => &sorted.column, 2 => sorted.sort_order});
    let locations = skew.skewed_column_value_location_maps.iter().flat_map(Parameters::iter);
    let skew = fields! {
        1 => Value::texts(skew.skewed_column_names.iter().flatten()),
        2 => Value::List(TType::List, skew.skewed_column_values.iter().flatten().map(|values| split(values)).collect()),
        3 => Value::Map([TType::List, TType::String], locations.map(|(values, location)| (split(values), location.into())).collect()),
    };
    [
        (3, format.input_format.as_ref().into()),
        (4, format.output_format.as_ref().into()),
        (5, format.compressed.unwrap_or(false).into()),
        (6, format.number_of_buckets.unwrap_or(0).into()),
        (
            7,
            fields! {1 => serde.name.as_ref(), 2 => serde.serialization_library.as_ref(), 3 => map(&serde.parameters)},
        ),
        (8, Value::texts(format.bucket_columns.iter().flatten())),
        (9, Value::structs(sorted)),
        (11, skew),
        (12, format.stored_as_sub_directories.unwrap_or(false).into()),
    ]
}

fn read_format(value: &Value) -> StorageFormat {
    let (serde, skew) = (value.field(7), value.field(11));
    let sorted = |order: &Value| {
        SortColumn::default()
            .column(order.field(1).as_str())
            .sort_order(order.field(2).integer().unwrap_or(0) as i32)
    };
    let locations =
        skew.field(3).entries().iter().map(|(values, location)| (joined(values), location.as_str()));
    StorageFormat {
        input_format: value.field(3).text(),
        output_format: value.field(4).text(),
        compressed: Some(value.field(5).is_true()),
        number_of_buckets: Some(value.field(6).integer().unwrap_or(0) as i32),
        serde_info: serde.is_present().then(|| SerdeInfo {
            name: serde.field(1).text(),
            serialization_library: serde.field(2).text(),
            parameters: Some(serde.field(3).to_parameters()),
            ..SerdeInfo::default()
        }),
        bucket_columns: Some(value.field(8).to_texts()),
        sort_columns: Some(value.field(9).items().iter().map(sorted).collect()),
        skewed_info: skew.is_present().then(|| {
            SkewedInfo::default()
                .skewed_column_names(skew.field(1).to_texts())
                .skewed_column_values(skew.field(2).items().iter().map(joined))
                .skewed_column_value_location_maps(Parameters::from_iter(locations))
        }),
        stored_as_sub_directories: Some(value.field(12).is_true()),
        ..StorageFormat::default()
    }
}

fn descriptor_of(descriptor: &StorageDescriptor, columns: Value, format: &[(i16, Value)]) -> Value {
    let mut all = Vec::with_capacity(12);
    all.extend([
        (1, columns),
        (2, descriptor.location.as_ref().filter(|location| !location.is_empty()).into()),
        (10, map(&descriptor.parameters)),
    ]);
    all.extend_from_slice(format);
    Value::Struct(all)
}

fn write_descriptor(descriptor: &Option<StorageDescriptor>) -> Value {
    let none = StorageDescriptor::default();
    let descriptor = descriptor.as_ref().unwrap_or(&none);
    descriptor_of(
        descriptor,
        write_columns(descriptor.columns.as_ref().map_or(&[], |all| all)),
        &write_format(&descriptor.format),
    )
}

fn read_descriptor(value: &Value, columns: Columns) -> Option<StorageDescriptor> {
    value.is_present().then(|| StorageDescriptor {
        columns: Some(columns),
        location: value.field(2).text().filter(|location| !location.is_empty()),
        parameters: Some(value.field(10).to_parameters()),
        format: read_format(value).into(),
    })
}

pub(crate) fn table_type(table: &Table) -> &'static str {
    match (table.is_view(), table.is_managed()) {
        (true, _) => VIEW,
        (_, true) => MANAGED,
        _ => EXTERNAL,
    }
}

pub(crate) fn write_table(table: &Table) -> Value {
    let (kind, mut parameters) = (table_type(table), table.parameters.clone().unwrap_or_default());
    // Clients look at this, and would delete files without it.
    if kind == EXTERNAL && parameters.get("EXTERNAL").is_none_or(|own| !own.eq_ignore_ascii_case("true")) {
        parameters.insert("EXTERNAL", "TRUE");
    }
    fields! {
        1 => &table.name,
        2 => table.database_name.as_ref(),
        3 => table.owner.as_ref(),
        4 => seconds(table.create_time),
        5 => seconds(table.last_access_time),
        6 => table.retention.unwrap_or(0),
        7 => write_descriptor(&table.storage_descriptor),
        8 => write_columns(table.keys()),
        9 => &parameters,
        10 => table.view_original_text.as_ref(),
        // Spark reads only this one, which Glue does not require.
        11 => table.view_expanded_text.as_ref().filter(|text| !text.is_empty()).or(table.view_original_text.as_ref()),
        12 => kind,
        15 => hive_member(&table.extra, "RewriteEnabled").is_some(),
        17 => CATALOG,
        18 => number_in(OWNER_TYPES, hive_text(&table.extra, "OwnerType")).unwrap_or(1),
    }
}

pub(crate) fn read_table(value: &Value) -> Table {
    let (descriptor, parameters) = (value.field(7), value.field(9).to_parameters());
    let table_type = match (
        value.field(12).as_str(),
        parameters.get("EXTERNAL").map(|truth| truth.eq_ignore_ascii_case("true")),
    ) {
        ("" | MANAGED, Some(true)) => EXTERNAL,
        ("", _) | (EXTERNAL, Some(false)) => MANAGED,
        (given, _) => given,
    };
    Table {
        name: lower(value.field(1).as_str()),
        database_name: value.field(2).text().map(|name| lower(&name)),
        owner: value.field(3).text(),
        create_time: time(value.field(4)),
        last_access_time: time(value.field(5)),
        retention: Some(value.field(6).integer().unwrap_or(0) as i32),
        storage_descriptor: read_descriptor(descriptor, read_columns(descriptor.field(1))),
        partition_keys: Some(read_columns(value.field(8))),
        table_type: Some(table_type.into()),
        parameters: Some(parameters),
        view_original_text: value.field(10).text(),
        view_expanded_text: value.field(11).text(),
        extra: hive_extra(json!({
            "RewriteEnabled": value.field(15).is_true().then_some(true),
            "OwnerType": name_in(OWNER_TYPES, value.field(18)).filter(|kind| kind != "USER"),
        })),
        ..Table::default()
    }
}

fn partition_of(partition: &Partition, (database, table): (&Text, &Text), descriptor: Value) -> Value {
    fields! {
        1 => Value::texts(&partition.values),
        2 => database,
        3 => table,
        4 => seconds(partition.creation_time),
        5 => seconds(partition.last_access_time),
        6 => descriptor,
        7 => map(&partition.parameters),
        9 => CATALOG,
    }
}

pub(crate) fn write_partition(partition: &Partition, table: (&Text, &Text)) -> Value {
    partition_of(partition, table, write_descriptor(&partition.storage_descriptor))
}

type Fields = Vec<(i16, Value)>;

/// Writes the partitions of a table. It encodes the columns and the format once for each run of partitions that share them.
#[derive(Default)]
pub(crate) struct PartitionWriter {
    columns: Option<(Option<Columns>, Value)>,
    format: Option<(Shared<StorageFormat>, Fields)>,
}

impl PartitionWriter {
    pub(crate) fn write(&mut self, partition: &Partition, table: (&Text, &Text)) -> Result<Value> {
        let Some(descriptor @ StorageDescriptor { columns, format, .. }) = &partition.storage_descriptor
        else {
            return Ok(write_partition(partition, table));
        };
        let columns = match &mut self.columns {
            Some(last) if last.0 == *columns => last,
            last => last
                .insert((columns.clone(), encoded(&write_columns(columns.as_ref().map_or(&[], |all| all)))?)),
        };
        let format = match &mut self.format {
            Some(last) if last.0 == *format => last,
            last => {
                let parts = write_format(format).into_iter().filter(|(_, part)| part.is_present());
                last.insert((
                    format.clone(),
                    parts.map(|(id, part)| Ok((id, encoded(&part)?))).collect::<Result<_>>()?,
                ))
            }
        };
        Ok(partition_of(partition, table, descriptor_of(descriptor, columns.1.clone(), &format.1)))
    }
}

/// Partitions that follow each other with equal columns or formats share them, so that the store hashes those once.
pub(crate) fn read_partitions(list: &[Value]) -> Vec<Partition> {
    let mut partitions: Vec<Partition> = Vec::with_capacity(list.len());
    for (at, value) in list.iter().enumerate() {
        let (descriptor, last) =
            (value.field(6), partitions.last().and_then(|last| last.storage_descriptor.as_ref()));
        let shared = last
            .filter(|_| list[at - 1].field(6).field(1) == descriptor.field(1))
            .and_then(|last| last.columns.clone());
        let mut storage_descriptor =
            read_descriptor(descriptor, shared.unwrap_or_else(|| read_columns(descriptor.field(1))));
        if let Some((own, last)) =
            storage_descriptor.as_mut().zip(last).filter(|(own, last)| own.format == last.format)
        {
            own.format = last.format.clone();
        }
        partitions.push(Partition {
            values: value.field(1).to_texts(),
            creation_time: time(value.field(4)),
            last_access_time: time(value.field(5)),
            storage_descriptor,
            parameters: Some(value.field(7).to_parameters()),
            ..Partition::default()
        });
    }
    partitions
}

pub(crate) fn write_function(function: &Function) -> Value {
    let resource = |resource: &ResourceUri| fields! {1 => number_in(RESOURCE_TYPES, resource.resource_type.as_deref()), 2 => resource.uri.as_ref()};
    fields! {
        1 => &function.function_name,
        2 => function.database_name.as_ref(),
        3 => function.class_name.as_ref(),
        4 => function.owner_name.as_ref(),
        5 => number_in(OWNER_TYPES, function.owner_type.as_deref()).unwrap_or(1),
        6 => seconds(function.create_time),
        // Java is the only type.
        7 => 1_i32,
        8 => Value::structs(function.resource_uris.iter().flatten().map(resource)),
        9 => CATALOG,
    }
}

pub(crate) fn read_function(value: &Value) -> Function {
    let resource = |value: &Value| ResourceUri {
        resource_type: name_in(RESOURCE_TYPES, value.field(1)),
        uri: value.field(2).text(),
        ..ResourceUri::default()
    };
    Function {
        function_name: lower(value.field(1).as_str()),
        database_name: value.field(2).text().map(|name| lower(&name)),
        class_name: value.field(3).text(),
        owner_name: value.field(4).text(),
        owner_type: name_in(OWNER_TYPES, value.field(5)),
        create_time: time(value.field(6)),
        resource_uris: Some(value.field(8).items().iter().map(resource).collect()),
        ..Function::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skewed_values_come_back_apart() {
        let values = Value::texts(["a$b", "", "\u{1f600}1"]);
        assert_eq!(joined(&values), "3$a$b0$3$\u{1f600}1");
        assert_eq!(split(&joined(&values)), values);
        assert_eq!(split("5$ab"), Value::texts(["5$ab"]));
    }
}
