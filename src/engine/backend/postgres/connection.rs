//! One connection, used from any thread without an async runtime of the caller's.
//!
//! The calling thread polls both its request and the connection. A runtime in another thread only wakes it, so an answer takes one switch of threads.

use std::collections::HashMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How long a request may go unanswered before its connection is given up: one for a row, and one for megabytes.
pub(super) const SHORT: Duration = Duration::from_secs(4);
pub(super) const LONG: Duration = Duration::from_secs(30);

pub(super) type Parameters<'p> = &'p [&'p (dyn ToSql + Sync)];

pub(super) enum Failure {
    /// The connection is gone or cannot be made, which may mend. What was sent may have been done.
    Lost(String),
    /// The server has said no, or is not one that we may talk to.
    Refused(Option<SqlState>, String),
}

impl Failure {
    pub(super) fn code(&self) -> Option<&SqlState> {
        if let Self::Refused(code, _) = self { code.as_ref() } else { None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost(why) => write!(f, "cannot reach PostgreSQL: {why}"),
            Self::Refused(_, why) => write!(f, "PostgreSQL refused: {why}"),
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // The details of a server's error may quote a row.
        if let Some(answer) = error.as_db_error() {
            let (code, message) = (answer.code(), answer.message().to_owned());
            // A failed connection, a shutdown, a full server, a session that we left idle, or a primary that has become a standby.
            let is_lost =
                ["08", "57P", "53300", "25P03", "25P04"].iter().any(|start| code.code().starts_with(start));
            return if is_lost { Self::Lost(message) } else { Self::Refused(Some(code.clone()), message) };
        }
        let cause = std::error::Error::source(&error);
        let message = cause.map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        let network = cause.and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let is_of_tls =
            network.and_then(std::io::Error::get_ref).is_some_and(|inner| inner.is::<rustls::Error>());
        if error.is_closed() || (network.is_some() && !is_of_tls) {
            Self::Lost(message)
        } else {
            Self::Refused(None, message)
        }
    }
}

type Driver = Pin<Box<dyn Future<Output = Result<(), tokio_postgres::Error>> + Send>>;

pub(super) struct Connection {
    client: Client,
    /// `None` once the connection is lost.
    driver: Option<Driver>,
    runtime: Handle,
    /// In quotes. It stands for `{s}` in every statement.
    schema: Arc<str>,
    /// By the address of their text.
    statements: HashMap<usize, Statement>,
}

fn block_on<T>(
    runtime: &Handle,
    timeout: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let _context = runtime.enter();
    // The caller may be a task of another runtime, whose budget must not stop this.
    let answer = pollster::block_on(tokio::task::coop::unconstrained(tokio::time::timeout(timeout, work)));
    answer.unwrap_or_else(|_| Err(Failure::Lost(format!("no answer within {timeout:.0?}"))))
}

fn drive<T>(
    (runtime, driver): (&Handle, &mut Option<Driver>),
    timeout: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    let closed = || Failure::Lost("the connection was closed".to_owned());
    let running = driver.as_mut().ok_or_else(closed)?;
    let outcome = block_on(runtime, timeout, async {
        tokio::select! {
            biased;
            done = work => Ok(done?),
            ended = running => Err(ended.err().map_or_else(closed, |error| match Failure::from(error) {
                Failure::Lost(why) | Failure::Refused(_, why) => Failure::Lost(why),
            })),
        }
    });
    if matches!(outcome, Err(Failure::Lost(_))) {
        *driver = None;
    }
    outcome
}

impl Connection {
    /// A standby is refused, since it may lack commits that have been acknowledged.
    pub(super) fn open(
        runtime: &Handle,
        config: &Config,
        tls: &MakeRustlsConnect,
        schema: &Arc<str>,
    ) -> Result<Self, Failure> {
        let timeout = config.get_connect_timeout().copied().unwrap_or(SHORT);
        let (client, driver) = block_on(runtime, timeout, async { Ok(config.connect(tls.clone()).await?) })?;
        let mut connection = Self {
            client,
            driver: Some(Box::pin(driver)),
            runtime: runtime.clone(),
            schema: Arc::clone(schema),
            statements: HashMap::new(),
        };
        let Self { client, driver, .. } = &mut connection;
        let answer = drive((runtime, driver), timeout, client.simple_query("SELECT pg_is_in_recovery()"))?;
        if answer.iter().any(|message| matches!(message, SimpleQueryMessage::Row(row) if row.try_get(0).is_ok_and(|value| value == Some("t")))) {
            connection.close();
            return Err(Failure::Lost("the server is a standby".to_owned()));
        }
        Ok(connection)
    }

    pub(super) fn is_open(&self) -> bool {
        self.driver.is_some()
    }

    /// Runs one statement, which is a transaction of its own unless a script has begun one.
    pub(super) fn query(
        &mut self,
        text: &'static str,
        parameters: Parameters<'_>,
        timeout: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let Self { client, driver, runtime, schema, statements } = self;
        drive((runtime, driver), timeout, async {
            let statement = match statements.entry(text.as_ptr().addr()) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(new) => {
                    new.insert(client.prepare(&text.replace("{s}", schema)).await?)
                }
            };
            client.query(statement, parameters).await
        })
    }

    /// Runs several statements in one round trip.
    pub(super) fn script(&mut self, text: &str, timeout: Duration) -> Result<(), Failure> {
        let Self { client, driver, runtime, schema, .. } = self;
        drive((runtime, driver), timeout, client.batch_execute(&text.replace("{s}", schema)))
    }

    /// Says goodbye, so that the server logs no broken connection.
    pub(super) fn close(self) {
        let Self { client, driver, runtime, statements, .. } = self;
        drop((client, statements));
        driver.map(|driver| block_on(&runtime, Duration::from_millis(200), async { Ok(driver.await?) }));
    }
}
