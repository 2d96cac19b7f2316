//! The description of a kind of object.
//!
//! Whatever works on all objects goes by these descriptions: the log, diffs, merges, restores, fingerprints,
//! dumps, imports, snapshots, checks, salvage, tags and access control. A new kind is a [`Spec`] in a file of its
//! own, and a line in the list in the parent module. `table_optimizer.rs` is the shortest example.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::ALL;
use crate::base::error::{Error, ObjectKind, Quoted, Result};
use crate::catalog::history::Edit;
use crate::catalog::{Action, Collection, Outcome, Transaction, View};
use crate::model::{Text, Timestamp};

type WriteHook = fn(&mut Transaction, &str, Value) -> Result<()>;
type DeleteHook = fn(&mut Transaction, &[Text]) -> Result<()>;

/// The names that lead to an object, or some of them.
pub(crate) type Path = Vec<Text>;

/// What an object is in. It is renamed, deleted and restored with that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parent {
    /// The catalog itself.
    Catalog,
    /// A database.
    Database,
    /// A table.
    Table,
}

impl Parent {
    /// How many names of a path are the parent's.
    pub(crate) fn depth(self) -> usize {
        self as usize
    }
}

/// What becomes of an object in history, restores and snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Category {
    /// It has history, and goes back in a restore.
    Definition,
    /// It has history, but restores and merges leave it as it is, so that going back gives no one access.
    Permission,
    /// It has no history, and leaves the store only on request.
    Secret,
    /// It has no history, and is in no dump or snapshot.
    State,
}

impl Category {
    /// The numbers of the collections of the last two.
    pub(in crate::catalog) const PLAIN: [u8; 2] = [32, 33];

    pub(crate) fn collection(self) -> Collection {
        match self {
            Self::Definition => Collection::Versioned(32, Action::ResourceChanged),
            Self::Permission => Collection::Versioned(33, Action::ResourceChanged),
            Self::Secret => Collection::Plain(Self::PLAIN[0]),
            Self::State => Collection::Plain(Self::PLAIN[1]),
        }
    }
}

/// Which ARNs IAM must allow for an object outside the databases. Its own ends in `kind/name`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arn {
    /// It has none of its own.
    None,
    Own,
    /// Its own, and the catalog's.
    InCatalog,
    /// Its own, and that of the object of this kind with which its name starts.
    In(&'static str),
}

pub(crate) type Objects = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// How to reach the objects of a kind that has rows of its own. `list` takes a parent's path, and the others an object's.
pub(crate) struct Operations {
    pub(crate) get: fn(&View, &[Text]) -> Result<Value>,
    pub(crate) list: fn(&View, &[Text]) -> Result<Objects>,
    pub(crate) put: fn(&mut Transaction, &[Text], Value) -> Result<Outcome>,
    pub(crate) delete: fn(&mut Transaction, &[Text]) -> Result<()>,
}

pub(crate) enum Storage {
    /// A JSON record under its kind and name. New kinds take this.
    Record,
    /// Rows in a key space of its own, whose changes the log shows as this action.
    Space(u8, Action, Operations),
    /// There may be millions, so diffs, dumps and the like have faster code for them.
    Tuned(Operations),
}

/// What the rules of a kind may look at when an object is about to be stored.
pub(crate) struct Draft<'a> {
    pub(crate) view: &'a View,
    pub(crate) now: Timestamp,
    /// The record that it replaces.
    pub(crate) old: Option<&'a Value>,
}

/// An object is JSON here, with its own names among its members.
pub(crate) struct Spec {
    /// As in ARNs and in the log. It is part of the file format.
    pub(crate) name: &'static str,
    /// The members that hold one object and a list of them, in dumps.
    pub(crate) members: [&'static str; 2],
    pub(crate) object: ObjectKind,
    pub(crate) parent: Parent,
    pub(crate) category: Category,
    pub(crate) storage: Storage,
    pub(crate) arn: Arn,
    pub(crate) has_tags: bool,
    /// The IAM action that shows one.
    pub(crate) read_action: &'static str,
    /// Those that create, change and delete one, unless they are [named after](Kind::write_action) `read_action`.
    pub(crate) write_actions: Option<[&'static str; 3]>,
    /// The members for when it was created and last changed. They are noise.
    pub(crate) times: &'static [&'static str],
    /// The other members that nobody chooses. Fingerprints and merges pass over noise, and diffs hide it.
    pub(crate) noise: &'static [&'static str],
    /// Whether all of it is measured rather than chosen, so that diffs hide it and merges leave it.
    pub(crate) is_noise: bool,
    /// The maps and the lists of name and value, at any depth, whose values may be secrets.
    pub(crate) secrets: &'static [&'static str],
    /// The members that stay as they were first stored.
    pub(crate) fixed: &'static [&'static str],
    /// Its path after its parent's.
    pub(crate) key: fn(&Value) -> Path,
    /// The object outside the databases that it cannot be without, given its own key.
    pub(crate) owner: fn(&[Text]) -> Option<(Kind, Path)>,
    /// Gives an object the secrets that are stored apart from it.
    pub(crate) with_secrets: fn(&View, Value) -> Result<Value>,

    // The rest is about a `Storage::Record`.
    /// The name of the record, given its key.
    pub(crate) record_name: fn(&[Text]) -> String,
    /// The object that a record of this name stands for, if any.
    pub(crate) read: fn(&View, &str, Value) -> Result<Option<Value>>,
    /// Checks an object and fills in its defaults.
    pub(crate) prepare: fn(&Draft<'_>, &mut Value) -> Result<()>,
    /// For a kind that takes more than one record, or whose record is not the object itself.
    pub(crate) write: Option<WriteHook>,
    /// For a kind that takes more with it than its record and its tags.
    pub(crate) delete: Option<DeleteHook>,

    /// One object in several states, for the test that every kind goes through. It is in `db` or `db.t`, and may name the example of an earlier kind.
    #[cfg_attr(not(test), expect(dead_code))]
    pub(crate) example: fn(u32) -> Value,
}

/// The texts at these members.
pub(crate) fn path_at(json: &Value, members: &[&str]) -> Path {
    members.iter().map(|member| json[member].as_str().unwrap_or_default().into()).collect()
}

impl Spec {
    pub(crate) const DEFAULT: Self = Self {
        name: "",
        members: [""; 2],
        object: ObjectKind::Setting,
        parent: Parent::Catalog,
        category: Category::Definition,
        storage: Storage::Record,
        arn: Arn::None,
        has_tags: false,
        read_action: "",
        write_actions: None,
        times: &[],
        noise: &[],
        is_noise: false,
        secrets: &[],
        fixed: &[],
        key: |json| path_at(json, &["Name"]),
        owner: |_| None,
        with_secrets: |_, json| Ok(json),
        record_name: |key| key.join("/"),
        read: |_, _, json| Ok(Some(json)),
        prepare: |_, _| Ok(()),
        write: None,
        delete: None,
        example: |_| Value::Null,
    };

    /// For records that only one module reads, such as the state of runs. They are not in the list of kinds.
    pub(crate) const fn private(name: &'static str, category: Category, object: ObjectKind) -> Self {
        Self { name, category, object, ..Self::DEFAULT }
    }
}

/// A kind of object, which is read and written as a `T`. The constants of [this module](super) are all of them.
pub struct Kind<T = Value> {
    pub(crate) spec: &'static Spec,
    /// Takes JSON through the kind's own type, which checks it and spells its members as Glue does.
    pub(crate) normalize: fn(Value) -> Result<Value>,
    of: PhantomData<fn() -> T>,
}

pub(crate) fn from_json<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_json::from_value(json).map_err(|fault| Error::invalid(format!("{:.300}", fault.to_string())))
}

pub(crate) fn to_json(object: impl Serialize) -> Result<Value> {
    serde_json::to_value(object).map_err(|fault| Error::invalid(fault.to_string()))
}

impl<T: Serialize + DeserializeOwned> Kind<T> {
    pub(crate) const fn new(spec: &'static Spec) -> Self {
        Self { spec, normalize: |json| to_json(from_json::<T>(json)?), of: PhantomData }
    }
}

impl<T> Kind<T> {
    /// Its name in ARNs and in the log, such as `connection`.
    pub fn name(self) -> &'static str {
        self.spec.name
    }

    /// What its objects are in.
    pub fn parent(self) -> Parent {
        self.spec.parent
    }

    /// The same kind, read and written as JSON.
    pub const fn json(self) -> Kind {
        self.typed()
    }

    pub(crate) const fn typed<U>(self) -> Kind<U> {
        Kind { spec: self.spec, normalize: self.normalize, of: PhantomData }
    }

    /// The IAM action that makes an edit, such as `glue:UpdateJob` for a kind that `glue:GetJob` shows.
    pub(crate) fn write_action(self, edit: Edit) -> String {
        let nth = [Edit::Added, Edit::Changed].iter().position(|own| *own == edit).unwrap_or(2);
        match self.spec.write_actions {
            Some(actions) => actions[nth].to_owned(),
            None => self
                .spec
                .read_action
                .replacen("Get", ["Create", "Update", "Delete"][nth], 1)
                .trim_end_matches('s')
                .to_owned(),
        }
    }

    pub(crate) fn is_record(self) -> bool {
        matches!(self.spec.storage, Storage::Record)
    }

    pub(crate) fn is_noise(self, member: &str) -> bool {
        self.spec.times.contains(&member) || self.spec.noise.contains(&member)
    }

    pub(crate) fn without_noise(self, mut json: Value) -> Value {
        json.as_object_mut().into_iter().for_each(|members| members.retain(|name, _| !self.is_noise(name)));
        json
    }

    /// Such as `security configuration "strict"`.
    pub(crate) fn called(self, name: &str) -> String {
        let words = self
            .name()
            .chars()
            .flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase()));
        match name.replace('\n', ".").trim_matches('.') {
            "" => words.collect(),
            name => format!("{} {}", words.collect::<String>(), Quoted(name)),
        }
    }

    /// What diffs and the log call one, such as `connection/orders`.
    pub(crate) fn label(self, key: &[Text]) -> Text {
        let name = key.join("/");
        match self.is_record() {
            true => format!("{}/{}", self.name(), name.trim_matches('/')).trim_end_matches('/').into(),
            false => name.into(),
        }
    }

    /// Refuses a change to a fixed member.
    pub(crate) fn check_fixed(self, json: &Value, old: &Value) -> Result<()> {
        match self.spec.fixed.iter().find(|member| json[**member] != old[**member]) {
            Some(member) => Err(Error::invalid(format!(
                "the {} already exists with another {member}, which cannot change; delete it first",
                self.called(&(self.spec.key)(old).join("/"))
            ))),
            None => Ok(()),
        }
    }

    fn rank(self) -> Option<usize> {
        Kind::all().position(|kind| kind == self)
    }
}

impl Kind {
    /// Every kind, each after those that it may name.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ALL.iter().copied()
    }

    /// The kind with this [name](Kind::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    /// All but databases, tables and partitions.
    pub(crate) fn small() -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(|kind| !matches!(kind.spec.storage, Storage::Tuned(_)))
    }

    pub(crate) fn small_in(parent: Parent) -> impl Iterator<Item = Self> + Clone {
        Self::small().filter(move |kind| kind.parent() == parent)
    }

    /// Those that diffs and merges take one by one. A database's tags count as members of it.
    pub(crate) fn parts_of(parent: Parent) -> impl Iterator<Item = Self> + Clone {
        Self::small_in(parent).filter(|kind| *kind != super::DATABASE_TAGS)
    }

    /// The kind and the name in a [label](Kind::label).
    pub(crate) fn of_label(label: &str) -> Option<(Self, &str)> {
        let (kind, name) = label.split_once('/').unwrap_or((label, ""));
        Some((Self::named(kind)?, name))
    }
}

impl<T> Clone for Kind<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Kind<T> {}

impl<T, U> PartialEq<Kind<U>> for Kind<T> {
    fn eq(&self, other: &Kind<U>) -> bool {
        self.name() == other.name()
    }
}

impl<T> Eq for Kind<T> {}

/// In the order of [`Kind::all`].
impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> fmt::Debug for Kind<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kind").field(&self.name()).finish()
    }
}

/// As its name.
impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Text::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| {
            serde::de::Error::custom(format_args!(
                "this release knows no {}; upgrade gluestore",
                Quoted(&name)
            ))
        })
    }
}
