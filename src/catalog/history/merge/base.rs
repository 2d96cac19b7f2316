//! The state that two sides last agreed on.
//!
//! Between commits of one catalog it is a commit. With a live catalog it need not be any commit of the
//! store: after a pull, it is the live state, while the store also has work that was not pushed. So a
//! base points into commits for its bulk, and lists only where it departs from them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::pairing::Pair;
use super::{Name, Object, Part};
use crate::base::error::{IfPresent, Result};
use crate::catalog::{Catalog, Changed, Fingerprint, View};
use crate::model::Text;

/// A database or table in a commit, under the name that it has there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Anchor {
    pub(crate) commit: u64,
    pub(crate) name: Name,
}

/// Where a base has its objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLayout", into = "StoredLayout")]
pub(crate) struct Layout {
    /// Every database, and those tables that are not found through their database's anchor. One without
    /// an anchor has only what `objects` gives it, so a table with none may be absent.
    pub(crate) anchors: BTreeMap<Name, Option<Anchor>>,
    /// The objects that differ from what the anchors lead to. `None` is one that the base lacks.
    pub(crate) objects: BTreeMap<Name, BTreeMap<Part, Option<Object>>>,
}

/// JSON has only text for keys.
#[derive(Serialize, Deserialize)]
struct StoredLayout {
    anchors: Vec<(Name, Option<Anchor>)>,
    objects: Vec<(Name, Part, Option<Object>)>,
}

impl From<Layout> for StoredLayout {
    fn from(layout: Layout) -> Self {
        let objects = layout.objects.into_iter().flat_map(|(name, objects)| {
            objects.into_iter().map(move |(part, object)| (name.clone(), part, object))
        });
        Self { anchors: layout.anchors.into_iter().collect(), objects: objects.collect() }
    }
}

impl From<StoredLayout> for Layout {
    fn from(stored: StoredLayout) -> Self {
        let mut layout = Self { anchors: stored.anchors.into_iter().collect(), ..Self::default() };
        for (name, part, object) in stored.objects {
            layout.objects.entry(name).or_default().insert(part, object);
        }
        layout
    }
}

impl Layout {
    pub(crate) fn database_names(&self) -> BTreeSet<Text> {
        self.anchors.keys().filter(|name| name.table.is_none()).map(|name| name.database.clone()).collect()
    }

    pub(crate) fn forget(&mut self, is_forgotten: impl Fn(&Name) -> bool) {
        self.anchors.retain(|name, _| !is_forgotten(name));
        self.objects.retain(|name, _| !is_forgotten(name));
    }

    /// Without what is left of databases that it does not have.
    pub(crate) fn tidied(mut self) -> Self {
        let databases = self.database_names();
        self.forget(|name| !databases.contains(&name.database));
        self
    }

    pub(crate) fn anchor(&self, name: &Name) -> Option<Anchor> {
        if let Some(own) = self.anchors.get(name) {
            return own.clone();
        }
        let Anchor { commit, name: database } =
            self.anchors.get(&Name::database(&name.database))?.as_ref()?;
        Some(Anchor { commit: *commit, name: Name { database: database.database.clone(), ..name.clone() } })
    }

    /// Whether it has each of a view's databases as an anchor leads to it, with no work left to push.
    pub(crate) fn has_no_exception_from(&self, view: &View) -> Result<bool> {
        let is_plain = |(name, anchor): (&Name, &Option<Anchor>)| {
            name.table.is_none() && anchor.as_ref().is_some_and(|anchor| anchor.name == *name)
        };
        Ok(self.anchors.iter().all(is_plain)
            && self.objects.values().all(BTreeMap::is_empty)
            && self.database_names() == super::pairing::database_names(view)?)
    }

    pub(crate) fn commits(&self) -> BTreeSet<u64> {
        self.anchors.values().flatten().map(|anchor| anchor.commit).collect()
    }

    /// Anchors each of these databases in a commit, under its own name.
    pub(crate) fn anchor_databases(&mut self, commit: u64, names: impl IntoIterator<Item = Text>) {
        for name in names.into_iter().map(|name| Name::database(&name)) {
            self.anchors.insert(name.clone(), Some(Anchor { commit, name }));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Base {
    pub(crate) layout: Layout,
    views: BTreeMap<u64, View>,
    /// Set if the base is one commit, and so also has what is outside the databases.
    whole: Option<View>,
    /// Set if both sides are commits of the base's own catalog: where each may differ from it.
    changed: Option<[Changed; 2]>,
}

impl Base {
    pub(crate) fn open(catalog: &Catalog, layout: Layout) -> Result<Self> {
        let views = layout.commits().into_iter().map(|commit| Ok((commit, catalog.view_at(commit)?)));
        Ok(Self { views: views.collect::<Result<_>>()?, layout, whole: None, changed: None })
    }

    pub(super) fn of_view(view: &View, sides: [&View; 2]) -> Result<Self> {
        let is_related = sides.iter().all(|side| view.shares_history_with(side));
        let between = |side: usize| Changed::between([view, sides[side]]);
        let changed = if is_related { Some([between(0)?, between(1)?]) } else { None };
        let views = BTreeMap::from([(view.commit(), view.clone())]);
        let mut base = Self { layout: Layout::default(), views, whole: Some(view.clone()), changed };
        base.layout.anchor_databases(view.commit(), super::pairing::database_names(view)?);
        Ok(base)
    }

    /// The base as one commit, if both sides are of its own catalog, so that ids mean the same in all three.
    pub(super) fn related(&self) -> Option<&View> {
        self.whole.as_ref().filter(|_| self.changed.is_some())
    }

    /// The names under which a side may have another table than the base, in a database that all three have.
    /// `None` if that could be any.
    pub(super) fn changed_tables(
        &self,
        database: &Pair,
        sides: [&View; 2],
    ) -> Result<Option<BTreeSet<Text>>> {
        let (Some((base, changed)), [Some(ours), Some(theirs)]) =
            (self.whole.as_ref().zip(self.changed.as_ref()), &database.sides)
        else {
            return Ok(None);
        };
        if !database.in_base || changed.iter().any(Changed::is_anywhere) {
            return Ok(None);
        }
        let mut names = BTreeSet::new();
        for ((changed, side), name) in changed.iter().zip(sides).zip([ours, theirs]) {
            names.extend(
                changed.table_names([base, side], [Some(&database.base.database), Some(&name.database)])?,
            );
        }
        Ok(Some(names))
    }

    /// The view that has the bulk of a database or table, and its name there.
    pub(crate) fn source(&self, name: &Name) -> Result<Option<(&View, Name)>> {
        let found = self.layout.anchor(name).and_then(|at| Some((self.views.get(&at.commit)?, at.name)));
        let Some((view, name)) = found else { return Ok(None) };
        Ok(name.is_in(view)?.then_some((view, name)))
    }

    pub(crate) fn get(&self, owner: &Name, part: &Part) -> Result<Option<Object>> {
        if let Some(own) = self.layout.objects.get(owner).and_then(|objects| objects.get(part)) {
            return Ok(own.clone());
        }
        if let Some(view) = self.whole.as_ref().filter(|_| *owner == Name::catalog()) {
            return Object::read(view, owner, part);
        }
        let Some(anchor) = self.layout.anchor(owner) else { return Ok(None) };
        self.views.get(&anchor.commit).map_or(Ok(None), |view| Object::read(view, &anchor.name, part))
    }

    pub(crate) fn has(&self, name: &Name) -> Result<bool> {
        match self.layout.objects.get(name).and_then(|objects| objects.get(&Part::Definition)) {
            Some(own) => Ok(own.is_some()),
            None => Ok(self.source(name)?.is_some()),
        }
    }

    pub(crate) fn table_names(&self, database: &Text) -> Result<BTreeSet<Text>> {
        let whole = Name::database(database);
        let mut names = match self.source(&whole)? {
            Some((view, name)) => view.table_names(&name.database)?.collect::<Result<_>>()?,
            None => BTreeSet::new(),
        };
        let exceptions = self.layout.anchors.range(&whole..).map(|(name, _)| name);
        for name in exceptions.take_while(|name| name.database == *database) {
            let Some(table) = &name.table else { continue };
            if self.has(name)? {
                names.insert(table.clone());
            } else {
                names.remove(table);
            }
        }
        Ok(names)
    }

    /// The small objects that it may have.
    pub(super) fn named_parts(&self, owner: &Name) -> Result<BTreeSet<Part>> {
        let mut parts =
            self.source(owner)?.map_or(Ok(BTreeSet::new()), |(view, name)| name.named_parts(view))?;
        let own = self.layout.objects.get(owner).into_iter().flat_map(BTreeMap::keys);
        parts.extend(own.filter(|part| matches!(part, Part::Other(..))).cloned());
        Ok(parts)
    }

    /// `None` if it would take reading them.
    pub(super) fn partitions_fingerprint(&self, table: &Name) -> Result<Option<Fingerprint>> {
        let last = self.layout.objects.get(table).and_then(BTreeMap::last_key_value);
        match self.source(table)?.filter(|_| !matches!(last, Some((Part::Partition(_), _)))) {
            Some((view, name)) => view.partitions_fingerprint(name.pair().0, name.pair().1).if_present(),
            None => Ok(None),
        }
    }

    /// Follows a database or table by its id. The outer `None` means that ids say nothing about `side`,
    /// and the inner one that it is gone.
    pub(super) fn name_in(&self, side: &View, name: &Name) -> Result<Option<Option<Name>>> {
        let Some((view, name)) = self.source(name)?.filter(|(view, _)| view.shares_history_with(side)) else {
            return Ok(None);
        };
        // Two branches may each have made their own table of one name.
        if !side.knows(view.id_of(&name.database, name.table.as_deref())?.unwrap_or_default())? {
            return Ok(None);
        }
        Ok(Some(match &name.table {
            None => view.database_name_in(side, &name.database)?.map(|found| Name::database(&found)),
            Some(table) => view
                .table_name_in(side, &name.database, table)?
                .map(|(database, table)| Name::table(&database, &table)),
        }))
    }
}
