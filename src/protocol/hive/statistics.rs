//! Column statistics.

use thrift::protocol::TType;

use super::fault::{Exception, Fault};
use super::methods::Argument::{Column, Columns, Merges, PartitionName, PartitionNames};
use super::table_reads::READ;
use super::table_writes::ALTER;
use super::{Answer, Call, Need, without_catalog};
use crate::base::error::{IfPresent, Quoted, Result};
use crate::catalog::{StatisticsOf, View};
use crate::exchange::hive::statistics::{read, write};
use crate::exchange::hive::value::{Value, fields};
use crate::model::name::folded;
use crate::model::{ColumnStatistics, Text, Timestamp};

/// The table or, given the name of one, its partition.
fn owner(
    call: &Call<'_>,
    view: &View,
    need: Need,
    names: (&str, &str),
    partition: Option<&str>,
) -> Result<(StatisticsOf, (Text, Text))> {
    let of_partition = if need == READ { "glue:GetPartition" } else { "glue:UpdatePartition" };
    let (database, name) = call.target(view, partition.map_or(need, |_| (of_partition, need.1)), names)?;
    let values =
        partition.map(|partition| view.table(&database, &name)?.partition_values(partition)).transpose()?;
    Ok((StatisticsOf::either(&database, &name, &values.unwrap_or_default()), (database, name)))
}

/// Those of these columns that exist and that the caller may see.
fn found(call: &Call<'_>, partition: Option<&str>, columns: &[Text]) -> Result<Vec<ColumnStatistics>> {
    let (view, (database, name)) = (call.view()?, call.names()?);
    let (of, (database, name)) = owner(call, &view, READ, (&database, &name), partition)?;
    let visibility = call.session.visibility_of_values(&view, &database, &name)?;
    let all = view.column_statistics(&of, columns).if_present()?.into_iter().flatten().flatten();
    Ok(all
        .filter(|statistics| {
            visibility.as_ref().is_none_or(|visibility| visibility.has_whole(&statistics.column_name))
        })
        .collect())
}

pub(super) fn set(call: &Call<'_>) -> Answer {
    call.write(|tx| {
        for entry in call.objects() {
            let about = entry.field(1);
            let (database, name) =
                (without_catalog(about.field(2).as_str())?, folded(about.field(3).as_str()));
            let partition = about.field(4).text().filter(|_| !about.field(1).is_true());
            let (of, _) = owner(call, tx, ALTER, (&database, &name), partition.as_deref())?;
            let analyzed = about.field(5).integer().map_or(call.time(), Timestamp::from_seconds);
            for value in entry.field(2).items() {
                let statistics = read(value, analyzed)?;
                let column = &statistics.column_name;
                // Merging takes sketches that Glue does not keep, and no statistics are better than wrong ones.
                match call.get(Merges).is_true() {
                    true => tx.delete_column_statistics(&of, column)?,
                    false => {
                        tx.set_column_statistics(&of, &statistics.clone().column_name(&*folded(column)))?
                    }
                }
            }
        }
        Ok(true.into())
    })
}

pub(super) fn get_one(call: &Call<'_>) -> Answer {
    let (partition, column, (database, name)) =
        (call.get(PartitionName).text(), call.get(Column).as_str(), call.names()?);
    let missing =
        || Fault::new(Exception::NoSuchObject, format!("the column {} has no statistics", Quoted(column)));
    let statistics = found(call, partition.as_deref(), &[column.into()])?.pop().ok_or_else(missing)?;
    let about = fields! {1 => partition.is_none(), 2 => database, 3 => name, 4 => partition, 5 => statistics.analyzed_time.as_seconds()};
    Ok(fields! {1 => about, 2 => Value::structs([write(&statistics)])})
}

pub(super) fn of_table(call: &Call<'_>) -> Answer {
    Ok(Value::structs(found(call, None, &call.get(Columns).to_texts())?.iter().map(write)))
}

pub(super) fn of_partitions(call: &Call<'_>) -> Answer {
    let (columns, mut entries) = (call.get(Columns).to_texts(), Vec::new());
    for name in call.get(PartitionNames).to_texts() {
        let all = found(call, Some(&name), &columns)?;
        entries.extend((!all.is_empty()).then(|| (name.into(), Value::structs(all.iter().map(write)))));
    }
    Ok(Value::Map([TType::String, TType::List], entries))
}

/// With no column, it deletes those of all.
pub(super) fn delete(call: &Call<'_>) -> Answer {
    let (database, name) = call.names()?;
    let given =
        |one, several| Vec::from_iter(call.get(one).text().into_iter().chain(call.get(several).to_texts()));
    let (partitions, columns) = (given(PartitionName, PartitionNames), given(Column, Columns));
    call.write(|tx| {
        let mut has_found = false;
        for partition in
            partitions.iter().map(|name| Some(&**name)).chain(partitions.is_empty().then_some(None))
        {
            let (of, (database, name)) = owner(call, tx, ALTER, (&database, &name), partition)?;
            let all = Vec::from_iter(
                tx.table(&database, &name)?.columns().iter().map(|column| column.name.clone()),
            );
            let columns = if columns.is_empty() { &all } else { &columns };
            has_found |= tx.column_statistics(&of, columns)?.iter().any(Option::is_some);
            columns.iter().try_for_each(|column| tx.delete_column_statistics(&of, column))?;
        }
        if has_found {
            Ok(true.into())
        } else {
            Err(Fault::new(Exception::NoSuchObject, "there are no such statistics"))
        }
    })
}
