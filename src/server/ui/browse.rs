//! The front page, and lists of tables.

use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::address::Address;
use super::page::{Content, Page};
use super::parts::{PAGE_ROWS, code, facts, grid, heading, number, one_page, pager, properties, text, time};
use super::table::{gone, link};
use crate::base::error::{ErrorKind, Result};
use crate::catalog::Search;
use crate::model::secret::hidden_if_secret;
use crate::model::{Table, TableFormat};
use crate::services::access::guard::{Target, is_allowed};

/// The first search reads every table, so it shows what it has after this long, and offers to go on.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const FORMATS: [&str; 6] = ["hive", "parquet", "iceberg", "delta", "hudi", "view"];

fn search_form(address: &Address) -> Markup {
    html! { form .bar action="./tables" role="search" {
        (address.hidden_fields(&["q", "format"]))
        input .wide type="search" name="q" value=(address.text("q")) aria-label="Search" placeholder="Tables, columns, comments, properties";
        select name="format" aria-label="Format" {
            option value="" { "Any format" }
            @for format in FORMATS { option selected[format == address.text("format")] { (format) } }
        }
        button { "Search" }
    } }
}

fn how_to_fill() -> Markup {
    html! { .notice {
        p { strong { "This catalog is empty." } " Any of these fills it:" }
        pre {
            "gluestore import FILE    # JSON from `aws glue get-tables`, or Athena's DDL\n"
            "gluestore pull           # a live Glue catalog\n"
            "gluestore sql 'CREATE DATABASE lake'"
        }
        p { "Or point an AWS client at this server with " code { "AWS_ENDPOINT_URL" } "." }
    } }
}

fn catalogs(page: &Page<'_>) -> Result<Markup> {
    let (own, mut others) = (&page.session.catalog, Vec::new());
    for other in own.siblings()? {
        if (other.account(), other.region()) != (own.account(), own.region())
            && page.may_list(other.account(), other.region())?
        {
            others.push(other);
        }
    }
    Ok(html! { @if !others.is_empty() {
        h2 { "Other catalogs in this store" }
        ul .chips { @for other in others { li {
            a href=(page.address.to("").with("account", other.account()).with("region", other.region())) { (other.account()) " · " (other.region()) }
        } } }
    } })
}

pub(super) fn front(page: &Page<'_>) -> Result<Content> {
    page.require("glue:GetDatabases", Target::Catalog)?;
    let (address, view) = (page.address, &page.view);
    let listed = view.databases_after(address.text("after")).map(|database| {
        database.and_then(|database| {
            Ok(page.session.lists_database("glue:GetDatabases", view, &database.name)?.then_some(database))
        })
    });
    let (databases, beyond) = one_page(listed.filter_map(Result::transpose))?;
    // A count would tell of tables that the visitor may not see.
    let shows_counts = page.session.guard.is_none();
    let rows = html! { @for database in &databases { tr {
        td { a href=(address.to("tables").with("db", &database.name)) { (database.name.as_str()) } }
        @if shows_counts { td .number { (number(view.table_count(&database.name)?)) } }
        td { (database.description.as_deref().unwrap_or_default()) }
    } } };
    let body = html! {
        h1 { "Databases" }
        @if !databases.is_empty() {
            (search_form(&address.to("tables")))
            (grid(if shows_counts { &["Database", "#Tables", "Description"] } else { &["Database", "Description"] }, rows))
        } @else if shows_counts && view.databases().next().is_none() && !page.is_past() { (how_to_fill()) }
        @else { p .quiet { "There is no database to show." } }
        (pager(address, beyond.and(databases.last()).map(|last| address.with("after", &last.name))))
        (catalogs(page)?)
    };
    Ok(Content { title: "Databases".to_owned(), body })
}

/// The tables of one page, and where the next one starts.
fn find(page: &Page<'_>, database: &str) -> Result<(Vec<Table>, Option<Address>)> {
    let (address, view, began) = (page.address, &page.view, Instant::now());
    let format: Option<TableFormat> =
        Some(address.text("format")).filter(|format| !format.is_empty()).map(str::parse).transpose()?;
    let search = Search::new(address.text("q"));
    let (action, all): (_, Box<dyn Iterator<Item = _>>) = match database {
        "" => (
            "glue:SearchTables",
            Box::new(view.candidates_after(&search, address.text("after_db"), address.text("after"))),
        ),
        _ => ("glue:GetTables", Box::new(view.candidates_in(&search, database, address.text("after"))?)),
    };
    let resume = |last: &Table| {
        address.with("after_db", last.database_name.as_deref().unwrap_or_default()).with("after", &last.name)
    };
    let mut found = Vec::new();
    for table in all {
        let table = table?;
        let late = (began.elapsed() > TIME_LIMIT).then(|| resume(&table));
        if format.is_none_or(|format| table.format() == format)
            && search.matches(&table)
            && let Some(table) = page.session.listed(action, view, table)?
        {
            // What is hidden must not be found either.
            found.extend(Some(table.without_secrets()).filter(|shown| search.matches(shown)));
        }
        if found.len() > PAGE_ROWS {
            found.pop();
            let next = found.last().map(resume);
            return Ok((found, next));
        }
        // The address names the last table that was looked at, so that must be one for the visitor's eyes.
        if late.is_some() && page.session.guard.is_none() {
            return Ok((found, late));
        }
    }
    Ok((found, None))
}

fn about_database(page: &Page<'_>, name: &str) -> Result<(Markup, Markup)> {
    if !is_allowed(page.require_database("glue:GetDatabase", name))? {
        return Ok((html! {}, html! {}));
    }
    let database = page.view.database(name)?;
    let location = database.location_uri.as_deref().map(|location| hidden_if_secret("", location));
    Ok((
        html! {
            @if let Some(target) = &database.target_database {
                (link(page, [&target.catalog_id, &target.region], target.database_name.as_deref().unwrap_or_default(), ""))
            }
            (facts([("Description", text(database.description.as_ref())), ("Location", code(location))]))
        },
        properties("Properties", database.parameters.as_ref()),
    ))
}

pub(super) fn tables(page: &Page<'_>) -> Result<Content> {
    let (address, database) = (page.address, page.names().0);
    match database {
        "" => page.require("glue:SearchTables", Target::Catalog)?,
        _ => page.require_database("glue:GetTables", database)?,
    }
    let (tables, next) = match find(page, database) {
        Err(missing) if missing.kind() == ErrorKind::NotFound => return gone(page, missing),
        found => found?,
    };
    let (about, more) =
        if database.is_empty() { (html! {}, html! {}) } else { about_database(page, database)? };
    let rows = html! { @for table in &tables { tr {
        @let home = table.database_name.as_deref().unwrap_or_default();
        td { a href=(address.to_table("table", home, &table.name)) { @if database.is_empty() { (home) "." } (table.name.as_str()) } }
        td { span .badge { (table.format().to_string()) } }
        td .number { (table.effective_columns().len()) }
        td { @if let Some(updated) = table.update_time { (time(updated)) } }
        td { (table.description.as_deref().unwrap_or_default()) }
    } } };
    let body = html! {
        @if database.is_empty() { h1 { "Search" } } @else { (heading(page, "tables")) (about) }
        (search_form(address))
        @if !tables.is_empty() { (grid(&["Table", "Format", "#Columns", "Updated", "Description"], rows)) }
        @if tables.len() < PAGE_ROWS && next.is_some() { p .quiet { "The search has not reached the end. The next page goes on with it." } }
        @else if tables.is_empty() { p .quiet { "There is no table to show." } }
        (pager(address, next))
        (more)
    };
    Ok(Content { title: if database.is_empty() { "Search" } else { database }.to_owned(), body })
}
