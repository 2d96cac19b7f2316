//! `/health`, `/metrics`, and a log record for each request.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use serde_json::json;

use super::Service;
use super::peer::Transport;
use super::signature::is_same_secret;
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::Store;
use crate::catalog::upkeep::backup::Backup;
use crate::language::policy::account_of;
use crate::model::{Text, Timestamp};
use crate::protocol::glue::{Caller, Fault, Response};
use crate::services::access::Principals;

/// A store that takes longer than this to say how it is counts as down.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

type Label = (&'static str, &'static str);

/// Labels come from fixed lists, never from a request, so their number is bounded.
pub(super) struct Metrics {
    requests: Family<[Label; 2], Counter>,
    durations: Family<[Label; 1], Histogram>,
    commits: Histogram,
    /// The principals that were last allowed to read them.
    scrapers: Mutex<HashSet<Text>>,
}

impl Metrics {
    pub(super) fn new(store: &Store) -> Self {
        let durations = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.000_25, 4.0, 9))) as fn() -> _,
        );
        let commits = Histogram::new(exponential_buckets(0.000_125, 2.0, 17));
        let observed = commits.clone();
        store.engine().observe_commits(move |took| observed.observe(took.as_secs_f64()));
        Self { requests: Family::default(), durations, commits, scrapers: Mutex::default() }
    }

    pub(super) fn record(&self, operation: &'static str, answer: &Response, took: Duration) {
        let failure = (answer.status >= 500).then(|| String::from_utf8_lossy(&answer.body));
        self.note(
            operation,
            Some(answer.status),
            (answer.error_code.unwrap_or("ok"), failure.as_deref()),
            took,
        );
    }

    /// Only the store's own errors come with their text, to be logged. A caller's may quote what it sent.
    pub(super) fn note(
        &self,
        operation: &'static str,
        status: Option<u16>,
        (outcome, failure): (&'static str, Option<&str>),
        took: Duration,
    ) {
        let seconds = took.as_secs_f64();
        self.requests.get_or_create(&[("operation", operation), ("outcome", outcome)]).inc();
        self.durations.get_or_create(&[("operation", operation)]).observe(seconds);
        match failure {
            Some(answer) => tracing::error!(operation, status, outcome, seconds, %answer, "request"),
            None => tracing::debug!(operation, status, outcome, seconds, "request"),
        }
    }
}

/// Asks the store in another thread, since a database may keep it waiting.
async fn probe<T: Send + 'static>(
    service: &Arc<Service>,
    ask: impl FnOnce(&super::Server) -> Result<T> + Send + 'static,
) -> Result<T> {
    let service = Arc::clone(service);
    let answer =
        tokio::time::timeout(PROBE_TIMEOUT, tokio::task::spawn_blocking(move || ask(&service.server))).await;
    answer
        .ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| Err(Error::new(ErrorKind::Io, format!("no answer within {PROBE_TIMEOUT:?}"))))
}

/// The seconds since the first commit that the backup lacks, or 0.
fn backup_age(store: &Store, backup: &Backup) -> Result<u64> {
    let newest = backup
        .generations()?
        .pop()
        .ok_or_else(|| Error::new(ErrorKind::StoreMissing, "there is no backup yet"))?;
    if newest.latest_commit >= *store.history()?.end() {
        return Ok(0);
    }
    // If that commit has been pruned, it came soon after the last one that was saved at the earliest.
    let since = store.commit_info(newest.latest_commit + 1).map_or(newest.time, |commit| commit.time);
    Ok((Timestamp::from_micros(store.engine().clock()()).as_seconds() - since.as_seconds())
        .try_into()
        .unwrap_or(0))
}

/// A store that can be read is up, even while its disk refuses writes, which mends by itself. One that has lost
/// its file is not: it may be answering from a catalog that has been replaced.
pub(super) async fn health(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let probed =
        probe(&service, |server| Ok((server.glue.store().history(), server.glue.store().write_failure())))
            .await;
    let (status, body) = match probed.unwrap_or_else(|error| (Err(error), None)) {
        (_, Some(error)) if error.kind() == ErrorKind::Replaced => {
            (StatusCode::SERVICE_UNAVAILABLE, json!({"Status": "file replaced", "Error": error.to_string()}))
        }
        (Ok(history), None) => (StatusCode::OK, json!({"Status": "ok", "Commit": history.end()})),
        (Ok(history), Some(error)) => (
            StatusCode::OK,
            json!({"Status": "writes failing", "Commit": history.end(), "Error": error.to_string()}),
        ),
        (Err(error), _) => {
            (StatusCode::SERVICE_UNAVAILABLE, json!({"Status": "down", "Error": error.to_string()}))
        }
    };
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
}

/// Prometheus cannot sign a scrape, so it may give an access key and its secret as a user and a password.
fn scraper(server: &super::Server, principals: &Principals, parts: &Parts) -> Result<Caller, Response> {
    let Some(encoded) = super::header(parts, "authorization").and_then(|value| value.strip_prefix("Basic "))
    else {
        return server.caller(parts, b"");
    };
    let refusal = |why| Response { status: 403, ..Fault::new("AccessDeniedException", why).into_response() };
    if server.transport(parts) == Transport::Clear {
        return Err(refusal("A secret key is taken only over HTTPS."));
    }
    let pair =
        STANDARD.decode(encoded).ok().and_then(|pair| String::from_utf8(pair).ok()).unwrap_or_default();
    let (id, given) = pair.split_once(':').unwrap_or_default();
    let key = principals.key(id).filter(|(_, secret)| is_same_secret(secret, given));
    let (arn, _) = key.ok_or_else(|| refusal("That access key and secret are not known."))?;
    Ok(server.placed(Caller::new(account_of(arn), &server.caller.region).identity(arn), parts))
}

/// The check reads the store. While that is down, which the metrics must tell, a principal's last verdict holds.
async fn permit_scrape(service: &Arc<Service>, parts: &Parts) -> Result<(), Response> {
    let Some(principals) = service.server.principals_now() else { return Ok(()) };
    let caller = scraper(&service.server, &principals, parts)?;
    let arn = caller.arn();
    let verdict = probe(service, move |server| server.require(&caller, "gluestore:ReadMetrics")).await;
    let mut scrapers = service.metrics.scrapers.lock();
    match &verdict {
        Ok(()) => _ = scrapers.insert(arn),
        Err(refusal) if refusal.kind() == ErrorKind::AccessDenied => _ = scrapers.remove(&arn),
        Err(_) if scrapers.contains(&arn) => return Ok(()),
        Err(_) => {}
    }
    Ok(verdict?)
}

/// It is answered however many requests are under way.
pub(super) async fn metrics(State(service): State<Arc<Service>>, parts: Parts) -> axum::response::Response {
    let server = &service.server;
    if let Err(refusal) = permit_scrape(&service, &parts).await {
        return super::to_http(refusal);
    }
    let of_store = |server: &super::Server| {
        let store = server.glue.store();
        Ok((store.history()?, store.file_bytes().ok().flatten(), store.write_failure().is_some()))
    };
    let of_backup = |server: &super::Server| {
        server.backup.as_ref().map(|backup| backup_age(server.glue.store(), backup)).transpose()
    };
    let (state, age) = tokio::join!(probe(&service, of_store), probe(&service, of_backup));
    let (state, Metrics { requests, durations, commits, .. }) = (state.ok(), &service.metrics);
    let mut registry = Registry::with_prefix("gluestore");
    registry.register("requests", "Requests answered", requests.clone());
    registry.register_with_unit("request_duration", "Time to answer", Unit::Seconds, durations.clone());
    registry.register_with_unit(
        "commit_duration",
        "Time for a group of commits to become durable",
        Unit::Seconds,
        commits.clone(),
    );
    let errors = ConstCounter::new(server.glue.store().engine().errors());
    registry.register(
        "backend_errors",
        "Writes to the store and requests to its database that failed",
        errors,
    );
    for (name, help, value) in [
        ("requests_in_flight", "Requests under way", Some(service.admission.requests() as u64)),
        ("store_up", "1 if the store can be read", Some(state.is_some().into())),
        ("latest_commit", "The latest commit", state.as_ref().map(|(history, ..)| *history.end())),
        (
            "oldest_commit",
            "Where unbroken history starts",
            state.as_ref().map(|(history, ..)| *history.start()),
        ),
        ("file_bytes", "The size of the store", state.as_ref().and_then(|(_, bytes, _)| *bytes)),
        (
            "writes_failing",
            "1 if the last write to the store failed",
            Some(state.is_none_or(|(.., is_failing)| is_failing).into()),
        ),
        (
            "backup_up",
            "1 if the watched backup can be listed and has a generation",
            server.backup.as_ref().map(|_| age.is_ok().into()),
        ),
        (
            "backup_age_seconds",
            "Time since the first commit that the watched backup lacks",
            age.clone().ok().flatten(),
        ),
    ] {
        value
            .into_iter()
            .for_each(|value| registry.register(name, help, ConstGauge::new(value.cast_signed())));
    }
    let mut text = String::new();
    let status =
        if encode(&mut text, &registry).is_ok() { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
    (status, [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response()
}
