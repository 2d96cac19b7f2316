//! Merging a live catalog's changes into a store.

use std::collections::{BTreeMap, BTreeSet};

use super::Fetched;
use super::fetch::statistics_operation;
use super::next_base::NextBase;
use super::record::Known;
use crate::base::error::{Error, ErrorKind, IfPresent, ObjectKind, Quoted, Result};
use crate::catalog::history::merge::Outcome::Take;
use crate::catalog::history::merge::{Base, Entry, Name, Rules};
use crate::catalog::history::{Conflict, Edit, Merge, Side};
use crate::catalog::kinds::{FUNCTION, PARTITION_INDEX};
use crate::catalog::{Outcome, StatisticsOf, Transaction, View};
use crate::exchange::{Changes, ImportReport};
use crate::model::name::{counted, folded};
use crate::model::{ColumnStatistics, Text};

/// By a partition's values or none, and the column's folded name.
type Statistics = BTreeMap<(Vec<Text>, Text), ColumnStatistics>;

fn statistics_in(view: &View, table: &Name) -> Result<Statistics> {
    let all = view.all_column_statistics(table.pair().0, table.pair().1)?;
    all.map(|entry| {
        entry.map(|(values, found)| ((values, folded(&found.column_name).as_ref().into()), found))
    })
    .collect()
}

fn count(changes: &mut Changes, outcome: Outcome) {
    *match outcome {
        Outcome::Created => &mut changes.created,
        Outcome::Updated => &mut changes.updated,
        Outcome::Unchanged => &mut changes.unchanged,
    } += 1;
}

fn count_written(report: &mut ImportReport, (kind, edit): (ObjectKind, Edit), name: &Name, count: u64) {
    let changes = match kind {
        ObjectKind::Database => &mut report.databases,
        ObjectKind::Table => &mut report.tables,
        ObjectKind::Partition => &mut report.partitions,
        ObjectKind::PartitionIndex => &mut report.partition_indexes,
        ObjectKind::Function => &mut report.functions,
        _ => &mut report.tags,
    };
    *match edit {
        Edit::Added => &mut changes.created,
        Edit::Removed => &mut changes.deleted,
        _ => &mut changes.updated,
    } += count;
    report.deleted_tables.extend(((kind, edit) == (ObjectKind::Table, Edit::Removed)).then(|| name.full()));
}

/// With no base, nothing tells work in the store from what the live catalog has dropped.
fn note_on_own_objects(merge: &Merge) -> Option<String> {
    let is_own = |entry: &&Entry| {
        matches!(entry.sides, [Some(_), None]) && matches!(entry.definition(), Some(Take(Side::Ours)))
    };
    let own = Vec::from_iter(merge.entries.iter().filter(is_own));
    Some(format!(
        "kept: {} that only the store has, such as {}; a push would create them, and `pull --force` deletes them",
        counted(own.len() as u64, "object"),
        Quoted(&own.first()?.name.full())
    ))
}

impl Fetched {
    pub(super) fn merge(&self, base: &Base, ours: &View, target: Side) -> Result<Merge> {
        let database = self.options.database.as_ref();
        let rules = Rules {
            target,
            prefer: self.options.prefer,
            force: self.options.force,
            may_rewind: false,
            keeps_base: false,
            // Glue cannot rename, so a push creates the new name and deletes the old.
            follow_renames: target == Side::Ours && !self.options.force,
            covers: |kind| kind == FUNCTION || kind == PARTITION_INDEX,
            database,
            visibility: self,
        };
        if let Some(name) = database.map(Name::database) {
            let (source, whose) =
                if target == Side::Ours { (&self.view, "live catalog") } else { (ours, "store") };
            let is_deleted_live = target == Side::Theirs && name.is_in(&self.view)?;
            if !name.is_in(source)? && !base.has(&name)? && !is_deleted_live {
                let message = format!("the {whose} has no database {}", Quoted(&name.database));
                return Err(Error::not_found(ObjectKind::Database, message));
            }
        }
        Merge::with_rules(base, ours, &self.view, rules)
    }

    /// One catalog of a store mirrors each database from one place.
    fn check_origin(&self, known: &Known, view: &View) -> Result<()> {
        for (name, origin) in
            known.foreign.iter().filter(|(name, _)| !self.options.force && self.options.covers(name))
        {
            if Name::database(name).is_in(view)? {
                let (name, live) = (Quoted(name), &known.identity);
                let message = format!(
                    "the database {name} was pulled from {origin}, and this is {live}; \
                     give it a catalog of its own with --region, --account or --store, or replace the mirror with --force"
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
        Ok(())
    }

    /// What stops a pull into this catalog.
    ///
    /// It asks the live catalog about each table that the listings lacked, and the answers are kept.
    /// Calling it before [`Fetched::mirror`] spares other writers the wait for them.
    pub fn pull_conflicts(&self, view: &View) -> Result<Vec<Conflict>> {
        let known = self.known_to(view)?;
        self.check_origin(&known, view)?;
        Ok(self.merge(&known.base, view, Side::Ours)?.conflicts)
    }

    /// Makes in the transaction's catalog the changes that the live one has had since the last pull or
    /// push, and keeps the work that has not been pushed. Objects keep their times and version ids.
    ///
    /// If there is a conflict, it fails with [`ErrorKind::Conflict`] and changes nothing. It must be the
    /// transaction's last write, as the commit becomes the new base.
    pub fn mirror(&self, tx: &mut Transaction) -> Result<ImportReport> {
        let known = self.known_to(tx)?;
        self.check_origin(&known, tx)?;
        let (merge, before) = (self.merge(&known.base, tx, Side::Ours)?, tx.last_commit());
        tx.atomically(|tx| {
            let mut report = ImportReport::default();
            merge
                .apply_counting(tx, &mut |what, name, count| count_written(&mut report, what, name, count))?;
            self.copy_the_rest(tx, &known.base, &merge, &mut report)?;
            let hidden = Vec::from_iter(merge.entries.iter().filter(|entry| entry.is_hidden()));
            report.notes.extend(hidden.first().map(|first| {
                let (count, first) = (counted(hidden.len() as u64, "object"), first.name.full());
                format!(
                    "left as they are: {count} that Glue does not list and does not say are gone, such as {}",
                    Quoted(&first)
                )
            }));

            if known.base.layout.anchors.is_empty() {
                report.notes.extend(note_on_own_objects(&merge));
            }

            let commit = if tx.txn().is_commit() { tx.commit() } else { before };
            let layout = NextBase::new(self, &known.base, (tx, commit))?.after_pull(&merge.entries)?;
            let overwritten = |name: &Name| self.options.force && self.options.covers(&name.database);
            known.store(tx, (known.identity.clone(), true, self.time), (layout, commit), overwritten)?;
            self.label_the_state_before(tx, before).map(|()| report)
        })
    }

    /// A pull of one database must not move the starting point of the others' diffs.
    fn label_the_state_before(&self, tx: &mut Transaction, before: u64) -> Result<()> {
        let (last, of_all) = (tx.catalog().before_pull_label(), tx.catalog().before_pull_label_of(None));
        let mut labels = BTreeMap::from_iter(
            tx.reader()?.labels()?.into_iter().map(|(name, commit)| (name, Some(commit))),
        );
        labels.retain(|name, _| *name == last || name.starts_with(&of_all));
        match &self.options.database {
            None => labels.values_mut().for_each(|commit| *commit = None),
            Some(database) => {
                // Until now, the last pull was one of all databases.
                if labels.len() == 1 {
                    labels.insert(of_all, labels.get(&last).copied().flatten());
                }
                labels.insert(tx.catalog().before_pull_label_of(Some(database)), Some(before));
            }
        }
        labels.insert(last, Some(before));
        labels.into_iter().try_for_each(|(name, commit)| tx.txn().set_label(&name, commit).map(drop))
    }

    /// Copies the versions and statistics that were asked for, and counts what did not change.
    fn copy_the_rest(
        &self,
        tx: &mut Transaction,
        base: &Base,
        merge: &Merge,
        report: &mut ImportReport,
    ) -> Result<()> {
        let renamed = BTreeMap::from_iter(merge.entries.iter().map(|entry| (&entry.base, &entry.name)));
        let (live, [mut functions, mut indexes, mut tags]) = (&self.view, [0; 3]);
        for database in live.databases() {
            let database = Name::database(&database?.name);
            let home = &renamed.get(&database).copied().unwrap_or(&database).database;
            functions += database.named_parts(live)?.len() as u64;
            tags += u64::from(!live.database_tags(&database.database)?.is_empty());
            for table in live.table_names(&database.database)? {
                let (table, usual) =
                    table.map(|name| (Name::table(&database.database, &name), Name::table(home, &name)))?;
                let own = renamed.get(&table).copied().unwrap_or(&usual);
                indexes += table.named_parts(live)?.len() as u64;
                if self.options.versions && own.is_in(tx)? {
                    self.copy_versions(tx, [&table, own], report)?;
                }
                if self.options.statistics && own.is_in(tx)? {
                    self.copy_statistics(tx, base, [&table, own], &mut report.column_statistics)?;
                }
            }
        }
        let counts = live.counts()?;
        for (changes, total) in [
            (&mut report.databases, counts.databases),
            (&mut report.tables, counts.tables),
            (&mut report.partitions, counts.partitions),
            (&mut report.functions, functions),
            (&mut report.partition_indexes, indexes),
            (&mut report.tags, tags),
        ] {
            changes.unchanged = total.saturating_sub(changes.created + changes.updated);
        }
        Ok(())
    }

    fn copy_versions(
        &self,
        tx: &mut Transaction,
        [live, own]: [&Name; 2],
        report: &mut ImportReport,
    ) -> Result<()> {
        let (database, table) = own.pair();
        let is_equal = tx.table_fingerprint(database, table)?
            == self.view.table_fingerprint(live.pair().0, live.pair().1)?;
        for (at, version) in self.view.table_versions(live.pair().0, live.pair().1)?.enumerate() {
            let version = version?.name(table);
            let id = version.version_id.unwrap_or_default();
            // The store makes no version for equal content, so its id may have fallen behind.
            if at == 0 && is_equal {
                tx.merge_table(database, version.clone(), true)?;
            }
            match tx.merge_version(database, version, id)? {
                Some(outcome) => count(&mut report.table_versions, outcome),
                None => report
                    .notes
                    .push(format!("not kept: the store has another version {id} of {}", Quoted(&own.full()))),
            }
        }
        Ok(())
    }

    /// Statistics are noise, so a change on both sides is no conflict: the live catalog's is taken.
    fn copy_statistics(
        &self,
        tx: &mut Transaction,
        base: &Base,
        [live, own]: [&Name; 2],
        changes: &mut Changes,
    ) -> Result<()> {
        let (theirs, ours) = (statistics_in(&self.view, live)?, statistics_in(tx, own)?);
        let agreed =
            base.source(live)?.map_or(Ok(Statistics::new()), |(view, name)| statistics_in(view, &name))?;
        let columns = self.view.table(live.pair().0, live.pair().1)?;
        let asked =
            BTreeSet::from_iter(columns.columns().iter().map(|column| Text::from(&*folded(&column.name))));
        for (key @ (values, column), old) in ours.iter().filter(|(key, _)| !theirs.contains_key(key)) {
            let is_unread = !self.has_called(statistics_operation(values), &live.database)
                || self.unread_statistics.contains(&(live.clone(), values.clone(), column.clone()));
            if (!is_unread || !asked.contains(column)) && (self.options.force || agreed.get(key) == Some(old))
            {
                tx.delete_column_statistics(
                    &StatisticsOf::either(own.pair().0, own.pair().1, values),
                    column,
                )?;
                changes.deleted += 1;
            }
        }
        for ((values, _), statistics) in &theirs {
            // Their partition may be one that was deleted here.
            let merged =
                tx.merge_statistics(&StatisticsOf::either(own.pair().0, own.pair().1, values), statistics);
            merged.if_present()?.into_iter().for_each(|outcome| count(changes, outcome));
        }
        Ok(())
    }
}
