//! The base that a pull or a push leaves.
//!
//! For an object that a pull has merged, the new base is what the live catalog had. For one that a push
//! has merged, it is what the store had. For any other, such as a hidden table or a deletion that waits
//! for `--prune`, the base stays. Nearly all of that is what the store has afterwards, so the new base
//! starts as that commit, and each entry of the merge then adds its exceptions.

use std::collections::BTreeMap;

use super::Fetched;
use crate::base::error::Result;
use crate::catalog::View;
use crate::catalog::history::Side;
use crate::catalog::history::merge::{
    Anchor, Base, Entry, Layout, Name, OURS, Object, Outcome, Part, THEIRS,
};

pub(super) struct NextBase<'a> {
    live: &'a Fetched,
    old: &'a Base,
    /// The store's catalog afterwards, and the number of its commit.
    after: (&'a View, u64),
    layout: Layout,
}

impl<'a> NextBase<'a> {
    pub(super) fn new(live: &'a Fetched, old: &'a Base, after: (&'a View, u64)) -> Result<Self> {
        let mut layout = old.layout.clone();
        layout.forget(|name| live.options.covers(&name.database));
        let names = after.0.databases().map(|database| Ok(database?.name)).collect::<Result<Vec<_>>>()?;
        layout.anchor_databases(after.1, names.into_iter().filter(|name| live.options.covers(name)));
        Ok(Self { live, old, after, layout })
    }

    /// Gives the base an object, unless its anchor already leads to that.
    fn set(&mut self, owner: &Name, part: &Part, object: Option<Object>) -> Result<()> {
        let is_there = match self.layout.anchor(owner) {
            None => object.is_none(),
            Some(anchor) if anchor.commit != self.after.1 => false,
            Some(anchor) => match (Object::read(self.after.0, &anchor.name, part)?, &object) {
                (Some(there), Some(object)) => there.has_content_of(object),
                (there, object) => there.is_none() && object.is_none(),
            },
        };
        let objects = self.layout.objects.entry(owner.clone()).or_default();
        drop(if is_there { objects.remove(part) } else { objects.insert(part.clone(), object) });
        Ok(())
    }

    fn keep_object(&mut self, owner: &Name, part: &Part) -> Result<()> {
        self.set(owner, part, self.old.get(owner, part)?)
    }

    /// Leaves the base of a table, or of a database with its tables, as it was.
    fn keep_whole(&mut self, name: &Name) {
        self.layout.copy_whole(&self.old.layout, name);
    }

    /// For a table that the store has deleted and the live catalog has.
    fn take_live_table(&mut self, name: &Name) -> Result<()> {
        let live = &self.live.view;
        if self.old.first_change(name, Side::Theirs, live, name)?.is_none() {
            self.keep_whole(name);
            return Ok(());
        }
        self.layout.anchors.insert(name.clone(), None);
        for part in [Part::Definition].into_iter().chain(name.named_parts(live)?) {
            self.set(name, &part, Object::read(live, name, &part)?)?;
        }
        for partition in live.partitions(name.pair().0, name.pair().1) {
            let partition = partition?;
            self.set(name, &Part::Partition(partition.values.clone()), Some(Object::Partition(partition)))?;
        }
        Ok(())
    }

    /// The live catalog renames nothing, so the base has its names.
    pub(super) fn after_pull(mut self, entries: &[Entry]) -> Result<Layout> {
        let (after, commit) = self.after;
        let databases = entries.iter().filter(|entry| entry.name.table.is_none());
        let live_names =
            BTreeMap::from_iter(databases.map(|entry| (&entry.name.database, &entry.base.database)));
        // First, whatever the store has under a name that the live catalog does not know.
        for entry in entries.iter().filter(|entry| entry.name != entry.base || entry.sides[THEIRS].is_none())
        {
            let database =
                live_names.get(&entry.name.database).copied().unwrap_or(&entry.name.database).clone();
            match &entry.name.table {
                None => drop(self.layout.anchors.remove(&entry.name)),
                Some(_) if entry.name.is_in(after)? => {
                    drop(self.layout.anchors.insert(Name { database, ..entry.name.clone() }, None))
                }
                Some(_) => {}
            }
        }
        for entry in entries {
            let (name, is_kept) = (&entry.base, entry.name.is_in(after)?);
            match &entry.sides {
                _ if entry.is_hidden() => self.keep_whole(name),
                [_, None] => {}
                _ if name.table.is_some() && !is_kept => self.take_live_table(name)?,
                _ => {
                    if entry.is_replaced && !self.live.options.force && self.live.options.prefer.is_none() {
                        self.keep_whole(name);
                    } else if !is_kept || entry.name != *name {
                        let anchor = is_kept.then(|| Anchor { commit, name: entry.name.clone() });
                        self.layout.anchors.insert(name.clone(), anchor);
                    }
                    for (part, outcome) in &entry.steps {
                        match outcome {
                            Outcome::Take(Side::Theirs)
                                if is_kept && !entry.is_replaced && *part != Part::Definition => {}
                            Outcome::Unread => self.keep_object(name, part)?,
                            _ => self.set(name, part, self.live.object(self.old, name, part)?)?,
                        }
                    }
                }
            }
        }
        Ok(self.layout.tidied())
    }

    /// `is_pending` tells whether a step of an entry, each by its index, has left something to send.
    pub(super) fn after_push(
        mut self,
        entries: &[Entry],
        is_pending: impl Fn(usize, usize) -> bool,
    ) -> Result<Layout> {
        for (at, entry) in entries.iter().enumerate() {
            let (name, is_lone) = (&entry.base, entry.sides.iter().any(Option::is_none));
            let pending =
                Vec::from_iter(entry.steps.iter().enumerate().filter(|(step, _)| is_pending(at, *step)));
            let is_undecided = matches!(entry.definition(), Some(Outcome::Conflict | Outcome::Unread));
            if pending.is_empty() {
                continue;
            } else if name.table.is_some() && (is_lone || is_undecided || entry.is_replaced)
                || is_lone && is_undecided
            {
                self.keep_whole(name);
                continue;
            } else if entry.sides[OURS].is_none() {
                self.layout.anchors.insert(name.clone(), None);
            }
            pending.into_iter().try_for_each(|(_, (part, _))| self.keep_object(name, part))?;
        }
        Ok(self.layout.tidied())
    }
}
