//! Glue's rules on the engine, with a module in [`kinds`] for each kind of object.

mod coverage;
pub mod history;
pub mod kinds;
mod listing;
mod options;
mod storage;
pub(crate) mod store;
pub(crate) mod upkeep;
mod view;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::coverage::Coverage;
pub use self::history::branches::BranchInfo;
pub(crate) use self::history::branches::unless_deleted;
pub(crate) use self::history::changed::Changed;
pub use self::history::commits::CommitInfo;
pub use self::history::event::{Action, Event};
pub use self::history::log::Log;
pub use self::history::revision::Revision;
pub(crate) use self::kinds::Category;
pub use self::kinds::encryption::KeyProvider;
pub(crate) use self::kinds::grants::{ALL_TABLES, GrantRecord, closes_its_tables, grant_record_name};
pub use self::kinds::partition::{Explanation, PartitionIter, PartitionRow, Partitions, Rejected};
pub(crate) use self::kinds::record::Resource;
pub use self::kinds::statistics::StatisticsOf;
pub use self::kinds::table::UpdateOptions;
pub(crate) use self::kinds::table::open_format::MetadataWriter;
pub use self::kinds::table::search::Search;
pub use self::listing::Listing;
pub use self::options::OpenOptions;
pub(crate) use self::storage::cache::Caches;
pub(crate) use self::storage::collection::{Collection, Entry};
pub use self::storage::fingerprint::Fingerprint;
pub(crate) use self::storage::identity::Identity;
use self::storage::keys;
pub use self::store::Store;
pub(crate) use self::upkeep::BackgroundMaintenance;
pub use self::upkeep::{CompactReport, Counts, Keep, Retention, SalvageReport, StorageStats};
pub use self::view::{Transaction, View};
use crate::base::error::{Error, Quoted, Result};
use crate::base::interrupt::Interrupt;
use crate::base::per_thread::ThreadCopies;
use crate::engine::Branch;
use crate::model::Text;
use crate::model::name::{aws_partition, is_account};

/// The databases of one account in one region, on one [branch](Catalog::on_branch). Cheap to clone, and safe to share between threads.
///
/// ```
/// use gluestore::model::{Database, Table};
///
/// let catalog = gluestore::Store::in_memory()?.catalog().with_author("loader");
/// let first = catalog.write(|tx| tx.create_database(Database::new("lake")))?;
/// catalog.write(|tx| tx.create_table("lake", Table::new("events")))?;
///
/// assert_eq!(catalog.view()?.table_count("lake")?, 1);
/// assert_eq!(catalog.view_at(first.number())?.table_count("lake")?, 0);
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone)]
pub struct Catalog(Arc<Scope>);

#[derive(Clone)]
struct Scope {
    store: Store,
    account: Text,
    region: Text,
    /// `None` is `main`.
    branch: Option<Arc<Branch>>,
    author: Option<Text>,
    deadline: Option<Instant>,
    interrupt: Option<Interrupt>,
    warehouse: Option<Arc<dyn MetadataWriter>>,
    keys: Option<Arc<dyn KeyProvider>>,
    /// What the keys of this catalog's databases start with.
    databases: Vec<u8>,
    /// What views hold.
    copies: ThreadCopies<Catalog>,
}

/// The outcome of [`Catalog::write`].
#[derive(Clone, Debug)]
pub struct Committed<T> {
    number: u64,
    changed: bool,
    value: T,
}

impl<T> Committed<T> {
    /// The number of the commit. If nothing changed, that of the latest commit.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the transaction changed anything. One that does not makes no commit.
    pub fn changed(&self) -> bool {
        self.changed
    }

    /// What the closure returned.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The same, to keep.
    pub fn into_value(self) -> T {
        self.value
    }
}

/// What storing an object from elsewhere came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Created,
    Updated,
    Unchanged,
}

impl Catalog {
    pub(crate) fn new(store: Store, account: &str, region: &str) -> Self {
        let databases = keys::databases(account, region);
        Self::of(Scope {
            store,
            account: account.into(),
            region: region.into(),
            branch: None,
            author: None,
            deadline: None,
            interrupt: None,
            warehouse: None,
            keys: None,
            databases,
            copies: ThreadCopies::default(),
        })
    }

    fn of(scope: Scope) -> Self {
        scope.copies.turn_on();
        Self(Arc::new(scope))
    }

    fn for_a_view(&self) -> Self {
        self.0.copies.own(|| Self(Arc::new(Scope::clone(&self.0)))).unwrap_or(self).clone()
    }

    pub(crate) fn check_address(account: &str, region: &str) -> Result<()> {
        if !is_account(account) {
            return Err(Error::invalid(format!("the account {} is not 12 digits", Quoted(account))));
        }
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if !(1..=64).contains(&region.len()) || !region.bytes().all(is_plain) {
            return Err(Error::invalid(format!(
                "the region {} is not a name like us-east-1",
                Quoted(region)
            )));
        }
        Ok(())
    }

    /// The store that holds this catalog.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The account, which is also every object's `CatalogId`.
    pub fn account(&self) -> &str {
        &self.0.account
    }

    /// The region.
    pub fn region(&self) -> &str {
        &self.0.region
    }

    /// The same catalog, writing as `author`: the name on its commits and in its tables' `CreatedBy`.
    #[must_use]
    pub fn with_author(&self, author: impl Into<Text>) -> Self {
        Self::of(Scope { author: Some(author.into()), ..Scope::clone(&self.0) })
    }

    /// The same catalog, on which a transaction that has not begun by then fails.
    pub(crate) fn with_deadline(&self, deadline: Instant) -> Self {
        Self::of(Scope { deadline: Some(deadline), ..Scope::clone(&self.0) })
    }

    /// The same catalog, whose views, transactions and crawls fail once `interrupt` is triggered.
    ///
    /// Its transactions wait for those of other threads for no longer than [`OpenOptions::busy_timeout`].
    #[must_use]
    pub fn with_interrupt(&self, interrupt: &Interrupt) -> Self {
        Self::of(Scope { interrupt: Some(interrupt.clone()), ..Scope::clone(&self.0) })
    }

    #[inline]
    pub(crate) fn interrupt(&self) -> Option<&Interrupt> {
        self.0.interrupt.as_ref()
    }

    #[inline]
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        self.interrupt().map_or(Ok(()), Interrupt::check)
    }

    pub(crate) fn author(&self) -> Option<&Text> {
        self.0.author.as_ref()
    }

    /// The ARN of one of its resources, such as `table/lake/events`.
    pub fn arn(&self, resource: &str) -> String {
        format!("arn:{}:glue:{}:{}:{resource}", aws_partition(self.region()), self.region(), self.account())
    }

    /// Reads the latest commit. The view stays at that commit, and never waits for a writer.
    pub fn view(&self) -> Result<View> {
        Ok(View::of_commit(self.for_a_view(), self.store().engine().pin_latest(self.0.branch.as_deref())?))
    }

    /// Reads a past commit, given by its number or as a [`Revision`]. Commit 0 is the empty store.
    ///
    /// A commit that was made on another branch is read on that branch.
    pub fn view_at(&self, revision: impl Into<Revision>) -> Result<View> {
        let pin = self.store().engine().pin(self.resolve(revision)?)?;
        Ok(View::of_commit(self.on_branch_of(pin.commit())?, pin))
    }

    /// Runs `change` as one transaction, and returns once it is durable.
    ///
    /// Transactions are serializable: they run one at a time across all threads and processes, so
    /// keep the closure short. If it fails or panics, nothing is stored.
    pub fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<Committed<T>> {
        let (writing, mut txn) = self.store().engine().begin(self.0.deadline, self.interrupt())?;
        txn.author = self.0.author.clone().map(String::from);
        let entered = txn.enter(self.0.branch.as_ref());
        let (next, parent) = (txn.commit(), txn.parent());
        let mut transaction = Transaction::new(self.clone(), txn);
        let outcome = entered.and_then(|()| change(&mut transaction));
        let outcome = outcome.and_then(|value| self.check_interrupt().map(|()| value));
        let txn = transaction.into_txn(self)?;
        match outcome {
            Ok(value) => {
                let changed = writing.commit(txn)?.commit == next;
                Ok(Committed { number: if changed { next } else { parent }, changed, value })
            }
            Err(error) => writing.abandon(txn).and(Err(error)),
        }
    }

    /// [`Catalog::write`] for a long transaction that may well change nothing. It first runs without the write lock, up to
    /// its first change, and only then again with it.
    pub(crate) fn write_if_changing<T>(
        &self,
        change: impl Fn(&mut Transaction) -> Result<T>,
    ) -> Result<Committed<T>> {
        let txn = self.store().engine().begin_trial(self.0.branch.as_ref())?;
        let mut trial = Transaction::new(self.clone(), txn);
        let outcome = change(&mut trial);
        if trial.txn().has_ended_trial() {
            drop(trial);
            return self.write(change);
        }
        outcome.map(|value| Committed { number: trial.txn().parent(), changed: false, value })
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog")
            .field("account", &self.account())
            .field("region", &self.region())
            .field("branch", &self.branch())
            .finish_non_exhaustive()
    }
}
