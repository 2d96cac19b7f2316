//! The connections of one opening, which follow the primary from server to server.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio_postgres::config::ChannelBinding;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{Connection, Failure, Parameters, SHORT};
use super::{Url, tls};
use crate::base::error::{Error, Result};

/// How many requests may be under way. Each lock that is held has a connection besides.
const MAX_REQUESTS: usize = 8;
const MAX_IDLE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Connections {
    /// Each with the time of its last use, the latest last.
    idle: Vec<(Connection, Instant)>,
    requests: usize,
}

pub(super) struct Pool {
    servers: Vec<Config>,
    /// The one that last was the primary.
    current: AtomicUsize,
    tls: MakeRustlsConnect,
    schema: String,
    connections: Mutex<Connections>,
    has_room: Condvar,
    /// How long a request tries to reach a server. Until one has answered, it tries once.
    timeout: Duration,
    has_connected: AtomicBool,
    is_closed: AtomicBool,
    errors: AtomicU64,
    runtime: Handle,
    /// Dropping the sender ends the thread.
    reactor: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

/// The password that libpq's file has for a server.
fn filed_password(url: &Url, wanted: [&str; 4]) -> Option<String> {
    let path =
        url.get("passfile").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    std::fs::read_to_string(path).ok()?.lines().find_map(|line| {
        let (mut fields, mut signs) = (vec![String::new()], line.chars());
        while let Some(sign) = signs.next() {
            match sign {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(signs.next()?),
                _ => fields.last_mut()?.push(sign),
            }
        }
        fields
            .iter()
            .zip(wanted)
            .all(|(own, wanted)| own == "*" || own == wanted)
            .then(|| fields.get(4).cloned())?
    })
}

fn configs(url: &Url, mut common: Config) -> Result<Vec<Config>> {
    let seconds = url.get("connect_timeout").map(|text| text.parse::<u32>()).transpose();
    let seconds = seconds.map_err(|_| Error::invalid("connect_timeout must be a number of seconds"))?;
    let user = url.get("user").or_else(|| std::env::var("USER").ok());
    let user =
        user.ok_or_else(|| Error::invalid("the URL names no user; write postgres://USER@HOST/DATABASE"))?;
    let database = url.get("dbname").unwrap_or_else(|| user.clone());
    common
        .user(&user)
        .dbname(&database)
        .application_name(url.get("application_name").unwrap_or("gluestore".to_owned()));
    common.connect_timeout(
        seconds.filter(|seconds| *seconds > 0).map_or(SHORT, |seconds| Duration::from_secs(seconds.into())),
    );
    common.channel_binding(match url.get("channel_binding").as_deref() {
        Some("disable") => ChannelBinding::Disable,
        None | Some("prefer") => ChannelBinding::Prefer,
        Some("require") => ChannelBinding::Require,
        Some(_) => return Err(Error::invalid("channel_binding must be disable, prefer or require")),
    });
    url.get("options").map(|options| common.options(options));
    let config = |(host, port): (String, u16)| {
        let (mut config, name) = (common.clone(), if host.starts_with('/') { "localhost" } else { &host });
        let password =
            url.get("password").or_else(|| filed_password(url, [name, &port.to_string(), &database, &user]));
        password.map(|password| config.password(password));
        // libpq asks for no TLS on a Unix socket.
        if host.starts_with('/') {
            config.ssl_mode(tokio_postgres::config::SslMode::Disable);
        }
        config.host(host).port(port);
        config
    };
    Ok(url.servers()?.into_iter().map(config).collect())
}

impl Pool {
    pub(super) fn new(url: &Url, timeout: Duration) -> Result<Self> {
        let ((mode, tls), mut common) = (tls::connector(url)?, Config::new());
        common.ssl_mode(mode);
        let (servers, failed) = (configs(url, common)?, |cause| Error::io("start a thread", cause));
        let ((stop, mut stopped), (started, runtime)) = (oneshot::channel(), std::sync::mpsc::channel());
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Err(cause) => drop(started.send(Err(cause))),
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                // A timeout that ends after the next of these ticks can be set without waking this thread.
                runtime.block_on(async {
                    while tokio::time::timeout(Duration::from_secs(1), &mut stopped).await.is_err() {}
                });
                runtime.shutdown_background();
            }
        };
        let reactor =
            thread::Builder::new().name("gluestore-postgres".to_owned()).spawn(run).map_err(failed)?;
        Ok(Self {
            servers,
            current: AtomicUsize::new(0),
            tls,
            schema: url.schema().to_owned(),
            connections: Mutex::default(),
            has_room: Condvar::new(),
            timeout: timeout.max(Duration::from_secs(1)),
            has_connected: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            errors: AtomicU64::new(0),
            runtime: runtime.recv().map_err(std::io::Error::other).flatten().map_err(failed)?,
            reactor: Mutex::new(Some((stop, reactor))),
        })
    }

    pub(super) fn schema(&self) -> &str {
        &self.schema
    }

    pub(super) fn errors(&self) -> u64 {
        self.errors.load(Ordering::Relaxed)
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let (first, schema) =
            (self.current.load(Ordering::Relaxed), Arc::from(format!("\"{}\"", self.schema)));
        let (mut read_only, mut failures) = (None, Vec::new());
        for nth in (first..first + self.servers.len()).map(|nth| nth % self.servers.len()) {
            match Connection::open(&self.runtime, &self.servers[nth], &self.tls, &schema) {
                Ok(connection) if connection.is_read_only => _ = read_only.get_or_insert(connection),
                Ok(connection) => {
                    self.current.store(nth, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(failure) => failures.push(failure),
            }
        }
        read_only.ok_or_else(|| match failures.iter().any(|failure| matches!(failure, Failure::Lost(_))) {
            false => failures.swap_remove(0),
            true => {
                let reasons = failures.into_iter().map(|(Failure::Lost(why) | Failure::Refused(_, why))| why);
                Failure::Lost(Vec::from_iter(reasons).join("; "))
            }
        })
    }

    /// A connection of the caller's own, until it [gives it back](Self::give_back).
    pub(super) fn take(&self) -> Result<Connection, Failure> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(Failure::Refused(None, "the store has been closed".to_owned()));
        }
        let idle = self.connections.lock().idle.pop().map(|(connection, _)| connection);
        idle.map_or_else(|| self.connect().inspect(|_| self.has_connected.store(true, Ordering::Relaxed)), Ok)
    }

    pub(super) fn give_back(&self, connection: Connection) {
        let mut connections = self.connections.lock();
        if !connection.is_open() {
            // Whatever cut this one has most likely cut them all.
            connections.idle.clear();
        } else if !self.is_closed.load(Ordering::Relaxed) {
            connections.idle.push((connection, Instant::now()));
        }
    }

    /// Runs `attempt` until it has reached a server, or the time is up.
    pub(super) fn until_answered<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (began, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            let failure = match attempt() {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            // A database whose transactions are serializable by default asks for this.
            let may_mend = matches!(failure, Failure::Lost(_))
                || failure.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE);
            self.errors.fetch_add(1, Ordering::Relaxed);
            tracing::debug!(%failure, "a request to the store's database failed");
            if !may_mend || !self.has_connected.load(Ordering::Relaxed) || began.elapsed() > self.timeout {
                return Err(failure);
            }
            thread::sleep(pause);
            pause = (2 * pause).clamp(Duration::from_millis(10), MAX_PAUSE);
        }
    }

    pub(super) fn once<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut connection = self.take()?;
        let outcome = work(&mut connection);
        self.give_back(connection);
        outcome
    }

    /// `work` may be run again, so doing it twice must do no harm.
    pub(super) fn retrying<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.until_answered(|| {
            let mut connections = self.connections.lock();
            if self
                .has_room
                .wait_while_for(
                    &mut connections,
                    |connections| connections.requests == MAX_REQUESTS,
                    self.timeout,
                )
                .timed_out()
            {
                return Err(Failure::Lost("every connection is waiting for an answer".to_owned()));
            }
            connections.requests += 1;
            drop(connections);
            let outcome = self.once(&mut work);
            self.connections.lock().requests -= 1;
            self.has_room.notify_one();
            outcome
        })
    }

    pub(super) fn query(
        &self,
        text: &'static str,
        parameters: Parameters<'_>,
        timeout: Duration,
    ) -> Result<Vec<Row>, Failure> {
        self.retrying(|connection| connection.query(text, parameters, timeout))
    }

    /// For tidying up, which is not worth a wait for a server that is down.
    pub(super) fn if_connected<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Failure>) {
        let idle = self.connections.lock().idle.pop();
        if let Some((mut connection, _)) = idle {
            let _ = work(&mut connection).inspect_err(|failure| tracing::debug!(%failure, "cannot tidy up"));
            self.give_back(connection);
        }
    }

    /// Gives back to the server all but one of the connections that a burst of requests has left.
    pub(super) fn shrink(&self) {
        let idle = {
            let idle = &mut self.connections.lock().idle;
            let old = idle.iter().take_while(|(_, used)| used.elapsed() > MAX_IDLE).count();
            Vec::from_iter(idle.drain(..old.min(idle.len().saturating_sub(1))))
        };
        idle.into_iter().for_each(|(connection, _)| connection.close());
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        let idle = std::mem::take(&mut self.connections.lock().idle);
        idle.into_iter().for_each(|(connection, _)| connection.close());
    }
}

/// Not on closing, since a request that is still under way needs the timer.
impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
        if let Some((stop, reactor)) = self.reactor.get_mut().take() {
            drop(stop);
            let _ = reactor.join();
        }
    }
}
