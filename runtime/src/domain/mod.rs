//! The run as pure data. Nothing here does IO, reads a clock or knows a host.

pub mod answer;
pub mod apply;
pub mod authorship;
mod brief;
mod budget;
pub mod check;
mod checklist;
pub mod classify;
pub mod diff;
pub mod digest;
pub mod due;
pub mod event;
pub mod files;
pub mod glob;
pub mod graph;
pub mod kinds;
pub mod outcome;
mod overlap;
pub mod path;
pub mod problem;
pub mod prompt;
pub mod pulsar;
pub mod receipt;
pub mod redact;
pub mod review;
mod roster;
pub mod run;
pub mod schedule;
pub mod schema;
pub mod scope;
pub mod settings;
#[cfg(test)]
mod simulation;
pub mod state;
pub mod task;
#[cfg(test)]
mod testing;
pub mod usage;
pub mod words;
pub mod worker;
