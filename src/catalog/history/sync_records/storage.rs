//! Reading and writing a branch's records, with the labels that keep their commits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::record::fingerprint_at;
use super::{Record, Records};
use crate::base::error::{Error, Result};
use crate::catalog::history::branches::{branch_of_label, unless_deleted};
use crate::catalog::{Collection, Store, Transaction, View};

const RECORDS: Collection = Collection::Plain(48);
const LABELS: &str = "sync-base/";
/// So many superseded records keep their commits from being pruned, whether or not a branch needs them.
const LABELLED_SUPERSEDED: usize = 10;
const PIECE_BYTES: usize = 256 << 10;

impl View {
    /// Those that have been superseded come first.
    pub(super) fn own_sync_records(&self) -> Result<Vec<Record>> {
        let bytes = self.values(RECORDS)?.concat();
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let records = zstd::decode_all(&bytes[..]).ok().and_then(|json| serde_json::from_slice(&json).ok());
        records.ok_or_else(|| Error::damaged("the record of pulls and pushes cannot be read"))
    }

    /// By the name of each branch that has any.
    pub(super) fn sync_records_of_others(&self) -> Result<Vec<(String, Vec<Record>)>> {
        let (catalog, labels, mut others) = (self.catalog(), self.reader()?.labels()?, Vec::new());
        let holders = labels
            .iter()
            .map(|(label, _)| branch_of_label(label))
            .filter(|(branch, rest)| rest.starts_with(LABELS) && *branch != catalog.branch());
        for branch in BTreeSet::from_iter(holders.map(|(branch, _)| branch)) {
            let held =
                unless_deleted(catalog.on_branch(branch).and_then(|other| other.view()?.own_sync_records()))?;
            others.extend(held.map(|records| (branch.to_owned(), records)));
        }
        Ok(others)
    }

    /// The records that its branch has gone by or `merged`, other than those that it is to go by now.
    fn superseded_by(&self, new: &[Record], merged: Vec<Record>) -> Result<Vec<Record>> {
        let mut earlier = self.own_sync_records()?;
        for record in Records::of(self)?.current {
            if !record.is_among(&earlier) {
                earlier.push(record);
            }
        }
        for record in merged {
            if !record.is_among(&earlier) {
                // The last that fits a commit counts there, so the one that the branch has gone by stays last.
                let is_same = |own: &Record| own.identity == record.identity;
                let next = earlier.iter().position(|own| is_same(own) && own.order() > record.order());
                earlier.insert(next.or(earlier.iter().rposition(is_same)).unwrap_or(0), record);
            }
        }
        let mut kept = Vec::<Record>::new();
        for record in earlier {
            let before = kept.iter().rfind(|before| before.identity == record.identity);
            let is_repeated =
                before.is_some_and(|before| before.heads == record.heads && before.layout == record.layout);
            if !is_repeated
                && !record.heads.is_empty()
                && !record.is_among(new)
                && !record.is_pruned(self.catalog())?
            {
                kept.push(record);
            }
        }
        Ok(kept)
    }

    /// Whether another branch has the commits of a record, and not those of the next one among `later`.
    fn is_last_for_a_branch(&self, record: &Record, later: &[Record]) -> Result<bool> {
        let catalog = self.catalog();
        let Some(next) = later.iter().find(|next| next.identity == record.identity) else { return Ok(false) };
        for other in
            catalog.store().on_each_branch()?.iter().filter(|other| other.branch_id() != catalog.branch_id())
        {
            if let Some(view) =
                unless_deleted(catalog.on_branch(other.branch()).and_then(|other| other.view()))?
                && record.fits(&view)?
                && !next.fits(&view)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Transaction {
    /// `merged` are records of another branch whose commits this one has.
    pub(crate) fn set_sync_records(&mut self, mut records: Vec<Record>, merged: Vec<Record>) -> Result<()> {
        for record in &mut records {
            let of = |commit| match record.fingerprints.get(&commit) {
                Some(known) => Ok((commit, known.clone())),
                None => Ok((commit, fingerprint_at(self, commit)?.unwrap_or_default())),
            };
            record.fingerprints =
                (&record.layout.commits() | &record.heads).into_iter().map(of).collect::<Result<_>>()?;
        }
        let is_main = self.catalog().branch() == Store::MAIN;
        let superseded = if is_main { Vec::new() } else { self.superseded_by(&records, merged)? };
        let first_labelled = superseded.len().saturating_sub(LABELLED_SUPERSEDED);
        records.splice(..0, superseded);
        let bytes = zstd::bulk::compress(json!(records).to_string().as_bytes(), 3);
        let bytes = bytes.map_err(|cause| Error::io("compress the record of pulls and pushes", cause))?;
        let count = self.values(RECORDS)?.len().max(bytes.len().div_ceil(PIECE_BYTES)) as u32;
        let mut pieces = bytes.chunks(PIECE_BYTES).map(<[u8]>::to_vec);
        self.write_entries(
            RECORDS,
            &Vec::from_iter((0..count).map(|at| (at.to_be_bytes().to_vec(), pieces.next()))),
        )?;
        self.label_sync_commits(&records, first_labelled)
    }

    /// Records before `first_labelled` keep their labels only while a branch needs them.
    fn label_sync_commits(&mut self, records: &[Record], first_labelled: usize) -> Result<()> {
        let catalog = self.catalog();
        let start = catalog.own_label(&format!("{LABELS}{}/{}/", catalog.account(), catalog.region()));
        let held = self.reader()?.labels()?.into_iter().filter(|(name, _)| name.starts_with(&start));
        let mut labels: BTreeMap<_, _> = held.map(|(name, _)| (name, None)).collect();
        for (at, record) in records.iter().enumerate() {
            let own = Vec::from_iter(
                record.fingerprints.keys().map(|commit| (format!("{start}{commit}"), Some(*commit))),
            );
            let has_labels = own.iter().all(|(name, _)| labels.contains_key(name));
            if at >= first_labelled
                || (has_labels && self.is_last_for_a_branch(record, &records[at + 1..])?)
            {
                labels.extend(own);
            }
        }
        labels.into_iter().try_for_each(|(name, commit)| self.txn().set_label(&name, commit).map(drop))
    }
}
