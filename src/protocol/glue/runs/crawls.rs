use serde_json::{Value, json};

use crate::base::error::Result;
use crate::catalog::View;
use crate::model::Timestamp;
use crate::protocol::glue::call::{Answer, Call, done, texts};
use crate::protocol::glue::fault::Fault;
use crate::protocol::glue::paging::Page;
use crate::services::access::guard::Target;
use crate::services::runs::definition::{CRAWLER, name_of};
use crate::services::runs::record::{LAST_CRAWL, RUNS, Run};
use crate::services::runs::{Origin, Subject};

/// The median is of this many of the latest.
const TIMED_CRAWLS: usize = 1000;

fn running(view: &View, name: &str) -> Result<Option<Run>> {
    Run::active(view, Some(&Subject::Crawler(name.into()))).next().transpose()
}

pub(super) fn described(crawl: &Run) -> Value {
    json!({"State": crawl.state.of_crawl(), "StartedOn": crawl.started, "CompletedOn": crawl.completed, "ErrorMessage": crawl.error})
}

pub(super) fn add_state(view: &View, now: Timestamp, crawler: &mut Value) -> Result<()> {
    let (running, last) = (running(view, name_of(crawler))?, LAST_CRAWL.find(view, name_of(crawler))?);
    crawler["State"] = if running.is_some() { "RUNNING" } else { "READY" }.into();
    crawler["CrawlElapsedTime"] = running.map_or(0, |crawl| (crawl.seconds(now) * 1000.0) as i64).into();
    crawler["LastCrawl"] = json!(last.map(
        |last| json!({"Status": last.state.of_crawl(), "StartTime": last.started, "ErrorMessage": last.error})
    ));
    Ok(())
}

pub(in crate::protocol::glue) fn start(call: &mut Call<'_>) -> Answer {
    call.change_runs(|machine| {
        Ok(done(machine.launch(
            &Subject::Crawler(call.request.name.clone()),
            &Value::Null,
            &Origin::default(),
        )?))
    })
}

pub(in crate::protocol::glue) fn stop(call: &mut Call<'_>) -> Answer {
    call.change_runs(|machine| {
        CRAWLER.get(machine.tx, &call.request.name)?;
        let crawl = running(machine.tx, &call.request.name)?
            .ok_or_else(|| Fault::new("CrawlerNotRunningException", "The crawler is not running."))?;
        Ok(done(machine.stop(crawl)?))
    })
}

fn metrics_of(view: &View, now: Timestamp, name: &str) -> Result<Value> {
    let crawls = RUNS
        .values(view, &Subject::Crawler(name.into()).key())
        .take(TIMED_CRAWLS)
        .collect::<Result<Vec<_>>>()?;
    let mut times =
        Vec::from_iter(crawls.iter().filter(|crawl| crawl.state.is_final()).map(|crawl| crawl.seconds(now)));
    times.sort_by(f64::total_cmp);
    let middle = |at: usize| times.get(at / 2).copied().unwrap_or_default();
    let due = running(view, name)?.map(|crawl| crawl.due);
    let last = LAST_CRAWL.find(view, name)?;
    let count = |member: &str| last.as_ref().and_then(|last| last.settings[member].as_u64()).unwrap_or(0);
    Ok(json!({
        "CrawlerName": name,
        "StillEstimating": matches!(due, Some(None)),
        "TimeLeftSeconds": due.flatten().map_or(0.0, |(time, _)| time.as_micros().saturating_sub(now.as_micros()).max(0) as f64 / 1e6),
        "LastRuntimeSeconds": last.as_ref().map_or(0.0, |last| last.seconds(now)),
        "MedianRuntimeSeconds": f64::midpoint(middle(times.len().saturating_sub(1)), middle(times.len())),
        "TablesCreated": count("TablesCreated"),
        "TablesUpdated": count("TablesUpdated"),
        "TablesDeleted": count("TablesDeleted"),
    }))
}

pub(in crate::protocol::glue) fn metrics(call: &mut Call<'_>) -> Answer {
    let (page, named) = (Page::of_json(call, 100)?, Vec::from_iter(texts(&call.json()["CrawlerNameList"])));
    call.read_runs(|view, now| {
        page.answer_json(
            "CrawlerMetricsList",
            CRAWLER.kind.list(view, "", page.after_name(0)).map(|entry| {
                let (name, _) = entry?;
                let is_wanted = (named.is_empty() || named.contains(&name.as_str()))
                    && call.session.lists(
                        ["glue:GetCrawlerMetrics", "glue:GetCrawler"],
                        Target::Other("crawler", &name),
                    );
                let json = is_wanted.then(|| metrics_of(view, now, &name)).transpose()?;
                Ok((name, json))
            }),
        )
    })
}

/// Unlike `UpdateCrawler`, it may come while a crawl runs.
pub(in crate::protocol::glue) fn update_schedule(call: &mut Call<'_>) -> Answer {
    call.change_runs(|machine| {
        let old = CRAWLER.get(machine.tx, call.text("CrawlerName"))?;
        let mut crawler = old.clone();
        machine.set_schedule(&mut crawler, call.text("Schedule"), Some(&old))?;
        Ok(done(CRAWLER.kind.put(machine.tx, name_of(&old), &crawler)?))
    })
}

pub(in crate::protocol::glue) fn switch_schedule(call: &mut Call<'_>) -> Answer {
    call.change_runs(|machine| {
        Ok(done(machine.switch_schedule(call.text("CrawlerName"), call.operation.starts_with("Start"))?))
    })
}
