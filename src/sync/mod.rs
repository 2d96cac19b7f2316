//! Pulling a live Glue catalog into a store, and pushing a store's to one.
//!
//! Every call here blocks, so async code makes it on a blocking thread.
//!
//! ```no_run
//! use gluestore::sync::{Remote, RemoteOptions, SyncOptions};
//!
//! let remote = Remote::connect(RemoteOptions::new().region("eu-west-1"))?;
//! let fetched = remote.fetch(SyncOptions::new(), |_objects| {})?;
//! let catalog = gluestore::Store::open("production.gluestore")?.catalog();
//! catalog.write(|tx| fetched.mirror(tx))?;
//! # Ok::<(), gluestore::Error>(())
//! ```

mod fetch;
mod mirror;
mod push;
mod remote;

pub use self::fetch::{Fetched, SyncOptions};
pub use self::push::Push;
pub use self::remote::{Remote, RemoteOptions};
