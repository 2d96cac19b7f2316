//! What the three programs share: exit statuses, messages, and ways to name a store.

#![allow(dead_code, reason = "each program uses a part of this")]

pub mod text;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use gluestore::{Catalog, Error, ErrorKind, OpenOptions, Revision, Store, View};
use indicatif::{ProgressBar, ProgressFinish};

pub const DEFAULT_STORE: &str = "catalog.gluestore";
pub const STORE_VARIABLE: &str = "GLUESTORE_STORE";

const DIFFERENCES: u8 = 1;
const BAD_INPUT: u8 = 2;
const STORE_OR_IO: u8 = 3;

/// The store of `catalog-dump` and `catalog-compact`.
#[derive(clap::Args)]
pub struct StorePath {
    /// The store's file, or postgres://USER@HOST/DB
    #[arg(env = STORE_VARIABLE, hide_env_values = true, default_value = DEFAULT_STORE)]
    store: PathBuf,
    /// The same, as gluestore takes it
    #[arg(long = "store", value_name = "PATH")]
    flag: Option<PathBuf>,
    #[command(flatten)]
    pub busy_timeout: BusyTimeout,
}

/// How long this program waits for others.
#[derive(clap::Args)]
pub struct BusyTimeout {
    /// How long to wait for another process that is writing to the store [default: 10s]
    #[arg(long, global = true, value_name = "TIME", env = "GLUESTORE_BUSY_TIMEOUT", value_parser = duration_from_zero)]
    busy_timeout: Option<Duration>,
}

static BUSY_TIMEOUT: OnceLock<Duration> = OnceLock::new();

impl BusyTimeout {
    /// Sets it for every store that the program opens.
    pub fn apply(&self) {
        self.busy_timeout.map(|timeout| BUSY_TIMEOUT.set(timeout));
    }
}

fn open(options: OpenOptions, path: &Path) -> Outcome<Store> {
    Ok(BUSY_TIMEOUT.get().copied().into_iter().fold(options, OpenOptions::busy_timeout).open(path)?)
}

impl StorePath {
    pub fn get(&self) -> &Path {
        self.flag.as_ref().unwrap_or(&self.store)
    }
}

/// Why a program stops early.
pub enum Failure {
    Library(Error),
    Usage(String),
    Output(io::Error),
    /// It worked, and has said what it found.
    Differences,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Output(error.into())
    }
}

fn status_of(kind: ErrorKind) -> u8 {
    use ErrorKind::{AlreadyExists, Conflict, Expired, InvalidInput, LimitExceeded, NotFound};
    match kind {
        NotFound | AlreadyExists | InvalidInput | Conflict | Expired | LimitExceeded => BAD_INPUT,
        _ => STORE_OR_IO,
    }
}

/// The stores that this program has opened for writing. [`finish`] closes them, so that no command can
/// report success and leave the error of a close unseen.
static TO_CLOSE: Mutex<Vec<Store>> = Mutex::new(Vec::new());

/// Closes the stores, reports any failure, and gives the exit status.
pub fn finish(outcome: Outcome) -> ExitCode {
    let stores = std::mem::take(&mut *TO_CLOSE.lock().unwrap_or_else(PoisonError::into_inner));
    let failures = Vec::from_iter(stores.into_iter().filter_map(|store| store.close().err()));
    failures.into_iter().fold(report(outcome), |_, failure| report(Err(failure.into())))
}

fn report(outcome: Outcome) -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    let (status, message) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Differences) => return ExitCode::from(DIFFERENCES),
        Err(Failure::Output(error)) if is_closed_pipe(&error) => return ExitCode::SUCCESS,
        Err(Failure::Library(error))
            if error.downcast_ref::<std::io::Error>().is_some_and(is_closed_pipe) =>
        {
            return ExitCode::SUCCESS;
        }
        Err(Failure::Output(error)) => (STORE_OR_IO, format!("cannot write the output: {error}")),
        Err(Failure::Library(error)) => (status_of(error.kind()), error.to_string()),
        Err(Failure::Usage(message)) => (BAD_INPUT, message),
    };
    say_as("error", AnsiColor::Red.on_default().bold(), &message);
    ExitCode::from(status)
}

fn say_as(label: &str, style: Style, message: &str) {
    let message = gluestore::model::hide_passwords(message);
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", text::printable_lines(&message));
}

/// The command line. A refusal of it may quote a store's URL.
pub fn arguments<Arguments: clap::Parser>() -> Arguments {
    Arguments::try_parse().unwrap_or_else(|refusal| {
        let (whole, hidden) = (refusal.to_string(), gluestore::model::hide_passwords(&refusal.to_string()));
        if whole == hidden || !refusal.use_stderr() {
            refusal.exit()
        }
        say(hidden.trim_end());
        std::process::exit(BAD_INPUT.into())
    })
}

/// Tells the user something that they may need to act on.
pub fn note(message: &str) {
    say_as("note", AnsiColor::Yellow.on_default().bold(), &text::printable(message));
}

/// Writes a message that is not data. A closed standard error is no reason to stop.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{}", text::printable_lines(message));
}

pub fn print_completions<Arguments: clap::CommandFactory>(shell: clap_complete::Shell) -> Outcome {
    // The generator panics if it cannot write.
    let (mut command, mut script) = (Arguments::command(), Vec::new());
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Shows on a terminal that work is going on, until it is dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

/// Reads a flag such as `30s` or `1h`.
pub fn duration_from_zero(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(Revision::Age(age)) => Ok(age),
        Ok(Revision::Commit(0)) => Ok(Duration::ZERO),
        _ => Err("write a time with its unit, like 30s, 5m or 1h"),
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    duration_from_zero(text)
        .and_then(|time| if time.is_zero() { Err("it must be more than zero") } else { Ok(time) })
}

pub fn open_read_only(path: &Path) -> Outcome<Store> {
    open(Store::options().read_only(true), path)
}

/// Opens a store for writing, until the program finishes.
pub fn open_to_write(options: OpenOptions, path: &Path) -> Outcome<Store> {
    let store = open(options, path)?;
    TO_CLOSE.lock().unwrap_or_else(PoisonError::into_inner).push(store.clone());
    Ok(store)
}

/// Opens a store that exists, for a program that will be gone before retention could help.
pub fn open_to_change(path: &Path) -> Outcome<Store> {
    open_to_write(Store::options().create(false).retention_interval(None), path)
}

/// Changes a store, or in a dry run a copy of it. A new one is built aside, so that a refused change
/// leaves no file behind.
pub fn change_or_create<T>(
    path: &Path,
    is_dry_run: bool,
    change: impl Fn(Store) -> Outcome<T>,
) -> Outcome<T> {
    if is_dry_run {
        return change(copy_to_try(path)?);
    }
    if if Store::is_url(path) { !has_store(path) } else { path.metadata().is_err() } {
        let draft = Store::in_memory()?.scratch_copy()?;
        let value = change(draft.clone())?;
        match draft.copy_to(path) {
            // Another program has made the store meanwhile.
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists && (path.exists() || Store::is_url(path)) => {}
            written => return Ok(written.map(|()| value)?),
        }
    }
    change(open_to_write(Store::options().retention_interval(None), path)?)
}

/// Whether there is something to open. If that cannot be told, opening it will say why.
pub fn has_store(path: &Path) -> bool {
    match Store::is_url(path) {
        true => !Store::options()
            .read_only(true)
            .open(path)
            .is_err_and(|error| error.kind() == ErrorKind::StoreMissing),
        false => path.metadata().is_ok_and(|file| file.len() > 0),
    }
}

/// A store's path or URL, for a message.
pub fn shown(path: &Path) -> String {
    text::printable(&Store::display(path))
}

/// A copy for a dry run. It is empty if there is no store yet.
fn copy_to_try(path: &Path) -> Outcome<Store> {
    Ok(if has_store(path) { open_read_only(path)? } else { Store::in_memory()? }.scratch_copy()?)
}

/// The variables that are text.
pub fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

pub fn view_at(catalog: &Catalog, at: Option<&Revision>) -> Outcome<View> {
    Ok(at.map_or_else(|| catalog.view(), |revision| catalog.view_at(revision.clone()))?)
}

/// One of a store's catalogs.
#[derive(clap::Args)]
pub struct Address {
    /// The catalog's account
    #[arg(long, global = true, value_name = "ID", default_value = Store::DEFAULT_ACCOUNT)]
    pub account: String,
    /// The catalog's region [default: us-east-1]
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The branch to read and to write [default: main]
    #[arg(long, global = true, value_name = "NAME", env = "GLUESTORE_BRANCH")]
    branch: Option<String>,
}

impl Address {
    pub fn region(&self) -> &str {
        self.region.as_deref().unwrap_or(Store::DEFAULT_REGION)
    }

    pub fn branch(&self) -> &str {
        self.branch.as_deref().filter(|name| !name.is_empty()).unwrap_or(Store::MAIN)
    }

    pub fn catalog_in(&self, store: &Store) -> Outcome<Catalog> {
        Ok(self.main_in(store)?.on_branch(self.branch())?)
    }

    /// The catalog on `main`, whichever branch was asked for.
    pub fn main_in(&self, store: &Store) -> Outcome<Catalog> {
        Ok(store.catalog_for(&self.account, self.region())?)
    }

    /// The catalog, writing in the name of whoever runs the program.
    pub fn as_user_in(&self, store: &Store) -> Outcome<Catalog> {
        let (catalog, user) =
            (self.catalog_in(store)?, std::env::var("USER").or_else(|_| std::env::var("USERNAME")));
        Ok(user.map(|user| catalog.with_author(user)).unwrap_or(catalog))
    }
}
