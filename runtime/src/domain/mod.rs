//! The run as pure data. Nothing here does IO, reads a clock or knows a host.

pub mod problem;
pub mod schema;
pub mod settings;
pub mod usage;
pub mod worker;
