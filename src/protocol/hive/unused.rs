//! Finding out which folders no table uses, in any catalog or on any branch.
//!
//! That reads the locations of all tables and partitions, so it is done with no transaction open. Before a folder is touched, a
//! transaction reads again the tables that have changed since. It has the write lock, so no other can begin to use the folder.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, IfPresent, Result};
use crate::catalog::{Catalog, Fingerprint, Transaction, View, unless_deleted};
use crate::model::partition_name::unescaped;
use crate::model::{Parameters, StorageDescriptor, Table, Text};
use crate::services::access::guard::{LOCATION_PROPERTIES, locations_in};

/// No file system has a longer one.
const MAX_PATH_BYTES: usize = 4096;
const MAX_REMEMBERED: usize = 10_000;
const SYNC_TIMEOUT: Duration = Duration::from_secs(5);

/// Canonical paths.
pub(super) type Folders = BTreeSet<PathBuf>;

/// The table whose folders are in question, which may use them.
#[derive(Clone)]
pub(super) struct Owner {
    pub(super) database: Text,
    pub(super) table: Text,
    /// The values of its partitions that may, or `None` for all.
    pub(super) partitions: Option<BTreeSet<Vec<Text>>>,
}

pub(super) struct Unused {
    pub(super) folders: Folders,
    catalog: Catalog,
    owner: Option<Owner>,
    /// Every commit up to this one has been taken into account.
    commit: u64,
    /// Branches share most of their tables.
    seen: HashSet<[Fingerprint; 2]>,
    resolved: HashMap<PathBuf, PathBuf>,
}

/// The path that an engine may take a location for, however it is spelled. There is none for S3 and the like.
pub(super) fn path_in(location: &str) -> Option<PathBuf> {
    let path = match location.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:")) {
        Some((_, rest)) => {
            rest.strip_prefix("//").map_or(Some(rest), |host| Some(&host[host.find('/')?..]))?
        }
        None => location,
    };
    let parts =
        (path.starts_with('/') && path.len() <= MAX_PATH_BYTES).then(|| Path::new(path).components())?;
    Some(parts.fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            _ = path.pop()
        } else {
            path.push(part)
        }
        path
    }))
}

fn all_locations(descriptor: &StorageDescriptor) -> impl Iterator<Item = &str> {
    let skewed =
        descriptor.format.skewed_info.iter().flat_map(|skew| &skew.skewed_column_value_location_maps);
    locations_in(descriptor).chain(skewed.flat_map(Parameters::iter).map(|(_, location)| location))
}

impl Unused {
    pub(super) fn among(folders: Folders, catalog: &Catalog, owner: Option<Owner>) -> Result<Self> {
        let (commit, (seen, resolved)) = (*catalog.store().history()?.end(), Default::default());
        let mut unused = Self { folders, catalog: catalog.clone(), owner, commit, seen, resolved };
        for branch in if unused.folders.is_empty() { Vec::new() } else { catalog.store().on_each_branch()? } {
            let mut read = |view: View| {
                view.databases().try_for_each(|database| unused.read(&view, &database?.name, None))
            };
            unless_deleted(
                branch.siblings().and_then(|all| all.iter().try_for_each(|catalog| read(catalog.view()?))),
            )?;
        }
        Ok(unused)
    }

    /// Takes into account all that has been committed before this transaction.
    pub(super) fn confirm(&mut self, tx: &Transaction) -> Result<()> {
        let (store, latest, began) = (self.catalog.store().clone(), tx.commit() - 1, Instant::now());
        // Views show the commits before it only once those are synced.
        while *store.history()?.end() < latest {
            if began.elapsed() > SYNC_TIMEOUT {
                return Err(Error::new(
                    ErrorKind::Busy,
                    "earlier commits have not become durable; try again",
                ));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        for number in std::mem::replace(&mut self.commit, latest) + 1..=latest {
            let commit = store.commit_info(number)?;
            let catalog = store.catalog_for(&commit.account, &commit.region)?.on_branch(&commit.branch);
            let Some(view) = unless_deleted(catalog.and_then(|catalog| catalog.view()))? else { continue };
            for event in commit.events.iter().filter(|event| !event.database_name.is_empty()) {
                self.read(&view, &event.database_name, event.table_name.as_deref()).if_present()?;
            }
        }
        Ok(())
    }

    /// Takes out the folders that hold `path`.
    fn spare_ancestors(&mut self, path: &Path) {
        path.ancestors().for_each(|folder| _ = self.folders.remove(folder));
    }

    /// Where a path leads. A folder that holds a link on the way is in use too.
    fn resolve(&mut self, path: &Path) -> PathBuf {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return path.to_owned() };
        let known = self.resolved.get(parent).cloned();
        let own = known.unwrap_or_else(|| {
            let resolved = self.resolve(parent);
            if self.resolved.len() == MAX_REMEMBERED {
                self.resolved.clear();
            }
            self.resolved.entry(parent.to_owned()).or_insert(resolved).clone()
        });
        let own = own.join(name);
        if !own.is_symlink() {
            return own;
        }
        self.spare_ancestors(&own);
        own.canonicalize().unwrap_or(own)
    }

    /// Takes out the folders that hold a location and, if all under it is in use, those inside it.
    fn spare(&mut self, location: &str, uses_all: bool) {
        let decoded = location.contains('%').then(|| unescaped(location));
        for path in [location].into_iter().chain(decoded.as_deref()).filter_map(path_in) {
            let path = self.resolve(&path);
            self.spare_ancestors(&path);
            let after = self.folders.range::<Path, _>((Bound::Excluded(&*path), Bound::Unbounded));
            for folder in
                Vec::from_iter(after.take_while(|folder| uses_all && folder.starts_with(&path)).cloned())
            {
                self.folders.remove(&folder);
            }
        }
    }

    /// Reads a table or, with none named, all of a database.
    fn read(&mut self, view: &View, database: &str, table: Option<&str>) -> Result<()> {
        if let Some(name) = table {
            return self.read_table(view, database, &view.table(database, name)?);
        }
        view.database(database)?.location_uri.iter().for_each(|location| self.spare(location, false));
        view.tables(database)?.try_for_each(|table| self.read_table(view, database, &table?))
    }

    fn read_table(&mut self, view: &View, database: &str, table: &Table) -> Result<()> {
        let address = |catalog: &Catalog| (catalog.branch_id(), catalog.arn(""));
        let is_owner = |owner: &Owner| {
            (&*owner.database, &owner.table) == (database, &table.name)
                && address(view.catalog()) == address(&self.catalog)
        };
        let owner = self.owner.clone().filter(is_owner);
        let content = [
            view.table_fingerprint(database, &table.name)?,
            view.partitions_fingerprint(database, &table.name)?,
        ];
        let own = owner.as_ref().map(|owner| owner.partitions.as_ref());
        if self.folders.is_empty() || own == Some(None) || (owner.is_none() && !self.seen.insert(content)) {
            return Ok(());
        }
        // All in another table's folder is that table's, whether or not a partition says so.
        let properties = LOCATION_PROPERTIES.iter().filter_map(|name| table.parameter(name));
        table
            .storage_descriptor
            .iter()
            .flat_map(all_locations)
            .chain(properties)
            .for_each(|location| self.spare(location, owner.is_none()));
        for partition in view.partitions(database, &table.name) {
            let partition = partition?;
            let descriptor = partition
                .storage_descriptor
                .iter()
                .filter(|_| own.flatten().is_none_or(|own| !own.contains(&partition.values)));
            for descriptor in descriptor {
                // Spark copies the table's path to each partition, which does not use all under it.
                let is_copy = |location: &str| {
                    Some(location) != descriptor.location.as_deref()
                        && Some(location) == descriptor.serde_path()
                };
                all_locations(descriptor).for_each(|location| self.spare(location, !is_copy(location)));
            }
        }
        Ok(())
    }
}
