//! Finding one type for the values of several files.
//!
//! `void` is the type of a column that has only nulls so far.

use foldhash::{HashMap, HashMapExt};

use crate::model::HiveType;
use crate::model::name::folded;

pub(super) const MAX_DEPTH: usize = 60;
const MAX_PRECISION: u32 = 38;

pub(super) type Fields = Vec<(String, HiveType)>;

/// The digits before and after the point that hold every value.
fn digits(of: &HiveType) -> Option<(u32, u32)> {
    match of {
        HiveType::TinyInt => Some((3, 0)),
        HiveType::SmallInt => Some((5, 0)),
        HiveType::Int => Some((10, 0)),
        HiveType::BigInt => Some((19, 0)),
        HiveType::Decimal { precision, scale } => Some((precision.saturating_sub(*scale), *scale)),
        _ => None,
    }
}

fn wider_primitive(a: &HiveType, b: &HiveType) -> Option<HiveType> {
    let is_float = |of: &HiveType| matches!(of, HiveType::Float | HiveType::Double);
    let is_text = |of: &HiveType| matches!(of, HiveType::Char(_) | HiveType::Varchar(_));
    match (digits(a), digits(b)) {
        _ if a.widens_to(b) => Some(b.clone()),
        _ if b.widens_to(a) => Some(a.clone()),
        (Some(a), Some(b)) => {
            let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
            let precision = whole.saturating_add(scale);
            (precision <= MAX_PRECISION).then_some(HiveType::Decimal { precision, scale })
        }
        (Some(_), None) if is_float(b) => Some(HiveType::Double),
        (None, Some(_)) if is_float(a) => Some(HiveType::Double),
        _ => (is_text(a) && is_text(b)).then_some(HiveType::String),
    }
}

fn is_nested(of: &HiveType) -> bool {
    matches!(of, HiveType::Array(_) | HiveType::Map(_) | HiveType::Struct(_) | HiveType::Union(_))
}

/// Widens `own` to hold `other` too. Returns whether it could: where they clash, it becomes a string.
///
/// No reader turns a nested value of a binary format into a string, so unless `is_text`, such a clash leaves `own` as it is.
pub(super) fn widen(own: &mut HiveType, other: &HiveType, is_text: bool) -> bool {
    match (own, other) {
        (own, other) if own == other || *other == HiveType::Void => true,
        (own @ HiveType::Void, other) => {
            *own = other.clone();
            true
        }
        (HiveType::Array(own), HiveType::Array(other)) => widen(own, other, is_text),
        (HiveType::Map(own), HiveType::Map(other)) => {
            widen(&mut own[0], &other[0], is_text) & widen(&mut own[1], &other[1], is_text)
        }
        (HiveType::Struct(own), HiveType::Struct(other)) => {
            let mut fits = true;
            merge_by_name(own, other, |own, other| fits &= widen(own, other, is_text));
            fits
        }
        (own, other) if !is_text && (is_nested(own) || is_nested(other)) => false,
        (own, other) => {
            let wider = wider_primitive(own, other).filter(|wider| !is_nested(wider));
            let fits = wider.is_some();
            *own = wider.unwrap_or(HiveType::String);
            fits
        }
    }
}

/// Adds the fields that `own` lacks, and merges the others. Names are compared without case.
pub(super) fn merge_by_name<T: Clone>(
    own: &mut Vec<(String, T)>,
    other: &[(String, T)],
    mut merge: impl FnMut(&mut T, &T),
) {
    // Files and records nearly always have their fields in the same order.
    let in_step = own.iter().zip(other).take_while(|(own, other)| own.0 == other.0).count();
    own.iter_mut().zip(&other[..in_step]).for_each(|(own, other)| merge(&mut own.1, &other.1));
    if in_step == other.len() {
        return;
    }
    let mut positions = HashMap::with_capacity(own.len());
    positions.extend(own.iter().enumerate().map(|(at, (name, _))| (folded(name).into_owned(), at)));
    for field in &other[in_step..] {
        match *positions.entry(folded(&field.0).into_owned()).or_insert(own.len()) {
            at if at < own.len() => merge(&mut own[at].1, &field.1),
            _ => own.push(field.clone()),
        }
    }
}

/// The type as text that [`HiveType::parse`] reads back. With `is_final`, what is still unknown is a string.
pub(super) fn type_text(of: &HiveType, is_final: bool) -> String {
    let inner = |of: &HiveType| type_text(of, is_final);
    let field = |(name, of): &(String, HiveType)| {
        let is_plain = !name.is_empty() && name.trim() == name && !name.contains([':', '<', '>', ',', '`']);
        if is_plain {
            format!("{name}:{}", inner(of))
        } else {
            format!("`{}`:{}", name.replace('`', "_"), inner(of))
        }
    };
    match of {
        HiveType::Void if is_final => "string".to_owned(),
        HiveType::Decimal { precision, .. } if is_final && *precision > MAX_PRECISION => "binary".to_owned(),
        HiveType::Struct(fields) if fields.is_empty() && is_final => "string".to_owned(),
        HiveType::Struct(fields) => format!("struct<{}>", Vec::from_iter(fields.iter().map(field)).join(",")),
        HiveType::Array(element) => format!("array<{}>", inner(element)),
        HiveType::Map(pair) => format!("map<{},{}>", inner(&pair[0]), inner(&pair[1])),
        HiveType::Union(members) => {
            format!("uniontype<{}>", Vec::from_iter(members.iter().map(inner)).join(","))
        }
        // Spark's name for the one timestamp that Hive has.
        HiveType::Unknown(name) if name == "timestamp_ntz" => "timestamp".to_owned(),
        plain => plain.to_string(),
    }
}

/// [`widen`] for types as text.
pub(super) fn widen_text(own: &mut String, other: &str, is_text: bool) -> bool {
    if own == other {
        return true;
    }
    let mut parsed = HiveType::parse(own);
    let fits = widen(&mut parsed, &HiveType::parse(other), is_text);
    *own = type_text(&parsed, false);
    fits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_widen_the_same_in_either_order() {
        for (a, b, wider, fits) in [
            ("int", "bigint", "bigint", true),
            ("bigint", "float", "double", true),
            ("decimal(10,2)", "decimal(6,4)", "decimal(12,4)", true),
            ("int", "decimal(5,2)", "decimal(12,2)", true),
            ("void", "date", "date", true),
            ("char(3)", "varchar(2)", "string", true),
            (
                "array<struct<`a:b`:int>>",
                "array<struct<`a:b`:bigint,c:void>>",
                "array<struct<`a:b`:bigint,c:void>>",
                true,
            ),
            ("decimal(38,0)", "decimal(38,9)", "string", false),
            ("map<string,int>", "map<string,boolean>", "map<string,string>", false),
        ] {
            for (own, other) in [(a, b), (b, a)] {
                let mut own = own.to_owned();
                assert_eq!((widen_text(&mut own, other, false), own.as_str()), (fits, wider), "{a} and {b}");
            }
        }
    }
}
