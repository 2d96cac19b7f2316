//! Listing, counting and explaining a table's partitions.

use std::fmt;
use std::sync::Arc;

use super::row::RowDecoder;
use super::walk::{Found, Segment, Walk};
use super::{PartitionRow, PartitionSet};
use crate::base::codec::shared_prefix_len;
use crate::base::error::{Error, Result};
use crate::catalog::View;
use crate::engine::{Rows, Run};
use crate::language::filter::{Dialect, Filter};
use crate::model::timeline::{Gap, Survey, Timeline};
use crate::model::value::ValuesReader;
use crate::model::{Partition, Text};

/// Rows are taken in batches that double from the first size to the second.
const BATCHES: [usize; 2] = [256, 4096];
const BATCH_BYTES: usize = 1 << 20;
/// Each may keep a chunk in memory.
const BATCH_SPANS: usize = 64;

/// A query over one table's partitions. Iterating over it streams them in typed key order.
///
/// ```
/// # use gluestore::model::{Column, Database, Partition, Table};
/// # let catalog = gluestore::Store::in_memory()?.catalog();
/// # catalog.write(|tx| {
/// #     tx.create_database(Database::new("lake"))?;
/// #     tx.create_table("lake", Table::new("events").partition_keys([Column::new("hour", "int")]))?;
/// #     tx.add_partitions("lake", "events", (0..24).map(|hour| Partition::new([hour.to_string()])))
/// # })?;
/// let view = catalog.view()?;
/// assert_eq!(view.partitions("lake", "events").filter("hour BETWEEN 9 AND 17")?.count()?, 9);
/// let rest = view.partitions("lake", "events").after(&["21"]).to_vec()?;
/// assert_eq!(rest[0].values, ["22"]);
/// # Ok::<(), gluestore::Error>(())
/// ```
#[must_use]
pub struct Partitions {
    view: View,
    set: Result<PartitionSet>,
    walk: Walk,
}

/// How a query was answered. [`Display`](fmt::Display) gives it as a few lines of text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The way that the partitions were found, in words.
    pub plan: String,
    /// The keys whose secondary index was used.
    pub indexes: Vec<String>,
    /// Index entries read.
    pub index_entries: u64,
    /// Partitions looked at.
    pub touched: u64,
    /// Partitions that matched.
    pub matched: u64,
    /// Partitions in the table.
    pub total: u64,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "plan: {}", self.plan)?;
        writeln!(f, "index entries read: {}", self.index_entries)?;
        writeln!(f, "partitions touched: {} of {}", self.touched, self.total)?;
        write!(f, "partitions matched: {}", self.matched)
    }
}

impl Partitions {
    pub(super) fn new(view: &View, set: Result<PartitionSet>) -> Self {
        Self { view: view.clone(), set, walk: Walk::default() }
    }

    /// Keeps the partitions that match a Glue expression, such as `dt >= '2026-08-01' AND hour < 6`.
    ///
    /// A blank expression keeps all. A bad one is an error with a [position](Error::position), and
    /// so is a second filter.
    pub fn filter(self, expression: &str) -> Result<Self> {
        self.filter_in(Dialect::Kind, expression)
    }

    /// A stored value that does not fit a key which the filter names. Glue fails on one. It reads them all.
    pub(crate) fn first_unfit_value(&self) -> Result<Option<Text>> {
        let Some(filter) = &self.walk.filter else { return Ok(None) };
        let types = &self.set.as_ref().map_err(Error::clone)?.loaded.key_types;
        for partition in Self::new(&self.view, self.set.clone()) {
            let values = partition?.values;
            let mut tested = filter.tested.iter().filter_map(|key| types.get(*key).zip(values.get(*key)));
            if let Some((_, value)) = tested.find(|(key_type, value)| !key_type.fits(value)) {
                return Ok(Some(value.clone()));
            }
        }
        Ok(None)
    }

    pub(crate) fn filter_in(self, dialect: Dialect, expression: &str) -> Result<Self> {
        self.parse_filter(dialect, expression).map(|filter| self.with_filter(filter))
    }

    pub(crate) fn parse_filter(&self, dialect: Dialect, expression: &str) -> Result<Option<Arc<Filter>>> {
        let set = self.set.as_ref().map_err(Error::clone)?;
        if self.walk.filter.is_some() {
            return Err(Error::invalid("the query already has a filter; join the two with AND"));
        }
        Ok(Filter::parse(expression, set.loaded.definition.keys(), dialect)?.map(Arc::new))
    }

    /// Takes a filter that was parsed for the same table at the same commit.
    pub(crate) fn with_filter(mut self, filter: Option<Arc<Filter>>) -> Self {
        self.walk.filter = filter;
        self
    }

    /// Resumes after the partition with these values, which need not exist any more.
    pub fn after(mut self, values: &[impl AsRef<str>]) -> Self {
        if let Ok(set) = &self.set {
            self.walk.from = [&set.key(values)[set.prefix.len()..], &[0]].concat();
        }
        self
    }

    /// Keeps part `number`, from 0, of `total` disjoint parts that together hold every partition.
    pub fn segment(mut self, number: u32, total: u32) -> Result<Self> {
        if number >= total {
            return Err(Error::invalid(format!(
                "there is no segment {number} of {total}; they are numbered from 0"
            )));
        }
        self.walk.segment = Some(Segment { number, total });
        Ok(self)
    }

    /// How many partitions the query gives, without decoding them. Unnarrowed, it reads one row.
    pub fn count(self) -> Result<u64> {
        if self.walk.filter.is_none() && self.walk.segment.is_none() && self.walk.from.is_empty() {
            return Ok(self.set?.table.partition_sum(&self.view.reader()?)?.count);
        }
        Ok(self.explain()?.matched)
    }

    /// Runs the query, and says how it was answered.
    pub fn explain(self) -> Result<Explanation> {
        self.explain_with(|_| ())
    }

    /// [`Partitions::explain`], and the partitions along their key of time.
    pub(crate) fn timeline(self) -> Result<(Explanation, Timeline)> {
        let set = self.set.clone()?;
        let (mut survey, mut failure) = (Survey::new(set.loaded.definition.keys()), Ok(()));
        let explanation = self.explain_with(|key| match set.values_in(key) {
            Ok(values) => survey.add(values),
            Err(error) => failure = Err(error),
        })?;
        failure.map(|()| (explanation, survey.finish()))
    }

    /// The hours, days, months or numbers that are missing between the first partition and the last.
    ///
    /// The time may be in one key or in several, such as `year`, `month` and `day`. What is missing for all values of the
    /// other keys comes first, and then what is missing for some. It is an error if no key makes a series.
    pub fn gaps(self) -> Result<Vec<Gap>> {
        let (_, timeline) = self.timeline()?;
        timeline
            .doubt
            .map_or(Ok(timeline.gaps), |why| Err(Error::invalid(format!("cannot look for gaps: {why}"))))
    }

    /// `visit` sees the key of each match.
    fn explain_with(self, mut visit: impl FnMut(&[u8])) -> Result<Explanation> {
        let (set, mut walk, mut matched) = (self.set?, self.walk, 0);
        let mut count = |key: &[u8], _: &[u8]| {
            visit(key);
            matched += 1;
            true
        };
        while walk.step(&self.view.reader()?, &set, &mut count)? {}

        let name = |key: usize| set.loaded.definition.keys()[key].name.to_string();
        let keys = walk.route.iter().flatten().map(|lookup| lookup.key);
        let steps: Vec<String> = keys
            .clone()
            .map(|key| {
                format!("{} {}", if key == 0 { "range of the first key" } else { "index on" }, name(key))
            })
            .collect();
        let plan = match &steps[..] {
            [] if walk.filter.is_some_and(|filter| !filter.bounds.is_empty()) => {
                "scan, skipping values that cannot match".to_owned()
            }
            [] => "scan".to_owned(),
            [only] => only.clone(),
            several => format!("union of {}", several.join(", ")),
        };
        Ok(Explanation {
            plan,
            indexes: keys.filter(|key| *key > 0).map(name).collect(),
            index_entries: walk.entries_read,
            touched: walk.rows_read,
            matched,
            total: set.table.partition_sum(&self.view.reader()?)?.count,
        })
    }

    /// Collects the partitions.
    pub fn to_vec(self) -> Result<Vec<Partition>> {
        self.into_iter().collect()
    }
}

impl IntoIterator for Partitions {
    type Item = Result<Partition>;
    type IntoIter = PartitionIter;

    fn into_iter(self) -> PartitionIter {
        PartitionIter {
            query: self,
            rows: Rows::default(),
            waiting: Vec::new(),
            batch: 0,
            next: 0,
            has_more: true,
            values: ValuesReader::default(),
            decoder: RowDecoder::default(),
        }
    }
}

/// Streams the result of a [`Partitions`] query. It ends after an error.
pub struct PartitionIter {
    query: Partitions,
    rows: Rows,
    /// What follows `rows`, last first.
    waiting: Vec<Rows>,
    batch: usize,
    next: usize,
    has_more: bool,
    values: ValuesReader,
    decoder: RowDecoder,
}

impl PartitionIter {
    #[inline(never)]
    fn refill(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            let Self { query: Partitions { view, set, walk }, waiting, batch, .. } = self;
            *batch = (2 * *batch).clamp(BATCHES[0], BATCHES[1]);
            let (mut copies, mut count) = (Run::default(), 0);
            let flush = |copies: &mut Run| (!copies.is_empty()).then(|| Rows::from(std::mem::take(copies)));
            self.has_more =
                walk.step_in_bulk(&view.reader()?, set.as_ref().map_err(Error::clone)?, true, |found| {
                    match found {
                        Found::One(key, row) => {
                            copies.push(key, Some(row));
                            count += 1;
                        }
                        Found::Many(rows) => {
                            count += rows.len();
                            waiting.extend(flush(&mut copies).into_iter().chain([rows]));
                        }
                    }
                    count < *batch && copies.weight() < BATCH_BYTES && waiting.len() < BATCH_SPANS
                })?;
            waiting.extend(flush(&mut copies));
            waiting.reverse();
        }
        (self.rows, self.next) = (self.waiting.pop().unwrap_or_default(), 0);
        Ok(())
    }

    /// Whether there is another row.
    #[inline]
    pub(crate) fn has_next(&mut self) -> Result<bool> {
        while self.next == self.rows.len() {
            if !self.has_more && self.waiting.is_empty() {
                return Ok(false);
            }
            self.refill().map_err(|error| self.end_with(error))?;
        }
        Ok(true)
    }

    /// Lends the next partition. This is several times as fast as [`Iterator::next`], which builds all of it.
    ///
    /// ```
    /// # use gluestore::model::{Column, Database, Partition, Table};
    /// # let catalog = gluestore::Store::in_memory()?.catalog();
    /// # catalog.write(|tx| {
    /// #     tx.create_database(Database::new("lake"))?;
    /// #     tx.create_table("lake", Table::new("events").partition_keys([Column::new("hour", "int")]))?;
    /// #     tx.add_partition("lake", "events", Partition::new(["7"]))
    /// # })?;
    /// let mut rows = catalog.view()?.partitions("lake", "events").into_iter();
    /// while let Some(row) = rows.next_row()? {
    ///     assert_eq!((row.values()[0].as_str(), row.location()), ("7", None));
    /// }
    /// # Ok::<(), gluestore::Error>(())
    /// ```
    #[inline(always)]
    pub fn next_row(&mut self) -> Result<Option<PartitionRow<'_>>> {
        if !self.has_next()? {
            return Ok(None);
        }
        let Self {
            query: Partitions { view, set, .. }, rows, waiting, next, has_more, values, decoder, ..
        } = self;
        let (set, at) = (set.as_ref().map_err(Error::clone)?, *next);
        *next += 1;
        let mut end_with = |error| {
            (*next, *has_more, *waiting) = (rows.len(), false, Vec::new());
            error
        };
        let encoded = |index| &rows.key(index)[set.prefix.len()..];
        let shared = at.checked_sub(1).map_or(0, |last| shared_prefix_len(encoded(last), encoded(at)));
        let kept = values.read(encoded(at), shared).map_err(&mut end_with)?;
        let stored = rows.value(at).map_err(&mut end_with)?;
        let row = decoder.open((view, None), (values.values(), kept), stored).map_err(end_with)?;
        Ok(Some(PartitionRow { view, set, values: values.values(), row }))
    }

    #[cold]
    fn end_with(&mut self, error: Error) -> Error {
        (self.next, self.has_more, self.waiting) = (self.rows.len(), false, Vec::new());
        error
    }
}

impl Iterator for PartitionIter {
    type Item = Result<Partition>;

    fn next(&mut self) -> Option<Result<Partition>> {
        let error = match self.next_row() {
            Ok(row) => match row?.to_partition() {
                Ok(partition) => return Some(Ok(partition)),
                Err(error) => error,
            },
            Err(error) => error,
        };
        Some(Err(self.end_with(error)))
    }
}

impl fmt::Debug for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partitions").field("view", &self.view).finish_non_exhaustive()
    }
}

impl fmt::Debug for PartitionIter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PartitionIter").field(&self.query).finish()
    }
}
