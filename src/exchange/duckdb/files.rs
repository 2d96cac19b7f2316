//! Which files Hive reads in a folder: all below it, but none whose path there has a part that starts with `_` or `.`.

use super::{PATH_COLUMN, string};

const VISIBLE: &str = "[!_.]*";
const FILE_ENDINGS: [&str; 13] = [
    ".parquet", ".parq", ".pq", ".ndjson", ".psv", ".dat", ".json", ".jsonl", ".csv", ".tsv", ".txt", ".gz",
    ".zst",
];

/// Text as a regular expression that matches only itself.
fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])).collect()
}

/// Some folders, as a glob for DuckDB to list and as a regular expression for the paths that it finds.
#[derive(Default)]
pub(super) struct Folders {
    glob: String,
    regex: String,
}

impl Folders {
    pub(super) fn at(location: &str) -> Self {
        let mut folders = Self::default();
        folders.push_text(location);
        folders
    }

    pub(super) fn push_text(&mut self, text: &str) {
        let (scheme, path) = text.split_once("://").filter(|_| self.glob.is_empty()).unwrap_or(("", text));
        if !scheme.is_empty() {
            self.glob = format!("{}://", if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme });
        }
        self.glob
            .extend(path.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.to_string() }));
        // On a disk, DuckDB gives back a doubled slash as one.
        for (nth, part) in path.split('/').enumerate() {
            if nth > 0 && !self.regex.ends_with("/+") {
                self.regex += "/+";
            }
            self.regex += &escaped(part);
        }
    }

    /// Adds a partition's value as a group of the regular expression. With slashes in it, it spans as many more folders.
    pub(super) fn push_value(&mut self, slashes: usize, may_look_hidden: bool) {
        let first = if self.glob.ends_with('/') && !may_look_hidden { VISIBLE } else { "*" };
        self.glob += &format!("{first}{}", format!("/{VISIBLE}").repeat(slashes));
        self.regex += &format!("([^/]*{})", "/[^/]*".repeat(slashes));
    }

    /// Adds a level of `key=value` folders.
    pub(super) fn push_key(&mut self, key: &str) {
        if !self.glob.ends_with('/') {
            self.push_text("/");
        }
        self.push_value(0, key.starts_with(['_', '.']));
        self.glob += "=*";
    }

    pub(super) fn regex(&self) -> &str {
        &self.regex
    }

    /// A reader's first argument.
    ///
    /// DuckDB's `**` enters hidden folders, and it opens files before any filter applies, which fails on one that is half
    /// written. So the first levels, where engines stage their output, are spelt out. [`Self::filter`] covers the rest.
    pub(super) fn files(&self) -> String {
        if FILE_ENDINGS.iter().any(|ending| self.glob.ends_with(ending)) {
            return string(&self.glob);
        }
        let folder = self.glob.trim_end_matches('/');
        let globs = [
            format!("{folder}/{VISIBLE}"),
            format!("{folder}/{VISIBLE}/{VISIBLE}"),
            format!("{folder}/{VISIBLE}/{VISIBLE}/**/{VISIBLE}"),
        ];
        format!("[{}], allow_empty = true", globs.map(|glob| string(&glob)).join(", "))
    }

    /// The condition that a row's file is not in a hidden folder.
    pub(super) fn filter(&self) -> String {
        let hidden = format!("{}/(.*/)?[_.]", self.regex.trim_end_matches("/+"));
        format!("NOT regexp_matches(\"{PATH_COLUMN}\", {})", string(&hidden))
    }
}
