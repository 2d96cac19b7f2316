//! Glob patterns for what a crawl passes over.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::base::error::{Error, Quoted, Result};

/// As in Glue, a pattern is for the whole path below the location, `*` stays within a name, and `**` does not.
pub(super) struct Exclusions(GlobSet);

/// globset takes `**` only as a whole name.
fn spelled_out(pattern: &str) -> String {
    let name = |name: &str| if name == "**" { name.to_owned() } else { name.replace("**", "{*,*/**/*}") };
    Vec::from_iter(pattern.split('/').map(name)).join("/")
}

impl Exclusions {
    pub(super) fn new(patterns: &[String]) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let glob = GlobBuilder::new(&spelled_out(pattern)).literal_separator(true).build();
            set.add(glob.map_err(|fault| {
                Error::invalid(format!("the pattern {} is not a glob: {}", Quoted(pattern), fault.kind()))
            })?);
        }
        set.build()
            .map(Self)
            .map_err(|fault| Error::invalid(format!("the patterns cannot be used: {}", fault.kind())))
    }

    pub(super) fn has_file(&self, folder: &str, name: &str) -> bool {
        !self.0.is_empty() && self.0.is_match(super::source::joined(folder, name))
    }

    /// Whether everything below a folder is excluded, so that it need not be listed.
    pub(super) fn has_folder(&self, path: &str) -> bool {
        !self.0.is_empty() && ["\u{1}", "\u{1}/\u{1}/\u{1}"].iter().all(|inside| self.has_file(path, inside))
    }
}
