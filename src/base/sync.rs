//! The locks and threads of the commit protocol. With `--cfg shuttle` they are those of a model checker.

#[cfg(not(shuttle))]
use std::sync as inner;
use std::sync::{PoisonError, TryLockError};
#[cfg(not(shuttle))]
pub(crate) use std::thread;

#[cfg(not(shuttle))]
pub(crate) use crossbeam::sync::{Parker, Unparker};
#[cfg(shuttle)]
use shuttle::sync as inner;
#[cfg(shuttle)]
pub(crate) use shuttle::thread;

pub(crate) use self::inner::{MutexGuard, atomic};

/// A mutex that a panic does not poison. Unlike parking_lot's, it does not yield over and over before it sleeps.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(inner::Mutex<T>);

impl<T> Mutex<T> {
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Condvar(inner::Condvar);

impl Condvar {
    pub(crate) fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.0.wait_while(guard, condition).unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

#[cfg(shuttle)]
pub(crate) type Unparker = thread::Thread;

#[cfg(shuttle)]
pub(crate) struct Parker(Unparker);

#[cfg(shuttle)]
impl Parker {
    pub(crate) fn new() -> Self {
        Self(thread::current())
    }

    pub(crate) fn unparker(&self) -> &Unparker {
        &self.0
    }

    pub(crate) fn park(&self) {
        thread::park();
    }
}
