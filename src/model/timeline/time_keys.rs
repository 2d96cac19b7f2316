//! Which of a table's partition keys tell the time.

use super::axis::date;
use crate::model::{Column, Text};

/// What people call the keys of a time that is split into parts.
const PARTS: [&[&str]; 4] = [
    &["year", "yr", "yyyy", "y"],
    &["month", "mon", "mm", "m"],
    &["day", "dd", "dom", "d"],
    &["hour", "hr", "hh", "h"],
];
const RANGES: [std::ops::RangeInclusive<u16>; 4] = [1900..=2199, 1..=12, 1..=31, 0..=23];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Their positions, from the largest unit to the smallest.
pub(super) struct TimeKeys(pub(super) Vec<usize>);

fn is_called_part(key: &Column, part: usize) -> bool {
    key.name
        .rsplit('_')
        .next()
        .is_some_and(|word| PARTS[part].iter().any(|name| word.eq_ignore_ascii_case(name)))
}

impl TimeKeys {
    /// A key of dates or a year with its month and day, and then an hour. Without those it is the first key.
    /// `samples` are the values of a few partitions.
    pub(super) fn of(keys: &[Column], samples: &[Vec<Text>]) -> Self {
        let values = |key: usize| samples.iter().filter_map(move |values| values.get(key));
        // A crawler's names for bare folders say nothing, so their values must.
        let is_bare_part = |key: usize, part: usize| {
            keys.get(key).is_some_and(|key| key.name.starts_with("partition_"))
                && values(key).all(|value| value.parse().is_ok_and(|number| RANGES[part].contains(&number)))
        };
        let find_part = |part: usize, before: Option<usize>| {
            let named = keys.iter().position(|key| is_called_part(key, part));
            named.or_else(|| {
                (0..keys.len())
                    .find(|key| before.is_none_or(|before| *key == before + 1) && is_bare_part(*key, part))
            })
        };
        let mut parts = Vec::new();
        while let Some(key) =
            (parts.len() < PARTS.len()).then(|| find_part(parts.len(), parts.last().copied())).flatten()
        {
            parts.push(key);
        }
        let with_ending = |ending: &'static str| {
            (0..keys.len()).find(|key| values(*key).any(|value| date(&format!("{value}{ending}")).is_some()))
        };
        Self(match with_ending("") {
            Some(day) if parts.len() < 3 || parts.contains(&day) => {
                [day].into_iter().chain(find_part(3, Some(day)).filter(|hour| *hour != day)).collect()
            }
            _ if parts.len() > 1 => parts,
            _ => vec![with_ending("-01").or(parts.first().copied()).unwrap_or(0)],
        })
    }

    /// One text for the values of these keys.
    pub(super) fn value(&self, values: &[Text]) -> Text {
        let part = |key: &usize| values.get(*key).map_or("", Text::as_str);
        let padded = |part: &str| {
            let month = MONTHS
                .iter()
                .position(|name| part.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(name)));
            month.map_or_else(|| format!("{part:0>2}"), |month| format!("{:02}", month + 1))
        };
        match &self.0[..] {
            [only] => part(only).into(),
            keys => Vec::from_iter(keys.iter().map(part).map(padded)).join("-").into(),
        }
    }
}
