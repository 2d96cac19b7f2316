//! Branches: lines of commits that start from a commit of another.
//!
//! # Layers
//!
//! `main` has its rows under their own keys. Every other branch stores only the rows that it has written, under a
//! prefix with its id, and a marker for each key that it has deleted. A read goes through *layers*: the branch's own
//! rows, then those of the branch that it started from as they were at that commit, and so on down to `main`.
//!
//! | Layer | Stored key | Read at |
//! |---|---|---|
//! | `etl`, started from commit 7 of `main` | `branch rows/etl/k` | the view's commit |
//! | `main` | `k` | commit 7 |
//!
//! Commit numbers, object ids and blobs are the whole store's. So a branch's rows are ordinary versioned rows, and
//! history, pruning and backups treat them like any others. In a space without history a branch sees the present
//! rows of its lower layers.
//!
//! # Deleting
//!
//! A deleted branch loses its name at once. Its rows stay while another branch has it as a layer or as a
//! [merge base](super::ancestry), or a label names one of its commits. Then it is marked as *erasing*, its rows go, and
//! last its record. Each reader checks the mark in its own snapshot, so none sees half of a branch.
//!
//! # Invariants
//!
//! - The commit that a view or a branch stands on was made by one of its layers.
//! - Pruning keeps each branch's latest commit, and the commits that its lower layers are read at.

use crossbeam::atomic::AtomicCell;

use super::reader::Reader;
use super::{Txn, space};
use crate::base::codec::{Decoder, malformed, put_bytes, put_varint};
use crate::base::error::{Error, ErrorKind, ObjectKind, Quoted, Result};

/// The id of `main`, which has no record.
pub(crate) const MAIN: u64 = 0;
/// The id of the top layer of a transaction that is never stored.
pub(super) const PREVIEW: u64 = u64::MAX;
/// Each costs every read one more lookup.
const MAX_LAYERS: usize = 64;
const LAYOUT: u8 = 1;

/// One branch's own rows, up to a commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Layer {
    pub(super) branch: u64,
    pub(super) until: u64,
}

impl Layer {
    pub(super) fn latest(branch: u64) -> Self {
        Self { branch, until: u64::MAX }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Living,
    Deleted,
    Erasing,
}

#[derive(Clone, Copy)]
pub(super) struct Status {
    /// [`Reader::sequence`], for as long as this holds.
    sequence: u64,
    pub(super) tip: u64,
    is_deleted: bool,
}

/// A branch other than `main`.
pub(crate) struct Branch {
    pub(crate) name: String,
    /// From its own down to `main`.
    pub(super) layers: Vec<Layer>,
    /// As it was when the record was read.
    pub(super) state: State,
    status: AtomicCell<Option<Status>>,
}

pub(super) fn record_key(id: u64) -> [u8; 9] {
    space::commit_key(space::BRANCH, id)
}

fn name_key(name: &str) -> Vec<u8> {
    [&[space::BRANCH_NAME], name.as_bytes()].concat()
}

pub(crate) fn no_branch(name: &str) -> Error {
    Error::not_found(ObjectKind::Branch, format!("there is no branch {}", Quoted(name)))
}

pub(super) fn deleted(name: &str) -> Error {
    Error::new(ErrorKind::Expired, format!("the branch {} has been deleted", Quoted(name)))
        .about(ObjectKind::Branch)
}

/// The layers of a branch, or of `main`, that have made the commits up to one of its own.
pub(super) fn layers_at(branch: Option<&Branch>, commit: u64) -> Vec<Layer> {
    let layers = branch.map_or(vec![Layer::latest(MAIN)], |branch| branch.layers.clone());
    let first = layers.windows(2).take_while(|pair| pair[1].until >= commit).count();
    layers[first..].iter().map(|layer| Layer { until: layer.until.min(commit), ..*layer }).collect()
}

impl Branch {
    pub(super) fn over(id: u64, name: &str, below: Vec<Layer>) -> Self {
        let layers = [Layer::latest(id)].into_iter().chain(below).collect();
        Self { name: name.to_owned(), layers, state: State::Living, status: AtomicCell::new(None) }
    }

    pub(crate) fn id(&self) -> u64 {
        self.layers[0].branch
    }

    /// The commit that it started from.
    pub(crate) fn start(&self) -> u64 {
        self.layers[1].until
    }

    /// The last commit of `main` that it has passed through.
    pub(crate) fn start_on_main(&self) -> u64 {
        self.layers[self.layers.len() - 1].until
    }

    pub(crate) fn is_living(&self) -> bool {
        self.state == State::Living
    }

    /// Whether a commit that was made on the branch with this id is one of its own line.
    pub(crate) fn has_commit(&self, branch: u64, commit: u64) -> bool {
        self.layers.iter().any(|layer| layer.branch == branch && commit <= layer.until)
    }

    pub(super) fn encode(&self, state: State) -> Vec<u8> {
        let mut out = vec![LAYOUT, state as u8];
        put_bytes(&mut out, self.name.as_bytes());
        self.layers[1..]
            .iter()
            .flat_map(|layer| [layer.branch, layer.until])
            .for_each(|number| put_varint(&mut out, number));
        out
    }

    fn decode(key: &[u8], record: &[u8]) -> Result<Self> {
        let (mut input, mut below) = (Decoder(record), Vec::new());
        input.layout(LAYOUT)?;
        let state = [State::Living, State::Deleted, State::Erasing].get(usize::from(input.byte()?)).copied();
        let name = input.text()?;
        while !input.0.is_empty() {
            below.push(Layer { branch: input.varint()?, until: input.varint()? });
        }
        let state =
            state.filter(|_| below.last().is_some_and(|last| last.branch == MAIN)).ok_or_else(malformed)?;
        Ok(Self { state, ..Self::over(space::trailing_commit(key)?, name, below) })
    }

    /// Fails if the rows of one of its layers may be gone.
    pub(super) fn check_stored(&self, reader: &Reader<'_>) -> Result<()> {
        match self.layers.iter().find(|layer| layer.branch != PREVIEW) {
            Some(top) if top.branch != MAIN => {
                reader.branch(top.branch)?.map(drop).ok_or_else(|| deleted(&self.name))
            }
            _ => Ok(()),
        }
    }

    /// `reader` is of `main`.
    fn read_status(&self, reader: &Reader<'_>) -> Result<Status> {
        // After a failover that lost this branch, another may have its id.
        let is_this =
            |stored: &Self| reader.era() == 0 || (&stored.name, stored.start()) == (&self.name, self.start());
        let is_deleted =
            !reader.branch(self.id())?.filter(is_this).ok_or_else(|| deleted(&self.name))?.is_living();
        // The last commits of a deleted branch may have been pruned, though its current rows are theirs.
        let tip = if is_deleted { u64::MAX } else { reader.last_commit_by(Some(self), u64::MAX)? };
        Ok(Status { sequence: reader.sequence(), tip, is_deleted })
    }

    /// It reads nothing until the store changes.
    #[inline]
    pub(super) fn status(&self, reader: &Reader<'_>) -> Result<Status> {
        if reader.uncommitted.is_some() {
            return self.read_status(reader);
        }
        match self.status.load().filter(|status| status.sequence == reader.sequence()) {
            Some(status) => Ok(status),
            None => self.read_status(reader).inspect(|status| self.status.store(Some(*status))),
        }
    }
}

impl Reader<'_> {
    /// All that have a record, oldest first.
    pub(super) fn branch_records(&self) -> Result<Vec<Branch>> {
        let mut all = Vec::new();
        self.prefix(&[space::BRANCH])?
            .try_for_each(|key, record| Branch::decode(key, record).map(|branch| all.push(branch)))?;
        Ok(all)
    }

    /// Those whose rows are there, deleted or not, oldest first.
    pub(crate) fn branches(&self) -> Result<Vec<Branch>> {
        Ok(self.branch_records()?.into_iter().filter(|branch| branch.state != State::Erasing).collect())
    }

    /// One whose rows are there, deleted or not.
    pub(crate) fn branch(&self, id: u64) -> Result<Option<Branch>> {
        let found = self.get(&record_key(id))?.map(|record| Branch::decode(&record_key(id), record.value()));
        Ok(found.transpose()?.filter(|branch| branch.state != State::Erasing))
    }

    pub(crate) fn branch_names(&self, most: usize) -> Result<Vec<String>> {
        let (mut scan, mut names) = (self.prefix(&[space::BRANCH_NAME])?, Vec::new());
        while let Some((key, _)) = scan.row().filter(|_| names.len() < most) {
            names.push(String::from_utf8_lossy(&key[1..]).into_owned());
            scan.advance()?;
        }
        Ok(names)
    }

    pub(crate) fn branch_named(&self, name: &str) -> Result<Option<Branch>> {
        self.get(&name_key(name))?.map_or(Ok(None), |id| self.branch(Decoder(id.value()).varint()?))
    }

    /// The branch that made a readable commit. `None` is `main`.
    pub(crate) fn branch_of(&self, commit: u64) -> Result<Option<Branch>> {
        if commit > self.head().last_on_branch && self.uncommitted.is_none() {
            return Ok(None);
        }
        let found = self.find_commit(commit, |record| match record.branch {
            MAIN => Ok(None),
            id => self
                .branch(id)?
                .map(Some)
                .ok_or_else(|| deleted(record.branch_name).within(format!("commit {commit}"))),
        });
        Ok(found?.flatten())
    }

    /// The latest commit of a branch that has not been deleted.
    pub(crate) fn tip_of(&self, branch: &Branch) -> Result<u64> {
        Some(branch.status(self)?)
            .filter(|status| !status.is_deleted)
            .map(|status| status.tip)
            .ok_or_else(|| no_branch(&branch.name))
    }

    /// The commit that a branch was at when the store was at `commit`, which is readable or later than all.
    pub(crate) fn last_commit_by(&self, branch: Option<&Branch>, commit: u64) -> Result<u64> {
        for layer in branch.iter().flat_map(|branch| &branch.layers) {
            if layer.until <= commit && layer.until != u64::MAX {
                return Ok(layer.until);
            }
            if layer.branch != MAIN
                && let Some(last) = self.last_commit_of(layer.branch, commit)?
            {
                return Ok(last);
            }
        }
        match commit {
            0 => Ok(0),
            _ if commit >= self.head().commit => Ok(self.head().main()),
            _ => self.commit_record(commit, |record| Ok(record.main)),
        }
    }
}

impl Txn {
    /// Starts a branch at a readable commit. It takes no commit number.
    pub(crate) fn create_branch(&mut self, name: &str, commit: u64) -> Result<()> {
        if self.reader().branch_named(name)?.is_some() {
            return Err(Error::exists(
                ObjectKind::Branch,
                format!("the branch {} already exists", Quoted(name)),
            ));
        }
        self.check_kept(commit)?;
        let below = layers_at(self.reader().branch_of(commit)?.as_ref(), commit);
        if below.len() >= MAX_LAYERS {
            let message = format!(
                "a branch may have {MAX_LAYERS} others beneath it; start it from main, and merge into it"
            );
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let (branch, mut id) = (Branch::over(self.new_id(), name, below), Vec::new());
        put_varint(&mut id, branch.id());
        self.write(&name_key(name), Some(&id))?;
        self.set_state(&branch, State::Living)
    }

    /// Takes its name away. [`Maintenance::erase_branches`](super::Maintenance::erase_branches) frees its rows.
    pub(crate) fn delete_branch(&mut self, name: &str) -> Result<()> {
        let branch = self.reader().branch_named(name)?.ok_or_else(|| no_branch(name))?;
        self.write(&name_key(name), None)?;
        self.set_state(&branch, State::Deleted)
    }

    pub(super) fn set_state(&mut self, branch: &Branch, state: State) -> Result<()> {
        self.is_change = true;
        self.write(&record_key(branch.id()), Some(&branch.encode(state)))
    }
}
