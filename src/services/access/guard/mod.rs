//! The checks that one request goes through. Every protocol uses these, and they always read the latest commit.
//! With access control on, that is the latest commit of `main`, whichever branch a request is for.

mod history;
mod lake;
mod merge;
mod object;
mod plain_parameters;
mod visibility;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::lake::{LOCATION_PROPERTIES, insufficient, locations_in, role_arn};
pub(crate) use self::object::Object;
pub(crate) use self::visibility::ColumnVisibility;
use super::{Authorizer, LakeSettings, Permission, Policy};
use crate::base::error::{Error, ErrorKind, IfPresent, Result};
use crate::catalog::kinds::{Arn, Kind};
use crate::catalog::{Category, Fingerprint, View};
use crate::language::policy::{AccessRequest, Decision, account_of, role_of};
use crate::model::name::{aws_partition, folded};
use crate::model::{Parameters, Text, Timestamp};

/// What an action is on.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Catalog,
    Database(&'a str),
    Table(&'a str, &'a str),
    Function(&'a str, &'a str),
    /// Something outside the databases, by its kind and name. A schema's name starts with its registry's.
    Other(&'a str, &'a str),
    /// Anything else, by its whole ARN.
    Arn(&'a str),
}

impl<'a> Target<'a> {
    /// What an ARN that ends in `kind/name` stands for.
    pub(crate) fn of(kind: &'a str, name: &'a str) -> Self {
        match kind {
            "database" => Self::Database(name),
            _ => Self::Other(kind, name),
        }
    }

    /// The ends of its ancestors' ARNs, and then of its own.
    fn lineage(self) -> Vec<String> {
        let in_database = |kind, database, name| {
            vec![
                "catalog".to_owned(),
                format!("database/{}", folded(database)),
                format!("{kind}/{}/{}", folded(database), folded(name)),
            ]
        };
        match self {
            Self::Catalog => vec!["catalog".to_owned()],
            Self::Database(name) => vec!["catalog".to_owned(), format!("database/{}", folded(name))],
            Self::Table(database, name) => in_database("table", database, name),
            Self::Function(database, name) => in_database("userDefinedFunction", database, name),
            Self::Other(kind, name) => {
                let outer = Kind::named(kind).and_then(|kind| match kind.spec.arn {
                    Arn::InCatalog => Some("catalog".to_owned()),
                    Arn::In(outer) => Some(format!("{outer}/{}", name.split('/').next().unwrap_or_default())),
                    Arn::None | Arn::Own => None,
                });
                outer.into_iter().chain([format!("{kind}/{name}")]).collect()
            }
            Self::Arn(arn) => vec![arn.to_owned()],
        }
    }
}

/// A catalog's permissions, as far as every request needs them.
pub(crate) struct Rules {
    fingerprint: Fingerprint,
    policy: Option<Policy>,
    settings: LakeSettings,
    locations: Vec<Text>,
    has_records: bool,
}

impl Rules {
    /// Whether a table's data is in a registered location.
    pub(crate) fn covers(&self, location: Option<&str>) -> bool {
        location.is_some_and(|location| {
            self.locations.iter().any(|arn| crate::catalog::kinds::lake_settings::covers(arn, location))
        })
    }
}

/// The rules of each catalog, and the last commit at which they were seen to hold.
#[derive(Default)]
pub(crate) struct RuleCache(Mutex<HashMap<[Text; 2], Seen>>);

type Seen = (u64, Arc<Rules>);

impl RuleCache {
    /// Callers choose their regions, so their number has no bound of its own.
    const MAX_CATALOGS: usize = 1024;

    pub(crate) fn at(&self, view: &View) -> Result<Arc<Rules>> {
        let address = [view.catalog().account(), view.catalog().region()].map(Text::from);
        let known = self.0.lock().get(&address).cloned();
        if let Some((_, rules)) = known.as_ref().filter(|(commit, _)| Some(*commit) == view.cache_key()) {
            return Ok(Arc::clone(rules));
        }
        let (_, fingerprint) = view.collection_summary(Category::Permission.collection())?;
        let rules = match known.filter(|(_, rules)| rules.fingerprint == fingerprint) {
            Some((_, rules)) => rules,
            None => Arc::new(Rules {
                fingerprint,
                policy: view
                    .resource_policy()
                    .if_present()?
                    .map(|stored| Policy::parse(&stored.policy_in_json))
                    .transpose()?,
                settings: view.lake_settings()?,
                locations: view
                    .registered_locations()
                    .map(|location| Ok(location?.resource_arn))
                    .collect::<Result<_>>()?,
                has_records: super::grants::RECORDS.list(view, "", "").next().transpose()?.is_some(),
            }),
        };
        let (Some(commit), mut all) = (view.cache_key(), self.0.lock()) else { return Ok(rules) };
        if all.len() >= Self::MAX_CATALOGS {
            all.clear();
        }
        all.insert(address, (commit, Arc::clone(&rules)));
        Ok(rules)
    }
}

pub(crate) struct Guard {
    /// Without one, only the resource policy decides. That is how another account is served when access control is off.
    authorizer: Option<Arc<dyn Authorizer>>,
    principal: String,
    source: Option<IpAddr>,
    /// The tags that the request sets. One that it removes has no value.
    pub(crate) request_tags: Parameters,
    now: Arc<View>,
    rules: Arc<Rules>,
    /// The last database that was looked at in `now`, and whether it closes its tables.
    last_database: Mutex<Option<(Text, bool)>>,
}

/// A refusal is an answer here, and any other error is still one.
pub(crate) fn is_allowed(check: Result<()>) -> Result<bool> {
    match check {
        Err(refusal) if refusal.kind() == ErrorKind::AccessDenied => Ok(false),
        other => other.map(|()| true),
    }
}

fn tag(tags: &Parameters, key: &str) -> Vec<String> {
    tags.iter().filter(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value.to_string()).collect()
}

impl Guard {
    pub(crate) fn new(
        authorizer: Option<Arc<dyn Authorizer>>,
        principal: &str,
        source: Option<IpAddr>,
        now: Arc<View>,
        rules: Arc<Rules>,
    ) -> Self {
        let (request_tags, last_database) = Default::default();
        Self {
            authorizer,
            principal: role_of(principal).into_owned(),
            source,
            request_tags,
            now,
            rules,
            last_database,
        }
    }

    pub(crate) fn principal(&self) -> &str {
        &self.principal
    }

    /// `tagged` is what has the resource's tags. For a table or a function that is its database.
    /// `known_tags` take the place of those that its name has today.
    fn context(
        &self,
        key: &str,
        tagged: Option<&str>,
        known_tags: Option<&Parameters>,
    ) -> Option<Vec<String>> {
        let (catalog, (name, tag_key)) = (self.now.catalog(), key.split_once('/').unwrap_or((key, "")));
        let now = || Timestamp::from_micros(catalog.store().engine().clock()());
        let one = match name.to_ascii_lowercase().as_str() {
            "aws:principalarn" => self.principal.clone(),
            "aws:principalaccount" => account_of(&self.principal).to_owned(),
            "aws:username" => {
                return Some(Vec::from_iter(
                    self.principal
                        .split_once(":user/")
                        .and_then(|(_, path)| path.rsplit('/').next())
                        .map(str::to_owned),
                ));
            }
            "aws:resourceaccount" => catalog.account().to_owned(),
            "aws:requestedregion" => catalog.region().to_owned(),
            "aws:currenttime" => now().to_string(),
            "aws:epochtime" => now().as_seconds().to_string(),
            "aws:sourceip" => self.source?.to_string(),
            "aws:principaltag" => {
                return Some(tag(&self.authorizer.as_ref()?.tags_of(&self.principal)?, tag_key));
            }
            "aws:requesttag" => return Some(tag(&self.request_tags, tag_key)),
            "aws:tagkeys" => return Some(self.request_tags.iter().map(|(key, _)| key.to_string()).collect()),
            "aws:resourcetag" | "glue:resourcetag" => {
                if let Some(tags) = known_tags {
                    return Some(tag(tags, tag_key));
                }
                let tags = tagged.map(|resource| self.now.tags(resource).if_present()).transpose().ok()?;
                return Some(tag(&tags.flatten().unwrap_or_default(), tag_key));
            }
            _ => return None,
        };
        Some(vec![one])
    }

    /// The decision on a target and its ancestors together, and the ARN that settled it.
    fn decide(
        &self,
        action: &str,
        target: Target<'_>,
        database_tags: Option<&Parameters>,
    ) -> (Decision, String) {
        let (catalog, lineage) = (self.now.catalog(), target.lineage());
        let is_own_account = account_of(&self.principal) == catalog.account();
        let policy = self.rules.policy.as_ref().filter(|_| lineage[0] == "catalog");
        let mut outcome = (Decision::Allow, String::new());
        for (depth, end) in lineage.iter().enumerate() {
            let (arn, tagged) = match target {
                Target::Arn(_) => (end.clone(), None),
                _ => (catalog.arn(end), Some(lineage[depth.min(1)].as_str())),
            };
            let context = |key: &str| self.context(key, tagged, database_tags.filter(|_| depth > 0));
            let request = AccessRequest::new(&self.principal, action, &arn, &context);
            let own =
                self.authorizer.as_ref().map_or(Decision::Allow, |authorizer| authorizer.decide(&request));
            let shared = policy
                .map_or(Decision::Silent, |policy| policy.decide_for(&request, Some(catalog.account())));
            match if is_own_account || own.max(shared) == Decision::Deny {
                own.max(shared)
            } else {
                own.min(shared)
            } {
                Decision::Deny => return (Decision::Deny, arn),
                Decision::Silent if outcome.0 == Decision::Allow => outcome = (Decision::Silent, arn),
                _ => {}
            }
        }
        outcome
    }

    /// IAM's check. `action` is such as `glue:GetTable`.
    pub(crate) fn require(&self, action: &str, target: Target<'_>) -> Result<()> {
        self.conclude(action, self.decide(action, target, None))
    }

    fn arn_of(&self, target: Target<'_>) -> String {
        self.now.catalog().arn(&target.lineage().pop().unwrap_or_default())
    }

    /// IAM's check on something that the request does not name. The refusal names `outer`, which holds it.
    pub(crate) fn require_inside(&self, action: &str, target: Target<'_>, outer: Target<'_>) -> Result<()> {
        self.conclude(
            action,
            (self.decide(action, target, None).0, format!("something in {}", self.arn_of(outer))),
        )
    }

    fn conclude(&self, action: &str, decision: (Decision, String)) -> Result<()> {
        let (why, arn) = match decision {
            (Decision::Allow, _) => return Ok(()),
            (Decision::Deny, arn) => ("with an explicit deny", arn),
            (Decision::Silent, arn) => ("because no policy allows it", arn),
        };
        Err(Error::new(
            ErrorKind::AccessDenied,
            format!(
                "User: {} is not authorized to perform: {action} on resource: {arn} {why}",
                self.principal
            ),
        ))
    }

    /// Deleting a database deletes its tables and functions, so it must be allowed on each.
    pub(crate) fn permit_emptying(&self, view: &View, database: &str) -> Result<()> {
        const ACTION: &str = "glue:DeleteDatabase";
        let outer = Target::Database(database);
        for name in view.table_names_after(database, "")? {
            let name = name?;
            self.require_inside(ACTION, Target::Table(database, &name), outer)?;
            let table = self.table(view, database, &name)?;
            if let Err(refusal) = table.permit(Permission::Drop) {
                let unnamed = insufficient(Permission::Drop, &format!("every table of {database}"));
                return Err(if table.is_listed("glue:GetTables")? { refusal } else { unnamed });
            }
        }
        view.functions(database)?.try_for_each(|function| {
            self.require_inside(ACTION, Target::Function(database, &function?.function_name), outer)
        })
    }

    /// Whether a listing shows an item: the listing's action or the action that gets it is allowed on it, and neither is denied.
    pub(crate) fn lists(&self, actions: [&str; 2], target: Target<'_>) -> bool {
        actions.map(|action| self.decide(action, target, None).0).into_iter().max() == Some(Decision::Allow)
    }

    /// The ARN that Lake Formation's own actions are on.
    pub(crate) fn lake_arn(&self) -> String {
        let (account, region) = (self.now.catalog().account(), self.now.catalog().region());
        format!("arn:{}:lakeformation:{region}:{account}:catalog:{account}", aws_partition(region))
    }
}
