//! The Iceberg REST catalog protocol, on the same catalogs.

mod fault;
mod namespaces;
mod routes;
mod tables;

use std::collections::HashMap;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

pub(crate) use self::fault::reworded;
use self::fault::{Fault, Outcome};
use self::routes::{Need, ROUTES, Route};
use super::glue::{Caller, Glue, Response, Session};
use crate::base::error::{Error, Quoted, Result};
use crate::catalog::{Catalog, Transaction, View};
use crate::model::Text;
use crate::services::access::guard::LOCATION_PROPERTIES;
use crate::services::access::{Permission, guard};
use crate::services::iceberg::Warehouse;

/// A request whose route is known.
pub(crate) struct Target {
    route: Option<&'static Route>,
    account: Option<String>,
    /// What stood for the route's placeholders.
    names: Vec<String>,
    query: HashMap<String, String>,
}

fn decoded(text: &str) -> String {
    // Java's client encodes paths as forms, so a plus is a space there too.
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

impl Target {
    /// `path` is what follows `/iceberg/v1/`, with or without Glue's prefix `catalogs/ACCOUNT/`.
    pub(crate) fn new(method: &str, path: &str, query: &str) -> Self {
        let parts = Vec::from_iter(path.trim_end_matches('/').split('/').map(decoded));
        let (account, parts) = match &parts[..] {
            [word, account, rest @ ..] if word == "catalogs" => (Some(account.clone()), rest),
            all => (None, all),
        };
        let fits = |route: &&Route| {
            route.method == method
                && route.path.split('/').count() == parts.len()
                && route
                    .path
                    .split('/')
                    .zip(parts)
                    .all(|(pattern, part)| pattern.starts_with('{') || pattern == part)
        };
        let route = ROUTES.iter().find(fits);
        let patterns = route.into_iter().flat_map(|route| route.path.split('/'));
        let names = patterns
            .zip(parts)
            .filter(|(pattern, _)| pattern.starts_with('{'))
            .map(|(_, name)| name.clone())
            .collect();
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Self {
            route,
            account,
            names,
            query: pairs.map(|(name, value)| (decoded(name), decoded(value))).collect(),
        }
    }

    pub(crate) fn operation(&self) -> &'static str {
        self.route.map_or("other", |route| route.name)
    }

    pub(crate) fn answer(&self, glue: &Glue, caller: &Caller, body: &[u8]) -> Response {
        let is_of_views = self.operation().contains("View");
        let is_of_one = self.names.len() == 2 || self.operation() == "commitTransaction";
        self.run(glue, caller, body).map_or_else(
            |fault| if is_of_one { fault.about_table() } else { fault }.into_response(is_of_views),
            |body| Response {
                status: if body.is_empty() { 204 } else { 200 },
                content_type: "application/json",
                ..Response::json(body.into_bytes())
            },
        )
    }

    fn run(&self, glue: &Glue, caller: &Caller, body: &[u8]) -> Answer {
        let route = self.route.ok_or_else(|| {
            Fault::new(406, "UnsupportedOperationException", "gluestore does not serve this method and path")
        })?;
        let named = self.query.get("warehouse").filter(|warehouse| crate::model::name::is_account(warehouse));
        let session = glue.session(caller, self.account.as_ref().or(named).map(String::as_str), None)?;
        let body = match route.method {
            "POST" => serde_json::from_slice(body)
                .map_err(|fault| Error::invalid(format!("the request is not JSON: {fault}")))?,
            _ => Value::Null,
        };
        let call = Call {
            target: self,
            glue,
            caller,
            need: route.need,
            catalog: session.catalog.with_author(caller.arn()),
            session,
            body,
        };
        // The levels of a namespace have this between them, and a database is one level.
        if let Some(nested) = self.names.first().filter(|name| name.contains('\u{1f}')) {
            let message = format!("there is no namespace {}", Quoted(&nested.replace('\u{1f}', ".")));
            return Err(Error::not_found(crate::base::error::ObjectKind::Database, message).into());
        }
        let now = call.session.now()?;
        match &self.names[..] {
            [] => call.session.check(|guard| guard.require(route.need.0, guard::Target::Catalog)),
            [database] => call.permit_database(&now, database),
            [database, name, ..] => {
                call.session.permit_table(&now, call.need_for(&call.body), database, name)
            }
        }?;
        (route.handler)(&call)
    }
}

/// JSON, or nothing for a 204.
type Answer = Outcome<String>;

struct Call<'a> {
    target: &'a Target,
    glue: &'a Glue,
    caller: &'a Caller,
    need: Need,
    session: Session<'a>,
    catalog: Catalog,
    body: Value,
}

/// A namespace is a database, so it has one level.
fn one_level(levels: &Value) -> Result<&str> {
    match levels.as_array().map(Vec::as_slice) {
        Some([Value::String(name)]) => Ok(name),
        _ => Err(Error::invalid("a namespace is a Glue database, and so a list of exactly one name")),
    }
}

fn text<'v>(object: &'v Value, member: &str) -> Result<&'v str> {
    object[member]
        .as_str()
        .ok_or_else(|| Error::invalid(format!("the request needs a string {}", Quoted(member))))
}

impl Call<'_> {
    fn permit_database(&self, view: &View, name: &str) -> Result<()> {
        self.session.permit_database(view, self.need, name)
    }

    /// A commit that ends a staged creation is a creation.
    fn need_for(&self, commit: &Value) -> Need {
        let mut requirements = commit["requirements"].as_array().into_iter().flatten();
        let creates = self.need.1 == Permission::Alter
            && requirements.any(|requirement| requirement["type"] == "assert-create");
        if creates { ("glue:CreateTable", Permission::CreateTable) } else { self.need }
    }

    /// For the places that a request points a table or a namespace at.
    fn permit_locations(&self, request: &Value) -> Result<()> {
        // A commit has a list of updates, and a namespace's request a map of them.
        let parts = request["updates"].as_array().into_iter().flatten().chain([request]);
        let locations = parts.flat_map(|part| {
            let properties = LOCATION_PROPERTIES
                .iter()
                .flat_map(|name| [&part["properties"][name], &part["updates"][name]]);
            [&part["location"], &part["metadata-location"]].into_iter().chain(properties)
        });
        self.session.check(|guard| {
            locations.filter_map(Value::as_str).try_for_each(|location| guard.permit_location(location))
        })
    }

    fn namespace(&self) -> &str {
        self.target.names.first().map_or("", String::as_str)
    }

    /// Of the table or view in the path.
    fn name(&self) -> &str {
        self.target.names.get(1).map_or("", String::as_str)
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.target.query.get(name).map(String::as_str)
    }

    fn warehouse(&self) -> Result<&Warehouse> {
        self.glue.warehouse.as_ref().ok_or_else(crate::model::table_builder::no_warehouse)
    }

    fn message(&self) -> String {
        format!("Iceberg REST {}", self.target.operation())
    }

    fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let committed = self.catalog.write(|tx| {
            tx.set_message(self.message());
            change(tx)
        })?;
        Ok(committed.into_value())
    }

    /// The name that the page starts after.
    fn after(&self) -> Result<String> {
        let token = URL_SAFE_NO_PAD.decode(self.option("pageToken").unwrap_or_default()).ok();
        token
            .and_then(|name| String::from_utf8(name).ok())
            .ok_or_else(|| Error::invalid("the pageToken is not one of gluestore's"))
    }

    /// By the spec, only a request with a `pageToken`, be it empty, is answered in pages.
    fn page(
        &self,
        list: &str,
        names: impl Iterator<Item = Result<Text>>,
        item: impl Fn(&Text) -> Value,
    ) -> Answer {
        let size =
            self.option("pageSize").map_or(Some(1000), |size| size.parse().ok().filter(|size| *size > 0));
        let size: usize = size.ok_or_else(|| Error::invalid("pageSize must be a whole number from 1"))?;
        let size = if self.option("pageToken").is_some() { size } else { usize::MAX };
        let mut names = names.take(size.saturating_add(1)).collect::<Result<Vec<_>>>()?;
        let token = (names.len() > size).then(|| URL_SAFE_NO_PAD.encode(names[size - 1].as_bytes()));
        names.truncate(size);
        Ok(json!({list: Value::from_iter(names.iter().map(item)), "next-page-token": token}).to_string())
    }
}

fn config(call: &Call<'_>) -> Answer {
    let endpoints = ROUTES[1..].iter().map(|route| format!("{} /v1/{{prefix}}/{}", route.method, route.path));
    let prefix = format!("catalogs/{}", call.catalog.account());
    Ok(json!({"defaults": {}, "overrides": {"prefix": prefix}, "endpoints": Vec::from_iter(endpoints)})
        .to_string())
}
