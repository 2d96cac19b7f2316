//! Finding an Iceberg table's current metadata file.

use super::{MAX_FILE_BYTES, Metadata};
use crate::base::error::{Error, Quoted, Result};
use crate::exchange::crawl::source::Source;
use crate::model::Table;
use crate::model::table_format::metadata_version;
use crate::services::iceberg::metadata::{File, Metadata as _, json_of};
use crate::services::iceberg::spec::TableMetadata;

pub(super) fn is_metadata(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// Takes the file with the highest number, and of those the newest. Hadoop's `version-hint.text` may lag behind it.
pub(super) fn read(source: &Source, metadata: &Metadata, url: &str) -> Result<Table> {
    let files = metadata.files.iter().filter(|file| is_metadata(&file.name) && file.is_data());
    let latest = files.max_by_key(|file| (metadata_version(&file.name), file.modified));
    let latest = latest.ok_or_else(|| Error::invalid("it has no whole metadata file"))?;
    let location = format!("{url}/metadata/{}", latest.name);
    let text = json_of(source.read(&metadata.path, latest, MAX_FILE_BYTES)?, &location)?;
    let json = serde_json::from_str(&text).map_err(|fault| Error::invalid(fault.to_string()));
    let metadata = json
        .and_then(|json| TableMetadata::parse(&json))
        .map_err(|error| error.within(Quoted(&latest.name)))?;
    Ok(File { location, metadata }.point(Table::default(), None))
}
