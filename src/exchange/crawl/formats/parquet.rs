//! Parquet's footer.

use std::cell::RefCell;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::Type;
use thrift::protocol::{TCompactInputProtocol, TInputProtocol, TType};

use super::{Contents, FIRST_READ_BYTES, MAX_METADATA_BYTES, too_large};
use crate::base::error::{Error, Result};
use crate::exchange::crawl::layout::{Format, Layout};
use crate::exchange::crawl::source::File;
use crate::exchange::crawl::types::{Fields, MAX_DEPTH};
use crate::model::HiveType;

/// The footer's length, and the magic number.
const TRAILER_BYTES: usize = 8;
const MAX_ELEMENTS: i32 = 200_000;

thread_local! {
    /// The start of the last footer, up to its count of rows. A table's files have the same one, so it is parsed once.
    static LAST: RefCell<Option<(Vec<u8>, Arc<Layout>)>> = const { RefCell::new(None) };
}

pub(in crate::exchange::crawl) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("its Parquet footer cannot be read: {:.200}", cause.to_string()))
}

/// Passes over the list of schema elements. The crate's parser recurses, so the depth is checked here first.
fn skip_schema(input: &mut impl TInputProtocol) -> thrift::Result<()> {
    let count = input.read_list_begin()?.size;
    let mut open = Vec::<i32>::new();
    for _ in 0..count {
        open.last_mut().into_iter().for_each(|children| *children -= 1);
        input.read_struct_begin()?;
        loop {
            let field = input.read_field_begin()?;
            match (field.id, field.field_type) {
                (_, TType::Stop) => break,
                (Some(5), _) => open.push(input.read_i32()?),
                (_, other) => input.skip(other)?,
            }
        }
        input.read_struct_end()?;
        if count > MAX_ELEMENTS
            || open.len() > MAX_DEPTH
            || open.last().is_some_and(|left| !(0..count).contains(left))
        {
            return Err("its schema is too large, or nests too deeply".into());
        }
        while open.pop_if(|children| *children == 0).is_some() {}
    }
    Ok(())
}

/// How many bytes of a footer come before the count of rows, which follows the schema.
fn schema_len(footer: &[u8]) -> thrift::Result<usize> {
    let mut rest = footer;
    let mut input = TCompactInputProtocol::new(&mut rest);
    input.read_struct_begin()?;
    loop {
        let field = input.read_field_begin()?;
        match (field.id, field.field_type) {
            (Some(2), _) => skip_schema(&mut input)?,
            (Some(3), _) => return Ok(footer.len() - rest.len()),
            (_, other) => input.skip(other)?,
        }
    }
}

fn primitive(field: &Type) -> HiveType {
    let (info, physical) = (field.get_basic_info(), field.get_physical_type());
    // Hive has no unsigned numbers, so each takes the next size up, as in Spark.
    match (info.converted_type(), info.logical_type_ref()) {
        (ConvertedType::DECIMAL, _) | (_, Some(LogicalType::Decimal(_))) => HiveType::Decimal {
            precision: field.get_precision().unsigned_abs(),
            scale: field.get_scale().max(0).unsigned_abs(),
        },
        (ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS, _)
        | (_, Some(LogicalType::Timestamp(_))) => HiveType::Timestamp,
        (ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON, _) => HiveType::String,
        (ConvertedType::DATE, _) => HiveType::Date,
        (ConvertedType::INT_8, _) => HiveType::TinyInt,
        (ConvertedType::INT_16 | ConvertedType::UINT_8, _) => HiveType::SmallInt,
        (ConvertedType::UINT_32, _) => HiveType::BigInt,
        (ConvertedType::UINT_64, _) => HiveType::Decimal { precision: 20, scale: 0 },
        (_, Some(LogicalType::Unknown)) => HiveType::Void,
        (_, Some(LogicalType::Float16)) => HiveType::Float,
        _ => match physical {
            Physical::BOOLEAN => HiveType::Boolean,
            Physical::INT32 => HiveType::Int,
            Physical::INT64 => HiveType::BigInt,
            Physical::INT96 => HiveType::Timestamp,
            Physical::FLOAT => HiveType::Float,
            Physical::DOUBLE => HiveType::Double,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => HiveType::Binary,
        },
    }
}

fn children(field: &Type) -> &[Arc<Type>] {
    if field.is_group() { field.get_fields() } else { &[] }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().has_repetition() && field.get_basic_info().repetition() == Repetition::REPEATED
}

/// The type of one value of a field. Lists and maps follow the specification's rules for older writers too.
fn single(field: &Type) -> HiveType {
    if field.is_primitive() {
        return primitive(field);
    }
    match (field.get_basic_info().converted_type(), children(field)) {
        (ConvertedType::LIST, [repeated]) if is_repeated(repeated) => {
            let is_element =
                repeated.name() == "array" || repeated.name() == format!("{}_tuple", field.name());
            HiveType::Array(Box::new(match children(repeated) {
                [element] if !is_element && !is_repeated(element) => single(element),
                _ => single(repeated),
            }))
        }
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entry]) if is_repeated(entry) => {
            match children(entry) {
                [key, value] => HiveType::Map([hive_type(key), hive_type(value)].into()),
                [key] => HiveType::Array(hive_type(key).into()),
                _ => HiveType::Struct(fields(field)),
            }
        }
        _ => HiveType::Struct(fields(field)),
    }
}

fn hive_type(field: &Type) -> HiveType {
    if is_repeated(field) { HiveType::Array(single(field).into()) } else { single(field) }
}

fn fields(group: &Type) -> Fields {
    children(group).iter().map(|field| (field.name().to_owned(), hive_type(field))).collect()
}

fn read_footer(footer: &[u8]) -> Result<Contents> {
    LAST.with_borrow_mut(|last| {
        let (start, layout) = match last {
            Some(known) if footer.starts_with(&known.0) => known,
            _ => {
                let start = &footer[..schema_len(footer).map_err(|cause| match cause {
                    thrift::Error::Application(cause) => damaged(cause.message),
                    _ => damaged("it is damaged"),
                })?];
                let schema = ParquetMetaDataReader::decode_schema(start).map_err(damaged)?;
                last.insert((
                    start.to_vec(),
                    Layout::new(Format::Parquet, &fields(schema.root_schema())).into(),
                ))
            }
        };
        let rows = TCompactInputProtocol::new(&footer[start.len()..]).read_i64().map_err(damaged)?;
        Ok(Contents { layout: Arc::clone(layout), records: rows.max(0).unsigned_abs() })
    })
}

pub(in crate::exchange::crawl) fn read(file: &File<'_>) -> Result<Contents> {
    let mut tail = file.tail(FIRST_READ_BYTES)?;
    let len = match tail.last_chunk::<TRAILER_BYTES>() {
        Some([len @ .., b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes(*len)),
        Some([.., b'P', b'A', b'R', b'E']) => return Err(damaged("it is encrypted")),
        _ => return Err(Error::invalid("it does not end as Parquet does, so it may be cut short")),
    };
    let with_trailer = len + TRAILER_BYTES as u64;
    if len > MAX_METADATA_BYTES {
        return Err(too_large("footer", len));
    }
    if with_trailer > tail.len() as u64 {
        tail = file.tail(with_trailer)?;
    }
    let start =
        tail.len().checked_sub(with_trailer as usize).ok_or_else(|| damaged("it is longer than the file"))?;
    read_footer(&tail[start..tail.len() - TRAILER_BYTES])
}
