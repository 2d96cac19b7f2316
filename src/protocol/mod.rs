//! Wire protocols as synchronous functions from a request's bytes to an answer's. Nothing here opens a socket.

pub mod glue;
#[cfg(feature = "hive")]
pub(crate) mod hive;
#[cfg(all(feature = "iceberg", feature = "server"))]
pub(crate) mod iceberg_rest;
