//! Renames of databases that the pairing cannot follow, because one of the two names has meant another database.
//!
//! Such databases would be matched by name. That is right only while the other side has left both names alone. Even then
//! their side's cannot be taken if the old name is in use again or we have the new one, since tables would come under another database's grants.

use super::pairing::Group;
use super::walk::Walk;
use super::{Conflict, Name, OURS, Part, Side};
use crate::base::error::{IfPresent, Result};
use crate::catalog::View;

impl Walk<'_> {
    pub(super) fn check_reused_names(&mut self, groups: &[Group]) -> Result<()> {
        for (pair, _) in groups.iter().filter(|(pair, _)| pair.in_base && self.rules.follow_renames) {
            let [ours, theirs] =
                self.sides.map(|side| self.base.name_in(side, &pair.base).map(Option::flatten));
            let now = [ours?, theirs?];
            for side in [Side::Theirs, Side::Ours] {
                let own = side as usize;
                let Some(new) = now[own].as_ref().filter(|new| **new != pair.base && !pair.is_renamed[own])
                else {
                    continue;
                };
                let mut is_conflict =
                    side == Side::Theirs && (pair.sides[own].is_some() || new.is_in(self.sides[OURS])?);
                for group in groups.iter().filter(|(other, _)| [&pair.base, new].contains(&&other.base)) {
                    is_conflict = is_conflict || self.has_changed(group, side.other())?;
                }
                if !is_conflict || (self.agree_on(&pair.base)? && self.agree_on(new)?) {
                    continue;
                }
                let mut values =
                    [Some(&pair.base), now[0].as_ref(), now[1].as_ref()].map(|name| Some(name?.full()));
                values[1 + own] = Some(format!(
                    "{} (another database has had one of these names, which no flag settles; take the drops and renames a commit at a time, or choose a new name)",
                    new.full()
                ));
                self.conflicts.push(Conflict::new(&pair.base, &Part::Definition, "name".to_owned(), values));
                break;
            }
        }
        Ok(())
    }

    /// Whether both sides have the same database under a name, with the same content, or both have none.
    fn agree_on(&self, name: &Name) -> Result<bool> {
        let is_related = self.base.related().is_some();
        let [ours, theirs] = self.sides.map(|side: &View| -> Result<_> {
            let id = side.id_of(&name.database, None)?.filter(|_| is_related);
            Ok((id, side.database_fingerprint(&name.database).if_present()?))
        });
        Ok(ours? == theirs?)
    }

    /// Whether a side has made, changed, renamed or deleted a database or anything in it.
    fn has_changed(&self, (database, tables): &Group, side: Side) -> Result<bool> {
        let view = self.sides[side as usize];
        for pair in std::iter::once(database).chain(tables) {
            let own = pair.sides[side as usize].as_ref();
            if pair.in_base != own.is_some() {
                return Ok(true);
            }
            let Some(own) = own else { continue };
            let partitions =
                own.table.as_ref().map(|table| view.partitions_fingerprint(&own.database, table));
            if self.base.name_in(view, &pair.base)?.is_some_and(|name| name.as_ref() != Some(&pair.base))
                || self.first_change(pair, side)?.is_some()
                || (own.table.is_some()
                    && partitions.transpose()? != self.base.partitions_fingerprint(&pair.base)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
