//! Reads for engines that enforce Lake Formation's permissions themselves. They say what to hide.
//!
//! Any caller can make them, so only an engine that the administrators trust is told what the hidden columns are.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::call::{Answer, Call, reply_json, texts};
use super::fault::{Fault, Outcome};
use super::partitions;
use crate::base::error::Quoted;
use crate::catalog::View;
use crate::model::name::folded;
use crate::model::stream::put_json;
use crate::model::{Partition, Table, Text};
use crate::services::access::guard::{ColumnVisibility, Guard, insufficient};
use crate::services::access::{Permission, TableAccess};

/// Each includes those before it.
const LEVELS: [&str; 4] =
    ["COLUMN_PERMISSION", "CELL_FILTER_PERMISSION", "NESTED_PERMISSION", "NESTED_CELL_PERMISSION"];

fn level_needed(table: &Table, access: &TableAccess) -> usize {
    let is_nested =
        |path: &Text| !table.columns().iter().chain(table.keys()).any(|column| column.is_called(path));
    let mut conditions = HashMap::new();
    let fields_differ = access
        .cell_filters
        .iter()
        .filter(|(path, _)| is_nested(path))
        .any(|(path, rows)| *conditions.entry(path.split('.').next()).or_insert(rows) != rows);
    match () {
        () if fields_differ => 3,
        () if access.columns.iter().any(is_nested) => 2,
        () => usize::from(!access.cell_filters.is_empty()),
    }
}

/// The database and the name in a table's ARN.
fn names_in<'a>(call: &Call<'_>, arn: &'a str) -> Option<(&'a str, &'a str)> {
    let (start, path) = arn.split_once(":table/")?;
    path.split_once('/').filter(|_| start.rsplit(':').next() == Some(call.catalog().account()))
}

fn arn_of(view: &View, table: &Table) -> String {
    view.catalog().arn(&format!(
        "table/{}/{}",
        table.database_name.as_deref().unwrap_or_default(),
        table.name
    ))
}

fn sub_objects(table: &Table) -> impl Iterator<Item = &Text> {
    table.view_definition.iter().flat_map(|definition| definition.sub_objects.iter().flatten())
}

/// Follows views from the root to the parent. The reader must be able to select all of each, and its definer then reads on.
/// Gives who reads the table.
fn reader_through_views(call: &Call<'_>, table: &Table, parent: &str) -> Outcome<Option<Text>> {
    let root = call.json()["RootResourceArn"].as_str().unwrap_or(parent);
    let (own_arn, mut seen) = (arn_of(&*call.view()?, table), HashSet::new());
    let (mut waiting, mut refusal) = (vec![(Text::from(root), None)], None);
    while let Some((arn, reader)) = waiting.pop() {
        let Some((database, name)) =
            names_in(call, &arn).filter(|_| seen.insert((arn.clone(), reader.clone())))
        else {
            continue;
        };
        // Views may be in the caller's region while their tables are in another.
        let session = call.glue.session_within(
            call.scope,
            call.caller,
            Some(call.catalog().account()),
            arn.split(':').nth(3),
        )?;
        let may_select = |guard: &Guard| {
            let now = session.now()?;
            let view = guard.table(&now, database, name)?;
            view.require("glue:GetTable")?;
            let reader: Option<&Text> = reader.as_ref();
            let access = view.access_of(reader.map_or(guard.principal(), Text::as_str))?;
            if access.is_none_or(|access| access.allows(Permission::Select) && !access.is_limited) {
                Ok(())
            } else {
                Err(insufficient(Permission::Select, name))
            }
        };
        let view = match session.check(may_select).and_then(|()| session.now()?.table(database, name)) {
            Ok(view) => view,
            Err(error) => {
                refusal = refusal.or((arn == parent || arn == root).then_some(error));
                continue;
            }
        };
        let reader =
            view.view_definition.as_ref().and_then(|definition| definition.definer.clone()).or(reader);
        if folded(&arn) == folded(parent) && sub_objects(&view).any(|used| folded(used) == folded(&own_arn)) {
            return Ok(reader);
        }
        waiting.extend(sub_objects(&view).map(|used| (used.clone(), reader.clone())));
    }
    Err(refusal.map_or_else(
        || {
            Fault::invalid(format_args!(
                "The table is not among the SubObjects of {}, or that view is not under the root.",
                Quoted(parent)
            ))
        },
        Fault::from,
    ))
}

/// What hides columns from a caller that is not a trusted engine. If the read cannot do without them, it is refused.
fn sight_of_untrusted(
    call: &Call<'_>,
    view: &View,
    table: &Table,
    access: &TableAccess,
) -> Outcome<Option<ColumnVisibility>> {
    let Some(guard) = call.session.guard.as_ref().filter(|guard| !guard.is_trusted_engine()) else {
        return Ok(None);
    };
    let own = guard.table(view, table.database_name.as_deref().unwrap_or_default(), &table.name)?.access()?;
    let Some(own) = own else { return Ok(None) };
    let visibility = own.visibility(table).filter(|visibility| visibility.hides_columns(table));
    let mut conditions = access.cell_filters.iter().map(|(_, rows)| rows).chain(&access.row_filter);
    let needs_hidden = visibility.as_ref().is_some_and(|visibility| {
        conditions.any(|rows| visibility.is_revealing(rows))
            || !access.columns.iter().all(|path| visibility.has_whole(path))
    });
    if needs_hidden || !own.allows(Permission::Describe) {
        return Err(Fault::new(
            "AccessDeniedException",
            "This read would name columns that the caller may not see, so it is for trusted engines. Set \
             AllowExternalDataFiltering and AuthorizedSessionTagValueList with PutDataLakeSettings, and give the \
             engine's principal the tag LakeFormationAuthorizedCaller with one of those values.",
        ));
    }
    Ok(visibility.map(ColumnVisibility::keeping_positions))
}

/// What the caller may read of the request's table, once it is known that its engine can enforce that.
fn authorized(call: &Call<'_>, view: &View) -> Outcome<(Table, TableAccess, Option<ColumnVisibility>)> {
    let (database, name) = call.table(view)?;
    let (table, request) = (call.session.completed(view, view.table(&database, &name)?)?, call.json());
    let (reader, wanted) = match &call.request.parent_resource_arn {
        Some(parent) => (reader_through_views(call, &table, parent)?, vec![Permission::Select]),
        None if request.get("RootResourceArn").is_some() => {
            return Err(Fault::invalid("RootResourceArn needs a ParentResourceArn."));
        }
        None => (None, request.get("Permissions").map_or(Ok(Vec::new()), |_| call.input("Permissions"))?),
    };
    let access = call.session.guard.as_ref().map(|guard| {
        guard.table(view, &database, &name)?.access_of(reader.as_deref().unwrap_or(guard.principal()))
    });
    let access = access.transpose()?.flatten().unwrap_or_else(|| TableAccess::whole(&table));
    if let Some(lacking) =
        wanted.into_iter().chain([Permission::Describe]).find(|wanted| !access.allows(*wanted))
    {
        return Err(insufficient(lacking, &name).into());
    }
    let needed = level_needed(&table, &access);
    if !texts(&request["SupportedPermissionTypes"]).any(|level| LEVELS[needed..].contains(&level)) {
        return Err(Fault::new(
            "PermissionTypeMismatchException",
            format_args!("The engine must support {} to read this table.", LEVELS[needed]),
        ));
    }
    let visibility = sight_of_untrusted(call, view, &table, &access)?;
    let (principal, table_arn) = (call.caller.arn(), arn_of(view, &table));
    tracing::info!(operation = call.operation, %principal, table = ?table_arn, audit_context = %request["AuditContext"], query_id = %request["QuerySessionContext"]["QueryId"], "unfiltered read");
    Ok((table, access, visibility))
}

/// Leaves a view only the text that the engine can read.
fn keep_dialect(table: &mut Table, supported: &Value) -> Outcome<()> {
    let all = table.view_definition.as_mut().and_then(|definition| definition.representations.as_mut());
    let (Some(all), Some(dialect)) = (all, supported["Dialect"].as_str()) else { return Ok(()) };
    all.retain(|text| text.dialect.as_deref() == Some(dialect));
    all.sort_by_key(|text| text.dialect_version.as_deref() != supported["DialectVersion"].as_str());
    all.truncate(1);
    let text = all
        .first()
        .ok_or_else(|| Fault::invalid(format_args!("The view does not have the dialect {dialect}.")))?;
    (table.view_original_text, table.view_expanded_text) =
        (text.view_original_text.clone(), text.view_expanded_text.clone());
    Ok(())
}

pub(super) fn table(call: &mut Call<'_>) -> Answer {
    let (view, request) = (call.view()?, call.json());
    let (table, access, visibility) = authorized(call, &view)?;
    let mut table = visibility.iter().fold(table, |table, visibility| visibility.table(table));
    keep_dialect(&mut table, &request["SupportedDialect"])?;
    let (session, definition) = (&request["QuerySessionContext"], table.view_definition.as_ref());
    let fresh_id = || {
        let query = json!([
            call.caller.arn(),
            session["QueryId"],
            session["ClusterId"],
            session["QueryStartTime"],
            view.commit()
        ]);
        blake3::hash(query.to_string().as_bytes()).to_hex().to_string()
    };
    let cell_filters = access
        .cell_filters
        .iter()
        .map(|(column, rows)| json!({"ColumnName": column, "RowFilterExpression": rows}));
    reply_json(json!({
        "AuthorizedColumns": access.columns,
        "IsRegisteredWithLakeFormation": call.session.is_registered(table.location())?,
        "CellFilters": Value::from_iter(cell_filters),
        "RowFilter": access.row_filter,
        // Glue's own list of permissions has no DESCRIBE.
        "Permissions": Vec::from_iter(access.permissions.iter().filter(|held| **held != Permission::Describe)),
        "QueryAuthorizationId": session["QueryAuthorizationId"].as_str().map_or_else(fresh_id, str::to_owned),
        "IsMultiDialectView": definition.is_some_and(|definition| definition.representations.is_some()),
        "IsMaterializedView": table.table_type.as_deref() == Some("MATERIALIZED_VIEW"),
        "IsProtected": definition.and_then(|definition| definition.is_protected).unwrap_or(false),
        "ResourceArn": call.request.parent_resource_arn.clone().unwrap_or_else(|| arn_of(&view, &table).into()),
        "Table": table,
    }))
}

fn described(
    call: &Call<'_>,
    (table, access, visibility): &(Table, TableAccess, Option<ColumnVisibility>),
    partition: Partition,
) -> crate::base::error::Result<Value> {
    let partition =
        visibility.iter().fold(partition, |partition, visibility| visibility.partition(partition));
    let is_registered = call.session.is_registered(partition.location().or(table.location()))?;
    Ok(
        json!({"Partition": partition, "AuthorizedColumns": access.columns, "IsRegisteredWithLakeFormation": is_registered}),
    )
}

pub(super) fn partition(call: &mut Call<'_>) -> Answer {
    let view = call.view()?;
    let authorized @ (table, ..) = &authorized(call, &view)?;
    let partition = view.partition(
        table.database_name.as_deref().unwrap_or_default(),
        &table.name,
        &call.request.partition_values,
    )?;
    reply_json(described(call, authorized, partition)?)
}

pub(super) fn partitions(call: &mut Call<'_>) -> Answer {
    call.json();
    let page = partitions::page_of(call)?;
    let authorized @ (table, ..) = &authorized(call, &page.view)?;
    if call.request.parent_resource_arn.is_none() {
        // A token may lead to a commit in which a hidden column was a partition key.
        call.session.visibility(
            &page.view,
            table.database_name.as_deref().unwrap_or_default(),
            &table.name,
        )?;
    }
    let query =
        partitions::query(call, &page, table.database_name.as_deref().unwrap_or_default(), &table.name)?;
    let items = query.into_iter().map(|partition| {
        partition
            .and_then(|partition| Ok((partition.values.clone(), described(call, authorized, partition)?)))
    });
    page.answer(
        "UnfilteredPartitions",
        items,
        |(values, _)| values.clone(),
        |out, (_, json)| put_json(out, &json),
    )
}
