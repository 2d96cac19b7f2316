//! Thrift's binary protocol, with limits.

use std::rc::Rc;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TOutputProtocol, TType,
};

use super::value::Value;
use crate::base::error::{Error, Result};

const MAX_DEPTH: usize = 64;
/// The first two bytes of a message. The length of a frame cannot start so, as it would be negative.
const VERSION: [u8; 2] = [0x80, 1];
const MAX_METHOD_BYTES: usize = 256;
const LENGTH_BYTES: usize = 4;

type Input<'a> = TBinaryInputProtocol<&'a [u8]>;
type Output<'a> = TBinaryOutputProtocol<&'a mut Vec<u8>>;

/// What is left to pass over in a struct or a collection.
enum Open {
    Fields,
    /// The types of a map's keys and values alternate.
    Items([TType; 2], usize),
}

/// Finds where a message ends while it arrives, since only a framed one says so. It passes over each byte once.
pub(crate) struct Scanner {
    max_bytes: usize,
    max_values: usize,
    /// How far it has come, which is 0 until the header has arrived.
    at: usize,
    open: Vec<Open>,
    pub(crate) values: usize,
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the message is not in Thrift's binary protocol: {why}"))
}

fn is_cut_short(error: &thrift::Error) -> bool {
    matches!(error, thrift::Error::Transport(_))
}

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    bytes.get(at..)?.first_chunk().map(|length| u32::from_be_bytes(*length) as usize)
}

fn frame_len(message: &[u8]) -> usize {
    if message.starts_with(&VERSION) { 0 } else { LENGTH_BYTES }
}

fn refusal(why: impl Into<String>) -> thrift::Error {
    thrift::new_protocol_error(thrift::ProtocolErrorKind::InvalidData, why)
}

/// Borrows a string, so that no length makes it allocate.
fn take_string<'a>(input: &mut Input<'a>, most: usize) -> thrift::Result<&'a [u8]> {
    let len = input.read_i32()?.cast_unsigned() as usize;
    if len > most {
        return Err(refusal(format!("a string is longer than {most} bytes")));
    }
    Ok(input.transport.split_off(..len).ok_or(std::io::Error::from(std::io::ErrorKind::UnexpectedEof))?)
}

/// A collection's types and how many values it has, if one starts here.
fn begin(input: &mut Input<'_>, kind: TType) -> thrift::Result<Option<([TType; 2], usize)>> {
    Ok(match kind {
        TType::List | TType::Set => {
            let list = input.read_list_begin()?;
            Some(([list.element_type; 2], list.size.cast_unsigned() as usize))
        }
        TType::Map => {
            let map = input.read_map_begin()?;
            Some((
                [map.key_type, map.value_type].map(|kind| kind.unwrap_or(TType::Void)),
                2 * map.size.cast_unsigned() as usize,
            ))
        }
        _ => None,
    })
}

impl Scanner {
    pub(crate) fn new(max_bytes: usize, max_values: usize) -> Self {
        Self { max_bytes, max_values, at: 0, open: Vec::new(), values: 0 }
    }

    /// Passes over one value, or the start or the end of one. Nothing changes if that has not all arrived.
    fn step(&mut self, input: &mut Input<'_>) -> thrift::Result<()> {
        let kind = match self.open.last() {
            Some(Open::Fields) => input.read_field_begin()?.field_type,
            Some(Open::Items(kinds, left @ 1..)) => {
                Some(kinds[left % 2]).filter(|kind| *kind != TType::Stop).unwrap_or(TType::Void)
            }
            _ => TType::Stop,
        };
        let inner = match (kind, begin(input, kind)?) {
            (TType::Stop, _) => {
                self.open.pop();
                return Ok(());
            }
            (_, Some((_, count))) if count > self.max_values => return Err(refusal("a list is too long")),
            (_, Some((kinds, count))) => Some(Open::Items(kinds, count)),
            (TType::Struct, _) => Some(Open::Fields),
            (TType::String, _) => take_string(input, self.max_bytes).map(|_| None)?,
            _ => input.skip(kind).map(|()| None)?,
        };
        if let Some(Open::Items(_, left)) = self.open.last_mut() {
            *left -= 1;
        }
        self.open.extend(inner);
        self.values += 1;
        Ok(())
    }

    /// The length of the message, with its frame if it has one, once all of it is at the start of `arrived`.
    pub(crate) fn end(&mut self, arrived: &[u8]) -> Result<Option<usize>> {
        let too_long =
            |most| Error::invalid(format!("the message is longer than {most} bytes; split it into several"));
        let (Some(stated), start) = (length_at(arrived, 0), frame_len(arrived)) else { return Ok(None) };
        if start > 0 && stated > self.max_bytes {
            return Err(too_long(self.max_bytes));
        }
        let frame = (start > 0).then_some(start + stated);
        let arrived = frame.and_then(|end| arrived.get(..end)).unwrap_or(arrived);
        let incomplete = |most| match arrived.len() {
            len if Some(len) == frame => Err(malformed("its frame ends before it does")),
            len if len > most => Err(too_long(most)),
            _ => Ok(None),
        };
        if self.at == 0 {
            let Some(name) = length_at(arrived, start + LENGTH_BYTES) else {
                return incomplete(self.max_bytes);
            };
            if !arrived[start..].starts_with(&VERSION) || name > MAX_METHOD_BYTES {
                return Err(malformed(
                    "it has no header; the compact protocol, SASL and TLS are not supported",
                ));
            }
            let end = start + 3 * LENGTH_BYTES + name;
            if arrived.len() < end {
                return incomplete(self.max_bytes);
            }
            (self.at, self.open) = (end, vec![Open::Fields]);
        }
        let mut input = Input::new(&arrived[self.at..], true);
        while !self.open.is_empty() {
            match self.step(&mut input) {
                Err(error) if is_cut_short(&error) => return incomplete(self.max_bytes),
                Err(thrift::Error::Protocol(error)) => return Err(malformed(error.message)),
                Err(error) => return Err(malformed(error)),
                Ok(()) if self.open.len() > MAX_DEPTH => {
                    return Err(malformed(format_args!("it nests deeper than {MAX_DEPTH} levels")));
                }
                Ok(()) if self.values > self.max_values => {
                    return Err(Error::invalid(format!(
                        "the message has more than {} values; split it into several",
                        self.max_values
                    )));
                }
                Ok(()) => self.at = arrived.len() - input.transport.len(),
            }
        }
        match frame {
            _ if self.at - start > self.max_bytes => Err(too_long(self.max_bytes)),
            Some(end) if end != self.at => Err(malformed("its frame is longer than it is")),
            _ => Ok(Some(self.at)),
        }
    }
}

/// The scanner has checked the depth and the counts.
fn read(input: &mut Input<'_>, kind: TType) -> thrift::Result<Value> {
    Ok(match (kind, begin(input, kind)?) {
        (TType::Map, Some((kinds, count))) => {
            let entries = (0..count / 2).map(|_| Ok((read(input, kinds[0])?, read(input, kinds[1])?)));
            Value::Map(kinds, entries.collect::<thrift::Result<_>>()?)
        }
        (_, Some(([kind, _], count))) => {
            let mut items = Vec::with_capacity(count);
            (0..count).try_for_each(|_| read(input, kind).map(|item| items.push(item)))?;
            Value::List(kind, items)
        }
        (TType::Struct, _) => {
            let mut fields = Vec::new();
            loop {
                match input.read_field_begin()? {
                    TFieldIdentifier { field_type: TType::Stop, .. } => break Value::Struct(fields),
                    field => fields.push((field.id.unwrap_or_default(), read(input, field.field_type)?)),
                }
            }
        }
        (TType::String, _) => {
            let bytes = take_string(input, usize::MAX)?;
            std::str::from_utf8(bytes).map_or_else(|_| Value::Binary(bytes.to_vec()), Value::from)
        }
        (TType::Bool, _) => input.read_bool()?.into(),
        (TType::Double, _) => input.read_double()?.into(),
        (TType::I16, _) => input.read_i16()?.into(),
        (TType::I32, _) => input.read_i32()?.into(),
        (TType::I64, _) => input.read_i64()?.into(),
        _ => input.skip(kind).map(|()| Value::Absent)?,
    })
}

fn write(out: &mut Output<'_>, value: &Value) -> thrift::Result<()> {
    match value {
        Value::Absent => Ok(()),
        Value::Bool(truth) => out.write_bool(*truth),
        Value::Integer(TType::I16, number) => out.write_i16(*number as i16),
        Value::Integer(TType::I32, number) => out.write_i32(*number as i32),
        Value::Integer(_, number) => out.write_i64(*number),
        Value::Double(number) => out.write_double(*number),
        Value::Text(_) | Value::Binary(_) => out.write_bytes(value.bytes()),
        Value::Encoded(_, bytes) => {
            out.transport.extend_from_slice(bytes);
            Ok(())
        }
        Value::Struct(fields) => {
            for (id, value) in fields.iter().filter(|(_, value)| value.is_present()) {
                out.write_field_begin(&TFieldIdentifier {
                    name: None,
                    field_type: value.kind(),
                    id: Some(*id),
                })?;
                write(out, value)?;
            }
            out.write_field_stop()
        }
        Value::List(kind, items) => {
            out.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
            items.iter().try_for_each(|item| write(out, item))
        }
        Value::Map([key, value], entries) => {
            out.write_map_begin(&TMapIdentifier::new(*key, *value, entries.len() as i32))?;
            entries.iter().flat_map(|(key, value)| [key, value]).try_for_each(|part| write(out, part))
        }
    }
}

fn append(bytes: &mut Vec<u8>, value: &Value) -> Result<()> {
    write(&mut Output::new(bytes, true), value).map_err(malformed)
}

pub(crate) fn encoded(value: &Value) -> Result<Value> {
    let mut bytes = Vec::new();
    append(&mut bytes, value).map(|()| Value::Encoded(value.kind(), Rc::new(bytes)))
}

/// A list that takes no more memory than its bytes, which may be up to `most`.
pub(crate) fn encoded_list(
    kind: TType,
    items: impl Iterator<Item = Result<Value>>,
    most: usize,
) -> Result<Value> {
    let (mut bytes, mut count) = (Vec::new(), 0_u32);
    append(&mut bytes, &Value::List(kind, Vec::new()))?;
    for item in items {
        append(&mut bytes, &item?)?;
        count += 1;
        if bytes.len() > most {
            return Err(Error::invalid(format!(
                "the reply would be longer than {most} bytes; ask for less at a time"
            )));
        }
    }
    bytes[1..=LENGTH_BYTES].copy_from_slice(&count.to_be_bytes());
    Ok(Value::Encoded(TType::List, Rc::new(bytes)))
}

/// What a message is, and how it came.
#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) id: TMessageIdentifier,
    pub(crate) is_framed: bool,
}

impl Header {
    /// Gives it with the bytes that follow it.
    pub(crate) fn read(message: &[u8]) -> Result<(Self, &[u8])> {
        let start = frame_len(message);
        if length_at(message, start + LENGTH_BYTES).is_none_or(|name| name > MAX_METHOD_BYTES) {
            return Err(malformed("it has no header"));
        }
        let mut input = Input::new(&message[start..], true);
        let id = input.read_message_begin().map_err(malformed)?;
        Ok((Self { id, is_framed: start > 0 }, input.transport))
    }

    pub(crate) fn write(&self, body: &Value) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        bytes.resize(if self.is_framed { LENGTH_BYTES } else { 0 }, 0);
        Output::new(&mut bytes, true).write_message_begin(&self.id).map_err(malformed)?;
        append(&mut bytes, body)?;
        if self.is_framed {
            let len = (bytes.len() - LENGTH_BYTES) as u32;
            bytes[..LENGTH_BYTES].copy_from_slice(&len.to_be_bytes());
        }
        Ok(bytes)
    }
}

/// A whole message, whose start `scanner` may have seen already.
pub(crate) fn read_message(message: &[u8], mut scanner: Scanner) -> Result<(Header, Value)> {
    if scanner.end(message)? != Some(message.len()) {
        return Err(malformed("it is cut short, or has bytes after its end"));
    }
    let (header, body) = Header::read(message)?;
    Ok((header, read(&mut Input::new(body, true), TType::Struct).map_err(malformed)?))
}

#[cfg(test)]
mod tests {
    use thrift::protocol::TMessageType;

    use super::super::value::fields;
    use super::*;

    fn message(is_framed: bool, body: &Value) -> Vec<u8> {
        Header { id: TMessageIdentifier::new("m", TMessageType::Call, 7), is_framed }.write(body).unwrap()
    }

    #[test]
    fn the_end_is_found_however_the_bytes_arrive() {
        let map = Value::Map([TType::String, TType::List], vec![("k".into(), Value::texts(["a", ""]))]);
        let body = fields! {1 => map, 2 => Value::structs([fields! {1 => 0.5, 3 => true}]), 9 => -1_i64};
        for bytes in [true, false].map(|is_framed| message(is_framed, &body)) {
            let mut scanner = Scanner::new(1000, 1000);
            (0..bytes.len()).for_each(|len| assert_eq!(scanner.end(&bytes[..len]).unwrap(), None));
            assert_eq!(scanner.end(&[&bytes[..], &bytes].concat()).unwrap(), Some(bytes.len()));
            assert_eq!(read_message(&bytes, scanner).unwrap().1, body);
        }
    }

    #[test]
    fn a_claim_past_a_limit_is_refused_before_its_bytes_arrive() {
        let start = message(false, &fields! {});
        let after_header = |rest: &[u8]| [&start[..start.len() - 1], rest].concat();
        for (bytes, why) in [
            (b"POST / HTTP/1.1".to_vec(), "longer than 1000 bytes"),
            (after_header(&[11, 0, 1, 0, 1, 0, 0]), "a string is longer"),
            (after_header(&[15, 0, 1, 12, 0, 1, 0, 0]), "a list is too long"),
            (after_header(&[15, 0, 1, 0, 0, 0, 0, 9]), "cannot skip"),
            (after_header(&[12, 0, 1].repeat(70)), "nests deeper"),
            (after_header(&[2, 0, 1, 1].repeat(101)), "more than 100 values"),
        ] {
            let refusal = Scanner::new(1000, 100).end(&bytes).unwrap_err().to_string();
            assert!(refusal.contains(why), "{refusal}");
        }
    }
}
