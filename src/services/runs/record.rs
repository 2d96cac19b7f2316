//! What is stored of runs. None of it has history.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definition::{CRAWLER, Definitions, JOB};
use super::{Ending, Subject};
use crate::base::error::{Error, ObjectKind, Quoted, Result};
use crate::catalog::kinds::{Kind, Spec};
use crate::catalog::{Category, View};
use crate::model::{Parameters, Text, Timestamp};

pub(super) const fn state(name: &'static str) -> Spec {
    Spec::private(name, Category::State, ObjectKind::Job)
}

pub(super) const COUNTERS: Kind<Counters> = Kind::new(&state("runBook"));
/// By [`Run::key`].
pub(crate) const RUNS: Kind<Run> = Kind::new(&state("run"));
/// The keys of the unfinished runs, oldest first within each subject.
pub(super) const ACTIVE: Kind<Text> = Kind::new(&state("activeRun"));
/// The keys of the running ones, by when they end.
pub(super) const DUE_TIMES: Kind<(Timestamp, Text)> = Kind::new(&state("runAgenda"));
/// It outlives the pruning of that run.
pub(crate) const LAST_CRAWL: Kind<Run> = Kind::new(&state("lastCrawl"));
/// The endings that a test has chosen for a subject's next runs.
pub(super) const NEXT_ENDINGS: Kind<Vec<Ending>> = Kind::new(&state("runFate"));
/// By the number of the run that set the chain off.
pub(super) const CHAINS: Kind<Chain> = Kind::new(&state("runChain"));
/// What each trigger has seen since it was activated, by [`Subject::key`].
pub(super) const SEEN: Kind<BTreeMap<String, State>> = Kind::new(&state("triggerSight"));
/// By [`WorkflowRun::key`].
pub(crate) const WORKFLOW_RUNS: Kind<WorkflowRun> = Kind::new(&state("workflowRun"));
pub(super) const OPEN_WORKFLOW_RUNS: Kind<()> = Kind::new(&state("activeWorkflowRun"));

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Counters {
    pub(super) last_number: u64,
    /// How far a test has moved the clock, in microseconds.
    pub(super) offset: i64,
    /// Schedules have fired for all times up to this.
    pub(super) scheduled_until: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chain {
    pub(super) triggered: u32,
    pub(super) unfinished: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum State {
    Waiting,
    Running,
    Succeeded,
    Failed,
    Timeout,
    Stopped,
}

impl State {
    pub(crate) fn is_final(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }

    pub(crate) fn of_crawl(self) -> &'static str {
        match self {
            Self::Waiting | Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed | Self::Timeout => "FAILED",
            Self::Stopped => "CANCELLED",
        }
    }
}

impl Subject {
    /// What an action or a condition names.
    pub(crate) fn named_in(json: &Value) -> Option<Self> {
        match (json["JobName"].as_str(), json["CrawlerName"].as_str()) {
            (Some(name), None) => Some(Self::Job(name.into())),
            (None, Some(name)) => Some(Self::Crawler(name.into())),
            _ => None,
        }
    }

    pub(crate) fn parts(&self) -> (&'static Definitions, &Text) {
        match self {
            Self::Job(name) => (&JOB, name),
            Self::Crawler(name) => (&CRAWLER, name),
        }
    }

    /// What the keys of its runs start with.
    pub(crate) fn key(&self) -> String {
        format!("{}\n{}\n", self.parts().0.kind.name(), self.parts().1)
    }
}

/// Numbers are counted down, so that the latest run comes first.
fn newest_first(start: &str, number: u64) -> String {
    format!("{start}{:016x}", !number)
}

/// An id ends with its run's number, so it needs no index. The same events give the same ids.
pub(super) fn run_id(prefix: &str, key: &str, number: u64, time: Timestamp) -> Text {
    let hash = blake3::hash(format!("{key}{number} {}", time.as_micros()).as_bytes()).to_hex();
    format!("{prefix}_{}{number:016x}", &hash[..48]).into()
}

fn find_by_id<T: Serialize + serde::de::DeserializeOwned + 'static>(
    kind: &Kind<T>,
    view: &View,
    start: &str,
    id: &str,
    id_of: impl Fn(&T) -> &Text,
) -> Result<T> {
    let number = id.get(51..67).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let found = number.map(|number| kind.find(view, &newest_first(start, number))).transpose()?.flatten();
    found
        .filter(|found| id_of(found) == id)
        .ok_or_else(|| Error::not_found(ObjectKind::Job, format!("there is no run {}", Quoted(id))))
}

/// One attempt at a job, or one crawl.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) subject: Subject,
    pub(super) number: u64,
    pub(crate) id: Text,
    pub(crate) state: State,
    pub(crate) started: Timestamp,
    /// When it stopped waiting.
    pub(crate) began: Option<Timestamp>,
    pub(crate) completed: Option<Timestamp>,
    /// When it will end and how, if nothing comes first.
    pub(crate) due: Option<(Timestamp, Ending)>,
    pub(super) is_executed: bool,
    pub(crate) error: Option<String>,
    pub(crate) attempt: u64,
    /// Members of Glue's `JobRun` that are fixed at the start, such as `Arguments` and `TriggerName`. Of a crawl, what it changed.
    pub(crate) settings: Value,
    pub(super) chain: u64,
    /// The key of its workflow run.
    pub(super) workflow_run: Option<String>,
}

impl Run {
    pub(crate) fn key(&self) -> String {
        newest_first(&self.subject.key(), self.number)
    }

    pub(super) fn active_key(&self) -> String {
        format!("{}{:016x}", self.subject.key(), self.number)
    }

    pub(super) fn due_key(&self) -> Option<String> {
        self.due.as_ref().map(|(time, _)| {
            format!("{:016x}{:016x}", time.as_micros().cast_unsigned() ^ (1 << 63), self.number)
        })
    }

    pub(crate) fn by_id(view: &View, subject: &Subject, id: &str) -> Result<Self> {
        find_by_id(&RUNS, view, &subject.key(), id, |run| &run.id)
    }

    /// The unfinished runs of a subject, or of all, oldest first.
    pub(crate) fn active<'v>(
        view: &'v View,
        subject: Option<&Subject>,
    ) -> impl Iterator<Item = Result<Self>> + use<'v> {
        let keys = ACTIVE.values(view, &subject.map(Subject::key).unwrap_or_default());
        let runs = keys.filter_map(|key| key.and_then(|key| RUNS.find(view, &key)).transpose());
        runs.filter(|run| !run.as_ref().is_ok_and(|run| run.state.is_final()))
    }

    pub(crate) fn seconds(&self, now: Timestamp) -> f64 {
        self.began.map_or(0.0, |began| {
            self.completed.unwrap_or(now).as_micros().saturating_sub(began.as_micros()).max(0) as f64 / 1e6
        })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum WorkflowState {
    Running,
    Completed,
    Stopped,
    Error,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WorkflowRun {
    pub(crate) name: Text,
    pub(super) number: u64,
    pub(crate) id: Text,
    pub(crate) previous_id: Option<Text>,
    pub(crate) state: WorkflowState,
    pub(crate) started: Timestamp,
    pub(crate) completed: Option<Timestamp>,
    pub(crate) properties: Parameters,
    /// Why actions could not be launched.
    pub(crate) errors: Vec<String>,
    /// The workflow's triggers when it started.
    pub(crate) triggers: Vec<Value>,
    /// The keys of its runs.
    pub(super) members: Vec<String>,
    pub(super) unfinished: u32,
    /// By [`Subject::key`]. A resumed run starts with those that it does not do again.
    pub(super) outcomes: BTreeMap<String, State>,
    /// The same for each trigger that was switched on during the run, from then on.
    pub(super) seen_by_late_triggers: BTreeMap<String, BTreeMap<String, State>>,
    /// What each subject was last started with, or was to be.
    pub(super) requests: BTreeMap<String, Value>,
}

impl WorkflowRun {
    pub(crate) fn start_of(workflow: &str) -> String {
        format!("{workflow}\n")
    }

    pub(crate) fn key(&self) -> String {
        newest_first(&Self::start_of(&self.name), self.number)
    }

    pub(crate) fn by_id(view: &View, workflow: &str, id: &str) -> Result<Self> {
        find_by_id(&WORKFLOW_RUNS, view, &Self::start_of(workflow), id, |run| &run.id)
    }

    /// Oldest first. Those of a deleted job are gone.
    pub(crate) fn runs(&self, view: &View) -> Result<Vec<Run>> {
        self.members.iter().filter_map(|key| RUNS.find(view, key).transpose()).collect()
    }
}
