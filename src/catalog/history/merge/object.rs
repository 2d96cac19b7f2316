//! The objects that a merge decides about, one at a time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::error::{IfPresent, ObjectKind, Result};
use crate::catalog::View;
use crate::catalog::history::{Aspect, Change, Detail, Edit, members};
use crate::catalog::kinds::{Kind, Parent, Path};
use crate::model::{Database, HIVE_MEMBER, Parameters, Partition, Table, Text};

/// Members of a table that Glue works out itself, so that nobody can have changed them.
const DERIVED: [&str; 5] = [
    "IcebergTableMetadata",
    "IsMaterializedView",
    "IsMultiDialectView",
    "IsRegisteredWithLakeFormation",
    "RLSProperties",
];

pub(crate) fn is_derived(member: &str) -> bool {
    DERIVED.contains(&member.split('.').next().unwrap_or_default())
}

/// A database, or a table in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name {
    pub(crate) database: Text,
    pub(crate) table: Option<Text>,
}

impl Name {
    pub(crate) fn database(name: &Text) -> Self {
        Self { database: name.clone(), table: None }
    }

    pub(crate) fn table(database: &Text, name: &Text) -> Self {
        Self { database: database.clone(), table: Some(name.clone()) }
    }

    /// The table's own name is empty for a database.
    pub(crate) fn pair(&self) -> (&str, &str) {
        (&self.database, self.table.as_deref().unwrap_or_default())
    }

    pub(crate) fn full(&self) -> String {
        crate::model::name::full_name(&self.database, self.table.as_deref())
    }

    pub(crate) fn is_in(&self, view: &View) -> Result<bool> {
        Ok(match &self.table {
            None => view.table_count(&self.database).if_present()?.is_some(),
            Some(table) => view.table_fingerprint(&self.database, table).if_present()?.is_some(),
        })
    }

    /// The catalog itself, as the parent of what is outside the databases.
    pub(super) fn catalog() -> Self {
        Self::database(&Text::default())
    }

    pub(crate) fn path(&self) -> Path {
        [Some(self.database.clone()).filter(|name| !name.is_empty()), self.table.clone()]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The small objects of a database or table, such as its functions or indexes.
    pub(crate) fn named_parts(&self, view: &View) -> Result<BTreeSet<Part>> {
        let (parent, mut parts) =
            (if self.table.is_some() { Parent::Table } else { Parent::Database }, BTreeSet::new());
        for kind in Kind::parts_of(parent).filter(|kind| !kind.spec.is_noise) {
            for json in view.objects(kind, &self.path())? {
                parts.insert(Part::Other(kind, (kind.spec.key)(&json?)));
            }
        }
        Ok(parts)
    }

    /// A change of one of its parts, with no details.
    pub(crate) fn change(&self, part: &Part, edit: Edit) -> Change {
        let mut change = Change::new(part.kind(self), edit, &self.database, self.table.as_ref());
        match part {
            Part::Definition => {}
            Part::Other(kind, key) => {
                return Change::of_part(*kind, key, edit, &self.database, self.table.as_ref());
            }
            Part::Partition(values) => change.values.clone_from(values),
        }
        change
    }
}

/// One object of a database or table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Part {
    Definition,
    /// One of the small objects, by its key.
    Other(Kind, Path),
    Partition(Vec<Text>),
}

impl Part {
    pub(crate) fn kind(&self, owner: &Name) -> ObjectKind {
        match self {
            Self::Definition if owner.table.is_none() => ObjectKind::Database,
            Self::Definition => ObjectKind::Table,
            Self::Other(kind, _) => kind.spec.object,
            Self::Partition(_) => ObjectKind::Partition,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Object {
    /// With its tags.
    Database(Box<Database>, Parameters),
    Table(Box<Table>),
    Other(Kind, serde_json::Value),
    Partition(Partition),
}

impl Object {
    pub(crate) fn read(view: &View, owner: &Name, part: &Part) -> Result<Option<Self>> {
        let (database, table) = owner.pair();
        let found = match part {
            Part::Definition if owner.table.is_none() => view
                .database(database)
                .and_then(|found| Ok(Self::Database(found.into(), view.database_tags(database)?))),
            Part::Definition => view.table(database, table).map(|found| Self::Table(found.into())),
            Part::Partition(values) => view.partition(database, table, values).map(Self::Partition),
            Part::Other(kind, key) => {
                view.object(*kind, &[owner.path(), key.clone()].concat()).map(|json| Self::Other(*kind, json))
            }
        };
        found.if_present()
    }

    pub(crate) fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Without the members that say which object it is, or when it was written.
    fn content(&self) -> Self {
        let mut object = self.clone();
        match &mut object {
            Self::Database(database, _) => {
                (database.name, database.create_time, database.catalog_id) = Default::default();
            }
            Self::Table(table) => {
                (table.name, table.database_name, table.catalog_id, table.version_id) = Default::default();
                (table.create_time, table.update_time, table.created_by, table.status) = Default::default();
            }
            Self::Other(kind, json) => *json = kind.without_noise(json.take()),
            Self::Partition(partition) => {
                (partition.database_name, partition.table_name) = Default::default();
                (partition.catalog_id, partition.creation_time) = Default::default();
            }
        }
        object
    }

    pub(crate) fn has_content_of(&self, other: &Self) -> bool {
        self.content() == other.content()
    }

    /// What somebody changed on the way to `new`: all that differs but noise and what Glue derives.
    pub(crate) fn edits_to(&self, new: &Self) -> Vec<Detail> {
        let mut details = match (self, new) {
            (Self::Table(old), Self::Table(new)) => {
                members::of_tables([old, new].map(|side| (**side).clone()))
            }
            (Self::Partition(old), Self::Partition(new)) => {
                members::of_partitions([old.clone(), new.clone()])
            }
            (Self::Other(kind, old), Self::Other(_, new)) => members::of_parts(*kind, [Some(old), Some(new)]),
            _ => {
                let mut details = Vec::new();
                members::compare([&self.to_json(), &new.to_json()], &mut details);
                details
            }
        };
        for detail in &mut details {
            // A diff takes a comment inside a type for spelling, but somebody wrote it.
            let letters =
                |text: &Option<String>| text.as_deref().map(|text| text.replace(' ', "").to_lowercase());
            let has_comment =
                [&detail.from, &detail.to].into_iter().flatten().any(|text| text.contains('\''));
            if detail.member.as_deref() == Some("Type")
                && has_comment
                && letters(&detail.from) != letters(&detail.to)
            {
                detail.is_noise = false;
            }
        }
        details.retain(|detail| {
            // Glue drops Hive's member, so its loss is nobody's choice.
            let is_dropped =
                detail.edit == Edit::Removed && detail.name.split('.').next() == Some(HIVE_MEMBER);
            !(detail.is_noise || (detail.aspect == Aspect::Other && (is_derived(&detail.name) || is_dropped)))
        });
        details
    }

    /// A store gives a database default permissions where none were given, so those are nobody's choice.
    /// This puts `other`'s in their place.
    pub(crate) fn without_filled_default(mut self, other: &Self) -> Self {
        if let (Self::Database(own, _), Self::Database(other, _)) = (&mut self, other)
            && own.has_default_permissions()
        {
            own.create_table_default_permissions.clone_from(&other.create_table_default_permissions);
        }
        self
    }

    /// Glue's JSON for it. A database has its tags as the member `Tags`.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Database(database, tags) => {
                let mut json = serde_json::json!(database);
                json["Tags"] = serde_json::json!(tags);
                json
            }
            Self::Table(table) => serde_json::json!(table),
            Self::Other(_, json) => json.clone(),
            Self::Partition(partition) => serde_json::json!(partition),
        }
    }

    /// The same, less the noise of the small kinds, which storing sets anew.
    pub(super) fn to_mergeable_json(&self) -> serde_json::Value {
        if let Self::Other(..) = self { self.content().to_json() } else { self.to_json() }
    }

    /// An object of the same kind, from what [`Object::to_json`] gives.
    pub(super) fn like(&self, mut json: serde_json::Value) -> serde_json::Result<Self> {
        use serde_json::from_value;
        Ok(match self {
            Self::Database(..) => {
                let tags = json.as_object_mut().and_then(|members| members.remove("Tags"));
                Self::Database(from_value(json)?, tags.map(from_value).transpose()?.unwrap_or_default())
            }
            Self::Table(_) => Self::Table(from_value(json)?),
            Self::Other(kind, _) => Self::Other(*kind, json),
            Self::Partition(_) => Self::Partition(from_value(json)?),
        })
    }
}
