//! Making a store out of a generation.

use std::fs::File;
use std::path::Path;

use super::{Backup, Generation};
use crate::base::codec::Decoder;
use crate::base::error::{Error, ErrorKind, ObjectKind, Result};
use crate::catalog::store::scratch_file;
use crate::catalog::{Revision, Store};
use crate::engine::{Engine, Maintenance, Part};
use crate::model::clock::system_time;

impl Backup {
    /// Writes a new store whose latest commit is `revision`, or the last one saved, and verifies it.
    /// Returns that commit. The store has the history before it, as far as the backup did.
    pub fn restore(&self, new: impl AsRef<Path>, revision: Option<Revision>) -> Result<u64> {
        let generations = self.generations()?;
        let newest = generations.last().ok_or_else(|| self.missing())?;
        let revision = match revision {
            Some(Revision::Age(age)) => Some(Revision::Time(system_time().before(age))),
            other => other,
        };
        // The first generation that has a commit is the one least likely to have pruned it.
        let first = generations.iter().find(|generation| match &revision {
            Some(Revision::Commit(commit)) => generation.latest_commit >= *commit,
            Some(Revision::Time(time)) => generation.time >= *time,
            _ => false,
        });
        let Some(first) = first else { return self.restore_from(newest, new.as_ref(), revision) };
        // Those that follow it at the same commit have what takes no commit number, such as labels, but may have lost that commit's branch.
        let is_level =
            |later: &&Generation| (later.latest_commit, later.time) == (first.latest_commit, first.time);
        if let Some(last) = generations.iter().rfind(is_level).filter(|last| *last != first) {
            match self.restore_from(last, new.as_ref(), revision.clone()) {
                Err(error) if error.kind() == ErrorKind::Expired => {}
                outcome => return outcome,
            }
        }
        self.restore_from(first, new.as_ref(), revision)
    }

    fn restore_from(&self, generation: &Generation, new: &Path, revision: Option<Revision>) -> Result<u64> {
        crate::catalog::store::write_new_store(new, |file| {
            let store = self.assemble(generation, file)?;
            let latest = *store.history()?.end();
            let is_numbered = matches!(revision, Some(Revision::Commit(_)));
            let commit = revision.map_or(Ok(latest), |revision| store.resolve_on_any_branch(revision))?;
            if is_numbered && commit == latest {
                store.catalog().view_at(commit).map_err(|error| error.within(&self.destination))?;
            }
            if commit != latest {
                let rewound = Maintenance::new(store.engine()).rewind_to(commit);
                rewound.map_err(|error| {
                    if error.object() == Some(ObjectKind::Commit) {
                        error.within(&self.destination)
                    } else {
                        error
                    }
                })?;
            }
            Maintenance::new(store.engine()).mark_restored()?;
            store.sync()?;
            store.verify()?;
            store.close().map(|()| commit)
        })
    }

    fn missing(&self) -> Error {
        Error::new(ErrorKind::StoreMissing, format!("there is no backup at {}", self.destination))
    }

    /// Reads the newest generation into a temporary store, and verifies that.
    pub fn verify(&self) -> Result<Generation> {
        let newest = self.generations()?.pop().ok_or_else(|| self.missing())?;
        self.assemble(&newest, &scratch_file(None)?)?.verify().map(|_| newest)
    }

    pub(super) fn assemble(&self, generation: &Generation, file: &File) -> Result<Store> {
        let (manifest, (settings, clock)) = (self.manifest(generation)?, Store::options().into_parts());
        let file = file.try_clone().map_err(|cause| Error::io("use a temporary file", cause))?;
        let engine = Engine::assembled(file, (settings, manifest.format), clock, |put| {
            for pack in &manifest.packs {
                let bytes = self.read(&pack.paths()[0])?;
                let mut input = Decoder(&bytes);
                for is_used in pack.in_use() {
                    let part = Part::take(&mut input)?;
                    is_used.then(|| put(part)).transpose()?;
                }
            }
            Ok(())
        })?;
        Store::on(engine, None, None)
    }
}
