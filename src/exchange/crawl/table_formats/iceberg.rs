//! Finding an Iceberg table's current metadata file.

use serde_json::Value;

use super::{MAX_FILE_BYTES, Metadata};
use crate::base::error::{Error, Quoted, Result};
use crate::exchange::crawl::source::{FileEntry, Source};
use crate::model::Table;
use crate::model::table_format::metadata_version;
use crate::services::iceberg::metadata::{File, Metadata as _, json_of};
use crate::services::iceberg::spec::TableMetadata;

pub(super) fn is_metadata(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// Takes the file with the highest number, and of those the newest. Hadoop's `version-hint.text` may lag behind it.
///
/// A table that was dropped and created again counts from the start, beside the old one's files. The newest file says which table lives.
pub(super) fn read(source: &Source, metadata: &Metadata, url: &str) -> Result<Table> {
    let mut files =
        Vec::from_iter(metadata.files.iter().filter(|file| is_metadata(&file.name) && file.is_data()));
    files.sort_by_key(|file| (metadata_version(&file.name), file.modified));
    let highest = *files.last().ok_or_else(|| Error::invalid("it has no whole metadata file"))?;
    let load = |file: &FileEntry| {
        let location = format!("{url}/metadata/{}", file.name);
        let text = json_of(source.read(&metadata.path, file, MAX_FILE_BYTES)?, &location)?;
        let within = |error: Error| error.within(Quoted(&file.name));
        let json: Value =
            serde_json::from_str(&text).map_err(|fault| within(Error::invalid(fault.to_string())))?;
        let file = File { location, metadata: TableMetadata::parse(&json).map_err(within)? };
        Ok::<_, Error>((file, json["table-uuid"].clone(), json["last-updated-ms"].as_i64()))
    };
    let (mut current, uuid, updated) = load(highest)?;
    // A copy has its files' times in any order, so the time inside the file decides.
    if let Some(newest) =
        files.iter().max_by_key(|file| file.modified).filter(|newest| newest.name != highest.name)
        && let Ok((other, other_uuid, other_updated)) = load(newest)
        && other_uuid != uuid
        && other_updated > updated
    {
        current = other;
    }
    Ok(current.point(Table::default(), None))
}
