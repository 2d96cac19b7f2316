//! Merging the objects that are outside the databases. They match by name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::pairing::Pair;
use super::parts::is_equal;
use super::walk::{DELETED, Walk};
use super::{Conflict, Entry, Name, OURS, Object, Outcome, Part, Side};
use crate::base::error::Result;
use crate::catalog::Category;
use crate::catalog::kinds::{Kind, SCHEMA, SCHEMA_VERSION};
use crate::model::Text;

/// The path of a schema, or of the one that a version is of.
fn schema_of(kind: Kind, key: &[Text]) -> Option<String> {
    let owner = (kind.spec.owner)(key).filter(|_| kind == SCHEMA_VERSION).map(|(_, path)| path.join("/"));
    owner.or((kind == SCHEMA).then(|| key.join("/")))
}

/// A version that was registered and deleted again leaves only these changed.
fn without_counters(mut object: Object) -> Object {
    if let Object::Other(_, Value::Object(members)) = &mut object {
        members.retain(|name, _| !["LatestVersion", "NextVersion"].contains(&name.as_str()));
    }
    object
}

/// The objects that a merge deletes, each with the index of its step and the side that deleted it.
type Deleted = BTreeMap<(Kind, String), (usize, Side)>;

fn owner_of(kind: Kind, key: &[Text]) -> Option<(Kind, String)> {
    (kind.spec.owner)(key).map(|(kind, path)| (kind, path.join("/")))
}

/// Takes back the deletion of what an object that stays is in.
fn keep_owners(mut owner: Option<(Kind, String)>, steps: &mut [(Part, Outcome)], deleted: &mut Deleted) {
    while let Some((at, side)) = owner.take().and_then(|owner| deleted.remove(&owner)) {
        if let (Part::Other(kind, key), outcome) = &mut steps[at] {
            (*outcome, owner) = (Outcome::Take(side.other()), owner_of(*kind, key));
        }
    }
}

impl Walk<'_> {
    /// The schemas that both sides have changed, one of them in its versions. Each version was checked against those before it, so
    /// two sides' versions never add up, and only ours can stay.
    fn contested_schemas(&mut self, differing: &[(Kind, [Option<Value>; 2])]) -> Result<BTreeSet<String>> {
        // Whether our side has changed it, whether theirs has, and whether a version differs.
        let mut schemas = BTreeMap::<_, [bool; 3]>::new();
        for (kind, sides) in differing {
            let key = sides.iter().flatten().next().map(kind.spec.key).unwrap_or_default();
            let Some(schema) = schema_of(*kind, &key) else { continue };
            let (base, found) = (
                self.base.get(&Name::catalog(), &Part::Other(*kind, key))?,
                schemas.entry(schema).or_default(),
            );
            for (has_changed, json) in found.iter_mut().zip(sides) {
                let own = json.clone().map(|json| Object::Other(*kind, json));
                *has_changed |= !is_equal(&[base.clone(), own].map(|object| object.map(without_counters)));
            }
            found[2] |= *kind == SCHEMA_VERSION;
        }
        schemas.retain(|_, found| *found == [true; 3] && !self.rules.force);
        for schema in schemas.keys().filter(|_| self.rules.prefer != Some(self.rules.target)) {
            let values = ["(earlier versions)", "(changed)", "(changed)"].map(|value| Some(value.to_owned()));
            self.conflicts.push(Conflict::new(
                &Name::catalog(),
                &Part::Other(SCHEMA.json(), vec![schema.into()]),
                "versions".to_owned(),
                values,
            ));
        }
        Ok(schemas.into_keys().collect())
    }

    pub(super) fn resources(&mut self) -> Result<()> {
        let mut differing = self.changed.resources(self.sides, Category::Definition)?;
        differing.retain(|(kind, _)| (self.rules.covers)(*kind));
        differing.sort_by_key(|(kind, _)| *kind);
        let (name, mut steps, mut deleted) = (Name::catalog(), Vec::new(), Deleted::new());
        let pair = Pair {
            base: name.clone(),
            in_base: true,
            sides: [Some(name.clone()), Some(name.clone())],
            is_renamed: [false; 2],
        };
        let contested = self.contested_schemas(&differing)?;
        for (kind, sides) in differing {
            let key = sides.iter().flatten().next().map(kind.spec.key).unwrap_or_default();
            if schema_of(kind, &key).is_some_and(|schema| contested.contains(&schema)) {
                if sides[OURS].is_some() {
                    keep_owners(owner_of(kind, &key), &mut steps, &mut deleted);
                }
                continue;
            }
            let (part, objects) = (
                Part::Other(kind, key.clone()),
                sides.map(|json| json.map(|json| Object::Other(kind, json))),
            );
            let base = self.base.get(&name, &part)?;
            let Some(mut outcome) = self.decide(&pair, &part, base.as_ref(), &objects, None)? else {
                continue;
            };
            let owner = owner_of(kind, &key);
            let is_kept = |outcome: &Outcome| match outcome {
                Outcome::Take(side) => objects[*side as usize].is_some(),
                other => matches!(other, Outcome::Merged(_)),
            };
            // One side has added it to something, such as a registry, that the other has deleted.
            if let Some(&(_, deleter)) =
                owner.as_ref().and_then(|owner| deleted.get(owner)).filter(|_| is_kept(&outcome))
            {
                let [ours, theirs] = objects
                    .each_ref()
                    .map(|object| Some(object.as_ref().map_or(DELETED, |_| "(added)").to_owned()));
                match self.resolve([Conflict::new(
                    &name,
                    &part,
                    "definition".to_owned(),
                    [None, ours, theirs],
                )]) {
                    None => outcome = Outcome::Conflict,
                    Some(winner) if winner == deleter => outcome = Outcome::Take(deleter),
                    Some(_) => keep_owners(owner, &mut steps, &mut deleted),
                }
            }
            if let Outcome::Take(side) = outcome
                && !is_kept(&outcome)
            {
                deleted.insert((kind, key.join("/")), (steps.len(), side));
            }
            steps.push((part, outcome));
        }
        if !steps.is_empty() {
            self.entries.push(Entry {
                base: name.clone(),
                sides: pair.sides,
                name,
                is_replaced: false,
                is_adopted: false,
                steps,
            });
        }
        Ok(())
    }
}
