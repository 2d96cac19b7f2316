//! `catalog-dump`: a catalog as JSON, DDL or a snapshot.

#![forbid(unsafe_code)]

mod common;

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use gluestore::interchange::{DumpFormat, DumpOptions, dump};
use gluestore::{Counts, Revision, View};

use crate::common::text::counted;
use crate::common::{Address, Failure, Outcome, StorePath};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One object with DatabaseList, TableList, Partitions and a list for each other kind
    Json,
    /// One object a line
    Ndjson,
    /// Athena's CREATE and ALTER statements
    Ddl,
    /// A DuckDB view over each table's files
    Duckdb,
    /// Statements for Spark SQL
    Spark,
    /// Resources of the AWS provider for Terraform or OpenTofu
    Terraform,
    /// CSV with a row for each column and nested field
    Columns,
    /// Everything, table versions too, compressed and checksummed
    Snapshot,
}

/// Writes a catalog as JSON, SQL, Terraform, CSV or a snapshot. It never changes the store.
#[derive(Parser)]
#[command(name = "catalog-dump", version)]
struct Arguments {
    #[command(flatten)]
    store: StorePath,
    /// Only this database
    #[arg(long, value_name = "DB")]
    database: Option<String>,
    /// Read the past: a commit number, a label, a branch, a date or time, or an age such as 2h
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
    /// Every version of each table too
    #[arg(long)]
    versions: bool,
    /// Write the passwords of connections and the secret arguments of jobs too
    #[arg(long)]
    secrets: bool,
    /// The layout of the output
    #[arg(long, value_enum, default_value = "json")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file, which appears only once it is whole
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    address: Address,
    /// Print a script that completes these flags in a shell, and do nothing else
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
}

fn dump_to_file(view: &View, options: &DumpOptions, path: &Path) -> Outcome<Counts> {
    let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()));
    // A device or a pipe cannot be replaced.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Ok(dump(view, options, File::create(path).map_err(named)?)?);
    }
    if gluestore::Store::is_at(path) {
        return Err(Failure::Usage(format!("{} is a store; give -o another name", path.display())));
    }
    Ok(gluestore::replace_file(path, |file| dump(view, options, file))?)
}

fn run(arguments: Arguments) -> Outcome {
    if let Some(shell) = arguments.completions {
        return common::print_completions::<Arguments>(shell);
    }
    let catalog = arguments.address.catalog_in(&common::open_read_only(arguments.store.get())?)?;
    let view = common::view_at(&catalog, arguments.at.as_ref())?;
    let mut options = DumpOptions::new().versions(arguments.versions).secrets(arguments.secrets).format(
        match arguments.format {
            Format::Json => DumpFormat::Json,
            Format::Ndjson => DumpFormat::Ndjson,
            Format::Ddl => DumpFormat::Ddl,
            Format::Duckdb => DumpFormat::DuckDb,
            Format::Spark => DumpFormat::Spark,
            Format::Terraform => DumpFormat::Terraform,
            Format::Columns => DumpFormat::Columns,
            Format::Snapshot => DumpFormat::Snapshot,
        },
    );
    if let Some(database) = arguments.database {
        options = options.database(database);
    }
    let Some(path) = arguments.output.filter(|path| path != Path::new("-")) else {
        if matches!(arguments.format, Format::Snapshot) && io::stdout().is_terminal() {
            return Err(Failure::Usage("a snapshot is not text; write it to a file with -o".to_owned()));
        }
        return Ok(dump(&view, &options, io::stdout().lock()).map(drop)?);
    };
    let spinner = common::spinner("dumping");
    let counts = dump_to_file(&view, &options, &path)?;
    drop(spinner);
    common::say(&format!(
        "Wrote {}, {} and {} of commit {} to {}.",
        counted(counts.databases, "database"),
        counted(counts.tables, "table"),
        counted(counts.partitions, "partition"),
        view.commit(),
        path.display()
    ));
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Arguments = common::arguments();
    arguments.store.busy_timeout.apply();
    common::finish(run(arguments))
}
