//! Whole-store walks: measuring, checking and copying.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::backend::{Find, Pages};
use super::journal::Head;
use super::reader::Reader;
use super::space::PastRow;
use super::{Engine, Frozen, chunks, space};
use crate::base::error::{Error, ErrorKind, Result};

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::damaged(fault)) }
}

impl Reader<'_> {
    pub(super) fn each_chunk(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut after = Some(Vec::new());
        while let Some(previous) = after.take() {
            let mut step = |key: &[u8], sealed: &[u8]| {
                require(key > previous.as_slice(), "chunks are out of order")?;
                after = Some(key.to_vec());
                visit(key, sealed)
            };
            self.retrying(|source| {
                source.snapshot.find_chunk(Find::From(Bound::Excluded(&previous)), &mut step)
            })?;
        }
        Ok(())
    }

    /// The stored bytes of each key space. Rows still in the journal are not counted.
    pub(crate) fn bytes_by_space(&self) -> Result<BTreeMap<u8, u64>> {
        let mut spaces = BTreeMap::new();
        self.each_chunk(|key, sealed| {
            *spaces.entry(key[0]).or_default() += (key.len() + sealed.len()) as u64;
            Ok(())
        })?;
        Ok(spaces)
    }

    fn verify(&self) -> Result<()> {
        let mut previous = Vec::new();
        self.each_chunk(|key, sealed| {
            let chunk = chunks::decode(key, sealed)?;
            for row in 0..chunk.len() {
                require(previous.as_slice() < chunk.key(row), "rows are out of order")?;
                require(chunk.value(row).is_some(), "a chunk holds a tombstone")?;
                chunk.key(row).clone_into(&mut previous);
            }
            Ok(())
        })?;
        self.verify_history()?;
        self.verify_branches()?;
        self.verify_log()
    }

    fn verify_history(&self) -> Result<()> {
        let (mut key, mut replaced) = (Vec::new(), 0);
        self.prefix(&[space::HISTORY])?.try_for_each(|entry, stored| {
            let row = PastRow::parse(entry, stored)?;
            let follows = row.key != key || row.written >= replaced;
            row.key.clone_into(&mut key);
            replaced = row.replaced;
            require(
                follows && row.written < replaced && replaced <= self.head().commit,
                "history overlaps itself",
            )
        })
    }

    fn verify_log(&self) -> Result<()> {
        let mut later = i64::MAX;
        for commit in self.commits()? {
            let time =
                self.commit_record(commit, |record| record.each_range(|_, _| ()).map(|()| record.time))?;
            require(time <= std::mem::replace(&mut later, time), "commit times run backwards")?;
        }
        let mut labels = self.labels()?.into_iter();
        require(labels.all(|(_, commit)| self.check_readable(commit).is_ok()), "a labelled commit is gone")
    }
}

/// Whether a copy may take the place of its source, or is a store of its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Identity {
    Same,
    New,
}

impl Engine {
    /// Checks every stored byte against its checksum, past the caches, then the engine's invariants. Returns what it checked.
    pub(crate) fn verify(&self) -> Result<Frozen<'_>> {
        let frozen = self.frozen()?;
        frozen.source().snapshot.state.check_pages()?;
        frozen.verify().map(|()| frozen)
    }

    /// Fills this new store with all that `source` holds, history included.
    pub(crate) fn copy_from(&self, source: &Engine, identity: Identity) -> Result<()> {
        let reader = source.frozen()?;
        let (writing, base) = self.lock_for_writing()?;
        if base.head.sequence > 1 {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                "there is a store here already; choose a new name",
            ));
        }
        let (writer, base) = self.begin_bulk(base.failures)?;
        reader.each_chunk(|key, sealed| writer.put_chunk(key, sealed))?;
        chunks::fold(
            &writer,
            &self.latest.cache,
            &reader.source().snapshot.memtable.stack.clone().flattened(),
        )?;
        let store = if identity == Identity::Same { reader.head().store } else { base.memtable.head.store };
        writing.commit_alone(writer, &base, Head { store, ..*reader.head() }).map(drop)
    }
}
