//! Getting and listing tables.

use thrift::protocol::TType;

use super::fault::{Exception, Fault};
use super::methods::Argument::{Database, Filter, Names, Pattern, Types};
use super::{Answer, Call, Need, fits, list};
use crate::base::error::{IfPresent, Result};
use crate::catalog::View;
use crate::exchange::hive::objects::{CATALOG, table_type, write_columns, write_table};
use crate::exchange::hive::value::{Value, fields};
use crate::model::name::{folded, matches_wildcards};
use crate::model::{Table, Text};
use crate::services::access::Permission::Describe;
use crate::services::access::guard::is_allowed;

pub(super) const READ: Need = ("glue:GetTable", Describe);
const LIST: &str = "glue:GetTables";

impl Call<'_> {
    /// The database that holds the contents of the one that the call names. Hive lists nothing for one that is missing.
    pub(super) fn listed_database(&self, view: &View, action: &'static str) -> Result<Option<Text>> {
        let name = self.database_name()?;
        self.session.permit_database(view, (action, Describe), &name)?;
        let Some(home) = view.follow_database_link(&name).if_present()? else { return Ok(None) };
        self.session.permit_database(view, (action, Describe), &home).map(|()| Some(home))
    }

    /// A table as the caller sees it. A link shows its target under its own names.
    fn table(&self, view: &View, (database, name): (&Text, &Text)) -> Result<Table> {
        let (home, target) = self.target(view, READ, (database, name))?;
        Ok(self.session.shown(view, view.table(&home, &target)?)?.database_name(database).name(name))
    }

    /// Those whose names and types fit the call's.
    fn tables<'c>(
        &'c self,
        view: &'c View,
        database: &'c str,
    ) -> Result<impl Iterator<Item = Result<Table>> + 'c> {
        let names = view
            .table_names(database)?
            .filter(|name| name.as_ref().map_or(true, |name| fits(self.get(Pattern), name)));
        let types = Vec::from_iter(self.get(Types).text().into_iter().chain(self.get(Types).to_texts()));
        let tables = self.session.tables(LIST, view, names.map(move |name| view.table(database, &name?)));
        Ok(tables.filter(move |table| {
            types.is_empty()
                || table.as_ref().map_or(true, |table| types.iter().any(|kind| kind == table_type(table)))
        }))
    }

    fn names_of_tables(&self, is_wanted: impl Fn(&Table) -> bool) -> Answer {
        let view = self.view()?;
        let Some(database) = self.listed_database(&view, LIST)? else { return Ok(Value::texts([""; 0])) };
        let tables = self.tables(&view, &database)?.filter(|table| table.as_ref().map_or(true, &is_wanted));
        list(TType::String, tables.map(|table| Ok(table?.name.into())).take(self.limit()))
    }

    fn named_table(&self) -> Result<Table> {
        let (database, name) = self.names()?;
        self.table(&*self.view()?, (&database, &name))
    }
}

pub(super) fn get(call: &Call<'_>) -> Answer {
    Ok(write_table(&call.named_table()?))
}

/// One that is missing or hidden is left out.
pub(super) fn get_several(call: &Call<'_>) -> Answer {
    let (view, database) = (call.view()?, call.database_name()?);
    call.session.permit_database(&view, (LIST, Describe), &database)?;
    let home = view.follow_database_link(&database)?;
    let mut names = match call.get(Names) {
        Value::Absent => view.table_names(&home)?.collect::<Result<_>>()?,
        names => Vec::from_iter(names.items().iter().map(|name| Text::from(&*folded(name.as_str())))),
    };
    names.sort();
    names.dedup();
    let table = |name: &Text| match call.table(&view, (&database, name)).if_present() {
        Err(error) => is_allowed(Err(error)).map(|_| None),
        Ok(table) => Ok(table.as_ref().map(write_table)),
    };
    list(
        TType::Struct,
        names.iter().filter(|name| fits(call.get(Pattern), name)).filter_map(|name| table(name).transpose()),
    )
}

pub(super) fn names(call: &Call<'_>) -> Answer {
    call.names_of_tables(|_| true)
}

/// A test of a table's name, type or parameter, such as `params__table_type like "ICEBERG"`, and the text after it.
fn parse_test(text: &str) -> Option<(impl Fn(&Table) -> bool, &str)> {
    let (field, rest) = text.trim_start().strip_prefix("hive_filter_field_")?.split_once("__")?;
    let (name, rest) = rest.split_at(rest.find([' ', '='])?);
    let (operator, quoted) = rest.split_at(rest.find(['"', '\''])?);
    let (value, rest) = quoted[1..].split_once(&quoted[..1])?;
    let pattern = operator.trim().eq_ignore_ascii_case("like").then(|| value.replace(".*", "*"));
    let is_known = (pattern.is_some() || operator.trim() == "=")
        && ["params", "tableName", "tableType", "owner"].contains(&field);
    let holds = move |table: &Table| {
        let own = match field {
            "tableName" => Some(&*table.name),
            "tableType" => Some(table_type(table)),
            "owner" => table.owner.as_deref(),
            _ => table.parameter(name),
        };
        own.is_some_and(|own| match pattern.as_ref().map(|pattern| (pattern, pattern.strip_prefix("(?i)"))) {
            None => own == value,
            Some((pattern, None)) => matches_wildcards(pattern, own),
            Some((_, Some(pattern))) => matches_wildcards(&folded(pattern), &folded(own)),
        })
    };
    is_known.then_some((holds, rest.trim()))
}

pub(super) fn names_by_filter(call: &Call<'_>) -> Answer {
    let refusal = || {
        Fault::new(
            Exception::InvalidOperation,
            "gluestore filters tables only by = and LIKE on their names, types, owners and parameters, joined with AND",
        )
    };
    let (mut tests, mut rest) = (Vec::new(), Some(call.get(Filter).as_str()));
    while let Some(text) = rest {
        let (test, after) = parse_test(text).ok_or_else(refusal)?;
        tests.push(test);
        rest = after
            .split_at_checked(3)
            .filter(|(word, _)| word.eq_ignore_ascii_case("and"))
            .map(|(_, rest)| rest);
        if rest.is_none() && !after.is_empty() {
            return Err(refusal());
        }
    }
    let (view, database) = (call.view()?, call.database_name()?);
    call.session
        .permit_database(&view, (LIST, Describe), &database)
        .and_then(|()| view.database(&database))?;
    call.names_of_tables(|table| tests.iter().all(|holds| holds(table)))
}

pub(super) fn summaries(call: &Call<'_>) -> Answer {
    let (view, mut summaries) = (call.view()?, Vec::new());
    for database in call.databases(&view, call.get(Database))? {
        // A link to another account has no tables here.
        let Ok(home) = view.follow_database_link(&database) else { continue };
        for table in call.tables(&view, &home).if_present()?.into_iter().flatten() {
            let table = table?;
            summaries.push(fields! {1 => &database, 2 => &table.name, 3 => table_type(&table), 4 => table.parameter("comment"), 5 => CATALOG});
        }
    }
    Ok(Value::structs(summaries))
}

pub(super) fn columns(call: &Call<'_>) -> Answer {
    Ok(write_columns(call.named_table()?.columns()))
}

pub(super) fn columns_and_keys(call: &Call<'_>) -> Answer {
    let table = call.named_table()?;
    Ok(write_columns(&[table.columns(), table.keys()].concat()))
}
