//! One request on its way through: found, validated, parsed, checked against its caller, and answered.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::fault::{Fault, Outcome};
use super::need::Need;
use super::operations::Operation;
use super::request::Request;
use super::{Caller, Glue, Response, Scope, Session, operations};
use crate::base::error::{Error, ErrorKind, Quoted};
use crate::catalog::Store;
use crate::catalog::{Catalog, MetadataWriter, Transaction, View};
use crate::exchange::service_model;
use crate::model::name::folded;
use crate::model::stream::put_member;
use crate::model::{Columns, StorageDescriptor, Text};

/// The JSON of a successful answer.
pub(super) type Answer = Outcome<Vec<u8>>;

pub(super) struct Call<'a> {
    pub(super) glue: &'a Glue,
    pub(super) scope: Scope<'a>,
    pub(super) caller: &'a Caller,
    pub(super) operation: &'a str,
    pub(super) need: &'static Need,
    pub(super) session: Session<'a>,
    pub(super) request: Request,
    body: Cow<'a, str>,
    pub(super) parsed: OnceCell<Value>,
}

pub(super) fn done<T>(_: T) -> Vec<u8> {
    b"{}".to_vec()
}

/// An object with one member.
pub(super) fn reply(name: &str, value: &impl Serialize) -> Answer {
    let mut out = Vec::with_capacity(4096);
    out.push(b'{');
    put_member(&mut out, name, Some(value));
    out.push(b'}');
    Ok(out)
}

/// The same for any object. Members that are `null` are left out.
pub(super) fn reply_json(mut answer: Value) -> Answer {
    drop_nulls(&mut answer);
    Ok(answer.to_string().into_bytes())
}

pub(super) fn drop_nulls(value: &mut Value) {
    value.as_array_mut().into_iter().flatten().for_each(drop_nulls);
    if let Some(members) = value.as_object_mut() {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}

/// The strings in a JSON list.
pub(super) fn texts(list: &Value) -> impl Iterator<Item = &str> + Clone {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The catalog that a `CatalogId` names.
pub(super) fn named_catalog<'g>(
    glue: &'g Glue,
    scope: Scope<'_>,
    caller: &Caller,
    id: Option<&str>,
    region: Option<&str>,
) -> Outcome<Session<'g>> {
    let (account, nested) =
        id.and_then(|id| id.split_once(':')).map_or((id, false), |(account, _)| (Some(account), true));
    if let Some(id) = id.filter(|_| !account.is_some_and(crate::model::name::is_account)) {
        return Err(Fault::invalid(format_args!(
            "Catalog id is invalid. {} is not a 12-digit account id.",
            Quoted(id)
        )));
    }
    if nested {
        Err(Fault::new(super::fault::NOT_FOUND, "Catalog not found."))
    } else {
        Ok(glue.session_within(scope, caller, account, region)?)
    }
}

/// One type serves all requests, so a member of another operation's must not reach it.
fn without_foreign_members(operation: &str, text: &str) -> serde_json::Result<String> {
    let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
    members.retain(|name, _| service_model::takes(operation, name));
    serde_json::to_string(&members)
}

/// How many values a request may have, which bounds the memory that parsing it takes.
pub(crate) fn max_values(max_request_bytes: usize) -> usize {
    (max_request_bytes / 64).max(1 << 20)
}

/// Counts the commas outside strings.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut escaped) = (1, false, usize::MAX);
    for at in memchr::memchr3_iter(b',', b'"', b'\\', json) {
        match json[at] {
            _ if at == escaped => {}
            b',' => count += usize::from(!is_in_string),
            b'"' => is_in_string = !is_in_string,
            _ => escaped = at + 1,
        }
    }
    count
}

fn past_is_fixed(operation: &str, view: &View) -> Error {
    Error::new(
        ErrorKind::ReadOnly,
        format!("{operation} writes, and this is a view of commit {}.", view.commit()),
    )
}

fn fold_columns(columns: &mut Option<Columns>) {
    let has_capitals =
        |columns: &&mut Columns| columns.iter().any(|column| folded(&column.name) != *column.name);
    for column in columns.iter_mut().filter(has_capitals).flat_map(|columns| columns.iter_mut()) {
        column.name = folded(&column.name).as_ref().into();
    }
}

impl<'a> Call<'a> {
    pub(super) fn answer(
        glue: &'a Glue,
        scope: Scope<'a>,
        operation: &str,
        caller: &'a Caller,
        body: &'a [u8],
    ) -> Response {
        let Some(operation) = operations::all().find(|(name, ..)| *name == operation) else {
            let message = format!("gluestore does not support the operation {}.", Quoted(operation));
            return Fault::new("UnknownOperationException", message).into_response();
        };
        // Some write a file before their transaction.
        if let Scope::View(view) = scope
            && !Glue::only_reads(operation.0)
        {
            return past_is_fixed(operation.0, view).into();
        }
        let on_main = match &caller.branch {
            Some(branch) if glue.authorizer.is_some() && operation.2.is_about_permissions(operation.0) => {
                if !Glue::only_reads(operation.0) {
                    let message = format_args!(
                        "The permissions of main govern the branch {branch}. Change them on main."
                    );
                    return Fault::invalid(message).into_response();
                }
                Some(caller.clone().branch(Store::MAIN))
            }
            _ => None,
        };
        let caller = on_main.as_ref().unwrap_or(caller);
        let answer = Call::new(glue, scope, operation, caller, body).and_then(|mut call| {
            call.permit()?;
            operation.1(&mut call).map_err(|fault| fault.in_terms_of(&call.request))
        });
        answer.map_or_else(Fault::into_response, Response::json)
    }

    fn new(
        glue: &'a Glue,
        scope: Scope<'a>,
        (operation, _, need): &'static Operation,
        caller: &'a Caller,
        body: &'a [u8],
    ) -> Outcome<Self> {
        if body.len() > glue.max_request_bytes {
            return Err(Fault::too_long(glue.max_request_bytes));
        }
        let most = max_values(glue.max_request_bytes);
        if body.len() > 2 * most && count_values(body) > most {
            return Err(Fault::invalid(format_args!(
                "The request has more than {most} JSON values. Split it into several."
            )));
        }
        let unreadable = |cause: &dyn ToString| {
            Fault::new("SerializationException", cause.to_string().chars().take(300).collect::<String>())
        };
        let text = std::str::from_utf8(if body.is_empty() { b"{}" } else { body })
            .map_err(|cause| unreadable(&cause))?;
        let checked = service_model::check(operation, text, glue.strict);
        #[cfg(feature = "registry")]
        let checked = checked.map_err(|breach| super::registry::bounds::fault(operation, text, breach));
        let body = match checked? {
            true => Cow::Owned(without_foreign_members(operation, text).map_err(|cause| unreadable(&cause))?),
            false => Cow::Borrowed(text),
        };
        let mut request: Request = serde_json::from_str(&body).map_err(|cause| unreadable(&cause))?;
        let mut session =
            named_catalog(glue, scope, caller, request.catalog_id.as_deref(), request.region.as_deref())?;
        if let Some(guard) = &mut session.guard {
            let set = request.tags.iter().chain(request.tags_to_add.iter());
            guard.request_tags =
                set.chain(request.tags_to_remove.iter().map(|key| (key.as_str(), ""))).collect();
        }
        if request.transaction_id.is_some() {
            return Err(Fault::invalid(
                "gluestore has no Lake Formation transactions. Leave out TransactionId.",
            ));
        }
        if glue.strict {
            let table = request
                .table_input
                .as_deref_mut()
                .map(|table| (&mut table.storage_descriptor, &mut table.partition_keys));
            let (of_table, keys) = table.unzip();
            keys.into_iter().for_each(fold_columns);
            for statistics in &mut request.column_statistics_list {
                statistics.column_name = folded(&statistics.column_name).as_ref().into();
            }
            let partitions = request.partition_input.iter_mut().chain(&mut request.partition_input_list.0);
            let partitions =
                partitions.chain(request.entries.iter_mut().map(|entry| &mut entry.partition_input));
            let descriptors = partitions.map(|partition| &mut partition.storage_descriptor).chain(of_table);
            descriptors
                .flatten()
                .for_each(|descriptor: &mut StorageDescriptor| fold_columns(&mut descriptor.columns));
        }
        Ok(Self { glue, scope, caller, operation, need, session, request, body, parsed: OnceCell::new() })
    }

    /// The request with only the members that its shape has, for operations that need no speed.
    pub(super) fn json(&self) -> &Value {
        self.parsed.get_or_init(|| {
            let mut json = serde_json::from_str(&self.body).unwrap_or_default();
            service_model::conform(self.operation, &mut json);
            json
        })
    }

    /// A string of the request, or else an empty one.
    pub(super) fn text(&self, member: &str) -> &str {
        self.json()[member].as_str().unwrap_or_default()
    }

    /// A member of the request as one of the library's types.
    pub(super) fn input<T: serde::de::DeserializeOwned>(&self, member: &str) -> Outcome<T> {
        T::deserialize(&self.json()[member])
            .map_err(|_| Fault::invalid(format_args!("{member} is not valid.")))
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.session.catalog
    }

    /// Runs `work` with the warehouse.
    pub(super) fn in_warehouse<T>(
        &self,
        work: impl FnOnce(&dyn MetadataWriter) -> crate::base::error::Result<T>,
    ) -> Outcome<T> {
        #[cfg(feature = "iceberg")]
        if let Some(warehouse) = &self.glue.warehouse {
            return Ok(work(warehouse)?);
        }
        Ok(work(self.catalog().warehouse()?)?)
    }

    /// The commit that the request asks to read.
    pub(super) fn view(&self) -> Outcome<Arc<View>> {
        Ok(self
            .request
            .query_as_of_time
            .map_or_else(|| self.session.now(), |time| self.catalog().view_at(time).map(Arc::new))?)
    }

    /// Runs one transaction in the caller's name, or one step of the transaction that the request is part of.
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Outcome<T>) -> Outcome<T> {
        let (mut change, mut outcome) = (Some(change), None);
        let mut run = |tx: &mut Transaction| {
            outcome = change.take().map(|change| change(tx));
            if matches!(outcome, Some(Ok(_))) { Ok(()) } else { Err(Error::invalid("refused")) }
        };
        let written = match self.scope {
            Scope::Latest => {
                let committed = self.catalog().with_author(self.caller.arn()).write(|tx| {
                    tx.set_message(self.operation);
                    run(tx)
                });
                committed.map(drop)
            }
            Scope::View(view) => Err(past_is_fixed(self.operation, view)),
            Scope::Transaction(_, in_transaction) => in_transaction(&mut run),
        };
        match (written, outcome) {
            (Err(error), Some(Err(fault))) if error.kind() == ErrorKind::InvalidInput => Err(fault),
            (Err(error), _) => Err(error.into()),
            (Ok(()), outcome) => outcome.unwrap_or_else(|| Err(Fault::internal("the change was not run"))),
        }
    }

    /// In another commit than the guard's, the request's names may mean other objects than those that were checked.
    fn permit_in_other_commit(&self, view: &View) -> Outcome<()> {
        if self.session.guard.is_none() || view.is_same_commit(&*self.session.now()?) {
            return Ok(());
        }
        self.permit_in(view, &self.request.database_name, None)
    }

    /// The database that holds the tables of the one in the request.
    pub(super) fn database(&self, view: &View) -> Outcome<Text> {
        self.permit_in_other_commit(view)?;
        let database = view.follow_database_link(&self.request.database_name)?;
        if database != self.request.database_name {
            self.permit_in(view, &database, None)?;
        }
        Ok(database)
    }

    /// The database and table that hold the data of the table in the request.
    pub(super) fn table(&self, view: &View) -> Outcome<(Text, Text)> {
        self.permit_in_other_commit(view)?;
        let (database, table) = view.follow_table_link(&self.request.database_name, self.request.table())?;
        if database != self.request.database_name || table != self.request.table() {
            self.permit_in(view, &database, Some(&table))?;
        }
        Ok((database, table))
    }

    /// Runs a transaction on [`Call::table`].
    pub(super) fn write_table<T>(
        &self,
        change: impl FnOnce(&mut Transaction, &str, &str) -> Outcome<T>,
    ) -> Outcome<T> {
        self.write(|tx| {
            let (database, table) = self.table(tx)?;
            change(tx, &database, &table)
        })
    }
}
