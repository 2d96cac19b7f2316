//! Statements, and the objects that they define.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::command::{Command, Name, stored_as};
use super::partition::NewPartition;
use super::placeholders::{MAX_FILLED_BYTES, fill, without_namespace};
use super::query::Query;
use super::scanner::Scanner;
use super::table::{Clauses, without_last_slash};
use super::{remark, skipped, view, write};
use crate::base::error::{Error, Result};
use crate::model::name::stored_name;
use crate::model::{Alterations, Database, Partition, Table, Text};

/// Outputs of SHOW CREATE TABLE are often pasted together with nothing between them, so these may follow without a `;`.
pub(super) const STARTS: [&str; 6] = ["CREATE", "ALTER", "USE", "MSCK", "DROP", "SHOW"];

pub(crate) enum Statement {
    /// With `if_absent`, an object of that name stays as it is.
    Database {
        database: Box<Database>,
        if_absent: bool,
    },
    /// The table names its database.
    Table {
        table: Box<Table>,
        if_absent: bool,
        or_replace: bool,
        /// The columns and transforms of an Iceberg table's `PARTITIONED BY`.
        partition_spec: Vec<Text>,
        /// The columns that are `NOT NULL`, unless the table itself says so.
        required: Vec<Text>,
    },
    /// Each with its offset.
    Partitions {
        database: Text,
        table: Text,
        partitions: Vec<(usize, NewPartition)>,
    },
    WholePartition(Box<Partition>),
    Command(Command),
    /// Only a script that [is run](Script::to_run) has these.
    Query(Query),
    /// A table whose columns come from a query, in a script that is only read.
    FromQuery {
        table: Name,
        if_absent: bool,
    },
    /// What a statement that was passed over is called.
    Skipped(String),
    /// `MSCK REPAIR TABLE`, which is skipped in a script that is only read.
    Repair {
        table: Name,
        adds: bool,
        drops: bool,
    },
    /// What the statement before said in vain.
    NotKept(&'static str),
}

/// Reads statements in order, and remembers `USE` and `SET`.
#[derive(Default)]
pub(crate) struct Script {
    pub(super) database: Text,
    pub(super) is_run: bool,
    variables: BTreeMap<String, String>,
    /// The placeholders that have had no value.
    missing: BTreeSet<String>,
    /// What the present statement says in vain.
    pub(super) losses: BTreeSet<&'static str>,
}

/// `render` must give the same with the additions as without, or an edit of the SQL would be lost.
fn completed<T: Serialize + DeserializeOwned>(
    read: T,
    additions: Option<&(usize, Value)>,
    render: fn(&T) -> Option<String>,
) -> Result<Box<T>> {
    let Some((at, additions)) = additions else { return Ok(read.into()) };
    let whole = remark::with_additions(&read, additions).map_err(|error| error.at(*at))?;
    if render(&whole) == render(&read) { Ok(whole.into()) } else { Err(remark::contradiction().at(*at)) }
}

pub(super) fn name(sql: &mut Scanner<'_>, what: &str) -> Result<Text> {
    let start = sql.ahead();
    stored_name(what, &sql.name(what)?).map_err(|error| error.at(start))
}

/// The name of an engine's catalog may come before it.
pub(super) fn database_name(sql: &mut Scanner<'_>) -> Result<Text> {
    let first = name(sql, "database")?;
    if sql.take_sign('.') { name(sql, "database") } else { Ok(first) }
}

fn database(sql: &mut Scanner<'_>, is_literal: bool) -> Result<Database> {
    let mut database = Database::new(database_name(sql)?).with_defaults();
    loop {
        if let Some(comment) = sql.string_after("COMMENT")? {
            database.description = Some(comment);
        } else if let Some(location) = sql.string_after("LOCATION")? {
            database.location_uri =
                Some(if is_literal { location } else { without_last_slash(&location).into() });
        } else if sql.take("WITH DBPROPERTIES") || sql.take("WITH PROPERTIES") {
            database.parameters = Some(sql.properties()?);
        } else {
            return Ok(database);
        }
    }
}

impl Script {
    /// `database` is that of the tables that name none, until a `USE`.
    pub(crate) fn new(database: Text) -> Self {
        Self { database, ..Self::default() }
    }

    /// A script whose statements are carried out, and not merely read for what they define.
    pub(crate) fn to_run(database: Text) -> Self {
        Self { database, is_run: true, ..Self::default() }
    }

    /// Gives the values of placeholders.
    pub(crate) fn variables(self, variables: BTreeMap<String, String>) -> Self {
        Self { variables, ..self }
    }

    /// The error that names all the placeholders that have had no value so far.
    pub(crate) fn missing(&self) -> Option<Error> {
        let names = Vec::from_iter(self.missing.iter().take(50).map(String::as_str));
        let flags = Vec::from_iter(names.iter().map(|name| format!("--var {name}=VALUE"))).join(" ");
        let subject = if names.len() == 1 { "the placeholder" } else { "the placeholders" };
        (!names.is_empty()).then(|| {
            Error::invalid(format!("there is no value for {subject} {}; give {flags}", names.join(", ")))
        })
    }

    /// Reads a piece that [`statement_len`](super::statement_len) gave. Each statement comes with its offset.
    pub(crate) fn read(&mut self, text: &str) -> Result<Vec<(usize, Statement)>> {
        let filled = fill(text, &self.variables).ok_or_else(|| {
            Error::invalid(format!(
                "with its placeholders filled in, this statement is longer than {MAX_FILLED_BYTES} bytes"
            ))
            .at(0)
        })?;
        let mut sql = Scanner { text: &filled.text, at: 0 };
        let is_skipped = !self.is_run && skipped::name_of(sql).is_some();
        if let Some((at, _)) = filled.missing.first().filter(|_| !is_skipped) {
            self.missing.extend(filled.missing.iter().map(|(_, name)| without_namespace(name).to_owned()));
            self.missing().map_or(Ok(()), |error| Err(error.at(*at)))?;
        }
        if is_skipped
            && filled.missing.is_empty()
            && sql.take("SET")
            && let Some((name, value)) = sql.rest().trim_end().trim_end_matches(';').split_once('=')
        {
            self.variables.insert(without_namespace(name.trim()).to_owned(), value.trim().to_owned());
        }
        let mut statements = self.read_filled(&filled.text).map_err(|error| {
            let at = error.position().map(|at| filled.original(at));
            at.into_iter().fold(error, Error::at)
        })?;
        for (at, statement) in &mut statements {
            *at = filled.original(*at);
            if let Statement::Partitions { partitions, .. } = statement {
                partitions.iter_mut().for_each(|(at, _)| *at = filled.original(*at));
            }
        }
        Ok(statements)
    }

    fn read_filled(&mut self, text: &str) -> Result<Vec<(usize, Statement)>> {
        let (mut sql, mut statements, mut additions) = (Scanner { text, at: 0 }, Vec::new(), None);
        loop {
            while let Some((kind, at, json)) = sql.remark()? {
                let whole = match kind {
                    remark::ADDITIONS => {
                        additions = Some((at, json));
                        continue;
                    }
                    remark::DATABASE => remark::object(json)
                        .map(|database| Statement::Database { database, if_absent: false }),
                    remark::TABLE => remark::object(json).map(|table| Statement::Table {
                        partition_spec: Vec::new(),
                        required: Vec::new(),
                        table,
                        if_absent: false,
                        or_replace: false,
                    }),
                    _ => remark::object(json).map(Statement::WholePartition),
                };
                statements.push((at, whole.map_err(|error| error.at(at))?));
            }
            if sql.take_sign(';') || sql.rest().is_empty() {
                return Ok(statements);
            }
            let start = sql.ahead();
            let read = self.statement(&mut sql, additions.take().as_ref())?;
            let losses = std::mem::take(&mut self.losses).into_iter().map(Statement::NotKept);
            statements.extend(read.into_iter().chain(losses).map(|statement| (start, statement)));
            if !sql.is_at_end() && !sql.starts_with(&STARTS) {
                return Err(sql.expected("another clause or `;`"));
            }
        }
    }

    pub(super) fn table_name(&self, sql: &mut Scanner<'_>) -> Result<Table> {
        let (start, mut parts) = (sql.ahead(), vec![name(sql, "table")?]);
        while parts.len() < 3 && sql.take_sign('.') {
            parts.push(name(sql, "table")?);
        }
        let (database, table) = match &parts[..] {
            [.., database, table] => (database.as_str(), table.as_str()),
            // SHOW CREATE TABLE puts one pair of quotes around both names.
            [only] => only.split_once('.').unwrap_or((&self.database, only)),
            [] => Default::default(),
        };
        let names = stored_name("database", database)
            .and_then(|database| Ok((database, stored_name("table", table)?)));
        names
            .map(|(database, table)| Table::new(table).database_name(database))
            .map_err(|error| error.at(start))
    }

    fn statement(
        &mut self,
        sql: &mut Scanner<'_>,
        additions: Option<&(usize, Value)>,
    ) -> Result<Option<Statement>> {
        if let Some(name) = skipped::name_of(*sql).filter(|_| !self.is_run) {
            sql.word();
            return sql.remainder().map(|_| Some(Statement::Skipped(name)));
        }
        if sql.take("USE") {
            // A database may have one of these names too.
            let mut ahead = *sql;
            if ahead.take_database_word() && !ahead.is_at_end() {
                *sql = ahead;
            }
            self.database = database_name(sql)?;
            return Ok(None);
        }
        Ok(Some(if sql.take("CREATE") {
            self.create(sql, additions)?
        } else if let Some(repair) = self.repair(sql)? {
            repair
        } else if let Some(query) = self.query(sql)? {
            Statement::Query(query)
        } else if let Some(command) = self.command(sql)? {
            Statement::Command(command)
        } else if sql.take("ALTER VIEW") {
            self.view(sql, None, true)?
        } else if sql.take("ALTER TABLE") {
            self.add_partitions(sql)?
        } else {
            return Err(sql.expected("CREATE, ALTER, DROP, SHOW, DESCRIBE, MSCK REPAIR TABLE or USE"));
        }))
    }

    fn repair(&self, sql: &mut Scanner<'_>) -> Result<Option<Statement>> {
        if sql.take("MSCK REPAIR TABLE") || sql.take("REPAIR TABLE") {
            let table = self.full_name(sql)?;
            let verb =
                ["ADD", "DROP", "SYNC"].into_iter().find(|verb| sql.take(&format!("{verb} PARTITIONS")));
            let (adds, drops) = (verb != Some("DROP"), matches!(verb, Some("DROP" | "SYNC")));
            return Ok(Some(Statement::Repair { table, adds, drops }));
        }
        let mut ahead = *sql;
        let table = ahead.take("ALTER TABLE").then(|| self.full_name(&mut ahead).ok()).flatten();
        Ok(table.filter(|_| ahead.take("RECOVER PARTITIONS")).map(|table| {
            *sql = ahead;
            Statement::Repair { table, adds: true, drops: false }
        }))
    }

    fn view(
        &mut self,
        sql: &mut Scanner<'_>,
        additions: Option<&(usize, Value)>,
        or_replace: bool,
    ) -> Result<Statement> {
        let if_absent = sql.take("IF NOT EXISTS");
        let named = self.table_name(sql)?.table_type("VIRTUAL_VIEW");
        let table = completed(view::parse(sql, named, additions.is_some())?, additions, write::create_table)?;
        self.losses.extend(
            additions.is_none().then_some("the types of the view's columns, which only an engine can tell"),
        );
        Ok(Statement::Table {
            table,
            if_absent,
            or_replace,
            partition_spec: Vec::new(),
            required: Vec::new(),
        })
    }

    fn copy(
        &self,
        sql: &mut Scanner<'_>,
        table: Name,
        is_external: bool,
        if_absent: bool,
    ) -> Result<Command> {
        let source = self.full_name(sql)?;
        let clauses = if sql.is_at_end() { Clauses::default() } else { Clauses::parse(sql)? };
        let (location, properties, format) = clauses.into_location_and_properties();
        let changes = properties.iter().chain(location.as_deref().map(|own| ("location", own)));
        let changes =
            changes.fold(Alterations::new(), |steps, (name, value)| steps.set_property(name, value));
        Ok(Command::Copy {
            table,
            source,
            is_external,
            if_absent,
            changes: format.into_iter().fold(changes, stored_as),
        })
    }

    fn create(&mut self, sql: &mut Scanner<'_>, additions: Option<&(usize, Value)>) -> Result<Statement> {
        let is_literal = additions.is_some();
        if sql.take_database_word() {
            let if_absent = sql.take("IF NOT EXISTS");
            let database = completed(database(sql, is_literal)?, additions, write::create_database)?;
            return Ok(Statement::Database { database, if_absent });
        }
        let or_replace = sql.take("OR REPLACE");
        if sql.take("VIEW") {
            return self.view(sql, additions, or_replace);
        }
        let is_external = sql.take("EXTERNAL");
        let is_from_query = !self.is_run && sql.take("MATERIALIZED VIEW");
        if !is_from_query && !sql.take("TABLE") {
            return Err(sql.expected("DATABASE, EXTERNAL TABLE, TABLE or VIEW"));
        }
        let if_absent = sql.take("IF NOT EXISTS");
        let named =
            self.table_name(sql)?.table_type(if is_external { "EXTERNAL_TABLE" } else { "MANAGED_TABLE" });
        let name = (named.database_name.clone().unwrap_or_default(), named.name.clone());
        if sql.take("LIKE") {
            return self.copy(sql, name, is_external, if_absent).map(Statement::Command);
        }
        let mut clauses = if is_from_query { Clauses::default() } else { Clauses::parse(sql)? };
        if sql.take("WITH") {
            // Athena's and Trino's properties, which come before a query.
            sql.skip_until(|sql| sql.starts_with(&["AS"]))?;
            if !sql.starts_with(&["AS"]) {
                return Err(
                    sql.fault("this is Trino's DDL; import the table's JSON, or its DDL as Athena shows it")
                );
            }
        }
        if is_from_query || sql.starts_with(&["AS", "SELECT"]) {
            if self.is_run {
                return Err(sql.fault(
                    "only an engine can tell this table's columns; run its SHOW CREATE TABLE output instead",
                ));
            }
            return sql.remainder().map(|_| Statement::FromQuery { table: name, if_absent });
        }
        let read = clauses.take_table(named, is_literal, self.is_run && !is_external)?;
        // Whether a table that is run is Iceberg's, and so can be NOT NULL, is settled then.
        let required_at = clauses
            .required
            .first()
            .map(|(at, _)| *at)
            .filter(|_| !self.is_run || (is_external && !read.is_iceberg()));
        required_at.or(clauses.constraint_at).map_or(Ok(()), |at| self.leave_out_constraint(at))?;
        self.losses
            .extend(clauses.has_layout.then_some("CLUSTER BY and COLLATION, which a Glue table cannot hold"));
        Ok(Statement::Table {
            table: completed(read, additions, write::create_table)?,
            if_absent,
            or_replace,
            partition_spec: clauses.partition_spec,
            required: clauses.required.into_iter().map(|(_, name)| name).collect(),
        })
    }

    fn add_partitions(&self, sql: &mut Scanner<'_>) -> Result<Statement> {
        let named = self.table_name(sql)?;
        let if_absent = sql.require("ADD").map(|()| sql.take("IF NOT EXISTS"))?;
        let mut partitions = Vec::new();
        loop {
            let mut ahead = *sql;
            ahead.take_sign(',');
            let additions =
                ahead.remark()?.filter(|(kind, ..)| *kind == remark::ADDITIONS).map(|(.., json)| json);
            let at = ahead.ahead();
            if !ahead.take("PARTITION") {
                break;
            }
            *sql = ahead;
            partitions.push((at, NewPartition::parse(sql, additions, if_absent)?));
        }
        if partitions.is_empty() {
            return Err(sql.expected("COLUMNS or PARTITION"));
        }
        Ok(Statement::Partitions {
            database: named.database_name.unwrap_or_default(),
            table: named.name,
            partitions,
        })
    }
}
