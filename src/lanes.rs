//! State that threads keep apart, so that readers do not fight over cache lines.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::utils::CachePadded;

const LANES: usize = 8;

static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LANE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % LANES;
}

/// Threads take the lanes in turn, and share them when there are more threads than lanes.
#[derive(Default)]
pub(crate) struct Lanes<T>([CachePadded<T>; LANES]);

impl<T> Lanes<T> {
    #[inline]
    pub(crate) fn own(&self) -> &T {
        &self.0[LANE.with(|lane| *lane)]
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|lane| &**lane)
    }
}

/// A stand-in for a counted reference in each lane, so that threads which clone it do not write to one count.
pub(crate) struct StandIns<T>(OnceLock<Box<[OnceLock<T>; LANES]>>);

impl<T> StandIns<T> {
    pub(crate) fn turn_on(&self) {
        self.0.get_or_init(Box::default);
    }

    /// This thread's, if they are turned on.
    #[inline]
    pub(crate) fn own(&self, make: impl FnOnce() -> T) -> Option<&T> {
        Some(self.0.get()?[LANE.with(|lane| *lane)].get_or_init(make))
    }
}

impl<T> Default for StandIns<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

/// They stand for the original alone, so a copy has them turned off.
impl<T> Clone for StandIns<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}
