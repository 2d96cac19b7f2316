//! Partition values as bytes that sort the way their key's type does.
//!
//! A value becomes a *component*: a tag, then its body. No component is a prefix of another, so a
//! list of them sorts by the first, then the second. Equal values have equal components however they
//! are spelled; a list ends with the original spellings whenever they cannot be worked out again.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use jiff::civil::{Date, Time};

use super::{Column, Text};
use crate::base::codec::{Decoder, malformed, put_ordered};
use crate::base::error::Result;

/// What query engines store for a null partition value.
pub(crate) const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Ends a list whose values are all spelled the usual way. It also stands for a missing value.
pub(crate) const END: u8 = 0x00;
/// Ends a list, and is followed by the spelling of each value.
const END_SPELLED: u8 = 0x01;
/// Text that is not of the key's type.
const UNFIT: u8 = 0x02;
/// Every value that fits its type has a tag from here on.
pub(crate) const TEXT: u8 = 0x10;
/// An integer's tag is this plus or minus the number of bytes that follow.
const INTEGER_ZERO: u8 = 0x40;
const INTEGERS: std::ops::RangeInclusive<u8> = INTEGER_ZERO - 9..=INTEGER_ZERO + 8;
const DECIMAL_NEGATIVE: u8 = 0x60;
const DECIMAL_ZERO: u8 = 0x61;
const DECIMAL_POSITIVE: u8 = 0x62;

/// Hive's decimals have 38 digits. This is well past that, and keeps the plain spelling short.
const MAX_EXPONENT: i32 = 127;

/// How a partition key's values compare.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum KeyType {
    /// `string`, `varchar` or `char`.
    String,
    /// `tinyint` to `bigint`.
    #[non_exhaustive]
    Integer {
        /// 8, 16, 32 or 64.
        bits: u32,
    },
    /// `decimal`.
    Decimal,
    /// `date`.
    Date,
    /// `timestamp`.
    Timestamp,
    /// A type that Glue cannot filter on. Its values are kept, and sorted as text.
    Other,
}

impl KeyType {
    /// That of a partition key.
    pub fn of(key: &Column) -> Self {
        let declared = key.data_type.as_deref().unwrap_or("string");
        match declared.split('(').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "string" | "varchar" | "char" | "" => Self::String,
            "tinyint" => Self::Integer { bits: 8 },
            "smallint" => Self::Integer { bits: 16 },
            "int" | "integer" => Self::Integer { bits: 32 },
            "bigint" | "long" => Self::Integer { bits: 64 },
            "decimal" | "numeric" => Self::Decimal,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            _ => Self::Other,
        }
    }

    /// Appends the component of a value of this type, and says whether `text` is its usual spelling.
    /// Returns `None`, having appended nothing, if `text` is not of this type.
    pub(crate) fn put_fitting(self, text: &str, out: &mut Vec<u8>) -> Option<bool> {
        let normal = match self {
            Self::String | Self::Other => Cow::Borrowed(text),
            Self::Date => normal_date(text)?,
            Self::Timestamp => normal_timestamp(text)?.into(),
            Self::Integer { bits } => {
                let number =
                    text.parse::<i64>().ok().filter(|number| matches!(number >> (bits - 1), 0 | -1))?;
                put_integer(number, out);
                return Some(itoa::Buffer::new().format(number) == text);
            }
            Self::Decimal => {
                let decimal = Decimal::parse(text)?;
                decimal.put(out);
                return Some(decimal.spelling() == text);
            }
        };
        out.push(TEXT);
        put_text(&normal, out);
        Some(normal == text)
    }

    /// A stored value in its type's usual spelling, or `None` if filters take it for null.
    ///
    /// ```
    /// use gluestore::model::{Column, KeyType};
    ///
    /// let date = KeyType::of(&Column::new("dt", "date"));
    /// assert_eq!(date.normal("2026-8-1").as_deref(), Some("2026-08-01"));
    /// assert_eq!(date.normal("latest"), None);
    /// ```
    pub fn normal(self, text: &str) -> Option<Cow<'_, str>> {
        match self {
            _ if text == HIVE_NULL => None,
            Self::String | Self::Other => Some(text.into()),
            Self::Date => normal_date(text),
            Self::Timestamp => normal_timestamp(text).map(Cow::Owned),
            Self::Integer { .. } => {
                text.parse::<i64>().ok().filter(|_| self.fits(text)).map(|number| number.to_string().into())
            }
            Self::Decimal => Some(Decimal::parse(text)?.spelling().into()),
        }
    }

    /// Whether `text` is a value of this type.
    pub(crate) fn fits(self, text: &str) -> bool {
        self.put_fitting(text, &mut Vec::new()).is_some()
    }

    /// Appends the component of any stored value, and says whether it holds the spelling.
    pub(crate) fn put(self, text: &str, out: &mut Vec<u8>) -> bool {
        self.put_fitting(text, out).unwrap_or_else(|| {
            out.push(UNFIT);
            put_text(text, out);
            true
        })
    }
}

/// Appends text so that it keeps its order and holds no zero byte.
pub(crate) fn put_escaped(text: &str, out: &mut Vec<u8>) {
    if text.bytes().all(|byte| byte > 1) {
        return out.extend_from_slice(text.as_bytes());
    }
    for byte in text.bytes() {
        match byte {
            0 | 1 => out.extend([1, byte + 1]),
            _ => out.push(byte),
        }
    }
}

/// Appends text and a zero byte to end it.
pub(crate) fn put_text(text: &str, out: &mut Vec<u8>) {
    put_escaped(text, out);
    out.push(0);
}

/// Reads what [`put_text`] wrote.
#[inline]
pub(crate) fn take_text<'a>(input: &mut Decoder<'a>) -> Result<Cow<'a, str>> {
    let stop = input.0.iter().position(|byte| *byte <= 1).ok_or_else(malformed)?;
    if input.0[stop] == 0 {
        let text = input.text_of(stop)?;
        input.byte()?;
        return Ok(Cow::Borrowed(text));
    }
    let mut bytes = Vec::new();
    loop {
        match input.byte()? {
            0 => return String::from_utf8(bytes).map(Cow::Owned).map_err(|_| malformed()),
            1 => bytes.push(input.byte()?.wrapping_sub(1)),
            byte => bytes.push(byte),
        }
    }
}

/// Appends a list of texts, untyped. No list is a prefix of another.
pub(crate) fn put_texts(texts: &[Text], out: &mut Vec<u8>) {
    put_ordered(out, texts.len() as u64);
    texts.iter().for_each(|text| put_text(text, out));
}

/// Reads the list that [`put_texts`] wrote at the start of `bytes`.
pub(crate) fn read_texts(bytes: &[u8]) -> Result<Vec<Text>> {
    let mut input = Decoder(bytes);
    (0..input.ordered()?).map(|_| Ok(take_text(&mut input)?.as_ref().into())).collect()
}

fn put_integer(number: i64, out: &mut Vec<u8>) {
    let magnitude = if number < 0 { !number } else { number };
    let len = 8 - magnitude.leading_zeros() as u8 / 8;
    out.push(if number < 0 { INTEGER_ZERO - 1 - len } else { INTEGER_ZERO + len });
    out.extend_from_slice(&number.to_be_bytes()[usize::from(8 - len)..]);
}

fn integer_len(tag: u8) -> usize {
    usize::from(if tag < INTEGER_ZERO { INTEGER_ZERO - 1 - tag } else { tag - INTEGER_ZERO })
}

/// Three numbers with the given separator; the last may be left out if `optional_last`.
fn three_numbers(text: &str, separator: char, optional_last: bool) -> Option<[i16; 3]> {
    let mut parts = text
        .split(separator)
        .map(|part| part.parse().ok().filter(|_| part.bytes().all(|byte| byte.is_ascii_digit())));
    let numbers = [parts.next()??, parts.next()??, parts.next().unwrap_or(optional_last.then_some(0))?];
    parts.next().is_none().then_some(numbers)
}

/// `YYYY-MM-DD`, which sorts as text.
fn normal_date(text: &str) -> Option<Cow<'_, str>> {
    let [year, month, day] = three_numbers(text, '-', false).filter(|_| text.find('-') == Some(4))?;
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    let padded = text.len() == 10 && text.as_bytes()[7] == b'-';
    Some(if padded { text.into() } else { format!("{year:04}-{month:02}-{day:02}").into() })
}

/// `YYYY-MM-DD HH:MM:SS`, with any fraction but no trailing zeros, which sorts as text.
fn normal_timestamp(text: &str) -> Option<String> {
    let (date, time) = text.strip_suffix('Z').unwrap_or(text).split_once([' ', 'T']).unwrap_or((text, "0:0"));
    let (time, fraction) = time.split_once('.').unwrap_or((time, ""));
    let [hour, minute, second] = three_numbers(time, ':', true)?;
    Time::new(hour.try_into().ok()?, minute.try_into().ok()?, second.try_into().ok()?, 0).ok()?;
    let mut normal = format!("{} {hour:02}:{minute:02}:{second:02}", normal_date(date)?);
    match fraction.trim_end_matches('0') {
        "" => {}
        digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => write!(normal, ".{digits}").ok()?,
        _ => return None,
    }
    Some(normal)
}

/// The number `0.digits` times ten to the `exponent`. `digits` neither starts nor ends with a zero.
struct Decimal {
    negative: bool,
    exponent: i32,
    digits: String,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        let point = i32::try_from(significant.len()).ok()? - i32::try_from(fraction.len()).ok()?;
        let exponent = point.checked_add(power.parse().ok()?)?;
        let digits = significant.trim_end_matches('0').to_owned();
        (digits.is_empty() || (-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent)).then_some(Self {
            negative: mantissa.starts_with('-'),
            exponent,
            digits,
        })
    }

    fn put(&self, out: &mut Vec<u8>) {
        if self.digits.is_empty() {
            return out.push(DECIMAL_ZERO);
        }
        // Inverting every byte reverses the order, as negative numbers need.
        let (tag, flip) = if self.negative { (DECIMAL_NEGATIVE, 0xFF) } else { (DECIMAL_POSITIVE, 0) };
        let body =
            [(self.exponent + MAX_EXPONENT + 1) as u8].into_iter().chain(self.digits.bytes()).chain([0]);
        out.push(tag);
        out.extend(body.map(|byte| byte ^ flip));
    }

    fn read(component: &[u8]) -> Self {
        let negative = component[0] == DECIMAL_NEGATIVE;
        let mut body = component[1..].iter().map(|byte| if negative { !byte } else { *byte });
        let exponent = body.next().map_or(0, |biased| i32::from(biased) - MAX_EXPONENT - 1);
        Self { negative, exponent, digits: body.take_while(u8::is_ascii_digit).map(char::from).collect() }
    }

    fn spelling(&self) -> String {
        let Self { digits, .. } = self;
        let sign = if self.negative { "-" } else { "" };
        match usize::try_from(self.exponent) {
            _ if digits.is_empty() => "0".to_owned(),
            Ok(point) if point >= digits.len() => format!("{sign}{digits:0<point$}"),
            Ok(point) if point > 0 => format!("{sign}{}.{}", &digits[..point], &digits[point..]),
            _ => format!("{sign}0.{}{digits}", "0".repeat(self.exponent.unsigned_abs() as usize)),
        }
    }
}

/// The length of the component that `bytes` starts with; `None` at the end of the list.
#[inline]
pub(crate) fn component_len(bytes: &[u8]) -> Option<usize> {
    let through = |stop: u8| Some(bytes[1..].iter().position(|byte| *byte == stop)? + 2);
    match *bytes.first()? {
        TEXT | UNFIT | DECIMAL_POSITIVE => through(0),
        DECIMAL_NEGATIVE => through(0xFF),
        DECIMAL_ZERO => Some(1),
        tag if INTEGERS.contains(&tag) => Some(1 + integer_len(tag)).filter(|len| *len <= bytes.len()),
        _ => None,
    }
}

/// The whole components that `bytes` starts with.
pub(crate) fn components(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (component, rest) = bytes.split_at(component_len(bytes)?);
        bytes = rest;
        Some(component)
    })
}

/// Appends a partition's values. Any beyond the keys are taken as strings.
pub(crate) fn put_values(types: &[KeyType], values: &[impl AsRef<str>], out: &mut Vec<u8>) {
    let mut usual = true;
    for (position, value) in values.iter().enumerate() {
        usual &= types.get(position).unwrap_or(&KeyType::String).put(value.as_ref(), out);
    }
    out.push(if usual { END } else { END_SPELLED });
    if !usual {
        values.iter().for_each(|value| put_text(value.as_ref(), out));
    }
}

/// Hours, days and months. Copying one is quicker than writing it out.
static SMALL_NUMBERS: LazyLock<[Text; 256]> =
    LazyLock::new(|| std::array::from_fn(|number| number.to_string().into()));

/// Appends the next component. At the end of the list it returns false, and leaves the end unread.
#[inline(always)]
fn take_value(input: &mut Decoder<'_>, values: &mut Vec<Text>) -> Result<bool> {
    let start = input.0;
    match input.byte()? {
        END | END_SPELLED => {
            input.0 = start;
            return Ok(false);
        }
        TEXT | UNFIT => values.push(take_text(input)?.as_ref().into()),
        tag if INTEGERS.contains(&tag) => {
            let sign = if tag < INTEGER_ZERO { -1 } else { 0 };
            let body = input.take(integer_len(tag))?;
            let number = body.iter().fold(sign, |number: i64, byte| number << 8 | i64::from(*byte));
            match u8::try_from(number) {
                Ok(small) => values.push(SMALL_NUMBERS[usize::from(small)].clone()),
                Err(_) => values.push(itoa::Buffer::new().format(number).into()),
            }
        }
        _ => {
            let (component, rest) = start.split_at(component_len(start).ok_or_else(malformed)?);
            input.0 = rest;
            values.push(Decimal::read(component).spelling().into());
        }
    }
    Ok(true)
}

/// Reads the end of a list, and gives its values as they were spelled.
#[inline]
fn spelled(usual: Vec<Text>, mut end: Decoder<'_>) -> Result<Vec<Text>> {
    match end.byte()? {
        END => Ok(usual),
        _ => usual.iter().map(|_| Ok(take_text(&mut end)?.as_ref().into())).collect(),
    }
}

/// Reads what [`put_values`] wrote, exactly as it was spelled.
pub(crate) fn read_values(bytes: &[u8], expected: usize) -> Result<Vec<Text>> {
    let (mut values, mut input) = (Vec::with_capacity(expected), Decoder(bytes));
    while take_value(&mut input, &mut values)? {}
    spelled(values, input)
}

/// [`read_values`] for lists in key order, most of which start as the one before does.
#[derive(Default)]
pub(crate) struct ValuesReader {
    /// Those of the last list in their usual spelling, and where the component of each ends.
    usual: Vec<Text>,
    ends: Vec<usize>,
    /// The same as they were given, if that differs.
    spelled: Option<Vec<Text>>,
}

impl ValuesReader {
    /// The first `shared` bytes are those of the last list. Returns how many values are surely as they were in that.
    #[inline]
    pub(crate) fn read(&mut self, bytes: &[u8], shared: usize) -> Result<usize> {
        while self.ends.pop_if(|end| *end > shared).is_some() {}
        let kept = self.ends.len();
        self.usual.truncate(kept);
        let mut input = Decoder(&bytes[self.ends.last().copied().unwrap_or(0)..]);
        while take_value(&mut input, &mut self.usual)? {
            self.ends.push(bytes.len() - input.0.len());
        }
        if input.0.first() == Some(&END) && self.spelled.is_none() {
            return Ok(kept);
        }
        self.spelled =
            (input.0.first() != Some(&END)).then(|| spelled(self.usual.clone(), input)).transpose()?;
        Ok(0)
    }

    #[inline]
    pub(crate) fn values(&self) -> &[Text] {
        self.spelled.as_ref().unwrap_or(&self.usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each group holds spellings of one value, and the groups rise.
    fn assert_order(key_type: KeyType, groups: &[&[&str]]) {
        let mut previous = Vec::new();
        for spellings in groups {
            let encoded = spellings.iter().map(|text| {
                let mut bytes = Vec::new();
                put_values(&[key_type], &[text, "tail"], &mut bytes);
                assert_eq!(read_values(&bytes, 2).unwrap(), [text, "tail"]);
                components(&bytes).next().unwrap().to_vec()
            });
            let encoded: Vec<_> = encoded.collect();
            assert!(encoded.iter().all(|component| *component == encoded[0]), "{spellings:?}");
            assert!(previous < encoded[0], "{spellings:?}");
            previous.clone_from(&encoded[0]);
        }
    }

    #[test]
    fn byte_order_is_value_order() {
        assert_order(
            KeyType::String,
            &[&[""], &["\0"], &["\0\0"], &["\u{1}"], &["10"], &["9"], &["a"], &["a\0"], &["é"]],
        );
        assert_order(
            KeyType::Integer { bits: 64 },
            &[
                &["1.5"],
                &["null"],
                &["-9223372036854775808"],
                &["-257"],
                &["-256"],
                &["-2"],
                &["-1"],
                &["0", "-0", "00"],
                &["7", "07", "+7"],
                &["255"],
                &["256"],
                &["9223372036854775807"],
            ],
        );
        assert_order(KeyType::Integer { bits: 8 }, &[&["128"], &["-128"], &["127"]]);
        assert_order(
            KeyType::Decimal,
            &[
                &["1e999"],
                &["-100", "-1e2"],
                &["-1.55"],
                &["-1.5", "-1.50"],
                &["-0.001"],
                &["0", "0.0", "-0"],
                &["0.05", ".05"],
                &["0.5"],
                &["1", "1."],
                &["1.5"],
                &["1.55"],
                &["20"],
            ],
        );
        assert_order(
            KeyType::Date,
            &[&["2026-02-30"], &["2026-02-03", "2026-2-3", "2026-002-3"], &["2026-10-01"]],
        );
        assert_order(
            KeyType::Timestamp,
            &[
                &["2026-01-01", "2026-01-01 00:00:00.0"],
                &["2026-01-01 00:00:00.05"],
                &["2026-01-01 00:00:00.5"],
                &["2026-01-01T09:30:00Z", "2026-01-01 9:30"],
                &["2026-01-01 10:00:00"],
            ],
        );
    }
}
