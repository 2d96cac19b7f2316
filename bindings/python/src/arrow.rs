//! Partitions as Arrow's record batches: a column for each key, then `Location`, `CreationTime` and `Parameters`.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, MapBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, Date32Array, Int64Array, RecordBatch, RecordBatchReader, StringArray, TimestampMicrosecondArray,
};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use gluestore::PartitionIter;
use gluestore::model::{KeyType, Partition, Table};
use gluestore_common::{Failure, ProcessLocal};
use jiff::civil::DateTime;

const BATCH_ROWS: usize = 8192;
const MICROS_IN_A_DAY: i64 = 86_400_000_000;

pub(crate) struct Reader {
    partitions: ProcessLocal<PartitionIter>,
    /// `None` for a key that is given as it is stored.
    keys: Vec<Option<KeyType>>,
    schema: SchemaRef,
}

/// Since the epoch, of a date or a time.
fn micros(text: &str) -> Option<i64> {
    let since = text.parse::<DateTime>().ok()?.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    since.as_micros().try_into().ok()
}

fn key_column(partitions: &[Partition], nth: usize, key: Option<KeyType>) -> ArrayRef {
    let values = partitions.iter().map(|partition| {
        let stored = partition.values.get(nth)?.as_str();
        key.map_or(Some(stored.into()), |key| key.normal(stored))
    });
    match key {
        Some(KeyType::Integer { .. }) => {
            Arc::new(Int64Array::from_iter(values.map(|text| text?.parse().ok())))
        }
        Some(KeyType::Date) => Arc::new(Date32Array::from_iter(
            values.map(|text| i32::try_from(micros(&text?)? / MICROS_IN_A_DAY).ok()),
        )),
        Some(KeyType::Timestamp) => {
            Arc::new(TimestampMicrosecondArray::from_iter(values.map(|text| micros(&text?))))
        }
        _ => Arc::new(StringArray::from_iter(values)),
    }
}

fn columns(partitions: &[Partition], keys: &[Option<KeyType>]) -> Vec<ArrayRef> {
    let mut parameters = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for partition in partitions {
        for (name, value) in partition.parameters.iter().flat_map(|parameters| parameters.iter()) {
            parameters.keys().append_value(name);
            parameters.values().append_value(value);
        }
        parameters.append(true).unwrap_or_else(|_| unreachable!("each key has a value"));
    }
    let times = partitions.iter().map(|partition| Some(partition.creation_time?.as_micros()));
    let others: [ArrayRef; 3] = [
        Arc::new(StringArray::from_iter(partitions.iter().map(Partition::location))),
        Arc::new(TimestampMicrosecondArray::from_iter(times).with_timezone("UTC")),
        ArrayBuilder::finish(&mut parameters),
    ];
    keys.iter().enumerate().map(|(nth, key)| key_column(partitions, nth, *key)).chain(others).collect()
}

impl Reader {
    pub(crate) fn new(table: &Table, partitions: PartitionIter, typed: bool) -> Self {
        let (mut names, keys): (Vec<_>, Vec<_>) = (table.partition_keys.iter().flat_map(|keys| keys.iter()))
            .map(|key| (key.name.to_string(), typed.then(|| KeyType::of(key))))
            .unzip();
        for mut name in ["Location", "CreationTime", "Parameters"].map(str::to_owned) {
            while names.iter().any(|taken| taken.eq_ignore_ascii_case(&name)) {
                name.push('_');
            }
            names.push(name);
        }
        let field = |(name, column): (String, ArrayRef)| Field::new(name, column.data_type().clone(), true);
        let fields = Vec::from_iter(names.into_iter().zip(columns(&[], &keys)).map(field));
        Self { partitions: ProcessLocal::new(partitions), keys, schema: Schema::new(fields).into() }
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // The consumer calls this through C, which a panic must not reach.
        let read = Failure::catching(|| {
            let batch = self.partitions.get_mut()?.take(BATCH_ROWS).collect::<gluestore::Result<Vec<_>>>()?;
            Ok((!batch.is_empty()).then(|| columns(&batch, &self.keys)))
        });
        let read =
            read.map_err(|failure| ArrowError::ExternalError(failure.message.replace('\0', " ").into()));
        read.transpose().map(|columns| RecordBatch::try_new(self.schema(), columns?))
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
