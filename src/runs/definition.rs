//! The five kinds of definition. Each is its JSON in Glue, and they are created, updated and deleted alike.

use serde_json::{Value, json};

use super::record::SEEN;
use super::{Machine, Subject, schedule};
use crate::catalog::{Keeping, Shelf, View};
use crate::error::{Error, ObjectKind, Quoted, Result};
use crate::model::name::check_name;

/// A member of our own: when a schedule was last changed, or it or a trigger was switched on.
pub(crate) const SINCE: &str = "ActiveSince";
/// Another: which of [`CLASSIFIER_TYPES`] a classifier is.
pub(crate) const CLASSIFIER_TYPE: &str = "ClassifierType";
const CLASSIFIER_TYPES: [&str; 4] = ["GrokClassifier", "XMLClassifier", "JsonClassifier", "CsvClassifier"];
const MAX_RETRIES: u64 = 10;

pub(crate) struct Kind {
    /// As in the names of operations.
    pub(crate) title: &'static str,
    pub(crate) shelf: Shelf<Value>,
    /// The members for when it was created and changed.
    times: Option<[&'static str; 2]>,
    has_version: bool,
    /// Whether deleting one that is not there succeeds.
    pub(crate) may_be_gone: bool,
    /// Checks a definition and fills in its defaults. The last argument is the one that it replaces.
    complete: fn(&Machine<'_>, &mut Value, Option<&Value>) -> Result<()>,
    /// Ends and removes what belongs to one that is being deleted.
    forget: fn(&mut Machine<'_>, &str) -> Result<()>,
}

const fn shelf(kind: &'static str) -> Shelf<Value> {
    Shelf::new(kind, Keeping::Definition, ObjectKind::Job)
}

pub(crate) const JOB: Kind = Kind {
    title: "Job",
    shelf: shelf("job"),
    times: Some(["CreatedOn", "LastModifiedOn"]),
    has_version: false,
    may_be_gone: true,
    complete: complete_job,
    forget: |machine, name| machine.forget_runs(&Subject::Job(name.into())),
};

pub(crate) const CRAWLER: Kind = Kind {
    title: "Crawler",
    shelf: shelf("crawler"),
    times: Some(["CreationTime", "LastUpdated"]),
    has_version: true,
    may_be_gone: false,
    complete: complete_crawler,
    forget: |machine, name| machine.forget_runs(&Subject::Crawler(name.into())),
};

pub(crate) const TRIGGER: Kind = Kind {
    title: "Trigger",
    shelf: shelf("trigger"),
    times: None,
    has_version: false,
    may_be_gone: true,
    complete: complete_trigger,
    forget: |machine, name| SEEN.remove(machine.tx, name),
};

pub(crate) const WORKFLOW: Kind = Kind {
    title: "Workflow",
    shelf: shelf("workflow"),
    times: Some(["CreatedOn", "LastModifiedOn"]),
    has_version: false,
    may_be_gone: true,
    complete: |_, workflow, _| check_count(workflow, "/MaxConcurrentRuns", 1, u64::MAX),
    forget: |machine, name| machine.forget_workflow_runs(name),
};

pub(crate) const CLASSIFIER: Kind = Kind {
    title: "Classifier",
    shelf: shelf("classifier"),
    times: Some(["CreationTime", "LastUpdated"]),
    has_version: true,
    may_be_gone: false,
    complete: complete_classifier,
    forget: |_, _| Ok(()),
};

/// Each after those that it may name.
pub(crate) const KINDS: [&Kind; 5] = [&CLASSIFIER, &JOB, &CRAWLER, &WORKFLOW, &TRIGGER];

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name_of(definition: &Value) -> &str {
    definition["Name"].as_str().unwrap_or_default()
}

pub(crate) fn take(object: &mut Value, member: &str) -> Option<Value> {
    object.as_object_mut()?.remove(member)
}

/// Sets each member of `over` in `base`.
pub(crate) fn overlaid(base: &Value, over: &Value) -> Value {
    [base, over]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .filter(|(_, member)| !member.is_null())
        .map(|(name, member)| (name, member.clone()))
        .collect()
}

fn check_count(definition: &Value, pointer: &str, least: u64, most: u64) -> Result<()> {
    match definition.pointer(pointer) {
        Some(count) if count.as_u64().is_none_or(|count| count < least) => {
            Err(Error::invalid(format!("{} must be at least {least}", &pointer[1..])))
        }
        Some(count) if count.as_u64() > Some(most) => {
            Err(Error::invalid(format!("{} must be at most {most}", &pointer[1..])))
        }
        _ => Ok(()),
    }
}

/// Gives a job or a run the capacity that its workers come to.
pub(super) fn fill_capacity(json: &mut Value, default: f64) {
    let each = json["WorkerType"].as_str().map(|kind| {
        match kind.split_once('.').map(|(_, size)| size.trim_end_matches('X')) {
            Some("025") => 0.25,
            size => size.and_then(|size| size.parse().ok()).unwrap_or(1.0),
        }
    });
    let of_workers = each.zip(json["NumberOfWorkers"].as_f64()).map(|(each, count)| each * count);
    let capacity =
        of_workers.or(json["MaxCapacity"].as_f64()).or(json["AllocatedCapacity"].as_f64()).unwrap_or(default);
    (json["MaxCapacity"], json["AllocatedCapacity"]) = (capacity.into(), (capacity as i64).into());
}

fn complete_job(_: &Machine<'_>, job: &mut Value, old: Option<&Value>) -> Result<()> {
    check_count(job, "/MaxRetries", 0, MAX_RETRIES)?;
    check_count(job, "/ExecutionProperty/MaxConcurrentRuns", 1, u64::MAX)?;
    check_count(job, "/NumberOfWorkers", 1, u64::MAX)?;
    check_count(job, "/AllocatedCapacity", 0, u64::MAX)?;
    if job["MaxCapacity"].as_f64().is_some_and(|capacity| capacity <= 0.0) {
        return Err(Error::invalid("MaxCapacity must be more than 0"));
    }
    // It is a secret, and nothing here would use it.
    job.get_mut("SourceControlDetails").map(|details| take(details, "AuthToken"));
    let old = old.unwrap_or(&Value::Null);
    *job = overlaid(
        &json!({"Role": old["Role"], "Command": old["Command"], "MaxRetries": 0, "JobMode": "SCRIPT"}),
        job,
    );
    job["ExecutionProperty"] = overlaid(&json!({"MaxConcurrentRuns": 1}), &job["ExecutionProperty"]);
    let is_latest = job["GlueVersion"].as_str().and_then(|version| version.parse::<f64>().ok()) >= Some(5.0);
    if job.get("Timeout").is_none() && job["Command"]["Name"] != "gluestreaming" {
        job["Timeout"] = if is_latest { 480 } else { 2880 }.into();
    }
    fill_capacity(job, if job["Command"]["Name"] == "pythonshell" { 0.0625 } else { 10.0 });
    Ok(())
}

fn complete_crawler(machine: &Machine<'_>, crawler: &mut Value, old: Option<&Value>) -> Result<()> {
    machine.check_not_crawling(name_of(crawler))?;
    if crawler["Targets"]
        .as_object()
        .is_none_or(|kinds| kinds.values().all(|targets| items(targets).is_empty()))
    {
        return Err(Error::invalid("a crawler needs at least one target"));
    }
    if let Some(text) = crawler["Configuration"].as_str().filter(|text| !text.is_empty()) {
        serde_json::from_str::<Value>(text)
            .map_err(|fault| Error::invalid(format!("the Configuration is not JSON: {fault}")))?;
    }
    let policy = json!({"UpdateBehavior": "UPDATE_IN_DATABASE", "DeleteBehavior": "DEPRECATE_IN_DATABASE"});
    crawler["SchemaChangePolicy"] = overlaid(&policy, &crawler["SchemaChangePolicy"]);
    let defaults = json!({"Classifiers": [], "RecrawlPolicy": {"RecrawlBehavior": "CRAWL_EVERYTHING"}, "LineageConfiguration": {"CrawlerLineageSettings": "DISABLE"}});
    *crawler = overlaid(&defaults, crawler);
    match crawler["Schedule"].as_str().map(str::to_owned) {
        Some(expression) => machine.set_schedule(crawler, &expression, old),
        None => Ok(()),
    }
}

fn complete_trigger(machine: &Machine<'_>, trigger: &mut Value, old: Option<&Value>) -> Result<()> {
    let starts = take(trigger, "StartOnCreation").is_some_and(|truth| truth == true);
    let (kind, actions, conditions) =
        (&trigger["Type"], items(&trigger["Actions"]), items(&trigger["Predicate"]["Conditions"]));
    let is_one_of = |state: &Value, ends: &[&str]| ends.iter().any(|end| state == end);
    let has_state = |condition: &Value| match Subject::named_in(condition) {
        Some(Subject::Job(_)) => {
            is_one_of(&condition["State"], &["SUCCEEDED", "STOPPED", "FAILED", "TIMEOUT"])
        }
        crawler => {
            crawler.is_some() && is_one_of(&condition["CrawlState"], &["SUCCEEDED", "FAILED", "CANCELLED"])
        }
    };
    let rules = [
        (
            !actions.is_empty() && actions.iter().all(|action| Subject::named_in(action).is_some()),
            "needs Actions, each with either a JobName or a CrawlerName",
        ),
        (
            conditions.iter().all(has_state),
            "needs either a JobName and a State, or a CrawlerName and a CrawlState, in each condition, and the state must be one in which a run ends",
        ),
        (
            kind != "CONDITIONAL" || !conditions.is_empty(),
            "is CONDITIONAL, and needs a Predicate with Conditions",
        ),
        (kind != "SCHEDULED" || trigger.get("Schedule").is_some(), "is SCHEDULED, and needs a Schedule"),
        (
            kind != "EVENT" || trigger.get("WorkflowName").is_some(),
            "is of the type EVENT, and needs a WorkflowName",
        ),
        (kind != "ON_DEMAND" || !starts, "is ON_DEMAND, and cannot have StartOnCreation"),
    ];
    if let Some((_, rule)) = rules.into_iter().find(|(holds, _)| !holds) {
        return Err(Error::invalid(format!("the trigger {} {rule}", Quoted(name_of(trigger)))));
    }
    trigger["Schedule"]
        .as_str()
        .filter(|text| kind == "SCHEDULED" || !text.is_empty())
        .map(schedule::parse)
        .transpose()?;
    let is_new_home = |name: &&str| old.is_none_or(|old| old["WorkflowName"] != *name);
    trigger["WorkflowName"]
        .as_str()
        .filter(is_new_home)
        .map(|name| WORKFLOW.get(machine.tx, name))
        .transpose()?;
    let old = old.filter(|old| old["Type"] == trigger["Type"]);
    trigger["State"] =
        old.map_or(if starts { "ACTIVATED" } else { "CREATED" }.into(), |old| old["State"].clone());
    trigger[SINCE] = old
        .filter(|old| old["Schedule"] == trigger["Schedule"])
        .map_or(json!(machine.now), |old| old[SINCE].clone());
    Ok(())
}

fn complete_classifier(_: &Machine<'_>, classifier: &mut Value, old: Option<&Value>) -> Result<()> {
    match old {
        Some(old) if old[CLASSIFIER_TYPE] != classifier[CLASSIFIER_TYPE] => Err(Error::invalid(format!(
            "the classifier is a {}, and cannot change its type",
            old[CLASSIFIER_TYPE]
        ))),
        _ if classifier.get("Delimiter").is_some_and(|delimiter| *delimiter == classifier["QuoteSymbol"]) => {
            Err(Error::invalid("the Delimiter and the QuoteSymbol must differ"))
        }
        _ => Ok(()),
    }
}

impl Kind {
    pub(crate) fn get(&self, view: &View, name: &str) -> Result<Value> {
        // A snapshot may hold any JSON here, and the rest of this module sets members.
        self.shelf.get(view, name).map(|definition| overlaid(&definition, &json!({"Name": name})))
    }

    /// The definition, or the change to one, in a request to create or update it.
    pub(crate) fn input(&self, request: &Value) -> Result<Value> {
        if self.title == CLASSIFIER.title {
            let [kind] =
                Vec::from_iter(CLASSIFIER_TYPES.into_iter().filter(|kind| request.get(kind).is_some()))[..]
            else {
                return Err(Error::invalid(format!("give exactly one of {}", CLASSIFIER_TYPES.join(", "))));
            };
            return Ok(overlaid(&request[kind], &json!({CLASSIFIER_TYPE: kind})));
        }
        let name = request.get("JobName").unwrap_or(&request["Name"]);
        let mut input =
            overlaid(request.get(format!("{}Update", self.title)).unwrap_or(request), &json!({"Name": name}));
        take(&mut input, "Tags");
        Ok(input)
    }
}

impl Machine<'_> {
    fn store(&mut self, kind: &Kind, mut definition: Value, old: Option<&Value>) -> Result<()> {
        check_name(kind.shelf.kind, name_of(&definition))?;
        (kind.complete)(self, &mut definition, old)?;
        if let Some([created, changed]) = kind.times {
            definition[created] = old.map_or(json!(self.now), |old| old[created].clone());
            definition[changed] = json!(self.now);
        }
        if kind.has_version {
            definition["Version"] =
                old.and_then(|old| old["Version"].as_u64()).unwrap_or(0).saturating_add(1).into();
        }
        let store = if old.is_some() { Shelf::put } else { Shelf::add };
        store(&kind.shelf, self.tx, name_of(&definition), &definition)?;
        let is_switched_on = definition["State"] == "ACTIVATED"
            && old.is_none_or(|old| {
                ["State", "WorkflowName"].iter().any(|member| old[member] != definition[member])
            });
        if is_switched_on { self.start_watching(&definition) } else { Ok(()) }
    }

    pub(crate) fn create(&mut self, kind: &Kind, definition: Value) -> Result<()> {
        // A restore takes definitions away and leaves their runs.
        if kind.shelf.find(self.tx, name_of(&definition))?.is_none() {
            (kind.forget)(self, name_of(&definition))?;
        }
        self.store(kind, definition, None)
    }

    /// What the definition leaves out goes back to its default.
    pub(crate) fn replace(&mut self, kind: &Kind, definition: Value) -> Result<()> {
        let old = kind.get(self.tx, name_of(&definition))?;
        self.store(kind, definition, Some(&old))
    }

    /// As in Glue, a job is replaced, and any other keeps the members that the change leaves out.
    pub(crate) fn update(&mut self, kind: &Kind, change: Value) -> Result<()> {
        let definition = if kind.title == JOB.title {
            change
        } else {
            overlaid(&kind.get(self.tx, name_of(&change))?, &change)
        };
        self.replace(kind, definition)
    }

    pub(crate) fn delete(&mut self, kind: &Kind, name: &str) -> Result<()> {
        kind.shelf.take(self.tx, name)?;
        if kind.title == CRAWLER.title {
            self.check_not_crawling(name)?;
        }
        (kind.forget)(self, name)
    }

    /// An empty expression takes a crawler's schedule away. One that stays the same stays on or off.
    pub(crate) fn set_schedule(
        &self,
        crawler: &mut Value,
        expression: &str,
        old: Option<&Value>,
    ) -> Result<()> {
        (crawler["Schedule"], crawler[SINCE]) =
            match old.filter(|old| old["Schedule"]["ScheduleExpression"] == expression) {
                Some(old) => (old["Schedule"].clone(), old[SINCE].clone()),
                None if expression.is_empty() => (Value::Null, Value::Null),
                None => schedule::parse(expression).map(|_| {
                    (json!({"ScheduleExpression": expression, "State": "SCHEDULED"}), json!(self.now))
                })?,
            };
        Ok(())
    }

    pub(crate) fn switch_schedule(&mut self, name: &str, is_on: bool) -> Result<()> {
        let mut crawler = CRAWLER.get(self.tx, name)?;
        let (code, fault) = match (crawler["Schedule"]["State"].as_str(), is_on) {
            (None, true) => ("NoScheduleException", "has no schedule"),
            (Some("SCHEDULED"), true) => ("SchedulerRunningException", "is scheduled already"),
            (None | Some("NOT_SCHEDULED"), false) => ("SchedulerNotRunningException", "is not scheduled"),
            _ => {
                crawler["Schedule"] = overlaid(
                    &crawler["Schedule"],
                    &json!({"State": if is_on { "SCHEDULED" } else { "NOT_SCHEDULED" }}),
                );
                crawler[SINCE] = json!(self.now);
                return CRAWLER.shelf.put(self.tx, name, &crawler);
            }
        };
        Err(Error::coded(code, format!("The crawler {} {fault}.", Quoted(name))))
    }
}
