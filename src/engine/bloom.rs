//! A Bloom filter of one word a key, so that a read skips the buffered runs that lack its key.

use std::hash::BuildHasher;

const KEYS_PER_WORD: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub(super) fn of(key: &[u8]) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(key))
    }

    pub(super) fn slot(self, slots: usize) -> usize {
        (((self.0 >> 32) * slots as u64) >> 32) as usize
    }

    fn bits(self) -> u64 {
        1 << (self.0 & 63) | 1 << (self.0 >> 6 & 63) | 1 << (self.0 >> 12 & 63)
    }
}

pub(super) struct Bloom(Box<[u64]>);

impl Bloom {
    pub(super) fn of<'k>(keys: impl ExactSizeIterator<Item = &'k [u8]>) -> Self {
        let mut words = vec![0; keys.len() / KEYS_PER_WORD + 1];
        for hash in keys.map(KeyHash::of) {
            let word = hash.slot(words.len());
            words[word] |= hash.bits();
        }
        Self(words.into())
    }

    #[inline]
    pub(super) fn may_hold(&self, hash: KeyHash) -> bool {
        self.0[hash.slot(self.0.len())] & hash.bits() == hash.bits()
    }
}
