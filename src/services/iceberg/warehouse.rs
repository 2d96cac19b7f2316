//! The locations where metadata files may be read and written.

use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use crate::base::error::{Error, Quoted, Result};
use crate::base::file_store::{FileStore, Folder};
use crate::base::location::{Address, resolved};
use crate::model::TableFormat;

/// Of a metadata file or a manifest, also once it is unpacked.
pub(super) const MAX_FILE_BYTES: u64 = 256 << 20;

type Files = HashMap<String, Vec<u8>>;

struct Root {
    location: String,
    address: Address,
    /// A bucket needs credentials only once it is used.
    #[cfg(feature = "s3")]
    bucket: std::sync::OnceLock<Result<Arc<crate::services::s3::S3>>>,
}

impl Root {
    fn new(given: &str) -> Result<Arc<Self>> {
        let (address, location) = Address::given(given).ok_or_else(|| {
            Error::invalid(format!(
                "the warehouse {} is not a folder, file:///folder or s3://bucket/prefix",
                Quoted(given)
            ))
        })?;
        let location =
            if address.parts.is_empty() { location } else { location.trim_end_matches('/').to_owned() };
        Ok(Arc::new(Self {
            location,
            address,
            #[cfg(feature = "s3")]
            bucket: std::sync::OnceLock::new(),
        }))
    }

    fn name_of(&self, address: &Address) -> Option<String> {
        let stays = || Some(resolved(&address.path())?.starts_with(resolved(&self.address.path())?));
        address.name_under(&self.address).filter(|_| address.is_s3 || stays() == Some(true))
    }
}

/// One or more folders or S3 prefixes. Nothing outside them is read or written, whatever location a table has.
///
/// Calls on a warehouse in S3 block, so async code makes them on a blocking thread.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// use gluestore::iceberg::Warehouse;
/// use gluestore::model::{Alterations, Column, Database, Position, Table, TableFormat};
///
/// let warehouse = Warehouse::new(folder.path().to_string_lossy())?;
/// let catalog = gluestore::Store::in_memory()?.catalog().with_warehouse(&warehouse);
/// let events = Table::builder("events")
///     .table_format(TableFormat::Iceberg)
///     .columns([Column::new("at", "timestamptz"), Column::new("user", "struct<id:int>")])
///     .partitioned_by(["day(at)"]);
/// catalog.write(|tx| {
///     tx.create_database(Database::new("lake"))?;
///     tx.build_table("lake", events)?;
///     let steps = Alterations::new().add_column(Column::new("user.name", "string"), Position::Last);
///     tx.alter_table("lake", "events", &steps.retype_column("user.id", "bigint"))
/// })?;
///
/// let events = catalog.view()?.table("lake", "events")?;
/// assert_eq!(events.columns()[1].data_type.as_deref(), Some("struct<id:bigint,name:string>"));
/// assert!(warehouse.has_file(events.metadata_location().unwrap())?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Warehouse {
    roots: Vec<Arc<Root>>,
    s3_settings: Vec<(String, String)>,
    pub(super) default_format: TableFormat,
    /// In a dry run, what would have been written.
    unwritten: Option<Arc<Mutex<Files>>>,
}

impl Warehouse {
    /// A folder, `file:///folder` or `s3://bucket/prefix`. A table with no other location goes in `DATABASE/TABLE` there.
    pub fn new(location: impl AsRef<str>) -> Result<Self> {
        let roots = vec![Root::new(location.as_ref())?];
        Ok(Self { roots, s3_settings: Vec::new(), default_format: TableFormat::Hive, unwritten: None })
    }

    /// Allows another location too.
    pub fn also(mut self, location: impl AsRef<str>) -> Result<Self> {
        self.roots.push(Root::new(location.as_ref())?);
        Ok(self)
    }

    /// Credentials, region and endpoint, named like AWS's environment variables. Other names are ignored.
    pub fn s3_settings(self, settings: impl IntoIterator<Item = (String, String)>) -> Self {
        Self {
            s3_settings: settings.into_iter().filter(|(name, _)| name.starts_with("AWS_")).collect(),
            ..self
        }
    }

    /// The format of a built table that states none: [`TableFormat::Hive`], as by default, or [`TableFormat::Iceberg`].
    pub fn default_format(self, default_format: TableFormat) -> Self {
        Self { default_format, ..self }
    }

    /// Keeps new files in memory, and writes none.
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Self { unwritten: is_dry_run.then(Arc::default), ..self }
    }

    /// The first location, as a URL.
    pub fn location(&self) -> &str {
        &self.roots[0].location
    }

    /// Whether a file is there. A location outside the warehouse is an error.
    pub fn has_file(&self, location: &str) -> Result<bool> {
        let (objects, name) = self.open(location)?;
        match objects.get(&name, 0) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) if cause.kind() != io::ErrorKind::FileTooLarge => Err(failed("read", location, cause)),
            _ => Ok(true),
        }
    }

    fn find(&self, location: &str) -> Result<(&Root, String)> {
        let found = Address::parse(location)
            .and_then(|address| self.roots.iter().find_map(|root| Some((&**root, root.name_of(&address)?))));
        found.ok_or_else(|| {
            Error::invalid(format!(
                "{} is outside the warehouse; use an absolute location under {}, or add its place with --warehouse",
                Quoted(location),
                self.location()
            ))
        })
    }

    /// Whether a location is on this machine and inside one of its folders, and holds none of those.
    pub(crate) fn has_folder(&self, location: &str) -> bool {
        let Some(path) = Address::parse(location).and_then(|address| resolved(&address.path())) else {
            return false;
        };
        let holds = |root: &Arc<Root>| {
            !root.address.is_s3 && resolved(&root.address.path()).is_none_or(|root| root.starts_with(&path))
        };
        self.find(location).is_ok_and(|(root, _)| !root.address.is_s3) && !self.roots.iter().any(holds)
    }

    pub(crate) fn check_inside(&self, location: &str) -> Result<()> {
        self.find(location).map(drop)
    }

    fn open(&self, location: &str) -> Result<(Arc<dyn FileStore>, String)> {
        let (root, name) = self.find(location)?;
        if !root.address.is_s3 {
            return Ok((Arc::new(Folder { path: root.address.path(), is_private: false }), name));
        }
        #[cfg(feature = "s3")]
        {
            let url = format!("s3://{}", root.address.parts.join("/"));
            let bucket = root
                .bucket
                .get_or_init(|| crate::services::s3::S3::new(&url, self.s3_settings.clone()).map(Arc::new));
            Ok((bucket.clone()?, name))
        }
        #[cfg(not(feature = "s3"))]
        Err(Error::invalid("a warehouse in S3 needs the feature s3"))
    }

    pub(super) fn read(&self, location: &str) -> Result<Vec<u8>> {
        if let Some(bytes) = self.unwritten.as_ref().and_then(|files| files.lock().get(location).cloned()) {
            return Ok(bytes);
        }
        let (objects, name) = self.open(location)?;
        objects.get(&name, MAX_FILE_BYTES).map_err(|cause| match cause.kind() {
            // The table points at nothing, and asking again will not help.
            io::ErrorKind::NotFound => {
                failed("read", location, cause).with_kind(crate::base::error::ErrorKind::InvalidInput)
            }
            _ => failed("read", location, cause),
        })
    }

    /// Durable on return.
    pub(super) fn write(&self, location: &str, bytes: Vec<u8>) -> Result<()> {
        match &self.unwritten {
            Some(files) => {
                self.check_inside(location).map(|()| _ = files.lock().insert(location.to_owned(), bytes))
            }
            None => {
                let (objects, name) = self.open(location)?;
                objects.create(&name, bytes).map_err(|cause| failed("write", location, cause))
            }
        }
    }

    /// Deletes a file that nothing needs any more, so a failure is only logged.
    #[cfg(feature = "server")]
    pub(crate) fn discard(&self, location: &str) {
        let delete = |(objects, name): (Arc<dyn FileStore>, String)| match objects.delete(&name) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(failed("delete", location, cause)),
            _ => Ok(()),
        };
        if let Some(Err(error)) = self.unwritten.is_none().then(|| self.open(location).and_then(delete)) {
            tracing::warn!(%error, "a file stays");
        }
    }
}

#[cfg(feature = "server")]
pub(super) fn is_under(location: &str, folder: &str) -> bool {
    Address::parse(folder).is_some_and(|folder| folder.path_of(location).is_some())
}

fn failed(action: &str, location: &str, cause: io::Error) -> Error {
    Error::io(format_args!("{action} {}", Quoted(location)), cause)
}

impl fmt::Debug for Warehouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Warehouse")
            .field("roots", &Vec::from_iter(self.roots.iter().map(|root| &root.location)))
            .field("s3_settings", &Vec::from_iter(self.s3_settings.iter().map(|(name, _)| name)))
            .finish_non_exhaustive()
    }
}
