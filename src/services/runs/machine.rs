//! The life of a run. All that follows from an event is in the same transaction, so a crash neither repeats nor skips any of it.

use std::time::Duration;

use serde_json::{Value, json};

use super::definition::{fill_capacity, overlaid};
use super::record::{
    ACTIVE, CHAINS, COUNTERS, DUE_TIMES, LAST_CRAWL, NEXT_ENDINGS, RUNS, Run, State, run_id,
};
use super::{Ending, RunOptions, Subject};
use crate::base::error::{Error, IfPresent, Quoted, Result};
use crate::catalog::{Transaction, View};
use crate::model::{Text, Timestamp};

const MAX_WAITING: usize = 1000;
/// What a run takes from its job unless it is given them.
const INHERITED: [&str; 8] = [
    "Timeout",
    "GlueVersion",
    "JobMode",
    "JobRunQueuingEnabled",
    "SecurityConfiguration",
    "NotificationProperty",
    "ExecutionClass",
    "MaintenanceWindow",
];

pub(crate) struct Machine<'t> {
    pub(crate) tx: &'t mut Transaction,
    pub(super) options: &'t RunOptions,
    /// The time of the event in hand, which may be long past.
    pub(crate) now: Timestamp,
}

/// What a run is started on behalf of.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(super) chain: Option<u64>,
    pub(super) workflow_run: Option<String>,
}

pub(super) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// The store's clock, and as much more as a test has added. Glue's runs have times to the millisecond.
pub(crate) fn time_in(view: &View) -> Result<Timestamp> {
    let micros = view.catalog().store().engine().clock()()
        .saturating_add(COUNTERS.find(view, "")?.unwrap_or_default().offset);
    Ok(Timestamp::from_micros(micros / 1000 * 1000))
}

fn job_settings(job: &Value, request: &Value) -> Value {
    let mut settings =
        overlaid(&INHERITED.into_iter().map(|member| (member, job[member].clone())).collect(), request);
    if request.get("MaxCapacity").or(request.get("AllocatedCapacity")).is_none() {
        settings = overlaid(
            &json!({"WorkerType": job["WorkerType"], "NumberOfWorkers": job["NumberOfWorkers"]}),
            &settings,
        );
    }
    fill_capacity(&mut settings, job["MaxCapacity"].as_f64().unwrap_or_default());
    settings
}

impl<'t> Machine<'t> {
    pub(crate) fn new(tx: &'t mut Transaction, options: &'t RunOptions) -> Result<Self> {
        Ok(Self { now: time_in(tx)?, tx, options })
    }

    pub(crate) fn next_number(&mut self) -> Result<u64> {
        let mut counters = COUNTERS.find(self.tx, "")?.unwrap_or_default();
        counters.last_number = counters.last_number.saturating_add(1);
        COUNTERS.put(self.tx, "", &counters).map(|()| counters.last_number)
    }

    /// How many of a subject's runs are running, and those that wait. One that ends at this very moment has left its place.
    fn load(&self, subject: &Subject, most_waiting: usize) -> Result<(u64, Vec<Run>)> {
        let (mut running, mut waiting) = (0, Vec::new());
        for run in Run::active(self.tx, Some(subject)) {
            match run? {
                _ if waiting.len() == most_waiting => break,
                run if run.state == State::Waiting => waiting.push(run),
                run => running += u64::from(run.due.is_none_or(|(time, _)| time > self.now)),
            }
        }
        Ok((running, waiting))
    }

    pub(super) fn check_not_crawling(&self, name: &str) -> Result<()> {
        match self.load(&Subject::Crawler(name.into()), 1)? {
            (0, _) => Ok(()),
            _ => Err(Error::coded(
                "CrawlerRunningException",
                format!("The crawler {} is running.", Quoted(name)),
            )),
        }
    }

    /// Starts a run or queues it, or else changes nothing. `request` has members of Glue's `JobRun`.
    pub(crate) fn launch(&mut self, subject: &Subject, request: &Value, origin: &Origin) -> Result<Run> {
        let (kind, name) = subject.parts();
        let definition = kind.get(self.tx, name)?;
        let (settings, must_wait) = match subject {
            Subject::Crawler(_) => self.check_not_crawling(name).map(|()| (Value::Null, false))?,
            Subject::Job(_) => {
                let (settings, (running, waiting)) =
                    (job_settings(&definition, request), self.load(subject, MAX_WAITING)?);
                let is_full = running >= most_runs(&definition) || !waiting.is_empty();
                if is_full && (settings["JobRunQueuingEnabled"] != true || waiting.len() == MAX_WAITING) {
                    return Err(Error::coded(
                        "ConcurrentRunsExceededException",
                        format!("Concurrent runs exceeded for {}.", Quoted(name)),
                    ));
                }
                (settings, is_full)
            }
        };
        let number = self.next_number()?;
        let run = Run {
            subject: subject.clone(),
            number,
            id: run_id("jr", &subject.key(), number, self.now),
            state: State::Waiting,
            started: self.now,
            began: None,
            completed: None,
            due: None,
            is_executed: false,
            error: None,
            attempt: 0,
            settings,
            chain: origin.chain.unwrap_or(number),
            workflow_run: origin.workflow_run.clone(),
        };
        self.enter(run, request, must_wait)
    }

    fn enter(&mut self, mut run: Run, request: &Value, must_wait: bool) -> Result<Run> {
        let mut chain = CHAINS.find(self.tx, &run.chain.to_string())?.unwrap_or_default();
        chain.unfinished = chain.unfinished.saturating_add(1);
        CHAINS.put(self.tx, &run.chain.to_string(), &chain)?;
        self.join_workflow(&mut run, request)?;
        ACTIVE.put(self.tx, &run.active_key(), &run.key().into())?;
        if must_wait { RUNS.put(self.tx, &run.key(), &run).map(|()| run) } else { self.begin(run) }
    }

    fn take_next_ending(&mut self, subject: &Subject) -> Result<Option<Ending>> {
        let mut endings = NEXT_ENDINGS.find(self.tx, &subject.key())?.unwrap_or_default().into_iter();
        let first = endings.next();
        match Vec::from_iter(endings) {
            none if none.is_empty() => NEXT_ENDINGS.remove(self.tx, &subject.key()),
            later => NEXT_ENDINGS.put(self.tx, &subject.key(), &later),
        }?;
        Ok(first)
    }

    pub(crate) fn decide(&mut self, subject: &Subject, ending: Ending) -> Result<()> {
        subject.parts().0.get(self.tx, subject.parts().1)?;
        let mut endings = NEXT_ENDINGS.find(self.tx, &subject.key())?.unwrap_or_default();
        endings.push(ending);
        NEXT_ENDINGS.put(self.tx, &subject.key(), &endings)
    }

    fn begin(&mut self, mut run: Run) -> Result<Run> {
        let ending = self.take_next_ending(&run.subject)?;
        let after = |micros: i64| Timestamp::from_micros(self.now.as_micros().saturating_add(micros));
        let duration = if matches!(run.subject, Subject::Job(_)) {
            self.options.job_run_duration
        } else {
            self.options.crawler_run_duration
        };
        run.is_executed = ending.is_none() && self.options.executor_of(&run.subject).is_some();
        let natural =
            (!run.is_executed).then(|| (after(micros(duration)), ending.unwrap_or(Ending::Succeeded)));
        let timeout = run.settings["Timeout"]
            .as_i64()
            .map(|minutes| (after(minutes.saturating_mul(60_000_000)), Ending::TimedOut));
        run.due = natural.into_iter().chain(timeout).min_by_key(|(time, _)| *time);
        (run.state, run.began) = (State::Running, Some(self.now));
        if let Some((key, (time, _))) = run.due_key().zip(run.due.as_ref()) {
            DUE_TIMES.put(self.tx, &key, &(*time, run.key().into()))?;
        }
        RUNS.put(self.tx, &run.key(), &run).map(|()| run)
    }

    /// Begins as many waiting runs as a job has room for.
    pub(crate) fn admit(&mut self, subject: &Subject) -> Result<()> {
        let most_runs =
            subject.parts().0.get(self.tx, subject.parts().1).if_present()?.map_or(1, |job| most_runs(&job));
        while let (running, mut waiting) = self.load(subject, 1)?
            && let Some(next) = waiting.pop().filter(|_| running < most_runs)
        {
            self.begin(next)?;
        }
        Ok(())
    }

    /// Records the end of a run, and nothing that follows from it.
    pub(super) fn close(&mut self, run: &mut Run, state: State, error: Option<String>) -> Result<()> {
        run.due_key().map(|key| DUE_TIMES.remove(self.tx, &key)).transpose()?;
        ACTIVE.remove(self.tx, &run.active_key())?;
        (run.state, run.error, run.due, run.completed) =
            (state, error, None, Some(self.now.max(run.started)));
        if let Subject::Crawler(name) = &run.subject {
            LAST_CRAWL.put(self.tx, name, run)?;
        }
        RUNS.put(self.tx, &run.key(), run)
    }

    /// Lets go of a closed run, once all that it sets off has started.
    pub(super) fn release(&mut self, run: &Run) -> Result<()> {
        let (name, mut chain) =
            (run.chain.to_string(), CHAINS.find(self.tx, &run.chain.to_string())?.unwrap_or_default());
        chain.unfinished = chain.unfinished.saturating_sub(1);
        if chain.unfinished == 0 {
            CHAINS.remove(self.tx, &name)
        } else {
            CHAINS.put(self.tx, &name, &chain)
        }?;
        if self.leave_workflow(run)? {
            Ok(())
        } else {
            self.tx.retire(run.number, &vec![(RUNS.name().into(), run.key().into())])
        }
    }

    pub(super) fn finish(&mut self, run: Run, ending: Ending) -> Result<()> {
        match ending {
            Ending::Succeeded => self.conclude(run, State::Succeeded, None),
            Ending::Failed(message) => self.conclude(run, State::Failed, Some(message)),
            Ending::TimedOut => self.conclude(run, State::Timeout, Some("The run timed out.".to_owned())),
        }
    }

    pub(crate) fn stop(&mut self, run: Run) -> Result<()> {
        self.conclude(run, State::Stopped, None)
    }

    /// As in Glue, triggers see only a job's last attempt.
    fn conclude(&mut self, mut run: Run, state: State, error: Option<String>) -> Result<()> {
        self.close(&mut run, state, error)?;
        let (kind, name) = run.subject.parts();
        let retries = kind.get(self.tx, name).if_present()?.and_then(|job| job["MaxRetries"].as_u64());
        if state == State::Failed && retries > Some(run.attempt) {
            let (number, attempt) = (self.next_number()?, run.attempt + 1);
            let id =
                format!("{}_attempt_{attempt}", run_id("jr", &run.subject.key(), number, self.now)).into();
            let settings = overlaid(&run.settings, &json!({"PreviousRunId": run.id}));
            let retry = Run {
                number,
                id,
                attempt,
                settings,
                started: self.now,
                completed: None,
                error: None,
                ..run.clone()
            };
            self.enter(retry, &Value::Null, false)?;
        } else {
            self.admit(&run.subject)?;
            self.fire_conditions(&run)?;
        }
        self.release(&run)
    }

    pub(super) fn forget_runs(&mut self, subject: &Subject) -> Result<()> {
        for mut run in Run::active(self.tx, Some(subject)).collect::<Result<Vec<_>>>()? {
            self.close(&mut run, State::Stopped, None).and_then(|()| self.release(&run))?;
        }
        let keys =
            RUNS.list(self.tx, &subject.key(), "").map(|entry| Ok(entry?.0)).collect::<Result<Vec<_>>>()?;
        keys.iter().try_for_each(|key| RUNS.remove(self.tx, key))?;
        if let Subject::Crawler(name) = subject {
            LAST_CRAWL.remove(self.tx, name)?;
        }
        NEXT_ENDINGS.remove(self.tx, &subject.key())
    }

    /// Ends the runs that are due by `until`, each at its own time, with all that follows.
    pub(super) fn run_until(&mut self, until: Timestamp) -> Result<()> {
        while let Some((entry, (time, key))) = next_due(self.tx, until)? {
            self.now = time;
            DUE_TIMES.remove(self.tx, &entry)?;
            if let Some(run) = RUNS.find(self.tx, &key)?
                && let Some((_, ending)) = run.due.clone()
            {
                self.finish(run, ending)?;
            }
        }
        self.now = until;
        Ok(())
    }
}

type Due = (Text, (Timestamp, Text));

pub(super) fn next_due(view: &View, until: Timestamp) -> Result<Option<Due>> {
    Ok(DUE_TIMES.list(view, "", "").next().transpose()?.filter(|(_, (time, _))| *time <= until))
}

fn most_runs(job: &Value) -> u64 {
    job["ExecutionProperty"]["MaxConcurrentRuns"].as_u64().unwrap_or(1)
}
