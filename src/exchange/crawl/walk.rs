//! Listing a tree of folders side by side, and reading the files of those that have changed.
//!
//! Only a summary of each folder is kept, so memory grows with the folders and not with the files.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::{HashMap, HashMapExt, HashSet};
use parking_lot::Mutex;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::cache::Cache;
use super::exclusions::Exclusions;
use super::formats::{self, Contents};
use super::layout::Layout;
use super::source::{Entries, FileEntry, Source, is_hidden, joined, read_failed};
use super::table_formats::Metadata;
use super::{Crawl, Progress, Target};
use crate::base::error::{Error, Quoted, Result};
use crate::base::interrupt::Interrupt;
use crate::model::{Table, TableFormat};

const MAX_DEPTH: usize = 128;
/// A folder with more files than this never has a table for each.
pub(super) const MAX_FILE_TABLES: usize = 100;
/// A folder names this many of its unreadable files, and counts the rest.
const MAX_NAMED: usize = 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) files: u64,
    pub(super) bytes: u64,
    pub(super) records: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        let [own, other] = [*self, other].map(<[u64; 3]>::from);
        *self = std::array::from_fn(|at| own[at].saturating_add(other[at])).into();
    }
}

impl From<[u64; 3]> for Counts {
    fn from([files, bytes, records]: [u64; 3]) -> Self {
        Self { files, bytes, records }
    }
}

impl From<Counts> for [u64; 3] {
    fn from(counts: Counts) -> Self {
        [counts.files, counts.bytes, counts.records]
    }
}

/// Files of one folder with the same layout.
pub(super) struct Files {
    pub(super) layout: Arc<Layout>,
    /// That of the first.
    pub(super) name: String,
    pub(super) counts: Counts,
}

#[derive(Default)]
pub(super) struct Summary {
    /// Of the listing that it was made from. It is 0 if the summary is not to be kept.
    pub(super) digest: u128,
    pub(super) groups: Vec<Files>,
    /// Each file's name, and the reason.
    pub(super) unreadable: Vec<(String, String)>,
    /// What the metadata of an Iceberg, Delta or Hudi table says.
    pub(super) table: Option<Box<Table>>,
    pub(super) is_new: bool,
}

#[derive(Default)]
pub(super) struct Folder {
    /// Below the crawl's location, whose own is empty.
    pub(super) path: String,
    pub(super) summary: Summary,
    /// Set if it has the metadata of a table format.
    pub(super) format: Option<TableFormat>,
    pub(super) folders: Vec<Folder>,
    /// Whether an exclusion has kept a file or a folder in it from being read.
    pub(super) has_excluded: bool,
    /// The same for the size of a sample.
    pub(super) has_unsampled: bool,
}

impl Folder {
    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Itself and all below it, in order. Those that `enters` refuses are left out with all that is in them.
    pub(super) fn all_where(&self, enters: impl Fn(&Self) -> bool) -> impl Iterator<Item = &Self> {
        let mut next = vec![self];
        std::iter::from_fn(move || {
            next.pop()
                .inspect(|folder| next.extend(folder.folders.iter().rev().filter(|inner| enters(inner))))
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Self> {
        self.all_where(|_| true)
    }
}

pub(super) struct Tally {
    interrupt: Option<Interrupt>,
    listed: AtomicU64,
    read: AtomicU64,
}

impl Tally {
    pub(super) fn new(interrupt: Option<&Interrupt>) -> Self {
        Self { interrupt: interrupt.cloned(), listed: AtomicU64::new(0), read: AtomicU64::new(0) }
    }

    pub(super) fn progress(&self) -> Progress {
        Progress {
            files_listed: self.listed.load(Ordering::Relaxed),
            files_read: self.read.load(Ordering::Relaxed),
        }
    }
}

type MayRead<'w> = &'w (dyn Fn(&str) -> Result<()> + Sync);

pub(super) struct Walker<'w> {
    pub(super) crawl: &'w Crawl,
    pub(super) target: &'w Target,
    pub(super) source: &'w Source,
    pub(super) url: &'w str,
    pub(super) exclusions: Exclusions,
    pub(super) cache: &'w Cache,
    pub(super) tally: &'w Tally,
    /// Whether the crawl's role may read the file at a URL.
    pub(super) may_read: Option<MayRead<'w>>,
    pub(super) layouts: Mutex<HashSet<Arc<Layout>>>,
    /// Whether a folder could not be listed.
    pub(super) is_partial: AtomicBool,
}

/// Why a file cannot be read, and whether that lies in its contents and so stays as long as they do.
type Unreadable = (String, bool);

fn digest(files: &[FileEntry], has_folders: bool) -> u128 {
    let mut bytes = vec![u8::from(has_folders)];
    for file in files {
        bytes.extend_from_slice(file.name.as_bytes());
        bytes.push(0);
        bytes.extend([file.size, file.version, file.modified as u64].into_iter().flat_map(u64::to_le_bytes));
    }
    xxh3_128(&bytes)
}

impl Walker<'_> {
    fn count(&self, counter: &AtomicU64, files: usize) -> Result<()> {
        self.tally.interrupt.iter().try_for_each(Interrupt::check)?;
        counter.fetch_add(files as u64, Ordering::Relaxed);
        self.crawl.on_progress.as_ref().map_or(Ok(()), |report| report(self.tally.progress()))
    }

    /// Why one file or table cannot be read, or else the error that ends the crawl.
    fn reason(&self, path: &str, error: Error) -> Result<Unreadable> {
        match error.downcast_ref::<io::Error>() {
            Some(cause) if !self.source.is_isolated(cause) => {
                Err(error.within(Quoted(&joined(self.url, path))))
            }
            cause => Ok((error.to_string(), cause.is_none())),
        }
    }

    fn read_file(&self, folder: &str, file: &FileEntry) -> Result<Result<Option<Contents>, Unreadable>> {
        let path = joined(folder, &file.name);
        let opened = self.source.open(&path, file.size).map_err(read_failed);
        let read = opened.and_then(|file| formats::read(&file, &self.crawl.classifiers));
        self.count(&self.tally.read, 1)?;
        match read {
            Ok(contents) => {
                Ok(Ok(contents.map(|contents| Contents { layout: self.shared(contents.layout), ..contents })))
            }
            Err(error) => self.reason(&path, error).map(Err),
        }
    }

    /// The one copy of a layout, so that equal ones can be told by their address.
    fn shared(&self, layout: Arc<Layout>) -> Arc<Layout> {
        thread_local!(static LAST: std::cell::RefCell<Option<[Arc<Layout>; 2]>> = const { std::cell::RefCell::new(None) });
        LAST.with_borrow_mut(|last| match last {
            Some([own, shared]) if Arc::ptr_eq(own, &layout) => Arc::clone(shared),
            _ => {
                let mut layouts = self.layouts.lock();
                layouts.insert(Arc::clone(&layout));
                let shared = layouts.get(&layout).map_or_else(|| Arc::clone(&layout), Arc::clone);
                Arc::clone(&last.insert([layout, shared])[1])
            }
        })
    }

    fn read_files(&self, folder: &str, files: &[FileEntry], has_folders: bool) -> Result<Summary> {
        let (sampled, unread) =
            files.split_at(files.len().min(self.target.sample_size.unwrap_or(usize::MAX)));
        let tasks = sampled.par_iter().with_min_len(if self.source.is_remote() { 1 } else { 16 });
        let read = tasks.map(|file| self.read_file(folder, file)).collect::<Result<Vec<_>>>()?;
        let (mut summary, mut is_lasting) =
            (Summary { digest: digest(files, has_folders), ..Summary::default() }, true);
        for (file, read) in sampled.iter().zip(read) {
            match read {
                Ok(contents) => summary.groups.extend(contents.map(|Contents { layout, records }| Files {
                    layout,
                    name: file.name.clone(),
                    counts: [1, file.size, records].into(),
                })),
                Err((reason, is_in_contents)) => {
                    summary.unreadable.push((file.name.clone(), reason));
                    is_lasting &= is_in_contents;
                }
            }
        }
        if summary.unreadable.len() > MAX_NAMED + 1 {
            let others = summary.unreadable.drain(MAX_NAMED..).count();
            summary.unreadable.push(("*".to_owned(), format!("{others} more files here cannot be read")));
        }
        // Only files that may each become a table are kept apart.
        let are_apart = summary.groups.len() <= MAX_FILE_TABLES
            && (has_folders || super::grouping::are_mixed(folder, &summary.groups));
        if !are_apart {
            summary.groups = by_layout(summary.groups);
        }
        if let Some(first) = summary.groups.first_mut() {
            let density = first.counts.records as f64 / first.counts.bytes as f64;
            unread
                .iter()
                .for_each(|file| first.counts += [1, file.size, (file.size as f64 * density) as u64].into());
        }
        Ok(Summary { digest: if is_lasting { summary.digest } else { 0 }, is_new: true, ..summary })
    }

    pub(super) fn summarise(&self, folder: &str, files: &[FileEntry], has_folders: bool) -> Result<Summary> {
        self.count(&self.tally.listed, files.len())?;
        if files.is_empty() {
            return Ok(Summary::default());
        }
        let is_current =
            |known: &Summary| self.crawl.has_new_folders_only || known.digest == digest(files, has_folders);
        self.cache
            .summary(folder)
            .filter(is_current)
            .map_or_else(|| self.read_files(folder, files, has_folders), Ok)
    }

    fn summarise_metadata(&self, folder: &str, metadata: &Metadata) -> Result<Summary> {
        self.count(&self.tally.listed, metadata.files.len())?;
        let digest = digest(&metadata.files, false);
        let urls = metadata.files.iter().map(|file| joined(self.url, &joined(&metadata.path, &file.name)));
        let read =
            self.may_read.map_or(Ok(()), |may_read| urls.into_iter().try_for_each(|url| may_read(&url)));
        if let Some(known) =
            self.cache.summary(&metadata.path).filter(|known| read.is_ok() && known.digest == digest)
        {
            return Ok(known);
        }
        self.count(&self.tally.read, 1)?;
        Ok(match read.and_then(|()| metadata.read(self.source, &joined(self.url, folder))) {
            Ok(table) => Summary { digest, table: Some(table.into()), is_new: true, ..Summary::default() },
            Err(error) => {
                let unreadable = vec![(String::new(), self.reason(&metadata.path, error)?.0)];
                Summary { unreadable, ..Summary::default() }
            }
        })
    }

    /// A folder that cannot be listed is named, unless the crawl cannot go on without it.
    fn unlisted(&self, path: String, cause: io::Error) -> Result<Folder> {
        if path.is_empty() || !self.source.is_isolated(&cause) {
            return Err(Error::io(format_args!("list {}", Quoted(&joined(self.url, &path))), cause));
        }
        self.is_partial.store(true, Ordering::Relaxed);
        let unreadable = vec![(String::new(), format!("it cannot be listed: {cause}"))];
        Ok(Folder { path, summary: Summary { unreadable, ..Summary::default() }, ..Folder::default() })
    }

    /// Takes out of a listing what is not to be read. Returns whether an exclusion took any.
    pub(super) fn select(&self, path: &str, entries: &mut Entries) -> bool {
        let Entries { files, folders, refused } = entries;
        files.retain(FileEntry::is_data);
        folders.retain(|name| !is_hidden(name));
        let visible = files.len() + folders.len();
        files.retain(|file| !self.exclusions.has_file(path, &file.name));
        folders.retain(|name| !self.exclusions.has_folder(&joined(path, name)));
        let has_excluded = files.len() + folders.len() < visible;
        refused.retain(|(name, _)| {
            !is_hidden(name)
                && !self.exclusions.has_file(path, name)
                && !self.exclusions.has_folder(&joined(path, name))
        });
        if let Some(may_read) = self.may_read {
            files.retain(|file| {
                let verdict = may_read(&joined(self.url, &joined(path, &file.name)));
                verdict.map_err(|refusal| refused.push((file.name.clone(), refusal.to_string()))).is_ok()
            });
        }
        has_excluded
    }

    /// `reads_files` is false while only tables of one format are sought.
    pub(super) fn walk(&self, path: String, depth: usize, mut reads_files: bool) -> Result<Folder> {
        let listed = if depth > MAX_DEPTH {
            Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("it is more than {MAX_DEPTH} folders deep"),
            ))
        } else {
            self.source.list(&path)
        };
        let found = listed.and_then(|entries| {
            let metadata =
                Metadata::find(self.source, &path, |name| entries.folders.iter().any(|own| own == name))?;
            Ok((entries, metadata))
        });
        let (mut entries, metadata) = match found {
            Ok(found) => found,
            Err(cause) => return self.unlisted(path, cause),
        };
        let mut folder =
            Folder { path, format: metadata.as_ref().map(|metadata| metadata.format), ..Folder::default() };
        if let Some(metadata) = metadata {
            if self.target.only.is_some_and(|format| format != metadata.format) {
                return Ok(Folder { format: None, ..folder });
            }
            let summary = self.summarise_metadata(&folder.path, &metadata)?;
            reads_files = metadata.format == TableFormat::Hudi && summary.table.is_some();
            folder.folders.push(Folder { path: metadata.path, summary, ..Folder::default() });
            if !reads_files {
                return Ok(folder);
            }
        }
        folder.has_excluded = self.select(&folder.path, &mut entries);
        folder.has_unsampled = self.target.sample_size.is_some_and(|size| entries.files.len() > size);
        let Entries { files, mut folders, refused } = entries;
        if reads_files {
            folder.summary = self.summarise(&folder.path, &files, !folders.is_empty())?;
        } else if self.target.max_depth.is_some_and(|most| depth >= most) {
            folders.clear();
        }
        drop(files);
        if !refused.is_empty() {
            // The listing, and not the files, says these, so they are no part of what is kept.
            let summary = Summary { unreadable: refused, ..Summary::default() };
            folder.folders.push(Folder { path: folder.path.clone(), summary, ..Folder::default() });
        }
        let inner = folders
            .into_par_iter()
            .map(|name| self.walk(joined(&folder.path, &name), depth + 1, reads_files));
        let inner = inner.collect::<Result<Vec<_>>>()?;
        folder.folders.extend(inner);
        Ok(folder)
    }
}

fn by_layout(groups: Vec<Files>) -> Vec<Files> {
    let (mut merged, mut positions) = (Vec::<Files>::with_capacity(1), HashMap::new());
    for files in groups {
        match *positions.entry(Arc::as_ptr(&files.layout)).or_insert(merged.len()) {
            at if at < merged.len() => merged[at].counts += files.counts,
            _ => merged.push(files),
        }
    }
    merged
}
