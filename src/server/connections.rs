//! Accepting connections, and stopping in good order.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::extract::ConnectInfo;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::peer::OverTls;
use super::stream::{Limits, Stream};
use super::{Reloader, Server};
use crate::protocol::glue::Caller;

/// Under the usual limit of 1,024 open files, with room for the store's own.
const MAX_CONNECTIONS: usize = 960;
const HANDSHAKE: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 128 << 10;

#[cfg(feature = "runs")]
async fn tick(glue: crate::protocol::glue::Glue) {
    let mut was_failing = false;
    loop {
        let glue = glue.clone();
        let failure = tokio::task::spawn_blocking(move || glue.tick()).await.ok().and_then(Result::err);
        failure
            .iter()
            .filter(|_| !was_failing)
            .for_each(|error| tracing::warn!(%error, "cannot store the progress of runs"));
        was_failing = failure.is_some();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Whether the connection is to have TLS, and the stream once it has.
#[cfg_attr(not(feature = "tls"), allow(unused_variables))]
fn open(
    stream: Stream,
    settings: &Reloader,
) -> (bool, impl Future<Output = std::io::Result<Box<dyn Duplex>>> + use<>) {
    #[cfg(feature = "tls")]
    let certificate = settings.0.certificate.load_full();
    #[cfg(not(feature = "tls"))]
    let certificate = None::<()>;
    (certificate.is_some(), async move {
        #[cfg(feature = "tls")]
        if let Some(certificate) = certificate {
            return Ok(Box::new(tokio_rustls::TlsAcceptor::from(certificate).accept(stream).await?)
                as Box<dyn Duplex>);
        }
        Ok(Box::new(stream) as Box<dyn Duplex>)
    })
}

/// A connection, as the loop that accepts them sees it.
pub(super) struct Connection {
    /// When it was opened or last answered. `None` while it has a request under way.
    idle_since: Mutex<Option<Instant>>,
    close: Notify,
}

impl Connection {
    pub(super) fn begin_request(&self) {
        *self.idle_since.lock() = None;
    }

    pub(super) fn end_request(&self) {
        *self.idle_since.lock() = Some(Instant::now());
    }
}

/// Gives the next connection of either listener, with the caller that it acts as if it is one of Hive's.
async fn accept(
    http: &TcpListener,
    hive: Option<&(TcpListener, Caller)>,
) -> std::io::Result<((TcpStream, SocketAddr), Option<Caller>)> {
    let Some((hive, caller)) = hive else { return Ok((http.accept().await?, None)) };
    tokio::select! {
        accepted = http.accept() => Ok((accepted?, None)),
        accepted = hive.accept() => Ok((accepted?, Some(caller.clone()))),
    }
}

/// Serves a connection until it ends or is closed, and then gives up its place.
fn spawn(
    served: impl Future<Output = ()> + Send + 'static,
    state: Arc<Connection>,
    permit: OwnedSemaphorePermit,
) {
    tokio::spawn(async move {
        tokio::select! { () = served => {}, () = state.close.notified() => {} }
        drop(permit);
    });
}

/// Closes the connection that has been idle for longest, so that idle ones never keep a new client out.
fn close_idlest(connections: &[Weak<Connection>]) {
    let open = connections.iter().filter_map(Weak::upgrade);
    let idle = open.filter_map(|connection| {
        let since = *connection.idle_since.lock();
        Some((since?, connection))
    });
    idle.min_by_key(|(since, _)| *since).inspect(|(_, connection)| connection.close.notify_one());
}

impl Server {
    /// Serves until `stop` completes. It then takes no new request, and returns once those under way
    /// are answered. A connection that sends or reads nothing for the request timeout is closed.
    pub async fn serve(mut self, listener: TcpListener, stop: impl Future<Output = ()>) {
        #[cfg(feature = "runs")]
        let ticking = tokio::spawn(tick(self.glue.clone()));
        let (timeout, permits) = (self.request_timeout, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let limits = Arc::new(Limits { load: Arc::clone(&self.load), timeout });
        let (mut connections, settings) = (Vec::new(), self.reloader());
        let (hive, stopping) = (self.hive.take(), tokio::sync::watch::Sender::new(()));
        let shared = super::Service::new(self);
        let (service, shutdown, mut stop) =
            (TowerToHyperService::new(shared.router::<()>()), GracefulShutdown::new(), pin!(stop));
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(timeout).max_buf_size(BUFFER_BYTES);
        loop {
            let next = async {
                let accepted = accept(&listener, hive.as_ref()).await;
                if connections.len() >= 2 * MAX_CONNECTIONS {
                    connections.retain(|connection: &Weak<_>| connection.strong_count() > 0);
                }
                loop {
                    if permits.available_permits() == 0 {
                        close_idlest(&connections);
                    }
                    if let Ok(Ok(permit)) =
                        tokio::time::timeout(Duration::from_millis(50), Arc::clone(&permits).acquire_owned())
                            .await
                    {
                        break (permit, accepted);
                    }
                }
            };
            let (permit, accepted) = tokio::select! {
                next = next => next,
                () = &mut stop => break,
            };
            match accepted {
                #[cfg_attr(not(feature = "hive"), allow(unused_variables))]
                Ok(((stream, peer), of_hive)) => {
                    let _ = stream.set_nodelay(true);
                    let state = Arc::new(Connection {
                        idle_since: Mutex::new(Some(Instant::now())),
                        close: Notify::new(),
                    });
                    connections.push(Arc::downgrade(&state));
                    let stream = Stream::new(stream, Arc::clone(&limits));
                    #[cfg(feature = "hive")]
                    if let Some(caller) = of_hive.map(|caller| caller.source_ip(peer.ip().to_canonical())) {
                        let served = super::hive::serve(
                            Arc::clone(&shared),
                            caller,
                            stream,
                            Arc::clone(&state),
                            stopping.subscribe(),
                        );
                        spawn(served, state, permit);
                        continue;
                    }
                    let (service, own) = (service.clone(), Arc::clone(&state));
                    let (is_encrypted, opened) = open(stream, &settings);
                    let service = service_fn(move |mut request: Request<Incoming>| {
                        request.extensions_mut().insert(ConnectInfo(peer));
                        if is_encrypted {
                            request.extensions_mut().insert(OverTls);
                        }
                        own.begin_request();
                        let (reply, own) = (service.call(request), Arc::clone(&own));
                        async move {
                            let reply = reply.await;
                            own.end_request();
                            reply
                        }
                    });
                    let (http, watcher) = (http.clone(), shutdown.watcher());
                    let served = async move {
                        if let Ok(Ok(stream)) = tokio::time::timeout(timeout.min(HANDSHAKE), opened).await {
                            let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
                        }
                    };
                    spawn(served, state, permit);
                }
                Err(cause) => {
                    tracing::warn!(%cause, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop((listener, hive));
        stopping.send_replace(());
        limits.load.is_stopping.store(true, Ordering::Relaxed);
        #[cfg(feature = "runs")]
        drop((ticking.abort(), ticking.await));
        tracing::info!("stopping, once the requests under way are answered");
        let _ =
            tokio::time::timeout(2 * timeout, async { tokio::join!(shutdown.shutdown(), stopping.closed()) })
                .await;
    }
}
