//! A store as its sealed chunks and journal records, which is what a backup copies.

use std::fs::File;
use std::sync::Arc;

use super::backend::{Lock, LockName, Record, Settings, check_format};
use super::journal::Entry;
use super::latest::Snapshot;
use super::reader::Reader;
use super::{Engine, Now, chunks, envelope};
use crate::base::codec::{Decoder, malformed, put_bytes, put_varint};
use crate::base::error::{Error, Result};

/// A part's checksum, which names its content.
pub(crate) type PartId = envelope::Checksum;

#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Chunk { key: &'a [u8], sealed: &'a [u8] },
    Record { number: u64, sealed: &'a [u8] },
}

impl<'a> Part<'a> {
    pub(crate) fn id(self) -> Result<PartId> {
        let (Self::Chunk { sealed, .. } | Self::Record { sealed, .. }) = self;
        envelope::stated_checksum(sealed)
    }

    pub(crate) fn check(self) -> Result<()> {
        match self {
            Self::Chunk { key, sealed } => chunks::decode(key, sealed).map(drop),
            Self::Record { number, sealed } => Entry::open(number, sealed).map(drop),
        }
    }

    /// No record has the number 0, so that stands for a chunk.
    pub(crate) fn put(self, out: &mut Vec<u8>) {
        let (number, key, sealed) = match self {
            Self::Chunk { key, sealed } => (0, key, sealed),
            Self::Record { number, sealed } => (number, &[][..], sealed),
        };
        put_varint(out, number);
        put_bytes(out, key);
        put_bytes(out, sealed);
    }

    pub(crate) fn take(input: &mut Decoder<'a>) -> Result<Self> {
        match (input.varint()?, input.bytes()?, input.bytes()?) {
            (0, key, sealed) => Ok(Self::Chunk { key, sealed }),
            (number, [], sealed) => Ok(Self::Record { number, sealed }),
            _ => Err(malformed()),
        }
    }
}

/// One state of the store, whose pages stay as they are for as long as this lives. The file grows meanwhile.
pub(crate) struct Frozen<'a> {
    reader: Reader<'a>,
    records: Vec<Record>,
    _pin: Lock,
}

impl<'a> std::ops::Deref for Frozen<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.reader
    }
}

impl Frozen<'_> {
    pub(crate) fn each_chunk_part(&self, mut visit: impl FnMut(Part<'_>) -> Result<()>) -> Result<()> {
        self.each_chunk(|key, sealed| visit(Part::Chunk { key, sealed }))
    }

    /// The journal, from its checkpoint on.
    pub(crate) fn each_record_part(&self, mut visit: impl FnMut(Part<'_>) -> Result<()>) -> Result<()> {
        self.records.iter().try_for_each(|(number, sealed)| visit(Part::Record { number: *number, sealed }))
    }
}

impl Engine {
    /// Reads the latest state anew from the file.
    pub(crate) fn frozen(&self) -> Result<Frozen<'_>> {
        // With no log, only this thread's own transaction can be changing the pages, and it would wait for itself.
        if self.is_writing_here()
            && !self.latest.known()?.state.has_log()
            && self.latest.backend.locks().is_held(LockName::PagesReused)?
        {
            return Err(Error::invalid(
                "a store cannot be copied or verified inside a large write; do it afterwards",
            ));
        }
        let (backend, pin) = (&self.latest.backend, self.latest.backend.pin_pages()?);
        let (era, update) = (self.latest.refresh()?.era, backend.read()?);
        let reader = Reader::fixed(Snapshot::of(era, &update, None)?, &self.latest);
        Ok(Frozen { reader, records: update.records, _pin: pin })
    }

    /// A private store in an empty file, of the parts that `supply` gives from a store of `format`.
    pub(crate) fn assembled(
        file: File,
        (settings, format): (Settings, u64),
        clock: Now,
        supply: impl FnOnce(&mut dyn FnMut(Part<'_>) -> Result<()>) -> Result<()>,
    ) -> Result<Arc<Self>> {
        let engine = check_format(format).and_then(|()| Self::scratch(file, settings, clock))?;
        let (writing, base) = engine.lock_for_writing()?;
        let (writer, base) = engine.begin_bulk(base.failures)?;
        writer.clear_records(&base.state)?;
        supply(&mut |part| match part {
            Part::Chunk { key, sealed } => writer.put_chunk(key, sealed),
            Part::Record { number, sealed } => writer.put_record(number, sealed),
        })?;
        writer.commit().and_then(|()| engine.latest.adopt()).inspect(|snapshot| engine.announce(snapshot))?;
        drop(writing);
        Ok(engine)
    }
}
