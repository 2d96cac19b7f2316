//! Partition values as points on an axis of months, days, hours or numbers.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::{SignedDuration, ToSpan};

/// Values that lie more steps apart than this are no series. It is over 50 years of hours.
const MAX_SLOTS: i64 = 500_000;
/// The same for days, which is over a century.
const MAX_DAYS: i64 = 40_000;

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Months,
    Hours,
    Days,
    Numbers,
}

/// The day that a value starts with, and the rest. One far in the future stands for "never", and is no part of a series.
fn date_and_rest(text: &str) -> Option<(Date, &str)> {
    let forms = [("%Y-%m-%d", 10), ("%Y/%m/%d", 10), ("%Y%m%d", 8)].into_iter();
    let mut days =
        forms.filter_map(|(form, len)| Some((Date::strptime(form, text.get(..len)?).ok()?, &text[len..])));
    days.find(|(day, _)| (1900..2200).contains(&day.year()))
}

pub(super) fn date(text: &str) -> Option<Date> {
    date_and_rest(text).map(|(day, _)| day)
}

fn day_number(day: Date) -> i64 {
    day.duration_since(Date::ZERO).as_hours() / 24
}

impl Axis {
    fn position(self, text: &str) -> Option<i64> {
        match self {
            Self::Months => {
                let first = ["", "-01", "01"].into_iter().find_map(|day| date(&format!("{text}{day}")));
                let first = first.filter(|date| date.day() == 1 || *date == date.last_of_month())?;
                Some(i64::from(first.year()) * 12 + i64::from(first.month()) - 1)
            }
            Self::Hours => {
                let (day, rest) = date_and_rest(text)?;
                let hour = rest.trim_start_matches(['T', ' ', '-', '/', '_']).get(..2)?.parse::<u8>().ok();
                hour.filter(|hour| *hour < 24).map(|hour| day_number(day) * 24 + i64::from(hour))
            }
            Self::Days => date(text).map(day_number),
            Self::Numbers => text.parse::<i32>().ok().map(i64::from),
        }
    }

    fn name(self, position: i64) -> String {
        match self {
            Self::Months => {
                Date::ZERO.saturating_add((position as i32).months()).strftime("%Y-%m").to_string()
            }
            Self::Hours => format!("{}T{:02}", Self::Days.name(position / 24), position % 24),
            Self::Days => Date::ZERO.saturating_add(SignedDuration::from_hours(position * 24)).to_string(),
            Self::Numbers => position.to_string(),
        }
    }
}

fn common_step(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { common_step(b, a % b) }
}

/// Evenly spaced points.
#[derive(Clone, Copy)]
pub(super) struct Series {
    axis: Axis,
    first: i64,
    step: i64,
    pub(super) len: usize,
}

impl Series {
    /// The series that distinct values make, if they make one.
    pub(super) fn of(values: &[&str]) -> Option<Self> {
        [Axis::Months, Axis::Hours, Axis::Days, Axis::Numbers]
            .into_iter()
            .find_map(|axis| Self::on(axis, values))
    }

    fn on(axis: Axis, values: &[&str]) -> Option<Self> {
        let placed = Vec::from_iter(values.iter().filter_map(|value| axis.position(value)));
        let (first, last) = (*placed.iter().min()?, *placed.iter().max()?);
        let step = placed.iter().fold(0, |step, position| common_step(position - first, step));
        let step = match axis {
            // Days are daily, unless they are weekly.
            Axis::Days if step != 7 || placed.len() < 3 => 1,
            // One value a day, at the same hour, is a series of days.
            Axis::Hours if step % 24 == 0 => return None,
            Axis::Hours => common_step(step, 24),
            // Months are monthly, unless they are quarters or whole years.
            Axis::Months if step % 3 != 0 || placed.len() < 3 => 1,
            _ => step.max(1),
        };
        // Two points say nothing of the step between hours.
        let step = if axis == Axis::Hours && placed.len() < 3 { 1 } else { step };
        let len = (last - first) / step + 1;
        // A few stray values, such as Hive's name for null, do not spoil a series. Other days show that it is not of months.
        let strays = values.iter().filter(|value| axis.position(value).is_none());
        let is_series = (first < last || (axis == Axis::Days && strays.clone().next().is_none()))
            && strays.clone().count() <= 2 + values.len() / 10
            && match axis {
                Axis::Months => {
                    strays.clone().all(|value| date(value).is_none())
                        && placed.len() == BTreeSet::from_iter(&placed).len()
                }
                Axis::Hours => len <= MAX_SLOTS,
                Axis::Days => len <= MAX_DAYS,
                Axis::Numbers => len <= 2 * placed.len() as i64,
            };
        is_series.then_some(Self { axis, first, step, len: len as usize })
    }

    pub(super) fn slot_of(&self, value: &str) -> Option<usize> {
        self.axis.position(value).map(|position| ((position - self.first) / self.step) as usize)
    }

    pub(super) fn name_of(&self, slot: usize) -> String {
        self.axis.name(self.first + slot as i64 * self.step)
    }
}
