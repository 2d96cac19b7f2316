//! The methods of a Python store that may take long. Their answers are those of the commands' `--json`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use gluestore::crawl::{Crawl, Data};
use gluestore::governance::{Audit, Estate, Gate, Model};
use gluestore::history::{Diff, Merge, Side};
use gluestore::interchange::{DumpFormat, DumpOptions, Import, ImportOptions, dump};
use gluestore::sql::Sql;
use gluestore::{
    Catalog, Committed, Error, ErrorKind, Interrupt, Result, Revision, Store, Transaction, View,
};
use gluestore_common::{environment, invalid};
use serde::{Deserialize, Serialize};
use serde_json::json;

type Variables = BTreeMap<String, String>;

/// Nothing, a database, or a table in one.
#[derive(Deserialize)]
pub(crate) struct Subject {
    database: Option<String>,
    table: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Files {
    paths: Vec<PathBuf>,
    #[serde(flatten)]
    names: Subject,
    variables: Variables,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Import {
        files: Files,
        prune: bool,
        message: Option<String>,
    },
    Sql {
        text: String,
        database: String,
        variables: Variables,
        message: Option<String>,
    },
    Crawl {
        location: String,
        database: String,
        table: Option<String>,
        exclude: Vec<String>,
        prune: bool,
        message: Option<String>,
    },
    Log {
        subject: Subject,
        limit: Option<usize>,
    },
    Diff {
        subject: Subject,
        noise: bool,
    },
    Snapshot {
        path: PathBuf,
        secrets: bool,
    },
    Label {
        name: String,
        at: Option<String>,
        force: bool,
    },
    Branch {
        name: String,
        at: Option<String>,
    },
    Branches {},
    DeleteBranch {
        name: String,
    },
    Merge {
        source: String,
        prefer: Option<Prefer>,
        message: Option<String>,
    },
    Restore {
        to: String,
        subject: Subject,
        message: Option<String>,
    },
    ImportModel {
        files: Files,
        message: Option<String>,
    },
    Audit {
        files: Files,
        fail_on: String,
        partial: bool,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Prefer {
    Ours,
    Theirs,
}

pub(crate) struct Context<'c> {
    pub(crate) view: View,
    /// Whether the command may make commits of its own.
    pub(crate) is_latest: bool,
    pub(crate) tx: Option<&'c mut Transaction>,
    pub(crate) other: Option<View>,
    pub(crate) interrupt: &'c Interrupt,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Stored<T> {
    /// `None` if nothing changed, and in a transaction.
    commit: Option<u64>,
    #[serde(flatten)]
    report: T,
}

impl<T> From<Committed<T>> for Stored<T> {
    fn from(committed: Committed<T>) -> Self {
        Self { commit: committed.changed().then(|| committed.number()), report: committed.into_value() }
    }
}

fn to_json(answer: impl Serialize) -> Result<String> {
    serde_json::to_string(&answer).map_err(Error::other)
}

fn revision(text: &str) -> Result<Revision> {
    text.parse()
}

impl Subject {
    fn names(&self) -> Result<Option<(&str, Option<&str>)>> {
        match (&self.database, &self.table) {
            (None, Some(_)) => Err(invalid("a table needs its database")),
            (database, table) => Ok(database.as_deref().map(|database| (database, table.as_deref()))),
        }
    }
}

impl Files {
    fn options(&self, context: &Context<'_>) -> ImportOptions {
        let catalog = context.view.catalog();
        let mut options =
            ImportOptions::new().address(catalog.account(), catalog.region()).interrupt(context.interrupt);
        options = self.names.database.iter().fold(options, ImportOptions::database);
        options = self.names.table.iter().fold(options, ImportOptions::table);
        self.variables.iter().fold(options, |options, (name, value)| options.variable(name, value))
    }

    /// The tables in the files, or without any those of the catalog.
    fn estate(&self, context: &Context<'_>) -> Result<Estate> {
        let estate = match &self.paths[..] {
            [] if !context.is_latest && context.tx.is_none() => Estate::of_view(context.view.clone()),
            [] => Estate::of_catalog(context.catalog("an audit or an import of the model")?),
            paths => {
                Estate::read(self.options(context).base(&context.view), |import| import.read_paths(paths))
            }
        };
        Ok(self.names.database.as_deref().into_iter().fold(estate?, Estate::database))
    }
}

impl Context<'_> {
    /// For work that makes a commit of its own.
    fn catalog(&self, work: &str) -> Result<&Catalog> {
        match (self.is_latest, &self.tx) {
            (true, _) => Ok(self.view.catalog()),
            (_, Some(_)) => {
                Err(invalid(format!("{work} cannot be part of a transaction; do it before or after")))
            }
            (_, None) => {
                Err(Error::new(ErrorKind::ReadOnly, format!("{work} cannot be made on a past commit")))
            }
        }
    }

    fn write<T>(
        &mut self,
        message: Option<String>,
        change: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<Stored<T>> {
        if let Some(tx) = &mut self.tx {
            return Ok(Stored { commit: None, report: change(tx)? });
        }
        let committed = self.catalog("a change")?.write(|tx| {
            message.into_iter().for_each(|message| tx.set_message(message));
            change(tx)
        });
        committed.map(Stored::from)
    }

    /// The store, once no other writer has it. Its own writes wait without looking at the interrupt.
    fn idle_store(&self, work: &str) -> Result<&Store> {
        self.catalog(work).and_then(|catalog| catalog.write(|_| Ok(())).map(|_| catalog.store()))
    }

    fn commit_at(&self, at: Option<String>) -> Result<u64> {
        at.map_or(Ok(self.view.commit()), |at| Ok(self.view.catalog().view_at(revision(&at)?)?.commit()))
    }
}

fn any_data() -> Data {
    Data::anywhere().s3_settings(environment())
}

impl Command {
    pub(crate) fn run(self, mut context: Context<'_>) -> Result<String> {
        let view = &context.view.clone();
        match self {
            Self::Import { files, prune, message } => {
                let catalog = context.catalog("an import")?;
                let options =
                    message.iter().fold(files.options(&context).prune(prune), ImportOptions::message);
                to_json(Stored::from(Import::new(options)?.read_paths(&files.paths)?.apply(catalog)?))
            }
            Self::Sql { text, database, variables, message } => {
                let script = Sql::parse_with(&text, &database, variables)?;
                if script.is_query() {
                    return to_json(json!({"Commit": null, "Answers": script.query(view)?}));
                }
                let script = script.data(any_data(), view);
                let message = message.unwrap_or_else(|| script.message());
                to_json(context.write(Some(message), |tx| Ok(json!({"Answers": script.run(tx)?})))?)
            }
            Self::Crawl { location, database, table, exclude, prune, message } => {
                let catalog = context.catalog("a crawl")?;
                let mut crawl = Crawl::new(&location, database).prune(prune).data(any_data());
                crawl = table.iter().fold(crawl, Crawl::table);
                crawl = message.iter().fold(crawl, Crawl::message);
                let stored =
                    Stored::from(exclude.iter().fold(crawl, Crawl::exclude).read(view)?.apply(catalog)?);
                if stored.commit.is_none() && stored.report.tables.is_empty() {
                    let notes =
                        String::from_iter(stored.report.notes.iter().take(5).flat_map(|note| ["; ", note]));
                    return Err(invalid(format!("found no table to store in {location:?}{notes}")));
                }
                to_json(stored)
            }
            Self::Log { subject, limit } => {
                let view = if context.tx.is_some() { &view.catalog().view()? } else { view };
                let log = match subject.names()? {
                    None => view.log(),
                    Some((database, None)) => view.database_log(database),
                    Some((database, Some(table))) => view.table_log(database, table),
                };
                to_json(log?.take(limit.unwrap_or(usize::MAX)).collect::<Result<Vec<_>>>()?)
            }
            Self::Diff { subject, noise } => {
                let from = context.other.as_ref().ok_or_else(|| invalid("a diff needs two sides"))?;
                let diff = Diff::new(from, view).noise(noise).resources(true);
                let diff = match subject.names()? {
                    None => diff,
                    Some((database, None)) => diff.database(database),
                    Some((database, Some(table))) => diff.table(database, table),
                };
                to_json(diff.to_vec()?)
            }
            Self::Snapshot { path, .. } if Store::is_at(&path) => {
                Err(invalid(format!("{} is a store; give the snapshot another name", path.display())))
            }
            Self::Snapshot { path, secrets } => {
                let options = DumpOptions::new().format(DumpFormat::Snapshot).secrets(secrets);
                to_json(gluestore::replace_file(path, |file| {
                    let mut out = BufWriter::new(file);
                    dump(view, &options, &mut out)?;
                    out.flush().map_err(|cause| {
                        Error::new(ErrorKind::Io, format!("cannot write the snapshot: {cause}"))
                    })
                })?)
            }
            Self::Label { name, at, force } => {
                let (store, commit) = (context.idle_store("a label")?, context.commit_at(at)?);
                match store
                    .labels()?
                    .into_iter()
                    .find(|(own, named)| *own == name && *named != commit && !force)
                {
                    Some((_, named)) => Err(Error::new(
                        ErrorKind::AlreadyExists,
                        format!("the label {name:?} names commit {named}; give force=True to move it"),
                    )),
                    None => to_json(store.set_label(&name, commit)?),
                }
            }
            Self::Branch { name, at } => {
                to_json(context.idle_store("a new branch")?.create_branch(&name, context.commit_at(at)?)?)
            }
            Self::Branches {} => to_json(view.catalog().store().branches()?),
            Self::DeleteBranch { name } => {
                to_json(context.idle_store("deleting a branch")?.delete_branch(&name)?)
            }
            Self::Merge { source, prefer, message } => {
                let theirs = context.catalog("a merge")?.view_at(revision(&source)?)?;
                let prefer =
                    prefer.map(|side| if matches!(side, Prefer::Ours) { Side::Ours } else { Side::Theirs });
                to_json(context.write(message, |tx| {
                    let merge = Merge::of_branch(tx, &theirs, prefer)?;
                    merge.conflicts().is_empty().then(|| merge.apply(tx)).transpose()?;
                    Ok(json!({"Conflicts": merge.conflicts(), "LeavesPermissions": merge.leaves_permissions()}))
                })?)
            }
            Self::Restore { to, subject, message } => {
                let (past, names) = (view.catalog().view_to_restore(revision(&to)?)?, subject.names()?);
                let message = message.unwrap_or_else(|| format!("restore to commit {}", past.commit()));
                to_json(context.write(Some(message), |tx| match names {
                    None => tx.restore_catalog(&past),
                    Some((database, None)) => tx.restore_database(&past, database),
                    Some((database, Some(table))) => tx.restore_table(&past, database, table),
                })?)
            }
            Self::ImportModel { files, message } => {
                let (estate, message) =
                    (files.estate(&context)?, message.unwrap_or_else(|| "model import".to_owned()));
                to_json(context.write(Some(message), |tx| Model::edit(tx).import(&estate))?.report)
            }
            Self::Audit { files, fail_on, partial } => {
                let (gate, catalog) = (
                    fail_on.parse::<Gate>()?,
                    if context.tx.is_some() { context.catalog("an audit")? } else { view.catalog() },
                );
                let audit =
                    Audit::new(catalog).partial(partial).record(false).run(&files.estate(&context)?)?;
                let (waived, findings): (Vec<_>, Vec<_>) =
                    audit.findings()?.into_iter().partition(|found| found.waiver.is_some());
                to_json(
                    json!({"passed": !audit.fails(&gate), "findings": findings, "waived": waived, "notes": audit.notes()}),
                )
            }
        }
    }
}
