//! `diff`.

use std::cell::OnceCell;
use std::path::Path;

use gluestore::history::{self, Change};
use gluestore::interchange::{Import, ImportOptions};
use gluestore::kinds::{Kind, Parent};
use gluestore::model::{Table, VersionId};
use gluestore::{Catalog, Revision, Store, View};

use crate::Target;
use crate::changes::Printer;
use crate::common::{self, Failure, Outcome};
use crate::inputs::{InputOptions, present, read_all, store_at};
use crate::names::{find_table, with_table};

#[derive(clap::Args)]
#[command(after_help = "Each side is one of:
  REV               a commit number, a label, a branch, a date or time, or an age such as 2h
  REV...REV         alone: what the second has changed since the two last merged or parted
  FILE              another store, a snapshot, or anything that import reads; - is standard input
  STORE@REV         a commit of another store
  DB.TABLE@VERSION  a version of a table

The exit status is 1 if they differ, and 2 if there is nothing to compare.")]
pub struct Diff {
    /// The old side
    from: String,
    /// The new side [default: the latest commit, or the table's current version]
    to: Option<String>,
    /// Only this database; also that of the objects in files that name none
    #[arg(long, value_name = "DB")]
    database: Option<String>,
    /// Only this table: DB.TABLE, or its bare name with --database
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// Also show noise: times, version ids, statistics, and what crawlers and engines write on each run
    #[arg(long)]
    all: bool,
    /// Show, and fail on, only the changes that break readers
    #[arg(long, conflicts_with = "all")]
    breaking: bool,
    /// Read table versions, and the default new side, at this commit
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
    #[command(flatten)]
    input: InputOptions,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

enum Side {
    /// A commit of a store.
    Catalog(View),
    /// What import reads, as a catalog.
    File(View),
    Version(Box<Table>),
}

impl Side {
    fn view(&self) -> Option<&View> {
        match self {
            Self::Catalog(view) | Self::File(view) => Some(view),
            Self::Version(_) => None,
        }
    }
}

/// Whether the views have databases, but none in common, so that nothing in them can be compared.
fn are_unrelated(from: &View, to: &View) -> Outcome<bool> {
    for database in from.databases() {
        if to.table_count(&database?.name).is_ok() {
            return Ok(false);
        }
    }
    // A file of jobs or connections has been compared without any database.
    if [from, to].iter().any(|view| view.databases().next().is_none()) {
        for kind in Kind::all().filter(|kind| kind.parent() == Parent::Catalog) {
            if from.count(kind)? > 0 && to.count(kind)? > 0 {
                return Ok(false);
            }
        }
    }
    Ok([from, to].iter().any(|view| view.databases().next().is_some()))
}

fn was_written(catalog: &Catalog) -> Outcome<bool> {
    for commit in catalog.view()?.log()? {
        let commit = commit?;
        if commit.account == catalog.account() && commit.region == catalog.region() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Opens sides. The store is opened only if one of them needs it.
struct Sides<'a> {
    arguments: &'a Diff,
    target: &'a Target,
    own: OnceCell<Catalog>,
}

impl Sides<'_> {
    fn own(&self) -> Outcome<&Catalog> {
        if let Some(catalog) = self.own.get() {
            return Ok(catalog);
        }
        let catalog = self.catalog_in(&common::open_read_only(&self.target.store)?, &self.target.store)?;
        Ok(self.own.get_or_init(|| catalog))
    }

    /// A catalog that was never written to, beside others that were, is a wrong address and not an empty side.
    fn catalog_in(&self, store: &Store, path: &Path) -> Outcome<Catalog> {
        let address = &self.target.address;
        let catalog =
            if path == self.target.store { address.catalog_in(store)? } else { address.main_in(store)? };
        let all = catalog.siblings()?;
        let address =
            |catalog: &Catalog| format!("--account {} --region {}", catalog.account(), catalog.region());
        match all.first() {
            Some(other)
                if !all.iter().map(address).any(|each| each == address(&catalog))
                    && !was_written(&catalog)? =>
            {
                Err(Failure::Usage(format!(
                    "{} has nothing to compare at {}; it has a catalog at {}",
                    Store::display(path),
                    address(&catalog),
                    address(other)
                )))
            }
            _ => Ok(catalog),
        }
    }

    fn present(&self) -> Outcome<View> {
        common::view_at(self.own()?, self.arguments.at.as_ref())
    }

    /// The catalog in the store at `path`, or `None` if that is some other file.
    fn catalog_at(&self, path: &Path) -> Outcome<Option<Catalog>> {
        if path.canonicalize().is_ok_and(|path| self.target.store.canonicalize().is_ok_and(|own| own == path))
        {
            return self.own().cloned().map(Some);
        }
        store_at(path)?.map(|store| self.catalog_in(&store, path)).transpose()
    }

    fn file(&self, path: &str, before: Option<&View>) -> Outcome<Side> {
        if let Some(catalog) = self.catalog_at(Path::new(path))? {
            return Ok(Side::Catalog(catalog.view()?));
        }
        let (_spinner, mut options) =
            (common::spinner("reading"), self.arguments.input.options(self.target)?);
        options = before.cloned().or_else(|| present(self.target)).iter().fold(options, ImportOptions::base);
        let names = match (self.arguments.database.as_deref(), self.arguments.table.as_deref()) {
            (None, Some(path)) => path.split_once('.').unzip(),
            names => names,
        };
        options = names.0.into_iter().fold(options, ImportOptions::database);
        let import = Import::new(names.1.into_iter().fold(options, ImportOptions::table))?;
        let import = read_all(import, &[path.into()])?;
        let (view, notes) = import.to_view_with_notes()?;
        notes.iter().for_each(|note| common::note(note));
        Ok(Side::File(view))
    }

    /// `before` is the old side, which a script on the new one alters.
    fn open(&self, text: &str, before: Option<&View>) -> Outcome<Side> {
        let scope = self
            .arguments
            .database
            .as_deref()
            .or_else(|| Some(self.arguments.table.as_ref()?.split_once('.')?.0));
        if let Some(database) = scope.filter(|_| text == "before-pull") {
            return Ok(Side::Catalog(self.own()?.view_at(self.own()?.before_pull_of(database)?)?));
        }
        if Store::is_url(text) {
            let is_revision =
                |(url, _): &(&str, &str)| url.split('/').count() > 3 && !url.contains("password=");
            let (url, revision) = text.rsplit_once('@').filter(is_revision).unzip();
            let url = Path::new(url.unwrap_or(text));
            let catalog = self.catalog_in(&common::open_read_only(url)?, url)?;
            return Ok(Side::Catalog(common::view_at(
                &catalog,
                revision.map(str::parse).transpose()?.as_ref(),
            )?));
        }
        let revision = text.parse::<Revision>();
        let is_file = text == "-" || Path::new(text).exists();
        let is_label =
            || self.own().is_ok_and(|own| own.store().resolve(Revision::Label(text.into())).is_ok());
        match &revision {
            Ok(Revision::Label(_))
                if is_file && text != "-" && common::has_store(&self.target.store) && is_label() =>
            {
                return Err(Failure::Usage(format!(
                    "{text:?} is both a label and a file; write @{text} or ./{text}"
                )));
            }
            Ok(Revision::Label(_)) | Err(_) if is_file => return self.file(text, before),
            _ => {}
        }
        match text.rsplit_once('@').filter(|_| !(common::has_store(&self.target.store) && is_label())) {
            Some(("", revision)) => Ok(Side::Catalog(self.own()?.view_at(revision.parse::<Revision>()?)?)),
            Some((path, revision)) if Path::new(path).exists() => {
                let catalog = self.catalog_at(Path::new(path))?;
                let catalog = catalog
                    .ok_or_else(|| Failure::Usage(format!("{path} is not a store, and has no commits")))?;
                Ok(Side::Catalog(catalog.view_at(revision.parse::<Revision>()?)?))
            }
            Some((table, version)) => {
                let view = self.present()?;
                let (database, table) = find_table(&view, table).map_err(|failure| match failure {
                    Failure::Usage(why) => {
                        Failure::Usage(format!("{table:?} is no file, and no table: {why}"))
                    }
                    other => other,
                })?;
                Ok(Side::Version(
                    view.table_version(&database, &table.name, version.parse::<VersionId>()?)?.into(),
                ))
            }
            None if matches!(revision, Ok(Revision::Label(_)))
                && !(common::has_store(&self.target.store) && is_label()) =>
            {
                Err(Failure::Usage(format!("there is no file and no label {text:?}, nor such a branch")))
            }
            None => Ok(Side::Catalog(self.own()?.view_at(revision?)?)),
        }
    }

    /// The side that goes with `from` when none is given.
    fn latest(&self, from: &Side) -> Outcome<Side> {
        let view = self.present()?;
        Ok(match from {
            Side::Catalog(_) | Side::File(_) => Side::Catalog(view),
            Side::Version(table) => Side::Version(
                view.table(table.database_name.as_deref().unwrap_or_default(), &table.name)?.into(),
            ),
        })
    }
}

impl Diff {
    fn compare(&self, printer: &mut Printer, sides: [Side; 2]) -> Outcome {
        let has_file = sides.iter().any(|side| matches!(side, Side::File(_)));
        let mut print = |change: Change| {
            if change.is_breaking || !self.breaking { printer.print(&change) } else { Ok(()) }
        };
        let hidden = match &sides {
            [Side::Version(_), _] if self.database.is_some() || self.table.is_some() => {
                return Err(Failure::Usage("table versions take no --database or --table".to_owned()));
            }
            [Side::Version(from), Side::Version(to)] => {
                history::Diff::of_tables(from, to, self.all).map(print).transpose()?;
                0
            }
            [Side::Catalog(from) | Side::File(from), Side::Catalog(to) | Side::File(to)] => {
                let diff = history::Diff::new(from, to).noise(self.all).resources(true);
                let has_database = |name| from.table_count(name).or_else(|_| to.table_count(name));
                let diff = match (&self.database, &self.table) {
                    (Some(database), Some(table)) => diff.table(database, table),
                    (Some(database), None) => diff.database(database),
                    (None, Some(path)) => {
                        let (database, table) =
                            with_table(path, |names| has_database(names.0).map(|_| names))?;
                        diff.table(database, table)
                    }
                    (None, None) => diff,
                };
                diff.for_each(&mut print)?.hidden
            }
            _ => return Err(Failure::Usage("a table version can be compared only with another".to_owned())),
        };
        if let [Some(from), Some(to)] = sides.each_ref().map(Side::view)
            && printer.changes == 0
            && has_file
            && are_unrelated(from, to)?
        {
            return Err(Failure::Usage(
                "the two sides have no database in common, so nothing was compared; \
                 if the file does not name its database, give it with --database"
                    .to_owned(),
            ));
        }
        printer.finish(hidden, if self.breaking { "breaking differences" } else { "differences" })
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let sides = Sides { arguments: self, target, own: OnceCell::new() };
        let range = self
            .from
            .split_once("...")
            .filter(|_| self.to.is_none() && !Path::new(&self.from).exists() && !Store::is_url(&self.from));
        let (from, to) = match range {
            Some((ours, theirs)) => {
                let open = |text: &str| match text {
                    "" => sides.present(),
                    _ => Ok(sides.own()?.view_at(text.parse::<Revision>()?)?),
                };
                let theirs = open(theirs)?;
                (Side::Catalog(open(ours)?.merge_base(&theirs)?), Side::Catalog(theirs))
            }
            None => {
                let from = sides.open(&self.from, None)?;
                let to = self
                    .to
                    .as_deref()
                    .map_or_else(|| sides.latest(&from), |to| sides.open(to, from.view()))?;
                (from, to)
            }
        };
        // A job that starts each night with a new store would pass for ever.
        let is_relative = self.from == "before-pull" || matches!(self.from.parse(), Ok(Revision::Age(_)));
        if self.breaking
            && is_relative
            && matches!(&from, Side::Catalog(view) if view.databases().next().is_none())
        {
            return Err(Failure::Usage(format!(
                "the catalog had no database at {}, so nothing was checked; keep the store from one run to the next",
                self.from
            )));
        }
        let mut printer = Printer::new(self.json);
        match self.compare(&mut printer, [from, to]) {
            // `diff | head` has still found a difference.
            Err(Failure::Output(cause)) if cause.kind() == std::io::ErrorKind::BrokenPipe => {}
            outcome => outcome?,
        }
        if printer.changes > 0 { Err(Failure::Differences) } else { Ok(()) }
    }
}
