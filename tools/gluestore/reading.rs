//! What every reading command takes.

use gluestore::model::{Table, Text};
use gluestore::{ObjectKind, Revision, View};

use crate::Target;
use crate::common::{self, Failure, Outcome};

#[derive(clap::Args)]
pub struct Reading {
    /// Read the past: a commit number, a label, a date or time, or an age such as 2h
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Reading {
    pub fn view(&self, target: &Target) -> Outcome<View> {
        let catalog = target.address.catalog_in(&common::open_read_only(&target.store)?)?;
        common::view_at(&catalog, self.at.as_ref())
    }
}

/// The database's name and the table that `DB.TABLE` means. Either name may hold dots itself.
pub fn find_table(view: &View, path: &str) -> Outcome<(Text, Table)> {
    let mut failure = None;
    for (dot, _) in path.match_indices('.') {
        match view.table(&path[..dot], &path[dot + 1..]) {
            Ok(table) => return Ok((table.database_name.clone().unwrap_or_default(), table)),
            Err(error) if error.object() == Some(ObjectKind::Database) => _ = failure.get_or_insert(error),
            Err(error) if error.object() == Some(ObjectKind::Table) => failure = Some(error),
            Err(error) => return Err(error.into()),
        }
    }
    Err(Failure::Usage(match failure {
        Some(error) if error.object() == Some(ObjectKind::Table) => {
            format!("{error}; `gluestore search` finds tables by part of a name")
        }
        Some(error) => format!("{error}; `gluestore ls` lists them"),
        None => format!("{path:?} is not a table's full name; write it as DB.TABLE"),
    }))
}
