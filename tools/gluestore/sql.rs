//! `sql`.

use std::io::Read;

use gluestore::model::Column;
use gluestore::sql::{self, Answer};
use gluestore::{Revision, Store};
use serde_json::json;

use crate::common::text::{printable, printable_lines};
use crate::common::{self, Failure, Outcome};
use crate::inputs::Variables;
use crate::output::or_blank;
use crate::warehouse::WarehouseFlags;
use crate::{Target, changes, output};

const MAX_SCRIPT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "For example: gluestore sql \"ALTER TABLE lake.events ADD COLUMNS (country string) CASCADE\""
)]
pub struct Sql {
    /// One or more statements in Athena's or Spark's DDL; - is standard input
    #[arg(allow_hyphen_values = true)]
    statement: String,
    /// The database of the tables that name none
    #[arg(long, value_name = "DB", default_value = "default")]
    database: String,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    warehouses: WarehouseFlags,
    /// What a plain CREATE TABLE makes: hive or iceberg
    #[arg(long, value_name = "FORMAT", default_value = "hive", value_parser = ["hive", "iceberg"], hide_possible_values = true, env = "GLUESTORE_DEFAULT_FORMAT")]
    default_format: String,
    /// Run SHOW or DESCRIBE on the past: a commit number, a label, a branch, a date or time, or an age such as 2h
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
    /// Show the difference that it would make, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The commit's message [default: the start of the statement]
    #[arg(short, long)]
    message: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn print(answer: &Answer) -> Outcome {
    match answer {
        Answer::Names(names) if !names.is_empty() => {
            output::line(&Vec::from_iter(names.iter().map(|name| printable(name))).join("\n"))
        }
        Answer::Ddl(text) => output::line(&printable_lines(text.trim_end())),
        Answer::Properties(properties) => output::columns(
            &[],
            properties.iter().map(|(name, value)| Ok(vec![name.to_string(), value.to_string()])),
        )
        .map(drop),
        Answer::Description { columns, keys, properties, .. } => {
            let row = |column: &Column, role: &str| {
                Ok(vec![
                    column.name.to_string(),
                    or_blank(column.data_type.as_ref()),
                    role.to_owned(),
                    or_blank(column.comment.as_ref()),
                ])
            };
            let rows = columns
                .iter()
                .map(|column| row(column, ""))
                .chain(keys.iter().map(|key| row(key, "partition")));
            output::columns(&["COLUMN", "TYPE", "KEY", "COMMENT"], rows)?;
            if properties.is_empty() {
                return Ok(());
            }
            output::line("").and_then(|()| print(&Answer::Properties(properties.clone())))
        }
        Answer::Note(note) => {
            common::note(note);
            Ok(())
        }
        _ => Ok(()),
    }
}

impl Sql {
    fn text(&self) -> Outcome<String> {
        if self.statement != "-" {
            return Ok(self.statement.clone());
        }
        let mut text = String::new();
        match std::io::stdin().take(MAX_SCRIPT_BYTES + 1).read_to_string(&mut text) {
            Ok(len) if len as u64 <= MAX_SCRIPT_BYTES => Ok(text),
            Ok(_) => {
                Err(Failure::Usage("the script is longer than 64 MiB; split it, or use import".to_owned()))
            }
            Err(cause) => Err(Failure::Usage(format!("cannot read standard input: {cause}"))),
        }
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let text = self.text()?;
        let script = self
            .warehouses
            .foreign()
            .into_iter()
            .fold(sql::Sql::parse_with(&text, &self.database, self.variables.pairs()?)?, sql::Sql::warehouse);
        if script.is_query() || self.at.is_some() {
            let catalog = target.address.catalog_in(&common::open_read_only(&target.store)?)?;
            let answers = script.query(&common::view_at(&catalog, self.at.as_ref())?)?;
            return if self.json {
                output::json(&json!({"Answers": answers}))
            } else {
                answers.iter().try_for_each(print)
            };
        }
        let script = script.data(crate::crawl::any_data(), &crate::crawl::view_before(target)?);
        let run = |store: Store| {
            let mut catalog = target.address.as_user_in(&store)?;
            if self.warehouses.foreign().is_none() {
                catalog = self.warehouses.attach(catalog, self.default_format.parse()?, self.dry_run)?;
            }
            if self.default_format == "iceberg"
                && (self.warehouses.foreign().is_some() || self.warehouses.open()?.is_none())
            {
                return Err(Failure::Usage(
                    "--default-format iceberg needs a --warehouse in a folder or S3".to_owned(),
                ));
            }
            let committed = catalog.write(|tx| {
                tx.set_message(self.message.clone().unwrap_or_else(|| script.message()));
                script.run(tx)
            })?;
            Ok((catalog, committed))
        };
        let (catalog, committed) = common::change_or_create(&target.store, self.dry_run, run)?;
        let (changed, answers) = (committed.changed(), committed.value());
        if self.json {
            let commit = (changed && !self.dry_run).then(|| committed.number());
            return output::json(
                &json!({"Commit": commit, "Changed": changed, "DryRun": self.dry_run, "Answers": answers}),
            );
        }
        answers.iter().try_for_each(print)?;
        if self.dry_run && changed {
            changes::print_commit(&catalog, committed.number())?;
        }
        output::conclusion(&committed, self.dry_run)
    }
}
