//! Jobs, crawlers, triggers, workflows, classifiers, sessions, endpoints and transforms on the wire.

pub(super) mod crawl_history;
#[cfg(feature = "crawl")]
mod crawler;
pub(super) mod crawls;
pub(super) mod dev_endpoints;
pub(super) mod job_runs;
pub(super) mod ml_transforms;
pub(super) mod objects;
pub(super) mod sessions;
mod wording;
pub(super) mod workflow_runs;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Glue;
use super::Scope;
use super::call::{Answer, Call};
use super::fault::Outcome;
use crate::base::error::Result;
use crate::catalog::kinds::Kind;
use crate::catalog::{Catalog, View};
use crate::model::Timestamp;
use crate::services::access::guard::Target;
use crate::services::runs::definition::take;
use crate::services::runs::{Ending, Machine, RunOptions, Runner, Subject, time_in};

impl Call<'_> {
    fn read_runs(&self, read: impl FnOnce(&View, Timestamp) -> Answer) -> Answer {
        let view = self.view()?;
        // Catching up with the clock takes a transaction of its own, on the latest commit.
        let answer = match self.scope {
            Scope::Latest => self.glue.runner.read(&view, read),
            _ => read(&view, time_in(&view)?),
        };
        answer.map_err(|fault| self.reworded(fault))
    }

    fn change_runs(&self, change: impl FnOnce(&mut Machine<'_>) -> Answer) -> Answer {
        self.write(|tx| self.glue.runner.change(tx, change))
            .inspect(|_| {
                if matches!(self.scope, Scope::Latest) {
                    self.glue.runner.dispatch(self.catalog())
                }
            })
            .map_err(|fault| self.reworded(fault))
    }

    fn pass_role(&self, role: &Value) -> Outcome<()> {
        Ok(role.as_str().map_or(Ok(()), |role| self.session.check(|guard| guard.permit_role(role)))?)
    }

    /// Stores a new definition with the request's tags, and gives it as it was stored.
    fn add(
        &self,
        machine: &mut Machine<'_>,
        kind: Kind,
        name: &str,
        mut definition: Value,
    ) -> Outcome<Value> {
        take(&mut definition, "Tags");
        let definition = kind.prepared(machine.tx, machine.now, definition, None)?;
        kind.add(machine.tx, name, &definition)?;
        self.tag_new(machine.tx, &format!("{}/{name}", kind.name())).map(|()| definition)
    }

    /// Whether it has the tags that a listing asks for, and the caller may see it.
    fn is_listed(&self, view: &View, kind: Kind, name: &str) -> Result<bool> {
        let wanted = &self.request.tags;
        let tags = (!wanted.is_empty()).then(|| view.tags(&format!("{}/{name}", kind.name()))).transpose()?;
        Ok(tags.is_none_or(|tags| wanted.iter().all(|(key, value)| tags.get(key) == Some(value)))
            && self.session.lists([&self.action(), kind.spec.read_action], Target::Other(kind.name(), name)))
    }
}

impl Glue {
    /// How [runs](crate::runs) behave.
    #[must_use]
    pub fn runs(self, options: RunOptions) -> Self {
        #[cfg(feature = "crawl")]
        let options = crawler::added_to(options, &self);
        Self { runner: Arc::new(Runner::new(options)), ..self }
    }

    /// The places that crawlers may read. With these, `StartCrawler` finds tables in real files.
    #[cfg(feature = "crawl")]
    #[must_use]
    pub fn data(self, data: crate::exchange::crawl::Data) -> Self {
        Self { data: Some(data), ..self }.renewed()
    }

    /// Stores what has come due in every catalog, and hands runs to the executor. `Server::serve` does it every second.
    ///
    /// Reads are up to date without it. A program that has an executor should call it at start-up and then now and again.
    pub fn tick(&self) -> Result<()> {
        self.runner.tick_all(&self.store)
    }

    /// The same for one catalog, which may be on a branch.
    pub fn tick_catalog(&self, catalog: &Catalog) -> Result<()> {
        self.runner.tick(catalog)
    }

    /// Moves the clock of a catalog's runs and schedules ahead, for good, and gives its new time. Commits keep the store's time.
    pub fn advance_clock(&self, catalog: &Catalog, by: Duration) -> Result<Timestamp> {
        self.runner.advance(catalog, by)
    }

    /// Chooses how the next run of a job or a crawler ends. Each call is for one more run, and a retry is a run.
    pub fn decide_next_run(&self, catalog: &Catalog, subject: &Subject, ending: Ending) -> Result<()> {
        self.runner.write(catalog, |machine| machine.decide(subject, ending))
    }
}
