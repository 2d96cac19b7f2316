//! Decoded objects. Every key names immutable content, so nothing here is ever invalidated.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::base::error::Result;
use crate::base::per_thread::PerThread;
use crate::catalog::kinds::partition::Shape;
use crate::catalog::kinds::table::LoadedTable;
use crate::catalog::kinds::table::search::Signature;
use crate::engine::BlobId;
use crate::model::{Column, Original, StorageFormat};

pub(crate) struct Caches {
    /// By table id and the commit that last wrote the table.
    pub(in crate::catalog) tables: WeightedCache<(u64, u64), Arc<LoadedTable>>,
    /// By the same key.
    pub(in crate::catalog) signatures: WeightedCache<(u64, u64), Signature>,
    pub(in crate::catalog) columns: WeightedCache<BlobId, Original<Vec<Column>>>,
    pub(in crate::catalog) formats: WeightedCache<BlobId, Original<StorageFormat>>,
    pub(in crate::catalog) shapes: WeightedCache<BlobId, Arc<Shape>>,
    /// These two are what each read of a partition needs.
    pub(in crate::catalog) last_table: Last<(u64, u64), LoadedTable>,
    pub(in crate::catalog) last_shape: Last<BlobId, Shape>,
    store_bytes: usize,
    /// Those of the engine's next era, in which the same keys name other content.
    next: OnceLock<Box<Self>>,
}

impl Caches {
    /// Takes three eighths of the store's budget, and the engine has the rest. Searches may take as much again.
    pub(crate) fn new(store_bytes: usize) -> Self {
        Self {
            tables: WeightedCache::new(store_bytes / 4),
            signatures: WeightedCache::new(store_bytes / 8 * 3),
            columns: WeightedCache::new(store_bytes / 16),
            formats: WeightedCache::new(store_bytes / 32),
            shapes: WeightedCache::new(store_bytes / 32),
            last_table: Last(PerThread::default()),
            last_shape: Last(PerThread::default()),
            store_bytes,
            next: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn of_era(&self, era: u64) -> &Self {
        (0..era).fold(self, |caches, _| caches.next.get_or_init(|| caches.successor()))
    }

    #[cold]
    fn successor(&self) -> Box<Self> {
        let Self { tables, signatures, columns, formats, shapes, .. } = self;
        let _ =
            (tables.0.clear(), signatures.0.clear(), columns.0.clear(), formats.0.clear(), shapes.0.clear());
        Box::new(Self::new(self.store_bytes))
    }
}

#[derive(Clone)]
struct Stated;

impl<K, V> Weighter<K, (V, usize)> for Stated {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        *bytes as u64 + 64
    }
}

pub(in crate::catalog) struct WeightedCache<K, V>(Cache<K, (V, usize), Stated>);

impl<K: Eq + Hash, V: Clone> WeightedCache<K, V> {
    fn new(bytes: usize) -> Self {
        Self(Cache::with_weighter(bytes / 4096, bytes as u64, Stated))
    }

    /// `load` gives the value and about how much memory it takes.
    pub(in crate::catalog) fn get_or_load(
        &self,
        key: K,
        load: impl FnOnce() -> Result<(V, usize)>,
    ) -> Result<V> {
        if let Some((value, _)) = self.0.get(&key) {
            return Ok(value);
        }
        let (value, bytes) = load()?;
        self.0.insert(key, (value.clone(), bytes));
        Ok(value)
    }
}

/// The key that each thread last asked for and, after two such calls in a row, a copy with its own reference count.
pub(in crate::catalog) struct Last<K, V>(PerThread<Mutex<Option<Asked<K, V>>>>);

type Asked<K, V> = (K, Option<Arc<V>>);

impl<K: Copy + Eq, V: Clone> Last<K, V> {
    pub(in crate::catalog) fn get_or(&self, key: K, find: impl FnOnce() -> Result<Arc<V>>) -> Result<Arc<V>> {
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
