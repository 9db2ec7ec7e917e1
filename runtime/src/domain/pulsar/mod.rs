//! Pulsar mode: a policy and a recorder on the common loop.

pub mod card;
pub mod ledger;
mod route;
pub mod scorecard;

pub const RESUME_QUESTION: &str = "Resume this Pulsar run or archive it and start a new one?";
