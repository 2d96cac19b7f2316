//! Listing and reading a folder or an S3 prefix.

use std::fs;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Quoted, Result};
#[cfg(feature = "s3")]
use crate::services::s3::S3;

/// Requests that are under way at once. A crawl of S3 spends its time waiting for them.
const S3_THREADS: usize = 32;

#[derive(Clone)]
pub(super) struct FileEntry {
    pub(super) name: String,
    pub(super) size: u64,
    /// In nanoseconds since 1970.
    pub(super) modified: i128,
    /// A hash of whatever else changes when the file is rewritten.
    pub(super) version: u64,
}

/// What is directly in a folder, by name.
#[derive(Default)]
pub(super) struct Entries {
    pub(super) files: Vec<FileEntry>,
    pub(super) folders: Vec<String>,
    /// What is there and cannot be read, with the reason.
    pub(super) refused: Vec<(String, String)>,
}

/// Whether Hive passes over a file or a folder. A partition key may start with an underscore.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("_$folder$")
}

impl FileEntry {
    pub(super) fn is_data(&self) -> bool {
        self.size > 0 && !is_hidden(&self.name) && !self.name.starts_with('_')
    }
}

pub(super) struct Disk {
    pub(super) root: PathBuf,
    pub(super) allowed: Vec<PathBuf>,
    /// The folder that stands for a bucket, if it is in one.
    pub(super) mapped_to: Option<PathBuf>,
    /// Whether the way to `root` has a link in it, below the place that was allowed.
    pub(super) is_linked: bool,
    pub(super) follows_links: bool,
}

impl Disk {
    pub(super) fn allows(&self, path: &Path) -> bool {
        self.allowed.iter().any(|folder| path.starts_with(folder))
    }

    fn path(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.root.clone() } else { self.root.join(name) }
    }

    /// What a link in `folder` leads to. Links to folders are followed one deep, and never into or above the crawl, so it ends.
    fn follow(&self, folder: &Path, link: &Path) -> io::Result<fs::Metadata> {
        if !self.follows_links {
            return Err(io::Error::other("it is a link, and under access control none is followed"));
        }
        let target = link.canonicalize().ok().filter(|target| self.allows(target));
        let target = target.ok_or_else(|| io::Error::other("it is a link to nothing that may be read"))?;
        let found = target.metadata()?;
        let repeats = target.starts_with(&self.root) || self.root.starts_with(&target);
        if found.is_dir() && (repeats || folder.canonicalize()? != folder) {
            return Err(io::Error::other(
                "it is a link to a folder of this crawl, or is behind another link",
            ));
        }
        Ok(found)
    }

    fn list(&self, name: &str) -> io::Result<Entries> {
        let (folder, mut entries) = (self.path(name), Entries::default());
        let listed = match fs::read_dir(&folder) {
            // In a bucket, a prefix that nothing has is empty.
            Err(cause)
                if cause.kind() == io::ErrorKind::NotFound
                    && self.mapped_to.as_deref().is_some_and(Path::is_dir) =>
            {
                return Ok(entries);
            }
            listed => listed?,
        };
        for entry in listed {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, entry.file_name().into_string());
            let name = match name {
                Ok(name) if kind.is_dir() => {
                    entries.folders.push(name);
                    continue;
                }
                Ok(name) => name,
                Err(name) => {
                    entries.refused.push((name.to_string_lossy().into(), "its name is not UTF-8".to_owned()));
                    continue;
                }
            };
            match if kind.is_symlink() { self.follow(&folder, &entry.path()) } else { entry.metadata() } {
                Ok(found) if found.is_dir() => entries.folders.push(name),
                Ok(found) if found.is_file() => entries.files.push(file_entry(name, &found)),
                // Opening a pipe would wait for ever.
                Ok(_) => entries.refused.push((name, "it is not a file".to_owned())),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => entries.refused.push((name, cause.to_string())),
            }
        }
        Ok(entries)
    }
}

fn file_entry(name: String, found: &fs::Metadata) -> FileEntry {
    let since_1970 = found.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    // A copy may keep a file's time, but not that of its last change.
    #[cfg(unix)]
    let version = {
        use std::os::unix::fs::MetadataExt;
        (found.ctime().wrapping_mul(1_000_000_000).wrapping_add(found.ctime_nsec())).cast_unsigned()
    };
    #[cfg(not(unix))]
    let version = 0;
    let modified = since_1970.unwrap_or_default().as_nanos().cast_signed();
    FileEntry { name, size: found.len(), modified, version }
}

#[cfg(feature = "s3")]
fn object_entry(object: &object_store::ObjectMeta) -> FileEntry {
    FileEntry {
        name: object.location.filename().unwrap_or_default().to_owned(),
        size: object.size,
        modified: i128::from(object.last_modified.timestamp_micros()) * 1000,
        version: xxhash_rust::xxh3::xxh3_64(object.e_tag.as_deref().unwrap_or_default().as_bytes()),
    }
}

/// One folder or prefix. Names in it are relative paths with slashes.
pub(super) enum Source {
    Disk(Disk),
    #[cfg(feature = "s3")]
    S3(std::sync::Arc<S3>),
}

pub(super) fn joined(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", only) | (only, "") => only.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}

impl Source {
    pub(super) fn refuse_links(&mut self, address: &crate::base::location::Address) -> Result<()> {
        match self {
            Self::Disk(disk) if disk.is_linked => {
                let message = format!(
                    "{:?} is behind a link, and under access control none is followed",
                    address.url()
                );
                return Err(Error::new(crate::base::error::ErrorKind::AccessDenied, message));
            }
            Self::Disk(disk) => disk.follows_links = false,
            #[cfg(feature = "s3")]
            Self::S3(_) => {}
        }
        Ok(())
    }

    pub(super) fn is_remote(&self) -> bool {
        !matches!(self, Self::Disk(_))
    }

    /// Threads for listing and reading it side by side.
    pub(super) fn threads(&self) -> Result<rayon::ThreadPool> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(if self.is_remote() { S3_THREADS } else { 0 });
        pool.thread_name(|_| "gluestore-crawl".to_owned())
            .stack_size(32 << 20)
            .build()
            .map_err(|cause| Error::io("start threads", io::Error::other(cause)))
    }

    /// Whether a failure is that of one file or folder, so that the rest can go on. Otherwise the service is down.
    pub(super) fn is_isolated(&self, cause: &io::Error) -> bool {
        use io::ErrorKind::{InvalidData, NotFound, PermissionDenied};
        !self.is_remote() || matches!(cause.kind(), NotFound | PermissionDenied | InvalidData)
    }

    pub(super) fn list(&self, folder: &str) -> io::Result<Entries> {
        let mut entries = match self {
            Self::Disk(disk) => disk.list(folder)?,
            #[cfg(feature = "s3")]
            Self::S3(bucket) => {
                let mut entries = Entries::default();
                bucket.list_folder(folder, |page| {
                    // Some programs mark a folder with an empty object of its name.
                    entries
                        .files
                        .extend(page.objects.iter().filter(|object| object.size > 0).map(object_entry));
                    let names = page.common_prefixes.iter().filter_map(|prefix| prefix.filename());
                    entries.folders.extend(names.map(str::to_owned));
                })?;
                entries
            }
        };
        entries.files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        entries.folders.sort_unstable();
        entries.folders.dedup();
        entries.refused.sort_unstable();
        Ok(entries)
    }

    /// The file with this path, if it is one.
    pub(super) fn file(&self, path: &str) -> io::Result<Option<FileEntry>> {
        let name = path.rsplit('/').next().unwrap_or_default().to_owned();
        let found = match self {
            Self::Disk(disk) => {
                disk.path(path).metadata().map(|found| found.is_file().then(|| file_entry(name, &found)))
            }
            #[cfg(feature = "s3")]
            Self::S3(bucket) => bucket.head(path).map(|object| object.as_ref().map(object_entry)),
        };
        found.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(cause) })
    }

    /// Whether it is certain that a path is no file with data, and has none below it.
    pub(super) fn is_empty(&self, path: &str) -> bool {
        let mut folders = vec![path.to_owned()];
        while let Some(folder) = folders.pop() {
            let entries = match self.list(&folder) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !self.is_remote() => continue,
                Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => break,
                Err(_) => return false,
                Ok(entries) => entries,
            };
            let has_metadata =
                entries.folders.iter().any(|name| super::table_formats::LOGS.contains(&name.as_str()));
            if has_metadata || !entries.refused.is_empty() || entries.files.iter().any(FileEntry::is_data) {
                return false;
            }
            folders.extend(
                entries.folders.iter().filter(|name| !is_hidden(name)).map(|name| joined(&folder, name)),
            );
        }
        self.file(path).is_ok_and(|file| file.is_none_or(|file| file.size == 0))
    }

    pub(super) fn open<'s>(&'s self, path: &'s str, size: u64) -> io::Result<File<'s>> {
        let handle = match self {
            Self::Disk(disk) => Handle::Disk(fs::File::open(disk.path(path))?),
            #[cfg(feature = "s3")]
            Self::S3(bucket) => Handle::S3(bucket.clone()),
        };
        Ok(File { handle, path, size })
    }

    /// A whole file of metadata.
    pub(super) fn read(&self, folder: &str, file: &FileEntry, most: u64) -> Result<Vec<u8>> {
        if file.size > most {
            return Err(Error::invalid(format!("{} is larger than {} MiB", Quoted(&file.name), most >> 20)));
        }
        self.open(&joined(folder, &file.name), file.size).map_err(read_failed)?.read(0, file.size)
    }
}

enum Handle {
    Disk(fs::File),
    #[cfg(feature = "s3")]
    S3(std::sync::Arc<S3>),
}

pub(super) struct File<'s> {
    handle: Handle,
    pub(super) path: &'s str,
    pub(super) size: u64,
}

pub(super) fn read_failed(cause: io::Error) -> Error {
    Error::io("read it", cause)
}

impl File<'_> {
    /// As many of these bytes as the file has.
    pub(super) fn read(&self, start: u64, len: u64) -> Result<Vec<u8>> {
        let end = start.saturating_add(len).min(self.size);
        let read = match &self.handle {
            _ if start >= end => Ok(Vec::new()),
            Handle::Disk(file) => {
                let (mut file, mut bytes) = (file, vec![0; (end - start) as usize]);
                file.seek(io::SeekFrom::Start(start))
                    .and_then(|_| file.read_exact(&mut bytes))
                    .map(|()| bytes)
            }
            #[cfg(feature = "s3")]
            Handle::S3(bucket) => bucket.get_range(self.path, start..end),
        };
        read.map_err(read_failed)
    }

    pub(super) fn tail(&self, len: u64) -> Result<Vec<u8>> {
        self.read(self.size.saturating_sub(len), len)
    }
}
