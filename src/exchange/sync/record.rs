//! Finding and storing the [record](crate::catalog::history::sync_records) of the live catalog that has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde_json::json;

use super::{Fetched, format_1};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::history::merge::{Base, Layout, Name};
use crate::catalog::history::sync_records::{Identity, Record, Records};
use crate::catalog::{Transaction, View};
use crate::model::Text;

/// What an [`Identity`] keeps of a URL.
pub(super) fn own_endpoint(url: &str) -> Option<String> {
    let host =
        reqwest::Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let is_aws =
        [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().any(|domain| host.ends_with(domain));
    (!is_aws).then(|| url.to_owned())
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

    /// Reads what the catalog of `view` remembers of this live catalog.
    pub(super) fn known_to(&self, view: &View) -> Result<Known> {
        let latest = if view.is_open() { view.clone() } else { view.catalog().view()? };
        let (Records { current, lacking, .. }, mut own, mut others) =
            (Records::of(&latest)?, None, Vec::new());
        for record in current {
            if own.is_none() && self.is(&record.identity)? {
                own = Some(record);
            } else {
                others.push(record);
            }
        }
        // A time in the future comes from a clock that was wrong.
        if own.as_ref().is_some_and(|own| self.time < own.time && own.time < SystemTime::now()) {
            let message = "another pull or push has finished since the live catalog was read; try again";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if !self.options.force && !own.as_ref().map_or(Ok(true), |own| own.fits(view))? {
            let message = format!(
                "commit {} is from before the last pull or push, and would undo what that brought; \
                 revert or restore what is to go and push that, or overwrite the live catalog with --force",
                view.commit()
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        for record in lacking {
            if !self.is(&record.identity)? {
                others.push(record);
            } else if !(self.options.force && self.options.database.is_none()) {
                // What `main` had pulled before the branch got its commits would count as the branch's own work.
                let message = format!(
                    "main was last pulled or pushed with changes that the branch {} does not have; merge main into it first",
                    view.catalog().branch()
                );
                return Err(Error::new(ErrorKind::Conflict, message));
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
    /// Stores a new base, which a commit has left. The bases of other live catalogs forget the databases that are `overwritten`,
    /// or else all of their new content would look like work to be pushed there.
    pub(super) fn store(
        &self,
        tx: &mut Transaction,
        (identity, was_pulled, time): (Identity, bool, SystemTime),
        (layout, commit): (Layout, u64),
        overwritten: impl Fn(&Name) -> bool,
    ) -> Result<()> {
        let Records { current: mut records, next_number: number, .. } = Records::of(tx)?;
        records.retain(|record| record.identity != self.identity);
        for other in records.iter_mut().filter(|other| other.layout.anchors.keys().any(&overwritten)) {
            other.layout.forget(&overwritten);
            (other.number, other.heads) = (number, [commit].into());
        }
        let was_pulled = was_pulled || self.was_pulled;
        Record {
            identity,
            number,
            was_pulled,
            time,
            layout,
            heads: [commit].into(),
            fingerprints: BTreeMap::new(),
        }
        .replace_in(&mut records);
        records.retain(|record| !(record.identity.account.is_empty() && record.layout.anchors.is_empty()));
        tx.set_sync_records(records, Vec::new())
    }
}
