//! Closing a store.

use std::sync::atomic::Ordering;

use super::Engine;
use super::backend::{Access, LockName};
use crate::base::error::{Error, ErrorKind, Result};

impl Engine {
    /// Waits for the writes under way, and closes the file. It is closed even if this fails.
    pub(crate) fn close(&self) -> Result<()> {
        let _one_at_a_time = self.closer.lock();
        if self.is_closing.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let is_writer = self.settings.access != Access::ReadOnly && !self.is_temporary && !self.is_remote();
        let folded = if is_writer { self.remove_log_if_last() } else { Ok(()) };
        let _no_writers = self.exclude_writers();
        self.await_checkpoint();
        self.latest.refuse(Error::invalid("the store has been closed; open it again"));
        // Closing releases every lock, and a compaction may still be writing under this one.
        self.latest.backend.locks().await_own_release(LockName::Checkpoint);
        self.release_idle_pins();
        self.latest.backend.close();
        folded.map_err(|error| self.not_closed_cleanly(error))
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    /// This only makes the file smaller and quicker to open, so it is left to the last writer, and waits for no other process.
    fn remove_log_if_last(&self) -> Result<()> {
        let locks = self.latest.backend.locks();
        self.presence.lock().writable = None;
        let state = &self.latest.check_file()?.state;
        if !(state.has_log() || self.has_written.load(Ordering::Relaxed))
            || locks.is_held(LockName::Writable)?
        {
            return Ok(());
        }
        locks.stop_waiting();
        let removed = self.lock_for_writing().and_then(|(_writing, base)| {
            self.await_sync(base.failures)?;
            self.latest.truncate(&self.latest.lock_checkpoint()?, u64::MAX)
        });
        match removed {
            Err(error) if error.kind() != ErrorKind::Busy => Err(error),
            _ => Ok(()),
        }
    }

    fn not_closed_cleanly(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Io | ErrorKind::OutcomeUnknown if self.settings.durable => error
                .with_kind(ErrorKind::Io)
                .within("every commit is stored, but the last write on closing failed"),
            ErrorKind::Io | ErrorKind::OutcomeUnknown => error
                .with_kind(ErrorKind::OutcomeUnknown)
                .within("closing the store failed, so the commits since the last sync may be lost"),
            _ => error,
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!(%error, "the store was not closed cleanly");
        }
    }
}
