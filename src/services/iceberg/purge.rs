//! Deleting files, but never one that another table needs.

use std::collections::{BTreeSet, HashSet};

use apache_avro::types::Value;

use super::Warehouse;
use super::holders::{Holder, Holders};
use super::metadata::File;
use super::spec::TableMetadata;
use super::warehouse::is_under;
use crate::base::error::{Error, Quoted, Result};
use crate::base::location::canonical;
use crate::catalog::{Catalog, Store};
use crate::model::Table;

/// Both are canonical.
fn is_inside(file: &str, folder: &str) -> bool {
    file.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The canonical folders where a table's files may be: its location, and the one that has its `metadata` folder.
fn folders_of(table: &Table) -> Vec<String> {
    let usual = table.metadata_location().and_then(|file| file.rsplitn(3, '/').nth(2));
    table.location().into_iter().chain(usual).filter_map(canonical).collect()
}

impl Warehouse {
    /// The text at a path of fields in each record of an Avro file.
    fn paths_in(&self, file: &str, path: &[&str]) -> Result<Vec<String>> {
        let (bytes, unreadable) = (self.read(file)?, || {
            Error::invalid(format!("{} is not a manifest or a list of them", Quoted(file)))
        });
        let field = |record: Value, name: &&str| match record {
            Value::Record(fields) => fields.into_iter().find(|(own, _)| own == name).map(|(_, value)| value),
            _ => None,
        };
        let text = |record: apache_avro::AvroResult<Value>| match path.iter().try_fold(record.ok()?, field)? {
            Value::String(text) => Some(text),
            _ => None,
        };
        apache_avro::Reader::new(&bytes[..])
            .ok()
            .and_then(|records| records.map(text).collect())
            .ok_or_else(unreadable)
    }

    /// Adds the files that the metadata reaches. An error says that some are missing from them.
    fn reach(&self, file: &File<TableMetadata>, with_data: bool, files: &mut BTreeSet<String>) -> Result<()> {
        let File { location, metadata } = file;
        files.insert(location.clone());
        files.extend(metadata.metadata_log.iter().map(|entry| entry.metadata_file.clone()));
        files.extend(
            metadata
                .statistics
                .iter()
                .chain(&metadata.partition_statistics)
                .map(|file| file.statistics_path.clone()),
        );
        let mut outcome = Ok(());
        for snapshot in &metadata.snapshots {
            files.extend(snapshot.manifest_list.clone());
            let mut follow = || -> Result<()> {
                let listed = snapshot
                    .manifest_list
                    .as_ref()
                    .map(|list| self.paths_in(list, &["manifest_path"]))
                    .transpose()?;
                for manifest in listed.iter().chain(&snapshot.manifests).flatten() {
                    if files.insert(manifest.clone()) && with_data {
                        files.extend(self.paths_in(manifest, &["data_file", "file_path"])?);
                    }
                }
                Ok(())
            };
            outcome = outcome.and(follow());
        }
        outcome
    }

    /// Takes the files that a table needs out of `doomed`. If it cannot be told which those are, all in its folders stay.
    fn spare(&self, table: &Table, folders: &[String], doomed: &mut BTreeSet<String>) {
        let mut needed = BTreeSet::from_iter(table.metadata_location().map(str::to_owned));
        let is_known = table.is_view()
            || table.metadata_location().is_some_and(|file| {
                self.load(file).and_then(|file| self.reach(&file, true, &mut needed)).is_ok()
            });
        let needed = BTreeSet::from_iter(needed.iter().filter_map(|file| canonical(file)));
        doomed.retain(|file| {
            canonical(file).is_some_and(|file| {
                !needed.contains(&file)
                    && (is_known || !folders.iter().any(|folder| is_inside(&file, folder)))
            })
        });
    }

    /// Takes the files that any table on any branch needs out of `doomed`, all of which are in `folder`.
    fn spare_others(&self, store: &Store, folder: &str, doomed: &mut BTreeSet<String>) -> Result<()> {
        let mut seen = HashSet::new();
        let mut spare_in = |branch: &Catalog| -> Result<()> {
            for catalog in branch.siblings()? {
                let view = catalog.view()?;
                for database in view.databases() {
                    let name = database?.name;
                    // Branches have most of their databases in common.
                    if !seen.insert(view.database_fingerprint(&name)?) {
                        continue;
                    }
                    for entry in view.survey_tables(&name)? {
                        let (table, _) = entry?;
                        let folders = folders_of(&table);
                        if folders.iter().any(|other| is_inside(other, folder) || is_inside(folder, other)) {
                            self.spare(&table, &folders, doomed);
                        }
                    }
                }
            }
            Ok(())
        };
        store.on_each_branch()?.iter().try_for_each(&mut spare_in)
    }

    /// Deletes the files that a dropped table's metadata reaches in its own folder. With `gc.enabled=false` the data
    /// files stay. All stay while another table is registered from them, or a dropped one for which `keeps` is true.
    pub(crate) fn purge(
        &self,
        (store, holders): (&Store, &Holders),
        location: &str,
        keeps: impl Fn(&Holder) -> Result<bool>,
    ) -> Result<()> {
        let (file, uuid) = (self.load::<TableMetadata>(location)?, self.uuid_in(location));
        for holder in holders.near(store, location, |_| true)? {
            if (holder.is_alive(None)? || keeps(&holder)?) && self.belongs_to(uuid.as_deref(), &holder) {
                tracing::info!(
                    location,
                    "the files of a purged table stay, since another table has them too"
                );
                return Ok(());
            }
        }
        let (properties, folder) = (&file.metadata.properties, &file.metadata.location);
        let keeps_data =
            properties.get("gc.enabled").is_some_and(|truth| truth.eq_ignore_ascii_case("false"));
        let mut doomed = BTreeSet::new();
        if let Err(error) = self.reach(&file, !keeps_data, &mut doomed) {
            tracing::warn!(%error, "some files of a purged table stay");
        }
        doomed.retain(|file| is_under(file, folder));
        self.spare_others(store, &canonical(folder).unwrap_or_default(), &mut doomed)?;
        doomed.iter().for_each(|file| self.discard(file));
        Ok(())
    }

    /// Deletes an old metadata file of the table with the id `owner`, unless it is another table's too, or another branch's.
    pub(super) fn discard_unshared(
        &self,
        (catalog, holders): (&Catalog, &Holders),
        owner: Option<u64>,
        file: &str,
    ) {
        let is_shared = |holder: &Holder| {
            let own_branch = (Some(holder.identity.id) == owner).then(|| catalog.branch_id());
            holder.is_alive(own_branch).unwrap_or(true)
                && self.belongs_to(self.uuid_in(file).as_deref(), holder)
        };
        match holders.near(catalog.store(), file, |_| true) {
            Ok(holders) if holders.iter().any(is_shared) => {}
            Ok(_) => self.discard(file),
            Err(error) => tracing::warn!(%error, "a file stays"),
        }
    }
}
