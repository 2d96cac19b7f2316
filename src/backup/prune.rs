//! Deleting old generations.

use std::collections::BTreeMap;
use std::io;

use super::Backup;
use crate::catalog::Keep;
use crate::clock::system_time;
use crate::error::Result;

impl Backup {
    /// Deletes all but the newest generations, by their count or by the time of their latest commit.
    /// The very newest always stays. Returns how many went.
    pub fn prune(&self, keep: Keep) -> Result<u64> {
        let generations = self.generations()?;
        let first_kept = match keep {
            Keep::Count(count) => {
                generations.len().saturating_sub(usize::try_from(count.max(1)).unwrap_or(usize::MAX))
            }
            Keep::Age(age) => {
                generations.iter().rposition(|old| old.time <= system_time().before(age)).unwrap_or(0)
            }
        };
        let (doomed, [oldest_kept, ..]) = generations.split_at(first_kept) else { return Ok(0) };
        // A pack that one generation drops is in no later one.
        let mut packs = BTreeMap::new();
        for generation in doomed {
            packs.extend(self.manifest(generation)?.packs.into_iter().map(|pack| (pack.name.clone(), pack)));
        }
        if !doomed.is_empty() {
            self.manifest(oldest_kept)?.packs.iter().for_each(|pack| drop(packs.remove(&pack.name)));
        }
        // Manifests go first, so that none is ever left without its packs.
        for name in doomed.iter().map(|old| old.path()).chain(packs.values().flat_map(|pack| pack.paths())) {
            match self.objects.delete(&name) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(self.failed("delete", &name, cause));
                }
                _ => {}
            }
        }
        Ok(doomed.len() as u64)
    }
}
