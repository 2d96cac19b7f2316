//! What a backup is made of. docs/format.md has the layout.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Backup, Generation};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::{PartId, Position};
use crate::model::Timestamp;

pub(super) const FOLDER: &str = "generations";
pub(super) const PACK_FOLDERS: [&str; 2] = ["packs", "indexes"];
/// Layout 1, of format 1, has no `store` and no `position`.
const LAYOUT: u64 = 2;

impl Generation {
    /// It says all that a listing needs, so that none has to read the manifests.
    pub(super) fn name(&self) -> String {
        let Self { number, oldest_commit, latest_commit, time } = self;
        format!("{number:012}_{oldest_commit}_{latest_commit}_{}", time.as_micros())
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let [number, oldest, latest, time] = name.split('_').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            number: number.parse().ok()?,
            oldest_commit: oldest.parse().ok()?,
            latest_commit: latest.parse().ok()?,
            time: Timestamp::from_micros(time.parse().ok()?),
        })
    }

    pub(super) fn path(&self) -> String {
        format!("{FOLDER}/{}", self.name())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pack {
    pub(super) name: String,
    /// How many of its parts, in order, are in use, then how many are not, and so on.
    runs: Vec<u32>,
}

impl Pack {
    pub(super) fn new(name: String, in_use: impl IntoIterator<Item = bool>) -> Self {
        let mut runs = vec![0];
        for is_used in in_use {
            if is_used != (runs.len() % 2 == 1) {
                runs.push(0);
            }
            runs.last_mut().into_iter().for_each(|run| *run += 1);
        }
        Self { name, runs }
    }

    pub(super) fn in_use(&self) -> impl Iterator<Item = bool> {
        self.runs
            .iter()
            .zip([true, false].into_iter().cycle())
            .flat_map(|(run, is_used)| std::iter::repeat_n(is_used, *run as usize))
    }

    /// How many parts are in use, and how many it has.
    pub(super) fn usage(&self) -> (u64, u64) {
        let sum = |step| self.runs.iter().step_by(step).map(|run| u64::from(*run)).sum();
        (sum(2), sum(1))
    }

    /// The objects that hold its parts, and their ids.
    pub(super) fn paths(&self) -> [String; 2] {
        PACK_FOLDERS.map(|folder| format!("{folder}/{}", self.name))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    layout: u64,
    /// That of the store.
    pub(super) format: u64,
    /// The store's id, or 0 if it has none yet.
    #[serde(default)]
    pub(super) store: u64,
    /// The state that was saved.
    pub(super) position: Option<Position>,
    pub(super) last_record: PartId,
    pub(super) packs: Vec<Pack>,
}

impl Manifest {
    pub(super) fn new(
        format: u64,
        (store, position): (u64, Position),
        last_record: PartId,
        packs: Vec<Pack>,
    ) -> Self {
        Self { layout: LAYOUT, format, store, position: Some(position), last_record, packs }
    }
}

impl Backup {
    pub(super) fn damaged(&self, name: &str, what: &str) -> Error {
        let message = format!(
            "the backup is damaged: {}/{name} {what}; restore an earlier commit with --at, and save again once a bad pack is deleted",
            self.destination
        );
        Error::new(ErrorKind::Damaged, message)
    }

    /// Stores an object with its hash at the end. Returns false if the name is taken.
    pub(super) fn write_if_absent(&self, name: &str, mut bytes: Vec<u8>) -> Result<bool> {
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        match self.files.create(name, bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|()| true).map_err(|cause| self.failed("write", name, cause)),
        }
    }

    /// Stores a pack, which is named for its content, or a claimed manifest. So if another save, or one that was
    /// cut short, has taken the name, it wrote the same bytes. Returns the size.
    pub(super) fn write(&self, name: &str, bytes: Vec<u8>) -> Result<u64> {
        let len = (bytes.len() + blake3::OUT_LEN) as u64;
        self.write_if_absent(name, bytes).map(|_| len)
    }

    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = self.files.get(name, u64::MAX).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => self.damaged(name, "is missing"),
            _ => self.failed("read", name, cause),
        })?;
        let hash = bytes.split_off(bytes.len().saturating_sub(blake3::OUT_LEN));
        if blake3::hash(&bytes) == hash[..] {
            Ok(bytes)
        } else {
            Err(self.damaged(name, "fails its checksum"))
        }
    }

    pub(super) fn manifest(&self, generation: &Generation) -> Result<Manifest> {
        let is_plain =
            |pack: &Pack| pack.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match serde_json::from_slice::<Manifest>(&self.read(&generation.path())?) {
            Ok(manifest)
                if (1..=LAYOUT).contains(&manifest.layout) && manifest.packs.iter().all(is_plain) =>
            {
                Ok(manifest)
            }
            _ => Err(Error::new(
                ErrorKind::TooNew,
                format!("a newer release wrote {}; upgrade gluestore", self.destination),
            )),
        }
    }
}
