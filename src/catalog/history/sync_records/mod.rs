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

use std::collections::BTreeSet;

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
    /// All whose commits are still there.
    intact: Vec<Record>,
}

impl Records {
    pub(crate) fn of(view: &View) -> Result<Self> {
        Self::without(view, None)
    }

    /// As they will be once a branch has been deleted.
    fn without(view: &View, deleted: Option<&str>) -> Result<Self> {
        let (own, mut others) = (view.own_sync_records()?, view.sync_records_of_others()?);
        others.retain(|(_, branch)| Some(branch.as_str()) != deleted);
        others.sort_by_key(|(record, _)| record.order());
        let mut all = Self::default();
        let numbers = own.iter().chain(others.iter().map(|(record, _)| record)).map(|record| record.number);
        all.next_number = numbers.max().unwrap_or(0).saturating_add(1);
        for record in &own {
            let is_intact = record.is_intact(view)?;
            all.intact.extend(is_intact.then(|| record.clone()));
            if is_intact && record.fits(view)? {
                record.clone().replace_in(&mut all.current);
            } else if all.find(&record.identity).is_none() {
                // The view is of an earlier commit, or a backup has been restored to one.
                let (number, layout, heads, fingerprints) = Default::default();
                all.current.push(Record { number, layout, heads, fingerprints, ..record.clone() });
            }
        }
        for (record, branch) in others {
            if !record.is_intact(view)? {
                continue;
            }
            all.intact.push(record.clone());
            let is_later =
                |known: &Record| known.identity != record.identity || known.order() < record.order();
            if !record.fits(view)? {
                all.lacking.extend((branch == Store::MAIN).then_some(record));
            } else if own.iter().chain(&all.current).all(is_later) {
                all.with(record, view.catalog(), None)?.replace_in(&mut all.current);
            }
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

    /// The record to go by once the commits of `theirs` are there too, which `merge` may have brought.
    fn with(&self, theirs: Record, catalog: &Catalog, merge: Option<&Merge>) -> Result<Record> {
        let Some(own) = self.find(&theirs.identity) else { return Ok(theirs) };
        if own.key() == theirs.key() || own.continues(&theirs, catalog)? {
            return Ok(own.clone());
        } else if theirs.continues(own, catalog)? {
            return Ok(theirs);
        }
        let mut common: Option<&Record> = None;
        for record in self.intact.iter().filter(|record| record.identity == own.identity) {
            if common.is_none_or(|common| common.order() < record.order())
                && own.continues(record, catalog)?
                && theirs.continues(record, catalog)?
            {
                common = Some(record);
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
            layout: join_bases([&open(common)?, &open(Some(own))?, &open(Some(&theirs))?], later, merge)?,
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
            before.with(theirs.clone(), self.catalog(), Some(merge))?.replace_in(&mut after.current);
        }
        if after.keys() == before.keys() { Ok(()) } else { self.set_sync_records(after.current, offered) }
    }
}

impl Catalog {
    /// Gives a copy to each other branch that goes by a record of this one's, which is about to be deleted.
    pub(super) fn hand_over_sync_records(&self) -> Result<()> {
        if self.view()?.own_sync_records()?.is_empty() {
            return Ok(());
        }
        for heir in self.store().on_each_branch()?.iter().filter(|heir| heir.branch_id() != self.branch_id())
        {
            let inherit = |tx: &mut Transaction| {
                let (now, afterwards) = (Records::of(tx)?, Records::without(tx, Some(self.branch()))?);
                if now.keys() == afterwards.keys() {
                    Ok(())
                } else {
                    tx.set_sync_records(now.current, Vec::new())
                }
            };
            unless_deleted(self.on_branch(heir.branch()).and_then(|heir| heir.write(inherit)))?;
        }
        Ok(())
    }
}
