//! Notification events, from the log.
//!
//! An event's id is its commit's number and its place in that commit. So ids only grow and are the same on every server, but have gaps.

use serde_json::json;
use thrift::protocol::TType;

use super::methods::Argument::{Database, Names, Object, SkippedTypes, Types};
use super::{Answer, Call, list};
use crate::base::error::{Error, ErrorKind, IfPresent, ObjectKind, Result};
use crate::catalog::history::{Diff, Edit};
use crate::catalog::{Action, CommitInfo, Event, View};
use crate::exchange::hive::objects::{CATALOG, seconds, write_table};
use crate::exchange::hive::value::{Value, fields};
use crate::model::Text;
use crate::services::access::guard::Target;

const PLACE_BITS: u32 = 24;
const DEFAULT_LIMIT: usize = 1000;

fn type_of(event: &Event) -> Option<&'static str> {
    let [of_database, of_table] = match event.action {
        Action::Created => ["CREATE_DATABASE", "CREATE_TABLE"],
        Action::Updated | Action::Renamed | Action::Restored => ["ALTER_DATABASE", "ALTER_TABLE"],
        Action::Deleted => ["DROP_DATABASE", "DROP_TABLE"],
        Action::PartitionsAdded => ["ADD_PARTITION"; 2],
        Action::PartitionsUpdated => ["ALTER_PARTITION"; 2],
        Action::PartitionsDeleted => ["DROP_PARTITION"; 2],
        _ => return None,
    };
    (!event.database_name.is_empty()).then_some(if event.table_name.is_some() {
        of_table
    } else {
        of_database
    })
}

/// Thrift's JSON protocol, in which Hive's messages hold whole objects.
fn thrift_json(value: &Value) -> serde_json::Value {
    let name = |kind: &TType| match kind {
        TType::Bool => "tf",
        TType::I32 => "i32",
        TType::Struct => "rec",
        TType::List => "lst",
        TType::Map => "map",
        _ => "str",
    };
    match value {
        Value::Bool(truth) => json!(u8::from(*truth)),
        Value::Integer(_, number) => json!(number),
        Value::Struct(fields) => {
            let present = fields.iter().filter(|(_, field)| field.is_present());
            serde_json::Map::from_iter(
                present.map(|(id, field)| (id.to_string(), json!({name(&field.kind()): thrift_json(field)}))),
            )
            .into()
        }
        Value::List(kind, items) => {
            [json!(name(kind)), json!(items.len())].into_iter().chain(items.iter().map(thrift_json)).collect()
        }
        Value::Map([key, value], entries) => {
            // JSON has no keys that are lists, as those of skewed locations are.
            let plain =
                entries.iter().filter_map(|(key, value)| Some((key.text()?.to_string(), thrift_json(value))));
            let members = serde_json::Map::from_iter(plain);
            json!([name(key), name(value), members.len(), members])
        }
        _ => json!(value.as_str()),
    }
}

impl Call<'_> {
    /// The events of a commit of this branch that the caller may see, with their ids.
    fn events_of(&self, view: &View, commit: &CommitInfo) -> Result<Vec<(i64, &'static str, Event)>> {
        let (catalog, mut events) = (view.catalog(), Vec::new());
        let is_here = (&*commit.account, &*commit.region) == (catalog.account(), catalog.region());
        for (place, event) in (1..1 << PLACE_BITS).zip(&commit.events).filter(|_| is_here) {
            if let Some(kind) = type_of(event)
                && self.session.sees_event(view, event)?
            {
                events.push(((commit.number << PLACE_BITS | place).cast_signed(), kind, event.clone()));
            }
        }
        Ok(events)
    }

    fn message(&self, commit: &CommitInfo, event: &Event) -> Result<String> {
        let mut message = json!({"server": "", "servicePrincipal": "", "db": event.database_name, "timestamp": commit.time.as_seconds()});
        let Some(name) = &event.table_name else { return Ok(message.to_string()) };
        let [before, after] =
            [commit.parent, commit.number].map(|commit| self.session.catalog.view_at(commit));
        let (before, after) = (before?, after?);
        let shown = |view: &View, database: &Text, name: &Text| {
            let table = view.table(database, name).if_present()?;
            table.map_or(Ok(None), |table| self.session.listed("glue:GetTables", view, table))
        };
        let former = (
            event.former_database_name.as_ref().unwrap_or(&event.database_name),
            event.former_table_name.as_ref().unwrap_or(name),
        );
        let (old, new) = (shown(&before, former.0, former.1)?, shown(&after, &event.database_name, name)?);
        let [old_json, new_json] = [&old, &new]
            .map(|table| table.as_ref().map(|table| thrift_json(&write_table(table)).to_string()));
        message["table"] = json!(name);
        let edit = match event.action {
            Action::PartitionsAdded => Edit::Added,
            Action::PartitionsUpdated => Edit::Changed,
            Action::PartitionsDeleted => Edit::Removed,
            Action::Created | Action::Deleted => {
                message["tableObjJson"] = json!(new_json.or(old_json));
                return Ok(message.to_string());
            }
            _ => {
                (message["tableObjBeforeJson"], message["tableObjAfterJson"]) =
                    (json!(old_json), json!(new_json));
                return Ok(message.to_string());
            }
        };
        let mut partitions = Vec::new();
        if let Some(table) = &new {
            self.session.visibility(&after, &event.database_name, name)?;
            let mut note = |values: &[Text]| {
                partitions.push(serde_json::Map::from_iter(
                    table.keys().iter().zip(values).map(|(key, value)| (key.name.to_string(), json!(value))),
                ))
            };
            // A diff does not list the partitions of a new table.
            if old.is_none() {
                after
                    .partitions(&event.database_name, name)
                    .into_iter()
                    .try_for_each(|partition| partition.map(|partition| note(&partition.values)))?;
            } else {
                Diff::new(&before, &after).table(&event.database_name, name).noise(true).for_each(
                    |change| {
                        if change.object == ObjectKind::Partition && change.edit == edit {
                            note(&change.values);
                        }
                        Ok::<_, Error>(())
                    },
                )?;
            }
        }
        (message["tableObjJson"], message["keyValues"]) =
            (json!(new_json), json!(partitions.first().filter(|_| edit == Edit::Changed)));
        message["partitions"] = json!(partitions);
        Ok(message.to_string())
    }

    /// Whether an event has a type, a database and a table that the call lists. An empty list takes any.
    fn asks_for(&self, kind: &str, event: &Event) -> bool {
        let names = [
            (Types, Some(kind)),
            (Database, Some(&*event.database_name)),
            (Names, event.table_name.as_deref()),
        ];
        names.into_iter().all(|(argument, own)| {
            let asked = self.get(argument);
            let asked =
                if matches!(asked, Value::Text(_)) { std::slice::from_ref(asked) } else { asked.items() };
            asked.is_empty()
                || asked.iter().any(|asked| own.is_some_and(|own| own.eq_ignore_ascii_case(asked.as_str())))
        })
    }

    fn view_of_log(&self) -> Result<std::sync::Arc<View>> {
        self.session
            .check(|guard| guard.require("glue:GetDatabases", Target::Catalog))
            .and_then(|()| self.view())
    }
}

pub(super) fn current(call: &Call<'_>) -> Answer {
    let view = call.view_of_log()?;
    let horizon = *call.glue.store().history()?.start();
    for commit in
        view.log()?.take_while(|commit| commit.as_ref().map_or(true, |commit| commit.number >= horizon))
    {
        if let Some((id, ..)) = call.events_of(&view, &commit?)?.pop() {
            return Ok(id.into());
        }
    }
    // There is none to name, so it is the last id of a commit that needs no reading.
    Ok(if view.commit() == 0 { 0 } else { ((view.commit() + 1) << PLACE_BITS).cast_signed() - 1 }.into())
}

pub(super) fn next(call: &Call<'_>) -> Answer {
    let (view, last, store) =
        (call.view_of_log()?, call.get(Object).integer().unwrap_or(0).max(0), call.glue.store());
    let (limit, skipped, mut events) = (
        Some(call.limit()).filter(|limit| *limit > 0).unwrap_or(DEFAULT_LIMIT).min(DEFAULT_LIMIT),
        call.get(SkippedTypes).to_texts(),
        Vec::new(),
    );
    for number in (last.cast_unsigned() >> PLACE_BITS).max(1)..=view.commit() {
        let commit = match store.commit_info(number) {
            // The reader has had this one, and maybe all of it.
            Err(pruned)
                if pruned.kind() == ErrorKind::Expired && number == last.cast_unsigned() >> PLACE_BITS =>
            {
                continue;
            }
            commit => commit?,
        };
        let own = if commit.branch == view.catalog().branch() {
            call.events_of(&view, &commit)?
        } else {
            Vec::new()
        };
        for (id, kind, event) in own
            .into_iter()
            .filter(|(id, kind, event)| {
                *id > last && !skipped.iter().any(|own| own == kind) && call.asks_for(kind, event)
            })
            .take(limit - events.len())
        {
            events.push(fields! {
                1 => id, 2 => seconds(Some(commit.time)), 3 => kind, 4 => &event.database_name, 5 => event.table_name.as_ref(),
                6 => call.message(&commit, &event)?, 7 => "json-0.2", 8 => CATALOG,
            });
        }
        if events.len() == limit {
            break;
        }
    }
    list(TType::Struct, events.into_iter().map(Ok))
}
