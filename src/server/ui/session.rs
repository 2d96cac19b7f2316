//! Signing in with an access key. A browser cannot sign requests, so it gets a cookie.
//!
//! The cookie names the key and the time, and is sealed with the key's secret. So every node that has the same principals takes it,
//! until it expires or the key changes. Only a sign-out has to be remembered, which the store does for all nodes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::SET_COOKIE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use maud::html;
use serde::{Deserialize, Serialize};

use super::{html, layout, sealed};
use crate::base::error::Result;
use crate::language::policy::account_of;
use crate::model::Text;
use crate::protocol::glue::{Caller, Response};
use crate::server::peer::Transport;
use crate::server::signature::is_same_secret;
use crate::server::{Server, Service, header};
use crate::services::access::Principals;

const COOKIE: &str = "gluestore-session=";
const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// One sign-out more than this ends all of a key's earlier sign-ins.
const SIGN_OUTS_PER_KEY: usize = 64;
const MAX_FORM_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct Session {
    key: Text,
    /// In microseconds.
    began: i64,
    random: u64,
}

/// Of one key.
#[derive(Default, Serialize, Deserialize)]
struct SignOuts {
    all_until: i64,
    sessions: BTreeSet<(i64, u64)>,
}

fn now(server: &Server) -> i64 {
    server.glue.store().engine().clock()()
}

fn seal(server: &Server, secret: &str, session: &str) -> Result<blake3::Hash> {
    let (key, store) = (
        blake3::derive_key("gluestore sign-in 1", secret.as_bytes()),
        server.glue.store().engine().reader()?.head().store,
    );
    Ok(blake3::keyed_hash(&key, format!("{store} {session}").as_bytes()))
}

impl Session {
    fn token(&self, server: &Server, secret: &str) -> Result<String> {
        let text = URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string());
        Ok(format!("{text}.{}", seal(server, secret, &text)?))
    }

    /// The one that a request's cookie names, with its principal, unless that is forged or has expired.
    fn of<'p>(
        server: &Server,
        principals: &'p Principals,
        parts: &Parts,
    ) -> Result<Option<(Self, &'p Text)>> {
        let read = || {
            let token =
                header(parts, "cookie")?.split(';').find_map(|cookie| cookie.trim().strip_prefix(COOKIE))?;
            let (text, stated) = token.split_once('.')?;
            let session: Self = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
            Some((principals.key(&session.key)?, session, text, blake3::Hash::from_hex(stated).ok()?))
        };
        let Some(((arn, secret), session, text, stated)) = read() else { return Ok(None) };
        let is_current = now(server).saturating_sub(session.began) < LIFETIME.as_micros() as i64;
        Ok((seal(server, secret, text)? == stated && is_current).then_some((session, arn)))
    }

    fn setting(&self) -> String {
        format!("signOuts/{}", self.key)
    }

    fn is_signed_out(&self, server: &Server) -> Result<bool> {
        let ended: SignOuts = server.glue.store().setting(&self.setting())?;
        Ok(self.began <= ended.all_until || ended.sessions.contains(&(self.began, self.random)))
    }

    fn sign_out(&self, server: &Server) -> Result<()> {
        let expired = now(server) - LIFETIME.as_micros() as i64;
        server.glue.store().change_setting(&self.setting(), |ended: &mut SignOuts| {
            ended.sessions.retain(|(began, _)| *began > expired);
            ended.sessions.insert((self.began, self.random));
            if ended.sessions.len() > SIGN_OUTS_PER_KEY {
                ended.all_until =
                    ended.all_until.max(ended.sessions.pop_first().map_or(0, |(began, _)| began));
            }
        })
    }
}

/// Who is signed in, or else the page to show. `next` is the page that was asked for.
pub(super) fn caller(
    server: &Server,
    principals: &Principals,
    parts: &Parts,
    next: &str,
) -> Result<Caller, Response> {
    if server.transport(parts) == Transport::Clear {
        return Err(needs_https());
    }
    match Session::of(server, principals, parts)? {
        Some((session, arn)) if !session.is_signed_out(server)? => {
            Ok(Caller::new(account_of(arn), &server.caller.region).identity(arn))
        }
        _ => Err(form(next, None)),
    }
}

fn needs_https() -> Response {
    let body = html! {
        main #main .narrow {
            h1 { "Signing in needs HTTPS" }
            p { "Others on the network could read your secret key. Start the server with " code { "--tls-cert" } " and " code { "--tls-key" }
                ", or put it behind a proxy that takes HTTPS and name that with " code { "--trusted-proxy" } "." }
        }
    };
    html(403, layout::shell("Signing in needs HTTPS", body))
}

/// `next` is the page that was asked for.
fn form(next: &str, complaint: Option<&str>) -> Response {
    let body = html! {
        main #main .narrow {
            h1 { "Sign in to gluestore" }
            p .quiet { "Use an access key from the server's file of principals. You will see what its policies let you read." }
            @if let Some(complaint) = complaint { p .notice.bad role="alert" { (complaint) } }
            form .stacked method="post" action="./sign-in" {
                input type="hidden" name="next" value=(next);
                label { "Access key ID" input name="key" autocomplete="username" required autofocus; }
                label { "Secret access key" input name="secret" type="password" autocomplete="current-password" required; }
                button { "Sign in" }
            }
        }
    };
    html(403, layout::shell("Sign in", body))
}

/// Another site must not sign a visitor in or out.
fn is_own_form(parts: &Parts) -> bool {
    match header(parts, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => header(parts, "origin")
            .is_none_or(|origin| origin.split_once("://").map(|(_, host)| host) == header(parts, "host")),
    }
}

fn with_cookie(
    server: &Server,
    parts: &Parts,
    token: &str,
    lifetime: Duration,
    next: &str,
) -> axum::response::Response {
    let is_encrypted = server.transport(parts) == Transport::Encrypted
        || header(parts, "origin").is_some_and(|origin| origin.starts_with("https:"));
    let secure = if is_encrypted { "; Secure" } else { "" };
    // One sign-in serves the pages of every branch, wherever the router is mounted.
    let whole = parts
        .extensions
        .get::<axum::extract::OriginalUri>()
        .map_or(&parts.uri, |original| &original.0)
        .path();
    let root = whole.strip_suffix(parts.uri.path()).filter(|root| !root.contains(';')).unwrap_or_default();
    let cookie = format!(
        "{COOKIE}{token}; Path={root}/; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
        lifetime.as_secs()
    );
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

pub(super) async fn sign_in(
    State(service): State<Arc<Service>>,
    request: Request,
) -> axum::response::Response {
    let (parts, body) = request.into_parts();
    if service.server.transport(&parts) == Transport::Clear {
        return sealed(needs_https());
    }
    let body =
        tokio::time::timeout(service.server.request_timeout, axum::body::to_bytes(body, MAX_FORM_BYTES))
            .await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let field = |name: &str| form_urlencoded::parse(&body).find(|(own, _)| own == name).unwrap_or_default().1;
    let is_page = |next: &String| {
        next.starts_with("./")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\".contains(&byte))
            && !next[2..].contains('/')
    };
    let next = Some(field("next").into_owned()).filter(is_page).unwrap_or_else(|| "./".to_owned());
    let (id, principals) = (Text::from(field("key").trim()), service.server.principals_now());
    let key = principals.as_ref().and_then(|principals| principals.key(&id));
    let Some((_, secret)) =
        key.filter(|(_, secret)| is_own_form(&parts) && is_same_secret(secret, &field("secret"))).cloned()
    else {
        return sealed(form(&next, Some("That access key and secret are not known.")));
    };
    let session =
        Session { key: id, began: now(&service.server), random: uuid::Uuid::new_v4().as_u64_pair().1 };
    let own = Arc::clone(&service);
    let token = service
        .on_own_thread(move || {
            session
                .token(&own.server, &secret)
                .map_or_else(Response::from, |token| Response::json(token.into()))
        })
        .await;
    match token.status {
        200 => with_cookie(&service.server, &parts, &String::from_utf8_lossy(&token.body), LIFETIME, &next),
        _ => sealed(token),
    }
}

pub(super) async fn sign_out(State(service): State<Arc<Service>>, parts: Parts) -> axum::response::Response {
    let Some(principals) = service.server.principals_now().filter(|_| is_own_form(&parts)) else {
        return Redirect::to("./").into_response();
    };
    let (own, forgotten) =
        (Arc::clone(&service), with_cookie(&service.server, &parts, "", Duration::ZERO, "./"));
    let sign_out = move || {
        let session = Session::of(&own.server, &principals, &parts);
        // The browser forgets its cookie all the same.
        if let Err(error) =
            session.and_then(|session| session.map_or(Ok(()), |(session, _)| session.sign_out(&own.server)))
        {
            tracing::warn!(%error, "cannot store a sign-out, so a copy of its cookie works until it expires");
        }
        Response::json(Vec::new())
    };
    service.on_own_thread(sign_out).await;
    forgotten
}
