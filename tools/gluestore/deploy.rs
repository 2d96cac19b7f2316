//! `deploy`.

use std::path::{Path, PathBuf};

use gluestore::Store;
use gluestore::cloudformation::{Deployment, StackReport, Template};

use crate::common::{self, Failure, Outcome};
use crate::import::Summary;
use crate::key::Keys;
use crate::output::{self, or_blank};
use crate::warehouse::Places;
use crate::{Target, changes};
use gluestore::model::TableFormat;

#[derive(clap::Args)]
pub struct Deploy {
    /// JSON or YAML; - is standard input
    #[arg(required_unless_present = "delete")]
    template: Option<PathBuf>,
    /// The stack to create, update or delete
    #[arg(long, value_name = "NAME")]
    stack: String,
    /// A parameter, or the value of a skipped resource or of one of its attributes; give it once for each
    #[arg(long, value_name = "K=V")]
    parameter: Vec<String>,
    /// Delete the stack, and what no DeletionPolicy retains
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    keys: Keys,
    /// Show the changes, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// The commit's message
    #[arg(short, long)]
    message: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn print(report: &StackReport) -> Outcome {
    let rows = report.resources.iter().map(|each| {
        let disposition = format!("{:?}", each.disposition).to_lowercase();
        Ok(vec![
            disposition,
            each.logical_id.clone(),
            each.resource_type.clone(),
            or_blank(each.object.as_ref()),
        ])
    });
    output::columns(&["CHANGE", "RESOURCE", "TYPE", "OBJECT"], rows)?;
    if !report.outputs.is_empty() {
        output::line("")?;
    }
    output::columns(
        &["OUTPUT", "VALUE"],
        report.outputs.iter().map(|(name, value)| Ok(vec![name.clone(), value.clone()])),
    )
    .map(drop)
}

impl Deploy {
    fn deployment(&self) -> Outcome<Deployment> {
        self.parameter.iter().try_fold(Deployment::new(&self.stack), |deployment, pair| {
            // It is not quoted, as it may be a secret.
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| Failure::Usage("write each --parameter as NAME=VALUE".to_owned()))?;
            Ok(deployment.parameter(name, value))
        })
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let (deployment, path) = (self.deployment()?, self.template.as_ref().filter(|_| !self.delete));
        let read = |path: &PathBuf| {
            if path == Path::new("-") {
                Template::read("standard input", std::io::stdin().lock())
            } else {
                Template::read_path(path)
            }
        };
        let template = path.map(read).transpose()?;
        let run = |store: Store| {
            let catalog =
                self.places.attach(target.address.as_user_in(&store)?, TableFormat::Hive, self.dry_run)?;
            let catalog = catalog.with_keys(self.keys.file(target));
            let committed = catalog.write(|tx| {
                let usual = format!("{} stack {}", if self.delete { "delete" } else { "deploy" }, self.stack);
                tx.set_message(self.message.clone().unwrap_or(usual));
                match &template {
                    Some(template) => deployment.apply(tx, template),
                    None => deployment.delete(tx),
                }
            })?;
            Ok((catalog, committed))
        };
        let (catalog, committed) = if self.delete && !self.dry_run {
            run(common::open_to_change(&target.store)?)
        } else {
            common::change_or_create(&target.store, self.dry_run, run)
        }?;
        let (changed, report) = (committed.changed(), committed.value());
        report.warnings.iter().for_each(|warning| common::note(warning));
        if self.json {
            let commit = (changed && !self.dry_run).then(|| committed.number());
            return output::json(&Summary { commit, changed, dry_run: self.dry_run, report });
        }
        print(report)?;
        if self.dry_run && changed {
            output::line("")?;
            changes::print_since(&catalog, committed.number() - 1)?;
        }
        output::conclusion(&committed, self.dry_run)
    }
}
