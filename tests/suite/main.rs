//! Tests through the public API and the programs. They are one binary, so that they link once.

mod catalog;
mod compaction;
mod docs;
mod dump;
mod files;
mod filters;
mod import_faults;
mod import_forms;
mod import_rules;
mod model_check;
mod programs;
mod protocol;
mod serving;
mod support;
mod transactions;
