//! What a live catalog has and does not show. Lake Formation leaves out of a listing what the caller may
//! not see, so a database or table counts as deleted only once Glue says so for its name.

use serde_json::json;

use super::Fetched;
use crate::base::error::{ObjectKind, Result};
use crate::catalog::history::merge::{Base, Name, Object, Part, Visibility};
use crate::model::Text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Absent,
    Unlisted,
    /// Glue does not say whether it exists.
    Denied,
}

impl Fetched {
    fn ask(&self, name: &Name) -> Result<Presence> {
        let asked = match &name.table {
            None => self.remote.call("GetDatabase", json!({"Name": name.database})),
            Some(table) => {
                self.remote.call("GetTable", json!({"DatabaseName": name.database, "Name": table}))
            }
        };
        match asked {
            Ok(_) => Ok(Presence::Unlisted),
            Err(refusal) if refusal.is_not_found() => Ok(Presence::Absent),
            Err(refusal) if refusal.is_denied() => Ok(Presence::Denied),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub(super) fn has_called(&self, operation: &'static str, database: &Text) -> bool {
        !self.unread.contains(&(operation, database.clone()))
    }

    pub(super) fn has_read_tags(&self, database: &Text) -> bool {
        self.has_called("GetTags", database)
    }

    /// What the live catalog has. What it does not show is taken to be as in the base.
    pub(super) fn object(&self, base: &Base, owner: &Name, part: &Part) -> Result<Option<Object>> {
        let mut object = Object::read(&self.view, owner, part)?;
        if let (Some(object), Part::Definition) = (&mut object, part)
            && let Some(agreed) = base.get(owner, part)?
        {
            self.complete(owner, object, &agreed);
        }
        Ok(object)
    }
}

impl Visibility for Fetched {
    fn hides(&self, name: &Name, is_new: bool) -> Result<bool> {
        // A link has no tables of its own, and would answer with its target's.
        if self.databases.get(&name.database).is_some_and(|database| database.target_database.is_some()) {
            return Ok(false);
        }
        let known = self.presence.lock().get(name).copied();
        let presence = known.map_or_else(|| self.ask(name), Ok)?;
        self.presence.lock().insert(name.clone(), presence);
        // Creating something is safe even if it exists: Glue refuses.
        Ok(presence == Presence::Unlisted || (presence == Presence::Denied && !is_new))
    }

    fn has_read(&self, kind: ObjectKind, database: &Text) -> bool {
        let is_function = kind == ObjectKind::Function;
        self.has_called(if is_function { "GetUserDefinedFunctions" } else { "GetPartitionIndexes" }, database)
    }

    /// Tags may have been denied, and Glue does not keep Hive's member.
    fn complete(&self, owner: &Name, theirs: &mut Object, known: &Object) -> bool {
        let is_glue = !self.remote.is_metastore();
        match (theirs, known) {
            (Object::Table(table), Object::Table(known)) => {
                is_glue && table.extra.keep_hive_member(&known.extra)
            }
            (Object::Database(database, tags), Object::Database(known, known_tags)) => {
                let lacks_tags = !self.has_read_tags(&owner.database);
                if lacks_tags {
                    tags.clone_from(known_tags);
                }
                (is_glue && database.extra.keep_hive_member(&known.extra)) || lacks_tags
            }
            _ => false,
        }
    }
}
