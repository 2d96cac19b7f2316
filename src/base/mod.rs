//! What every other layer needs. Nothing here knows of Glue.

pub(crate) mod codec;
pub(crate) mod error;
pub(crate) mod file_store;
pub(crate) mod interrupt;
pub(crate) mod location;
pub(crate) mod new_file;
pub(crate) mod per_thread;
pub(crate) mod sync;
pub(crate) mod text_position;
