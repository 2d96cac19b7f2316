//! Errors as Glue names and words them.

use serde::Serialize;

use super::Response;
use super::request::Request;
use crate::base::error::{Error, ErrorKind, ObjectKind};
use crate::exchange::service_model::Breach;
use crate::model::name::folded;
use crate::model::stream::put_json;

const INTERNAL: &str = "InternalServiceException";
const THROTTLED: &str = "ThrottlingException";
pub(super) const NOT_FOUND: &str = "EntityNotFoundException";

#[derive(Serialize)]
pub(crate) struct Fault {
    #[serde(rename = "__type")]
    code: &'static str,
    #[serde(rename = "Message")]
    message: String,
    /// What is missing, while the message is still the library's.
    #[serde(skip)]
    missing: Option<ObjectKind>,
}

pub(super) type Outcome<T> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        #[cfg(feature = "runs")]
        if let Some(code) = error.code() {
            return Self::new(code, error);
        }
        let (code, worded) = match (error.kind(), error.object()) {
            // Clients take a missing entity for the one that they asked about.
            (_, Some(ObjectKind::Branch)) => ("InvalidInputException", None),
            (ErrorKind::NotFound, missing) => return Self { missing, ..Self::new(NOT_FOUND, error) },
            (ErrorKind::AlreadyExists, object) => (
                "AlreadyExistsException",
                match object {
                    Some(ObjectKind::Database) => Some("Database already exists."),
                    Some(ObjectKind::Table) => Some("Table already exists."),
                    Some(ObjectKind::Partition) => Some("Partition already exists."),
                    Some(ObjectKind::Function) => Some("Function already exists."),
                    _ => None,
                },
            ),
            (ErrorKind::InvalidInput | ErrorKind::Expired, _) if error.position().is_some() => {
                return Self::bad_filter(&error.to_string());
            }
            (ErrorKind::InvalidInput | ErrorKind::Expired, object) => (
                "InvalidInputException",
                match object {
                    Some(ObjectKind::Partition) => {
                        Some("The number of partition keys do not match the number of partition values")
                    }
                    Some(ObjectKind::TableVersion) => Some("VersionId cannot be equal to the latest."),
                    _ => None,
                },
            ),
            (ErrorKind::Conflict, _) => (
                "ConcurrentModificationException",
                Some("Update table failed due to concurrent modifications."),
            ),
            (ErrorKind::LimitExceeded, _) => ("ResourceNumberLimitExceededException", None),
            (ErrorKind::ReadOnly | ErrorKind::AccessDenied, _) => ("AccessDeniedException", None),
            (ErrorKind::Encryption, _) => ("GlueEncryptionException", None),
            (ErrorKind::Busy, _) => return Self::throttled(error),
            _ => (INTERNAL, None),
        };
        worded.map_or_else(|| Self::new(code, &error), |message| Self::new(code, message))
    }
}

impl From<Breach> for Fault {
    fn from(breach: Breach) -> Self {
        match breach {
            Breach::Unreadable(message) => Self::new("SerializationException", message),
            Breach::Invalid(message) => Self::new("ValidationException", message),
        }
    }
}

impl Fault {
    pub(crate) fn new(code: &'static str, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), missing: None }
    }

    pub(super) fn invalid(message: impl ToString) -> Self {
        Self::new("InvalidInputException", message)
    }

    /// Tests compare what Glue says of an unknown key whole, and look for its words in the rest.
    fn bad_filter(cause: &str) -> Self {
        if cause.contains("\" is not a partition key; ") {
            tracing::info!(cause, "invalid partition expression");
            return Self::invalid("Invalid partition expression!");
        }
        let cause = cause.replace("is not a number, which", "is not a decimal, which");
        Self::invalid(format_args!("Invalid partition expression! {cause}"))
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(INTERNAL, message)
    }

    /// SDKs wait and retry on this one.
    pub(crate) fn throttled(why: impl std::fmt::Display) -> Self {
        Self::new(THROTTLED, format_args!("Rate exceeded: {why}"))
    }

    pub(crate) fn too_long(most: usize) -> Self {
        Self::new(
            "ValidationException",
            format_args!("The request is longer than {most} bytes. Send less at a time."),
        )
    }

    /// Rewords it if it says that something is missing.
    pub(super) fn if_missing(self, message: impl ToString) -> Self {
        if self.code == NOT_FOUND { Self::new(NOT_FOUND, message) } else { self }
    }

    /// Rewords it if it says that something exists.
    #[cfg(feature = "registry")]
    pub(super) fn if_present(self, message: impl ToString) -> Self {
        if self.code == "AlreadyExistsException" { Self::new(self.code, message) } else { self }
    }

    /// Names what is missing as the request did.
    pub(super) fn in_terms_of(self, request: &Request) -> Self {
        let message = match self.missing {
            Some(ObjectKind::Database) => {
                let name =
                    if request.database_name.is_empty() { &request.name } else { &request.database_name };
                if name.is_empty() {
                    return self;
                }
                format!("Database {} not found.", folded(name))
            }
            Some(ObjectKind::Table) if !request.table().is_empty() => {
                format!("Table {} not found.", folded(request.table()))
            }
            Some(ObjectKind::Setting) if !request.name.is_empty() => {
                format!("SecurityConfiguration {} not found", request.name)
            }
            Some(ObjectKind::Partition) => "Cannot find partition.".to_owned(),
            Some(ObjectKind::Function) => "Cannot find function.".to_owned(),
            Some(ObjectKind::SchemaVersion) => "Schema version is not found.".to_owned(),
            _ => return self,
        };
        self.if_missing(message)
    }

    /// The `ErrorDetail` of one item of a batch. A failure of the store fails the whole batch instead.
    pub(super) fn into_detail(self) -> Result<serde_json::Value, Self> {
        if [INTERNAL, THROTTLED].contains(&self.code) {
            return Err(self);
        }
        Ok(serde_json::json!({"ErrorCode": self.code, "ErrorMessage": self.message}))
    }

    pub(crate) fn into_message(self) -> String {
        self.message
    }

    pub(crate) fn into_response(self) -> Response {
        let mut body = Vec::new();
        put_json(&mut body, &self);
        Response {
            status: if self.code == INTERNAL { 500 } else { 400 },
            error_code: Some(self.code),
            ..Response::json(body)
        }
    }
}
