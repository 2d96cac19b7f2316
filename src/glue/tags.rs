use super::call::{Answer, Call, done, named_catalog, reply};
use super::fault::{Fault, NOT_FOUND, Outcome};
use crate::error::Error;
use crate::model::Parameters;

pub(super) fn check_keys(tags: &Parameters) -> Outcome<()> {
    if tags.iter().any(|(key, _)| key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"))) {
        return Err(Fault::invalid("Tag keys that start with aws: are reserved."));
    }
    Ok(())
}

/// The database that `ResourceArn` names. Nothing else here has tags.
fn database<'c>(call: &'c Call<'_>) -> Outcome<&'c str> {
    let ["arn", _, "glue", region, account, resource] =
        call.request.resource_arn.splitn(6, ':').collect::<Vec<_>>()[..]
    else {
        return Err(Fault::invalid("The ARN is not like arn:aws:glue:REGION:ACCOUNT:database/NAME."));
    };
    if region != call.catalog.region() {
        return Err(Fault::invalid("Arn passed doesn't belong to this region."));
    }
    // Terraform leaves the account out when it is told not to look it up.
    if !account.is_empty() {
        named_catalog(call.glue, call.caller, Some(account))?;
    }
    resource.strip_prefix("database/").ok_or_else(|| Fault::new(NOT_FOUND, "Entity Not Found"))
}

fn worded(error: Error) -> Fault {
    Fault::from(error).if_missing("Entity not found")
}

pub(super) fn add(call: &mut Call<'_>) -> Answer {
    check_keys(&call.request.tags_to_add)?;
    call.write(|tx| {
        tx.tag_database(database(call)?, call.request.tags_to_add.clone()).map(done).map_err(worded)
    })
}

pub(super) fn remove(call: &mut Call<'_>) -> Answer {
    call.write(|tx| {
        tx.untag_database(database(call)?, &call.request.tags_to_remove).map(done).map_err(worded)
    })
}

pub(super) fn get(call: &mut Call<'_>) -> Answer {
    reply("Tags", &call.view()?.database_tags(database(call)?).map_err(worded)?)
}
