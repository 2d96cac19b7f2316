//! Data on standard output, as columns or as JSON.

use std::io::{self, BufWriter, Write};

use comfy_table::{ColumnConstraint, Table, Width, presets};
use serde::Serialize;

use crate::common::Outcome;
use crate::common::text::printable;

/// Rows are aligned this many at a time, so that a long list streams.
const ROWS_PER_BLOCK: usize = 1000;
const WIDEST_CELL: usize = 2000;

pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn line(text: &str) -> Outcome {
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn cell(text: &str) -> String {
    let text = printable(text);
    match text.char_indices().nth(WIDEST_CELL) {
        Some((cut, _)) => format!("{}... (--json has the rest)", &text[..cut]),
        None => text,
    }
}

/// Prints rows in aligned columns, under `header` unless that is empty. Returns how many.
pub fn columns(header: &[&str], rows: impl IntoIterator<Item = Outcome<Vec<String>>>) -> Outcome<u64> {
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut rows, mut widths, mut count) = (rows.into_iter().peekable(), Vec::new(), 0);
    while rows.peek().is_some() {
        let mut block = Table::new();
        block.load_style(presets::NOTHING);
        if count == 0 && !header.is_empty() {
            block.add_row(header.iter().map(|name| cell(name)));
        }
        for row in rows.by_ref().take(ROWS_PER_BLOCK) {
            block.add_row(row?.iter().map(|text| cell(text)));
            count += 1;
        }
        let needed = block.column_max_content_widths();
        widths.resize(needed.len().max(widths.len()), 0);
        for ((column, width), needed) in block.column_iter_mut().zip(&mut widths).zip(needed) {
            *width = needed.max(*width);
            column
                .set_padding((0, 2))
                .set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(*width + 2)));
        }
        writeln!(out, "{}", block.trim_fmt())?;
    }
    out.flush()?;
    Ok(count)
}

/// Prints the labelled values that are not blank.
pub fn facts<'l>(facts: impl IntoIterator<Item = (&'l str, String)>) -> Outcome {
    let present = facts.into_iter().filter(|(_, value)| !value.is_empty());
    columns(&[], present.map(|(label, value)| Ok(vec![format!("{label}:"), value]))).map(drop)
}

/// Says what a command that may have made a commit came to.
pub fn conclusion<T>(committed: &gluestore::Committed<T>, is_dry_run: bool) -> Outcome {
    line(&match (is_dry_run, committed.changed()) {
        (true, _) => "Dry run: nothing was stored.".to_owned(),
        (false, true) => format!("Stored as commit {}.", committed.number()),
        (false, false) => format!("Nothing changed, so the store stays at commit {}.", committed.number()),
    })
}

pub fn json(value: &impl Serialize) -> Outcome {
    line(&serde_json::to_string_pretty(value)?)
}

/// Streams `{"name": [...]}` with an item on each line.
pub fn json_list(name: &str, items: impl IntoIterator<Item = gluestore::Result<impl Serialize>>) -> Outcome {
    json_with_list(&serde_json::json!({}), name, items)
}

/// [`json_list`] after the members of `head`, which is an object.
pub fn json_with_list(
    head: &impl Serialize,
    name: &str,
    items: impl IntoIterator<Item = gluestore::Result<impl Serialize>>,
) -> Outcome {
    let (mut out, head) =
        (BufWriter::with_capacity(64 << 10, io::stdout().lock()), serde_json::to_string(head)?);
    write!(out, "{}{}\"{name}\": [", &head[..head.len() - 1], if head == "{}" { "" } else { ",\n" })?;
    for (index, item) in items.into_iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut out, &item?)?;
    }
    out.write_all(b"\n]}\n")?;
    Ok(out.flush()?)
}
