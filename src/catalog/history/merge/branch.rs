//! Merging one branch into another, and undoing a commit. Both choose the base, and leave the rest to the three-way merge.

use std::collections::BTreeSet;

use super::{Merge, Rules, Side, THEIRS};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::history::event::{Action, Event};
use crate::catalog::history::sync_records::Records;
use crate::catalog::{Catalog, Committed, Transaction, View};
use crate::engine::{Ancestry, MAIN};

impl View {
    fn merge_scope(&self) -> &[u8] {
        &self.catalog.0.databases[1..]
    }

    fn ancestry(&self) -> Result<Ancestry> {
        self.reader()?.ancestry(self.merge_scope(), self.last_commit())
    }

    fn check_related(&self, other: &View) -> Result<()> {
        match self.shares_history_with(other) {
            true => Ok(()),
            false => Err(Error::invalid("only the branches of one catalog in one store can be merged")),
        }
    }

    /// The last state that this view and another of the same catalog both descend from, which a merge of the two starts at.
    ///
    /// If merges have left several such commits, it is those merged with each other.
    pub fn merge_base(&self, other: &View) -> Result<View> {
        self.check_related(other)?;
        self.catalog.base_of([&self.ancestry()?, &other.ancestry()?], false)
    }
}

impl Catalog {
    /// With `skips_pruned`, an earlier commit stands in for one that is gone.
    fn base_of(&self, [ours, theirs]: [&Ancestry; 2], skips_pruned: bool) -> Result<View> {
        let (mut bases, mut covered) = (Vec::new(), Ancestry::default());
        for (commit, branch) in ours.common(theirs) {
            // A deleted branch keeps its rows for as long as it can be anyone's latest base.
            if covered.has(branch, commit)
                || (branch != MAIN && self.store().engine().reader()?.branch(branch)?.is_none())
            {
                continue;
            }
            let view = match self.on_main().view_at(commit) {
                Err(pruned) if pruned.kind() == ErrorKind::Expired && skips_pruned => continue,
                view => view.map_err(|error| {
                    error.within("the base of the merge is gone, so one side must be preferred")
                })?,
            };
            let ancestry = view.ancestry()?;
            bases.push((view, covered.clone(), ancestry.clone()));
            covered.extend(&ancestry);
        }
        let Some(((first, ..), others)) = bases.split_first() else {
            return Err(Error::new(
                ErrorKind::Expired,
                "every commit that the two sides have in common has been pruned",
            ));
        };
        if others.is_empty() {
            return Ok(first.clone());
        }
        let merged = first.preview(|tx| {
            others.iter().try_for_each(|(view, so_far, own)| {
                // Each side has settled a conflict between the bases in its own way. Against the value before it, both have made a change.
                let rules = Rules { keeps_base: true, ..Rules::of_commits(Some(Side::Ours)) };
                let mut merge = Merge::of_commits([&self.base_of([so_far, own], true)?, tx, view], rules)?;
                merge.conflicts.clear();
                merge.apply(tx)
            })
        });
        merged.map(|(view, ())| view)
    }

    /// The other catalogs in which another branch has changes that this one's branch has not merged. A merge covers one catalog.
    pub fn unmerged_siblings(&self, theirs: &Catalog) -> Result<Vec<Catalog>> {
        let address = |catalog: &Catalog| [catalog.account(), catalog.region()].map(str::to_owned);
        let mut addresses =
            BTreeSet::from_iter([theirs.siblings()?, self.siblings()?].iter().flatten().map(address));
        addresses.remove(&address(self));
        let mut unmerged = Vec::new();
        for [account, region] in addresses {
            let [ours, theirs] = [self, theirs].map(|side| side.at_address(&account, &region));
            let merge = Merge::of_branch(&ours.view()?, &theirs.view()?, Some(Side::Theirs))?;
            unmerged.extend((merge.has_writes() || !merge.conflicts.is_empty()).then_some(ours));
        }
        Ok(unmerged)
    }

    /// Merges a branch into this catalog's, as one commit that has both as parents. Merging again brings only what is new.
    ///
    /// A conflict is an error of the kind [`Conflict`](ErrorKind::Conflict), and stores nothing. [`Merge::of_branch`] lists and settles them.
    pub fn merge(&self, branch: &str) -> Result<Committed<()>> {
        let theirs = self.on_branch(branch)?.view()?;
        self.write(|tx| Merge::of_branch(tx, &theirs, None)?.apply(tx))
    }
}

impl Merge {
    /// Works out the merge of `theirs` into `ours` from their [base](View::merge_base). Applying it records both parents.
    ///
    /// ```
    /// # use gluestore::model::{Database, Table};
    /// use gluestore::history::{Merge, Side};
    ///
    /// let main = gluestore::Store::in_memory()?.catalog();
    /// main.write(|tx| tx.create_database(Database::new("lake")))?;
    /// main.store().create_branch("etl", 1)?;
    /// let etl = main.on_branch("etl")?;
    /// main.write(|tx| tx.update_database(Database::new("lake").description("ours")))?;
    /// etl.write(|tx| tx.update_database(Database::new("lake").description("theirs")))?;
    ///
    /// let theirs = etl.view()?;
    /// assert_eq!(Merge::of_branch(&main.view()?, &theirs, None)?.conflicts().len(), 1);
    /// main.write(|tx| Merge::of_branch(tx, &theirs, Some(Side::Theirs))?.apply(tx))?;
    /// assert_eq!(main.view()?.database("lake")?.description.unwrap(), "theirs");
    /// # Ok::<(), gluestore::Error>(())
    /// ```
    pub fn of_branch(ours: &View, theirs: &View, prefer: Option<Side>) -> Result<Self> {
        ours.check_related(theirs)?;
        if theirs.settled_commit().is_none() {
            return Err(Error::invalid("only a commit can be merged, and not an open transaction"));
        }
        let ancestries = [ours.ancestry()?, theirs.ancestry()?];
        if ancestries[0].has_all_of(&ancestries[1]) {
            return Ok(Self::of_nothing(theirs));
        }
        let base = ours.catalog.base_of(ancestries.each_ref(), prefer.is_some())?;
        let merge =
            Self::of_commits([&base, ours, theirs], Rules { may_rewind: true, ..Rules::of_commits(prefer) })?;
        // If their side has nothing but what the base has, two branches would merge each other's merges for ever.
        let mut is_new = merge.has_writes() || base.fingerprint()? != theirs.fingerprint()?;
        // It may have merged a third branch and reverted that, which a later merge of the third must know.
        let ([own, merged], sides) = (ancestries, [ours, theirs].map(|side| side.catalog.branch_id()));
        for branch in merged.ahead_of(&own).filter(|branch| *branch != MAIN && !sides.contains(branch)) {
            is_new = is_new || ours.catalog.store().engine().reader()?.branch(branch)?.is_some();
        }
        // A pull that `main` has undone leaves nothing to merge, but the branch cannot be pushed without its commit.
        is_new = is_new || (sides[THEIRS] == MAIN && !Records::of(ours)?.lacking.is_empty());
        Ok(Self { merged: is_new.then_some(merged), ..merge })
    }

    /// Works out what undoes one commit of our side's past, and keeps the commits after it.
    pub fn of_revert(ours: &View, commit: &View, prefer: Option<Side>) -> Result<Self> {
        ours.check_related(commit)?;
        let (number, catalog) = (commit.commit(), ours.catalog());
        let info = catalog.store().commit_info(number)?;
        if (&*info.account, &*info.region) != (catalog.account(), catalog.region()) {
            let (account, region) = (&info.account, &info.region);
            return Err(Error::invalid(format!(
                "commit {number} changed another catalog, that of the account {account} in {region}"
            )));
        }
        let maker = catalog.store().engine().reader()?.branch_of(number)?;
        if !ours.ancestry()?.has(maker.map_or(MAIN, |branch| branch.id()), number) {
            return Err(Error::invalid(format!(
                "commit {number} is not in the history of the branch {}",
                catalog.branch()
            )));
        }
        let before = commit
            .catalog
            .view_at(info.parent)
            .map_err(|error| error.within(format!("the state before commit {number}")))?;
        let mut merge = Self::of_commits(
            [commit, ours, &before],
            Rules { may_rewind: true, ..Rules::of_commits(prefer) },
        )?;
        merge.message = Some(format!("revert commit {number}"));
        Ok(merge)
    }

    pub(super) fn of_nothing(theirs: &View) -> Self {
        let (entries, collections, conflicts, merged, leaves_permissions, message) = Default::default();
        Self {
            theirs: theirs.clone(),
            prefer: None,
            entries,
            collections,
            conflicts,
            merged,
            leaves_permissions,
            message,
        }
    }

    /// Gives the commit its second parent, and a message unless it has one.
    pub(super) fn record_parents(&self, tx: &mut Transaction) -> Result<()> {
        let mut message = self.message.clone();
        if let Some(ancestry) = &self.merged {
            let scope = tx.merge_scope().to_vec();
            tx.txn().record_merge(&scope, self.theirs.commit(), ancestry)?;
            tx.record(Event::of_catalog(Action::Merged));
            message = Some(format!("merge {}", self.theirs.catalog.branch()));
        }
        tx.txn().message = tx.txn().message.take().or(message);
        Ok(())
    }
}
