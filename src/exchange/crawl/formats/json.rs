//! JSON: an object on each line, objects one after another, or an array of them.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::sample::{Sample, too_long};
use crate::base::error::{Error, Quoted, Result};
use crate::exchange::crawl::layout::{Format, Layout};
use crate::exchange::crawl::types::{Fields, merge_by_name, widen};
use crate::model::HiveType;

/// A nested object with more members than this has data for keys, and is kept as text.
const MAX_FIELDS: usize = 1000;

#[derive(Clone, Debug)]
enum Step {
    Member(String),
    Element(usize),
    Every,
}

/// Where in each document the rows are.
#[derive(Clone, Debug, Default)]
pub(crate) struct JsonClassifier {
    path: Option<String>,
    steps: Vec<Step>,
}

impl JsonClassifier {
    /// Reads the part of JSONPath that Glue takes: `$`, `.name`, `['name']`, `[3]` and `*`.
    pub(crate) fn new(path: &str) -> Result<Self> {
        let parse = || {
            let (mut rest, mut steps) = (path.trim().strip_prefix('$')?, Vec::new());
            while !rest.is_empty() {
                let (step, after) = match rest.strip_prefix('.').filter(|rest| !rest.starts_with('[')) {
                    Some(rest) => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
                    None => rest.trim_start_matches('.').strip_prefix('[')?.split_once(']')?,
                };
                steps.push(match (step, step.parse()) {
                    ("", _) => return None,
                    ("*", _) => Step::Every,
                    (_, Ok(position)) if !rest.starts_with('.') => Step::Element(position),
                    _ => Step::Member(step.trim_matches(['\'', '"']).to_owned()),
                });
                rest = after;
            }
            Some(steps)
        };
        let steps = parse().ok_or_else(|| {
            Error::invalid(format!("the JsonPath {} is not like $.records[*]", Quoted(path)))
        })?;
        Ok(Self { path: Some(path.to_owned()), steps })
    }
}

/// The type of any value. Reading it builds no tree of values, and keeps the members' order.
struct TypeOf(HiveType);

fn capped(of: &mut HiveType) {
    match of {
        HiveType::Struct(fields) if fields.len() > MAX_FIELDS => *of = HiveType::String,
        HiveType::Struct(fields) => fields.iter_mut().for_each(|(_, of)| capped(of)),
        HiveType::Array(element) => capped(element),
        _ => {}
    }
}

fn merge(own: &mut HiveType, other: &HiveType) {
    if own != other {
        widen(own, other, true);
        capped(own);
    }
}

fn read_fields<'de, A: MapAccess<'de>>(mut map: A) -> Result<Fields, A::Error> {
    let mut fields = Vec::new();
    while let Some((name, TypeOf(of))) = map.next_entry()? {
        fields.push((name, of));
    }
    Ok(fields)
}

/// Hive's serdes take `ID` and `id` for one member.
fn distinct(fields: &Fields) -> Fields {
    let mut distinct = Vec::new();
    merge_by_name(&mut distinct, fields, merge);
    distinct
}

struct TypeVisitor;

impl<'de> Visitor<'de> for TypeVisitor {
    type Value = HiveType;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<HiveType, E> {
        Ok(HiveType::Void)
    }

    fn visit_bool<E>(self, _: bool) -> Result<HiveType, E> {
        Ok(HiveType::Boolean)
    }

    // A sample cannot show that every number fits an int.
    fn visit_i64<E>(self, _: i64) -> Result<HiveType, E> {
        Ok(HiveType::BigInt)
    }

    fn visit_u64<E>(self, number: u64) -> Result<HiveType, E> {
        Ok(i64::try_from(number).map_or(HiveType::Decimal { precision: 20, scale: 0 }, |_| HiveType::BigInt))
    }

    fn visit_f64<E>(self, _: f64) -> Result<HiveType, E> {
        Ok(HiveType::Double)
    }

    fn visit_str<E>(self, _: &str) -> Result<HiveType, E> {
        Ok(HiveType::String)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<HiveType, A::Error> {
        let mut element = HiveType::Void;
        while let Some(TypeOf(of)) = items.next_element()? {
            merge(&mut element, &of);
        }
        Ok(HiveType::Array(element.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<HiveType, A::Error> {
        let fields = read_fields(map)?;
        Ok(if fields.len() > MAX_FIELDS { HiveType::String } else { HiveType::Struct(distinct(&fields)) })
    }
}

impl<'de> Deserialize<'de> for TypeOf {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypeVisitor).map(Self)
    }
}

#[derive(Default)]
struct Rows {
    fields: Fields,
    count: u64,
    /// About how many fields have been looked at, which is limited since rows may share none.
    work: usize,
}

/// Follows a path and notes each row as it ends, so that those before the end of the sample count.
struct Finder<'r> {
    steps: &'r [Step],
    rows: &'r mut Rows,
}

impl<'de> DeserializeSeed<'de> for Finder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// A value that has no rows in it. Its text stays out of the error.
macro_rules! no_rows {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E: serde::de::Error>(self $(, _: $value)?) -> Result<(), E> {
            if self.steps.is_empty() { Err(E::custom("a row is not an object")) } else { Ok(()) }
        }
    )*};
}

impl<'de> Visitor<'de> for Finder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    no_rows!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (step, steps) = self.steps.split_first().unwrap_or((&Step::Every, &[]));
        for position in 0.. {
            let item = match step {
                Step::Element(wanted) if *wanted != position => items.next_element::<IgnoredAny>()?.map(drop),
                Step::Member(_) => items.next_element::<IgnoredAny>()?.map(drop),
                _ => items.next_element_seed(Finder { steps, rows: self.rows })?,
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        const MAX_WORK: usize = 2_000_000;
        let Some((step, steps)) = self.steps.split_first() else {
            let fields = read_fields(map)?;
            if self.rows.work < MAX_WORK {
                merge_by_name(&mut self.rows.fields, &fields, merge);
            }
            self.rows.work += self.rows.fields.len();
            self.rows.count += 1;
            return Ok(());
        };
        while let Some(name) = map.next_key::<String>()? {
            match step {
                Step::Member(wanted) if *wanted != name => map.next_value::<IgnoredAny>().map(drop)?,
                Step::Element(_) => map.next_value::<IgnoredAny>().map(drop)?,
                _ => map.next_value_seed(Finder { steps, rows: self.rows })?,
            }
        }
        Ok(())
    }
}

/// Python writes these for numbers that JSON lacks. Each stands after a colon, and is replaced by a number as long.
const NOT_NUMBERS: [(&str, &str); 3] =
    [(": NaN", ": 0.0"), (": Infinity", ": 0.000000"), (": -Infinity", ": 0.0000000")];

pub(super) fn read(sample: &Sample, classifier: &JsonClassifier) -> Result<Option<(Layout, u64)>> {
    let text =
        NOT_NUMBERS.iter().fold(sample.text.clone(), |text, (word, number)| text.replace(word, number));
    let (mut input, mut rows, mut documents) =
        (serde_json::Deserializer::from_str(&text), Rows::default(), 0);
    let mut ahead = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
    while ahead.next().is_some() {
        match (Finder { steps: &classifier.steps, rows: &mut rows }).deserialize(&mut input) {
            Ok(()) => documents += 1,
            Err(fault) if fault.is_eof() && !sample.is_whole && rows.count == 0 => return Err(too_long()),
            Err(fault) if fault.is_eof() && !sample.is_whole => break,
            Err(fault) => {
                let line = text.lines().nth(fault.line().saturating_sub(1)).unwrap_or_default();
                let hint = if line.contains("NaN") || line.contains("Infinity") {
                    "; JSON has no NaN or Infinity"
                } else {
                    ""
                };
                return Err(Error::invalid(format!("its JSON cannot be read: {fault}{hint}")));
            }
        }
    }
    if rows.count == 0 && classifier.path.is_some() {
        return Err(Error::invalid("the classifier's path finds nothing in it"));
    }
    let lines = text.lines().filter(|line| !line.trim().is_empty()).count();
    let format = Format::Json { is_array: text.trim_start().starts_with('['), path: classifier.path.clone() };
    let is_multiline = lines > documents + usize::from(!sample.is_whole);
    Ok((rows.count > 0).then(|| (Layout { is_multiline, ..Layout::new(format, &rows.fields) }, rows.count)))
}
