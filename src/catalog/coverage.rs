//! How much of a catalog an export speaks for.

use std::collections::BTreeSet;

use crate::model::Text;

/// The lists that files give in full. What they leave out of any other list may well exist.
#[derive(Debug, Default)]
pub(crate) struct Coverage {
    pub(crate) all_databases: bool,
    pub(crate) all_tables_of: BTreeSet<Text>,
    pub(crate) all_partitions_of: BTreeSet<(Text, Text)>,
    /// The files only name these, as the owners of other objects, so their definitions are made up.
    pub(crate) undefined_databases: BTreeSet<Text>,
    pub(crate) undefined_tables: BTreeSet<(Text, Text)>,
    pub(crate) undefined_partitions_of: BTreeSet<(Text, Text)>,
}
