//! The header of an Avro container.

use super::{Contents, estimate};
use crate::base::codec::{Decoder, unzigzag};
use crate::base::error::{Error, Result};
use crate::exchange::crawl::layout::{Format, Layout};
use crate::exchange::crawl::source::File;
use crate::model::effective::avro;

const MAGIC_BYTES: usize = 4;
const SYNC_BYTES: usize = 16;
const MAX_HEADER_BYTES: u64 = 16 << 20;

fn long(input: &mut Decoder<'_>) -> Option<i64> {
    input.varint().ok().map(unzigzag)
}

fn skip<'b>(input: &mut Decoder<'b>, len: usize) -> Option<&'b [u8]> {
    input.0.split_off(..len)
}

fn bytes<'b>(input: &mut Decoder<'b>) -> Option<&'b [u8]> {
    let len = usize::try_from(long(input)?).ok()?;
    skip(input, len)
}

/// The writer's schema, and the blocks after the header.
fn header(file: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut input, mut schema) = (Decoder(file.get(MAGIC_BYTES..)?), None);
    loop {
        let count = long(&mut input)?;
        match count {
            0 => return skip(&mut input, SYNC_BYTES).and(schema).map(|schema| (schema, input.0)),
            // Their size in bytes follows.
            ..0 => _ = long(&mut input)?,
            _ => {}
        }
        for _ in 0..count.unsigned_abs() {
            let (name, value) = (bytes(&mut input)?, bytes(&mut input)?);
            schema = schema.or((name == b"avro.schema").then_some(value));
        }
    }
}

/// The records of the blocks that start in these bytes, and the length of those blocks.
fn count_blocks(blocks: &[u8]) -> (u64, u64) {
    let (mut records, mut len) = (0_u64, 0_u64);
    while let Some(rest) = usize::try_from(len).ok().and_then(|len| blocks.get(len..)) {
        let mut input = Decoder(rest);
        let (Some(count @ 0..), Some(size @ 0..)) = (long(&mut input), long(&mut input)) else { break };
        records = records.saturating_add(count.unsigned_abs());
        len = len
            .saturating_add(size.unsigned_abs())
            .saturating_add((rest.len() - input.0.len() + SYNC_BYTES) as u64);
    }
    (records, len)
}

pub(super) fn read(file: &File<'_>, mut head: Vec<u8>) -> Result<Contents> {
    if header(&head).is_none() {
        head = file.read(0, MAX_HEADER_BYTES)?;
    }
    let (schema, blocks) = header(&head).ok_or_else(|| {
        Error::invalid(format!("its Avro header is damaged, or longer than {} MiB", MAX_HEADER_BYTES >> 20))
    })?;
    let schema = String::from_utf8_lossy(schema);
    let column =
        |column: crate::model::Column| (column.name.into(), column.data_type.unwrap_or_default().into());
    let columns = avro::read(&schema)?.columns.into_iter().map(column).collect();
    let (records, len) = count_blocks(blocks);
    Ok(Contents {
        records: estimate(records, len, file.size.saturating_sub((head.len() - blocks.len()) as u64)),
        layout: Layout { columns, ..Layout::new(Format::Avro(Some(schema.into())), &Vec::new()) }.into(),
    })
}
