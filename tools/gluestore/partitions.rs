//! `partitions`.

use gluestore::Error;
use gluestore::model::{Partition, Table};
use serde_json::json;

use crate::Target;
use crate::common::text::{counted, printable, printable_lines};
use crate::common::{self, Failure, Outcome};
use crate::names::find_table;
use crate::output::{self, or_blank};
use crate::reading::Reading;

#[derive(clap::Args)]
pub struct Partitions {
    /// The table
    #[arg(value_name = "DB.TABLE")]
    table: String,
    /// A Glue expression, such as "dt >= '2026-08-01' AND region IN ('eu', 'us')"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Print only how many match
    #[arg(long)]
    count: bool,
    /// Print the plan and the rows touched instead of the partitions
    #[arg(long)]
    explain: bool,
    /// List what Athena would read: if the table has partition projection, the partitions that it describes
    #[arg(long, conflicts_with = "explain")]
    projected: bool,
    /// List the days or hours that are missing, and exit with 1 if there are any
    #[arg(long, conflicts_with_all = ["count", "explain", "projected"])]
    gaps: bool,
    #[command(flatten)]
    reading: Reading,
}

/// Shows the part of a filter around its fault, with a mark under the place.
fn pointing_at_fault(error: Error, filter: &str) -> Failure {
    const CONTEXT: usize = 50;
    let Some((before, after)) = error.position().and_then(|position| filter.split_at_checked(position))
    else {
        return error.into();
    };
    let start = before.char_indices().rev().nth(CONTEXT).map_or(0, |(start, _)| start);
    let (before, after) = (printable(&before[start..]), after.chars().take(CONTEXT).collect::<String>());
    Failure::Usage(format!(
        "{error}\n  {before}{}\n  {}^",
        printable(&after),
        " ".repeat(before.chars().count())
    ))
}

impl Partitions {
    pub fn run(&self, target: &Target) -> Outcome {
        let view = self.reading.view(target)?;
        let (database, table) = find_table(&view, &self.table)?;
        let filter = self.filter.as_deref().unwrap_or_default();
        if self.projected {
            let found = view.projected_partitions(&database, &table.name, filter);
            let mut found = found.map_err(|error| pointing_at_fault(error, filter))?;
            if self.count {
                return output::line(
                    &found.try_fold(0_u64, |count, each| each.map(|_| count + 1))?.to_string(),
                );
            }
            return self.list(&table, found);
        }
        if !self.count
            && table.properties().get("projection.enabled").is_some_and(|on| on.eq_ignore_ascii_case("true"))
        {
            common::note("Athena reads this table's projected partitions, which --projected lists");
        }
        let query = view.partitions(&database, &table.name).filter(filter);
        let query = query.map_err(|error| pointing_at_fault(error, filter))?;

        if self.gaps {
            return self.list_gaps(&query.gaps()?);
        }
        if self.explain {
            let found = query.explain()?;
            if !self.reading.json {
                return output::line(&printable_lines(&found.to_string()));
            }
            return output::json(&json!({
                "Plan": found.plan,
                "Indexes": found.indexes,
                "IndexEntries": found.index_entries,
                "Touched": found.touched,
                "Matched": found.matched,
                "Total": found.total,
            }));
        }
        if self.count {
            return output::line(&query.count()?.to_string());
        }
        self.list(&table, query.into_iter())
    }

    fn list_gaps(&self, gaps: &[gluestore::Gap]) -> Outcome {
        let printed = if self.reading.json {
            output::json_list("Gaps", gaps.iter().map(Ok))
        } else {
            let missing = gaps.iter().map(|gap| gap.count).sum::<u64>();
            let printed = gaps.iter().try_for_each(|gap| output::line(&printable(&gap.to_string())));
            common::say(&match gaps.len() {
                0 => "No gaps.".to_owned(),
                len => format!("{}, with {missing} missing.", counted(len as u64, "gap")),
            });
            printed
        };
        // A reader that has closed the pipe must not turn gaps into a pass.
        if gaps.is_empty() { printed } else { Err(Failure::Differences) }
    }

    fn list(&self, table: &Table, partitions: impl Iterator<Item = gluestore::Result<Partition>>) -> Outcome {
        if self.reading.json {
            return output::json_list("Partitions", partitions);
        }
        let keys = table.keys().len().max(1);
        let mut header: Vec<&str> = table.keys().iter().map(|key| key.name.as_str()).collect();
        header.resize(keys, "VALUES");
        header.push("LOCATION");
        let rows = partitions.map(|partition| {
            let partition = partition?;
            let mut row: Vec<String> = partition.values.iter().map(ToString::to_string).collect();
            // A partition from before a change of keys may have more values than there are columns.
            let last = row.drain((keys - 1).min(row.len())..).collect::<Vec<_>>().join("/");
            row.resize(keys - 1, String::new());
            row.extend([last, or_blank(partition.location())]);
            Ok(row)
        });
        if output::columns(&header, rows)? == 0 {
            common::say(if self.filter.is_some() {
                "No partition matches."
            } else {
                "The table has no partitions."
            });
        }
        Ok(())
    }
}
