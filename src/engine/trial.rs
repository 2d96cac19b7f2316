//! Transactions that take no lock and cannot commit.

use std::sync::Arc;

use super::branch::{Branch, PREVIEW, layers_at};
use super::latest::Snapshot;
use super::txn::{Base, Txn};
use super::{Engine, Pin};
use crate::base::error::{ErrorKind, Result};
use crate::base::sync::thread;

impl Engine {
    fn begin_on(self: &Arc<Self>, durable: Arc<Snapshot>) -> Txn {
        let base = Base { head: durable.memtable.head, durable, unsynced: Vec::new(), failures: 0 };
        Txn::new(Arc::clone(self), base, true)
    }

    /// Begins a transaction that fails at its first change.
    pub(crate) fn begin_trial(self: &Arc<Self>, branch: Option<&Arc<Branch>>) -> Result<Txn> {
        self.check_writable()?;
        loop {
            let mut txn = self.begin_on(self.latest.check_file()?);
            txn.enter(branch)?;
            match self.pin(txn.parent()) {
                Err(error) if error.kind() == ErrorKind::Expired => thread::yield_now(),
                pinned => {
                    txn.stand_on(branch.cloned(), txn.parent(), Some(pinned?));
                    return Ok(txn);
                }
            }
        }
    }

    /// Begins a transaction on any commit of a branch. Its changes are a layer in memory, which lasts as long as its views.
    pub(crate) fn begin_preview(self: &Arc<Self>, branch: Option<&Branch>, pin: Pin) -> Result<Txn> {
        let (mut txn, mut below) = (self.begin_on(self.latest.refresh()?), layers_at(branch, pin.commit()));
        pin.check_era(txn.uncommitted.era)?;
        // A branch without commits may still have rows without history.
        if let Some(own) = branch.map(Branch::id).filter(|own| *own != below[0].branch) {
            below.insert(0, super::branch::Layer { branch: own, until: pin.commit() });
        }
        let preview = Branch::over(PREVIEW, branch.map_or("", |branch| &branch.name), below);
        preview.check_stored(&txn.reader())?;
        txn.stand_on(Some(preview.into()), pin.commit(), Some(pin));
        Ok(txn)
    }
}
