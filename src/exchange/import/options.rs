//! An import's settings.

use std::collections::BTreeMap;
use std::fmt;

#[cfg(doc)]
use super::Import;
use crate::base::interrupt::Interrupt;
use crate::catalog::{Store, View};
use crate::exchange::Limits;
use crate::exchange::declared::Given;
use crate::model::Text;

/// Settings for an [`Import`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(super) database: Option<Text>,
    pub(super) table: Option<Text>,
    pub(super) statistics_of: Option<Vec<Text>>,
    pub(super) prune: bool,
    pub(super) message: Option<String>,
    pub(super) limits: Limits,
    pub(super) variables: Variables,
    /// An account and a region.
    address: Option<(Text, Text)>,
    pub(super) base: Option<View>,
    pub(super) interrupt: Option<Interrupt>,
}

#[derive(Clone, Default)]
pub(super) struct Variables(pub(super) BTreeMap<String, String>);

/// Values may be secret.
impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.keys().fmt(f)
    }
}

impl ImportOptions {
    /// Adds and updates, and deletes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The database of the objects that name none.
    pub fn database(self, name: impl Into<Text>) -> Self {
        Self { database: Some(name.into()), ..self }
    }

    /// The table of the objects that name none.
    pub fn table(self, name: impl Into<Text>) -> Self {
        Self { table: Some(name.into()), ..self }
    }

    /// The values of the partition whose column statistics the input has, where it does not say. None stand for the table.
    pub fn statistics_of(self, values: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Self { statistics_of: Some(values.into_iter().map(Into::into).collect()), ..self }
    }

    /// The value of a placeholder in a script, a parameter or variable of a template, or a variable of Terraform.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.0.insert(name.into(), value.into());
        self
    }

    /// The account and the region that templates and Terraform's files are evaluated for.
    pub fn address(self, account: impl Into<Text>, region: impl Into<Text>) -> Self {
        Self { address: Some((account.into(), region.into())), ..self }
    }

    /// Where [`Import::to_view`] finds the tables that scripts alter and do not create.
    pub fn base(self, view: &View) -> Self {
        Self { base: Some(view.clone()), ..self }
    }

    pub(super) fn given(&self) -> Given<'_> {
        let (account, region) = self
            .address
            .as_ref()
            .map_or((Store::DEFAULT_ACCOUNT, Store::DEFAULT_REGION), |(account, region)| (account, region));
        Given { variables: &self.variables.0, account, region }
    }

    /// Deletes what is missing from a whole listing of a database's tables or a table's partitions.
    pub fn prune(self, prune: bool) -> Self {
        Self { prune, ..self }
    }

    /// The commit's message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// What stops the reading. [`Catalog::with_interrupt`](crate::Catalog::with_interrupt) stops the storing.
    pub fn interrupt(self, interrupt: &Interrupt) -> Self {
        Self { interrupt: Some(interrupt.clone()), ..self }
    }

    /// The most JSON that one database, table or partition may take. 64 MiB by default.
    pub fn max_object_bytes(self, bytes: usize) -> Self {
        Self { limits: Limits { max_object_bytes: bytes.max(1), ..self.limits }, ..self }
    }

    /// How many times its own size a compressed input may expand to. 10,000 by default.
    pub fn max_expansion(self, times: u64) -> Self {
        Self { limits: Limits { max_expansion: times, ..self.limits }, ..self }
    }
}
