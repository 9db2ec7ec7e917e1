//! The steps that start a worker or a check, and what becomes of them when a controller dies.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use super::Controller;
use crate::codex::exec::{self, Launch};
use crate::dirs;
use crate::domain::check::{Check, CheckResult, CheckStatus};
use crate::domain::digest::Digest;
use crate::domain::event::{Briefing, Event, Purpose};
use crate::domain::outcome::Dispatch;
use crate::domain::path::RelPath;
use crate::domain::prompt;
use crate::domain::redact::Redactor;
use crate::domain::worker::{Activity, Failure, Job, Report, Role, Runner, WorkerId};
use crate::error::Result;
use crate::process::Watch;
use crate::text;
use crate::workspace::context;

const STORED_OUTPUT: usize = 32 * 1024;
/// Commands are recorded only to be shown, so a worker that runs very many does not fill the disk.
const MOST_COMMANDS: usize = 5000;

impl Controller<'_> {
    pub(super) fn start_worker(&mut self, job: Job) -> Result<()> {
        let launcher = self.launcher()?;
        let run = self.journal.run();
        let (id, redactor) = (run.workers.len(), self.workspace.redactor());
        let diffs: Vec<_> = if job.role == Role::Reviewer { self.versions.diffs(run).collect() } else { Vec::new() };
        let room = prompt::room_for_files(run, &job, launcher.context.soft_tokens);
        let excerpts = context::compile(&run.workspace, &prompt::files_for(run, &job), room, redactor);
        let prompt = redactor.text(&prompt::compose(run, &job, &excerpts, &diffs));
        let schema = prompt::answer_schema(run, &job);
        let mut briefing = Briefing {
            prompt: Digest::of(&prompt),
            estimated_tokens: text::estimated_tokens(&prompt),
            files: excerpts.into_iter().filter_map(|excerpt| Some((excerpt.path, excerpt.digest?))).collect(),
            ..Briefing::default()
        };
        if job.runner != Runner::Exec {
            let token = uuid::Uuid::new_v4().simple().to_string();
            briefing.token = Some(Digest::of(&token));
            let (role, route, self_review) = (job.role, job.route.clone(), job.runner == Runner::Commander);
            self.dispatch =
                Some(Dispatch { role, model: route.model, effort: route.effort, token, self_review, prompt, schema });
            return self.record(Event::WorkerStarted { job, briefing });
        }

        if job.can_write() {
            briefing.fences = self.workspace.fences_for_workers(run);
        }
        let mut profile = launcher.profile(job.access, &RelPath::default(), &mut briefing.fences);
        let scratch = launcher.lend_scratch(&mut profile)?;
        let [schema_file, answer_file] = self.scratch_files(id);
        dirs::write_private(&schema_file, schema.to_string().as_bytes())?;
        // Codex keeps the mode of a file that exists, and an empty one is no answer.
        dirs::write_private(&answer_file, &[])?;
        let launch =
            Launch { route: job.route.clone(), profile, servers: launcher.servers()?, schema_file, answer_file };
        let limits = &run.settings.limits;
        let [timeout, silence] =
            [limits.worker_timeout_s, limits.worker_silence_s].map(|seconds| Duration::from_secs(seconds.into()));
        let backoff = Duration::from_secs(run.retries(&job).pow(2).into());
        self.record(Event::WorkerStarted { job, briefing })?;

        let (sender, cancel) = (self.sender.clone(), self.children.clone());
        thread::spawn(move || {
            let mut commands = 0;
            let on_activity = |activity| {
                commands += usize::from(matches!(activity, Activity::Command(_)));
                if commands <= MOST_COMMANDS || matches!(activity, Activity::Patch(_)) {
                    let _ = sender.send(Ok(Event::WorkerActive { worker: id, activity }));
                }
            };
            let report = match cancel.wait(backoff) {
                true => Report { failure: Some(Failure::interrupted()), ..Report::default() },
                false => launcher.codex.run_worker(
                    &launch,
                    prompt,
                    &Watch { timeout, silence, cancel: &cancel },
                    on_activity,
                ),
            };
            drop(scratch);
            let _ = sender.send(Ok(Event::WorkerEnded { worker: id, report }));
        });
        Ok(())
    }

    pub(super) fn start_check(&mut self, check: Check, purpose: Purpose) -> Result<()> {
        let launcher = self.launcher()?;
        let run = self.journal.run();
        let (id, timeout_s) = (run.checks.len(), run.settings.limits.check_timeout_s);
        let mut fences = self.workspace.fences_for_checks(run);
        let profile = launcher.check_profile(&run.settings, &check, &mut fences);
        self.workspace.freshen(run);
        self.record(Event::CheckStarted { check: check.clone(), purpose, fences })?;

        let (sender, cancel) = (self.sender.clone(), self.children.clone());
        thread::spawn(move || {
            let result = launcher.run_check(&check, &profile, timeout_s, &cancel).unwrap_or_else(|error| {
                let result = CheckResult::new(CheckStatus::Interrupted, error.to_string());
                let _ = sender.send(Err(error));
                result
            });
            let _ = sender.send(Ok(Event::CheckEnded { check: id, result }));
        });
        Ok(())
    }

    /// Ends whatever the run's last controller left running. An answer that Codex finished is adopted.
    pub fn recover(&mut self) -> Result<()> {
        for worker in self.run().running_workers().collect::<Vec<_>>() {
            let [_, answer_file] = self.scratch_files(worker);
            let answer = exec::read_answer(&answer_file).unwrap_or_default();
            let failure = answer.is_empty().then(Failure::interrupted);
            self.record(Event::WorkerEnded { worker, report: Report { answer, failure, ..Report::default() } })?;
        }
        for check in self.run().running_checks().collect::<Vec<_>>() {
            self.record(Event::CheckEnded { check, result: CheckResult::new(CheckStatus::Interrupted, "") })?;
        }
        (0..self.run().workers.len()).for_each(|worker| self.discard_scratch(worker));
        Ok(())
    }

    /// Codex's copy of the answer is not redacted, so it goes as soon as ours is recorded.
    pub(super) fn discard_scratch(&self, worker: WorkerId) {
        self.scratch_files(worker).into_iter().for_each(|file| drop(fs_err::remove_file(file)));
    }

    fn scratch_files(&self, worker: WorkerId) -> [PathBuf; 2] {
        ["schema", "answer"].map(|kind| self.journal.directory().join(format!("{kind}-{worker}.json")))
    }
}

/// Redacts first and shortens after, so that no half of a secret is left.
pub(super) fn redact(mut event: Event, redactor: &Redactor) -> Event {
    let shorten = |text: &mut String, bytes| *text = text::abridge(&redactor.text(text), bytes);
    match &mut event {
        Event::WorkerActive { activity: Activity::Command(command), .. } => {
            *command = text::headline(&redactor.text(command), 300)
        }
        Event::WorkerEnded { report, .. } => {
            shorten(&mut report.answer, usize::MAX);
            report.failure.iter_mut().for_each(|failure| shorten(&mut failure.message, 4000));
        }
        Event::CheckEnded { result, .. } => redact_result(result, redactor),
        Event::Stopping(ending) => ending.error.iter_mut().for_each(|error| shorten(error, STORED_OUTPUT)),
        _ => {}
    }
    event
}

pub fn redact_result(result: &mut CheckResult, redactor: &Redactor) {
    result.output = text::abridge(&redactor.text(&result.output), STORED_OUTPUT);
    result.obstacle = result.obstacle.as_deref().map(|obstacle| text::abridge(&redactor.text(obstacle), 1000));
}
