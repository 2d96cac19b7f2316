//! The table that engines need in order to read files of a layout.

use super::layout::{Dialect, Format, Header, Layout};
use super::types::type_text;
use super::walk::Counts;
use crate::base::error::Result;
use crate::model::effective::spark;
use crate::model::file_format::{FileFormat, TEXT_FILE};
use crate::model::properties::file_format;
use crate::model::{Column, HiveType, Parameters, StorageDescriptor, StorageFormat, Table};

pub(super) const PROVIDER: &str = "spark.sql.sources.provider";
const OPENX_JSON: FileFormat = FileFormat { serde: "org.openx.data.jsonserde.JsonSerDe", ..TEXT_FILE };

/// Those that some layouts have and others lack.
pub(super) const OPTIONAL_PARAMETERS: [&str; 7] = [
    "skip.header.line.count",
    "use.null.for.invalid.data",
    "avro.schema.literal",
    "jsonPath",
    "delimiter",
    "areColumnsQuoted",
    "columnsOrdered",
];

pub(super) fn external(format: &FileFormat, url: &str, columns: Vec<Column>, keys: Vec<Column>) -> Table {
    let storage = StorageFormat::default().number_of_buckets(-1);
    let mut table = Table::default()
        .table_type("EXTERNAL_TABLE")
        .parameters([("EXTERNAL", "TRUE")])
        .partition_keys(keys)
        .storage_descriptor(StorageDescriptor::default().columns(columns).location(url).format(storage));
    table.set_file_format(format);
    table
}

pub(super) fn set_parameters<'p>(
    table: &mut Table,
    parameters: impl IntoIterator<Item = (&'p str, &'p str)>,
) {
    let own = table.parameters.get_or_insert_default();
    parameters.into_iter().for_each(|(name, value)| _ = own.insert(name, value));
}

pub(super) fn set_serde<'p>(table: &mut Table, parameters: impl IntoIterator<Item = (&'p str, &'p str)>) {
    let serde = table.storage_descriptor.get_or_insert_default().format.serde_info.get_or_insert_default();
    let own = serde.parameters.get_or_insert_default();
    parameters.into_iter().for_each(|(name, value)| _ = own.insert(name, value));
}

pub(super) fn set_counts(parameters: &mut Option<Parameters>, counts: Counts) {
    let parameters = parameters.get_or_insert_default();
    let average = counts.bytes.checked_div(counts.records).unwrap_or(0);
    for (name, count) in [
        ("averageRecordSize", average),
        ("objectCount", counts.files),
        ("recordCount", counts.records),
        ("sizeKey", counts.bytes),
    ] {
        parameters.insert(name, itoa::Buffer::new().format(count));
    }
}

/// Gives Spark the columns, if it is to read the table with a reader of its own. Through Hive's serdes it takes
/// a header for a row, cannot read a quoted number, and lacks the class for JSON.
pub(super) fn describe_to_spark(table: &mut Table) {
    let Some(provider) = table.parameter(PROVIDER).filter(|name| *name != "delta").map(str::to_owned) else {
        return;
    };
    let mut parameters = table.parameters.take().unwrap_or_default();
    spark::describe(
        &mut parameters,
        &provider,
        (table.columns(), table.keys()),
        &[],
        &StorageFormat::default(),
    );
    table.parameters = Some(parameters);
}

fn describe_delimited(table: &mut Table, dialect: &Dialect) {
    let [delimiter, quote] = [dialect.delimiter, dialect.quote].map(String::from);
    let has_header = dialect.header != Header::Absent;
    if dialect.is_quoted {
        set_serde(table, [("separatorChar", &*delimiter), ("quoteChar", &quote)]);
        // The serde's own escape is the backslash, which it drops. It cannot do without one, so it gets one that no text has.
        set_serde(table, [("escapeChar", if dialect.has_backslashes { "\\" } else { "\u{1f}" })]);
        // Without it, Athena fails on an empty value in a column of numbers.
        set_parameters(table, [("use.null.for.invalid.data", "true")]);
    } else {
        set_serde(table, [("field.delim", &*delimiter), ("serialization.format", &delimiter)]);
    }
    let escape = if dialect.has_backslashes { "\\" } else { &quote };
    set_serde(
        table,
        [("sep", &*delimiter), ("quote", &quote), ("escape", escape), ("header", &has_header.to_string())],
    );
    let is_quoted = dialect.is_quoted.to_string();
    set_parameters(
        table,
        [("delimiter", &*delimiter), ("areColumnsQuoted", &is_quoted), ("columnsOrdered", "true")],
    );
    set_parameters(table, has_header.then_some(("skip.header.line.count", "1")));
}

fn columns_of(layout: &Layout, keys: &mut [Column]) -> Vec<Column> {
    let dialect = if let Format::Delimited(dialect) = &layout.format { Some(dialect) } else { None };
    let mut columns = Vec::new();
    for (name, of) in &layout.columns {
        let of = match HiveType::parse(of) {
            // The serde for quotes takes only numbers for these.
            HiveType::Date | HiveType::Timestamp if dialect.is_some_and(|dialect| dialect.is_quoted) => {
                HiveType::String
            }
            of => of,
        };
        let column = Column::new(name, type_text(&of, true));
        // Engines refuse a table that has a name twice, and take the value from the folder.
        match keys.iter_mut().find(|key| key.is_called(name)) {
            Some(_) if dialect.is_some() => columns.push(column.name(format!("{name}_in_file"))),
            Some(key)
                if matches!(of, HiveType::Date | HiveType::Boolean | HiveType::BigInt)
                    || of.widens_to(&HiveType::BigInt) =>
            {
                key.data_type = column.data_type;
            }
            Some(_) => {}
            None => columns.push(column),
        }
    }
    columns
}

/// A table without a name or counts.
pub(super) fn of_layout(layout: &Layout, url: &str, mut keys: Vec<Column>) -> Result<Table> {
    let format = match &layout.format {
        Format::Json { .. } => &OPENX_JSON,
        Format::Delimited(dialect) if !dialect.is_quoted => &TEXT_FILE,
        other => file_format(other.name())?,
    };
    let columns = columns_of(layout, &mut keys);
    let has_key_in_files = columns.len() < layout.columns.len();
    let mut table = external(format, url, columns, keys);
    let compression = layout.compression.as_deref().unwrap_or("none");
    set_parameters(
        &mut table,
        [("classification", layout.format.name()), ("compressionType", compression), ("typeOfData", "file")],
    );
    table.storage_descriptor.get_or_insert_default().format.compressed = Some(layout.compression.is_some());
    match &layout.format {
        Format::Parquet => set_serde(&mut table, [("serialization.format", "1")]),
        // Athena reads ORC by position unless it is told.
        Format::Orc => set_serde(&mut table, [("orc.column.index.access", "false")]),
        Format::Avro(schema) => {
            let literal =
                schema.as_deref().filter(|_| !has_key_in_files).map(|schema| ("avro.schema.literal", schema));
            set_serde(&mut table, literal);
            set_parameters(&mut table, literal);
        }
        Format::Json { is_array, path } => {
            set_serde(&mut table, is_array.then_some(("strip.outer.array", "true")));
            set_parameters(&mut table, path.as_deref().map(|path| ("jsonPath", path)));
        }
        Format::Delimited(dialect) => describe_delimited(&mut table, dialect),
    }
    if layout.format.is_text() {
        let is_multiline = (layout.is_multiline || layout.is_utf16).to_string();
        let encoding = if layout.is_utf16 { "UTF-16" } else { "UTF-8" };
        set_serde(&mut table, [("path", url), ("multiLine", &is_multiline), ("encoding", encoding)]);
        set_parameters(&mut table, [(PROVIDER, layout.format.name())]);
    }
    Ok(table)
}

/// What no definition can help.
pub(super) fn caveats(layout: &Layout, is_file: bool) -> impl Iterator<Item = &'static str> {
    let is_wrapped = matches!(&layout.format, Format::Json { is_array, path } if *is_array || path.as_ref().is_some_and(|path| path != "$"));
    let has_odd_fields = layout.columns.iter().any(|(_, of)| has_odd_field(&HiveType::parse(of)));
    let all = [
        (layout.is_utf16, "its files are in UTF-16, and Athena, Trino and DuckDB need UTF-8"),
        (
            layout.has_other_encoding,
            "its text is not all UTF-8, which engines need; convert it, or save it as CSV UTF-8",
        ),
        (
            layout.is_multiline,
            "a record spans several lines, which Spark and DuckDB can read, but not Athena or Trino",
        ),
        (
            is_wrapped && !layout.is_multiline,
            "its rows are inside an array or an object, and Athena and Trino need one object on each line",
        ),
        (
            layout.is_misnamed,
            "engines will not unpack a file of it; they need the ending .gz, .zst, .bz2 or .deflate, or .snappy with Hadoop's frames",
        ),
        (
            layout.is_reordered,
            "its files have their columns in different orders, so Trino needs hive.orc.use-column-names=true",
        ),
        (
            has_odd_fields,
            "a nested field has a sign such as - or @ in its name, which Athena and Trino refuse in a type",
        ),
        (is_file, "its location is a file, and Athena and Trino need a folder for each table"),
    ];
    all.into_iter().filter_map(|(holds, caveat)| holds.then_some(caveat))
}

fn has_odd_field(of: &HiveType) -> bool {
    let is_odd = |name: &str| !name.chars().all(|c| c.is_alphanumeric() || "_.$ ".contains(c));
    match of {
        HiveType::Struct(fields) => fields.iter().any(|(name, of)| is_odd(name) || has_odd_field(of)),
        HiveType::Array(element) => has_odd_field(element),
        HiveType::Map(pair) => pair.iter().any(has_odd_field),
        _ => false,
    }
}
