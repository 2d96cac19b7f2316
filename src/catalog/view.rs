//! The two ways in to a catalog's objects. Their operations are in each object's module.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::history::event::{Event, Events};
use super::{Caches, Catalog, Coverage};
use crate::base::error::{Error, Result};
use crate::engine::{Pin, Reader, Txn, Uncommitted, in_era};
use crate::model::Timestamp;

/// A catalog at one commit. Whatever is read through one view is consistent.
///
/// A view is a commit number. It keeps no file pages alive, so it is cheap to clone and to hold for long.
/// While it or one of its listings lives, no process will prune its commit.
///
/// ```
/// # use gluestore::model::{Database, Table};
/// # let catalog = gluestore::Store::in_memory()?.catalog();
/// # catalog.write(|tx| tx.create_database(Database::new("lake")).and_then(|()| tx.create_table("lake", Table::new("events"))))?;
/// let view = catalog.view()?;
/// catalog.write(|tx| tx.delete_table("lake", "events"))?;
///
/// let tables = view.tables("lake")?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(tables[0].name, "events");
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone)]
pub struct View {
    pub(super) catalog: Catalog,
    source: Source,
    /// Set on a view of files that hold only part of a catalog.
    pub(crate) coverage: Option<Arc<Coverage>>,
    /// Set on a view of a dump that has only databases and what is in them.
    pub(crate) lacks_resources: bool,
}

#[derive(Clone)]
enum Source {
    Commit(Pin),
    Open(Arc<Uncommitted>),
}

impl View {
    pub(super) fn of_commit(catalog: Catalog, commit: Pin) -> Self {
        Self { catalog, source: Source::Commit(commit), coverage: None, lacks_resources: false }
    }

    /// The number of the commit being read. In a transaction, the number that its commit will get.
    pub fn commit(&self) -> u64 {
        match &self.source {
            Source::Commit(pin) => pin.commit(),
            Source::Open(open) => open.commit,
        }
    }

    /// The catalog being read.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn reader(&self) -> Result<Reader<'_>> {
        self.catalog.check_interrupt()?;
        match &self.source {
            Source::Commit(pin) => self
                .catalog
                .store()
                .engine()
                .reader_with(pin)?
                .on(self.catalog.0.branch.as_deref())?
                .at(pin.commit()),
            Source::Open(open) => open.reader(self.catalog.store().engine()),
        }
    }

    /// The commit that it reads or, in a transaction, the one that the transaction began on.
    pub(crate) fn last_commit(&self) -> u64 {
        match &self.source {
            Source::Commit(pin) => pin.commit(),
            Source::Open(open) => open.parent,
        }
    }

    /// Whether it shows a commit of the other's branch, or what is about to be one.
    pub(crate) fn is_on_branch_of(&self, other: &View) -> bool {
        self.catalog.branch_id() == other.catalog.branch_id()
            && !matches!(&self.source, Source::Open(open) if open.is_preview())
    }

    /// Runs `change` on top of this view's commit, and returns a view of the result. Nothing is stored, and no writer waits.
    ///
    /// ```
    /// # use gluestore::model::Database;
    /// let catalog = gluestore::Store::in_memory()?.catalog();
    /// let (after, ()) = catalog.view()?.preview(|tx| tx.create_database(Database::new("lake")))?;
    /// assert!(after.database("lake").is_ok() && catalog.view()?.database("lake").is_err());
    /// # Ok::<(), gluestore::Error>(())
    /// ```
    pub fn preview<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<(View, T)> {
        let Source::Commit(pin) = &self.source else {
            return Err(Error::invalid("a preview starts from a commit, and not from an open transaction"));
        };
        let txn =
            self.catalog.store().engine().begin_preview(self.catalog.0.branch.as_deref(), pin.clone())?;
        let mut transaction = Transaction::new(self.catalog.clone(), txn);
        change(&mut transaction).map(|value| (transaction.view, value))
    }

    /// When its commit was made, without reading what that did. Commit 0 has no time.
    pub(crate) fn commit_time(&self) -> Result<Option<Timestamp>> {
        let time =
            || self.reader()?.commit_record(self.commit(), |record| Ok(Timestamp::from_micros(record.time)));
        (self.commit() > 0).then(time).transpose()
    }

    /// The commit whose rows it shows. There is none for a transaction that has written.
    pub(super) fn settled_commit(&self) -> Option<u64> {
        match &self.source {
            Source::Commit(pin) => Some(pin.commit()),
            Source::Open(open) => (!open.has_written()).then(|| open.parent),
        }
    }

    #[inline]
    fn era(&self) -> u64 {
        match &self.source {
            Source::Commit(pin) => pin.era(),
            Source::Open(open) => open.era,
        }
    }

    /// A key for a cache of what it shows. Unlike a commit's number, it is not used again after a database has lost commits.
    pub(crate) fn cache_key(&self) -> Option<u64> {
        self.settled_commit().map(|commit| in_era(commit, self.era()))
    }

    /// Whether it reads a transaction, whose commit does not exist yet.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.source, Source::Open(_))
    }

    /// Whether the two show the same catalog of the same store, so that ids mean the same in both.
    pub(crate) fn shares_history_with(&self, other: &View) -> bool {
        Arc::ptr_eq(self.catalog.store().engine(), other.catalog.store().engine())
            && self.catalog.0.databases == other.catalog.0.databases
    }

    pub(super) fn caches(&self) -> &Caches {
        self.catalog.store().caches().of_era(self.era())
    }
}

/// Changes that become one commit, or none. It dereferences to a [`View`] that reads its own writes.
///
/// Each operation is all or nothing too, so the closure may handle an error and go on. Its listings and the
/// clones of its view may see its later writes, and fail once it has ended.
///
/// ```
/// # use gluestore::model::{Database, Table};
/// # let catalog = gluestore::Store::in_memory()?.catalog();
/// # catalog.write(|tx| tx.create_database(Database::new("lake")).and_then(|()| tx.create_table("lake", Table::new("events"))))?;
/// catalog.write(|tx| {
///     tx.set_message("describe the events");
///     let table = tx.table("lake", "events")?.description("One row for each click");
///     tx.update_table("lake", table)
/// })?;
///
/// let failed = catalog.write(|tx| {
///     tx.delete_table("lake", "events")?;
///     tx.delete_table("lake", "no_such_table")
/// });
/// assert!(failed.is_err());
/// assert_eq!(catalog.view()?.table_versions("lake", "events")?.count(), 2);
/// # Ok::<(), gluestore::Error>(())
/// ```
pub struct Transaction {
    view: View,
    txn: Txn,
    events: Events,
}

impl Transaction {
    pub(super) fn new(catalog: Catalog, mut txn: Txn) -> Self {
        txn.interrupt = catalog.interrupt().cloned();
        let source = Source::Open(Arc::clone(&txn.uncommitted));
        Self {
            view: View { catalog, source, coverage: None, lacks_resources: false },
            txn,
            events: Events::default(),
        }
    }

    pub(super) fn into_txn(self, began_on: &Catalog) -> Result<Txn> {
        let Self { view, mut txn, events } = self;
        if !Arc::ptr_eq(&view.catalog.0, &began_on.0) {
            return Err(Error::invalid("the transaction was swapped for another store's"));
        }
        txn.subjects = events.subjects()?;
        txn.summary = events.summary(began_on.account(), began_on.region());
        Ok(txn)
    }

    pub(crate) fn txn(&mut self) -> &mut Txn {
        &mut self.txn
    }

    /// Gives the commit a message.
    pub fn set_message(&mut self, message: impl Into<String>) {
        self.txn().message = Some(message.into());
    }

    /// Every change of a versioned row comes with one: the log, diffs and restores rely on it.
    pub(super) fn record(&mut self, event: Event) {
        self.events.add(event);
    }

    /// The time to put on objects. Glue's are whole seconds.
    pub(crate) fn now(&mut self) -> Timestamp {
        Timestamp::from_seconds(Timestamp::from_micros(self.txn().time()).as_seconds())
    }

    /// Runs an operation that writes in several steps, and undoes them if a later one fails.
    pub(crate) fn atomically<T>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (savepoint, events) = (self.txn().savepoint(), self.events.mark());
        operation(self).inspect_err(|_| {
            self.txn().roll_back(savepoint);
            self.events.roll_back(events);
        })
    }
}

impl Deref for Transaction {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("catalog", &self.catalog).field("commit", &self.commit()).finish()
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.view).finish()
    }
}
