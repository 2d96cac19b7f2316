//! Carrying out a crawler's definition on real files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::catalog::View;
use crate::exchange::crawl::{
    Changes, Classifier, Crawl, CrawlReport, CsvClassifier, Data, JsonClassifier, OnMissing, TableOutcome,
    Target,
};
use crate::model::TableFormat;
use crate::protocol::glue::call::texts;
use crate::protocol::glue::{Caller, Glue, Session};
use crate::services::access::Permission;
use crate::services::access::guard::role_arn;
use crate::services::runs::definition::{CLASSIFIER, CLASSIFIER_TYPE, items, name_of};
use crate::services::runs::{Ending, RunOptions, Work};

/// How often a crawl looks whether it has been stopped.
const STOP_CHECK: Duration = Duration::from_millis(200);

/// The options with a crawler for the places that `glue` may read, if it has any.
pub(super) fn added_to(mut options: RunOptions, glue: &Glue) -> RunOptions {
    let glue = Glue { runner: Arc::default(), ..glue.clone() };
    options.crawler = glue.data.clone().map(|data| {
        let run = move |work: &Work| {
            run(&glue, &data, work)
                .map_or_else(|error| Ending::Failed(error.to_string()), |()| Ending::Succeeded)
        };
        Arc::new(run) as _
    });
    options
}

fn count(json: &Value) -> Option<usize> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok()).and_then(|count| count.try_into().ok())
}

fn classifier(json: &Value) -> Result<Classifier> {
    let byte = |member: &str| match json[member].as_str().map(str::as_bytes) {
        None | Some([]) => Ok(None),
        Some([byte]) => Ok(Some(*byte)),
        Some(_) => Err(Error::invalid(format!("its {member} must be one ASCII character"))),
    };
    let either = |member: &str, [no, yes]: [&str; 2]| {
        (json[member] == no || json[member] == yes).then(|| json[member] == yes)
    };
    match json[CLASSIFIER_TYPE].as_str().unwrap_or_default() {
        "JsonClassifier" => {
            JsonClassifier::new(json["JsonPath"].as_str().unwrap_or("$")).map(Classifier::Json)
        }
        "CsvClassifier" => Ok(Classifier::Csv(CsvClassifier {
            delimiter: byte("Delimiter")?,
            quote: byte("QuoteSymbol")?,
            has_header: either("ContainsHeader", ["ABSENT", "PRESENT"]),
            names: texts(&json["Header"]).map(str::to_owned).collect(),
            allows_single_column: json["AllowSingleColumn"] == true,
            trims: json["DisableValueTrimming"] == false,
            is_quoted: either("Serde", ["LazySimpleSerDe", "OpenCSVSerDe"]),
        })),
        _ => Err(Error::invalid("gluestore crawls only with CSV and JSON classifiers")),
    }
}

/// Glue takes a path with no scheme for a bucket's. A path is never relative to the server's own folder.
fn location_of(path: &str) -> String {
    if path.contains(":/") || path.starts_with('/') { path.to_owned() } else { format!("s3://{path}") }
}

fn catalog_targets(session: &Session<'_>, view: &View, json: &Value) -> Result<Vec<Target>> {
    let database = json["DatabaseName"].as_str().unwrap_or_default();
    let target = |name: &str| {
        session.judge(view, (database, Some(name)), |table| {
            table.check("glue:GetTable", Permission::Describe)
        })?;
        let table = view.table(database, name)?;
        let location = table.location().filter(|location| !location.is_empty());
        let location =
            location.ok_or_else(|| Error::invalid(format!("the table {} has no location", Quoted(name))))?;
        Ok(Target {
            location: location_of(location),
            database: database.into(),
            table: Some(name.into()),
            owns_table: true,
            ..Target::default()
        })
    };
    texts(&json["Tables"]).map(target).collect()
}

fn targets(session: &Session<'_>, view: &View, crawler: &Value) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for (kind, json) in crawler["Targets"]
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(kind, all)| items(all).iter().map(move |json| (kind, json)))
    {
        let (paths, only) = match kind.as_str() {
            "S3Targets" => (Vec::from_iter(json["Path"].as_str()), None),
            "IcebergTargets" => (texts(&json["Paths"]).collect(), Some(TableFormat::Iceberg)),
            "HudiTargets" => (texts(&json["Paths"]).collect(), Some(TableFormat::Hudi)),
            "DeltaTargets" => (texts(&json["DeltaTables"]).collect(), Some(TableFormat::Delta)),
            "CatalogTargets" => {
                targets.extend(catalog_targets(session, view, json)?);
                continue;
            }
            _ => {
                return Err(Error::invalid(format!(
                    "gluestore crawls files, and cannot crawl {}",
                    Quoted(kind)
                )));
            }
        };
        if paths.is_empty() {
            return Err(Error::invalid(format!("one of the {kind} has no path")));
        }
        targets.extend(paths.into_iter().map(|path| Target {
            location: location_of(path),
            database: crawler["DatabaseName"].as_str().unwrap_or_default().into(),
            exclusions: texts(&json["Exclusions"]).map(str::to_owned).collect(),
            only,
            max_depth: only.map(|_| count(&json["MaximumTraversalDepth"]).unwrap_or(10)),
            sample_size: count(&json["SampleSize"]).filter(|size| *size > 0),
            ..Target::default()
        }));
    }
    Ok(targets)
}

fn crawl_of(session: &Session<'_>, view: &View, crawler: &Value, configuration: &Value) -> Result<Crawl> {
    let classifiers = texts(&crawler["Classifiers"]).map(|name| {
        classifier(&CLASSIFIER.get(view, name)?)
            .map_err(|error| error.within(format_args!("the classifier {}", Quoted(name))))
    });
    let has_new_folders_only = crawler["RecrawlPolicy"]["RecrawlBehavior"] == "CRAWL_NEW_FOLDERS_ONLY";
    let policy = &crawler["SchemaChangePolicy"];
    Ok(Crawl {
        targets: targets(session, view, crawler)?,
        name: name_of(crawler).to_owned(),
        table_prefix: crawler["TablePrefix"].as_str().unwrap_or_default().to_owned(),
        classifiers: classifiers.collect::<Result<_>>()?,
        changes: Some(match () {
            () if has_new_folders_only || policy["UpdateBehavior"] == "LOG" => Changes::None,
            () if configuration["CrawlerOutput"]["Tables"]["AddOrUpdateBehavior"] == "MergeNewColumns" => {
                Changes::AddColumns
            }
            () => Changes::All,
        }),
        on_missing: match policy["DeleteBehavior"].as_str().filter(|_| !has_new_folders_only) {
            Some("DELETE_FROM_DATABASE") => OnMissing::Delete,
            Some("DEPRECATE_IN_DATABASE") => OnMissing::Deprecate,
            _ => OnMissing::Keep,
        },
        has_new_folders_only,
        table_level: count(&configuration["Grouping"]["TableLevelConfiguration"]),
        combines_schemas: configuration["Grouping"]["TableGroupingPolicy"] == "CombineCompatibleSchemas",
        message: Some(format!("crawler {}", name_of(crawler))),
        ..Crawl::default()
    })
}

/// What `GetCrawlerMetrics` and `ListCrawls` say of a crawl. Glue's summary is JSON with more JSON in its strings.
fn outcome(report: &CrawlReport) -> Value {
    const MAX_NAMES: usize = 100;
    let names = |outcome| {
        Vec::from_iter(
            report.tables.iter().filter(|table| table.outcome == outcome).map(|table| table.name.as_str()),
        )
    };
    let removed =
        report.removed_tables.iter().map(|name| name.split_once('.').map_or(&**name, |(_, name)| name));
    let tables = [names(TableOutcome::Created), names(TableOutcome::Updated), removed.collect()];
    let partitions = [report.partitions_added, report.partitions_updated, report.partitions_removed];
    let mut summary = json!({});
    for ((verb, names), partitions) in ["ADD", "UPDATE", "DELETE"].into_iter().zip(&tables).zip(partitions) {
        if !names.is_empty() {
            let details = json!({"names": names[..names.len().min(MAX_NAMES)]});
            summary["TABLE"][verb] = json!({"Details": details, "Count": names.len()}).to_string().into();
        }
        if partitions > 0 {
            summary["PARTITION"][verb] = json!({"Details": {}, "Count": partitions}).to_string().into();
        }
    }
    let [created, updated, deleted] = tables.map(|names| names.len());
    json!({"TablesCreated": created, "TablesUpdated": updated, "TablesDeleted": deleted, "Summary": summary.to_string()})
}

fn stopped() -> Error {
    Error::new(ErrorKind::Conflict, "the crawl was stopped")
}

fn run(glue: &Glue, data: &Data, work: &Work) -> Result<()> {
    let (crawler, catalog) = (work.definition(), work.catalog());
    let role = role_arn(catalog, crawler["Role"].as_str().unwrap_or_default());
    let caller = Caller::new(catalog.account(), catalog.region()).branch(catalog.branch()).identity(&role);
    let configuration =
        serde_json::from_str(crawler["Configuration"].as_str().unwrap_or_default()).unwrap_or_default();
    let (session, view) = (glue.session(&caller, None, None)?, catalog.view()?);
    let (watched, last_check) = (work.clone(), Mutex::new(Instant::now()));
    let crawl =
        crawl_of(&session, &view, crawler, &configuration)?.data(data.clone()).on_progress(move |_| {
            let is_due = last_check
                .try_lock()
                .filter(|last| last.elapsed() > STOP_CHECK)
                .map(|mut last| *last = Instant::now());
            if is_due.is_some() && watched.is_over()? { Err(stopped()) } else { Ok(()) }
        });
    let findings = crawl.read_as(&view, session.guard.as_ref())?;
    let found = findings.tables().count();
    if let Some(most) =
        count(&configuration["CrawlerOutput"]["Tables"]["TableThreshold"]).filter(|most| found > *most)
    {
        return Err(Error::invalid(format!(
            "the crawl found {found} tables, which is more than its TableThreshold of {most}"
        )));
    }
    // The role's rights are those that it has now, however long the reading took.
    let session = glue.session(&caller, None, None)?;
    let permit_pointer = |database: &str, table: &crate::model::Table| {
        table.metadata_location().map_or(Ok(()), |file| {
            glue.permit_pointer(&caller, &*session.now()?, (database, &table.name), file)
        })
    };
    let role_rights = session
        .guard
        .as_ref()
        .map(|guard| crate::exchange::crawl::Role { guard, permit_pointer: &permit_pointer });
    let report = catalog.with_author(&role).write(|tx| {
        let report = findings.store(tx, role_rights)?;
        if work.record(tx, outcome(&report))? { Ok(report) } else { Err(stopped()) }
    })?;
    report
        .value()
        .notes
        .iter()
        .for_each(|note| tracing::warn!(crawler = name_of(crawler), note, "a crawl has a note"));
    Ok(())
}
