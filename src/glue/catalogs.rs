//! An account has its default catalog in each region, and no other.

use serde_json::{Value, json};

use super::call::{Answer, Call, named_catalog, reply};
use super::paging::foreign_token;

fn root(call: &Call<'_>) -> Value {
    let (account, region) = (call.catalog.account(), call.catalog.region());
    let arn = format!("arn:{}:glue:{region}:{account}:catalog", call.caller.partition());
    json!({"CatalogId": account, "Name": account, "ResourceArn": arn})
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    reply("Catalog", &root(call))
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    let request = &call.request;
    named_catalog(call.glue, call.caller, request.parent_catalog_id.as_deref())?;
    if !request.next_token.is_empty() {
        return Err(foreign_token());
    }
    let has_databases = call.view()?.databases().next().transpose()?.is_some();
    let is_listed =
        request.include_root == Some(true) && (has_databases || request.has_databases != Some(true));
    reply("CatalogList", &Vec::from_iter(is_listed.then(|| root(call))))
}

/// There is no old Athena catalog still waiting to be migrated.
pub(super) fn import_status(_: &mut Call<'_>) -> Answer {
    reply("ImportStatus", &json!({"ImportCompleted": true}))
}
