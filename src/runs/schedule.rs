//! AWS's cron expressions, and the times at which a catalog's schedules fire.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value;

use super::definition::{CRAWLER, SINCE, TRIGGER};
use crate::catalog::View;
use crate::error::{Error, Quoted, Result};
use crate::model::{Text, Timestamp};

/// How many missed times of one schedule are made up for, after a long stop or a leap of the clock.
const MAX_MISSED: usize = 100;

const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// Writes a range that wraps around, such as the hours `20-2`, as two.
fn unwrapped(field: &str, [least, most]: [usize; 2]) -> String {
    let number = |text: &str| {
        text.parse()
            .ok()
            .or_else(|| Some(1 + MONTHS.iter().position(|month| month.eq_ignore_ascii_case(text))?))
    };
    let parts = field.split(',').map(|part| match part.split_once('-') {
        Some((from, to)) if number(to).is_some() && number(from) > number(to) => {
            format!("{from}-{most},{least}-{to}")
        }
        _ => part.to_owned(),
    });
    Vec::from_iter(parts).join(",")
}

pub(super) fn parse(expression: &str) -> Result<Cron> {
    let bad = |why: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "the schedule {} is not valid: {why}; write it like cron(15 12 * * ? *)",
            Quoted(expression)
        ))
    };
    let inner = expression
        .trim()
        .strip_prefix("cron(")
        .and_then(|rest| rest.strip_suffix(')'))
        .filter(|inner| inner.is_ascii() && inner.len() < 1024);
    let [minute, hour, day, month, weekday, year] =
        inner.unwrap_or_default().split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err(bad(&"it needs six fields, from the minute to the year"));
    };
    if (day == "?") == (weekday == "?") || inner.unwrap_or_default().matches('?').count() > 1 {
        return Err(bad(&"either the day of the month or the day of the week must be ?, and no other field"));
    }
    if weekday.contains('+') || (weekday.contains('#') && weekday.contains(',')) {
        return Err(bad(&"the day of the week takes no +, and no list with a #"));
    }
    let years = year.split(',').flat_map(|part| part.split('/').next().unwrap_or_default().split('-'));
    if years.filter_map(|year| year.parse::<u64>().ok()).any(|year| !(1970..=2199).contains(&year)) {
        return Err(bad(&"the years are 1970 to 2199"));
    }
    let [minute, hour, day, month] = [(minute, [0, 59]), (hour, [0, 23]), (day, [1, 31]), (month, [1, 12])]
        .map(|(field, ends)| unwrapped(field, ends));
    let weekday = if weekday == "L" { "SAT" } else { weekday };
    let parser = CronParser::builder()
        .seconds(Seconds::Required)
        .year(Year::Required)
        .alternative_weekdays(true)
        .sloppy_ranges(true)
        .build();
    parser.parse(&format!("0 {minute} {hour} {day} {month} {weekday} {year}")).map_err(|why| bad(&why))
}

fn civil(time: Timestamp) -> Option<DateTime> {
    jiff::Timestamp::from_second(time.as_seconds()).ok().map(|time| Offset::UTC.to_datetime(time))
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scheduled {
    Trigger(Text),
    Crawler(Text),
}

pub(super) struct Schedule {
    pub(super) of: Scheduled,
    cron: Cron,
    since: Timestamp,
}

impl Schedule {
    /// Those that are switched on.
    pub(super) fn all(view: &View) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        let mut add = |of, expression: &Value, definition: &Value| {
            let since = serde_json::from_value(definition[SINCE].clone()).unwrap_or_default();
            all.extend(expression.as_str().and_then(|text| parse(text).ok()).map(|cron| Self {
                of,
                cron,
                since,
            }));
        };
        for entry in TRIGGER.shelf.list(view, "", "") {
            let (name, trigger) = entry?;
            if trigger["Type"] == "SCHEDULED" && trigger["State"] == "ACTIVATED" {
                add(Scheduled::Trigger(name), &trigger["Schedule"], &trigger);
            }
        }
        for entry in CRAWLER.shelf.list(view, "", "") {
            let (name, crawler) = entry?;
            if crawler["Schedule"]["State"] == "SCHEDULED" {
                add(Scheduled::Crawler(name), &crawler["Schedule"]["ScheduleExpression"], &crawler);
            }
        }
        Ok(all)
    }

    /// Its times past `after` and up to `until`, latest first.
    pub(super) fn times(&self, after: Timestamp, until: Timestamp) -> impl Iterator<Item = Timestamp> {
        let latest = civil(until).and_then(|until| self.cron.find_previous_occurrence(&until, true).ok());
        let times =
            std::iter::successors(latest, |time| self.cron.find_previous_occurrence(time, false).ok());
        let times = times
            .map_while(|time| Offset::UTC.to_timestamp(time).ok())
            .map(|time| Timestamp::from_seconds(time.as_second()));
        times.take_while(move |time| *time > after.max(self.since)).take(MAX_MISSED)
    }
}
