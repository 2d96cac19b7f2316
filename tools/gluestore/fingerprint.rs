//! `fingerprint`.

use serde_json::json;

use crate::common::Outcome;
use crate::names::{Subject, with_subject, with_table};
use crate::reading::Reading;
use crate::{Target, output};

#[derive(clap::Args)]
pub struct Fingerprint {
    /// A database, or a table's definition [default: the whole catalog]
    #[arg(value_name = "DB[.TABLE]")]
    subject: Option<String>,
    /// Of the table's partitions, not its definition
    #[arg(long, requires = "subject")]
    partitions: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Fingerprint {
    pub fn run(&self, target: &Target) -> Outcome {
        let view = self.reading.view(target)?;
        let fingerprint = match &self.subject {
            None => view.fingerprint()?,
            Some(path) if self.partitions => {
                with_table(path, |(database, table)| view.partitions_fingerprint(database, table))?
            }
            Some(path) => with_subject(path, |subject| match subject {
                Subject::Database(name) => view.database_fingerprint(name),
                Subject::Table(database, name) => view.table_fingerprint(database, name),
            })?,
        };
        if !self.reading.json {
            return output::line(&fingerprint.to_string());
        }
        output::json(
            &json!({"Fingerprint": fingerprint.to_string(), "Hash": format!("{fingerprint:#}"), "Commit": view.commit()}),
        )
    }
}
