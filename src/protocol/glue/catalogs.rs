//! An account has its default catalog in each region, and no other.

use serde_json::{Value, json};

use super::call::{Answer, Call, named_catalog, reply};
use super::paging::foreign_token;
use crate::catalog::Catalog;
use crate::services::access::guard::Target;

fn root(catalog: &Catalog) -> Value {
    let (account, arn) = (catalog.account(), catalog.arn("catalog"));
    json!({"CatalogId": account, "Name": account, "ResourceArn": arn})
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    reply("Catalog", &root(call.catalog()))
}

pub(super) fn list(call: &mut Call<'_>) -> Answer {
    let request = &call.request;
    let parent =
        named_catalog(call.glue, call.scope, call.caller, request.parent_catalog_id.as_deref(), None)?;
    parent.check(|guard| guard.require(&call.action(), Target::Catalog))?;
    if !request.next_token.is_empty() {
        return Err(foreign_token());
    }
    let has_databases = parent.now()?.databases().next().transpose()?.is_some();
    let is_listed =
        request.include_root == Some(true) && (has_databases || request.has_databases != Some(true));
    reply("CatalogList", &Vec::from_iter(is_listed.then(|| root(&parent.catalog))))
}

/// There is no old Athena catalog still waiting to be migrated.
pub(super) fn import_status(_: &mut Call<'_>) -> Answer {
    reply("ImportStatus", &json!({"ImportCompleted": true}))
}
