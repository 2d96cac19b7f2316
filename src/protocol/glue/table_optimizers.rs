//! Table optimizers. They are only kept, so none has a run.

use serde_json::{Value, json};

use super::call::{Answer, Call, done, named_catalog, reply_json};
use super::fault::{Fault, Outcome};
use super::session::Session;
use crate::base::error::Result;
use crate::base::error::{Error, ErrorKind, IfPresent, Quoted};
use crate::catalog::View;
use crate::catalog::kinds::TABLE_OPTIMIZER;
use crate::model::TableOptimizer;
use crate::services::access::Permission;

/// IAM asks for this beside each operation's own action.
fn permit_get_table(session: &Session<'_>, view: &View, database: &str, table: &str) -> Result<()> {
    session.check(|guard| guard.table(view, database, table)?.require("glue:GetTable"))
}

/// Creates or updates one.
pub(super) fn put(call: &mut Call<'_>) -> Answer {
    let optimizer = TableOptimizer::default().optimizer_type(call.text("Type"));
    let optimizer = TableOptimizer { configuration: call.input("TableOptimizerConfiguration")?, ..optimizer };
    if let Some(role) = &optimizer.configuration.role_arn {
        call.session.check(|guard| guard.permit_role(role))?;
    }
    call.write_table(|tx, database, table| {
        permit_get_table(&call.session, tx, database, table)?;
        let old = tx.get(TABLE_OPTIMIZER, &[database, table, call.text("Type")]);
        if call.operation.starts_with("Update") {
            old?;
        } else if old.if_present()?.is_some() {
            let message = format!("the table already has the optimizer {}", Quoted(call.text("Type")));
            return Err(Error::new(ErrorKind::AlreadyExists, message).into());
        }
        Ok(done(tx.put(TABLE_OPTIMIZER, &[database, table], optimizer)?))
    })
}

fn described(optimizer: TableOptimizer) -> Value {
    json!({"type": optimizer.optimizer_type, "configuration": optimizer.configuration, "configurationSource": "table"})
}

/// Answers with the request's names, and the member that `answer` makes of its optimizer.
fn read(call: &Call<'_>, member: &str, answer: fn(TableOptimizer) -> Value) -> Answer {
    let view = call.view()?;
    let (database, table) = call.table(&view)?;
    permit_get_table(&call.session, &view, &database, &table)?;
    let optimizer = view.get(TABLE_OPTIMIZER, &[&database, &table, call.text("Type")])?;
    reply_json(json!({
        "CatalogId": call.catalog().account(),
        "DatabaseName": call.request.database_name,
        "TableName": call.request.table_name,
        member: answer(optimizer),
    }))
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    read(call, "TableOptimizer", described)
}

pub(super) fn list_runs(call: &mut Call<'_>) -> Answer {
    read(call, "TableOptimizerRuns", |_| json!([]))
}

/// Each entry names its own catalog and table, and is checked as a `GetTableOptimizer` would be.
fn find(call: &Call<'_>, entry: &Value) -> Outcome<TableOptimizer> {
    let [database, table, optimizer] =
        ["databaseName", "tableName", "type"].map(|member| entry[member].as_str().unwrap_or_default());
    let session = named_catalog(call.glue, call.scope, call.caller, entry["catalogId"].as_str(), None)?;
    let view = session.now()?;
    let permit = |database: &str, table: &str| {
        session
            .check(|guard| guard.table(&view, database, table)?.check(&call.action(), Permission::Describe))
    };
    let (database, table) = permit(database, table).and_then(|()| view.follow_table_link(database, table))?;
    permit(&database, &table).and_then(|()| permit_get_table(&session, &view, &database, &table))?;
    Ok(view.get(TABLE_OPTIMIZER, &[&database, &table, optimizer])?)
}

pub(super) fn batch_get(call: &mut Call<'_>) -> Answer {
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for mut entry in call.json()["Entries"].as_array().cloned().unwrap_or_default() {
        match find(call, &entry) {
            Ok(optimizer) => {
                (entry["tableOptimizer"], entry["type"]) = (described(optimizer), Value::Null);
                found.push(entry);
            }
            Err(fault) => {
                entry["error"] = Fault::into_detail(fault)?;
                failures.push(entry);
            }
        }
    }
    reply_json(json!({"TableOptimizers": found, "Failures": failures}))
}

pub(super) fn delete(call: &mut Call<'_>) -> Answer {
    call.write_table(|tx, database, table| {
        permit_get_table(&call.session, tx, database, table)?;
        Ok(done(tx.delete(TABLE_OPTIMIZER, &[database, table, call.text("Type")])?))
    })
}
