//! The handle on one file.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::storage::{document, keys};
use super::{BackgroundMaintenance, Caches, Catalog, OpenOptions, Retention};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::new_file::write_new;
use crate::engine::{Access, Engine, Identity, Url};

/// One file, its like in memory, or a schema in PostgreSQL, holding a [`Catalog`] for each account and region.
///
/// Clones share the open file. It is closed by [`Store::close`], or when the last clone, catalog and view
/// is dropped.
///
/// ```
/// use gluestore::Store;
/// use gluestore::model::Database;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("lake.gluestore");
/// Store::open(&path)?.catalog().write(|tx| tx.create_database(Database::new("lake")))?;
///
/// let store = Store::open(&path)?;
/// assert_eq!(store.catalog().view()?.database("lake")?.name, "lake");
/// assert!(store.catalog_for("123456789012", "eu-west-1")?.view()?.database("lake").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// First, so that its thread has let go of the engine by the time this handle does.
    background: Mutex<Option<BackgroundMaintenance>>,
    retention_interval: Option<Duration>,
    engine: Arc<Engine>,
    caches: Arc<Caches>,
    path: Option<PathBuf>,
}

impl Store {
    /// The account of [`Store::catalog`].
    pub const DEFAULT_ACCOUNT: &str = "123456789012";
    /// The region of [`Store::catalog`].
    pub const DEFAULT_REGION: &str = "us-east-1";

    /// Opens or creates a durable store that other processes may use at the same time.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// Makes an empty store that lives in memory.
    pub fn in_memory() -> Result<Self> {
        Self::options().in_memory()
    }

    /// Whether a location is the URL of a store in PostgreSQL, and not the path of a file.
    pub fn is_url(location: impl AsRef<Path>) -> bool {
        Url::of(location.as_ref()).is_some()
    }

    /// Whether a file is a store, even a damaged or a newer one, and so must not be written over.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        let opened = || Self::options().read_only(true).busy_timeout(Duration::ZERO).open(&path);
        let is_other = |error: Error| {
            matches!(error.kind(), ErrorKind::NotAStore | ErrorKind::StoreMissing | ErrorKind::Io)
        };
        path.as_ref().is_file() && !opened().is_err_and(is_other)
    }

    /// A path or a URL as it may be shown, which is without its password.
    pub fn display(location: impl AsRef<Path>) -> String {
        match Url::of(location.as_ref()) {
            Some(url) => url.map_or("postgres://...".to_owned(), |url| url.to_string()),
            None => location.as_ref().display().to_string(),
        }
    }

    /// The other ways to open a store.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    pub(crate) fn on(
        engine: Arc<Engine>,
        path: Option<PathBuf>,
        retention_interval: Option<Duration>,
    ) -> Result<Self> {
        let caches = Arc::new(Caches::new(engine.settings().cache_bytes));
        let store =
            Self(Arc::new(Shared { background: Mutex::default(), retention_interval, engine, caches, path }));
        store.start_background_if_needed().map(|()| store)
    }

    /// A shared store always needs one, as another process may give it a rule at any time.
    pub(crate) fn start_background_if_needed(&self) -> Result<()> {
        let (access, mut background) = (self.engine().settings().access, self.0.background.lock());
        let Some(interval) = self.0.retention_interval.filter(|_| background.is_none()) else {
            return Ok(());
        };
        if access == Access::Shared || (access == Access::Exclusive && self.retention()? != Retention::new())
        {
            let own_handle = Shared {
                background: Mutex::default(),
                retention_interval: None,
                engine: Arc::clone(&self.0.engine),
                caches: Arc::clone(&self.0.caches),
                path: None,
            };
            *background = Some(BackgroundMaintenance::start(Self(Arc::new(own_handle)), interval)?);
        }
        Ok(())
    }

    /// The catalog of the default account and region.
    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.clone(), Self::DEFAULT_ACCOUNT, Self::DEFAULT_REGION)
    }

    /// The catalog of a 12-digit account in a region. Every catalog exists, and starts empty.
    pub fn catalog_for(&self, account: &str, region: &str) -> Result<Catalog> {
        Catalog::check_address(account, region)?;
        Ok(Catalog::new(self.clone(), account, region))
    }

    /// The file's path, or `None` for a store in memory or in PostgreSQL.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// Makes every commit so far durable. Only a store opened as non-durable needs it.
    pub fn sync(&self) -> Result<()> {
        if self.engine().settings().access == Access::ReadOnly { Ok(()) } else { self.engine().checkpoint() }
    }

    /// Closes the file, and returns the errors that dropping the store can only log.
    ///
    /// It waits for the writes under way. The store is then closed, also after an error, and its other clones,
    /// catalogs and views fail. A store that is not durable has all of its commits on disk only if this succeeds.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let store = gluestore::Store::options().durable(false).open(folder.path().join("lake.gluestore"))?;
    /// store.catalog().write(|tx| tx.create_database(gluestore::model::Database::new("lake")))?;
    /// store.close()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn close(self) -> Result<()> {
        if self.engine().is_writing_here() {
            return Err(Error::invalid("a store cannot be closed inside one of its transactions"));
        }
        drop(self.0.background.lock().take());
        self.engine().close().map_err(|error| match self.path() {
            Some(path) => error.within(path.display()),
            None => error,
        })
    }

    /// Why the last write to the file failed, if none has succeeded since. Each new write tries again.
    ///
    /// It also looks at the store's path, and gives [`Replaced`](crate::ErrorKind::Replaced) if the file is gone from there.
    pub fn write_failure(&self) -> Option<Error> {
        self.engine().write_failure()
    }

    /// A private copy in memory, history and all. Neither store sees the other's later changes.
    ///
    /// From a file it copies compressed pages, and from memory nothing at all until one of the two changes them.
    /// So it suits a fixture that each test starts from.
    /// A fork has an id of its own, so it cannot be saved among this store's backups.
    pub fn fork(&self) -> Result<Self> {
        Self::on(self.engine().fork()?, None, self.0.retention_interval)
    }

    /// [`Store::fork`] for a store too large for memory. The temporary file goes when it is dropped.
    pub fn scratch_copy(&self) -> Result<Self> {
        self.copy_into(&scratch_file(self.path())?, Identity::New)
    }

    pub(crate) fn copy_into(&self, file: &File, identity: Identity) -> Result<Self> {
        let file = file.try_clone().map_err(|cause| Error::io("use a temporary file", cause))?;
        let copy = Engine::scratch(file, *self.engine().settings(), Arc::clone(self.engine().clock()))?;
        copy.copy_from(self.engine(), identity)?;
        Self::on(copy, None, None)
    }

    /// For the fuzz targets.
    #[cfg(fuzzing)]
    pub fn spoil_rows(&self, edits: &[u8]) -> Result<()> {
        self.engine().spoil_rows(edits)
    }

    pub(crate) fn file_bytes(&self) -> Result<Option<u64>> {
        if self.engine().is_remote() {
            return self.engine().remote_bytes();
        }
        self.engine().check_file()?;
        let metadata = self.path().map(std::fs::metadata).transpose();
        Ok(metadata.map_err(|cause| Error::io("measure the store", cause))?.map(|metadata| metadata.len()))
    }

    /// One of the store's own small documents, which have no history.
    pub(crate) fn setting<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(document::get(&self.engine().reader()?, &keys::named(&[keys::SETTING], name))?.unwrap_or_default())
    }

    pub(crate) fn change_setting<T: DeserializeOwned + Serialize + Default>(
        &self,
        name: &str,
        change: impl FnOnce(&mut T),
    ) -> Result<()> {
        let key = keys::named(&[keys::SETTING], name);
        self.engine().write(|txn| {
            let mut setting = document::get(&txn.reader(), &key)?.unwrap_or_default();
            change(&mut setting);
            txn.write(&key, Some(&document::encode(&setting)?))
        })
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    pub(crate) fn caches(&self) -> &Caches {
        &self.0.caches
    }
}

/// Makes a new store of the file that `fill` writes. It appears at its path or its URL only once it is whole.
pub(crate) fn write_new_store<T>(location: &Path, fill: impl FnOnce(&File) -> Result<T>) -> Result<T> {
    if !Store::is_url(location) {
        return write_new(location, fill);
    }
    let file = tempfile::NamedTempFile::new().map_err(|cause| Error::io("create a temporary file", cause))?;
    let filled = fill(file.as_file())?;
    Store::options().read_only(true).open(file.path())?.copy_to(location).map(|()| filled)
}

/// An unnamed file in `TMPDIR` if that is set. Otherwise it is beside the store, as the system's folder may be
/// in memory, or failing that in the system's folder.
pub(crate) fn scratch_file(store: Option<&Path>) -> Result<File> {
    let chosen = std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let mut folders = chosen.as_deref().into_iter().chain(store.and_then(Path::parent));
    let file = folders.find_map(|folder| tempfile::tempfile_in(folder).ok());
    file.map_or_else(tempfile::tempfile, Ok).map_err(|cause| Error::io("create a temporary file", cause))
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.0.path).finish_non_exhaustive()
    }
}
