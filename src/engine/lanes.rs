//! State that threads keep apart, so that readers do not fight over cache lines.

use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::utils::CachePadded;

const LANES: usize = 8;

static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LANE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % LANES;
}

/// Threads take the lanes in turn, and share them when there are more threads than lanes.
#[derive(Default)]
pub(super) struct Lanes<T>([CachePadded<T>; LANES]);

impl<T> Lanes<T> {
    #[inline]
    pub(super) fn own(&self) -> &T {
        &self.0[LANE.with(|lane| *lane)]
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|lane| &**lane)
    }
}
