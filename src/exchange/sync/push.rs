//! Planning a push: which of a merge's results the live catalog lacks, and may be sent.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::json;

use super::next_base::NextBase;
use super::record::Known;
use super::send::Sender;
use super::{Fetched, Remote};
use crate::base::error::{Error, ObjectKind, Result};
use crate::catalog::View;
use crate::catalog::history::merge::{Entry, Name, Object, Outcome, Part};
use crate::catalog::history::{Aspect, Change, Conflict, Detail, Edit, Side};
use crate::model::Table;
use crate::model::name::folded;

/// A step of an entry of the merge, each by its index.
pub(super) type StepAt = (usize, usize);

/// The changes that a view has had since the last pull or push, on top of what is live now.
#[derive(Debug)]
pub struct Push<'a> {
    pub(super) live: &'a Fetched,
    pub(super) view: &'a View,
    known: Known,
    prune: bool,
    pub(super) entries: Vec<Entry>,
    /// What to write, and at the same index, the step that each comes from.
    changes: Vec<Change>,
    steps: Vec<StepAt>,
    /// The steps that will still have something to send when all the changes are written.
    unsent: BTreeSet<StepAt>,
    conflicts: Vec<Conflict>,
    skipped: Vec<Conflict>,
    spared: u64,
}

fn is_link(object: Option<&Object>) -> bool {
    match object {
        Some(Object::Database(database, _)) => database.target_database.is_some(),
        Some(Object::Table(table)) => table.target_table.is_some(),
        _ => false,
    }
}

/// A change here that cannot be sent, with the reason in place of the live value.
fn unsendable(name: &Name, part: &Part, edit: Edit, why: &str) -> Conflict {
    let ours = match edit {
        Edit::Added => "(added)",
        Edit::Removed => "(deleted)",
        _ => "(changed)",
    };
    let base = (edit != Edit::Added).then(|| "(present)".to_owned());
    Conflict::new(
        name,
        part,
        "definition".to_owned(),
        [base, Some(ours.to_owned()), Some(format!("({why})"))],
    )
}

fn edit_between(old: bool, new: bool) -> Edit {
    match (old, new) {
        (false, _) => Edit::Added,
        (_, false) => Edit::Removed,
        _ => Edit::Changed,
    }
}

impl Fetched {
    /// Plans a push of the store's changes. Only with `prune` does it delete anything, and then only what
    /// was deleted in the store.
    pub fn plan_push<'a>(&'a self, view: &'a View, prune: bool) -> Result<Push<'a>> {
        if self.remote.is_metastore() {
            return Err(crate::base::error::Error::invalid(
                "a Hive Metastore can be pulled from, but not pushed to",
            ));
        }
        let known = self.known_to(view)?;
        let merge = self.merge(&known.base, view, Side::Theirs)?;
        let databases = known.base.layout.database_names();
        // Where there is no base, what exists is left alone, and does not hold up what is missing.
        let (conflicts, skipped) =
            merge.conflicts.into_iter().partition(|conflict| databases.contains(&conflict.database_name));
        let (entries, changes, steps, unsent, spared) = Default::default();
        let mut push = Push {
            live: self,
            view,
            known,
            prune,
            entries,
            changes,
            steps,
            unsent,
            conflicts,
            skipped,
            spared,
        };
        for (at, entry) in merge.entries.iter().enumerate() {
            (0..entry.steps.len()).try_for_each(|step| push.plan(&merge.entries, (at, step)))?;
        }
        push.entries = merge.entries;
        Ok(push)
    }
}

impl Push<'_> {
    pub(super) fn live_object(&self, name: &Name, part: &Part) -> Result<Option<Object>> {
        self.live.object(&self.known.base, name, part)
    }

    /// What a step leaves in the live catalog, which has `live` now.
    pub(super) fn result(&self, entry: &Entry, step: usize, live: Option<&Object>) -> Result<Option<Object>> {
        let result = entry.result(&entry.steps[step], self.view)?;
        let Some(live) = live else { return Ok(result) };
        let mut result = result.map(|object| object.without_filled_default(live));
        if let (Some(Object::Database(_, tags)), Object::Database(_, live_tags)) = (&mut result, live) {
            if !self.live.has_read_tags(&entry.base.database) {
                *tags = live_tags.clone();
            } else if !self.prune {
                *tags =
                    live_tags.iter().filter(|(key, _)| tags.get(key).is_none()).chain(tags.iter()).collect();
            }
        }
        Ok(result)
    }

    /// Reports a change here to something that the live catalog does not show.
    fn skip_unread(&mut self, entry: &Entry, part: &Part) -> Result<()> {
        let (base, name) = (&self.known.base, &entry.base);
        let (old, new) = (base.get(name, part)?, Object::read(self.view, name, part)?);
        let is_changed = match (&old, &new) {
            (Some(_), Some(_)) if *part == Part::Definition => self.has_changed(name)?,
            (Some(old), Some(new)) => !old.edits_to(new).is_empty(),
            (old, new) => new.is_some() || (old.is_some() && self.prune),
        };
        let edit = edit_between(old.is_some(), new.is_some());
        self.skipped
            .extend(is_changed.then(|| unsendable(name, part, edit, "not shown to these credentials")));
        Ok(())
    }

    /// Whether a database or table, or anything in it, has been changed or added here.
    fn has_changed(&self, name: &Name) -> Result<bool> {
        let mut names = vec![name.clone()];
        if name.table.is_none() {
            for table in self.view.table_names(&name.database)? {
                names.push(Name::table(&name.database, &table?));
            }
        }
        for name in &names {
            if self.known.base.first_change(name, Side::Ours, self.view, name)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a write would go through a resource link, and so change the link's target.
    fn is_behind_link(&self, name: &Name, change: &Change) -> Result<bool> {
        let is_inside_table = matches!(change.object, ObjectKind::Partition | ObjectKind::PartitionIndex)
            || (change.edit == Edit::Added && change.partition_count > Some(0));
        let is_update =
            matches!(change.object, ObjectKind::Database | ObjectKind::Table) && change.edit == Edit::Changed;
        let owners = [
            (change.object != ObjectKind::Database).then(|| Name::database(&name.database)),
            (is_inside_table || is_update).then(|| name.clone()),
        ];
        for (owner, view) in
            owners.iter().flatten().flat_map(|owner| [(owner, self.view), (owner, &self.live.view)])
        {
            if is_link(Object::read(view, owner, &Part::Definition)?.as_ref()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a table that both sides have was replaced here, or given other partition keys.
    fn is_another_table(&self, entry: &Entry) -> Result<bool> {
        if entry.base.table.is_none() || entry.sides.iter().any(Option::is_none) {
            return Ok(false);
        }
        let keys = |view: &View| -> Result<Vec<String>> {
            let table = view.table(entry.base.pair().0, entry.base.pair().1)?;
            Ok(table.keys().iter().map(|key| folded(&key.name).into_owned()).collect())
        };
        Ok(entry.is_replaced || keys(self.view)? != keys(&self.live.view)?)
    }

    /// Glue deletes a database with all its tables, also those that the caller cannot see.
    fn may_hide_tables(&self, entries: &[Entry], at: usize) -> Result<bool> {
        let database = &entries[at].base.database;
        let mut tables = entries[at + 1..].iter().take_while(|entry| entry.base.database == *database);
        let mut is_governed = !self.live.view.database(database)?.has_default_permissions();
        for table in self.live.view.tables(database)? {
            is_governed |= table?.is_registered_with_lake_formation == Some(true);
        }
        Ok(tables.any(Entry::is_hidden) || (is_governed && !self.live.options.force))
    }

    fn plan(&mut self, entries: &[Entry], at: StepAt) -> Result<()> {
        let entry = &entries[at.0];
        let (part, outcome) = &entry.steps[at.1];
        match outcome {
            Outcome::Take(Side::Theirs) => return Ok(()),
            Outcome::Unread => self.skip_unread(entry, part)?,
            Outcome::Conflict => {}
            Outcome::Take(Side::Ours) | Outcome::Merged(_) => {
                if self.plan_write(entries, at)? {
                    return Ok(());
                }
            }
        }
        self.unsent.insert(at);
        Ok(())
    }

    /// Returns whether the live catalog will have all of the step's result.
    fn plan_write(&mut self, entries: &[Entry], at: StepAt) -> Result<bool> {
        let entry = &entries[at.0];
        let (name, step @ (part, _)) = (&entry.base, &entry.steps[at.1]);
        let old = self.live_object(name, part)?;
        let new = self.result(entry, at.1, old.as_ref())?;
        let mut change = name.change(part, edit_between(old.is_some(), new.is_some()));

        let mut is_whole = true;
        if let (Some(Object::Database(_, sent)), Some(Object::Database(_, wanted))) =
            (&new, entry.result(step, self.view)?)
            && *sent != wanted
        {
            is_whole = false;
            if self.live.has_read_tags(&name.database) {
                self.spared += 1;
            } else {
                let conflict = unsendable(name, part, Edit::Changed, "not shown to these credentials");
                self.skipped.push(Conflict { member: "tags".to_owned(), ..conflict });
            }
        }
        match (&old, &new) {
            (Some(old), Some(new)) => {
                change.details = old.edits_to(new);
                change.is_breaking = change.details.iter().any(|detail| detail.is_breaking);
                if change.details.is_empty() {
                    return Ok(is_whole && (self.live.options.force || old.has_content_of(new)));
                }
            }
            // What is left of the old table would pass for a part of the new one.
            (Some(_), None) if !self.prune && self.is_another_table(entry)? => {
                let why = "the table was replaced, and only --prune deletes what the old one has";
                self.conflicts.push(unsendable(name, part, Edit::Removed, why));
                return Ok(false);
            }
            (Some(_), None) if !self.prune => {
                self.spared += 1;
                return Ok(false);
            }
            (Some(Object::Database(..)), None) if self.may_hide_tables(entries, at.0)? => {
                let why = "it may have tables that these credentials cannot see";
                self.skipped.push(unsendable(name, part, Edit::Removed, why));
                return Ok(false);
            }
            _ if change.object == ObjectKind::Table => {
                let view = if new.is_some() { self.view } else { &self.live.view };
                change.partition_count = Some(view.partitions(name.pair().0, name.pair().1).count()?);
            }
            _ => {}
        }
        if self.is_behind_link(name, &change)? {
            let why = "behind a resource link, where it would change the link's target";
            self.conflicts.push(unsendable(name, part, change.edit, why));
            return Ok(false);
        }
        let is_column = |detail: &Detail| detail.aspect == Aspect::Column;
        let tables = [&old, &new].map(|object| object.as_ref().and_then(Object::as_table));
        if tables.iter().all(|table| table.is_some_and(Table::refers_to_schema))
            && change.details.iter().any(is_column)
        {
            let why = "its columns come from the Schema Registry";
            self.conflicts.push(unsendable(name, part, change.edit, why));
            return Ok(false);
        }
        self.changes.push(change);
        self.steps.push(at);
        Ok(is_whole)
    }

    /// What it would write.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// What stops it. While there is one, [`Push::apply`] writes nothing.
    pub fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }

    /// The differences that it leaves, though it writes the rest: live objects for which there is no
    /// base, and those that the credentials cannot see.
    pub fn skipped(&self) -> &[Conflict] {
        &self.skipped
    }

    /// How many deletions it holds back, for want of `prune`.
    pub fn spared(&self) -> u64 {
        self.spared
    }

    /// How many objects have live changes that the store has not pulled. The push keeps those.
    pub fn unpulled(&self) -> u64 {
        let steps = self.entries.iter().flat_map(|entry| &entry.steps);
        steps.filter(|(_, outcome)| matches!(outcome, Outcome::Take(Side::Theirs))).count() as u64
    }

    /// Writes the changes, tells `progress` how many are done, and records the new base in the store,
    /// which must therefore be writable.
    ///
    /// An object that has changed since it was read is a [`Conflict`](crate::ErrorKind::Conflict). Glue has
    /// no transactions, so after an error the changes before it stay, and a new push does the rest.
    pub fn apply(&self, remote: &Remote, mut progress: impl FnMut(u64)) -> Result<()> {
        Conflict::check(&self.conflicts)?;
        let catalog = self.view.catalog();
        catalog.write(|_| Ok(())).map_err(|error| error.within("a push records its base in the store"))?;
        let (mut pending, mut done) = (self.unsent.clone(), 0);
        let mut unwritten = BTreeSet::from_iter(self.steps.iter().copied());
        let sent = Sender::new(remote, self).batches(&self.changes, &self.steps).try_for_each(|batch| {
            let steps = batch.map_err(|error: Error| {
                error.within(format!("the push stopped after {done} of {} changes", self.changes.len()))
            })?;
            steps.iter().for_each(|step| _ = unwritten.remove(step));
            done += steps.len() as u64;
            progress(done);
            Ok(())
        });
        pending.append(&mut unwritten);
        let recorded = self.record(remote, &pending);
        sent.and(
            recorded
                .map_err(|error| error.within("the changes were written, but the new base was not recorded")),
        )
    }

    fn record(&self, remote: &Remote, pending: &BTreeSet<StepAt>) -> Result<()> {
        let next = NextBase::new(self.live, &self.known.base, (self.view, self.view.commit()))?;
        let layout = next.after_push(&self.entries, |entry, step| pending.contains(&(entry, step)))?;
        let mut identity = self.known.identity.clone();
        if identity.account.is_empty() {
            identity.account = remote.account(&remote.databases(json!({}))?);
        }
        let time = if self.changes.is_empty() { self.live.time } else { SystemTime::now() };
        self.view
            .catalog()
            .write(|tx| {
                self.known.store(tx, (identity, false, time), (layout, self.view.commit()), |_| false)
            })
            .map(drop)
    }
}
