//! `crawl`, and the places that other commands read data in.

use gluestore::crawl::{self, CrawlReport, Data};
use gluestore::{Store, View};

use crate::common::text::counted;
use crate::common::{self, Failure, Outcome};
use crate::import::Summary;
use crate::output::or_blank;
use crate::{Target, changes, output};

/// In text.
const NOTES_SHOWN: usize = 30;

#[derive(clap::Args)]
#[command(after_help = "For example: gluestore crawl s3://bucket/lake --database lake --exclude 'tmp/**'")]
pub struct Crawl {
    /// A folder or s3://bucket/prefix with Parquet, ORC, Avro, JSON or CSV files, or with Iceberg, Delta or Hudi tables
    location: String,
    /// The database for the tables; it is created if need be
    #[arg(long, value_name = "DB")]
    database: String,
    /// Make all of the location one table, with this name
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// Pass over the files and folders that match, such as '*.bak' or 'staging/**'; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Show the difference that it would make, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete the partitions whose files are gone, and such tables and columns as a crawl made
    #[arg(long)]
    prune: bool,
    /// The commit's message
    #[arg(short, long)]
    message: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// For locations that the user of the program chose.
pub fn any_data() -> Data {
    Data::anywhere().s3_settings(common::environment())
}

/// The values of `--data`.
pub fn allowed_data(places: &[String]) -> Outcome<Option<Data>> {
    let data = places.iter().try_fold(Data::new(), Data::allow_or_map)?.s3_settings(common::environment());
    Ok((!places.is_empty()).then_some(data))
}

/// The catalog before a command that may create the store.
pub fn view_before(target: &Target) -> Outcome<View> {
    let store = if common::has_store(&target.store) {
        common::open_read_only(&target.store)?
    } else {
        Store::in_memory()?
    };
    Ok(target.address.catalog_in(&store)?.view()?)
}

fn print_notes(notes: &[String]) {
    notes.iter().take(NOTES_SHOWN).for_each(|note| common::note(note));
    if notes.len() > NOTES_SHOWN {
        common::note(&format!("--json has {}", counted((notes.len() - NOTES_SHOWN) as u64, "more note")));
    }
}

fn print_tables(report: &CrawlReport) -> Outcome {
    let rows = report.tables.iter().map(|table| {
        let counts = [Some(table.columns), Some(table.partitions), table.files, table.records].map(or_blank);
        Ok([format!("{}.{}", table.database_name, table.name), table.format.clone()]
            .into_iter()
            .chain(counts)
            .collect())
    });
    output::columns(&["TABLE", "FORMAT", "COLUMNS", "PARTITIONS", "FILES", "ROWS"], rows).map(drop)
}

impl Crawl {
    fn read(&self, target: &Target) -> Outcome<crawl::Findings> {
        let bar = common::spinner("listing");
        if let Ok(style) = indicatif::ProgressStyle::with_template(
            "{spinner} [{bar:30}] read {human_pos} of {human_len} files found",
        ) {
            bar.set_style(style.progress_chars("=> "));
        }
        let shown = bar.downgrade();
        let mut crawl = crawl::Crawl::new(&self.location, &self.database).prune(self.prune).data(any_data());
        if !bar.is_hidden() {
            crawl = crawl.on_progress(move |progress| {
                shown
                    .upgrade()
                    .inspect(|bar| bar.set_length(progress.files_listed))
                    .inspect(|bar| bar.set_position(progress.files_read));
                Ok(())
            });
        }
        crawl = self.table.iter().fold(crawl, crawl::Crawl::table);
        crawl = self.message.iter().fold(crawl, crawl::Crawl::message);
        Ok(self.exclude.iter().fold(crawl, crawl::Crawl::exclude).read(&view_before(target)?)?)
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let findings = self.read(target)?;
        let (catalog, committed) = common::change_or_create(&target.store, self.dry_run, |store| {
            let catalog = target.address.as_user_in(&store)?;
            let committed = findings.apply(&catalog)?;
            if committed.value().tables.is_empty() && !committed.changed() {
                print_notes(&committed.value().notes);
                return Err(Failure::Usage(format!("found no table to store in {:?}", self.location)));
            }
            Ok((catalog, committed))
        })?;
        let (changed, report) = (committed.changed(), committed.value());
        print_notes(&report.notes);
        if self.json {
            let commit = (changed && !self.dry_run).then(|| committed.number());
            return output::json(&Summary { commit, changed, dry_run: self.dry_run, report });
        }
        print_tables(report)?;
        if changed {
            output::line("").and_then(|()| changes::print_commit(&catalog, committed.number()))?;
        }
        let crawl::Progress { files_listed, files_read, .. } = report.progress;
        common::say(&format!("Listed {}, and read {files_read}.", counted(files_listed, "file")));
        output::conclusion(&committed, self.dry_run)
    }
}
