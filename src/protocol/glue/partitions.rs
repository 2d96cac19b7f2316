use std::mem::take;

use serde_json::json;

use super::call::{Answer, Call, done, reply};
use super::fault::{Fault, Outcome};
use super::paging::Page;
use crate::base::error::Quoted;
use crate::catalog::kinds::partition::RowWriter;
use crate::catalog::{PartitionIter, Partitions, Rejected};
use crate::language::filter::Dialect;
use crate::model::stream::ObjectWriter;
use crate::model::{Partition, Text};
use crate::services::access::guard::ColumnVisibility;

/// Parsing a longer one can take more time than the rest of a page.
const LONG_FILTER_BYTES: usize = 2048;

/// The answer to a batch: each rejected item's values under `member`, with its error.
fn errors(rejected: Vec<Rejected>, member: &str, missing: impl Fn(&[Text]) -> String) -> Answer {
    let item = |Rejected { values, error, .. }| {
        Ok(
            json!({member: values, "ErrorDetail": Fault::from(error).if_missing(missing(&values)).into_detail()?}),
        )
    };
    reply("Errors", &rejected.into_iter().map(item).collect::<Outcome<Vec<_>>>()?)
}

fn shown(visibility: &Option<ColumnVisibility>, partition: Partition) -> Partition {
    visibility.iter().fold(partition, |partition, visibility| visibility.partition(partition))
}

fn not_found(_: &[Text]) -> String {
    "Partition not found".to_owned()
}

pub(super) fn create(call: &mut Call<'_>) -> Answer {
    let partition = call.request.partition_input.take().unwrap_or_default();
    call.write_table(|tx, database, table| Ok(done(tx.add_partition(database, table, partition)?)))
}

pub(super) fn batch_create(call: &mut Call<'_>) -> Answer {
    let partitions = take(&mut call.request.partition_input_list.0);
    let rejected =
        call.write_table(|tx, database, table| Ok(tx.batch_add_partitions(database, table, partitions)?))?;
    errors(rejected, "PartitionValues", not_found)
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    let view = call.view()?;
    let (database, table) = call.table(&view)?;
    let partition = view.partition(&database, &table, &call.request.partition_values)?;
    reply("Partition", &shown(&call.session.visibility(&view, &database, &table)?, partition))
}

pub(super) fn batch_get(call: &mut Call<'_>) -> Answer {
    let view = call.view()?;
    let (database, table) = call.table(&view)?;
    let found = view.batch_get_partitions(
        &database,
        &table,
        call.request.partitions_to_get.iter().map(|item| &item.values),
    )?;
    let visibility = call.session.visibility(&view, &database, &table)?;
    let (mut out, mut writer) =
        (br#"{"UnprocessedKeys":[],"Partitions":["#.to_vec(), ObjectWriter::default());
    for (index, partition) in found.into_iter().flatten().enumerate() {
        out.extend_from_slice(if index == 0 { b"" } else { b"," });
        writer.put(&mut out, shown(&visibility, partition));
    }
    out.extend_from_slice(b"]}");
    Ok(out)
}

pub(super) fn page_of<'c>(call: &'c Call<'c>) -> Outcome<Page<'c>> {
    let (mut page, request, is_strict) = (Page::of(call, 1000)?, &call.request, call.glue.strict);
    if is_strict {
        // Glue may answer a filter with an empty page, and may give a token after the last partition.
        page.trails = true;
        page.size = if request.next_token.is_empty() && !request.expression.trim().is_empty() {
            0
        } else {
            page.size
        };
    }
    Ok(page)
}

/// The partitions that a page starts with.
pub(super) fn query(call: &Call<'_>, page: &Page<'_>, database: &str, table: &str) -> Outcome<Partitions> {
    let (request, is_strict) = (&call.request, call.glue.strict);
    let dialect = if is_strict { Dialect::Strict } else { Dialect::Wire };
    let all = page.view.partitions(database, table);
    let parse = || all.parse_filter(dialect, &request.expression);
    let is_long = request.expression.len() > LONG_FILTER_BYTES;
    let filter = if is_long { call.glue.long_filters.get_or(page, parse)? } else { parse()? };
    let mut query = all.with_filter(filter);
    if is_strict
        && request.next_token.is_empty()
        && let Some(value) = query.first_unfit_value()?
    {
        let message =
            format!("For input string: {} does not fit the type of its partition key.", Quoted(&value));
        return Err(Fault::new("InvalidStateException", message));
    }
    if let Some(segment) = request.segment {
        query = query.segment(segment.segment_number, segment.total_segments)?;
    }
    if let Some(values) = &page.after {
        query = query.after(values);
    }
    Ok(query)
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    let (page, has_columns) = (page_of(call)?, !call.request.exclude_column_schema);
    let (database, table) = call.table(&page.view)?;
    let visibility = call.session.visibility(&page.view, &database, &table)?;
    let (mut rows, mut objects) = (RowWriter::new(has_columns), ObjectWriter::default());
    let put_next = |partitions: &mut PartitionIter, out: &mut Vec<u8>, wants_position: bool| {
        let Some(row) = partitions.next_row()? else { return Ok(None) };
        if visibility.is_none() {
            rows.put(out, &row)?;
        } else {
            let mut partition = row.to_partition()?;
            partition
                .storage_descriptor
                .iter_mut()
                .for_each(|descriptor| _ = descriptor.columns.take_if(|_| !has_columns));
            objects.put(out, shown(&visibility, partition));
        }
        Ok(wants_position.then(|| row.values().to_vec()))
    };
    page.answer_from(
        "Partitions",
        query(call, &page, &database, &table)?.into_iter(),
        PartitionIter::has_next,
        put_next,
    )
}

pub(super) fn update(call: &mut Call<'_>) -> Answer {
    let partition = call.request.partition_input.take().unwrap_or_default();
    call.write_table(|tx, database, table| {
        Ok(done(tx.update_partition(database, table, &call.request.partition_value_list, partition)?))
    })
}

pub(super) fn batch_update(call: &mut Call<'_>) -> Answer {
    let updates = take(&mut call.request.entries)
        .into_iter()
        .map(|entry| (entry.partition_value_list, entry.partition_input));
    let rejected =
        call.write_table(|tx, database, table| Ok(tx.batch_update_partitions(database, table, updates)?))?;
    errors(rejected, "PartitionValueList", |values| format!("Partition [{}] not found", values.join(", ")))
}

pub(super) fn delete(call: &mut Call<'_>) -> Answer {
    call.write_table(|tx, database, table| {
        Ok(done(tx.delete_partition(database, table, &call.request.partition_values)?))
    })
}

pub(super) fn batch_delete(call: &mut Call<'_>) -> Answer {
    let doomed = call.request.partitions_to_delete.iter().map(|item| &item.values);
    let rejected =
        call.write_table(|tx, database, table| Ok(tx.batch_delete_partitions(database, table, doomed)?))?;
    errors(rejected, "PartitionValues", not_found)
}
