//! One caller in one catalog, for the length of a request. Every protocol asks this what may be done and seen.

use std::cell::OnceCell;
use std::sync::Arc;

use super::{Caller, Glue, Scope};
use crate::base::error::Result;
use crate::catalog::history::Change;
use crate::catalog::{Catalog, CommitInfo, Event, View};
use crate::model::Table;
use crate::services::access::Permission;
use crate::services::access::guard::{ColumnVisibility, Guard, Object, Rules, Target};

pub(crate) struct Session<'g> {
    glue: &'g Glue,
    pub(crate) catalog: Catalog,
    /// `None` if the caller may do anything here.
    pub(crate) guard: Option<Guard>,
    now: OnceCell<(Arc<View>, Arc<Rules>)>,
    /// Whether tables keep what only Hive's protocol has.
    pub(crate) is_of_hive: bool,
}

impl Glue {
    pub(super) fn catalog_of(
        &self,
        caller: &Caller,
        account: Option<&str>,
        region: Option<&str>,
    ) -> Result<Catalog> {
        let catalog =
            self.store.catalog_for(account.unwrap_or(&caller.account), region.unwrap_or(&caller.region))?;
        let catalog = caller.branch.iter().try_fold(catalog, |catalog, branch| catalog.on_branch(branch))?;
        let catalog =
            self.keys.iter().fold(catalog, |catalog, keys| catalog.with_shared_keys(Arc::clone(keys)));
        let catalog =
            caller.interrupt.iter().fold(catalog, |catalog, interrupt| catalog.with_interrupt(interrupt));
        Ok(caller.deadline.into_iter().fold(catalog, |catalog, deadline| catalog.with_deadline(deadline)))
    }

    /// Enters the catalog that a request names, or else the caller's own.
    pub(crate) fn session(
        &self,
        caller: &Caller,
        account: Option<&str>,
        region: Option<&str>,
    ) -> Result<Session<'_>> {
        self.session_within(Scope::Latest, caller, account, region)
    }

    pub(super) fn session_within(
        &self,
        scope: Scope<'_>,
        caller: &Caller,
        account: Option<&str>,
        region: Option<&str>,
    ) -> Result<Session<'_>> {
        let catalog = self.catalog_of(caller, account, region)?;
        let given = scope.view_of(&catalog)?;
        let mut session =
            Session { glue: self, catalog, guard: None, now: OnceCell::new(), is_of_hive: false };
        if self.authorizer.is_some() || caller.account != session.catalog.account() {
            // Whatever is read, it is today's permissions that count, and under an authorizer those of `main`.
            let now = Arc::new(if self.authorizer.is_some() {
                session.catalog.on_main().view()
            } else {
                session.catalog.view()
            }?);
            let rules = self.rules.at(&now)?;
            let read = match given {
                Some(view) => view.into(),
                None if now.catalog().branch_id() == session.catalog.branch_id() => Arc::clone(&now),
                None => session.catalog.view()?.into(),
            };
            session.now = OnceCell::from((read, Arc::clone(&rules)));
            session.guard =
                Some(Guard::new(self.authorizer.clone(), &caller.arn(), caller.source, now, rules));
        } else if let Some(view) = given {
            let rules = self.rules.at(&view)?;
            session.now = OnceCell::from((view.into(), rules));
        }
        Ok(session)
    }
}

impl Session<'_> {
    fn latest(&self) -> Result<&(Arc<View>, Arc<Rules>)> {
        if let Some(known) = self.now.get() {
            return Ok(known);
        }
        let view = self.catalog.view()?;
        let rules = self.glue.rules.at(&view)?;
        Ok(self.now.get_or_init(|| (view.into(), rules)))
    }

    /// The latest commit when the request began.
    pub(crate) fn now(&self) -> Result<Arc<View>> {
        self.latest().map(|(view, _)| Arc::clone(view))
    }

    /// Runs a check, unless the caller may do anything.
    pub(crate) fn check(&self, check: impl FnOnce(&Guard) -> Result<()>) -> Result<()> {
        self.guard.as_ref().map_or(Ok(()), check)
    }

    /// Checks an action of IAM's and a permission of Lake Formation's on a database.
    pub(crate) fn permit_database(
        &self,
        view: &View,
        (action, permission): (&str, Permission),
        name: &str,
    ) -> Result<()> {
        self.check(|guard| guard.database(view, name)?.check(action, permission))
    }

    pub(crate) fn permit_table(
        &self,
        view: &View,
        (action, permission): (&str, Permission),
        database: &str,
        name: &str,
    ) -> Result<()> {
        self.check(|guard| guard.table(view, database, name)?.check(action, permission))
    }

    /// Whether a listing shows a resource, given the listing's action and the one that gets it.
    pub(crate) fn lists(&self, actions: [&str; 2], target: Target<'_>) -> bool {
        self.guard.as_ref().is_none_or(|guard| guard.lists(actions, target))
    }

    /// Judges the database, or the table, that has these names in `view`. `None` if the caller may do anything.
    pub(crate) fn judge<T>(
        &self,
        view: &View,
        (database, table): (&str, Option<&str>),
        judge: impl FnOnce(&Object<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.guard.as_ref().map(|guard| judge(&guard.object(view, database, table)?)).transpose()
    }

    pub(crate) fn lists_database(&self, action: &str, view: &View, name: &str) -> Result<bool> {
        Ok(self.judge(view, (name, None), |database| database.is_listed(action))?.unwrap_or(true))
    }

    /// What hides columns in a table's partitions from the caller, if anything does.
    pub(crate) fn visibility(
        &self,
        view: &View,
        database: &str,
        name: &str,
    ) -> Result<Option<ColumnVisibility>> {
        let visibility = |table: &Object<'_>| table.visibility_of_partitions(&view.table(database, name)?);
        Ok(self.judge(view, (database, Some(name)), visibility)?.flatten())
    }

    /// What hides column statistics from the caller, if anything does.
    pub(crate) fn visibility_of_values(
        &self,
        view: &View,
        database: &str,
        name: &str,
    ) -> Result<Option<ColumnVisibility>> {
        let visibility = |table: &Object<'_>| table.visibility_of_values(&view.table(database, name)?);
        Ok(self.judge(view, (database, Some(name)), visibility)?.flatten())
    }

    /// For names that come without a commit: whether the caller may see all of everything that has had them.
    pub(crate) fn sees_all_named(&self, database: &str, table: Option<&str>) -> Result<bool> {
        self.guard.as_ref().map_or(Ok(true), |guard| guard.sees_all_named_in(&*self.now()?, database, table))
    }

    pub(crate) fn sees_event(&self, view: &View, event: &Event) -> Result<bool> {
        self.guard.as_ref().map_or(Ok(true), |guard| guard.sees_event(view, event))
    }

    /// A commit of this catalog as the caller sees it, unless that leaves no event.
    pub(crate) fn visible_commit(&self, view: &View, commit: CommitInfo) -> Result<Option<CommitInfo>> {
        if commit.account != self.catalog.account() || commit.region != self.catalog.region() {
            return Ok(None);
        }
        let commit = match &self.guard {
            Some(guard) => guard.visible_commit(view, commit)?,
            None => commit,
        };
        Ok((!commit.events.is_empty()).then_some(commit))
    }

    pub(crate) fn visible_change(&self, views: [&View; 2], change: Change) -> Result<Option<Change>> {
        match &self.guard {
            Some(guard) => guard.visible_change(views, change),
            None => Ok(Some(change)),
        }
    }

    /// Whether a location is registered with Lake Formation.
    pub(crate) fn is_registered(&self, location: Option<&str>) -> Result<bool> {
        Ok(self.latest()?.1.covers(location))
    }

    /// A table with all that is worked out on reading, and nothing hidden.
    pub(crate) fn completed(&self, view: &View, table: Table) -> Result<Table> {
        let mut table = view.resolve_schema(table)?;
        if !self.is_of_hive {
            table.extra.hide_hive_member();
        }
        if self.is_registered(table.location())? {
            table.is_registered_with_lake_formation = Some(true);
        }
        Ok(table)
    }

    /// A table of `view` as the caller sees it.
    pub(crate) fn shown(&self, view: &View, table: Table) -> Result<Table> {
        let table = self.completed(view, table)?;
        let Some(guard) = &self.guard else { return Ok(table) };
        let (database, name) = (table.database_name.clone().unwrap_or_default(), table.name.clone());
        guard.table(view, &database, &name)?.shown(table)
    }

    /// The same, if a listing shows it.
    pub(crate) fn listed(&self, action: &str, view: &View, table: Table) -> Result<Option<Table>> {
        let Some(guard) = &self.guard else { return self.completed(view, table).map(Some) };
        let (database, name) = (table.database_name.clone().unwrap_or_default(), table.name.clone());
        let object = guard.table(view, &database, &name)?;
        object.is_listed(action)?.then(|| object.shown(self.completed(view, table)?)).transpose()
    }

    /// Those of a listing's tables that the caller may see, as it sees them.
    pub(crate) fn tables<'t>(
        &'t self,
        action: &'t str,
        view: &'t View,
        tables: impl Iterator<Item = Result<Table>> + 't,
    ) -> impl Iterator<Item = Result<Table>> + 't {
        tables.filter_map(move |table| table.and_then(|table| self.listed(action, view, table)).transpose())
    }
}
