//! Handing runs to the embedding program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::definition::overlaid;
use super::record::{Run, State};
use super::{Ending, Runner, Subject};
use crate::base::error::{IfPresent, Result};
use crate::catalog::{Catalog, View};
use crate::model::{Parameters, Text};

/// How many times, a second apart, an ending is offered to a store that cannot be written.
const STORE_ATTEMPTS: u32 = 60;

/// Does the real work of jobs and crawls. Any function of this shape is one.
///
/// A run that was under way when the process ended is handed over again, with the same id. Only one process of
/// those that share a file should have an executor. The nodes of a store in PostgreSQL take turns.
pub trait Executor: Send + Sync + 'static {
    /// It is called on a thread of its own, once the run's start is durable. A panic fails the run.
    fn run(&self, work: &Work) -> Ending;
}

impl<F: Fn(&Work) -> Ending + Send + Sync + 'static> Executor for F {
    fn run(&self, work: &Work) -> Ending {
        self(work)
    }
}

/// One attempt at a job, or one crawl.
#[derive(Clone)]
pub struct Work {
    catalog: Catalog,
    run: Run,
    definition: Value,
}

impl Work {
    /// The catalog that it was started in.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The job or the crawler.
    pub fn subject(&self) -> &Subject {
        &self.run.subject
    }

    /// For a job, the `JobRunId`.
    pub fn run_id(&self) -> &str {
        &self.run.id
    }

    /// The job or the crawler in Glue's JSON.
    pub fn definition(&self) -> &Value {
        &self.definition
    }

    /// A job's default arguments, under the run's own, under those that cannot be overridden.
    pub fn arguments(&self) -> Parameters {
        let given = overlaid(&self.definition["DefaultArguments"], &self.run.settings["Arguments"]);
        serde_json::from_value(overlaid(&given, &self.definition["NonOverridableArguments"]))
            .unwrap_or_default()
    }

    /// Whether it has been stopped, has timed out or was deleted. Its ending then no longer counts.
    pub fn is_over(&self) -> Result<bool> {
        Ok(self.still_running(&self.catalog.view()?)?.is_none())
    }

    /// Keeps what a crawl did with its run, in the transaction that did it. Returns false if the run is over.
    pub(crate) fn record(&self, tx: &mut crate::catalog::Transaction, outcome: Value) -> Result<bool> {
        let Some(run) = self.still_running(tx)? else { return Ok(false) };
        super::record::RUNS.put(tx, &run.key(), &Run { settings: outcome, ..run.clone() }).map(|()| true)
    }

    fn still_running(&self, view: &View) -> Result<Option<Run>> {
        Ok(Run::by_id(view, self.subject(), self.run_id())
            .if_present()?
            .filter(|run| run.state == State::Running))
    }

    fn address(&self) -> (u64, [Text; 3]) {
        (
            self.catalog.branch_id(),
            [self.catalog.account(), self.catalog.region(), self.run_id()].map(Text::from),
        )
    }
}

impl std::fmt::Debug for Work {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Work").field(self.subject()).field(&self.run_id()).finish()
    }
}

impl Runner {
    /// Hands over each run that is the executor's and that it does not have. What fails here is tried at the next tick.
    pub(crate) fn dispatch(self: &Arc<Self>, catalog: &Catalog) {
        let has_executor = self.options.executor.is_some() || self.options.crawler.is_some();
        if let Some(Err(error)) = has_executor.then(|| self.hand_over(catalog)) {
            tracing::warn!(%error, "cannot hand a run to the executor");
        }
    }

    fn hand_over(self: &Arc<Self>, catalog: &Catalog) -> Result<()> {
        // It is held from before the read, or a run that has just ended could seem new.
        let mut executing = self.executing.lock();
        let (mut view, mut turn) = (catalog.view()?, self.turn.lock().upgrade());
        if turn.as_ref().is_some_and(|lock| lock.is_lost()) {
            return Ok(());
        }
        if turn.is_none()
            && catalog.store().engine().is_remote()
            && Run::active(&view, None).any(|run| run.is_ok_and(|run| run.is_executed))
        {
            let Some(lock) = catalog.store().engine().try_lock_runs()? else { return Ok(()) };
            *self.turn.lock() = Arc::downgrade(turn.insert(Arc::new(lock)));
            // The node before may have just ended a run.
            view = catalog.view()?;
        }
        for run in Run::active(&view, None) {
            let mut work = Work { catalog: catalog.clone(), run: run?, definition: Value::Null };
            if let Some(executor) = self.options.executor_of(work.subject())
                && work.run.is_executed
                && !executing.contains(&work.address())
            {
                let (kind, name) = work.run.subject.parts();
                work.definition = kind.get(&view, name).if_present()?.unwrap_or_default();
                let (address, runner, executor) = (work.address(), Arc::clone(self), Arc::clone(executor));
                let (thread, turn) =
                    (std::thread::Builder::new().name("gluestore-run".to_owned()), turn.clone());
                thread
                    .spawn(move || (runner.execute(&*executor, &work), drop(turn)))
                    .map_err(|cause| crate::base::error::Error::io("start a thread", cause))?;
                executing.insert(address);
            }
        }
        Ok(())
    }

    fn execute(self: &Arc<Self>, executor: &dyn Executor, work: &Work) {
        let ending = catch_unwind(AssertUnwindSafe(|| executor.run(work)))
            .unwrap_or_else(|_| Ending::Failed("The executor panicked.".to_owned()));
        let store = || {
            self.write(&work.catalog, |machine| {
                work.still_running(machine.tx)?.map_or(Ok(()), |run| machine.finish(run, ending.clone()))
            })
        };
        for _ in 0..STORE_ATTEMPTS {
            let Err(error) = store() else { break };
            tracing::warn!(%error, "cannot store the end of a run");
            std::thread::sleep(Duration::from_secs(1));
        }
        self.executing.lock().remove(&work.address());
    }
}
