//! Deciding what becomes of a definition, a partition or a small object that differs between the sides.

use std::collections::BTreeSet;

use super::members::{self, POINTER};
use super::pairing::Pair;
use super::walk::{DELETED, Walk, against, first_edit, shown_name};
use super::{Conflict, Name, OURS, Object, Outcome, Part, Side, THEIRS};
use crate::base::error::{Error, Result};
use crate::catalog::history::{Aspect, Edit};
use crate::model::secret::hidden_if_secret;

const NO_BASE: &str = "(no base)";

impl Walk<'_> {
    pub(super) fn definition(
        &mut self,
        pair: &Pair,
        winner: Option<Side>,
    ) -> Result<Option<(Part, Outcome)>> {
        let (mut objects, base) =
            (self.read(pair, &Part::Definition)?, self.base.get(&pair.base, &Part::Definition)?);
        let is_completed = match &mut objects {
            [Some(ours), Some(theirs)] => {
                let known = base.as_ref().filter(|_| winner != Some(Side::Theirs)).unwrap_or(ours);
                self.rules.visibility.complete(&pair.base, theirs, known)
            }
            _ => false,
        };
        let outcome = match self.decide(pair, &Part::Definition, base.as_ref(), &objects, winner)? {
            // Their view lacks what was added to the object.
            Some(Outcome::Take(Side::Theirs)) if is_completed => {
                objects[THEIRS].clone().map(|object| Outcome::Merged(object.into()))
            }
            outcome => outcome,
        };
        let guarded = outcome.map(|outcome| self.guard_pointer(pair, base.as_ref(), &objects, outcome));
        Ok(guarded.map(|outcome| (Part::Definition, outcome)))
    }

    /// Turns an outcome into a conflict if the target's Iceberg table would lose commits by it.
    fn guard_pointer(
        &mut self,
        pair: &Pair,
        base: Option<&Object>,
        objects: &[Option<Object>; 2],
        outcome: Outcome,
    ) -> Outcome {
        let (tables, base) =
            (objects.each_ref().map(|object| object.as_ref()?.as_table()), base.and_then(Object::as_table));
        let new = match &outcome {
            Outcome::Take(side) => tables[*side as usize],
            Outcome::Merged(object) => object.as_table(),
            _ => None,
        };
        let (Some(old), Some(new)) = (tables[self.rules.target as usize], new) else { return outcome };
        let has_committed = base.is_some_and(|base| base.metadata_location() != old.metadata_location());
        // A table that was dropped and created again starts a new line of metadata files.
        let is_created_again = self.rules.target == Side::Ours
            && new.create_time != old.create_time
            && new.create_time >= old.update_time;
        let loses_commits = if has_committed {
            new.metadata_location() != old.metadata_location() && !new.follows_pointer_of(old)
        } else {
            new.rewinds_pointer_of(old) && !is_created_again && !self.rules.may_rewind
        };
        if self.rules.force || !loses_commits || old.metadata_location().is_none() {
            return outcome;
        }
        let pointers = [base, tables[OURS], tables[THEIRS]]
            .map(|table| Some(hidden_if_secret(POINTER, table?.metadata_location()?).to_string()));
        self.conflicts.push(Conflict::new(
            shown_name(pair),
            &Part::Definition,
            format!("parameter {POINTER}"),
            pointers,
        ));
        Outcome::Conflict
    }

    pub(super) fn named_parts(&mut self, pair: &Pair, winner: Option<Side>) -> Result<Vec<(Part, Outcome)>> {
        let (mut parts, mut steps): (BTreeSet<Part>, _) = (self.base.named_parts(&pair.base)?, Vec::new());
        for (view, name) in self.sides.into_iter().zip(&pair.sides) {
            parts.extend(name.as_ref().map(|name| name.named_parts(view)).transpose()?.into_iter().flatten());
        }
        parts.retain(|part| matches!(part, Part::Other(kind, _) if (self.rules.covers)(*kind)));
        for part in parts {
            let (objects, base) = (self.read(pair, &part)?, self.base.get(&pair.base, &part)?);
            let is_read = pair.sides[THEIRS].is_none()
                || self.rules.visibility.has_read(part.kind(&pair.base), &pair.base.database);
            let outcome = if is_read || objects[THEIRS].is_some() {
                self.decide(pair, &part, base.as_ref(), &objects, winner)?
            } else {
                Some(Outcome::Unread)
            };
            steps.extend(outcome.map(|outcome| (part, outcome)));
        }
        Ok(steps)
    }

    pub(super) fn partitions(
        &mut self,
        pair: &Pair,
        names: [&Name; 2],
        winner: Option<Side>,
        steps: &mut Vec<(Part, Outcome)>,
    ) -> Result<()> {
        let names = names.map(|name| (name.database.clone(), name.table.clone().unwrap_or_default()));
        self.changed.each_partition(self.sides, names.each_ref(), [true; 2], |partitions| {
            let values = partitions.iter().flatten().next().map(|partition| partition.values.clone());
            let (part, objects) = (
                Part::Partition(values.unwrap_or_default()),
                partitions.map(|found| found.map(Object::Partition)),
            );
            if !is_equal(&objects) {
                let base = self.base.get(&pair.base, &part)?;
                steps.extend(
                    self.decide(pair, &part, base.as_ref(), &objects, winner)?.map(|outcome| (part, outcome)),
                );
            }
            Ok(())
        })
    }

    /// `None` if the sides are equal.
    pub(super) fn decide(
        &mut self,
        pair: &Pair,
        part: &Part,
        base: Option<&Object>,
        objects: &[Option<Object>; 2],
        winner: Option<Side>,
    ) -> Result<Option<Outcome>> {
        if is_equal(objects) {
            return Ok(None);
        }
        let (owner, won) =
            (shown_name(pair), |side: Option<Side>| side.map_or(Outcome::Conflict, Outcome::Take));
        Ok(Some(match (winner, base, objects) {
            (Some(side), ..) => Outcome::Take(side),
            (_, Some(base), [Some(ours), Some(theirs)]) => self.merge(owner, part, [base, ours, theirs])?,
            (_, None, [Some(ours), Some(theirs)]) => {
                let mut edits = theirs.edits_to(&ours.clone().without_filled_default(theirs));
                // Importing a table makes up a bare database for it, which says nothing.
                edits.retain(|edit| edit.edit != Edit::Removed || !matches!(ours, Object::Database(..)));
                let is_alike = edits.is_empty();
                // The first of a table's columns is enough to show that it is another one.
                edits.dedup_by(|a, b| [a.aspect, b.aspect] == [Aspect::Column; 2]);
                let conflicts = edits.into_iter().map(|edit| {
                    Conflict::new(owner, part, edit.subject(), [Some(NO_BASE.to_owned()), edit.to, edit.from])
                });
                won(if is_alike { Some(Side::Theirs) } else { self.resolve(conflicts) })
            }
            (_, base, _) => {
                let holder = if objects[OURS].is_some() { Side::Ours } else { Side::Theirs };
                let edit = base
                    .zip(objects[holder as usize].as_ref())
                    .map(|(base, own)| first_edit(owner, part, holder, Some(base.clone()), own));
                won(match edit {
                    None => Some(holder),
                    Some(None) => Some(holder.other()),
                    Some(Some(edit)) => self.resolve([against(edit, holder.other(), DELETED)]),
                })
            }
        }))
    }

    fn merge(&mut self, owner: &Name, part: &Part, objects: [&Object; 3]) -> Result<Outcome> {
        let [base, ours, theirs] = objects;
        if base.has_content_of(ours) {
            return Ok(Outcome::Take(Side::Theirs));
        } else if base.has_content_of(theirs) {
            return Ok(Outcome::Take(Side::Ours));
        }
        let published = if self.base.related().is_some() { Side::Ours } else { Side::Theirs };
        let winner = self.rules.prefer.map(|side| if self.rules.keeps_base { 0 } else { 1 + side as usize });
        let (json, clashes) = members::merge(&objects.map(Object::to_mergeable_json), winner, published);
        if !clashes.is_empty() {
            self.conflicts.extend(
                clashes.into_iter().map(|(member, values)| Conflict::new(owner, part, member, values)),
            );
            return Ok(Outcome::Conflict);
        }
        let merged = theirs
            .like(json)
            .map_err(|fault| Error::invalid(format!("{} cannot be merged: {fault}", owner.full())))?;
        Ok(if merged.has_content_of(theirs) {
            Outcome::Take(Side::Theirs)
        } else {
            Outcome::Merged(merged.into())
        })
    }
}

pub(super) fn is_equal(objects: &[Option<Object>; 2]) -> bool {
    match objects {
        [Some(ours), Some(theirs)] => ours.has_content_of(theirs),
        [ours, theirs] => ours.is_none() && theirs.is_none(),
    }
}
