//! What the pages of one listing share, kept for the last few listings so that each page need not work it out again.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::fault::Outcome;
use super::paging::{Page, SEAL_LEN};
use crate::base::error::Result;

const KEPT: usize = 4;

pub(super) struct Recent<T>(Mutex<VecDeque<([u8; SEAL_LEN], T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    pub(super) fn get_or(&self, page: &Page<'_>, make: impl FnOnce() -> Result<T>) -> Outcome<T> {
        // An open transaction can change while its commit number stays.
        if page.view.is_open() {
            return Ok(make()?);
        }
        let id = page.id()?;
        if let Some((_, known)) = self.0.lock().iter().find(|(own, _)| *own == id) {
            return Ok(known.clone());
        }
        let (made, mut kept) = (make()?, self.0.lock());
        kept.push_front((id, made.clone()));
        kept.truncate(KEPT);
        Ok(made)
    }
}
