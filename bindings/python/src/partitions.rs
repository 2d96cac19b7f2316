//! The partitions of a table at one commit.

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use gluestore::{Error, PartitionIter, Partitions, Result, View};
use gluestore_common::ProcessLocal;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arrow::Reader;
use crate::raised;
use crate::waiting::detached;

const BATCH: usize = 500;

struct Source {
    view: View,
    database: String,
    table: String,
    filter: String,
}

impl Source {
    fn partitions(&self) -> Result<Partitions> {
        self.view.partitions(&self.database, &self.table).filter(&self.filter)
    }
}

#[pyclass(frozen, module = "gluestore._native")]
pub(crate) struct Query(ProcessLocal<Source>);

impl Query {
    /// A missing table or a bad filter is an error now, and not when the first partition is read.
    pub(crate) fn new(view: View, database: String, table: String, filter: String) -> Result<Self> {
        view.table(&database, &table)?;
        let source = Source { view, database, table, filter };
        source.partitions().map(|_| Self(ProcessLocal::new(source)))
    }
}

#[pymethods]
impl Query {
    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || Ok(self.0.get()?.partitions()?.count()?))
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Batches> {
        detached(py, || Ok(Batches(ProcessLocal::new(Mutex::new(self.0.get()?.partitions()?.into_iter())))))
    }

    fn arrow_stream<'py>(&self, py: Python<'py>, typed: bool) -> PyResult<Bound<'py, PyCapsule>> {
        let source = self.0.get().map_err(raised)?;
        let reader = detached(py, || {
            let table = source.view.table(&source.database, &source.table)?;
            Ok(Reader::new(&table, source.partitions()?.into_iter(), typed))
        })?;
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }
}

#[pyclass(frozen, module = "gluestore._native")]
pub(crate) struct Batches(ProcessLocal<Mutex<PartitionIter>>);

#[pymethods]
impl Batches {
    /// A JSON list, which is empty at the end.
    fn read(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || {
            let batch = self.0.get()?.lock().by_ref().take(BATCH).collect::<Result<Vec<_>>>()?;
            Ok(serde_json::to_string(&batch).map_err(Error::other)?)
        })
    }
}
