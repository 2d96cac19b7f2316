//! Iceberg, Delta and Hudi tables, which are defined by their metadata and not by the files in their folders.

pub(super) mod delta;
pub(super) mod hudi;
pub(super) mod iceberg;

use std::io;

use super::source::{Entries, FileEntry, Source, joined};
use crate::base::error::Result;
use crate::model::{Table, TableFormat};

const DELTA_LOG: &str = "_delta_log";
const HUDI_LOG: &str = ".hoodie";
const ICEBERG_METADATA: &str = "metadata";
/// Hidden folders that make a table of their parent.
pub(super) const LOGS: [&str; 2] = [DELTA_LOG, HUDI_LOG];
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The folder with a table's metadata.
pub(super) struct Metadata {
    pub(super) format: TableFormat,
    pub(super) path: String,
    pub(super) files: Vec<FileEntry>,
}

impl Metadata {
    /// That of the table in a folder, if there is one. `has` says whether the folder may have a subfolder.
    pub(super) fn find(
        source: &Source,
        folder: &str,
        has: impl Fn(&str) -> bool,
    ) -> io::Result<Option<Self>> {
        // Delta's UniForm and Apache XTable add Iceberg's metadata to a table of another format.
        let kinds = [
            (TableFormat::Delta, DELTA_LOG),
            (TableFormat::Hudi, HUDI_LOG),
            (TableFormat::Iceberg, ICEBERG_METADATA),
        ];
        for (format, name) in kinds.into_iter().filter(|(_, name)| has(name)) {
            let path = joined(folder, name);
            let Entries { files, folders, refused } = match source.list(&path) {
                Err(cause)
                    if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
                {
                    continue;
                }
                listed => listed?,
            };
            let is_table = match format {
                TableFormat::Iceberg => files.iter().any(|file| iceberg::is_metadata(&file.name)),
                _ => !files.is_empty() || !folders.is_empty() || !refused.is_empty(),
            };
            if is_table {
                return Ok(Some(Self { format, path, files }));
            }
        }
        Ok(None)
    }

    /// `url` is that of the table's folder. Of a Hudi table this gives only its settings, as parameters.
    pub(super) fn read(&self, source: &Source, url: &str) -> Result<Table> {
        match self.format {
            TableFormat::Delta => delta::read(source, self, url),
            TableFormat::Hudi => hudi::read(source, self),
            _ => iceberg::read(source, self, url),
        }
    }

    fn file(&self, name: &str) -> Option<&FileEntry> {
        self.files.iter().find(|file| file.name == name)
    }
}
