//! How a process learns the latest state of the file, with no lock and without waiting for a writer.
//!
//! # Watching
//!
//! A [`State`] is a root of redb and the log's records after it. Every commit changes the log's end frame or, if there is no
//! log, the header. So one read of a few bytes shows whether a state is still the latest. Checkpoints change no row, and
//! readers need not notice them.
//!
//! That read is most of the cost of a small query, so its answer is a *lease*: it holds for [`LEASE`] from when it began. In
//! return a writer shows no commit, to anyone, until that long after it first changed the watched bytes. Its sync nearly
//! always takes longer anyway. This needs no shared memory, which would crash readers when someone truncates the file.
//!
//! # Syncing
//!
//! A record or a root can be read from the file before it is durable, and must not be shown then. Its writer holds a lock
//! of its number while it syncs, and marks it as synced afterwards. For one that has no mark:
//!
//! - If the lock is held, it is being synced, and the state ends before it.
//! - If not, its writer has died or the mark was lost with the power. It may have been acknowledged, so the reader
//!   syncs it and takes it. The state is then *doubtful*, and the next writer [settles](Backend::settle) it.
//!
//! # Races
//!
//! A reader may meet bytes that are being written, a ring that has wrapped around, or pages that have been reused. Each of
//! these fails a checksum, and the reader starts again. Only what fails repeatedly under an unchanged header is damage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::format::{FORMAT_KEY, LOG_START_KEY, check_format, not_a_store};
use super::header::{self, Header, Region, Slot, bad_header};
use super::log::{Joint, frame_in};
use super::page::{Geometry, Pointer, Widths, number_at, table_in};
use super::{Backend, Freshness, LockName, Record, Update, cut_short, io, overwritten};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sync::thread;

/// Under the model checker time means nothing, so every read looks at the file.
pub(in crate::engine) const LEASE: Duration = Duration::from_micros(if cfg!(shuttle) { 0 } else { 20 });
const TRIES: u32 = 4;

pub(super) fn outlast_leases(changed: Instant) {
    while changed.elapsed() < LEASE {
        std::hint::spin_loop();
    }
}

/// One transaction of redb.
pub(super) struct Root {
    pub(super) slot: Slot,
    pub(super) geometry: Geometry,
    pub(super) chunks: Option<Pointer>,
    pub(super) format: u64,
    /// The position of the first record that it lacks.
    pub(super) log_start: u64,
}

/// What shows that a state is still the latest.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Watch {
    /// The log ends with the same joint.
    End,
    Header,
    /// The next record is still being synced.
    Syncing,
    /// Only reading it again would.
    Nothing,
}

#[derive(Clone)]
pub(in crate::engine) struct State {
    pub(super) root: Arc<Root>,
    pub(super) header: Arc<Header>,
    pub(super) log: Option<Region>,
    pub(super) file_len: u64,
    /// The position after the last record.
    pub(super) end: u64,
    pub(in crate::engine) last_record: u64,
    /// The bytes there, once they have been read.
    pub(super) joint: Option<Joint>,
    pub(super) watch: Watch,
    pub(in crate::engine) is_doubtful: bool,
}

fn bad_record(number: u64) -> Error {
    Error::damaged(format!("record {number} of the log is unreadable"))
}

impl State {
    pub(in crate::engine) fn format(&self) -> u64 {
        self.root.format
    }

    pub(in crate::engine) fn has_pages_of(&self, other: &Self) -> bool {
        self.root.slot == other.root.slot
    }

    /// The same log, on the root of a state that has seen a later checkpoint.
    pub(in crate::engine) fn on_pages_of(self, other: &Self) -> Self {
        Self {
            root: Arc::clone(&other.root),
            header: Arc::clone(&other.header),
            is_doubtful: other.is_doubtful,
            ..self
        }
    }

    pub(super) fn pages_end(&self) -> Option<u64> {
        self.header.pages_end(self.root.slot.id)
    }
}

impl Backend {
    pub(in crate::engine) fn freshness(&self, state: &State) -> Freshness {
        let is_same = match (state.watch, state.log) {
            (Watch::End, Some(log)) => log.joint(&self.file, state.end).ok() == state.joint,
            (Watch::Header, _) => Header::read(&self.file).is_ok_and(|header| header == *state.header),
            (Watch::Syncing, _) if self.is_syncing(state.last_record + 1).unwrap_or(false) => {
                return Freshness::Latest;
            }
            _ => false,
        };
        if is_same { Freshness::Leased } else { Freshness::Unknown }
    }

    fn is_syncing(&self, number: u64) -> Result<bool> {
        self.locks.is_held(LockName::Record(number))
    }

    /// Reads what has changed since `known`. The error is `Replaced` if the file cannot have come from that.
    pub(in crate::engine) fn read(&self, known: Option<&State>) -> Result<Update<State>> {
        let (mut failures, mut is_first) = (0, true);
        let marked = if known.is_none() { header::marked_record(&self.file) } else { 0 };
        loop {
            let header = Header::read(&self.file);
            let outcome = header.clone().and_then(|header| self.read_under(header, known, is_first));
            let error = match outcome {
                Ok(Update { state, .. }) if state.last_record < marked => bad_record(state.last_record + 1),
                Err(error) if error.kind() == ErrorKind::Damaged => error,
                outcome => return outcome,
            };
            is_first = false;
            if Header::read(&self.file).ok() != header.clone().ok() {
                continue;
            }
            failures += 1;
            if failures == TRIES {
                let is_other = header.is_err() || error.to_string() == cut_short().to_string();
                return Err(if known.is_some() && is_other { overwritten() } else { error });
            }
            thread::sleep(Duration::from_micros(100 << failures));
        }
    }

    /// The latest transaction that may be shown, and whether a later one is being synced.
    fn choose_slot(&self, header: &Header, known: Option<&State>) -> Result<(Slot, bool)> {
        if header.may_be_torn() {
            if let Some(known) = known.filter(|known| *known.header == *header) {
                return Ok((known.root.slot, false));
            }
            let mut slots = Vec::from_iter([false, true].into_iter().filter_map(|which| header.slot(which)));
            slots.sort_by_key(|slot| slot.id);
            let mut outcome = Err(bad_header());
            while let Some(slot) = slots
                .pop()
                .filter(|_| outcome.as_ref().is_err_and(|error: &Error| error.kind() == ErrorKind::Damaged))
            {
                outcome = self.is_whole(header::geometry_in(&header.0), slot).map(|()| (slot, false));
            }
            return outcome;
        }
        let primary = header.slot(true).ok_or_else(bad_header)?;
        let Some(synced) = header.synced_root().filter(|synced| *synced != primary.id) else {
            return Ok((primary, false));
        };
        let other = header.slot(false);
        if self.locks.is_held(LockName::Root(primary.id))? {
            return Ok((other.ok_or_else(bad_header)?, true));
        }
        // Its writer may have just finished. If a later one was synced, the bit that picks the slot is damaged.
        if Header::read(&self.file)? != *header
            || other.is_some_and(|other| other.id == synced && synced > primary.id)
        {
            return Err(bad_header());
        }
        Ok((primary, false))
    }

    fn read_root(&self, header: &Header, slot: Slot, records: &mut Vec<Record>) -> Result<Root> {
        let geometry = header::geometry_in(&header.0);
        let mut root = Root { slot, geometry, chunks: None, format: 0, log_start: 0 };
        let (mut journal, mut facts) = (None, None);
        self.walk(geometry, slot.roots[0].map(|list| (list, Widths::default())), &mut |name, definition| {
            match name {
                b"chunks" => root.chunks = table_in(definition).map(|(pointer, _)| pointer),
                b"journal" => journal = table_in(definition),
                b"gluestore" => facts = table_in(definition),
                _ => {}
            }
            Ok(())
        })?;
        self.walk(geometry, facts, &mut |key, value| {
            let number = number_at::<8>(value, 0).ok_or_else(not_a_store)?;
            if key == FORMAT_KEY.as_bytes() {
                root.format = number;
            } else if key == LOG_START_KEY.as_bytes() {
                root.log_start = number;
            }
            Ok(())
        })?;
        check_format(root.format)?;
        self.walk(geometry, journal, &mut |key, sealed| {
            records.extend(number_at::<8>(key, 0).map(|number| (number, sealed.to_vec())));
            Ok(())
        })?;
        match records.last() {
            Some((last, _)) if last | root.log_start < 1 << 60 => Ok(root),
            _ => Err(Error::damaged("the journal is missing")),
        }
    }

    /// A file with a log has today's format or a later one, which reading it will tell.
    pub(super) fn read_format(&self) -> Result<u64> {
        match Header::read(&self.file).and_then(|header| header.log()) {
            Ok(Some(_)) => Ok(super::FORMAT),
            _ => Ok(self.read(None)?.state.root.format),
        }
    }

    fn read_under(&self, header: Header, known: Option<&State>, may_continue: bool) -> Result<Update<State>> {
        let ((slot, is_pending), log) = (self.choose_slot(&header, known)?, header.log()?);
        // Format 1 may have been killed in a commit that its repair then takes back.
        if known.is_some_and(|known| slot.id < known.root.slot.id && !known.header.may_be_torn()) {
            return Err(overwritten());
        }
        let is_root_doubtful = !is_pending && header.synced_root() != Some(slot.id);
        let mut needs_sync = is_root_doubtful && known.is_none_or(|known| known.root.slot != slot);
        let continued = known.filter(|known| may_continue && known.root.slot == slot && known.log == log);
        let mut records = Vec::new();
        let mut state = match continued {
            Some(known) => State { header: Arc::new(header), ..known.clone() },
            None => {
                let file_len = io(self.file.len())?;
                let stated_len = if header::is_clean(&header.0) { header.stated_len() } else { 0 };
                if file_len < log.map_or(stated_len, Region::end) {
                    return Err(cut_short());
                }
                let root = Arc::new(self.read_root(&header, slot, &mut records)?);
                State {
                    end: root.log_start,
                    last_record: records.last().map_or(0, |(number, _)| *number),
                    joint: None,
                    watch: Watch::Nothing,
                    is_doubtful: false,
                    header: Arc::new(header),
                    root,
                    log,
                    file_len,
                }
            }
        };
        state.is_doubtful = is_root_doubtful || !state.header.is_log_synced();
        match log {
            Some(log) => needs_sync |= self.read_log(log, &mut state, &mut records)?,
            None => state.watch = if is_pending { Watch::Nothing } else { Watch::Header },
        }
        if needs_sync && self.settings.durable {
            // A file that cannot be synced, as on a read-only disk, can still be read.
            let _ = self.file.sync_data();
        }
        Ok(Update { state, records, is_continued: continued.is_some() })
    }

    /// Takes `state` to the end of the log. Returns whether it took a record that may not be durable.
    fn read_log(&self, log: Region, state: &mut State, records: &mut Vec<Record>) -> Result<bool> {
        let (before, mut needs_sync) = (state.joint, false);
        let was_torn = state.watch == Watch::Nothing;
        let mut joint = log.joint(&self.file, state.end)?;
        if before.is_some_and(|before| before[..8] != joint[..8]) {
            return Err(bad_record(state.last_record));
        }
        state.watch = loop {
            let number = state.last_record + 1;
            state.joint = Some(joint);
            let Some(frame) = frame_in(&joint, log, number) else {
                if self.is_syncing(number)? {
                    break Watch::Syncing;
                }
                return Err(bad_record(number));
            };
            if frame.len == 0 {
                state.is_doubtful |= !frame.follows_sync && self.settings.durable;
                break if frame.is_closed { Watch::Nothing } else { Watch::End };
            }
            let span = log.span(&self.file, state.end, state.end + frame.size())?;
            let next = span.last_chunk().copied().unwrap_or(joint);
            let body = frame.body(&span[joint.len()..], log);
            if body.is_none() || !frame_in(&next, log, number + 1).is_some_and(|next| next.follows_sync) {
                if self.is_syncing(number)? {
                    break Watch::Syncing;
                }
                // Its writer may have just finished, or taken it back.
                if !span.starts_with(&joint)
                    || span != log.span(&self.file, state.end, state.end + frame.size())?
                {
                    joint = log.joint(&self.file, state.end)?;
                    continue;
                }
                needs_sync |= body.is_some();
            }
            let Some(body) = body else {
                let is_known = was_torn && before == Some(joint);
                if !is_known && log.vouches_for(&self.file, number)? {
                    return Err(bad_record(number));
                }
                state.is_doubtful = true;
                break Watch::Nothing;
            };
            records.push((number, body.to_vec()));
            (state.end, state.last_record, joint) = (state.end + frame.size(), number, next);
            if state.log_bytes() > log.capacity {
                // The ring has been reused under a later checkpoint, which is the better start.
                return Err(bad_record(number));
            }
        };
        Ok(needs_sync)
    }

    /// Checks every page of a state whose pages are pinned, and those of redb's own tables.
    pub(in crate::engine) fn check_pages(&self, state: &State) -> Result<()> {
        self.check_tables(state.root.geometry, state.root.slot.roots[0])?;
        // A pin does not cover redb's own, so they are checked as they are now.
        loop {
            let now = self.read(None)?.state;
            match self.check_tables(now.root.geometry, now.root.slot.roots[1]) {
                Err(_) if !self.read(None)?.state.has_pages_of(&now) => {}
                checked => return checked,
            }
        }
    }
}
