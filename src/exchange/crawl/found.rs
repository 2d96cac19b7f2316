//! The tables and partitions in the folders that were chosen as tables.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::definition;
use super::grouping::{Levels, Root, are_same_levels, key_and_value};
use super::layout::{Format, Layout};
use super::source::joined;
use super::table_formats::hudi;
use super::walk::{Counts, Files, Folder, MAX_FILE_TABLES};
use crate::base::error::{Quoted, Result};
use crate::model::name::{counted, folded};
use crate::model::value::HIVE_NULL;
use crate::model::{Column, Table, TableFormat, Text};

#[derive(Clone)]
pub(super) struct FoundPartition {
    pub(super) values: Vec<Text>,
    /// Below the crawl's location.
    pub(super) path: String,
    pub(super) counts: Counts,
}

#[derive(Clone)]
pub(super) struct FoundTable {
    /// That of its folder or file, before it is made a table's name.
    pub(super) name: String,
    /// What tells the two tables of one Hudi folder apart.
    pub(super) ending: &'static str,
    pub(super) path: String,
    pub(super) definition: Table,
    pub(super) partitions: Vec<FoundPartition>,
    /// Of the files that were read, which those of Iceberg and Delta are not.
    pub(super) counts: Option<Counts>,
    /// Whether its keys have their names from the data, and are not `partition_0` and so on.
    pub(super) named_keys: Vec<bool>,
    /// Whether every file in it was read.
    pub(super) is_complete: bool,
}

pub(super) struct Finder<'f> {
    pub(super) url: &'f str,
    pub(super) notes: &'f mut Vec<String>,
}

/// A folder with files, and the keys and values of the folders that lead to it from the table's.
struct Leaf<'f> {
    folder: &'f Folder,
    levels: Levels,
    values: Vec<Text>,
}

fn leaves(root: &Folder) -> impl Iterator<Item = Leaf<'_>> {
    let plain = root.all_where(|inner| inner.format.is_none());
    plain.filter(|folder| !folder.summary.groups.is_empty()).map(|folder| {
        let names = folder.path[root.path.len()..].split('/').filter(|name| !name.is_empty());
        let (levels, values) = names.map(key_and_value).unzip();
        Leaf { folder, levels, values }
    })
}

/// The item that most files have. Of several, the first.
fn most_common<T>(items: impl Iterator<Item = (T, u64)>, is_same: impl Fn(&T, &T) -> bool) -> Option<T> {
    const MAX_KINDS: usize = 100;
    let mut kinds = Vec::<(T, u64)>::new();
    for (item, files) in items {
        match kinds.iter().position(|(kind, _)| is_same(kind, &item)) {
            Some(at) => kinds[at].1 += files,
            None if kinds.len() < MAX_KINDS => kinds.push((item, files)),
            None => {}
        }
    }
    kinds.into_iter().rev().max_by_key(|(_, files)| *files).map(|(kind, _)| kind)
}

/// The layouts of a table's files as one.
struct Merged<'f> {
    layout: Layout,
    /// Each distinct layout that it has taken in, with the first file that had it.
    sources: Vec<(&'f Folder, &'f Files)>,
    verdicts: HashMap<*const Layout, bool>,
    clashing: HashSet<String>,
}

impl Finder<'_> {
    fn quoted(&self, folder: &Folder, name: &str) -> String {
        format!("{:?}", joined(self.url, &joined(&folder.path, name)))
    }

    /// Whether the table can read these files.
    fn take_in<'f>(&mut self, merged: &mut Merged<'f>, folder: &'f Folder, files: &'f Files) -> bool {
        if let Some(verdict) = merged.verdicts.get(&Arc::as_ptr(&files.layout)) {
            return *verdict;
        }
        let fits = merged.layout.is_compatible(&files.layout);
        merged.verdicts.insert(Arc::as_ptr(&files.layout), fits);
        if !fits {
            return false;
        }
        for column in merged.layout.merge(&files.layout) {
            if !merged.clashing.insert(folded(&column).into_owned()) {
                continue;
            }
            let clashes = |other: &Files| {
                let types = other.layout.type_of(&column).zip(files.layout.type_of(&column));
                types.is_some_and(|(theirs, own)| {
                    !super::types::widen_text(&mut theirs.to_owned(), own, false)
                })
            };
            let others = merged.sources.iter().filter(|(_, other)| other.layout.type_of(&column).is_some());
            let Some((other_folder, other)) = others.min_by_key(|(_, other)| !clashes(other)) else {
                continue;
            };
            let [theirs, own, taken] = [&*other.layout, &files.layout, &merged.layout]
                .map(|layout| layout.type_of(&column).unwrap_or_default());
            self.notes.push(format!(
                "the column {} is {theirs:.200} in {} and {own:.200} in {}; the table has {taken:.200}, and engines may fail on it until one of the files is rewritten",
                Quoted(&column),
                self.quoted(other_folder, &other.name),
                self.quoted(folder, &files.name),
            ));
        }
        merged.sources.push((folder, files));
        true
    }

    fn note_misfit(
        &mut self,
        folder: &Folder,
        files: &Files,
        (usual_folder, usual): (&Folder, &Files),
        is_left_out: bool,
    ) {
        let [own, theirs] = [files, usual].map(|files| files.layout.format.name());
        let how = if own == theirs {
            "has other columns or another syntax than".to_owned()
        } else {
            format!("is {own}, unlike")
        };
        let others = if files.counts.files > 1 {
            format!(", with {} like it", counted(files.counts.files - 1, "file"))
        } else {
            String::new()
        };
        let outcome = if is_left_out {
            "its folder is left out of the table"
        } else {
            "engines will misread it as a part of the table"
        };
        self.notes.push(format!(
            "{}{others} {how} {}, so {outcome}; move it",
            self.quoted(folder, &files.name),
            self.quoted(usual_folder, &usual.name)
        ));
    }

    fn hive_table(
        &mut self,
        root: &Folder,
        levels: Option<Levels>,
        given_keys: &[&str],
    ) -> Result<Option<FoundTable>> {
        let files_of =
            |leaf: &Leaf<'_>| leaf.folder.summary.groups.iter().map(|files| files.counts.files).sum();
        let by_levels =
            leaves(root).map(|leaf| (files_of(&leaf), leaf.levels)).map(|(files, levels)| (levels, files));
        let Some(levels) = levels.or_else(|| most_common(by_levels, |a, b| are_same_levels(a, b))) else {
            return Ok(None);
        };
        let is_inside = |leaf: &Leaf<'_>| {
            leaf.levels.get(..levels.len()).is_some_and(|own| are_same_levels(own, &levels))
        };
        let groups = leaves(root).filter(is_inside).flat_map(|Leaf { folder, .. }| {
            folder.summary.groups.iter().map(move |files| ((folder, files), files.counts.files))
        });
        let is_alike = |(_, a): &(_, &Files), (_, b): &(_, &Files)| {
            Arc::ptr_eq(&a.layout, &b.layout) || a.layout.is_compatible(&b.layout)
        };
        let Some(usual) = most_common(groups, is_alike) else { return Ok(None) };
        let mut merged = Merged {
            layout: Layout::clone(&usual.1.layout),
            sources: Vec::new(),
            verdicts: HashMap::new(),
            clashing: HashSet::new(),
        };

        let (mut partitions, mut positions, mut total) =
            (Vec::<FoundPartition>::new(), HashMap::new(), Counts::default());
        let (mut deeper, mut is_any_left_out) = (None, false);
        for mut leaf in leaves(root) {
            let (folder, groups) = (leaf.folder, &leaf.folder.summary.groups);
            if !is_inside(&leaf) {
                let place = self.quoted(folder, &groups[0].name);
                self.notes.push(format!(
                    "{place} is not in a partition's folder like {}, so it is left out",
                    self.quoted(usual.0, "")
                ));
                is_any_left_out = true;
                continue;
            }
            deeper = deeper.or(leaf.levels[levels.len()..].iter().any(Option::is_some).then_some(folder));
            let (fitting, misfits): (Vec<_>, Vec<_>) =
                groups.iter().partition(|files| self.take_in(&mut merged, folder, files));
            let is_left_out = fitting.is_empty() && !levels.is_empty() && leaf.levels.len() == levels.len();
            is_any_left_out |= !misfits.is_empty();
            misfits.into_iter().for_each(|files| self.note_misfit(folder, files, usual, is_left_out));
            let mut counts = Counts::default();
            fitting.iter().for_each(|files| counts += files.counts);
            let below = leaf.levels.len() - levels.len();
            let path = folder.path.rsplitn(below + 1, '/').nth(below).unwrap_or_default();
            leaf.values.truncate(levels.len());
            leaf.values
                .iter_mut()
                .filter(|value| value.is_empty())
                .for_each(|value| *value = HIVE_NULL.into());
            if !levels.is_empty() && !fitting.is_empty() {
                match *positions.entry(leaf.values.clone()).or_insert(partitions.len()) {
                    at if at == partitions.len() => {
                        partitions.push(FoundPartition { values: leaf.values, path: path.to_owned(), counts })
                    }
                    at if partitions[at].path == path => partitions[at].counts += counts,
                    at => {
                        let mut other = FoundPartition { values: leaf.values, path: path.to_owned(), counts };
                        // Engines look for nulls in the folder that is named so, and not in `key=`.
                        if path.matches(HIVE_NULL).count() > partitions[at].path.matches(HIVE_NULL).count() {
                            std::mem::swap(&mut other, &mut partitions[at]);
                        }
                        let [left_out, kept] =
                            [&other, &partitions[at]].map(|own| joined(self.url, &own.path));
                        self.notes
                            .push(format!("{left_out:?} has the same values as {kept:?}, so it is left out"));
                    }
                }
            }
            if levels.is_empty() {
                total += counts;
            }
        }
        partitions.iter().for_each(|partition| total += partition.counts);

        // Hudi spreads one key over several levels, as in 2026/08/01, and gives Hive its value with dashes.
        let levels = if given_keys.len() == 1 && levels.len() > 1 && levels.iter().all(Option::is_none) {
            partitions
                .iter_mut()
                .for_each(|partition| partition.values = vec![partition.values.join("-").into()]);
            vec![None]
        } else {
            levels
        };
        let given_keys = if given_keys.len() == levels.len() { given_keys } else { &[] };
        let (mut taken, mut named_keys) = (HashSet::new(), Vec::new());
        let key = |(at, level): (usize, &Option<String>)| {
            let name = level
                .as_deref()
                .or(given_keys.get(at).copied())
                .filter(|name| taken.insert(folded(name).into_owned()));
            named_keys.push(name.is_some());
            Column::new(name.map_or_else(|| format!("partition_{at}"), str::to_owned), "string")
        };
        let keys = levels.iter().enumerate().map(key).collect();
        let url = joined(self.url, &root.path) + "/";
        self.notes
            .extend(definition::caveats(&merged.layout, false).map(|caveat| format!("{url:?}: {caveat}")));
        let mut definition = definition::of_layout(&merged.layout, &url, keys)?;
        // A key that has its type from a column of the files may have folders that do not fit it.
        for (at, key) in definition.partition_keys.iter_mut().flat_map(|keys| keys.iter_mut().enumerate()) {
            let of = crate::model::value::KeyType::of(key);
            if !partitions
                .iter()
                .all(|partition| partition.values[at] == HIVE_NULL || of.fits(&partition.values[at]))
            {
                key.data_type = Some("string".into());
            }
        }
        let is_complete = !is_any_left_out
            && root.all().all(|folder| {
                folder.summary.unreadable.is_empty() && !folder.has_excluded && !folder.has_unsampled
            });
        if let Some(folder) =
            root.all().find(|folder| folder.has_excluded && !folder.summary.groups.is_empty())
        {
            self.notes.push(format!(
                "engines will still read what is excluded in {}, as it is inside a table",
                self.quoted(folder, "")
            ));
        }
        self.notes.extend(deeper.map(|folder| {
            format!(
                "{} has more levels of keys than its table, which some engines cannot read",
                self.quoted(folder, "")
            )
        }));
        Ok(Some(FoundTable {
            partitions,
            counts: Some(total),
            named_keys,
            is_complete,
            ..self.table(root, "", definition)
        }))
    }

    fn table(&self, folder: &Folder, file: &str, definition: Table) -> FoundTable {
        let path = joined(&folder.path, file);
        let name = joined(self.url, &path).rsplit('/').next().unwrap_or_default().to_owned();
        let named_keys = vec![true; definition.keys().len()];
        FoundTable {
            name,
            ending: "",
            path,
            definition,
            partitions: Vec::new(),
            counts: None,
            named_keys,
            is_complete: true,
        }
    }

    pub(super) fn tables(&mut self, root: Root<'_>) -> Result<Vec<FoundTable>> {
        match root {
            Root::Crowded(folder) => {
                self.notes.push(format!(
                    "{} has more than {MAX_FILE_TABLES} files, and they and its folders do not make one table; crawl it with --table or --exclude",
                    self.quoted(folder, "")
                ));
                Ok(Vec::new())
            }
            Root::File(folder, files) => {
                let url = joined(self.url, &joined(&folder.path, &files.name));
                self.notes.extend(
                    definition::caveats(&files.layout, true).map(|caveat| format!("{url:?}: {caveat}")),
                );
                let table =
                    self.table(folder, &files.name, definition::of_layout(&files.layout, &url, Vec::new())?);
                let name = super::formats::without_endings(&table.name).to_owned();
                Ok(vec![FoundTable { name, counts: Some(files.counts), ..table }])
            }
            Root::Folder(folder, levels) => {
                let metadata = folder.folders.first().and_then(|inner| inner.summary.table.as_deref());
                match (folder.format, metadata) {
                    (None, _) => Ok(Vec::from_iter(self.hive_table(folder, levels, &[])?)),
                    (Some(TableFormat::Hudi), Some(settings)) => self.hudi_tables(folder, settings),
                    (_, table) => {
                        Ok(Vec::from_iter(table.map(|table| self.table(folder, "", table.clone()))))
                    }
                }
            }
        }
    }

    fn hudi_tables(&mut self, folder: &Folder, settings: &Table) -> Result<Vec<FoundTable>> {
        let found = self.hive_table(folder, None, &hudi::keys(settings))?;
        let Some(found) = found
            .filter(|found| found.definition.parameter("classification") == Some(Format::Parquet.name()))
        else {
            self.notes.push(format!(
                "the Hudi table {} has no Parquet file yet, so it is left out",
                self.quoted(folder, "")
            ));
            return Ok(Vec::new());
        };
        // Its files hold older versions of rows too, so their counts say nothing.
        let table = |(ending, definition)| FoundTable { ending, definition, counts: None, ..found.clone() };
        Ok(hudi::tables(settings, &found.definition).into_iter().map(table).collect())
    }
}
