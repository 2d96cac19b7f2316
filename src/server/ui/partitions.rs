//! A table's partitions under a filter.

use std::sync::Arc;

use maud::{Markup, html};
use quick_cache::sync::Cache;

use super::chart;
use super::page::{Content, Page};
use super::parts::{counted, grid, heading, number, one_page, pager, sentence, time};
use super::table::{gone, link_of};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::{Explanation, Fingerprint};
use crate::model::secret::hidden_if_secret;
use crate::model::{Column, Text};

/// The plan with its counts, and the chart.
type Survey = Arc<(Explanation, Markup)>;

/// A survey reads every match, so it is kept by the fingerprints of the table and its partitions, and by the filter.
pub(super) struct Surveys(Cache<([Fingerprint; 2], String), Survey>);

impl Default for Surveys {
    fn default() -> Self {
        Self(Cache::new(64))
    }
}

fn survey(page: &Page<'_>, filter: &str) -> Result<Survey> {
    let ((database, name), view) = (page.names(), &page.view);
    let key = (
        [view.table_fingerprint(database, name)?, view.partitions_fingerprint(database, name)?],
        filter.to_owned(),
    );
    page.service.pages.surveys.0.get_or_insert_with(&key, || {
        let (explanation, timeline) = view.partitions(database, name).filter(filter)?.timeline()?;
        let chart = chart::figure(timeline, !filter.is_empty());
        Ok(Arc::new((explanation, chart)))
    })
}

fn fault_in(filter: &str, error: &Error) -> Markup {
    let (before, rest) =
        error.position().and_then(|position| filter.split_at_checked(position)).unwrap_or((filter, ""));
    let (word, after) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
    html! { .notice.bad role="alert" {
        p { (sentence(error)) }
        pre { (before) mark { (if word.is_empty() { " " } else { word }) } (after) }
    } }
}

fn matches(page: &Page<'_>, keys: &[Column], filter: &str) -> Result<Markup> {
    let ((database, name), address) = (page.names(), page.address);
    let survey = survey(page, filter)?;
    let (found, chart) = &*survey;
    let after: Option<Vec<Text>> = serde_json::from_str(address.text("after")).ok();
    let query = after
        .iter()
        .fold(page.view.partitions(database, name).filter(filter)?, |query, after| query.after(after));
    let (partitions, beyond) = one_page(query.into_iter())?;
    let width = keys.len().max(1);
    let mut headings = Vec::from_iter(keys.iter().map(|key| key.name.trim_start_matches('#')));
    headings.resize(width, "Values");
    headings.extend(["Location", "Created"]);
    let rows = html! { @for partition in &partitions { tr {
        // A partition from before a change of keys may have more values, or fewer.
        @for at in 0..width - 1 { td .whole { (partition.values.get(at).map_or("", Text::as_str)) } }
        td .whole { (partition.values.get(width - 1..).unwrap_or_default().join("/")) }
        td { code { (hidden_if_secret("", partition.location().unwrap_or_default())) } }
        td { @if let Some(created) = partition.creation_time { (time(created)) } }
    } } };
    Ok(html! {
        p role="status" { @if filter.is_empty() { strong { (counted(found.total, "partition")) } } @else {
            strong { (number(found.matched)) " of " (counted(found.total, "partition")) }
            span .quiet { " · plan: " (found.plan) " · " (number(found.touched)) " touched" }
        } }
        (chart)
        @if !partitions.is_empty() { (grid(&headings, rows)) }
        (pager(address, beyond.and(partitions.last()).map(|last| address.with("after", serde_json::json!(last.values)))))
    })
}

pub(super) fn list(page: &Page<'_>) -> Result<Content> {
    let ((database, name), filter) = (page.names(), page.address.text("filter"));
    page.require_table("glue:GetPartitions", database, name)?;
    let table = match page.view.table(database, name) {
        Err(missing) if missing.kind() == ErrorKind::NotFound => return gone(page, missing),
        found => found?,
    };
    page.session.visibility(&page.view, database, name)?;
    let found = match matches(page, table.keys(), filter) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => fault_in(filter, &error),
        found => found?,
    };
    let body = html! {
        (heading(page, "partitions"))
        @if let Some(first) = table.keys().first() {
            form .bar action="./partitions" {
                (page.address.hidden_fields(&["filter"]))
                input .wide.code name="filter" value=(filter) aria-label="Filter" spellcheck="false" placeholder={ (first.name.as_str()) " >= '…'" };
                button { "Filter" }
            }
        } @else if table.target_table.is_some() { (link_of(page, &table)) }
        @else if table.is_iceberg() { p .notice { "Iceberg keeps a table's partitions in its own files, and not in the catalog." } }
        @else { p .quiet { "The table has no partition keys." } }
        @if table.parameter("projection.enabled").is_some_and(|on| on.eq_ignore_ascii_case("true")) {
            p .notice { "Athena reads this table's projected partitions, and not the registered ones below." }
        }
        @if !table.keys().is_empty() || page.view.partitions(database, name).count()? > 0 { (found) }
    };
    Ok(Content { title: format!("Partitions of {database}.{name}"), body })
}
