use std::mem::take;

use super::call::{Answer, Call, done, reply};
use super::fault::{Fault, Outcome};
use super::paging::Page;
use super::pattern::passes;
use super::request::Request;
use crate::model::Database;
use crate::model::name::folded;
use crate::model::stream::put_json;

/// `AttributesToGet`, which must have `NAME` if it is given.
pub(super) fn wants<'r>(request: &'r Request) -> Outcome<Option<impl Fn(&str) -> bool + 'r>> {
    let Some(attributes) = &request.attributes_to_get else { return Ok(None) };
    let wants = |wanted: &str| attributes.iter().any(|attribute| attribute == wanted);
    if wants("NAME") { Ok(Some(wants)) } else { Err(Fault::invalid("AttributesToGet must include NAME.")) }
}

/// Whether `ResourceShareType` asks for an object. No other account shares anything.
pub(super) fn is_shown(request: &Request, is_federated: bool) -> bool {
    request
        .resource_share_type
        .as_ref()
        .is_none_or(|kind| kind == "ALL" || (kind == "FEDERATED" && is_federated))
}

fn as_in_glue(mut database: Database) -> Database {
    database.extra.hide_hive_member();
    database
}

pub(super) fn create(call: &mut Call<'_>) -> Answer {
    let database = *take(&mut call.request.database_input);
    call.write(|tx| {
        let name = database.name.clone();
        tx.create_lake_database(database)?;
        call.tag_new(tx, &format!("database/{name}")).map(done)
    })
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    reply("Database", &as_in_glue(call.view()?.database(&call.request.name)?))
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    let (page, wants) = (Page::of(call, 100)?, wants(&call.request)?);
    let shown = |database: &Database| is_shown(&call.request, database.federated_database.is_some());
    let databases = page.view.databases_after(page.after_name(0)).filter(|item| passes(item, shown));
    let databases = databases.filter_map(|database| {
        database
            .and_then(|database| {
                Ok(call
                    .session
                    .lists_database("glue:GetDatabases", &page.view, &database.name)?
                    .then_some(database))
            })
            .transpose()
    });
    page.answer(
        "DatabaseList",
        databases,
        |database| vec![database.name.clone()],
        |out, database| match &wants {
            None => put_json(out, &as_in_glue(database)),
            Some(wants) => {
                let target_database = database.target_database.filter(|_| wants("TARGET_DATABASE"));
                put_json(out, &Database { target_database, ..Database::new(database.name) });
            }
        },
    )
}

pub(super) fn update(call: &mut Call<'_>) -> Answer {
    let mut database = *take(&mut call.request.database_input);
    call.write(|tx| {
        let old = tx.database(&call.request.name)?;
        database.extra.keep_hive_member(&old.extra);
        call.session.check(|guard| guard.permit_defaults(&old, &database))?;
        if old.name != *folded(&database.name) {
            return Err(Fault::invalid("Database cannot be renamed."));
        }
        Ok(done(tx.update_database(database)?))
    })
}

pub(super) fn delete(call: &mut Call<'_>) -> Answer {
    call.write(|tx| {
        call.session.check(|guard| guard.permit_emptying(tx, &call.request.name))?;
        Ok(tx.delete_database(&call.request.name)?)
    })?;
    call.forget_transitions(&call.request.name, None);
    Ok(done(()))
}
