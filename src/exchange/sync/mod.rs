//! Pulling a live Glue catalog into a store, and pushing a store's to one.
//!
//! Both are a three-way [merge](crate::history::Merge), in which the store is *ours* and the live catalog
//! is *theirs*. The store keeps the *base*, the state that the two last agreed on, for each live catalog.
//! A pull takes what changed there since the base, and a push sends what changed here.
//!
//! Every call here blocks, so async code makes it on a blocking thread.
//!
//! [`Remote`] has an example.

mod fetch;
mod format_1;
mod hidden;
mod metastore;
mod next_base;
mod options;
mod pull;
mod push;
mod record;
mod remote;
mod send;

pub use self::fetch::Fetched;
pub use self::options::SyncOptions;
pub use self::push::Push;
pub use self::remote::{Remote, RemoteOptions};
