//! The base of a live catalog after a merge of two branches that were each pulled or pushed without the other.

use super::{Base, Entry, Layout, Merge, Name, OURS, Outcome, Part, Side, writes};
use crate::base::error::Result;
use crate::catalog::View;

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

/// Whether nothing of our side is left in a database or table.
fn is_all_theirs(entry: &Entry) -> bool {
    let is_theirs = |(_, outcome): &(Part, Outcome)| matches!(outcome, Outcome::Take(Side::Theirs));
    !entry.steps.is_empty()
        && entry.steps.iter().all(is_theirs)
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
        let take_whole = |ours: &mut Layout, name: &Name| {
            ours.forget_whole(name);
            if name.table.is_some() || theirs.has(name)? {
                ours.copy_whole(&theirs.layout, name);
            }
            Result::<()>::Ok(())
        };
        for entry in &self.entries {
            // A base has the live catalog's names, which a rename changes only once it has been pushed.
            let name = &entry.base;
            if entry.sides[OURS].as_ref().is_some_and(|own| *own != entry.name) && theirs.has(&entry.name)? {
                [name, &entry.name].into_iter().try_for_each(|name| take_whole(&mut ours, name))?;
                continue;
            } else if is_all_theirs(entry) {
                take_whole(&mut ours, name)?;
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
