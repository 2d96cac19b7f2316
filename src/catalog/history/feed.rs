//! Following a store's commits as they are made.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::catalog::{CommitInfo, Store};
use crate::engine::{CommitId, lost_in_failover};

/// A store's commits in order and without gaps, those of other processes too.
///
/// It is only a position in the log, so no writer ever waits for it. To go on after a restart, keep
/// the [id](CommitInfo::id) of the last commit handled, and pass it to [`Store::commits_after_id`]. If the next one has
/// been pruned, or the store does not have that one, the error is [`Expired`](crate::ErrorKind::Expired).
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
/// assert!(store.commits_after_id(commit.id)?.next_within(Duration::ZERO)?.is_none());
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Feed {
    store: Store,
    last: u64,
    /// That commit's id, unless it has been pruned, and the engine's era in which it was there.
    seen: (Option<CommitId>, u64),
}

impl Store {
    /// Follows the commits that come after the one with this number. 0 is the very start.
    ///
    /// A store that was restored from a backup uses the numbers of the lost commits again. So it refuses
    /// a number after the commit that was restored, which may be of either; [`Store::commits_after_id`] can tell.
    pub fn commits_after(&self, commit: u64) -> Result<Feed> {
        if let Some(restored) = self.engine().reader()?.restored_at()?.filter(|restored| *restored < commit) {
            let here = self.commit_id(commit).map_or(String::new(), |id| format!(" (here it is {id})"));
            return Err(Error::invalid(format!(
                "the store was restored at commit {restored}, so commit {commit} may be one that was lost; \
                 give the commit's id{here}, or go on after commit {restored}"
            )));
        }
        self.feed_after(commit)
    }

    /// Follows the commits that come after this one, if the store's history has it.
    pub fn commits_after_id(&self, commit: CommitId) -> Result<Feed> {
        self.feed_after(self.resolve_id(commit)?)
    }

    fn feed_after(&self, commit: u64) -> Result<Feed> {
        let reader = self.engine().reader()?;
        let (latest, seen) = (reader.head().commit, (CommitId::read(&reader, commit).ok(), reader.era()));
        reader.at(if commit < latest { commit + 1 } else { commit })?;
        Ok(Feed { store: self.clone(), last: commit, seen })
    }
}

impl Feed {
    /// The next commit, or `None` if there is none within `timeout`. After an error it stays where it was.
    ///
    /// The error is [`Replaced`](crate::ErrorKind::Replaced) if no more can come, as the store's file is no longer at its path.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<CommitInfo>> {
        let (store, began) = (self.store.clone(), Instant::now());
        while self.latest_commit()? <= self.last {
            store.engine().check_file()?;
            match timeout.saturating_sub(began.elapsed()) {
                Duration::ZERO => return Ok(None),
                left => store.engine().await_commit(self.last, left.min(Duration::from_secs(3600))),
            }
        }
        let commit = store.commit_info(self.last + 1)?;
        if store.engine().is_remote() {
            self.latest_commit()?;
        }
        (self.last, self.seen.0) = (commit.number, Some(commit.id));
        Ok(Some(commit))
    }

    /// The number of the last commit that was given.
    pub(crate) fn position(&self) -> u64 {
        self.last
    }

    /// It fails if a database has lost the last commit that was given.
    fn latest_commit(&mut self) -> Result<u64> {
        let (latest, era) =
            self.store.engine().reader().map(|reader| (reader.head().commit, reader.era()))?;
        if era != self.seen.1 {
            self.store.resolve_id(self.seen.0.ok_or_else(lost_in_failover)?)?;
            self.seen.1 = era;
        }
        Ok(latest)
    }
}
