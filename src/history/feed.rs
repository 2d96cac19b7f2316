//! Following a store's commits as they are made.

use std::time::{Duration, Instant};

use crate::catalog::CommitInfo;
use crate::error::Result;
use crate::store::Store;

/// A store's commits in order and without gaps, those of other processes too.
///
/// It is only a position in the log, so no writer ever waits for it. To go on after a restart, keep
/// the number of the last commit handled. If the next one has been pruned, the error is
/// [`Expired`](crate::ErrorKind::Expired).
///
/// ```
/// # use gluestore::{Action, Store, model::Database};
/// # use std::time::Duration;
/// let store = Store::in_memory()?;
/// let mut feed = store.commits_after(0)?;
/// store.catalog().write(|tx| tx.create_database(Database::new("lake")))?;
///
/// let commit = feed.next_within(Duration::from_secs(5))?.unwrap();
/// assert_eq!((commit.number, commit.events[0].action), (1, Action::Created));
/// assert!(feed.next_within(Duration::ZERO)?.is_none());
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Feed {
    store: Store,
    last: u64,
}

impl Store {
    /// Follows the commits that come after the one with this number. 0 is the very start.
    pub fn commits_after(&self, commit: u64) -> Result<Feed> {
        let reader = self.engine().reader()?;
        let latest = reader.head().commit;
        reader.at(if commit < latest { commit + 1 } else { commit })?;
        Ok(Feed { store: self.clone(), last: commit })
    }
}

impl Feed {
    /// The next commit, or `None` if there is none within `timeout`. After an error it stays where it was.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<CommitInfo>> {
        let (engine, began) = (self.store.engine(), Instant::now());
        while engine.reader()?.head().commit <= self.last {
            match timeout.saturating_sub(began.elapsed()) {
                Duration::ZERO => return Ok(None),
                left => engine.await_commit(self.last, left.min(Duration::from_secs(3600))),
            }
        }
        let commit = self.store.commit_info(self.last + 1)?;
        self.last = commit.number;
        Ok(Some(commit))
    }
}
