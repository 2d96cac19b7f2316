//! `DB` and `DB.TABLE` on the command line. Either name may hold dots itself.

use gluestore::model::{Table, Text};
use gluestore::{Error, ErrorKind, ObjectKind, View};

use crate::common::{Failure, Outcome};

/// One way to read `DB[.TABLE]`.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Database(&'a str),
    Table(&'a str, &'a str),
}

fn table_readings(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]))
}

/// The first reading for which `attempt` finds its object. Failing that, the error that came closest.
fn first_found<R, T>(
    readings: impl Iterator<Item = R>,
    mut attempt: impl FnMut(R) -> gluestore::Result<T>,
) -> Option<gluestore::Result<T>> {
    let mut failure = None;
    for reading in readings {
        match attempt(reading) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Some(Err(error)),
            Err(error) if error.object() == Some(ObjectKind::Table) => failure = Some(error),
            Err(error) => _ = failure.get_or_insert(error),
            found => return Some(found),
        }
    }
    failure.map(Err)
}

fn with_hint(error: Error) -> Failure {
    match (error.kind(), error.object()) {
        (ErrorKind::NotFound, Some(ObjectKind::Table)) => {
            Failure::Usage(format!("{error}; `gluestore search` finds tables by part of a name"))
        }
        (ErrorKind::NotFound, Some(ObjectKind::Database)) => {
            Failure::Usage(format!("{error}; `gluestore ls` lists them"))
        }
        _ => error.into(),
    }
}

/// Tries `path` as a table, and then as a database.
pub fn with_subject<'p, T>(
    path: &'p str,
    attempt: impl FnMut(Subject<'p>) -> gluestore::Result<T>,
) -> Outcome<T> {
    let tables = table_readings(path).map(|(database, table)| Subject::Table(database, table));
    settled(first_found(tables.chain([Subject::Database(path)]), attempt), path)
}

/// Tries `path` as a database's name and a table's.
pub fn with_table<'p, T>(
    path: &'p str,
    attempt: impl FnMut((&'p str, &'p str)) -> gluestore::Result<T>,
) -> Outcome<T> {
    settled(first_found(table_readings(path), attempt), path)
}

fn settled<T>(outcome: Option<gluestore::Result<T>>, path: &str) -> Outcome<T> {
    let outcome = outcome.ok_or_else(|| {
        Failure::Usage(format!("{path:?} is not a table's full name; write it as DB.TABLE"))
    })?;
    outcome.map_err(with_hint)
}

/// The database's name and the table.
pub fn find_table(view: &View, path: &str) -> Outcome<(Text, Table)> {
    let table = with_table(path, |(database, table)| view.table(database, table))?;
    Ok((table.database_name.clone().unwrap_or_default(), table))
}

/// The reading of `path` that names something in one of the views.
pub fn find_subject<'p>(views: &[&View], path: &'p str) -> Outcome<Subject<'p>> {
    with_subject(path, |subject| {
        let exists = |view: &&View| match subject {
            Subject::Database(name) => view.table_count(name).map(|_| subject),
            Subject::Table(database, name) => view.table_fingerprint(database, name).map(|_| subject),
        };
        first_found(views.iter(), exists).unwrap_or(Ok(subject))
    })
}

pub fn full_name(database: &str, table: Option<&Text>) -> String {
    table.map_or_else(|| database.to_owned(), |table| format!("{database}.{table}"))
}
