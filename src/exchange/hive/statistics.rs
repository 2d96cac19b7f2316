//! Column statistics as Hive has them.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::value::{Value, fields};
use crate::base::error::{Error, Quoted, Result};
use crate::model::{
    BooleanStatistics, ColumnStatistics, DateStatistics, DecimalNumber, DecimalStatistics, Double,
    DoubleStatistics, HIVE_MEMBER, LengthStatistics, LongStatistics, StatisticsData, Timestamp,
};

const DAY: i64 = 86_400;

/// The statistics of an ordered type.
macro_rules! write_range {
    ($range:expr, $bound:expr) => {
        $range.as_ref().map(|range| {
            let [low, high] =
                [&range.minimum_value, &range.maximum_value].map(|end| end.as_ref().map($bound));
            fields! {1 => low, 2 => high, 3 => range.number_of_nulls, 4 => range.number_of_distinct_values}
        })
    };
}

macro_rules! read_range {
    ($shape:ident, $value:expr, $bound:expr) => {{
        let [minimum_value, maximum_value] =
            [1, 2].map(|id| Some($value.field(id)).filter(|end| end.is_present()).and_then($bound));
        $shape {
            minimum_value,
            maximum_value,
            number_of_nulls: count($value, 3),
            number_of_distinct_values: count($value, 4),
            ..$shape::default()
        }
    }};
}

fn count(value: &Value, id: i16) -> i64 {
    value.field(id).integer().unwrap_or(0)
}

/// A `ColumnStatisticsObj`.
pub(crate) fn write(statistics: &ColumnStatistics) -> Value {
    let data = &statistics.statistics_data;
    let lengths = |of: &LengthStatistics, distinct: Option<i64>| fields! {1 => of.maximum_length, 2 => of.average_length.0, 3 => of.number_of_nulls, 4 => distinct};
    let decimal = |end: &DecimalNumber| fields! {1 => Value::Binary(STANDARD.decode(&*end.unscaled_value).unwrap_or(vec![0])), 3 => end.scale as i16};
    // Exactly one member of a union is set.
    let member = match &*data.kind {
        "BOOLEAN" => (
            1,
            data.boolean.as_ref().map(
                |of| fields! {1 => of.number_of_trues, 2 => of.number_of_falses, 3 => of.number_of_nulls},
            ),
        ),
        "LONG" if data.extra.get(HIVE_MEMBER).is_some() => {
            (8, write_range!(data.long, |end| fields! {1 => *end}))
        }
        "LONG" => (2, write_range!(data.long, |end| *end)),
        "DOUBLE" => (3, write_range!(data.double, |end| end.0)),
        "STRING" => {
            (4, data.string.as_ref().map(|of| lengths(of, Some(of.number_of_distinct_values.unwrap_or(0)))))
        }
        "BINARY" => (5, data.binary.as_ref().map(|of| lengths(of, None))),
        "DECIMAL" => (6, write_range!(data.decimal, decimal)),
        _ => (7, write_range!(data.date, |end| fields! {1 => end.as_seconds().div_euclid(DAY)})),
    };
    fields! {1 => &statistics.column_name, 2 => &statistics.column_type, 3 => Value::Struct(vec![(member.0, member.1.into())])}
}

pub(crate) fn read(value: &Value, analyzed: Timestamp) -> Result<ColumnStatistics> {
    let (column, data) = (value.field(1).as_str(), StatisticsData::default());
    let lengths = |of: &Value| LengthStatistics {
        maximum_length: count(of, 1),
        average_length: Double(of.field(2).double().unwrap_or(0.0)),
        number_of_nulls: count(of, 3),
        number_of_distinct_values: of.field(4).integer(),
        ..LengthStatistics::default()
    };
    let decimal = |end: &Value| {
        Some(
            DecimalNumber::default()
                .unscaled_value(STANDARD.encode(end.field(1).bytes()))
                .scale(count(end, 3) as i32),
        )
    };
    let day = |end: &Value| Some(Timestamp::from_seconds(count(end, 1).saturating_mul(DAY)));
    let data = match (1..=8).map(|id| (id, value.field(3).field(id))).find(|(_, of)| of.is_present()) {
        Some((1, of)) => data.kind("BOOLEAN").boolean(
            BooleanStatistics::default()
                .number_of_trues(count(of, 1))
                .number_of_falses(count(of, 2))
                .number_of_nulls(count(of, 3)),
        ),
        Some((2, of)) => data.kind("LONG").long(read_range!(LongStatistics, of, Value::integer)),
        Some((3, of)) => {
            data.kind("DOUBLE").double(read_range!(DoubleStatistics, of, |end| end.double().map(Double)))
        }
        Some((4, of)) => data.kind("STRING").string(lengths(of)),
        Some((5, of)) => data.kind("BINARY").binary(lengths(of)),
        Some((6, of)) => data.kind("DECIMAL").decimal(read_range!(DecimalStatistics, of, decimal)),
        Some((7, of)) => data.kind("DATE").date(read_range!(DateStatistics, of, day)),
        // Glue, like Hive before version 4, has a timestamp's as seconds. Hive 4 must get back the form that it sent.
        Some((_, of)) => {
            let mut data =
                data.kind("LONG").long(read_range!(LongStatistics, of, |end| end.field(1).integer()));
            data.extra.insert(HIVE_MEMBER, serde_json::json!({"IsOfTimestamps": true}));
            data
        }
        None => return Err(Error::invalid(format!("the statistics of {} have no data", Quoted(column)))),
    };
    Ok(ColumnStatistics::default()
        .column_name(column)
        .column_type(value.field(2).as_str())
        .analyzed_time(analyzed)
        .statistics_data(data))
}
