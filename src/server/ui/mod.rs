//! Read-only pages under `/ui`. They have no script, and their templates escape whatever they are given.

mod address;
mod audit;
mod branches;
mod browse;
mod chart;
mod diff;
mod history;
mod layout;
mod page;
mod partitions;
mod parts;
#[cfg(feature = "registry")]
mod schemas;
mod session;
mod storage;
mod table;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::response::Redirect;
use axum::routing::{get, post};
use maud::Markup;

use self::address::Address;
use self::page::{Content, Page};
use super::{Service, to_http};
use crate::base::error::{Error, ErrorKind, Result};
use crate::protocol::glue::{Caller, Response};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type Builder = fn(&Page<'_>) -> Result<Content>;

/// Each is a route of its own, so that the router lists them all.
const PAGES: &[(&str, Builder)] = &[
    ("", browse::front),
    ("tables", browse::tables),
    ("table", table::definition),
    ("partitions", partitions::list),
    ("versions", history::versions),
    ("history", history::timeline),
    ("compare", diff::of_versions),
    ("changes", diff::of_commits),
    ("branches", branches::list),
    ("review", branches::review),
    ("audit", audit::latest),
    #[cfg(feature = "registry")]
    ("schemas", schemas::list),
    #[cfg(feature = "registry")]
    ("schema", schemas::one),
    ("storage", storage::sizes),
];

/// What the pages remember between requests.
#[derive(Default)]
pub(super) struct Memory {
    surveys: partitions::Surveys,
}

/// Links are relative, so the router may be mounted anywhere.
pub(super) fn routes(base: &str) -> Router<Arc<Service>> {
    let file = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=600")], text))
    };
    let others = [
        ("", get(async || Redirect::to("ui/"))),
        ("/{page}", get(show)),
        ("/style.css", file("text/css; charset=utf-8", include_str!("style.css"))),
        ("/icon.svg", file("image/svg+xml", include_str!("icon.svg"))),
        ("/sign-in", post(session::sign_in).get(async || Redirect::to("./"))),
        ("/sign-out", post(session::sign_out)),
    ];
    let pages = PAGES
        .iter()
        .fold(Router::new(), |router, (name, _)| router.route(&format!("{base}/ui/{name}"), get(show)));
    others.into_iter().fold(pages, |router, (path, route)| router.route(&format!("{base}/ui{path}"), route))
}

fn html(status: u16, document: Markup) -> Response {
    Response {
        status,
        content_type: "text/html; charset=utf-8",
        error_code: None,
        body: document.into_string().into_bytes(),
    }
}

fn sealed(answer: Response) -> axum::response::Response {
    let mut response = to_http(answer);
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn content(page: &Page<'_>) -> Result<Content> {
    let found = PAGES.iter().find(|(name, _)| *name == page.address.page);
    found.map_or_else(
        || Err(Error::new(ErrorKind::NotFound, "there is no such page")),
        |(_, build)| build(page),
    )
}

fn render(service: &Service, caller: Option<Caller>, address: &Address) -> Response {
    let user = caller.as_ref().map(Caller::arn);
    let failed = |page: Option<&Page<'_>>, error: Error| {
        let (status, content) = layout::failure(address, &error);
        html(status, layout::document(address, page, user.as_deref(), content))
    };
    match Page::open(service, caller, address) {
        Err(error) => failed(None, error),
        Ok(page) => match content(&page) {
            Ok(content) => html(200, layout::document(address, Some(&page), user.as_deref(), content)),
            Err(error) => failed(Some(&page), error),
        },
    }
}

async fn show(State(service): State<Arc<Service>>, request: Request) -> axum::response::Response {
    let (began, (parts, body)) = (Instant::now(), request.into_parts());
    let answer = async {
        service.refuse_web_page(&parts)?;
        let admitted =
            service.admission.admit(body, super::Demand::Read, service.server.request_timeout).await?;
        let address = Address::of(&parts.uri);
        let own = Arc::clone(&service);
        let page = move || {
            let _admitted = admitted;
            let server = &own.server;
            let signed_in = server
                .principals_now()
                .map(|principals| session::caller(server, &principals, &parts, &address.to_string()));
            match signed_in.transpose() {
                Ok(caller) => render(&own, caller.map(|caller| server.placed(caller, &parts)), &address),
                Err(form) => form,
            }
        };
        Ok(service.on_own_thread(page).await)
    };
    let answer = answer.await.unwrap_or_else(|refusal| refusal);
    service.metrics.record("page", &answer, began.elapsed());
    sealed(answer)
}
