//! Errors as other languages see them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gluestore::Error;
use gluestore::glue::Response;
use serde_json::json;

/// A code for programs, and a message for people.
#[derive(Debug)]
pub struct Failure {
    /// Glue's name for the error. Where Glue has none, it is the name of the library's `ErrorKind`, such as `Damaged`.
    pub code: String,
    pub message: String,
    /// The HTTP status: 400 for a fault of the caller's, or 500.
    pub status: u16,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into(), status: 400 }
    }

    /// In the form of Glue's errors.
    pub fn to_json(&self) -> String {
        json!({"__type": self.code, "Message": self.message}).to_string()
    }

    /// Runs `work`, and turns a panic into a failure. The limits on nesting need more stack than a thread of the JVM has.
    pub fn catching<T>(work: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        stacker::maybe_grow(3 << 20, 8 << 20, || catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(|_| {
            Err(Self {
                status: 500,
                ..Self::new("InternalServiceException", "the call met a bug in gluestore")
            })
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (message, kind) = (error.to_string(), error.kind());
        let response = Response::from(error);
        let code = response.error_code().filter(|_| response.status() < 500);
        Self {
            code: code.map_or_else(|| format!("{kind:?}"), str::to_owned),
            message,
            status: response.status(),
        }
    }
}
