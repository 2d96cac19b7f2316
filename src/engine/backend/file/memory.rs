//! A file in memory whose copies share the blocks that neither has changed.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use redb::{BackendError, StorageBackend};

const BLOCK: usize = 16 << 10;
/// A copy clones one pointer for each group, so a file of a gigabyte is copied in microseconds.
const BLOCKS_IN_GROUP: usize = 64;

/// `None` is all zeros.
type Group = [Option<Arc<[u8; BLOCK]>>; BLOCKS_IN_GROUP];

#[derive(Clone, Default)]
struct Content {
    /// Bytes past `len` are zeros.
    groups: Vec<Option<Arc<Group>>>,
    len: usize,
}

#[derive(Default)]
pub(super) struct MemoryFile(RwLock<Content>);

impl std::fmt::Debug for MemoryFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryFile").finish_non_exhaustive()
    }
}

/// Each block that a range of the file touches, with that range's part of it.
fn pieces(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / BLOCK..range.end.div_ceil(BLOCK)).map(move |block| {
        (block, range.start.saturating_sub(block * BLOCK)..(range.end - block * BLOCK).min(BLOCK))
    })
}

impl Content {
    fn range(&self, offset: u64, len: usize) -> io::Result<Range<usize>> {
        let range = usize::try_from(offset).ok().and_then(|start| Some(start..start.checked_add(len)?));
        range.filter(|range| range.end <= self.len).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    fn block(&self, number: usize) -> Option<&[u8; BLOCK]> {
        self.groups[number / BLOCKS_IN_GROUP].as_ref()?[number % BLOCKS_IN_GROUP].as_deref()
    }

    fn slot(&mut self, number: usize) -> &mut Option<Arc<[u8; BLOCK]>> {
        let group =
            self.groups[number / BLOCKS_IN_GROUP].get_or_insert_with(|| Arc::new([const { None }; _]));
        &mut Arc::make_mut(group)[number % BLOCKS_IN_GROUP]
    }

    /// `None` for `bytes` is zeros.
    fn fill(&mut self, number: usize, part: Range<usize>, bytes: Option<&[u8]>) {
        match bytes {
            None if self.block(number).is_none() => {}
            None if part.len() == BLOCK => *self.slot(number) = None,
            _ => {
                let block = Arc::make_mut(self.slot(number).get_or_insert_with(|| Arc::new([0; BLOCK])));
                block[part.clone()].copy_from_slice(bytes.unwrap_or(&ZEROS[part]));
            }
        }
    }
}

static ZEROS: [u8; BLOCK] = [0; BLOCK];

impl MemoryFile {
    /// The bytes at one instant, which is what a killed process would have left.
    pub(super) fn copy(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }
}

impl StorageBackend for MemoryFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.read().len as u64)
    }

    fn read(&self, offset: u64, mut out: &mut [u8]) -> Result<(), BackendError> {
        let content = self.0.read();
        for (number, part) in pieces(content.range(offset, out.len())?) {
            let (piece, rest) = out.split_at_mut(part.len());
            piece.copy_from_slice(&content.block(number).unwrap_or(&ZEROS)[part]);
            out = rest;
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let (len, mut content) = (usize::try_from(len).map_err(io::Error::other)?, self.0.write());
        let groups = len.div_ceil(BLOCK * BLOCKS_IN_GROUP);
        if len < content.len {
            pieces(len..groups * BLOCK * BLOCKS_IN_GROUP)
                .for_each(|(number, part)| content.fill(number, part, None));
        }
        content.groups.resize(groups, None);
        content.len = len;
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, mut data: &[u8]) -> Result<(), BackendError> {
        let mut content = self.0.write();
        for (number, part) in pieces(content.range(offset, data.len())?) {
            let (piece, rest) = data.split_at(part.len());
            // A new log is all zeros, and takes no memory until it is used.
            content.fill(number, part.clone(), (*piece != ZEROS[part]).then_some(piece));
            data = rest;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_and_its_copies_each_read_like_a_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut files = vec![(MemoryFile::default(), Vec::new())];
        for _ in 0..600 {
            let nth = random.usize(..files.len());
            let (file, model) = &mut files[nth];
            let start = random.usize(..=model.len());
            let end = (start + random.usize(..3 * BLOCK)).min(model.len());
            match random.u8(..20) {
                0 => {
                    let copy = (file.copy(), model.clone());
                    files.push(copy);
                }
                1..4 => {
                    model.resize(random.usize(..3 * BLOCK * BLOCKS_IN_GROUP), 0);
                    file.set_len(model.len() as u64).unwrap();
                }
                _ => {
                    model[start..end].fill(random.u8(..4));
                    file.write(start as u64, &model[start..end]).unwrap();
                }
            }
        }
        for (file, model) in files {
            let mut bytes = vec![9; model.len()];
            file.read(0, &mut bytes).unwrap();
            assert!(bytes == model && file.read(model.len() as u64, &mut [0]).is_err());
        }
    }
}
