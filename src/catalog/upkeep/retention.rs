//! Rules for how much of the past to keep, and the one that a store holds.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::collect::collect;
use crate::base::codec::malformed;
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::catalog::history::revision::AGE_UNITS;
use crate::catalog::{Revision, Store};
use crate::engine::Maintenance;

/// How many commits, or versions of each table, to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// This many of the latest. The very latest is always kept.
    Count(u64),
    /// Each one that has been the latest within this time, to the second.
    Age(Duration),
}

/// A count such as `100`, or an age such as `30d`.
impl FromStr for Keep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(Revision::Commit(count @ 1..)) => Ok(Self::Count(count)),
            Ok(Revision::Age(age)) => Ok(Self::Age(age)),
            _ => Err(Error::invalid(format!(
                "{} is not a count from 1 up, or an age like 12h, 30d or 4w",
                Quoted(text)
            ))),
        }
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = match self {
            Self::Count(count) => return count.max(&1).fmt(f),
            Self::Age(age) => age.as_secs().saturating_add((age.subsec_nanos() > 0).into()),
        };
        let whole =
            AGE_UNITS[..4].iter().rev().find(|(_, unit)| seconds > 0 && seconds.is_multiple_of(*unit));
        let (letter, unit) = whole.unwrap_or(&AGE_UNITS[0]);
        write!(f, "{}{letter}", seconds / unit)
    }
}

/// What may be discarded. By default nothing.
///
/// ```
/// use gluestore::{Keep, Retention, Store};
///
/// let store = Store::in_memory()?;
/// store.set_retention(Retention::new().keep_history("30d".parse()?).keep_versions(Keep::Count(100)))?;
/// assert_eq!(store.retention()?.versions, Some(Keep::Count(100)));
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Older commits are pruned, and can then no longer be read. Labelled ones stay, and those of this
    /// process's views. Finished runs of jobs, crawlers and workflows are kept by the same count or age.
    pub history: Option<Keep>,
    /// Each table's older versions are deleted, as a commit. The current one counts.
    pub versions: Option<Keep>,
}

impl Retention {
    /// Keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `history`.
    #[must_use]
    pub fn keep_history(self, keep: Keep) -> Self {
        Self { history: Some(keep), ..self }
    }

    /// Sets `versions`.
    #[must_use]
    pub fn keep_versions(self, keep: Keep) -> Self {
        Self { versions: Some(keep), ..self }
    }
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct StoredRule {
    history: Option<String>,
    versions: Option<String>,
}

const SETTING: &str = "retention";

impl Store {
    /// The rule that the store holds.
    pub fn retention(&self) -> Result<Retention> {
        let stored: StoredRule = self.setting(SETTING)?;
        let parse = |text: Option<String>| text.map(|text| text.parse().map_err(|_| malformed())).transpose();
        Ok(Retention { history: parse(stored.history)?, versions: parse(stored.versions)? })
    }

    /// Stores a rule for all catalogs. Each process that has the store open to write applies it in the
    /// [background](crate::OpenOptions::retention_interval). Setting it makes no commit.
    pub fn set_retention(&self, rule: Retention) -> Result<()> {
        self.store_retention(rule)?;
        self.start_background_if_needed()
    }

    pub(super) fn store_retention(&self, rule: Retention) -> Result<()> {
        let [history, versions] = [rule.history, rule.versions].map(|keep| keep.map(|keep| keep.to_string()));
        self.change_setting(SETTING, |rule| *rule = StoredRule { history, versions })
    }

    /// Applies the store's rule now, in full. The space is reused; [`Store::compact`] gives it back.
    pub fn apply_retention(&self) -> Result<()> {
        let mut maintenance = Maintenance::new(self.engine());
        self.prune_by_rule(self.retention()?, &mut maintenance)?;
        maintenance.erase_pruned()?;
        collect(self.engine(), &mut maintenance).map(drop)
    }

    /// Deletes the versions, and stops reading the commits, that a rule does not keep. Returns how many
    /// versions, and whether any commit went.
    pub(super) fn prune_by_rule(
        &self,
        rule: Retention,
        maintenance: &mut Maintenance<'_>,
    ) -> Result<(u64, bool)> {
        let versions = rule.versions.map_or(Ok(0), |keep| self.trim_versions(keep, maintenance))?;
        rule.history.map_or(Ok(()), |keep| self.drop_retired(keep, maintenance))?;
        let oldest = match rule.history {
            None => return Ok((versions, false)),
            Some(Keep::Count(count)) => (self.engine().reader()?.head().commit + 1).saturating_sub(count),
            Some(Keep::Age(age)) => match self.resolve_on_any_branch(Revision::Age(age)) {
                Err(already_pruned) if already_pruned.kind() == ErrorKind::Expired => 0,
                commit => commit?,
            },
        };
        let of_main = if let Some(Keep::Count(count)) = rule.history { count } else { 0 };
        Ok((versions, maintenance.advance_horizon(oldest, of_main)?))
    }
}
