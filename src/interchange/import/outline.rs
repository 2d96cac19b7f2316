//! Telling what an object is from the names of its members, before reading it.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::model::shape::{Shape, is_member};
use crate::model::{Table, Text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Database,
    Table,
    Version,
    Partition,
}

/// What a member of a response or a request holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    One(Kind),
    /// A page of all that a database or a table has.
    Page(Kind),
    /// Some objects, with no claim that they are all.
    Some(Kind),
}

impl Holds {
    pub(super) fn by_name(name: &str) -> Option<Self> {
        const MEMBERS: [(&str, Holds); 13] = [
            ("Partition", Holds::One(Kind::Partition)),
            ("PartitionInput", Holds::One(Kind::Partition)),
            ("Table", Holds::One(Kind::Table)),
            ("TableInput", Holds::One(Kind::Table)),
            ("TableVersion", Holds::One(Kind::Version)),
            ("Database", Holds::One(Kind::Database)),
            ("DatabaseInput", Holds::One(Kind::Database)),
            ("TableList", Holds::Page(Kind::Table)),
            ("Partitions", Holds::Page(Kind::Partition)),
            ("PartitionList", Holds::Page(Kind::Partition)),
            ("DatabaseList", Holds::Some(Kind::Database)),
            ("TableVersions", Holds::Some(Kind::Version)),
            ("PartitionInputList", Holds::Some(Kind::Partition)),
        ];
        MEMBERS.iter().find(|(known, _)| is_member(name, known)).map(|(_, holds)| *holds)
    }
}

const ONLY_IN_TABLES: [&str; 6] =
    ["StorageDescriptor", "PartitionKeys", "TableType", "ViewOriginalText", "ViewDefinition", "TargetTable"];
const ONLY_IN_DATABASES: [&str; 4] =
    ["LocationUri", "CreateTableDefaultPermissions", "TargetDatabase", "FederatedDatabase"];

/// The top level of an object, as far as it has been seen.
#[derive(Default)]
pub(super) struct Outline {
    pub(super) database_name: Option<Text>,
    pub(super) table_name: Option<Text>,
    has_name: bool,
    has_values: bool,
    has_table: bool,
    has_version_id: bool,
    has_table_member: bool,
    has_database_member: bool,
    has_foreign_member: bool,
    holds_objects: bool,
    /// Whether it was left at a list, which may be too long to look through.
    met_list: bool,
}

impl Outline {
    /// Outlines the object at the start of `text`. Returns false if more text could tell more.
    /// A fault in the JSON is left for the reading to report.
    pub(super) fn read(&mut self, text: &[u8]) -> bool {
        *self = Self::default();
        let outcome = serde_json::Deserializer::from_slice(text).deserialize_map(&mut *self);
        self.met_list || !outcome.is_err_and(|fault| fault.is_eof())
    }

    /// The kind of catalog object that this is, or `None` if it can only hold some.
    /// `expected` is what its place suggests.
    pub(super) fn kind(&self, expected: Option<Kind>) -> Option<Kind> {
        if self.has_table && self.has_version_id && !self.has_name {
            Some(Kind::Version)
        } else if self.met_list || (self.holds_objects && !self.has_table_member) {
            None
        } else if self.has_values {
            let is_partition =
                self.has_table_member || self.table_name.is_some() || expected == Some(Kind::Partition);
            is_partition.then_some(Kind::Partition)
        } else if self.has_table_member {
            Some(Kind::Table)
        } else if !self.has_name {
            None
        } else if self.has_database_member || expected == Some(Kind::Database) {
            Some(Kind::Database)
        } else {
            // A crawler has a Name and a DatabaseName too.
            let is_plain_table = self.database_name.is_some() && !self.has_foreign_member;
            (is_plain_table || expected == Some(Kind::Table)).then_some(Kind::Table)
        }
    }

    pub(super) fn could_be_table(&self) -> bool {
        !self.has_foreign_member
    }

    fn note_name(&mut self, name: &str) {
        let is = |known: &&str| is_member(name, known);
        self.has_name |= is(&"Name");
        self.has_version_id |= is(&"VersionId");
        self.has_table_member |= ONLY_IN_TABLES.iter().any(is);
        self.has_database_member |= ONLY_IN_DATABASES.iter().any(is);
        self.has_foreign_member |= !Table::names().any(|known| is(&known));
    }

    fn note_value(&mut self, name: &str, value: &str) {
        let is = |known: &&str| is_member(name, known);
        let text =
            || serde_json::from_str::<String>(value).ok().filter(|text| !text.is_empty()).map(Text::from);
        if is(&"DatabaseName") {
            self.database_name = text();
        } else if is(&"TableName") {
            self.table_name = text();
        }
        let is_container = value.starts_with(['{', '[']);
        self.has_values |= is(&"Values") && is_container;
        self.has_table |= is(&"Table") && is_container;
        self.holds_objects |= is_container && Holds::by_name(name).is_some();
    }
}

impl<'de> Visitor<'de> for &mut Outline {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(name) = map.next_key::<Text>()? {
            // A request may name its database after its objects. A response's objects name their own.
            let is_response = match Holds::by_name(&name) {
                Some(Holds::Page(_) | Holds::Some(Kind::Database | Kind::Version)) => true,
                _ => name == "Partition",
            };
            if is_response && !self.has_name {
                self.met_list = true;
                break;
            }
            self.note_name(&name);
            self.note_value(&name, map.next_value::<&RawValue>()?.get());
        }
        Ok(())
    }
}
