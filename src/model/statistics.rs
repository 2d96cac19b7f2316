//! Column statistics.

use super::shape::shapes;
use super::{Text, Timestamp};

shapes! {
    /// What is known of the values in one column of a table or partition.
    ColumnStatistics {
        column_name: req Text = "ColumnName",
        column_type: req Text = "ColumnType",
        analyzed_time: req Timestamp = "AnalyzedTime",
        statistics_data: req StatisticsData = "StatisticsData",
    }

    /// The statistics of one kind of column. `kind` says which member is set.
    StatisticsData {
        /// `BOOLEAN`, `DATE`, `DECIMAL`, `DOUBLE`, `LONG`, `STRING` or `BINARY`.
        kind: req Text = "Type",
        boolean: opt BooleanStatistics = "BooleanColumnStatisticsData",
        date: opt DateStatistics = "DateColumnStatisticsData",
        decimal: opt DecimalStatistics = "DecimalColumnStatisticsData",
        double: opt DoubleStatistics = "DoubleColumnStatisticsData",
        long: opt LongStatistics = "LongColumnStatisticsData",
        string: opt LengthStatistics = "StringColumnStatisticsData",
        binary: opt LengthStatistics = "BinaryColumnStatisticsData",
    }

    /// Of a boolean column.
    BooleanStatistics {
        number_of_trues: req_int i64 = "NumberOfTrues",
        number_of_falses: req_int i64 = "NumberOfFalses",
        number_of_nulls: req_int i64 = "NumberOfNulls",
    }

    /// Of a date column.
    DateStatistics {
        minimum_value: opt Timestamp = "MinimumValue",
        maximum_value: opt Timestamp = "MaximumValue",
        number_of_nulls: req_int i64 = "NumberOfNulls",
        number_of_distinct_values: req_int i64 = "NumberOfDistinctValues",
    }

    /// Of a decimal column.
    DecimalStatistics {
        minimum_value: opt DecimalNumber = "MinimumValue",
        maximum_value: opt DecimalNumber = "MaximumValue",
        number_of_nulls: req_int i64 = "NumberOfNulls",
        number_of_distinct_values: req_int i64 = "NumberOfDistinctValues",
    }

    /// A decimal as an integer and the place of its point.
    DecimalNumber {
        /// Base64 of a big-endian two's complement integer.
        unscaled_value: req Text = "UnscaledValue",
        scale: req_int i32 = "Scale",
    }

    /// Of a floating-point column.
    DoubleStatistics {
        minimum_value: opt Double = "MinimumValue",
        maximum_value: opt Double = "MaximumValue",
        number_of_nulls: req_int i64 = "NumberOfNulls",
        number_of_distinct_values: req_int i64 = "NumberOfDistinctValues",
    }

    /// Of an integer column.
    LongStatistics {
        minimum_value: opt_int i64 = "MinimumValue",
        maximum_value: opt_int i64 = "MaximumValue",
        number_of_nulls: req_int i64 = "NumberOfNulls",
        number_of_distinct_values: req_int i64 = "NumberOfDistinctValues",
    }

    /// Of a string or binary column.
    LengthStatistics {
        maximum_length: req_int i64 = "MaximumLength",
        average_length: req Double = "AverageLength",
        number_of_nulls: req_int i64 = "NumberOfNulls",
        /// Only for strings.
        number_of_distinct_values: opt_int i64 = "NumberOfDistinctValues",
    }
}

/// A floating-point number. In JSON, those that are not finite are `"NaN"`, `"Infinity"` and `"-Infinity"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Double(pub f64);

impl From<f64> for Double {
    fn from(number: f64) -> Self {
        Self(number)
    }
}

impl serde::Serialize for Double {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("Infinity"),
            f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
            number if number.is_nan() => serializer.serialize_str("NaN"),
            number => serializer.serialize_f64(number),
        }
    }
}

impl<'de> serde::Deserialize<'de> for Double {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or_else(|| serde::de::Error::custom("expected a number"))
    }
}
