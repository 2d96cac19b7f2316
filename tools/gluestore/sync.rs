//! `pull` and `push`.

use std::io::{IsTerminal, stdin};

use gluestore::history::{Conflict, Side};
use gluestore::sync::{Fetched, Remote, RemoteOptions, SyncOptions};
use gluestore::{Revision, Store};

use crate::changes::{Printer, print_conflicts};
use crate::common::text::{counted, printable};
use crate::common::{self, Failure, Outcome};
use crate::import::{Summary, print_changes};
use crate::{Target, output};

const AFTER_HELP: &str =
    "Credentials, and the region unless --region is given, come from AWS's standard chain.

A conflict stops it before any write, with exit status 1.";
const SETTLING: &str = "--ours or --theirs settles a conflict for the store or for the live catalog. \
    Only --force, which overwrites all that differs, discards an Iceberg table's commits.";

#[derive(clap::Args)]
struct Live {
    /// A URL to call instead of AWS's for the region; pull also takes a Hive Metastore's thrift://HOST:PORT
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The account that owns the live catalog, if that is not the caller's
    #[arg(long, value_name = "ID")]
    catalog_id: Option<String>,
    /// A profile in ~/.aws
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Only this database
    #[arg(long, value_name = "DB")]
    database: Option<String>,
    /// Settle conflicts in favour of the store, and merge the rest
    #[arg(long, conflicts_with_all = ["theirs", "force"])]
    ours: bool,
    /// Settle conflicts in favour of the live catalog, and merge the rest
    #[arg(long, conflicts_with = "force")]
    theirs: bool,
    /// Do not merge: overwrite whatever differs, Iceberg commits included
    #[arg(long)]
    force: bool,
    /// Show the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Pull {
    #[command(flatten)]
    live: Live,
    /// Only test the connection
    #[arg(long)]
    check: bool,
    /// Archived table versions too, at a call for each table
    #[arg(long)]
    versions: bool,
    /// Column statistics too, at a call for each table and each partition
    #[arg(long)]
    statistics: bool,
    /// The commit's message
    #[arg(short, long)]
    message: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Push {
    #[command(flatten)]
    live: Live,
    /// Also delete what was deleted in the store
    #[arg(long)]
    prune: bool,
    /// Write without asking
    #[arg(short, long)]
    yes: bool,
    /// Push a past state: a commit number, a label, a branch, a date or time, or an age such as 2h
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
}

impl Live {
    fn connect(&self, target: &Target) -> Outcome<Remote> {
        let mut options = target.address.region.iter().fold(RemoteOptions::new(), RemoteOptions::region);
        options = self.endpoint.iter().fold(options, RemoteOptions::endpoint);
        options = self.catalog_id.iter().fold(options, RemoteOptions::catalog_id);
        Ok(Remote::connect(self.profile.iter().fold(options, RemoteOptions::profile))?)
    }

    fn fetch(&self, remote: &Remote, options: SyncOptions) -> Outcome<Fetched> {
        let winner = self.ours.then_some(Side::Ours).or(self.theirs.then_some(Side::Theirs));
        let options = winner.into_iter().fold(options.force(self.force), SyncOptions::prefer);
        let options = self.database.as_deref().into_iter().fold(options, SyncOptions::database);
        let spinner = common::spinner("reading");
        let fetched =
            remote.fetch(options, |objects| spinner.set_message(format!("read {objects} objects")))?;
        drop(spinner);
        fetched.notes().iter().for_each(|note| common::note(note));
        Ok(fetched)
    }
}

impl Live {
    /// Reports conflicts, if there are any, and then fails.
    fn stop_for(&self, conflicts: &[Conflict]) -> Outcome {
        if conflicts.is_empty() {
            return Ok(());
        }
        // The verdict stands even if nobody reads the list.
        let _ = match self.json {
            true => output::json(&serde_json::json!({"Conflicts": conflicts})),
            false => print_conflicts(conflicts),
        };
        common::say(&format!(
            "{}, so nothing was written. {SETTLING}",
            counted(conflicts.len() as u64, "conflict")
        ));
        Err(Failure::Differences)
    }
}

impl Pull {
    pub fn run(&self, target: &Target) -> Outcome {
        target.address.main_in(&Store::in_memory()?)?;
        let (remote, dry_run) = (self.live.connect(target)?, self.live.dry_run);
        if self.check {
            remote.check()?;
            return match self.live.json {
                true => output::json(&serde_json::json!({"Endpoint": remote.endpoint()})),
                false => output::line(&printable(&format!(
                    "{} answers, and lets these credentials list databases.",
                    remote.endpoint()
                ))),
            };
        }
        let fetched = self
            .live
            .fetch(&remote, SyncOptions::new().versions(self.versions).statistics(self.statistics))?;
        let mirror = |store: Store| {
            let catalog = target.address.as_user_in(&store)?;
            if target.address.region.is_none()
                && remote.region() != catalog.region()
                && !remote.is_metastore()
            {
                let (live, own) = (remote.region(), catalog.region());
                common::note(&format!(
                    "the mirror of {live} is in the store's catalog for {own}; clients of {live} see one that is pulled with --region {live}"
                ));
            }
            self.live.stop_for(&fetched.pull_conflicts(&catalog.view()?)?)?;
            let spinner = common::spinner("storing");
            let committed = catalog.write(|tx| {
                tx.set_message(
                    self.message.clone().unwrap_or_else(|| format!("pull from {}", remote.endpoint())),
                );
                fetched.mirror(tx)
            })?;
            drop(spinner);
            if dry_run && committed.changed() && !self.live.json {
                crate::changes::print_commit(&catalog, committed.number())?;
            }
            Ok(committed)
        };
        let committed = common::change_or_create(&target.store, dry_run, mirror)?;
        let (changed, report) = (committed.changed(), committed.clone().into_value());
        report.notes.iter().for_each(|note| common::note(note));
        if self.live.json {
            return output::json(&Summary {
                commit: (changed && !dry_run).then(|| committed.number()),
                changed,
                dry_run,
                report: &report,
            });
        }
        print_changes(&report).and_then(|()| output::conclusion(&committed, dry_run))
    }
}

impl Push {
    fn confirm(&self, question: &str) -> Outcome {
        if self.yes {
            return Ok(());
        }
        common::say(&format!("{question} Type yes to go on."));
        let mut answer = String::new();
        match stdin().read_line(&mut answer) {
            Ok(_) if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) => Ok(()),
            _ if stdin().is_terminal() => Err(Failure::Usage("nothing was written".to_owned())),
            _ => {
                Err(Failure::Usage("nothing was written; give --yes to push without being asked".to_owned()))
            }
        }
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let open = if self.live.dry_run { common::open_read_only } else { common::open_to_change };
        let catalog = target.address.catalog_in(&open(&target.store)?)?;
        let view = common::view_at(&catalog, self.at.as_ref())?;
        if view.databases().next().is_none() && self.live.database.is_none() {
            let (account, region) = (catalog.account(), catalog.region());
            return Err(Failure::Usage(format!(
                "the store has no databases for {account} in {region}, so there is nothing to push"
            )));
        }
        let remote = self.live.connect(target)?;
        let fetched = self.live.fetch(&remote, SyncOptions::new())?;
        let push = fetched.plan_push(&view, self.prune)?;
        self.live.stop_for(push.conflicts())?;
        // Nothing is written unless it was shown, so a closed pipe is an error here.
        self.show(&push).map_err(|_| {
            Failure::Usage("the changes could not be shown, so nothing was written".to_owned())
        })?;
        if !self.live.dry_run {
            self.write(&push, &remote)?;
        }
        if push.skipped().is_empty() {
            return Ok(());
        }
        let skipped = counted(push.skipped().len() as u64, "difference");
        common::say(&format!(
            "{skipped} cannot be pushed safely. Where there is no base, --ours or --theirs says which side is right."
        ));
        Err(Failure::Differences)
    }

    fn show(&self, push: &gluestore::sync::Push<'_>) -> Outcome {
        let mut printer = Printer::new(self.live.json);
        push.changes().iter().try_for_each(|change| printer.print(change))?;
        printer.finish_with_skipped(push.skipped())?;
        if push.spared() > 0 {
            common::note(&format!(
                "{} that the store lacks will stay; --prune deletes them",
                counted(push.spared(), "live object")
            ));
        }
        if push.unpulled() > 0 {
            common::note(&format!(
                "the store has not pulled the live state of {}, which will stay",
                counted(push.unpulled(), "object")
            ));
        }
        Ok(())
    }

    fn write(&self, push: &gluestore::sync::Push<'_>, remote: &Remote) -> Outcome {
        if push.changes().is_empty() {
            return Ok(push.apply(remote, drop)?);
        }
        let changes = counted(push.changes().len() as u64, "change");
        self.confirm(&format!("Write {changes} to {}?", remote.endpoint()))?;
        let spinner = common::spinner("writing");
        push.apply(remote, |done| spinner.set_message(format!("wrote {done} of {changes}")))?;
        drop(spinner);
        common::say(&format!("Wrote {changes} to {}.", remote.endpoint()));
        Ok(())
    }
}
