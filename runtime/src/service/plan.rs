//! `classify` and `plan`: what a run would do, without doing it.

use super::Service;
use super::intake::Request;
use crate::controller::Observer;
use crate::domain::classify::{Classification, classify};
use crate::domain::due::needs_planner;
use crate::domain::outcome::Outcome;
use crate::domain::state::Status;
use crate::domain::task::{Backend, Task};
use crate::error::Result;
use crate::workspace::context;

pub enum Planned {
    /// The task with its packets, ready to be edited and run. It has none if one worker would do it all.
    Task(Box<Task>, Classification),
    /// How the planner's run ended without a plan.
    Failed(Box<Outcome>),
}

impl Service {
    pub fn classify(&self, request: Request) -> Result<Classification> {
        let accepted = self.accept(request)?;
        Ok(classify(&accepted.task, &accepted.settings.routing))
    }

    pub fn plan(&self, request: Request, observer: Observer<'_>) -> Result<Planned> {
        let mut accepted = self.accept(request)?;
        let mut task = accepted.task.clone();
        let classification = classify(&task, &accepted.settings.routing);
        if needs_planner(&task, classification.level) {
            (accepted.settings.plan_only, accepted.task.backend) = (true, Backend::Exec);
            let root = accepted.workspace.clone();
            let outcome = self.start(accepted, 0, None, observer)?;
            match &outcome.run_id {
                Some(id) if outcome.status == Status::Planned => task.packets = self.store.read(id)?.packets().to_vec(),
                _ => return Ok(Planned::Failed(Box::new(outcome))),
            }
            // A run passes over a planner's unfit file, but would refuse it in a task.
            for packet in &mut task.packets {
                packet.files.retain(|name| context::suits_a_packet(&root, name));
            }
        }
        Ok(Planned::Task(Box::new(task), classification))
    }
}
