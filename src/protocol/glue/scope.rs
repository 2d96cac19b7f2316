//! Requests that read a given commit, or that are part of a transaction.

use std::cell::RefCell;

use super::{Caller, Glue, Response};
use crate::base::error::{Error, Result};
use crate::catalog::{Catalog, Transaction, View};

type Change<'c> = &'c mut dyn FnMut(&mut Transaction) -> Result<()>;

/// What a request reads and writes.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// The latest commit, and a transaction of its own.
    Latest,
    View(&'a View),
    /// An open transaction's view, and what runs a change in that transaction.
    Transaction(&'a View, &'a dyn Fn(Change<'_>) -> Result<()>),
}

impl<'a> Scope<'a> {
    pub(super) fn view(self) -> Option<&'a View> {
        match self {
            Self::Latest => None,
            Self::View(view) | Self::Transaction(view, _) => Some(view),
        }
    }

    /// What it shows of a catalog, which a request may have named in place of the view's own.
    pub(super) fn view_of(self, catalog: &Catalog) -> Result<Option<View>> {
        let Some(view) = self.view() else { return Ok(None) };
        let own = view.catalog();
        if (own.account(), own.region()) == (catalog.account(), catalog.region()) {
            Ok(Some(view.clone()))
        } else if view.is_open() {
            let (account, region) = (own.account(), own.region());
            Err(Error::invalid(format!(
                "a transaction covers one catalog, which is that of {account} in {region}"
            )))
        } else {
            catalog.view_at(view.commit()).map(Some)
        }
    }
}

impl Glue {
    /// [`Glue::call`] on one commit. An operation that writes is refused.
    pub fn call_at(&self, view: &View, operation: &str, caller: &Caller, body: &[u8]) -> Response {
        self.call_within(Scope::View(view), operation, &caller.clone().branch(view.catalog().branch()), body)
    }

    /// [`Glue::call`] as part of a transaction on the [caller's catalog](Glue::catalog). A request that fails changes nothing.
    ///
    /// ```
    /// use gluestore::glue::{Caller, Glue};
    ///
    /// let (glue, caller) = (Glue::new(gluestore::Store::in_memory()?), Caller::default());
    /// let committed = glue.catalog(&caller)?.write(|tx| {
    ///     glue.call_in(tx, "CreateDatabase", &caller, br#"{"DatabaseInput": {"Name": "lake"}}"#);
    ///     Ok(glue.call_in(tx, "CreateTable", &caller, br#"{"DatabaseName": "lake", "TableInput": {"Name": "events"}}"#))
    /// })?;
    /// assert_eq!((committed.number(), committed.value().status()), (1, 200));
    /// # Ok::<(), gluestore::Error>(())
    /// ```
    pub fn call_in(&self, tx: &mut Transaction, operation: &str, caller: &Caller, body: &[u8]) -> Response {
        let (view, tx) = (View::clone(tx), RefCell::new(tx));
        let run = |change: Change<'_>| tx.borrow_mut().atomically(change);
        self.call_within(
            Scope::Transaction(&view, &run),
            operation,
            &caller.clone().branch(view.catalog().branch()),
            body,
        )
    }

    /// The catalog that a caller's requests work on. It writes in the caller's name, with this service's keys and warehouse.
    ///
    /// No access rule applies to what is done through it.
    pub fn catalog(&self, caller: &Caller) -> Result<Catalog> {
        let catalog = self.catalog_of(caller, None, None)?.with_author(caller.arn());
        #[cfg(feature = "iceberg")]
        let catalog =
            self.warehouse.iter().fold(catalog, |catalog, warehouse| catalog.with_warehouse(warehouse));
        Ok(catalog)
    }
}
