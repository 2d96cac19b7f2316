//! Pulling a live Glue catalog into a store, and pushing a store's to one.
//!
//! Every call here blocks, so async code makes it on a blocking thread.
//!
//! [`Remote`] has an example.

mod fetch;
mod mirror;
mod push;
mod remote;

pub use self::fetch::{Fetched, SyncOptions};
pub use self::push::Push;
pub use self::remote::{Remote, RemoteOptions};
