//! The commits of a store, a database or a table.

use std::collections::BTreeSet;
use std::fmt;

use super::event::{Event, subject_of_all_tables};
use crate::base::error::{ErrorKind, Result};
use crate::catalog::kinds::database;
use crate::catalog::kinds::table::record::TableHead;
use crate::catalog::storage::{keys, names};
use crate::catalog::{CommitInfo, View};
use crate::engine::Reader;
use crate::model::Text;
use crate::model::name::folded;

type Keep = Box<dyn Fn(u64, &Event) -> Result<bool> + Send>;

/// Commits from a view's own down to the oldest one left, each with the events that were asked about.
pub struct Log {
    view: View,
    numbers: Box<dyn Iterator<Item = u64> + Send>,
    keep: Keep,
}

impl Iterator for Log {
    type Item = Result<CommitInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        self.numbers.by_ref().find_map(|number| {
            let read = |reader: Reader<'_>| {
                let is_own = reader.commit_record(number, |record| {
                    Ok(self.view.catalog.has_commit(record.branch, number))
                })?;
                is_own
                    .then(|| CommitInfo::read(&reader, number, |event| (self.keep)(number, event)))
                    .transpose()
            };
            match self.view.catalog.store().engine().reader().and_then(read).transpose()? {
                Ok(commit) if commit.events.is_empty() => None,
                // The subject index keeps a pruned commit for a moment longer.
                Err(pruned) if pruned.kind() == ErrorKind::Expired => None,
                commit => Some(commit),
            }
        })
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("view", &self.view).finish_non_exhaustive()
    }
}

/// The ids that a name has stood for in any commit that can be read.
fn holders(reader: &Reader<'_>, key: &[u8], id_in: impl Fn(&[u8]) -> Result<u64>) -> Result<BTreeSet<u64>> {
    let mut ids = BTreeSet::new();
    reader.each_ever(key, |_, row| id_in(row).map(|id| _ = ids.insert(id)))?;
    Ok(ids)
}

/// The object whose whole story is told: the one that has the name, or else the newest that had it.
fn followed(living: Result<u64>, holders: &BTreeSet<u64>) -> Result<u64> {
    living
        .or_else(|error| holders.last().copied().filter(|_| error.kind() == ErrorKind::NotFound).ok_or(error))
}

impl View {
    /// Every commit of the view's branch, in any catalog, newest first. A merge is one commit.
    pub fn log(&self) -> Result<Log> {
        Ok(Log {
            view: self.clone(),
            numbers: Box::new(self.reader()?.commits()?),
            keep: Box::new(|_, _| Ok(true)),
        })
    }

    /// The catalog before and after the last commit that changed the database or table with this id, unless either is pruned.
    pub(in crate::catalog) fn around_last_change(&self, id: u64) -> Result<Option<[View; 2]>> {
        let Some(last) = self.log_of([id].into_iter(), Box::new(|_, _| Ok(true)))?.next().transpose()? else {
            return Ok(None);
        };
        match [last.parent, last.number].map(|commit| self.catalog.view_at(commit)) {
            [Ok(before), Ok(after)] => Ok(Some([before, after])),
            [Err(error), _] | [_, Err(error)] if error.kind() != ErrorKind::Expired => Err(error),
            _ => Ok(None),
        }
    }

    fn log_of(&self, subjects: impl Iterator<Item = u64>, keep: Keep) -> Result<Log> {
        let (reader, mut numbers) = (self.reader()?, BTreeSet::new());
        for subject in subjects {
            numbers.extend(reader.commits_of(subject)?);
        }
        Ok(Log { view: self.clone(), numbers: Box::new(numbers.into_iter().rev()), keep })
    }

    /// The commits that changed a database or anything in it, newest first.
    ///
    /// It follows the database back through renames. A name that is gone, or was used before, has a log too.
    pub fn database_log(&self, name: &str) -> Result<Log> {
        let (name, latest) = (Text::from(&*folded(name)), self.catalog.latest_reader()?);
        let ids = holders(&latest, &self.database_key(&name), database::id_in)?;
        let living = self.open_database(&self.reader()?, &name).map(|database| database.id);
        let only = followed(living, &ids)?;
        let keep = move |_, event: &Event| {
            let names = [
                (event.ids.database, Some(&event.database_name)),
                (event.ids.former_database, event.former_database_name.as_ref()),
            ];
            Ok(names.into_iter().any(|(id, called)| id == only || called == Some(&name)))
        };
        self.log_of(ids.into_iter(), Box::new(keep))
    }

    /// The ids of the databases and of the tables that these names have stood for.
    fn table_holders(
        &self,
        latest: &Reader<'_>,
        database: &str,
        name: &str,
    ) -> Result<(BTreeSet<u64>, BTreeSet<u64>)> {
        let homes = holders(latest, &self.database_key(&folded(database)), database::id_in)?;
        let mut ids = BTreeSet::new();
        for home in &homes {
            ids.extend(holders(latest, &keys::table(*home, &folded(name)), |row| {
                Ok(TableHead::decode(row)?.id)
            })?);
        }
        Ok((homes, ids))
    }

    /// The ids of the databases, or of the tables, that have had these names in any commit that can be read.
    pub(crate) fn ids_ever_named(&self, database: &str, table: Option<&str>) -> Result<BTreeSet<u64>> {
        let (homes, tables) = self.table_holders(&self.reader()?, database, table.unwrap_or_default())?;
        Ok(if table.is_some() { tables } else { homes })
    }

    /// The commits that changed a table, or deleted, renamed or restored its database, newest first.
    ///
    /// It follows the table back through renames. A name that is gone, or was used before, has a log too.
    pub fn table_log(&self, database: &str, name: &str) -> Result<Log> {
        let (name, latest) = (Text::from(&*folded(name)), self.catalog.latest_reader()?);
        let (homes, ids) = self.table_holders(&latest, database, &name)?;
        let living = self.open_table(&self.reader()?, database, &name).map(|table| table.head.id);
        let only = followed(living, &ids)?;

        let mut databases = homes.clone();
        latest.each_ever(&keys::owned(keys::NAME_BY_ID, only), |_, key| {
            keys::owner(key).map(|id| _ = databases.insert(id))
        })?;
        let catalog = self.catalog.clone();
        let keep = move |commit, event: &Event| {
            if event.affects_all_tables() {
                let (then, home) = (catalog.latest_reader()?.at(commit)?, event.ids.object);
                let was_called = names::of_table(&then, only)?.filter(|(id, _)| *id == home);
                let was_called =
                    was_called.map(|(_, name)| name).or(homes.contains(&home).then(|| name.clone()));
                return was_called
                    .map_or(Ok(false), |name| Ok(then.get(&keys::table(home, &name))?.is_some()));
            }
            let names = [
                (event.ids.database, event.table_name.as_ref()),
                (event.ids.former_database, event.former_table_name.as_ref()),
            ];
            let has_name =
                names.into_iter().any(|(home, called)| homes.contains(&home) && called == Some(&name));
            Ok(event.ids.object == only || has_name)
        };
        self.log_of(ids.into_iter().chain(databases.into_iter().map(subject_of_all_tables)), Box::new(keep))
    }
}
