//! The Hive Metastore's messages, and Glue's objects in them. Its server and `pull` from a metastore both use these.
//!
//! The numbers of fields are those of Hive's `hive_metastore.thrift`.

pub(crate) mod objects;
pub(crate) mod statistics;
pub(crate) mod value;
pub(crate) mod wire;
