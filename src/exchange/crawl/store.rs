//! Storing what a crawl found, in one transaction.

use foldhash::{HashMap, HashSet};

use super::found::{FoundPartition, FoundTable};
use super::removals::Removal;
use super::revise::{self, CRAWLER, Changes, DEPRECATED, family};
use super::source::joined;
use super::{Crawl, CrawlReport, CrawledTable, OnMissing, Scan, TableOutcome, definition};
use crate::base::error::{Error, ErrorKind, IfPresent, ObjectKind, Quoted, Result};
use crate::base::location::{Address, canonical};
use crate::catalog::Transaction;
use crate::model::name::{counted, folded};
use crate::model::{Database, Partition, StorageDescriptor, Table, TableFormat, Text};
use crate::services::access::Permission;
use crate::services::access::guard::{Guard, locations_in};

const MAX_NAME_CHARS: usize = 200;
const PARTITIONS_PER_WRITE: usize = 8192;

/// As in Glue, a name has only what Athena takes without quotes.
fn table_name(prefix: &str, found: &FoundTable) -> String {
    let plain = folded(&found.name)
        .chars()
        .map(|c| if c.is_alphanumeric() { c } else { '_' })
        .take(MAX_NAME_CHARS)
        .collect::<String>();
    format!("{}{plain}{}", folded(prefix), found.ending)
}

fn same_place(location: Option<&str>) -> Option<String> {
    location.map(|location| canonical(location).unwrap_or_else(|| location.trim_end_matches('/').to_owned()))
}

/// What a crawl acts as under access control.
#[derive(Clone, Copy)]
pub(crate) struct Role<'r> {
    pub(crate) guard: &'r Guard,
    /// Checks the Iceberg metadata file that a table of a database is to point at.
    pub(crate) permit_pointer: &'r dyn Fn(&str, &Table) -> Result<()>,
}

pub(super) struct Writer<'w> {
    pub(super) crawl: &'w Crawl,
    pub(super) scan: &'w Scan,
    pub(super) role: Option<Role<'w>>,
    pub(super) report: &'w mut CrawlReport,
}

/// The tables of the database by where they are.
type Residents = HashMap<String, Vec<Table>>;

impl Writer<'_> {
    fn database(&self) -> &str {
        &self.scan.target.database
    }

    fn permit(&self, tx: &Transaction, table: &str, action: &str, permission: Permission) -> Result<()> {
        self.role
            .map_or(Ok(()), |role| role.guard.table(tx, self.database(), table)?.check(action, permission))
    }

    fn permit_locations(&self, descriptor: Option<&StorageDescriptor>) -> Result<()> {
        let Some(Role { guard, .. }) = self.role else { return Ok(()) };
        descriptor.into_iter().flat_map(locations_in).try_for_each(|location| guard.permit_location(location))
    }

    fn permit_contents(&self, table: &Table) -> Result<()> {
        self.permit_locations(table.storage_descriptor.as_ref())?;
        self.role.map_or(Ok(()), |role| (role.permit_pointer)(self.database(), table))
    }

    /// The name that a table is to have, and the table that has it.
    fn place(
        &self,
        tx: &Transaction,
        found: &FoundTable,
        residents: &Residents,
    ) -> Result<(Text, Option<Table>)> {
        let (target, location) = (&self.scan.target, same_place(found.definition.location()));
        let is_here = |table: &Table| same_place(table.location()) == location;
        if let Some(name) = target.table.as_ref().filter(|_| found.path == self.scan.root_path) {
            let name = Text::from(format!("{name}{}", if target.owns_table { "" } else { found.ending }));
            return match tx.table(self.database(), &name).if_present()? {
                Some(old) if !is_here(&old) && old.parameter(CRAWLER) != Some(&self.crawl.name) => {
                    let message = format!(
                        "the table {} exists, and is not at this location; choose another name, or drop it",
                        Quoted(&name)
                    );
                    Err(Error::exists(ObjectKind::Table, message))
                }
                old => Ok((name, old)),
            };
        }
        let name = table_name(&self.crawl.table_prefix, found);
        let here =
            location.as_ref().and_then(|location| residents.get(location)).map_or(&[][..], Vec::as_slice);
        // One that it made may have been renamed, and an Iceberg table must not get a second pointer.
        let is_the_same = |old: &&Table| {
            let input_format = |table: &Table| table.format_classes()[0].clone();
            let is_own = old.parameter(CRAWLER) == Some(&self.crawl.name);
            (is_own && (found.ending.is_empty() || input_format(old) == input_format(&found.definition)))
                || old.is_iceberg()
        };
        if let Some(old) = here.iter().find(|old| old.name == name).or_else(|| here.iter().find(is_the_same))
        {
            return Ok((old.name.clone(), tx.table(self.database(), &old.name).if_present()?));
        }
        let suffix = blake3::hash(joined(&self.scan.url, &found.path).as_bytes()).to_hex();
        for name in [name.clone(), format!("{name}_{}", &suffix[..8])] {
            match tx.table(self.database(), &name).if_present()? {
                Some(old) if !is_here(&old) => {}
                old => return Ok((name.into(), old)),
            }
        }
        Err(Error::exists(
            ObjectKind::Table,
            format!("the name {} is taken; crawl it with --table", Quoted(&name)),
        ))
    }

    /// The new definition of a table that exists, and whether it is the crawler's. There is none if it is to be left alone.
    fn revised(
        &self,
        tx: &mut Transaction,
        old: &Table,
        found: &FoundTable,
    ) -> Result<Option<(Table, bool)>> {
        let (new, mut changes) = (&found.definition, self.crawl.changes());
        // Another crawl may have seen files that came after this one's listing.
        if changes == Changes::All && self.scan.versions.get(&old.name) != Some(&old.version_id) {
            changes = Changes::AddAndWiden;
        }
        let is_own = old.parameter(CRAWLER).is_some() || self.scan.target.owns_table;
        let has_log = |table: &Table| !matches!(table.format(), TableFormat::Hive | TableFormat::Parquet);
        if family(old) != family(new) && (!is_own || has_log(old) || has_log(new)) && !family(old).is_empty()
        {
            return Err(Error::invalid(format!(
                "the table is {}, and the files are {}; drop it to crawl them",
                family(old),
                family(new)
            )));
        }
        if revise::has_own_commits(old) || (has_log(old) && !is_own && old.format() != TableFormat::Hudi) {
            return Ok(None);
        }
        if new.rewinds_pointer_of(old) {
            return Err(Error::invalid(
                "its newest metadata file is no newer than the one that the table has; drop the table to crawl it",
            ));
        }
        let mut old = old.clone();
        let mut keys = old.keys().iter().zip(new.keys()).zip(&found.named_keys);
        let has_same_keys = old.keys().len() == new.keys().len()
            && keys.all(|((old, new), is_named)| !is_named || old.is_called(&new.name));
        if !has_same_keys {
            let count = tx.partitions(self.database(), &old.name).count()?;
            if !is_own
                || changes == Changes::None
                || (count > 0 && self.crawl.on_missing != OnMissing::Delete)
            {
                let names = |table: &Table| {
                    format!("{:?}", Vec::from_iter(table.keys().iter().map(|key| key.name.as_str())))
                };
                let fix = if is_own {
                    "crawl with --prune to replace its partitions"
                } else {
                    "drop the table to crawl them"
                };
                return Err(Error::invalid(format!(
                    "the table has the keys {}, and the folders {}; {fix}",
                    names(&old),
                    names(new)
                )));
            }
            self.permit(tx, &old.name, "glue:BatchDeletePartition", Permission::Delete)?;
            tx.retain_partitions((self.database(), &old.name), |_| Ok(false))?;
            let data = old
                .columns()
                .iter()
                .filter(|column| !new.keys().iter().any(|key| key.is_called(&column.name)));
            old.storage_descriptor.get_or_insert_default().columns =
                Some(Vec::from_iter(data.cloned()).into());
            old.partition_keys.clone_from(&new.partition_keys);
            definition::describe_to_spark(&mut old);
        }
        let table = if is_own {
            revise::own_table(&old, found, &self.crawl.name, changes)
        } else {
            revise::other_table(&old, found, changes)
        };
        Ok(Some((table, is_own)))
    }

    /// Adds the partitions that are new. Those of the crawler's own tables also get their counts, and follow the table's changes.
    fn store_partitions(
        &mut self,
        tx: &mut Transaction,
        (old, table): (Option<&Table>, &Table),
        found: &FoundTable,
        is_own: bool,
    ) -> Result<()> {
        let mut template = table.storage_descriptor.clone().unwrap_or_default();
        template.fill_defaults();
        let before = old.and_then(|old| old.storage_descriptor.as_ref());
        let follows = before
            .is_some_and(|before| (&before.columns, &before.format) != (&template.columns, &template.format));
        let has_moved = old.is_some_and(|old| same_place(old.location()) != same_place(table.location()));
        let (is_updated, database) =
            (is_own && self.crawl.changes() != Changes::None, &self.scan.target.database);
        let revised = |own: &FoundPartition, old: Option<&Partition>| {
            let location = joined(&self.scan.url, &own.path) + "/";
            let mut partition = match old {
                // Someone has pointed it elsewhere.
                Some(old)
                    if !has_moved
                        && old.location() != Some(&location)
                        && same_place(old.location()) != same_place(Some(&location)) =>
                {
                    return None;
                }
                Some(_) if !is_updated => return None,
                Some(old) => old.clone(),
                None => Partition::new(&own.values),
            };
            if old.is_none() || follows || has_moved {
                let parameters = partition.storage_descriptor.take().and_then(|own| own.parameters);
                partition.storage_descriptor =
                    Some(StorageDescriptor { parameters, ..template.clone() }.location(location));
            }
            found.counts.inspect(|_| definition::set_counts(&mut partition.parameters, own.counts));
            partition.parameters.as_mut().map(|parameters| parameters.remove(DEPRECATED));
            Some(partition).filter(|partition| Some(partition) != old)
        };
        for slice in found.partitions.chunks(PARTITIONS_PER_WRITE) {
            let stored = match old {
                Some(_) => {
                    tx.batch_get_partitions(database, &table.name, slice.iter().map(|own| &own.values))?
                }
                None => vec![None; slice.len()],
            };
            let (mut changed, mut counts) = (Vec::new(), [0; 2]);
            for (own, old) in slice.iter().zip(&stored) {
                let Some(partition) = revised(own, old.as_ref()) else { continue };
                self.permit_locations(partition.storage_descriptor.as_ref())?;
                counts[usize::from(old.is_some())] += 1;
                changed.push(Ok(partition));
            }
            for (_, action) in counts
                .iter()
                .zip(["glue:BatchCreatePartition", "glue:BatchUpdatePartition"])
                .filter(|(count, _)| **count > 0)
            {
                // Whoever creates a table may fill it.
                self.permit(
                    tx,
                    &table.name,
                    action,
                    if old.is_some() { Permission::Insert } else { Permission::CreateTable },
                )?;
            }
            if !changed.is_empty() {
                tx.merge_partitions((database, &table.name), changed.into_iter(), false, drop)?;
            }
            self.report.partitions_added += counts[0];
            self.report.partitions_updated += counts[1];
        }
        Ok(())
    }

    /// Deals with the partitions that the crawl did not find: those at a location that the table has left, and any others.
    fn settle_other_partitions(
        &mut self,
        tx: &mut Transaction,
        (old, table): (&Table, &Table),
        found: &FoundTable,
    ) -> Result<()> {
        let (database, prunes) = (&self.scan.target.database, self.crawl.on_missing == OnMissing::Delete);
        let others =
            tx.partitions(database, &table.name).count()?.saturating_sub(found.partitions.len() as u64);
        let former = old.location().filter(|former| same_place(Some(former)) != same_place(table.location()));
        let (name, count) = (Quoted(&table.name), counted(others, "partition"));
        match former {
            _ if others == 0 => {}
            Some(former) if prunes => {
                let former = Address::parse(former);
                let is_left = |partition: &Partition| {
                    former
                        .as_ref()
                        .zip(partition.location())
                        .is_some_and(|(former, own)| former.path_of(own).is_some())
                };
                let left = tx
                    .partitions(database, &table.name)
                    .into_iter()
                    .filter(|partition| partition.as_ref().map_or(true, is_left));
                let left = left.map(|partition| Ok(partition?.values)).collect::<Result<Vec<_>>>()?;
                self.permit(tx, &table.name, "glue:BatchDeletePartition", Permission::Delete)?;
                tx.batch_delete_partitions(database, &table.name, &left)?;
                self.report.partitions_removed += left.len() as u64;
            }
            Some(former) => {
                return Err(Error::invalid(format!(
                    "the table {name} has {count} in {former:?} that this location lacks; crawl with --prune to delete them"
                )));
            }
            None if self.crawl.on_missing == OnMissing::Keep && !self.crawl.has_new_folders_only => {
                self.report.notes.push(format!("{name} has {count} that the crawl did not find; --prune deletes those whose files are gone"));
            }
            None => {}
        }
        Ok(())
    }

    fn store_table(
        &mut self,
        tx: &mut Transaction,
        found: &FoundTable,
        residents: &Residents,
    ) -> Result<CrawledTable> {
        let (name, old) = self.place(tx, found, residents)?;
        let revised = match &old {
            Some(old) => self
                .permit(tx, &name, "glue:GetTable", Permission::Describe)
                .and_then(|()| self.revised(tx, old, found))?,
            None => Some((revise::new_table(found, &name, &self.crawl.name), true)),
        };
        let mut outcome = TableOutcome::Unchanged;
        if let Some((table, is_own)) = revised {
            if old.is_none() {
                self.permit(tx, &name, "glue:CreateTable", Permission::CreateTable)?;
                self.permit_contents(&table)?;
                tx.create_table(self.database(), table.clone())?;
                outcome = TableOutcome::Created;
            } else if !tx.has_definition(self.database(), table.clone())? {
                self.permit(tx, &name, "glue:UpdateTable", Permission::Alter)?;
                self.permit_contents(&table)?;
                tx.update_table(self.database(), table.clone())?;
                outcome = TableOutcome::Updated;
            }
            self.store_partitions(tx, (old.as_ref(), &table), found, is_own)?;
            old.iter().try_for_each(|old| self.settle_other_partitions(tx, (old, &table), found))?;
        }
        let table = tx.table(self.database(), &name)?;
        Ok(CrawledTable {
            database_name: self.database().into(),
            outcome,
            format: family(&table),
            location: table.location().unwrap_or_default().to_owned(),
            columns: table.columns().iter().filter(|column| column.is_current()).count() as u64,
            partitions: found.partitions.len() as u64,
            files: found.counts.map(|counts| counts.files),
            records: found.counts.map(|counts| counts.records),
            name,
        })
    }

    fn remove(
        &mut self,
        tx: &mut Transaction,
        Removal { table: name, values, location }: &Removal,
    ) -> Result<()> {
        let (database, deletes) = (&self.scan.target.database, self.crawl.on_missing == OnMissing::Delete);
        let now = (tx.now().as_micros() / 1000).to_string();
        // It may have been dropped or moved since the listing.
        let Some(values) = values else {
            let Some(mut table) =
                tx.table(database, name).if_present()?.filter(|table| table.location() == Some(location))
            else {
                return Ok(());
            };
            if deletes {
                self.permit(tx, name, "glue:DeleteTable", Permission::Drop)
                    .and_then(|()| tx.delete_table(database, name))?;
            } else if table.parameters.get_or_insert_default().insert(DEPRECATED, now).is_none() {
                self.permit(tx, name, "glue:UpdateTable", Permission::Alter)
                    .and_then(|()| tx.update_table(database, table))?;
            } else {
                return Ok(());
            }
            self.report.removed_tables.push(format!("{database}.{name}"));
            return Ok(());
        };
        let stored = tx.partition(database, name, values).if_present()?;
        let Some(mut partition) = stored.filter(|partition| partition.location() == Some(location)) else {
            return Ok(());
        };
        if deletes {
            self.permit(tx, name, "glue:BatchDeletePartition", Permission::Delete)
                .and_then(|()| tx.delete_partition(database, name, values))?;
        } else if partition.parameters.get_or_insert_default().insert(DEPRECATED, now).is_none() {
            self.permit(tx, name, "glue:BatchUpdatePartition", Permission::Insert)
                .and_then(|()| tx.update_partition(database, name, values, partition))?;
        } else {
            return Ok(());
        }
        self.report.partitions_removed += 1;
        Ok(())
    }

    pub(super) fn store(&mut self, tx: &mut Transaction) -> Result<()> {
        let (scan, database) = (self.scan, &self.scan.target.database);
        if !scan.tables.is_empty() && tx.table_count(database).if_present()?.is_none() {
            self.role
                .map(|role| {
                    role.guard
                        .database(tx, database)?
                        .check("glue:CreateDatabase", Permission::CreateDatabase)
                })
                .transpose()?;
            tx.create_database(Database::new(database))?;
        }
        scan.removals.iter().try_for_each(|removal| self.remove(tx, removal))?;
        let (mut residents, wanted) = (
            Residents::default(),
            scan.tables.iter().filter_map(|found| same_place(found.definition.location())),
        );
        let wanted = HashSet::from_iter(wanted);
        for table in tx.tables(database).if_present()?.into_iter().flatten() {
            let table = table?;
            if let Some(location) = same_place(table.location()).filter(|location| wanted.contains(location))
            {
                residents.entry(location).or_default().push(table);
            }
        }
        for found in &scan.tables {
            // Both tables of a Hudi folder are found, and a crawler's catalog target is only one of them.
            if scan.target.owns_table
                && !scan.target.table.as_ref().is_some_and(|name| name.ends_with(found.ending))
            {
                continue;
            }
            let counts = (self.report.partitions_added, self.report.partitions_updated);
            match tx.atomically(|tx| self.store_table(tx, found, &residents)) {
                Ok(table) => self.report.tables.push(table),
                Err(error)
                    if scan.target.table.is_none()
                        && matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::AlreadyExists) =>
                {
                    (self.report.partitions_added, self.report.partitions_updated) = counts;
                    self.report
                        .notes
                        .push(format!("{:?} is left out: {error}", joined(&scan.url, &found.path)));
                }
                Err(error) => return Err(error),
            }
        }
        scan.cache.store(tx)
    }
}
