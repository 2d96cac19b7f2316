//! A table's partitions along its keys of time, and the hours, days, months or numbers that are missing from them.

mod axis;
mod time_keys;

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;

use self::axis::Series;
use self::time_keys::TimeKeys;
use super::{Column, Text};

const SAMPLES: usize = 100;
/// Of the time, and of the other keys together.
const MAX_VALUES: usize = 500_000;

/// A value, and how many partitions have it.
pub(crate) type Slot = (String, u64);

/// Hours, days, months or numbers that no partition has, between two that some do.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Gap {
    /// The first that is missing, such as `2026-08-01`, or `2026-08-01T07` for an hour.
    pub first: String,
    /// The last.
    pub last: String,
    /// How many are missing.
    pub count: u64,
    /// The other keys with their values, if it is only there that they are missing.
    #[serde(serialize_with = "as_map")]
    pub within: Vec<(Text, Text)>,
}

fn as_map<S: serde::Serializer>(pairs: &[(Text, Text)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

fn between(first: &str, last: &str) -> String {
    if first == last { first.to_owned() } else { format!("{first} to {last}") }
}

impl Gap {
    fn span(&self) -> String {
        between(&self.first, &self.last)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within =
            Vec::from_iter(self.within.iter().map(|(key, value)| format!("{key}={value}"))).join("/");
        write!(f, "{}{}{within}", self.span(), if within.is_empty() { "" } else { " in " })
    }
}

pub(crate) fn span(slots: &[Slot]) -> String {
    slots.first().zip(slots.last()).map(|(first, last)| between(&first.0, &last.0)).unwrap_or_default()
}

#[derive(Default)]
pub(crate) struct Timeline {
    /// The names of the keys of time.
    pub(crate) key: String,
    /// In order. If the values make a series, those that are missing have a count of 0.
    pub(crate) slots: Vec<Slot>,
    pub(crate) gaps: Vec<Gap>,
    pub(crate) is_cut_short: bool,
    /// Why there may be gaps that were not found.
    pub(crate) doubt: Option<String>,
}

/// Takes the values of partitions one by one.
pub(crate) struct Survey<'k> {
    keys: &'k [Column],
    /// The first partitions wait here until the keys of time are chosen by them.
    samples: Vec<Vec<Text>>,
    time_keys: Option<TimeKeys>,
    /// Each time in the order that it came in, with its count, and the position of each.
    times: Vec<(Text, u64)>,
    positions: HashMap<Text, u32>,
    /// The times that each list of values of the other keys has.
    groups: BTreeMap<Vec<Text>, Vec<u32>>,
    is_cut_short: bool,
}

impl<'k> Survey<'k> {
    pub(crate) fn new(keys: &'k [Column]) -> Self {
        let (samples, time_keys, times, positions, groups, is_cut_short) = Default::default();
        Self { keys, samples, time_keys, times, positions, groups, is_cut_short }
    }

    fn choose_keys(&mut self) {
        self.time_keys = Some(TimeKeys::of(self.keys, &self.samples));
        std::mem::take(&mut self.samples).into_iter().for_each(|values| self.add(values));
    }

    pub(crate) fn add(&mut self, mut values: Vec<Text>) {
        let Some(time_keys) = &self.time_keys else {
            self.samples.push(values);
            return if self.samples.len() == SAMPLES {
                self.choose_keys()
            };
        };
        let time = time_keys.value(&values);
        if self.times.len() == MAX_VALUES && !self.positions.contains_key(&time) {
            self.is_cut_short = true;
            return;
        }
        let position = *self.positions.entry(time.clone()).or_insert(self.times.len() as u32);
        self.times.extend((position as usize == self.times.len()).then_some((time, 0)));
        self.times[position as usize].1 += 1;
        let mut keys = 0..;
        values.retain(|_| keys.next().is_some_and(|key| !time_keys.0.contains(&key)));
        if self.groups.len() == MAX_VALUES && !self.groups.contains_key(&values) {
            self.is_cut_short = true;
        } else if !values.is_empty() {
            self.groups.entry(values).or_default().push(position);
        }
    }

    pub(crate) fn finish(mut self) -> Timeline {
        if self.time_keys.is_none() {
            self.choose_keys();
        }
        let Self { keys, time_keys, times, groups, is_cut_short, .. } = self;
        let (time_keys, mut timeline) = (
            time_keys.map(|keys| keys.0).unwrap_or_default(),
            Timeline { is_cut_short, ..Timeline::default() },
        );
        timeline.key =
            Vec::from_iter(time_keys.iter().filter_map(|key| Some(keys.get(*key)?.name.as_str()))).join(", ");
        let Some(series) = Series::of(&Vec::from_iter(times.iter().map(|(time, _)| time.as_str())))
            .filter(|_| !keys.is_empty())
        else {
            timeline.doubt = Some(match times.len() {
                0 => "there are no partitions".to_owned(),
                _ => "no key has a series of hours, days, months or numbers".to_owned(),
            });
            timeline.slots = times
                .into_iter()
                .filter(|_| !keys.is_empty())
                .map(|(time, count)| (time.into(), count))
                .collect();
            return timeline;
        };
        timeline.doubt = is_cut_short.then(|| {
            format!("the keys have more than {MAX_VALUES} different values; narrow them with a filter")
        });
        let slot_of = Vec::from_iter(times.iter().map(|(time, _)| series.slot_of(time)));
        let mut slots = Vec::from_iter((0..series.len).map(|slot| (series.name_of(slot), 0)));
        slot_of
            .iter()
            .zip(&times)
            .for_each(|(slot, (_, count))| slot.iter().for_each(|slot| slots[*slot].1 += count));
        let gap = |missing: &[Slot], within: &[(Text, Text)]| {
            let (first, last) = (missing.first()?.0.clone(), missing.last()?.0.clone());
            Some(Gap { first, last, count: missing.len() as u64, within: within.to_vec() })
        };
        let runs = slots.chunk_by(|a, b| (a.1 == 0) == (b.1 == 0)).filter(|run| run[0].1 == 0);
        timeline.gaps = runs.filter_map(|run| gap(run, &[])).collect();
        let other_keys =
            (0..).zip(keys).filter(|(key, _)| !time_keys.contains(key)).map(|(_, key)| key.name.clone());
        for (values, positions) in groups {
            let within = Vec::from_iter(other_keys.clone().zip(values));
            let mut present =
                Vec::from_iter(positions.into_iter().filter_map(|position| slot_of[position as usize]));
            present.sort_unstable();
            present.dedup();
            let between = present.windows(2).map(|pair| &slots[pair[0] + 1..pair[1]]);
            let own = between.filter(|missing| missing.iter().any(|(_, count)| *count > 0));
            timeline.gaps.extend(own.filter_map(|missing| gap(missing, &within)));
        }
        Timeline { slots, ..timeline }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps_by(keys: &str, partitions: &str) -> String {
        let keys = Vec::from_iter(keys.split(',').map(|name| Column::new(name, "string")));
        let mut survey = Survey::new(&keys);
        partitions.split(' ').for_each(|values| survey.add(values.split(',').map(Text::from).collect()));
        let named =
            |gap: &Gap| gap.within.iter().map(|(_, value)| value.as_str()).collect::<String>() + &gap.span();
        Vec::from_iter(survey.finish().gaps.iter().map(named)).join(";")
    }

    #[test]
    fn gaps_are_found_in_hours_and_for_the_values_of_later_keys() {
        assert_eq!(
            gaps_by("dt,hour", "2026-01-01,22 2026-01-01,23 2026-01-02,2 2026-01-02,03"),
            "2026-01-02T00 to 2026-01-02T01"
        );
        assert_eq!(
            gaps_by("year,month,day,hr", "2026,1,1,0 2026,1,1,6 2026,1,1,18 2026,1,2,0"),
            "2026-01-01T12"
        );
        assert_eq!(gaps_by("ts", "2026010100 2026010101 2026010103"), "2026-01-01T02");
        assert_eq!(gaps_by("ts", "2026-01-01T06:00 2026-01-02T06:00 2026-01-04T06:00"), "2026-01-03");
        assert_eq!(gaps_by("partition_0,partition_1,partition_2", "2026,02,27 2026,03,01"), "2026-02-28");
        assert_eq!(gaps_by("year,month", "2025,Nov 2026,January"), "2025-12");
        let by_region = "2026-01-01,eu 2026-01-01,us 2026-01-02,eu 2026-01-03,eu 2026-01-03,us";
        assert_eq!(gaps_by("dt,region", by_region), "us2026-01-02");
        assert_eq!(
            gaps_by("dt,region,hour", "2026-01-01,eu,1 2026-01-01,eu,3 2026-01-01,us,2"),
            "eu2026-01-01T02"
        );
    }

    #[test]
    fn gaps_are_found_over_several_keys_and_after_others() {
        assert_eq!(gaps_by("year,month,day", "2025,12,30 2025,12,31 2026,1,2 2026,01,03"), "2026-01-01");
        assert_eq!(gaps_by("year,month", "2025,11 2026,1 2026,2"), "2025-12");
        let by_region = "eu,2026-01-01 eu,2026-01-02 eu,2026-01-03 eu,2026-01-05 us,2026-01-01 us,2026-01-03 us,2026-01-05 za,2026-01-05";
        assert_eq!(gaps_by("region,dt", by_region), "2026-01-04;us2026-01-02");
    }

    #[test]
    fn gaps_are_found_only_in_a_series() {
        let gaps_in = |values| gaps_by("dt", values);
        assert_eq!(
            gaps_in("2024-02-27 2024-02-28 2024-03-02 2024-03-04"),
            "2024-02-29 to 2024-03-01;2024-03-03"
        );
        assert_eq!(gaps_in("20260101 20260103 __HIVE_DEFAULT_PARTITION__"), "2026-01-02");
        assert_eq!(gaps_in("2025-11-01 2025-12-01 2026-02-01"), "2026-01");
        assert_eq!(gaps_in("1 2 4"), "3");
        assert_eq!(gaps_in("202510 202511 202601"), "2025-12");
        assert_eq!(
            gaps_in("2026-01-02T00:00 2026-01-02T01:00 2026-01-04T00:00 9999-12-31 unknown"),
            "2026-01-02T02 to 2026-01-03T23"
        );
        for whole in [
            "2026-01-05 2026-01-12 2026-01-19",
            "2026-01-31 2026-02-28 2026-03-31",
            "2026-01-31 2026-02-01",
            "eu us",
            "7 900 1000000",
            "0001-01-02 9999-12-31",
            "-2147483648 2147483647",
        ] {
            assert_eq!(gaps_in(whole), "", "{whole}");
        }
    }
}
