//! Bringing a stored table up to date with what a crawl found, without undoing what people did to it.
//!
//! A crawl marks a table with hashes of what it found: one of the format, and one of each column. The next changes only
//! what it finds different from those. So a column that someone renamed, retyped or dropped stays so while the files agree with
//! the mark. The mark is a parameter, and so it is restored, merged and dumped with its table.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::definition::{self, OPTIONAL_PARAMETERS};
use super::found::FoundTable;
use super::types::widen_text;
use crate::model::effective::spark;
use crate::model::name::folded;
use crate::model::{Column, Table, TableFormat, Text};

pub(super) const CRAWLER: &str = "UPDATED_BY_CRAWLER";
pub(super) const DEPRECATED: &str = "DEPRECATED_BY_CRAWLER";
const MARK: &str = "CrawlerFindings";

/// What a crawl may do to the columns of a table that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Changes {
    None,
    AddColumns,
    #[default]
    AddAndWiden,
    /// Also takes out the columns that no file has any more.
    All,
}

fn hash(text: &str) -> String {
    format!("{:08x}", xxh3_64(text.as_bytes()) >> 32)
}

fn name_hash(column: &Column) -> String {
    hash(&folded(&column.name))
}

/// That of its name, and then a short one of its type.
fn column_hash(column: &Column) -> String {
    name_hash(column) + &hash(column.data_type.as_deref().unwrap_or_default())[..5]
}

fn format_hash(table: &Table) -> String {
    table.metadata_location().map(hash).unwrap_or_else(|| {
        let format =
            table.storage_descriptor.as_ref().map(|descriptor| (&descriptor.location, &descriptor.format));
        hash(&serde_json::json!([format, table.parameters]).to_string())
    })
}

fn mark(found: &Table) -> String {
    Vec::from_iter([format_hash(found)].into_iter().chain(found.columns().iter().map(column_hash))).join(" ")
}

/// The family of formats that a table's serde reads.
pub(super) fn family(table: &Table) -> String {
    let [_, serde] = table.format_classes();
    match table.format() {
        TableFormat::Hive if table.field_delimiter().is_some() => "csv".to_owned(),
        TableFormat::Hive => {
            let named =
                if serde.is_empty() { table.parameter("classification").unwrap_or_default() } else { &serde };
            ["json", "avro", "orc", "csv"]
                .into_iter()
                .find(|name| named.contains(name))
                .unwrap_or(named)
                .to_owned()
        }
        other => other.to_string(),
    }
}

fn finish(table: &mut Table, found: &FoundTable, crawler: &str) {
    definition::set_parameters(table, [(CRAWLER, crawler), (MARK, &mark(&found.definition))]);
    found.counts.into_iter().for_each(|counts| definition::set_counts(&mut table.parameters, counts));
    table.parameters.get_or_insert_default().remove(DEPRECATED);
}

pub(super) fn new_table(found: &FoundTable, name: &str, crawler: &str) -> Table {
    let mut table = found.definition.clone().name(name);
    definition::describe_to_spark(&mut table);
    finish(&mut table, found, crawler);
    table
}

fn with_remarks(found: &Column, old: Option<&Column>) -> Column {
    let mut column = found.clone();
    if let Some(old) = old {
        column.comment = old.comment.clone().or(column.comment);
        for (name, value) in old.parameters.iter().flat_map(|all| all.iter()) {
            let parameters = column.parameters.get_or_insert_default();
            if parameters.get(name).is_none() {
                parameters.insert(name, value);
            }
        }
    }
    column
}

fn by_name(columns: &[Column]) -> HashMap<std::borrow::Cow<'_, str>, &Column> {
    columns.iter().map(|column| (folded(&column.name), column)).collect()
}

/// `marked` are the hashes of the columns that the last crawl found.
fn columns_by_name(old: &[Column], found: &[Column], marked: &[&str], changes: Changes) -> Vec<Column> {
    let (marked, in_files, in_table) =
        (HashSet::from_iter(marked.iter().copied()), by_name(found), by_name(old));
    let is_news = |column: &&Column| !marked.contains(column_hash(column).as_str());
    let revised = |column: &Column| match in_files.get(&folded(&column.name)).copied() {
        None => (changes != Changes::All || is_news(&column)).then(|| column.clone()),
        Some(found) if changes == Changes::AddColumns || !is_news(&found) => Some(column.clone()),
        Some(found) => {
            let [mut wider, own] =
                [column, found].map(|column| column.data_type.as_deref().unwrap_or_default().to_owned());
            let fits = changes != Changes::All && widen_text(&mut wider, &own, false);
            Some(column.clone().data_type(if fits { wider } else { own }))
        }
    };
    // One that was found before and is not in the table has been dropped or renamed, whatever type it has now.
    let names = HashSet::from_iter(marked.iter().filter_map(|hash| hash.get(..8)));
    let added = found
        .iter()
        .filter(|column| !names.contains(name_hash(column).as_str()))
        .filter(|column| !in_table.contains_key(&folded(&column.name)));
    old.iter().filter_map(revised).chain(added.cloned()).collect()
}

fn columns_by_position(old: &[Column], found: &Table, marked: &[&str], changes: Changes) -> Vec<Column> {
    let (in_table, has_header) = (by_name(old), found.parameter("skip.header.line.count").is_some());
    let revised = |(at, column): (usize, &Column)| match old.get(at) {
        Some(old)
            if changes == Changes::AddColumns
                || marked.get(at).is_some_and(|hash| *hash == column_hash(column)) =>
        {
            old.clone()
        }
        // A name that the last crawl did not give is someone's own.
        Some(old)
            if marked.get(at).is_some_and(|hash| hash.starts_with(&name_hash(column)))
                || (!has_header && marked.get(at).is_none_or(|hash| *hash != column_hash(old))) =>
        {
            Column { data_type: column.data_type.clone(), ..old.clone() }
        }
        _ => with_remarks(column, in_table.get(&folded(&column.name)).copied()),
    };
    // Columns that someone dropped from the end stay away, unless a new one after them needs their positions.
    let is_dropped = |(at, column): (usize, &Column)| {
        at >= old.len() && marked.get(at).is_some_and(|hash| hash.starts_with(&name_hash(column)))
    };
    let len =
        found.columns().iter().enumerate().rposition(|column| !is_dropped(column)).map_or(0, |at| at + 1);
    let mut columns = Vec::from_iter(found.columns()[..len].iter().enumerate().map(revised));
    let mut names = HashSet::from_iter(columns.iter().map(|column| folded(&column.name).into_owned()));
    let is_kept =
        |column: &&Column| changes != Changes::All || !marked.contains(&column_hash(column).as_str());
    let beyond = old.iter().skip(columns.len()).filter(is_kept);
    columns.extend(beyond.filter(|column| names.insert(folded(&column.name).into_owned())).cloned());
    columns
}

fn take_format(table: &mut Table, found: &Table) {
    let is_other_family = family(table) != family(found);
    let parameters = table.parameters.get_or_insert_default();
    let of_spark =
        parameters.iter().map(|(name, _)| Text::from(name)).filter(|name| name.starts_with("spark.sql."));
    let of_spark = Vec::from_iter(of_spark.filter(|_| is_other_family));
    OPTIONAL_PARAMETERS
        .into_iter()
        .chain(of_spark.iter().map(Text::as_str))
        .for_each(|name| _ = parameters.remove(name));
    definition::set_parameters(table, found.parameters.iter().flat_map(|all| all.iter()));
    let (own, theirs) = (
        table.storage_descriptor.get_or_insert_default(),
        found.storage_descriptor.clone().unwrap_or_default(),
    );
    let (format, mut serde) = (&mut own.format, theirs.format.serde_info.clone());
    if let Some((new, old)) = serde.as_mut().zip(format.serde_info.as_ref())
        && new.serialization_library == old.serialization_library
    {
        let parameters = new.parameters.get_or_insert_default();
        let kept = old
            .parameters
            .iter()
            .flat_map(|all| all.iter())
            .filter(|(name, _)| !OPTIONAL_PARAMETERS.contains(name));
        for (name, value) in kept {
            if parameters.get(name).is_none() {
                parameters.insert(name, value);
            }
        }
    }
    format.input_format.clone_from(&theirs.format.input_format);
    format.output_format.clone_from(&theirs.format.output_format);
    (format.serde_info, format.compressed, own.location) = (serde, theirs.format.compressed, theirs.location);
}

/// Whether an engine has committed to an Iceberg table through the catalog, which from then on knows best which file is current.
pub(super) fn has_own_commits(old: &Table) -> bool {
    old.metadata_location().is_some()
        && old.parameter(MARK).is_none_or(|mark| !mark.starts_with(&format_hash(old)))
}

/// A table that a crawler made or was pointed at.
pub(super) fn own_table(old: &Table, found: &FoundTable, crawler: &str, changes: Changes) -> Table {
    let (mut table, new) = (old.clone(), &found.definition);
    if changes == Changes::None {
        return table;
    }
    let changes = if changes == Changes::All && !found.is_complete { Changes::AddAndWiden } else { changes };
    let marked = Vec::from_iter(old.parameter(MARK).unwrap_or_default().split(' '));
    let has_new_format = marked[0] != format_hash(new);
    if has_new_format {
        take_format(&mut table, new);
        table.description = table.description.or(new.description.clone());
        if let Some(previous) =
            old.metadata_location().filter(|previous| Some(*previous) != new.metadata_location())
        {
            definition::set_parameters(&mut table, [("previous_metadata_location", previous)]);
        }
    }
    let columns = match family(new).as_str() {
        "iceberg" | "delta" => {
            let in_table = by_name(old.columns());
            new.columns()
                .iter()
                .map(|column| with_remarks(column, in_table.get(&folded(&column.name)).copied()))
                .collect()
        }
        "csv" => columns_by_position(old.columns(), new, &marked[1..], changes),
        _ => columns_by_name(old.columns(), new.columns(), &marked[1..], changes),
    };
    table.storage_descriptor.get_or_insert_default().columns = Some(columns.into());
    if has_new_format || table.columns() != old.columns() {
        definition::describe_to_spark(&mut table);
    }
    finish(&mut table, found, crawler);
    if changes != Changes::All {
        // A column that stays though no file has it is still the crawler's to prune.
        let current = HashSet::from_iter(new.columns().iter().map(column_hash));
        let stayed = table
            .columns()
            .iter()
            .map(column_hash)
            .filter(|hash| !current.contains(hash) && marked.contains(&hash.as_str()));
        let mark = Vec::from_iter([mark(new)].into_iter().chain(stayed)).join(" ");
        definition::set_parameters(&mut table, [(MARK, mark.as_str())]);
    }
    table
}

/// A table that something else made at the same location. It only gains columns, and only if they are read by name.
pub(super) fn other_table(old: &Table, found: &FoundTable, changes: Changes) -> Table {
    let mut table = old.clone();
    let is_by_name = ["parquet", "json"].contains(&family(old).as_str());
    if changes != Changes::None && is_by_name && old.effective_columns().len() == old.columns().len() {
        let not_keys = found
            .definition
            .columns()
            .iter()
            .filter(|column| !old.keys().iter().any(|key| key.is_called(&column.name)));
        let columns =
            columns_by_name(old.columns(), &Vec::from_iter(not_keys.cloned()), &[], Changes::AddColumns);
        if columns.len() > old.columns().len() {
            table.storage_descriptor.get_or_insert_default().columns = Some(columns.into());
            spark::follow_columns(&mut table, old);
        }
    }
    table
}
