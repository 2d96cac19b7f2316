//! Decoded objects. Every key names immutable content, so nothing here is ever invalidated.

use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::partition::Shape;
use super::table::LoadedTable;
use crate::engine::BlobId;
use crate::error::Result;
use crate::lanes::Lanes;
use crate::model::{Column, Original, StorageFormat};

pub(crate) struct Caches {
    /// By table id and the commit that last wrote the table.
    pub(super) tables: Memo<(u64, u64), Arc<LoadedTable>>,
    pub(super) columns: Memo<BlobId, Original<Vec<Column>>>,
    pub(super) formats: Memo<BlobId, Original<StorageFormat>>,
    pub(super) shapes: Memo<BlobId, Arc<Shape>>,
    /// These two are what each read of a partition needs.
    pub(super) last_table: Last<(u64, u64), LoadedTable>,
    pub(super) last_shape: Last<BlobId, Shape>,
}

impl Caches {
    /// Takes three eighths of the store's budget. The engine has the rest.
    pub(crate) fn new(store_bytes: usize) -> Self {
        Self {
            tables: Memo::new(store_bytes / 4),
            columns: Memo::new(store_bytes / 16),
            formats: Memo::new(store_bytes / 32),
            shapes: Memo::new(store_bytes / 32),
            last_table: Last(Lanes::default()),
            last_shape: Last(Lanes::default()),
        }
    }
}

#[derive(Clone)]
struct Stated;

impl<K, V> Weighter<K, (V, usize)> for Stated {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        *bytes as u64 + 64
    }
}

pub(super) struct Memo<K, V>(Cache<K, (V, usize), Stated>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    fn new(bytes: usize) -> Self {
        Self(Cache::with_weighter(bytes / 4096, bytes as u64, Stated))
    }

    /// `load` gives the value and about how much memory it takes.
    pub(super) fn get_or_load(&self, key: K, load: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        if let Some((value, _)) = self.0.get(&key) {
            return Ok(value);
        }
        let (value, bytes) = load()?;
        self.0.insert(key, (value.clone(), bytes));
        Ok(value)
    }
}

/// The key that each lane last asked for and, once it has come twice running, a copy that only that lane counts.
pub(super) struct Last<K, V>(Lanes<Mutex<Option<Asked<K, V>>>>);

type Asked<K, V> = (K, Option<Arc<V>>);

impl<K: Copy + Eq, V: Clone> Last<K, V> {
    pub(super) fn get_or(&self, key: K, find: impl FnOnce() -> Result<Arc<V>>) -> Result<Arc<V>> {
        let is_repeated = match &mut *self.0.own().lock() {
            Some((last, Some(copy))) if *last == key => return Ok(Arc::clone(copy)),
            asked => asked.replace((key, None)).is_some_and(|(last, _)| last == key),
        };
        let mut found = find()?;
        if is_repeated {
            found = Arc::new(V::clone(&found));
            *self.0.own().lock() = Some((key, Some(Arc::clone(&found))));
        }
        Ok(found)
    }
}
