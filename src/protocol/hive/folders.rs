//! The folders of managed tables, which a metastore creates, moves and deletes.
//!
//! Only a folder inside a warehouse on this machine is touched, and only one that is [unused](super::unused). A folder moves last in
//! its transaction, and goes back if the commit fails. One is deleted after the drop has been stored.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::fault::{Exception, Fault, Outcome};
use super::unused::{Folders, Owner, Unused, path_in};
use super::{Answer, Call, Need};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::location::{Address, canonical};
use crate::catalog::{Transaction, View, unless_deleted};
use crate::exchange::hive::value::Value;
use crate::model::{Partition, Table, Text};
use crate::services::access::Permission;

/// A drop can be undone and the deletion of files cannot, so that is a right of its own.
const PURGE: Need = ("gluestore:PurgeTable", Permission::Drop);

/// A folder that a rename is to move.
pub(super) struct Move {
    pub(super) source: String,
    pub(super) target: String,
    paths: [PathBuf; 2],
    unused: Unused,
}

impl Move {
    /// Gives it back if the object is still at its source, and nothing else has come to use either folder.
    pub(super) fn confirmed(mut self, tx: &Transaction, location: Option<&str>) -> Result<Option<Self>> {
        self.unused.confirm(tx)?;
        Ok((location == Some(&self.source) && self.unused.folders.len() == self.paths.len()).then_some(self))
    }

    /// Where a location is afterwards, if it was in the folder.
    pub(super) fn relocated(&self, location: &str) -> Option<Text> {
        let rest = Address::parse(&self.source)?.path_of(location)?;
        Some(format!("{}/{rest}", self.target).trim_end_matches('/').into())
    }
}

fn has_files(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some())
}

/// Engines write a managed partition to its usual folder, so rows that stayed there would show in the next one of the same values.
pub(super) fn check_leaves_nothing(table: &Table, partition: &Partition) -> Outcome<()> {
    let Some((base, location)) = table.location().zip(partition.location()).filter(|_| table.is_managed())
    else {
        return Ok(());
    };
    let may_come_back = match path_in(base).zip(path_in(location)) {
        Some((base, path)) => path.starts_with(base) && has_files(&path),
        None => location.starts_with(&format!("{}/", base.trim_end_matches('/'))),
    };
    let message = format!(
        "the files at {location} cannot be moved or deleted, since they are not in a --warehouse on this machine, another table or a branch uses them, \
         or the new folder exists; to change only the catalog, first set the table's property EXTERNAL to TRUE"
    );
    if may_come_back { Err(Fault::new(Exception::InvalidOperation, message)) } else { Ok(()) }
}

/// Spark overwrites a table by dropping it and creating it again, which fails if its files have stayed.
fn check_no_branch_keeps(view: &View, (database, name): (&str, &str), folders: &Folders) -> Outcome<()> {
    let Some(id) =
        view.id_of(database, Some(name))?.filter(|_| folders.iter().any(|folder| has_files(folder)))
    else {
        return Ok(());
    };
    let own = view.catalog();
    for branch in own.store().on_each_branch()?.iter().filter(|branch| branch.branch_id() != own.branch_id())
    {
        let Some(other) = unless_deleted(own.on_branch(branch.branch()).and_then(|other| other.view()))?
        else {
            continue;
        };
        if other.knows(id)? && !other.table_identity(id)?.is_dropped {
            let message = format!(
                "the files of {database}.{name} cannot be deleted, since the branch {} has the table too; delete that branch or, \
                 to change only the catalog, first set the table's property EXTERNAL to TRUE",
                branch.branch()
            );
            return Err(Fault::new(Exception::InvalidOperation, message));
        }
    }
    Ok(())
}

fn failed(action: &str, folder: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format_args!("{action} the folder {folder:?}"), cause)
}

impl Call<'_> {
    /// The path of a location, if it is one that may be touched. A link is someone's arrangement, so it is not.
    pub(super) fn folder(&self, location: &str) -> Option<PathBuf> {
        let is_inside = self.glue.warehouse.as_ref()?.has_folder(location);
        (is_inside && !Address::parse(location)?.path().is_symlink())
            .then(|| canonical(location))?
            .map(PathBuf::from)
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
        let folders = locations.filter(|_| table.is_managed()).filter_map(|location| self.folder(location));
        let folders = Folders::from_iter(folders.filter(|folder| folder.is_dir()));
        if !folders.is_empty() {
            self.session.permit_table(view, PURGE, database, &table.name)?;
        }
        Ok(folders)
    }

    /// The folders that a drop deletes: the table's own, and those of partitions that are elsewhere.
    pub(super) fn folders_of_table(&self, view: &View, database: &str, table: &Table) -> Outcome<Folders> {
        let (base, mut locations) =
            (table.location().and_then(Address::parse), Vec::from_iter(table.location().map(str::to_owned)));
        let mut rows = view.partitions(database, &table.name).into_iter();
        while let Some(row) =
            if table.is_managed() && self.glue.warehouse.is_some() { rows.next_row()? } else { None }
        {
            let is_elsewhere =
                |location: &&str| base.as_ref().is_none_or(|base| base.path_of(location).is_none());
            locations.extend(row.location().filter(is_elsewhere).map(str::to_owned));
        }
        let folders =
            self.folders_to_delete(view, (database, table), locations.iter().map(String::as_str))?;
        check_no_branch_keeps(view, (database, &table.name), &folders).map(|()| folders)
    }

    /// Under the write lock the folders only move into hidden ones beside them, since deleting takes long.
    fn set_aside(&self, mut unused: Unused, aside: &mut Vec<tempfile::TempDir>) -> Result<()> {
        let set_aside = |tx: &mut Transaction| {
            unused.confirm(tx)?;
            for (folder, parent) in unused
                .folders
                .iter()
                .filter(|folder| folder.exists())
                .filter_map(|folder| Some((folder, folder.parent()?)))
            {
                let hidden = tempfile::TempDir::with_prefix_in(".dropped-", parent)
                    .map_err(failed("delete", folder))?;
                fs::rename(folder, hidden.path().join("data")).map_err(failed("delete", folder))?;
                aside.push(hidden);
            }
            Ok(())
        };
        self.session.catalog.write(set_aside).map(drop)
    }

    /// Deletes those of a dropped table's folders that are unused.
    pub(super) fn delete_folders(&self, folders: Folders) {
        let (count, unused) = (folders.len(), Unused::among(folders, &self.session.catalog, None));
        if unused.as_ref().is_ok_and(|unused| unused.folders.len() < count) {
            tracing::warn!("files of a dropped table stay, since another table or a branch uses them");
        }
        self.delete_unused(unused);
    }

    /// The drop has been stored, so a failure is only logged.
    pub(super) fn delete_unused(&self, unused: Result<Unused>) {
        let mut aside = Vec::new();
        let moved = unused.and_then(|unused| {
            if unused.folders.is_empty() { Ok(()) } else { self.set_aside(unused, &mut aside) }
        });
        let deleted = aside
            .into_iter()
            .try_for_each(tempfile::TempDir::close)
            .map_err(|cause| Error::io("delete a folder", cause));
        if let Err(error) = moved.and(deleted) {
            tracing::warn!(%error, "files of a dropped table or partition stay");
        }
    }

    pub(super) fn delete_if_empty(&self, location: &str) {
        self.folder(location).map(fs::remove_dir);
    }

    /// Removes the empty folders between a partition's, which has gone, and its table's.
    pub(super) fn delete_empty_parents(&self, table: &Table, location: &str) {
        let Some((base, folder)) = table
            .location()
            .and_then(|base| self.folder(base))
            .zip(self.folder(location))
            .filter(|_| table.is_managed())
        else {
            return;
        };
        folder
            .ancestors()
            .skip(1)
            .take_while(|parent| parent.starts_with(&base) && *parent != base)
            .all(|parent| fs::remove_dir(parent).is_ok());
    }

    /// If there is none, the object keeps its location under its new name.
    pub(super) fn plan_move(&self, source: &str, target: &str, owner: Owner) -> Result<Option<Move>> {
        let Some((from, to)) = self.folder(source).zip(self.folder(target)) else { return Ok(None) };
        if to.exists() || to.starts_with(&from) || !from.is_dir() {
            return Ok(None);
        }
        let unused = Unused::among([from.clone(), to.clone()].into(), &self.session.catalog, Some(owner))?;
        Ok(Some(Move { source: source.to_owned(), target: target.to_owned(), paths: [from, to], unused }))
    }

    /// Runs a transaction, and makes the move that it gives.
    pub(super) fn write_moving(
        &self,
        change: impl FnOnce(&mut Transaction) -> Outcome<Option<Move>>,
    ) -> Answer {
        let mut moved = None;
        let written = self.write(|tx| {
            if let Some(Move { paths: [source, target], .. }) = change(tx)? {
                let parent = target.parent().map_or(Ok(()), fs::create_dir_all);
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
