//! Who does a job: each mode's choice of lane, effort and permissions.

use super::classify::Level;
use super::run::Run;
use super::settings::{Access, Lane, Route};
use super::task::{Backend, Mode, PacketId};
use super::worker::{Job, Role, Runner};

impl Run {
    pub(super) fn job(&self, role: Role, packet: Option<&PacketId>) -> Job {
        let failed_repairs = match packet {
            Some(_) => self.progress(packet).attempts.saturating_sub(1),
            None => self.repairs.saturating_sub(1),
        };
        let escalated = role == Role::Fixer && self.escalates(failed_repairs);
        let lane = match (self.task.mode, role) {
            (Mode::Cycle, _) => Lane::Luna,
            (Mode::Pulsar, Role::Executor | Role::Fixer) => self.lane.as_ref().map_or(Lane::Sol, |(lane, _)| *lane),
            (Mode::Auto, Role::Executor | Role::Fixer) if !escalated => Lane::Luna,
            (Mode::Auto, Role::Reviewer) if self.level() < Level::L3 => Lane::Luna,
            _ => Lane::Sol,
        };
        let repairs = role == Role::Reviewer && self.task.mode == Mode::Pulsar && self.task.is_high_risk();
        let overrides = &self.settings.overrides;
        let access = match role {
            Role::Executor | Role::Fixer => overrides.executor_sandbox.unwrap_or(Access::WorkspaceWrite),
            Role::Reviewer => {
                overrides.reviewer_sandbox.unwrap_or(if repairs { Access::WorkspaceWrite } else { Access::ReadOnly })
            }
            Role::Planner | Role::Probe => Access::ReadOnly,
        };
        let runner = if self.task.backend == Backend::Native { Runner::Host } else { Runner::Exec };
        let job = Job { role, packet: packet.cloned(), route: self.route_of(lane), access, runner, escalated, repairs };
        if role == Role::Reviewer && self.reviewer_unavailable {
            let unknown = || "unknown".to_owned();
            let route = Route { model: self.caller_model.clone().unwrap_or_else(unknown), effort: unknown() };
            return Job { route, runner: Runner::Commander, repairs: false, ..job };
        }
        job
    }

    /// The model and effort that this run asks of a lane.
    pub fn route_of(&self, lane: Lane) -> Route {
        let Route { model, effort } = self.settings.lanes.get(lane).clone();
        let overrides = self.settings.overrides.clone();
        match (lane, self.task.mode) {
            (Lane::Luna, mode) => Route {
                model: overrides.model.unwrap_or(model),
                effort: overrides.effort.unwrap_or(if mode == Mode::Cycle { "max".into() } else { effort }),
            },
            (Lane::Sol, Mode::Auto) if self.level() == Level::L5 && !matches!(effort.as_str(), "max" | "ultra") => {
                Route { model, effort: "xhigh".into() }
            }
            _ => Route { model, effort },
        }
    }

    /// Whether a fixer that follows this many failed repairs moves to Sol.
    pub(super) fn escalates(&self, failed_repairs: u32) -> bool {
        self.task.mode == Mode::Auto && failed_repairs >= self.settings.limits.escalate_after
    }
}
