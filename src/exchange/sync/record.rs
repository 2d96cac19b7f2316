//! What a store remembers of each live catalog: which one it is, and the base.
//!
//! The records have no history. A restore therefore leaves them alone, and counts as a change made here.
//! Labels keep the commits that a base points into from being pruned.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Fetched, format_1};
use crate::base::error::{Error, ErrorKind, Result};
use crate::catalog::history::merge::{Base, Layout, Name};
use crate::catalog::{Collection, Transaction, View};
use crate::model::Text;

const RECORDS: Collection = Collection::Plain(48);
const PIECE_BYTES: usize = 256 << 10;

/// Tells one live catalog from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    /// `None` for AWS, which serves one catalog under several host names.
    pub(super) endpoint: Option<String>,
    region: String,
    /// It is empty while the catalog has shown no database, which is what tells its account.
    pub(super) account: String,
}

/// What an [`Identity`] keeps of a URL.
pub(super) fn own_endpoint(url: &str) -> Option<String> {
    let host =
        reqwest::Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let is_aws =
        [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().any(|domain| host.ends_with(domain));
    (!is_aws).then(|| url.to_owned())
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let account = if self.account.is_empty() { "an unknown account" } else { &self.account };
        write!(f, "{} ({account}, {})", self.endpoint.as_deref().unwrap_or("AWS"), self.region)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    identity: Identity,
    was_pulled: bool,
    /// The live catalog had the base's changes by this time.
    time: SystemTime,
    layout: Layout,
    /// The fingerprint of each commit in the layout. After a backup is restored, its number may be another's.
    fingerprints: BTreeMap<u64, String>,
}

fn read_all(view: &View) -> Result<Vec<Record>> {
    let bytes = view.values(RECORDS)?.concat();
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let records = zstd::decode_all(&bytes[..]).ok().and_then(|json| serde_json::from_slice(&json).ok());
    records.ok_or_else(|| Error::damaged("the record of pulls and pushes cannot be read"))
}

fn write_all(tx: &mut Transaction, records: &[Record]) -> Result<()> {
    let bytes = zstd::bulk::compress(json!(records).to_string().as_bytes(), 3);
    let bytes = bytes.map_err(|cause| Error::io("compress the record of pulls and pushes", cause))?;
    let count = tx.values(RECORDS)?.len().max(bytes.len().div_ceil(PIECE_BYTES)) as u32;
    let mut pieces = bytes.chunks(PIECE_BYTES).map(<[u8]>::to_vec);
    tx.write_entries(
        RECORDS,
        &Vec::from_iter((0..count).map(|at| (at.to_be_bytes().to_vec(), pieces.next()))),
    )?;

    let start =
        tx.catalog().own_label(&format!("sync-base/{}/{}/", tx.catalog().account(), tx.catalog().region()));
    let held = tx.reader()?.labels()?.into_iter().filter(|(name, _)| name.starts_with(&start));
    let mut labels: BTreeMap<_, _> = held.map(|(name, _)| (name, None)).collect();
    let commits = records.iter().flat_map(|record| record.fingerprints.keys());
    labels.extend(commits.map(|commit| (format!("{start}{commit}"), Some(*commit))));
    labels.into_iter().try_for_each(|(name, commit)| tx.txn().set_label(&name, commit).map(drop))
}

/// The fingerprint of a commit, which may be the transaction's own. `None` if it is gone.
fn fingerprint_at(view: &View, commit: u64) -> Result<Option<String>> {
    if commit == view.commit() {
        return Ok(Some(view.databases_fingerprint()?.to_string()));
    }
    match view.catalog().view_at(commit) {
        Err(error) if matches!(error.kind(), ErrorKind::Expired | ErrorKind::NotFound) => Ok(None),
        found => Ok(Some(found?.databases_fingerprint()?.to_string())),
    }
}

impl Record {
    /// Forgets a base that points into a commit that is gone.
    fn check(&mut self, view: &View) -> Result<()> {
        for (commit, fingerprint) in self.fingerprints.clone() {
            if fingerprint_at(view, commit)? != Some(fingerprint) {
                (self.layout, self.fingerprints) = Default::default();
            }
        }
        Ok(())
    }
}

/// A live catalog as one of a store's catalogs knows it.
#[derive(Debug)]
pub(super) struct Known {
    pub(super) identity: Identity,
    pub(super) was_pulled: bool,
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

    /// The records of a view's branch. Until that has one for this live catalog, it goes by that of `main`.
    fn records_of(&self, view: &View) -> Result<Vec<Record>> {
        let (mut records, main) = (read_all(view)?, view.catalog().on_main().view()?);
        let inherited = if view.is_on_branch_of(&main) { Vec::new() } else { read_all(&main)? };
        for record in inherited {
            if records.iter().any(|own| own.identity == record.identity) || !self.is(&record.identity)? {
                continue;
            }
            // What a later base has would pass for something that the branch has deleted.
            for commit in record.layout.commits() {
                let has_it =
                    || Ok::<_, Error>(view.merge_base(&main.catalog().view_at(commit)?)?.commit() == commit);
                if !self.options.force && !has_it()? {
                    let message = format!(
                        "main was pulled or pushed at commit {commit}, which the branch {} does not have; merge main into it first",
                        view.catalog().branch()
                    );
                    return Err(Error::new(ErrorKind::Conflict, message));
                }
            }
            records.push(record);
        }
        Ok(records)
    }

    /// Reads what the catalog of `view` remembers of this live catalog.
    pub(super) fn known_to(&self, view: &View) -> Result<Known> {
        let (mut own, mut foreign) = (None, BTreeMap::new());
        for record in self.records_of(view)? {
            if own.is_none() && self.is(&record.identity)? {
                own = Some(record);
            } else if record.was_pulled {
                foreign.extend(
                    record
                        .layout
                        .database_names()
                        .into_iter()
                        .map(|name| (name, record.identity.to_string())),
                );
            }
        }
        let (identity, was_pulled, layout) = match own {
            // A time in the future comes from a clock that was wrong.
            Some(record)
                if (self.time..SystemTime::now()).contains(&record.time) && record.time != self.time =>
            {
                let message = "another pull or push has finished since the live catalog was read; try again";
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            Some(mut record) => {
                record.check(view).map(|()| (record.identity, record.was_pulled, record.layout))?
            }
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
        let mut records = read_all(tx)?;
        records.retain(|record| record.identity != self.identity && record.identity != identity);
        for other in &mut records {
            other.check(tx)?;
            other.layout.forget(&overwritten);
        }
        let was_pulled = was_pulled || self.was_pulled;
        records.push(Record { identity, was_pulled, time, layout, fingerprints: BTreeMap::new() });
        records.retain(|record| !record.layout.anchors.is_empty());
        for record in &mut records {
            let commits = record.layout.commits().into_iter();
            let fingerprints =
                commits.map(|commit| Ok((commit, fingerprint_at(tx, commit)?.unwrap_or_default())));
            record.fingerprints = fingerprints.collect::<Result<_>>()?;
        }
        write_all(tx, &records)
    }
}
