//! Telling a table's format from the marks that engines leave on it.

use std::fmt;
use std::str::FromStr;

use super::{Column, Table};
use crate::base::error::{Error, Quoted};

/// The parameter with an Iceberg table's partitioning, such as `day(at), bucket(16, id)`, while it is only declared and has no metadata file.
pub(crate) const PARTITIONING: &str = "partitioning";

/// What kind of table it is. It is displayed and parsed in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TableFormat {
    /// Files in folders, in any format but Parquet.
    Hive,
    /// The same in Parquet.
    Parquet,
    /// Apache Iceberg.
    Iceberg,
    /// Delta Lake.
    Delta,
    /// Apache Hudi.
    Hudi,
    /// A view.
    View,
}

impl Table {
    /// The input format and the serde, in lower case.
    pub(crate) fn format_classes(&self) -> [String; 2] {
        let format = self.storage_descriptor.as_ref().map(|descriptor| &descriptor.format);
        let serde = format.and_then(|format| format.serde_info.as_ref()?.serialization_library.as_deref());
        [format.and_then(|format| format.input_format.as_deref()), serde]
            .map(|class| class.unwrap_or_default().to_lowercase())
    }

    /// A setting of the serde, which Hive reads from the table's parameters too.
    pub(crate) fn serde_setting(&self, name: &str) -> Option<&str> {
        let serde = self.storage_descriptor.as_ref()?.format.serde_info.as_ref();
        self.parameter(name).or_else(|| serde?.parameters.as_ref()?.get(name))
    }

    /// The first of these settings that it has, as a character. A number stands for the character with that code.
    pub(crate) fn character_setting(&self, names: &[&str], usual: char) -> char {
        let given = names.iter().find_map(|name| self.serde_setting(name)).unwrap_or_default();
        let character = given.parse::<u8>().ok().map(char::from).or((given == "\\t").then_some('\t'));
        character.or(given.chars().next()).unwrap_or(usual)
    }

    /// What separates the fields, if its serde reads delimited text.
    pub(crate) fn field_delimiter(&self) -> Option<char> {
        match self.storage_descriptor.as_ref()?.format.serde_info.as_ref()?.serialization_library.as_ref()? {
            serde if serde.ends_with("OpenCSVSerde") => Some(self.character_setting(&["separatorChar"], ',')),
            serde if serde.ends_with("LazySimpleSerDe") => {
                Some(self.character_setting(&["field.delim", "serialization.format"], '\u{1}'))
            }
            _ => None,
        }
    }

    /// Tells the format from `TableType`, the parameters `table_type`, `table-format`,
    /// `spark.sql.sources.provider` and `classification`, and the input format and serde.
    pub fn format(&self) -> TableFormat {
        let marks = ["table_type", "table-format", "spark.sql.sources.provider", "classification"];
        let is_marked = |name| {
            marks.iter().filter_map(|mark| self.parameter(mark)).any(|mark| mark.eq_ignore_ascii_case(name))
        };
        let classes = self.format_classes();
        let has_class = |name| classes.iter().any(|class| class.contains(name));
        match () {
            () if self.is_view() => TableFormat::View,
            () if is_marked("iceberg") || has_class("iceberg") => TableFormat::Iceberg,
            () if is_marked("delta") || has_class("io.delta") => TableFormat::Delta,
            () if is_marked("hudi") || has_class("hoodie") => TableFormat::Hudi,
            () if has_class("parquet") || (classes[1].is_empty() && is_marked("parquet")) => {
                TableFormat::Parquet
            }
            () => TableFormat::Hive,
        }
    }
}

/// The number in the name of an Iceberg metadata file: `00012-UUID.metadata.json` or `v12.metadata.json`.
pub(crate) fn metadata_version(location: &str) -> Option<u64> {
    let name = location.rsplit('/').next()?;
    match name.strip_prefix('v') {
        Some(rest) => rest.split('.').next()?.parse().ok(),
        // A bare UUID may start with digits too.
        None => name.split('-').next().filter(|number| number.len() != 8)?.parse().ok(),
    }
}

impl Table {
    /// Whether DDL or a template says that it is an Iceberg table, whose metadata an engine has yet to write.
    pub(crate) fn is_declared_iceberg(&self) -> bool {
        self.is_iceberg() && self.metadata_location().is_none()
    }

    /// A stored Iceberg table with the columns and parameters of this declaration of it.
    pub(crate) fn declared_over(self, mut stored: Table) -> Table {
        let marked = |column: &Column| {
            let old = stored.columns().iter().find(|old| old.is_current() && old.is_called(&column.name));
            Column { parameters: old.and_then(|old| old.parameters.clone()), ..column.clone() }
        };
        let columns = Vec::from_iter(self.columns().iter().chain(self.keys()).map(marked));
        let dropped = stored
            .columns()
            .iter()
            .filter(|old| !old.is_current() && !columns.iter().any(|new| new.is_called(&old.name)));
        let columns = [columns.clone(), dropped.cloned().collect()].concat();
        let descriptor = stored.storage_descriptor.get_or_insert_default();
        descriptor.columns = Some(columns.into());
        descriptor.location = self
            .location()
            .map(|location| location.trim_end_matches('/').into())
            .or(descriptor.location.take());
        // An engine keeps most properties only in the metadata file.
        for (name, value) in
            self.parameters.iter().flat_map(|all| all.iter()).filter(|(name, _)| *name != "table_type")
        {
            stored
                .parameters
                .iter_mut()
                .filter(|all| all.get(name).is_some())
                .for_each(|all| _ = all.insert(name, value));
        }
        stored
    }

    /// Whether its Iceberg metadata was committed directly on top of `old`'s.
    pub(crate) fn follows_pointer_of(&self, old: &Table) -> bool {
        old.metadata_location().is_some_and(|from| self.parameter("previous_metadata_location") == Some(from))
    }

    /// Whether replacing `old` with this definition loses Iceberg commits: it has no metadata file, or
    /// one that cannot descend from `old`'s.
    pub(crate) fn rewinds_pointer_of(&self, old: &Table) -> bool {
        match [old, self].map(Table::metadata_location) {
            [None, _] => false,
            [Some(_), None] => true,
            [Some(from), Some(to)] if from == to => false,
            _ if old.follows_pointer_of(self) => true,
            [Some(from), Some(to)] => match [from, to].map(metadata_version) {
                [Some(from), Some(to)] => to <= from,
                _ => false,
            },
        }
    }
}

impl fmt::Display for TableFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for TableFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut formats =
            [Self::Hive, Self::Parquet, Self::Iceberg, Self::Delta, Self::Hudi, Self::View].into_iter();
        formats.find(|format| format.to_string().eq_ignore_ascii_case(text)).ok_or_else(|| {
            Error::invalid(format!("{} is not hive, parquet, iceberg, delta, hudi or view", Quoted(text)))
        })
    }
}
