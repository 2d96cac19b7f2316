//! A file's format and columns, and when those of two files belong in one table.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::types::{Fields, merge_by_name, type_text, widen_text};
use crate::model::name::{folded, is_same_name};

/// As in Glue, schemas are similar if more than this share of their columns is in both.
const SIMILAR: f64 = 0.7;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Header {
    Absent,
    /// Every value is text, and those of the first row look like names.
    Likely,
    Present,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Dialect {
    pub(super) delimiter: char,
    pub(super) quote: char,
    pub(super) header: Header,
    pub(super) is_quoted: bool,
    /// Whether a quote inside a value has a backslash before it, as Spark writes it, instead of being doubled.
    pub(super) has_backslashes: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Format {
    Parquet,
    Orc,
    /// With the writers' schema, if they agree on one.
    Avro(Option<String>),
    Json {
        /// Whether the rows are the elements of one array.
        is_array: bool,
        /// A classifier's path to the rows.
        path: Option<String>,
    },
    Delimited(Dialect),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) format: Format,
    /// Names and types.
    pub(super) columns: Vec<(String, String)>,
    /// Of the whole file, as Glue's `compressionType` names it.
    pub(super) compression: Option<String>,
    /// Whether a record spans lines.
    pub(super) is_multiline: bool,
    pub(super) is_utf16: bool,
    /// Whether it is text that is not valid UTF-8.
    pub(super) has_other_encoding: bool,
    /// Whether it is compressed in another way than engines take its name to say.
    pub(super) is_misnamed: bool,
    /// Whether ORC files have a column at different positions.
    pub(super) is_reordered: bool,
}

impl Format {
    /// Glue's `classification`.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Orc => "orc",
            Self::Avro(_) => "avro",
            Self::Json { .. } => "json",
            Self::Delimited(_) => "csv",
        }
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Json { .. } | Self::Delimited(_))
    }
}

pub(super) fn unnamed_column(position: usize) -> String {
    format!("col{position}")
}

impl Layout {
    pub(super) fn new(format: Format, fields: &Fields) -> Self {
        let columns = fields.iter().map(|(name, of)| (name.clone(), type_text(of, false))).collect();
        Self {
            format,
            columns,
            compression: None,
            is_multiline: false,
            is_utf16: false,
            has_other_encoding: false,
            is_misnamed: false,
            is_reordered: false,
        }
    }

    fn header(&self) -> Option<Header> {
        if let Format::Delimited(dialect) = &self.format { Some(dialect.header) } else { None }
    }

    fn shared_columns(&self, other: &Self) -> usize {
        let names = HashSet::from_iter(self.columns.iter().map(|(name, _)| folded(name)));
        other.columns.iter().filter(|(name, _)| names.contains(&folded(name))).count()
    }

    /// Whether two files' first rows differ so that, in one table, neither can be a header.
    fn disproves_header(&self, other: &Self) -> bool {
        let headers = [self.header(), other.header()];
        headers.contains(&Some(Header::Likely))
            && !headers.contains(&Some(Header::Present))
            && self.columns.len() == other.columns.len()
            && self.shared_columns(other) * 2 <= self.columns.len()
    }

    /// Whether one table definition can read both. Delimited text is read by position, and the rest by name.
    pub(super) fn is_compatible(&self, other: &Self) -> bool {
        let is_same_format = match (&self.format, &other.format) {
            (Format::Avro(_), Format::Avro(_)) => true,
            (Format::Delimited(own), Format::Delimited(theirs)) => {
                let is_single = self.columns.len() == 1 || other.columns.len() == 1;
                let mut pairs = self.columns.iter().zip(&other.columns);
                let has_same_header = (own.header == Header::Absent) == (theirs.header == Header::Absent)
                    && pairs.all(|(own, theirs)| is_same_name(&own.0, &theirs.0));
                (own.delimiter == theirs.delimiter || is_single)
                    && own.quote == theirs.quote
                    && (has_same_header || self.disproves_header(other))
            }
            (own, theirs) => own == theirs,
        };
        is_same_format && self.is_utf16 == other.is_utf16
    }

    /// Whether they are of one table. Less is asked of files or folders whose names make a series, as a table's schema drifts.
    pub(super) fn is_similar(&self, other: &Self, is_series: bool) -> bool {
        if !self.is_compatible(other) {
            return false;
        }
        if self.disproves_header(other) {
            return is_series;
        }
        let (shared, lens) = (self.shared_columns(other), [self.columns.len(), other.columns.len()]);
        if is_series {
            return shared * 2 >= lens[0].min(lens[1]);
        }
        // Columns without names have only their types to tell them apart.
        let has_same_types = || {
            let mut pairs = self.columns.iter().zip(&other.columns);
            lens[0] == lens[1] && pairs.all(|(own, theirs)| widen_text(&mut own.1.clone(), &theirs.1, true))
        };
        shared as f64 > SIMILAR * (lens[0] + lens[1] - shared) as f64
            && (self.header() != Some(Header::Absent) || has_same_types())
    }

    fn without_header(mut self) -> Self {
        if let Format::Delimited(dialect @ Dialect { header: Header::Likely, .. }) = &mut self.format {
            dialect.header = Header::Absent;
            self.columns =
                (0..self.columns.len()).map(|at| (unnamed_column(at), "string".to_owned())).collect();
        }
        self
    }

    /// Takes in a compatible layout. Returns the names of the columns whose types clash, which those of text never do.
    pub(super) fn merge(&mut self, other: &Self) -> Vec<String> {
        if self.disproves_header(other) {
            *self = self.clone().without_header();
            return self.merge(&other.clone().without_header());
        }
        match (&mut self.format, &other.format) {
            (Format::Avro(schema), _) if self.columns != other.columns => *schema = None,
            // The one that has gained symbols or nulls reads the other's files too.
            (Format::Avro(Some(own)), Format::Avro(Some(theirs))) if theirs.len() > own.len() => {
                own.clone_from(theirs)
            }
            (Format::Orc, _) => {
                let mut pairs = self.columns.iter().zip(&other.columns);
                self.is_reordered |=
                    other.is_reordered || pairs.any(|(own, theirs)| !is_same_name(&own.0, &theirs.0));
            }
            (Format::Delimited(own), Format::Delimited(theirs)) => {
                own.is_quoted |= theirs.is_quoted;
                own.has_backslashes |= theirs.has_backslashes;
                if self.columns.len() == 1 {
                    own.delimiter = theirs.delimiter;
                }
                if theirs.header == Header::Present {
                    own.header = Header::Present;
                }
            }
            _ => {}
        }
        self.is_multiline |= other.is_multiline;
        self.has_other_encoding |= other.has_other_encoding;
        self.is_misnamed |= other.is_misnamed;
        let is_text = self.format.is_text();
        let marked = |columns: &[(String, String)]| {
            Vec::from_iter(columns.iter().map(|(name, of)| (name.clone(), (of.clone(), true))))
        };
        let mut columns = marked(&self.columns);
        merge_by_name(&mut columns, &marked(&other.columns), |(own, fits), (theirs, _)| {
            *fits &= widen_text(own, theirs, is_text) || is_text;
        });
        let clashes = columns.iter().filter(|(_, (_, fits))| !fits).map(|(name, _)| name.clone()).collect();
        self.columns = columns.into_iter().map(|(name, (of, _))| (name, of)).collect();
        clashes
    }

    pub(super) fn type_of(&self, column: &str) -> Option<&str> {
        self.columns.iter().find(|(name, _)| is_same_name(name, column)).map(|(_, of)| of.as_str())
    }
}
