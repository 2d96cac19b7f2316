//! Deciding which folders are tables, and which are their partitions.
//!
//! It works from the leaves up. A folder whose subfolders all have similar schemas and the same levels below them is one table,
//! or a part of a larger one. Subfolders whose names are values, such as `2026` or `dt=2026-08-01`, need only a majority,
//! so that one odd day does not break a table up. Otherwise each subfolder stands alone, unless the database has a table there.

use std::sync::Arc;

use foldhash::HashMap;

use super::layout::Layout;
use super::walk::{Files, Folder};
use crate::model::Column;
use crate::model::name::folded;
use crate::model::partition_name::unescaped;

const MAJORITY: f64 = 0.7;
/// Among more kinds than this, none is likely to be the majority.
const MAX_CLUSTERS: usize = 20;

/// The key of each level of folders. A bare folder has none.
pub(super) type Levels = Vec<Option<String>>;

/// A folder's key, if it has one, and its value.
pub(super) fn key_and_value(name: &str) -> (Option<String>, crate::model::Text) {
    match name.split_once('=').filter(|(key, _)| !key.is_empty()) {
        Some((key, value)) => (Some(unescaped(key).into()), unescaped(value)),
        None => (None, name.into()),
    }
}

pub(super) fn are_same_levels(a: &[Option<String>], b: &[Option<String>]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.as_deref().map(folded) == b.as_deref().map(folded))
}

fn is_value(name: &str) -> bool {
    name.contains('=') || !name.contains(char::is_alphabetic)
}

/// The words that are the same all through a series of names, such as `part` in `part-00007-5ac1.parquet`.
fn stem(name: &str) -> String {
    let name = name.split(['=', '.']).next().unwrap_or_default();
    let is_word =
        |word: &&str| !word.contains(char::is_numeric) && !word.chars().all(|c| c.is_ascii_hexdigit());
    name.split(|c: char| !c.is_alphanumeric()).filter(is_word).collect()
}

/// What a folder would be as one table.
#[derive(Clone)]
struct Shape {
    layout: Arc<Layout>,
    levels: Levels,
    /// How many folders with files it has.
    weight: u64,
}

struct Cluster<'n> {
    shape: Shape,
    first_name: &'n str,
    last_layout: Arc<Layout>,
    members: usize,
    is_series: bool,
}

/// The heaviest group of similar items.
fn largest_cluster<'n>(
    items: impl Iterator<Item = (&'n str, Shape)>,
    is_series: bool,
) -> Option<Cluster<'n>> {
    let mut clusters = Vec::<Cluster<'_>>::new();
    for (name, shape) in items {
        let own_stem = stem(name);
        let is_in_series = |cluster: &Cluster<'_>| is_series || stem(cluster.first_name) == own_stem;
        let position = clusters.iter().position(|cluster| {
            are_same_levels(&cluster.shape.levels, &shape.levels)
                && (Arc::ptr_eq(&cluster.last_layout, &shape.layout)
                    || cluster.shape.layout.is_similar(&shape.layout, is_in_series(cluster)))
        });
        if let Some(cluster) = position.map(|position| &mut clusters[position]) {
            if !Arc::ptr_eq(&cluster.last_layout, &shape.layout) {
                Arc::make_mut(&mut cluster.shape.layout).merge(&shape.layout);
            }
            cluster.is_series &= is_in_series(cluster);
            cluster.shape.weight += shape.weight;
            (cluster.members, cluster.last_layout) = (cluster.members + 1, shape.layout);
        } else if clusters.len() < MAX_CLUSTERS {
            let last_layout = Arc::clone(&shape.layout);
            clusters.push(Cluster { shape, first_name: name, last_layout, members: 1, is_series: true });
        }
    }
    clusters.into_iter().rev().max_by_key(|cluster| cluster.shape.weight)
}

/// The layout of a folder's own files, if they make one table.
fn layout_of(path: &str, groups: &[Files]) -> Option<Arc<Layout>> {
    let first = groups.first()?;
    if groups.iter().all(|files| Arc::ptr_eq(&files.layout, &first.layout)) {
        return Some(Arc::clone(&first.layout));
    }
    let is_partition = path.rsplit('/').next().is_some_and(|name| name.contains('='));
    let shape = |files: &Files| Shape {
        layout: Arc::clone(&files.layout),
        levels: Vec::new(),
        weight: files.counts.files,
    };
    let largest =
        largest_cluster(groups.iter().map(|files| (files.name.as_str(), shape(files))), is_partition)?;
    let total: u64 = groups.iter().map(|files| files.counts.files).sum();
    let is_majority = largest.is_series && largest.shape.weight as f64 > MAJORITY * total as f64;
    (largest.members == groups.len() || is_majority || is_partition).then_some(largest.shape.layout)
}

/// Whether a folder's files are of several tables.
pub(super) fn are_mixed(path: &str, groups: &[Files]) -> bool {
    groups.len() > 1 && layout_of(path, groups).is_none()
}

/// Where a table is.
pub(super) enum Root<'f> {
    /// With its levels, unless those of most of its files are to be taken.
    Folder(&'f Folder, Option<Levels>),
    File(&'f Folder, &'f Files),
    /// Too many files of different tables are in one folder.
    Crowded(&'f Folder),
}

enum Plan<'f> {
    One(Shape),
    /// With whether they must stay apart, and their weight.
    Several(Vec<Root<'f>>, bool, u64),
}

impl<'f> Plan<'f> {
    fn into_roots(self, folder: &'f Folder) -> Vec<Root<'f>> {
        match self {
            Self::One(shape) => vec![Root::Folder(folder, Some(shape.levels))],
            Self::Several(roots, ..) => roots,
        }
    }

    fn weight(&self) -> u64 {
        let (Self::One(Shape { weight, .. }) | Self::Several(_, _, weight)) = self;
        *weight
    }
}

pub(super) struct Grouping {
    /// The paths at which the database has tables. They stay tables when a similar folder turns up beside them, or an odd
    /// one in them. Each has the levels of folders that its keys stand for.
    pub(super) known: HashMap<String, Levels>,
    /// How many folders below the location every table is, if that is given.
    pub(super) table_depth: Option<usize>,
    /// Glue's `CombineCompatibleSchemas`.
    pub(super) combines: bool,
}

fn file_roots(folder: &Folder) -> Vec<Root<'_>> {
    let groups = &folder.summary.groups;
    if groups.len() > super::walk::MAX_FILE_TABLES || groups.iter().any(|files| files.counts.files > 1) {
        return vec![Root::Crowded(folder)];
    }
    groups.iter().map(|files| Root::File(folder, files)).collect()
}

/// Whether it has files that could make a Hive table.
pub(super) fn has_files(folder: &Folder) -> bool {
    folder.all_where(|inner| inner.format.is_none()).any(|inner| !inner.summary.groups.is_empty())
}

fn has_table_formats(folder: &Folder) -> bool {
    folder.all().any(|inner| inner.format.is_some())
}

fn has_files_at(folder: &Folder, levels: &[Option<String>]) -> bool {
    let Some((level, below)) = levels.split_first() else { return !folder.summary.groups.is_empty() };
    let fits =
        |inner: &&Folder| are_same_levels(&[key_and_value(inner.name()).0], std::slice::from_ref(level));
    folder.folders.iter().filter(fits).any(|inner| has_files_at(inner, below))
}

/// The levels of folders that a table's keys stand for.
pub(super) fn levels_of(keys: &[Column]) -> Levels {
    let level =
        |(at, key): (usize, &Column)| (*key.name != format!("partition_{at}")).then(|| key.name.to_string());
    keys.iter().enumerate().map(level).collect()
}

impl Grouping {
    pub(super) fn roots<'f>(&self, root: &'f Folder) -> Vec<Root<'f>> {
        self.plan(root, 0, false).map(|plan| plan.into_roots(root)).unwrap_or_default()
    }

    /// Makes one table of all that is in a folder, but for the tables of other formats.
    fn whole<'f>(folder: &'f Folder) -> Option<Plan<'f>> {
        let mut roots = Vec::from_iter(has_files(folder).then_some(Root::Folder(folder, None)));
        let plain = folder.all_where(|inner| inner.format.is_none());
        roots.extend(
            plain
                .flat_map(|plain| &plain.folders)
                .filter(|inner| inner.format.is_some())
                .map(|inner| Root::Folder(inner, None)),
        );
        (!roots.is_empty()).then_some(Plan::Several(roots, true, 1))
    }

    fn plan<'f>(&self, folder: &'f Folder, depth: usize, is_in_known: bool) -> Option<Plan<'f>> {
        if folder.format.is_some() {
            return Some(Plan::Several(vec![Root::Folder(folder, None)], true, 1));
        }
        if self.table_depth == Some(depth) {
            return Self::whole(folder);
        }
        let is_known = self.known.contains_key(&folder.path);
        let inner = folder
            .folders
            .iter()
            .filter_map(|inner| Some((inner, self.plan(inner, depth + 1, is_in_known || is_known)?)));
        let inner = Vec::from_iter(inner);
        if inner.is_empty() && folder.summary.groups.is_empty() {
            return None;
        }
        let are_apart = inner.iter().any(|(_, plan)| matches!(plan, Plan::Several(_, true, _)));
        let weight = inner.iter().map(|(_, plan)| plan.weight()).sum::<u64>().max(1);
        let is_above_tables = self.table_depth.is_some() && !inner.is_empty();
        let shape = (!are_apart && !is_above_tables).then(|| self.shape(folder, &inner, is_known)).flatten();
        let has_values = inner.iter().any(|(inner, _)| is_value(inner.name()));
        let known_levels = self.known.get(&folder.path).filter(|levels| {
            !is_in_known
                && !is_above_tables
                && (if levels.is_empty() { inner.is_empty() } else { has_values })
        });
        Some(match shape.map(|shape| Shape { weight, ..shape }) {
            None if known_levels.is_some() && !has_table_formats(folder) => {
                let levels = known_levels.filter(|levels| has_files_at(folder, levels)).cloned();
                Plan::Several(vec![Root::Folder(folder, levels)], true, weight)
            }
            Some(shape) if is_known && !is_in_known && !is_value(folder.name()) => {
                Plan::Several(Plan::One(shape).into_roots(folder), true, weight)
            }
            Some(shape) => Plan::One(shape),
            None => {
                let inner = inner.into_iter().flat_map(|(inner, plan)| plan.into_roots(inner));
                Plan::Several(file_roots(folder).into_iter().chain(inner).collect(), are_apart, weight)
            }
        })
    }

    /// What a folder is as one table, if it is one.
    fn shape(&self, folder: &Folder, inner: &[(&Folder, Plan<'_>)], is_known: bool) -> Option<Shape> {
        let groups = &folder.summary.groups;
        let combined = || {
            let first = &groups.first()?.layout;
            (self.combines && groups.iter().all(|files| first.is_compatible(&files.layout)))
                .then(|| Arc::clone(first))
        };
        let own = layout_of(&folder.path, groups).or_else(combined);
        let own = own.map(|layout| Shape { layout, levels: Vec::new(), weight: 1 });
        if inner.is_empty() {
            return own;
        }
        let shapes = inner.iter().filter_map(|(inner, plan)| {
            let Plan::One(shape) = plan else { return None };
            let levels =
                [key_and_value(inner.name()).0].into_iter().chain(shape.levels.iter().cloned()).collect();
            Some((inner.name(), Shape { levels, ..shape.clone() }))
        });
        let largest = largest_cluster(shapes.clone(), false)?;
        let is_all = largest.members == inner.len()
            || (self.combines
                && shapes
                    .filter(|(_, shape)| {
                        are_same_levels(&shape.levels, &largest.shape.levels)
                            && shape.layout.is_compatible(&largest.shape.layout)
                    })
                    .count()
                    == inner.len());
        let total: u64 = inner.iter().map(|(_, plan)| plan.weight()).sum();
        if is_value(largest.first_name) {
            let majority = if largest.first_name.contains('=') { 0.5 } else { MAJORITY };
            return (is_all || largest.shape.weight as f64 > majority * total as f64)
                .then_some(largest.shape);
        }
        match own {
            // Engines read a table's subfolders with it.
            Some(own) => (is_all && own.layout.is_similar(&largest.shape.layout, false)).then_some(own),
            None => (is_all && groups.is_empty() && (inner.len() > 1 || is_known || self.combines))
                .then_some(largest.shape),
        }
    }
}
