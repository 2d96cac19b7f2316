//! Reading what is left of a damaged file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use redb::backends::FileBackend;

use super::VisitChunk;
use super::disk::Storage;
use super::header::{self, Header, MAGIC};
use super::log::{ALIGNMENT, FRAME_LEN, Frame};
use super::page::{MAX_DEPTH, MAX_PAGE_BYTES, PAGE, Page, Pointer, Widths, table_in};
use crate::base::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine) enum Table {
    Chunks,
    Journal,
    Facts,
}

impl Table {
    fn widths(self) -> Widths {
        [(self == Self::Journal).then_some(8), (self == Self::Facts).then_some(8)]
    }
}

/// What a walk meets, in key order.
pub(in crate::engine) enum Found<'a> {
    /// A key and a value, which the caller must check.
    Entry(&'a [u8], &'a [u8]),
    /// An unreadable page this far below the root.
    Hole { depth: usize },
}

pub(in crate::engine) struct RawFile {
    file: Storage,
    len: u64,
    header: Vec<u8>,
}

impl RawFile {
    pub(in crate::engine) fn open(path: &Path) -> Result<Self> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), FileBackend::new(file))));
        let (len, file) = opened.map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => Error::new(ErrorKind::StoreMissing, "there is no store here"),
            _ => Error::io("open the store", cause),
        })?;
        let mut raw = Self { file: Arc::new(file), len, header: Vec::new() };
        raw.header = raw.read(0, PAGE).unwrap_or_default();
        Ok(raw)
    }

    pub(in crate::engine) fn has_magic(&self) -> bool {
        self.header.starts_with(MAGIC)
    }

    /// As much of these bytes as the file has. A bad sector is one more kind of damage.
    fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.len.checked_sub(offset)?.min(len).min(MAX_PAGE_BYTES) as usize];
        self.file.read(offset, &mut bytes).ok().filter(|()| !bytes.is_empty()).map(|()| bytes)
    }

    fn page(&self, pointer: Pointer, widths: Widths) -> Option<Page> {
        let bytes = header::geometry_in(&self.header).bytes_of(pointer)?;
        Page::parse(self.read(bytes.start, bytes.end - bytes.start)?, widths)
    }

    /// The root of a table, by way of the commit slot in force.
    fn root(&self, table: Table) -> Option<Pointer> {
        let name: &[u8] = match table {
            Table::Chunks => b"chunks",
            Table::Journal => b"journal",
            Table::Facts => b"gluestore",
        };
        let list = Pointer::at(header::slot_bytes(&self.header, true)?, 8)?;
        let page = self.page(list, Widths::default()).filter(|page| page.matches(list))?;
        let (_, definition) = page.entries().find(|(key, _)| *key == name)?;
        // An empty table has no root, and nothing is missing from it.
        Some(table_in(definition).map_or(Pointer { number: 0, checksum: 0 }, |(root, _)| root))
    }

    /// Walks a table, and returns how far below the root its leaves are, if it met any.
    pub(in crate::engine) fn walk(
        &self,
        table: Table,
        visit: &mut dyn FnMut(Found<'_>) -> Result<()>,
    ) -> Result<Option<usize>> {
        let Some(root) = self.root(table) else { return visit(Found::Hole { depth: 0 }).map(|()| None) };
        // With each page, whether its parent is intact, so that it is surely the right page.
        let (mut pending, mut leaf_depth) =
            (Vec::from_iter((root.checksum != 0).then_some((root, 0, true))), None);
        // Crafted branches could lead round in circles.
        for _ in 0..=2 * self.len / PAGE + 1024 {
            let Some((pointer, depth, is_vouched_for)) = pending.pop() else { break };
            let page =
                self.page(pointer, table.widths()).filter(|_| depth < MAX_DEPTH && pointer.checksum != 0);
            let is_intact = page.as_ref().is_some_and(|page| page.matches(pointer));
            if let Some(page) = page.filter(|_| is_intact || is_vouched_for) {
                leaf_depth = page.is_leaf().then_some(depth).or(leaf_depth);
                pending.extend(page.children().rev().map(|child| (child, depth + 1, is_intact)));
                page.entries().try_for_each(|(key, value)| visit(Found::Entry(key, value)))?;
            }
            if !is_intact {
                // Under a damaged parent the page may be whole and only the way to it lost.
                visit(Found::Hole { depth: if is_vouched_for { depth } else { 0 } })?;
            }
        }
        Ok(leaf_depth)
    }

    /// Visits the entries of every page that looks like a leaf of a table, those long since freed too.
    pub(in crate::engine) fn search(&self, table: Table, visit: VisitChunk<'_>) -> Result<()> {
        for offset in (PAGE..self.len).step_by(PAGE as usize) {
            let parse = |len| Page::parse(self.read(offset, len)?, table.widths());
            let Some(first) = parse(PAGE).filter(|page| page.is_leaf() && page.is_ordered()) else {
                continue;
            };
            let end = first.end() as u64;
            let whole = if end > PAGE && offset + end <= self.len { parse(end) } else { None };
            whole.unwrap_or(first).entries().try_for_each(|(key, value)| visit(key, value))?;
        }
        Ok(())
    }

    /// Visits the number and the bytes of everything that looks like a record of the log, for the caller to check.
    ///
    /// Returns the least number that the store's next record can have, or `None` if there is no telling.
    pub(in crate::engine) fn search_log(&self, visit: &mut dyn FnMut(u64, &[u8])) -> Option<u64> {
        let header = self
            .header
            .first_chunk()
            .map(|bytes| Header(*bytes))
            .filter(|header| header.slot(true).is_some());
        let after_mark = header::marked_record(&self.file).saturating_add(1);
        let log = match header.map(|header| header.log()) {
            Some(Ok(None)) => return Some(after_mark),
            log => log.and_then(Result::ok).flatten(),
        };
        let (start, end) = log.map_or((0, self.len), |log| (log.offset, log.end().min(self.len)));
        let mut last = None;
        for block in (start..end).step_by(1 << 20) {
            let bytes = self.read(block, (end - block).min(1 << 20)).unwrap_or_default();
            for (offset, bytes) in (block..).step_by(ALIGNMENT).zip(bytes.chunks_exact(ALIGNMENT)) {
                let (bytes, body_start) = (&bytes[FRAME_LEN..], offset + ALIGNMENT as u64);
                // Without the salt, only its zeros tell a frame from other bytes.
                let frame = match log {
                    Some(log) => Frame::parse(bytes, log),
                    None => Frame::parse_unchecked(bytes).filter(|frame| {
                        frame.number >> 40 == 0
                            && bytes[12] < 2
                            && bytes[13..16] == [0; 3]
                            && frame.len >> 24 == 0
                            && frame.checksum >> 32 != 0
                    }),
                };
                let Some(frame) = frame else { continue };
                last = last.max(Some(frame.number).filter(|_| log.is_some() && frame.follows_sync));
                let (len, before_end) = (u64::from(frame.len), end - body_start);
                let mut body = self.read(body_start, len.min(before_end)).unwrap_or_default();
                body.extend(self.read(start, len.saturating_sub(before_end)).unwrap_or_default());
                visit(frame.number, &body);
            }
        }
        last.filter(|_| log.is_some_and(|log| log.end() <= self.len)).map(|last| last.max(after_mark))
    }
}
