//! `run`: from a request to a controller at work.

use std::path::Path;

use serde_json::Value;

use super::Service;
use super::intake::{Accepted, Request};
use super::resume::parse_reply;
use crate::controller::{Controller, Observer};
use crate::domain::classify::{Level, classify};
use crate::domain::event::Intake;
use crate::domain::outcome::Outcome;
use crate::domain::pulsar::RESUME_QUESTION;
use crate::domain::pulsar::card::Card;
use crate::domain::redact::Redactor;
use crate::domain::scope::Scope;
use crate::domain::settings::Settings;
use crate::domain::state::{Ending, Reply, Status};
use crate::domain::task::{Flag, Mode, Task};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::pulsar::PulsarState;
use crate::workspace::Workspace;

impl Service {
    pub fn run(&self, mut request: Request, observer: Observer<'_>) -> Result<Outcome> {
        let answer = request.answer.take();
        let accepted = self.accept(request)?;
        let Accepted { task, workspace, settings, .. } = &accepted;
        if self.caller.is_model && task.mode == Mode::Auto && classify(task, &settings.routing).level == Level::L0 {
            let next = Some("Too small to delegate: do it yourself, or call again with mode \"cycle\".".into());
            return Ok(Outcome { next, ..Outcome::bare(Ending::of(Status::Local)) });
        }
        self.caller.require_write(workspace)?;

        let pulsar = (task.mode == Mode::Pulsar).then(|| PulsarState::of(Card::of(task), workspace)).transpose()?;
        if let Some(owner) = pulsar.as_ref().map(PulsarState::owner).transpose()?.flatten() {
            let options = [Reply::Resume, Reply::Archive];
            return match parse_reply(answer.as_deref(), &options)? {
                None => Ok(Outcome {
                    next: Some("Ask the user, then run the same task with the answer.".into()),
                    ..Outcome::bare(Ending::asking(RESUME_QUESTION, &options))
                }),
                Some(Reply::Archive) => self.start(accepted, 0, pulsar, observer),
                Some(_) if self.store.summary(&owner).is_ok() => self.resume(Some(&owner), None, observer),
                Some(_) => Err(Error::blocked(
                    "That Pulsar run is not in Soluna's store, or its card was altered. Answer `archive` to start \
                     a new one.",
                )),
            };
        }
        match parse_reply(answer.as_deref(), if task.confirm.is_empty() { &[] } else { &[Reply::Yes, Reply::No] })? {
            Some(Reply::No) => Ok(Outcome::bare(Ending::because(Status::Cancelled, "The action was declined."))),
            reply => self.start(accepted, reply.into_iter().count(), None, observer),
        }
    }

    /// Creates the run and drives it. `replaced` is the Pulsar state to archive first.
    pub(super) fn start(
        &self,
        accepted: Accepted,
        confirmed: usize,
        replaced: Option<PulsarState>,
        observer: Observer<'_>,
    ) -> Result<Outcome> {
        let Accepted { mut task, workspace: root, policy, settings, repository } = accepted;
        self.require_apart_from_state(&root)?;
        require_prices(&task, &settings)?;
        let id = Store::new_id();
        let lock = (!settings.plan_only).then(|| self.store.lock_workspace(&root, &id)).transpose()?;
        let (launcher, workspace) = beside(
            || self.launcher(&root, &settings, &policy),
            || Workspace::snapshot(&root, repository.volatile, &self.env),
        );
        let launcher = launcher?;
        task.protect.extend(repository.protect);
        task.protect.extend(workspace.linked_briefings(&Scope::of_task(&task)));
        let task = redact(task, workspace.redactor())?;
        replaced.as_ref().map(PulsarState::archive).transpose()?;
        let caller_model = self.caller.model.clone();
        let intake = Intake {
            id,
            workspace: root,
            task,
            settings,
            repository_checks: repository.checks,
            caller_model,
            confirmed,
        };
        let journal = self.store.create(intake)?;
        Ok(Controller::new(journal, workspace, Some(launcher), lock, self.cancel.clone(), observer)?.drive())
    }

    fn require_apart_from_state(&self, workspace: &Path) -> Result<()> {
        let real = |path: &Path| {
            path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
        };
        let ours = [&self.dirs.state, &self.dirs.cache].into_iter().filter_map(|path| real(path));
        match ours.into_iter().find(|ours| ours.starts_with(workspace) || workspace.starts_with(ours)) {
            Some(ours) => Err(Error::invalid(
                "workspace",
                format!("overlaps Soluna's own directory {}; run in a project's directory", ours.display()),
            )),
            None => Ok(()),
        }
    }
}

/// Runs `waiting`, which mostly waits for Codex, on a thread of its own.
pub(super) fn beside<A: Send, B>(waiting: impl FnOnce() -> A + Send, working: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (waiting, worked) = (scope.spawn(waiting), working());
        (waiting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), worked)
    })
}

/// A model without a price would be free under a money budget.
pub(super) fn require_prices(task: &Task, settings: &Settings) -> Result<()> {
    let writer = settings.overrides.model.as_ref().unwrap_or(&settings.lanes.luna.model);
    let needs_astra = task.mode == Mode::Pulsar && task.flags.contains(&Flag::DeepDiagnosis);
    let astra = needs_astra.then_some(&settings.lanes.astra.model);
    match [writer, &settings.lanes.sol.model]
        .into_iter()
        .chain(astra)
        .find(|model| !settings.prices.contains_key(*model))
    {
        Some(model) if settings.limits.max_usd > 0.0 => Err(Error::invalid(
            "limits.max_usd",
            format!("`{model}` has no price; add [prices.\"{model}\"] to the policy"),
        )),
        _ => Ok(()),
    }
}

/// Takes secret values out of the task's prose. Where that would change what runs, refuses.
fn redact(task: Task, redactor: &Redactor) -> Result<Task> {
    fn walk(value: &mut Value, redactor: &Redactor) {
        match value {
            Value::String(text) => *text = redactor.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, redactor)),
            Value::Object(fields) => fields.values_mut().for_each(|field| walk(field, redactor)),
            _ => {}
        }
    }
    let mut value = serde_json::json!(task);
    walk(&mut value, redactor);
    let workings = |task: &Task| {
        let packets: Vec<_> = task.packets.iter().map(|packet| (&packet.id, &packet.owns, &packet.checks)).collect();
        let card = (task.mode == Mode::Pulsar).then(|| Card::of(task).0);
        serde_json::json!([task.owns, task.protect, task.checks, packets, card])
    };
    let redacted = serde_json::from_value(value).ok().filter(|redacted| workings(redacted) == workings(&task));
    let how = "has the value of a secret in a check, a path or its Pulsar card; name the variable instead, and \
               list it in sandbox.env in the policy";
    redacted.ok_or_else(|| Error::invalid("task", how))
}
