//! Which tables a metadata file belongs to.
//!
//! Any number of Glue tables, in any catalog of the store, can point at the files of one Iceberg table. A file belongs to
//! each that has ever pointed into its folder at metadata with the same UUID. The UUID matters because a table that is
//! dropped or renamed leaves its folder to the next table of its name.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use serde::Deserialize;

use super::Warehouse;
use crate::base::error::Result;
use crate::base::location::canonical;
use crate::catalog::{Identity, Store, View, unless_deleted};
use crate::model::VersionId;

/// The tables that have pointed into each folder. It is built in memory when first asked, and then follows the log.
#[derive(Default)]
pub(crate) struct Holders(Mutex<Index>);

#[derive(Default)]
struct Index {
    /// The last commit that it has taken in.
    commit: Option<u64>,
    era: u64,
    /// By canonical folder and table id, the newest version that points there, and its file.
    folders: HashMap<String, BTreeMap<u64, (VersionId, String)>>,
}

/// A table that has pointed into a folder.
pub(crate) struct Holder {
    /// The latest commit of its catalog, on `main` unless only other branches know of it.
    pub(crate) view: View,
    pub(crate) identity: Identity,
    /// The last file there that it pointed at.
    file: String,
}

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Index {
    fn catch_up(&mut self, store: &Store) -> Result<()> {
        let era = store.engine().reader()?.era();
        if era != self.era {
            *self = Self { era, ..Self::default() };
        }
        // A table's versions come together, and resolving a folder may ask the file system.
        let mut last = (String::new(), None);
        let latest = store.each_pointer(self.commit, &mut |id, version, file| {
            if last.0 != folder_of(&file) {
                last = (folder_of(&file).to_owned(), canonical(folder_of(&file)));
            }
            let Some(folder) = last.1.clone() else { return };
            let newest = self.folders.entry(folder).or_default().entry(id).or_default();
            if version >= newest.0 {
                *newest = (version, file);
            }
        })?;
        self.commit = Some(latest);
        Ok(())
    }
}

impl Holders {
    /// The tables with a wanted id that have pointed into the folder of `file`, oldest first.
    pub(crate) fn near(
        &self,
        store: &Store,
        file: &str,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Result<Vec<Holder>> {
        let Some(file) = canonical(file) else { return Ok(Vec::new()) };
        let found = {
            let mut index = self.0.lock();
            index.catch_up(store)?;
            let all = index.folders.get(folder_of(&file)).into_iter().flatten();
            Vec::from_iter(all.filter(|(id, _)| is_wanted(**id)).map(|(id, (_, file))| (*id, file.clone())))
        };
        let mut holders = Vec::new();
        for (id, file) in found {
            if let Some(view) = store.view_of_table(id)? {
                holders.push(Holder { identity: view.table_identity(id)?, view, file });
            }
        }
        Ok(holders)
    }
}

impl Holder {
    /// Whether any branch has it now, but for the one with the id `except`.
    pub(crate) fn is_alive(&self, except: Option<u64>) -> Result<bool> {
        let own = self.view.catalog();
        for other in own.store().on_each_branch()?.iter().filter(|other| Some(other.branch_id()) != except) {
            let identity = other
                .at_address(own.account(), own.region())
                .view()
                .and_then(|view| view.table_identity(self.identity.id));
            if unless_deleted(identity)?.is_some_and(|identity| !identity.is_dropped) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether any of its versions has pointed at this very file.
    pub(crate) fn has_pointed_at(&self, file: &str) -> Result<bool> {
        let (wanted, name, mut is_found) = (canonical(file), file.rsplit('/').next(), false);
        self.view.catalog().store().each_pointer_of(self.identity.id, &mut |_, _, own| {
            is_found |= own.rsplit('/').next() == name && canonical(&own) == wanted;
        })?;
        Ok(is_found)
    }
}

impl Warehouse {
    /// The UUID in a metadata file, if that can be read. It is empty in the early files of Iceberg's format 1.
    pub(crate) fn uuid_in(&self, file: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Identified {
            #[serde(default, rename = "table-uuid", alias = "view-uuid")]
            uuid: Option<String>,
        }
        let found: Identified = serde_json::from_str(&self.read_json(file).ok()?).ok()?;
        Some(found.uuid.unwrap_or_default().to_ascii_lowercase())
    }

    /// Whether a file with this UUID in the holder's folder is the holder's. What cannot be ruled out counts.
    pub(crate) fn belongs_to(&self, uuid: Option<&str>, holder: &Holder) -> bool {
        match (uuid, self.uuid_in(&holder.file)) {
            (Some(uuid), Some(own)) => uuid.is_empty() || own.is_empty() || own == uuid,
            // A purge has deleted its files.
            (_, None) if holder.identity.is_dropped => self.has_file(&holder.file).unwrap_or(true),
            _ => true,
        }
    }
}
