//! Creating, listing, entering and deleting branches. [`crate::engine`] has their storage.

use std::sync::Arc;

use serde::Serialize;

use super::revision::BEFORE_PULL;
use crate::base::error::{Error, ObjectKind, Quoted, Result};
use crate::catalog::{Catalog, Revision, Scope, Store};
use crate::engine::{Branch, MAIN, Maintenance, Reader, no_branch};
use crate::model::Text;

const MAX_NAME_LEN: usize = 128;

/// A branch, and where it stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct BranchInfo {
    /// Its name.
    pub name: Text,
    /// Its latest commit.
    pub commit: u64,
    /// The commit that it started from. That of `main` is 0.
    pub start: u64,
}

/// A name is a part of a URL and of an ARN, and must not look like another kind of revision.
fn check_name(name: &str) -> Result<()> {
    let is_plain = name.len() <= MAX_NAME_LEN
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && !name.contains("..") && !name.ends_with('.') && name != BEFORE_PULL {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} cannot name a branch; start with a letter, and use up to {MAX_NAME_LEN} letters, digits, `-`, `_` and single dots between them",
        Quoted(name)
    )))
}

const BRANCH_LABELS: &str = "branches/";

fn labels_of(branch: &str) -> String {
    format!("{BRANCH_LABELS}{branch}/")
}

/// The branch that keeps a label for itself, and the rest of the label's name.
pub(super) fn branch_of_label(label: &str) -> (&str, &str) {
    label.strip_prefix(BRANCH_LABELS).and_then(|rest| rest.split_once('/')).unwrap_or((Store::MAIN, label))
}

/// For work on every branch, any of which may be deleted meanwhile.
pub(crate) fn unless_deleted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.object() == Some(ObjectKind::Branch) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Store {
    /// The branch that every store has.
    pub const MAIN: &str = "main";

    /// Starts a branch at any readable commit. It is one small write, and covers all of the store's catalogs.
    ///
    /// ```
    /// use gluestore::model::Database;
    ///
    /// let store = gluestore::Store::in_memory()?;
    /// store.create_branch("etl", store.catalog().view()?.commit())?;
    /// let etl = store.catalog().on_branch("etl")?;
    /// etl.write(|tx| tx.create_database(Database::new("lake")))?;
    /// assert!(store.catalog().view()?.database("lake").is_err());
    ///
    /// store.catalog().merge("etl")?;
    /// store.delete_branch("etl")?;
    /// assert!(store.catalog().view()?.database("lake").is_ok());
    /// # Ok::<(), gluestore::Error>(())
    /// ```
    pub fn create_branch(&self, name: &str, start: impl Into<Revision>) -> Result<BranchInfo> {
        check_name(name)?;
        let pin = self.engine().pin(self.resolve(start)?)?;
        self.engine().write(|txn| {
            let taken = |what| {
                Err(Error::exists(ObjectKind::Branch, format!("the {what} {} already exists", Quoted(name))))
            };
            match txn.reader().label(name)? {
                Some(_) => return taken("label"),
                None if name == Self::MAIN => return taken("branch"),
                None => {}
            }
            txn.create_branch(name, pin.commit())
        })?;
        Ok(BranchInfo { name: name.into(), commit: pin.commit(), start: pin.commit() })
    }

    /// Deletes a branch, merged or not, and frees its space. Its views fail from then on.
    ///
    /// What other branches and labels need of it stays until they have gone too.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        if name == Self::MAIN {
            return Err(Error::invalid("the branch main cannot be deleted"));
        }
        self.catalog().on_branch(name)?.siblings()?.iter().try_for_each(Catalog::hand_over_sync_records)?;
        self.engine().write(|txn| {
            txn.delete_branch(name)?;
            let labels = txn.reader().labels()?;
            let mut own = labels.iter().filter(|(label, _)| label.starts_with(&labels_of(name)));
            own.try_for_each(|(label, _)| txn.set_label(label, None).map(drop))
        })?;
        // The branch is gone either way, and the next deletion or compaction goes on from here.
        if let Err(error) = Maintenance::new(self.engine()).erase_branches() {
            tracing::warn!(%error, "the space of a deleted branch has not been freed yet");
        }
        Ok(())
    }

    /// `main`, and then the others in name order.
    pub fn branches(&self) -> Result<Vec<BranchInfo>> {
        let reader = self.engine().reader()?;
        let mut all = vec![BranchInfo { name: Self::MAIN.into(), commit: reader.head().main(), start: 0 }];
        for branch in reader.branches()?.iter().filter(|branch| branch.is_living()) {
            all.push(BranchInfo {
                name: (&branch.name).into(),
                commit: reader.tip_of(branch)?,
                start: branch.start(),
            });
        }
        all[1..].sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// The first few names, without `main`.
    pub(crate) fn branch_names(&self, most: usize) -> Result<Vec<String>> {
        self.engine().reader()?.branch_names(most)
    }

    /// The default catalog on `main`, and then on each other branch.
    pub(crate) fn on_each_branch(&self) -> Result<Vec<Catalog>> {
        let (main, others) = (self.catalog(), self.engine().reader()?.branches()?);
        let others = others.into_iter().filter(Branch::is_living).map(|branch| main.on(Some(branch)));
        Ok([main.clone()].into_iter().chain(others).collect())
    }

    /// The latest commit of the branch with this name, if there is one.
    pub(super) fn tip_of(&self, name: &str) -> Result<Option<u64>> {
        let reader = self.engine().reader()?;
        match name {
            Self::MAIN => Ok(Some(reader.head().main())),
            _ => reader.branch_named(name)?.map(|branch| reader.tip_of(&branch)).transpose(),
        }
    }
}

impl Catalog {
    /// The same catalog on a branch, or on `main`.
    pub fn on_branch(&self, name: &str) -> Result<Self> {
        if name == Store::MAIN {
            return Ok(self.on_main());
        }
        let branch = self.store().engine().reader()?.branch_named(name)?;
        Ok(self.on(Some(branch.ok_or_else(|| no_branch(name))?)))
    }

    /// The name of its branch.
    pub fn branch(&self) -> &str {
        self.0.branch.as_ref().map_or(Store::MAIN, |branch| &branch.name)
    }

    pub(crate) fn on_main(&self) -> Self {
        if self.0.branch.is_none() { self.clone() } else { self.on(None) }
    }

    pub(in crate::catalog) fn on(&self, branch: Option<Branch>) -> Self {
        Self::of(Scope { branch: branch.map(Arc::new), ..Scope::clone(&self.0) })
    }

    /// Unlike a name, it is never used again.
    pub(crate) fn branch_id(&self) -> u64 {
        self.0.branch.as_ref().map_or(MAIN, |branch| branch.id())
    }

    /// Whether a commit that was made on the branch with this id is one that its own branch has passed through.
    pub(super) fn has_commit(&self, branch: u64, commit: u64) -> bool {
        self.0.branch.as_ref().map_or(branch == MAIN, |own| own.has_commit(branch, commit))
    }

    /// Itself if its branch has passed through a commit, and else the same on the branch that made it.
    pub(in crate::catalog) fn on_branch_of(&self, commit: u64) -> Result<Self> {
        let maker = self.store().engine().reader()?.branch_of(commit)?;
        let is_own = self.has_commit(maker.as_ref().map_or(MAIN, Branch::id), commit);
        Ok(if is_own { self.for_a_view() } else { self.on(maker) })
    }

    /// Reads the latest rows of its branch, and pins nothing.
    #[inline]
    pub(in crate::catalog) fn latest_reader(&self) -> Result<Reader<'_>> {
        self.store().engine().reader()?.on(self.0.branch.as_deref())
    }

    /// The name under which its branch keeps a label for its own bookkeeping, which goes when the branch does.
    pub(crate) fn own_label(&self, name: &str) -> String {
        format!("{}{name}", self.0.branch.as_ref().map(|branch| labels_of(&branch.name)).unwrap_or_default())
    }

    /// The catalogs that hold anything on its branch, in order of account and region.
    pub fn siblings(&self) -> Result<Vec<Catalog>> {
        let addresses = crate::catalog::upkeep::addresses_in(&self.latest_reader()?)?;
        Ok(addresses.iter().map(|[account, region]| self.at_address(account, region)).collect())
    }

    /// Another catalog on the same branch.
    pub(crate) fn at_address(&self, account: &str, region: &str) -> Self {
        let other = Self::new(self.store().clone(), account, region);
        Self::of(Scope {
            branch: self.0.branch.clone(),
            author: self.0.author.clone(),
            ..Scope::clone(&other.0)
        })
    }
}
