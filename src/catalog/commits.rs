//! What is known of each commit, and labels.

use super::revision::no_label;
use super::{Revision, View};
use crate::error::{Error, ObjectKind, Quoted, Result};
use crate::model::Timestamp;
use crate::store::Store;

/// Who made a commit, when and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitInfo {
    /// Its number, which is unique in the store across all catalogs.
    pub number: u64,
    /// Never earlier than the commit before, even if the clock steps back.
    pub time: Timestamp,
    /// From [`Catalog::with_author`](crate::Catalog::with_author).
    pub author: Option<String>,
    /// From [`Transaction::set_message`](crate::Transaction::set_message).
    pub message: Option<String>,
}

impl Store {
    /// The record of a commit that has not been pruned.
    pub fn commit_info(&self, number: u64) -> Result<CommitInfo> {
        if number == 0 {
            return Err(Error::not_found(
                ObjectKind::Commit,
                "commit 0 is the empty store, and has no record".to_owned(),
            ));
        }
        let record = self.engine().reader()?.commit_record(number)?;
        Ok(CommitInfo {
            number,
            time: Timestamp::from_micros(record.time),
            author: record.author,
            message: record.message,
        })
    }

    /// Names a commit, which keeps it from being pruned. An existing label moves.
    pub fn set_label(&self, name: &str, commit: u64) -> Result<()> {
        if !matches!(name.parse(), Ok(Revision::Label(_))) {
            return Err(Error::invalid(format!(
                "{} cannot be a label, which is one line that does not start with a digit",
                Quoted(name)
            )));
        }
        self.engine().set_label(name, Some(commit)).map(drop)
    }

    /// Removes a label. Its commit can then be pruned.
    pub fn remove_label(&self, name: &str) -> Result<()> {
        self.engine().set_label(name, None)?.map(drop).ok_or_else(|| no_label(name))
    }

    /// Every label with its commit, in name order.
    pub fn labels(&self) -> Result<Vec<(String, u64)>> {
        self.engine().reader()?.labels()
    }
}

impl View {
    /// The unpruned commits that changed a database or anything in it, newest first.
    pub fn database_commits(&self, database: &str) -> Result<Vec<u64>> {
        let reader = self.reader()?;
        reader.commits_of(self.open_database(&reader, database)?.id)
    }

    /// The unpruned commits that changed a table, its versions or its partitions, newest first.
    pub fn table_commits(&self, database: &str, table: &str) -> Result<Vec<u64>> {
        let reader = self.reader()?;
        reader.commits_of(self.open_table(&reader, database, table)?.head.id)
    }
}
