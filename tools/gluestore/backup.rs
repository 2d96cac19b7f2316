//! `backup` and `salvage`.

use std::path::PathBuf;
use std::time::Duration;

use gluestore::{ErrorKind, Keep, Revision, Store, backup};
use serde_json::json;

use crate::common::text::{counted, printable, size};
use crate::common::{self, Failure, Outcome};
use crate::{Target, output};

#[derive(clap::Args)]
#[command(after_help = "S3 takes its region, endpoint and keys from the usual AWS_ variables.")]
pub struct Backup {
    /// A folder, or s3://bucket/prefix
    #[arg(value_name = "DESTINATION")]
    destination: String,
    /// Keep running, and save again this often, such as 10s
    #[arg(long, value_name = "TIME", value_parser = common::duration)]
    every: Option<Duration>,
    /// After saving, delete the generations beyond an age such as 30d, or beyond the newest N
    #[arg(long, value_name = "AGE|N")]
    keep: Option<Keep>,
    /// List the generations, and save nothing
    #[arg(long, conflicts_with_all = ["every", "keep", "restore"])]
    list: bool,
    /// Check that the newest generation can be restored, and save nothing
    #[arg(long, conflicts_with_all = ["every", "keep", "restore", "list"])]
    verify: bool,
    /// Write a new store at this path from the backup, and save nothing
    #[arg(long, value_name = "NEW", conflicts_with_all = ["every", "keep"])]
    restore: Option<PathBuf>,
    /// The commit to restore: a number, a label, a branch, a date or time, or an age such as 2h [default: the last]
    #[arg(long, value_name = "REV", requires = "restore")]
    at: Option<Revision>,
    /// Print JSON, a line for each save
    #[arg(long)]
    json: bool,
}

pub fn open(destination: &str) -> Outcome<backup::Backup> {
    #[cfg(feature = "s3")]
    if destination.starts_with("s3://") {
        return Ok(backup::Backup::in_s3(destination, common::environment())?);
    }
    if destination.contains("://") {
        let known = if cfg!(feature = "s3") {
            "a folder or s3://bucket/prefix"
        } else {
            "a folder, as this build has no S3"
        };
        return Err(Failure::Usage(format!("the destination of a backup must be {known}")));
    }
    Ok(backup::Backup::in_folder(destination))
}

impl Backup {
    fn list(&self, backup: &backup::Backup) -> Outcome {
        let generations = backup.generations()?.into_iter();
        if generations.len() == 0 {
            return Err(gluestore::Error::new(ErrorKind::StoreMissing, "there is no backup there").into());
        }
        if self.json {
            return output::json_list("Generations", generations.map(Ok));
        }
        let rows = generations.map(|each| {
            Ok(vec![
                each.number.to_string(),
                format!("{} to {}", each.oldest_commit, each.latest_commit),
                each.time.to_string(),
            ])
        });
        output::columns(&["GENERATION", "COMMITS", "LAST COMMIT AT"], rows).map(drop)
    }

    fn save(&self, backup: &backup::Backup, store: &Store, is_first: bool) -> Outcome {
        let saved = backup.save(store)?;
        if saved.bytes_written == 0 && !is_first {
            return Ok(());
        }
        self.keep.map(|keep| backup.prune(keep)).transpose()?;
        let (number, commit) = (saved.generation.number, saved.generation.latest_commit);
        output::line(&match saved.bytes_written {
            _ if self.json => serde_json::to_string(&saved)?,
            0 => format!("Generation {number} already has commit {commit}."),
            bytes => format!("Saved commit {commit} as generation {number}, writing {}.", size(bytes)),
        })
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let backup = open(&self.destination)?;
        if self.list {
            return self.list(&backup);
        }
        if self.verify {
            let checked = backup.verify()?;
            return output::line(&match self.json {
                true => serde_json::to_string(&checked)?,
                false => format!("ok: generation {} holds commit {}", checked.number, checked.latest_commit),
            });
        }
        if let Some(new) = &self.restore {
            let commit = backup.restore(new, self.at.clone())?;
            return output::line(&match self.json {
                true => json!({"Commit": commit}).to_string(),
                false => format!("Restored commit {commit} to {}.", common::shown(new)),
            });
        }
        let mut store = common::open_read_only(&target.store)?;
        self.save(&backup, &store, true)?;
        while let Some(interval) = self.every {
            std::thread::sleep(interval);
            let saved = match self.save(&backup, &store, false) {
                // A compacted copy may have taken the file's place. The save refuses any other store.
                Err(Failure::Library(error)) if error.kind() == ErrorKind::Replaced => {
                    common::open_read_only(&target.store).and_then(|reopened| {
                        store = reopened;
                        self.save(&backup, &store, false)
                    })
                }
                saved => saved,
            };
            match saved {
                Err(Failure::Library(error))
                    if matches!(error.kind(), ErrorKind::Io | ErrorKind::Busy | ErrorKind::StoreMissing) =>
                {
                    common::note(&format!("{error}; trying again"));
                }
                // Losing whoever read the progress is no reason to stop backing up.
                Err(Failure::Output(_)) => {}
                saved => saved?,
            }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if something was lost or is in doubt.")]
pub struct Salvage {
    /// The new store
    #[arg(long, value_name = "NEW")]
    into: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Salvage {
    pub fn run(&self, target: &Target) -> Outcome {
        let spinner = common::spinner("salvaging");
        let report = Store::salvage(&target.store, &self.into)?;
        drop(spinner);
        if self.json {
            output::json(&report)?;
        } else {
            report.losses.iter().try_for_each(|loss| output::line(&printable(loss)))?;
            output::line(&format!(
                "Copied {}, {} and {} to {}, without history, labels, audit runs and the base of a mirror. {}",
                counted(report.counts.databases, "database"),
                counted(report.counts.tables, "table"),
                counted(report.counts.partitions, "partition"),
                common::shown(&self.into),
                if report.losses.is_empty() {
                    "Nothing else is missing."
                } else {
                    "Check what is listed above."
                }
            ))?;
        }
        if report.losses.is_empty() { Ok(()) } else { Err(Failure::Differences) }
    }
}
