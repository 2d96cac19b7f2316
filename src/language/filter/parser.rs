//! Parses a filter and types it against the partition keys, in one pass.
//!
//! ```text
//! expr := and {OR and}      and := not {AND not}      not := NOT not | '(' expr ')' | test
//! test := key cmp lit | lit cmp key | key [NOT] IN '(' lit {',' lit} ')'
//!       | key [NOT] BETWEEN lit AND lit | key [NOT] LIKE lit | key IS [NOT] NULL
//! ```
//!
//! A NOT is pushed down to the tests as they are read, so the result has none.

use super::lexer::Token;
use super::like::Pattern;
use super::ranges::{FIT, Ranges, TOP};
use super::{Dialect, Expr, Fault, lexer};
use crate::base::codec::prefix_end;
use crate::base::error::Quoted;
use crate::model::Column;
use crate::model::name::folded;
use crate::model::value::{HIVE_NULL, KeyType};

const MAX_DEPTH: usize = 128;

/// Words that Glue's own parser will not take as a key's name.
const RESERVED: &str = "all and any as asc between by case column desc distinct else end exists from group having \
    in index is join key like limit not null on or order select set table then top union using values when where";

pub(super) fn parse(
    filter: &str,
    keys: &[Column],
    dialect: Dialect,
    backslashes: bool,
) -> Result<Expr, Fault> {
    let mut parser = Parser { tokens: lexer::tokens(filter, backslashes)?, next: 0, keys, dialect };
    let expr = parser.any(false, 0)?;
    match parser.peek(0) {
        Token::End => Ok(expr),
        _ => Err(parser.expected("AND, OR or the end")),
    }
}

struct Parser<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    keys: &'a [Column],
    dialect: Dialect,
}

struct Literal {
    at: usize,
    text: String,
    is_bare: bool,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(_, token)| token)
    }

    fn is_lenient(&self) -> bool {
        matches!(self.dialect, Dialect::Kind | Dialect::Hive)
    }

    fn here(&self) -> usize {
        self.tokens.get(self.next).map_or(0, |(at, _)| *at)
    }

    fn is_keyword(&self, ahead: usize, keyword: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let found = self.is_keyword(0, keyword);
        self.next += usize::from(found);
        found
    }

    fn symbol(&mut self, symbol: &'static str) -> bool {
        let found = *self.peek(0) == Token::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    fn require(&mut self, symbol: &'static str) -> Result<(), Fault> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("'{symbol}'"))) }
    }

    fn expected(&self, wanted: &str) -> Fault {
        let found = match self.peek(0) {
            Token::End => "the end".to_owned(),
            Token::Word(text) | Token::Bare(text) | Token::Symbol(text) => Quoted(text).to_string(),
            Token::Name(text) | Token::Text(text) | Token::DoubleQuoted(text) => Quoted(text).to_string(),
        };
        Fault::new(self.here(), format!("expected {wanted}, found {found}"))
    }

    fn any(&mut self, negated: bool, depth: usize) -> Result<Expr, Fault> {
        let mut terms = vec![self.all(negated, depth)?];
        while self.keyword("or") {
            terms.push(self.all(negated, depth)?);
        }
        Ok(Expr::join(terms, negated))
    }

    fn all(&mut self, negated: bool, depth: usize) -> Result<Expr, Fault> {
        let mut terms = vec![self.term(negated, depth)?];
        while self.keyword("and") {
            terms.push(self.term(negated, depth)?);
        }
        Ok(Expr::join(terms, !negated))
    }

    fn term(&mut self, negated: bool, depth: usize) -> Result<Expr, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::new(self.here(), format!("the filter nests deeper than {MAX_DEPTH} levels")));
        }
        if self.is_keyword(0, "not") && !self.not_is_a_key() {
            self.next += 1;
            return self.term(!negated, depth + 1);
        }
        if !self.at_bracketed_operand() && self.symbol("(") {
            let inner = self.any(negated, depth + 1)?;
            self.require(")")?;
            return Ok(inner);
        }
        self.test(negated)
    }

    /// A key may be called `not`; then an operator follows it.
    fn not_is_a_key(&self) -> bool {
        let operator = matches!(self.peek(1), Token::Symbol(symbol) if *symbol != "(")
            || ["in", "between", "like", "is"].iter().any(|word| self.is_keyword(1, word));
        operator && self.find_key("not").is_some()
    }

    /// Hive writes `(k) IN (...)`: brackets around a single token hold no condition.
    fn at_bracketed_operand(&self) -> bool {
        *self.peek(0) == Token::Symbol("(") && *self.peek(2) == Token::Symbol(")")
    }

    fn find_key(&self, name: &str) -> Option<usize> {
        let exact = self.keys.iter().position(|key| key.name == name);
        exact.or_else(|| self.keys.iter().position(|key| folded(&key.name) == folded(name)))
    }

    fn key(&mut self) -> Result<usize, Fault> {
        let bracketed = self.symbol("(");
        let is_unusual = || {
            matches!(self.peek(0), Token::Name(_)) || RESERVED.split(' ').any(|word| self.is_keyword(0, word))
        };
        if self.dialect == Dialect::Strict && is_unusual() {
            return Err(Fault::new(
                self.here(),
                "Glue cannot parse a key that is back-quoted or named like a keyword",
            ));
        }
        let name = match self.peek(0) {
            Token::Word(name) | Token::Bare(name) => *name,
            Token::Name(name) | Token::DoubleQuoted(name) => name,
            _ => return Err(self.expected("a partition key")),
        };
        let Some(position) = self.find_key(name) else {
            let names: Vec<String> = self.keys.iter().map(|key| Quoted(&key.name).to_string()).collect();
            let choice = if names.is_empty() {
                "the table has none".to_owned()
            } else {
                format!("use {}", names.join(", "))
            };
            return Err(Fault::new(
                self.here(),
                format!("{} is not a partition key; {choice}", Quoted(name)),
            ));
        };
        if KeyType::of(&self.keys[position]) == KeyType::Other {
            let message = format!(
                "Unknown type : '{}'; only string, integer, decimal, date and timestamp keys can be filtered on",
                self.keys[position].data_type.as_deref().unwrap_or_default().escape_debug()
            );
            return Err(Fault::new(self.here(), message));
        }
        self.next += 1;
        if bracketed {
            self.require(")")?;
        }
        Ok(position)
    }

    fn describe(&self, key: usize) -> String {
        let key = &self.keys[key];
        format!(
            "the {} key {}",
            key.data_type.as_deref().unwrap_or("string").escape_debug(),
            Quoted(&key.name)
        )
    }

    fn at_typed_literal(&self) -> bool {
        (self.is_keyword(0, "date") || self.is_keyword(0, "timestamp"))
            && matches!(self.peek(1), Token::Text(_))
    }

    fn literal(&mut self) -> Result<Literal, Fault> {
        let mut brackets = 0;
        while self.symbol("(") {
            brackets += 1;
        }
        self.next += usize::from(self.at_typed_literal());
        let at = self.here();
        let literal = match self.peek(0) {
            Token::Text(text) | Token::DoubleQuoted(text) => {
                Literal { at, text: text.clone(), is_bare: false }
            }
            Token::Bare(text) => Literal { at, text: (*text).to_owned(), is_bare: true },
            _ if self.is_keyword(0, "null") => {
                return Err(Fault::new(at, "nothing equals NULL; use IS NULL"));
            }
            _ => return Err(self.expected("a value, such as 'text' in single quotes or a number")),
        };
        self.next += 1;
        (0..brackets).try_for_each(|_| self.require(")"))?;
        Ok(literal)
    }

    /// The literal as a component of the key's type.
    fn component(&self, key: usize, literal: &Literal) -> Result<Vec<u8>, Fault> {
        let Literal { at, text, is_bare } = literal;
        let key_type = match KeyType::of(&self.keys[key]) {
            // A bound beyond the key's own width still orders its values.
            KeyType::Integer { .. } => KeyType::Integer { bits: 64 },
            other => other,
        };
        let is_numeric = matches!(key_type, KeyType::Integer { .. } | KeyType::Decimal);
        // Hive marks a number's type with a suffix.
        let suffixed = ["L", "S", "Y", "BD"].iter().find_map(|suffix| text.strip_suffix(suffix));
        let value = suffixed.filter(|_| *is_bare && is_numeric).unwrap_or(text);
        let mut component = Vec::new();
        let is_known_form = || [KeyType::Decimal, KeyType::Timestamp].iter().any(|form| form.fits(text));
        if self.dialect == Dialect::Strict && *is_bare && !KeyType::Decimal.fits(text) {
            return Err(Fault::new(*at, format!("Glue needs {} in single quotes", Quoted(text))));
        }
        if *is_bare && key_type == KeyType::String && !is_known_form() {
            return Err(Fault::new(
                *at,
                format!("{} is not a number or a date; put it in single quotes", Quoted(text)),
            ));
        }
        let lacks_time = key_type == KeyType::Timestamp && (!text.contains(':') || text.ends_with('.'));
        if (!lacks_time || self.is_lenient()) && key_type.put_fitting(value, &mut component).is_some() {
            return Ok(component);
        }
        let wanted = match key_type {
            _ if text == HIVE_NULL => "a value (use IS NULL to find it)",
            KeyType::Date => "a date like '2026-08-01'",
            KeyType::Timestamp => "a timestamp like '2026-08-01 12:00:00'",
            KeyType::Decimal => "a number",
            _ => "an integer",
        };
        Err(Fault::new(*at, format!("{} is not {wanted}, which {} needs", Quoted(text), self.describe(key))))
    }

    fn value(&mut self, key: usize) -> Result<Vec<u8>, Fault> {
        let literal = self.literal()?;
        self.component(key, &literal)
    }

    fn comparison(&mut self) -> Option<&'static str> {
        let Token::Symbol(symbol) = *self.peek(0) else { return None };
        let is_comparison = symbol.starts_with(['=', '<', '>', '!']);
        self.next += usize::from(is_comparison);
        is_comparison.then_some(symbol)
    }

    fn test(&mut self, negated: bool) -> Result<Expr, Fault> {
        let literal_first = match self.peek(usize::from(self.at_bracketed_operand())) {
            Token::Text(_) => true,
            Token::DoubleQuoted(_) => self.dialect == Dialect::Hive,
            Token::Bare(text) => self.find_key(text).is_none(),
            _ => self.at_typed_literal(),
        };
        if literal_first {
            let literal = self.literal()?;
            let operator = self.comparison().ok_or_else(|| self.expected("a comparison such as ="))?;
            let key = self.key()?;
            let mirrored = [("<", ">"), (">", "<"), ("<=", ">="), (">=", "<=")]
                .into_iter()
                .find(|(from, _)| *from == operator);
            let ranges = compare(mirrored.map_or(operator, |(_, to)| to), self.component(key, &literal)?);
            return Ok(Expr::within(key, ranges, negated));
        }
        let key = self.key()?;
        if let Some(operator) = self.comparison() {
            return Ok(Expr::within(key, compare(operator, self.value(key)?), negated));
        }
        if self.keyword("is") {
            return self.null_test(key, negated);
        }
        let negated = negated != self.keyword("not");
        if self.keyword("in") {
            self.require("(")?;
            let mut spans = Ranges::starting_with(self.value(key)?).into_spans();
            while self.symbol(",") {
                spans.extend(Ranges::starting_with(self.value(key)?).into_spans());
            }
            self.require(")")?;
            Ok(Expr::within(key, Ranges::union(spans), negated))
        } else if self.keyword("between") {
            let low = self.value(key)?;
            if !self.keyword("and") {
                return Err(self.expected("AND"));
            }
            Ok(Expr::within(key, Ranges::span(low, prefix_end(&self.value(key)?)), negated))
        } else if self.is_keyword(0, "like") {
            self.like_test(key, negated)
        } else {
            Err(self.expected("a comparison, IN, BETWEEN, LIKE or IS NULL"))
        }
    }

    fn null_test(&mut self, key: usize, negated: bool) -> Result<Expr, Fault> {
        let negated = negated != self.keyword("not");
        if !self.keyword("null") {
            return Err(self.expected("NULL"));
        }
        let mut null = Vec::new();
        KeyType::of(&self.keys[key]).put(HIVE_NULL, &mut null);
        let ranges =
            if self.dialect == Dialect::Strict { Ranges::union([]) } else { Ranges::starting_with(null) };
        Ok(Expr::Within { key, ranges: if negated { ranges.complement() } else { ranges } })
    }

    fn like_test(&mut self, key: usize, negated: bool) -> Result<Expr, Fault> {
        let refused = match KeyType::of(&self.keys[key]) {
            KeyType::Integer { .. } => Some("Integral"),
            KeyType::Decimal => Some("Decimal"),
            KeyType::Date if !self.is_lenient() => Some("Date"),
            KeyType::Timestamp if !self.is_lenient() => Some("Timestamp"),
            _ => None,
        };
        if let Some(kind) = refused {
            let message = format!(
                "{kind} data type doesn't support operation 'LIKE'; use a range on {}",
                self.describe(key)
            );
            return Err(Fault::new(self.here(), message));
        }
        self.next += 1;
        let mut pattern = self.literal()?.text;
        if self.dialect == Dialect::Hive {
            // Spark puts any text in a pattern as it is, so a backslash is no escape.
            pattern = pattern.replace('\\', "\\\\").replace(".*", "%").replace('.', "_");
        }
        Ok(Expr::Like { key, pattern: Pattern::new(&pattern), negated })
    }
}

fn compare(operator: &str, value: Vec<u8>) -> Ranges {
    match operator {
        "<" => Ranges::span(FIT.to_vec(), value),
        "<=" => Ranges::span(FIT.to_vec(), prefix_end(&value)),
        ">" => Ranges::span(prefix_end(&value), TOP.to_vec()),
        ">=" => Ranges::span(value, TOP.to_vec()),
        "<>" | "!=" => Ranges::starting_with(value).negated(),
        _ => Ranges::starting_with(value),
    }
}
