//! What a branch remembers of each live catalog that it is pulled from or pushed to: which one it is, and the base.
//!
//! The records have no history. A restore therefore leaves them alone, and counts as a change made here.
//! Labels keep the commits that a base points into from being pruned.
//!
//! A base fits every branch that has those commits. So a merge takes the later of the two sides' records, and `main`
//! takes those of a merged branch that is deleted. With an older base, what a pull had brought would look like work
//! to be pushed, and a change that was pushed and then undone here would look like none.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::merge::Layout;
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::{Collection, Transaction, View};

const RECORDS: Collection = Collection::Plain(48);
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
    /// The fingerprint of each commit in the layout. After a backup is restored, its number may be another's.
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

impl Record {
    /// Whether the commits that the base points into are still there.
    pub(crate) fn is_intact(&self, view: &View) -> Result<bool> {
        for (commit, fingerprint) in &self.fingerprints {
            if fingerprint_at(view, *commit)?.as_ref() != Some(fingerprint) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a view has each of those commits, or all that it changed. If not, the difference would pass for the view's own work.
    pub(crate) fn fits(&self, view: &View) -> Result<bool> {
        for (commit, fingerprint) in &self.fingerprints {
            let common =
                unless_gone(view.catalog().view_at(*commit).and_then(|then| view.merge_base(&then)))?;
            if common
                .map(|common| common.databases_fingerprint())
                .transpose()?
                .is_none_or(|own| own.to_string() != *fingerprint)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn is_later_than_all(&self, records: &[Self]) -> bool {
        records.iter().all(|other| other.identity != self.identity || other.number < self.number)
    }

    /// Takes the place of the record of the same live catalog.
    pub(crate) fn replace_in(self, records: &mut Vec<Self>) {
        records.retain(|other| other.identity != self.identity);
        records.push(self);
    }
}

impl View {
    /// Those that its own branch holds.
    pub(crate) fn sync_records(&self) -> Result<Vec<Record>> {
        let bytes = self.values(RECORDS)?.concat();
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let records = zstd::decode_all(&bytes[..]).ok().and_then(|json| serde_json::from_slice(&json).ok());
        records.ok_or_else(|| Error::damaged("the record of pulls and pushes cannot be read"))
    }
}

impl Transaction {
    pub(crate) fn set_sync_records(&mut self, mut records: Vec<Record>) -> Result<()> {
        for record in &mut records {
            let of = |commit| match record.fingerprints.get(&commit) {
                Some(known) => Ok((commit, known.clone())),
                None => Ok((commit, fingerprint_at(self, commit)?.unwrap_or_default())),
            };
            record.fingerprints = record.layout.commits().into_iter().map(of).collect::<Result<_>>()?;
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
        let start = catalog.own_label(&format!("sync-base/{}/{}/", catalog.account(), catalog.region()));
        let held = self.reader()?.labels()?.into_iter().filter(|(name, _)| name.starts_with(&start));
        let mut labels: BTreeMap<_, _> = held.map(|(name, _)| (name, None)).collect();
        for (commit, _) in records.iter().flat_map(|record| &record.fingerprints) {
            labels
                .extend(fingerprint_at(self, *commit)?.map(|_| (format!("{start}{commit}"), Some(*commit))));
        }
        labels.into_iter().try_for_each(|(name, commit)| self.txn().set_label(&name, commit).map(drop))
    }

    /// Takes those of another branch's records that are later than its own, and that fit `holder`, whose commits it has or is merging.
    pub(super) fn take_sync_records(&mut self, offered: Vec<Record>, holder: &View) -> Result<()> {
        if offered.is_empty() {
            return Ok(());
        }
        let (mut records, mut is_changed) = (self.sync_records()?, false);
        for record in offered {
            if record.is_later_than_all(&records) && record.is_intact(holder)? && record.fits(holder)? {
                record.replace_in(&mut records);
                is_changed = true;
            }
        }
        if is_changed { self.set_sync_records(records) } else { Ok(()) }
    }
}
