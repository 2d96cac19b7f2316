//! Deciding what becomes of each database and table that differs between the sides.

use std::collections::BTreeMap;

use super::members::POINTER;
use super::pairing::{Group, Pair, pair_all};
use super::{Base, Conflict, Entry, Name, OURS, Object, Outcome, Part, Rules, Side, THEIRS};
use crate::base::error::Result;
use crate::catalog::{Changed, View};
use crate::model::name::folded;
use crate::model::secret::hidden_if_secret;
use crate::model::{Table, Text};

pub(super) const DELETED: &str = "(deleted)";

pub(super) struct Walk<'a> {
    pub(super) base: &'a Base,
    pub(super) sides: [&'a View; 2],
    pub(super) rules: Rules<'a>,
    pub(super) changed: &'a Changed,
    /// The base's names of what we have renamed and they have deleted, by the new names. Where renames
    /// are not followed, these would pass for new objects.
    deleted_under_former_name: BTreeMap<Name, Name>,
    pub(super) entries: Vec<Entry>,
    pub(super) conflicts: Vec<Conflict>,
}

pub(super) fn walk(base: &Base, sides: [&View; 2], rules: Rules<'_>) -> Result<(Vec<Entry>, Vec<Conflict>)> {
    let groups = pair_all(base, sides, rules)?;
    let changed = &Changed::between(sides)?;
    let (deleted_under_former_name, entries, conflicts) = Default::default();
    let mut walk = Walk { base, sides, rules, changed, deleted_under_former_name, entries, conflicts };
    if !rules.follow_renames {
        for pair in groups.iter().flat_map(|(database, tables)| std::iter::once(database).chain(tables)) {
            if pair.in_base
                && pair.sides[THEIRS].is_none()
                && let Some(Some(new)) = base.name_in(sides[OURS], &pair.base)?
                && new != pair.base
                && !rules.visibility.hides(&pair.base, false)?
            {
                walk.deleted_under_former_name.insert(new, pair.base.clone());
            }
        }
    }
    walk.check_reused_names(&groups)?;
    if !walk.conflicts.is_empty() {
        // Whatever else was found in those databases would come from comparing the wrong ones.
        return Ok((Vec::new(), walk.conflicts));
    }
    groups.iter().try_for_each(|group| walk.database(group, &groups))?;
    walk.follow_renamed_databases();
    walk.resources()?;
    Ok((walk.entries, walk.conflicts))
}

/// A conflict in which `side` has made this change. The other side's value is still to be set.
pub(super) fn one_sided(
    owner: &Name,
    part: &Part,
    side: Side,
    member: String,
    [from, to]: [Option<String>; 2],
) -> Conflict {
    let mut values = [from, None, None];
    values[1 + side as usize] = to;
    Conflict::new(owner, part, member, values)
}

pub(super) fn against(mut conflict: Conflict, side: Side, value: &str) -> Conflict {
    *(if side == Side::Ours { &mut conflict.ours } else { &mut conflict.theirs }) = Some(value.to_owned());
    conflict
}

/// The first edit that a side has made to an object that it has.
pub(super) fn first_edit(
    owner: &Name,
    part: &Part,
    side: Side,
    base: Option<Object>,
    own: &Object,
) -> Option<Conflict> {
    let Some(base) = base else {
        return Some(one_sided(
            owner,
            part,
            side,
            "definition".to_owned(),
            [None, Some("(added)".to_owned())],
        ));
    };
    let detail = base.without_filled_default(own).edits_to(own).into_iter().next()?;
    Some(one_sided(owner, part, side, detail.subject(), [detail.from, detail.to]))
}

/// The name and the type of each partition key.
fn key_names(table: Option<&Object>) -> Vec<String> {
    let keys = table.and_then(Object::as_table).map_or(&[][..], Table::keys);
    keys.iter().map(|key| format!("{} {}", folded(&key.name), key.hive_type())).collect()
}

impl Base {
    /// The first thing that a side has changed or added in a database's or table's own objects.
    pub(crate) fn first_change(
        &self,
        owner: &Name,
        side: Side,
        view: &View,
        name: &Name,
    ) -> Result<Option<Conflict>> {
        let definition = self.first_edit_of([Part::Definition], owner, side, view, name)?;
        definition
            .map_or_else(|| self.first_change_of_parts(owner, side, view, name), |found| Ok(Some(found)))
    }

    fn first_edit_of(
        &self,
        parts: impl IntoIterator<Item = Part>,
        owner: &Name,
        side: Side,
        view: &View,
        name: &Name,
    ) -> Result<Option<Conflict>> {
        for part in parts {
            if let Some(own) = Object::read(view, name, &part)?
                && let Some(edit) = first_edit(name, &part, side, self.get(owner, &part)?, &own)
            {
                return Ok(Some(edit));
            }
        }
        Ok(None)
    }

    fn first_change_of_parts(
        &self,
        owner: &Name,
        side: Side,
        view: &View,
        name: &Name,
    ) -> Result<Option<Conflict>> {
        let (named, (database, table)) =
            (self.first_edit_of(name.named_parts(view)?, owner, side, view, name)?, name.pair());
        if named.is_some()
            || name.table.is_none()
            || self.partitions_fingerprint(owner)? == Some(view.partitions_fingerprint(database, table)?)
        {
            return Ok(named);
        }
        for partition in view.partitions(database, table) {
            let partition = partition?;
            let (part, own) = (Part::Partition(partition.values.clone()), Object::Partition(partition));
            if let Some(edit) = first_edit(name, &part, side, self.get(owner, &part)?, &own) {
                return Ok(Some(edit));
            }
        }
        Ok(None)
    }
}

impl Walk<'_> {
    fn forced(&self) -> Option<Side> {
        self.rules.force.then(|| self.rules.target.other())
    }

    /// Gives the side that wins, or else records the conflicts.
    pub(super) fn resolve(&mut self, conflicts: impl IntoIterator<Item = Conflict>) -> Option<Side> {
        if self.rules.prefer.is_none() {
            self.conflicts.extend(conflicts);
        }
        self.rules.prefer
    }

    fn push(&mut self, pair: &Pair, is_replaced: bool, steps: Vec<(Part, Outcome)>) {
        if steps.is_empty() && pair.is_renamed == [false; 2] {
            return;
        }
        let own = |side: usize| pair.sides[side].clone();
        let name = match pair.is_renamed {
            [true, true] if own(OURS) != own(THEIRS) => {
                let names = [Some(pair.base.clone()), own(OURS), own(THEIRS)].map(|name| Some(name?.full()));
                let conflict = Conflict::new(&pair.base, &Part::Definition, "name".to_owned(), names);
                own(self.resolve([conflict]).unwrap_or(Side::Ours) as usize)
            }
            [false, true] => own(THEIRS),
            _ => own(OURS).or(own(THEIRS)),
        };
        let (base, name) = (pair.base.clone(), name.unwrap_or_else(|| pair.base.clone()));
        self.entries.push(Entry {
            base,
            sides: pair.sides.clone(),
            name,
            is_replaced,
            is_adopted: false,
            steps,
        });
    }

    /// Puts each table in its database under the name that the database ends up with.
    fn follow_renamed_databases(&mut self) {
        let databases = self.entries.iter().filter(|entry| entry.name.table.is_none());
        let renamed: BTreeMap<Text, Text> = databases
            .flat_map(|entry| {
                entry.sides.iter().flatten().map(|side| (side.database.clone(), entry.name.database.clone()))
            })
            .collect();
        for entry in &mut self.entries {
            entry.name.database = renamed.get(&entry.name.database).unwrap_or(&entry.name.database).clone();
        }
    }

    /// Records a database or table that their side only seems to lack.
    fn is_hidden(&mut self, pair: &Pair) -> Result<bool> {
        let is_new = !pair.in_base && self.forced() != Some(Side::Theirs);
        let is_hidden = pair.sides[THEIRS].is_none() && self.rules.visibility.hides(&pair.base, is_new)?;
        if is_hidden {
            self.push(pair, false, vec![(Part::Definition, Outcome::Unread)]);
        }
        Ok(is_hidden)
    }

    /// The first change that `side` has made to a database or table that it has, a rename included.
    pub(super) fn first_change(&self, pair: &Pair, side: Side) -> Result<Option<Conflict>> {
        let Some(name) = &pair.sides[side as usize] else { return Ok(None) };
        if pair.is_renamed[side as usize] {
            let names = [&pair.base, name].map(|name| Some(name.full()));
            return Ok(Some(one_sided(name, &Part::Definition, side, "name".to_owned(), names)));
        }
        self.base.first_change(&pair.base, side, self.sides[side as usize], name)
    }

    /// Who wins a database or table that only `holder` has: that side if it is new, and else the side
    /// that deleted it, unless one of `contents` has changed. `None` is a conflict.
    fn lone<'p>(
        &mut self,
        pair: &Pair,
        holder: Side,
        contents: impl IntoIterator<Item = &'p Pair>,
    ) -> Result<Option<Side>> {
        if !pair.in_base {
            let Some(former) =
                self.deleted_under_former_name.get(&pair.base).filter(|_| holder == Side::Ours)
            else {
                return Ok(Some(holder));
            };
            let names = [former, &pair.base].map(|name| Some(name.full()));
            let renamed = one_sided(former, &Part::Definition, holder, "name".to_owned(), names);
            return Ok(self.resolve([against(renamed, Side::Theirs, DELETED)]));
        }
        let mut first = None;
        for pair in contents {
            // Only `force` discards an Iceberg table's commits.
            if holder == self.rules.target
                && self.rules.prefer == Some(holder.other())
                && let Some(commit) = self.new_commit(pair, holder)?
            {
                self.conflicts.push(against(commit, holder.other(), DELETED));
                return Ok(None);
            }
            first = if first.is_some() { first } else { self.first_change(pair, holder)? };
        }
        Ok(first
            .map_or(Some(holder.other()), |change| self.resolve([against(change, holder.other(), DELETED)])))
    }

    /// The move of an Iceberg table's pointer on a side, if it has made one.
    fn new_commit(&self, pair: &Pair, side: Side) -> Result<Option<Conflict>> {
        let tables = [
            self.base.get(&pair.base, &Part::Definition)?,
            self.read(pair, &Part::Definition)?[side as usize].take(),
        ];
        let pointers = tables.map(|table| {
            Some(hidden_if_secret(POINTER, table?.as_table()?.metadata_location()?).to_string())
        });
        let has_moved = pointers[1].is_some() && pointers[0] != pointers[1];
        Ok(has_moved.then(|| {
            one_sided(shown_name(pair), &Part::Definition, side, format!("parameter {POINTER}"), pointers)
        }))
    }

    fn database(&mut self, (pair, tables): &Group, groups: &[Group]) -> Result<()> {
        if self.is_hidden(pair)? {
            return Ok(());
        }
        let mut winner = self.forced();
        if let Some(holder) = sole_side(pair).filter(|_| winner.is_none()) {
            let home = pair.sides[holder as usize].as_ref().map(|name| &name.database);
            let is_inside =
                |table: &&Pair| table.sides[holder as usize].as_ref().map(|name| &name.database) == home;
            // A table that the other side moved out is not deleted with the database.
            let own = tables.iter().filter(|table| sole_side(table).is_some());
            let moved = groups
                .iter()
                .flat_map(|(_, tables)| tables)
                .filter(|table| table.is_renamed[holder as usize]);
            winner = self.lone(pair, holder, [pair].into_iter().chain(own.chain(moved).filter(is_inside)))?;
            if winner.is_none() {
                self.push(pair, false, vec![(Part::Definition, Outcome::Conflict)]);
                return Ok(());
            }
        }
        let mut steps = Vec::from_iter(self.definition(pair, winner)?);
        steps.extend(self.named_parts(pair, winner)?);
        self.push(pair, false, steps);
        for table in tables {
            let is_inside = (0..2).all(|side| !table.is_renamed[side]);
            if pair.sides[THEIRS].is_none() || !self.is_hidden(table)? {
                self.table(table, winner.filter(|_| is_inside).or(self.forced()))?;
            }
        }
        Ok(())
    }

    fn table(&mut self, pair: &Pair, mut winner: Option<Side>) -> Result<()> {
        let [Some(ours), Some(theirs)] = &pair.sides else {
            if let Some(holder) = sole_side(pair) {
                let winner = if winner.is_some() { winner } else { self.lone(pair, holder, [pair])? };
                self.push(
                    pair,
                    false,
                    vec![(Part::Definition, winner.map_or(Outcome::Conflict, Outcome::Take))],
                );
            }
            return Ok(());
        };
        let fingerprints = |view: &View, name: &Name| -> Result<_> {
            let (database, table) = name.pair();
            Ok([
                view.table_fingerprint(database, table)?,
                view.documents_fingerprint(database, table)?,
                view.partitions_fingerprint(database, table)?,
            ])
        };
        let fingerprints = [fingerprints(self.sides[OURS], ours)?, fingerprints(self.sides[THEIRS], theirs)?];
        if fingerprints[OURS] == fingerprints[THEIRS] {
            self.push(pair, false, Vec::new());
            return Ok(());
        }
        let is_replaced = [self.is_replaced(pair, Side::Ours)?, self.is_replaced(pair, Side::Theirs)?];
        if winner.is_none()
            && let Some(conflict) = self.conflict_of_whole_table(pair, is_replaced)?
        {
            winner = self.resolve([conflict]);
            if winner.is_none() {
                self.push(pair, false, vec![(Part::Definition, Outcome::Conflict)]);
                return Ok(());
            }
        }
        // The table that wins over one that is another has its own name too.
        let is_renamed = winner.filter(|_| is_replaced.contains(&true) && pair.is_renamed.contains(&true));
        let pair = &Pair {
            is_renamed: is_renamed.map_or(pair.is_renamed, |winner| Side::BOTH.map(|side| side == winner)),
            ..pair.clone()
        };
        // Grants follow ids, so another table's content never goes into ours: that table takes its place.
        let id = |side: usize, name: &Name| self.sides[side].id_of(&name.database, name.table.as_deref());
        let is_another = self.base.related().is_some() && id(OURS, ours)? != id(THEIRS, theirs)?;
        let is_adopted = is_another && winner.map_or(is_replaced[THEIRS], |winner| winner == Side::Theirs);
        let mut steps = Vec::from_iter(self.definition(pair, winner.or(is_adopted.then_some(Side::Theirs)))?);
        let wins_by_name =
            is_another && !pair.in_base && self.rules.prefer == Some(Side::Theirs) && !steps.is_empty();
        if (is_adopted || wins_by_name) && !matches!(steps[..], [(_, Outcome::Conflict)]) {
            self.push(pair, is_replaced[OURS], vec![(Part::Definition, Outcome::Take(Side::Theirs))]);
            self.entries.last_mut().into_iter().for_each(|entry| entry.is_adopted = true);
            return Ok(());
        }
        // Two different tables of one name have no partitions in common.
        if pair.in_base || !matches!(steps[..], [(_, Outcome::Conflict)]) {
            steps.extend(self.named_parts(pair, winner)?);
            if fingerprints[OURS][2] != fingerprints[THEIRS][2] {
                self.partitions(pair, [ours, theirs], winner, &mut steps)?;
            }
            if winner != Some(Side::Ours) && !is_replaced[OURS] {
                steps.extend(self.base.statistics_changed(pair, self.sides[THEIRS], theirs)?);
            }
        }
        self.push(pair, is_replaced[OURS], steps);
        Ok(())
    }

    fn is_replaced(&self, pair: &Pair, side: Side) -> Result<bool> {
        let (view, own) = (self.sides[side as usize], &pair.sides[side as usize]);
        match (
            self.base.name_in(view, &pair.base)?,
            self.base.related().filter(|_| pair.in_base).zip(own.as_ref()),
        ) {
            (Some(followed), _) => Ok(followed != *own),
            // In a revert their side is older than the base, and may have the table that the base's has replaced.
            (None, Some((base, own))) => {
                view.id_of(&own.database, own.table.as_deref())?.map_or(Ok(false), |id| base.knows(id))
            }
            (None, None) => Ok(false),
        }
    }

    pub(super) fn read(&self, pair: &Pair, part: &Part) -> Result<[Option<Object>; 2]> {
        let read = |side: usize| {
            pair.sides[side].as_ref().map_or(Ok(None), |name| Object::read(self.sides[side], name, part))
        };
        Ok([read(OURS)?, read(THEIRS)?])
    }

    /// One side's changes were made to a table that the other has replaced, or given other partition keys.
    fn conflict_of_whole_table(&self, pair: &Pair, is_replaced: [bool; 2]) -> Result<Option<Conflict>> {
        let Some(base) = self.base.get(&pair.base, &Part::Definition)? else { return Ok(None) };
        let (base_keys, keys) = (
            key_names(Some(&base)),
            self.read(pair, &Part::Definition)?.map(|table| key_names(table.as_ref())),
        );
        for side in Side::BOTH {
            let (own, other) = (side as usize, side.other());
            let (view, Some(name)) = (self.sides[1 - own], &pair.sides[1 - own]) else { continue };
            let found = if is_replaced[own] {
                let change = self.first_change(pair, other)?;
                change.map(|change| against(change, side, "(the table was replaced)"))
            } else if keys[own] != base_keys && keys[own] != keys[1 - own] {
                let new_keys = format!("(the partition keys are now: {})", keys[own].join(", "));
                self.base
                    .first_change_of_parts(&pair.base, other, view, name)?
                    .map(|change| against(change, side, &new_keys))
            } else {
                None
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

/// The side that has it, if only one does.
fn sole_side(pair: &Pair) -> Option<Side> {
    match pair.sides {
        [Some(_), None] => Some(Side::Ours),
        [None, Some(_)] => Some(Side::Theirs),
        _ => None,
    }
}

pub(super) fn shown_name(pair: &Pair) -> &Name {
    pair.sides.iter().flatten().next().unwrap_or(&pair.base)
}
