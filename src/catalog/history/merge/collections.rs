//! What only a merge between commits of one catalog covers: column statistics, the governed model and the records of stacks.

use std::collections::BTreeMap;

use super::pairing::Pair;
use super::{Base, Conflict, Name, Outcome, Part, Side};
use crate::base::error::{ObjectKind, Result};
use crate::catalog::kinds::COLUMN_STATISTICS;
use crate::catalog::{Category, Changed, Collection, Entry, Transaction, View};

/// What our side takes of one collection.
pub(super) type Writes = (Collection, Vec<Entry>);

impl Base {
    /// The statistics that their side has set or deleted. They are measured and not chosen, so theirs are taken without a conflict.
    pub(super) fn statistics_changed(
        &self,
        table: &Pair,
        theirs: &View,
        name: &Name,
    ) -> Result<Vec<(Part, Outcome)>> {
        let Some(base) = self.related().filter(|_| table.in_base) else { return Ok(Vec::new()) };
        let fingerprint = |view: &View, name: &Name| view.documents_fingerprint(name.pair().0, name.pair().1);
        if fingerprint(base, &table.base)? == fingerprint(theirs, name)? {
            return Ok(Vec::new());
        }
        let (kind, mut differing) = (COLUMN_STATISTICS.json(), BTreeMap::new());
        for (view, name) in [(base, &table.base), (theirs, name)] {
            for json in view.objects(kind, &name.path())? {
                let json = json?;
                let (key, hash) = ((kind.spec.key)(&json), blake3::hash(json.to_string().as_bytes()));
                if differing.insert(key.clone(), hash) == Some(hash) {
                    differing.remove(&key);
                }
            }
        }
        Ok(differing.into_keys().map(|key| (Part::Other(kind, key), Outcome::Take(Side::Theirs))).collect())
    }
}

fn value(view: &View, collection: Collection, key: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(view.entry(collection, key)?.map(|row| row.value().to_vec()))
}

/// The entries that would make a collection of `from` equal to that of `to`.
fn differences([from, to]: [&View; 2], collection: Collection) -> Result<Vec<Entry>> {
    if from.collection_summary(collection)? == to.collection_summary(collection)? {
        return Ok(Vec::new());
    }
    let keys = Changed::anywhere().entries([from, to], collection)?;
    keys.into_iter().map(|key| value(to, collection, &key).map(|value| (key, value))).collect()
}

fn permissions_differ(one: &View, other: &View) -> Result<bool> {
    let permissions = Category::Permission.collection();
    Ok(one.collection_summary(permissions)? != other.collection_summary(permissions)?)
}

fn conflict(object: ObjectKind, name: &str) -> Conflict {
    let changed = || Some("(changed)".to_owned());
    let conflict = Conflict::new(
        &Name::catalog(),
        &Part::Definition,
        "definition".to_owned(),
        [Some("(as it was)".to_owned()), changed(), changed()],
    );
    Conflict { object, name: Some(name.into()), ..conflict }
}

/// A merge or a restore takes no permissions, so a stack's record must not say that theirs are in place. It keeps the resources that only ours has,
/// and forgets the hashes of those that differ. The next deployment then carries out both.
fn to_be_deployed(ours: Option<Vec<u8>>, theirs: Option<Vec<u8>>) -> Option<Vec<u8>> {
    let parsed =
        |row: &Option<Vec<u8>>| serde_json::from_slice::<serde_json::Value>(row.as_ref()?.get(1..)?).ok();
    let (old, Some(mut new)) = (parsed(&ours).unwrap_or_default(), parsed(&theirs)) else { return ours };
    let resources = new.get_mut("resources")?.as_object_mut()?;
    resources
        .iter_mut()
        .filter(|(id, own)| old["resources"][id] != **own)
        .for_each(|(_, own)| own["hash"] = "".into());
    for (id, own) in old["resources"].as_object().into_iter().flatten() {
        let id = if resources.get(id).is_some_and(|new| new["target"] != own["target"]) {
            format!("{id} (replaced)")
        } else {
            id.clone()
        };
        resources.entry(id).or_insert(own.clone());
    }
    Some([&theirs?[..1], new.to_string().as_bytes()].concat())
}

impl Transaction {
    /// Gives the stacks their records at `past`, once the catalog has been restored to that.
    pub(in crate::catalog::history) fn restore_stacks(&mut self, past: &View) -> Result<()> {
        let (mut stacks, has_other_permissions) = (Vec::new(), permissions_differ(self, past)?);
        for (key, then) in differences([self, past], Collection::STACKS)? {
            let own = value(self, Collection::STACKS, &key)?;
            stacks.push((key, if has_other_permissions { to_be_deployed(own, then) } else { then }));
        }
        self.write_entries(Collection::STACKS, &stacks)
    }
}

/// The model is taken whole from the one side that has changed it, since its parts name each other by number. Stacks are taken one by one.
pub(super) fn merge(
    [base, ours, theirs]: [&View; 3],
    prefer: Option<Side>,
    conflicts: &mut Vec<Conflict>,
) -> Result<Vec<Writes>> {
    let mut is_taken = |has_changed: [bool; 2], object, name| match (has_changed, prefer) {
        ([true, true], None) => {
            conflicts.push(conflict(object, name));
            false
        }
        ([ours, theirs], _) => theirs && (!ours || prefer == Some(Side::Theirs)),
    };

    let model = |view: &View| {
        Collection::MODEL.iter().map(|part| view.collection_summary(*part)).collect::<Result<Vec<_>>>()
    };
    let (models, mut writes) = ([model(base)?, model(ours)?, model(theirs)?], Vec::new());
    if models[1] != models[2]
        && is_taken([models[0] != models[1], models[0] != models[2]], ObjectKind::Governed, "the model")
    {
        for part in Collection::MODEL {
            writes.push((part, differences([ours, theirs], part)?));
        }
    }
    let (mut stacks, has_other_permissions) = (Vec::new(), permissions_differ(base, theirs)?);
    for (key, new) in differences([ours, theirs], Collection::STACKS)? {
        let old = value(base, Collection::STACKS, &key)?;
        let own = value(ours, Collection::STACKS, &key)?;
        if is_taken([old != own, old != new], ObjectKind::Stack, "a stack") {
            // What only our side has deployed stays in the catalog, and so in the stack.
            let is_partial = has_other_permissions || (old != own && new.is_some());
            stacks.push((key, if is_partial { to_be_deployed(own, new) } else { new }));
        }
    }
    writes.push((Collection::STACKS, stacks));
    Ok(writes)
}
