//! Recent commits: one record for each group, mirrored by sorted runs in memory.
//!
//! A commit appends a record to the log, however many key spaces it changed. A [checkpoint](super::checkpoint) folds
//! the records into the chunks, and stores one empty record beside them, with the counters.

use std::sync::Arc;

use super::backend::{self, Settings};
use super::directory::Directory;
use super::envelope::{self, Effort};
use super::lineage::Position;
use super::run::{Run, Stack};
use crate::base::codec::{Decoder, put_varint, unzigzag, zigzag};
use crate::base::error::{Error, Result};

/// Layout 1, of format 1, ends its counters with the blobs' epoch.
const LAYOUT: u8 = 2;

/// The store's counters. Every journal record carries them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Head {
    /// The latest commit. An empty store is at commit 0.
    pub(crate) commit: u64,
    /// Its time in microseconds since the epoch.
    pub(crate) time: i64,
    /// Every commit from this one on can be read.
    pub(crate) horizon: u64,
    /// The last object id handed out.
    pub(crate) last_id: u64,
    /// Rises with each collection of blobs.
    pub(super) blob_epoch: u64,
    /// The store's id, which its copies share. It is 0 in a store of format 1 until its first change.
    pub(crate) store: u64,
    /// The id of the opening that made the last change. [`super::lineage`] explains it.
    pub(super) writer: u64,
    /// Rises with each change, also one that takes no commit number, such as a label or a new password.
    pub(super) sequence: u64,
    /// How many commits other branches have made since the last one of `main`.
    pub(super) after_main: u64,
    /// The last commit that was not on `main`.
    pub(super) last_on_branch: u64,
}

impl Head {
    /// The latest commit of `main`.
    #[inline]
    pub(crate) fn main(&self) -> u64 {
        self.commit.saturating_sub(self.after_main)
    }
}

/// What the journal holds, up to one record.
#[derive(Clone, Default)]
pub(super) struct Memtable {
    pub(super) head: Head,
    pub(super) stack: Stack,
    pub(super) last_record: u64,
    pub(super) last_checkpoint: u64,
    /// Of the chunks as that checkpoint left them.
    pub(super) directory: Arc<Directory>,
}

/// What a new store starts with.
pub(crate) fn first_record(settings: &Settings) -> Result<Vec<u8>> {
    let store = (settings.random_id)();
    checkpoint_record(1, Head { store, writer: store, sequence: 1, ..Head::default() })
}

fn checkpoint_record(number: u64, head: Head) -> Result<Vec<u8>> {
    Entry { is_checkpoint: true, head, rows: Arc::default() }.seal(number)
}

/// Says that the chunks hold all the records up to this one.
pub(super) fn put_checkpoint(writer: &backend::Writer, number: u64, head: Head) -> Result<()> {
    writer.put_record(number, &checkpoint_record(number, head)?)
}

/// One record of the journal.
pub(super) struct Entry {
    pub(super) is_checkpoint: bool,
    pub(super) head: Head,
    pub(super) rows: Arc<Run>,
}

impl Entry {
    pub(super) fn open(number: u64, sealed: &[u8]) -> Result<Self> {
        let payload = envelope::open(&number.to_be_bytes(), sealed)?;
        let mut input = Decoder(&payload);
        let layout = input.layout_in(1..=LAYOUT)?;
        let is_checkpoint = input.byte()? != 0;
        let mut head = Head {
            commit: input.varint()?,
            time: unzigzag(input.varint()?),
            horizon: input.varint()?,
            last_id: input.varint()?,
            blob_epoch: input.varint()?,
            ..Head::default()
        };
        if layout == 1 {
            head.writer = Position::in_format_1(head.commit, head.time).writer;
        } else {
            (head.sequence, head.after_main, head.last_on_branch) =
                (input.varint()?, input.varint()?, input.varint()?);
            (head.store, head.writer) =
                (u64::from_be_bytes(input.array()?), u64::from_be_bytes(input.array()?));
        }
        Ok(Self { is_checkpoint, head, rows: Arc::new(Run::deserialize(input.0)?) })
    }

    pub(super) fn seal(&self, number: u64) -> Result<Vec<u8>> {
        let Head {
            commit,
            time,
            horizon,
            last_id,
            blob_epoch,
            store,
            writer,
            sequence,
            after_main,
            last_on_branch,
        } = self.head;
        let mut payload = Vec::with_capacity(64 + self.rows.weight());
        payload.extend([LAYOUT, u8::from(self.is_checkpoint)]);
        for counter in
            [commit, zigzag(time), horizon, last_id, blob_epoch, sequence, after_main, last_on_branch]
        {
            put_varint(&mut payload, counter);
        }
        payload.extend([store, writer].into_iter().flat_map(u64::to_be_bytes));
        self.rows.serialize(0..self.rows.len(), &mut payload);
        envelope::seal(&number.to_be_bytes(), &payload, Effort::Least)
    }
}

impl Memtable {
    pub(super) fn apply(&mut self, number: u64, entry: Entry) -> Result<()> {
        if entry.is_checkpoint {
            *self = Self { last_checkpoint: number, ..Self::default() };
        } else if self.last_record == 0 || number != self.last_record + 1 {
            return Err(Error::damaged(format!("the journal has a gap before record {number}")));
        }
        (self.head, self.last_record) = (entry.head, number);
        self.stack.push_bounded(entry.rows);
        Ok(())
    }

    /// How many records the chunks lack.
    pub(super) fn records(&self) -> u64 {
        self.last_record - self.last_checkpoint
    }
}
