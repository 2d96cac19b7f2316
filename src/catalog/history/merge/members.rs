//! Merging an object that both sides changed, member by member, as JSON.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::Side;
use super::object::is_derived;
use crate::catalog::history::members::is_noise;
use crate::model::HiveType;
use crate::model::name::folded;
use crate::model::secret::{HIDDEN, hidden_if_secret, is_secret};

/// A value in the base, on our side and on theirs.
type Three<'v> = [Option<&'v Value>; 3];

pub(super) const POINTER: &str = "metadata_location";
const PREVIOUS_POINTER: &str = "previous_metadata_location";
/// Spark cuts one text into numbered parameters that start with this.
const SPARK_SCHEMA: &str = "spark.sql.sources.schema";

/// A member, and its value in the base, on our side and on theirs.
pub(super) type Clash = (String, [Option<String>; 3]);

struct Members<'v> {
    path: Vec<&'v str>,
    /// The index of the object that wins conflicts.
    winner: Option<usize>,
    published: Side,
    clashes: Vec<Clash>,
}

/// The merged object, and the conflicts that `winner` has not resolved.
///
/// Text files have their columns by position, so where both sides add some, those of `published` come first.
pub(super) fn merge(objects: &[Value; 3], winner: Option<usize>, published: Side) -> (Value, Vec<Clash>) {
    let mut members = Members { path: Vec::new(), winner, published, clashes: Vec::new() };
    // An Iceberg table's columns and properties are those of its metadata file, so they go with the pointer that wins.
    let mut unsettled = Members { path: vec!["Parameters"], winner: None, published, clashes: Vec::new() };
    unsettled.pointer(objects.each_ref().map(|object| object.get("Parameters")));
    if !unsettled.clashes.is_empty() {
        return winner.map_or((Value::Null, unsettled.clashes), |index| (objects[index].clone(), Vec::new()));
    }
    (members.value(objects.each_ref().map(Some)).unwrap_or_default(), members.clashes)
}

/// The index of the result, if at most one side made a change.
fn sole_change<T>(values: &[T; 3], is_same: impl Fn(&T, &T) -> bool) -> Option<usize> {
    let [base, ours, theirs] = values;
    if is_same(ours, theirs) || is_same(base, ours) { Some(2) } else { is_same(base, theirs).then_some(1) }
}

/// The column's name and what follows it, if the path leads into a list of columns.
fn in_columns<'p>(path: &'p [&str]) -> Option<(&'static str, &'p [&'p str])> {
    match path {
        ["StorageDescriptor", "Columns", rest @ ..] => Some(("column", rest)),
        ["PartitionKeys", rest @ ..] => Some(("partition key", rest)),
        _ => None,
    }
}

fn words(path: &[&str]) -> String {
    match (in_columns(path), path) {
        (Some((kind, [])), _) => format!("{kind}s"),
        (Some((kind, [name])), _) => format!("{kind} {name}"),
        (Some((kind, [name, member @ ..])), _) => format!("{kind} {name} ({})", member.join(".")),
        (_, ["Parameters", name]) => format!("parameter {name}"),
        (_, ["Tags", name]) => format!("tag {name}"),
        (_, ["StorageDescriptor", "Location"]) => "location".to_owned(),
        _ => path.join("."),
    }
}

fn text_in<'v>(object: &'v Value, member: &str) -> &'v str {
    object.get(member).and_then(Value::as_str).unwrap_or_default()
}

fn has_secret(value: &Value) -> bool {
    let is_setting = |(name, value): (&String, &Value)| {
        value.as_str().map_or_else(|| has_secret(value), |text| is_secret(name, text))
    };
    value.as_array().into_iter().flatten().any(has_secret)
        || value.as_object().into_iter().flatten().any(is_setting)
}

fn shown(path: &[&str], value: &Value) -> String {
    let text = match (in_columns(path), value) {
        (Some((_, [])), Value::Array(columns)) => {
            Vec::from_iter(columns.iter().map(|column| text_in(column, "Name"))).join(", ")
        }
        (Some((_, [_])), column) => {
            format!("{} {}", text_in(column, "Type"), text_in(column, "Comment")).trim().to_owned()
        }
        (_, Value::String(text)) => text.clone(),
        // A list or a map may hold a secret under any name.
        (_, other) if has_secret(other) => HIDDEN.to_owned(),
        (_, other) => other.to_string(),
    };
    let is_setting = path.iter().any(|member| {
        ["Parameters", "Tags"].contains(member)
            || member.ends_with("Arguments")
            || member.ends_with("Properties")
    });
    hidden_if_secret(path.last().filter(|_| is_setting).unwrap_or(&""), &text).to_string()
}

/// Columns by their folded names, in order.
struct Columns<'v> {
    order: Vec<String>,
    by_name: HashMap<String, &'v Value>,
}

impl<'v> Columns<'v> {
    /// `None` if a name comes twice.
    fn of(list: Option<&'v Value>) -> Option<Self> {
        let columns = list.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let order = Vec::from_iter(columns.iter().map(|column| folded(text_in(column, "Name")).into_owned()));
        let by_name = HashMap::from_iter(order.iter().cloned().zip(columns));
        (by_name.len() == order.len()).then_some(Self { order, by_name })
    }
}

impl Columns<'_> {
    /// The new column that it has where `base` has another.
    fn in_place_of(&self, base: &Self, at: usize) -> Option<&String> {
        let before = base.order[..at].iter().rev().find(|name| self.by_name.contains_key(*name));
        let next =
            before.map_or(Some(0), |before| Some(self.order.iter().position(|name| name == before)? + 1))?;
        self.order.get(next).filter(|name| !base.by_name.contains_key(*name))
    }
}

/// The names of `main`, with each that only `other` has after the one that it follows there. Those that
/// `other` has at its end come last.
fn interleaved<'c>(main: &'c Columns<'_>, other: &'c Columns<'_>) -> Vec<&'c String> {
    let (mut after, mut anchor, mut run) = (HashMap::new(), None, Vec::new());
    for name in &other.order {
        if main.by_name.contains_key(name) {
            after.insert(anchor.replace(name), std::mem::take(&mut run));
        } else {
            run.push(name);
        }
    }
    let mut names = after.remove(&None).unwrap_or_default();
    for name in &main.order {
        names.push(name);
        names.extend(after.remove(&Some(name)).unwrap_or_default());
    }
    names.extend(run);
    names
}

impl<'v> Members<'v> {
    /// Returns the index of the side that wins.
    fn clash(&mut self, values: Three<'_>) -> usize {
        if self.winner.is_none() {
            self.clashes.push((words(&self.path), values.map(|value| Some(shown(&self.path, value?)))));
        }
        self.winner.unwrap_or(2)
    }

    fn at<T>(&mut self, member: &'v str, merge: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(member);
        let merged = merge(self);
        self.path.pop();
        merged
    }

    /// Whether two values differ in nothing that somebody chose.
    fn is_alike(&self, values: [Option<&Value>; 2]) -> bool {
        let without_name = |column: &Value| {
            let mut members = column.as_object().cloned().unwrap_or_default();
            members.remove("Name");
            members
        };
        match (in_columns(&self.path), values) {
            (_, [a, b]) if a == b => true,
            // Glue folds the names of columns.
            (Some((_, [_, "Name"])), _) => true,
            (Some((_, [_])), [Some(a), Some(b)]) => without_name(a) == without_name(b),
            (Some((_, [_, "Type"])), [Some(Value::String(a)), Some(Value::String(b))]) => {
                ![a, b].iter().any(|text| text.contains('\'')) && HiveType::parse(a) == HiveType::parse(b)
            }
            _ => matches!(self.path[..], [member] if is_derived(member)) || is_noise(&self.path, values),
        }
    }

    fn value(&mut self, values: Three<'v>) -> Option<Value> {
        let chosen = sole_change(&values, |a, b| a == b)
            .or_else(|| sole_change(&values, |a, b| self.is_alike([*a, *b])));
        if let Some(index) = chosen {
            return values[index].cloned();
        }
        let is_whole = values.iter().all(Option::is_some);
        match in_columns(&self.path) {
            Some((_, [])) => self.columns(values),
            // A column that one side dropped, or that both added, has no members to merge.
            Some((_, [_])) if !is_whole => values[self.clash(values)].cloned(),
            _ if values.iter().flatten().all(|value| value.is_object()) => Some(self.map(values).into()),
            _ => values[self.clash(values)].cloned(),
        }
    }

    fn map(&mut self, maps: Three<'v>) -> Map<String, Value> {
        let mut keys: BTreeSet<&'v str> = maps
            .iter()
            .flatten()
            .filter_map(|map| map.as_object())
            .flat_map(Map::keys)
            .map(String::as_str)
            .collect();
        let mut merged = Map::new();
        if self.path == ["Parameters"] {
            let fields = self.spark_fields(maps);
            merged.extend(fields.clone().map(|text| (SPARK_SCHEMA.to_owned(), text)));
            keys.retain(|key| fields.is_none() || *key != SPARK_SCHEMA);
            let groups = [
                (
                    self.pointer(maps),
                    Vec::from_iter(keys.extract_if(.., |key| [POINTER, PREVIOUS_POINTER].contains(key))),
                ),
                (
                    if fields.is_some() { 0 } else { self.spark_schema(maps) },
                    Vec::from_iter(keys.extract_if(.., |key| key.starts_with(SPARK_SCHEMA))),
                ),
            ];
            for (index, keys) in groups {
                merged.extend(
                    keys.into_iter().filter_map(|key| Some((key.to_owned(), maps[index]?.get(key)?.clone()))),
                );
            }
        }
        for key in keys {
            let value = self.at(key, |members| members.value(maps.map(|map| map?.get(key))));
            merged.extend(value.map(|value| (key.to_owned(), value)));
        }
        merged
    }

    /// The index of the parameters that give an Iceberg table's pointer, and the one before it.
    fn pointer(&mut self, parameters: Three<'v>) -> usize {
        let [now, before] = [POINTER, PREVIOUS_POINTER].map(|key| parameters.map(|map| map?.get(key)));
        let follows = |new: usize| before[new].is_some() && before[new] == now[3 - new];
        sole_change(&now, |a, b| a == b)
            .or_else(|| (1..3).find(|side| follows(*side)))
            .unwrap_or_else(|| self.at(POINTER, |members| members.clash(now)))
    }

    /// Spark's schema, if both sides changed it and have it in one piece. Its fields are merged as columns are.
    fn spark_fields(&self, parameters: Three<'v>) -> Option<Value> {
        let texts = parameters.map(|map| map?.get(SPARK_SCHEMA)?.as_str());
        let others = parameters.map(|map| {
            let all = map.and_then(Value::as_object).into_iter().flatten();
            Vec::from_iter(all.filter(|(key, _)| key.starts_with(SPARK_SCHEMA) && *key != SPARK_SCHEMA))
        });
        if sole_change(&texts, |a, b| a == b).is_some() || others.iter().any(|own| *own != others[0]) {
            return None;
        }
        let columns = |text: Option<&str>| {
            let schema: Value = serde_json::from_str(text?).ok()?;
            let column = |field: &Value| serde_json::json!({"Name": field["name"], "Field": field});
            Some(Value::from_iter(schema.get("fields")?.as_array()?.iter().map(column)))
        };
        let [base, ours, theirs] = texts.map(columns);
        let lists = [base?, ours?, theirs?];
        let mut apart =
            Members { path: Vec::new(), winner: self.winner, published: self.published, clashes: Vec::new() };
        let merged = apart.columns(lists.each_ref().map(Some)).filter(|_| apart.clashes.is_empty())?;
        let fields = Value::from_iter(merged.as_array()?.iter().map(|column| column["Field"].clone()));
        Some(serde_json::json!({"type": "struct", "fields": fields}).to_string().into())
    }

    /// The index of the parameters that give Spark's schema. Pieces of two texts would make neither.
    fn spark_schema(&mut self, parameters: Three<'v>) -> usize {
        let pieces = parameters.map(|map| {
            let all = map.and_then(Value::as_object).into_iter().flatten();
            Vec::from_iter(all.filter(|(key, _)| key.starts_with(SPARK_SCHEMA)))
        });
        sole_change(&pieces, |a, b| a == b).unwrap_or_else(|| {
            let key = pieces[1].iter().chain(&pieces[2]).map(|(key, _)| key.as_str()).find(|key| {
                parameters[1].and_then(|map| map.get(key)) != parameters[2].and_then(|map| map.get(key))
            });
            let key = key.unwrap_or(SPARK_SCHEMA);
            self.at(key, |members| members.clash(parameters.map(|map| map?.get(key))))
        })
    }

    fn columns(&mut self, lists: Three<'v>) -> Option<Value> {
        let [Some(base), Some(ours), Some(theirs)] = lists.map(Columns::of) else {
            return lists[self.clash(lists)].cloned();
        };
        let all = [&base, &ours, &theirs];
        // A rename looks like a drop and an addition, and must not add up with another rename or a drop of that column.
        let is_gone =
            |at: &usize| [&ours, &theirs].iter().all(|side| !side.by_name.contains_key(&base.order[*at]));
        if (0..base.order.len())
            .filter(is_gone)
            .any(|at| ours.in_place_of(&base, at) != theirs.in_place_of(&base, at))
        {
            return lists[self.clash(lists)].cloned();
        }
        // Partitions give their values by position, so two changes of the keys never add up.
        let is_fixed = |name: &&String| {
            self.path == ["PartitionKeys"] || all.iter().all(|list| list.by_name.contains_key(*name))
        };
        let orders = all.map(|list| Vec::from_iter(list.order.iter().filter(is_fixed)));
        let main = match sole_change(&orders, |a, b| a == b) {
            Some(_) if orders[1] == orders[2] => 1 + self.published as usize,
            Some(index) => index,
            None if self.path == ["PartitionKeys"] => return lists[self.clash(lists)].cloned(),
            None => self.clash(lists).max(1),
        };
        let merged = interleaved(all[main], all[3 - main]).into_iter().filter_map(|name| {
            let columns = all.map(|list| list.by_name.get(name).copied());
            self.at(text_in(columns.into_iter().flatten().next()?, "Name"), |members| members.value(columns))
        });
        Some(merged.collect())
    }
}
