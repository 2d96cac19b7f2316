//! Column statistics. The operations for a table and for a partition differ only in the owner.

use serde_json::json;

use super::call::{Answer, Call, done, reply};
use super::fault::{Fault, NOT_FOUND};
use crate::catalog::StatisticsOf;

fn owner(call: &Call<'_>, database: &str, table: &str) -> StatisticsOf {
    if call.operation.ends_with("Partition") {
        StatisticsOf::partition(database, table, &call.request.partition_values)
    } else {
        StatisticsOf::table(database, table)
    }
}

pub(super) fn update(call: &mut Call<'_>) -> Answer {
    call.write_table(|tx, database, table| {
        let (owner, mut errors) = (owner(call, database, table), Vec::new());
        // A missing owner fails the call, not each item.
        tx.column_statistics(&owner, &[""; 0])?;
        for statistics in &call.request.column_statistics_list {
            if let Err(error) = tx.set_column_statistics(&owner, statistics) {
                errors.push(
                    json!({"ColumnStatistics": statistics, "Error": Fault::from(error).into_detail()?}),
                );
            }
        }
        reply("Errors", &errors)
    })
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    let (view, columns) = (call.view()?, &call.request.column_names);
    let (database, table) = call.table(&view)?;
    let mut found = view.column_statistics(&owner(call, &database, &table), columns)?;
    if let Some(visibility) = call.session.visibility_of_values(&view, &database, &table)? {
        found
            .iter_mut()
            .for_each(|found| _ = found.take_if(|statistics| !visibility.has_whole(&statistics.column_name)));
    }
    found.iter_mut().flatten().for_each(|found| found.statistics_data.extra.hide_hive_member());
    let detail = Fault::new(NOT_FOUND, "Statistics do not exist for this column").into_detail()?;
    let missing = columns.iter().zip(&found).filter(|(_, found)| found.is_none());
    let errors: Vec<_> = missing.map(|(column, _)| json!({"ColumnName": column, "Error": detail})).collect();
    let present: Vec<_> = found.iter().flatten().collect();
    Ok(json!({"ColumnStatisticsList": present, "Errors": errors}).to_string().into_bytes())
}

pub(super) fn delete(call: &mut Call<'_>) -> Answer {
    call.write_table(|tx, database, table| {
        Ok(done(tx.delete_column_statistics(&owner(call, database, table), &call.request.column_name)?))
    })
}
