//! The base of a live catalog for a branch that has the commits of two others, each pulled or pushed without the other.
//!
//! It is the three-way merge of their bases, from the one that they last shared. Their merged content cannot tell it:
//! work that both had may have been pushed by only one.

use std::collections::BTreeSet;

use super::parts::is_equal;
use super::{Base, Layout, Merge, Name, Object, Part, Side, members};
use crate::base::error::Result;
use crate::catalog::{Changed, View};
use crate::model::Text;

impl Name {
    fn is_within(&self, whole: &Self) -> bool {
        self == whole || (whole.table.is_none() && self.database == whole.database)
    }
}

impl Layout {
    fn forget_whole(&mut self, name: &Name) {
        match name.table {
            Some(_) => drop((self.anchors.remove(name), self.objects.remove(name))),
            None => self.forget(|own| own.is_within(name)),
        }
    }

    /// Gives a table, or a database with its tables, the base that it has in `other`.
    pub(crate) fn copy_whole(&mut self, other: &Self, name: &Name) {
        self.anchors.insert(name.clone(), other.anchor(name));
        let anchors = other.anchors.range(name..).take_while(|(own, _)| own.is_within(name));
        self.anchors.extend(anchors.map(|(name, anchor)| (name.clone(), anchor.clone())));
        let objects = other.objects.range(name..).take_while(|(own, _)| own.is_within(name));
        self.objects.extend(objects.map(|(name, objects)| (name.clone(), objects.clone())));
    }
}

impl Base {
    fn has_exceptions_in(&self, database: &Name) -> bool {
        let is_inside = |name: &Name| name.is_within(database);
        self.layout.anchors.range(database..).nth(1).is_some_and(|(name, _)| is_inside(name))
            || self
                .layout
                .objects
                .range(database..)
                .take_while(|(name, _)| is_inside(name))
                .any(|(_, own)| !own.is_empty())
    }
}

/// The tables that one of the bases has in a database.
fn tables_of(bases: &[&Base], database: &Text) -> Result<BTreeSet<Name>> {
    let names = bases.iter().map(|base| base.table_names(database)).collect::<Result<Vec<_>>>()?;
    Ok(names.iter().flatten().map(|table| Name::table(database, table)).collect())
}

/// The parts of a database or table in which two bases may differ.
fn parts_to_compare(bases: [&Base; 2], name: &Name) -> Result<BTreeSet<Part>> {
    let mut parts = BTreeSet::from([Part::Definition]);
    for base in bases {
        parts.extend(base.named_parts(name)?);
        parts.extend(base.layout.objects.get(name).into_iter().flat_map(|own| own.keys().cloned()));
    }
    if name.table.is_none() {
        return Ok(parts);
    }
    match [bases[0].source(name)?, bases[1].source(name)?] {
        [Some(one), Some(other)] => {
            let views = [one.0, other.0];
            let names = [one.1, other.1].map(|name| (name.database, name.table.unwrap_or_default()));
            let fingerprint =
                |side: usize| views[side].partitions_fingerprint(&names[side].0, &names[side].1);
            if fingerprint(0)? != fingerprint(1)? {
                Changed::anywhere().each_partition(views, names.each_ref(), [true; 2], |partitions| {
                    parts.extend(partitions.into_iter().flatten().map(|found| Part::Partition(found.values)));
                    Ok(())
                })?;
            }
        }
        sources => {
            for (view, name) in sources.into_iter().flatten() {
                for partition in view.partitions(name.pair().0, name.pair().1) {
                    parts.insert(Part::Partition(partition?.values));
                }
            }
        }
    }
    Ok(parts)
}

/// Whether two bases agree on a table, or on a database with its tables.
fn agree(bases: [&Base; 2], name: &Name) -> Result<bool> {
    let has = [bases[0].has(name)?, bases[1].has(name)?];
    if has != [true; 2] {
        return Ok(has == [false; 2]);
    }
    if name.table.is_none()
        && !bases.iter().any(|base| base.has_exceptions_in(name))
        && let [Some((one, here)), Some((other, there))] = [bases[0].source(name)?, bases[1].source(name)?]
    {
        return Ok(one.database_fingerprint(&here.database)? == other.database_fingerprint(&there.database)?);
    }
    for part in parts_to_compare(bases, name)? {
        if !is_equal(&[bases[0].get(name, &part)?, bases[1].get(name, &part)?]) {
            return Ok(false);
        }
    }
    let tables = if name.table.is_none() { tables_of(&bases, &name.database)? } else { BTreeSet::new() };
    tables.iter().try_fold(true, |all, table| Ok(all && agree(bases, table)?))
}

struct Join<'a> {
    /// The shared base, ours and theirs.
    bases: [&'a Base; 3],
    /// The merged content. Of what one base has deleted and the other changed, the new one has what this has, so that a push sends neither.
    content: &'a View,
    /// The side whose value stands where both have changed one.
    winner: Side,
    layout: Layout,
}

impl Join<'_> {
    fn take_theirs(&mut self, name: &Name) -> Result<()> {
        let theirs = self.bases[2];
        self.layout.forget_whole(name);
        if name.table.is_some() || theirs.has(name)? {
            self.layout.copy_whole(&theirs.layout, name);
        }
        Ok(())
    }

    fn whole(&mut self, name: &Name) -> Result<()> {
        let [shared, ours, theirs] = self.bases;
        if agree([shared, theirs], name)? {
            return Ok(());
        } else if agree([shared, ours], name)? {
            return self.take_theirs(name);
        } else if !(ours.has(name)? && theirs.has(name)?) {
            return if theirs.has(name)? == name.is_in(self.content)? {
                self.take_theirs(name)
            } else {
                Ok(())
            };
        }
        for part in parts_to_compare([ours, theirs], name)? {
            self.part(name, part)?;
        }
        if name.table.is_none() {
            tables_of(&[ours, theirs], &name.database)?.iter().try_for_each(|table| self.whole(table))?;
        }
        Ok(())
    }

    fn part(&mut self, owner: &Name, part: Part) -> Result<()> {
        let get = |at: usize| self.bases[at].get(owner, &part);
        let (objects, winner) = ([get(0)?, get(1)?, get(2)?], 1 + self.winner as usize);
        let is_same = |a: usize, b: usize| is_equal(&[objects[a].clone(), objects[b].clone()]);
        let joined = match &objects {
            _ if is_same(0, 2) || is_same(1, 2) => return Ok(()),
            _ if is_same(0, 1) => objects[2].clone(),
            [Some(shared), Some(ours), Some(theirs)] => {
                let json = [shared, ours, theirs].map(Object::to_mergeable_json);
                // Columns come in the order that the merge of the content gives them, or a push would move them.
                let merged = members::merge(&json, Some(winner), Side::Ours).0;
                theirs.like(merged).ok().or_else(|| objects[winner].clone())
            }
            [None, ..] => objects[winner].clone(),
            [_, ours, theirs] => {
                Object::read(self.content, owner, &part)?.and(ours.clone().or(theirs.clone()))
            }
        };
        self.layout.objects.entry(owner.clone()).or_default().insert(part, joined);
        Ok(())
    }
}

/// `bases` are the shared one, ours and theirs. Where both have changed a value, the base follows the side that `merge` preferred, or else the `later` one.
pub(in crate::catalog::history) fn join_bases(
    bases: [&Base; 3],
    content: &View,
    later: Side,
    merge: Option<&Merge>,
) -> Result<Layout> {
    let winner = merge.and_then(|merge| merge.prefer).unwrap_or(later);
    let mut join = Join { bases, content, winner, layout: bases[1].layout.clone() };
    for database in &bases[1].layout.database_names() | &bases[2].layout.database_names() {
        join.whole(&Name::database(&database))?;
    }
    // A base follows a table by its id, and these now have theirs.
    for entry in merge.iter().flat_map(|merge| &merge.entries).filter(|entry| entry.is_adopted) {
        if bases[2].has(&entry.base)? {
            join.take_theirs(&entry.base)?;
        }
    }
    Ok(join.layout.tidied())
}
