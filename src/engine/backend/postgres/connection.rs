//! One connection, used from any thread without an async runtime of the caller's.
//!
//! The calling thread polls both its request and the connection. A runtime in another thread only wakes it, so an answer takes one switch of threads.

use std::collections::HashMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, SimpleQueryMessage, Statement};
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
            // A failed connection, a shutdown, a full server, or a session that we left idle.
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

type Driver = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send>>;

/// Carries the connection's messages until it ends.
///
/// A commit whose wait for the standby is cancelled succeeds, with only a warning. That ends the connection here, so that it counts as unanswered.
fn driver_of<
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
>(
    mut connection: tokio_postgres::Connection<S, T>,
) -> Driver {
    Box::pin(async move {
        while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notice(notice) = message?
                && notice.routine() == Some("SyncRepWaitForLSN")
            {
                return Err(Failure::Lost(notice.message().to_owned()));
            }
        }
        Ok(())
    })
}

pub(super) struct Connection {
    client: Client,
    /// `None` once the connection is lost.
    driver: Option<Driver>,
    runtime: Handle,
    /// In quotes. It stands for `{s}` in every statement.
    schema: Arc<str>,
    /// By the address of their text.
    statements: HashMap<usize, Statement>,
    /// Its transactions are read-only by default, as on a former primary that has been fenced.
    pub(super) is_read_only: bool,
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
            done = work => done.map_err(|error| match error.as_db_error() {
                // The server may give up after it has written a commit.
                Some(last) if matches!(last.parsed_severity(), Some(Severity::Fatal | Severity::Panic)) => {
                    Failure::Lost(last.message().to_owned())
                }
                _ => error.into(),
            }),
            ended = running => Err(ended.err().map_or_else(closed, |failure| match failure {
                Failure::Lost(why) | Failure::Refused(_, why) => Failure::Lost(why),
            })),
        }
    });
    // If the server has become read-only, the next connection looks for another.
    if matches!(
        outcome,
        Err(Failure::Lost(_) | Failure::Refused(Some(SqlState::READ_ONLY_SQL_TRANSACTION), _))
    ) {
        *driver = None;
    }
    outcome
}

fn standby() -> Failure {
    Failure::Lost("the server is a standby".to_owned())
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
        let connect =
            |config: &Config| block_on(runtime, timeout, async { Ok(config.connect(tls.clone()).await?) });
        let (client, driver) = connect(config).or_else(|failure| match failure {
            // This is what `prefer` means to libpq.
            Failure::Refused(None, _) if config.get_ssl_mode() == SslMode::Prefer => {
                connect(config.clone().ssl_mode(SslMode::Disable)).map_err(|_| failure)
            }
            _ => Err(failure),
        })?;
        let mut driver = Some(driver_of(driver));
        let asked = client
            .simple_query("SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean");
        let answer = drive((runtime, &mut driver), timeout, asked)?;
        let [is_standby, is_read_only] = [0, 1].map(|at: usize| {
            answer.iter().any(|message| matches!(message, SimpleQueryMessage::Row(row) if row.try_get(at).is_ok_and(|value| value == Some("t"))))
        });
        let (runtime, schema, statements) = (runtime.clone(), Arc::clone(schema), HashMap::new());
        let connection = Self { client, driver, runtime, schema, statements, is_read_only };
        if is_standby {
            connection.close();
            return Err(standby());
        }
        Ok(connection)
    }

    pub(super) fn leave_standby(&mut self) -> Failure {
        self.driver = None;
        standby()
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
        let Self { client, driver, runtime, schema, statements, .. } = self;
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
        driver.map(|driver| block_on(&runtime, Duration::from_millis(200), driver));
    }
}
