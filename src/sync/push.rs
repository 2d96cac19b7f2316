//! Writing a catalog's differences to a live one.

use serde::Serialize;
use serde_json::{Value, json};

use super::remote::member;
use super::{Fetched, Remote};
use crate::catalog::View;
use crate::error::{Error, ErrorKind, ObjectKind, Quoted, Result};
use crate::history::{Aspect, Change, Edit};
use crate::model::{Partition, Table, Text};

/// Members that Glue fills in, and does not take.
const READ_ONLY: [&str; 14] = [
    "CatalogId",
    "CreateTime",
    "CreationTime",
    "CreatedBy",
    "DatabaseName",
    "FederatedTable",
    "IsMaterializedView",
    "IsMultiDialectView",
    "IsRegisteredWithLakeFormation",
    "Status",
    "TableName",
    "UpdateTime",
    "VersionId",
    "GovernanceMode",
];

fn input(object: impl Serialize) -> Value {
    let mut json = json!(object);
    json.as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|name, _| !READ_ONLY.contains(&name.as_str())));
    json
}

/// The changes that would make a live catalog equal to a view, noise and statistics aside.
#[derive(Debug)]
pub struct Push<'a> {
    live: &'a Fetched,
    view: &'a View,
    changes: Vec<Change>,
    spared: u64,
}

impl Fetched {
    /// Plans a push. Only with `prune` does it delete anything.
    pub fn plan_push<'a>(&'a self, view: &'a View, prune: bool) -> Result<Push<'a>> {
        let (mut changes, mut spared) = (self.differences(&self.view, view)?, 0);
        changes.retain_mut(|change| {
            let details = change.details.len();
            change
                .details
                .retain(|detail| prune || detail.aspect != Aspect::Tag || detail.edit != Edit::Removed);
            let is_spared =
                !prune && (change.edit == Edit::Removed || (change.details.is_empty() && details > 0));
            spared += u64::from(is_spared);
            !is_spared
        });
        Ok(Push { live: self, view, changes, spared })
    }
}

struct Writer<'a> {
    remote: &'a Remote,
    push: &'a Push<'a>,
}

impl Writer<'_> {
    fn call(&self, operation: &str, request: Value) -> Result<()> {
        let answer = self.remote.call(operation, request)?;
        member::<Vec<Value>>(&answer, "Errors")?.first().map_or(Ok(()), |entry| {
            Err(Error::new(
                ErrorKind::Remote,
                format!("{operation} failed for some: {:.600}", entry.to_string()),
            ))
        })
    }

    fn tags(&self, database: &Text, change: &Change) -> Result<()> {
        let account = match &self.push.live.account {
            known if !known.is_empty() => known.clone(),
            _ => {
                let created = self.remote.call("GetDatabase", json!({"Name": database}))?;
                member::<crate::model::Database>(&created, "Database")?.catalog_id.unwrap_or_default().into()
            }
        };
        let (arn, tags) =
            (self.remote.database_arn(&account, database), self.push.view.database_tags(database)?);
        let removed = change
            .details
            .iter()
            .filter(|detail| detail.aspect == Aspect::Tag && detail.edit == Edit::Removed);
        let removed = Vec::from_iter(removed.map(|detail| &detail.name));
        if !removed.is_empty() {
            self.call("UntagResource", json!({"ResourceArn": arn, "TagsToRemove": removed}))?;
        }
        if tags.is_empty() {
            Ok(())
        } else {
            self.call("TagResource", json!({"ResourceArn": arn, "TagsToAdd": tags}))
        }
    }

    fn database(&self, change: &Change) -> Result<()> {
        let (name, view) = (&change.database_name, self.push.view);
        let is_of_tags = |detail: &crate::history::Detail| detail.aspect == Aspect::Tag;
        match change.edit {
            Edit::Removed => return self.call("DeleteDatabase", json!({"Name": name})),
            Edit::Added => {
                self.call("CreateDatabase", json!({"DatabaseInput": input(view.database(name)?)}))?;
                for function in view.functions(name)? {
                    self.call(
                        "CreateUserDefinedFunction",
                        json!({"DatabaseName": name, "FunctionInput": input(function?)}),
                    )?;
                }
            }
            _ if change.details.iter().all(is_of_tags) => {}
            _ => self.call(
                "UpdateDatabase",
                json!({"Name": name, "DatabaseInput": input(view.database(name)?)}),
            )?,
        }
        let has_tags = change.details.iter().any(is_of_tags)
            || (change.edit == Edit::Added && !view.database_tags(name)?.is_empty());
        if has_tags { self.tags(name, change) } else { Ok(()) }
    }

    fn add_partitions(
        &self,
        database: &str,
        table: &str,
        mut partitions: impl Iterator<Item = Result<Partition>>,
    ) -> Result<()> {
        loop {
            let batch =
                partitions.by_ref().take(100).map(|found| found.map(input)).collect::<Result<Vec<_>>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            self.call(
                "BatchCreatePartition",
                json!({"DatabaseName": database, "TableName": table, "PartitionInputList": batch}),
            )?;
        }
    }

    /// Glue's delete takes no version, so the version is looked at just before.
    fn check_version(&self, database: &str, name: &str, expected: &Table) -> Result<()> {
        let current: Table =
            member(&self.remote.call("GetTable", json!({"DatabaseName": database, "Name": name}))?, "Table")?;
        if current.version_id.unwrap_or_default() == expected.version_id.unwrap_or_default() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Conflict, "the table has changed since it was read"))
    }

    fn table(&self, database: &str, name: &str, edit: Edit) -> Result<()> {
        let (view, live) = (self.push.view, &self.push.live.view);
        if edit == Edit::Added {
            let mut request =
                json!({"DatabaseName": database, "TableInput": input(view.table(database, name)?)});
            let indexes = view.partition_indexes(database, name)?;
            if !indexes.is_empty() {
                request["PartitionIndexes"] = json!(indexes);
            }
            self.call("CreateTable", request)?;
            return self.add_partitions(database, name, view.partitions(database, name).into_iter());
        }
        let old = live.table(database, name)?;
        if edit == Edit::Removed {
            return self
                .check_version(database, name, &old)
                .and_then(|()| self.call("DeleteTable", json!({"DatabaseName": database, "Name": name})));
        }
        self.call("UpdateTable", json!({"DatabaseName": database, "TableInput": input(view.table(database, name)?), "VersionId": old.version_id}))
    }

    /// `changes` are alike, and no more than one call takes.
    fn partitions(&self, database: &str, table: &str, changes: &[Change]) -> Result<()> {
        let own = |change: &Change| self.push.view.partition(database, table, &change.values);
        let (operation, list, entries) = match changes[0].edit {
            Edit::Added => return self.add_partitions(database, table, changes.iter().map(own)),
            Edit::Removed => (
                "BatchDeletePartition",
                "PartitionsToDelete",
                changes.iter().map(|change| json!({"Values": change.values})).collect(),
            ),
            _ => {
                let entry = |change: &Change| {
                    Ok(json!({"PartitionValueList": change.values, "PartitionInput": input(own(change)?)}))
                };
                ("BatchUpdatePartition", "Entries", changes.iter().map(entry).collect::<Result<Value>>()?)
            }
        };
        self.call(operation, json!({"DatabaseName": database, "TableName": table, list: entries}))
    }

    fn index(&self, database: &str, table: &str, change: &Change) -> Result<()> {
        if change.edit != Edit::Added {
            self.call(
                "DeletePartitionIndex",
                json!({"DatabaseName": database, "TableName": table, "IndexName": change.name}),
            )?;
        }
        let mut indexes = self.push.view.partition_indexes(database, table)?.into_iter();
        indexes.find(|index| Some(&index.index_name) == change.name.as_ref()).map_or(Ok(()), |index| {
            self.call(
                "CreatePartitionIndex",
                json!({"DatabaseName": database, "TableName": table, "PartitionIndex": index}),
            )
        })
    }

    fn function(&self, database: &str, name: &str, edit: Edit) -> Result<()> {
        let own = || self.push.view.function(database, name).map(input);
        match edit {
            Edit::Added => self.call(
                "CreateUserDefinedFunction",
                json!({"DatabaseName": database, "FunctionInput": own()?}),
            ),
            Edit::Removed => self
                .call("DeleteUserDefinedFunction", json!({"DatabaseName": database, "FunctionName": name})),
            _ => self.call(
                "UpdateUserDefinedFunction",
                json!({"DatabaseName": database, "FunctionName": name, "FunctionInput": own()?}),
            ),
        }
    }

    fn write(&self, changes: &[Change]) -> Result<()> {
        let change = &changes[0];
        let (database, table) = (&change.database_name, change.table_name.as_deref().unwrap_or_default());
        let written = match change.object {
            ObjectKind::Database => self.database(change),
            ObjectKind::Table => self.table(database, table, change.edit),
            ObjectKind::Partition => self.partitions(database, table, changes),
            ObjectKind::PartitionIndex => self.index(database, table, change),
            ObjectKind::Function => {
                self.function(database, change.name.as_deref().unwrap_or_default(), change.edit)
            }
            _ => Ok(()),
        };
        written.map_err(|error| error.within(Quoted(format!("{database}.{table}").trim_end_matches('.'))))
    }
}

impl Push<'_> {
    /// What it would write.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// How many objects that only the live catalog has it leaves there, for want of `prune`.
    pub fn spared(&self) -> u64 {
        self.spared
    }

    /// Writes the changes, and tells `progress` how many are done.
    ///
    /// A table that has another version by now is a [`Conflict`](ErrorKind::Conflict). Glue has no
    /// transactions, so after an error the changes before it stay, and a new push does the rest.
    pub fn apply(&self, remote: &Remote, mut progress: impl FnMut(u64)) -> Result<()> {
        // A database goes after its tables, each of which is checked first.
        let is_last = |change: &Change| change.object == ObjectKind::Database && change.edit == Edit::Removed;
        let is_alike = |a: &Change, b: &Change| {
            [a.object, b.object] == [ObjectKind::Partition; 2]
                && (a.edit, &a.database_name, &a.table_name) == (b.edit, &b.database_name, &b.table_name)
        };
        let runs = self
            .changes
            .chunk_by(is_alike)
            .flat_map(|run| run.chunks(if run[0].edit == Edit::Removed { 25 } else { 100 }));
        let (last, first): (Vec<_>, Vec<_>) = runs.partition(|run| is_last(&run[0]));
        let mut done = 0;
        for run in first.into_iter().chain(last) {
            let failed = |error: Error| {
                error.within(format!("the push stopped after {done} of {} changes", self.changes.len()))
            };
            Writer { remote, push: self }.write(run).map_err(failed)?;
            done += run.len() as u64;
            progress(done);
        }
        Ok(())
    }
}
