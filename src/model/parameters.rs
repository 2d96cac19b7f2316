//! Glue's string-to-string maps.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::Text;
use super::packed::Packed;

/// A map from text to text, kept in key order.
#[derive(Clone, Default)]
pub struct Parameters(pub(super) Form);

#[derive(Clone)]
pub(super) enum Form {
    Entries(Vec<(Text, Text)>),
    /// As the store gives small maps out. The first change unpacks it.
    Packed(Packed),
}

impl Default for Form {
    fn default() -> Self {
        Self::Entries(Vec::new())
    }
}

impl Parameters {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn from_sorted(entries: Vec<(Text, Text)>) -> Self {
        Self(Form::Entries(entries))
    }

    #[inline]
    fn entry(&self, index: usize) -> (&str, &str) {
        match &self.0 {
            Form::Entries(entries) => (&entries[index].0, &entries[index].1),
            Form::Packed(packed) => packed.entry(index),
        }
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        match &self.0 {
            Form::Entries(entries) => entries.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key)),
            Form::Packed(_) => match self.iter().take_while(|(candidate, _)| *candidate < key).count() {
                index if index < self.len() && self.entry(index).0 == key => Ok(index),
                index => Err(index),
            },
        }
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Vec<(Text, Text)>) -> T) -> T {
        let mut entries = match &mut self.0 {
            Form::Entries(entries) => std::mem::take(entries),
            Form::Packed(_) => self.iter().map(|(key, value)| (key.into(), value.into())).collect(),
        };
        let outcome = change(&mut entries);
        self.0 = Form::Entries(entries);
        outcome
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.position(key).ok().map(|index| self.entry(index).1)
    }

    /// Sets a value, and returns the one it replaces.
    pub fn insert(&mut self, key: impl Into<Text>, value: impl Into<Text>) -> Option<Text> {
        let (key, value) = (key.into(), value.into());
        match self.position(&key) {
            Ok(index) => self.change(|entries| Some(std::mem::replace(&mut entries[index].1, value))),
            Err(index) => {
                self.change(|entries| entries.insert(index, (key, value)));
                None
            }
        }
    }

    /// Removes a key, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Text> {
        self.position(key).ok().map(|index| self.change(|entries| entries.remove(index).1))
    }

    /// The entries in key order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        (0..self.len()).map(|index| self.entry(index))
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Entries(entries) => entries.len(),
            Form::Packed(packed) => packed.len(),
        }
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl PartialEq for Parameters {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other.iter())
    }
}

impl Eq for Parameters {}

/// Of entries with the same key, the last one stays.
impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Parameters {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<(Text, Text)> = entries.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Self::from_sorted(entries)
    }
}

impl<K: Into<Text>, V: Into<Text>, const N: usize> From<[(K, V); N]> for Parameters {
    fn from(entries: [(K, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Parameters {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// An entry whose value is `null` is absent, like any other null member.
impl<'de> Deserialize<'de> for Parameters {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ParametersVisitor;

        impl<'de> Visitor<'de> for ParametersVisitor {
            type Value = Parameters;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object whose values are text")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parameters, A::Error> {
                let mut entries = Vec::new();
                while let Some((key, value)) = map.next_entry::<Text, Option<Text>>()? {
                    entries.extend(value.map(|value| (key, value)));
                }
                Ok(entries.into_iter().collect())
            }
        }

        deserializer.deserialize_map(ParametersVisitor)
    }
}
