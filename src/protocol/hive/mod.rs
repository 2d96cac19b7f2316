//! The Hive Metastore's Thrift protocol, on the same catalogs.

mod changes;
mod databases;
mod events;
mod fault;
mod folders;
mod functions;
mod locks;
mod methods;
mod partition_reads;
mod partition_writes;
mod statistics;
mod table_reads;
mod table_writes;
mod unused;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use thrift::protocol::{TMessageType, TType};

use self::fault::{Exception, Fault, Outcome};
use self::methods::{Argument, Form, Method};
use super::glue::{Caller, Glue, Session, max_values};
use crate::base::error::{Error, ErrorKind, ObjectKind, Quoted, Result};
use crate::catalog::{Transaction, View};
use crate::exchange::hive::objects::CATALOG;
use crate::exchange::hive::value::{Value, fields};
use crate::exchange::hive::wire::{self, Header, Scanner};
use crate::model::name::{folded, matches_wildcards};
use crate::model::{Parameters, Text, Timestamp};
use crate::services::access::Permission;

/// The protocol has no pages. Java's clients take less than this by default.
const MAX_REPLY_BYTES: usize = 1 << 30;
/// Codes of Thrift's own exception.
const UNKNOWN_METHOD: i32 = 1;
const INTERNAL_ERROR: i32 = 6;

/// An action of IAM's and a permission of Lake Formation's.
type Need = (&'static str, Permission);
type Answer = Outcome<Value>;

pub(crate) struct Reply {
    pub(crate) bytes: Vec<u8>,
    /// The exception's name and its message, and whether the store is the cause.
    pub(crate) failure: Option<(&'static str, String, bool)>,
}

/// A message whose method is known.
pub(crate) struct Request {
    header: Header,
    method: Option<&'static Method>,
}

impl Request {
    pub(crate) fn of(message: &[u8]) -> Result<Self> {
        let (header, _) = Header::read(message)?;
        Ok(Self { method: methods::ALL.iter().find(|method| method.name == header.id.name), header })
    }

    pub(crate) fn operation(&self) -> &'static str {
        self.method.map_or("other", |method| method.name)
    }

    fn reply(&self, kind: TMessageType, body: &Value, failure: Option<Fault>) -> Result<Reply> {
        let mut header = self.header.clone();
        header.id.message_type = kind;
        Ok(Reply { bytes: header.write(body)?, failure: failure.map(Fault::into_parts) })
    }

    /// Gives the exception that the method declares for the fault, or else Thrift's own.
    fn raise(&self, mut fault: Fault) -> Result<Reply> {
        let message = Value::from(fault.message.as_str());
        match self.method.map(|method| fault.settle_among(method.exceptions)) {
            Some(Some(id)) => self.reply(
                TMessageType::Reply,
                &Value::Struct(vec![(id, fields! {1 => message})]),
                Some(fault),
            ),
            known => {
                let code = if known.is_some() { INTERNAL_ERROR } else { UNKNOWN_METHOD };
                self.reply(TMessageType::Exception, &fields! {1 => message, 2 => code}, Some(fault))
            }
        }
    }

    /// For a request that the server turns away.
    pub(crate) fn refuse(&self, error: Error) -> Result<Reply> {
        self.raise(Fault::new(Exception::Meta, error))
    }

    /// It fails only if the message is malformed.
    pub(crate) fn answer(
        &self,
        glue: &Glue,
        caller: &Caller,
        message: &[u8],
        scanner: Scanner,
    ) -> Result<Reply> {
        let (_, body) = wire::read_message(message, scanner)?;
        // Java's client ends with `shutdown`, which no one waits for.
        if self.header.id.message_type == TMessageType::OneWay {
            return Ok(Reply { bytes: Vec::new(), failure: None });
        }
        let Some(method) = self.method else {
            // Clients know by these first words that they may try an older method.
            let why = format!(
                "Invalid method name: '{}'; gluestore does not support it",
                self.header.id.name.escape_debug()
            );
            return self.raise(Fault::new(Exception::Application, why));
        };
        let run = || {
            let arguments = if method.form == Form::Plain { &body } else { body.field(1) };
            let mut session = glue.session(caller, None, None)?;
            session.is_of_hive = true;
            let call = Call { glue, caller, method, arguments, session };
            check_catalog(call.get(Argument::Catalog).as_str())?;
            (method.handler)(&call)
        };
        let bug = |_| Err(Error::new(ErrorKind::Io, "the request met a bug in gluestore").into());
        match catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(bug) {
            Ok(result) if method.form == Form::Wrapped => {
                self.reply(TMessageType::Reply, &fields! {0 => fields! {1 => result}}, None)
            }
            Ok(_) if method.form == Form::Polled => {
                self.reply(TMessageType::Reply, &fields! {0 => fields! {1 => "", 3 => true}}, None)
            }
            Ok(result) => self.reply(TMessageType::Reply, &fields! {0 => result}, None),
            Err(fault) => self.raise(fault),
        }
    }
}

impl Glue {
    pub(crate) fn hive_scanner(&self) -> Scanner {
        // A value takes a quarter of the memory that one of JSON does.
        Scanner::new(self.request_limit(), 4 * max_values(self.request_limit()))
    }

    /// Answers one call of the Hive Metastore's protocol, in Thrift's binary encoding. The reply has a frame if the call has.
    ///
    /// A call that fails gets an exception as its reply. It is an error only if the bytes are no whole message, or are past a limit.
    pub fn call_hive(&self, caller: &Caller, message: &[u8]) -> Result<Vec<u8>> {
        Ok(Request::of(message)?.answer(self, caller, message, self.hive_scanner())?.bytes)
    }
}

struct Call<'a> {
    glue: &'a Glue,
    caller: &'a Caller,
    method: &'static Method,
    arguments: &'a Value,
    session: Session<'a>,
}

fn check_catalog(name: &str) -> Result<()> {
    match name.is_empty() || folded(name) == CATALOG {
        true => Ok(()),
        false => Err(Error::not_found(
            ObjectKind::Database,
            format!("there is no catalog {}, only {CATALOG}", Quoted(name)),
        )),
    }
}

/// Hive 3 puts its catalog before a database's name, as in `@hive#lake`, and writes an empty name as `!`.
fn without_catalog(name: &str) -> Result<Text> {
    let name = match name.strip_prefix('@').and_then(|rest| rest.split_once('#')) {
        Some((catalog, name)) => check_catalog(catalog).map(|()| if name == "!" { "" } else { name })?,
        None => name,
    };
    Ok(folded(name).as_ref().into())
}

/// Whether a name fits one of Hive's patterns, such as `sales*|events`. An absent one fits all.
fn fits(pattern: &Value, name: &str) -> bool {
    let Ok(pattern) = without_catalog(pattern.as_str()) else { return false };
    pattern.is_empty()
        || pattern.trim().split('|').any(|one| matches_wildcards(&one.replace(".*", "*"), name))
}

fn list(kind: TType, items: impl Iterator<Item = Result<Value>>) -> Answer {
    Ok(wire::encoded_list(kind, items, MAX_REPLY_BYTES)?)
}

impl Call<'_> {
    fn get(&self, argument: Argument) -> &Value {
        let position = (1..).zip(self.method.arguments).find(|(_, own)| **own == argument);
        position.map_or(&Value::Absent, |(id, _)| self.arguments.field(id))
    }

    fn name(&self) -> &str {
        self.get(Argument::Name).as_str()
    }

    fn database_name(&self) -> Result<Text> {
        without_catalog(self.get(Argument::Database).as_str())
    }

    /// How many objects to give at most.
    fn limit(&self) -> usize {
        self.get(Argument::Limit).integer().and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
    }

    /// A property of the call's `EnvironmentContext`.
    fn setting(&self, name: &str) -> Option<&str> {
        let mut settings = self.get(Argument::Context).field(1).entries().iter();
        settings.find(|(own, _)| own.as_str() == name).map(|(_, value)| value.as_str())
    }

    fn view(&self) -> Result<Arc<View>> {
        self.session.now()
    }

    fn time(&self) -> Timestamp {
        Timestamp::from_micros(self.glue.store().engine().clock()())
    }

    /// Gives an object the time of its last change, unless the client has.
    fn stamp(&self, parameters: &mut Option<Parameters>) {
        const NAME: &str = "transient_lastDdlTime";
        let parameters = parameters.get_or_insert_default();
        if parameters.get(NAME).is_none_or(|time| time == "0") {
            parameters.insert(NAME, self.time().as_seconds().to_string());
        }
    }

    /// Checks the need on a table, and gives the database that holds it, which is another if `database` is a link.
    fn home(&self, view: &View, need: Need, (database, name): (&str, &str)) -> Result<Text> {
        self.session.permit_table(view, need, database, name)?;
        let home = view.follow_database_link(database)?;
        if home != database {
            self.session.permit_table(view, need, &home, name)?;
        }
        Ok(home)
    }

    /// The same, and it also follows a link to a table.
    fn target(&self, view: &View, need: Need, (database, name): (&str, &str)) -> Result<(Text, Text)> {
        self.session.permit_table(view, need, database, name)?;
        let (home, target) = view.follow_table_link(database, name)?;
        if (&*home, &*target) != (database, name) {
            self.session.permit_table(view, need, &home, &target)?;
        }
        Ok((home, target))
    }

    /// The database and the table that the call names.
    fn names(&self) -> Result<(Text, Text)> {
        Ok((self.database_name()?, folded(self.name()).as_ref().into()))
    }

    /// Runs the call's one transaction.
    fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Outcome<T>) -> Outcome<T> {
        let mut refusal = None;
        let committed = self.session.catalog.with_author(self.caller.arn()).write(|tx| {
            tx.set_message(format!("Hive {}", self.method.name));
            change(tx).map_err(|fault| Error::invalid(refusal.insert(fault).message.clone()))
        });
        match (committed, refusal) {
            (Err(error), Some(fault)) if error.kind() == ErrorKind::InvalidInput => Err(fault),
            (committed, _) => Ok(committed?.into_value()),
        }
    }
}
