//! The three-way merge of databases, tables and what they hold.
//!
//! Two sides, *ours* and *theirs*, have each moved on from a *base* that they once agreed on. A change
//! that only one side made is taken. Different changes of the same thing are a conflict.
//!
//! 1. [`pairing`] finds what each database and table of the base is called on each side.
//! 2. [`walk`] visits what differs between the two sides, and looks up only that in the base. What is
//!    equal on both sides needs no decision, so equal fingerprints skip whole databases and tables.
//! 3. [`members`] merges an object that both sides changed: columns by name and maps by key.
//! 4. The result is a list of [`Entry`]s, which [`apply`] writes to our side. A push sends it to theirs.
//!
//! These rules keep a change from being lost:
//!
//! - Deleting a database or table conflicts with any change inside it, and so does replacing a table.
//! - Changing a table's partition keys conflicts with changes of its partitions.
//! - An object that both sides have and the base lacks conflicts unless the two are alike.
//! - An Iceberg table's pointer is taken whole from one side, and never moves back.
//! - Noise, such as times and crawlers' counts, never conflicts. If both sides changed it, theirs is taken.

mod apply;
mod base;
mod branch;
mod collections;
mod conflict;
mod joined_bases;
mod members;
mod object;
mod pairing;
mod parts;
mod resources;
mod reused_names;
mod walk;

pub(crate) use self::apply::writes;
pub(crate) use self::base::{Anchor, Base, Layout};
pub use self::conflict::Conflict;
pub(super) use self::joined_bases::join_bases;
pub(crate) use self::object::{Name, Object, Part, is_derived};
use crate::base::error::{ObjectKind, Result};
use crate::catalog::kinds::Kind;
use crate::catalog::{Category, Transaction, View};
use crate::engine::Ancestry;
use crate::model::Text;

pub(crate) const OURS: usize = Side::Ours as usize;
pub(crate) const THEIRS: usize = Side::Theirs as usize;

/// One of the two sides of a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The catalog that is merged into. In a pull or a push, the store.
    Ours,
    /// The other. In a pull or a push, the live catalog.
    Theirs,
}

impl Side {
    const BOTH: [Self; 2] = [Self::Ours, Self::Theirs];

    fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

/// What becomes of one object.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// It is as this side has it, which may be not at all. A table that only one side has comes with its parts.
    Take(Side),
    /// It has changes of both sides.
    Merged(Box<Object>),
    /// It is in an unresolved conflict.
    Conflict,
    /// What their side has is not known.
    Unread,
}

/// A database or table that differs between the sides.
#[derive(Debug)]
pub(crate) struct Entry {
    /// Its name in the base, whether or not the base has it.
    pub(crate) base: Name,
    /// Its name on each side that has it.
    pub(crate) sides: [Option<Name>; 2],
    /// Its name after the merge.
    pub(crate) name: Name,
    /// Whether the table of this name on our side is another one than in the base.
    pub(crate) is_replaced: bool,
    /// Whether their table takes the place of ours, whole and under its own id.
    pub(crate) is_adopted: bool,
    /// The objects that differ: the definition, then functions or indexes, then partitions.
    pub(crate) steps: Vec<(Part, Outcome)>,
}

impl Entry {
    pub(crate) fn definition(&self) -> Option<&Outcome> {
        self.steps.first().filter(|(part, _)| *part == Part::Definition).map(|(_, outcome)| outcome)
    }

    /// Whether their side may have it, but does not show it.
    pub(crate) fn is_hidden(&self) -> bool {
        matches!(self.definition(), Some(Outcome::Unread))
    }
}

/// What their side does not show. A live catalog shows each caller only a part.
pub(crate) trait Visibility {
    /// Whether a database or table that their side lacks may be there all the same. `is_new` says that
    /// it would be kept or created anyway.
    fn hides(&self, _name: &Name, _is_new: bool) -> Result<bool> {
        Ok(false)
    }

    /// Whether their side is known to have all the functions or indexes of a database.
    fn has_read(&self, _kind: ObjectKind, _database: &Text) -> bool {
        true
    }

    /// Gives their definition of a database or table what their side does not show, from one that is `known`. Returns whether it did.
    fn complete(&self, _owner: &Name, _theirs: &mut Object, _known: &Object) -> bool {
        false
    }
}

impl Visibility for () {}

#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    /// The side that the result is written to. Its Iceberg pointers only move forwards.
    pub(crate) target: Side,
    /// The side that wins conflicts.
    pub(crate) prefer: Option<Side>,
    /// Gives a member that both sides changed the base's value, whichever side is preferred.
    pub(crate) keeps_base: bool,
    /// Takes everything from the side that is not the target.
    pub(crate) force: bool,
    /// Lets a pointer go back to what their side has, if ours is still the base's. A revert asks for that, and so does a merge of one.
    pub(crate) may_rewind: bool,
    /// Without this, a rename is a deletion and a creation.
    pub(crate) follow_renames: bool,
    /// Whether objects of one of the small kinds are merged.
    pub(crate) covers: fn(Kind) -> bool,
    pub(crate) database: Option<&'a Text>,
    pub(crate) visibility: &'a dyn Visibility,
}

impl Rules<'_> {
    fn of_commits(prefer: Option<Side>) -> Self {
        let (keeps_base, force, may_rewind, database) = Default::default();
        Self {
            target: Side::Ours,
            prefer,
            keeps_base,
            force,
            may_rewind,
            follow_renames: true,
            covers: |_| true,
            database,
            visibility: &(),
        }
    }
}

/// A three-way merge of all [kinds](crate::kinds) of object.
///
/// Columns are matched by name, parameters by key and partitions by their values. Between commits of
/// one catalog it follows renames, and also merges column statistics, the governed model and the records of stacks.
/// Permissions are left as they are, and so are the archived versions of a table that both sides have.
///
/// ```
/// # use gluestore::model::{Alterations, Database, Table};
/// use gluestore::history::Merge;
///
/// # let catalog = gluestore::Store::in_memory()?.catalog();
/// catalog.write(|tx| tx.create_database(Database::new("lake")).and(tx.create_table("lake", Table::new("events"))))?;
/// catalog.write(|tx| tx.update_table("lake", tx.table("lake", "events")?.owner("nobody")))?;
/// catalog.write(|tx| tx.update_table("lake", tx.table("lake", "events")?.description("Clicks")))?;
///
/// // Going from commit 2 back to commit 1 undoes commit 2, and keeps commit 3.
/// let (base, theirs) = (catalog.view_at(2)?, catalog.view_at(1)?);
/// catalog.write(|tx| Merge::new(&base, tx, &theirs, None)?.apply(tx))?;
/// let table = catalog.view()?.table("lake", "events")?;
/// assert_eq!((table.owner, table.description), (None, Some("Clicks".into())));
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Debug)]
pub struct Merge {
    theirs: View,
    prefer: Option<Side>,
    /// Each database comes before its tables.
    pub(crate) entries: Vec<Entry>,
    collections: Vec<collections::Writes>,
    pub(crate) conflicts: Vec<Conflict>,
    /// The ancestry of their side, if its commit is to be the second parent.
    merged: Option<Ancestry>,
    leaves_permissions: bool,
    message: Option<String>,
}

impl Merge {
    /// Works out the merge, and writes nothing. With `prefer`, that side wins conflicts, except where
    /// our side would lose commits of an Iceberg table.
    pub fn new(base: &View, ours: &View, theirs: &View, prefer: Option<Side>) -> Result<Self> {
        Self::of_commits([base, ours, theirs], Rules::of_commits(prefer))
    }

    fn of_commits(views: [&View; 3], rules: Rules<'_>) -> Result<Self> {
        let ([base, ours, theirs], prefer) = (views, rules.prefer);
        let mut merge = Self::with_rules(&Base::of_view(base, [ours, theirs])?, ours, theirs, rules)?;
        if base.shares_history_with(theirs) {
            merge.collections = collections::merge(views, prefer, &mut merge.conflicts)?;
        }
        let permissions = |view: &View| view.collection_summary(Category::Permission.collection());
        merge.leaves_permissions = ![permissions(base)?, permissions(ours)?].contains(&permissions(theirs)?);
        Ok(merge)
    }

    pub(crate) fn with_rules(base: &Base, ours: &View, theirs: &View, rules: Rules<'_>) -> Result<Self> {
        let (entries, conflicts) = walk::walk(base, [ours, theirs], rules)?;
        Ok(Self { entries, conflicts, prefer: rules.prefer, ..Self::of_nothing(theirs) })
    }

    /// Whether it changes the governed model or the record of a stack.
    pub(crate) fn writes_collections(&self) -> bool {
        self.collections.iter().any(|(_, entries)| !entries.is_empty())
    }

    /// Whether applying it would make a commit.
    pub(crate) fn makes_commit(&self) -> bool {
        self.merged.is_some() || self.has_writes()
    }

    pub(crate) fn theirs(&self) -> &View {
        &self.theirs
    }

    /// Whether their side has changed grants, policies or encryption settings, which no merge takes.
    pub fn leaves_permissions(&self) -> bool {
        self.leaves_permissions
    }

    /// What the two sides changed in different ways.
    pub fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }

    /// Makes their changes in a transaction that shows our side. If there are conflicts, it fails with
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) and changes nothing.
    pub fn apply(&self, tx: &mut Transaction) -> Result<()> {
        self.apply_counting(tx, &mut |_, _, _| {})
    }
}
