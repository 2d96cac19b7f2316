//! Jobs, crawlers, triggers, workflows and classifiers. They are created and read through [`Glue::call`](crate::glue::Glue::call).
//!
//! A run follows Glue's state machine. It runs no script unless you give it an [`Executor`], and a crawl reads
//! data only in the places that `Glue::data` allows.
//!
//! ```
//! use gluestore::glue::{Caller, Glue};
//! use gluestore::runs::{Ending, Subject};
//!
//! let store = gluestore::Store::in_memory()?;
//! let glue = Glue::new(store.clone());
//! let call = |operation, body: &str| glue.call(operation, &Caller::default(), body.as_bytes()).into_body();
//! call("CreateJob", r#"{"Name": "etl", "Role": "r", "Command": {}, "MaxRetries": 1}"#);
//! glue.decide_next_run(&store.catalog(), &Subject::Job("etl".into()), Ending::Failed("out of memory".into()))?;
//! call("StartJobRun", r#"{"JobName": "etl"}"#);
//!
//! let runs: serde_json::Value = serde_json::from_slice(&call("GetJobRuns", r#"{"JobName": "etl"}"#))?;
//! assert_eq!([&runs["JobRuns"][1]["JobRunState"], &runs["JobRuns"][0]["JobRunState"]], ["FAILED", "SUCCEEDED"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod definition;
mod executor;
pub(crate) mod graph;
mod machine;
pub(crate) mod record;
mod runner;
mod schedule;
pub(crate) mod sessions;
mod triggers;
mod workflows;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::executor::{Executor, Work};
pub(crate) use self::machine::{Machine, Origin, time_in};
pub(crate) use self::runner::Runner;
use crate::model::Text;

/// What a run is of, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Subject {
    /// A job.
    Job(Text),
    /// A crawler.
    Crawler(Text),
}

/// How a run ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ending {
    /// `SUCCEEDED`.
    Succeeded,
    /// `FAILED`, with this `ErrorMessage`. A job is then tried again, up to its `MaxRetries`.
    Failed(String),
    /// `TIMEOUT`, which is not tried again. A crawl has no such state, and fails.
    TimedOut,
}

/// How runs behave. By default each succeeds as soon as it starts, and no schedule fires.
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    job_run_duration: Duration,
    crawler_run_duration: Duration,
    has_scheduler: bool,
    executor: Option<Arc<dyn Executor>>,
    /// What crawls if there is no executor.
    pub(crate) crawler: Option<Arc<dyn Executor>>,
}

impl RunOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a job's run, or a statement of a session, stays `RUNNING`, by the store's clock.
    pub fn job_run_duration(self, job_run_duration: Duration) -> Self {
        Self { job_run_duration, ..self }
    }

    /// How long a crawl does.
    pub fn crawler_run_duration(self, crawler_run_duration: Duration) -> Self {
        Self { crawler_run_duration, ..self }
    }

    /// Whether scheduled triggers and crawlers fire.
    pub fn scheduler(self, has_scheduler: bool) -> Self {
        Self { has_scheduler, ..self }
    }

    /// What does the real work. A run then lasts until that returns, or until the job's timeout.
    pub fn executor(self, executor: impl Executor) -> Self {
        Self { executor: Some(Arc::new(executor)), ..self }
    }

    fn executor_of(&self, subject: &Subject) -> Option<&Arc<dyn Executor>> {
        self.executor.as_ref().or(self.crawler.as_ref().filter(|_| matches!(subject, Subject::Crawler(_))))
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("job_run_duration", &self.job_run_duration)
            .field("crawler_run_duration", &self.crawler_run_duration)
            .field("scheduler", &self.has_scheduler)
            .finish_non_exhaustive()
    }
}
