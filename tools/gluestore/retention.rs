//! `retention`.

use gluestore::Keep;
use serde_json::json;

use crate::common::{self, Outcome};
use crate::{Target, output};

#[derive(clap::Args)]
pub struct Retention {
    /// Prune history beyond an age such as 30d, or beyond the latest N commits; `all` keeps it all
    #[arg(long, value_name = "AGE|N|all", value_parser = bound)]
    keep_history: Option<Bound>,
    /// Delete each table's versions beyond an age, or beyond the newest N; `all` keeps them all
    #[arg(long, value_name = "AGE|N|all", value_parser = bound)]
    keep_versions: Option<Bound>,
    /// Remove the rule, so that nothing is dropped
    #[arg(long, conflicts_with_all = ["keep_history", "keep_versions", "apply"])]
    clear: bool,
    /// Apply the rule now; a running server does so by itself
    #[arg(long)]
    apply: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
struct Bound(Option<Keep>);

fn bound(text: &str) -> gluestore::Result<Bound> {
    (text != "all").then(|| text.parse()).transpose().map(Bound)
}

impl Retention {
    pub fn run(&self, target: &Target) -> Outcome {
        let sets = self.clear || self.keep_history.is_some() || self.keep_versions.is_some();
        let open = if sets || self.apply { common::open_to_change } else { common::open_read_only };
        let store = open(&target.store)?;
        let mut rule = if self.clear { gluestore::Retention::new() } else { store.retention()? };
        rule.history = self.keep_history.map_or(rule.history, |bound| bound.0);
        rule.versions = self.keep_versions.map_or(rule.versions, |bound| bound.0);
        if sets {
            store.set_retention(rule)?;
        }
        if self.apply {
            let _spinner = common::spinner("pruning");
            store.apply_retention()?;
        }
        let (oldest, latest) = store.history()?.into_inner();
        if self.json {
            let [history, versions] =
                [rule.history, rule.versions].map(|keep| keep.map(|keep| keep.to_string()));
            return output::json(&json!({
                "KeepHistory": history,
                "KeepVersions": versions,
                "OldestCommit": oldest,
                "LatestCommit": latest,
            }));
        }
        let shown = |keep: Option<Keep>| keep.map_or("all".to_owned(), |keep| keep.to_string());
        output::facts([
            ("keep history", shown(rule.history)),
            ("keep versions", shown(rule.versions)),
            ("history now", format!("commits {oldest} to {latest}")),
        ])?;
        if sets && !self.apply && rule != gluestore::Retention::new() {
            common::say("A server or service that has the store open applies this; `--apply` does so now.");
        }
        Ok(())
    }
}
