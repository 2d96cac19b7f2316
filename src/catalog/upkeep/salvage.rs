//! Copying what can be read of a damaged store into a new one, and saying what cannot.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::Counts;
use super::stats::kind_of;
use crate::base::codec::Decoder;
use crate::base::error::{ErrorKind, Quoted, Result};
use crate::catalog::history::{Merge, Side};
use crate::catalog::kinds::partition::row::{Creation, RowDecoder};
use crate::catalog::kinds::table::record::{TableHead, blobs_of_version};
use crate::catalog::kinds::{Kind, Parent, database};
use crate::catalog::storage::content::{NO_COLUMNS, NO_FORMAT};
use crate::catalog::storage::fingerprint::{Fingerprint, RunningSum};
use crate::catalog::storage::{collection, keys};
use crate::catalog::store::scratch_file;
use crate::catalog::{Action, Catalog, CommitInfo, Listing, Store, Transaction, View};
use crate::engine::MAIN;
use crate::engine::{DamagedStore, Engine, Maintenance, Reader};
use crate::model::value::read_values;
use crate::model::{Partition, Table, Text};

/// What [`Store::salvage`] saved, and what it could not.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct SalvageReport {
    /// What the new store holds, in all catalogs.
    pub counts: Counts,
    /// A sentence for each loss or doubt. If there is none, the catalogs are whole.
    pub losses: Vec<String>,
}

/// Damage and what follows from it is a loss to list. A failure of the new store ends the work.
fn tolerate<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::OutcomeUnknown) => Err(error),
        other => Ok(other.ok()),
    }
}

fn was_deleted(reader: &Reader<'_>, id: u64) -> Result<bool> {
    let is_of_main =
        |commit: &u64| !reader.commit_record(*commit, |record| Ok(record.branch != MAIN)).unwrap_or(false);
    let Some(last) = reader.commits_of(id)?.into_iter().find(is_of_main) else { return Ok(false) };
    let commit = tolerate(CommitInfo::read(reader, last, |event| Ok(event.ids.object == id)))?;
    Ok(commit.and_then(|mut commit| commit.events.pop()).is_some_and(|event| event.action == Action::Deleted))
}

/// The row of a database or table that only its place still tells of.
fn rebuilt_name(reader: &Reader<'_>, id: u64, key: &[u8]) -> Result<Vec<u8>> {
    if key.first() == Some(&keys::DATABASE) {
        return database::bare_row(id);
    }
    let versions = reader.prefix(&keys::owned(keys::VERSION, id))?;
    let version = versions.row().map(|(key, _)| keys::version_in(key)).transpose()?.unwrap_or_default();
    // A table's first set has the next id. The fingerprint cannot match, so the table will be listed.
    let (set, fingerprint, documents) = (id.wrapping_add(1), Fingerprint([0; 32]), RunningSum::default());
    Ok(TableHead { id, set, version, fingerprint, documents }.encode())
}

/// Makes the damaged store readable: names for what has lost them, and empty columns and formats for lost ones.
fn patch(damaged_store: &DamagedStore) -> Result<()> {
    let found = damaged_store.engine.reader()?;
    damaged_store.engine.write(|txn| {
        found.prefix(&[keys::NAME_BY_ID])?.try_for_each(|by_id, key| {
            let id = keys::owner(by_id)?;
            if !damaged_store.may_have_lost(key) || found.get(key)?.is_some() || was_deleted(&found, id)? {
                return Ok(());
            }
            txn.write(key, Some(&rebuilt_name(&found, id, key)?))
        })?;
        found.prefix(&[keys::VERSION])?.try_for_each(|_, row| {
            let blobs = tolerate(blobs_of_version(row))?.unwrap_or_default().into_iter();
            let mut stand_ins =
                blobs.zip([NO_COLUMNS, NO_COLUMNS, NO_FORMAT]).filter_map(|(id, empty)| Some((id?, empty)));
            stand_ins.try_for_each(|(id, empty)| txn.replace_lost_blob(&id, empty))
        })
    })
}

struct Salvage<'a> {
    from: &'a View,
    tx: &'a mut Transaction,
    losses: &'a mut Vec<String>,
}

impl Salvage<'_> {
    fn lose(&mut self, name: &str, what: impl std::fmt::Display) {
        let catalog = self.from.catalog();
        let is_default =
            (catalog.account(), catalog.region()) == (Store::DEFAULT_ACCOUNT, Store::DEFAULT_REGION);
        let place = if is_default {
            String::new()
        } else {
            format!(" in {} {}", catalog.account(), catalog.region())
        };
        self.losses.push(format!("{}{place}: {what}", Quoted(name)));
    }

    fn database(&mut self, name: &str) -> Result<()> {
        let (from, listed) = (self.from, self.losses.len());
        self.tx.merge_database(from.database(name)?)?;
        for kind in Kind::small_in(Parent::Database) {
            tolerate(self.tx.copy_objects(from, kind, &[name.into()]))?;
        }
        for table in from.table_names(name)? {
            let table = table?;
            if tolerate(self.table(name, &table))?.is_none() {
                self.lose(&format!("{name}.{table}"), "the table could not be copied in full");
            }
        }
        let (expected, named) = (from.table_count(name)?, from.table_names(name)?.count() as u64);
        if named < expected {
            self.lose(
                name,
                format_args!("{} of its {expected} tables are lost, names and all", expected - named),
            );
        } else if listed == self.losses.len()
            && from.database_fingerprint(name)? != self.tx.database_fingerprint(name)?
        {
            self.lose(
                name,
                "the database does not match its fingerprint; check its definition and its tables",
            );
        }
        Ok(())
    }

    fn table(&mut self, database: &str, name: &str) -> Result<()> {
        let (from, full_name) = (self.from, format!("{database}.{name}"));
        let table = from.open_table(&from.reader()?, database, name)?;
        let mut versions = from.table_versions(database, name)?;
        // Its partitions may still be there.
        let current = versions.next().transpose()?.unwrap_or_else(|| Table::new(name));
        self.tx.merge_table(database, current, true)?;
        for version in versions {
            let version = version?;
            let id = version.version_id.unwrap_or_default();
            self.tx.merge_version(database, version, id)?;
        }
        if self.tx.table_fingerprint(database, name)? != table.head.fingerprint {
            self.lose(&full_name, "its definition may be incomplete or out of date");
        }

        let prefix = keys::owned(keys::PARTITION, table.head.set);
        let prefix_len = prefix.len();
        let partitions = Listing::new(from, prefix, None, move |from, reader, key, row| {
            let values: Vec<Text> = read_values(&key[prefix_len..], 0)?;
            let whole = tolerate(RowDecoder::default().decode(from, Some(reader), values.clone(), row))?;
            let creation_time = Creation::take(&mut Decoder(row))?.time;
            Ok(whole.unwrap_or_else(|| Partition { creation_time, ..Partition::new(values) }))
        });
        self.tx.merge_partitions((database, name), partitions, true, drop)?;
        let expected = table.partition_sum(&from.reader()?)?.count;
        match expected.saturating_sub(self.tx.partitions(database, name).count()?) {
            0 if self.tx.partitions_fingerprint(database, name)?
                == from.partitions_fingerprint(database, name)? => {}
            0 => self.lose(&full_name, "its partitions may be incomplete or out of date"),
            lost => self.lose(&full_name, format_args!("{lost} of its {expected} partitions are lost")),
        }

        for kind in Kind::small_in(Parent::Table) {
            tolerate(self.tx.copy_objects(from, kind, &[database.into(), name.into()]))?;
        }
        if self.tx.documents_fingerprint(database, name)? != from.documents_fingerprint(database, name)? {
            self.lose(&full_name, "some of its statistics, partition indexes or settings are lost");
        }
        Ok(())
    }
}

/// What the pages themselves say. A fingerprint cannot vouch for old versions, functions or whole databases.
fn losses_of_pages(damaged_store: &DamagedStore) -> Vec<String> {
    let spaces =
        damaged_store.gaps.iter().flat_map(|(after, before)| after.first().copied().unwrap_or(0)..=before[0]);
    let has_branches = damaged_store
        .engine
        .reader()
        .and_then(|reader| reader.branch_names(1))
        .is_ok_and(|names| !names.is_empty());
    let kinds: BTreeSet<_> = spaces
        .filter(|space| {
            (has_branches && *space == crate::engine::space::BRANCH_ROWS)
                || keys::OWNED.contains(space)
                || [keys::DATABASE, keys::COLLECTION, keys::PLAIN_COLLECTION].contains(space)
        })
        .map(kind_of)
        .collect();
    let losses = [
        (!kinds.is_empty(), format!("damaged pages may have held: {}", Vec::from_iter(kinds).join(", "))),
        (
            damaged_store.has_searched,
            "some pages were found by searching the file, and may be out of date".to_owned(),
        ),
        (
            damaged_store.lost_journal,
            "the journal is damaged, so the last commits may be missing unless the store was closed"
                .to_owned(),
        ),
    ];
    losses.into_iter().filter(|(is_so, _)| *is_so).map(|(_, loss)| loss).collect()
}

/// Starts the branch anew from the salvaged `main`, and makes there the changes that it had not merged. Returns those that conflict with `main`'s.
fn copy_branch(from: &Catalog, target: &Store) -> Result<Vec<String>> {
    target.create_branch(from.branch(), target.catalog().view()?.commit())?;
    let (to, mut lost) = (target.catalog().on_branch(from.branch())?, Vec::new());
    let addresses = [from.siblings()?, from.on_main().siblings()?].concat();
    for [account, region] in
        BTreeSet::from_iter(addresses.iter().map(|catalog| [catalog.account(), catalog.region()]))
    {
        let theirs = from.at_address(account, region).view()?;
        let base = theirs.merge_base(&theirs.catalog().on_main().view()?)?;
        to.at_address(account, region).write(|tx| {
            tx.set_message("salvage");
            // If the branch won these, a later merge would overwrite main's changes unasked, and a table that main has dropped would be open.
            lost.extend(Merge::new(&base, tx, &theirs, None)?.conflicts().iter().map(ToString::to_string));
            Merge::new(&base, tx, &theirs, Some(Side::Ours))?.apply(tx)?;
            // What only the branch has keeps its grants.
            let known = BTreeSet::from_iter(
                tx.grant_records::<Value, Value>("").map(|entry| Ok(entry?.0)).collect::<Result<Vec<_>>>()?,
            );
            theirs.grant_records("").try_for_each(|entry| {
                let (name, record) = entry?;
                if known.contains(&name) || tx.id_for_record(&name)?.is_none() {
                    Ok(())
                } else {
                    tx.put_grant_record(&name, &record)
                }
            })
        })?;
    }
    Ok(lost)
}

impl Store {
    /// Copies the latest state of a damaged store, as far as it can be read, into a new store.
    ///
    /// Each branch starts anew from the salvaged `main`, with the changes that it had not merged. History, labels, audit runs and the bases of pulls and pushes are not copied. The damaged file is only read, and no
    /// program should be writing to it.
    pub fn salvage(damaged: impl AsRef<Path>, new: impl AsRef<Path>) -> Result<SalvageReport> {
        let (damaged, new) = (damaged.as_ref(), new.as_ref());
        if Self::is_url(damaged) {
            return Err(crate::base::error::Error::invalid(
                "salvage reads a file; for a store in PostgreSQL, restore a backup",
            ));
        }
        crate::catalog::store::write_new_store(new, |file| {
            let (settings, clock) = Self::options().into_parts();
            let damaged_store = Engine::salvage(damaged, scratch_file(Some(new))?, settings, clock);
            let damaged_store = damaged_store.map_err(|error| error.within(damaged.display()))?;
            let mut losses = losses_of_pages(&damaged_store);
            patch(&damaged_store)?;
            let (source, target) =
                (Self::on(damaged_store.engine, None, None)?, Self::options().scratch(file)?);
            Maintenance::new(target.engine()).mark_restored()?;
            for catalog in source.catalogs()? {
                let from = catalog.view()?;
                Catalog::new(target.clone(), catalog.account(), catalog.region()).write(|tx| {
                    tx.set_message("salvage");
                    let mut salvage = Salvage { from: &from, tx, losses: &mut losses };
                    from.databases().try_for_each(|database| salvage.database(&database?.name))
                })?;
            }
            let found = source.engine().reader()?;
            target.catalog().write(|tx| {
                tx.set_message("salvage");
                tx.copy_collections(&found)
            })?;
            if tolerate(collection::verify(&found))?.is_none() {
                losses.push("a governed model, a stack or a resource such as a connection may be incomplete or out of date".to_owned());
            }
            for branch in tolerate(source.on_each_branch())?.unwrap_or_default().iter().skip(1) {
                match tolerate(copy_branch(branch, &target))? {
                    Some(lost) => losses.extend(lost.iter().map(|conflict| {
                        format!(
                            "the branch {} has lost its side of a conflict with main, in {conflict}",
                            Quoted(branch.branch())
                        )
                    })),
                    None => losses.push(format!(
                        "the branch {}: its changes could not be copied",
                        Quoted(branch.branch())
                    )),
                }
            }
            match tolerate(source.retention())? {
                Some(rule) => target.store_retention(rule)?,
                None => losses.push("the retention rule".to_owned()),
            }
            target.sync()?;
            let counts = target.verify()?;
            target.close().map(|()| SalvageReport { counts, losses })
        })
    }
}
