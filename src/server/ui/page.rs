//! One request for a page: its catalog and commit, and what its visitor may see there.

use maud::Markup;

use super::address::Address;
use crate::access::Permission;
use crate::access::guard::Target;
use crate::catalog::{Action, Event, Revision, View};
use crate::error::{ErrorKind, Result};
use crate::glue::{Caller, Visit};
use crate::model::Table;
use crate::server::Service;

/// What a page puts in the frame.
pub(super) struct Content {
    pub(super) title: String,
    pub(super) body: Markup,
}

pub(super) struct Page<'a> {
    pub(super) address: &'a Address,
    pub(super) service: &'a Service,
    pub(super) visit: Visit<'a>,
    pub(super) view: View,
    /// `None` where there is no sign-in.
    user: Option<Caller>,
}

/// A refusal is an answer here, and any other error is still one.
pub(super) fn is_allowed(check: Result<()>) -> Result<bool> {
    match check {
        Err(refusal) if refusal.kind() == ErrorKind::AccessDenied => Ok(false),
        other => other.map(|()| true),
    }
}

/// Without a sign-in, a visitor is of whichever account it looks at, as a client of the API may be.
fn visit<'a>(service: &'a Service, user: Option<&Caller>, account: &str, region: &str) -> Result<Visit<'a>> {
    let caller = user.cloned().unwrap_or_else(|| Caller::new(account, region));
    service.server.glue.visit(&caller, Some(account), Some(region))
}

impl<'a> Page<'a> {
    pub(super) fn open(service: &'a Service, user: Option<Caller>, address: &'a Address) -> Result<Self> {
        let usual = user.as_ref().unwrap_or(&service.server.caller);
        let given = |name| Some(address.text(name)).filter(|text| !text.is_empty());
        let visit = visit(
            service,
            user.as_ref(),
            given("account").unwrap_or(&usual.account),
            given("region").unwrap_or(&usual.region),
        )?;
        let view = match given("at") {
            Some(revision) => visit.catalog.view_at(revision.trim().parse::<Revision>()?)?,
            None => visit.catalog.view()?,
        };
        Ok(Self { address, service, visit, view, user })
    }

    pub(super) fn is_past(&self) -> bool {
        !self.address.text("at").is_empty()
    }

    pub(super) fn names(&self) -> (&'a str, &'a str) {
        (self.address.text("db"), self.address.text("table"))
    }

    pub(super) fn require(&self, action: &str, target: Target<'_>) -> Result<()> {
        self.visit.check(|guard| guard.require(action, target))
    }

    /// For gluestore's own actions.
    pub(super) fn require_own(&self, action: &str) -> Result<()> {
        self.require(action, Target::Arn(&self.visit.catalog.arn("catalog")))
    }

    pub(super) fn require_database(&self, action: &str, name: &str) -> Result<()> {
        self.require(action, Target::Database(name))?;
        self.visit.check(|guard| guard.permit_database(Permission::Describe, name))
    }

    /// The table need not exist today.
    pub(super) fn require_table(&self, action: &str, database: &str, name: &str) -> Result<()> {
        self.require(action, Target::Table(database, name))?;
        self.visit.check(|guard| guard.permit_table(Permission::Describe, database, name, true))
    }

    pub(super) fn may_list(&self, account: &str, region: &str) -> Result<bool> {
        let other = visit(self.service, self.user.as_ref(), account, region)?;
        is_allowed(other.check(|guard| guard.require("glue:GetDatabases", Target::Catalog)))
    }

    /// Whether the visitor may see all columns of a table.
    pub(super) fn sees_whole(&self, database: &str, name: &str) -> Result<bool> {
        let is_whole = || self.visit.check(|guard| guard.permit_whole(database, name));
        is_allowed(self.require_table("glue:GetTable", database, name).and_then(|()| is_whole()))
    }

    pub(super) fn sees_event(&self, event: &Event) -> Result<bool> {
        let action = match event.action {
            Action::PartitionsAdded | Action::PartitionsUpdated | Action::PartitionsDeleted => {
                Some("glue:GetPartitions")
            }
            Action::FunctionsChanged => Some("glue:GetUserDefinedFunctions"),
            Action::TagsChanged => Some("glue:GetTags"),
            _ => None,
        };
        let sees = |database: &str, table: Option<&str>| {
            is_allowed(match table {
                Some(table) => self.require_table(action.unwrap_or("glue:GetTable"), database, table),
                None if database.is_empty() => self.require_own("gluestore:ReadAudit"),
                None => self.require_database(action.unwrap_or("glue:GetDatabase"), database),
            })
        };
        let former = event.former_database_name.as_deref();
        Ok(sees(&event.database_name, event.table_name.as_deref())?
            && former.map_or(Ok(true), |database| sees(database, event.former_table_name.as_deref()))?)
    }

    /// A table as the API would give it to the visitor, less any secret in it.
    pub(super) fn shown(&self, table: Table) -> Result<Table> {
        Ok(self.visit.shown(&self.view, table)?.without_secrets())
    }
}
