//! Avro schemas as Hive columns. The Schema Registry has a full parser, which the lean library leaves out.

use std::io::BufReader;

use foldhash::HashMap;
use json_comments::StripComments;
use serde_json::Value;

use super::{EmbeddedSchema, unreadable};
use crate::base::error::{Quoted, Result};
use crate::model::hive_type::MAX_DEPTH;
use crate::model::{Column, HiveType, Text};

pub(super) const LITERAL: &str = "avro.schema.literal";

/// References let a short schema stand for a vast one. It may grow by this many bytes.
const MAX_EXPANSION: usize = 4 << 20;

struct Reader {
    /// The named types by full name, each with about the length of its text.
    defined: HashMap<String, (HiveType, usize)>,
    /// About the length of the types that have been made.
    size: usize,
    max_size: usize,
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn primitive(name: &str) -> Option<HiveType> {
    match name {
        "null" => Some(HiveType::Void),
        "bytes" => Some(HiveType::Binary),
        "boolean" | "int" | "long" | "float" | "double" | "string" => HiveType::simple(name, &[]),
        _ => None,
    }
}

/// As the specification says, a logical type that is unknown or malformed is ignored.
fn logical(schema: &Value, plain: &HiveType) -> Option<HiveType> {
    let number = |name: &str| u32::try_from(schema[name].as_u64()?).ok();
    match (schema["logicalType"].as_str()?, plain) {
        ("decimal", HiveType::Binary) => {
            Some(HiveType::Decimal { precision: number("precision")?, scale: number("scale").unwrap_or(0) })
        }
        ("date", HiveType::Int) => Some(HiveType::Date),
        ("char", HiveType::String) => number("maxLength").map(HiveType::Char),
        ("varchar", HiveType::String) => number("maxLength").map(HiveType::Varchar),
        (name, HiveType::BigInt) if name.contains("timestamp-") => Some(HiveType::Timestamp),
        _ => None,
    }
}

fn depth_of(of: &HiveType) -> usize {
    1 + match of {
        HiveType::Array(element) => depth_of(element),
        HiveType::Map(pair) => depth_of(&pair[1]),
        HiveType::Struct(fields) => fields.iter().map(|(_, of)| depth_of(of)).max().unwrap_or(0),
        HiveType::Union(members) => members.iter().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

impl Reader {
    fn referred(&mut self, name: &str, namespace: &str) -> Result<HiveType, String> {
        let found = self.defined.get(&full_name(name, namespace)).or_else(|| self.defined.get(name));
        let (of, size) = found.ok_or_else(|| format!("the type {} is not defined", Quoted(name)))?;
        self.size += size;
        if self.size > self.max_size || depth_of(of) > MAX_DEPTH {
            return Err("its named types expand to too large or too deep a schema".to_owned());
        }
        Ok(of.clone())
    }

    fn named(&mut self, schema: &Value, kind: &str, namespace: &str) -> Result<HiveType, String> {
        let name = schema["name"].as_str().ok_or_else(|| format!("a type {kind} has no name"))?;
        let (name, start) = (full_name(name, schema["namespace"].as_str().unwrap_or(namespace)), self.size);
        let of = match kind {
            "enum" => HiveType::String,
            "fixed" => logical(schema, &HiveType::Binary).unwrap_or(HiveType::Binary),
            _ => {
                // Hive has no type that contains itself, so inside itself a record is a string.
                self.defined.insert(name.clone(), (HiveType::String, 0));
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let fields = schema["fields"].as_array().ok_or("a record has no fields")?;
                let fields = fields.iter().map(|field| {
                    let name = field["name"].as_str().ok_or("a field has no name")?;
                    self.size += name.len();
                    Ok((name.to_owned(), self.hive_type(&field["type"], namespace)?))
                });
                HiveType::Struct(fields.collect::<Result<_, String>>()?)
            }
        };
        self.defined.insert(name, (of.clone(), self.size - start));
        Ok(of)
    }

    /// The JSON parser has bounded the depth.
    fn hive_type(&mut self, schema: &Value, namespace: &str) -> Result<HiveType, String> {
        self.size += 8;
        if let Some(branches) = schema.as_array() {
            let members = branches.iter().map(|branch| self.hive_type(branch, namespace));
            let mut members = members.collect::<Result<Vec<_>, _>>()?;
            members.retain(|member| *member != HiveType::Void);
            return Ok(if members.len() > 1 {
                HiveType::Union(members)
            } else {
                members.pop().unwrap_or(HiveType::Void)
            });
        }
        match schema.as_str().or(schema["type"].as_str()).ok_or("a field or a nested type has no type")? {
            "array" if schema.is_object() => {
                Ok(HiveType::Array(self.hive_type(&schema["items"], namespace)?.into()))
            }
            "map" if schema.is_object() => {
                Ok(HiveType::Map([HiveType::String, self.hive_type(&schema["values"], namespace)?].into()))
            }
            kind @ ("record" | "error" | "enum" | "fixed") if schema.is_object() => {
                self.named(schema, kind, namespace)
            }
            name => match primitive(name) {
                Some(plain) => Ok(logical(schema, &plain).unwrap_or(plain)),
                None => self.referred(name, namespace),
            },
        }
    }
}

fn schema_of(text: &str) -> Result<EmbeddedSchema, String> {
    // Avro's Java parser allows comments, so schemas have them.
    let root: Value = serde_json::from_reader(BufReader::new(StripComments::new(text.as_bytes())))
        .map_err(|fault| fault.to_string())?;
    let mut reader =
        Reader { defined: HashMap::default(), size: 0, max_size: text.len() * 2 + MAX_EXPANSION };
    let HiveType::Struct(types) = reader.hive_type(&root, "")? else {
        return Err("it is not a record".to_owned());
    };
    // The record may be in a union with null.
    let mut candidates = [&root].into_iter().chain(root.as_array().into_iter().flatten());
    let fields = candidates.find_map(|schema| schema["fields"].as_array()).ok_or("it is not a record")?;
    let column = |((name, of), field): ((String, HiveType), &Value)| Column {
        comment: field["doc"].as_str().map(Text::from),
        ..Column::new(name, of.to_string())
    };
    Ok(EmbeddedSchema {
        parameter: LITERAL,
        columns: types.into_iter().zip(fields).map(column).collect(),
        required: (0..fields.len()).filter(|at| fields[*at].get("default").is_none()).collect(),
    })
}

pub(crate) fn read(text: &str) -> Result<EmbeddedSchema> {
    schema_of(text).map_err(|why| unreadable(LITERAL, &why))
}
