//! Stopping long work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::error::{Error, ErrorKind, Result};

/// Stops the reads and transactions that were given it, from any thread. Clones are the same interrupt.
///
/// ```
/// use gluestore::model::Database;
/// use gluestore::{ErrorKind, Interrupt};
///
/// let (catalog, interrupt) = (gluestore::Store::in_memory()?.catalog(), Interrupt::new());
/// let stopped = catalog.with_interrupt(&interrupt).write(|tx| {
///     tx.create_database(Database::new("lake"))?;
///     Ok(interrupt.trigger())
/// });
/// assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
/// assert!(catalog.view()?.database("lake").is_err());
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// One that has not been triggered.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the work fail soon. A commit that is already being written is finished.
    pub fn trigger(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// The error is [`Interrupted`](ErrorKind::Interrupted) once it has been triggered.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(interrupted()) } else { Ok(()) }
    }
}

#[cold]
fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "the work was interrupted, and nothing was stored")
}

impl PartialEq for Interrupt {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Interrupt {}
