//! A Delta table's schema, from the last `metaData` action in its log.

use std::sync::Arc;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde::Deserialize;

use super::{MAX_FILE_BYTES, Metadata};
use crate::base::error::{Error, Quoted, Result};
use crate::exchange::crawl::formats::parquet::damaged;
use crate::exchange::crawl::source::{FileEntry, Source, joined, read_failed};
use crate::exchange::crawl::types::type_text;
use crate::exchange::crawl::{definition, formats};
use crate::model::effective::spark;
use crate::model::properties::file_format;
use crate::model::{Column, Table};

const ACTION: &str = "metaData";
const VERSION_DIGITS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Action {
    schema_string: String,
    partition_columns: Vec<String>,
    description: Option<String>,
}

fn in_commit(bytes: &[u8]) -> Result<Option<Action>> {
    #[derive(Deserialize)]
    struct Line {
        #[serde(rename = "metaData")]
        action: Option<Action>,
    }
    let mut lines = serde_json::Deserializer::from_slice(bytes).into_iter::<Line>();
    let found = lines.find_map(|line| line.map(|line| line.action).transpose()).transpose();
    found.map_err(|fault| Error::invalid(format!("its JSON cannot be read at line {}", fault.line())))
}

fn in_checkpoint(bytes: Vec<u8>) -> Result<Option<Action>> {
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(damaged)?;
    let root = reader.metadata().file_metadata().schema();
    let Some(action) = root.get_fields().iter().find(|field| field.name() == ACTION && field.is_group())
    else {
        return Ok(None);
    };
    let projection = Type::group_type_builder(root.name()).with_fields(vec![Arc::clone(action)]).build();
    for row in reader.get_row_iter(Some(projection.map_err(damaged)?)).map_err(damaged)? {
        let Some((_, Field::Group(members))) = row.map_err(damaged)?.into_columns().pop() else { continue };
        let mut action = Action::default();
        for (name, value) in members.into_columns() {
            match (name.as_str(), value) {
                ("schemaString", Field::Str(text)) => action.schema_string = text,
                ("description", Field::Str(text)) => action.description = Some(text),
                ("partitionColumns", Field::ListInternal(names)) => {
                    let text =
                        |name: &Field| if let Field::Str(name) = name { Some(name.clone()) } else { None };
                    action.partition_columns = names.elements().iter().filter_map(text).collect();
                }
                _ => {}
            }
        }
        if !action.schema_string.is_empty() {
            return Ok(Some(action));
        }
    }
    Ok(None)
}

fn action_in(source: &Source, folder: &str, file: &FileEntry) -> Result<Option<Action>> {
    if file.size == 0 {
        return Err(Error::invalid("it is empty"));
    }
    if file.name.ends_with(".json") {
        return in_commit(&source.read(folder, file, MAX_FILE_BYTES)?);
    }
    // This checks the limits, which the crate's own reader does not.
    formats::parquet::read(&source.open(&joined(folder, &file.name), file.size).map_err(read_failed)?)?;
    let bytes = source.read(folder, file, MAX_FILE_BYTES)?;
    std::panic::catch_unwind(|| in_checkpoint(bytes)).unwrap_or_else(|_| Err(damaged("it is damaged")))
}

/// Whether it is a commit or a checkpoint, and not a checksum or a compaction of several commits.
fn has_actions(file: &FileEntry) -> bool {
    file.name.split_at_checked(VERSION_DIGITS).is_some_and(|(version, rest)| {
        let is_checkpoint =
            rest.starts_with(".checkpoint.") && (rest.ends_with(".parquet") || rest.ends_with(".json"));
        version.bytes().all(|byte| byte.is_ascii_digit()) && (rest == ".json" || is_checkpoint)
    })
}

pub(super) fn read(source: &Source, metadata: &Metadata, url: &str) -> Result<Table> {
    let mut newest_first = metadata.files.iter().rev().filter(|file| has_actions(file));
    let action = newest_first.find_map(|file| {
        action_in(source, &metadata.path, file).map_err(|error| error.within(Quoted(&file.name))).transpose()
    });
    let action = action.ok_or_else(|| Error::invalid("its log has no metaData action"))??;
    let schema = spark::read(&[("spark.sql.sources.schema", action.schema_string)].into())?;
    let mut columns = schema.map(|schema| schema.columns).unwrap_or_default();
    for column in &mut columns {
        column.data_type = Some(type_text(&column.hive_type(), true).into());
    }
    let mut take_key =
        |name: &String| Some(columns.remove(columns.iter().position(|column| column.is_called(name))?));
    let keys: Vec<Column> = action.partition_columns.iter().filter_map(&mut take_key).collect();
    let mut table = definition::external(file_format("sequencefile")?, url, columns, keys);
    definition::set_serde(&mut table, [("path", url), ("serialization.format", "1")]);
    table.description = action.description.map(Into::into);
    // Delta's own tables give Spark a schema without fields, so that it takes the log's.
    definition::set_parameters(
        &mut table,
        [
            ("classification", "delta"),
            ("table_type", "DELTA"),
            ("spark.sql.sources.provider", "delta"),
            ("spark.sql.sources.schema", r#"{"type":"struct","fields":[]}"#),
            ("spark.sql.partitionProvider", "catalog"),
        ],
    );
    Ok(table)
}
