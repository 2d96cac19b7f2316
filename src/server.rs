//! [`Glue`] over HTTP, as an axum router to serve or to mount.
//!
//! ```no_run
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! use gluestore::{Store, glue::Glue, server::Server};
//!
//! let router = Server::new(Glue::new(Store::open("lake.gluestore")?)).router();
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:4566").await?, router).await?;
//! # Ok(()) }
//! ```

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::routing::post;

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
}

impl Server {
    /// Answers Glue and STS `GetCallerIdentity` at `POST /`.
    pub fn new(glue: Glue) -> Self {
        Self { glue, caller: Caller::default(), baseline: None }
    }

    /// The account of requests whose access key is not one, and the region of unsigned requests.
    pub fn default_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Adds `POST /_gluestore/reset` and `POST /moto-api/reset`, which return to `baseline`.
    pub fn test_controls(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    /// The router, which needs a tokio runtime.
    pub fn router<S>(self) -> Router<S> {
        let mut router = Router::new().route("/", post(call));
        if self.baseline.is_some() {
            router = router.route("/_gluestore/reset", post(reset)).route("/moto-api/reset", post(reset));
        }
        router.with_state(Arc::new(self))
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

async fn on_own_thread(work: impl FnOnce() -> Response + Send + 'static) -> axum::response::Response {
    to_http(
        tokio::task::spawn_blocking(work)
            .await
            .unwrap_or_else(|cause| Fault::internal(cause).into_response()),
    )
}

async fn call(State(server): State<Arc<Server>>, request: Request) -> axum::response::Response {
    let (parts, body) = request.into_parts();
    if let Some(refusal) = refuse_web_page(&parts.headers) {
        return refusal;
    }
    let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let (caller, target) =
        (server.caller.signed(text("authorization")), text("x-amz-target").map(str::to_owned));
    let limit = server.glue.request_limit();
    let Ok(body) = axum::body::to_bytes(body, limit).await else {
        return to_http(Fault::too_long(limit).into_response());
    };
    let is_quick =
        body.len() < QUICK_BYTES && target.as_deref().is_some_and(|target| QUICK.contains(&target));
    let answer = move || server.glue.answer_http(&caller, target.as_deref(), &body);
    if is_quick { to_http(answer()) } else { on_own_thread(answer).await }
}

async fn reset(State(server): State<Arc<Server>>, headers: HeaderMap) -> axum::response::Response {
    if let Some(refusal) = refuse_web_page(&headers) {
        return refusal;
    }
    on_own_thread(move || match server.baseline.iter().try_for_each(|baseline| server.glue.reset(baseline)) {
        Ok(()) => Response::json(b"{}".to_vec()),
        Err(error) => Fault::from(error).into_response(),
    })
    .await
}
