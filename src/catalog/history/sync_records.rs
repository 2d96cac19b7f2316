//! What a branch remembers of each live catalog that it is pulled from or pushed to: which one it is, and the base.
//!
//! The records have no history. A restore therefore leaves them alone, and counts as a change made here.
//! Labels keep the commits that a base points into from being pruned.
//!
//! With a base that lacks what a pull has brought, that would look like work to be pushed, and a change that was pushed
//! and then undone here would look like none. So a base goes wherever its commits do:
//!
//! - A branch goes by another's record if it has that one's commits, and the record continues its own.
//! - A merge stores the other side's record if it continues ours. If the two have parted, ours takes from theirs the base
//!   of each object that the merge takes.
//! - A branch other than `main` keeps its last few records, for what is merged or branched from its earlier commits.
//! - The deletion of a branch leaves its records to the branches that go by them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::branches::{branch_of_label, unless_deleted};
use super::merge::{Layout, Merge};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::{Catalog, Collection, Store, Transaction, View};

const RECORDS: Collection = Collection::Plain(48);
const LABELS: &str = "sync-base/";
const MAX_SUPERSEDED: usize = 10;
const PIECE_BYTES: usize = 256 << 10;

/// Tells one live catalog from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// `None` for AWS, which serves one catalog under several host names.
    pub(crate) endpoint: Option<String>,
    pub(crate) region: String,
    /// It is empty while the catalog has shown no database, which is what tells its account.
    pub(crate) account: String,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let account = if self.account.is_empty() { "an unknown account" } else { &self.account };
        write!(f, "{} ({account}, {})", self.endpoint.as_deref().unwrap_or("AWS"), self.region)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) identity: Identity,
    /// Orders the records of all branches, whatever the clocks said.
    pub(crate) number: u64,
    pub(crate) was_pulled: bool,
    /// The live catalog had the base's changes by this time.
    pub(crate) time: SystemTime,
    pub(crate) layout: Layout,
    /// The commit that the store was at afterwards, or several once records have been joined. A layout that has lost a database need not name it.
    pub(crate) heads: BTreeSet<u64>,
    /// The fingerprint of each of those, and of each commit in the layout. After a backup is restored, its number may be another's.
    pub(crate) fingerprints: BTreeMap<u64, String>,
}

fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Expired | ErrorKind::NotFound) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The fingerprint of a commit, which may be the transaction's own. `None` if it is gone.
fn fingerprint_at(view: &View, commit: u64) -> Result<Option<String>> {
    let then = if commit == view.commit() {
        Some(view.clone())
    } else {
        unless_gone(view.catalog().view_at(commit))?
    };
    then.map(|then| Ok(then.databases_fingerprint()?.to_string())).transpose()
}

/// Whether a view has a commit, or all that it changed. `fingerprint` is that commit's.
fn has_changes_of(view: &View, (commit, fingerprint): (&u64, &String)) -> Result<bool> {
    let common = unless_gone(view.catalog().view_at(*commit).and_then(|then| view.merge_base(&then)))?;
    common.map_or(Ok(false), |common| Ok(common.databases_fingerprint()?.to_string() == *fingerprint))
}

impl Record {
    /// Whether the commits that the base points into are still there.
    fn is_intact(&self, view: &View) -> Result<bool> {
        for (commit, fingerprint) in &self.fingerprints {
            if fingerprint_at(view, *commit)?.as_ref() != Some(fingerprint) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a view has those commits. If not, what they changed would pass for something that the view has undone.
    pub(crate) fn fits(&self, view: &View) -> Result<bool> {
        self.fingerprints.iter().try_fold(true, |all, commit| Ok(all && has_changes_of(view, commit)?))
    }

    /// Whether it was recorded on a branch that had the commits of another.
    fn descends_from(&self, other: &Self, catalog: &Catalog) -> Result<bool> {
        let own = self.heads.iter().map(|commit| catalog.view_at(*commit)).collect::<Result<Vec<_>>>()?;
        let is_in_one =
            |commit| own.iter().try_fold(false, |any, view| Ok(any || has_changes_of(view, commit)?));
        other
            .fingerprints
            .iter()
            .try_fold(true, |all, commit| Ok(all && Result::<bool>::from(is_in_one(commit))?))
    }

    fn continues(&self, own: Option<&Self>, catalog: &Catalog) -> Result<bool> {
        own.map_or(Ok(true), |own| Ok(self.number > own.number && self.descends_from(own, catalog)?))
    }

    /// Takes the place of the record of the same live catalog.
    pub(crate) fn replace_in(self, records: &mut Vec<Self>) {
        records.retain(|other| other.identity != self.identity);
        records.push(self);
    }
}

/// The records of all branches, as one of them sees them.
#[derive(Default)]
pub(crate) struct Records {
    /// For each live catalog, the one that it goes by.
    pub(crate) current: Vec<Record>,
    /// Those of `main` whose commits it lacks.
    pub(crate) lacking: Vec<Record>,
    /// Above the number of every record.
    pub(crate) next_number: u64,
}

impl Records {
    pub(crate) fn of(view: &View) -> Result<Self> {
        Self::without(view, None)
    }

    /// As they will be once a branch has been deleted.
    fn without(view: &View, deleted: Option<&str>) -> Result<Self> {
        let (catalog, labels, mut others) = (view.catalog(), view.reader()?.labels()?, Vec::new());
        let holders = labels
            .iter()
            .map(|(label, _)| branch_of_label(label))
            .filter(|(_, rest)| rest.starts_with(LABELS));
        for branch in BTreeSet::from_iter(holders.map(|(branch, _)| branch)) {
            if branch != catalog.branch() && Some(branch) != deleted {
                let held = unless_deleted(
                    catalog.on_branch(branch).and_then(|other| other.view()?.own_sync_records()),
                )?;
                others.extend(held.into_iter().flatten().map(|record| (record, branch == Store::MAIN)));
            }
        }
        let (own, mut all) = (view.own_sync_records()?, Self::default());
        let numbers = own.iter().chain(others.iter().map(|(record, _)| record)).map(|record| record.number);
        all.next_number = numbers.max().unwrap_or(0).saturating_add(1);
        for mut record in own {
            if record.is_intact(view)? && record.fits(view)? {
                record.replace_in(&mut all.current);
            } else if all.find(&record.identity).is_none() {
                // The view is of an earlier commit, or a backup has been restored to one.
                (record.number, record.layout, record.heads, record.fingerprints) = Default::default();
                all.current.push(record);
            }
        }
        others.sort_by_key(|(record, _)| record.number);
        for (record, is_of_main) in others {
            if !record.is_intact(view)? || !record.continues(all.find(&record.identity), catalog)? {
                continue;
            } else if record.fits(view)? {
                record.replace_in(&mut all.current);
            } else if is_of_main {
                all.lacking.push(record);
            }
        }
        Ok(all)
    }

    fn find(&self, identity: &Identity) -> Option<&Record> {
        self.current.iter().find(|record| record.identity == *identity)
    }

    fn numbers(&self) -> BTreeSet<(String, u64)> {
        self.current.iter().map(|record| (record.identity.to_string(), record.number)).collect()
    }

    /// What our side is to store after a merge, if that is new.
    pub(super) fn after_merge(ours: &View, merge: &Merge) -> Result<Option<Vec<Record>>> {
        let offered = Self::of(merge.theirs())?.current;
        if offered.is_empty() {
            return Ok(None);
        }
        let (mut all, catalog) = (Self::of(ours)?, ours.catalog());
        let before = all.numbers();
        for theirs in offered {
            match all.find(&theirs.identity) {
                own if theirs.continues(own, catalog)? => theirs.replace_in(&mut all.current),
                Some(own) if !own.descends_from(&theirs, catalog)? => {
                    let (number, time) = (all.next_number, own.time.max(theirs.time));
                    let layout = merge.join_bases(own.layout.clone(), theirs.layout, ours)?;
                    let (was_pulled, heads) =
                        (own.was_pulled || theirs.was_pulled, &own.heads | &theirs.heads);
                    Record { number, time, layout, was_pulled, heads, ..own.clone() }
                        .replace_in(&mut all.current);
                }
                _ => {}
            }
        }
        Ok((all.numbers() != before).then_some(all.current))
    }
}

impl View {
    /// Those that have been superseded come first.
    fn own_sync_records(&self) -> Result<Vec<Record>> {
        let bytes = self.values(RECORDS)?.concat();
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let records = zstd::decode_all(&bytes[..]).ok().and_then(|json| serde_json::from_slice(&json).ok());
        records.ok_or_else(|| Error::damaged("the record of pulls and pushes cannot be read"))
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
                if now.numbers() == afterwards.numbers() { Ok(()) } else { tx.set_sync_records(now.current) }
            };
            unless_deleted(self.on_branch(heir.branch()).and_then(|heir| heir.write(inherit)))?;
        }
        Ok(())
    }
}

impl Transaction {
    pub(crate) fn set_sync_records(&mut self, mut records: Vec<Record>) -> Result<()> {
        for record in &mut records {
            let of = |commit| match record.fingerprints.get(&commit) {
                Some(known) => Ok((commit, known.clone())),
                None => Ok((commit, fingerprint_at(self, commit)?.unwrap_or_default())),
            };
            record.fingerprints =
                (&record.layout.commits() | &record.heads).into_iter().map(of).collect::<Result<_>>()?;
        }
        if self.catalog().branch() != Store::MAIN {
            let mut superseded = Vec::new();
            for old in self.own_sync_records()? {
                let is_kept =
                    records.iter().any(|new| (&new.identity, new.number) == (&old.identity, old.number));
                superseded.extend((!is_kept && old.is_intact(self)?).then_some(old));
            }
            records.splice(..0, superseded.drain(superseded.len().saturating_sub(MAX_SUPERSEDED)..));
        }
        let bytes = zstd::bulk::compress(json!(records).to_string().as_bytes(), 3);
        let bytes = bytes.map_err(|cause| Error::io("compress the record of pulls and pushes", cause))?;
        let count = self.values(RECORDS)?.len().max(bytes.len().div_ceil(PIECE_BYTES)) as u32;
        let mut pieces = bytes.chunks(PIECE_BYTES).map(<[u8]>::to_vec);
        self.write_entries(
            RECORDS,
            &Vec::from_iter((0..count).map(|at| (at.to_be_bytes().to_vec(), pieces.next()))),
        )?;

        let catalog = self.catalog();
        let start = catalog.own_label(&format!("{LABELS}{}/{}/", catalog.account(), catalog.region()));
        let held = self.reader()?.labels()?.into_iter().filter(|(name, _)| name.starts_with(&start));
        let mut labels: BTreeMap<_, _> = held.map(|(name, _)| (name, None)).collect();
        let commits = records.iter().flat_map(|record| record.fingerprints.keys());
        labels.extend(commits.map(|commit| (format!("{start}{commit}"), Some(*commit))));
        labels.into_iter().try_for_each(|(name, commit)| self.txn().set_label(&name, commit).map(drop))
    }
}
