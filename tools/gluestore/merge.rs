//! `merge` and `revert`.

use gluestore::history::{Diff, Merge as Plan, Side};
use gluestore::{Catalog, Revision, View};
use serde_json::json;

use crate::common::text::counted;
use crate::common::{self, Failure, Outcome};
use crate::undo::Committing;
use crate::warehouse::WarehouseFlags;
use crate::{Target, changes, output};

/// What both commands take.
#[derive(clap::Args)]
struct Merging {
    /// Show what it would change, or its conflicts, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Settle each conflict by keeping what this branch has
    #[arg(long, conflicts_with = "theirs")]
    ours: bool,
    /// Settle each conflict by taking the other side
    #[arg(long)]
    theirs: bool,
    #[command(flatten)]
    warehouses: WarehouseFlags,
    #[command(flatten)]
    committing: Committing,
}

impl Merging {
    fn catalog(&self, target: &Target) -> Outcome<Catalog> {
        let open = if self.dry_run { common::open_read_only } else { common::open_to_change };
        target.address.as_user_in(&open(&target.store)?)
    }

    fn report_conflicts(&self, plan: &Plan) -> Outcome {
        if plan.conflicts().is_empty() {
            return Ok(());
        }
        match self.committing.json {
            true => output::json(&json!({"Commit": null, "Changed": false, "Conflicts": plan.conflicts()}))?,
            false => changes::print_conflicts_between(["base:  ", "ours:  ", "theirs:"], plan.conflicts())?,
        }
        let advice = if self.ours || self.theirs {
            "Make the two sides agree"
        } else {
            "Make the two sides agree, or add --ours or --theirs"
        };
        common::say(&format!(
            "{}, so nothing was stored. {advice}.",
            counted(plan.conflicts().len() as u64, "conflict")
        ));
        Err(Failure::Differences)
    }

    fn run(
        &self,
        catalog: &Catalog,
        plan: impl Fn(&View, Option<Side>) -> gluestore::Result<Plan>,
    ) -> Outcome {
        self.warehouses.open()?;
        let prefer = self.ours.then_some(Side::Ours).or(self.theirs.then_some(Side::Theirs));
        let change = |tx: &mut gluestore::Transaction| {
            let plan = plan(tx, prefer)?;
            self.committing.message.iter().for_each(|message| tx.set_message(message));
            plan.conflicts().is_empty().then(|| plan.apply(tx)).transpose().map(|_| plan)
        };
        let plan = if self.dry_run {
            let before = catalog.view()?;
            let ((after, plan), mut printer) =
                (before.preview(change)?, changes::Printer::new(self.committing.json));
            self.report_conflicts(&plan)?;
            let summary =
                Diff::new(&before, &after).resources(true).for_each(|change| printer.print(&change))?;
            printer.finish(summary.hidden, "differences")?;
            common::say("Dry run: nothing was stored.");
            plan
        } else {
            let committed = catalog.write(change)?;
            self.report_conflicts(committed.value())?;
            if committed.changed() {
                let events = catalog.store().commit_info(committed.number())?.events;
                self.warehouses.warn_of_lost_metadata(catalog, &events)?;
            }
            self.committing.report(catalog, &committed)?;
            committed.into_value()
        };
        if plan.leaves_permissions() {
            common::note(
                "the other side also changed grants, policies or encryption settings; only a new database or table brings its grants along",
            );
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Merge {
    /// The branch to take changes from, or any other revision
    #[arg(value_name = "BRANCH")]
    source: Revision,
    #[command(flatten)]
    merging: Merging,
}

impl Merge {
    pub fn run(&self, target: &Target) -> Outcome {
        let catalog = self.merging.catalog(target)?;
        if self.source == Revision::Label(catalog.branch().into()) {
            let name = catalog.branch();
            return Err(Failure::Usage(format!(
                "{name} cannot be merged into itself; name the branch to merge into with --branch"
            )));
        }
        let theirs = catalog.view_at(self.source.clone())?;
        self.merging.run(&catalog, |ours, prefer| Plan::of_branch(ours, &theirs, prefer))?;
        // A label may name a commit of a branch that has been deleted.
        let Ok(source) = catalog.on_branch(theirs.catalog().branch()) else { return Ok(()) };
        for other in catalog.unmerged_siblings(&source)? {
            let (account, region) = (other.account(), other.region());
            common::note(&format!(
                "the branch also changed another catalog; merge that with --account {account} --region {region}"
            ));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Revert {
    /// The commit to undo: a number, a label, a branch, a date or time, or an age such as 2h
    #[arg(value_name = "REV")]
    revision: Revision,
    #[command(flatten)]
    merging: Merging,
}

impl Revert {
    pub fn run(&self, target: &Target) -> Outcome {
        let catalog = self.merging.catalog(target)?;
        let commit = catalog.view_at(self.revision.clone())?;
        self.merging.run(&catalog, |ours, prefer| Plan::of_revert(ours, &commit, prefer))
    }
}
