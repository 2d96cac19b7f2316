//! `ListCrawls`, with its filters.

use std::cmp::Ordering;

use serde_json::{Value, json};

use crate::model::Timestamp;
use crate::protocol::glue::call::{Answer, Call};
use crate::protocol::glue::fault::{Fault, Outcome};
use crate::protocol::glue::paging::Page;
use crate::services::runs::Subject;
use crate::services::runs::definition::{CRAWLER, items};
use crate::services::runs::record::{RUNS, Run, State};

enum Wanted<'r> {
    Id(&'r str),
    State(&'r str),
    Start(Timestamp),
    End(Timestamp),
    DpuHours(f64),
}

struct Filter<'r> {
    operator: &'r str,
    wanted: Wanted<'r>,
}

/// A UUID, as Glue gives.
fn id_of(crawl: &Run) -> String {
    let hex = blake3::hash(crawl.id.as_bytes()).to_hex();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

fn state_of(crawl: &Run) -> &'static str {
    match crawl.state {
        State::Succeeded => "COMPLETED",
        State::Stopped => "STOPPED",
        other => other.of_crawl(),
    }
}

impl<'r> Filter<'r> {
    fn read(json: &'r Value) -> Outcome<Self> {
        let parts = ["FieldName", "FilterOperator", "FieldValue"].map(|member| json[member].as_str());
        let time = |text: &str| match text.parse::<i64>() {
            Ok(millis) => Some(Timestamp::from_micros(millis.saturating_mul(1000))),
            Err(_) => text.parse().ok(),
        };
        let wanted = match parts {
            [Some("CRAWL_ID"), Some("EQ" | "NE"), Some(id)] => Some(Wanted::Id(id)),
            [Some("STATE"), Some("EQ" | "NE"), Some(state)] => Some(Wanted::State(state)),
            [Some("START_TIME"), Some(_), Some(text)] => time(text).map(Wanted::Start),
            [Some("END_TIME"), Some(_), Some(text)] => time(text).map(Wanted::End),
            [Some("DPU_HOUR"), Some(_), Some(text)] => text.parse().ok().map(Wanted::DpuHours),
            _ => None,
        };
        let [field, operator, value] = parts.map(|part| part.unwrap_or("null"));
        wanted.map(|wanted| Self { operator, wanted }).ok_or_else(|| {
            Fault::invalid(match (field, operator) {
                ("CRAWL_ID" | "STATE", "GT" | "GE" | "LT" | "LE") => {
                    format!("Only EQ or NE operator is allowed for field : {field}")
                }
                _ => format!(
                    "Invalid Filter Provided: FieldName: {field}, FilterOperator: {operator}, FieldValue: {value:.100}"
                ),
            })
        })
    }

    fn holds_for(&self, crawl: &Run) -> bool {
        let order = match self.wanted {
            Wanted::Id(id) => Some(id_of(crawl).as_str().cmp(id)),
            Wanted::State(state) => Some(state_of(crawl).cmp(state)),
            Wanted::Start(time) => Some(crawl.started.cmp(&time)),
            Wanted::End(time) => crawl.completed.map(|end| end.cmp(&time)),
            Wanted::DpuHours(hours) => 0.0_f64.partial_cmp(&hours),
        };
        order.is_some_and(match self.operator {
            "GT" => Ordering::is_gt,
            "GE" => Ordering::is_ge,
            "LT" => Ordering::is_lt,
            "LE" => Ordering::is_le,
            "EQ" => Ordering::is_eq,
            _ => Ordering::is_ne,
        })
    }
}

fn described(crawl: &Run) -> Value {
    json!({
        "CrawlId": id_of(crawl),
        "State": state_of(crawl),
        "StartTime": crawl.started,
        "EndTime": crawl.completed,
        "ErrorMessage": crawl.error,
        "Summary": crawl.settings["Summary"],
        "DPUHour": 0.0,
    })
}

pub(in crate::protocol::glue) fn list(call: &mut Call<'_>) -> Answer {
    let (page, name) = (Page::of_json(call, 20)?, call.text("CrawlerName"));
    let filters = items(&call.json()["Filters"]).iter().map(Filter::read).collect::<Outcome<Vec<_>>>()?;
    call.read_runs(|view, _| {
        CRAWLER.get(view, name)?;
        let is_wanted = |crawl: &Run| filters.iter().all(|filter| filter.holds_for(crawl));
        let crawls = RUNS.list(view, &Subject::Crawler(name.into()).key(), page.after_name(0));
        page.answer_json(
            "Crawls",
            crawls.map(|entry| entry.map(|(key, crawl)| (key, is_wanted(&crawl).then(|| described(&crawl))))),
        )
    })
}
