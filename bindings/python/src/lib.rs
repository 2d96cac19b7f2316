//! The native half of the Python package, whose public face is in `gluestore/`. Values cross over as JSON.

#![forbid(unsafe_code)]

mod arrow;
mod commands;
mod handle;
mod partitions;
mod transaction;
mod waiting;

use gluestore_common::Failure;
use pyo3::prelude::*;

pyo3::import_exception!(gluestore._errors, Error);

fn raised(failure: impl Into<Failure>) -> PyErr {
    let Failure { code, message, .. } = failure.into();
    Error::new_err((code, message))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::handle::Handle;
    #[pymodule_export]
    use crate::partitions::{Batches, Query};
}
