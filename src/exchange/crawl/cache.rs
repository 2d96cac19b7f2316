//! What earlier crawls found in each folder, so that one whose listing is the same is not read again.
//!
//! The rows say nothing of tables, so they hold whatever is restored, merged or dropped. They have no history.
//! A key is the hash of the crawl's location and settings, a byte for its kind, and the hash of a folder's path or of a layout.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::layout::Layout;
use super::walk::{Files, Folder, Summary};
use crate::base::error::Result;
use crate::catalog::{Collection, Entry, Store, Transaction, View};
use crate::model::Table;

const ROWS: Collection = Collection::Plain(49);
const FOLDER: u8 = b'f';
const LAYOUT: u8 = b'l';
/// Raised when a reader would find something else in the same file.
const READERS_VERSION: u8 = 1;

type Hash = [u8; 16];

/// The listing's digest; each group's layout, name, files, bytes and records; unreadable files; and a table's metadata.
#[derive(Serialize, Deserialize)]
struct Row(u128, Vec<(u128, String, [u64; 3])>, Vec<(String, String)>, Option<Table>);

pub(super) struct Cache {
    scope: Hash,
    /// The branch that is crawled, and then `main`.
    views: Vec<View>,
    layouts: Mutex<HashMap<u128, Arc<Layout>>>,
}

/// What a crawl leaves for the next.
pub(super) struct Update {
    scope: Hash,
    new: Vec<Entry>,
    /// The ends of the keys that are still of use. Without it, all are.
    live: Option<HashSet<u128>>,
}

fn key(scope: Hash, kind: u8, hash: u128) -> Vec<u8> {
    [&scope[..], &[kind], &hash.to_be_bytes()].concat()
}

impl Cache {
    pub(super) fn new(view: &View, settings: &str) -> Result<Self> {
        let main =
            (view.catalog().branch() != Store::MAIN).then(|| view.catalog().on_main().view()).transpose()?;
        let scope = xxh3_128(format!("{READERS_VERSION} {settings}").as_bytes()).to_be_bytes();
        Ok(Self { scope, views: [view.clone()].into_iter().chain(main).collect(), layouts: Mutex::default() })
    }

    /// A row that cannot be read only costs a crawl its speed.
    fn row<T: serde::de::DeserializeOwned>(&self, kind: u8, hash: u128) -> Option<T> {
        let key = key(self.scope, kind, hash);
        serde_json::from_slice(self.views.iter().find_map(|view| view.entry(ROWS, &key).ok()?)?.value()).ok()
    }

    fn layout(&self, hash: u128) -> Option<Arc<Layout>> {
        let mut layouts = self.layouts.lock();
        if let Some(known) = layouts.get(&hash) {
            return Some(Arc::clone(known));
        }
        Some(Arc::clone(layouts.entry(hash).or_insert(Arc::new(self.row(LAYOUT, hash)?))))
    }

    pub(super) fn summary(&self, path: &str) -> Option<Summary> {
        let Row(digest, groups, unreadable, table) = self.row(FOLDER, xxh3_128(path.as_bytes()))?;
        let group = |(layout, name, counts): (u128, String, [u64; 3])| {
            Some(Files { layout: self.layout(layout)?, name, counts: counts.into() })
        };
        let groups = groups.into_iter().map(group).collect::<Option<_>>()?;
        Some(Summary { digest, groups, unreadable, table: table.map(Box::new), is_new: false })
    }

    pub(super) fn update(&self, root: &Folder, is_complete: bool) -> Update {
        let (mut new, mut live, mut hashes) = (Vec::new(), HashSet::new(), HashMap::new());
        let json = |row: Result<Vec<u8>, serde_json::Error>| row.unwrap_or_default();
        for folder in root.all().filter(|folder| folder.summary.digest != 0) {
            let Summary { digest, groups, unreadable, table, is_new } = &folder.summary;
            let mut hash_of = |layout: &Arc<Layout>| {
                *hashes.entry(Arc::as_ptr(layout)).or_insert_with(|| {
                    let text = json(serde_json::to_vec(&**layout));
                    let hash = xxh3_128(&text);
                    if live.insert(hash) {
                        new.push((key(self.scope, LAYOUT, hash), Some(text)));
                    }
                    hash
                })
            };
            let groups =
                groups.iter().map(|files| (hash_of(&files.layout), files.name.clone(), files.counts.into()));
            let (groups, hash) = (groups.collect(), xxh3_128(folder.path.as_bytes()));
            if live.insert(hash) && *is_new {
                let row = Row(*digest, groups, unreadable.clone(), table.as_deref().cloned());
                new.push((key(self.scope, FOLDER, hash), Some(json(serde_json::to_vec(&row)))));
            }
        }
        new.sort_unstable();
        Update { scope: self.scope, new, live: is_complete.then_some(live) }
    }
}

impl Update {
    pub(super) fn store(&self, tx: &mut Transaction) -> Result<()> {
        let mut stale = Vec::new();
        if let Some(live) = &self.live {
            for key in tx.entries(ROWS, &self.scope, |key, _| Ok(key.to_vec())) {
                let key = key?;
                if !key.last_chunk().is_some_and(|hash| live.contains(&u128::from_be_bytes(*hash))) {
                    stale.push((key, None));
                }
            }
        }
        tx.write_entries(ROWS, &stale).and_then(|()| tx.write_entries(ROWS, &self.new))
    }
}
