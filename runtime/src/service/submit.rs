//! `submit`: the answer of a worker that the host ran.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Service;
use super::start::beside;
use crate::controller::{Controller, Observer};
use crate::domain::digest::Digest;
use crate::domain::event::Event;
use crate::domain::outcome::Outcome;
use crate::domain::run::Run;
use crate::domain::task::LARGEST_TASK;
use crate::domain::worker::{Failure, FailureKind, Report, Reported, Runner, WorkerId};
use crate::error::{Error, Result};
use crate::text;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub run: Option<String>,
    pub token: String,
    /// The host's name for the agent.
    pub agent: String,
    pub answer: Map<String, Value>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

impl Service {
    pub fn submit(&self, submission: Submission, observer: Observer<'_>) -> Result<Outcome> {
        let id = self.run_to_change(submission.run.as_deref())?.id;
        let journal = self.store.open(&id)?;
        let run = journal.run();
        let (worker, report) = submission.into_report(run)?;
        let policy = self.policy()?;
        let lock = self.store.lock_workspace(&run.workspace, &id)?;
        let (launcher, workspace) =
            beside(|| self.launcher(&run.workspace, &run.settings, &policy), || self.reopen_workspace(run));
        let mut controller =
            Controller::new(journal, workspace?, Some(launcher?), Some(lock), self.cancel.clone(), observer)?;
        controller.record(Event::WorkerEnded { worker, report })?;
        Ok(controller.drive())
    }
}

impl Submission {
    fn into_report(self, run: &Run) -> Result<(WorkerId, Report)> {
        let token = Some(Digest::of(self.token.trim()));
        let Some(id) = run.dispatched().filter(|&id| run.workers[id].token == token) else {
            return Err(Error::invalid(
                "token",
                "is used, stale or another run's; `resume` gives the current dispatch",
            ));
        };
        let job = &run.workers[id].job;
        let is_self_review = job.runner == Runner::Commander;
        // Codex calls the agent `a` also `/root/a`.
        let identity =
            |name: &str| name.trim().rsplit('/').find(|part| !part.is_empty()).unwrap_or_default().to_lowercase();
        let agent = identity(&self.agent);
        let is_agent = |session: &String| identity(session) == agent;
        let earlier = run
            .workers
            .iter()
            .find(|worker| worker.report.as_ref().is_some_and(|report| report.session.as_ref().is_some_and(is_agent)));
        if agent.is_empty() || self.agent.len() > 200 {
            return Err(Error::invalid("agent", "must be the host's name for the agent that answered"));
        } else if let Some(earlier) = earlier.filter(|_| !is_self_review) {
            let message = format!(
                "`{}` was this run's {} already; give the prompt to a fresh agent",
                self.agent, earlier.job.role
            );
            return Err(Error::invalid("agent", message));
        }
        let answer = Value::Object(self.answer).to_string();
        if answer.len() > LARGEST_TASK {
            return Err(Error::invalid("answer", "is over the limit of 1 MiB"));
        }

        let [model, effort] = [self.model, self.effort]
            .map(|said| said.map(|said| text::headline(&said, 100)).filter(|said| !said.is_empty()));
        let mismatch =
            [(&job.route.model, &model), (&job.route.effort, &effort)].into_iter().find_map(|(asked, used)| {
                let used = used.as_ref().filter(|used| !used.eq_ignore_ascii_case(asked) && !is_self_review)?;
                Some(Failure::new(
                    FailureKind::Rerouted,
                    format!("The host reports that the {} was rerouted: {asked} -> {used}.", job.role),
                ))
            });
        Ok((
            id,
            Report {
                answer,
                failure: mismatch,
                usage: None,
                session: Some(self.agent),
                observed: Some(Reported { model, effort }),
            },
        ))
    }
}
