//! Metadata files, and the Glue definitions that point to them.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};

use serde::Deserialize;
use serde_json::Value;

use super::spec::{NestedField, Properties, Revision, Schema, TableMetadata};
use super::warehouse::MAX_FILE_BYTES;
use super::{Warehouse, from_json, types};
use crate::base::error::{Error, ObjectKind, Quoted, Result};
use crate::model::name::{check_name, folded};
use crate::model::{Column, Table};

/// What tables and views have in common.
pub(crate) trait Metadata: Sized + Clone {
    /// The parameter `table_type`, the `TableType`, and what a user calls it.
    const KINDS: [&'static str; 3];

    fn parse(json: &Value) -> Result<Self>;
    fn to_json(&self) -> Value;
    fn folder(&self) -> &str;
    fn settings(&self) -> &Properties;
    /// The current one first.
    fn schemas(&self) -> Vec<&Schema>;
    fn sql(&self) -> Option<&str>;

    /// The file of a definition of this kind.
    fn file_of(table: &Table) -> Result<&str> {
        let is_of_kind =
            table.parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case(Self::KINDS[0]));
        table.metadata_location().filter(|_| is_of_kind).ok_or_else(|| {
            Error::not_found(
                ObjectKind::Table,
                format!("{} is not an Iceberg {}", Quoted(&table.name), Self::KINDS[2]),
            )
        })
    }
}

impl Metadata for TableMetadata {
    const KINDS: [&'static str; 3] = ["ICEBERG", "EXTERNAL_TABLE", "table"];

    fn parse(json: &Value) -> Result<Self> {
        from_json::<Self>("the table's metadata", json)?.completed()
    }

    fn to_json(&self) -> Value {
        Self::to_json(self)
    }

    fn folder(&self) -> &str {
        &self.location
    }

    fn settings(&self) -> &Properties {
        &self.properties
    }

    fn schemas(&self) -> Vec<&Schema> {
        let mut schemas = Vec::from_iter(&self.schemas);
        schemas.sort_by_key(|schema| (schema.schema_id != self.current_schema_id, schema.schema_id));
        schemas
    }

    fn sql(&self) -> Option<&str> {
        None
    }
}

/// Metadata, and where it is stored.
#[derive(Clone)]
pub(crate) struct File<M> {
    pub(crate) location: String,
    pub(crate) metadata: M,
}

/// The message has no text of the file, which may be some other file of the warehouse.
fn not_metadata(location: &str) -> Error {
    Error::invalid(format!("{} is not an Iceberg metadata file", Quoted(location)))
}

/// The JSON of a metadata file, checked only so far that it can be passed on as it is.
pub(crate) fn json_of(mut bytes: Vec<u8>, location: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Marked {
        #[serde(rename = "format-version")]
        _version: u8,
    }
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut bytes);
        let mut unpacked = flate2::read::MultiGzDecoder::new(&packed[..]).take(MAX_FILE_BYTES);
        unpacked.read_to_end(&mut bytes).map_err(|_| not_metadata(location))?;
    }
    let text = String::from_utf8(bytes).map_err(|_| not_metadata(location))?;
    let text = text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text);
    match serde_json::from_str::<Marked>(&text) {
        Ok(_) if text.trim_start().starts_with('{') => Ok(text),
        Err(fault) if !fault.is_data() => {
            let (line, column) = (fault.line(), fault.column());
            Err(Error::invalid(format!("{}: its JSON breaks off at {line}:{column}", not_metadata(location))))
        }
        _ => Err(Error::invalid(format!("{}: it has no format-version", not_metadata(location)))),
    }
}

impl Warehouse {
    pub(crate) fn read_json(&self, location: &str) -> Result<String> {
        json_of(self.read(location)?, location)
    }

    pub(crate) fn load<M: Metadata>(&self, location: &str) -> Result<File<M>> {
        let json = serde_json::from_str(&self.read_json(location)?).map_err(|_| not_metadata(location))?;
        let metadata = M::parse(&json).map_err(|error| error.within(Quoted(location)))?;
        Ok(File { location: location.to_owned(), metadata })
    }

    /// [`Warehouse::load`] for a location that a user gives, where a missing file is the user's mistake.
    pub(crate) fn load_to_register<M: Metadata>(&self, location: &str) -> Result<File<M>> {
        self.load(location).map_err(|error| match error.downcast_ref::<std::io::Error>() {
            Some(_) => error.with_kind(crate::base::error::ErrorKind::InvalidInput),
            None => error,
        })
    }

    /// Writes the file that follows `previous`.
    pub(crate) fn save<M: Metadata>(&self, metadata: M, previous: Option<&File<M>>) -> Result<File<M>> {
        let number = previous.map(|previous| previous.location.rsplit('/').next().unwrap_or_default());
        let number = number
            .and_then(|name| name.split('-').next()?.parse::<u32>().ok())
            .map_or(0, |last| u64::from(last) + 1);
        let (settings, folder) = (metadata.settings(), &folder_of_files(&metadata));
        let is_packed = settings
            .get("write.metadata.compression-codec")
            .is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
        let location = format!(
            "{folder}/{number:05}-{}{}.metadata.json",
            uuid::Uuid::new_v4(),
            if is_packed { ".gz" } else { "" }
        );
        self.check_inside(folder)?;
        let json = metadata.to_json();
        // A file that could not be read again would end the table's life.
        let mut bytes = json.to_string().into_bytes();
        M::parse(
            &serde_json::from_slice(&bytes).map_err(|_| Error::invalid("the schema nests too deeply"))?,
        )?;
        if is_packed {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            bytes = packer
                .write_all(&bytes)
                .and_then(|()| packer.finish())
                .map_err(|cause| Error::io("compress the metadata", cause))?;
        }
        self.write(&location, bytes).map(|()| File { location, metadata })
    }

    /// Gives a table the metadata that `change` makes of its own, unless that is the same.
    pub(super) fn revise(
        &self,
        table: &Table,
        change: impl FnOnce(&TableMetadata, Revision) -> Result<Revision>,
    ) -> Result<Table> {
        let file = TableMetadata::file_of(table)
            .map_err(|error| error.with_kind(crate::base::error::ErrorKind::InvalidInput))?;
        let old = self.load::<TableMetadata>(file)?;
        let new =
            change(&old.metadata, Revision::of(&old.metadata, &old.location))?.finish(Some(&old.metadata))?;
        if is_same(&old.metadata, &new) {
            return Ok(table.clone());
        }
        Ok(self.save(new, Some(&old))?.point(table.clone(), Some(&old)))
    }
}

/// Whether two differ only in the traces that any commit leaves.
pub(super) fn is_same<M: Metadata>(old: &M, new: &M) -> bool {
    let mut sides = [old.to_json(), new.to_json()];
    for members in sides.iter_mut().filter_map(Value::as_object_mut) {
        members.retain(|name, _| !["last-updated-ms", "metadata-log"].contains(&name.as_str()));
    }
    sides[0] == sides[1]
}

fn column(field: &NestedField, is_current: bool) -> Column {
    let marks = [
        ("id", field.id.to_string()),
        ("optional", (!field.required).to_string()),
        ("current", is_current.to_string()),
    ];
    let column = Column::new(&field.name, types::to_hive(&field.field_type).to_string());
    Column { comment: field.doc.as_ref().map(Into::into), ..column }
        .parameters(marks.map(|(name, value)| (format!("iceberg.field.{name}"), value)))
}

pub(super) fn columns<'s>(schemas: impl IntoIterator<Item = &'s Schema>) -> Vec<Column> {
    let mut names = HashSet::new();
    let fields = schemas
        .into_iter()
        .enumerate()
        .flat_map(|(age, schema)| schema.fields().iter().map(move |field| (field, age == 0)));
    fields
        .filter(|(field, _)| names.insert(&field.name))
        .map(|(field, is_current)| column(field, is_current))
        .collect()
}

/// A comment or a parameter that was written through Glue stays, until a commit changes that column's own comment.
/// `before` are the columns of the metadata before, and `stored` those of the definition.
fn keep_glues_own(columns: &mut [Column], before: &[Column], stored: &[Column]) {
    fn id_of(column: &Column) -> Option<&str> {
        column.parameters.as_ref()?.get("iceberg.field.id")
    }
    let before = HashMap::<_, _>::from_iter(before.iter().map(|column| (id_of(column), column)));
    // A client that edits the columns through Glue may have left the ids out.
    let stored = HashMap::<_, _>::from_iter(stored.iter().map(|column| (folded(&column.name), column)));
    for column in columns {
        let Some(old) = before.get(&id_of(column)).copied() else { continue };
        let Some(own) = stored.get(&folded(&old.name)) else { continue };
        if old.comment == column.comment {
            column.comment = own.comment.clone().or(column.comment.take());
        }
        let parameters = own
            .parameters
            .iter()
            .flat_map(|all| all.iter())
            .filter(|(name, _)| !name.starts_with("iceberg.field."));
        parameters
            .for_each(|(name, value)| _ = column.parameters.get_or_insert_default().insert(name, value));
    }
}

/// The table that points to a metadata file of this name, which is where Iceberg puts it.
pub(crate) fn table_for(json: &Value, file_name: &str, table: Table) -> Result<Table> {
    let metadata = TableMetadata::parse(json)?;
    let mut table =
        File { location: format!("{}/{file_name}", folder_of_files(&metadata)), metadata: metadata.clone() }
            .point(table, None);
    if let Some(previous) = metadata.metadata_log.last() {
        table
            .parameters
            .get_or_insert_default()
            .insert("previous_metadata_location", &previous.metadata_file);
    }
    Ok(table)
}

fn folder_of_files(metadata: &impl Metadata) -> String {
    let own =
        metadata.settings().get("write.metadata.path").map(|folder| folder.trim_end_matches('/').to_owned());
    own.unwrap_or_else(|| format!("{}/metadata", metadata.folder().trim_end_matches('/')))
}

impl<M: Metadata> File<M> {
    /// Makes a definition point here, as the Glue catalogs of PyIceberg and Java would. What else it has stays.
    pub(crate) fn point(&self, mut table: Table, previous: Option<&Self>) -> Table {
        let (settings, old) =
            (self.metadata.settings(), previous.map(|previous| previous.metadata.settings()));
        let comment =
            |settings: &Properties| settings.get("comment").or(settings.get("Description")).map(Into::into);
        if comment(settings).is_some() || old.and_then(comment).is_some() {
            table.description = comment(settings);
        }
        let parameters = table.parameters.get_or_insert_default();
        old.into_iter().flat_map(Properties::keys).for_each(|name| _ = parameters.remove(name));
        // Glue's clients could not send the other names back.
        for (name, value) in settings.iter().filter(|(name, _)| check_name("property", name).is_ok()) {
            parameters.insert(name, value);
        }
        parameters.insert("table_type", M::KINDS[0]);
        parameters.insert("metadata_location", &self.location);
        previous
            .into_iter()
            .for_each(|previous| _ = parameters.insert("previous_metadata_location", &previous.location));

        let descriptor = table.storage_descriptor.take().unwrap_or_default();
        let mut columns = columns(self.metadata.schemas());
        let before = previous.map(|previous| self::columns(previous.metadata.schemas())).unwrap_or_default();
        keep_glues_own(&mut columns, &before, descriptor.columns.as_deref().map_or(&[], Vec::as_slice));
        Table { view_original_text: self.metadata.sql().map(Into::into), ..table }
            .table_type(M::KINDS[1])
            .storage_descriptor(descriptor.columns(columns).location(self.metadata.folder()))
    }
}
