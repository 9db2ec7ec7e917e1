//! What writers, planners and probes answer. Reviews have a module of their own.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::problem::{Problem, Problems};
use super::schema;
use super::task::Packet;

/// A writer's account of its work. It proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub outcome: Claimed,
    #[serde(default)]
    pub summary: String,
    pub changed_files: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Claimed {
    Done,
    Blocked,
}

#[derive(Deserialize, JsonSchema)]
pub struct Proposal {
    pub packets: Vec<Packet>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Probe {
    #[serde(default)]
    pub fully_specified: bool,
    #[serde(default)]
    pub mechanical: bool,
    #[serde(default)]
    pub exact_checks: bool,
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub facts: String,
    pub lane: ProbedLane,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProbedLane {
    Luna,
    Sol,
}

/// Checks an answer again, since Codex passes on whatever the model said.
pub fn parse<T: JsonSchema + DeserializeOwned>(answer: &str) -> Result<T, Problems> {
    let value = schema::from_json(answer).map_err(|error| Problem::new("answer", format!("is not JSON ({error})")))?;
    schema::parse(value, "answer")
}
