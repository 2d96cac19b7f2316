//! The partition expression language: parse, type, plan, evaluate. It knows nothing of storage.
//!
//! Literals are encoded like stored values, so a filter runs on a partition's key without decoding it.

mod choice;
mod lexer;
mod like;
mod parser;
mod plan;
mod ranges;

use smallvec::SmallVec;

use self::choice::Choice;
use self::like::Pattern;
pub(crate) use self::plan::{Lookup, is_points};
pub(crate) use self::ranges::{Ranges, Span};
use crate::base::codec::{Decoder, step_past_prefix};
use crate::base::error::{Error, Result};
use crate::model::Column;
use crate::model::value::{END, TEXT, component_len, components, take_text};

const MAX_FILTER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Kind,
    /// Also holds dates and timestamps to Glue's rules, so that a client's filter that works here works there.
    Wire,
    /// Double quotes always hold a value, and the patterns of `LIKE` have `.*` and `.` too.
    Hive,
    /// Only what Glue itself takes.
    Strict,
}

/// A typed condition on a partition's values, with no NOT left in it.
#[derive(Clone, Debug)]
enum Expr {
    All(Vec<Expr>),
    Any(Vec<Expr>),
    /// An `Any` that has been made quick to test. It comes only after planning.
    Choice(Box<Choice>),
    Within {
        key: usize,
        ranges: Ranges,
    },
    Like {
        key: usize,
        pattern: Pattern,
        negated: bool,
    },
}

impl Expr {
    fn join(terms: Vec<Self>, all: bool) -> Self {
        match <[Self; 1]>::try_from(terms) {
            Ok([only]) => only,
            Err(terms) if all => Self::All(terms),
            Err(terms) => Self::Any(terms),
        }
    }

    fn within(key: usize, ranges: Ranges, negated: bool) -> Self {
        Self::Within { key, ranges: if negated { ranges.negated() } else { ranges } }
    }

    /// Whether the bounds on each key say all that the condition does.
    fn is_all_bounds(&self) -> bool {
        match self {
            Self::Within { .. } => true,
            Self::All(terms) => terms.iter().all(Self::is_all_bounds),
            Self::Any(terms) => terms.windows(2).all(
                |pair| matches!(pair, [Self::Within { key: a, .. }, Self::Within { key: b, .. }] if a == b),
            ),
            Self::Like { .. } | Self::Choice(_) => false,
        }
    }

    fn tests(&self, wanted: usize) -> bool {
        match self {
            Self::All(terms) | Self::Any(terms) => terms.iter().any(|term| term.tests(wanted)),
            Self::Within { key, .. } | Self::Like { key, .. } => *key == wanted,
            Self::Choice(_) => true,
        }
    }

    fn holds(&self, values: &[&[u8]]) -> bool {
        let value = |key: &usize| values.get(*key).copied().unwrap_or(&[END]);
        match self {
            Self::All(terms) => terms.iter().all(|term| term.holds(values)),
            Self::Any(terms) => terms.iter().any(|term| term.holds(values)),
            Self::Choice(choice) => choice.holds(values),
            Self::Within { key, ranges } => ranges.contains(value(key)),
            Self::Like { key, pattern, negated } => match value(key) {
                [TEXT, body @ ..] => {
                    take_text(&mut Decoder(body)).is_ok_and(|text| pattern.matches(&text) != *negated)
                }
                _ => false,
            },
        }
    }
}

/// What is wrong with a filter, and at which byte.
struct Fault {
    at: usize,
    message: String,
}

impl Fault {
    fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Filter {
    /// `None` when the bounds are the whole condition.
    residue: Option<Expr>,
    /// For each key, a set that holds its value in every match.
    pub(crate) bounds: Vec<Ranges>,
    pub(crate) routes: Vec<Vec<Lookup>>,
    /// The keys that it names.
    pub(crate) tested: Vec<usize>,
}

impl Filter {
    /// Returns `None` for a blank filter, which Trino and Hive send to mean no filter.
    pub(crate) fn parse(text: &str, keys: &[Column], dialect: Dialect) -> Result<Option<Self>> {
        if text.len() > MAX_FILTER_BYTES {
            return Err(Error::invalid("the filter is longer than 1 MiB; split it into several"));
        }
        if text.trim().is_empty() {
            return Ok(None);
        }
        // Hive escapes a quote with a backslash, while in plain SQL a value may end with one.
        let parsed = parser::parse(text, keys, dialect, true).or_else(|fault| {
            if text.contains('\\') {
                parser::parse(text, keys, dialect, false).map_err(|_| fault)
            } else {
                Err(fault)
            }
        });
        let expr = parsed.map_err(|Fault { at, message }| {
            Error::invalid(format!("bad filter at character {}: {message}", text[..at].chars().count() + 1))
                .at(at)
        })?;
        let mut bounds: Vec<Ranges> = (0..keys.len()).map(|key| expr.bounds(key)).collect();
        let routes = plan::routes(&expr, &bounds);
        while bounds.pop_if(|ranges| ranges.is_everything()).is_some() {}
        let tested = (0..keys.len()).filter(|key| expr.tests(*key)).collect();
        Ok(Some(Self {
            tested,
            residue: (!expr.is_all_bounds()).then(|| expr.indexed(keys.len())),
            bounds,
            routes,
        }))
    }

    /// Whether encoded values that lie within the bounds match.
    #[inline]
    pub(crate) fn accepts(&self, values: &[u8]) -> bool {
        self.residue.as_ref().is_none_or(|expr| expr.holds(&components(values).collect::<SmallVec<[_; 8]>>()))
    }
}

/// Checks the components of `key` from byte `start` on against their bounds. If one is outside,
/// sets `next` to the least greater key that could be inside, and returns false.
#[inline]
pub(crate) fn is_within<'a>(
    bounds: impl IntoIterator<Item = &'a Ranges>,
    key: &[u8],
    mut start: usize,
    next: &mut Vec<u8>,
) -> bool {
    for ranges in bounds {
        let len = component_len(&key[start..]).unwrap_or(0);
        let component = if len == 0 { &[END] } else { &key[start..start + len] };
        let span = ranges.at_or_after(component);
        if span.is_none_or(|(low, _)| component < low.as_slice()) {
            next.clear();
            match span {
                // A partition with too few values says nothing of its neighbours.
                _ if len == 0 => next.extend(key.iter().chain(&[0])),
                Some((low, _)) => next.extend(key[..start].iter().chain(low)),
                None => {
                    next.extend_from_slice(&key[..start]);
                    step_past_prefix(next);
                }
            }
            return false;
        }
        start += len;
    }
    true
}
