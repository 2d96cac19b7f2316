//! [`Glue`] over HTTP, as an axum router to serve or to mount.
//!
//! [`Server`] has an example.

mod admission;
mod branches;
mod connections;
mod controls;
mod feed;
#[cfg(feature = "hive")]
mod hive;
mod monitoring;
mod peer;
mod settings;
mod signature;
mod stream;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "ui")]
mod ui;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::routing::{get, post};

use self::admission::{Admission, Demand, Load};
use self::monitoring::Metrics;
pub use self::peer::Network;
pub use self::settings::Reloader;
#[cfg(feature = "tls")]
pub use self::tls::Certificate;
use crate::catalog::upkeep::backup::Backup;
use crate::protocol::glue::{Baseline, Caller, Fault, Glue, Response};
use crate::services::access::Principals;
use crate::services::access::guard::Target;

/// A longer request is never a quick one.
const QUICK_BYTES: usize = 4096;

/// Settings for the router. It refuses requests that come from another site's page.
///
/// ```no_run
/// # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
/// use gluestore::{Store, glue::Glue, server::Server};
///
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:4566").await?;
/// Server::new(Glue::new(Store::open("lake.gluestore")?)).serve(listener, std::future::pending()).await;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Server {
    glue: Glue,
    caller: Caller,
    baseline: Option<Baseline>,
    max_requests: usize,
    request_timeout: Duration,
    is_local: bool,
    settings: Reloader,
    proxies: Vec<Network>,
    backup: Option<Backup>,
    load: Arc<Load>,
    hive: Option<(tokio::net::TcpListener, Caller)>,
}

struct Service {
    server: Server,
    admission: Admission,
    metrics: Metrics,
    followers: Arc<tokio::sync::Semaphore>,
    #[cfg(feature = "ui")]
    pages: ui::Memory,
}

impl Server {
    /// Answers Glue and STS `GetCallerIdentity` at `POST /`, Lake Formation at its paths, Iceberg REST under `/iceberg`, pages under `/ui`,
    /// and `GET /feed`, `GET /health` and `GET /metrics`. It answers the same for each branch under `/branches/NAME`.
    pub fn new(glue: Glue) -> Self {
        Self {
            glue,
            caller: Caller::default(),
            baseline: None,
            max_requests: 256,
            request_timeout: Duration::from_secs(60),
            is_local: false,
            settings: Reloader::default(),
            proxies: Vec::new(),
            backup: None,
            load: Arc::default(),
            hive: None,
        }
    }

    /// The account of requests whose access key is not one, the region of unsigned requests, and the branch outside `/branches`.
    pub fn default_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Takes only requests that are signed with a key of one of these principals, on every route but `/health`.
    ///
    /// Their policies decide what they may do, unless the [`Glue`] has an authorizer of its own.
    pub fn principals(mut self, principals: Principals) -> Self {
        if self.glue.authorizer.is_none() {
            self.glue = self.glue.authorizer(self.settings.clone());
        }
        self.settings.0.principals.store(Some(principals.into()));
        self
    }

    /// Makes [`Server::serve`] speak HTTPS, and nothing else.
    #[cfg(feature = "tls")]
    pub fn tls(self, certificate: Certificate) -> Self {
        self.settings.0.certificate.store(Some(certificate.0));
        self
    }

    /// Makes [`Server::serve`] answer the Hive Metastore's protocol here too, without TLS.
    ///
    /// It has no signatures, so whoever can connect acts as `caller`, in its catalog and on its branch.
    #[cfg(feature = "hive")]
    pub fn hive(self, listener: tokio::net::TcpListener, caller: Caller) -> Self {
        Self { hive: Some((listener, caller)), ..self }
    }

    /// Trusts a proxy that takes HTTPS for this server. Its `X-Forwarded-For` and `X-Forwarded-Proto` are believed.
    pub fn trusted_proxy(mut self, proxy: Network) -> Self {
        self.proxies.push(proxy);
        self
    }

    /// Adds to the metrics how far this backup is behind the store. The server only lists it, and saves nothing.
    pub fn watch_backup(self, backup: Backup) -> Self {
        Self { backup: Some(backup), ..self }
    }

    /// What replaces the principals and the certificate while the server runs.
    pub fn reloader(&self) -> Reloader {
        self.settings.clone()
    }

    /// Adds `POST /_gluestore/reset` and `POST /moto-api/reset`, which return to `baseline`, and the routes that steer runs.
    pub fn test_controls(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    /// How many requests may be under way, queued writes included, which may take three quarters. More get `ThrottlingException`. 256 by default.
    pub fn max_requests(self, count: usize) -> Self {
        Self { max_requests: count.clamp(1, 1 << 20), ..self }
    }

    /// How long a request may take to arrive, and then to be answered. 60 seconds by default.
    pub fn request_timeout(self, timeout: Duration) -> Self {
        Self { request_timeout: timeout.min(Duration::from_secs(86_400)), ..self }
    }

    /// Takes a `GET` only if it is addressed to an IP address or to a name that is not in public DNS. Off by default.
    ///
    /// On a loopback address this keeps a web page from reading the catalog by rebinding its own name.
    pub fn local_names_only(self, is_local: bool) -> Self {
        Self { is_local, ..self }
    }

    /// The router, which needs a tokio runtime with its timer on.
    pub fn router<S>(self) -> Router<S> {
        Service::new(self).router()
    }
}

impl Service {
    fn new(server: Server) -> Arc<Self> {
        Arc::new(Self {
            admission: Admission::new(
                Arc::clone(&server.load),
                server.max_requests,
                server.glue.request_limit(),
            ),
            metrics: Metrics::new(server.glue.store()),
            server,
            followers: tokio::sync::Semaphore::new(feed::MAX_FOLLOWERS).into(),
            #[cfg(feature = "ui")]
            pages: ui::Memory::default(),
        })
    }

    fn router<S>(self: &Arc<Self>) -> Router<S> {
        let mut router = branches::routes();
        for base in ["", branches::BASE] {
            router = router
                .route(&format!("{base}/"), post(call))
                .route(&format!("{base}/feed"), get(feed::feed))
                .route(&format!("{base}/health"), get(monitoring::health))
                .route(&format!("{base}/metrics"), get(monitoring::metrics));
            for operation in Glue::path_operations() {
                router = router.route(&format!("{base}/{operation}"), post(call));
            }
            if self.server.baseline.is_some() {
                router = router.merge(controls::routes(base));
            }
            #[cfg(feature = "iceberg")]
            {
                router = router.route(&format!("{base}/iceberg/v1/{{*path}}"), axum::routing::any(iceberg));
            }
            #[cfg(feature = "ui")]
            {
                router = router.merge(ui::routes(base));
            }
        }
        router.with_state(Arc::clone(self))
    }
}

impl Server {
    fn principals_now(&self) -> Option<Arc<Principals>> {
        self.settings.0.principals.load_full()
    }

    fn caller(&self, parts: &Parts, body: &[u8]) -> Result<Caller, Response> {
        let caller = match &*self.settings.0.principals.load() {
            Some(principals) => signature::verify(principals, parts, body, &self.caller.region)?,
            None => self.caller.signed(header(parts, "authorization")),
        };
        Ok(self.placed(caller, parts))
    }

    /// The caller with the address that it calls from, on the branch that its request is for.
    fn placed(&self, mut caller: Caller, parts: &Parts) -> Caller {
        caller.branch.clone_from(&self.caller.branch);
        let caller = branches::split(parts.uri.path()).0.into_iter().fold(caller, Caller::branch);
        self.source_ip(parts).into_iter().fold(caller, Caller::source_ip)
    }

    /// For gluestore's own actions, which reach beyond one catalog. Only an identity policy can allow them.
    fn require(&self, caller: &Caller, action: &str) -> crate::base::error::Result<()> {
        let session = self.glue.session(caller, None, None)?;
        session.check(|guard| guard.require(action, Target::Arn(&session.catalog.arn("catalog"))))
    }
}

fn to_http(answer: Response) -> axum::response::Response {
    to_http_with(answer, Body::from)
}

fn to_http_with(answer: Response, body: impl FnOnce(Vec<u8>) -> Body) -> axum::response::Response {
    let (status, headers) = (answer.status, answer.headers());
    let mut response = axum::response::Response::new(body(answer.body));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    for (name, value) in headers.filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?)))
    {
        response.headers_mut().insert(name, value);
    }
    response
}

fn is_local_name(host: &str) -> bool {
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name).to_ascii_lowercase();
    !name.contains('.')
        || name.parse::<std::net::Ipv4Addr>().is_ok()
        || [".localhost", ".internal", ".local"].iter().any(|end| name.ends_with(end))
}

fn header<'p>(parts: &'p Parts, name: &str) -> Option<&'p str> {
    parts.headers.get(name).and_then(|value| value.to_str().ok())
}

impl Service {
    /// A transaction that has begun cannot be stopped, so a write that times out has an unknown outcome. None begins after that.
    async fn on_own_thread(&self, work: impl FnOnce() -> Response + Send + 'static) -> Response {
        let timeout = self.server.request_timeout;
        match tokio::time::timeout(timeout, tokio::task::spawn_blocking(work)).await {
            Ok(answer) => answer.unwrap_or_else(|cause| Fault::internal(cause).into_response()),
            Err(_) => Fault::internal(format_args!(
                "no answer within {timeout:?}; a write may or may not be stored"
            ))
            .into_response(),
        }
    }

    /// A browser puts an `Origin` on every request but a `GET`, also after DNS rebinding, and no AWS client does.
    fn refuse_web_page(&self, parts: &Parts) -> Result<(), Response> {
        let is_rebound = self.server.is_local
            && parts.method.is_safe()
            && !header(parts, "host").is_none_or(is_local_name);
        let message = match parts.headers.contains_key(header::ORIGIN) {
            true => "gluestore does not take requests from web pages.",
            false if is_rebound => {
                "Address the server as localhost or by its IP address, or start it with --allow-remote."
            }
            false => return Ok(()),
        };
        Err(Response { status: 403, ..Fault::new("AccessDeniedException", message).into_response() })
    }

    /// Every route that reads or changes the store comes through here. A quick request stays on this thread if it is short too.
    async fn answer(
        self: &Arc<Self>,
        request: Request,
        demand: Demand,
        work: impl FnOnce(&Server, &Caller, &Parts, &[u8]) -> Response + Send + 'static,
    ) -> Response {
        let (parts, body) = request.into_parts();
        let admitted = match self.refuse_web_page(&parts) {
            Ok(()) => self.admission.admit(body, demand, self.server.request_timeout).await,
            Err(refusal) => Err(refusal),
        };
        let admitted = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => return refusal,
        };
        let reads_a_file = || memchr::memmem::find(admitted.body(), b"AttributesToGet").is_some();
        let (is_quick, service) = (
            demand == Demand::Quick
                && !self.server.glue.store().engine().is_remote()
                && admitted.body().len() < QUICK_BYTES
                && !reads_a_file(),
            Arc::clone(self),
        );
        let deadline = Instant::now().checked_add(self.server.request_timeout);
        // The request counts as under way until the work ends, even if its client has gone.
        let answer = move || match service.server.caller(&parts, admitted.body()) {
            Ok(mut caller) => {
                caller.deadline = deadline.filter(|_| !is_quick);
                work(&service.server, &caller, &parts, admitted.body())
            }
            Err(refusal) => refusal,
        };
        if is_quick { answer() } else { self.on_own_thread(answer).await }
    }
}

async fn call(State(service): State<Arc<Service>>, request: Request) -> axum::response::Response {
    let (began, target) =
        (Instant::now(), request.headers().get("x-amz-target").and_then(|value| value.to_str().ok()));
    let (_, path) = branches::split(request.uri().path());
    let name = target.map_or(path.strip_prefix('/'), |target| target.rsplit('.').next());
    let operation = Glue::operations().find(|known| Some(*known) == name).unwrap_or("other");
    // The path decides which operation is run.
    let demand = if path == "/" || target.is_none() { Demand::of(operation) } else { Demand::Write };
    let work = |server: &Server, caller: &Caller, parts: &Parts, body: &[u8]| {
        server.glue.call_http(
            caller,
            branches::split(parts.uri.path()).1,
            header(parts, "x-amz-target"),
            body,
        )
    };
    let answer = service.answer(request, demand, work).await;
    service.metrics.record(operation, &answer, began.elapsed());
    to_http_with(answer, |body| service.server.load.counted(body).into())
}

#[cfg(feature = "iceberg")]
async fn iceberg(State(service): State<Arc<Service>>, request: Request) -> axum::response::Response {
    let (began, uri) = (Instant::now(), request.uri());
    let path = branches::split(uri.path()).1.strip_prefix("/iceberg/v1/").unwrap_or_default();
    let target = crate::protocol::iceberg_rest::Target::new(
        request.method().as_str(),
        path,
        uri.query().unwrap_or_default(),
    );
    let (operation, demand) =
        (target.operation(), if request.method().is_safe() { Demand::Read } else { Demand::Write });
    let answer = crate::protocol::iceberg_rest::reworded(
        service
            .answer(request, demand, move |server, caller, _, body| target.answer(&server.glue, caller, body))
            .await,
    );
    service.metrics.record(operation, &answer, began.elapsed());
    to_http_with(answer, |body| service.server.load.counted(body).into())
}
