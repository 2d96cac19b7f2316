//! CSV and its relatives: the delimiter, the header and the columns' types.

use csv::StringRecord;
use foldhash::{HashSet, HashSetExt};

use super::MAX_COLUMNS;
use super::sample::{Sample, too_long, unknown_format};
use crate::base::error::{Error, Result};
use crate::exchange::crawl::layout::{Dialect, Format, Header, Layout, unnamed_column};
use crate::exchange::crawl::types::widen;
use crate::model::HiveType;
use crate::model::name::folded;

/// A file with one of these is delimited text, even with one column or rows of unequal length.
pub(super) const ENDINGS: [&str; 4] = ["csv", "tsv", "psv", "tab"];
/// A file with one of these, or with no word for an ending, is delimited text if it looks it.
const OTHER_ENDINGS: [&str; 6] = ["txt", "dat", "data", "tbl", "log", "out"];
/// The comma is last, as it is the most likely to be inside values.
const DELIMITERS: [u8; 5] = [1, b'\t', b';', b'|', b','];
const ROWS_FOR_DELIMITER: usize = 200;

/// What is known of the files. The rest is detected.
#[derive(Clone, Debug, Default)]
pub(crate) struct CsvClassifier {
    pub(crate) delimiter: Option<u8>,
    pub(crate) quote: Option<u8>,
    pub(crate) has_header: Option<bool>,
    pub(crate) names: Vec<String>,
    pub(crate) allows_single_column: bool,
    pub(crate) trims: bool,
    /// Whether to use the serde that reads quotes.
    pub(crate) is_quoted: Option<bool>,
}

struct Syntax<'s> {
    text: &'s str,
    is_whole: bool,
    quote: u8,
    has_backslashes: bool,
}

impl Syntax<'_> {
    /// The whole rows among the first `most`.
    fn rows(&self, delimiter: u8, most: usize) -> Vec<StringRecord> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter).quote(self.quote);
        let reader = builder.escape(self.has_backslashes.then_some(b'\\')).from_reader(self.text.as_bytes());
        let is_blank = |row: &StringRecord| row.len() == 1 && !row[0].is_empty() && row[0].trim().is_empty();
        let mut rows = Vec::from_iter(
            reader.into_records().map_while(Result::ok).filter(|row| !is_blank(row)).take(most),
        );
        if !self.is_whole && rows.len() < most {
            rows.pop();
        }
        rows
    }

    /// The share of rows that are as wide as the first, if that has several columns.
    fn regularity(&self, delimiter: u8) -> Option<f64> {
        let rows = self.rows(delimiter, ROWS_FOR_DELIMITER);
        let width = rows.first().map(StringRecord::len).filter(|width| *width > 1)?;
        Some(rows.iter().filter(|row| row.len() == width).count() as f64 / rows.len() as f64)
    }

    fn has_quotes(&self, delimiter: u8, after: usize) -> bool {
        let bytes = self.text.as_bytes();
        let starts_value = |at: usize| at == 0 || [delimiter, b'\n', b'\r'].contains(&bytes[at - 1]);
        memchr::memchr_iter(self.quote, bytes).any(|at| at >= after && starts_value(at))
    }
}

/// Whether a backslash stands before a quote in the middle of a value.
fn has_backslashes(bytes: &[u8], quote: u8) -> bool {
    memchr::memchr_iter(b'\\', bytes).any(|at| match bytes[at + 1..] {
        [next, after, ..] => {
            next == quote && after != quote && !DELIMITERS.contains(&after) && !b"\r\n".contains(&after)
        }
        _ => false,
    })
}

fn number_type(value: &str) -> Option<HiveType> {
    let unsigned = value.strip_prefix('-').unwrap_or(value).as_bytes();
    // A leading zero, as in a postcode, would be lost in a number.
    if !matches!(unsigned, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..] | [b'.', b'0'..=b'9', ..]) {
        return None;
    }
    if unsigned.iter().all(u8::is_ascii_digit) {
        return value.parse::<i64>().ok().map(|_| HiveType::BigInt);
    }
    // Without a point or a sign in it, 12e3 is more likely a code.
    let is_marked = unsigned.iter().any(|byte| b".+-".contains(byte));
    value.parse::<f64>().ok().filter(|number| is_marked && number.is_finite()).map(|_| HiveType::Double)
}

/// The type as which Hive's text serde reads a value.
fn type_of(value: &str) -> HiveType {
    let is_date =
        |text: &str| text.as_bytes().get(4) == Some(&b'-') && text.parse::<jiff::civil::Date>().is_ok();
    let is_time = |text: &str| {
        text.len() >= 8
            && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte))
            && text.parse::<jiff::civil::Time>().is_ok()
    };
    match value.split_at_checked(10) {
        _ if value.is_empty() || value == "\\N" => HiveType::Void,
        _ if value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false") => HiveType::Boolean,
        _ if value == "NaN" => HiveType::Double,
        Some((day, "")) if is_date(day) => HiveType::Date,
        Some((day, time)) if time.strip_prefix(' ').is_some_and(is_time) && is_date(day) => {
            HiveType::Timestamp
        }
        _ => number_type(value).unwrap_or(HiveType::String),
    }
}

fn widen_by(types: &mut Vec<HiveType>, row: &StringRecord, trims: bool) {
    types.resize(types.len().max(row.len()), HiveType::Void);
    for (own, value) in types.iter_mut().zip(row).filter(|(own, _)| **own != HiveType::String) {
        widen(own, &type_of(if trims { value.trim() } else { value }), true);
    }
}

/// `types` are those of the rows after the first.
fn header_of(first: &StringRecord, rest: &[StringRecord], types: &[HiveType]) -> Header {
    let has_digit = |value: &str| value.contains(|c: char| c.is_ascii_digit());
    let (mut in_favour, mut against, mut looks_like_names) = (0, 0, true);
    for (at, name) in first.iter().enumerate() {
        let values = || rest.iter().filter_map(|row| row.get(at)).filter(|value| !value.is_empty());
        let is_typed = types.get(at).is_some_and(|of| !matches!(of, HiveType::String | HiveType::Void));
        let all_have_digits = values().next().is_some() && values().all(has_digit);
        match type_of(name) {
            // pandas gives its index no name.
            HiveType::Void => looks_like_names &= at == 0,
            HiveType::String if is_typed || (all_have_digits && !has_digit(name)) => in_favour += 1,
            HiveType::String => {
                looks_like_names &= name.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '_')
                    && !name.contains('@')
                    && !all_have_digits
                    && values().all(|value| value != name);
            }
            // Years make good names for columns of amounts.
            HiveType::BigInt if name.len() == 4 && types.get(at) == Some(&HiveType::Double) => in_favour += 1,
            _ => against += 1,
        }
    }
    match () {
        () if in_favour > against => Header::Present,
        () if against == 0 && looks_like_names => Header::Likely,
        () => Header::Absent,
    }
}

fn starts_with_header(rows: &[StringRecord]) -> bool {
    let Some((first, rest)) = rows[..rows.len().min(ROWS_FOR_DELIMITER)].split_first() else { return false };
    let mut types = Vec::new();
    rest.iter().for_each(|row| widen_by(&mut types, row, false));
    header_of(first, rest, &types) == Header::Present
}

/// Gives every column a name of its own, on one line.
fn column_names<'n>(given: impl Iterator<Item = &'n str>, width: usize) -> Vec<String> {
    let mut taken = HashSet::new();
    let names = given.map(|name| Vec::from_iter(name.split(char::is_control).map(str::trim)).join(" "));
    let name = |(at, name): (usize, String)| {
        let mut name = String::from_iter(name.trim().chars().take(240));
        if name.is_empty() {
            name = unnamed_column(at);
        }
        while !taken.insert(folded(&name).into_owned()) {
            name = format!("{name}_{at}");
        }
        name
    };
    names.chain(std::iter::repeat(String::new())).take(width).enumerate().map(name).collect()
}

/// `ending` is that of the file's name.
pub(super) fn read(sample: &Sample, ending: &str, settings: &CsvClassifier) -> Result<Option<(Layout, u64)>> {
    let (quote, is_named) = (settings.quote.unwrap_or(b'"'), ENDINGS.contains(&ending));
    if !is_named
        && !OTHER_ENDINGS.contains(&ending)
        && !ending.is_empty()
        && !ending.contains(|c: char| c.is_ascii_digit())
    {
        return Err(unknown_format());
    }
    if !sample.is_whole && !sample.text.contains(['\n', '\r']) {
        return Err(too_long());
    }
    let has_backslashes = has_backslashes(sample.text.as_bytes(), quote);
    let syntax = Syntax { text: &sample.text, is_whole: sample.is_whole, quote, has_backslashes };
    let candidates = settings.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let scored =
        candidates.iter().rev().filter_map(|delimiter| Some((*delimiter, syntax.regularity(*delimiter)?)));
    let best =
        scored.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, regularity)| is_named || *regularity >= 0.9);
    let usual = settings.delimiter.unwrap_or(if ending.starts_with('t') { b'\t' } else { b',' });
    let single = (is_named || settings.allows_single_column).then_some(usual);
    let delimiter = best.map(|(delimiter, _)| delimiter).or(single).ok_or_else(unknown_format)?;

    let rows = syntax.rows(delimiter, usize::MAX);
    let Some((first, rest)) = rows.split_first() else {
        return if sample.is_whole { Ok(None) } else { Err(too_long()) };
    };
    if rows.iter().any(|row| row.len() > MAX_COLUMNS) {
        return Err(Error::invalid(format!("it has more than {MAX_COLUMNS} columns")));
    }
    let is_title = first.len() > 2
        && first.iter().skip(1).all(str::is_empty)
        && !first[0].is_empty()
        && starts_with_header(rest);
    let is_narrow = first.len() == 1 && rest.iter().filter(|row| row.len() > 1).count() * 2 > rest.len();
    if is_title || is_narrow || (sample.text.starts_with("sep=") && first.len() <= 2) {
        return Err(Error::invalid(
            "its first line is not a row like the others; take out the lines before the header",
        ));
    }
    let mut types = Vec::new();
    rest.iter().for_each(|row| widen_by(&mut types, row, settings.trims));
    let header = match settings.has_header {
        Some(true) => Header::Present,
        Some(false) => Header::Absent,
        None => header_of(first, &rest[..rest.len().min(ROWS_FOR_DELIMITER)], &types),
    };
    let has_header = header != Header::Absent;
    if !has_header {
        widen_by(&mut types, first, settings.trims);
    }
    types.resize(types.len().max(first.len()), HiveType::Void);
    let names = match &settings.names[..] {
        [] => column_names(first.iter().filter(|_| has_header), types.len()),
        names => column_names(names.iter().map(String::as_str), types.len()),
    };
    let data_start = rest.first().and_then(|row| row.position()).map_or(usize::MAX, |at| at.byte() as usize);
    // Past the sample, any text may have a delimiter in quotes, which the plain serde would split at.
    let may_have_quotes = !sample.is_whole
        && b",;".contains(&delimiter)
        && types.iter().any(|of| matches!(of, HiveType::String | HiveType::Void));
    let is_multiline = rows.iter().any(|row| row.as_slice().contains(['\n', '\r']));
    let is_quoted = settings.is_quoted.unwrap_or_else(|| {
        is_multiline
            || may_have_quotes
            || syntax.has_quotes(delimiter, if has_header { data_start } else { 0 })
    });
    let dialect =
        Dialect { delimiter: delimiter.into(), quote: quote.into(), header, is_quoted, has_backslashes };
    let layout = Layout::new(Format::Delimited(dialect), &names.into_iter().zip(types).collect());
    Ok(Some((Layout { is_multiline, ..layout }, (rest.len() + usize::from(!has_header)) as u64)))
}
