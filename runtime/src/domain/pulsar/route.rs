//! Pulsar's choice of a lane, by rule or by two probes.

use crate::domain::answer::{self, Probe, ProbedLane};
use crate::domain::due::Step;
use crate::domain::event::Event;
use crate::domain::run::Run;
use crate::domain::settings::Lane;
use crate::domain::task::{Flag, Task};
use crate::domain::worker::{Job, Role, Worker};
use crate::text;

impl Run {
    pub(in crate::domain) fn route(&self) -> Option<Step> {
        let routed = |lane, reasons| Step::Record(Event::Routed { lane, reasons });
        if let Some((lane, reason)) = by_rule(&self.task) {
            return Some(routed(lane, vec![reason]));
        }
        let mut unmatched: Vec<_> = self.workers_in(Role::Probe).filter(|probe| probe.failure().is_none()).collect();
        let mut probes = Vec::new();
        for route in [Lane::Luna, Lane::Sol].map(|lane| self.route_of(lane)) {
            match unmatched.iter().position(|probe| probe.job.route == route) {
                Some(position) => probes.push(unmatched.remove(position)),
                // The host takes one dispatch at a time.
                None if self.dispatched().is_some() => return None,
                None => return Some(Step::Work(Job { route, ..self.job(Role::Probe, None) })),
            }
        }
        self.is_idle().then(|| {
            let (lanes, mut reasons): (Vec<_>, Vec<_>) = probes.into_iter().map(opinion).unzip();
            let agree = lanes[0].is_some() && lanes[0] == lanes[1];
            reasons.push(if agree { "the probes agree" } else { "the probes disagree, which selects Sol" }.into());
            routed(if agree && lanes[0] == Some(ProbedLane::Luna) { Lane::Luna } else { Lane::Sol }, reasons)
        })
    }
}

/// `None` where the choice between Luna and Sol is ambiguous.
fn by_rule(task: &Task) -> Option<(Lane, String)> {
    let for_sol = task.flags.iter().filter(|flag| !matches!(flag, Flag::Mechanical | Flag::DeepDiagnosis));
    let for_sol = text::list(for_sol, 5);
    if task.flags.contains(&Flag::DeepDiagnosis) {
        Some((Lane::Astra, "flagged deep-diagnosis".into()))
    } else if !for_sol.is_empty() {
        Some((Lane::Sol, format!("flagged {for_sol}")))
    } else if !task.stated_checks().iter().any(|check| check.required) {
        Some((Lane::Sol, "the card has no exact checks".into()))
    } else {
        task.flags.contains(&Flag::Mechanical).then(|| (Lane::Luna, "flagged mechanical, with exact checks".into()))
    }
}

fn opinion(worker: &Worker) -> (Option<ProbedLane>, String) {
    let model = &worker.job.route.model;
    match answer::parse(worker.answer().unwrap_or_default()) {
        Ok(Probe { fully_specified, mechanical, exact_checks, flags, facts, lane }) => {
            let findings = format!(
                "fully specified: {fully_specified}, mechanical: {mechanical}, exact checks: {exact_checks}, \
                 flags: [{}]",
                text::list(flags, 5)
            );
            (
                Some(lane),
                format!(
                    "the {model} probe recommends {lane} ({}): {}",
                    text::headline(&findings, 200),
                    text::headline(&facts, 200)
                ),
            )
        }
        Err(_) => (None, format!("the {model} probe gave no well-formed answer")),
    }
}
