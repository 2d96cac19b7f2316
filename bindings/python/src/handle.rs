//! What a Python `Store`, `View` or `Transaction` holds.

use std::path::PathBuf;
use std::sync::Arc;

use gluestore::glue::{Caller, Glue, Response};
use gluestore::{Catalog, Interrupt, Result, Revision, View};
use gluestore_common::{Failure, ProcessLocal, Service, invalid};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::commands::{Command, Context};
use crate::partitions::Query;
use crate::raised;
use crate::transaction::OpenTransaction;
use crate::waiting::{detached, interruptible};

#[derive(Clone)]
enum Target {
    Latest,
    Commit(View),
    Transaction(Arc<OpenTransaction>),
}

/// Counts the open transactions and the commands on one store. While there is none, no call has to wait long.
#[derive(Clone, Default)]
#[expect(clippy::redundant_allocation, reason = "handles share the outer one, and only tokens the inner one")]
struct Running(Arc<Arc<()>>);

impl Running {
    /// One more, until the token is dropped.
    fn token(&self) -> Arc<()> {
        Arc::clone(&self.0)
    }

    fn is_idle(&self) -> bool {
        Arc::strong_count(&*self.0) == 1
    }
}

struct State {
    service: Service,
    target: Target,
    running: Running,
}

impl State {
    fn catalog(&self) -> Result<Catalog> {
        self.service.catalog(&self.service.caller)
    }

    fn view(&self, interrupt: &Interrupt) -> Result<View> {
        match &self.target {
            Target::Latest => self.catalog()?.with_interrupt(interrupt).view(),
            Target::Commit(view) => view.catalog().with_interrupt(interrupt).view_at(view.commit()),
            Target::Transaction(open) => Ok(open.view.clone()),
        }
    }
}

#[pyclass(frozen, module = "gluestore._native")]
pub(crate) struct Handle(ProcessLocal<Arc<State>>);

impl Handle {
    fn of(service: Service, target: Target, running: &Running) -> Self {
        Self(ProcessLocal::new(Arc::new(State { service, target, running: running.clone() })))
    }

    fn state(&self) -> PyResult<&Arc<State>> {
        self.0.get().map_err(raised)
    }

    fn respond(
        &self,
        py: Python<'_>,
        operation: &str,
        caller: Option<Caller>,
        body: &[u8],
    ) -> PyResult<Response> {
        let state = self.state()?;
        let (service, caller) = (&state.service, caller.as_ref().unwrap_or(&state.service.caller));
        let owned = || (service.glue.clone(), operation.to_owned(), caller.clone(), body.to_vec());
        match &state.target {
            Target::Commit(view) => detached(py, || Ok(service.call_at(view, operation, caller, body))),
            // A write may have to wait, unless it is in memory and nothing long is running.
            Target::Latest
                if state.running.is_idle() && (service.location.is_none() || Glue::only_reads(operation)) =>
            {
                detached(py, || Ok(service.call(operation, caller, body)))
            }
            Target::Latest => {
                let (glue, operation, caller, body) = owned();
                interruptible(py, move |interrupt| {
                    Ok(glue.call(&operation, &caller.interrupt(interrupt), &body))
                })
            }
            Target::Transaction(open) => {
                let (glue, operation, caller, body) = owned();
                open.run(py, move |tx| Ok(glue.call_in(tx, &operation, &caller, &body)))
            }
        }
    }
}

type HttpReply<'py> = (u16, Vec<(&'static str, String)>, Bound<'py, PyBytes>);

#[pymethods]
impl Handle {
    #[new]
    fn new(py: Python<'_>, path: Option<PathBuf>, options: String) -> PyResult<Self> {
        let service =
            interruptible(py, move |interrupt| Ok(Service::open(path.as_deref(), &options, interrupt)?))?;
        Ok(Self::of(service, Target::Latest, &Running::default()))
    }

    #[staticmethod]
    fn check_members(operation: &str, members: Vec<String>) -> PyResult<()> {
        gluestore_common::check_members(operation, &members).map_err(raised)
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Gives whether it succeeded, and the JSON.
    fn call<'py>(
        &self,
        py: Python<'py>,
        operation: &str,
        body: &str,
    ) -> PyResult<(bool, Bound<'py, PyBytes>)> {
        let response = self.respond(py, operation, None, body.as_bytes())?;
        Ok((response.status() == 200, PyBytes::new(py, response.body())))
    }

    /// The same for a client of an SDK.
    fn send<'py>(
        &self,
        py: Python<'py>,
        operation: &str,
        access_key: &str,
        region: &str,
        body: &[u8],
    ) -> PyResult<HttpReply<'py>> {
        let caller = self.state()?.service.caller.with_access_key(access_key, region);
        let response = self.respond(py, operation, Some(caller), body)?;
        Ok((response.status(), response.headers().collect(), PyBytes::new(py, response.body())))
    }

    /// Runs a [`Command`]. `other` is the other side of a diff.
    #[pyo3(signature = (command, other = None))]
    fn run(&self, py: Python<'_>, command: &str, other: Option<&Self>) -> PyResult<String> {
        let command: Command = serde_json::from_str(command)
            .map_err(|cause| raised(invalid(format!("an argument is not valid: {cause}"))))?;
        let (state, other) =
            (Arc::clone(self.state()?), other.map(|other| other.state().cloned()).transpose()?);
        let (target, running) = (state.target.clone(), state.running.token());
        let run = move |tx: Option<&mut gluestore::Transaction>,
                        interrupt: &Interrupt|
              -> Result<String, Failure> {
            let _running = running;
            let (view, other) =
                (state.view(interrupt)?, other.map(|other| other.view(interrupt)).transpose()?);
            let is_latest = matches!(state.target, Target::Latest);
            Ok(command.run(Context { view, is_latest, tx, other, interrupt })?)
        };
        match target {
            Target::Transaction(open) => {
                let interrupt = open.interrupt.clone();
                open.run(py, move |tx| run(Some(tx), &interrupt))
            }
            _ => interruptible(py, move |interrupt| run(None, interrupt)),
        }
    }

    /// Its account, region, branch and commit, and the store's path.
    fn describe(&self, py: Python<'_>) -> PyResult<(String, String, String, u64, Option<String>)> {
        let state = self.state()?;
        detached(py, || {
            let view = state.view(&Interrupt::new())?;
            let catalog = view.catalog();
            let [account, region, branch] =
                [catalog.account(), catalog.region(), catalog.branch()].map(str::to_owned);
            Ok((account, region, branch, view.commit(), state.service.location.clone()))
        })
    }

    fn at(&self, py: Python<'_>, revision: Option<&str>) -> PyResult<Self> {
        let state = self.state()?;
        detached(py, || {
            let (now, revision) =
                (state.view(&Interrupt::new())?, revision.map(str::parse::<Revision>).transpose()?);
            let view = match (revision, &state.target) {
                (Some(revision), Target::Transaction(_)) => state.catalog()?.view_at(revision)?,
                (Some(revision), _) => now.catalog().view_at(revision)?,
                (None, Target::Transaction(_)) => {
                    Err(invalid("an open transaction has no commit yet; give at a revision"))?
                }
                (None, _) => now,
            };
            Ok(Self::of(state.service.clone(), Target::Commit(view), &state.running))
        })
    }

    fn on_branch(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        let state = self.state()?;
        detached(py, || {
            let mut service = state.service.clone();
            service.caller = service.caller.branch(name);
            service.catalog(&service.caller)?;
            Ok(Self::of(service, Target::Latest, &state.running))
        })
    }

    fn fork(&self, py: Python<'_>) -> PyResult<Self> {
        let state = self.state()?;
        detached(py, || Ok(Self::of(state.service.fork()?, Target::Latest, &Running::default())))
    }

    fn begin(&self, py: Python<'_>, message: String) -> PyResult<Self> {
        let state = self.state()?;
        let open = OpenTransaction::begin(
            py,
            &detached(py, || Ok(state.catalog()?))?,
            message,
            state.running.token(),
        )?;
        Ok(Self::of(state.service.clone(), Target::Transaction(open.into()), &state.running))
    }

    /// Commits or rolls back. Gives the number of the commit, if it made one.
    fn end(&self, py: Python<'_>, commits: bool) -> PyResult<Option<u64>> {
        let state = self.state()?;
        let Target::Transaction(open) = &state.target else {
            return Err(raised(invalid("no transaction is open")));
        };
        let commit = open.end(py, commits)?;
        py.detach(|| state.service.resume_crawls());
        Ok(commit)
    }

    fn partitions(&self, py: Python<'_>, database: String, table: String, filter: String) -> PyResult<Query> {
        let state = self.state()?;
        detached(py, || Ok(Query::new(state.view(&Interrupt::new())?, database, table, filter)?))
    }

    /// In a child of `fork` it does nothing, so that the child can leave a `with` block.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.get().map_or(Ok(()), |state| detached(py, || Ok(state.service.close()?)))
    }
}
