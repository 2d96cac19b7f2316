//! Replacing chunks, with no long transaction.
//!
//! A writer inserts its pages as it goes. No one can reach them until one statement moves `head` to its root. That statement
//! counts them first, as a failover may have lost some, and lists in `garbage` the pages that the root no longer has. Those
//! are deleted afterwards, with the pages of any writer that lost the race for the same root, unless a lease pins the pages.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::connection::LONG;
use super::tree::{self, Entries, PageId};
use super::{Backend, Find, State, VisitChunk, durably, noting_the_attempt, random, within_lock_timeout};
use crate::base::error::{Error, ErrorKind, Result};

const MAX_LEAF_ENTRIES: usize = if cfg!(test) { 6 } else { 512 };
/// Pages are sent in statements of about this size.
const BATCH_BYTES: usize = if cfg!(test) { 20_000 } else { 2 << 20 };

#[derive(Default)]
struct Draft {
    root: Entries,
    /// The leaves that it has changed, under their new ids.
    leaves: HashMap<PageId, Arc<Entries>>,
    /// The pages that it has yet to insert.
    unsent: HashMap<PageId, Arc<[u8]>>,
    unsent_bytes: usize,
    ids: u32,
    sent: i64,
    /// The stored pages that its root does not have.
    freed: Vec<PageId>,
    checkpoint: Option<(u64, Vec<u8>)>,
}

pub(in crate::engine) struct Writer {
    backend: Arc<Backend>,
    base: State,
    id: i64,
    draft: Mutex<Draft>,
    /// Whether `head` may name its pages.
    is_committed: bool,
}

impl Backend {
    pub(in crate::engine) fn write(self: &Arc<Self>, state: &State) -> Result<Writer> {
        let draft = Draft {
            root: self.leaves_of(&state.root)?.to_vec(),
            freed: Vec::from_iter(state.root.id),
            ..Draft::default()
        };
        Ok(Writer {
            backend: Arc::clone(self),
            base: state.clone(),
            id: random(),
            draft: Mutex::new(draft),
            is_committed: false,
        })
    }

    /// Deletes the pages of writers that went on after they had lost the race, and then died.
    ///
    /// A page that was written for this root or an earlier one, and that this root lacks, is in no later root either.
    pub(in crate::engine) fn delete_strays(&self, state: &State) -> Result<()> {
        const DELETE: &str = "DELETE FROM {s}.pages WHERE id < $1 AND NOT EXISTS (SELECT 1 FROM unnest($2::bytea[]) AS kept WHERE kept = id)
            AND EXISTS (SELECT 1 FROM {s}.head WHERE root = $3) AND NOT EXISTS (SELECT 1 FROM {s}.leases WHERE pins_pages AND expires > now())
            AND set_config('synchronous_commit', 'off', true) > ''";
        let Some(root) = state.root.id else { return Ok(()) };
        let mut kept = vec![root];
        for (_, leaf) in self.leaves_of(&state.root)?.iter() {
            kept.extend(self.leaf(*leaf)?.iter().map(|(_, chunk)| *chunk).chain([*leaf]));
        }
        let (later, kept) = (
            PageId::new(root.generation().wrapping_add(1), 0, 0),
            Vec::from_iter(kept.iter().map(|id| &id.0[..])),
        );
        Ok(self.pool.query(DELETE, &[&&later.0[..], &kept, &&root.0[..]], LONG).map(drop)?)
    }

    /// Deletes what no node can need any more. What it misses goes the next time.
    fn collect_garbage(&self) {
        const COLLECT: &str = "WITH freed AS (
                DELETE FROM {s}.garbage WHERE NOT EXISTS (SELECT 1 FROM {s}.leases WHERE pins_pages AND expires > now()) RETURNING root, pages),
            losers AS (SELECT id FROM freed, LATERAL (SELECT id FROM {s}.pages
                WHERE id > substring(root FOR 8) AND id < substring(root FOR 8) || decode(repeat('ff', 13), 'hex')
                AND substring(id FOR 16) <> substring(root FOR 16) OFFSET 0) AS others),
            deleted AS (DELETE FROM {s}.pages WHERE id = ANY(ARRAY(SELECT unnest(pages) FROM freed UNION SELECT id FROM losers))),
            folded AS (DELETE FROM {s}.log WHERE number <= (SELECT checkpoint FROM {s}.head)),
            expired AS (DELETE FROM {s}.leases WHERE expires < now() - interval '1 minute'),
            settled AS (DELETE FROM {s}.attempts WHERE made < now() - interval '30 days')
            SELECT set_config('synchronous_commit', 'off', true)";
        self.pool.if_connected(|connection| connection.query(COLLECT, &[], LONG));
    }
}

impl Writer {
    fn page_id(&self, count: u32) -> PageId {
        PageId::new(self.base.root.id.map_or(0, PageId::generation).wrapping_add(1), self.id, count)
    }

    fn new_id(&self, draft: &mut Draft) -> PageId {
        draft.ids += 1;
        self.page_id(draft.ids)
    }

    fn leaf(&self, draft: &Draft, id: PageId) -> Result<Arc<Entries>> {
        draft.leaves.get(&id).cloned().map_or_else(|| self.backend.leaf(id), Ok)
    }

    /// Gives a key a chunk, or takes its chunk away.
    fn set(&self, draft: &mut Draft, key: &[u8], chunk: Option<PageId>) -> Result<()> {
        let at = tree::leaf_of(&draft.root, key);
        let mut leaf = Vec::new();
        if let Some((_, id)) = draft.root.get(at).cloned() {
            leaf = Arc::unwrap_or_clone(match draft.leaves.remove(&id) {
                Some(own) => own,
                None => self.backend.leaf(id).inspect(|_| draft.freed.push(id))?,
            });
        }
        let (position, old) = match leaf.binary_search_by(|(own, _)| (**own).cmp(key)) {
            Ok(position) => (position, Some(leaf.remove(position).1)),
            Err(position) => (position, None),
        };
        draft.freed.extend(old.filter(|old| draft.unsent.remove(old).is_none()));
        leaf.splice(position..position, chunk.map(|id| (key.into(), id)));
        let upper = leaf.split_off(if leaf.len() > MAX_LEAF_ENTRIES { leaf.len() / 2 } else { leaf.len() });
        let mut entries = Vec::new();
        for leaf in [leaf, upper].into_iter().filter(|leaf| !leaf.is_empty()) {
            let id = self.new_id(draft);
            entries.push((leaf[0].0.clone(), id));
            draft.leaves.insert(id, leaf.into());
        }
        draft.root.splice(at..draft.root.len().min(at + 1), entries);
        Ok(())
    }

    fn add_page(&self, draft: &mut Draft, id: PageId, page: Arc<[u8]>) -> Result<()> {
        draft.unsent_bytes += page.len();
        draft.unsent.insert(id, page);
        if draft.unsent_bytes > BATCH_BYTES { self.send(draft) } else { Ok(()) }
    }

    /// They outlast a restart of the server. The commit of the root waits for the standby, and so for these too.
    fn send(&self, draft: &mut Draft) -> Result<()> {
        const INSERT: &str = "WITH inserted AS (INSERT INTO {s}.pages SELECT * FROM unnest($1::bytea[], $2::bytea[]) ON CONFLICT DO NOTHING)
            SELECT set_config('synchronous_commit', 'local', true)";
        let mut pages = Vec::from_iter(&draft.unsent);
        pages.sort_unstable_by_key(|(id, _)| **id);
        let (ids, rows): (Vec<_>, Vec<_>) =
            pages.iter().map(|(id, page)| (&id.0[..], [page, &id.checksum(page)[..]].concat())).unzip();
        draft.sent += ids.len() as i64;
        self.backend.pool.query(INSERT, &[&ids, &rows], LONG)?;
        draft.unsent.drain().for_each(|(id, page)| self.backend.pages.chunks.insert(id, page));
        draft.unsent_bytes = 0;
        Ok(())
    }

    pub(in crate::engine) fn put_chunk(&self, key: &[u8], sealed: &[u8]) -> Result<()> {
        let draft = &mut *self.draft.lock();
        let id = self.new_id(draft);
        self.set(draft, key, Some(id)).and_then(|()| self.add_page(draft, id, sealed.into()))
    }

    pub(in crate::engine) fn remove_chunk(&self, key: &[u8]) -> Result<()> {
        self.set(&mut self.draft.lock(), key, None)
    }

    /// The record is a checkpoint's. If its number is after the last, the chunks have changes that no record has had.
    pub(in crate::engine) fn put_record(&self, number: u64, sealed: &[u8]) -> Result<()> {
        match self.draft.lock().checkpoint.replace((number, sealed.to_vec())) {
            None => Ok(()),
            Some(_) => Err(Error::invalid("a store in PostgreSQL keeps one record beside its chunks")),
        }
    }

    pub(in crate::engine) fn find_chunk(&self, find: Find<'_>, visit: VisitChunk<'_>) -> Result<()> {
        let draft = self.draft.lock();
        let Some((leaf, at)) = tree::search(&draft.root, find, |id| self.leaf(&draft, id))? else {
            return Ok(());
        };
        let stored = leaf[at..].iter().take_while(|(_, id)| !draft.unsent.contains_key(id)).count();
        let chunk = draft
            .unsent
            .get(&leaf[at].1)
            .cloned()
            .map_or_else(|| self.backend.chunk(&leaf, at..at + stored), Ok)?;
        drop(draft);
        visit(&leaf[at].0, &chunk)
    }

    pub(in crate::engine) fn commit(mut self) -> Result<()> {
        // The tests in subqueries see the statement's snapshot, so an append that it has to wait for does not fail them.
        const COMMIT: &str = noting_the_attempt!(
            "WITH moved AS (
                UPDATE {s}.head SET root = $3, awaits_copy = false, checkpoint = coalesce($5, checkpoint), counters = coalesce($6, counters),
                    last_record = CASE WHEN $7 THEN $5 ELSE last_record END, tip = CASE WHEN $7 THEN $2 ELSE tip END
                WHERE root = $4 AND (tip = $8 OR NOT $7)
                AND (EXISTS (SELECT 1 FROM {s}.head WHERE tip = $8) OR EXISTS (SELECT 1 FROM {s}.log WHERE number = $9 AND previous_tip = $8))
                AND (SELECT count(*) FROM {s}.pages WHERE id > $10 AND id <= $3) = $11",
            within_lock_timeout!(),
            "RETURNING 1), freed AS (INSERT INTO {s}.garbage SELECT $3, $12 FROM moved)"
        );
        let mut locked = self.draft.lock();
        let (draft, root) = (&mut *locked, self.page_id(u32::MAX));
        let mut lists = std::mem::take(&mut draft.leaves);
        lists.insert(root, Arc::new(std::mem::take(&mut draft.root)));
        lists.iter().try_for_each(|(id, entries)| self.add_page(draft, *id, tree::encode(entries).into()))?;
        self.send(draft)?;
        let (number, counters) =
            draft.checkpoint.take().map(|(number, counters)| (number.cast_signed(), counters)).unzip();
        let (next, freed) =
            (self.base.last_record.cast_signed() + 1, Vec::from_iter(draft.freed.iter().map(|id| &id.0[..])));
        let moved = self.backend.change(
            COMMIT,
            (self.backend.writers[1], random()),
            &[
                &&root.0[..],
                &PageId::bytes_of(&self.base.root.id),
                &number,
                &counters,
                &(number == Some(next)),
                &self.base.tip,
                &next,
                &&self.page_id(0).0[..],
                &draft.sent,
                &freed,
            ],
        );
        drop(locked);
        self.is_committed =
            moved.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown);
        moved?;
        for (id, entries) in lists {
            self.backend.pages.chunks.remove(&id);
            self.backend.pages.leaves.insert(id, entries);
        }
        self.backend.collect_garbage();
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        const DELETE: &str = "WITH deleted AS (DELETE FROM {s}.pages WHERE id BETWEEN $1 AND $2) SELECT set_config('synchronous_commit', 'off', true)";
        if !self.is_committed && self.draft.get_mut().sent > 0 {
            let [first, last] = [0, u32::MAX].map(|count| self.page_id(count));
            self.backend
                .pool
                .if_connected(|connection| connection.query(DELETE, &[&&first.0[..], &&last.0[..]], LONG));
        }
    }
}
