//! `PARTITION (...) LOCATION ...`, which means something only beside its table.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::remark;
use super::scanner::{ROUND, Scanner};
use super::table::without_last_slash;
use crate::error::{Error, Quoted, Result};
use crate::model::name::folded;
use crate::model::{Partition, StorageDescriptor, Table, Text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NewPartition {
    /// Keys and their values, as written.
    pub(crate) spec: Vec<(Text, Text)>,
    pub(super) location: Option<Text>,
    pub(super) additions: Option<Value>,
    pub(crate) if_absent: bool,
}

/// A key or a value as Hive writes it in a path.
fn escaped(text: &str) -> String {
    let is_special = |c: char| c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c);
    text.chars().map(|c| if is_special(c) { format!("%{:02X}", c as u32) } else { c.to_string() }).collect()
}

impl NewPartition {
    /// Reads what follows `PARTITION`.
    pub(super) fn parse(sql: &mut Scanner<'_>, additions: Option<Value>, if_absent: bool) -> Result<Self> {
        let pair = |sql: &mut Scanner<'_>| {
            Ok((sql.name("partition key")?, sql.require_sign('=').and_then(|()| sql.constant())?))
        };
        Ok(Self {
            spec: sql.list(ROUND, pair)?,
            location: sql.string_after("LOCATION")?,
            additions,
            if_absent,
        })
    }

    fn values(&self, table: &Table) -> Result<Vec<Text>> {
        let value_of = |(position, name): (usize, &Text)| {
            let mut pairs = self.spec.get(position).into_iter().chain(&self.spec);
            pairs.find(|(key, _)| folded(key) == folded(name)).map(|(_, value)| value.clone())
        };
        let keys = table.keys().iter().map(|key| &key.name);
        let values: Option<Vec<_>> = keys.clone().enumerate().map(value_of).collect();
        values.filter(|values| values.len() == self.spec.len()).ok_or_else(|| {
            let keys: Vec<_> = keys.map(|key| Quoted(key).to_string()).collect();
            Error::invalid(format!(
                "a partition needs one value for each key of the table {}, which has {}",
                Quoted(&table.name),
                if keys.is_empty() { "none".to_owned() } else { keys.join(", ") }
            ))
        })
    }

    /// The partition, which has its table's columns and format.
    pub(crate) fn within(&self, table: &Table) -> Result<Partition> {
        let values = self.values(table)?;
        let location = match (&self.location, &self.additions) {
            (given, Some(_)) => given.clone(),
            (Some(given), None) => Some(without_last_slash(given).into()),
            (None, None) => table.location().filter(|base| !base.is_empty()).map(|base| {
                let pairs = table.keys().iter().zip(&values);
                let path =
                    pairs.map(|(key, value)| format!("/{}={}", escaped(&folded(&key.name)), escaped(value)));
                (without_last_slash(base).to_owned() + &path.collect::<String>()).into()
            }),
        };
        let mut descriptor =
            StorageDescriptor { location, ..table.storage_descriptor.clone().unwrap_or_default() };
        descriptor.fill_defaults();
        let read = Partition::new(values).storage_descriptor(descriptor);
        let Some(additions) = &self.additions else { return Ok(read) };
        if additions.as_object().is_some_and(|members| members.is_empty()) {
            return Ok(read);
        }
        let whole = remark::with_additions(&read, additions)?;
        let agrees = whole.values == read.values && whole.location() == read.location();
        if agrees { Ok(whole) } else { Err(remark::contradiction()) }
    }
}
