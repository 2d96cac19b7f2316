//! `restore` and `rename`.

use gluestore::history::Diff;
use gluestore::{Catalog, Committed, Revision};
use serde_json::json;

use crate::common::{self, Failure, Outcome};
use crate::names::{Subject, find_subject, with_subject, with_table};
use crate::warehouse::WarehouseFlags;
use crate::{Target, changes, log, output};

/// What every command that makes a commit takes.
#[derive(clap::Args)]
pub struct Committing {
    /// The commit's message
    #[arg(short, long)]
    pub message: Option<String>,
    /// Print the commit as JSON
    #[arg(long)]
    pub json: bool,
}

impl Committing {
    pub fn report<T>(&self, catalog: &Catalog, committed: &Committed<T>) -> Outcome {
        let number = committed.number();
        let commit = committed.changed().then(|| catalog.store().commit_info(number)).transpose()?;
        let (parent, events) = commit.map(|commit| (commit.parent, commit.events)).unwrap_or_default();
        if self.json {
            let commit = committed.changed().then_some(number);
            return output::json(
                &json!({"Commit": commit, "Changed": committed.changed(), "Events": events}),
            );
        }
        if !committed.changed() {
            return output::line(&format!("Nothing changed, so the store stays at commit {number}."));
        }
        output::line(&format!("Stored as commit {number}; `restore --to {parent}` undoes it."))?;
        log::print_events(&events)
    }
}

#[derive(clap::Args)]
pub struct Restore {
    /// Only this database or table [default: the whole catalog]
    #[arg(value_name = "DB[.TABLE]")]
    subject: Option<String>,
    /// The state to go back to: a commit number, a label, a branch, a date or time, or an age such as 2h
    #[arg(long, value_name = "REV")]
    to: Revision,
    /// Show all that it would add, change and delete, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    warehouses: WarehouseFlags,
    #[command(flatten)]
    committing: Committing,
}

impl Restore {
    pub fn run(&self, target: &Target) -> Outcome {
        self.warehouses.open()?;
        let store = if self.dry_run {
            common::open_read_only(&target.store)?.scratch_copy()?
        } else {
            common::open_to_change(&target.store)?
        };
        let catalog = target.address.as_user_in(&store)?;
        let (past, before) = (catalog.view_to_restore(self.to.clone())?, catalog.view()?);
        let spinner = common::spinner("restoring");
        let restore = |subject| {
            catalog.write(|tx| {
                let what = self.subject.as_deref().unwrap_or("the catalog");
                let message = self.committing.message.clone();
                tx.set_message(
                    message.unwrap_or_else(|| format!("restore {what} to commit {}", past.commit())),
                );
                match subject {
                    None => tx.restore_catalog(&past),
                    Some(Subject::Database(name)) => tx.restore_database(&past, name),
                    Some(Subject::Table(database, name)) => tx.restore_table(&past, database, name),
                }
            })
        };
        let committed = match &self.subject {
            None => restore(None)?,
            Some(path) => with_subject(path, |subject| restore(Some(subject)))?,
        };
        drop(spinner);
        if committed.changed() {
            self.warehouses
                .warn_of_lost_metadata(&catalog, &store.commit_info(committed.number())?.events)?;
        }
        if !self.dry_run {
            return self.committing.report(&catalog, &committed);
        }
        let (after, mut printer) = (catalog.view()?, changes::Printer::new(self.committing.json));
        let summary = Diff::new(&before, &after)
            .resources(true)
            .versions(true)
            .for_each(|change| printer.print(&change))?;
        printer.finish(summary.hidden, "differences")?;
        if summary.changes == 0 && committed.changed() {
            common::say("It would still make a commit, though every object would read as it does now.");
        }
        common::say("Dry run: nothing was stored.");
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Rename {
    /// A table, or a database
    #[arg(value_name = "DB[.TABLE]")]
    from: String,
    /// Its new name; a table may move to another database
    #[arg(value_name = "DB[.TABLE]")]
    to: String,
    /// Both are tables, and each gets the other's name
    #[arg(long)]
    swap: bool,
    #[command(flatten)]
    committing: Committing,
}

impl Rename {
    pub fn run(&self, target: &Target) -> Outcome {
        let catalog = target.address.as_user_in(&common::open_to_change(&target.store)?)?;
        let view = catalog.view()?;
        let from = find_subject(&[&view], &self.from)?;
        let to = match from {
            Subject::Table(..) => Some(with_table(&self.to, |to| view.table_count(to.0).map(|_| to))?),
            Subject::Database(_) if self.swap => {
                return Err(Failure::Usage("only tables can be swapped".to_owned()));
            }
            // A slip of `rename db other.table` should not make a database with a dot in its name.
            Subject::Database(name) if self.to.contains('.') && !name.contains('.') => {
                return Err(Failure::Usage(format!(
                    "{name:?} is a database, and {:?} is the name of a table",
                    self.to
                )));
            }
            Subject::Database(_) => None,
        };
        let committed = catalog.write(|tx| {
            let verb = if self.swap { "swap" } else { "rename" };
            tx.set_message(
                self.committing
                    .message
                    .clone()
                    .unwrap_or_else(|| format!("{verb} {} {}", self.from, self.to)),
            );
            match (from, to) {
                (Subject::Table(database, name), Some(to)) if self.swap => {
                    tx.swap_tables((database, name), to)
                }
                (Subject::Table(database, name), Some(to)) => tx.rename_table((database, name), to),
                _ => tx.rename_database(&self.from, &self.to),
            }
        })?;
        self.committing.report(&catalog, &committed)
    }
}
