//! The base of a live catalog after a merge of two branches that were each pulled or pushed without the other.

use super::{Base, Entry, Layout, Merge, Name, OURS, Outcome, Part, Side, writes};
use crate::base::error::Result;
use crate::catalog::View;

impl Layout {
    /// Gives a table, or a database with its tables, the base that it has in `other`.
    pub(crate) fn copy_whole(&mut self, other: &Self, name: &Name) {
        let is_inside = |own: &Name| own == name || (name.table.is_none() && own.database == name.database);
        self.anchors.insert(name.clone(), other.anchor(name));
        let anchors = other.anchors.range(name..).take_while(|(own, _)| is_inside(own));
        self.anchors.extend(anchors.map(|(name, anchor)| (name.clone(), anchor.clone())));
        let objects = other.objects.range(name..).take_while(|(own, _)| is_inside(own));
        self.objects.extend(objects.map(|(name, objects)| (name.clone(), objects.clone())));
    }
}

/// Whether nothing of our side is left in a database or table.
fn is_all_theirs(entry: &Entry) -> bool {
    let is_theirs = |(_, outcome): &(Part, Outcome)| matches!(outcome, Outcome::Take(Side::Theirs));
    entry.steps.iter().all(is_theirs)
        && (entry.name.table.is_some() || entry.sides.iter().any(Option::is_none))
}

impl Merge {
    /// Our base, but with theirs for each object that the merge takes from them. One that both have changed keeps ours.
    pub(in crate::catalog::history) fn join_bases(
        &self,
        mut ours: Layout,
        theirs: Layout,
        view: &View,
    ) -> Result<Layout> {
        let theirs = Base::open(view.catalog(), theirs)?;
        // A base has the live catalog's names, so what has been renamed stays where it is.
        let is_in_place = |entry: &&Entry| {
            entry.name == entry.base && entry.sides[OURS].iter().all(|own| *own == entry.base)
        };
        for entry in self.entries.iter().filter(|entry| writes(entry).next().is_some()).filter(is_in_place) {
            let name = &entry.name;
            if is_all_theirs(entry) {
                ours.objects.remove(name);
                match name.table.is_some() || theirs.has(name)? {
                    true => ours.copy_whole(&theirs.layout, name),
                    false => ours.forget(|own| own.database == name.database),
                }
                continue;
            }
            for (part, outcome) in writes(entry) {
                if matches!(outcome, Outcome::Take(_))
                    && !matches!(part, Part::Other(kind, _) if kind.spec.is_noise)
                {
                    ours.objects
                        .entry(name.clone())
                        .or_default()
                        .insert(part.clone(), theirs.get(name, part)?);
                }
            }
        }
        Ok(ours.tidied())
    }
}
