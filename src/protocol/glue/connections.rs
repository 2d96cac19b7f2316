use serde_json::{Map, Value, json};

use super::call::{Answer, Call, done, reply, reply_json, texts};
use super::fault::{Fault, Outcome};
use super::paging::Page;
use crate::base::error::Result;
use crate::catalog::View;
use crate::model::Connection;
use crate::services::access::guard::Target;

fn described(call: &Call<'_>, view: &View, name: &str) -> Result<Value> {
    let mut connection = match call.json()["HidePassword"] == true {
        true => view.stored_connection(name)?.without_passwords(),
        false => view.connection_with_secrets(name)?.without_credentials(),
    };
    let overrides = match call.text("ApplyOverrideForComputeEnvironment") {
        "SPARK" => &connection.spark_properties,
        "ATHENA" => &connection.athena_properties,
        "PYTHON" => &connection.python_properties,
        _ => &None,
    };
    for (name, value) in overrides.iter().flat_map(|properties| properties.iter()) {
        connection.connection_properties.insert(name, value);
    }
    let mut json = json!(connection);
    if connection.connection_schema_version == Some(2) {
        json["Status"] = "READY".into();
    }
    Ok(json)
}

fn find(call: &Call<'_>, name: &str) -> Outcome<Value> {
    described(call, &*call.view()?, name).map_err(|error| {
        Fault::from(error).if_missing(format_args!(
            "Connection with name {name} in account {} is not found",
            call.catalog().account()
        ))
    })
}

pub(super) fn create(call: &mut Call<'_>) -> Answer {
    let connection: Connection = call.input("ConnectionInput")?;
    let resource = format!("connection/{}", connection.name);
    call.write(|tx| {
        tx.create_connection(connection)?;
        call.tag_new(tx, &resource)
    })?;
    reply("CreateConnectionStatus", &"READY")
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    reply("Connection", &find(call, &call.request.name)?)
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    let (page, filter) = (Page::of_json(call, 100)?, &call.json()["Filter"]);
    let is_wanted = |connection: &Connection| {
        texts(&filter["MatchCriteria"])
            .all(|wanted| connection.match_criteria.iter().flatten().any(|own| own == wanted))
            && filter["ConnectionType"].as_str().is_none_or(|wanted| connection.connection_type == wanted)
            && filter["ConnectionSchemaVersion"]
                .as_i64()
                .is_none_or(|wanted| connection.connection_schema_version.map(i64::from) == Some(wanted))
            && call.session.lists(
                ["glue:GetConnections", "glue:GetConnection"],
                Target::Other("connection", &connection.name),
            )
    };
    page.answer_json(
        "ConnectionList",
        page.view.connections().map(|connection| {
            let connection = connection?;
            let json =
                is_wanted(&connection).then(|| described(call, &page.view, &connection.name)).transpose()?;
            Ok((connection.name, json))
        }),
    )
}

pub(super) fn update(call: &mut Call<'_>) -> Answer {
    let (connection, name) = (call.input::<Connection>("ConnectionInput")?, &call.request.name);
    call.write(|tx| Ok(done(tx.update_connection(connection.name(name))?)))
        .map_err(|fault| fault.if_missing(format_args!("Connection not found: {name}")))
}

const MISSING: &str = "Connection not found";

pub(super) fn delete(call: &mut Call<'_>) -> Answer {
    call.write(|tx| Ok(done(tx.delete_connection(call.text("ConnectionName"))?)))
        .map_err(|fault| fault.if_missing(MISSING))
}

pub(super) fn batch_delete(call: &mut Call<'_>) -> Answer {
    call.write(|tx| {
        let (mut succeeded, mut errors) = (Vec::new(), Map::new());
        for name in texts(&call.json()["ConnectionNameList"]) {
            match tx.delete_connection(name) {
                Ok(()) => succeeded.push(name),
                Err(error) => {
                    _ = errors.insert(name.to_owned(), Fault::from(error).if_missing(MISSING).into_detail()?)
                }
            }
        }
        reply_json(json!({"Succeeded": succeeded, "Errors": errors}))
    })
}

/// In AWS too the answer is empty and says nothing of the data store. No socket is opened.
pub(super) fn test(call: &mut Call<'_>) -> Answer {
    match (call.json()["ConnectionName"].as_str(), call.json().get("TestConnectionInput")) {
        (Some(name), None) => find(call, name).map(done),
        (None, Some(_)) => Ok(done(())),
        _ => Err(Fault::invalid("Give either ConnectionName or TestConnectionInput.")),
    }
}
