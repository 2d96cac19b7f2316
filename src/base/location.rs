//! Locations of files and folders, on a disk or in S3.

use std::path::{Component, Path, PathBuf};

/// A location, split at its slashes. In S3 the first part is the bucket.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) is_s3: bool,
    pub(crate) parts: Vec<String>,
}

impl Address {
    /// Takes `%` as itself, as Hadoop and Iceberg's clients do. There is none for a location that could climb.
    pub(crate) fn parse(location: &str) -> Option<Self> {
        let in_s3 =
            ["s3://", "s3a://", "s3n://"].into_iter().find_map(|scheme| location.strip_prefix(scheme));
        let path = ["file://", "file:", ""].into_iter().find_map(|scheme| location.strip_prefix(scheme));
        let parts: Vec<&str> = match in_s3 {
            Some(rest) => rest.trim_end_matches('/').split('/').collect(),
            None => path?.strip_prefix('/')?.split('/').filter(|part| !part.is_empty()).collect(),
        };
        let is_odd = |part: &&str| {
            matches!(*part, "" | "." | "..") || part.contains(|c: char| c == '\\' || c.is_control())
        };
        (!parts.iter().any(is_odd))
            .then(|| Self { is_s3: in_s3.is_some(), parts: parts.into_iter().map(str::to_owned).collect() })
    }

    /// Reads what a user typed, which may also be a relative path. It comes with its URL.
    pub(crate) fn given(given: &str) -> Option<(Self, String)> {
        if given.split_once(":/").is_some_and(|(scheme, _)| scheme.len() > 1 && !scheme.contains('/')) {
            return Some((Self::parse(given)?, given.to_owned()));
        }
        let path = std::path::absolute(given).ok()?;
        let climbs = path.components().any(|part| part == Component::ParentDir);
        let url = format!("file://{}", if climbs { resolved(&path)? } else { path }.to_str()?);
        Some((Self::parse(&url)?, url))
    }

    pub(crate) fn name_under(&self, root: &Self) -> Option<String> {
        self.parts
            .strip_prefix(&root.parts[..])
            .filter(|_| self.is_s3 == root.is_s3)
            .map(|rest| rest.join("/"))
    }

    /// The path of a location below this folder, if it is there.
    pub(crate) fn path_of(&self, location: &str) -> Option<String> {
        Self::parse(location)?.name_under(self)
    }

    pub(crate) fn path(&self) -> PathBuf {
        format!("/{}", self.parts.join("/")).into()
    }

    /// With no slash at its end.
    pub(crate) fn url(&self) -> String {
        format!("{}{}", if self.is_s3 { "s3://" } else { "file:///" }, self.parts.join("/"))
    }
}

/// Where a path leads through symbolic links, though its end may not exist yet.
pub(crate) fn resolved(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

/// One spelling for all the locations that lead to the same file or folder.
pub(crate) fn canonical(location: &str) -> Option<String> {
    let address = Address::parse(location)?;
    if address.is_s3 {
        return Some(address.url());
    }
    let path = resolved(&address.path()).unwrap_or_else(|| address.path());
    Some(path.to_str()?.trim_end_matches('/').to_owned())
}
