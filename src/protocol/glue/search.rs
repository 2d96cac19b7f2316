use std::cmp::Ordering::{Equal, Greater, Less};
use std::sync::Arc;

use super::call::{Answer, Call};
use super::databases::is_shown;
use super::fault::Outcome;
use super::paging::{Page, Position};
use super::pattern::passes;
use super::request::Request;
use crate::base::error::Result;
use crate::catalog::Search;
use crate::catalog::kinds::table::search::{text_field, time_field};
use crate::model::stream::ObjectWriter;
use crate::model::{Table, Text};

fn search_of(request: &Request) -> Outcome<Search> {
    request.filters.iter().try_fold(Search::new(&request.search_text), |search, filter| {
        if time_field(&Table::default(), &filter.key).is_none() {
            return Ok(search.field(&filter.key, &filter.value));
        }
        let accepted: &[_] = match filter.comparator.as_deref() {
            Some("GREATER_THAN") => &[Greater],
            Some("GREATER_THAN_EQUALS") => &[Greater, Equal],
            Some("LESS_THAN") => &[Less],
            Some("LESS_THAN_EQUALS") => &[Less, Equal],
            _ => &[Equal],
        };
        Ok(search.time(&filter.key, accepted, filter.value.parse()?))
    })
}

fn names(table: &Table) -> Vec<Text> {
    vec![table.database_name.clone().unwrap_or_default(), table.name.clone()]
}

/// The names of a sorted search's matches, in order.
pub(super) type Ranking = Arc<[Position]>;

pub(super) fn search(call: &mut Call<'_>) -> Answer {
    let (page, search, mut writer) =
        (Page::of(call, 100)?, search_of(&call.request)?, ObjectWriter::default());
    let view = &page.view;
    // A hidden column must not be what makes a table match.
    let is_shown = |item: &Result<Table>| {
        passes(item, |table| {
            is_shown(&call.request, table.federated_table.is_some())
                && (call.session.guard.is_none() || search.matches(table))
        })
    };
    let matches = |database: &str, table: &str| {
        call.session
            .tables("glue:SearchTables", view, view.search_after(&search, database, table))
            .filter(is_shown)
    };
    let mut put = |out: &mut Vec<u8>, table| writer.put(out, call.present(view, table));
    let Some(order) = call.request.sort_criteria.first() else {
        return page.answer("TableList", matches(page.after_name(0), page.after_name(1)), names, put);
    };
    let rank = || {
        let ranked = matches("", "").map(|table| {
            let table = table?;
            let text = text_field(&table, &order.field_name).map(str::to_lowercase);
            Ok((time_field(&table, &order.field_name), text, names(&table)))
        });
        let mut ranked = ranked.collect::<Result<Vec<_>>>()?;
        ranked.sort_unstable_by(|a, b| if order.sort == "DESC" { b.cmp(a) } else { a.cmp(b) });
        Ok(ranked.into_iter().map(|(.., names)| names).collect())
    };
    let ranked = call.glue.rankings.get_or(&page, rank)?;
    // The number is only a hint, as the ranking may have been made anew under other permissions.
    let is_last = |names: &Position| page.after.as_ref().is_some_and(|after| after.starts_with(names));
    let hinted = page.after_name(2).parse().ok().filter(|at| ranked.get::<usize>(*at).is_some_and(is_last));
    let given = hinted.or_else(|| ranked.iter().position(is_last)).map_or(0, |last| last + 1);
    let rest = ranked.iter().enumerate().skip(given).filter_map(|(at, names)| {
        let listed = view
            .table(&names[0], &names[1])
            .and_then(|table| call.session.listed("glue:SearchTables", view, table));
        Some(listed.transpose().filter(is_shown)?.map(|table| (at, table)))
    });
    let position = |(at, table): &(usize, Table)| [names(table), vec![at.to_string().into()]].concat();
    page.answer("TableList", rest, position, |out, (_, table)| put(out, table))
}
