//! The locks that Iceberg's writers take around a commit.
//!
//! They are kept in the store, without history, so every server of a store has the same ones. They are granted in the order in
//! which they were asked for, and bind only those who take them.

use serde::{Deserialize, Serialize};

use super::fault::{Exception, Fault, Outcome};
use super::methods::Argument::{Database, Name, Object, PartitionName};
use super::table_reads::READ;
use super::table_writes::ALTER;
use super::{Answer, Call};
use crate::base::error::{Error, Result};
use crate::exchange::hive::objects::CATALOG;
use crate::exchange::hive::value::{Value, fields};
use crate::model::Text;
use crate::model::name::folded;
use crate::services::access::Permission;
use crate::services::access::guard::is_allowed;

/// A lock that has had no heartbeat for this long is gone. It is Hive's default.
const TIMEOUT_SECONDS: i64 = 300;
const MAX_COMPONENTS: usize = 1000;
const MAX_TEXT_BYTES: usize = 1000;
const SHARED_READ: i32 = 1;
const EXCLUSIVE: i32 = 3;
const ACQUIRED: i32 = 1;
const WAITING: i32 = 2;

/// One object of a lock.
#[derive(Clone, Serialize, Deserialize)]
struct Component {
    id: i64,
    branch: u64,
    /// The account, the region, the database, and then the table and the partition if it has them.
    path: Vec<Text>,
    kind: i32,
    /// In seconds.
    heartbeat: i64,
    /// The user, the host and the agent, as the client gave them.
    holder: [Text; 3],
}

#[derive(Default, Serialize, Deserialize)]
struct Locks {
    last_id: i64,
    components: Vec<Component>,
}

const SETTING: &str = "hiveLocks";

impl Component {
    fn excludes(&self, other: &Self) -> bool {
        let kinds = [self.kind, other.kind];
        let overlaps =
            self.branch == other.branch && self.path.iter().zip(&other.path).all(|(own, other)| own == other);
        overlaps && (kinds.contains(&EXCLUSIVE) || !kinds.contains(&SHARED_READ))
    }
}

impl Locks {
    fn expire(&mut self, now: i64) {
        self.components.retain(|component| now - component.heartbeat < TIMEOUT_SECONDS);
    }

    fn state(&self, id: i64) -> i32 {
        let earlier = || self.components.iter().filter(|component| component.id < id);
        let mut own = self.components.iter().filter(|component| component.id == id);
        if own.any(|own| earlier().any(|earlier| earlier.excludes(own))) { WAITING } else { ACQUIRED }
    }
}

impl Call<'_> {
    fn is_here(&self, component: &Component) -> bool {
        let catalog = &self.session.catalog;
        component.branch == catalog.branch_id()
            && component.path.starts_with(&[catalog.account().into(), catalog.region().into()])
    }

    fn change_locks<T>(&self, change: impl FnOnce(&mut Locks) -> Outcome<T>) -> Outcome<T> {
        let mut outcome = None;
        self.glue.store().change_setting(SETTING, |locks: &mut Locks| {
            locks.expire(self.time().as_seconds());
            outcome = Some(change(locks));
        })?;
        outcome.unwrap_or_else(|| Err(Error::invalid("the locks were not read").into()))
    }

    /// Runs `change` on the lock that the call names, after a heartbeat.
    fn change_lock<T>(&self, change: impl FnOnce(&mut Locks, i64) -> T) -> Outcome<T> {
        let (id, now) = (self.get(Object).field(1).integer().unwrap_or(0), self.time().as_seconds());
        let locks: Locks = self.glue.store().setting(SETTING)?;
        let mut own =
            locks.components.iter().filter(|component| component.id == id && self.is_here(component));
        own.try_for_each(|component| self.permit_lock(&component.path[2..], component.kind))?;
        self.change_locks(|locks| {
            let own = locks.components.iter_mut().filter(|component| component.id == id && self.is_here(component));
            match own.map(|component| component.heartbeat = now).count() {
                0 => Err(Fault::new(Exception::NoSuchLock, format!("there is no lock {id}; it was released, or had no heartbeat for {TIMEOUT_SECONDS} seconds"))),
                _ => Ok(change(locks, id)),
            }
        })
    }

    /// Whoever may alter a table, or create one of its name, may lock it.
    fn permit_lock(&self, names: &[Text], kind: i32) -> Result<()> {
        let view = self.view()?;
        match names {
            [database, name, ..] if kind == SHARED_READ => {
                self.session.permit_table(&view, READ, database, name)
            }
            [database, name, ..] if view.table(database, name).is_ok() => {
                self.session.permit_table(&view, ALTER, database, name)
            }
            [database, name, ..] => self.session.permit_table(
                &view,
                ("glue:CreateTable", Permission::CreateTable),
                database,
                name,
            ),
            [database] => {
                self.session.permit_database(&view, ("glue:UpdateDatabase", Permission::Alter), database)
            }
            [] => Err(Error::invalid("a lock must name a database")),
        }
    }
}

pub(super) fn lock(call: &Call<'_>) -> Answer {
    let (request, catalog, mut components) = (call.get(Object), &call.session.catalog, Vec::new());
    if request.field(2).integer().is_some_and(|transaction| transaction > 0) {
        return Err(Fault::new(Exception::NoSuchTxn, "gluestore does not support ACID transactions"));
    }
    let short =
        |value: &Value| Text::from(&value.as_str()[..value.as_str().floor_char_boundary(MAX_TEXT_BYTES)]);
    for asked in request.field(1).items().iter().take(MAX_COMPONENTS + 1) {
        let names = (3..=5)
            .map(|id| Text::from(&*folded(&short(asked.field(id)))))
            .take_while(|name| !name.is_empty());
        let path =
            Vec::from_iter([catalog.account(), catalog.region()].map(Text::from).into_iter().chain(names));
        let kind = asked.field(1).integer().map_or(EXCLUSIVE, |kind| kind as i32);
        call.permit_lock(&path[2..], kind)?;
        let holder = [3, 4, 5].map(|id| short(request.field(id)));
        components.push(Component {
            id: 0,
            branch: catalog.branch_id(),
            path,
            kind,
            heartbeat: call.time().as_seconds(),
            holder,
        });
    }
    if components.is_empty() {
        return Err(Error::invalid("a lock must name a database").into());
    }
    call.change_locks(|locks| {
        if locks.components.len() + components.len() > MAX_COMPONENTS {
            return Err(Fault::new(
                Exception::Application,
                format!("at most {MAX_COMPONENTS} objects can be locked at a time"),
            ));
        }
        locks.last_id += 1;
        let id = locks.last_id;
        locks.components.extend(components.into_iter().map(|component| Component { id, ..component }));
        Ok(fields! {1 => id, 2 => locks.state(id)})
    })
}

pub(super) fn check(call: &Call<'_>) -> Answer {
    call.change_lock(|locks, id| fields! {1 => id, 2 => locks.state(id)})
}

pub(super) fn heartbeat(call: &Call<'_>) -> Answer {
    if call.get(Object).field(2).integer().is_some_and(|transaction| transaction > 0) {
        return Err(Fault::new(Exception::NoSuchTxn, "gluestore does not support ACID transactions"));
    }
    call.change_lock(|_, _| Value::Absent)
}

pub(super) fn unlock(call: &Call<'_>) -> Answer {
    call.change_lock(|locks, id| locks.components.retain(|component| component.id != id)).map(Value::from)
}

pub(super) fn show(call: &Call<'_>) -> Answer {
    let (mut locks, mut shown): (Locks, _) = (call.glue.store().setting(SETTING)?, Vec::new());
    locks.expire(call.time().as_seconds());
    for component in locks.components.iter().filter(|component| call.is_here(component)) {
        let (name, [user, host, agent]) = (|at: usize| component.path.get(at), &component.holder);
        let is_asked = |(at, argument)| {
            call.get(argument).text().is_none_or(|asked| name(at).is_some_and(|own| **own == *folded(&asked)))
        };
        if (2..).zip([Database, Name, PartitionName]).all(is_asked)
            && is_allowed(call.permit_lock(&component.path[2..], SHARED_READ))?
        {
            shown.push(fields! {
                1 => component.id, 2 => name(2), 3 => name(3), 4 => name(4), 5 => locks.state(component.id), 6 => component.kind,
                8 => component.heartbeat * 1000, 10 => user, 11 => host, 13 => agent, 17 => CATALOG,
            });
        }
    }
    Ok(Value::structs(shown))
}
