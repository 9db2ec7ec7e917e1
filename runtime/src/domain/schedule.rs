//! Which writer or packet check starts next.

use serde::Serialize;

use super::check::Check;
use super::due::{Step, end, go};
use super::event::Purpose;
use super::glob::Glob;
use super::path::RelPath;
use super::run::{CheckRun, Plan, Run};
use super::state::{State, Status};
use super::task::{Backend, PacketId};
use super::worker::{Role, Worker};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PacketStatus {
    Waiting,
    Working,
    Done,
    Blocked,
    Failed,
}

enum Need<'a> {
    Nothing(PacketStatus),
    Writer(Role),
    Check(&'a Check),
    /// It failed beside a writer or another check, which proves nothing.
    QuietCheck(&'a Check),
    Help(&'a CheckRun),
}

impl Run {
    pub(super) fn schedule(&self) -> Option<Step> {
        if self.whole.wanted {
            let role = if self.repairs == 0 { Role::Executor } else { Role::Fixer };
            return self.is_idle().then(|| Step::Work(self.job(role, None)));
        }
        let plan = self.plan.as_ref()?;
        let slots = if self.task.backend == Backend::Native { 1 } else { self.settings.limits.max_workers };
        if self.running.len() + self.checking.len() >= slots || self.is_repeating_a_check() {
            return None;
        }
        let needs = self.needs(plan);
        let in_order = || plan.order.iter().map(|&index| (&plan.packets[index].id, &needs[index]));
        let check = in_order().find_map(|(id, need)| match need {
            Need::Check(check) => Some((id, check)),
            Need::QuietCheck(check) if !self.is_being_written() => Some((id, check)),
            _ => None,
        });
        if let Some((id, &check)) = check {
            return Some(Step::Check(check.clone(), Purpose::Packet(id.clone())));
        }
        if !needs.iter().any(|need| matches!(need, Need::QuietCheck(_)))
            && let Some((id, &Need::Writer(role))) = in_order().find(|(_, need)| matches!(need, Need::Writer(_)))
        {
            return Some(Step::Work(self.job(role, Some(id))));
        }
        self.is_idle().then(|| self.leave_implementing(plan, &needs))
    }

    /// While others are writing, only what the packets that just ended own or name can be settled, so a
    /// snapshot need look only at paths with these prefixes. `None` means everywhere.
    pub fn focus(&self) -> Option<Vec<String>> {
        let prefixes = |worker: &Worker| {
            let owned = self.packet(worker.job.packet.as_ref()?)?.owns.iter().map(Glob::prefix);
            Some(owned.chain(worker.named.iter().map(RelPath::to_string)).collect::<Vec<_>>())
        };
        let ended = self.window.ended.iter().map(|&id| prefixes(&self.workers[id]));
        ended.collect::<Option<Vec<_>>>().filter(|_| self.is_being_written()).map(|prefixes| prefixes.concat())
    }

    /// Each packet with how far it has come, in the plan's order.
    pub fn packet_statuses(&self) -> Vec<(&PacketId, PacketStatus)> {
        let status = |need| match need {
            Need::Nothing(status) => status,
            Need::Writer(_) => PacketStatus::Waiting,
            Need::Check(_) | Need::QuietCheck(_) => PacketStatus::Working,
            Need::Help(_) => PacketStatus::Blocked,
        };
        let statuses = self.plan.iter().flat_map(|plan| self.needs(plan)).map(status);
        self.packets().iter().map(|packet| &packet.id).zip(statuses).collect()
    }

    pub(super) fn all_packets_done(&self) -> bool {
        self.packet_statuses().iter().all(|(_, status)| *status == PacketStatus::Done)
    }

    pub(super) fn has_packet_to_retry(&self) -> bool {
        self.plan.iter().flat_map(|plan| self.needs(plan)).any(|need| matches!(need, Need::Writer(_)))
    }

    /// Whether a check has the tree to itself, so that its failure counts.
    fn is_repeating_a_check(&self) -> bool {
        self.checking.iter().any(|&id| match &self.checks[id] {
            CheckRun { check, purpose: Purpose::Packet(packet), .. } => {
                self.progress(Some(packet)).checks.contains_key(&check.key())
            }
            _ => false,
        })
    }

    fn leave_implementing(&self, plan: &Plan, needs: &[Need<'_>]) -> Step {
        let obstacle = needs.iter().find_map(|need| if let Need::Help(run) = need { self.obstacle(run) } else { None });
        let failed =
            plan.packets.iter().zip(needs).filter(|(_, need)| matches!(need, Need::Nothing(PacketStatus::Failed)));
        let failed = text::list(failed.map(|(packet, _)| &packet.id), 10);
        match obstacle {
            Some(obstacle) => end(Status::Blocked, obstacle),
            None if failed.is_empty() => go(State::Verifying),
            None => end(
                Status::Exhausted,
                format!(
                    "Repairs did not mend these packets: {failed}. Their dependants did not run; all finished work \
                     is kept."
                ),
            ),
        }
    }

    fn needs<'a>(&'a self, plan: &'a Plan) -> Vec<Need<'a>> {
        let mut needs: Vec<_> = (0..plan.packets.len()).map(|index| self.own_need(plan, index)).collect();
        let writing = self.running.iter().filter_map(|&id| self.workers[id].job.packet.as_ref());
        let checking = self.checking.iter().filter_map(|&id| match &self.checks[id].purpose {
            Purpose::Packet(packet) => Some(packet),
            _ => None,
        });
        for packet in writing.chain(checking) {
            needs[plan.positions[packet]] = Need::Nothing(PacketStatus::Working);
        }
        for index in 0..needs.len() {
            let done = |dependency: usize| matches!(needs[dependency], Need::Nothing(PacketStatus::Done));
            if matches!(needs[index], Need::Writer(_)) && !plan.graph.dependencies(index).all(done) {
                needs[index] = Need::Nothing(PacketStatus::Waiting);
            }
        }
        needs
    }

    /// What a packet needs, whatever runs and whatever it depends on.
    fn own_need<'a>(&'a self, plan: &'a Plan, index: usize) -> Need<'a> {
        let progress = &plan.progress[index];
        if progress.wanted {
            return Need::Writer(if progress.attempts == 0 { Role::Executor } else { Role::Fixer });
        }
        if progress.blocked {
            return Need::Nothing(PacketStatus::Blocked);
        }
        // Work that the whole task's fixer took over is left to the final checks.
        let taken_over = progress.writer.is_some_and(|id| self.workers[id].job.packet.is_none());
        let mut faulty = !progress.trespassed.is_empty();
        let packet = &plan.packets[index];
        for check in packet.checks.iter().filter(|check| !taken_over && self.binds(check)) {
            match progress.checks.get(&check.key()).map(|&id| &self.checks[id]) {
                None => return Need::Check(check),
                Some(run) if run.passed() => {}
                Some(run) if run.noisy => return Need::QuietCheck(check),
                Some(run) if self.obstacle(run).is_some() => return Need::Help(run),
                Some(_) => faulty = true,
            }
        }
        if !faulty {
            Need::Nothing(PacketStatus::Done)
        } else if progress.idle_repair || progress.attempts >= self.allowed_cycles() {
            Need::Nothing(PacketStatus::Failed)
        } else {
            Need::Writer(Role::Fixer)
        }
    }
}
