//! Capabilities that are built on the catalog, one to a module. None of them knows of the wire.

pub mod access;
pub mod governance;
#[cfg(feature = "iceberg")]
pub mod iceberg;
#[cfg(feature = "key-file")]
pub(crate) mod key_file;
#[cfg(feature = "registry")]
pub mod registry;
#[cfg(feature = "runs")]
pub mod runs;
#[cfg(feature = "s3")]
pub(crate) mod s3;
