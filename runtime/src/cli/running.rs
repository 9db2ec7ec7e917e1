//! The commands that drive a run or follow one, and end in its result.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;
use soluna::controller::Observer;
use soluna::dirs::Shelf;
use soluna::domain::outcome::Outcome;
use soluna::domain::schema;
use soluna::domain::state::Status;
use soluna::error::{Error, Result};
use soluna::service::{Planned, Request, read_task};
use soluna::store::{Reader, Store};
use soluna::text;
use soluna::view::dossier::Dossier;
use soluna::view::{operations, summary};

use super::args::{SubmitArgs, Which};
use super::progress::{FRAME, Progress};
use super::task::{TaskArgs, read_stdin};
use super::{Context, SUCCESS, output};

impl Context {
    pub fn run(&self, task: TaskArgs, answer: Option<String>, result_file: Option<PathBuf>) -> Result<Status> {
        let file = result_file.map(|path| ResultFile::claim(path, task.packet.as_deref())).transpose()?;
        let request = task.into_request(answer);
        let again = request.as_ref().ok().cloned();
        let outcome = request.and_then(|request| self.drive(|observer| self.service.run(request, observer)));
        self.conclude(outcome, file.as_ref(), again)
    }

    pub fn resume(&self, which: &Which, answer: Option<String>, result_file: Option<PathBuf>) -> Result<Status> {
        let file = result_file.map(|path| ResultFile::claim(path, None)).transpose()?;
        let outcome = self.drive(|observer| self.service.resume(which.run.as_deref(), answer.as_deref(), observer));
        self.conclude(outcome, file.as_ref(), None)
    }

    pub fn submit(&self, SubmitArgs { which, token, agent, answer, model, effort }: SubmitArgs) -> Result<Status> {
        let answer = match answer {
            Some(answer) => read_task(answer.as_bytes(), "--answer")?,
            None => read_stdin("the answer")?,
        };
        let submission = json!({
            "run": which.run, "token": token, "agent": agent, "answer": answer, "model": model, "effort": effort,
        });
        let submission = schema::parse(submission, "arguments")?;
        self.conclude(self.drive(|observer| self.service.submit(submission, observer)), None, None)
    }

    pub fn plan(&self, task: TaskArgs) -> Result<Status> {
        let request = task.into_request(None)?;
        let (task, classification) = match self.drive(|observer| self.service.plan(request, observer))? {
            Planned::Task(task, classification) => (task, classification),
            Planned::Failed(outcome) => return self.present(&outcome),
        };
        self.output.show(&task, |sheet| operations::plan(sheet, &task, &classification))?;
        if self.output.is_json && output::can_ask() {
            output::aside(|sheet| operations::plan(sheet, &task, &classification));
        } else if !self.output.is_json && !task.packets.is_empty() {
            // A planner was paid for this, and would not give the same again.
            let file =
                self.save(Shelf::Plans, &format!("{}.json", Store::new_id()), &format!("{:#}\n", json!(task)))?;
            let command = format!("soluna run --packet {}", shell_words::quote(&file.display().to_string()));
            output::remark(format!("\nTo run this plan:\n  {}\n", text::printable(&command)));
        }
        Ok(SUCCESS)
    }

    /// Follows a run to its end. Ctrl-C stops only the watching.
    pub fn watch(&self, which: &Which) -> Result<Status> {
        let (store, id) = (&self.service.store, self.service.find(which.run.as_deref())?);
        let follow = |progress: &Progress| {
            let mut reader = Reader::open(&store.directory(&id), |run, record| progress.tell(run, record))?;
            // A run that waits for a host's worker has no controller, and needs none.
            while reader.run.state.is_active() {
                progress.show(&reader.run);
                if self.signals.cancel.wait(FRAME) {
                    return Ok(false);
                }
                let (revision, was_live) = (reader.run.revision, store.is_live(&id));
                reader.refresh(|run, record| progress.tell(run, record))?;
                if !was_live && reader.run.revision == revision && reader.run.status() == Status::Running {
                    break;
                }
            }
            Ok::<_, Error>(true)
        };
        if !self.signals.cancelling(|| Progress::during(follow))? {
            output::hint(&format!("The run goes on. To stop it: soluna cancel {id}"));
            return Ok(Status::Cancelled);
        }
        let dossier = Dossier::open(store, &id)?;
        self.output.show(&dossier.json(), |sheet| summary::draw(sheet, &dossier))?;
        Ok(if dossier.standing.interrupted { Status::Blocked } else { dossier.standing.status })
    }

    pub fn cancel(&self, which: &Which) -> Result<Status> {
        self.present(&self.signals.cancelling(|| self.service.cancel(which.run.as_deref()))?)?;
        Ok(SUCCESS)
    }

    pub fn verify(&self, which: &Which) -> Result<Status> {
        if !self.output.is_json {
            output::hint("Comparing the tree and running the checks…");
        }
        let verification = self.signals.cancelling(|| self.service.verify(which.run.as_deref()))?;
        self.output.show(&verification, |sheet| operations::verification(sheet, &verification))?;
        Ok(verification.status)
    }

    fn drive<T>(&self, operation: impl FnOnce(Observer<'_>) -> T) -> T {
        self.signals.cancelling(|| {
            Progress::during(|progress| {
                operation(&mut |run, record| {
                    progress.tell(run, record);
                    progress.show(run);
                })
            })
        })
    }

    /// Delivers a result. If it has a question and a person is there to answer, the run goes on.
    /// `request` is for a question that comes before any run exists.
    fn conclude(
        &self,
        outcome: Result<Outcome>,
        file: Option<&ResultFile>,
        request: Option<Request>,
    ) -> Result<Status> {
        let outcome = outcome.unwrap_or_else(Outcome::from);
        let unwritten = file.and_then(|file| file.write(&outcome).err());
        let status = self.present(&outcome)?;
        if let Some(error) = unwritten {
            let advice = outcome.run_id.map(|id| format!(" `soluna status {id} --json` prints it again."));
            output::hint(&format!("The result is not in its file: {error}.{}", advice.unwrap_or_default()));
            return Ok(if status == Status::Pass { Status::Blocked } else { status });
        }
        let Some(answer) = self.ask(&outcome) else { return Ok(status) };
        let next = self.drive(|observer| match (&outcome.run_id, request) {
            (None, Some(request)) => self.service.run(Request { answer: Some(answer), ..request }, observer),
            (id, _) => self.service.resume(id.as_deref(), Some(&answer), observer),
        });
        self.conclude(next, file, None)
    }

    fn ask(&self, outcome: &Outcome) -> Option<String> {
        let is_attended = !self.output.is_json && output::can_ask() && !self.signals.cancel.is_requested();
        let question = outcome.question.as_ref().filter(|_| is_attended)?;
        output::remark("\n");
        output::aside(|sheet| {
            sheet.prose(&question.text);
        });
        let prompt = format!("Answer {}, or Enter to decide later:", text::list(&question.options, 3));
        output::choose(&prompt, &question.options).map(ToString::to_string)
    }

    fn present(&self, outcome: &Outcome) -> Result<Status> {
        let Some(id) = &outcome.run_id else { return Ok(self.output.refusal(outcome)) };
        // A dispatch is of use only whole, and a run that cannot be read back still has its result.
        let is_for_people = !self.output.is_json && outcome.dispatch.is_none();
        match is_for_people.then(|| Dossier::open(&self.service.store, id)) {
            Some(Ok(dossier)) => {
                let dossier = dossier.ending_in(outcome.clone());
                self.output.show(outcome, |sheet| summary::draw(sheet, &dossier))?;
            }
            _ => output::json(outcome)?,
        }
        Ok(outcome.status)
    }
}

/// Where `--result-file` goes.
struct ResultFile(PathBuf);

impl ResultFile {
    /// Proves that `path` can be written, before anything is spent. It leaves no file for a run to find.
    fn claim(path: PathBuf, packet: Option<&Path>) -> Result<Self> {
        let invalid = |why: String| Error::invalid("--result-file", why);
        let existing = path.canonicalize().ok();
        if existing.is_some() && existing == packet.and_then(|packet| packet.canonicalize().ok()) {
            return Err(invalid("is the task's own file; name another".into()));
        }
        let probe = || {
            path.parent().map(fs_err::create_dir_all).transpose()?;
            match path.metadata() {
                // Closing a pipe would end it for its reader.
                Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
                Ok(_) => fs_err::OpenOptions::new().append(true).open(&path).map(drop),
                Err(_) => fs_err::File::create(&path).and_then(|_| fs_err::remove_file(path.canonicalize()?)),
            }
        };
        probe().map_err(|error| invalid(error.to_string()))?;
        Ok(Self(path))
    }

    fn write(&self, outcome: &Outcome) -> io::Result<()> {
        self.0.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::write(&self.0, format!("{:#}\n", json!(outcome)))
    }
}
