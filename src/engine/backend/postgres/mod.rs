//! A store in a schema of PostgreSQL. docs/postgres.md describes its tables.
//!
//! # Protocol
//!
//! The one row of `head` names the root of the [chunks](tree) and the last record of the log. Every change of the store is one
//! statement, which moves that row only if it is still as the writer saw it. Each record has a random *tip*, so that two histories
//! never agree by their numbers alone. [Locks](locks) only spare writers from failing that test. A node that has been paused or
//! cut off may believe that it holds one, and can still store nothing stale.
//!
//! A read asks `head` whether anything is new, so it sees every commit that was acknowledged before it began.
//!
//! # A lost connection
//!
//! A statement that got no answer may have been stored, or may still be. So it is sent again until there is an answer. Only
//! one of the copies can move `head`, and once any has found it moved, none can. The one that moves it also leaves its token in
//! `attempts`, which then tells the truth. That look is a write, so that a synchronous standby has the commit before it is acknowledged.

mod connection;
mod locks;
mod pool;
mod tls;
mod tree;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio_postgres::error::SqlState;

use self::connection::{Failure, LONG, Parameters, SHORT};
use self::locks::Node;
use self::pool::Pool;
use self::tree::{PageCache, PageId, Root};
pub(in crate::engine) use self::writer::Writer;
use super::locks::{Held, Remote};
use super::{Access, Find, Freshness, LockName, Locks, Settings, Update, Url, VisitChunk, check_format};
use crate::base::error::{Error, ErrorKind, Result};

/// How long a change is sent again for, before its outcome is given up as unknown.
const SETTLING: Duration = Duration::from_secs(30);

const TABLES: &str = "
    CREATE TABLE {s}.head (gluestore_format bigint PRIMARY KEY, root bytea NOT NULL, checkpoint bigint NOT NULL,
        counters bytea NOT NULL, last_record bigint NOT NULL, tip bigint NOT NULL, awaits_copy boolean NOT NULL);
    CREATE TABLE {s}.log (number bigint PRIMARY KEY, previous_tip bigint NOT NULL, record bytea NOT NULL);
    CREATE TABLE {s}.pages (id bytea PRIMARY KEY, page bytea NOT NULL);
    CREATE TABLE {s}.garbage (root bytea PRIMARY KEY, pages bytea[] NOT NULL);
    CREATE TABLE {s}.attempts (writer bigint PRIMARY KEY, token bigint NOT NULL, made timestamptz NOT NULL);
    CREATE TABLE {s}.leases (node bigint PRIMARY KEY, expires timestamptz NOT NULL, since bigint, commits bigint[] NOT NULL,
        pins_pages boolean NOT NULL);
    CREATE TABLE {s}.locks (name text PRIMARY KEY, holder bigint, expires timestamptz NOT NULL DEFAULT '-infinity');
    INSERT INTO {s}.locks VALUES ('write'), ('checkpoint'), ('prune'), ('runs');";

/// A condition that always holds. While a commit waits for a standby that is away, it ends the statements that queue up behind it.
macro_rules! within_lock_timeout {
    () => {
        " AND set_config('lock_timeout', '3s', true) > '' "
    };
}

/// Columns that make a statement's commit wait for the disk and the standby, and warn us if that wait is cancelled.
macro_rules! durably {
    () => {
        "set_config('synchronous_commit', regexp_replace(current_setting('synchronous_commit'), '^(off|local)$', 'on'), true),
        set_config('client_min_messages', 'warning', true)"
    };
}

/// The end of each statement that changes the store, whose `moved` has a row if it has moved `head`. `$1` is the writer and `$2` the token.
macro_rules! noting_the_attempt {
    ($($changes:expr),*) => {
        concat!(
            $($changes,)*
            " INSERT INTO {s}.attempts SELECT $1, $2, now() FROM moved ON CONFLICT (writer) DO UPDATE SET token = $2, made = now() RETURNING ",
            durably!()
        )
    };
}
use {durably, noting_the_attempt, within_lock_timeout};

pub(in crate::engine) struct Backend {
    pool: Arc<Pool>,
    node: Arc<Node>,
    pub(super) locks: Arc<Locks>,
    pages: PageCache,
    /// Its rows in `attempts`: one for records, and one for roots.
    writers: [i64; 2],
    has_written: AtomicBool,
    awaits_copy: bool,
}

#[derive(Clone)]
pub(in crate::engine) struct State {
    root: Arc<Root>,
    pub(super) last_record: u64,
    tip: i64,
}

impl State {
    pub(super) fn ends_as(&self, other: &Self) -> bool {
        (self.last_record, self.tip) == (other.last_record, other.tip)
    }

    pub(super) fn has_pages_of(&self, other: &Self) -> bool {
        self.root.id == other.root.id
    }

    pub(super) fn on_pages_of(self, other: &Self) -> Self {
        Self { root: Arc::clone(&other.root), ..self }
    }
}

fn random() -> i64 {
    uuid::Uuid::new_v4().as_u64_pair().1.cast_signed()
}

fn malformed() -> Error {
    Error::damaged("a row in its schema is not as gluestore wrote it")
}

fn column<'r, T: tokio_postgres::types::FromSql<'r>>(row: &'r tokio_postgres::Row, at: usize) -> Result<T> {
    row.try_get(at).map_err(|_| malformed())
}

fn overtaken() -> Error {
    Error::new(
        ErrorKind::Busy,
        "nothing was stored, because this node lost its lock and another wrote first, or there was a failover; try again",
    )
}

/// Creates the tables if the schema has none, and refuses a schema that has others.
fn find_or_create(pool: &Pool, url: &Url, settings: &Settings) -> Result<()> {
    const CONTENTS: &str = "SELECT count(c.oid), count(a.attname), count(n.oid) FROM pg_catalog.pg_namespace n
        LEFT JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid
        LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND c.relname = 'head' AND a.attname = 'gluestore_format'
        WHERE n.nspname::text = $1";
    let contents = || {
        let rows = pool.query(CONTENTS, &[&url.schema()], LONG)?;
        let has = |at| Ok::<_, Error>(column::<i64>(rows.first().ok_or_else(malformed)?, at)? > 0);
        match (has(0)?, has(1)?) {
            (true, false) => Err(Error::new(
                ErrorKind::NotAStore,
                format!(
                    "the schema {} holds other things, and was left untouched; name another with ?schema=",
                    url.schema()
                ),
            )),
            (_, is_store) => Ok((is_store, has(2)?)),
        }
    };
    let (false, has_schema) = contents()? else { return Ok(()) };
    if !settings.may_create() {
        return Err(Error::new(ErrorKind::StoreMissing, "there is no store here"));
    }
    let counters =
        String::from_iter((settings.first_record)(settings)?.iter().map(|byte| format!("{byte:02x}")));
    // Creating a schema takes a right that the owner of an existing one may lack. The statements are one transaction.
    let script = format!(
        "{} {TABLES} INSERT INTO {{s}}.head VALUES ({}, '', 1, decode('{counters}', 'hex'), 1, {}, {})",
        if has_schema { "" } else { "CREATE SCHEMA {s};" },
        super::FORMAT,
        random(),
        settings.awaits_copy
    );
    let created = pool.retrying(|connection| connection.script(&script, LONG));
    // Whoever won a race made an empty store too.
    created.or_else(|failure| if contents()?.0 { Ok(()) } else { Err(failure.into()) })
}

impl Backend {
    pub(super) fn open(url: &Url, settings: &Settings) -> Result<Arc<Self>> {
        if settings.access == Access::Exclusive {
            return Err(Error::invalid("a store in PostgreSQL is always shared and durable"));
        }
        let pool = Arc::new(Pool::new(url, settings.busy_timeout)?);
        find_or_create(&pool, url, settings)?;
        let node = Node::start(&pool)?;
        Ok(Arc::new(Self {
            locks: Arc::new(Locks::through(node.clone(), settings.busy_timeout)),
            pages: PageCache::new(settings.cache_bytes / 2),
            writers: [random(), random()],
            has_written: AtomicBool::new(false),
            awaits_copy: settings.awaits_copy,
            pool,
            node,
        }))
    }

    pub(super) fn freshness(&self, state: &State) -> Result<Freshness> {
        // Behind a pooler, a connection may outlive its server's time as the primary.
        let rows = self.pool.retrying(|connection| {
            let rows = connection.query("SELECT tip, pg_is_in_recovery() FROM {s}.head", &[], SHORT)?;
            let is_standby = rows.iter().any(|row| row.try_get(1).unwrap_or(false));
            if is_standby { Err(connection.leave_standby()) } else { Ok(rows) }
        })?;
        let is_same = column::<i64>(rows.first().ok_or_else(malformed)?, 0)? == state.tip;
        Ok(if is_same { Freshness::Latest } else { Freshness::Unknown })
    }

    /// Reads what has changed since `known`. After a failover that may be less than it has.
    pub(super) fn read(&self, known: Option<&State>) -> Result<Update<State>> {
        const READ: &str = "SELECT gluestore_format, root, checkpoint, counters, last_record, tip, number, previous_tip, record, awaits_copy
            FROM {s}.head LEFT JOIN {s}.log
            ON number > (SELECT CASE WHEN root = $1 THEN $2 ELSE checkpoint END FROM {s}.head) ORDER BY number";
        let (root, after) =
            known.map(|known| (PageId::bytes_of(&known.root.id), known.last_record.cast_signed())).unzip();
        let rows = self.pool.query(READ, &[&root, &after], LONG)?;
        let head = rows.first().ok_or_else(malformed)?;
        let number = |row, at| column(row, at).map(i64::cast_unsigned);
        check_format(number(head, 0)?)?;
        if column::<bool>(head, 9)? && !self.awaits_copy {
            return Err(Error::new(
                ErrorKind::StoreMissing,
                "a copy into this schema has not finished; wait for it, or run it again",
            ));
        }
        let (id, tip) = (PageId::from_bytes(column(head, 1)?)?, column(head, 5)?);
        let continued = known.filter(|known| known.root.id == id);
        if let Some(known) = continued
            && column::<Option<i64>>(head, 7)?.unwrap_or(tip) != known.tip
        {
            return self.read(None);
        }
        let mut records = Vec::from_iter(continued.is_none().then_some((number(head, 2)?, column(head, 3)?)));
        for row in &rows {
            records.extend(
                column::<Option<Vec<u8>>>(row, 8)?
                    .map(|record| Ok::<_, Error>((number(row, 6)?, record)))
                    .transpose()?,
            );
        }
        let last_record = number(head, 4)?;
        if records.last().map(|(number, _)| *number).or(continued.map(|known| known.last_record))
            != Some(last_record)
        {
            return Err(Error::damaged(format!("record {last_record} of the log is missing")));
        }
        let root = continued.map_or_else(|| Arc::new(Root::new(id)), |known| Arc::clone(&known.root));
        Ok(Update { state: State { root, last_record, tip }, records, is_continued: continued.is_some() })
    }

    pub(super) fn append(&self, state: &State, record: &[u8]) -> Result<State> {
        const APPEND: &str = noting_the_attempt!(
            "WITH moved AS (UPDATE {s}.head SET last_record = $3, tip = $2 WHERE tip = $4",
            within_lock_timeout!(),
            "RETURNING 1), logged AS (INSERT INTO {s}.log SELECT $3, $4, $5 FROM moved)"
        );
        let next = State { root: Arc::clone(&state.root), last_record: state.last_record + 1, tip: random() };
        self.change(
            APPEND,
            (self.writers[0], next.tip),
            &[&next.last_record.cast_signed(), &state.tip, &record],
        )?;
        Ok(next)
    }

    /// Runs a statement that moves `head`, and finds out whether it did even if connections are lost.
    fn change(
        &self,
        statement: &'static str,
        (writer, token): (i64, i64),
        others: Parameters<'_>,
    ) -> Result<()> {
        const LOOK: &str = concat!(
            "UPDATE {s}.attempts SET made = now() WHERE writer = $1",
            within_lock_timeout!(),
            "RETURNING token, ",
            durably!()
        );
        let parameters = [&[&writer as _, &token as _], others].concat();
        let (mut is_in_doubt, mut timeout, began) = (false, 2 * SHORT, Instant::now());
        self.has_written.store(true, Ordering::Relaxed);
        loop {
            let moved = self.pool.retrying(|connection| {
                let answer = connection.query(statement, &parameters, timeout);
                is_in_doubt |= matches!(answer, Err(Failure::Lost(_)));
                // A large record may need longer.
                timeout = if is_in_doubt { 4 * SHORT } else { timeout };
                match answer?.is_empty() {
                    true if is_in_doubt => {
                        let rows = connection.query(LOOK, &[&writer], timeout)?;
                        Ok(rows
                            .first()
                            .is_some_and(|row| row.try_get::<_, i64>(0).is_ok_and(|own| own == token)))
                    }
                    is_refused => Ok(!is_refused),
                }
            });
            match moved {
                Ok(moved) => return if moved { Ok(()) } else { Err(overtaken()) },
                Err(failure) if !is_in_doubt => return Err(failure.into()),
                Err(failure) if began.elapsed() > SETTLING => {
                    return Err(Error::from(failure).with_kind(ErrorKind::OutcomeUnknown));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    pub(super) fn bytes(&self) -> Result<u64> {
        const BYTES: &str = "SELECT sum(pg_total_relation_size(c.oid))::bigint FROM pg_catalog.pg_class c
            JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname::text = $1 AND c.relkind = 'r'";
        let rows = self.pool.query(BYTES, &[&self.pool.schema()], LONG)?;
        column(rows.first().ok_or_else(malformed)?, 0).map(i64::cast_unsigned)
    }

    pub(super) fn errors(&self) -> u64 {
        self.pool.errors()
    }

    /// What it cannot take away expires.
    pub(super) fn close(&self) {
        const FORGET: &str = "DELETE FROM {s}.attempts WHERE writer = ANY($1) RETURNING set_config('synchronous_commit', 'off', true)";
        self.node.stop();
        if self.has_written.swap(false, Ordering::Relaxed) {
            self.pool.if_connected(|connection| connection.query(FORGET, &[&&self.writers[..]], SHORT));
        }
        self.pool.close();
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.close();
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.code() {
            Some(&SqlState::INVALID_CATALOG_NAME) => ErrorKind::StoreMissing,
            _ => ErrorKind::Io,
        };
        let is_of_pooler =
            [Some(&SqlState::DUPLICATE_PSTATEMENT), Some(&SqlState::INVALID_SQL_STATEMENT_NAME)]
                .contains(&failure.code());
        let advice =
            if is_of_pooler { "; a pooler must be in session mode, or keep prepared statements" } else { "" };
        Self::new(kind, format!("{failure}{advice}"))
    }
}
