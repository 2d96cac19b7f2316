//! One record, and how it stands to commits and to other records.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::error::{ErrorKind, Result};
use crate::catalog::history::merge::Layout;
use crate::catalog::{Catalog, View};

/// Tells one live catalog from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// `None` for AWS, which serves one catalog under several host names.
    pub(crate) endpoint: Option<String>,
    pub(crate) region: String,
    /// It is empty while the catalog has shown no database, which is what tells its account.
    pub(crate) account: String,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let account = if self.account.is_empty() { "an unknown account" } else { &self.account };
        write!(f, "{} ({account}, {})", self.endpoint.as_deref().unwrap_or("AWS"), self.region)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) identity: Identity,
    /// Orders the records of all branches, whatever the clocks said.
    pub(crate) number: u64,
    pub(crate) was_pulled: bool,
    /// The live catalog had the base's changes by this time.
    pub(crate) time: SystemTime,
    pub(crate) layout: Layout,
    /// The commit that the store was at afterwards, or several once records have been joined. A layout that has lost a database need not name it.
    pub(crate) heads: BTreeSet<u64>,
    /// The fingerprint of each of those, and of each commit in the layout. After a backup is restored, its number may be another's.
    pub(crate) fingerprints: BTreeMap<u64, String>,
}

fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Expired | ErrorKind::NotFound) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The fingerprint of a commit, which may be the transaction's own. `None` if it is gone.
pub(super) fn fingerprint_at(view: &View, commit: u64) -> Result<Option<String>> {
    let then = if commit == view.commit() {
        Some(view.clone())
    } else {
        unless_gone(view.catalog().view_at(commit))?
    };
    then.map(|then| Ok(then.databases_fingerprint()?.to_string())).transpose()
}

impl Record {
    fn all_commits(&self, mut holds: impl FnMut(u64, &str) -> Result<bool>) -> Result<bool> {
        self.fingerprints.iter().try_fold(true, |all, (commit, known)| Ok(all && holds(*commit, known)?))
    }

    /// Whether a view has one of its commits, or all that this changed. `fingerprint` is the commit's.
    fn is_commit_in(&self, view: &View, commit: u64, fingerprint: &str) -> Result<bool> {
        let common = unless_gone(view.catalog().view_at(commit).and_then(|then| view.merge_base(&then)))?;
        let Some(common) = common else { return Ok(false) };
        // A commit that undoes a pull has the content from before it. Its record differs from that content, by work to be pushed.
        Ok(common.databases_fingerprint()?.to_string() == fingerprint
            && (common.settled_commit() == Some(commit) || self.layout.has_no_exception_from(&common)?))
    }

    /// Whether the commits that the base points into are still there.
    pub(super) fn is_intact(&self, view: &View) -> Result<bool> {
        self.all_commits(|commit, known| Ok(fingerprint_at(view, commit)?.as_deref() == Some(known)))
    }

    /// Whether a view has those commits. If not, what they changed would pass for something that the view has undone.
    pub(crate) fn fits(&self, view: &View) -> Result<bool> {
        self.all_commits(|commit, known| self.is_commit_in(view, commit, known))
    }

    /// Quicker than [`Record::is_intact`], and blind to a number that a restored store has given to another commit.
    pub(super) fn is_pruned(&self, catalog: &Catalog) -> Result<bool> {
        Ok(!self.all_commits(|commit, _| Ok(unless_gone(catalog.view_at(commit))?.is_some()))?)
    }

    fn head_views(&self, catalog: &Catalog) -> Result<Vec<View>> {
        self.heads.iter().filter_map(|commit| unless_gone(catalog.view_at(*commit)).transpose()).collect()
    }

    /// Whether it was recorded after another, on a branch that had that one's commits.
    pub(super) fn continues(&self, other: &Self, catalog: &Catalog) -> Result<bool> {
        if self.order() <= other.order() {
            return Ok(false);
        }
        let own = self.head_views(catalog)?;
        other.all_commits(|commit, known| {
            own.iter().try_fold(false, |any, view| Ok(any || other.is_commit_in(view, commit, known)?))
        })
    }

    /// Whether a view has no changes of `main` but those that were there when this was recorded.
    pub(super) fn has_seen_main_of(&self, view: &View) -> Result<bool> {
        let main = view.catalog().on_main().view()?;
        let shared =
            |side: &View| unless_gone(side.merge_base(&main).and_then(|base| base.databases_fingerprint()));
        let (now, heads) = (shared(view)?, self.head_views(view.catalog())?);
        heads.iter().try_fold(false, |any, head| Ok(any || shared(head)? == now))
    }

    /// A record that joins two has the number of the later one, and comes after it.
    pub(super) fn order(&self) -> (u64, usize) {
        (self.number, self.heads.len())
    }

    pub(super) fn key(&self) -> (&Identity, u64, &BTreeSet<u64>) {
        (&self.identity, self.number, &self.heads)
    }

    pub(super) fn is_among(&self, records: &[Self]) -> bool {
        records.iter().any(|other| other.key() == self.key())
    }

    /// Takes the place of the record of the same live catalog.
    pub(crate) fn replace_in(self, records: &mut Vec<Self>) {
        records.retain(|other| other.identity != self.identity);
        records.push(self);
    }
}
