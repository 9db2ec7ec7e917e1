//! Which checks a run must pass, and how each has fared.

use std::collections::HashMap;

use super::check::{Check, CheckKey, CheckResult, CheckStatus};
use super::event::CheckId;
use super::run::{CheckRun, Run};
use super::task::{Mode, Packet};

impl Run {
    /// The checks that recon runs. Without any from the task, the project's own tests stand in.
    pub fn baseline_checks(&self) -> Vec<Check> {
        self.checks_with(&self.task.packets)
    }

    /// The checks that the final tree must pass, each once.
    pub fn final_checks(&self) -> Vec<Check> {
        self.checks_with(self.packets())
    }

    /// How `check` fared before any worker ran.
    pub fn at_baseline(&self, check: &Check) -> Option<&CheckRun> {
        self.baseline.get(&check.key()).map(|&id| &self.checks[id])
    }

    /// How `check` fared on the tree as it is.
    pub fn on_this_tree(&self, check: &Check) -> Option<&CheckRun> {
        self.verified.get(&check.key()).map(|&id| &self.checks[id])
    }

    /// The last time that each check ran to its end, on whatever tree.
    pub fn latest_checks(&self) -> HashMap<CheckKey, &CheckRun> {
        let has_ended = |run: &&CheckRun| run.result.is_some() && !run.is(CheckStatus::Interrupted);
        self.checks.iter().filter(has_ended).map(|run| (run.check.key(), run)).collect()
    }

    /// The required checks that fail on the tree as it is.
    pub(super) fn failed_checks(&self) -> Vec<&CheckRun> {
        let required = self.final_checks().into_iter().filter(|check| check.required);
        required.filter_map(|check| self.on_this_tree(&check)).filter(|run| !run.passed()).collect()
    }

    /// Why no repair can make a check pass, if none can.
    pub(super) fn obstacle(&self, run: &CheckRun) -> Option<String> {
        let CheckResult { status, obstacle, .. } = run.result.as_ref()?;
        let otherwise = match status {
            CheckStatus::Denied if self.repairs_denials => return None,
            CheckStatus::Denied => " If a worker can mend this, resume with the answer `repair`.",
            _ => "",
        };
        Some(format!("The check `{}` cannot run: {}.{otherwise}", run.check, obstacle.as_ref()?))
    }

    /// Whether a packet's check must pass. The user cannot edit a planner's, so one that never ran is advisory.
    pub(super) fn binds(&self, check: &Check) -> bool {
        check.required && !(self.task.packets.is_empty() && self.runnable.get(&check.key()) == Some(&false))
    }

    pub(super) fn note_whether_it_ran(&mut self, id: CheckId) {
        let run = &self.checks[id];
        let path = run.check.needs();
        let is_owed = || {
            let mut scopes = self.plan.iter().flat_map(|plan| &plan.scopes);
            self.files.changed.contains_key(&path) || scopes.any(|scope| scope.expects(&path))
        };
        let could_run = self.obstacle(run).is_none() && (!run.is(CheckStatus::Missing) || is_owed());
        if !run.is(CheckStatus::Interrupted) && (could_run || !run.noisy) {
            *self.runnable.entry(run.check.key()).or_default() |= could_run;
        }
    }

    /// What must end the run before any model is paid, by how a check fared at the baseline.
    pub(super) fn baseline_obstacle(&self, check: &Check, run: &CheckRun) -> Option<String> {
        // The project's own tests may well be green outside the sandbox, and must not drop out of the proof.
        let is_detected = self.detected_checks().any(|detected| detected.key() == check.key());
        if !check.required {
            let obstacle = self.obstacle(run).filter(|_| is_detected && run.is(CheckStatus::Denied))?;
            return Some(format!("{obstacle} To do without the project's tests, give the task `checks` of its own."));
        }
        let path = check.needs();
        // The task may be to write that very script.
        let is_unexpected = run.is(CheckStatus::Missing) && !self.scope.expects(&path);
        let why = format!("`{path}` is missing or not executable, and not in the task's `owns`");
        self.obstacle(run).or_else(|| is_unexpected.then(|| format!("The check `{check}` cannot run: {why}.")))
    }

    fn detected_checks(&self) -> impl Iterator<Item = &Check> {
        let detects = self.task.checks.is_none() && self.task.mode != Mode::Pulsar;
        self.survey.iter().flat_map(|survey| &survey.test_commands).filter(move |_| detects)
    }

    fn checks_with(&self, packets: &[Packet]) -> Vec<Check> {
        let was_green =
            |check: &Check| Check { required: self.at_baseline(check).is_some_and(CheckRun::passed), ..check.clone() };
        let detected: Vec<_> = self.detected_checks().map(was_green).collect();
        let own = self.task.stated_checks().iter().chain(&self.repository_checks).chain(&detected);
        let as_due = |check: &Check| Check { required: self.binds(check), ..check.clone() };
        let of_packets: Vec<_> = packets.iter().flat_map(|packet| &packet.checks).map(as_due).collect();
        Check::deduplicate(own.chain(&of_packets), self.settings.limits.check_timeout_s)
    }
}
