//! Tests through the public API and the programs. They are one binary, so that they link once.

mod backups;
mod catalog;
mod compaction;
mod damage;
mod diff;
mod docs;
mod dump;
mod files;
mod filters;
mod fingerprints;
mod import_faults;
mod import_forms;
mod import_rules;
mod kills;
mod limits;
mod log;
mod model_check;
mod programs;
mod protocol;
mod restore;
mod retention;
mod serving;
mod snapshots;
mod support;
mod transactions;
mod wire;
