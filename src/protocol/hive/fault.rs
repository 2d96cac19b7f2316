//! Errors as Hive's exceptions.

use crate::base::error::{Error, ErrorKind, ObjectKind};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exception {
    AlreadyExists,
    InvalidInput,
    InvalidObject,
    InvalidOperation,
    Meta,
    NoSuchLock,
    NoSuchObject,
    NoSuchTxn,
    UnknownDatabase,
    UnknownTable,
    /// Thrift's own, which needs no declaration. In a method's list it stands for one that is never raised.
    Application,
}

use Exception::*;

pub(super) struct Fault {
    /// Each method declares other exceptions, so these are tried in turn.
    choices: Vec<Exception>,
    pub(super) message: String,
    pub(super) kind: Option<ErrorKind>,
    is_of_store: bool,
}

pub(super) type Outcome<T> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (choices, is_of_store) = match error.kind() {
            _ if error.object() == Some(ObjectKind::Branch) => (vec![Meta], false),
            ErrorKind::NotFound => (
                vec![NoSuchObject, UnknownTable, UnknownDatabase, InvalidObject, InvalidOperation, Meta],
                false,
            ),
            ErrorKind::AlreadyExists => (vec![AlreadyExists, InvalidOperation, Meta], false),
            ErrorKind::InvalidInput => (vec![InvalidObject, InvalidOperation, Meta], false),
            ErrorKind::AccessDenied
            | ErrorKind::Busy
            | ErrorKind::Conflict
            | ErrorKind::Expired
            | ErrorKind::LimitExceeded
            | ErrorKind::ReadOnly => (vec![Meta], false),
            _ => (vec![Meta], true),
        };
        Self { choices, message: error.to_string(), kind: Some(error.kind()), is_of_store }
    }
}

impl Fault {
    pub(super) fn new(exception: Exception, message: impl ToString) -> Self {
        Self { choices: vec![exception, Meta], message: message.to_string(), kind: None, is_of_store: false }
    }

    /// Chooses among a method's exceptions, and gives the number of its field in the reply.
    pub(super) fn settle_among(&mut self, declared: &[Exception]) -> Option<i16> {
        self.choices.retain(|choice| declared.contains(choice) && *choice != Application);
        (1..).zip(declared).find(|(_, own)| Some(*own) == self.choices.first()).map(|(id, _)| id)
    }

    pub(super) fn into_parts(self) -> (&'static str, String, bool) {
        let name = match self.choices.first() {
            Some(AlreadyExists) => "AlreadyExistsException",
            Some(InvalidInput) => "InvalidInputException",
            Some(InvalidObject) => "InvalidObjectException",
            Some(InvalidOperation) => "InvalidOperationException",
            Some(Meta) => "MetaException",
            Some(NoSuchLock) => "NoSuchLockException",
            Some(NoSuchObject) => "NoSuchObjectException",
            Some(NoSuchTxn) => "NoSuchTxnException",
            Some(UnknownDatabase) => "UnknownDBException",
            Some(UnknownTable) => "UnknownTableException",
            Some(Application) | None => "TApplicationException",
        };
        (name, self.message, self.is_of_store)
    }
}
