//! The objects of the small kinds: from JSON, and into the catalog.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::report::ImportReport;
use crate::base::error::IfPresent;
use crate::base::error::{Error, Quoted, Result};
use crate::catalog::kinds::RESOURCE_TAGS;
use crate::catalog::kinds::jobs::overlaid;
use crate::catalog::kinds::{COLUMN_STATISTICS, DATABASE_TAGS, Kind, PARTITION_INDEX, Path, from_json};
use crate::catalog::{Category, Resource, Transaction, View};
use crate::model::Text;
use crate::model::name::folded;
use crate::model::secret::HIDDEN;
use crate::model::shape::is_member;

pub(super) const PARTITION_VALUES: &str = "PartitionValues";

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Other {
    /// With its parent's path.
    Object(Kind, Path, Value),
    /// A snapshot's record of something outside the databases.
    Resource(Category, Box<Resource>),
}

/// Takes a member out of an object.
pub(super) fn take<T: DeserializeOwned>(object: &mut Map<String, Value>, name: &str) -> Result<Option<T>> {
    let found = object.keys().find(|found| is_member(found, name)).cloned();
    from_json(found.and_then(|name| object.remove(&name)).unwrap_or_default())
}

impl Other {
    /// Reads an object whose parent's names have been taken out.
    ///
    /// `values` say whose statistics are, unless those have their own: a partition's, or with none the table's.
    pub(super) fn read(
        kind: Kind,
        parent: Path,
        mut object: Map<String, Value>,
        values: Option<&[Text]>,
    ) -> Result<Self> {
        if kind == PARTITION_INDEX {
            // A descriptor gives each key as an object, and a request as its name.
            let name = |key: Value| match key {
                Value::Object(mut key) => Ok(take(&mut key, "Name")?.unwrap_or_default()),
                name => from_json::<Text>(name),
            };
            let keys: Vec<Value> = take(&mut object, "Keys")?.unwrap_or_default();
            let keys = keys.into_iter().map(name).collect::<Result<Vec<Text>>>()?;
            object = Map::from_iter([
                ("IndexName".to_owned(), json!(take::<Text>(&mut object, "IndexName")?)),
                ("Keys".to_owned(), json!(keys)),
            ]);
        } else if kind == COLUMN_STATISTICS {
            let values = take(&mut object, PARTITION_VALUES)?.or_else(|| values.map(<[Text]>::to_vec));
            object.insert(PARTITION_VALUES.to_owned(), json!(values));
        }
        Ok(Self::Object(kind, parent, (kind.normalize)(object.into())?))
    }

    /// It is the same for two of which one replaces the other, and sorts as they must be stored.
    pub(super) fn identity(&self) -> String {
        match self {
            Self::Object(kind, parent, json) => {
                let (rank, mut key) =
                    (Kind::all().position(|own| own == *kind).unwrap_or_default(), (kind.spec.key)(json));
                key.last_mut()
                    .filter(|_| !kind.is_record())
                    .into_iter()
                    .for_each(|name| *name = folded(name).as_ref().into());
                format!("{rank:03} {parent:?} {key:?}")
            }
            Self::Resource(category, found) => format!("{:?}", (category, &found.0, &found.1)),
        }
    }

    /// Returns a note, if there is one. With `replaces`, stored tags and permissions give way to those of the input.
    pub(super) fn store(
        self,
        tx: &mut Transaction,
        replaces: bool,
        report: &mut ImportReport,
    ) -> Result<Option<String>> {
        let (kind, parent, mut json) = match self {
            Self::Object(kind, parent, json) => (kind, parent, json),
            Self::Resource(category, mut found) => {
                let kind = Kind::named(&found.0).filter(|_| !replaces);
                let stored = kind.map(|kind| kind.find(tx, &found.1)).transpose()?.flatten();
                match kind.zip(stored) {
                    Some((kind, old)) if category == Category::Permission && old != found.2 => {
                        return Ok(Some(permissions_differ(kind, &found.1)));
                    }
                    Some((kind, old)) if kind == RESOURCE_TAGS => found.2 = overlaid(&old, &found.2),
                    _ => {}
                }
                report.resources.count(tx.merge_resource(category, &found)?);
                return Ok(None);
            }
        };
        check(tx, kind, &parent, &json)?;
        let key = (kind.spec.key)(&json);
        let path = [&parent[..], &key].concat();
        let is_tags = kind == DATABASE_TAGS || kind == RESOURCE_TAGS;
        if !replaces
            && (is_tags || kind.spec.category == Category::Permission)
            && let Some(old) = tx.object(kind, &path).if_present()?
        {
            if is_tags {
                json["Tags"] = overlaid(&old["Tags"], &json["Tags"]);
            } else if kind.without_noise((kind.normalize)(old)?) != kind.without_noise(json.clone()) {
                return Ok(Some(permissions_differ(kind, &key.join("/"))));
            }
        }
        report.of_kind(kind).count(tx.put_object(kind, &parent, json)?);
        Ok(None)
    }
}

/// A note for each object that lacks a secret, as it does after the import of a dump made without them.
pub(super) fn notes_on_hidden_secrets(view: &View) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for found in view.resources(Category::Definition) {
        let (kind, name, json) = found?;
        if let Some(kind) = Kind::named(&kind).filter(|_| json.to_string().contains(HIDDEN))
            && (kind.spec.with_secrets)(view, json)?.to_string().contains(HIDDEN)
        {
            let object = kind.called(&name);
            notes.push(format!(
                "the {object} has {HIDDEN} in place of a secret; set it, or dump with --secrets"
            ));
        }
    }
    Ok(notes)
}

/// An old dump must not give back access that has been revoked since.
fn permissions_differ(kind: Kind, name: &str) -> String {
    format!("not kept: the store has other permissions in the {}; --prune replaces them", kind.called(name))
}

/// The checks that need more than the catalog knows.
fn check(view: &View, kind: Kind, parent: &[Text], json: &Value) -> Result<()> {
    #[cfg(feature = "registry")]
    if kind == crate::catalog::kinds::SCHEMA_VERSION {
        view.check_definition(&from_json(json.clone())?)?;
    }
    // AWS answers alike for a table and for a partition.
    if let [database, table] = parent
        && kind == COLUMN_STATISTICS
        && json[PARTITION_VALUES].is_null()
        && !view.table(database, table)?.keys().is_empty()
    {
        return Err(Error::invalid(format!(
            "these statistics do not say whether they are of the table {} or of one of its partitions; \
             import them with --partition VALUE for each key, or with --table-statistics, \
             or add \"PartitionValues\" to the file, with an empty list for the table",
            Quoted(&format!("{database}.{table}"))
        )));
    }
    Ok(())
}
