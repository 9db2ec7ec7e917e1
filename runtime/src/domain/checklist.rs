//! Which checks a run must pass, and how each has fared.

use std::collections::HashMap;

use super::check::{Check, CheckKey, CheckResult, CheckStatus};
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
        let has_ended =
            |run: &&CheckRun| run.result.as_ref().is_some_and(|result| result.status != CheckStatus::Interrupted);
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

    /// Whether a packet's check must pass. The user cannot edit a planner's, so one that cannot run is advisory.
    pub(super) fn binds(&self, packet: &Packet, check: &Check) -> bool {
        let latest = || self.progress(Some(&packet.id)).checks.get(&check.key()).map(|&id| &self.checks[id]);
        let is_obstructed = || latest().is_some_and(|run| !run.noisy && self.obstacle(run).is_some());
        check.required && !(self.task.packets.is_empty() && is_obstructed())
    }

    fn checks_with(&self, packets: &[Packet]) -> Vec<Check> {
        let detects = self.task.checks.is_none() && self.task.mode != Mode::Pulsar;
        let detected = self.survey.iter().flat_map(|survey| &survey.test_commands).filter(|_| detects);
        let was_green =
            |check: &Check| Check { required: self.at_baseline(check).is_some_and(CheckRun::passed), ..check.clone() };
        let detected: Vec<_> = detected.map(was_green).collect();
        let own = self.task.stated_checks().iter().chain(&self.repository_checks).chain(&detected);
        let of_packets = packets.iter().flat_map(|packet| {
            let as_due = |check: &Check| Check { required: self.binds(packet, check), ..check.clone() };
            packet.checks.iter().map(as_due)
        });
        Check::deduplicate(own.chain(&of_packets.collect::<Vec<_>>()))
    }
}
