//! What all of Glue's shapes have in common: setters, lenient JSON, and room for unknown members.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

/// Members of an object that this release has no field for. They are stored and given back.
#[derive(Clone, Default, PartialEq)]
#[expect(clippy::box_collection, reason = "nearly always empty, and then one word wide")]
pub struct Extra(Option<Box<BTreeMap<String, Value>>>);

/// The member of a database, a table or statistics that holds what the Hive Metastore's protocol has and Glue's has not.
pub(crate) const HIVE_MEMBER: &str = "HiveMetastore";

impl Extra {
    pub(crate) fn hide_hive_member(&mut self) {
        if !self.is_empty() {
            self.insert(HIVE_MEMBER, Value::Null);
        }
    }

    /// Glue's clients are not shown Hive's member, so an update by one keeps that of the `old` object. Returns whether there was one.
    pub(crate) fn keep_hive_member(&mut self, old: &Self) -> bool {
        let member = old.get(HIVE_MEMBER).filter(|_| self.get(HIVE_MEMBER).is_none());
        member.inspect(|member| self.insert(HIVE_MEMBER, (*member).clone())).is_some()
    }

    /// The member called `name`, in the spelling that it came with.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.as_ref()?.get(name)
    }

    /// Sets a member. `null` removes it.
    pub fn insert(&mut self, name: impl Into<String>, mut value: Value) {
        let members = self.0.get_or_insert_default();
        if value.is_null() {
            members.remove(&name.into());
        } else {
            value.sort_all_objects();
            members.insert(name.into(), value);
        }
        self.0.take_if(|members| members.is_empty());
    }

    /// The members in name order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().flat_map(|members| members.iter()).map(|(name, value)| (name.as_str(), value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl fmt::Debug for Extra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Whether `found` is the member name `name` in any of PascalCase, camelCase and snake_case.
pub(crate) fn is_member(found: &str, name: &str) -> bool {
    let letters = found.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase());
    found == name || letters.eq(name.bytes().map(|byte| byte.to_ascii_lowercase()))
}

/// A JSON object with named members.
pub(crate) trait Shape: Default {
    const NAME: &'static str;

    /// Reads the value that follows `member` in `map`.
    fn read_member<'de, A: MapAccess<'de>>(&mut self, member: Member, map: &mut A) -> Result<(), A::Error>;
    fn write_members<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
    fn names() -> impl Iterator<Item = &'static str> + Clone;
}

pub(crate) enum Member {
    Known(&'static str),
    Unknown(String),
}

struct MemberOf<T>(PhantomData<T>);

impl<'de, T: Shape> DeserializeSeed<'de> for MemberOf<T> {
    type Value = Member;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Member, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<T: Shape> Visitor<'_> for MemberOf<T> {
    type Value = Member;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member name")
    }

    fn visit_str<E>(self, found: &str) -> Result<Member, E> {
        let known =
            T::names().find(|name| found == *name).or_else(|| T::names().find(|name| is_member(found, name)));
        Ok(known.map_or_else(|| Member::Unknown(found.to_owned()), Member::Known))
    }
}

pub(crate) fn next_member<'de, T: Shape, A: MapAccess<'de>>(map: &mut A) -> Result<Option<Member>, A::Error> {
    map.next_key_seed(MemberOf::<T>(PhantomData))
}

/// Reads an integer, also as pandas and spreadsheets write one: `3.0` or `"3"`.
pub(crate) fn next_integer<'de, T: TryFrom<i64>, A: MapAccess<'de>>(
    map: &mut A,
) -> Result<Option<T>, A::Error> {
    let Some(value) = map.next_value::<Option<Value>>()? else { return Ok(None) };
    let exact = |number: f64| (number.fract() == 0.0 && number.abs() < 9e15).then_some(number as i64);
    let number =
        value.as_i64().or_else(|| exact(value.as_f64()?)).or_else(|| value.as_str()?.trim().parse().ok());
    let fault = || {
        serde::de::Error::custom(format_args!(
            "expected a whole number of {} bits, found {value}",
            8 * size_of::<T>()
        ))
    };
    number.and_then(|number| number.try_into().ok()).map(Some).ok_or_else(fault)
}

struct ShapeVisitor<T>(PhantomData<T>);

impl<'de, T: Shape> Visitor<'de> for ShapeVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} object", T::NAME)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let mut shape = T::default();
        while let Some(member) = next_member::<T, A>(&mut map)? {
            shape.read_member(member, &mut map)?;
        }
        Ok(shape)
    }
}

pub(crate) fn deserialize<'de, T: Shape, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_map(ShapeVisitor(PhantomData))
}

pub(crate) fn serialize<S: Serializer>(shape: &impl Shape, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    shape.write_members(&mut map)?;
    map.end()
}

pub(crate) fn write_present<M: SerializeMap>(
    map: &mut M,
    name: &'static str,
    value: Option<&impl Serialize>,
) -> Result<(), M::Error> {
    value.map_or(Ok(()), |value| map.serialize_entry(name, value))
}

/// The parts of a member's code that depend on whether it is required, optional, an integer or a list.
macro_rules! member {
    (type req $ty:ty) => { $ty };
    (type opt $ty:ty) => { Option<$ty> };
    (type req_int $ty:ty) => { $ty };
    (type opt_int $ty:ty) => { Option<$ty> };
    (type list $ty:ty) => { Option<Vec<$ty>> };
    (present req $value:expr) => { Some(&$value) };
    (present req_int $value:expr) => { Some(&$value) };
    (present $kind:ident $value:expr) => { $value.as_ref() };
    (read req $map:ident) => { $map.next_value::<Option<_>>()?.unwrap_or_default() };
    (read req_int $map:ident) => { $crate::model::shape::next_integer($map)?.unwrap_or_default() };
    (read opt_int $map:ident) => { $crate::model::shape::next_integer($map)? };
    (read $kind:ident $map:ident) => { $map.next_value()? };
    (setter list $field:ident $ty:ty, $json:literal) => {
        #[doc = concat!("Sets `", $json, "`.")]
        #[must_use]
        pub fn $field(mut self, items: impl IntoIterator<Item: Into<$ty>>) -> Self {
            self.$field = Some(items.into_iter().map(Into::into).collect());
            self
        }
    };
    (setter $kind:ident $field:ident $ty:ty, $json:literal) => {
        #[doc = concat!("Sets `", $json, "`.")]
        #[must_use]
        pub fn $field(mut self, value: impl Into<$ty>) -> Self {
            self.$field = Into::<$ty>::into(value).into();
            self
        }
    };
}

/// Implements serde for a [`Shape`].
macro_rules! shape_serde {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::model::shape::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::model::shape::deserialize(deserializer)
            }
        }
    };
}

/// Declares Glue shapes: public fields, a setter for each, and Glue's JSON.
macro_rules! shapes {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ident $ty:ty = $json:literal,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $(
                #[doc = concat!("`", $json, "`.")]
                $(#[$field_doc])*
                pub $field: $crate::model::shape::member!(type $kind $ty),
            )*
            /// Members that this release has no field for.
            pub extra: $crate::model::Extra,
        }

        impl $name {
            $($crate::model::shape::member!(setter $kind $field $ty, $json);)*
        }

        impl $crate::model::shape::Shape for $name {
            const NAME: &'static str = stringify!($name);

            fn read_member<'de, A: serde::de::MapAccess<'de>>(
                &mut self,
                member: $crate::model::shape::Member,
                map: &mut A,
            ) -> Result<(), A::Error> {
                use $crate::model::shape::{Member, member};
                match member {
                    $(Member::Known($json) => self.$field = member!(read $kind map),)*
                    Member::Known(name) => self.extra.insert(name, map.next_value()?),
                    Member::Unknown(name) => self.extra.insert(name, map.next_value()?),
                }
                Ok(())
            }

            fn write_members<M: serde::ser::SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
                use $crate::model::shape::{is_member, member, write_present};
                $(write_present(map, $json, member!(present $kind self.$field))?;)*
                // A field's name among the extras would be read back as the field.
                let unknown = |(found, _): &(&str, _)| !Self::names().any(|name| is_member(found, name));
                self.extra.iter().filter(unknown).try_for_each(|(name, value)| map.serialize_entry(name, value))
            }

            fn names() -> impl Iterator<Item = &'static str> + Clone {
                [$($json),*].into_iter()
            }
        }

        $crate::model::shape::shape_serde!($name);
    )*};
}

pub(crate) use {member, shape_serde, shapes};
