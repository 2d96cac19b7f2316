//! Thrift's values, with no schema.

use std::rc::Rc;

use thrift::protocol::TType;

use crate::model::{Parameters, Text};

/// A field that is missing or has another type reads as absent, as it does in Thrift's generated code.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Value {
    #[default]
    Absent,
    Bool(bool),
    Integer(TType, i64),
    Double(f64),
    Text(Text),
    /// Bytes that are not UTF-8, or that are to be written.
    Binary(Vec<u8>),
    Struct(Vec<(i16, Value)>),
    List(TType, Vec<Value>),
    Map([TType; 2], Vec<(Value, Value)>),
    /// A value that is already in its bytes, for the parts that a reply has many times.
    Encoded(TType, Rc<Vec<u8>>),
}

/// A struct of the fields that are not absent.
macro_rules! fields {
    ($($id:literal => $value:expr),* $(,)?) => {
        $crate::exchange::hive::value::Value::Struct(vec![$(($id, $crate::exchange::hive::value::Value::from($value))),*])
    };
}
pub(crate) use fields;

impl Value {
    pub(crate) fn kind(&self) -> TType {
        match self {
            Self::Absent => TType::Void,
            Self::Bool(_) => TType::Bool,
            Self::Double(_) => TType::Double,
            Self::Text(_) | Self::Binary(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Map(..) => TType::Map,
            Self::Integer(kind, _) | Self::Encoded(kind, _) => *kind,
        }
    }

    pub(crate) fn texts(items: impl IntoIterator<Item: Into<Text>>) -> Self {
        Self::List(TType::String, items.into_iter().map(|item| Self::Text(item.into())).collect())
    }

    pub(crate) fn structs(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(TType::Struct, items.into_iter().collect())
    }

    pub(crate) fn field(&self, id: i16) -> &Self {
        let fields = if let Self::Struct(fields) = self { &fields[..] } else { &[] };
        fields.iter().find(|(own, _)| *own == id).map_or(&Self::Absent, |(_, value)| value)
    }

    pub(crate) fn is_present(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    pub(crate) fn text(&self) -> Option<Text> {
        if let Self::Text(text) = self { Some(text.clone()) } else { None }
    }

    /// It is empty if it is absent.
    pub(crate) fn as_str(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Binary(bytes) = self { bytes } else { self.as_str().as_bytes() }
    }

    pub(crate) fn integer(&self) -> Option<i64> {
        if let Self::Integer(_, number) = self { Some(*number) } else { None }
    }

    pub(crate) fn double(&self) -> Option<f64> {
        if let Self::Double(number) = self { Some(*number) } else { None }
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    pub(crate) fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(_, entries) = self { entries } else { &[] }
    }

    pub(crate) fn to_texts(&self) -> Vec<Text> {
        self.items().iter().map(|item| item.text().unwrap_or_default()).collect()
    }

    pub(crate) fn to_parameters(&self) -> Parameters {
        self.entries().iter().filter_map(|(name, value)| name.text().zip(value.text())).collect()
    }
}

macro_rules! from {
    ($($source:ty => |$value:ident| $result:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $result
            }
        }
    )*};
}

from! {
    () => |_nothing| Self::Absent;
    bool => |truth| Self::Bool(truth);
    i16 => |number| Self::Integer(TType::I16, number.into());
    i32 => |number| Self::Integer(TType::I32, number.into());
    i64 => |number| Self::Integer(TType::I64, number);
    f64 => |number| Self::Double(number);
    &str => |text| Self::Text(text.into());
    &Text => |text| Self::Text(text.clone());
    Text => |text| Self::Text(text);
    String => |text| Self::Text(text.into());
    &Parameters => |all| Self::Map([TType::String; 2], all.iter().map(|(name, value)| (name.into(), value.into())).collect());
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}
