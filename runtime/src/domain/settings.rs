//! The choices that a run is made under: lanes, limits and permissions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::usage::Price;

/// What a run keeps of the policy and the command line. Resuming reads the policy again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub lanes: Lanes,
    pub limits: Limits,
    pub routing: Routing,
    pub prices: BTreeMap<String, Price>,
    pub programs: Vec<String>,
    pub self_review: bool,
    pub overrides: Overrides,
    /// The run stops once it has a plan.
    pub plan_only: bool,
}

/// What one request chose in place of the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    pub max_cycles: Option<u32>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub executor_sandbox: Option<Access>,
    pub reviewer_sandbox: Option<Access>,
    pub codex: Option<PathBuf>,
}

/// What a process may write, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Lane {
    Luna,
    Sol,
    Astra,
}

/// A model and its reasoning effort.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub model: String,
    pub effort: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lanes {
    pub luna: Route,
    pub sol: Route,
    pub astra: Route,
}

impl Lanes {
    pub fn get(&self, lane: Lane) -> &Route {
        match lane {
            Lane::Luna => &self.luna,
            Lane::Sol => &self.sol,
            Lane::Astra => &self.astra,
        }
    }
}

impl Default for Lanes {
    fn default() -> Self {
        let route = |model: &str, effort: &str| Route { model: model.into(), effort: effort.into() };
        Self {
            luna: route("gpt-6-luna", "max"),
            sol: route("gpt-6.2-sol", "high"),
            astra: route("gpt-6.3-astra", "medium"),
        }
    }
}

/// The policy's template documents each of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[schemars(range(min = 1, max = 100))]
    pub max_cycles: u32,
    #[schemars(range(max = 100))]
    pub max_extensions: u32,
    #[schemars(range(min = 1, max = 64))]
    pub max_workers: usize,
    pub escalate_after: u32,
    #[schemars(range(max = 10))]
    pub retries: u32,
    pub max_tokens: u64,
    #[schemars(range(min = 0))]
    pub max_usd: f64,
    #[schemars(range(min = 1))]
    pub check_timeout_s: u32,
    #[schemars(range(min = 1))]
    pub worker_silence_s: u32,
    #[schemars(range(min = 1))]
    pub worker_timeout_s: u32,
    #[schemars(range(min = 1))]
    pub run_timeout_s: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_cycles: 3,
            max_extensions: 3,
            max_workers: 4,
            escalate_after: 1,
            retries: 2,
            max_tokens: 0,
            max_usd: 0.0,
            check_timeout_s: 10 * 60,
            worker_silence_s: 20 * 60,
            worker_timeout_s: 90 * 60,
            run_timeout_s: 6 * 60 * 60,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Routing {
    pub thresholds: [u32; 5],
}

impl Default for Routing {
    fn default() -> Self {
        Self { thresholds: [1, 4, 8, 13, 18] }
    }
}
