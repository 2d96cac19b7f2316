//! `log`.

use std::time::Duration;

use gluestore::model::Text;
use gluestore::{Action, Catalog, CommitId, CommitInfo, Event, Revision, View};

use crate::common::text::printable;
use crate::common::{self, Outcome};
use crate::names::{Subject, find_subject, with_subject};
use crate::reading::Reading;
use crate::{Target, output};

const EVENTS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Log {
    /// Only this database or table, back through its renames; a deleted one has a log too
    #[arg(value_name = "DB[.TABLE]")]
    subject: Option<String>,
    /// Show at most this many commits
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Only the commits after this one; a program gives the Id that --json printed
    #[arg(long, value_name = "REV|ID", value_parser = after)]
    after: Option<After>,
    /// Wait for new commits, or go on from --after, and show them oldest first; with --json, one a line
    #[arg(short, long, conflicts_with = "at")]
    follow: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone)]
enum After {
    Id(CommitId),
    Revision(Revision),
}

fn after(text: &str) -> gluestore::Result<After> {
    text.parse().map(After::Id).or_else(|_| text.parse().map(After::Revision))
}

#[derive(serde::Serialize)]
struct Entry {
    #[serde(flatten)]
    commit: CommitInfo,
    #[serde(rename = "Labels")]
    labels: Vec<String>,
}

fn labelled(commit: CommitInfo, labels: &[(String, u64)]) -> Entry {
    let own = labels.iter().filter(|(_, number)| *number == commit.number);
    Entry { labels: own.map(|(name, _)| name.clone()).collect(), commit }
}

pub fn print_events(events: &[Event]) -> Outcome {
    let mut events = Vec::from_iter(events);
    if events.len() > EVENTS_SHOWN {
        events.sort_by_key(|event| (event.action != Action::Deleted, !event.destroys()));
    }
    for event in events.iter().take(EVENTS_SHOWN) {
        output::line(&printable(&format!("  {event}")))?;
    }
    match events.len().saturating_sub(EVENTS_SHOWN) {
        0 => Ok(()),
        more => output::line(&format!("  and {more} more, which `log --json` lists")),
    }
}

fn print_entry(Entry { commit, labels }: &Entry, catalog: &Catalog) -> Outcome {
    let is_elsewhere = commit.account != catalog.account() || commit.region != catalog.region();
    let parts = [
        Some(format!("commit {}", commit.number)),
        (!labels.is_empty()).then(|| format!("({})", labels.join(", "))),
        Some(commit.time.to_string()),
        (commit.branch != catalog.branch()).then(|| format!("on {}", commit.branch)),
        commit.merged.map(|theirs| format!("merging {theirs}")),
        is_elsewhere.then(|| format!("[{} {}]", commit.account, commit.region)),
        commit.author.as_ref().map(|author| format!("by {author}")),
        commit.message.clone(),
    ];
    output::line(&printable(&parts.into_iter().flatten().collect::<Vec<_>>().join("  ")))?;
    print_events(&commit.events)
}

/// The name that is being followed. It stays the same when its holder is renamed or swapped.
struct Followed(Text, Option<Text>);

impl Followed {
    fn concerns(&self, event: &Event) -> bool {
        let is = |database: Option<&Text>, table: &Option<Text>| {
            database == Some(&self.0) && (self.1.is_none() || *table == self.1)
        };
        let ends_tables = matches!(event.action, Action::Deleted | Action::Renamed | Action::Restored);
        let table = if event.table_name.is_none() && ends_tables {
            [&self.1; 2]
        } else {
            [&event.table_name, &event.former_table_name]
        };
        is(Some(&event.database_name), table[0]) || is(event.former_database_name.as_ref(), table[1])
    }
}

impl Log {
    fn follow(&self, view: &View) -> Outcome {
        let (catalog, store) = (view.catalog(), view.catalog().store());
        let folded = |name: &str| Text::from(name.to_lowercase());
        let subject = self.subject.as_deref().map(|path| find_subject(&[view], path)).transpose()?;
        let followed = subject.map(|subject| match subject {
            Subject::Database(name) => Followed(folded(name), None),
            Subject::Table(database, name) => Followed(folded(database), Some(folded(name))),
        });
        // Only a number comes from outside the store, and so may be of a commit that a restore has lost.
        let mut feed = match &self.after {
            Some(After::Id(id)) => store.commits_after_id(*id),
            Some(After::Revision(Revision::Commit(number))) => store.commits_after(*number),
            Some(After::Revision(revision)) => store.commits_after_id(store.commit_id(revision.clone())?),
            None => match store.commits_after_id(store.commit_id(view.commit())?) {
                // A branch that has been idle may stand before the oldest of the other branches' commits.
                Err(pruned) if pruned.kind() == gluestore::ErrorKind::Expired && self.reading.is_latest() => {
                    store.commits_after_id(store.commit_id(*store.history()?.start())?)
                }
                feed => feed,
            },
        }?;
        let mut left = self.limit.unwrap_or(usize::MAX);
        while left > 0 {
            let next = match feed.next_within(Duration::MAX) {
                // A database may come back, and the feed stays where it was.
                Err(outage) if outage.kind() == gluestore::ErrorKind::Io && store.path().is_none() => {
                    crate::common::note(&format!("{outage}; trying again"));
                    std::thread::sleep(Duration::from_secs(1));
                    None
                }
                next => next?,
            };
            let Some(mut commit) = next else { continue };
            if let Some(followed) = &followed {
                let is_here = commit.account == catalog.account() && commit.region == catalog.region();
                commit.events.retain(|event| is_here && followed.concerns(event));
            }
            if !commit.events.is_empty() && commit.branch == catalog.branch() {
                let entry = labelled(commit, &store.labels()?);
                if self.reading.json {
                    output::line(&serde_json::to_string(&entry)?)?
                } else {
                    print_entry(&entry, catalog)?
                }
                left -= 1;
            }
        }
        Ok(())
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let view = self.reading.view(target)?;
        let store = view.catalog().store();
        if self.follow {
            return self.follow(&view);
        }
        let after = self.after.clone().map(|after| match after {
            After::Id(id) => store.resolve_id(id),
            After::Revision(revision @ (Revision::Time(_) | Revision::Age(_))) => {
                Ok(view.catalog().view_at(revision)?.commit())
            }
            After::Revision(revision) => store.resolve(revision),
        });
        let after = after.transpose()?;
        // Commits that are asked for and gone would be a silent gap.
        let oldest = *store.history()?.start();
        after
            .map(|after| {
                (after.saturating_add(1)..oldest).try_for_each(|commit| store.commit_info(commit).map(drop))
            })
            .transpose()?;
        let log = match &self.subject {
            None => view.log()?,
            Some(path) => with_subject(path, |subject| match subject {
                Subject::Database(name) => view.database_log(name),
                Subject::Table(database, name) => view.table_log(database, name),
            })?,
        };
        let labels = store.labels()?;
        let mut entries = log
            .take_while(|commit| commit.as_ref().map_or(true, |commit| Some(commit.number) > after))
            .take(self.limit.unwrap_or(usize::MAX))
            .map(|commit| commit.map(|commit| labelled(commit, &labels)))
            .peekable();
        if self.reading.json {
            return output::json_list("Commits", entries);
        }
        if entries.peek().is_none() {
            common::say("There is no commit to show.");
        }
        entries.try_for_each(|entry| print_entry(&entry?, view.catalog()))?;
        if oldest > 1 && after.is_none() && self.limit.is_none() {
            common::say(&format!("The commits before {oldest} have been pruned, labels aside."));
        }
        Ok(())
    }
}
