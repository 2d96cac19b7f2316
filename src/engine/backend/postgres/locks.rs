//! Locks and leases between nodes.
//!
//! A *lock* is a row of `locks`, held by an open transaction on a connection of its own. The server ends that transaction when
//! the connection closes, or when it has been idle for [`SILENCE`]. A thread keeps it from being idle for as long as this process runs.
//! The lock on runs is held for hours, and an open transaction would keep the server from vacuuming. So its row names its holder and expires.
//!
//! A *lease* is this node's row of `leases`. It keeps from pruning every commit from `since` on, and the earlier ones that it
//! lists. So a view of the latest commit needs no request while the node is busy. Another thread renews the lease, moves `since` up, and takes the row
//! away when the node has no views. A lease that gains an earlier commit waits for the lock that pruning holds, so that pruning
//! either sees it or has ended before the view checks that its commit is still there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_postgres::error::SqlState;

use super::connection::{Connection, Failure, SHORT};
use super::pool::Pool;
use super::{Held, LockName, Remote, column, random};
use crate::base::error::{Error, Result};

const SILENCE: Duration = Duration::from_secs(3);
const HEARTBEAT: Duration = Duration::from_millis(500);
const LEASE: Duration = Duration::from_secs(15);
/// How long a node with a queue of commits keeps the write lock, as it cannot see whether others wait.
const TURN: Duration = Duration::from_millis(10);
/// How many commits that no view reads any more stay in the lease until the next heartbeat.
const MAX_RECENT: usize = 256;

#[derive(Clone, Default, PartialEq)]
struct Lease {
    since: Option<u64>,
    commits: BTreeSet<u64>,
    pins_pages: bool,
}

#[derive(Default)]
struct Readers {
    /// How many pins each commit has. `None` stands for the pages.
    pins: BTreeMap<Option<u64>, usize>,
    /// The newest commits that were pinned since the last heartbeat.
    recent: BTreeSet<u64>,
    /// What the row is sure to keep, and when that was asked for.
    published: Option<(Lease, Instant)>,
}

impl Lease {
    fn keeps(&self, pin: Option<u64>) -> bool {
        pin.map_or(self.pins_pages, |commit| {
            self.since.is_some_and(|since| since <= commit) || self.commits.contains(&commit)
        })
    }
}

impl Readers {
    fn is_kept(&self, pin: Option<u64>) -> bool {
        self.published.as_ref().is_some_and(|(lease, asked)| lease.keeps(pin) && asked.elapsed() < LEASE / 2)
    }

    fn wanted(&self) -> Lease {
        let since = self.recent.last().copied();
        let commits = self
            .pins
            .keys()
            .flatten()
            .chain(&self.recent)
            .filter(|commit| since.is_none_or(|since| **commit < since));
        Lease { since, commits: commits.copied().collect(), pins_pages: self.pins.contains_key(&None) }
    }
}

pub(super) struct Node {
    id: i64,
    pool: Arc<Pool>,
    /// The connections that hold locks.
    holders: Mutex<Vec<Weak<Mutex<Option<Connection>>>>>,
    writing_since: Mutex<Option<Instant>>,
    readers: Mutex<Readers>,
    /// Held while the row is written. It says whether there may be one.
    publishing: Mutex<bool>,
    waits_for_pruning: AtomicU64,
    /// When it was last refused a lease, as a role that may only read is. Its views then fail if their commits are pruned.
    denied: Mutex<Option<Instant>>,
    /// `None` unless it wants the lock on runs, and then whether it still has that.
    has_runs: Mutex<Option<bool>>,
    heartbeats: Mutex<Vec<JoinHandle<()>>>,
    is_stopped: AtomicBool,
}

struct HeldLock {
    node: Arc<Node>,
    connection: Arc<Mutex<Option<Connection>>>,
    is_write: bool,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        if self.is_write {
            *self.node.writing_since.lock() = None;
        }
        // Closing the connection releases it too.
        if let Some(mut connection) = self.connection.lock().take()
            && connection.script("ROLLBACK", SHORT).is_ok()
        {
            self.node.pool.give_back(connection);
        }
    }
}

struct HeldRuns(Arc<Node>);

impl Drop for HeldRuns {
    fn drop(&mut self) {
        *self.0.has_runs.lock() = None;
        self.0.pool.if_connected(|connection| self.0.claim_runs(connection, Duration::ZERO));
    }
}

struct HeldPin(Arc<Node>, Option<u64>);

impl Drop for HeldPin {
    fn drop(&mut self) {
        let pins = &mut self.0.readers.lock().pins;
        match pins.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = pins.remove(&self.1),
        }
    }
}

impl Node {
    pub(super) fn start(pool: &Arc<Pool>) -> Result<Arc<Self>> {
        let node = Arc::new(Self {
            id: random(),
            pool: Arc::clone(pool),
            holders: Mutex::default(),
            writing_since: Mutex::default(),
            readers: Mutex::default(),
            publishing: Mutex::default(),
            waits_for_pruning: AtomicU64::new(0),
            denied: Mutex::default(),
            has_runs: Mutex::default(),
            heartbeats: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        });
        // A renewal may wait for a connection, and the locks must not lapse meanwhile.
        for beat in [Self::keep_locks, Self::renew] {
            let own = Arc::clone(&node);
            let heartbeat = thread::Builder::new().name("gluestore-heartbeat".to_owned()).spawn(move || {
                while {
                    thread::park_timeout(HEARTBEAT);
                    !own.is_stopped.load(Ordering::Acquire)
                } {
                    beat(&own);
                }
            });
            let heartbeat =
                heartbeat.map_err(|cause| Error::io("start a thread", cause)).inspect_err(|_| node.stop())?;
            node.heartbeats.lock().push(heartbeat);
        }
        Ok(node)
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::Release);
        let heartbeats = std::mem::take(&mut *self.heartbeats.lock());
        for heartbeat in heartbeats {
            heartbeat.thread().unpark();
            let _ = heartbeat.join();
        }
        if std::mem::take(&mut *self.publishing.lock()) {
            self.pool.if_connected(|connection| self.publish(connection, &Lease::default(), false));
        }
    }

    fn keep_locks(&self) {
        let holders = Vec::from_iter(self.holders.lock().iter().filter_map(Weak::upgrade));
        for holder in holders {
            holder
                .try_lock()
                .as_deref_mut()
                .and_then(Option::as_mut)
                .map(|connection| connection.script("SELECT 1", SHORT));
        }
    }

    /// Takes the lock on runs or extends it, for no time if it is to be released. Returns whether it was to be had.
    fn claim_runs(&self, connection: &mut Connection, time: Duration) -> Result<bool, Failure> {
        const CLAIM: &str = "UPDATE {s}.locks SET holder = $1, expires = now() + $2 * interval '1 second'
            WHERE name = 'runs' AND (holder = $1 OR expires <= now()) RETURNING set_config('synchronous_commit', 'off', true)";
        Ok(!connection.query(CLAIM, &[&self.id, &time.as_secs_f64()], SHORT)?.is_empty())
    }

    fn renew(&self) {
        self.pool.shrink();
        if let Some(has_runs) = &mut *self.has_runs.lock() {
            *has_runs = self.pool.once(|connection| self.claim_runs(connection, LEASE)).unwrap_or(false);
        }
        // Whoever is writing the row renews it.
        let Some(mut has_row) = self.publishing.try_lock() else { return };
        let (lease, asked) = {
            let readers = &mut *self.readers.lock();
            let lease = readers.wanted();
            readers.recent.clear();
            if let Some((published, asked)) = &mut readers.published {
                if *published == lease && asked.elapsed() < LEASE / 4 {
                    return;
                }
                // From now on only what both have is sure to be kept.
                published.commits = published
                    .commits
                    .iter()
                    .chain(&lease.commits)
                    .copied()
                    .filter(|commit| published.keeps(Some(*commit)) && lease.keeps(Some(*commit)))
                    .collect();
                published.since = published.since.zip(lease.since).map(|(old, new)| old.max(new));
                published.pins_pages &= lease.pins_pages;
            }
            (lease, Instant::now())
        };
        if *has_row && self.pool.once(|connection| self.publish(connection, &lease, false)).is_ok() {
            *has_row = lease != Lease::default();
            self.readers.lock().published = has_row.then_some((lease, asked));
        }
    }

    fn publish(
        &self,
        connection: &mut Connection,
        lease: &Lease,
        waits_for_pruning: bool,
    ) -> Result<(), Failure> {
        const PUT: &str = "INSERT INTO {s}.leases SELECT $1, now() + $2 * interval '1 second', $3, $4, $5
            WHERE NOT $6 OR EXISTS (SELECT 1 FROM {s}.locks WHERE name = 'prune' FOR SHARE)
            ON CONFLICT (node) DO UPDATE SET expires = excluded.expires, since = $3, commits = $4, pins_pages = $5
            RETURNING set_config('synchronous_commit', 'off', true)";
        const DELETE: &str =
            "DELETE FROM {s}.leases WHERE node = $1 RETURNING set_config('synchronous_commit', 'off', true)";
        if *lease == Lease::default() {
            return connection.query(DELETE, &[&self.id], SHORT).map(drop);
        }
        let (since, commits) = (
            lease.since.map(u64::cast_signed),
            Vec::from_iter(lease.commits.iter().map(|commit| commit.cast_signed())),
        );
        let parameters: super::Parameters<'_> =
            &[&self.id, &LEASE.as_secs_f64(), &since, &commits, &lease.pins_pages, &waits_for_pruning];
        connection.query(PUT, parameters, SHORT + SILENCE).map(drop)
    }

    /// Makes the row keep a pin that has been counted.
    fn extend_lease(&self, pin: Option<u64>) -> Result<()> {
        let mut has_row = self.publishing.lock();
        let (mut lease, asked) = {
            let readers = self.readers.lock();
            if readers.is_kept(pin) {
                return Ok(());
            }
            let mut lease = readers.wanted();
            // Pins go on relying on what the row keeps now.
            if let Some((published, _)) = &readers.published {
                lease.since = lease.since.into_iter().chain(published.since).min();
                lease.commits.extend(&published.commits);
                lease.pins_pages |= published.pins_pages;
            }
            (lease, Instant::now())
        };
        lease.commits.retain(|commit| lease.since.is_none_or(|since| *commit < since));
        match self.pool.retrying(|connection| self.publish(connection, &lease, true)) {
            Err(failure)
                if [Some(&SqlState::INSUFFICIENT_PRIVILEGE), Some(&SqlState::READ_ONLY_SQL_TRANSACTION)]
                    .contains(&failure.code()) =>
            {
                *self.denied.lock() = Some(Instant::now());
            }
            published => {
                *has_row = true;
                published?;
                self.waits_for_pruning.fetch_add(1, Ordering::SeqCst);
                self.readers.lock().published = Some((lease, asked));
            }
        }
        Ok(())
    }

    fn lock_row(self: &Arc<Self>, name: &str, wait: Duration) -> Result<Option<HeldLock>> {
        let script = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}; SET LOCAL statement_timeout = {};
            SELECT 1 FROM {{s}}.locks WHERE name = '{name}' FOR UPDATE{}",
            SILENCE.as_millis(),
            wait.as_millis().min(i32::MAX as u128),
            if wait.as_millis() == 0 { " NOWAIT" } else { "" },
        );
        let holder = self.pool.until_answered(|| {
            let mut connection = self.pool.take()?;
            let Err(failure) = connection.script(&script, wait.saturating_add(SHORT)) else {
                return Ok(Some(connection));
            };
            if connection.script("ROLLBACK", SHORT).is_ok() || !connection.is_open() {
                self.pool.give_back(connection);
            }
            let is_taken = [Some(&SqlState::LOCK_NOT_AVAILABLE), Some(&SqlState::QUERY_CANCELED)]
                .contains(&failure.code());
            if is_taken { Ok(None) } else { Err(failure) }
        })?;
        Ok(holder.map(|connection| {
            let (connection, mut holders) = (Arc::new(Mutex::new(Some(connection))), self.holders.lock());
            holders.retain(|holder| holder.strong_count() > 0);
            holders.push(Arc::downgrade(&connection));
            HeldLock { node: Arc::clone(self), connection, is_write: name == "write" }
        }))
    }
}

impl Remote for Node {
    fn lock(self: Arc<Self>, name: LockName, wait: Duration) -> Result<Option<Held>> {
        let row = match name {
            LockName::Write => "write",
            LockName::Checkpoint => "checkpoint",
            LockName::Runs => {
                let is_taken = self.pool.retrying(|connection| self.claim_runs(connection, LEASE))?;
                *self.has_runs.lock() = is_taken.then_some(true);
                return Ok(is_taken.then(|| Box::new(HeldRuns(self)) as Held));
            }
            _ => return Ok(Some(Box::new(()))),
        };
        let lock = self.lock_row(row, wait)?;
        if lock.as_ref().is_some_and(|lock| lock.is_write) {
            *self.writing_since.lock() = Some(Instant::now());
        }
        Ok(lock.map(|lock| Box::new(lock) as Held))
    }

    fn share(self: Arc<Self>, name: LockName) -> Result<Held> {
        let pin = if let LockName::Commit(commit) = name { Some(commit) } else { None };
        let is_kept = {
            let mut readers = self.readers.lock();
            *readers.pins.entry(pin).or_default() += 1;
            readers.recent.extend(pin);
            if readers.recent.len() > MAX_RECENT {
                readers.recent.pop_first();
            }
            readers.is_kept(pin) || self.denied.lock().is_some_and(|denied| denied.elapsed() < LEASE)
        };
        let held = HeldPin(Arc::clone(&self), pin);
        if !is_kept {
            self.extend_lease(pin)?;
        }
        Ok(Box::new(held))
    }

    fn waits_for_pruning(&self) -> u64 {
        self.waits_for_pruning.load(Ordering::SeqCst)
    }

    fn has_lost_runs(&self) -> bool {
        *self.has_runs.lock() == Some(false)
    }

    fn has_had_its_turn(&self) -> bool {
        self.writing_since.lock().is_some_and(|since| since.elapsed() > TURN)
    }

    fn fence(self: Arc<Self>, wait: Duration) -> Result<Option<(Held, Vec<Range<u64>>)>> {
        const LEASES: &str = "SELECT since, commits FROM {s}.leases WHERE node <> $1 AND expires > now()";
        let Some(lock) = self.lock_row("prune", wait)? else { return Ok(None) };
        let mut read = Vec::new();
        for row in self.pool.query(LEASES, &[&self.id], SHORT)? {
            read.extend(column::<Option<i64>>(&row, 0)?.map(|since| since.cast_unsigned()..u64::MAX));
            read.extend(
                column::<Vec<i64>>(&row, 1)?
                    .into_iter()
                    .map(i64::cast_unsigned)
                    .map(|commit| commit..commit.saturating_add(1)),
            );
        }
        Ok(Some((Box::new(lock), read)))
    }
}
