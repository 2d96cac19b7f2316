//! A DuckDB view over each table's files.

mod files;

use self::files::Folders;
use crate::base::error::Result;
use crate::catalog::View;
use crate::language::projection::{Domain, Piece, Projection};
use crate::model::name::is_invisible;
use crate::model::value::HIVE_NULL;
use crate::model::{Column, HiveType, Table, TableFormat, Text};

/// Named so that no column is likely to be.
const PATH_COLUMN: &str = "gluestore$path";
const LINE_COLUMN: &str = "gluestore$line";
const RECORD: &str = "gluestore_record";
const MEMBERS: &str = "gluestore_members";

/// Why a table gets no view.
type Skipped = &'static str;

fn string(text: &str) -> String {
    let plain = |run: &str| format!("'{}'", run.replace('\'', "''"));
    if !text.contains(is_invisible) {
        return plain(text);
    }
    let pieces = text
        .chars()
        .map(|c| if is_invisible(c) { format!("chr({})", c as u32) } else { plain(&c.to_string()) });
    format!("({})", Vec::from_iter(pieces).join(" || "))
}

pub(super) fn name(name: &str) -> Result<String, Skipped> {
    let is_quotable = !name.is_empty() && !name.contains(is_invisible);
    is_quotable.then(|| format!("\"{}\"", name.replace('"', "\"\""))).ok_or("a name cannot be quoted")
}

fn joined(items: impl IntoIterator<Item = Result<String, Skipped>>) -> Result<String, Skipped> {
    Ok(items.into_iter().collect::<Result<Vec<_>, _>>()?.join(", "))
}

/// `None` for a type that is left as the reader finds it.
fn type_name(hive: &HiveType) -> Option<String> {
    Some(match hive {
        HiveType::String | HiveType::Char(_) | HiveType::Varchar(_) => "VARCHAR".to_owned(),
        HiveType::Binary => "BLOB".to_owned(),
        HiveType::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
            hive.to_string().to_uppercase()
        }
        HiveType::Boolean
        | HiveType::TinyInt
        | HiveType::SmallInt
        | HiveType::Int
        | HiveType::BigInt
        | HiveType::Float
        | HiveType::Double
        | HiveType::Date
        | HiveType::Timestamp => hive.to_string().to_uppercase(),
        HiveType::Array(element) => format!("{}[]", type_name(element)?),
        HiveType::Map(pair) => format!("MAP({}, {})", type_name(&pair[0])?, type_name(&pair[1])?),
        HiveType::Struct(fields) if !fields.is_empty() => {
            let field =
                |(field, hive): &(String, _)| Some(format!("{} {}", name(field).ok()?, type_name(hive)?));
            format!("STRUCT({})", fields.iter().map(field).collect::<Option<Vec<_>>>()?.join(", "))
        }
        _ => return None,
    })
}

/// As in Hive, a value that does not fit is null.
fn cast(value: String, hive: &HiveType) -> String {
    type_name(hive).map_or(value.clone(), |name| format!("TRY_CAST({value} AS {name})"))
}

fn is_nested(hive: &HiveType) -> bool {
    matches!(hive, HiveType::Array(_) | HiveType::Map(_) | HiveType::Struct(_) | HiveType::Union(_))
}

/// The rows that one of DuckDB's readers finds in the files that Hive would read.
fn scan(reader: &str, folders: &Folders, options: &str) -> String {
    format!("(SELECT * FROM {}\n    WHERE {})", reader_call(reader, folders, options), folders.filter())
}

fn reader_call(reader: &str, folders: &Folders, options: &str) -> String {
    format!("{reader}({}, {options}, filename = '{PATH_COLUMN}')", folders.files())
}

/// A dialect of CSV in which each line is one value, and an empty one is null.
fn whole_lines() -> String {
    format!("delim = {}, quote = '', escape = '', columns = {{{RECORD}: 'VARCHAR'}}", string("\0\u{1}"))
}

#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Parquet,
    Json,
    /// With whether fields may be quoted.
    Delimited(bool),
}

struct Source<'t> {
    table: &'t Table,
    reader: Reader,
}

impl Source<'_> {
    fn character(&self, names: &[&str], usual: char) -> String {
        string(&self.table.character_setting(names, usual).to_string())
    }

    fn csv_options(&self, is_quoted: bool) -> Result<String, Skipped> {
        // Without a serde, only a crawler's parameters tell.
        let delimiter = self
            .table
            .field_delimiter()
            .unwrap_or_else(|| self.table.character_setting(&["delimiter", "field.delim"], ','));
        let (delimiter, quote) = (string(&delimiter.to_string()), self.character(&["quoteChar"], '"'));
        let dialect = if is_quoted {
            // The serde's own escape is a backslash, but it reads a doubled quote too, and files nearly always have those.
            let escape = self
                .table
                .serde_setting("escapeChar")
                .filter(|escape| *escape != "\\" && !escape.contains(char::is_control))
                .or(self.table.serde_setting("escape"))
                .map_or(quote.clone(), string);
            format!("delim = {delimiter}, quote = {quote}, escape = {escape}")
        } else {
            let null = string(self.table.serde_setting("serialization.null.format").unwrap_or("\\N"));
            let escape = string(self.table.serde_setting("escape.delim").unwrap_or_default());
            format!("delim = {delimiter}, quote = '', escape = {escape}, nullstr = {null}")
        };
        let columns = joined(
            self.table.columns().iter().map(|column| Ok(format!("{}: 'VARCHAR'", name(&column.name)?))),
        )?;
        Ok(format!("{dialect}, columns = {{{columns}}}"))
    }

    /// How many lines to leave out of each file, at its `header` or its `footer`.
    fn skipped(&self, end: &str) -> u32 {
        let count = self.table.serde_setting(&format!("skip.{end}.line.count"));
        count.and_then(|count| count.trim().parse().ok()).unwrap_or(0)
    }

    /// The rows of text files, less their headers and footers.
    fn text_rows(&self, folders: &Folders, dialect: &str, options: &str, keeps_empty_lines: bool) -> String {
        let (header, footer) = (self.skipped("header"), self.skipped("footer"));
        // DuckDB cannot split a file among threads if its values have line breaks and its rows may be short.
        let serial =
            if self.table.serde_setting("multiLine") == Some("true") { ", parallel = false" } else { "" };
        let read = |dialect: &str| {
            let options = format!(
                "{dialect}{serial}, header = false, skip = {header}, auto_detect = false, null_padding = true, strict_mode = false, {options}"
            );
            scan("read_csv", folders, &options)
        };
        if footer == 0 {
            return read(dialect);
        }
        let numbered =
            |rows: String| format!("(SELECT *, row_number() OVER () AS \"{LINE_COLUMN}\" FROM {rows})");
        let from_end =
            format!("row_number() OVER (PARTITION BY \"{PATH_COLUMN}\" ORDER BY \"{LINE_COLUMN}\" DESC)");
        if keeps_empty_lines {
            return format!("(SELECT * FROM {}\n    QUALIFY {from_end} > {footer})", numbered(read(dialect)));
        }
        // DuckDB makes no row of an empty line unless that is a null of its one column, and Hive counts it.
        // So each footer's rows are counted first.
        format!(
            "(SELECT * FROM {}\n    JOIN (SELECT \"{PATH_COLUMN}\", count({RECORD}) AS gluestore_footer\n      \
             FROM (SELECT * FROM {} QUALIFY {from_end} <= {footer}) GROUP BY ALL) USING (\"{PATH_COLUMN}\")\n    \
             QUALIFY {from_end} > gluestore_footer)",
            numbered(read(dialect)),
            numbered(read(&whole_lines())),
        )
    }

    /// The rows of some files. A declared column that none of them has is null.
    fn rows(&self, folders: &Folders, options: &str) -> Result<String, Skipped> {
        match self.reader {
            Reader::Delimited(is_quoted) => Ok(self.text_rows(
                folders,
                &self.csv_options(is_quoted)?,
                options,
                self.table.columns().len() == 1
                    && (is_quoted || self.table.serde_setting("serialization.null.format") == Some("")),
            )),
            // Detecting columns would take `ID` and `id` for two, where Hive's serdes see one.
            Reader::Json => Ok(format!(
                "(SELECT *, map_entries(TRY_CAST({RECORD} AS MAP(VARCHAR, JSON))) AS {MEMBERS}\n    FROM {})",
                self.json_records(folders, options)
            )),
            Reader::Parquet => {
                let declared = joined(
                    self.table.columns().iter().map(|column| Ok(format!("NULL AS {}", name(&column.name)?))),
                )?;
                // With no files the reader has no column for the path either, so the filter comes after the union.
                let rows = reader_call("read_parquet", folders, &format!("union_by_name = true, {options}"));
                Ok(format!(
                    "(SELECT * FROM (SELECT {declared}, '' AS \"{PATH_COLUMN}\" WHERE false\n    \
                     UNION ALL BY NAME SELECT * FROM {rows})\n    WHERE {})",
                    folders.filter()
                ))
            }
        }
    }

    fn json_records(&self, folders: &Folders, options: &str) -> String {
        let is_lenient = self
            .table
            .serde_setting("ignore.malformed.json")
            .is_some_and(|on| on.eq_ignore_ascii_case("true"));
        // Only the reader of CSV can leave lines out.
        if self.skipped("header") > 0 || self.skipped("footer") > 0 {
            return format!(
                "(SELECT * REPLACE ({}({RECORD} AS JSON) AS {RECORD}) FROM {} WHERE trim({RECORD}) <> '')",
                if is_lenient { "TRY_CAST" } else { "CAST" },
                self.text_rows(folders, &whole_lines(), options, true)
            );
        }
        let format = if is_lenient { "'newline_delimited', ignore_errors = true" } else { "'auto'" };
        let options =
            format!("format = {format}, records = false, columns = {{{RECORD}: 'JSON'}}, {options}");
        scan("read_json_auto", folders, &options)
    }

    fn json_member(&self, column: &Column) -> String {
        let own = column.name.to_lowercase();
        let key = self.table.serde_setting(&format!("mapping.{own}")).map_or(own, str::to_lowercase);
        format!("[m.value FOR m IN f.{MEMBERS} IF lower(m.key) = {}][1]", string(&key))
    }

    fn column(&self, column: &Column) -> Result<String, Skipped> {
        let (own, hive) = (format!("f.{}", name(&column.name)?), column.hive_type());
        let value = match (self.reader, &hive) {
            (Reader::Json, _) if is_nested(&hive) => cast(self.json_member(column), &hive),
            (Reader::Json, _) => cast(format!("({} ->> '$')", self.json_member(column)), &hive),
            (Reader::Delimited(_), HiveType::Array(element)) if !is_nested(element) => cast(
                format!(
                    "string_split({own}, {})",
                    self.character(&["collection.delim", "colelction.delim"], '\u{2}')
                ),
                &hive,
            ),
            (Reader::Delimited(_), _) if is_nested(&hive) => own,
            // DuckDB would hand a bare cast to the reader, which fails on a bad value.
            (Reader::Delimited(_), _) if type_name(&hive).is_some_and(|name| name != "VARCHAR") => {
                cast(format!("trim({own})"), &hive)
            }
            _ => cast(own, &hive),
        };
        Ok(format!("{value} AS {}", name(&column.name)?))
    }

    /// `key` gives the text of each partition key.
    fn select(
        &self,
        folders: &Folders,
        options: &str,
        key: impl Fn(usize) -> Result<String, Skipped>,
    ) -> Result<String, Skipped> {
        let keys = self.table.keys().iter().enumerate().map(|(position, column)| {
            Ok(format!("{} AS {}", cast(key(position)?, &column.hive_type()), name(&column.name)?))
        });
        let list = self
            .table
            .columns()
            .iter()
            .map(|column| self.column(column))
            .chain(keys)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(format!("SELECT\n  {}\nFROM {} AS f", list.join(",\n  "), self.rows(folders, options)?))
    }

    fn folder(&self, location: &str, values: &[Text]) -> Result<String, Skipped> {
        let value = |key: usize| {
            Ok(values
                .get(key)
                .filter(|value| *value != HIVE_NULL)
                .map_or("NULL".to_owned(), |value| string(value)))
        };
        self.select(&Folders::at(location), "hive_partitioning = false", value)
    }

    fn key_in_path(&self, position: usize) -> Result<String, Skipped> {
        Ok(format!("f.{}", name(&self.table.keys()[position].name)?))
    }

    /// Every `key=value` folder under the table's location.
    fn hive_folders(&self, location: &str) -> Result<String, Skipped> {
        let mut folders = Folders::at(location);
        self.table.keys().iter().for_each(|key| folders.push_key(&key.name));
        self.select(&folders, "hive_partitioning = true, hive_types_autocast = false", |key| {
            self.key_in_path(key)
        })
    }

    /// The folders that fit a location template. A value with slashes in it spans as many folders.
    fn template(&self, pieces: &[Piece], domains: &[Domain]) -> Result<String, Skipped> {
        let (mut folders, mut groups) = (Folders::default(), Vec::new());
        for piece in pieces {
            match piece {
                Piece::Text(text) => folders.push_text(text),
                Piece::Key(key) => {
                    let may_look_hidden = matches!(&domains[*key], Domain::Enum(values)
                        if values.iter().any(|value| value.starts_with(['_', '.'])));
                    folders.push_value(domains[*key].slashes(), may_look_hidden);
                    groups.push(*key);
                }
            }
        }
        let value = |key: usize| {
            let group = 1 + groups.iter().position(|group| *group == key).unwrap_or(0);
            Ok(format!("regexp_extract(f.\"{PATH_COLUMN}\", {}, {group})", string(folders.regex())))
        };
        self.select(&folders, "hive_partitioning = false", value)
    }

    /// The registered partitions: those in their usual folders in one scan, and each of the others in its own.
    fn registered(&self, location: &str, view: &View, database: &str) -> Result<Result<String, Skipped>> {
        let (mut usual, mut selects) = (Vec::new(), Vec::new());
        for partition in view.partitions(database, &self.table.name) {
            let partition = partition?;
            let folder = self.table.new_partition(&partition.values);
            match partition
                .location()
                .filter(|own| !own.is_empty() && Some(own.trim_end_matches('/')) != folder.location())
            {
                _ if partition.values.len() != self.table.keys().len() => {}
                Some(own) => selects.push(self.folder(own, &partition.values)),
                None => {
                    let values = partition
                        .values
                        .iter()
                        .map(|value| string(if value.is_empty() { HIVE_NULL } else { value }));
                    usual.push(format!("[{}]", Vec::from_iter(values).join(", ")));
                }
            }
        }
        if !usual.is_empty() {
            let key = |position| Ok(format!("coalesce({}, '{HIVE_NULL}')", self.key_in_path(position)?));
            let filter = joined((0..self.table.keys().len()).map(key))
                .map(|keys| format!("\nWHERE [{keys}] IN (\n  {})", usual.join(",\n  ")));
            selects.insert(0, filter.and_then(|filter| Ok(self.hive_folders(location)? + &filter)));
        } else if selects.is_empty() {
            selects.push(self.hive_folders(location));
        }
        Ok(selects.into_iter().collect::<Result<Vec<_>, _>>().map(|selects| selects.join("\nUNION ALL\n")))
    }
}

fn reader_of(table: &Table) -> Result<Reader, Skipped> {
    let [input, serde] = table.format_classes();
    let named = if serde.is_empty() {
        table.parameter("classification").unwrap_or_default().to_lowercase()
    } else {
        serde
    };
    match table.format() {
        TableFormat::Parquet => Ok(Reader::Parquet),
        TableFormat::View => Err("it is a view, in another engine's SQL"),
        TableFormat::Hive if table.columns().is_empty() => Err("it declares no columns"),
        TableFormat::Hive
            if !input.is_empty() && !input.contains("textinputformat") && !input.contains("json") =>
        {
            Err("DuckDB has no reader for its input format")
        }
        TableFormat::Hive if named.contains("json") => Ok(Reader::Json),
        TableFormat::Hive if named.contains("csv") => Ok(Reader::Delimited(true)),
        TableFormat::Hive if named.is_empty() || named.contains("lazysimpleserde") => {
            Ok(Reader::Delimited(false))
        }
        TableFormat::Hive => Err("DuckDB has no reader for its serde"),
        _ => Err("its files cannot be read without its own log"),
    }
}

fn query(view: &View, database: &str, table: &Table) -> Result<Result<String, Skipped>> {
    if table.format() == TableFormat::Iceberg {
        let metadata = table.parameter("metadata_location").ok_or("it has no metadata_location");
        return Ok(metadata.map(|metadata| format!("SELECT * FROM iceberg_scan({})", string(metadata))));
    }
    if let Some(location) = table.location().filter(|_| table.format() == TableFormat::Delta) {
        // Spark leaves a placeholder in the location, and the real one with the serde.
        let path = table.serde_setting("path").unwrap_or(location);
        return Ok(Ok(format!("SELECT * FROM delta_scan({})", string(path))));
    }
    let (reader, location) = (reader_of(table), table.location().filter(|location| !location.is_empty()));
    let (source, location) = match (reader, location) {
        (Ok(reader), Some(location)) => (Source { table, reader }, location),
        (reader, _) => return Ok(reader.and(Err("it has no location"))),
    };
    Ok(match Projection::of(table) {
        _ if table.columns().is_empty() => {
            let rows = scan("read_parquet", &Folders::at(location), "union_by_name = true");
            Ok(format!("SELECT * EXCLUDE (\"{PATH_COLUMN}\") FROM {rows}"))
        }
        Err(_) => Err("its partition projection is broken"),
        Ok(Some(Projection { template: Some(pieces), domains })) => source.template(&pieces, &domains),
        Ok(Some(_)) => source.hive_folders(location),
        Ok(None) if table.keys().is_empty() => source.folder(location, &[]),
        Ok(None) => source.registered(location, view, database)?,
    })
}

/// The statement for a table and true, or else a comment that says why there is none.
pub(super) fn create_view(view: &View, database: &str, table: &Table) -> Result<(String, bool)> {
    let statement = query(view, database, table)?.and_then(|query| {
        Ok(format!("CREATE OR REPLACE VIEW {}.{} AS\n{query};\n", name(database)?, name(&table.name)?))
    });
    Ok(match statement {
        Ok(statement) => (statement, true),
        Err(why) => (format!("-- No view for {:?}: {why}.\n", format!("{database}.{}", table.name)), false),
    })
}
