//! `resume` and `cancel`: going on with a run, or ending it, from any process.

use std::time::{Duration, Instant};

use super::Service;
use super::start::{beside, require_prices};
use crate::controller::{Controller, Observer};
use crate::domain::event::Event;
use crate::domain::outcome::Outcome;
use crate::domain::pulsar::card::Card;
use crate::domain::run::Run;
use crate::domain::settings::Settings;
use crate::domain::state::{Ending, Reply, Status};
use crate::domain::task::Mode;
use crate::error::{Error, Result};
use crate::store::pulsar::PulsarState;
use crate::text;

const LONGEST_STOP: Duration = Duration::from_secs(30);

impl Service {
    pub fn resume(&self, run: Option<&str>, answer: Option<&str>, observer: Observer<'_>) -> Result<Outcome> {
        let id = self.run_to_change(run)?.id;
        let journal = self.store.open(&id)?;
        let run = journal.run();
        let question = run.ending.as_ref().and_then(|ending| ending.question.as_ref());
        let unasked: &[Reply] = if run.status() == Status::Blocked { &[Reply::Repair] } else { &[] };
        let reply = parse_reply(answer, question.map_or(unasked, |question| &question.options))?;
        let pulsar = self.pulsar_state(run)?;
        if run.undone {
            return Err(Error::blocked(format!("Run {id} was undone, so it cannot go on. Start a new run.")));
        } else if run.status().is_finished() {
            pulsar.map(|pulsar| pulsar.reconcile(run)).transpose()?;
            return self.finished(run);
        } else if question.is_some() && reply.is_none() {
            return Ok(Outcome::of(run));
        } else if run.status() == Status::Exhausted && run.extensions >= self.policy()?.limits.max_extensions {
            let error = Some("The run has had every extension that the policy allows (limits.max_extensions).".into());
            return Ok(Outcome { error, ..Outcome::of(run) });
        }

        let policy = self.policy()?;
        let settings =
            Settings { plan_only: run.settings.plan_only, ..policy.settings(run.settings.overrides.clone()) };
        require_prices(&run.task, &settings)?;
        let lock = self.store.lock_workspace(&run.workspace, &id)?;
        let (launcher, workspace) =
            beside(|| self.launcher(&run.workspace, &settings, &policy), || self.reopen_workspace(run));
        let resumed = Event::Resumed { reply, settings: Box::new(settings), after_loss: journal.lost_events };
        let mut controller =
            Controller::new(journal, workspace?, Some(launcher?), Some(lock), self.cancel.clone(), observer)?;
        controller.record(resumed)?;
        controller.recover()?;
        let outcome = controller.drive();
        pulsar.filter(|_| reply == Some(Reply::Archive)).as_ref().map(PulsarState::archive).transpose()?;
        Ok(outcome)
    }

    /// Stops the run wherever its controller is, and waits until it has.
    pub fn cancel(&self, run: Option<&str>) -> Result<Outcome> {
        let id = self.find(run)?;
        let deadline = Instant::now() + LONGEST_STOP;
        while self.store.is_live(&id) {
            self.store.request_cancel(&id)?;
            if Instant::now() > deadline || self.cancel.wait(Duration::from_millis(20)) {
                return Err(Error::blocked(format!(
                    "Run {id} was asked to stop, but has not yet. See `soluna status`."
                )));
            }
        }
        let run = self.store.read(&id)?;
        if run.state.is_active() { self.wind_up(&id) } else { Ok(Outcome::of(&run)) }
    }

    /// Ends a run that has no controller, with a last look at what its workers left.
    pub(super) fn wind_up(&self, id: &str) -> Result<Outcome> {
        self.run_to_change(Some(id))?;
        let journal = self.store.open(id)?;
        let run = journal.run();
        if !run.state.is_active() {
            return Ok(Outcome::of(run));
        }
        let lock = self.store.lock_workspace(&run.workspace, id)?;
        let workspace = self.reopen_workspace(run)?;
        let resumed =
            Event::Resumed { reply: None, settings: Box::new(run.settings.clone()), after_loss: journal.lost_events };
        let observer = &mut |_: &_, _: &_| {};
        let mut controller = Controller::new(journal, workspace, None, Some(lock), self.cancel.clone(), observer)?;
        controller.record(resumed)?;
        controller.recover()?;
        controller.record(Event::Stopping(Ending::of(Status::Cancelled)))?;
        Ok(controller.drive())
    }

    /// The result of a finished run, unless it would be a PASS for a tree that is gone.
    fn finished(&self, run: &Run) -> Result<Outcome> {
        let changed = super::verify::changed_since(run, &mut self.reopen_workspace(run)?);
        if changed.is_empty() || run.settings.plan_only {
            return Ok(Outcome::of(run));
        }
        let (id, status, changed) = (&run.id, run.status(), text::list(changed, 5));
        Err(Error::blocked(format!(
            "Run {id} ended {status}, but files have changed since: {changed}. Start a new run."
        )))
    }

    /// The private state of a Pulsar run, once it is known to be safe and still that run's.
    fn pulsar_state(&self, run: &Run) -> Result<Option<PulsarState>> {
        if run.task.mode != Mode::Pulsar {
            return Ok(None);
        }
        let state = PulsarState::of(Card::of(&run.task), &run.workspace)?;
        match state.owner()? {
            Some(owner) if owner != run.id => {
                Err(Error::blocked(format!("Run {} was archived, or its card was altered. Start a new run.", run.id)))
            }
            _ => Ok(Some(state)),
        }
    }
}

/// The reply that `answer` gives to a question with these `options`.
pub(super) fn parse_reply(answer: Option<&str>, options: &[Reply]) -> Result<Option<Reply>> {
    let Some(answer) = answer.map(str::trim).filter(|answer| !answer.is_empty()) else { return Ok(None) };
    let invalid = || match options {
        [] => Error::invalid("answer", "no question is open; leave it out"),
        _ => Error::invalid("answer", format!("expected one of {}", text::list(options, 3))),
    };
    answer.parse().ok().filter(|reply| options.contains(reply)).map(Some).ok_or_else(invalid)
}
