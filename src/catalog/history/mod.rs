//! Comparing and merging states of a catalog, and following its commits.
//!
//! The rest of history is on the types it belongs to: [`View::log`](crate::View::log),
//! [`Store::set_label`](crate::Store::set_label) and
//! [`Transaction::restore_catalog`](crate::Transaction::restore_catalog).

mod adopt;
mod blame;
pub(super) mod branches;
mod change;
pub(super) mod changed;
mod columns;
pub(super) mod commits;
mod diff;
pub(super) mod event;
mod event_words;
mod feed;
pub(super) mod log;
mod members;
pub(crate) mod merge;
mod pointers;
mod restore;
pub(super) mod revision;
pub(crate) mod sync_records;

pub use self::blame::Blame;
pub use self::change::{Aspect, Change, Detail, Edit};
pub use self::diff::{Diff, DiffSummary};
pub use self::feed::Feed;
pub use self::merge::{Conflict, Merge, Side};
