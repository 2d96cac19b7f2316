//! Deleting the files of a dropped table.

use std::collections::BTreeSet;

use iceberg::spec::{Manifest, ManifestList, TableMetadata};

use super::metadata::File;
use super::warehouse::is_under;
use super::{Warehouse, checked};
use crate::error::Result;

impl Warehouse {
    /// Deletes the files that the metadata reaches in the table's own folder. With `gc.enabled=false` the data files stay.
    pub(crate) fn purge(&self, File { location, metadata }: &File<TableMetadata>) {
        let keeps_data =
            metadata.properties().get("gc.enabled").is_some_and(|truth| truth.eq_ignore_ascii_case("false"));
        let mut files = BTreeSet::from([location.clone()]);
        files.extend(metadata.metadata_log().iter().map(|entry| entry.metadata_file.clone()));
        files.extend(metadata.statistics_iter().map(|file| file.statistics_path.clone()));
        files.extend(metadata.partition_statistics_iter().map(|file| file.statistics_path.clone()));
        for list in metadata.snapshots().map(|snapshot| snapshot.manifest_list()) {
            files.insert(list.to_owned());
            let mut follow = || -> Result<()> {
                let bytes = self.read(list)?;
                for entry in
                    checked(|| ManifestList::parse_with_version(&bytes, metadata.format_version()))?.entries()
                {
                    if files.insert(entry.manifest_path.clone()) && !keeps_data {
                        let bytes = self.read(&entry.manifest_path)?;
                        let manifest = checked(|| Manifest::parse_avro(&bytes))?;
                        files.extend(manifest.entries().iter().map(|entry| entry.file_path().to_owned()));
                    }
                }
                Ok(())
            };
            if let Err(error) = follow() {
                tracing::warn!(%error, "some files of a purged table stay");
            }
        }
        files.iter().filter(|file| is_under(file, metadata.location())).for_each(|file| self.discard(file));
    }
}
