//! Work that runs without the GIL.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use gluestore::Interrupt;
use gluestore_common::Failure;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::raised;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(25);
/// That of a main thread, which the limits on nesting are meant for.
const STACK_BYTES: usize = 8 << 20;

pub(crate) fn thread() -> thread::Builder {
    thread::Builder::new().name("gluestore-python".to_owned()).stack_size(STACK_BYTES)
}

/// Runs short work on this thread.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> PyResult<T> {
    py.detach(|| Failure::catching(work)).map_err(raised)
}

/// Waits for another thread's answer, and runs Python's signal handlers meanwhile. `None` means that the thread has ended.
///
/// If a handler raises, as on Ctrl-C, the work is interrupted. The exception comes once the work has stopped.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    answer: Receiver<T>,
    interrupt: &Interrupt,
) -> PyResult<Option<T>> {
    let answer = Mutex::new(answer);
    loop {
        match py.detach(|| answer.lock().recv_timeout(SIGNAL_INTERVAL)) {
            Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(|_| {
                interrupt.trigger();
                py.detach(|| drop(answer.lock().recv()));
            })?,
            answer => return Ok(answer.ok()),
        }
    }
}

/// Runs work that may take long in another thread, so that Ctrl-C stops it.
pub(crate) fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Interrupt) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    let ((sender, answer), interrupt) = (mpsc::channel(), Interrupt::new());
    let own = interrupt.clone();
    thread().spawn(move || sender.send(Failure::catching(|| work(&own))).is_ok())?;
    wait(py, answer, &interrupt)?.unwrap_or_else(|| unreachable!("the thread always answers")).map_err(raised)
}
