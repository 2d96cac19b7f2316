//! The places that a crawl may read.

use std::fmt;
use std::path::PathBuf;

use super::source::{Disk, Source};
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::base::location::{Address, resolved};
#[cfg(feature = "s3")]
use crate::services::s3::S3;

/// The folders and S3 prefixes that may be read.
///
/// ```
/// use gluestore::crawl::Data;
///
/// let data = Data::new().allow("s3://lake/raw")?.map("s3://fixtures", "examples/data")?;
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Data {
    is_anywhere: bool,
    /// Each with the folder that holds its files, unless they are in S3.
    roots: Vec<(Address, Option<PathBuf>)>,
    s3_settings: Vec<(String, String)>,
}

pub(super) fn address_of(location: &str) -> Result<Address> {
    Address::given(location).map(|(address, _)| address).ok_or_else(|| {
        Error::invalid(format!("{} is not a folder, file:///folder or s3://bucket/prefix", Quoted(location)))
    })
}

fn existing_folder(address: &Address) -> Result<PathBuf> {
    let path = address.path();
    path.canonicalize().map_err(|cause| crate::exchange::unreadable(&path, &cause))
}

impl Data {
    /// No place yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every place that the process can read. It is for locations that the program's own user chose.
    pub fn anywhere() -> Self {
        Self { is_anywhere: true, ..Self::default() }
    }

    /// Allows a folder or `s3://bucket/prefix`, with all that is in it. A link that leads out of the allowed folders is not followed.
    pub fn allow(mut self, location: impl AsRef<str>) -> Result<Self> {
        let address = address_of(location.as_ref())?;
        let folder = (!address.is_s3).then(|| existing_folder(&address)).transpose()?;
        self.roots.push((address, folder));
        Ok(self)
    }

    /// Allows `s3://bucket/prefix`, and reads it from a folder. Tables still get their locations in S3.
    pub fn map(mut self, prefix: impl AsRef<str>, folder: impl AsRef<str>) -> Result<Self> {
        let (prefix, folder) = (address_of(prefix.as_ref())?, address_of(folder.as_ref())?);
        if !prefix.is_s3 || folder.is_s3 {
            return Err(Error::invalid("only an s3:// location can be mapped, and only to a folder"));
        }
        self.roots.push((prefix, Some(existing_folder(&folder)?)));
        Ok(self)
    }

    /// [`Data::map`] for `s3://bucket=FOLDER`, and otherwise [`Data::allow`]. An `=` in a name such as `dt=2026-08-01` maps nothing.
    pub fn allow_or_map(self, place: impl AsRef<str>) -> Result<Self> {
        let is_mapping = |(prefix, folder): &(&str, &str)| {
            prefix.strip_prefix("s3://").is_some_and(|rest| {
                !rest.contains('/')
                    || rest.ends_with('/')
                    || folder.starts_with(['/', '.'])
                    || folder.starts_with("file:")
            })
        };
        let place = place.as_ref();
        match place.match_indices('=').map(|(at, _)| (&place[..at], &place[at + 1..])).find(is_mapping) {
            Some((prefix, folder)) => self.map(prefix, folder),
            None => self.allow(place),
        }
    }

    /// Credentials, region and endpoint, named like AWS's environment variables. Other names are ignored.
    pub fn s3_settings(self, settings: impl IntoIterator<Item = (String, String)>) -> Self {
        Self {
            s3_settings: settings.into_iter().filter(|(name, _)| name.starts_with("AWS_")).collect(),
            ..self
        }
    }

    pub(super) fn open(&self, address: &Address) -> Result<Source> {
        let outside = || {
            let message = format!(
                "{} is not among the places that may be read; add it with --data",
                Quoted(&address.url())
            );
            Error::new(ErrorKind::AccessDenied, message)
        };
        let roots = self.roots.iter().filter_map(|(root, folder)| Some((address.name_under(root)?, folder)));
        let (name, folder) = match roots.min_by_key(|(name, _)| name.len()) {
            Some((name, folder)) => (name, folder.clone()),
            None if self.is_anywhere => (String::new(), (!address.is_s3).then(|| address.path())),
            None => return Err(outside()),
        };
        let Some(folder) = folder else { return self.open_s3(address) };
        let allowed = self.roots.iter().filter_map(|(_, folder)| folder.clone());
        let root: PathBuf = resolved(&folder.join(&name)).ok_or_else(outside)?.components().collect();
        let disk = Disk {
            is_linked: !name.is_empty() && root != folder.join(name),
            follows_links: true,
            root,
            allowed: if self.is_anywhere { vec!["/".into()] } else { allowed.collect() },
            mapped_to: address.is_s3.then_some(folder),
        };
        if disk.allows(&disk.root) { Ok(Source::Disk(disk)) } else { Err(outside()) }
    }

    #[cfg(feature = "s3")]
    fn open_s3(&self, address: &Address) -> Result<Source> {
        S3::new(&address.url(), self.s3_settings.clone()).map(|bucket| Source::S3(bucket.into()))
    }

    #[cfg(not(feature = "s3"))]
    fn open_s3(&self, _: &Address) -> Result<Source> {
        Err(Error::invalid("reading S3 needs the feature s3"))
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data")
            .field("is_anywhere", &self.is_anywhere)
            .field("roots", &Vec::from_iter(self.roots.iter().map(|(root, _)| root.url())))
            .finish_non_exhaustive()
    }
}
