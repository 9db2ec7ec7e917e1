//! The one loop: ask the run what is due, do it, record the outcome, and ask again.
//!
//! Only this thread touches the run. Workers and checks have threads of their own, which send it events.

mod evidence;
mod launcher;
mod processes;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, never, select};
use jiff::Timestamp;

pub use self::launcher::Launcher;
pub use self::processes::redact_result;
use crate::cancel::Cancel;
use crate::domain::due::Step;
use crate::domain::event::{Event, Record};
use crate::domain::outcome::{Dispatch, Outcome};
use crate::domain::pulsar::card::Card;
use crate::domain::run::Run;
use crate::domain::state::{Ending, Status};
use crate::domain::task::Mode;
use crate::error::{Error, Result};
use crate::store::pulsar::PulsarState;
use crate::store::{Journal, Versions, WorkspaceLock};
use crate::workspace::Workspace;

/// How often a waiting controller looks for a cancellation from another process, and at the clock.
const TICK: Duration = Duration::from_millis(200);

/// Is shown each event, with the run as it stands after it.
pub type Observer<'a> = &'a mut dyn FnMut(&Run, &Record);

pub struct Controller<'a> {
    journal: Journal,
    workspace: Workspace,
    versions: Versions,
    /// `None` for a run that is only being wound up.
    launcher: Option<Arc<Launcher>>,
    /// `None` for a run that only plans.
    lock: Option<WorkspaceLock>,
    pulsar: Option<PulsarState>,
    observer: Observer<'a>,
    cancel: Cancel,
    /// Stops the workers and checks.
    children: Cancel,
    sender: Sender<Result<Event>>,
    inbox: Receiver<Result<Event>>,
    dispatch: Option<Dispatch>,
}

impl<'a> Controller<'a> {
    pub fn new(
        journal: Journal,
        workspace: Workspace,
        launcher: Option<Launcher>,
        lock: Option<WorkspaceLock>,
        cancel: Cancel,
        observer: Observer<'a>,
    ) -> Result<Self> {
        let run = journal.run();
        let is_recorded = run.task.mode == Mode::Pulsar && launcher.is_some();
        let pulsar = is_recorded.then(|| PulsarState::of(Card::of(&run.task), &run.workspace)).transpose()?;
        let versions = Versions::open(journal.directory())?;
        let (sender, inbox) = crossbeam_channel::bounded(64);
        let (launcher, children) = (launcher.map(Arc::new), Cancel::default());
        Ok(Self {
            journal,
            workspace,
            versions,
            launcher,
            lock,
            pulsar,
            observer,
            cancel,
            children,
            sender,
            inbox,
            dispatch: None,
        })
    }

    pub fn run(&self) -> &Run {
        self.journal.run()
    }

    /// Records `event`, with secrets redacted from whatever a worker or a check said.
    pub fn record(&mut self, event: Event) -> Result<()> {
        let record = self.journal.record(processes::redact(event, self.workspace.redactor()))?;
        if let Event::WorkerEnded { worker, .. } = record.event {
            self.discard_scratch(worker);
        }
        (self.observer)(self.journal.run(), &record);
        Ok(())
    }

    /// Works until the run ends or waits for the host.
    pub fn drive(mut self) -> Outcome {
        let result = self.work();
        if let Err(error) = &result {
            self.abandon(error);
        }
        self.journal.release();
        if let Some(lock) = &self.lock {
            let checks = self.run().checks.iter().map(|run| run.check.directory());
            self.workspace
                .sweep(checks.chain([Default::default()]).collect::<std::collections::BTreeSet<_>>().into_iter());
            // At worst another run starts, and this one's next snapshot sees its changes.
            let _ = lock.leave_to(self.run());
        }
        let outcome = Outcome { dispatch: self.dispatch.take(), ..Outcome::of(self.run()) };
        match result.map_err(|error| error.ending()) {
            Ok(()) => outcome,
            Err(Ending { status, error, .. }) => {
                let next = Some(format!("soluna resume {}", self.run().id));
                Outcome { status, error, next, proof: None, question: None, dispatch: None, ..outcome }
            }
        }
    }

    fn work(&mut self) -> Result<()> {
        if self.launcher.is_some() {
            self.journal.reserve()?;
        }
        loop {
            self.heed_stop()?;
            while let Ok(message) = self.inbox.try_recv() {
                self.take(message)?;
            }
            if let Some(step) = self.run().due(Timestamp::now()) {
                self.perform(step)?;
                continue;
            }
            self.commit()?;
            if self.run().status() != Status::Running {
                return Ok(());
            }
            self.wait()?;
        }
    }

    fn perform(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Record(event) => self.record(event),
            Step::Survey => self.survey(),
            Step::Observe => self.observe(),
            Step::Restore => self.restore(),
            Step::Inspect => self.inspect(),
            Step::Check(check, purpose) => self.start_check(check, purpose),
            Step::Work(job) => self.start_worker(job),
        }
    }

    /// Sleeps until a child has news or the run must stop. A worker's activity alone needs no commit.
    fn wait(&mut self) -> Result<()> {
        while self.reason_to_stop().is_none() {
            let cancelled = if self.children.is_requested() { never() } else { self.cancel.closed().clone() };
            select! {
                recv(self.inbox) -> message => if let Ok(message) = message {
                    let is_activity = matches!(message, Ok(Event::WorkerActive { .. }));
                    self.take(message)?;
                    if !is_activity {
                        break;
                    }
                },
                recv(cancelled) -> _ => {}
                default(TICK) => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, message: Result<Event>) -> Result<()> {
        self.record(message.unwrap_or_else(|error| Event::Stopping(error.ending())))
    }

    /// Why everything that runs must stop now, unless it has been told to already.
    fn reason_to_stop(&self) -> Option<Ending> {
        let run = self.run();
        if self.children.is_requested() || run.status() != Status::Running {
            None
        } else if self.cancel.is_requested() || self.journal.is_asked_to_cancel() {
            Some(Ending::of(Status::Cancelled))
        } else if self.journal.disk_is_full {
            Some(Ending::because(
                Status::Blocked,
                format!(
                    "The disk that holds {} is full. Free some space, then resume.",
                    self.journal.directory().display()
                ),
            ))
        } else {
            run.spent_time(Timestamp::now())
                .filter(|_| run.running_workers().chain(run.running_checks()).next().is_some())
        }
    }

    fn heed_stop(&mut self) -> Result<()> {
        let Some(ending) = self.reason_to_stop() else { return Ok(()) };
        self.children.request();
        self.record(Event::Stopping(ending))
    }

    fn commit(&mut self) -> Result<()> {
        self.journal.commit()?;
        self.pulsar.as_ref().map_or(Ok(()), |pulsar| pulsar.reconcile(self.journal.run()))
    }

    /// After a fault of the controller's own: stops every child, and records as much as can be.
    fn abandon(&mut self, error: &Error) {
        self.children.request();
        self.journal.release();
        // Once every child's sender is gone, so is every child.
        self.sender = crossbeam_channel::bounded(0).0;
        for message in self.inbox.clone() {
            let _ = self.take(message);
        }
        let mut stopped = self.record(Event::Stopping(error.ending()));
        while stopped.is_ok()
            && let Some(step) = self.run().due(Timestamp::now())
        {
            stopped = self.perform(step);
        }
        let _ = self.journal.commit();
    }

    fn launcher(&self) -> Result<Arc<Launcher>> {
        self.launcher.clone().ok_or_else(|| Error::blocked("The run is being wound up. Resume it to go on."))
    }
}
