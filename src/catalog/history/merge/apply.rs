//! Writing a merge's result to our side.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Conflict, Entry, Merge, Name, OURS, Object, Outcome, Part, Side, THEIRS};
use crate::base::error::{IfPresent, ObjectKind, Result};
use crate::catalog;
use crate::catalog::history::Edit;
use crate::catalog::kinds::{CONNECTION, Kind, from_json, to_json};
use crate::catalog::{Transaction, View};
use crate::model::{Column, Connection, Partition, Table, Text, VersionId};

/// Is told what was written: the kind of object, how, and in which database or table.
type Count<'a> = &'a mut dyn FnMut((ObjectKind, Edit), &Name, u64);

struct Apply<'a> {
    theirs: &'a View,
    tx: &'a mut Transaction,
    /// Whether their side is a commit of the same catalog, whose objects keep their ids here.
    is_related: bool,
    count: Count<'a>,
}

fn edit_of(outcome: catalog::Outcome) -> Option<Edit> {
    match outcome {
        catalog::Outcome::Created => Some(Edit::Added),
        catalog::Outcome::Updated => Some(Edit::Changed),
        catalog::Outcome::Unchanged => None,
    }
}

fn is_deleted(entry: &Entry) -> bool {
    entry.sides[THEIRS].is_none() && matches!(entry.definition(), Some(Outcome::Take(Side::Theirs)))
}

/// The steps that change our side.
pub(crate) fn writes(entry: &Entry) -> impl Iterator<Item = &(Part, Outcome)> {
    entry
        .steps
        .iter()
        .filter(|(_, outcome)| matches!(outcome, Outcome::Take(Side::Theirs) | Outcome::Merged(_)))
}

impl Entry {
    /// What a step leaves, given the view of the side that it takes from.
    pub(crate) fn result(&self, (part, outcome): &(Part, Outcome), view: &View) -> Result<Option<Object>> {
        match outcome {
            Outcome::Merged(object) => Ok(Some((**object).clone())),
            Outcome::Take(side) => {
                self.sides[*side as usize].as_ref().map_or(Ok(None), |name| Object::read(view, name, part))
            }
            Outcome::Conflict | Outcome::Unread => Ok(None),
        }
    }
}

impl Merge {
    /// Whether applying it may change anything.
    pub(super) fn has_writes(&self) -> bool {
        let is_renamed = |entry: &Entry| entry.sides[OURS].as_ref().is_some_and(|old| *old != entry.name);
        self.entries.iter().any(|entry| writes(entry).next().is_some() || is_renamed(entry))
            || self.writes_collections()
    }

    pub(crate) fn apply_counting(&self, tx: &mut Transaction, count: Count<'_>) -> Result<()> {
        Conflict::check(&self.conflicts)?;
        let (databases, tables): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|entry| entry.name.table.is_none());
        tx.atomically(|tx| {
            self.record_parents(tx)?;
            self.collections
                .iter()
                .try_for_each(|(collection, entries)| tx.write_entries(*collection, entries))?;
            let is_related = self.theirs.shares_history_with(tx);
            let (mut apply, mut renamed) =
                (Apply { theirs: &self.theirs, tx, is_related, count }, BTreeMap::new());
            // These go first, as a table that is adopted may be one of them under another name.
            let mut replaced = BTreeMap::new();
            for entry in tables.iter().filter(|entry| is_related && (entry.is_adopted || is_deleted(entry))) {
                let Some(old) = &entry.sides[OURS] else { continue };
                replaced.insert(old, apply.next_version(old)?);
                apply.delete_table(old)?;
            }
            // A table may move into a new database, or out of one that is deleted.
            for entry in databases.iter().filter(|entry| !is_deleted(entry)) {
                if let Some(old) = entry.sides[OURS].as_ref().filter(|old| **old != entry.name) {
                    apply.tx.rename_database(&old.database, &entry.name.database)?;
                    renamed.insert(&old.database, &entry.name.database);
                }
                if let [None, Some(source)] = &entry.sides
                    && is_related
                    && writes(entry).next().is_some()
                {
                    apply.tx.adopt_database(apply.theirs, &source.database, &entry.name.database)?;
                }
                writes(entry).try_for_each(|step| apply.step(entry, step))?;
            }
            for entry in tables {
                let written = match (
                    entry.sides[OURS].as_ref().and_then(|old| replaced.get(old)),
                    &entry.sides[THEIRS],
                ) {
                    (Some(least), Some(source)) => apply.copy_table(entry, source, *least),
                    (Some(_), None) => Ok(()),
                    (None, _) => apply.table(entry, &renamed),
                };
                written.map_err(|error| error.within(entry.name.full()))?;
            }
            for entry in databases.iter().filter(|entry| is_deleted(entry)) {
                apply.tx.delete_database(&entry.name.database)?;
                (apply.count)((ObjectKind::Database, Edit::Removed), &entry.name, 1);
            }
            if self.merged.is_some() { apply.tx.merge_sync_records(self) } else { Ok(()) }
        })
    }
}

impl Transaction {
    /// Gives a merged object the secrets that their side stores apart from it, unless ours has its own for that very definition.
    fn with_their_secrets(&self, theirs: &View, kind: Kind, key: &[Text], json: Value) -> Result<Value> {
        if kind != CONNECTION {
            return Ok(json);
        }
        let sides = [self.stored_connection(&key[0]).if_present()?, Some(theirs.stored_connection(&key[0])?)];
        to_json(from_json::<Connection>(json)?.with_secrets_of(sides.into_iter().flatten()))
    }
}

impl Apply<'_> {
    /// Writes a definition, or one of the small objects.
    fn step(&mut self, entry: &Entry, step: &(Part, Outcome)) -> Result<()> {
        let ((database, table), tx) = (entry.name.pair(), &mut *self.tx);
        let edit = match (&step.0, entry.result(step, self.theirs)?) {
            (_, Some(Object::Database(definition, tags))) => {
                let edit = edit_of(tx.merge_database(definition.name(database))?);
                let old_tags = tx.database_tags(database)?;
                if old_tags != tags {
                    let edit = if old_tags.is_empty() { Edit::Added } else { Edit::Changed };
                    tx.set_tags(&format!("database/{database}"), tags)?;
                    (self.count)((ObjectKind::Setting, edit), &entry.name, 1);
                }
                edit
            }
            (_, Some(Object::Table(mut definition))) => {
                // No version id that a client holds of either side may be the merged one.
                if let Some(source) = entry.sides[THEIRS].as_ref().filter(|_| self.is_related) {
                    let source =
                        self.theirs.open_table(&self.theirs.reader()?, source.pair().0, source.pair().1)?;
                    (definition.version_id, definition.update_time) = (Some(source.next_version()?), None);
                }
                edit_of(tx.merge_table(database, definition.name(table), false)?.0)
            }
            // What they measured may have gone from our side.
            (_, Some(Object::Other(kind, json))) if kind.spec.is_noise => {
                tx.put_object(kind, &entry.name.path(), json).if_present()?.and_then(edit_of)
            }
            (Part::Other(_, key), Some(Object::Other(kind, json))) => {
                let path = entry.name.path();
                let json = tx.with_their_secrets(self.theirs, kind, key, json)?;
                edit_of(tx.put_object(kind, &path, json)?)
            }
            // It may have gone already, with what it was in.
            (Part::Other(kind, key), None) => tx
                .delete_object(*kind, &[entry.name.path(), key.clone()].concat())
                .if_present()?
                .map(|()| Edit::Removed),
            _ => None,
        };
        edit.into_iter().for_each(|edit| (self.count)((step.0.kind(&entry.name), edit), &entry.name, 1));
        Ok(())
    }

    fn partitions(&mut self, name: &Name, partitions: impl Iterator<Item = Result<Partition>>) -> Result<()> {
        let count = |outcome| {
            edit_of(outcome).into_iter().for_each(|edit| (self.count)((ObjectKind::Partition, edit), name, 1))
        };
        self.tx.merge_partitions(name.pair(), partitions, true, count)
    }

    fn delete_table(&mut self, name: &Name) -> Result<()> {
        let (database, table) = name.pair();
        (self.count)(
            (ObjectKind::Partition, Edit::Removed),
            name,
            self.tx.partitions(database, table).count()?,
        );
        (self.count)((ObjectKind::Table, Edit::Removed), name, 1);
        self.tx.delete_table(database, table)
    }

    fn next_version(&self, table: &Name) -> Result<VersionId> {
        self.tx.open_table(&self.tx.reader()?, table.pair().0, table.pair().1)?.next_version()
    }

    /// `least` is the lowest version id that it may have.
    fn copy_table(&mut self, entry: &Entry, source: &Name, least: VersionId) -> Result<()> {
        let (theirs, taken) = (self.theirs, |part| (part, Outcome::Take(Side::Theirs)));
        if self.is_related {
            return self.tx.adopt_table(theirs, source.pair(), entry.name.pair(), least);
        }
        self.step(entry, &taken(Part::Definition))?;
        self.partitions(&entry.name, theirs.partitions(source.pair().0, source.pair().1).into_iter())?;
        source.named_parts(theirs)?.into_iter().try_for_each(|index| self.step(entry, &taken(index)))
    }

    /// `renamed` has the new names of our databases.
    fn table(&mut self, entry: &Entry, renamed: &BTreeMap<&Text, &Text>) -> Result<()> {
        let has_home = Name::database(&entry.name.database).is_in(self.tx)?;
        let old = match &entry.sides {
            [Some(old), _] => Name {
                database: (*renamed.get(&old.database).unwrap_or(&&old.database)).clone(),
                ..old.clone()
            },
            [None, Some(source)] if has_home && writes(entry).next().is_some() => {
                return self.copy_table(entry, source, VersionId(0));
            }
            _ => return Ok(()),
        };
        if is_deleted(entry) || !has_home {
            return self.delete_table(&old);
        } else if old != entry.name {
            self.tx.rename_table(old.pair(), entry.name.pair())?;
        }
        let ((database, table), theirs) = (entry.name.pair(), self.theirs);
        let of_kind = |kind| writes(entry).filter(move |(part, _)| part.kind(&entry.name) == kind);

        // An old index could forbid the new keys or values.
        for step in of_kind(ObjectKind::PartitionIndex) {
            if let (Part::Other(_, key), _) = step
                && self.tx.delete_partition_index(database, table, &key.concat()).if_present()?.is_some()
            {
                (self.count)((ObjectKind::PartitionIndex, Edit::Removed), &entry.name, 1);
            }
        }
        let before = self.tx.table(database, table)?;
        of_kind(ObjectKind::Table).try_for_each(|step| self.step(entry, step))?;
        // Statistics are of a column as it was where they were measured.
        let after = self.tx.table(database, table)?;
        if self.is_related {
            self.tx.drop_stale_statistics(database, &before, &after)?;
        }
        let source = entry.sides[THEIRS]
            .as_ref()
            .map(|name| theirs.table(name.pair().0, name.pair().1))
            .transpose()?
            .unwrap_or_default();
        let type_in = |table: &Table, name: &str| {
            table.columns().iter().find(|column| column.is_called(name)).map(Column::hive_type)
        };
        let is_stale = |name: &Text| type_in(&source, name) != type_in(&after, name);
        let mut gone = Vec::new();
        let kept =
            of_kind(ObjectKind::Partition).filter_map(|step| match (entry.result(step, theirs), &step.0) {
                (Ok(Some(Object::Partition(partition))), _) => Some(Ok(partition)),
                (Ok(_), Part::Partition(values)) => {
                    gone.push(values);
                    None
                }
                (other, _) => other.err().map(Err),
            });
        self.partitions(&entry.name, kept)?;
        (self.count)((ObjectKind::Partition, Edit::Removed), &entry.name, gone.len() as u64);
        self.tx.batch_delete_partitions(database, table, gone)?;
        writes(entry)
            .filter(|(part, _)| matches!(part, Part::Other(kind, key) if !(kind.spec.is_noise && key.last().is_some_and(is_stale))))
            .try_for_each(|step| self.step(entry, step))
    }
}
