//! The one reader of a run's events, for the controller and for every view.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::domain::event::{Event, Record};
use crate::domain::run::Run;
use crate::error::{Error, Result};

pub(super) const LOGS: [&str; 5] =
    ["lifecycle.jsonl", "workers.jsonl", "workspace.jsonl", "verification.jsonl", "reviews.jsonl"];

/// The position in [`LOGS`] of the file that takes `event`.
pub(super) fn log_of(event: &Event) -> usize {
    match event {
        Event::WorkerStarted { .. } | Event::WorkerActive { .. } | Event::WorkerEnded { .. } => 1,
        Event::Surveyed(_) | Event::Observed { .. } | Event::Restored(_) | Event::Inspected(_) | Event::Undone(_) => 2,
        Event::CheckStarted { .. } | Event::CheckEnded { .. } => 3,
        Event::Reviewed { .. } => 4,
        _ => 0,
    }
}

/// Follows a run as far as its events are whole and in sequence. That may be past `run.json`.
pub struct Reader {
    pub run: Run,
    /// The revision that `run.json` named on opening.
    pub(super) committed: u64,
    pub(super) logs: Logs,
}

pub(super) struct Logs {
    directory: PathBuf,
    /// How much of each file is accounted for.
    pub lengths: [u64; LOGS.len()],
}

/// A record, with its file and the offset of its end.
type Found = (Record, usize, u64);

impl Reader {
    /// Reads the run in `directory`, showing `each` event with the run as it stands after it.
    pub fn open(directory: &Path, mut each: impl FnMut(&Run, &Record)) -> Result<Self> {
        let committed = match super::read_summary(directory) {
            // The events are enough to write it again.
            Err(Error::Io(_)) => 0,
            summary => summary?.revision,
        };
        let mut logs = Logs { directory: directory.to_owned(), lengths: Default::default() };
        let mut found = logs.unread()?;
        let Some((first @ Record { event: Event::Received(intake), .. }, log, end)) = &found.remove(&1) else {
            return Err(Error::blocked(format!(
                "The run in {} was never begun. Start a new one.",
                directory.display()
            )));
        };
        logs.lengths[*log] = *end;
        let mut reader = Self { run: Run::new(*intake.clone(), first.at), committed, logs };
        each(&reader.run, first);
        reader.advance(found, each)?;
        Ok(reader)
    }

    /// Reads what has been recorded since.
    pub fn refresh(&mut self, each: impl FnMut(&Run, &Record)) -> Result<()> {
        self.advance(self.logs.unread()?, each)
    }

    fn advance(&mut self, mut found: BTreeMap<u64, Found>, mut each: impl FnMut(&Run, &Record)) -> Result<()> {
        while let Some((record, log, end)) = found.remove(&(self.run.revision + 1)) {
            let damaged = |refusal| {
                Error::blocked(format!("The run in {} is damaged: {refusal}.", self.logs.directory.display()))
            };
            self.run.apply(&record).map_err(damaged)?;
            self.logs.lengths[log] = end;
            each(&self.run, &record);
        }
        Ok(())
    }
}

impl Logs {
    /// The bytes of a log that are not accounted for.
    pub fn rest(&self, log: usize) -> Result<Vec<u8>> {
        let mut file = fs_err::File::open(self.directory.join(LOGS[log]))?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.lengths[log]))?;
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn unread(&self) -> Result<BTreeMap<u64, Found>> {
        let mut found = BTreeMap::new();
        for log in 0..LOGS.len() {
            let mut end = self.lengths[log];
            for line in self.rest(log)?.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
                let Ok(record) = serde_json::from_slice::<Record>(line) else { break };
                end += line.len() as u64;
                found.insert(record.seq, (record, log, end));
            }
        }
        Ok(found)
    }
}
