//! A diff's changes as text or JSON.

use std::io::{self, BufWriter, StdoutLock, Write};

use gluestore::ObjectKind;
use gluestore::history::{Change, Conflict, Detail, Edit};

use crate::common::Outcome;
use crate::common::text::{counted, printable};
use crate::names::full_name;

/// For each table, in text.
const PARTITIONS_SHOWN: u64 = 20;
const VALUE_CHARS_SHOWN: usize = 200;

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    pub changes: u64,
    breaking: u64,
    /// The table whose partitions are being listed, and how many were added, removed and changed.
    partitions: (String, [u64; 3]),
}

fn sign(edit: Edit) -> char {
    match edit {
        Edit::Added => '+',
        Edit::Removed => '-',
        _ => '~',
    }
}

fn marked(line: String, is_breaking: bool) -> String {
    printable(&line) + if is_breaking { "  [breaking]" } else { "" }
}

fn shortened(value: &str) -> String {
    match value.char_indices().nth(VALUE_CHARS_SHOWN) {
        Some((cut, _)) => format!("{}...", &value[..cut]),
        None if value.trim() != value || value.is_empty() => format!("{value:?}"),
        None => value.to_owned(),
    }
}

fn detail_line(detail: &Detail) -> String {
    let [from, to] =
        [&detail.from, &detail.to].map(|value| value.as_deref().map_or("none".to_owned(), shortened));
    let how = match detail.edit {
        Edit::Added => to,
        Edit::Removed => from,
        Edit::Moved => format!("moved from position {from} to {to}"),
        Edit::Retyped => format!("retyped from {from} to {to}"),
        _ => format!("{from} -> {to}"),
    };
    marked(format!("    {} {}: {how}", sign(detail.edit), detail.subject()), detail.is_breaking)
}

fn heading(change: &Change) -> String {
    marked(
        format!("{} {}", sign(change.edit), change.subject()),
        change.is_breaking && change.edit != Edit::Changed,
    )
}

/// Prints each with its three values, of which ours is the store's and theirs the live catalog's.
#[cfg(feature = "sync")]
pub fn print_conflicts(conflicts: &[Conflict]) -> Outcome {
    print_conflicts_between(["base: ", "store:", "live: "], conflicts)
}

/// Prints each with its three values under these headings.
pub fn print_conflicts_between(headings: [&str; 3], conflicts: &[Conflict]) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    for conflict in conflicts {
        writeln!(out, "! {}", printable(&format!("{}: {}", conflict.subject(), conflict.member)))?;
        for (side, value) in headings.into_iter().zip([&conflict.base, &conflict.ours, &conflict.theirs]) {
            writeln!(
                out,
                "    {side} {}",
                printable(&value.as_deref().map_or("none".to_owned(), shortened))
            )?;
        }
    }
    Ok(out.flush()?)
}

/// Prints as text what a commit changed.
pub fn print_commit(catalog: &gluestore::Catalog, commit: u64) -> Outcome {
    let (mut printer, after) = (Printer::new(false), catalog.view_at(commit)?);
    let before = catalog.view_at(catalog.store().commit_info(commit)?.parent)?;
    let summary = gluestore::history::Diff::new(&before, &after).for_each(|change| printer.print(&change))?;
    printer.finish(summary.hidden, "differences")
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self {
            out: BufWriter::new(io::stdout().lock()),
            json,
            changes: 0,
            breaking: 0,
            partitions: Default::default(),
        }
    }

    fn end_partitions(&mut self) -> io::Result<()> {
        let (table, [added, removed, changed]) = std::mem::take(&mut self.partitions);
        if added + removed + changed <= PARTITIONS_SHOWN {
            return Ok(());
        }
        let table = printable(&table);
        writeln!(
            self.out,
            "  {table}: {added} partitions added, {removed} removed and {changed} changed; --json lists them all"
        )
    }

    pub fn print(&mut self, change: &Change) -> Outcome {
        self.changes += 1;
        self.breaking += u64::from(change.is_breaking);
        if self.json {
            self.out.write_all(if self.changes == 1 { b"{\"Changes\": [\n" } else { b",\n" })?;
            return Ok(serde_json::to_writer(&mut self.out, change)?);
        }
        let table = full_name(&change.database_name, change.table_name.as_ref());
        if change.object != ObjectKind::Partition || table != self.partitions.0 {
            self.end_partitions()?;
        }
        if change.object == ObjectKind::Partition {
            self.partitions.0 = table;
            self.partitions.1
                [[Edit::Added, Edit::Removed].iter().position(|edit| *edit == change.edit).unwrap_or(2)] += 1;
            if self.partitions.1.iter().sum::<u64>() > PARTITIONS_SHOWN {
                return Ok(());
            }
        }
        writeln!(self.out, "{}", heading(change))?;
        Ok(change.details.iter().try_for_each(|detail| writeln!(self.out, "{}", detail_line(detail)))?)
    }

    pub fn finish(&mut self, hidden: u64, sought: &str) -> Outcome {
        self.end(hidden, sought, "")
    }

    /// Ends the changes of a push, and lists the differences that it leaves.
    #[cfg(feature = "sync")]
    pub fn finish_with_skipped(&mut self, skipped: &[Conflict]) -> Outcome {
        self.end(0, "changes to push", &format!(", \"Skipped\": {}", serde_json::to_string(skipped)?))?;
        if self.json { Ok(()) } else { print_conflicts(skipped) }
    }

    /// `members` go at the end of the JSON.
    fn end(&mut self, hidden: u64, sought: &str, members: &str) -> Outcome {
        let (changes, breaking) = (self.changes, self.breaking);
        self.end_partitions()?;
        if self.json {
            let start = if changes == 0 { "{\"Changes\": [" } else { "" };
            writeln!(
                self.out,
                "{start}\n], \"Count\": {changes}, \"Breaking\": {breaking}, \"Hidden\": {hidden}{members}}}"
            )?;
        }
        self.out.flush()?;
        if !self.json {
            let found = if changes == 0 {
                format!("No {sought}.")
            } else {
                format!("{}, {breaking} breaking.", counted(changes, "difference"))
            };
            let noise =
                format!(" Noise in {} is hidden; `diff --all` shows it.", counted(hidden, "other object"));
            crate::common::say(&(found + if hidden > 0 { &noise } else { "" }));
        }
        Ok(())
    }
}
