//! The folders of managed tables, which a metastore creates, moves and deletes.
//!
//! Only a folder inside a warehouse on this machine is touched, and none that holds files of another table, in any catalog or on
//! any branch. Finding that out reads every table, so it is done with no transaction open: before a move, and after a drop.
//! A folder moves last in its transaction, and goes back if the commit fails.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::ops::Bound;
use std::path::Path;

use super::fault::Outcome;
use super::{Answer, Call, Need};
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::base::location::{Address, canonical};
use crate::catalog::{Transaction, View, unless_deleted};
use crate::exchange::hive::objects::{MANAGED, table_type};
use crate::exchange::hive::value::Value;
use crate::model::{Table, Text};
use crate::services::access::Permission;
use crate::services::access::guard::{LOCATION_PROPERTIES, locations_in};

/// A drop can be undone and the deletion of files cannot, so that is a right of its own.
const PURGE: Need = ("gluestore:PurgeTable", Permission::Drop);

/// Canonical paths.
pub(super) type Folders = BTreeSet<String>;
/// A table, and the values of one of its partitions or none.
type Owner<'o> = (&'o str, &'o str, &'o [Text]);

pub(super) fn is_managed(table: &Table) -> bool {
    table_type(table) == MANAGED
}

/// Where a location is after a folder has moved, if it was in that.
pub(super) fn relocated(location: &str, [source, target]: &[String; 2]) -> Option<Text> {
    let rest = Address::parse(source)?.path_of(location)?;
    Some(format!("{target}/{rest}").trim_end_matches('/').into())
}

fn failed(action: &str, folder: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format_args!("{action} the folder {}", Quoted(folder)), cause)
}

fn inside<'f>(folders: &'f Folders, path: &str) -> impl Iterator<Item = &'f String> {
    // The character after the slash is the digit 0.
    folders.range::<String, _>((Bound::Included(format!("{path}/")), Bound::Excluded(format!("{path}0"))))
}

/// Takes out the folders that hold `path` and, if all under it is in use, those inside it.
fn spare(folders: &mut Folders, path: &str, uses_all: bool) {
    for end in path.match_indices('/').map(|(at, _)| at).chain([path.len()]) {
        folders.remove(&path[..end]);
    }
    if uses_all {
        Vec::from_iter(inside(folders, path).cloned()).iter().for_each(|folder| _ = folders.remove(folder));
    }
}

fn spare_table(
    folders: &mut Folders,
    view: &View,
    (database, table): (&str, &Table),
    except: Option<&[Text]>,
) -> Result<()> {
    let is_partitioned = !table.keys().is_empty() && table.parameter("projection.enabled").is_none();
    let properties = LOCATION_PROPERTIES.iter().filter_map(|name| table.parameter(name));
    for location in table.storage_descriptor.iter().flat_map(locations_in).chain(properties) {
        canonical(location).iter().for_each(|path| spare(folders, path, !is_partitioned));
    }
    // Most partitions are in their table's folder, which is resolved once.
    let base = table
        .location()
        .map(|base| base.trim_end_matches('/'))
        .and_then(|base| Some((base, canonical(base)?)));
    let has_some = base.as_ref().is_some_and(|(_, path)| inside(folders, path).next().is_some());
    let mut rows = view.partitions(database, &table.name).into_iter();
    while let Some(row) = rows.next_row()?.filter(|_| !folders.is_empty()) {
        let Some(location) = row.location().filter(|_| Some(row.values()) != except) else { continue };
        let own = base.as_ref().and_then(|(base, path)| {
            Some((path, location.strip_prefix(base).filter(|rest| rest.starts_with('/'))?))
        });
        let path = match own {
            Some((path, rest)) => has_some.then(|| format!("{path}{}", rest.trim_end_matches('/'))),
            None => canonical(location),
        };
        path.iter().for_each(|path| spare(folders, path, true));
    }
    Ok(())
}

impl Call<'_> {
    /// The path of a location, if it is one that may be touched.
    fn folder(&self, location: &str) -> Option<String> {
        self.glue
            .warehouse
            .as_ref()
            .filter(|warehouse| warehouse.has_folder(location))
            .and_then(|_| canonical(location))
    }

    /// Leaves only the folders that nothing in the store uses, apart from one table or partition of the caller's catalog.
    fn unused(&self, mut folders: Folders, except: Option<Owner<'_>>) -> Result<Folders> {
        let (own, mut seen) = (&self.session.catalog, std::collections::HashSet::new());
        let branches = if folders.is_empty() { Vec::new() } else { own.store().on_each_branch()? };
        let mut spare_all = |view: View| {
            let catalog = view.catalog();
            let is_own = (catalog.branch_id(), catalog.account(), catalog.region())
                == (own.branch_id(), own.account(), own.region());
            for database in view.databases() {
                let database = database?;
                database
                    .location_uri
                    .as_deref()
                    .and_then(canonical)
                    .iter()
                    .for_each(|path| spare(&mut folders, path, false));
                for table in view.tables(&database.name)? {
                    let (table, database) = (table?, &*database.name);
                    let except = except
                        .filter(|except| is_own && (except.0, except.1) == (database, &*table.name))
                        .map(|except| except.2);
                    let content = [
                        view.table_fingerprint(database, &table.name)?,
                        view.partitions_fingerprint(database, &table.name)?,
                    ];
                    if except.map_or_else(|| seen.insert(content), |values| !values.is_empty()) {
                        spare_table(&mut folders, &view, (database, &table), except)?;
                    }
                }
            }
            Ok(())
        };
        for branch in branches {
            unless_deleted(
                branch
                    .siblings()
                    .and_then(|all| all.iter().try_for_each(|catalog| spare_all(catalog.view()?))),
            )?;
        }
        Ok(folders)
    }

    pub(super) fn create_folders<'l>(&self, locations: impl IntoIterator<Item = &'l str>) -> Result<()> {
        let mut folders = locations.into_iter().filter_map(|location| self.folder(location));
        folders.try_for_each(|folder| fs::create_dir_all(&folder).map_err(failed("create", &folder)))
    }

    /// The folders at these locations of a table that go with its data, if the caller may delete them.
    pub(super) fn folders_to_delete<'l>(
        &self,
        view: &View,
        (database, table): (&str, &Table),
        locations: impl Iterator<Item = &'l str>,
    ) -> Result<Folders> {
        let folders = locations.filter(|_| is_managed(table)).filter_map(|location| self.folder(location));
        let folders = Folders::from_iter(folders.filter(|folder| Path::new(folder).is_dir()));
        if !folders.is_empty() {
            self.session.permit_table(view, PURGE, database, &table.name)?;
        }
        Ok(folders)
    }

    /// Its own, and those of partitions that are elsewhere.
    pub(super) fn folders_of_table(&self, view: &View, database: &str, table: &Table) -> Result<Folders> {
        let (base, mut locations) =
            (table.location().and_then(Address::parse), Vec::from_iter(table.location().map(str::to_owned)));
        let mut rows = view.partitions(database, &table.name).into_iter();
        while let Some(row) =
            if is_managed(table) && self.glue.warehouse.is_some() { rows.next_row()? } else { None }
        {
            let is_elsewhere =
                |location: &&str| base.as_ref().is_none_or(|base| base.path_of(location).is_none());
            locations.extend(row.location().filter(is_elsewhere).map(str::to_owned));
        }
        self.folders_to_delete(view, (database, table), locations.iter().map(String::as_str))
    }

    /// The drop has been stored, so a folder that cannot be deleted is only logged.
    pub(super) fn delete_folders(&self, folders: Folders) -> Result<()> {
        for folder in
            self.unused(folders, None).map_err(|error| error.within("it was dropped, but its files stay"))?
        {
            if let Err(cause) = fs::remove_dir_all(&folder) {
                tracing::warn!(%cause, folder, "the files of a dropped table or partition stay");
            }
        }
        Ok(())
    }

    pub(super) fn delete_if_empty(&self, location: &str) {
        self.folder(location).map(fs::remove_dir);
    }

    /// Removes the empty folders between a partition's, which has gone, and its table's.
    pub(super) fn delete_empty_parents(&self, table: &Table, location: &str) {
        let Some((base, folder)) =
            table.location().and_then(canonical).zip(self.folder(location)).filter(|_| is_managed(table))
        else {
            return;
        };
        let mut parents = Path::new(&folder)
            .ancestors()
            .skip(1)
            .take_while(|parent| parent.starts_with(&base) && *parent != Path::new(&base));
        parents.all(|parent| {
            parent
                .to_str()
                .and_then(|parent| self.folder(parent))
                .is_some_and(|parent| fs::remove_dir(parent).is_ok())
        });
    }

    /// If not, the object keeps its location under its new name.
    pub(super) fn may_move(&self, source: &str, target: &str, owner: Owner<'_>) -> Result<bool> {
        let Some((source, target)) = self.folder(source).zip(self.folder(target)) else { return Ok(false) };
        let is_free =
            Path::new(&target).symlink_metadata().is_err() && !Path::new(&target).starts_with(&source);
        Ok(is_free
            && Path::new(&source).is_dir()
            && self.unused([source, target].into(), Some(owner))?.len() == 2)
    }

    /// Runs a transaction, which gives the locations to move a folder from and to.
    pub(super) fn write_moving(
        &self,
        change: impl FnOnce(&mut Transaction) -> Outcome<Option<[String; 2]>>,
    ) -> Answer {
        let mut moved = None;
        let written = self.write(|tx| {
            if let Some([Some(source), Some(target)]) =
                change(tx)?.map(|pair| pair.map(|location| self.folder(&location)))
            {
                let parent = Path::new(&target).parent().map_or(Ok(()), fs::create_dir_all);
                parent.and_then(|()| fs::rename(&source, &target)).map_err(failed("move", &source))?;
                moved = Some((source, target));
            }
            Ok(Value::Absent)
        });
        let may_be_stored =
            written.as_ref().err().is_none_or(|fault| fault.kind == Some(ErrorKind::OutcomeUnknown));
        if let Some((source, target)) = moved.filter(|_| !may_be_stored) {
            fs::rename(&target, &source).map_err(failed("move back", &target))?;
        }
        written
    }
}
