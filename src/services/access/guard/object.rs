//! Judging a database or a table by what it is, and not only by what a request calls it.
//!
//! A request may read an earlier commit, where an object had another name or where its name meant another object. The
//! guard follows the object's id to the latest commit. IAM must then allow the name that was used and the one that the
//! object has now, or had when it was dropped. Lake Formation's grants are those that the object has now.
//!
//! Another branch is treated like an earlier commit: its objects are judged as `main` has them now. One that `main` has
//! never had is judged by its name there, and is also closed if it was created closed.

use super::lake::insufficient;
use super::{Guard, Target};
use crate::base::error::{IfPresent, Result};
use crate::catalog::{Identity, View};
use crate::language::policy::Decision;
use crate::model::Table;
use crate::services::access::grants::Record;
use crate::services::access::table_access::{Records, allows};
use crate::services::access::{LakeResource, Permission, TableAccess};

/// A database or a table that a caller wants something of. Refusals name it only as the caller did.
pub(crate) struct Object<'a> {
    pub(super) guard: &'a Guard,
    latest: &'a View,
    database: &'a str,
    pub(super) table: Option<&'a str>,
    /// `None` if its names are those of the latest commit, or if there is no such object.
    identity: Option<Identity>,
    /// The view that it was found in, if that is of another branch than the guard's.
    branch: Option<&'a View>,
    /// What it is on that branch, if the guard's has never had it.
    stranger: Option<Identity>,
}

impl Guard {
    /// A request may have opened a view, or a transaction, after the guard did.
    fn latest<'a>(&'a self, view: &'a View) -> &'a View {
        let is_later = view.commit() > self.now.commit() && !view.is_same_commit(&self.now);
        if is_later && view.is_on_branch_of(&self.now) { view } else { &self.now }
    }

    /// The database, or the table, that has these names in `view`.
    pub(crate) fn object<'a>(
        &'a self,
        view: &'a View,
        database: &'a str,
        table: Option<&'a str>,
    ) -> Result<Object<'a>> {
        let branch = Some(view).filter(|view| !view.is_on_branch_of(&self.now));
        let is_elsewhere = branch.is_some() || view.commit() < self.now.commit();
        match is_elsewhere.then(|| view.id_of(database, table)).transpose()?.flatten() {
            Some(id) => self.object_by_id(view, id, database, table),
            None => Ok(Object {
                guard: self,
                latest: self.latest(view),
                database,
                table,
                identity: None,
                branch,
                stranger: None,
            }),
        }
    }

    pub(crate) fn table<'a>(
        &'a self,
        view: &'a View,
        database: &'a str,
        name: &'a str,
    ) -> Result<Object<'a>> {
        self.object(view, database, Some(name))
    }

    pub(crate) fn database<'a>(&'a self, view: &'a View, name: &'a str) -> Result<Object<'a>> {
        self.object(view, name, None)
    }

    /// The object with an id, which had these names at or before `view`.
    pub(crate) fn object_by_id<'a>(
        &'a self,
        view: &'a View,
        id: u64,
        database: &'a str,
        table: Option<&'a str>,
    ) -> Result<Object<'a>> {
        let (latest, branch) =
            (self.latest(view), Some(view).filter(|view| !view.is_on_branch_of(&self.now)));
        let identity_in =
            |view: &View| if table.is_some() { view.table_identity(id) } else { view.database_identity(id) };
        let stranger = if branch.is_some() && !latest.knows(id)? { Some(identity_in(view)?) } else { None };
        let (latest, identity, stranger) = match stranger {
            None => (latest, identity_in(latest)?, None),
            Some(own) if own.is_dropped => (view, own, None),
            Some(own) => (latest, latest.identity_of_stranger(&own)?, Some(own)),
        };
        Ok(Object { guard: self, latest, database, table, identity: Some(identity), branch, stranger })
    }
}

impl Object<'_> {
    fn latest_names(&self) -> (&str, Option<&str>) {
        self.identity
            .as_ref()
            .map_or((self.database, self.table), |own| (&own.database, own.table.as_deref()))
    }

    fn dropped(&self) -> Option<&Identity> {
        self.identity.as_ref().filter(|identity| identity.is_dropped)
    }

    /// IAM's decision on the object, or on a function of the database, and the ARN to name in a refusal.
    fn decide(&self, action: &str, function: Option<&str>) -> Result<(Decision, String)> {
        let target = |(database, table)| match (table, function) {
            (Some(table), _) => Target::Table(database, table),
            (None, Some(function)) => Target::Function(database, function),
            (None, None) => Target::Database(database),
        };
        let named = target((self.database, self.table));
        let Some(identity) = &self.identity else { return Ok(self.guard.decide(action, named, None)) };
        let home = self
            .branch
            .filter(|_| self.stranger.is_some() && !self.latest.knows(identity.home).unwrap_or(true));
        let tags = home.unwrap_or(self.latest).last_tags(identity)?;
        let (decision, arn) = self.guard.decide(action, named, Some(&tags));
        Ok(match (decision, self.guard.decide(action, target(self.latest_names()), Some(&tags)).0) {
            (Decision::Allow, other) | (Decision::Silent, other @ Decision::Deny)
                if other != Decision::Allow =>
            {
                (other, self.guard.arn_of(named))
            }
            _ => (decision, arn),
        })
    }

    /// IAM's check.
    pub(crate) fn require(&self, action: &str) -> Result<()> {
        self.guard.conclude(action, self.decide(action, None)?)
    }

    /// IAM's check on one of a database's functions.
    pub(crate) fn require_on_function(&self, action: &str, function: &str) -> Result<()> {
        self.guard.conclude(action, self.decide(action, Some(function))?)
    }

    fn lists(&self, [listing, getting]: [&str; 2], function: Option<&str>) -> Result<bool> {
        let decision = self.decide(listing, function)?.0.max(self.decide(getting, function)?.0);
        Ok(decision == Decision::Allow && self.holds(Permission::Describe)?)
    }

    fn getting_action(&self) -> &'static str {
        if self.table.is_some() { "glue:GetTable" } else { "glue:GetDatabase" }
    }

    /// Whether a listing shows it: the listing's action or the one that gets it is allowed, and neither is denied.
    pub(crate) fn is_listed(&self, action: &str) -> Result<bool> {
        self.lists([action, self.getting_action()], None)
    }

    pub(crate) fn lists_function(&self, function: &str) -> Result<bool> {
        self.lists(["glue:GetUserDefinedFunctions", "glue:GetUserDefinedFunction"], Some(function))
    }

    /// Whether Lake Formation's listings may name it. They need no action of Glue's, but heed a denial of one.
    pub(crate) fn may_be_named(&self) -> Result<bool> {
        let is_as_named = self.dropped().is_none() && self.latest_names() == (self.database, self.table);
        Ok(self.guard.is_admin()
            || (is_as_named && self.decide(self.getting_action(), None)?.0 != Decision::Deny))
    }

    /// What Lake Formation lets a principal do with the table. `None` if it is open to that principal.
    pub(crate) fn access_of(&self, principal: &str) -> Result<Option<TableAccess>> {
        let ((database, name), guard, latest) = (self.latest_names(), self.guard, self.latest);
        if guard.rules.settings.has_admin(principal) {
            return Ok(None);
        }
        if let Some(dropped) = self.dropped() {
            return self.access_to_dropped(principal, dropped);
        }
        let name = name.unwrap_or_default();
        let mut records = if guard.may_have_records(latest) {
            Records::of(latest, database, name)?
        } else {
            Records(Default::default())
        };
        let (mut is_closed, mut source) = (guard.closes_its_tables(latest, database)?, (latest, database));
        if let Some((view, own)) = self.branch.zip(self.stranger.as_ref()) {
            is_closed |= guard.closes_its_tables(view, &own.database)?;
            let Records([created, _]) = Records::of(view, &own.database, name)?;
            // An open table that has its name on `main` must not open it.
            if latest.id_of(database, Some(name))?.is_none()
                || (created.is_closed() && !records.0[0].is_closed())
            {
                (records.0[0], source) = (created, (view, own.database.as_str()));
            }
        }
        if !records.are_closed() && !is_closed {
            return Ok(None);
        }
        let table = source.0.whole_table(source.1, name).if_present()?.unwrap_or_default();
        Ok(Some(records.access(principal, &table)))
    }

    /// Its own grants have ended. What is left is its creator's right, and the grants on all tables of its database.
    fn access_to_dropped(&self, principal: &str, dropped: &Identity) -> Result<Option<TableAccess>> {
        if !self.latest.was_closed(dropped)? {
            return Ok(None);
        }
        let of_tables = match dropped.is_database_dropped {
            true => Record::default(),
            false => self.latest.record(&LakeResource::Tables(dropped.database.clone()))?,
        };
        let table = Table { created_by: self.latest.creator_of(dropped)?, ..Table::default() };
        Ok(Some(Records([Record::default(), of_tables]).access(principal, &table)))
    }

    pub(crate) fn access(&self) -> Result<Option<TableAccess>> {
        self.access_of(&self.guard.principal)
    }

    fn holds(&self, permission: Permission) -> Result<bool> {
        match (self.table, self.dropped()) {
            (Some(_), _) => Ok(self.access()?.is_none_or(|access| access.allows(permission))),
            (None, Some(dropped)) => Ok(self.guard.is_admin() || !self.latest.was_closed(dropped)?),
            (None, None) => self.holds_on_database(permission),
        }
    }

    /// A grant on anything in a database lets its holder see the database.
    fn holds_on_database(&self, permission: Permission) -> Result<bool> {
        let resource = LakeResource::Database(self.latest_names().0.into());
        let is_only_there =
            self.stranger.is_some() && self.latest.id_of(self.latest_names().0, None)?.is_none();
        let view = self.branch.filter(|_| is_only_there).unwrap_or(self.latest);
        let held = self.guard.held_on(view, &resource)?;
        let mut is_held = held.is_none_or(|held| allows(&held, permission));
        if !is_held && permission == Permission::Describe {
            let mut inner = view.records(&resource.record());
            while !is_held && let Some(entry) = inner.next() {
                is_held = entry?.1.grants.iter().flatten().any(|held| held.is_for(&self.guard.principal));
            }
        }
        Ok(is_held)
    }

    /// Lake Formation's check. The permission to create is held on what the new object will be in.
    pub(crate) fn permit(&self, permission: Permission) -> Result<()> {
        let is_held = match permission {
            Permission::CreateDatabase => self
                .guard
                .held_on(self.latest, &LakeResource::Catalog)?
                .is_none_or(|held| allows(&held, permission)),
            Permission::CreateTable if self.table.is_some() => {
                return self
                    .guard
                    .database(self.branch.unwrap_or(self.latest), self.database)?
                    .permit(permission);
            }
            // A table that is not there may be looked for.
            Permission::Describe => {
                self.holds(permission)?
                    || (self.identity.is_none() && self.latest.id_of(self.database, self.table)?.is_none())
            }
            _ => self.holds(permission)?,
        };
        if is_held { Ok(()) } else { Err(insufficient(permission, self.table.unwrap_or(self.database))) }
    }

    /// The checks of both IAM and Lake Formation.
    pub(crate) fn check(&self, action: &str, permission: Permission) -> Result<()> {
        self.require(action).and_then(|()| self.permit(permission))
    }

    /// For what shows all of a table, such as its Iceberg metadata.
    pub(crate) fn permit_whole(&self) -> Result<()> {
        match self.access()?.is_some_and(|access| access.is_limited) {
            true => {
                Err(insufficient(Permission::Select, &format!("all of {}", self.table.unwrap_or_default())))
            }
            false => Ok(()),
        }
    }

    /// Whether the caller may read the whole definition.
    pub(crate) fn is_readable(&self) -> Result<bool> {
        let is_whole = || if self.table.is_some() { self.permit_whole() } else { Ok(()) };
        super::is_allowed(self.check(self.getting_action(), Permission::Describe).and_then(|()| is_whole()))
    }
}
