//! The user's policy file.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::problem::Problems;
use crate::domain::schema;
use crate::domain::settings::{Lanes, Limits, Overrides, Routing, Settings};
use crate::domain::usage::Price;
use crate::error::{Error, Result};
use crate::text;

/// The policy. [`Policy::TEMPLATE`] documents every value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub lanes: Lanes,
    pub limits: Limits,
    pub routing: Routing,
    pub context: ContextLimits,
    pub sandbox: SandboxGrants,
    pub checks: CheckPolicy,
    pub pulsar: PulsarPolicy,
    pub prices: BTreeMap<String, Price>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContextLimits {
    pub soft_tokens: usize,
    pub hard_tokens: usize,
}

impl Default for ContextLimits {
    fn default() -> Self {
        Self { soft_tokens: 64_000, hard_tokens: 128_000 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxGrants {
    pub network: bool,
    pub writable: Vec<String>,
    pub env: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckPolicy {
    pub allow: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PulsarPolicy {
    pub self_review: bool,
}

/// The prices that ship with this release.
#[derive(Deserialize)]
pub struct PriceList {
    pub as_of: String,
    pub models: BTreeMap<String, Price>,
}

impl PriceList {
    pub fn shipped() -> Self {
        toml_edit::de::from_str(include_str!("../data/prices.toml")).expect("the shipped prices are valid")
    }
}

impl Policy {
    pub const TEMPLATE: &str = include_str!("../data/policy.toml");

    /// Reads the policy at `path`. A missing file means the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self::over_defaults(read_toml(path)?).map_err(|problems| in_file(path, problems))?)
    }

    fn over_defaults(written: Value) -> Result<Self, Problems> {
        let mut merged = serde_json::json!(Self::default());
        overlay(&mut merged, written);
        let (policy, mut problems) = schema::salvage::<Self>(merged, "policy")?;
        if !policy.routing.thresholds.is_sorted() {
            problems.add("routing.thresholds", "must not decrease");
        }
        for (index, path) in policy.sandbox.writable.iter().enumerate() {
            if !path.starts_with('/') && !path.starts_with("~/") {
                problems.add(format!("sandbox.writable[{index}]"), "must begin with / or ~/");
            }
        }
        problems.or(policy)
    }

    /// The settings of a run made under this policy.
    pub fn settings(&self, overrides: Overrides) -> Settings {
        let mut prices = PriceList::shipped().models;
        prices.extend(self.prices.clone());
        let mut limits = self.limits.clone();
        limits.max_cycles = overrides.max_cycles.unwrap_or(limits.max_cycles);
        Settings {
            lanes: self.lanes.clone(),
            limits,
            routing: self.routing.clone(),
            prices,
            programs: self.checks.allow.clone(),
            self_review: self.pulsar.self_review,
            overrides,
            plan_only: false,
        }
    }
}

/// The TOML file at `path` as a value; an empty table if there is none.
pub(crate) fn read_toml(path: &Path) -> Result<Value> {
    let bytes = match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other?,
    };
    let invalid = |message: String| Error::invalid(path.display().to_string(), message);
    let text = text::decode(&bytes).ok_or_else(|| invalid(text::NOT_TEXT.into()))?;
    toml_edit::de::from_str(&text).map_err(|error| {
        // The line itself is not quoted, since it may hold a credential.
        let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count()) + 1;
        invalid(format!("is not valid TOML at line {line}: {}", error.message().trim()))
    })
}

/// Prefixes each problem's field with the file it is in.
pub(crate) fn in_file(path: &Path, mut problems: Problems) -> Problems {
    for problem in &mut problems.0 {
        problem.field = format!("{}: {}", path.display(), problem.field);
    }
    problems
}

fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Policy, Problems> {
        Policy::over_defaults(toml_edit::de::from_str(text).unwrap())
    }

    #[test]
    fn the_template_states_every_default() {
        let settings = Policy::TEMPLATE.lines().skip(1).filter(|line| line.contains(" = ") || line.starts_with('['));
        let uncommented: Vec<_> = settings.map(|line| line.strip_prefix("# ").unwrap_or(line)).collect();
        let mut stated: Value = toml_edit::de::from_str(&uncommented.join("\n")).unwrap();
        stated["prices"] = serde_json::json!({});
        assert_eq!(serde_json::from_value::<Policy>(stated).unwrap(), Policy::default());
        assert_eq!(parse(Policy::TEMPLATE), Ok(Policy::default()));
    }

    #[test]
    fn one_value_leaves_the_rest_at_their_defaults() {
        let policy = parse("lanes.sol.model = 'other'").unwrap();
        assert_eq!((policy.lanes.sol.model.as_str(), policy.lanes.sol.effort.as_str()), ("other", "high"));
    }

    #[test]
    fn every_problem_is_named() {
        let problems = parse("[limits]\nmax_cycle = 2\nmax_workers = 0\n[sandbox]\nnetwork = 'yes'").unwrap_err();
        assert_eq!(
            problems.to_string(),
            "limits.max_workers: expected at least 1, found 0\n\
             limits.max_cycle: unknown field; did you mean `max_cycles`?\n\
             sandbox.network: expected true or false, found \"yes\""
        );
    }
}
