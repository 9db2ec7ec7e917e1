//! The task: what the user wants done, and how to tell that it is.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Check;
use super::glob::Glob;
use super::graph;
use super::problem::Problems;

pub const LARGEST_TASK: usize = 1 << 20;
pub const MOST_CRITERIA: usize = 200;
pub const MOST_PACKETS: usize = 500;

/// Stands for the whole task where a packet's id is expected.
pub const WHOLE: &str = "task";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub goal: String,
    pub acceptance_criteria: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub context: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owns: Option<Vec<Glob>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<Glob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<Check>>,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub risk: Risk,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confirm: Vec<String>,
    #[serde(default)]
    pub backend: Backend,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packets: Vec<Packet>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Packet {
    pub id: PacketId,
    pub objective: String,
    pub owns: Vec<Glob>,
    #[serde(default)]
    pub depends_on: Vec<PacketId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub acceptance_criteria: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub invariants: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub non_goals: Vec<String>,
    #[serde(default)]
    pub priority: i64,
    #[serde(default)]
    pub risk: Risk,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct PacketId(pub String);

impl fmt::Display for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Auto,
    Cycle,
    Pulsar,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Flag {
    Debugging,
    Integration,
    CrossComponent,
    ContextHeavy,
    ModerateAmbiguity,
    Mechanical,
    DeepDiagnosis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Exec,
    Native,
}

impl Task {
    /// What the task may change: everything, unless it says.
    pub fn owned(&self) -> Vec<Glob> {
        self.owns.clone().unwrap_or_else(|| vec![Glob::new("**")])
    }

    pub fn stated_checks(&self) -> &[Check] {
        self.checks.as_deref().unwrap_or_default()
    }

    pub fn is_high_risk(&self) -> bool {
        self.risk == Risk::High || !self.confirm.is_empty()
    }

    /// Every problem that can be seen without the workspace. Checks may also start `programs`.
    pub fn problems(&self, programs: &[String]) -> Problems {
        let mut problems = Problems::default();
        if self.goal.trim().is_empty() {
            problems.add("goal", "is empty; state the end result");
        }
        match self.acceptance_criteria.len() {
            0 => problems.add("acceptance_criteria", "is empty; give at least one criterion"),
            1..=MOST_CRITERIA => {}
            count => problems.add("acceptance_criteria", format!("has {count} criteria; the limit is {MOST_CRITERIA}")),
        }
        for (field, lines) in [("acceptance_criteria", &self.acceptance_criteria), ("confirm", &self.confirm)] {
            problems.each(field, lines, |line| line.trim().is_empty().then_some("is empty"));
        }
        if self.owns.as_ref().is_some_and(Vec::is_empty) {
            problems.add("owns", "is empty; name what may change, or leave it out to own everything");
        }
        problems.each("owns", self.owns.iter().flatten(), Glob::problem);
        problems.each("protect", &self.protect, Glob::problem);
        Check::add_problems(self.stated_checks(), "checks", programs, &mut problems);
        problems.0.extend(graph::problems(&self.packets, &self.owned(), programs).0);
        problems
    }
}
