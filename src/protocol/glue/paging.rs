//! Pages of a listing. A token holds a commit and a position, so the service keeps nothing between them.

use std::iter::Peekable;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::call::{Answer, Call, drop_nulls};
use super::fault::{Fault, Outcome};
use crate::base::error::{ErrorKind, Result};
use crate::catalog::View;
use crate::engine::CommitId;
use crate::model::Text;
use crate::model::name::folded;
use crate::model::stream::{put_json, put_member, put_name};

pub(super) const SEAL_LEN: usize = 12;
/// After this many items a page makes room for the rest.
const SAMPLE: usize = 16;
const MAX_RESERVED: usize = 7 << 20;

/// The names or values of the last item given.
pub(super) type Position = Vec<Text>;

pub(super) struct Page<'c> {
    call: &'c Call<'c>,
    pub(super) view: Arc<View>,
    /// `None` until an item has been given.
    pub(super) after: Option<Position>,
    pub(super) size: usize,
    /// Whether to give a token even after the last item, as Glue may.
    pub(super) trails: bool,
}

/// Ties a token to its listing and, through its commit's id, to the stores that have that commit. It is no secret.
fn seal(call: &Call<'_>, view: &View, content: &[u8]) -> Outcome<[u8; SEAL_LEN]> {
    let commit = (!view.is_open()).then(|| CommitId::read(&view.reader()?, view.commit())).transpose()?;
    let (request, mut scope) = (&call.request, content.to_vec());
    let names = (folded(&request.database_name), folded(&request.table_name));
    let narrowing = (
        &request.expression,
        request.segment,
        &request.pattern,
        &request.function_type,
        &request.resource_share_type,
    );
    let search = (&request.search_text, &request.filters, &request.sort_criteria);
    put_json(
        &mut scope,
        &(
            call.operation,
            call.catalog().account(),
            call.catalog().region(),
            commit,
            names,
            narrowing,
            search,
        ),
    );
    let may_vary = ["NextToken", "MaxResults", "AuditContext", "QuerySessionContext"];
    let others = call.parsed.get().and_then(Value::as_object).into_iter().flatten();
    others
        .filter(|(name, _)| !may_vary.contains(&name.as_str()))
        .for_each(|member| put_json(&mut scope, &member));
    let hash = blake3::hash(&scope);
    Ok(std::array::from_fn(|index| hash.as_bytes()[index]))
}

pub(super) fn foreign_token() -> Fault {
    Fault::invalid("Invalid token value")
}

impl<'c> Page<'c> {
    /// The page that a request asks for. It has `size` items unless the request says otherwise.
    pub(super) fn of(call: &'c Call<'c>, size: usize) -> Outcome<Self> {
        let size = call.request.max_results.map_or(size, |asked| asked.try_into().unwrap_or(0));
        if size == 0 {
            return Err(Fault::invalid("MaxItems has to be a positive number"));
        }
        if call.request.next_token.is_empty() {
            let size = if call.glue.strict { size.div_ceil(2) } else { size };
            return Ok(Self { call, view: call.view()?, after: None, size, trails: false });
        }
        let token = URL_SAFE_NO_PAD.decode(&*call.request.next_token).map_err(|_| foreign_token())?;
        let (content, stated) = token.split_last_chunk().ok_or_else(foreign_token)?;
        let (commit, after): (u64, _) = serde_json::from_slice(content).map_err(|_| foreign_token())?;
        let own = call.scope.view_of(call.catalog())?.filter(|view| view.commit() == commit);
        let view =
            own.map_or_else(|| call.catalog().view_at(commit), Ok).map_err(|error| match error.kind() {
                ErrorKind::Expired => Fault::invalid(format_args!(
                    "The token has expired, so list again from the start: {error}"
                )),
                ErrorKind::NotFound => foreign_token(),
                _ => error.into(),
            })?;
        if seal(call, &view, content)? != *stated {
            return Err(foreign_token());
        }
        Ok(Self { call, view: view.into(), after, size, trails: false })
    }

    /// One part of the position. Before the first item it is empty, which sorts before every name.
    pub(super) fn after_name(&self, part: usize) -> &str {
        self.after.as_ref().and_then(|position| position.get(part)).map_or("", Text::as_str)
    }

    /// The token for what comes after a position.
    pub(super) fn token(&self, after: Option<&Position>) -> Outcome<String> {
        let mut token = Vec::new();
        put_json(&mut token, &(self.view.commit(), after));
        token.extend(seal(self.call, &self.view, &token)?);
        Ok(URL_SAFE_NO_PAD.encode(token))
    }

    /// Answers with the first of `items` as the list `name`, and a token if there are more.
    pub(super) fn answer<T>(
        &self,
        name: &str,
        items: impl Iterator<Item = Result<T>>,
        position: impl Fn(&T) -> Position,
        mut put: impl FnMut(&mut Vec<u8>, T),
    ) -> Answer {
        let put_next = |items: &mut Peekable<_>, out: &mut Vec<u8>, wants_position: bool| {
            let Some(item): Option<T> = Option::transpose(items.next())? else { return Ok(None) };
            let position = wants_position.then(|| position(&item));
            put(out, item);
            Ok(position)
        };
        self.answer_from(name, items.peekable(), |items| Ok(items.peek().is_some()), put_next)
    }

    /// The same for a source that lends its items. `put_next` gives the item's position when it is asked to.
    pub(super) fn answer_from<S>(
        &self,
        name: &str,
        mut source: S,
        has_next: impl Fn(&mut S) -> Result<bool>,
        mut put_next: impl FnMut(&mut S, &mut Vec<u8>, bool) -> Result<Option<Position>>,
    ) -> Answer {
        let (mut out, mut last) = (b"{".to_vec(), None);
        put_name(&mut out, name);
        out.push(b'[');
        for index in 0..self.size {
            if !has_next(&mut source)? {
                break;
            }
            out.extend_from_slice(if index == 0 { b"" } else { b"," });
            last = put_next(&mut source, &mut out, index + 1 == self.size || self.trails)?;
            // A long page would otherwise be copied each time that it doubles.
            if index == SAMPLE {
                out.reserve((out.len() / SAMPLE * self.size.min(1000)).min(MAX_RESERVED));
            }
        }
        out.push(b']');
        if has_next(&mut source)? || (self.trails && last.is_some()) {
            put_member(&mut out, "NextToken", Some(&self.token(last.as_ref().or(self.after.as_ref()))?));
        }
        out.push(b'}');
        Ok(out)
    }

    /// Tells this listing, for this caller, from every other.
    pub(super) fn id(&self) -> Outcome<[u8; SEAL_LEN]> {
        seal(self.call, &self.view, self.call.caller.arn().as_bytes())
    }
}

impl<'c> Page<'c> {
    /// For an operation that reads its request as JSON, all of which the token is then tied to.
    pub(super) fn of_json(call: &'c Call<'c>, size: usize) -> Outcome<Self> {
        call.json();
        Self::of(call, size)
    }

    /// `items` are positions in rising order, each with its JSON unless the caller may not see it or did not ask for it.
    pub(super) fn answer_json(
        &self,
        name: &str,
        items: impl Iterator<Item = Result<(Text, Option<Value>)>>,
    ) -> Answer {
        let is_new = |position: &Text| self.after.is_none() || position.as_str() > self.after_name(0);
        let items = items.filter_map(|item| {
            item.map(|(position, json)| json.filter(|_| is_new(&position)).map(|json| (position, json)))
                .transpose()
        });
        self.answer(
            name,
            items,
            |(position, _)| vec![position.clone()],
            |out, (_, mut json)| {
                drop_nulls(&mut json);
                put_json(out, &json);
            },
        )
    }
}
