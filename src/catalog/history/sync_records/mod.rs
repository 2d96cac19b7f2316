//! What a branch remembers of each live catalog that it is pulled from or pushed to: which one it is, and the base.
//!
//! The records have no history. A restore therefore leaves them alone, and counts as a change made here.
//! Labels keep the commits that a base points into from being pruned.
//!
//! With a base that lacks what a pull has brought, that would look like work to be pushed, and a change that was pushed
//! and then undone here would look like none. So a base goes wherever its commits do:
//!
//! - A branch goes by another's later record if it has that one's commits. A merge stores the result.
//! - If the two records have parted, their bases are merged, from the last record that both continue.
//! - A branch other than `main` keeps the records that it has gone by, for that merge and for what starts from its
//!   earlier commits.
//! - `main` keeps none, so that its history can be pruned. A branch that may have the commits of such a lost record is
//!   refused until it has those of the latest.
//! - The deletion of a branch leaves its records to the branches that go by them.

mod record;
mod storage;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::record::{Identity, Record};
use super::branches::unless_deleted;
use super::merge::{Base, Layout, Merge, Side, join_bases};
use crate::base::error::Result;
use crate::catalog::{Catalog, Store, Transaction, View};

/// The records of all branches, as one of them sees them.
#[derive(Default)]
pub(crate) struct Records {
    /// For each live catalog, the one that it goes by.
    pub(crate) current: Vec<Record>,
    /// Those of `main` whose commits it lacks and needs.
    pub(crate) lacking: Vec<Record>,
    /// Above the number of every record.
    pub(crate) next_number: u64,
    /// Those of all branches, the latest first.
    stored: Vec<Record>,
}

/// For each live catalog, the last of one branch's records whose commits the view has.
fn last_that_fit<'r>(
    records: impl DoubleEndedIterator<Item = &'r Record>,
    view: &View,
) -> Result<Vec<Record>> {
    let mut found = Vec::<Record>::new();
    for record in records.rev() {
        if found.iter().all(|later| later.identity != record.identity)
            && record.fits(view)?
            && record.is_intact(view)?
        {
            found.insert(0, record.clone());
        }
    }
    Ok(found)
}

impl Records {
    pub(crate) fn of(view: &View) -> Result<Self> {
        Self::without(view, None)
    }

    /// As they will be once a branch has been deleted.
    fn without(view: &View, deleted: Option<&str>) -> Result<Self> {
        let (own, mut others) = (view.own_sync_records()?, view.sync_records_of_others()?);
        others.retain(|(branch, _)| Some(branch.as_str()) != deleted);
        let (mut all, mut borrowed) =
            (Self { current: last_that_fit(own.iter(), view)?, ..Self::default() }, Vec::new());
        for record in &own {
            if all.find(&record.identity).is_none() {
                // The view is of an earlier commit, or a backup has been restored to one.
                let (number, layout, heads, fingerprints) = Default::default();
                all.current.push(Record { number, layout, heads, fingerprints, ..record.clone() });
            }
        }
        let latest = BTreeMap::from_iter(own.iter().map(|record| (&record.identity, record.order())));
        for (branch, records) in &others {
            let later = records.iter().filter(|record| latest.get(&record.identity) < Some(&record.order()));
            borrowed.extend(last_that_fit(later, view)?);
            for record in records.iter().filter(|_| branch == Store::MAIN) {
                all.lacking.extend((record.is_intact(view)? && !record.fits(view)?).then(|| record.clone()));
            }
        }
        all.stored = others.into_iter().flat_map(|(_, records)| records).chain(own).collect();
        all.stored.sort_by_key(|record| Reverse(record.order()));
        all.next_number = all.stored.first().map_or(0, |record| record.number).saturating_add(1);
        borrowed.sort_by_key(|record| Reverse(record.order()));
        for record in borrowed {
            all.with(record, view, None)?.replace_in(&mut all.current);
        }
        for record in std::mem::take(&mut all.lacking) {
            if !all.find(&record.identity).map_or(Ok(false), |own| own.has_seen_main_of(view))? {
                all.lacking.push(record);
            }
        }
        Ok(all)
    }

    fn find(&self, identity: &Identity) -> Option<&Record> {
        self.current.iter().find(|record| record.identity == *identity)
    }

    fn keys(&self) -> BTreeSet<(&Identity, u64, &BTreeSet<u64>)> {
        self.current.iter().map(Record::key).collect()
    }

    /// The record to go by in a view that has the commits of `theirs` too, which `merge` may have just brought.
    fn with(&self, theirs: Record, view: &View, merge: Option<&Merge>) -> Result<Record> {
        let catalog = view.catalog();
        let Some(own) = self.find(&theirs.identity) else { return Ok(theirs) };
        if own.key() == theirs.key() || own.continues(&theirs, catalog)? {
            return Ok(own.clone());
        } else if theirs.continues(own, catalog)? {
            return Ok(theirs);
        }
        let mut common = None;
        for record in self.stored.iter().filter(|record| record.identity == own.identity) {
            if own.continues(record, catalog)?
                && theirs.continues(record, catalog)?
                && record.is_intact(view)?
            {
                common = Some(record);
                break;
            }
        }
        let open = |record: Option<&Record>| {
            Base::open(catalog, record.map_or_else(Layout::default, |record| record.layout.clone()))
        };
        let later = if theirs.number > own.number { Side::Theirs } else { Side::Ours };
        Ok(Record {
            identity: theirs.identity.clone(),
            number: own.number.max(theirs.number),
            was_pulled: own.was_pulled || theirs.was_pulled,
            time: own.time.max(theirs.time),
            layout: join_bases(
                [&open(common)?, &open(Some(own))?, &open(Some(&theirs))?],
                view,
                later,
                merge,
            )?,
            heads: &own.heads | &theirs.heads,
            fingerprints: own.fingerprints.clone().into_iter().chain(theirs.fingerprints).collect(),
        })
    }
}

impl Transaction {
    pub(super) fn merge_sync_records(&mut self, merge: &Merge) -> Result<()> {
        let mut offered = Records::of(merge.theirs())?.current;
        offered.retain(|record| !record.heads.is_empty());
        if offered.is_empty() {
            return Ok(());
        }
        let (before, mut after) = (Records::of(self)?, Records::default());
        after.current.clone_from(&before.current);
        for theirs in &offered {
            before.with(theirs.clone(), self, Some(merge))?.replace_in(&mut after.current);
        }
        if after.keys() == before.keys() { Ok(()) } else { self.set_sync_records(after.current, offered) }
    }
}

impl Catalog {
    /// Gives copies to each other branch that goes by a record of this one's, which is about to be deleted, or has done so.
    pub(super) fn hand_over_sync_records(&self) -> Result<()> {
        let own = self.view()?.own_sync_records()?;
        if own.is_empty() {
            return Ok(());
        }
        for heir in self.store().on_each_branch()?.iter().filter(|heir| heir.branch_id() != self.branch_id())
        {
            let inherit = |tx: &mut Transaction| {
                let (now, afterwards) = (Records::of(tx)?, Records::without(tx, Some(self.branch()))?);
                // A later merge with a third branch starts from one of these.
                let (has, mut earlier) = (tx.own_sync_records()?, Vec::new());
                let goes_by_one = now.keys() != afterwards.keys();
                if tx.catalog().branch() != Store::MAIN && (goes_by_one || !has.is_empty()) {
                    for record in own.iter().filter(|record| !record.is_among(&has)) {
                        if record.fits(tx)?
                            && now.find(&record.identity).is_some_and(|own| record.order() < own.order())
                        {
                            earlier.push(record.clone());
                        }
                    }
                }
                if goes_by_one || !earlier.is_empty() {
                    tx.set_sync_records(now.current, earlier)
                } else {
                    Ok(())
                }
            };
            unless_deleted(self.on_branch(heir.branch()).and_then(|heir| heir.write(inherit)))?;
        }
        Ok(())
    }
}
