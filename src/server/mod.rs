//! [`Glue`] over HTTP, as an axum router to serve or to mount.
//!
//! ```no_run
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! use gluestore::{Store, glue::Glue, server::Server};
//!
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:4566").await?;
//! Server::new(Glue::new(Store::open("lake.gluestore")?)).serve(listener, std::future::pending()).await;
//! # Ok(()) }
//! ```

mod admission;
mod connections;
mod monitoring;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::routing::{get, post};

use self::admission::Admission;
use self::monitoring::Metrics;
use crate::glue::{Baseline, Caller, Fault, Glue, Response};

/// These read a row or two, which takes less than handing them to another thread does.
const QUICK: [&str; 3] = ["AWSGlue.GetTable", "AWSGlue.GetDatabase", "AWSGlue.GetPartition"];
const QUICK_BYTES: usize = 4096;

/// Settings for the router. It has no authentication, and refuses requests that come from a web page.
#[derive(Debug)]
#[must_use]
pub struct Server {
    glue: Glue,
    caller: Caller,
    baseline: Option<Baseline>,
    max_requests: usize,
    request_timeout: Duration,
}

struct Service {
    server: Server,
    admission: Admission,
    metrics: Metrics,
}

impl Server {
    /// Answers Glue and STS `GetCallerIdentity` at `POST /`, and `GET /health` and `GET /metrics`.
    pub fn new(glue: Glue) -> Self {
        Self {
            glue,
            caller: Caller::default(),
            baseline: None,
            max_requests: 256,
            request_timeout: Duration::from_secs(60),
        }
    }

    /// The account of requests whose access key is not one, and the region of unsigned requests.
    pub fn default_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Adds `POST /_gluestore/reset` and `POST /moto-api/reset`, which return to `baseline`.
    pub fn test_controls(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    /// How many requests may be under way, queued writes included. More get `ThrottlingException`. 256 by default.
    pub fn max_requests(self, count: usize) -> Self {
        Self { max_requests: count.clamp(1, 1 << 20), ..self }
    }

    /// How long a request may take to arrive, and then to be answered. 60 seconds by default.
    pub fn request_timeout(self, timeout: Duration) -> Self {
        Self { request_timeout: timeout.min(Duration::from_secs(86_400)), ..self }
    }

    /// The router, which needs a tokio runtime with its timer on.
    pub fn router<S>(self) -> Router<S> {
        let mut router = Router::new()
            .route("/", post(call))
            .route("/health", get(monitoring::health))
            .route("/metrics", get(monitoring::metrics));
        if self.baseline.is_some() {
            router = router.route("/_gluestore/reset", post(reset)).route("/moto-api/reset", post(reset));
        }
        let admission = Admission::new(self.max_requests, self.glue.request_limit());
        router.with_state(Arc::new(Service { server: self, admission, metrics: Metrics::new() }))
    }
}

fn to_http(answer: Response) -> axum::response::Response {
    let (status, headers) = (answer.status, answer.headers());
    let mut response = axum::response::Response::new(Body::from(answer.body));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    for (name, value) in headers.filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?)))
    {
        response.headers_mut().insert(name, value);
    }
    response
}

/// A browser puts an `Origin` on every POST, also after DNS rebinding, and no AWS client does.
fn refuse_web_page(headers: &HeaderMap) -> Option<axum::response::Response> {
    let refusal = || {
        Fault::new("AccessDeniedException", "gluestore does not take requests from web pages.")
            .into_response()
    };
    headers.contains_key(header::ORIGIN).then(|| to_http(Response { status: 403, ..refusal() }))
}

impl Service {
    /// Work that has begun cannot be stopped, so one that times out has an unknown outcome.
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

    async fn answer(
        self: &Arc<Self>,
        caller: Caller,
        target: Option<String>,
        body: Body,
    ) -> Result<Response, Response> {
        let admitted = self.admission.admit(body, self.server.request_timeout).await?;
        let is_quick = admitted.body().len() < QUICK_BYTES
            && target.as_deref().is_some_and(|target| QUICK.contains(&target));
        let service = Arc::clone(self);
        // The request keeps its place until the work ends, even if its client has gone.
        let answer = move || service.server.glue.answer_http(&caller, target.as_deref(), admitted.body());
        Ok(if is_quick { answer() } else { self.on_own_thread(answer).await })
    }
}

async fn call(State(service): State<Arc<Service>>, request: Request) -> axum::response::Response {
    let ((parts, body), began) = (request.into_parts(), Instant::now());
    if let Some(refusal) = refuse_web_page(&parts.headers) {
        return refusal;
    }
    let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let (caller, target) = (service.server.caller.signed(text("authorization")), text("x-amz-target"));
    let (Ok(answer) | Err(answer)) = service.answer(caller, target.map(str::to_owned), body).await;
    service.metrics.record(target, &answer, began.elapsed());
    to_http(answer)
}

async fn reset(State(service): State<Arc<Service>>, headers: HeaderMap) -> axum::response::Response {
    if let Some(refusal) = refuse_web_page(&headers) {
        return refusal;
    }
    let own = Arc::clone(&service);
    let reset =
        move || match own.server.baseline.iter().try_for_each(|baseline| own.server.glue.reset(baseline)) {
            Ok(()) => Response::json(b"{}".to_vec()),
            Err(error) => Fault::from(error).into_response(),
        };
    to_http(service.on_own_thread(reset).await)
}
