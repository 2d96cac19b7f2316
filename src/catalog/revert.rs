//! Going back to an earlier commit by adding a new one.

use super::{Transaction, View, keys};
use crate::error::Result;

impl Transaction {
    /// Makes every catalog in the store what it was at `past`, a view of this store.
    ///
    /// The view has kept that commit from being pruned, so its blobs and index entries are all there.
    pub(crate) fn revert_store(&mut self, past: &View) -> Result<()> {
        for space in keys::VERSIONED {
            let mut changes = Vec::new();
            let readers = (past.reader()?, self.reader()?);
            let (mut then, mut now) = (readers.0.prefix(&[space])?, readers.1.prefix(&[space])?);
            while let Some(key) =
                [then.row(), now.row()].into_iter().flatten().map(|(key, _)| key).min().map(<[u8]>::to_vec)
            {
                let [was, is] = [then.row(), now.row()]
                    .map(|row| row.filter(|(found, _)| *found == key).map(|(_, value)| value));
                let steps = [was.is_some(), is.is_some()];
                if was != is {
                    changes.push((key, was.map(<[u8]>::to_vec)));
                }
                [&mut then, &mut now]
                    .into_iter()
                    .zip(steps)
                    .filter(|(_, steps)| *steps)
                    .try_for_each(|(scan, _)| scan.advance())?;
            }
            drop((then, now));
            drop(readers);
            changes.iter().try_for_each(|(key, value)| self.txn().write(key, value.as_deref()))?;
        }
        Ok(())
    }
}
