//! Adding a generation.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, Write};

use super::manifest::{Manifest, Pack};
use super::{Backup, Generation};
use crate::engine::{Part, PartId, Reader};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Timestamp;
use crate::model::stream::put_json;
use crate::store::{Store, scratch_file};

const PACK_BYTES: usize = 8 << 20;
/// Past this many packs with fewer parts than this, what they hold is packed again.
const SMALL_PACKS: usize = 64;
const SMALL_PARTS: u64 = 256;

/// What [`Backup::save`] did.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Saved {
    /// The generation that holds the store's state.
    pub generation: Generation,
    /// How much it wrote. 0 if the backup had that state already.
    pub bytes_written: u64,
}

/// New packs, which wait in a temporary file so that the store is not held while they are sent.
struct Spool {
    file: File,
    pack: Vec<u8>,
    ids: Vec<PartId>,
    /// The length and the ids of each pack in the file.
    finished: Vec<(usize, Vec<PartId>)>,
}

fn no_room(cause: std::io::Error) -> Error {
    Error::io("use a temporary file", cause)
}

impl Spool {
    /// Damage is refused, not copied over a good backup.
    fn add(&mut self, part: Part<'_>) -> Result<()> {
        part.check()?;
        part.put(&mut self.pack);
        self.ids.push(part.id()?);
        if self.pack.len() >= PACK_BYTES { self.finish_pack() } else { Ok(()) }
    }

    fn finish_pack(&mut self) -> Result<()> {
        if !self.pack.is_empty() {
            self.file.write_all(&self.pack).map_err(no_room)?;
            self.finished.push((self.pack.len(), std::mem::take(&mut self.ids)));
            self.pack.clear();
        }
        Ok(())
    }

    /// Returns how many bytes it sent.
    fn send(mut self, backup: &Backup, generation: u64, packs: &mut Vec<Pack>) -> Result<u64> {
        self.finish_pack()?;
        self.file.rewind().map_err(no_room)?;
        let mut sent = 0;
        for (len, ids) in self.finished {
            let mut bytes = vec![0; len];
            self.file.read_exact(&mut bytes).map_err(no_room)?;
            let name = format!("{generation:012}_{}", &blake3::hash(&bytes).to_hex()[..32]);
            let pack = Pack::new(name, ids.iter().map(|_| true));
            let [parts, index] = pack.paths();
            sent += backup.write(&parts, bytes)? + backup.write(&index, ids.concat())?;
            packs.push(pack);
        }
        Ok(sent)
    }
}

fn is_small(pack: &Pack) -> bool {
    pack.usage().0 < SMALL_PARTS
}

/// Spools the records that follow `last`, and returns whether the journal still has that one. If
/// so there has been no checkpoint, and the chunks are as they were.
fn spool_records_after(reader: &Reader<'_>, last: &PartId, spool: &mut Spool) -> Result<bool> {
    let mut is_past = false;
    reader.each_record_part(|part| {
        if is_past { spool.add(part) } else { part.id().map(|id| is_past = id == *last) }
    })?;
    Ok(is_past)
}

fn last_record(reader: &Reader<'_>) -> Result<PartId> {
    let mut last = PartId::default();
    reader.each_record_part(|part| part.id().map(|id| last = id)).map(|()| last)
}

fn generation_of(reader: &Reader<'_>, number: u64) -> Generation {
    let head = reader.head();
    Generation {
        number,
        oldest_commit: head.horizon,
        latest_commit: head.commit,
        time: Timestamp::from_micros(head.time),
    }
}

impl Backup {
    /// Commit numbers would mean two things if another store, or one that went back, were saved here.
    fn check_lineage(&self, reader: &Reader<'_>, last: &Generation) -> Result<()> {
        let time = || reader.commit_record(last.latest_commit, |record| Ok(record.time));
        match (last.latest_commit > 0).then(time) {
            Some(Ok(time)) if time != last.time.as_micros() => {}
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => {}
            Some(Err(error)) if error.kind() != ErrorKind::Expired => return Err(error),
            _ => return Ok(()),
        }
        Err(Error::invalid(format!(
            "{} holds another store, or commits that this one does not have; back up to a new place",
            self.place
        )))
    }

    /// Drops the packs that are no longer there, so that their parts are sent again. Returns whether none was.
    fn forget_lost(&self, packs: &mut Vec<Pack>) -> Result<bool> {
        let before = packs.len();
        for folder in ["packs", "indexes"] {
            let names = self.objects.list(folder).map_err(|cause| self.failed("list", folder, cause))?;
            let names: HashSet<_> = names.into_iter().collect();
            packs.retain(|pack| names.contains(&pack.name));
        }
        Ok(packs.len() == before)
    }

    /// The packs that are worth keeping, each with its parts' ids.
    fn reusable(&self, mut packs: Vec<Pack>) -> Result<Vec<(Pack, Vec<PartId>)>> {
        let has_too_many = packs.iter().filter(|pack| is_small(pack)).count() > SMALL_PACKS;
        packs.retain(|pack| 4 * pack.usage().0 >= pack.usage().1 && !(has_too_many && is_small(pack)));
        packs
            .into_iter()
            .map(|pack| self.read(&pack.paths()[1]).map(|ids| (pack, ids.as_chunks().0.to_vec())))
            .collect()
    }

    /// Saves the store's latest commit with its history, labels and retention rule. It holds up no writer.
    pub fn save(&self, store: &Store) -> Result<Saved> {
        let last = self.generations()?.pop();
        let mut manifest = last.as_ref().map(|last| self.manifest(last)).transpose()?;
        let is_whole =
            manifest.as_mut().map_or(Ok(true), |manifest| self.forget_lost(&mut manifest.packs))?;
        let (file, number) =
            (scratch_file(store.path())?, last.as_ref().map_or(1, |last| last.number.saturating_add(1)));
        let mut spool = Spool { file, pack: Vec::new(), ids: Vec::new(), finished: Vec::new() };

        let mut reader = store.engine().reader()?;
        last.as_ref().map(|last| self.check_lineage(&reader, last)).transpose()?;
        let (mut packs, mut is_extension) = (Vec::new(), false);
        if let Some((generation, manifest)) = last.zip(manifest) {
            if is_whole && last_record(&reader)? == manifest.last_record {
                return Ok(Saved { generation, bytes_written: 0 });
            }
            packs = manifest.packs;
            is_extension = is_whole
                && packs.iter().filter(|pack| is_small(pack)).count() <= SMALL_PACKS
                && spool_records_after(&reader, &manifest.last_record, &mut spool)?;
        }
        if !is_extension {
            drop(reader);
            let known = self.reusable(packs)?;
            let mut is_used: HashMap<&PartId, bool> =
                known.iter().flat_map(|(_, ids)| ids).map(|id| (id, false)).collect();
            let mut visit = |part: Part<'_>| match is_used.get_mut(&part.id()?) {
                Some(is_used) => {
                    *is_used = true;
                    Ok(())
                }
                None => spool.add(part),
            };
            reader = store.engine().reader()?;
            reader.each_chunk_part(&mut visit).and_then(|()| reader.each_record_part(&mut visit))?;
            let kept = known
                .iter()
                .map(|(pack, ids)| Pack::new(pack.name.clone(), ids.iter().map(|id| is_used[id])));
            packs = kept.filter(|pack| pack.usage().0 > 0).collect();
        }
        let (generation, last_record) = (generation_of(&reader, number), last_record(&reader)?);
        drop(reader);

        let (sent, mut json) = (spool.send(self, number, &mut packs)?, Vec::new());
        put_json(&mut json, &Manifest::new(store.engine().settings().format(), last_record, packs));
        Ok(Saved { bytes_written: sent + self.write(&generation.path(), json)?, generation })
    }
}
