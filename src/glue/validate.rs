//! Holds a request to the types and bounds of botocore's service model, without building anything.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::{
    DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde_json::value::RawValue;

use super::fault::{Fault, Outcome};
use crate::error::Quoted;
use crate::model::Text;

const MAX_REPORTED: usize = 20;

/// Written by scripts/service_model.py. Shapes and patterns refer to each other by position.
#[derive(Default, Deserialize)]
struct Model {
    operations: BTreeMap<String, usize>,
    /// As AWS writes it, and as the regex crate reads it.
    patterns: Vec<(String, String)>,
    shapes: Vec<Shape>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Structure,
    List,
    Map,
    #[default]
    String,
    Integer,
    Double,
    Timestamp,
    Boolean,
    /// Any JSON.
    Document,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shape {
    kind: Kind,
    min: Option<i64>,
    max: Option<i64>,
    /// Outside the strict mode, this takes the place of `max`.
    kind_max: Option<i64>,
    pattern: Option<usize>,
    choices: Vec<String>,
    /// Name, shape, and whether it is required.
    members: Vec<(String, usize, bool)>,
    key: usize,
    item: usize,
    /// Whether it is a column list, which a batch repeats for each partition.
    repeats: bool,
}

/// A test holds the file to the dispatcher's table, and its patterns to the regex crate.
static MODEL: LazyLock<Model> =
    LazyLock::new(|| serde_json::from_str(include_str!("service_model.json")).unwrap_or_default());
static PATTERNS: LazyLock<Vec<std::sync::OnceLock<Option<Regex>>>> =
    LazyLock::new(|| MODEL.patterns.iter().map(|_| std::sync::OnceLock::new()).collect());

fn compiled(pattern: usize) -> Option<&'static Regex> {
    PATTERNS[pattern].get_or_init(|| Regex::new(&MODEL.patterns[pattern].1).ok()).as_ref()
}

fn matches(pattern: usize, text: &str) -> bool {
    // Nearly every pattern only rules out control characters, and nearly all text is plain.
    let is_lenient = MODEL.patterns[pattern].0.starts_with(r"[\u0020-\uD7FF");
    (is_lenient && text.bytes().all(|byte| (b' '..0x80).contains(&byte)))
        || compiled(pattern).is_some_and(|regex| regex.is_match(text))
}

enum Step {
    Member(&'static str),
    Item(usize),
}

struct Findings<'de> {
    is_strict: bool,
    path: Vec<Step>,
    last_columns: &'de str,
    count: usize,
    first: Vec<String>,
}

impl Findings<'_> {
    fn add(&mut self, value: impl fmt::Display, constraint: impl fmt::Display) {
        self.count += 1;
        if self.first.len() == MAX_REPORTED {
            return;
        }
        let mut path = String::new();
        for step in &self.path {
            let _ = match step {
                // Glue calls these two by the names of what they become.
                Step::Member("TableInput") => write!(path, ".table"),
                Step::Member("DatabaseInput") => write!(path, ".database"),
                Step::Member(name) => write!(path, ".{}{}", name[..1].to_lowercase(), &name[1..]),
                Step::Item(number) => write!(path, ".{number}.member"),
            };
        }
        let path = path.trim_start_matches('.');
        self.first
            .push(format!("Value {value}at '{path}' failed to satisfy constraint: Member must {constraint}"));
    }

    fn bound(&mut self, shape: &Shape, measure: &str, found: i64, value: impl fmt::Display) {
        if let Some(min) = shape.min.filter(|min| found < *min) {
            self.add(value, format_args!("have {measure} greater than or equal to {min}"));
        } else if let Some(max) =
            shape.kind_max.filter(|_| !self.is_strict).or(shape.max).filter(|max| found > *max)
        {
            self.add(value, format_args!("have {measure} less than or equal to {max}"));
        }
    }
}

struct Shown<'a>(&'a str);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' ", Quoted(self.0).to_string().trim_matches('"'))
    }
}

struct Check<'a, 'de> {
    shape: &'static Shape,
    findings: &'a mut Findings<'de>,
}

impl<'de> Check<'_, 'de> {
    fn inner(&mut self, shape: usize) -> Check<'_, 'de> {
        Check { shape: &MODEL.shapes[shape], findings: self.findings }
    }

    fn expect<E: Error>(&self, kinds: &[Kind], found: Unexpected<'_>) -> Result<(), E> {
        if kinds.contains(&self.shape.kind) { Ok(()) } else { Err(E::invalid_type(found, self)) }
    }

    fn structure<A: MapAccess<'de>>(mut self, mut map: A) -> Result<bool, A::Error> {
        let (members, mut present) = (&self.shape.members, 0_u64);
        while let Some(name) = map.next_key::<Text>()? {
            let Some(at) = members.iter().position(|(known, ..)| name == *known) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            self.findings.path.push(Step::Member(&members[at].0));
            present |= u64::from(map.next_value_seed(self.inner(members[at].1))?) << at;
            self.findings.path.pop();
        }
        for (_, (name, ..)) in
            members.iter().enumerate().filter(|(at, (.., required))| *required && present >> at & 1 == 0)
        {
            self.findings.path.push(Step::Member(name));
            self.findings.add("null ", "not be null");
            self.findings.path.pop();
        }
        Ok(true)
    }
}

/// Gives whether the value is there, that is, not `null`.
impl<'de> DeserializeSeed<'de> for Check<'_, 'de> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        if self.shape.kind == Kind::Document {
            return Option::<IgnoredAny>::deserialize(deserializer).map(|value| value.is_some());
        }
        if !self.shape.repeats || !self.findings.path.iter().any(|step| matches!(step, Step::Item(_))) {
            return deserializer.deserialize_any(self);
        }
        let text = <&RawValue>::deserialize(deserializer)?.get();
        if std::mem::replace(&mut self.findings.last_columns, text) == text {
            return Ok(true);
        }
        serde_json::Deserializer::from_str(text).deserialize_any(self).map_err(D::Error::custom)
    }
}

impl<'de> Visitor<'de> for Check<'_, 'de> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.shape.kind {
            Kind::Structure | Kind::Map | Kind::Document => "an object",
            Kind::List => "a list",
            Kind::String => "a string",
            Kind::Integer => "an integer",
            Kind::Double | Kind::Timestamp => "a number",
            Kind::Boolean => "true or false",
        })
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<bool, E> {
        self.expect(&[Kind::Boolean], Unexpected::Bool(truth)).map(|()| true)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<bool, E> {
        self.expect(&[Kind::Double, Kind::Timestamp], Unexpected::Float(number))?;
        self.findings.bound(self.shape, "value", number.floor() as i64, format_args!("'{number}' "));
        Ok(true)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<bool, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<bool, E> {
        self.expect(&[Kind::Integer, Kind::Double, Kind::Timestamp], Unexpected::Signed(number))?;
        self.findings.bound(self.shape, "value", number, format_args!("'{number}' "));
        Ok(true)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<bool, E> {
        if self.shape.kind == Kind::Double && ["NaN", "Infinity", "-Infinity"].contains(&text) {
            return Ok(true);
        }
        self.expect(&[Kind::String], Unexpected::Other("a string"))?;
        self.findings.bound(self.shape, "length", text.chars().count() as i64, Shown(text));
        if let Some(pattern) = self.shape.pattern.filter(|pattern| !matches(*pattern, text)) {
            self.findings.add(
                Shown(text),
                format_args!("satisfy regular expression pattern: {}", MODEL.patterns[pattern].0),
            );
        }
        if !self.shape.choices.is_empty() && !self.shape.choices.iter().any(|choice| choice == text) {
            self.findings.add(
                Shown(text),
                format_args!("satisfy enum value set: [{}]", self.shape.choices.join(", ")),
            );
        }
        Ok(true)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<bool, A::Error> {
        self.expect(&[Kind::List], Unexpected::Seq)?;
        for count in 0.. {
            self.findings.path.push(Step::Item(count + 1));
            let item = list.next_element_seed(self.inner(self.shape.item))?;
            self.findings.path.pop();
            if item.is_none() {
                self.findings.bound(self.shape, "length", count as i64, "");
                break;
            }
        }
        Ok(true)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<bool, A::Error> {
        if self.shape.kind == Kind::Structure {
            return self.structure(map);
        }
        self.expect(&[Kind::Map], Unexpected::Map)?;
        let mut count = 0;
        while map.next_key_seed(self.inner(self.shape.key))?.is_some() {
            map.next_value_seed(self.inner(self.shape.item))?;
            count += 1;
        }
        self.findings.bound(self.shape, "length", count, "");
        Ok(true)
    }
}

/// The outer error is for bad JSON or a wrong type, and the inner one for a broken bound.
pub(super) fn check(operation: &str, json: &str, is_strict: bool) -> serde_json::Result<Outcome<()>> {
    let Some(shape) = MODEL.operations.get(operation) else {
        return Ok(Err(Fault::internal("the operation is missing from the service model")));
    };
    let mut findings =
        Findings { is_strict, path: Vec::new(), last_columns: "", count: 0, first: Vec::new() };
    serde_json::Deserializer::from_str(json)
        .deserialize_map(Check { shape: &MODEL.shapes[*shape], findings: &mut findings })?;
    let (count, listed) = (findings.count, findings.first.join("; "));
    Ok(match count {
        0 => Ok(()),
        1 => Err(Fault::new("ValidationException", format_args!("1 validation error detected: {listed}"))),
        _ => Err(Fault::new(
            "ValidationException",
            format_args!("{count} validation errors detected: {listed}"),
        )),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_covers_the_dispatcher_and_its_patterns_compile() {
        let mut operations: Vec<&str> = crate::glue::Glue::operations().collect();
        operations.sort_unstable();
        assert_eq!(MODEL.operations.keys().collect::<Vec<_>>(), operations, "run scripts/service_model.py");
        assert!((0..MODEL.patterns.len()).all(|pattern| compiled(pattern).is_some()));
        assert!(MODEL.shapes.iter().all(|shape| shape.members.len() <= 64));
    }
}
