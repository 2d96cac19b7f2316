//! Reading one location: the walk, the choice of tables, and what has gone.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::atomic::Ordering;

use super::cache::{self, Cache};
use super::data::address_of;
use super::exclusions::Exclusions;
use super::found::{Finder, FoundTable};
use super::grouping::{Grouping, Root, levels_of};
use super::removals::{self, Removal};
use super::source::{Entries, Source, joined};
use super::table_formats::Metadata;
use super::walk::{Folder, Summary, Tally, Walker};
use super::{Crawl, Data, OnMissing, Target};
use crate::base::error::{Error, IfPresent, Quoted, Result};
use crate::base::location::Address;
use crate::catalog::View;
use crate::model::name::stored_name;
use crate::model::{Table, Text, VersionId};
use crate::services::access::guard::Guard;

/// How many folders above a location are checked for a table that it is a part of.
const ANCESTORS: usize = 6;

pub(super) struct Scan {
    pub(super) target: Target,
    /// Of the folder that paths are in.
    pub(super) url: String,
    /// Empty, unless the location is a file.
    pub(super) root_path: String,
    pub(super) tables: Vec<FoundTable>,
    pub(super) removals: Vec<Removal>,
    /// The version that each table of the database had when the listing began.
    pub(super) versions: HashMap<Text, Option<VersionId>>,
    pub(super) notes: Vec<String>,
    pub(super) cache: cache::Update,
}

/// Refuses the data files of an Iceberg, Delta or Hudi table, among which are those of rows that were deleted.
fn check_is_in_no_table(data: &Data, address: &Address) -> Result<()> {
    let shortest = address.parts.len().saturating_sub(ANCESTORS).max(1);
    for len in (shortest..address.parts.len()).rev() {
        let outer = Address { parts: address.parts[..len].to_vec(), ..*address };
        let may_have =
            |name: &str| name != "metadata" || ["data", "metadata"].contains(&address.parts[len].as_str());
        // What may not be listed is taken to be no table.
        match data.open(&outer).ok().map(|source| Metadata::find(&source, "", may_have)) {
            Some(Ok(Some(metadata))) => {
                let (inner, outer) = (address.url(), outer.url());
                return Err(Error::invalid(format!(
                    "{inner:?} is a part of the {} table {outer:?}; crawl that",
                    metadata.format
                )));
            }
            Some(Ok(None)) => {}
            _ => break,
        }
    }
    Ok(())
}

fn grouping(crawl: &Crawl, target: &Target, view: &View, address: &Address) -> Result<Grouping> {
    let tables = view.tables(&target.database).if_present()?.into_iter().flatten();
    let place = |table: Table| Some((address.path_of(table.location()?)?, levels_of(table.keys())));
    let known = tables.filter_map(|table| table.map(place).transpose());
    let table_depth = match crawl.table_level.map(|level| level.checked_sub(address.parts.len())) {
        _ if target.table.is_some() => Some(0),
        Some(None) => {
            return Err(Error::invalid(format!(
                "the table level is above {:?}; the bucket is level 1",
                address.url()
            )));
        }
        depth => depth.flatten(),
    };
    Ok(Grouping { known: known.collect::<Result<_>>()?, table_depth, combines: crawl.combines_schemas })
}

/// Names the folders whose `key=value` folders have become tables.
fn split_folders(tables: &[FoundTable], url: &str) -> impl Iterator<Item = String> {
    let of_values = tables.iter().filter(|table| table.name.contains('=') && !table.path.is_empty());
    let folders =
        BTreeSet::from_iter(of_values.map(|table| table.path.rsplit_once('/').unwrap_or_default().0));
    folders.into_iter().map(move |folder| {
        format!(
            "the folders in {:?} differ in their formats, columns or levels, so each is a table; --table makes one of them all",
            joined(url, folder)
        )
    })
}

fn unreadable_files(root: &Folder, url: &str) -> Vec<String> {
    let notes = root.all().flat_map(|folder| {
        let note = |(name, reason): &(String, String)| {
            format!("{:?} is passed over: {reason}", joined(url, &joined(&folder.path, name)))
        };
        folder.summary.unreadable.iter().map(note)
    });
    notes.collect()
}

/// Opens a location. For a file, that is its folder with only that file in it.
fn open(data: &Data, address: &mut Address) -> Result<(Source, Option<Entries>)> {
    let source = data.open(address)?;
    let file = match source.file("") {
        // A prefix may be open to a role that is not told whether it is a key too.
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && source.is_remote() => None,
        file => file.map_err(|cause| Error::io(format_args!("read {}", Quoted(&address.url())), cause))?,
    };
    let Some(mut file) = file.filter(|file| file.size > 0) else { return Ok((source, None)) };
    file.name = address.parts.pop().unwrap_or_default();
    Ok((data.open(address)?, Some(Entries { files: vec![file], ..Entries::default() })))
}

impl Scan {
    pub(super) fn run(
        crawl: &Crawl,
        target: &Target,
        (view, guard): (&View, Option<&Guard>),
        tally: &Tally,
    ) -> Result<Self> {
        let table = target.table.as_deref().map(|name| stored_name("table", name)).transpose()?;
        let target = Target { database: stored_name("database", &target.database)?, table, ..target.clone() };
        let (whole, exclusions) = (address_of(&target.location)?, Exclusions::new(&target.exclusions)?);
        guard.map(|guard| guard.permit_location(&whole.url())).transpose()?;
        let mut address = whole.clone();
        let (mut source, only_file) = open(&crawl.data, &mut address)?;
        // A policy names a file by its place, which a link would disguise.
        guard
            .map(|_| {
                crawl.data.open(&whole)?.refuse_links(&whole).and_then(|()| source.refuse_links(&address))
            })
            .transpose()?;
        check_is_in_no_table(&crawl.data, &whole)?;
        let (url, threads) = (address.url(), source.threads()?);
        let settings = format!(
            "{} {:?} {:?} {:?}",
            whole.url(),
            target.sample_size,
            crawl.classifiers,
            (&crawl.name, &target.exclusions, target.only)
        );
        let cache = Cache::new(view, &settings)?;
        let may_read = |url: &str| guard.map_or(Ok(()), |guard| guard.permit_reading(url));
        let walker = Walker {
            crawl,
            target: &target,
            source: &source,
            url: &url,
            exclusions,
            cache: &cache,
            tally,
            may_read: guard.is_some().then_some(&may_read),
            layouts: Default::default(),
            is_partial: Default::default(),
        };
        let root_path = only_file
            .iter()
            .flat_map(|entries| &entries.files)
            .map(|file| file.name.as_str())
            .collect::<String>();
        let root = threads.install(|| match only_file {
            Some(mut entries) => {
                walker.select("", &mut entries);
                let summary = match entries.refused {
                    none if none.is_empty() => walker.summarise("", &entries.files, true)?,
                    unreadable => Summary { unreadable, ..Summary::default() },
                };
                Ok(Folder { summary, ..Folder::default() })
            }
            None => walker.walk(String::new(), 0, target.only.is_none()),
        });
        let root = root.map_err(|error| match error.downcast_ref::<io::Error>() {
            Some(cause) if cause.kind() == io::ErrorKind::NotFound && !source.is_remote() => {
                error.with_kind(crate::base::error::ErrorKind::InvalidInput)
            }
            _ => error,
        })?;
        let is_complete = !walker.is_partial.load(Ordering::Relaxed);

        let roots = match &root.summary.groups[..] {
            [file] if !root_path.is_empty() => vec![Root::File(&root, file)],
            _ => grouping(crawl, &target, view, &address)?.roots(&root),
        };
        let (mut notes, mut tables) = (Vec::new(), Vec::new());
        for root in roots {
            tables.extend(Finder { url: &url, notes: &mut notes }.tables(root)?);
        }
        notes.extend(split_folders(&tables, &url));
        notes.extend(unreadable_files(&root, &url));
        let mut removals = Vec::new();
        if crawl.on_missing != OnMissing::Keep && !is_complete {
            notes.insert(0, "nothing is removed, since a folder could not be listed".to_owned());
            tables.iter_mut().for_each(|table| table.is_complete = false);
        } else if crawl.on_missing == OnMissing::Delete
            && root.folders.is_empty()
            && root.summary.digest == 0
            && tables.is_empty()
            && !source.is_remote()
        {
            notes.insert(
                0,
                "nothing is removed, since the folder is empty, as that of a disk is before it is mounted"
                    .to_owned(),
            );
        } else if crawl.on_missing != OnMissing::Keep && root_path.is_empty() {
            removals = threads
                .install(|| removals::find(view, (&target, &crawl.name), (&address, &source), &tables))?;
        }
        let cache = cache.update(&root, is_complete);
        let versions = view.tables(&target.database).if_present()?.into_iter().flatten();
        let versions =
            versions.map(|table| table.map(|table| (table.name, table.version_id))).collect::<Result<_>>()?;
        Ok(Self { target, url, root_path, tables, removals, versions, notes, cache })
    }
}
