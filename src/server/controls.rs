//! The routes that only tests should have.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::routing::{MethodRouter, post};
use serde_json::{Value, json};

use super::{Server, Service, to_http};
use crate::base::error::Result;
use crate::protocol::glue::{Caller, Fault, Response};

fn control(
    action: &'static str,
    handler: fn(&Server, &Caller, &[u8]) -> Result<Value>,
) -> MethodRouter<Arc<Service>> {
    post(async move |State(service): State<Arc<Service>>, request: Request| {
        let work = move |server: &Server, caller: &Caller, _: &Parts, body: &[u8]| {
            let answer = server.require(caller, action).and_then(|()| handler(server, caller, body));
            answer.map_or_else(
                |error| Fault::from(error).into_response(),
                |json| Response::json(json.to_string().into_bytes()),
            )
        };
        to_http(service.answer(request, super::Demand::Write, work).await)
    })
}

pub(super) fn routes(base: &str) -> Router<Arc<Service>> {
    let reset = control("gluestore:Reset", |server, caller, _| {
        let catalog = server.glue.session(caller, None, None)?.catalog;
        server
            .baseline
            .iter()
            .try_for_each(|baseline| server.glue.reset_branch(&catalog, baseline))
            .map(|()| json!({}))
    });
    let controls = [
        ("_gluestore/reset", reset.clone()),
        ("moto-api/reset", reset),
        #[cfg(feature = "runs")]
        ("_gluestore/clock", control("gluestore:ControlRuns", runs::advance_clock)),
        #[cfg(feature = "runs")]
        ("_gluestore/next-run", control("gluestore:ControlRuns", runs::decide_next_run)),
    ];
    controls
        .into_iter()
        .fold(Router::new(), |router, (path, control)| router.route(&format!("{base}/{path}"), control))
}

#[cfg(feature = "runs")]
mod runs {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::{Caller, Result, Server};
    use crate::base::error::Error;
    use crate::catalog::Catalog;
    use crate::services::runs::{Ending, Subject};

    /// Tests seldom sign these requests, so the body may say which catalog is meant.
    fn read(server: &Server, caller: &Caller, body: &[u8]) -> Result<(Catalog, Value)> {
        let request: Value = serde_json::from_slice(body)
            .map_err(|fault| Error::invalid(format!("the request is not JSON: {fault}")))?;
        let account = request["CatalogId"].as_str().filter(|_| server.principals_now().is_none());
        let catalog = server.glue.store().catalog_for(
            account.unwrap_or(&caller.account),
            request["Region"].as_str().unwrap_or(&caller.region),
        )?;
        Ok((caller.branch.iter().try_fold(catalog, |catalog, branch| catalog.on_branch(branch))?, request))
    }

    pub(super) fn advance_clock(server: &Server, caller: &Caller, body: &[u8]) -> Result<Value> {
        let (catalog, request) = read(server, caller, body)?;
        let by =
            request["AdvanceSeconds"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let by = by.ok_or_else(|| Error::invalid("give AdvanceSeconds, a number from 0 up"))?;
        Ok(json!({"Now": server.glue.advance_clock(&catalog, by)?}))
    }

    pub(super) fn decide_next_run(server: &Server, caller: &Caller, body: &[u8]) -> Result<Value> {
        let (catalog, request) = read(server, caller, body)?;
        let subject = Subject::named_in(&request)
            .ok_or_else(|| Error::invalid("give either a JobName or a CrawlerName"))?;
        let ending = match request["State"].as_str() {
            Some("SUCCEEDED") => Ending::Succeeded,
            Some("FAILED") => Ending::Failed(
                request["ErrorMessage"].as_str().unwrap_or("A test made this run fail.").to_owned(),
            ),
            Some("TIMEOUT") => Ending::TimedOut,
            _ => return Err(Error::invalid("give a State of FAILED, TIMEOUT or SUCCEEDED")),
        };
        server.glue.decide_next_run(&catalog, &subject, ending).map(|()| json!({}))
    }
}
