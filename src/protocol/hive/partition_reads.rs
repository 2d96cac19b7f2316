//! Getting and listing partitions.

use thrift::protocol::TType;

use super::fault::{Exception, Fault, Outcome};
use super::methods::Argument::{Filter, PartitionName, PartitionNames, Values};
use super::{Answer, Call, Need, list};
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::catalog::{PartitionIter, PartitionRow, View};
use crate::exchange::hive::objects::{PartitionWriter, write_partition};
use crate::exchange::hive::value::{Value, fields};
use crate::language::filter::Dialect;
use crate::model::partition_name::unescaped;
use crate::model::value::{HIVE_NULL, KeyType};
use crate::model::{Parameters, Partition, Table, Text};
use crate::services::access::Permission::Describe;

const LIST: Need = ("glue:GetPartitions", Describe);

/// The filter that finds partitions with these first values through the indexes, and maybe others too. An empty value is any.
fn filter_for(table: &Table, wanted: &[Text]) -> String {
    let is_plain = |text: &str| !text.is_empty() && text != HIVE_NULL && !text.contains(['\'', '\\', '`']);
    let tests = table.keys().iter().zip(wanted).filter(|(key, value)| {
        is_plain(&key.name)
            && is_plain(value)
            && KeyType::of(key) != KeyType::Other
            && KeyType::of(key).fits(value)
    });
    Vec::from_iter(tests.map(|(key, value)| format!("`{}` = '{value}'", key.name))).join(" AND ")
}

/// The partitions that fit a call's filter or first values.
struct Matches {
    table: Table,
    rows: PartitionIter,
    wanted: Vec<Text>,
}

impl Matches {
    fn of(call: &Call<'_>, view: &View, (database, name): (&str, &str)) -> Outcome<Self> {
        let (table, wanted) = (view.table(database, name)?, call.get(Values).to_texts());
        if wanted.len() > table.keys().len() || (wanted.is_empty() && call.method.name.ends_with("_ps")) {
            return Err(Fault::new(Exception::Meta, table.wrong_keys()));
        }
        let filter = call.get(Filter).text().unwrap_or_else(|| filter_for(&table, &wanted).into());
        Ok(Self {
            rows: view.partitions(database, name).filter_in(Dialect::Hive, &filter)?.into_iter(),
            table,
            wanted,
        })
    }

    fn map<T>(
        mut self,
        convert: impl Fn(&Table, &PartitionRow<'_>) -> Result<T>,
    ) -> impl Iterator<Item = Result<T>> {
        let mut next = move || {
            while let Some(row) = self.rows.next_row()? {
                if self
                    .wanted
                    .iter()
                    .enumerate()
                    .all(|(at, wanted)| wanted.is_empty() || row.values().get(at) == Some(wanted))
                {
                    return convert(&self.table, &row).map(Some);
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }
}

impl Call<'_> {
    /// The values of the one partition that the call names.
    pub(super) fn values(&self, table: &Table) -> Outcome<Vec<Text>> {
        match self.get(PartitionName).text() {
            Some(name) => {
                table.partition_values(&name).map_err(|error| error.with_kind(ErrorKind::NotFound).into())
            }
            None if self.get(Values).items().len() == table.keys().len() => Ok(self.get(Values).to_texts()),
            None => Err(Fault::new(Exception::Meta, table.wrong_keys())),
        }
    }

    /// Writes partitions as the caller may see them.
    fn write_partitions(
        &self,
        view: &View,
        (home, target): (&str, &str),
        partitions: impl Iterator<Item = Result<Partition>>,
    ) -> Answer {
        let (visibility, (database, name), mut writer) =
            (self.session.visibility(view, home, target)?, self.names()?, PartitionWriter::default());
        let write = |partition: Result<Partition>| {
            writer.write(
                &visibility.iter().fold(partition?, |partition, visibility| visibility.partition(partition)),
                (&database, &name),
            )
        };
        list(TType::Struct, partitions.take(self.limit()).map(write))
    }

    pub(super) fn named_target(&self, view: &View, need: Need) -> Result<(Text, Text)> {
        let (database, name) = self.names()?;
        self.target(view, need, (&database, &name))
    }

    fn matches(&self) -> Outcome<Matches> {
        let view = self.view()?;
        let (database, name) = self.named_target(&view, LIST)?;
        // This refuses a caller from whom a key is hidden.
        self.session.visibility(&view, &database, &name)?;
        Matches::of(self, &view, (&database, &name))
    }
}

pub(super) fn get(call: &Call<'_>) -> Answer {
    let view = call.view()?;
    let (database, name) = call.named_target(&view, ("glue:GetPartition", Describe))?;
    let visibility = call.session.visibility(&view, &database, &name)?;
    let partition = view.partition(&database, &name, &call.values(&view.table(&database, &name)?)?)?;
    let (database, name) = call.names()?;
    Ok(write_partition(
        &visibility.iter().fold(partition, |partition, visibility| visibility.partition(partition)),
        (&database, &name),
    ))
}

pub(super) fn matching(call: &Call<'_>) -> Answer {
    let view = call.view()?;
    let (database, name) = call.named_target(&view, LIST)?;
    if !call.get(PartitionNames).is_present() && !call.method.name.contains("by_names") {
        let matches = Matches::of(call, &view, (&database, &name))?;
        return call.write_partitions(&view, (&database, &name), matches.map(|_, row| row.to_partition()));
    }
    let table = view.table(&database, &name)?;
    let mut wanted = Vec::from_iter(
        call.get(PartitionNames).items().iter().filter_map(|name| table.partition_values(name.as_str()).ok()),
    );
    wanted.sort();
    wanted.dedup();
    call.write_partitions(
        &view,
        (&database, &name),
        view.batch_get_partitions(&database, &name, &wanted)?.into_iter().flatten().map(Ok),
    )
}

/// The expression is serialized Java. So all partitions are given, as ones that the client must test itself.
pub(super) fn unfiltered(call: &Call<'_>) -> Answer {
    Ok(fields! {1 => matching(call)?, 2 => true})
}

pub(super) fn count(call: &Call<'_>) -> Answer {
    Ok(call
        .matches()?
        .map(|_, _| Ok(()))
        .try_fold(0_i32, |count, row| row.map(|()| count.saturating_add(1)))?
        .into())
}

pub(super) fn names(call: &Call<'_>) -> Answer {
    list(
        TType::String,
        call.matches()?.map(|table, row| Ok(table.partition_name(row.values()).into())).take(call.limit()),
    )
}

fn pairs_in_name(call: &Call<'_>) -> Result<Vec<(Text, Text)>> {
    let name = call.get(PartitionName).as_str();
    let pairs = name
        .split('/')
        .filter(|part| !part.is_empty())
        .map(|part| part.split_once('=').map(|(key, value)| (unescaped(key), unescaped(value))));
    pairs
        .collect::<Option<_>>()
        .ok_or_else(|| Error::invalid(format!("{} is not the name of a partition", Quoted(name))))
}

pub(super) fn values_in_name(call: &Call<'_>) -> Answer {
    Ok(Value::texts(pairs_in_name(call)?.into_iter().map(|(_, value)| value)))
}

pub(super) fn keys_in_name(call: &Call<'_>) -> Answer {
    Ok((&Parameters::from_iter(pairs_in_name(call)?)).into())
}
