//! Telling a file's format, and reading its columns from as little of it as can be.

mod avro;
mod delimited;
mod json;
mod orc;
pub(super) mod parquet;
mod sample;

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use foldhash::HashSet;

pub(crate) use self::delimited::CsvClassifier;
pub(crate) use self::json::JsonClassifier;
use self::sample::Sample;
use super::layout::Layout;
use super::source::File;
use crate::base::error::{Error, Quoted, Result};
use crate::model::name::{check_name, folded};

/// Of a footer or a header, also once it is unpacked.
const MAX_METADATA_BYTES: u64 = 64 << 20;
/// One read of this many bytes nearly always has a whole footer or header.
const FIRST_READ_BYTES: u64 = 64 << 10;
const MAX_COLUMNS: usize = 20_000;

/// Settings for a text format, which are tried before the built-in ones.
#[derive(Clone, Debug)]
pub(crate) enum Classifier {
    Csv(CsvClassifier),
    Json(JsonClassifier),
}

pub(super) struct Contents {
    pub(super) layout: Arc<Layout>,
    /// An estimate, if only a sample was read.
    pub(super) records: u64,
}

fn too_large(what: &str, len: u64) -> Error {
    Error::invalid(format!(
        "its {what} claims {len} bytes, and the limit is {} MiB",
        MAX_METADATA_BYTES >> 20
    ))
}

/// `count` records took `len` of `total` bytes.
fn estimate(count: u64, len: u64, total: u64) -> u64 {
    (count as f64 * total as f64 / len.max(1) as f64).round() as u64
}

/// The ending that tells a file's format, which comes before that of its compression.
fn ending(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let endings = name.split('.').skip(1).filter(|ending| !sample::ENDINGS.contains(ending));
    endings.last().unwrap_or_default().to_owned()
}

fn read_text(sample: &Sample, ending: &str, classifiers: &[Classifier]) -> Result<Option<(Layout, u64)>> {
    let is_json = sample.text.trim_start().starts_with(['{', '[']);
    for classifier in classifiers {
        let found = match classifier {
            Classifier::Csv(settings) if !is_json => delimited::read(sample, "", settings),
            Classifier::Json(settings) if is_json => json::read(sample, settings),
            _ => continue,
        };
        if found.is_ok() {
            return found;
        }
    }
    match is_json.then(|| json::read(sample, &JsonClassifier::default())) {
        Some(found) if found.is_ok() || !delimited::ENDINGS.contains(&ending) => found,
        _ if ending.contains("json") => Err(Error::invalid("it holds no JSON object or array")),
        _ => delimited::read(sample, ending, &CsvClassifier::default()),
    }
}

fn read_unchecked(file: &File<'_>, classifiers: &[Classifier]) -> Result<Option<Contents>> {
    let ending = ending(file.path);
    match ending.as_str() {
        "parquet" | "parq" | "pq" => return parquet::read(file).map(Some),
        "orc" => return orc::read(file).map(Some),
        _ => {}
    }
    let head = file.read(0, FIRST_READ_BYTES)?;
    match &head[..] {
        [b'P', b'A', b'R', b'1' | b'E', ..] if head.contains(&0) => return parquet::read(file).map(Some),
        [b'O', b'R', b'C', ..] if head.contains(&0) => return orc::read(file).map(Some),
        [b'O', b'b', b'j', 1, ..] => return avro::read(file, head).map(Some),
        _ => {}
    }
    let sample = Sample::of(file, head)?;
    if sample.text.trim().is_empty() && sample.is_whole {
        return Ok(None);
    }
    Ok(read_text(&sample, &ending, classifiers)?.map(|(layout, records)| Contents {
        records: sample.scaled(records),
        layout: Layout {
            compression: sample.compression.map(str::to_owned),
            is_utf16: sample.is_utf16,
            has_other_encoding: sample.has_other_encoding,
            is_misnamed: sample.is_misnamed,
            ..layout
        }
        .into(),
    }))
}

thread_local!(static CHECKED: RefCell<Weak<Layout>> = const { RefCell::new(Weak::new()) });

fn check_names(columns: &[(String, String)]) -> Result<()> {
    let mut taken = HashSet::default();
    columns.iter().try_for_each(|(name, _)| match taken.insert(folded(name)) {
        true => check_name("column", name),
        false => {
            Err(Error::invalid(format!("it has the column {} twice, as engines ignore case", Quoted(name))))
        }
    })
}

/// `None` for a file without rows that says nothing of its columns. An error of the kind `InvalidInput` is about the contents.
pub(super) fn read(file: &File<'_>, classifiers: &[Classifier]) -> Result<Option<Contents>> {
    // The formats' crates make no promise not to panic on a damaged file.
    let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read_unchecked(file, classifiers)));
    let contents = read.unwrap_or_else(|_| Err(Error::invalid("it is damaged")))?;
    let columns = contents.as_ref().map_or(&[][..], |contents| &contents.layout.columns);
    if columns.len() > MAX_COLUMNS {
        return Err(Error::invalid(format!("it has more than {MAX_COLUMNS} columns")));
    }
    // Files mostly share their layout with the last one, which then has been checked.
    if contents
        .as_ref()
        .is_some_and(|contents| !CHECKED.with_borrow(|last| last.as_ptr() == Arc::as_ptr(&contents.layout)))
    {
        check_names(columns)?;
        contents.iter().for_each(|contents| CHECKED.set(Arc::downgrade(&contents.layout)));
    }
    Ok(contents.filter(|contents| !contents.layout.columns.is_empty()))
}

/// A file's name without the endings of its format and its compression.
pub(super) fn without_endings(name: &str) -> &str {
    let stem = |name| str::rsplit_once(name, '.').filter(|(stem, _)| !stem.is_empty());
    let unpacked = |name| {
        stem(name).filter(|(_, ending)| sample::ENDINGS.contains(ending)).map_or(name, |(stem, _)| stem)
    };
    stem(unpacked(name)).map_or(unpacked(name), |(stem, _)| unpacked(stem))
}
