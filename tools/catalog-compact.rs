//! `catalog-compact`: reclaims a store's space, and prunes it if asked to.

#![forbid(unsafe_code)]

mod common;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gluestore::{CompactReport, Keep, Retention};

use crate::common::text::{counted, size};
use crate::common::{Outcome, StorePath};

/// Reclaims a store's space. With no flags it loses nothing.
///
/// It works beside other programs that use the store, and may be stopped at any point.
#[derive(Parser)]
#[command(name = "catalog-compact", version)]
struct Arguments {
    #[command(flatten)]
    store: StorePath,
    /// Prune history beyond an age such as 30d, or beyond the latest N commits
    #[arg(long, value_name = "AGE|N")]
    keep_history: Option<Keep>,
    /// Delete all but the newest N versions of each table, or those of the last AGE; the current one counts
    #[arg(long, value_name = "N|AGE")]
    keep_versions: Option<Keep>,
    /// Report what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Write a compacted copy to this new file or to postgres://USER@HOST/DB, and leave the store as it is
    #[arg(long, value_name = "NEW")]
    into: Option<PathBuf>,
    /// Print a script that completes these flags in a shell, and do nothing else
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
}

fn compact(arguments: &Arguments) -> Outcome<CompactReport> {
    let mut rule = Retention::new();
    (rule.history, rule.versions) = (arguments.keep_history, arguments.keep_versions);
    let _spinner = common::spinner("compacting");
    Ok(match &arguments.into {
        _ if arguments.dry_run => common::open_read_only(arguments.store.get())?.compact_dry_run(rule)?,
        Some(copy) => common::open_read_only(arguments.store.get())?.compact_into(copy, rule)?,
        None => {
            let store = common::open_to_change(arguments.store.get())?;
            let mut report = store.compact(rule)?;
            store.close()?;
            // Closing the store has added a few pages of bookkeeping.
            report.bytes_after =
                arguments.store.get().metadata().map(|file| file.len()).ok().or(report.bytes_after);
            report
        }
    })
}

fn run(arguments: &Arguments) -> Outcome {
    if let Some(shell) = arguments.completions {
        return common::print_completions::<Arguments>(shell);
    }
    let report = compact(arguments)?;
    let mut out = io::stdout().lock();
    match &arguments.into {
        _ if arguments.dry_run => writeln!(out, "Dry run: nothing was changed.")?,
        Some(copy) => writeln!(out, "Wrote {}.", common::shown(copy))?,
        None => {}
    }
    for (label, bytes) in [("before:  ", report.bytes_before), ("after:   ", report.bytes_after)] {
        let bytes = bytes.unwrap_or_default();
        writeln!(out, "{label} {} ({bytes} bytes)", size(bytes))?;
    }
    writeln!(
        out,
        "history:  {} pruned; commits {} to {} can be read",
        counted(report.commits_pruned, "commit"),
        report.oldest_commit,
        report.latest_commit
    )?;
    writeln!(out, "versions: {} deleted", report.versions_deleted)?;
    writeln!(
        out,
        "removed:  {} and {} that nothing could reach",
        counted(report.rows_collected, "row"),
        counted(report.blobs_collected, "blob")
    )?;
    if !arguments.dry_run && arguments.into.is_none() {
        let (longest, total) = (report.longest_pause, report.total_pause);
        writeln!(out, "writers:  paused for {longest:.1?} at the longest, {total:.1?} in all")?;
    }
    let is_file = !gluestore::Store::is_url(arguments.store.get());
    if is_file && report.shrunk && report.bytes_after > report.bytes_before {
        common::note("the file grew, by what was written meanwhile or by a few pages of bookkeeping");
    }
    if !is_file && arguments.into.is_none() {
        common::note(
            "PostgreSQL's tables count what was freed until it has vacuumed them; a dry run gives the size as a file",
        );
    }
    if !report.shrunk {
        common::note("a backup or a check kept the pages from being moved; the free space will be reused");
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Arguments = common::arguments();
    arguments.store.busy_timeout.apply();
    common::finish(run(&arguments))
}
