//! `GET /feed`: the commits of a catalog as JSON lines, oldest first.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use http_body_util::channel::{Channel, Sender};
use parking_lot::Mutex;

use super::{Demand, Server, Service, to_http};
use crate::base::error::{Error, Quoted, Result};
use crate::catalog::history::Feed;
use crate::model::stream::put_json;
use crate::protocol::glue::{Caller, Fault, Response, Session};
use crate::services::access::guard::Target;

pub(super) const MAX_FOLLOWERS: usize = 64;
/// How long one turn waits for a commit, and then goes on reading.
const TURN: Duration = Duration::from_millis(250);
const TURN_BYTES: usize = 256 << 10;
/// After this long without a line comes an empty one, by which both ends notice a dead connection.
const QUIET: Duration = Duration::from_secs(10);

struct Follower {
    caller: Caller,
    account: Option<String>,
    region: Option<String>,
    feed: Feed,
    /// The commit to stop after, unless it follows.
    last: Option<u64>,
}

fn session<'s>(
    server: &'s Server,
    caller: &Caller,
    account: Option<&str>,
    region: Option<&str>,
) -> Result<Session<'s>> {
    let session = server.glue.session(caller, account, region)?;
    session.check(|guard| guard.require("glue:GetDatabases", Target::Catalog)).map(|()| session)
}

impl Follower {
    fn new(server: &Server, caller: &Caller, query: &str) -> Result<Self> {
        let (mut after, mut follows, mut account, mut region) = (None, false, None, None);
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*name, &*value) {
                ("after", _) => after = Some(value.into_owned()),
                ("follow", "" | "true" | "false") => follows = value != "false",
                ("account", _) => account = Some(value.into_owned()),
                ("region", _) => region = Some(value.into_owned()),
                _ => {
                    return Err(Error::invalid(format!(
                        "the feed takes after, follow=true, account and region, and not this {}",
                        Quoted(&name)
                    )));
                }
            }
        }
        session(server, caller, account.as_deref(), region.as_deref())?;
        let store = server.glue.store();
        let latest = *store.history()?.end();
        let feed = match after.as_deref().map(|after| (after.parse(), after.parse())) {
            None if follows => store.commits_after_id(store.commit_id(latest)?),
            Some((Ok(number), _)) => store.commits_after(number),
            Some((_, Ok(id))) => store.commits_after_id(id),
            _ => Err(Error::invalid(
                "give after, which is 0, a commit's number, or the Id of the last line that was read",
            )),
        }?;
        Ok(Self { caller: caller.clone(), account, region, feed, last: (!follows).then_some(latest) })
    }

    fn is_done(&self) -> bool {
        self.last.is_some_and(|last| self.feed.position() >= last)
    }

    /// Adds some lines. The caller's rights are those of now, and of no earlier time than the commits.
    fn read(&mut self, server: &Server, lines: &mut Vec<u8>) -> Result<()> {
        let Some(first) = self.feed.next_within(TURN)? else { return Ok(()) };
        let session = session(server, &self.caller, self.account.as_deref(), self.region.as_deref())?;
        let (latest, began) = (session.now()?, Instant::now());
        let mut next = Some(first);
        while let Some(commit) = next.take() {
            let number = commit.number;
            if commit.branch == session.catalog.branch()
                && let Some(commit) = session.visible_commit(&latest, commit)?
            {
                put_json(lines, &commit);
                lines.push(b'\n');
            }
            if number < latest.commit()
                && !self.is_done()
                && lines.len() < TURN_BYTES
                && began.elapsed() < TURN
            {
                next = self.feed.next_within(Duration::ZERO)?;
            }
        }
        Ok(())
    }
}

/// It ends when the server stops or its principals are replaced, so that the client signs a new request.
async fn stream(
    service: Arc<Service>,
    mut follower: Follower,
    mut out: Sender<Bytes>,
    is_current: impl Fn(&Server) -> bool,
) -> Option<()> {
    let mut last_sent = Instant::now();
    while !follower.is_done()
        && !service.server.load.is_stopping.load(Ordering::Relaxed)
        && is_current(&service.server)
    {
        let own = Arc::clone(&service);
        let turn = tokio::task::spawn_blocking(move || {
            let mut lines = Vec::new();
            let outcome = follower.read(&own.server, &mut lines);
            (follower, lines, outcome)
        });
        let (mut lines, outcome);
        (follower, lines, outcome) = turn.await.ok()?;
        if let Err(error) = outcome {
            lines.extend(Response::from(error).body.into_iter().chain(*b"\n"));
            return out.send_data(lines.into()).await.ok();
        }
        if !lines.is_empty() || last_sent.elapsed() > QUIET {
            out.send_data(if lines.is_empty() { "\n".into() } else { lines.into() }).await.ok()?;
            last_sent = Instant::now();
        }
    }
    Some(())
}

pub(super) async fn feed(State(service): State<Arc<Service>>, request: Request) -> axum::response::Response {
    let (began, started, principals) =
        (Instant::now(), Arc::new(Mutex::new(None)), service.server.principals_now());
    let own = Arc::clone(&started);
    let mut answer = service
        .answer(request, Demand::Read, move |server, caller, parts, _| {
            let follower = Follower::new(server, caller, parts.uri.query().unwrap_or_default());
            follower
                .map(|follower| *own.lock() = Some(follower))
                .map_or_else(Response::from, |()| Response::json(Vec::new()))
        })
        .await;
    let permit = Arc::clone(&service.followers).try_acquire_owned();
    if permit.is_err() && answer.status == 200 {
        answer =
            Fault::throttled(format_args!("the feed has {MAX_FOLLOWERS} readers already")).into_response();
    }
    service.metrics.record("Feed", &answer, began.elapsed());
    let Some(follower) = started.lock().take().filter(|_| answer.status == 200) else {
        return to_http(answer);
    };
    let (out, body) = Channel::<Bytes>::new(1);
    let is_current = move |server: &Server| {
        server.principals_now().as_ref().map(Arc::as_ptr) == principals.as_ref().map(Arc::as_ptr)
    };
    tokio::spawn(async move { (stream(service, follower, out, is_current).await, drop(permit)) });
    ([(CONTENT_TYPE, "application/x-ndjson"), (CACHE_CONTROL, "no-store")], Body::new(body)).into_response()
}
