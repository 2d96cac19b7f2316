//! Choosing the base of a pull or a push from the [records](crate::catalog::history::sync_records) of all branches.
//!
//! A branch goes by the latest record that fits it. The base that a pull leaves is the live state, so it makes all earlier
//! ones obsolete. The one that a push leaves only adds to the base that it started from, so that must be the latest of all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde_json::json;

use super::{Fetched, format_1};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::history::Side;
use crate::catalog::history::merge::{Base, Layout, Name};
use crate::catalog::history::sync_records::{Identity, Record};
use crate::catalog::{Store, Transaction, View, unless_deleted};
use crate::model::Text;

/// What an [`Identity`] keeps of a URL.
pub(super) fn own_endpoint(url: &str) -> Option<String> {
    let host =
        reqwest::Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let is_aws =
        [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().any(|domain| host.ends_with(domain));
    (!is_aws).then(|| url.to_owned())
}

/// The records of all branches, as one of them sees them.
struct Records {
    /// For each live catalog, the latest that fits.
    fitting: Vec<Record>,
    /// Later ones that do not, latest first, each with the name of its branch.
    lacking: Vec<(Text, Record)>,
    next_number: u64,
}

impl Records {
    fn of(view: &View) -> Result<Self> {
        let (own, mut others) = (view.catalog(), Vec::new());
        for branch in
            own.store().on_each_branch()?.iter().filter(|other| other.branch_id() != own.branch_id())
        {
            let held = own.on_branch(branch.branch()).and_then(|other| other.view()?.sync_records());
            others.extend(
                unless_deleted(held)?.into_iter().flatten().map(|record| (branch.branch().into(), record)),
            );
        }
        let (mut fitting, mut lacking) = (view.sync_records()?, Vec::new());
        let numbers =
            fitting.iter().chain(others.iter().map(|(_, record)| record)).map(|record| record.number);
        let next_number = numbers.max().unwrap_or(0).saturating_add(1);
        for record in &mut fitting {
            if !record.is_intact(view)? {
                (record.layout, record.fingerprints) = Default::default();
            }
        }
        others.sort_by_key(|(_, record)| std::cmp::Reverse(record.number));
        for (branch, record) in others {
            if !record.is_later_than_all(&fitting) || !record.is_intact(view)? {
                continue;
            } else if record.fits(view)? {
                record.replace_in(&mut fitting);
            } else {
                lacking.push((branch, record));
            }
        }
        Ok(Self { fitting, lacking, next_number })
    }
}

/// A live catalog as one of a store's catalogs knows it.
#[derive(Debug)]
pub(super) struct Known {
    pub(super) identity: Identity,
    was_pulled: bool,
    pub(super) base: Base,
    /// The databases that were pulled from elsewhere and not from here, each with where.
    pub(super) foreign: BTreeMap<Text, String>,
}

impl Fetched {
    fn identity(&self) -> Identity {
        let (endpoint, region) = (own_endpoint(self.remote.endpoint()), self.remote.region().to_owned());
        Identity { endpoint, region, account: self.account.clone() }
    }

    fn is(&self, other: &Identity) -> Result<bool> {
        let own = self.identity();
        if (&own.endpoint, &own.region) != (&other.endpoint, &other.region) {
            return Ok(false);
        } else if own.account == other.account || !self.databases.is_empty() || !own.account.is_empty() {
            return Ok(own.account == other.account);
        }
        // An empty catalog does not tell its account, but it stays empty when asked under the right one.
        match self.remote.databases(json!({"CatalogId": other.account})) {
            Err(refusal) if refusal.is_denied() || refusal.is_not_found() => Ok(false),
            listed => Ok(listed?.is_empty()),
        }
    }

    /// Fails if another pull or push has finished since this one read the live catalog.
    fn check_not_overtaken(&self, record: &Record) -> Result<()> {
        // A time in the future comes from a clock that was wrong.
        if self.time < record.time && record.time < SystemTime::now() {
            let message = "another pull or push has finished since the live catalog was read; try again";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(())
    }

    /// Fails if a branch cannot do without a later base that another one has. `target` is the side that is to be written.
    fn check_can_lack(
        &self,
        (branch, later): &(Text, Record),
        view: &View,
        has_base: bool,
        target: Side,
    ) -> Result<()> {
        // With no base, all that the branch has from `main` would count as its own work.
        let can_pull = has_base || branch != Store::MAIN;
        let replaces_it = target == Side::Ours
            && later.layout.database_names().iter().all(|name| self.options.covers(name));
        if self.options.force || (can_pull && replaces_it) {
            return Ok(());
        }
        let (own, or_pull) = (view.catalog().branch(), if can_pull { ", or pull all databases" } else { "" });
        let message = format!(
            "{branch} was last pulled or pushed with changes that {own} does not have; merge {branch} into it first{or_pull}"
        );
        Err(Error::new(ErrorKind::Conflict, message))
    }

    /// Reads what the catalog of `view` remembers of this live catalog. `target` is the side that is to be written.
    pub(super) fn known_to(&self, view: &View, target: Side) -> Result<Known> {
        let (Records { fitting, lacking, .. }, mut own, mut others) = (Records::of(view)?, None, Vec::new());
        for record in fitting {
            if own.is_none() && self.is(&record.identity)? {
                self.check_not_overtaken(&record)?;
                own = Some(record);
            } else {
                others.push(record);
            }
        }
        for later in lacking {
            if self.is(&later.1.identity)? {
                self.check_not_overtaken(&later.1)?;
                self.check_can_lack(&later, view, own.is_some(), target)?;
            } else if later.0 == Store::MAIN {
                others.push(later.1);
            }
        }
        let mut foreign = BTreeMap::new();
        for record in others.iter().filter(|record| record.was_pulled) {
            foreign.extend(
                record.layout.database_names().into_iter().map(|name| (name, record.identity.to_string())),
            );
        }
        let (identity, was_pulled, layout) = match own {
            Some(record) => (record.identity, record.was_pulled, record.layout),
            None if foreign.is_empty() => {
                let layout = format_1::base(self, view.catalog(), &mut foreign)?;
                (self.identity(), !layout.anchors.is_empty(), layout)
            }
            None => (self.identity(), false, Layout::default()),
        };
        let own: BTreeSet<Text> = layout.database_names();
        foreign.retain(|name, _| !own.contains(name));
        Ok(Known { identity, was_pulled, base: Base::open(view.catalog(), layout)?, foreign })
    }
}

impl Known {
    /// Stores a new base. The bases of other live catalogs forget the databases that are `overwritten`,
    /// or else all of their new content would look like work to be pushed there.
    pub(super) fn store(
        &self,
        tx: &mut Transaction,
        (identity, was_pulled, time): (Identity, bool, SystemTime),
        layout: Layout,
        overwritten: impl Fn(&Name) -> bool,
    ) -> Result<()> {
        let Records { fitting: mut records, next_number: number, .. } = Records::of(tx)?;
        records.retain(|record| record.identity != self.identity);
        for other in records.iter_mut().filter(|other| other.layout.anchors.keys().any(&overwritten)) {
            other.layout.forget(&overwritten);
            other.number = number;
        }
        let was_pulled = was_pulled || self.was_pulled;
        Record { identity, number, was_pulled, time, layout, fingerprints: BTreeMap::new() }
            .replace_in(&mut records);
        records.retain(|record| !(record.identity.account.is_empty() && record.layout.anchors.is_empty()));
        tx.set_sync_records(records)
    }
}
