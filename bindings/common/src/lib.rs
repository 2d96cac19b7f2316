//! What the bindings share: their options, opening a store with them, and their errors.

#![forbid(unsafe_code)]

mod failure;
mod templates;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gluestore::crawl::Data;
use gluestore::glue::{Caller, Glue};
use gluestore::iceberg::Warehouse;
use gluestore::{Error, ErrorKind, Interrupt, KeyFile, Result, Store};
use serde::Deserialize;

pub use self::failure::Failure;

/// Every binding passes these on as JSON.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Options {
    account: Option<String>,
    region: Option<String>,
    branch: Option<String>,
    strict: bool,
    snapshot: Option<PathBuf>,
    read_only: bool,
    /// In seconds.
    busy_timeout: Option<f64>,
    keys: Option<PathBuf>,
    warehouse: Vec<String>,
    data: Vec<String>,
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// Refuses a misspelt argument, which a request would pass over.
pub fn check_members(operation: &str, members: &[String]) -> Result<(), Failure> {
    let unknown = members.iter().find(|member| !Glue::takes(operation, member));
    match unknown.filter(|_| Glue::operations().any(|known| known == operation)) {
        Some(member) => Err(Failure::new("ValidationException", format!("{operation} takes no {member:?}"))),
        None => Ok(()),
    }
}

/// The variables that are text, among which are the settings for S3.
pub fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

impl Options {
    fn store(
        &self,
        path: Option<&Path>,
        (account, region): (&str, &str),
        interrupt: &Interrupt,
    ) -> Result<Store> {
        let timeout = self.busy_timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout =
            timeout.map_err(|_| invalid("the busy timeout must be a number of seconds, from 0 up"))?;
        match (path, &self.snapshot) {
            (Some(_), Some(_)) => {
                Err(invalid("only a store in memory starts from a snapshot; import it into a file"))
            }
            (None, _) if self.read_only => Err(invalid("only a store in a file can be opened read-only")),
            (None, snapshot) => templates::fork(snapshot.as_deref(), (account, region), timeout, interrupt),
            (Some(path), None) => with_timeout(timeout).read_only(self.read_only).open(path),
        }
    }

    fn glue(&self, store: Store) -> Result<Glue> {
        let keys = self.keys.clone().or_else(|| Some(store.path()?.with_added_extension("keys")));
        let mut glue =
            keys.map(KeyFile::new).into_iter().fold(Glue::new(store), Glue::keys).strict(self.strict);
        if let [first, others @ ..] = &self.warehouse[..] {
            let warehouse = others.iter().try_fold(Warehouse::new(first)?, Warehouse::also)?;
            glue = glue.warehouse(warehouse.s3_settings(environment()));
        }
        if !self.data.is_empty() {
            glue = glue
                .data(self.data.iter().try_fold(Data::new(), Data::allow_or_map)?.s3_settings(environment()));
        }
        Ok(glue)
    }
}

fn with_timeout(timeout: Option<Duration>) -> gluestore::OpenOptions {
    timeout.into_iter().fold(Store::options(), gluestore::OpenOptions::busy_timeout)
}

/// A value that only the process which made it may use or drop.
///
/// A child of `fork` has the store's files and locks, and none of its threads. If it closed the store, it would do so for its parent too.
pub struct ProcessLocal<T> {
    value: Option<T>,
    process: u32,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn get(&self) -> Result<&T, Failure> {
        self.value.as_ref().filter(|_| !self.is_inherited()).ok_or_else(|| {
            Failure::new(
                "UsedAfterFork",
                "the store was opened before this process was forked; open it again in this process",
            )
        })
    }

    pub fn get_mut(&mut self) -> Result<&mut T, Failure> {
        self.get()?;
        Ok(self.value.as_mut().unwrap_or_else(|| unreachable!("only dropping takes the value")))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

/// An open store, as the Glue service for one caller.
#[derive(Clone)]
pub struct Service {
    pub glue: Glue,
    pub caller: Caller,
    /// Its path or URL as it may be shown, or `None` in memory.
    pub location: Option<String>,
    has_crawlers: bool,
}

impl Service {
    /// Opens the store at `path`, or a new one in memory.
    pub fn open(path: Option<&Path>, options: &str, interrupt: &Interrupt) -> Result<Self> {
        let options: Options = serde_json::from_str(options)
            .map_err(|cause| invalid(format!("the options are not valid: {cause}")))?;
        let account = options.account.as_deref().unwrap_or(Store::DEFAULT_ACCOUNT);
        let region = options.region.as_deref().unwrap_or(Store::DEFAULT_REGION);
        let caller = options.branch.iter().fold(Caller::new(account, region), Caller::branch);
        // Wrong options must not leave a new file behind.
        if path.is_some() {
            options.glue(templates::fork(None, (account, region), None, interrupt)?)?;
        }
        let glue = options.glue(options.store(path, (account, region), interrupt)?)?;
        glue.catalog(&caller)?;
        let has_crawlers = !options.data.is_empty() && !options.read_only;
        let service = Self { glue, caller, location: path.map(Store::display), has_crawlers };
        service.resume_crawls();
        Ok(service)
    }

    /// The same on a private copy of the store in memory.
    pub fn fork(&self) -> Result<Self> {
        let fork = Self { glue: self.on_store(self.store().fork()?), location: None, ..self.clone() };
        fork.resume_crawls();
        Ok(fork)
    }

    /// Starts the crawls that are under way by the store's account, and have no thread. If it fails, the next call that changes a run does so.
    pub fn resume_crawls(&self) {
        if self.has_crawlers {
            let _ = (self.tick(), self.catalog(&self.caller).and_then(|catalog| self.tick_catalog(&catalog)));
        }
    }

    /// Closes the store for every clone.
    pub fn close(&self) -> Result<()> {
        self.store().clone().close()
    }
}

impl Deref for Service {
    type Target = Glue;

    fn deref(&self) -> &Glue {
        &self.glue
    }
}
