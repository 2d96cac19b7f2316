//! ORC's footer.
//!
//! It is two Protobuf messages. ORC's crate would bring all of Arrow for them, and sets no limit on what they unpack to.

use std::io::Read;

use prost::Message;

use super::{Contents, FIRST_READ_BYTES, MAX_METADATA_BYTES, too_large};
use crate::base::error::{Error, Result};
use crate::exchange::crawl::layout::{Format, Layout};
use crate::exchange::crawl::source::File;
use crate::exchange::crawl::types::MAX_DEPTH;
use crate::model::HiveType;

const TRANSACTIONAL_COLUMNS: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
/// A compressed chunk has 23 bits for its length.
const MAX_CHUNK_BYTES: usize = 1 << 23;
/// Each takes a hundred bytes of memory and as few as two of the footer.
const MAX_TYPES: usize = 200_000;

#[derive(Message)]
struct PostScript {
    #[prost(uint64, tag = "1")]
    footer_len: u64,
    #[prost(int32, tag = "2")]
    compression: i32,
    #[prost(uint64, tag = "3")]
    block_size: u64,
    #[prost(string, tag = "8000")]
    magic: String,
}

#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(uint64, tag = "6")]
    rows: u64,
}

/// The footer with types that take no memory, to count them first.
#[derive(Message)]
struct Outline {
    #[prost(message, repeated, tag = "4")]
    types: Vec<()>,
}

#[derive(Message)]
struct Type {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    subtypes: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    field_names: Vec<String>,
    #[prost(uint32, tag = "4")]
    max_len: u32,
    #[prost(uint32, tag = "5")]
    precision: u32,
    #[prost(uint32, tag = "6")]
    scale: u32,
}

fn damaged() -> Error {
    Error::invalid("its ORC footer cannot be read, so it may be cut short")
}

fn unpack_chunk(script: &PostScript, chunk: &[u8]) -> Result<Vec<u8>> {
    let most = usize::try_from(script.block_size).unwrap_or(usize::MAX).clamp(256 << 10, MAX_CHUNK_BYTES);
    let mut plain = Vec::new();
    match script.compression {
        1 => flate2::read::DeflateDecoder::new(chunk)
            .take(most as u64)
            .read_to_end(&mut plain)
            .ok()
            .map(|_| plain),
        2 => snap::raw::decompress_len(chunk)
            .ok()
            .filter(|len| *len <= most)
            .and_then(|_| snap::raw::Decoder::new().decompress_vec(chunk).ok()),
        4 => lz4_flex::block::decompress(chunk, most).ok(),
        5 => zstd::bulk::decompress(chunk, most).ok(),
        _ => {
            return Err(Error::invalid(
                "ORC is read with zlib, Snappy, LZ4, zstd or no compression, and it has another",
            ));
        }
    }
    .ok_or_else(damaged)
}

fn unpack(script: &PostScript, mut packed: &[u8]) -> Result<Vec<u8>> {
    if script.compression == 0 {
        return Ok(packed.to_vec());
    }
    let mut plain = Vec::new();
    while let Some(([a, b, c], rest)) = packed.split_first_chunk() {
        let header = u32::from_le_bytes([*a, *b, *c, 0]) as usize;
        let (chunk, rest) = rest.split_at_checked(header >> 1).ok_or_else(damaged)?;
        plain.extend(if header & 1 == 1 { chunk.to_vec() } else { unpack_chunk(script, chunk)? });
        if plain.len() as u64 > MAX_METADATA_BYTES {
            return Err(too_large("footer", plain.len() as u64));
        }
        packed = rest;
    }
    Ok(plain)
}

/// Types are listed in the order of a walk through their tree, so each is taken once and none can contain itself.
fn take_type<'t>(types: &mut impl Iterator<Item = &'t Type>, depth: usize) -> Option<HiveType> {
    let own = types.next().filter(|_| depth < MAX_DEPTH)?;
    let mut inner = own.subtypes.iter().map(|_| take_type(types, depth + 1)).collect::<Option<Vec<_>>>()?;
    Some(match own.kind {
        0 => HiveType::Boolean,
        1 => HiveType::TinyInt,
        2 => HiveType::SmallInt,
        3 => HiveType::Int,
        4 => HiveType::BigInt,
        5 => HiveType::Float,
        6 => HiveType::Double,
        7 => HiveType::String,
        8 | 19 | 20 => HiveType::Binary,
        9 | 18 => HiveType::Timestamp,
        10 => HiveType::Array(inner.pop()?.into()),
        11 => HiveType::Map(inner.into_boxed_slice().try_into().ok()?),
        12 => HiveType::Struct(own.field_names.iter().cloned().zip(inner).collect()),
        13 => HiveType::Union(inner),
        // Hive 0.11 wrote no precision.
        14 if own.precision == 0 => HiveType::Decimal { precision: 38, scale: 18 },
        14 => HiveType::Decimal { precision: own.precision, scale: own.scale },
        15 => HiveType::Date,
        16 => HiveType::Varchar(own.max_len),
        17 => HiveType::Char(own.max_len),
        _ => return None,
    })
}

pub(super) fn read(file: &File<'_>) -> Result<Contents> {
    let mut tail = file.tail(FIRST_READ_BYTES)?;
    let after_footer = usize::from(*tail.last().ok_or_else(damaged)?) + 1;
    let script = &tail[tail.len().checked_sub(after_footer).ok_or_else(damaged)?..tail.len() - 1];
    let script = PostScript::decode(script).ok().filter(|script| matches!(&*script.magic, "ORC" | ""));
    let script = script.filter(|script| script.footer_len > 0).ok_or_else(damaged)?;
    if script.footer_len > MAX_METADATA_BYTES {
        return Err(too_large("footer", script.footer_len));
    }
    let len = script.footer_len as usize + after_footer;
    if len > tail.len() {
        tail = file.tail(len as u64)?;
    }
    let footer =
        unpack(&script, &tail[tail.len().checked_sub(len).ok_or_else(damaged)?..tail.len() - after_footer])?;
    Outline::decode(&footer[..])
        .ok()
        .filter(|outline| outline.types.len() <= MAX_TYPES)
        .ok_or_else(damaged)?;
    let footer = Footer::decode(&footer[..]).map_err(|_| damaged())?;
    match take_type(&mut footer.types.iter(), 0).ok_or_else(damaged)? {
        HiveType::Struct(fields)
            if fields.iter().map(|(name, _)| name.as_str()).eq(TRANSACTIONAL_COLUMNS) =>
        {
            Err(Error::invalid("it holds the changes of a transactional Hive table, and not rows"))
        }
        HiveType::Struct(fields) => {
            Ok(Contents { layout: Layout::new(Format::Orc, &fields).into(), records: footer.rows })
        }
        _ => Err(Error::invalid("its rows are not structs")),
    }
}
