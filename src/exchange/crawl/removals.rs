//! The tables and partitions whose data is gone.
//!
//! That a crawl did not find something proves little, as it may be excluded or unreadable. So each is listed once more by itself.

use foldhash::HashSet;
use rayon::prelude::*;

use super::Target;
use super::found::FoundTable;
use super::revise::CRAWLER;
use super::source::Source;
use crate::base::error::{IfPresent, Result};
use crate::base::location::Address;
use crate::catalog::View;
use crate::model::Text;

/// A table or, with values, one of its partitions.
pub(super) struct Removal {
    pub(super) table: Text,
    pub(super) values: Option<Vec<Text>>,
    pub(super) location: Text,
}

pub(super) fn find(
    view: &View,
    (target, crawler): (&Target, &str),
    (place, source): (&Address, &Source),
    found: &[FoundTable],
) -> Result<Vec<Removal>> {
    let paths = HashSet::from_iter(found.iter().map(|table| table.path.as_str()));
    let partitions = HashSet::from_iter(
        found.iter().flat_map(|table| &table.partitions).map(|partition| partition.path.as_str()),
    );
    let mut doubtful = Vec::new();
    for table in view.tables(&target.database).if_present()?.into_iter().flatten() {
        let table = table?;
        let Some((location, path)) =
            table.location().and_then(|location| Some((location, place.path_of(location)?)))
        else {
            continue;
        };
        let is_named = target.table.as_ref().map(|name| *name == table.name);
        let is_own = table.parameter(CRAWLER) == Some(crawler) || target.owns_table;
        if is_named == Some(false) || !(is_own || paths.contains(path.as_str())) {
            continue;
        }
        if !paths.contains(path.as_str()) {
            let removal = Removal { table: table.name.clone(), values: None, location: location.into() };
            doubtful.push((path, removal));
        }
        let mut rows = view.partitions(&target.database, &table.name).into_iter();
        while let Some(row) = rows.next_row()? {
            let Some((location, path)) =
                row.location().and_then(|location| Some((location, place.path_of(location)?)))
            else {
                continue;
            };
            if !partitions.contains(path.as_str()) {
                let values = Some(row.values().to_vec());
                doubtful
                    .push((path, Removal { table: table.name.clone(), values, location: location.into() }));
            }
        }
    }
    Ok(doubtful
        .into_par_iter()
        .filter(|(path, _)| source.is_empty(path))
        .map(|(_, removal)| removal)
        .collect())
}
