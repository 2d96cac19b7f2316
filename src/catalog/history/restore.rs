//! Going back to an earlier commit by adding a new one.
//!
//! A deleted object's children are still filed under its id, so bringing it back is naming that id
//! again and undoing what changed under it. Only an object that lives on under a name outside the
//! restore has to be copied. Everything is planned before the first write.

use super::changed::Changed;
use super::event::{Action, Event};
use crate::base::error::{Error, IfPresent, Result};
use crate::catalog::kinds::database::DatabaseRef;
use crate::catalog::kinds::grants::{CarriedGrants, GrantsInRestore};
use crate::catalog::kinds::partition::index::Indexer;
use crate::catalog::kinds::table::record::{TableHead, encode_version};
use crate::catalog::kinds::table::{TableRef, find_table};
use crate::catalog::kinds::{Parent, database};
use crate::catalog::storage::{document, keys, names};
use crate::catalog::{Catalog, Category, Revision, Transaction, View};
use crate::model::name::folded;
use crate::model::{Text, VersionId};

/// The names that a restore may change.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    Catalog,
    Database(&'a str),
    Table(&'a str, &'a str),
}

impl Scope<'_> {
    fn holds(self, table: &TableRef) -> bool {
        match self {
            Self::Catalog => true,
            Self::Database(database) => table.database.name == database,
            Self::Table(database, name) => table.database.name == database && table.name == name,
        }
    }
}

/// Where a past table goes.
pub(super) struct TablePlan {
    source: TableHead,
    /// The ids to give it, or `None` for new ones.
    ids: Option<(u64, u64)>,
    pub(super) version: VersionId,
    /// The current version of the living table that has those ids. Its later versions stay.
    living_version: Option<VersionId>,
    /// What that table is called now.
    living_name: Option<(DatabaseRef, Text)>,
    grants: CarriedGrants,
}

struct DatabasePlan {
    name: Text,
    source: Option<DatabaseRef>,
    id: Option<u64>,
    tables: Vec<(Text, Option<TablePlan>)>,
    grants: CarriedGrants,
}

pub(super) struct Restore<'a> {
    pub(super) tx: &'a mut Transaction,
    pub(super) past: &'a View,
    pub(super) changed: Changed,
    pub(super) scope: Scope<'a>,
    /// Whether version ids may go back too.
    pub(super) rewinds: bool,
    /// What the log says of a table that is written.
    pub(super) action: Action,
    pub(super) grants: GrantsInRestore,
}

impl Transaction {
    /// Makes the catalog what it was at `past`, a view of an earlier commit of it.
    ///
    /// What did not exist then is deleted. A table that lives now keeps its later versions, and gets
    /// the past definition as a new one, so its version id never falls. Connections, schemas and other
    /// resources go back too. Permissions, encryption settings and passwords stay as they are.
    pub fn restore_catalog(&mut self, past: &View) -> Result<()> {
        self.restore(past, Scope::Catalog, |restore| restore.catalog())
    }

    /// [`Transaction::restore_catalog`] for one database, with its tables, functions and tags.
    pub fn restore_database(&mut self, past: &View, name: &str) -> Result<()> {
        let name = folded(name);
        self.restore(past, Scope::Database(&name), |restore| restore.database(&name))
    }

    /// [`Transaction::restore_catalog`] for one table, with its versions, partitions, statistics and
    /// declared indexes. If its database is gone, that comes back too, without its other tables.
    pub fn restore_table(&mut self, past: &View, database: &str, name: &str) -> Result<()> {
        let (database, name) = (folded(database), folded(name));
        self.restore(past, Scope::Table(&database, &name), |restore| restore.table(&database, &name))
    }

    /// Restores the catalog with its version ids too, as if nothing had happened since.
    pub(crate) fn rewind_catalog(&mut self, past: &View) -> Result<()> {
        self.restore(past, Scope::Catalog, |restore| {
            restore.rewinds = true;
            restore.catalog()
        })
    }

    fn restore(
        &mut self,
        past: &View,
        scope: Scope<'_>,
        run: impl FnOnce(&mut Restore<'_>) -> Result<()>,
    ) -> Result<()> {
        if !past.shares_history_with(self) {
            return Err(Error::invalid("a catalog can be restored only from a view of that same catalog"));
        }
        let changed = Changed::between([past, self])?;
        let grants = GrantsInRestore::begin(self)?;
        self.atomically(|tx| {
            let mut restore =
                Restore { tx, past, changed, scope, rewinds: false, action: Action::Restored, grants };
            run(&mut restore)?;
            // A rewind has put the grants of the past back.
            if !restore.rewinds {
                restore.grants.finish(restore.tx)?;
            }
            if matches!(scope, Scope::Catalog) { tx.restore_stacks(past) } else { Ok(()) }
        })
    }
}

fn database_in(view: &View, name: &str) -> Result<Option<DatabaseRef>> {
    view.open_database(&view.reader()?, name).if_present()
}

fn table_in(view: &View, database: Option<&DatabaseRef>, name: &str) -> Result<Option<TableRef>> {
    database.map_or(Ok(None), |database| find_table(&view.reader()?, database, name))
}

impl Restore<'_> {
    fn catalog(&mut self) -> Result<()> {
        let names = self.changed.database_names([self.past, self.tx])?.into_iter();
        let plans = names.map(|name| self.plan_database(database_in(self.past, &name)?, name));
        plans.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|plan| self.write_database(plan))?;
        let mut kinds =
            [Category::Definition].into_iter().chain(self.rewinds.then_some(Category::Permission));
        kinds.try_for_each(|category| self.tx.restore_resources(category, self.past, &self.changed))
    }

    fn database(&mut self, name: &str) -> Result<()> {
        self.write_database(self.plan_database(self.past_database(name)?, name.into())?)
    }

    /// The database that had this name, or else the one that has it now, if it is old enough.
    fn past_database(&self, name: &str) -> Result<Option<DatabaseRef>> {
        if let Some(found) = database_in(self.past, name)? {
            return Ok(Some(found));
        }
        let living = self.tx.open_database(&self.tx.reader()?, name)?;
        self.past.database_by_id(&self.past.reader()?, living.id)
    }

    fn table(&mut self, database: &str, name: &str) -> Result<()> {
        let source = match table_in(self.past, self.past_database(database)?.as_ref(), name)? {
            None => {
                let living = self.tx.open_table(&self.tx.reader()?, database, name)?;
                self.past.table_by_id(&self.past.reader()?, living.head.id)?
            }
            found => found,
        };
        let Some(source) = source else { return self.tx.delete_table(database, name) };
        if database_in(self.tx, database)?.is_none() {
            let grants = self.tx.restored_database_grants(source.database.id, None)?;
            self.tx.merge_database(self.past.database(database)?)?;
            // Policies may deny by a database's tags.
            self.tx.merge_tags(database, &self.past.database_tags(database)?)?;
            self.grants.databases.extend(self.tx.id_of(database, None)?.map(|id| (id, grants)));
        }
        let database = self.tx.open_database(&self.tx.reader()?, database)?;
        let member = |tx: &Transaction| {
            let table = find_table(&tx.reader()?, &database, name)?;
            table.map(|table| Ok(table.member(&table.partition_sum(&tx.reader()?)?))).transpose()
        };
        let (plan, before): (_, Result<_>) =
            (self.plan_table(&source, Some(&database), name)?, member(self.tx));
        let table = self.write_table(&database, name.into(), &plan)?;
        self.tx.update_database_sum(&table, before?, member(self.tx)?)
    }

    fn plan_database(&self, source: Option<DatabaseRef>, name: Text) -> Result<DatabasePlan> {
        let Some(past) = &source else {
            let grants = CarriedGrants::default();
            return Ok(DatabasePlan { name, source, id: None, tables: Vec::new(), grants });
        };
        let (living, itself) =
            (database_in(self.tx, &name)?, self.tx.database_by_id(&self.tx.reader()?, past.id)?);
        let id = match &living {
            _ if matches!(self.scope, Scope::Catalog) || itself.is_none_or(|itself| itself.name == name) => {
                Some(past.id)
            }
            Some(living) if self.past.database_by_id(&self.past.reader()?, living.id)?.is_none() => {
                Some(living.id)
            }
            _ => None,
        };
        let views = [self.past, &**self.tx];
        let names = if id.is_some() && id == living.as_ref().map(|living| living.id) {
            self.changed.table_names(views, [Some(&past.name), Some(&name)])?
        } else {
            Changed::all_table_names(views, [Some(past.id), id])?
        };
        let mut tables = Vec::new();
        for name in names {
            let source = table_in(self.past, Some(past), &name)?;
            let plan = source.map(|source| self.plan_table(&source, living.as_ref(), &name)).transpose()?;
            tables.push((name, plan));
        }
        let grants = self.tx.restored_database_grants(past.id, id)?;
        Ok(DatabasePlan { name, source, id, tables, grants })
    }

    /// A branch's table is judged by its grants on `main`, so there a closed table must not go into another.
    fn may_overwrite_with(&self, source: &TableRef) -> Result<bool> {
        Ok(self.tx.catalog.0.branch.is_none()
            || !self.tx.was_closed(&self.tx.table_identity(source.head.id)?)?)
    }

    pub(super) fn plan_table(
        &self,
        source: &TableRef,
        database: Option<&DatabaseRef>,
        name: &str,
    ) -> Result<TablePlan> {
        let at_name = table_in(self.tx, database, name)?;
        let itself = self.tx.table_by_id(&self.tx.reader()?, source.head.id)?;
        let (ids, heir) = match &at_name {
            _ if itself.as_ref().is_none_or(|itself| self.scope.holds(itself)) => {
                (Some((source.head.id, source.head.set)), itself)
            }
            // One that is newer than the past commit cannot be wanted under another name.
            Some(other)
                if self.past.table_by_id(&self.past.reader()?, other.head.id)?.is_none()
                    && self.may_overwrite_with(source)? =>
            {
                (Some((other.head.id, other.head.set)), at_name.clone())
            }
            _ => (None, None),
        };
        let mut version = source.head.version;
        for living in [&at_name, &heir].into_iter().flatten().filter(|_| !self.rewinds) {
            let is_same = living.head.fingerprint == source.head.fingerprint;
            version = version.max(if is_same { living.head.version } else { living.next_version()? });
        }
        let living_version = heir.as_ref().filter(|_| !self.rewinds).map(|heir| heir.head.version);
        let living_name = heir.map(|heir| (heir.database, heir.name));
        let grants = self.tx.restored_table_grants(self.past, source.head.id, ids.map(|(id, _)| id))?;
        Ok(TablePlan { source: source.head, ids, version, living_version, living_name, grants })
    }

    fn write_database(&mut self, plan: DatabasePlan) -> Result<()> {
        let Some(source) = plan.source else {
            return self.tx.delete_database(&plan.name).if_present().map(drop);
        };
        let database = DatabaseRef { id: plan.id.unwrap_or_else(|| self.tx.txn().new_id()), name: plan.name };
        self.grants.databases.push((database.id, plan.grants));
        let row = database::with_id(
            self.past.database_row(&self.past.reader()?, &source.name)?.value(),
            database.id,
        )?;
        let key = self.tx.database_key(&database.name);
        if let Some(other) = database_in(self.tx, &database.name)?.filter(|other| other.id != database.id) {
            self.tx.record(Event::of_database(Action::Deleted, &other));
        }
        let mut has_written = self.tx.write_if_different(&key, Some(&row))?;
        has_written |= self.tx.write_if_different(&keys::owned(keys::NAME_BY_ID, database.id), Some(&key))?;
        for space in document::spaces_of(Parent::Database) {
            has_written |= self.mirror(space, [source.id, database.id], |_| false)?;
        }
        if has_written {
            self.tx.record(Event::of_database(Action::Restored, &database));
        }
        for (name, plan) in plan.tables {
            if let Some(plan) = plan {
                self.write_table(&database, name, &plan)?;
            } else {
                self.displace(&database, &name, None)?;
                self.tx.write_if_different(&keys::table(database.id, &name), None)?;
            }
        }
        // Its tables now have the content that they had, and so the same sum.
        self.mirror(keys::DATABASE_SUM, [source.id, database.id], |_| false).map(drop)
    }

    /// Records the end of the table that has a name, unless it is `heir` or lives on under another.
    fn displace(&mut self, database: &DatabaseRef, name: &str, heir: Option<u64>) -> Result<()> {
        let Some(table) = table_in(self.tx, Some(database), name)? else { return Ok(()) };
        let id = table.head.id;
        let is_here = names::of_table(&self.tx.reader()?, id)? == Some((database.id, name.into()));
        let moves =
            self.past.table_by_id(&self.past.reader()?, id)?.is_some_and(|was| self.scope.holds(&was));
        if Some(id) != heir && is_here && !moves {
            self.tx.record(Event::of_table(Action::Deleted, &table));
        }
        Ok(())
    }

    /// Leaves the database's running sum to the caller.
    pub(super) fn write_table(
        &mut self,
        database: &DatabaseRef,
        name: Text,
        plan: &TablePlan,
    ) -> Result<TableRef> {
        let (source, version) = (plan.source, plan.version);
        let (id, set) = plan.ids.unwrap_or_else(|| (self.tx.txn().new_id(), self.tx.txn().new_id()));
        self.grants.tables.push((id, plan.grants.clone()));
        self.displace(database, &name, Some(id))?;
        let table = TableRef::new(database.clone(), name, TableHead { id, set, version, ..source });
        let is_later = |key: &[u8]| keys::version_in(key).is_ok_and(|version| version > source.version);
        let mut has_written = self
            .mirror(keys::VERSION, [source.id, id], |key| plan.living_version.is_some() && is_later(key))?;
        if version != source.version && Some(version) != plan.living_version {
            let (definition, _) = self.past.read_current(&self.past.reader()?, &source)?;
            let definition = definition.update_time(self.tx.now());
            let row = encode_version(self.tx, &definition, None)?;
            has_written |= self.tx.write_if_different(&keys::version(id, version), Some(&row))?;
        }
        for space in [keys::PARTITION, keys::PARTITION_SUM] {
            has_written |= self.mirror(space, [source.set, set], |_| false)?;
        }
        for space in document::spaces_of(Parent::Table) {
            has_written |= self.mirror(space, [source.id, id], |_| false)?;
        }
        let (key, head) = (table.key(), table.head.encode());
        has_written |= self.tx.write_if_different(&key, Some(&head))?;
        if self.tx.write_if_different(&keys::owned(keys::NAME_BY_ID, id), Some(&key))? || has_written {
            // Decoded tables are cached by when their head was written, so even an equal one is.
            self.tx.txn().write(&key, Some(&head))?;
            if let Some((home, name)) =
                plan.living_name.as_ref().filter(|(home, name)| keys::table(home.id, name) != key)
            {
                self.tx.record(Event::of_table(Action::Renamed, &table).formerly(home, Some(name)));
            }
            self.tx.record(Event::of_table(self.action, &table));
        }
        Ok(table)
    }

    /// Gives the second owner the rows that the first had, and takes away its others unless `spare`
    /// claims them. Returns whether that changed anything.
    fn mirror(&mut self, space: u8, owners: [u64; 2], spare: impl Fn(&[u8]) -> bool) -> Result<bool> {
        let (mut rows, prefix) = (self.changed.rows(space, owners), keys::owned(space, owners[1]));
        // A set's own index still has the entries of every commit of its branch that can be read.
        let is_indexed =
            owners[0] == owners[1] && self.past.catalog.branch_id() == self.tx.catalog.branch_id();
        let mut indexer = (space == keys::PARTITION && !is_indexed).then(|| Indexer::new(owners[1]));
        let mut has_written = false;
        while let Some(differences) = rows.step([self.past, self.tx])? {
            let (mut batch, reader) = (self.tx.txn().batch(), self.tx.reader()?);
            for difference in differences {
                let (key, [was, is]) = ([&prefix[..], &difference.suffix].concat(), difference.rows);
                if was.is_none() && spare(&key) {
                    continue;
                }
                let old = if is.is_some() { reader.get(&key)? } else { None };
                batch.write(&key, old.as_ref(), was.as_deref());
                if let Some(indexer) = indexer.as_mut().filter(|_| is.is_none()) {
                    indexer.entries(&difference.suffix, |entry| batch.write(entry, None, Some(&[])));
                }
                has_written = true;
            }
            drop(reader);
            self.tx.txn().apply(batch)?;
        }
        Ok(has_written)
    }
}

impl Catalog {
    /// [`Catalog::view_at`] for a restore. A time before the first commit is refused, as restoring it would delete everything.
    pub fn view_to_restore(&self, revision: impl Into<Revision>) -> Result<View> {
        let revision = revision.into();
        let (is_time, past) =
            (matches!(revision, Revision::Time(_) | Revision::Age(_)), self.view_at(revision)?);
        if is_time && past.commit() == 0 {
            return Err(Error::invalid(
                "the store was empty at that time; restore commit 0 if you mean to delete",
            ));
        }
        Ok(past)
    }
}
