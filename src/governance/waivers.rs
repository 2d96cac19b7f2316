//! Known findings that fail no gate.

use foldhash::HashMap;
use serde::Serialize;

use super::dataset::identity;
use super::stored::{self, Name, WAIVERS, stored};
use super::{Code, Finding, Model, ModelEdit};
use crate::error::{Error, ObjectKind, Quoted, Result};
use crate::model::name::folded;

/// Leave for the findings of one code about a subject and all that is in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Waiver {
    /// The findings' code.
    pub code: Code,
    /// A database, a table or a column in lower case, or `*` for all.
    pub subject: String,
    /// Why they are let through.
    pub reason: String,
}
stored!(Waiver: code, subject, reason);

fn key(code: Code, subject: &str) -> Vec<u8> {
    stored::key_of(&[&folded(subject), &code.to_string()])
}

impl Model<'_> {
    /// In order of subject.
    pub fn waivers(self) -> Result<Vec<Waiver>> {
        self.0.entries(WAIVERS, &[], |_, row| stored::decode(row)).collect()
    }
}

impl ModelEdit<'_> {
    /// Waives the findings of a code for a database, a table, a column, or `*`.
    pub fn waive(&mut self, code: Code, subject: &str, reason: &str) -> Result<()> {
        if subject.is_empty() || reason.trim().is_empty() {
            return Err(Error::invalid("a waiver needs a subject and a reason"));
        }
        let waiver = Waiver { code, subject: folded(subject).into(), reason: reason.into() };
        self.tx.atomically(|tx| {
            tx.write_entries(WAIVERS, &[(key(code, subject), Some(stored::encode(&waiver)))])
        })
    }

    /// Removes a waiver.
    pub fn delete_waiver(&mut self, code: Code, subject: &str) -> Result<()> {
        if self.tx.entry(WAIVERS, &key(code, subject))?.is_none() {
            let message = format!(
                "{code} is not waived for {}; `gluestore model show` lists the waivers",
                Quoted(subject)
            );
            return Err(Error::not_found(ObjectKind::Governed, message));
        }
        self.tx.atomically(|tx| tx.write_entries(WAIVERS, &[(key(code, subject), None)]))
    }
}

/// Reasons by code and subject.
pub(super) struct Waivers(HashMap<Code, HashMap<String, String>>);

impl Waivers {
    pub(super) fn of(model: Model<'_>) -> Result<Self> {
        let mut reasons: HashMap<_, HashMap<_, _>> = HashMap::default();
        for waiver in model.waivers()? {
            reasons.entry(waiver.code).or_default().insert(waiver.subject, waiver.reason);
        }
        Ok(Self(reasons))
    }

    pub(super) fn apply(&self, name: &Name, finding: &mut Finding) {
        let Some(reasons) = self.0.get(&finding.code) else { return };
        let subjects = [&*folded(&finding.subject), &identity(name), &name.0, "*"];
        finding.waiver = subjects.into_iter().find_map(|subject| reasons.get(subject)).cloned();
    }
}
