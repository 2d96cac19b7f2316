//! `gluestore`: import a catalog, look at it and its history, and serve it.

#![forbid(unsafe_code)]

mod audit;
mod backup;
mod blame;
mod branch;
mod changes;
#[path = "../common/mod.rs"]
mod common;
mod crawl;
mod deploy;
mod diff;
mod findings;
mod fingerprint;
mod health;
mod import;
mod inputs;
mod key;
mod label;
mod list;
mod log;
mod merge;
mod model;
mod model_reading;
mod names;
mod output;
mod partitions;
mod reading;
mod retention;
mod serve;
mod show;
mod sql;
#[cfg(feature = "sync")]
mod sync;
mod undo;
mod warehouse;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::common::{Address, BusyTimeout, DEFAULT_STORE, STORE_VARIABLE};

/// With a server's many threads, glibc's allocator holds on to several times what is in use.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A versioned store for AWS Glue Data Catalog metadata, in one file.
#[derive(Parser)]
#[command(
    version,
    after_help = "To start: gluestore import FILE or gluestore crawl FOLDER --database DB, then gluestore ls"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

/// The catalog that a command works on.
#[derive(clap::Args)]
#[command(next_help_heading = "Store", next_display_order = 100)]
struct Target {
    /// The store's file, or postgres://USER@HOST/DB
    #[arg(long, global = true, value_name = "PATH", env = STORE_VARIABLE, hide_env_values = true, default_value = DEFAULT_STORE)]
    store: PathBuf,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    busy_timeout: BusyTimeout,
}

#[derive(Subcommand)]
enum Command {
    /// Add and update tables, partitions, jobs and other objects from JSON or DDL, as one commit
    Import(import::Import),
    /// Find tables and partitions in a folder or a bucket of data files, as one commit
    Crawl(crawl::Crawl),
    /// List the databases, or the tables of one
    Ls(list::Ls),
    /// Show a table's definition
    Show(show::Show),
    /// List a table's versions, newest first
    Versions(list::Versions),
    /// List, count or filter a table's partitions
    Partitions(partitions::Partitions),
    /// Find tables in every database
    Search(list::Search),
    /// Show who changed what and when, newest first
    Log(log::Log),
    /// Name a commit, which keeps it from being pruned, or list the labels
    Label(label::Label),
    /// Show the commit that last changed each column, key and parameter of a table
    Blame(blame::Blame),
    /// Create or delete a branch of the whole store, or list the branches
    Branch(branch::Branch),
    /// Take a branch's changes into main, or into --branch, as one commit
    Merge(merge::Merge),
    /// Undo one commit and keep those after it, as a new commit
    Revert(merge::Revert),
    /// Compare two commits, stores, snapshots, exports or table versions
    Diff(diff::Diff),
    /// Print a hash that is the same wherever the content is
    Fingerprint(fingerprint::Fingerprint),
    /// Bring a table, a database or the catalog back to an earlier state, as a new commit
    Restore(undo::Restore),
    /// Rename a table or a database, or swap two tables, keeping versions and partitions
    Rename(undo::Rename),
    /// Show or set how much history and how many table versions are kept
    Retention(retention::Retention),
    /// Run CREATE, ALTER, DROP and SHOW statements, as one commit
    Sql(sql::Sql),
    /// Create, update or delete a stack from a CloudFormation template
    Deploy(deploy::Deploy),
    /// Mirror a live Glue catalog into the store, as one commit
    #[cfg(feature = "sync")]
    Pull(sync::Pull),
    /// Write the store's differences to a live Glue catalog
    #[cfg(feature = "sync")]
    Push(sync::Push),
    /// Keep a governed model of what the tables are meant to be
    #[command(subcommand)]
    Model(model::Command),
    /// Check files or the catalog against the model, and fail on drift
    Audit(audit::Audit),
    /// Answer AWS Glue clients over HTTP
    Serve(serve::Serve),
    /// Manage the keys that encrypt connection passwords
    Key(key::Key),
    /// Count what the catalog holds, and show what takes the space
    Stats(health::Stats),
    /// Read the whole store and check it
    Verify(health::Verify),
    /// Copy the store and its history to a folder or S3, or restore it from there
    Backup(backup::Backup),
    /// Copy what can be read of a damaged store into a new one
    Salvage(backup::Salvage),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let Arguments { command, target } = common::arguments();
    target.busy_timeout.apply();
    common::finish(match command {
        Command::Import(command) => command.run(&target),
        Command::Crawl(command) => command.run(&target),
        Command::Ls(command) => command.run(&target),
        Command::Show(command) => command.run(&target),
        Command::Versions(command) => command.run(&target),
        Command::Partitions(command) => command.run(&target),
        Command::Search(command) => command.run(&target),
        Command::Log(command) => command.run(&target),
        Command::Label(command) => command.run(&target),
        Command::Blame(command) => command.run(&target),
        Command::Branch(command) => command.run(&target),
        Command::Merge(command) => command.run(&target),
        Command::Revert(command) => command.run(&target),
        Command::Diff(command) => command.run(&target),
        Command::Fingerprint(command) => command.run(&target),
        Command::Restore(command) => command.run(&target),
        Command::Rename(command) => command.run(&target),
        Command::Retention(command) => command.run(&target),
        Command::Sql(command) => command.run(&target),
        Command::Deploy(command) => command.run(&target),
        #[cfg(feature = "sync")]
        Command::Pull(command) => command.run(&target),
        #[cfg(feature = "sync")]
        Command::Push(command) => command.run(&target),
        Command::Model(command) => command.run(&target),
        Command::Audit(command) => command.run(&target),
        Command::Backup(command) => command.run(&target),
        Command::Salvage(command) => command.run(&target),
        Command::Serve(command) => command.run(&target),
        Command::Key(command) => command.run(&target),
        Command::Stats(command) => command.run(&target),
        Command::Verify(command) => command.run(&target),
        Command::Completions { shell } => common::print_completions::<Arguments>(shell),
    })
}
