//! Glue's JSON 1.1 protocol as a function: an operation and bytes in, a status and bytes out.
//!
//! [`Glue`] has an example.

#[cfg(feature = "server")]
pub(crate) mod branches;
mod call;
mod catalogs;
mod connections;
mod databases;
mod fault;
mod functions;
pub(crate) mod http;
mod indexes;
mod lake;
#[cfg(feature = "iceberg")]
mod metadata_files;
mod need;
mod operations;
mod paging;
mod partitions;
mod pattern;
mod recent;
#[cfg(feature = "registry")]
mod registry;
mod request;
#[cfg(feature = "runs")]
mod runs;
mod scope;
#[cfg(feature = "aws-sdk")]
mod sdk;
mod search;
mod session;
mod settings;
mod statistics;
mod table_optimizers;
mod tables;
mod tags;
mod unfiltered;
mod versions;

use std::fmt;
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use self::call::Call;
pub(crate) use self::call::max_values;
pub(crate) use self::fault::Fault;
use self::indexes::Transitions;
use self::scope::Scope;
pub(crate) use self::session::Session;
use crate::base::error::{Error, Result};
use crate::base::interrupt::Interrupt;
use crate::catalog::{Catalog, Category, KeyProvider, Resource, Store, View};
use crate::model::Text;
use crate::model::name::aws_partition;
use crate::services::access::Authorizer;
use crate::services::access::guard::RuleCache;

/// Who makes a request, which decides the catalog that it works on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub(crate) account: Text,
    pub(crate) region: Text,
    /// `None` is `main`.
    pub(crate) branch: Option<Text>,
    identity: Option<Text>,
    source: Option<IpAddr>,
    /// No write starts after this, as the caller has been told that its request timed out.
    pub(crate) deadline: Option<std::time::Instant>,
    interrupt: Option<Interrupt>,
}

impl Default for Caller {
    fn default() -> Self {
        Self::new(Store::DEFAULT_ACCOUNT, Store::DEFAULT_REGION)
    }
}

impl Caller {
    /// The root user of a 12-digit account, in a region.
    pub fn new(account: impl Into<Text>, region: impl Into<Text>) -> Self {
        Self {
            account: account.into(),
            region: region.into(),
            branch: None,
            identity: None,
            source: None,
            deadline: None,
            interrupt: None,
        }
    }

    /// The ARN that policies and grants are matched with, and that goes in `CreatedBy` and on commits.
    #[must_use]
    pub fn identity(self, arn: impl Into<Text>) -> Self {
        Self { identity: Some(arn.into()), ..self }
    }

    /// The branch that it works on, which is `main` by default.
    #[must_use]
    pub fn branch(self, name: impl Into<Text>) -> Self {
        Self { branch: Some(name.into()).filter(|name| name != Store::MAIN), ..self }
    }

    /// The address that `aws:SourceIp` stands for.
    #[must_use]
    pub fn source_ip(self, address: IpAddr) -> Self {
        Self { source: Some(address), ..self }
    }

    /// What stops its requests, as [`Catalog::with_interrupt`] describes.
    #[must_use]
    pub fn interrupt(self, interrupt: &Interrupt) -> Self {
        Self { interrupt: Some(interrupt.clone()), ..self }
    }

    pub(crate) fn arn(&self) -> Text {
        self.identity.clone().unwrap_or_else(|| {
            format!("arn:{}:iam::{}:root", aws_partition(&self.region), self.account).into()
        })
    }
}

/// The answer to a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub(crate) status: u16,
    pub(crate) content_type: &'static str,
    pub(crate) error_code: Option<&'static str>,
    pub(crate) body: Vec<u8>,
}

impl Response {
    pub(crate) fn json(body: Vec<u8>) -> Self {
        Self { status: 200, content_type: "application/x-amz-json-1.1", error_code: None, body }
    }

    /// The HTTP status: 200, 400 for a fault of the caller's, or 500 for one of the store's.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Glue's name for the error, such as `EntityNotFoundException`, if it is one.
    pub fn error_code(&self) -> Option<&str> {
        self.error_code
    }

    /// The JSON.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The JSON, without a copy.
    pub fn into_body(self) -> Vec<u8> {
        self.body
    }
}

/// The answer that Glue would give for an error of the library.
impl From<Error> for Response {
    fn from(error: Error) -> Self {
        Fault::from(error).into_response()
    }
}

/// A state of a store that [`Glue::reset`] can return to. While it lives, its commit is not pruned.
pub struct Baseline {
    view: View,
    /// What has no history to go back to, by account and region.
    plain: Vec<([Text; 2], Category, Vec<Resource>)>,
}

const WITHOUT_HISTORY: [Category; 2] = [Category::Secret, Category::State];

fn address(catalog: &Catalog) -> [Text; 2] {
    [catalog.account(), catalog.region()].map(Text::from)
}

impl fmt::Debug for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Baseline").field(&self.view.commit()).finish()
    }
}

/// The Glue service on a store. Cheap to clone, and safe to call from many threads.
///
/// ```
/// use gluestore::glue::{Caller, Glue};
///
/// let glue = Glue::new(gluestore::Store::in_memory()?);
/// let create = || glue.call("CreateDatabase", &Caller::default(), br#"{"DatabaseInput": {"Name": "lake"}}"#);
/// assert_eq!(create().status(), 200);
/// assert_eq!(create().body(), br#"{"__type":"AlreadyExistsException","Message":"Database already exists."}"#);
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone)]
pub struct Glue {
    store: Store,
    strict: bool,
    max_request_bytes: usize,
    transitions: Arc<Transitions>,
    pub(crate) authorizer: Option<Arc<dyn Authorizer>>,
    rules: Arc<RuleCache>,
    rankings: Arc<recent::Recent<search::Ranking>>,
    long_filters: Arc<recent::Recent<Option<Arc<crate::language::filter::Filter>>>>,
    #[cfg(feature = "runs")]
    runner: Arc<crate::services::runs::Runner>,
    #[cfg(all(feature = "runs", feature = "crawl"))]
    data: Option<crate::exchange::crawl::Data>,
    keys: Option<Arc<dyn KeyProvider>>,
    #[cfg(feature = "iceberg")]
    pub(crate) warehouse: Option<crate::services::iceberg::Warehouse>,
    #[cfg(feature = "iceberg")]
    pub(crate) holders: Arc<crate::services::iceberg::holders::Holders>,
}

impl Glue {
    /// Serves every catalog in `store`.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            strict: false,
            max_request_bytes: 64 << 20,
            transitions: Arc::default(),
            authorizer: None,
            rules: Arc::default(),
            rankings: Arc::default(),
            long_filters: Arc::default(),
            keys: None,
            #[cfg(feature = "runs")]
            runner: Arc::default(),
            #[cfg(all(feature = "runs", feature = "crawl"))]
            data: None,
            #[cfg(feature = "iceberg")]
            warehouse: None,
            #[cfg(feature = "iceberg")]
            holders: Arc::default(),
        }
    }

    /// Refuses, folds and pages as AWS does, for tests that must fail wherever AWS would.
    #[must_use]
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// The longest request that is read. 64 MiB by default.
    #[must_use]
    pub fn max_request_bytes(self, max_request_bytes: usize) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// Where Iceberg's metadata files are read and written. Without it, only clients write them.
    #[cfg(feature = "iceberg")]
    #[must_use]
    pub fn warehouse(self, warehouse: crate::services::iceberg::Warehouse) -> Self {
        Self { warehouse: Some(warehouse), ..self }.renewed()
    }

    /// Turns [access control](crate::access) on. Each [`Caller`] is then taken to be who it says it is.
    #[must_use]
    pub fn authorizer(self, authorizer: impl Authorizer) -> Self {
        Self { authorizer: Some(Arc::new(authorizer)), ..self }.renewed()
    }

    /// Crawls run with a copy of the service, which has to follow its settings.
    fn renewed(self) -> Self {
        #[cfg(all(feature = "runs", feature = "crawl"))]
        if self.data.is_some() {
            let options = self.runner.options.clone();
            return self.runs(options);
        }
        self
    }

    /// What encrypts the passwords of connections, in catalogs whose settings ask for that.
    #[must_use]
    pub fn keys(self, keys: impl KeyProvider) -> Self {
        Self { keys: Some(Arc::new(keys)), ..self }
    }

    /// The same settings on another store, such as a fork.
    #[must_use]
    pub fn on_store(&self, store: Store) -> Self {
        let (transitions, rules, rankings, long_filters) = Default::default();
        let glue = Self {
            store,
            transitions,
            rules,
            rankings,
            long_filters,
            #[cfg(feature = "iceberg")]
            holders: Arc::default(),
            ..self.clone()
        };
        #[cfg(feature = "runs")]
        let glue = glue.runs(self.runner.options.clone());
        glue
    }

    /// The store being served.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The names of the operations that [`Glue::call`] answers, Lake Formation's among them.
    pub fn operations() -> impl Iterator<Item = &'static str> {
        operations::all().map(|(name, ..)| *name)
    }

    /// Whether an operation changes nothing.
    pub fn only_reads(operation: &str) -> bool {
        ["Get", "BatchGet", "List", "Search", "Query", "Describe", "Check"]
            .iter()
            .any(|verb| operation.starts_with(verb))
    }

    /// Whether an operation's request has a member of this name. [`Glue::call`] ignores any other, as AWS does.
    pub fn takes(operation: &str, member: &str) -> bool {
        crate::exchange::service_model::takes(operation, member)
    }

    /// Answers one request, such as `GetTable`. A write is durable when this returns.
    pub fn call(&self, operation: &str, caller: &Caller, body: &[u8]) -> Response {
        self.call_within(Scope::Latest, operation, caller, body)
    }

    fn call_within(&self, scope: Scope<'_>, operation: &str, caller: &Caller, body: &[u8]) -> Response {
        let answer = catch_unwind(AssertUnwindSafe(|| Call::answer(self, scope, operation, caller, body)));
        answer.unwrap_or_else(|_| Fault::internal("the request met a bug in gluestore").into_response())
    }

    /// The store as it is now.
    pub fn baseline(&self) -> Result<Baseline> {
        let mut plain = Vec::new();
        for catalog in self.store.catalogs()? {
            for category in WITHOUT_HISTORY {
                plain.push((
                    address(&catalog),
                    category,
                    catalog.view()?.resources(category).collect::<Result<_>>()?,
                ));
            }
        }
        Ok(Baseline { view: self.store.catalog().view()?, plain })
    }

    /// Returns each catalog of `main` to `baseline`, version ids too, as a new commit. History keeps what happened between.
    pub fn reset(&self, baseline: &Baseline) -> Result<()> {
        self.reset_branch(&self.store.catalog(), baseline)
    }

    /// The same for the branch that a catalog is on.
    pub(crate) fn reset_branch(&self, on: &Catalog, baseline: &Baseline) -> Result<()> {
        let commit = baseline.view.commit();
        let then = crate::catalog::upkeep::addresses_in(&baseline.view.reader()?)?;
        for catalog in on
            .siblings()?
            .into_iter()
            .chain(then.iter().map(|[account, region]| on.at_address(account, region)))
        {
            let past = catalog.view_at(commit)?;
            catalog.write(|tx| {
                tx.set_message(format!("reset to commit {commit}"));
                tx.rewind_catalog(&past)?;
                WITHOUT_HISTORY.into_iter().try_for_each(|category| {
                    let saved = baseline
                        .plain
                        .iter()
                        .find(|saved| saved.0 == address(&catalog) && saved.1 == category);
                    // A branch starts with no runs.
                    let saved = saved.filter(|_| category == Category::Secret || on.branch() == Store::MAIN);
                    tx.replace_resources(category, saved.map_or(&[], |(.., resources)| resources))
                })
            })?;
        }
        self.transitions.lock().retain(|address, _| address[0] != on.branch_id().to_string());
        Ok(())
    }
}

impl fmt::Debug for Glue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Glue")
            .field("store", &self.store)
            .field("strict", &self.strict)
            .finish_non_exhaustive()
    }
}
