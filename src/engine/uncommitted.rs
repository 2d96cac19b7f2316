//! The rows of an open transaction, which it shares with the views that read them.

use std::sync::Arc;

use parking_lot::{
    MappedRecursiveRwLockReadGuard, RecursiveRwLock, RecursiveRwLockReadGuard, RecursiveRwLockWriteGuard,
};

use super::branch::{Branch, PREVIEW};
use super::journal::Head;
use super::latest::{Held, Snapshot};
use super::reader::Reader;
use super::run::{Run, Stack};
use super::{Engine, Pin, backend};
use crate::base::error::{Error, Result};

pub(super) struct Rows {
    pub(super) durable: Arc<Snapshot>,
    /// The commits that were waiting for their sync when the transaction began, oldest first.
    pub(super) unsynced: Vec<Arc<Run>>,
    pub(super) own: Stack,
    /// Once a transaction has outgrown memory, this holds all but `own`, and takes the place of `durable`.
    pub(super) spill: Option<backend::Writer>,
    /// Whether it has changed a versioned row, and so takes a commit number.
    pub(super) is_commit: bool,
    /// Whether it runs without the write lock, so that others may commit meanwhile.
    pub(super) is_trial: bool,
}

pub(crate) struct Uncommitted {
    /// The number that the commit will have.
    pub(crate) commit: u64,
    /// The commit that its branch is at.
    pub(crate) parent: u64,
    pub(crate) era: u64,
    /// `None` is `main`.
    pub(super) branch: Option<Arc<Branch>>,
    /// For a transaction that has no write lock to keep its parent from being pruned.
    pub(super) pin: Option<Pin>,
    /// `None` once the transaction has ended, so that a view which outlives it holds nothing.
    rows: RecursiveRwLock<Option<Rows>>,
}

impl Uncommitted {
    pub(super) fn new(head: &Head, rows: Rows) -> Arc<Self> {
        let (era, rows) = (rows.durable.era, RecursiveRwLock::new(Some(rows)));
        Arc::new(Self { commit: head.commit + 1, era, parent: head.main(), branch: None, pin: None, rows })
    }

    /// Whether it will never be stored.
    pub(crate) fn is_preview(&self) -> bool {
        self.branch.as_ref().is_some_and(|branch| branch.id() == PREVIEW)
    }

    /// Readers nest, which is why the lock is a recursive one.
    pub(super) fn read(&self) -> Option<MappedRecursiveRwLockReadGuard<'_, Rows>> {
        RecursiveRwLockReadGuard::try_map(self.rows.read(), Option::as_ref).ok()
    }

    pub(super) fn write(&self) -> RecursiveRwLockWriteGuard<'_, Option<Rows>> {
        self.rows.write()
    }

    /// Whether it may differ from its parent.
    pub(crate) fn has_written(&self) -> bool {
        self.read().is_none_or(|rows| rows.is_commit)
    }

    pub(crate) fn reader<'a>(&'a self, engine: &'a Engine) -> Result<Reader<'a>> {
        let rows = self.read().ok_or_else(|| {
            Error::invalid("the transaction of this view has ended; take a new view of the catalog")
        })?;
        let durable = Held::Owned(Arc::clone(&rows.durable));
        let mut reader = Reader::new(durable, &engine.latest);
        (reader.uncommitted, reader.branch) = (Some(rows), self.branch.as_deref());
        Ok(reader)
    }
}
