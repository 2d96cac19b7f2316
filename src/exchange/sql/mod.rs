//! Running Athena's DDL on a catalog.
//!
//! [`Sql`] has an example.

pub(super) mod change;
mod query;
#[cfg(feature = "crawl")]
mod repair;

use std::collections::BTreeMap;
use std::fmt;

use self::change::{change, copy_of, excused};
use crate::base::error::{Error, ErrorKind, IfPresent, Quoted, Result};
use crate::base::text_position::TextPosition;
use crate::catalog::{MetadataWriter, Transaction, View};
use crate::language::ddl::{Command, NewPartition, Script, Statement, statement_len};
use crate::model::file_format::{FILE_FORMATS, TEXT_FILE};
use crate::model::name::stored_name;
use crate::model::properties::{file_format, is_stored_apart};
use crate::model::table_builder::no_constraints;
use crate::model::table_format::PARTITIONING;
use crate::model::{
    Column, Database, Parameters, SortColumn, SortOrder, StorageDescriptor, Table, TableBuilder, TableFormat,
    Text,
};

/// What a statement gives back. One that only changes the catalog gives nothing.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub enum Answer {
    /// Of databases, tables or partitions.
    Names(Vec<String>),
    /// A statement that would create the table.
    Ddl(String),
    /// A table's [properties](Table::properties).
    Properties(Parameters),
    /// What `DESCRIBE` gives.
    #[non_exhaustive]
    #[serde(rename_all = "PascalCase")]
    Description {
        /// The [effective](Table::effective_columns) data columns.
        columns: Vec<Column>,
        /// The partition keys.
        keys: Vec<Column>,
        /// Empty, unless the statement says `EXTENDED` or `FORMATTED`.
        properties: Parameters,
    },
    /// Something that the user may need to act on.
    Note(String),
}

impl Eq for Answer {}

/// Statements that have been parsed, and can be run.
///
/// ```
/// use gluestore::sql::{Answer, Sql};
///
/// let sql = Sql::parse(
///     "CREATE DATABASE lake;
///      CREATE EXTERNAL TABLE lake.events (id int) PARTITIONED BY (dt date) STORED AS PARQUET;
///      ALTER TABLE lake.events ADD PARTITION (dt = '2026-08-01');
///      SHOW PARTITIONS lake.events",
///     "default",
/// )?
/// .warehouse("s3://bucket/warehouse");
/// let catalog = gluestore::Store::in_memory()?.catalog();
/// let answers = catalog.write(|tx| sql.run(tx))?.into_value();
/// assert_eq!(answers, [Answer::Names(vec!["dt=2026-08-01".to_owned()])]);
/// # Ok::<(), gluestore::Error>(())
/// ```
#[must_use]
pub struct Sql {
    statements: Vec<(TextPosition, Statement)>,
    /// The first words of the script.
    start: String,
    warehouse: Option<Text>,
    #[cfg(feature = "crawl")]
    repairs: repair::Repairs,
}

/// Carries out the `TBLPROPERTIES` that stand for storage. A format that a clause gave stays.
fn take_properties(table: &mut Table) -> Result<()> {
    let all = table.parameters.clone().unwrap_or_default();
    let has_default_format =
        table.format_classes() == [TEXT_FILE.input, TEXT_FILE.serde].map(str::to_lowercase);
    if let Some(format) = all.get("format").filter(|_| has_default_format) {
        table.set_file_format(file_format(format)?);
    }
    let (apart, own): (Vec<_>, Vec<_>) = all.iter().partition(|(name, _)| is_stored_apart(name));
    if !apart.is_empty() {
        table.parameters = Some(own.into_iter().collect());
    }
    table.take_properties(&apart.into_iter().collect())
}

/// Whether it is an Iceberg table to create or register. A default holds only for a plain `CREATE TABLE`.
fn is_for_warehouse(table: &Table, warehouse: &dyn MetadataWriter) -> bool {
    let is_plain =
        table.table_type.as_deref() == Some("MANAGED_TABLE") && table.parameter("table-format").is_none();
    match table.format() {
        TableFormat::Iceberg => table.metadata_location().is_none_or(|file| warehouse.covers(file)),
        TableFormat::Hive | TableFormat::Parquet => {
            is_plain && warehouse.default_format() == TableFormat::Iceberg
        }
        _ => false,
    }
}

fn as_iceberg(table: Table, partition_spec: &[Text]) -> TableBuilder {
    let keys = table.keys().iter().map(|key| &key.name).chain(partition_spec);
    let mut builder = Table::builder(&table.name).table_format(TableFormat::Iceberg).partitioned_by(keys);
    builder.columns = [table.columns(), table.keys()].concat();
    builder.properties = table.parameters.clone().unwrap_or_default();
    builder.properties.remove(PARTITIONING);
    let Some(StorageDescriptor { location, format, .. }) = table.storage_descriptor else { return builder };
    location.into_iter().for_each(|location| _ = builder.properties.insert("location", location));
    let stored_as = FILE_FORMATS
        .iter()
        .find(|known| format.input_format.as_deref() == Some(known.input) && known.input != TEXT_FILE.input);
    stored_as.into_iter().for_each(|known| _ = builder.properties.insert("format", known.name));
    let buckets = format.number_of_buckets.and_then(|count| u32::try_from(count).ok());
    builder.buckets = format.bucket_columns.clone().zip(buckets);
    let order = |sorted: &SortColumn| {
        if sorted.sort_order == 0 { SortOrder::Descending } else { SortOrder::Ascending }
    };
    format
        .sort_columns
        .iter()
        .flatten()
        .fold(builder, |builder, sorted| builder.sorted_by(&sorted.column, order(sorted)))
}

fn add_partitions(tx: &mut Transaction, table: &Table, partitions: &[(usize, NewPartition)]) -> Result<()> {
    let database = table.database_name.as_deref().unwrap_or_default();
    partitions.iter().try_for_each(|(_, new)| {
        excused(
            tx.add_partition(database, &table.name, new.within(table)?),
            ErrorKind::AlreadyExists,
            new.if_absent,
        )
    })
}

impl Sql {
    /// Parses any number of statements. `database` is that of the tables that name none, until a `USE`.
    pub fn parse(text: &str, database: &str) -> Result<Self> {
        Self::parse_with(text, database, BTreeMap::new())
    }

    /// The same, with values for placeholders such as `${name}`.
    pub fn parse_with(
        text: &str,
        database: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let mut script =
            Script::to_run(stored_name("database", database)?).variables(variables.into_iter().collect());
        let (mut statements, mut rest, mut start) = (Vec::new(), text, TextPosition::START);
        while !rest.is_empty() {
            let (piece, more) = rest.split_at(statement_len(rest.as_bytes()).unwrap_or(rest.len()));
            let position = |offset: usize| start.after(&piece.as_bytes()[..offset]);
            let read = script.read(piece).map_err(|error| {
                let at = error.position().unwrap_or(0);
                error.within(position(at)).at(text.len() - rest.len() + at)
            })?;
            statements.extend(read.into_iter().map(|(offset, statement)| (position(offset), statement)));
            (rest, start) = (more, position(piece.len()));
        }
        if statements.is_empty() {
            return Err(Error::invalid("there is no statement to run"));
        }
        let unquoted = text.split(['(', '\'', '"']).next().unwrap_or_default();
        Ok(Self {
            statements,
            start: Vec::from_iter(unquoted.split_whitespace().take(8)).join(" "),
            warehouse: None,
            #[cfg(feature = "crawl")]
            repairs: Default::default(),
        })
    }

    /// Where a new table goes if neither it nor its database has a location. By default, the catalog's warehouse.
    pub fn warehouse(self, location: impl Into<Text>) -> Self {
        Self { warehouse: Some(location.into()), ..self }
    }

    /// A message for its commit. It has only the first words, since properties further on may be secret.
    pub fn message(&self) -> String {
        format!("sql: {}", self.start)
    }

    /// Whether every statement is a `SHOW` or a `DESCRIBE`, so that [`Sql::query`] will do.
    pub fn is_query(&self) -> bool {
        self.statements.iter().all(|(_, statement)| matches!(statement, Statement::Query(_)))
    }

    /// Runs `SHOW` and `DESCRIBE` statements on any commit.
    pub fn query(&self, view: &View) -> Result<Vec<Answer>> {
        let answer = |statement: &Statement| match statement {
            Statement::Query(query) => query::answer(view, query),
            _ => Err(Error::invalid("only SHOW and DESCRIBE can be run on a view of a commit")),
        };
        self.statements
            .iter()
            .map(|(position, statement)| answer(statement).map_err(|error| error.within(position)))
            .collect()
    }

    /// Runs the statements in order: all of them, or none.
    pub fn run(&self, tx: &mut Transaction) -> Result<Vec<Answer>> {
        tx.atomically(|tx| {
            let answers = self.statements.iter().map(|(position, statement)| {
                self.run_one(tx, statement).map_err(|error| error.within(position))
            });
            answers.filter_map(Result::transpose).collect()
        })
    }

    fn create_table(
        &self,
        tx: &mut Transaction,
        mut table: Table,
        (partition_spec, required): (&[Text], &[Text]),
        if_absent: bool,
        or_replace: bool,
    ) -> Result<Option<Answer>> {
        let database = table.database_name.clone().unwrap_or_default();
        if database == "default" && tx.table_count(&database).if_present()?.is_none() {
            tx.create_database(Database::new(&database))?;
        }
        match tx.table(&database, &table.name).if_present()? {
            Some(_) if if_absent => return Ok(None),
            Some(old) if or_replace && old.is_view() && table.is_view() => {
                return tx.update_table(&database, table).map(|_| None);
            }
            Some(old) if or_replace && !old.is_view() && !table.is_view() => {
                tx.delete_table(&database, &table.name)?
            }
            _ => {}
        }
        let warehouse = tx.catalog().warehouse().ok();
        if warehouse.is_some_and(|warehouse| is_for_warehouse(&table, warehouse)) {
            let builder =
                self.warehouse.iter().fold(as_iceberg(table, partition_spec), TableBuilder::warehouse);
            return tx
                .build_table(&database, required.iter().fold(builder, TableBuilder::not_null))
                .map(|()| None);
        }
        table.check_is_creatable()?;
        required.first().map_or(Ok(()), |name| Err(no_constraints(name)))?;
        if !partition_spec.is_empty() && !table.is_iceberg() {
            return Err(Error::invalid("the partition keys of a Hive table need their types"));
        }
        take_properties(&mut table)?;
        table.locate(
            &tx.database(&database)?,
            self.warehouse.as_deref().or(warehouse.map(|warehouse| warehouse.root())),
        );
        let note = (table.location().is_none() && !table.is_view()).then(|| {
            format!(
                "the table {} has no location; give it one, or its database, or give a warehouse",
                Quoted(&table.name)
            )
        });
        tx.create_table(&database, table).map(|()| note.map(Answer::Note))
    }

    fn run_one(&self, tx: &mut Transaction, statement: &Statement) -> Result<Option<Answer>> {
        match statement {
            Statement::NotKept(loss) => return Ok(Some(Answer::Note(format!("not kept: {loss}")))),
            Statement::Table { table, if_absent, or_replace, partition_spec, required } => {
                return self.create_table(
                    tx,
                    (**table).clone(),
                    (partition_spec, required),
                    *if_absent,
                    *or_replace,
                );
            }
            Statement::Command(Command::Copy { table, source, is_external, if_absent, changes }) => {
                let copy = copy_of(tx.table(&source.0, &source.1)?, table, *is_external, changes)?;
                return self.create_table(tx, copy, Default::default(), *if_absent, false);
            }
            Statement::Command(command) => change(tx, command, false),
            Statement::Query(query) => return query::answer(tx, query).map(Some),
            #[cfg(feature = "crawl")]
            Statement::Repair { table, adds, drops } => {
                return self.repairs.run(tx, table, (*adds, *drops)).map(|note| Some(Answer::Note(note)));
            }
            #[cfg(not(feature = "crawl"))]
            Statement::Repair { .. } => Err(Error::invalid("finding partitions needs the feature crawl")),
            Statement::FromQuery { .. } | Statement::Skipped(_) => {
                Err(Error::invalid("only an engine can run this statement"))
            }
            Statement::Database { database, if_absent } => {
                excused(tx.create_database((**database).clone()), ErrorKind::AlreadyExists, *if_absent)
            }
            Statement::Partitions { database, table, partitions } => {
                tx.table(database, table).and_then(|table| add_partitions(tx, &table, partitions))
            }
            Statement::WholePartition(partition) => {
                let [database, table] = [&partition.database_name, &partition.table_name]
                    .map(|name| name.clone().unwrap_or_default());
                tx.add_partition(&database, &table, (**partition).clone())
            }
        }
        .map(|()| None)
    }
}

impl fmt::Debug for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sql").field("statements", &self.statements.len()).finish_non_exhaustive()
    }
}
