//! How a store is opened.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Store;
use crate::base::error::{Error, Result};
use crate::engine::{Access, Engine, Now, Settings, Url};
use crate::model::clock::{Clock, system_time};

/// Settings for opening a [`Store`]. Start from [`Store::options`].
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("lake.gluestore");
/// let store = gluestore::Store::options().exclusive(true).cache_bytes(64 << 20).open(&path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenOptions {
    exclusive: bool,
    read_only: bool,
    settings: Settings,
    clock: Now,
    retention_interval: Option<Duration>,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            exclusive: false,
            read_only: false,
            settings: Settings {
                access: Access::Shared,
                durable: true,
                create: true,
                awaits_copy: false,
                check_on_open: false,
                cache_bytes: 256 << 20,
                busy_timeout: Duration::from_secs(10),
                background: true,
                first_record: crate::engine::first_record,
                random_id: crate::engine::random_id,
            },
            clock: Arc::new(|| system_time().as_micros()),
            retention_interval: Some(Duration::from_secs(1)),
        }
    }
}

impl OpenOptions {
    /// Keeps every other process out of the file. Off by default.
    pub fn exclusive(mut self, exclusive: bool) -> Self {
        self.exclusive = exclusive;
        self
    }

    /// Never changes or creates the file. The store still follows other processes' commits.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Whether a missing or empty file becomes a new store. On by default.
    pub fn create(mut self, create: bool) -> Self {
        self.settings.create = create;
        self
    }

    /// With `false`, commits return before they are synced, and the store is exclusive.
    ///
    /// A crash then loses the latest commits, each one whole. [`Store::sync`] and closing the store
    /// make them durable.
    pub fn durable(mut self, durable: bool) -> Self {
        self.settings.durable = durable;
        self
    }

    /// Whether opening reads the whole file to check its pages. Off by default, since every page is checked when it is read.
    pub fn check_on_open(mut self, check: bool) -> Self {
        self.settings.check_on_open = check;
        self
    }

    /// About how much memory the caches may take in all. 256 MiB by default.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.settings.cache_bytes = bytes.clamp(1 << 20, usize::MAX / 2);
        self
    }

    /// How long to wait for another process before failing as busy. 10 seconds by default.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.settings.busy_timeout = timeout;
        self
    }

    /// The least time between the background rounds that apply the store's [rule](Store::set_retention).
    /// One second by default. With `None` there is no thread, and only [`Store::apply_retention`] does it.
    pub fn retention_interval(mut self, interval: Option<Duration>) -> Self {
        self.retention_interval = interval;
        self
    }

    /// Where commit and object times come from. The system's clock by default.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.clock = Arc::new(move || clock.now().as_micros());
        self
    }

    /// Opens the store at `path`, which may also be a URL such as `postgres://USER@HOST/DATABASE`.
    ///
    /// A file that is not a store, or that a newer release wrote, is refused and left untouched.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Store> {
        let path = path.as_ref();
        let access = match (self.read_only, self.exclusive || !self.settings.durable) {
            (true, true) => {
                return Err(Error::invalid("a read-only store cannot be exclusive or non-durable"));
            }
            (true, false) => Access::ReadOnly,
            (false, true) => Access::Exclusive,
            (false, false) => Access::Shared,
        };
        if let Some(url) = Url::of(path).transpose()? {
            let engine = Engine::at_url(&url, Settings { access, ..self.settings }, self.clock);
            return Store::on(engine.map_err(|error| error.within(&url))?, None, self.retention_interval);
        }
        let engine = Engine::open(path, Settings { access, ..self.settings }, self.clock);
        let engine = engine.map_err(|error| error.within(path.display()))?;
        let path = crate::engine::anchored(path).unwrap_or_else(|_| path.to_owned());
        Store::on(engine, Some(path), self.retention_interval)
    }

    /// Makes an empty store that lives in memory. It runs the same code as a file does.
    pub fn in_memory(self) -> Result<Store> {
        Store::on(Engine::in_memory(self.settings, self.clock)?, None, self.retention_interval)
    }

    pub(crate) fn awaiting_copy(mut self) -> Self {
        self.settings.awaits_copy = true;
        self
    }

    pub(crate) fn into_parts(self) -> (Settings, Now) {
        (self.settings, self.clock)
    }

    /// Makes an empty store in a temporary file.
    pub(crate) fn scratch(self, file: &std::fs::File) -> Result<Store> {
        let file = file.try_clone().map_err(|cause| Error::io("use a temporary file", cause))?;
        Store::on(Engine::scratch(file, self.settings, self.clock)?, None, None)
    }
}

impl fmt::Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions")
            .field("exclusive", &self.exclusive)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
