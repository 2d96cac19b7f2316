//! One request on its way through: found, validated, parsed, checked against its caller, and answered.

use serde::Serialize;

use super::fault::{Fault, Outcome};
use super::operations::OPERATIONS;
use super::request::Request;
use super::{Caller, Glue, Response, validate};
use crate::catalog::{Catalog, MetadataWriter, Transaction, View};
use crate::error::{Error, ErrorKind, Quoted};
use crate::model::name::folded;
use crate::model::stream::put_member;
use crate::model::{Columns, StorageDescriptor, Text};

/// The JSON of a successful answer.
pub(super) type Answer = Outcome<Vec<u8>>;

pub(super) struct Call<'a> {
    pub(super) glue: &'a Glue,
    pub(super) caller: &'a Caller,
    pub(super) operation: &'a str,
    pub(super) catalog: Catalog,
    pub(super) request: Request,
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

/// The catalog that a `CatalogId` names.
pub(super) fn named_catalog(glue: &Glue, caller: &Caller, id: Option<&str>) -> Outcome<Catalog> {
    let (account, nested) =
        id.and_then(|id| id.split_once(':')).map_or((id, false), |(account, _)| (Some(account), true));
    if let Some(id) = id.filter(|_| !account.is_some_and(Catalog::is_account)) {
        return Err(Fault::invalid(format_args!(
            "Catalog id is invalid. {} is not a 12-digit account id.",
            Quoted(id)
        )));
    }
    let catalog = glue.catalog_of(caller, account)?;
    if nested { Err(Fault::new(super::fault::NOT_FOUND, "Catalog not found.")) } else { Ok(catalog) }
}

fn fold_columns(columns: &mut Option<Columns>) {
    let has_capitals =
        |columns: &&mut Columns| columns.iter().any(|column| folded(&column.name) != *column.name);
    for column in columns.iter_mut().filter(has_capitals).flat_map(|columns| columns.iter_mut()) {
        column.name = folded(&column.name).as_ref().into();
    }
}

impl<'a> Call<'a> {
    pub(super) fn answer(glue: &'a Glue, operation: &'a str, caller: &'a Caller, body: &[u8]) -> Response {
        let Some((_, handler)) = OPERATIONS.iter().find(|(name, _)| *name == operation) else {
            let message = format!("gluestore does not support the operation {}.", Quoted(operation));
            return Fault::new("UnknownOperationException", message).into_response();
        };
        let answer = Self::new(glue, operation, caller, body)
            .and_then(|mut call| handler(&mut call).map_err(|fault| fault.in_terms_of(&call.request)));
        answer.map_or_else(Fault::into_response, Response::json)
    }

    fn new(glue: &'a Glue, operation: &'a str, caller: &'a Caller, body: &[u8]) -> Outcome<Self> {
        if body.len() > glue.max_request_bytes {
            return Err(Fault::too_long(glue.max_request_bytes));
        }
        let unreadable = |cause: &dyn ToString| {
            Fault::new("SerializationException", cause.to_string().chars().take(300).collect::<String>())
        };
        let text = std::str::from_utf8(if body.is_empty() { b"{}" } else { body })
            .map_err(|cause| unreadable(&cause))?;
        validate::check(operation, text, glue.strict).map_err(|cause| unreadable(&cause))??;
        let mut request: Request = serde_json::from_str(text).map_err(|cause| unreadable(&cause))?;

        let catalog = named_catalog(glue, caller, request.catalog_id.as_deref())?;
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
        Ok(Self { glue, caller, operation, catalog, request })
    }

    /// Runs `work` with the warehouse.
    pub(super) fn in_warehouse<T>(
        &self,
        work: impl FnOnce(&dyn MetadataWriter) -> crate::Result<T>,
    ) -> Outcome<T> {
        #[cfg(feature = "iceberg")]
        if let Some(warehouse) = &self.glue.warehouse {
            return Ok(work(warehouse)?);
        }
        Ok(work(self.catalog.warehouse()?)?)
    }

    /// The commit that the request asks to read.
    pub(super) fn view(&self) -> Outcome<View> {
        Ok(self
            .request
            .query_as_of_time
            .map_or_else(|| self.catalog.view(), |time| self.catalog.view_at(time))?)
    }

    /// Runs one transaction in the caller's name.
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Outcome<T>) -> Outcome<T> {
        let mut fault = None;
        let committed = self.catalog.with_author(self.caller.arn()).write(|tx| {
            tx.set_message(self.operation);
            change(tx).map_err(|cause| {
                fault = Some(cause);
                Error::new(ErrorKind::InvalidInput, "refused")
            })
        });
        match committed {
            Ok(committed) => Ok(committed.into_value()),
            Err(error) => {
                Err(fault.filter(|_| error.kind() == ErrorKind::InvalidInput).unwrap_or_else(|| error.into()))
            }
        }
    }

    /// The database that holds the tables of the one in the request.
    pub(super) fn database(&self, view: &View) -> Outcome<Text> {
        Ok(view.follow_database_link(&self.request.database_name)?)
    }

    /// The database and table that hold the data of the table in the request.
    pub(super) fn table(&self, view: &View) -> Outcome<(Text, Text)> {
        Ok(view.follow_table_link(&self.request.database_name, self.request.table())?)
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
