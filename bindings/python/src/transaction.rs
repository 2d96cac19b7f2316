//! A transaction that lasts for a `with` block.
//!
//! The library's is a closure, so it runs in a thread of its own and takes its steps from a channel. It is rolled back when
//! the channel is dropped.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use gluestore::{Catalog, Interrupt, Result, Transaction, View};
use gluestore_common::{Failure, invalid};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::raised;
use crate::waiting::{thread, wait};

enum Step {
    Run(Box<dyn FnOnce(&mut Transaction) + Send>),
    Commit,
    RollBack,
}

/// The number of the commit, if there was a change to store.
type Ending = Result<Option<u64>>;

pub(crate) struct OpenTransaction {
    pub(crate) view: View,
    pub(crate) interrupt: Interrupt,
    steps: Sender<Step>,
    ending: Mutex<Option<Receiver<Ending>>>,
}

fn ended() -> PyErr {
    raised(invalid("the transaction has ended"))
}

impl OpenTransaction {
    /// Waits for the write lock. `running` is held until the transaction has ended.
    pub(crate) fn begin(
        py: Python<'_>,
        catalog: &Catalog,
        message: String,
        running: Arc<()>,
    ) -> PyResult<Self> {
        let interrupt = Interrupt::new();
        let (catalog, (steps, next_steps)) = (catalog.with_interrupt(&interrupt), mpsc::channel());
        let ((begin, begun), (end, ending)) = (mpsc::channel(), mpsc::channel());
        thread().spawn(move || {
            let committed = catalog.write(move |tx| {
                tx.set_message(&message);
                let _ = begin.send(View::clone(tx));
                loop {
                    match next_steps.recv() {
                        Ok(Step::Run(step)) => step(tx),
                        Ok(Step::Commit) => break,
                        Ok(Step::RollBack) | Err(_) => {
                            return Err(invalid("the transaction was rolled back"));
                        }
                    }
                }
                tx.set_message(message);
                Ok(())
            });
            drop(running);
            let _ = end.send(committed.map(|committed| committed.changed().then(|| committed.number())));
        })?;
        match wait(py, begun, &interrupt)? {
            Some(view) => Ok(Self { view, interrupt, steps, ending: Mutex::new(Some(ending)) }),
            None => Err(wait(py, ending, &interrupt)?.and_then(Result::err).map_or_else(ended, raised)),
        }
    }

    pub(crate) fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        step: impl FnOnce(&mut Transaction) -> Result<T, Failure> + Send + 'static,
    ) -> PyResult<T> {
        let ((sender, answer), interrupt) = (mpsc::channel(), self.interrupt.clone());
        let step = move |tx: &mut Transaction| {
            let mut has_returned = false;
            let outcome = Failure::catching(|| {
                let outcome = step(tx);
                has_returned = true;
                outcome
            });
            // What a panic left half done must not be committed.
            if !has_returned {
                interrupt.trigger();
            }
            let _ = sender.send(outcome);
        };
        self.steps.send(Step::Run(Box::new(step))).map_err(|_| ended())?;
        wait(py, answer, &self.interrupt)?.ok_or_else(ended)?.map_err(raised)
    }

    pub(crate) fn end(&self, py: Python<'_>, commits: bool) -> PyResult<Option<u64>> {
        let ending = self.ending.lock().take().ok_or_else(ended)?;
        let _ = self.steps.send(if commits { Step::Commit } else { Step::RollBack });
        let ending = wait(py, ending, &self.interrupt)?.ok_or_else(ended)?;
        if commits { ending.map_err(raised) } else { Ok(None) }
    }
}
