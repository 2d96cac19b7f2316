//! The record of each commit, found by number, by time, by label or by the objects it changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::reader::Reader;
use super::run::Run;
use super::{Engine, space};
use crate::codec::{Decoder, Record, prefix_end, put_ordered, put_varint, shared_prefix_len};
use crate::error::{Error, ErrorKind, Result};

/// A commit that changes more keys than this records ranges that cover them.
const MAX_RANGES: usize = 12;

/// The keys from `first` to `last`, or `first` alone.
#[derive(rkyv::Archive, rkyv::Serialize, Debug, PartialEq)]
pub(crate) struct KeyRange {
    pub(super) first: Vec<u8>,
    pub(super) last: Option<Vec<u8>>,
}

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(crate) struct CommitRecord {
    pub(crate) time: i64,
    pub(crate) author: Option<String>,
    pub(crate) message: Option<String>,
    pub(super) changes: Vec<KeyRange>,
}

impl Record for CommitRecord {
    const LAYOUT: u8 = 1;
}

/// Covers the versioned keys of `rows`, cutting where neighbours have least in common.
pub(super) fn changed_ranges(rows: &Run) -> Vec<KeyRange> {
    let count = rows.lower_bound(&[space::FIRST_PLAIN]);
    if count == 0 {
        return Vec::new();
    }
    let mut gaps: Vec<(usize, usize)> =
        (1..count).map(|row| (shared_prefix_len(rows.key(row - 1), rows.key(row)), row)).collect();
    if count > MAX_RANGES {
        // A cut between keys as alike as those left together would narrow nothing.
        let uncut = gaps.select_nth_unstable(MAX_RANGES - 1).1.0;
        gaps.retain(|(shared, _)| *shared < uncut);
        gaps.sort_unstable_by_key(|(_, row)| *row);
    }
    let mut start = 0;
    let ends = gaps.into_iter().map(|(_, row)| row).chain([count]);
    ends.map(|end| {
        let first = std::mem::replace(&mut start, end);
        KeyRange {
            first: rows.key(first).to_vec(),
            last: (end > first + 1).then(|| rows.key(end - 1).to_vec()),
        }
    })
    .collect()
}

fn subject_prefix(subject: u64) -> Vec<u8> {
    let mut key = vec![space::SUBJECT];
    put_ordered(&mut key, subject);
    key
}

fn subject_key(subject: u64, commit: u64) -> Vec<u8> {
    let mut key = subject_prefix(subject);
    key.extend_from_slice(&(!commit).to_be_bytes());
    key
}

fn label_key(name: &str) -> Vec<u8> {
    [&[space::LABEL], name.as_bytes()].concat()
}

pub(super) fn rows_of(commit: u64, record: &CommitRecord, subjects: &BTreeSet<u64>) -> Result<Run> {
    let mut rows = Run::default();
    rows.push(&space::commit_key(space::LOG, commit), Some(&record.encode()?));
    for subject in subjects {
        rows.push(&subject_key(*subject, commit), Some(&[]));
    }
    Ok(rows)
}

impl Reader<'_> {
    /// The record of a readable commit other than 0.
    pub(crate) fn commit_record(&self, commit: u64) -> Result<CommitRecord> {
        self.check_readable(commit)?;
        let row = self.get(&space::commit_key(space::LOG, commit))?;
        let row = row.ok_or_else(|| Error::damaged(format!("commit {commit} has no record")))?;
        CommitRecord::decode(row.value(), |record| {
            let changes = record.changes.iter().map(|range| KeyRange {
                first: range.first.to_vec(),
                last: range.last.as_ref().map(|last| last.to_vec()),
            });
            Ok(CommitRecord {
                time: record.time.into(),
                author: record.author.as_deref().map(str::to_owned),
                message: record.message.as_deref().map(str::to_owned),
                changes: changes.collect(),
            })
        })
    }

    /// The commits up to the one being read that changed an object, newest first.
    pub(crate) fn commits_of(&self, subject: u64) -> Result<Vec<u64>> {
        let start = subject_key(subject, self.past.unwrap_or(self.head().commit));
        let mut commits = Vec::new();
        self.range(&start, prefix_end(&subject_prefix(subject)))?.try_for_each(|key, _| {
            commits.push(!space::trailing_commit(key)?);
            Ok(())
        })?;
        Ok(commits)
    }

    /// The last commit at or before `time`, or `None` if history no longer reaches back so far.
    pub(crate) fn commit_at(&self, time: i64) -> Result<Option<u64>> {
        let (mut low, mut high) = (self.head().horizon, self.head().commit);
        if low > 0 && self.commit_record(low)?.time > time {
            return Ok(None);
        }
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            if self.commit_record(middle)?.time <= time {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(Some(low))
    }

    pub(crate) fn label(&self, name: &str) -> Result<Option<u64>> {
        self.get(&label_key(name))?.map(|row| Decoder(row.value()).varint()).transpose()
    }

    pub(crate) fn labels(&self) -> Result<Vec<(String, u64)>> {
        let mut labels = Vec::new();
        self.prefix(&[space::LABEL])?.try_for_each(|key, value| {
            labels.push((String::from_utf8_lossy(&key[1..]).into_owned(), Decoder(value).varint()?));
            Ok(())
        })?;
        Ok(labels)
    }
}

impl Engine {
    /// Points a label at a commit or, with `None`, removes it. Returns where it pointed before.
    pub(crate) fn set_label(self: &Arc<Self>, name: &str, commit: Option<u64>) -> Result<Option<u64>> {
        self.write(|txn| {
            let before = txn.reader().label(name)?;
            let mut value = Vec::new();
            if let Some(commit) = commit {
                // The reader knows the durable horizon; the transaction may follow a newer one.
                txn.reader().check_readable(commit)?;
                let kept = txn.reader().get(&space::commit_key(space::KEPT, commit))?.is_some();
                if commit < txn.head.horizon && !kept {
                    return Err(Error::new(ErrorKind::Expired, format!("commit {commit} is being pruned")));
                }
                put_varint(&mut value, commit);
            }
            txn.write(&label_key(name), commit.map(|_| value.as_slice()))?;
            Ok(before)
        })
    }
}
