//! Reading rows as they were at one commit (MVCC).
//!
//! Every row of a versioned space starts with the number of the commit that wrote it. When commit `n` replaces or
//! deletes a row, the old row moves to the history space, under its key followed by `n`. So a key has at most one
//! current row, and its past rows sort from oldest to newest:
//!
//! | Key | Value | Visible to commits |
//! |---|---|---|
//! | `history/k/5` | `2, "a"` | 2 to 4 |
//! | `history/k/9` | `5, "b"` | 5 to 8 |
//! | `k` | `9, "c"` | 9 and later |
//!
//! A read of the latest commit takes the current row, and never looks at history. A read of commit `c` takes the
//! current row if it was written by `c`. Otherwise it takes the first past row that was replaced after `c`,
//! provided that was written by `c`. A scan does the same for a range, with a cursor in each space.
//!
//! A row is looked for first in an open transaction's own writes, then in the commits that wait for their sync,
//! then in the journal, and last in the chunks. A [`Reader`] holds one immutable snapshot of these, and takes no
//! lock. It lives for one operation. A view outlasts it by holding only a commit number, for which each later
//! reader finds the same rows.
//!
//! A snapshot keeps no page from being reused, so a slow reader cannot make the file grow. If a page has been reused,
//! it fails its checksum. The reader then takes the latest snapshot, and goes on reading the same commit there.

use std::sync::{Arc, OnceLock};

use parking_lot::MappedRecursiveRwLockReadGuard;

use super::branch::{Branch, Layer, MAIN, PREVIEW};
use super::chunks::Chunks;
use super::cursor::Cursor;
use super::directory::Directory;
use super::hashing::KeyHash;
use super::journal::Head;
use super::latest::{Held, Latest, Snapshot};
use super::overlay::Scan;
use super::run::Run;
use super::space::PastRow;
use super::uncommitted::Rows;
use super::{backend, space};
use crate::base::codec::prefix_end;
use crate::base::error::{Error, ErrorKind, ObjectKind, Result};

/// A commit's or a sequence number, made to differ from those of other eras.
#[inline]
pub(crate) fn in_era(number: u64, era: u64) -> u64 {
    number ^ era << 48
}

#[cold]
pub(crate) fn lost_in_failover() -> Error {
    Error::new(
        ErrorKind::Busy,
        "the database has lost commits in a failover, and this read began before that; start again",
    )
}

/// One row's value, shared with the run that holds it.
#[derive(Clone)]
pub(crate) struct Row {
    run: Arc<Run>,
    index: usize,
    stamp_len: usize,
    written: u64,
}

impl Row {
    fn new(run: Arc<Run>, index: usize, versioned: bool) -> Result<Option<Self>> {
        let Some(stored) = run.value(index) else { return Ok(None) };
        let (written, value) = if versioned { space::split_stamp(stored)? } else { (0, stored) };
        let stamp_len = stored.len() - value.len();
        Ok(Some(Self { run, index, stamp_len, written }))
    }

    pub(crate) fn value(&self) -> &[u8] {
        &self.stored()[self.stamp_len..]
    }

    /// Takes the first byte off the value.
    pub(super) fn without_first_byte(self) -> Self {
        Self { stamp_len: self.stamp_len + 1, ..self }
    }

    /// The commit that wrote the row; 0 in a space without history.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    pub(super) fn stored(&self) -> &[u8] {
        self.run.value(self.index).unwrap_or_default()
    }
}

/// A snapshot, and the commit that is read in it.
pub(super) struct Source {
    pub(super) snapshot: Held,
    /// `None` reads the newest rows, with no need of history.
    pub(super) past: Option<u64>,
    /// The one that took its place once its pages had been reused. Cursors may still borrow from this one.
    next: OnceLock<Box<Source>>,
}

/// The store at one commit, for the length of one operation.
pub(crate) struct Reader<'a> {
    first: Source,
    latest: &'a Latest,
    /// Whether it stays with its first snapshot.
    is_fixed: bool,
    /// `None` is `main`.
    pub(super) branch: Option<&'a Branch>,
    /// That branch's latest commit in the first snapshot.
    tip: u64,
    /// An open transaction's rows, which lie over the snapshot.
    pub(super) uncommitted: Option<MappedRecursiveRwLockReadGuard<'a, Rows>>,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn new(snapshot: Held, latest: &'a Latest) -> Self {
        Self {
            first: Source { snapshot, past: None, next: OnceLock::new() },
            latest,
            is_fixed: false,
            branch: None,
            tip: u64::MAX,
            uncommitted: None,
        }
    }

    pub(super) fn fixed(snapshot: Arc<Snapshot>, latest: &'a Latest) -> Self {
        Self { is_fixed: true, ..Self::new(Held::Owned(snapshot), latest) }
    }

    /// Turns the reader to a branch, if its rows are still there. `None` is `main`.
    #[inline]
    pub(crate) fn on(mut self, branch: Option<&'a Branch>) -> Result<Self> {
        if let Some(branch) = branch {
            (self.tip, self.branch) = (branch.status(&self)?.tip, Some(branch));
        }
        Ok(self)
    }

    /// The commit at which a layer is read, unless its current rows are those of that commit.
    #[inline]
    pub(super) fn past_of(&self, source: &Source, layer: Layer) -> Option<u64> {
        let commit = layer.until.min(source.past.unwrap_or(u64::MAX));
        let latest = match layer.branch {
            PREVIEW => 0,
            _ if self.uncommitted.is_some() => u64::MAX,
            MAIN => source.snapshot.memtable.head.main(),
            _ if layer.until == u64::MAX && std::ptr::eq(source, &self.first) => self.tip,
            _ => u64::MAX,
        };
        (commit < latest).then_some(commit)
    }

    /// Narrows the reader to `commit`, if that can still be read.
    #[inline]
    pub(crate) fn at(mut self, commit: u64) -> Result<Self> {
        if commit != self.head().commit || self.first.past.is_some() {
            self.check_readable(commit)?;
            self.first.past = (commit < self.head().commit).then_some(commit);
            self.first.next.take();
        }
        Ok(self)
    }

    /// The commit that is being read.
    pub(super) fn commit(&self) -> u64 {
        self.first.past.unwrap_or(self.head().commit)
    }

    #[inline]
    pub(super) fn source(&self) -> &Source {
        let mut source = &self.first;
        while let Some(next) = source.next.get() {
            source = next;
        }
        source
    }

    /// Runs a read, and runs it again on a later snapshot if it met a page that has been reused.
    #[inline]
    pub(super) fn retrying<'r, T>(&'r self, mut read: impl FnMut(&'r Source) -> Result<T>) -> Result<T> {
        loop {
            let source = self.source();
            match read(source) {
                Err(error) => self.renew(source, error)?,
                done => return done,
            }
        }
    }

    /// Gives the error back unless a checkpoint may be its cause.
    #[cold]
    pub(super) fn renew(&self, source: &Source, error: Error) -> Result<()> {
        // A pin on a database's pages is a lease, which a node that is paused loses and a role that may only read lacks.
        let backend = &self.latest.backend;
        if error.kind() == ErrorKind::Damaged
            && self.is_fixed
            && backend.is_remote()
            && !backend.read()?.state.has_pages_of(&source.snapshot.state)
        {
            return Err(Error::new(
                ErrorKind::Busy,
                "a checkpoint replaced pages that this node had no lease on; try again",
            ));
        }
        if error.kind() != ErrorKind::Damaged || self.is_fixed || self.spill().is_some() {
            return Err(error);
        }
        let snapshot = self.latest.reload()?;
        if snapshot.era != self.era() {
            return Err(lost_in_failover());
        }
        if snapshot.state.has_pages_of(&source.snapshot.state) {
            return Err(error);
        }
        // Under the write lock, the only new commits are those that it already reads.
        let past = Some(self.commit()).filter(|commit| {
            self.uncommitted.as_ref().is_none_or(|rows| rows.is_trial)
                && *commit < snapshot.memtable.head.commit
        });
        let renewed = Reader::new(Held::Owned(Arc::clone(&snapshot)), self.latest);
        if self.uncommitted.as_ref().is_none_or(|rows| rows.is_trial) {
            self.branch.map(|branch| branch.check_stored(&renewed)).transpose()?;
        }
        // A transaction has pinned the latest commit of its own branch, which need not be the store's.
        past.filter(|_| self.uncommitted.is_none()).map(|past| renewed.check_readable(past)).transpose()?;
        let _ = source.next.set(Box::new(Source {
            snapshot: Held::Owned(snapshot),
            past,
            next: OnceLock::new(),
        }));
        Ok(())
    }

    pub(super) fn check_readable(&self, commit: u64) -> Result<()> {
        let head = self.head();
        if commit > head.commit {
            let message = format!("there is no commit {commit}; the latest is {}", head.commit);
            return Err(Error::not_found(ObjectKind::Commit, message));
        }
        let head = &self.source().snapshot.memtable.head;
        if commit < head.horizon && self.get(&space::commit_key(space::KEPT, commit))?.is_none() {
            return Err(expired(commit, head.horizon));
        }
        Ok(())
    }

    /// [`super::latest`] explains it.
    #[inline]
    pub(crate) fn era(&self) -> u64 {
        self.first.snapshot.era
    }

    /// A number that changes whenever a row does, but for pruning.
    #[inline]
    pub(super) fn sequence(&self) -> u64 {
        in_era(self.head().sequence, self.era())
    }

    /// The state of the last durable commit, whichever commit is being read.
    pub(crate) fn head(&self) -> &Head {
        &self.first.snapshot.memtable.head
    }

    fn spill(&self) -> Option<&backend::Writer> {
        self.uncommitted.as_ref()?.spill.as_ref()
    }

    fn chunks<'r>(&'r self, source: &'r Source) -> Chunks<'r> {
        match self.spill() {
            Some(writer) => Chunks { pages: writer, cache: &self.latest.cache },
            None => Chunks { pages: &*source.snapshot, cache: &self.latest.cache },
        }
    }

    fn directory<'r>(&self, source: &'r Source) -> Option<&'r Directory> {
        Some(&*source.snapshot.memtable.directory).filter(|_| self.spill().is_none())
    }

    fn runs_newest_first<'r>(&'r self, source: &'r Source) -> impl Iterator<Item = &'r Arc<Run>> {
        let durable = if self.spill().is_some() { &[] } else { source.snapshot.memtable.stack.runs() };
        let [unsynced, own] =
            self.uncommitted.as_ref().map_or([&[][..]; 2], |rows| [&rows.unsynced, rows.own.runs()]);
        durable.iter().chain(unsynced).chain(own).rev()
    }

    pub(super) fn cursor<'r>(&'r self, source: &'r Source, start: &[u8]) -> Result<Cursor<'r>> {
        Cursor::new(self.chunks(source), self.directory(source), self.runs_newest_first(source), start)
    }

    fn newest(&self, source: &Source, key: &[u8]) -> Result<Option<Row>> {
        let (versioned, hash) = (space::is_versioned(key), KeyHash::of(key));
        for run in self.runs_newest_first(source).filter(|run| run.may_hold(hash)) {
            if let Some(index) = run.find(key) {
                return Row::new(Arc::clone(run), index, versioned);
            }
        }
        let directory = self.directory(source);
        if let Some((run, index)) = directory.and_then(|directory| directory.find(key, hash)) {
            return index.map_or(Ok(None), |index| Row::new(run, index, versioned));
        }
        let Some((chunk, is_whole)) = self.chunks(source).around(key)? else { return Ok(None) };
        directory.filter(|_| is_whole).inspect(|directory| directory.note(&chunk, key));
        chunk.find(key).map_or(Ok(None), |index| Row::new(chunk, index, versioned))
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Row>> {
        self.retrying(|source| match self.branch.filter(|_| space::is_branched(key)) {
            None => self.get_stored(source, Layer::latest(MAIN), key),
            Some(branch) => self.get_through(source, &branch.layers, key),
        })
    }

    /// The row under a key as it is stored, which for a branch's own rows has its prefix.
    pub(super) fn get_stored(&self, source: &Source, layer: Layer, key: &[u8]) -> Result<Option<Row>> {
        let newest = self.newest(source, key)?;
        let Some(commit) = self.past_of(source, layer).filter(|_| space::is_versioned(key)) else {
            return Ok(newest);
        };
        if newest.as_ref().is_some_and(|row| row.written <= commit) {
            return Ok(newest);
        }
        let start = space::history_key(key, commit + 1);
        let cursor = self.cursor(source, &start)?;
        let prefix = &start[..=key.len()];
        let Some((entry, stored)) = cursor.row().filter(|(entry, _)| entry.starts_with(prefix)) else {
            return Ok(None);
        };
        if PastRow::parse(entry, stored)?.written > commit {
            return Ok(None);
        }
        let mut run = Run::default();
        run.push(key, Some(stored));
        Row::new(Arc::new(run), 0, true)
    }

    /// The rows from `start` up to `end`, which lie in one space.
    pub(crate) fn range(&self, start: &[u8], end: Vec<u8>) -> Result<Scan<'_>> {
        self.retrying(|source| Scan::new(self, source, start, &end))
    }

    pub(crate) fn prefix(&self, prefix: &[u8]) -> Result<Scan<'_>> {
        self.range(prefix, prefix_end(prefix))
    }

    /// Whether any readable commit of `main` may have a row under `prefix`.
    pub(crate) fn any_ever(&self, prefix: &[u8]) -> Result<bool> {
        Ok(self.prefix(prefix)?.row().is_some()
            || self.prefix(&space::history_prefix(prefix))?.row().is_some())
    }
}

pub(super) fn expired(commit: u64, horizon: u64) -> Error {
    let message = format!("commit {commit} has been pruned; the oldest one left, labels aside, is {horizon}");
    Error::new(ErrorKind::Expired, message).about(ObjectKind::Commit)
}
