//! Hive's names for partitions, such as `dt=2026-08-01/region=eu`, which are also their folders.

use super::name::folded;
use super::value::HIVE_NULL;
use super::{Partition, StorageDescriptor, Table, Text};
use crate::base::error::{Error, Quoted, Result};

pub(crate) fn escaped(text: &str) -> String {
    let is_special = |c: char| c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c);
    text.chars().map(|c| if is_special(c) { format!("%{:02X}", c as u32) } else { c.to_string() }).collect()
}

/// A `%` without two hex digits stands for itself.
pub(crate) fn unescaped(text: &str) -> Text {
    percent_encoding::percent_decode_str(text)
        .decode_utf8()
        .map_or_else(|_| text.into(), |decoded| Text::from(&*decoded))
}

impl Table {
    /// The Hive name of the partition with these values. An empty value is `__HIVE_DEFAULT_PARTITION__`.
    pub fn partition_name(&self, values: &[impl AsRef<str>]) -> String {
        let part = |(position, value): (usize, &str)| {
            let key = self.keys().get(position).map(|key| folded(&key.name)).unwrap_or_default();
            format!("{}={}", escaped(&key), escaped(if value.is_empty() { HIVE_NULL } else { value }))
        };
        Vec::from_iter(values.iter().map(AsRef::as_ref).enumerate().map(part)).join("/")
    }

    /// The values in a Hive name, in the order of the keys.
    pub fn partition_values(&self, name: &str) -> Result<Vec<Text>> {
        let pair = |part: &str| {
            let (key, value) = part.split_once('=').ok_or_else(|| {
                Error::invalid(format!(
                    "the partition name {} is not like dt=2026-08-01/region=eu",
                    Quoted(name)
                ))
            })?;
            Ok((unescaped(key), unescaped(value)))
        };
        self.values_in_order(&name.trim_matches('/').split('/').map(pair).collect::<Result<Vec<_>>>()?)
    }

    /// Orders values that are given by key.
    pub(crate) fn values_in_order(&self, spec: &[(Text, Text)]) -> Result<Vec<Text>> {
        let value_of = |(position, key): (usize, &super::Column)| {
            let mut pairs = spec.get(position).into_iter().chain(spec);
            pairs.find(|(name, _)| key.is_called(name)).map(|(_, value)| value.clone())
        };
        let values: Option<Vec<_>> = self.keys().iter().enumerate().map(value_of).collect();
        values.filter(|values| values.len() == spec.len()).ok_or_else(|| self.wrong_keys())
    }

    pub(crate) fn wrong_keys(&self) -> Error {
        let keys: Vec<_> = self.keys().iter().map(|key| Quoted(&key.name).to_string()).collect();
        Error::invalid(format!(
            "a partition needs one value for each key of the table {}, which has {}",
            Quoted(&self.name),
            if keys.is_empty() { "none".to_owned() } else { keys.join(", ") }
        ))
    }

    /// A partition with this table's columns and format, in the folder of its name.
    pub fn new_partition(&self, values: impl IntoIterator<Item: Into<Text>>) -> Partition {
        let partition = Partition::new(values);
        let base = self.location().filter(|base| !base.is_empty()).map(|base| base.trim_end_matches('/'));
        let location = base.map(|base| format!("{base}/{}", self.partition_name(&partition.values)).into());
        let mut descriptor =
            StorageDescriptor { location, ..self.storage_descriptor.clone().unwrap_or_default() };
        descriptor.fill_defaults();
        partition.storage_descriptor(descriptor)
    }
}
