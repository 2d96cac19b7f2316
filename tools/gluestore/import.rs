//! `import`.

use std::path::PathBuf;

use gluestore::interchange::{self, Changes, ImportOptions, ImportReport};
use gluestore::{Catalog, Committed, Store};

use crate::common::text::printable;
use crate::common::{self, DEFAULT_STORE, Outcome};
use crate::inputs::{InputOptions, read_all};
use crate::key::Keys;
use crate::{Target, output};

#[derive(clap::Args)]
pub struct Import {
    /// JSON or YAML from `aws glue` or an SDK, DDL, a template, Terraform's files or a snapshot; a folder of such files; - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The database of the objects that name none
    #[arg(long, value_name = "DB")]
    database: Option<String>,
    /// The table of the objects that name none
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// The partition of the column statistics that name none; give it once for each key, in order
    #[arg(long, value_name = "VALUE")]
    partition: Vec<String>,
    /// The column statistics that name no partition are the whole table's
    #[arg(long, conflicts_with = "partition")]
    table_statistics: bool,
    /// Delete what is missing from a whole listing of a database's tables or a table's partitions
    #[arg(long)]
    prune: bool,
    /// Report what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The commit's message
    #[arg(short, long)]
    message: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    keys: Keys,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Summary<'r, R> {
    /// The commit that was made, if any.
    pub commit: Option<u64>,
    pub changed: bool,
    pub dry_run: bool,
    #[serde(flatten)]
    pub report: &'r R,
}

impl Import {
    fn options(&self, target: &Target) -> Outcome<ImportOptions> {
        let mut options = self.input.options(target)?.prune(self.prune);
        options = self.database.iter().fold(options, ImportOptions::database);
        options = self.table.iter().fold(options, ImportOptions::table);
        if self.table_statistics || !self.partition.is_empty() {
            options = options.statistics_of(&self.partition);
        }
        Ok(self.message.iter().fold(options, ImportOptions::message))
    }

    fn read(&self, target: &Target) -> Outcome<interchange::Import> {
        let spinner = common::spinner("reading");
        let shown = spinner.downgrade();
        let import = interchange::Import::new(self.options(target)?)?.on_progress(move |objects| {
            shown.upgrade().inspect(|spinner| spinner.set_message(format!("read {objects} objects")));
        });
        Ok(read_all(import, &self.files)?)
    }

    fn store(
        &self,
        import: &interchange::Import,
        target: &Target,
    ) -> Outcome<(Catalog, Committed<ImportReport>)> {
        let apply = |store: Store| -> Outcome<_> {
            let catalog = target.address.as_user_in(&store)?.with_keys(self.keys.file(target));
            import.apply(&catalog).map(|committed| (catalog, committed)).map_err(Into::into)
        };
        common::change_or_create(&target.store, self.dry_run, apply)
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let import = self.read(target)?;

        let spinner = common::spinner("storing");
        let is_new = !common::has_store(&target.store);
        let (catalog, committed) = self.store(&import, target)?;
        drop(spinner);

        let (changed, commit) = (committed.changed(), committed.number());
        let report = committed.into_value();
        report.notes.iter().for_each(|note| common::note(note));
        if self.json {
            let commit = (changed && !self.dry_run).then_some(commit);
            return output::json(&Summary { commit, changed, dry_run: self.dry_run, report: &report });
        }
        print_changes(&report)?;
        let path = common::shown(&target.store);
        output::line(&match (self.dry_run, changed) {
            (true, _) => "Dry run: nothing was stored.".to_owned(),
            (false, false) if is_new => format!("Created {path}, with nothing in it."),
            (false, false) => format!("Nothing changed, so {path} stays at commit {commit}."),
            (false, true) if is_new => format!("Created {path} with commit {commit}."),
            (false, true) => format!("Stored in {path} as commit {commit}."),
        })?;
        if is_new && changed && !self.dry_run {
            suggest_next_steps(&catalog, target)?;
        }
        Ok(())
    }
}

pub fn print_changes(report: &ImportReport) -> Outcome {
    let kinds = [
        ("databases", report.databases),
        ("tables", report.tables),
        ("table versions", report.table_versions),
        ("partitions", report.partitions),
        ("partition indexes", report.partition_indexes),
        ("column statistics", report.column_statistics),
        ("functions", report.functions),
        ("tags", report.tags),
        ("other resources", report.resources),
    ];
    output::facts(kinds.into_iter().filter(|(_, changes)| *changes != Changes::default()).map(
        |(kind, changes)| {
            let Changes { created, updated, unchanged, deleted, .. } = changes;
            let pruned = if deleted > 0 { format!(", {deleted} deleted") } else { String::new() };
            (kind, format!("{created} created, {updated} updated, {unchanged} unchanged{pruned}"))
        },
    ))?;
    report.deleted_tables.iter().try_for_each(|table| output::line(&format!("deleted {}", printable(table))))
}

fn suggest_next_steps(catalog: &Catalog, target: &Target) -> Outcome {
    let mut program = vec![std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned()];
    for (flag, value, default) in [
        ("--store", &*Store::display(&target.store), DEFAULT_STORE),
        ("--account", catalog.account(), Store::DEFAULT_ACCOUNT),
        ("--region", catalog.region(), Store::DEFAULT_REGION),
    ] {
        if value != default {
            program.extend([flag.to_owned(), value.to_owned()]);
        }
    }
    let mut commands = vec![vec!["ls".to_owned()]];
    let view = catalog.view()?;
    let mut fullest = None;
    for database in view.databases().take(20) {
        let database = database?.name;
        for table in view.table_names(&database)?.take(50) {
            let table = table?;
            fullest =
                fullest.max(Some((view.partitions(&database, &table).count()?, database.clone(), table)));
        }
    }
    if let Some((partitions, database, table)) = fullest {
        let table = format!("{database}.{table}");
        commands
            .extend([vec!["ls".to_owned(), database.to_string()], vec!["show".to_owned(), table.clone()]]);
        commands.extend((partitions > 0).then(|| vec!["partitions".to_owned(), table]));
    }
    common::say("\nTry next:");
    for command in commands {
        let words = program.iter().chain(&command).map(String::as_str);
        shlex::try_join(words).iter().for_each(|line| common::say(&format!("  {line}")));
    }
    Ok(())
}
