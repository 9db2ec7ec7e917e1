//! The one writer of a run: it holds the lock, validates each event, appends it, and commits.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use fs_err::File;
use jiff::Timestamp;

use super::reader::{LOGS, Reader, log_of};
use super::{CANCEL, SUMMARY, Store, Summary, lock, names_in, read_summary};
use crate::dirs;
use crate::domain::event::{Event, Intake, Record, RunId};
use crate::domain::run::Run;
use crate::error::{Error, Result};

/// Space that is set aside, so that a full disk still has room for answers that are paid for.
const RESERVE: (&str, usize) = ("reserve", 256 * 1024);

pub struct Journal {
    run: Run,
    directory: PathBuf,
    logs: Vec<Log>,
    /// The revision in `run.json`.
    committed: u64,
    /// Committed events were missing on opening.
    pub lost_events: bool,
    /// The reserve had to be given up.
    pub disk_is_full: bool,
    _lock: File,
}

struct Log {
    file: File,
    length: u64,
    unsynced: bool,
}

impl Store {
    pub fn new_id() -> RunId {
        format!("{}-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), &uuid::Uuid::new_v4().simple().to_string()[..6])
    }

    pub fn create(&self, intake: Intake) -> Result<Journal> {
        let directory = self.directory(&intake.id);
        dirs::create_private(&directory)?;
        let lock = lock::run(&directory, &intake.id)?;
        let at = Timestamp::now();
        let mut journal = Journal::new(Run::new(intake.clone(), at), directory, lock, 0, Default::default())?;
        journal.append(&Record { seq: 1, at, event: Event::Received(Box::new(intake)) })?;
        Ok(journal)
    }

    /// Takes the run's lock, and reconciles its files after whatever ended its last controller.
    pub fn open(&self, id: &str) -> Result<Journal> {
        let directory = self.directory(id);
        let lock = lock::run(&directory, id)?;
        let Reader { run, committed, logs } = Reader::open(&directory, |_, _| {})?;
        let lost_events = run.revision < committed;
        if lost_events {
            let rest = (0..LOGS.len()).map(|log| logs.rest(log)).collect::<Result<Vec<_>>>()?;
            dirs::write_private(&directory.join(format!("unreadable-{committed}.jsonl")), &rest.join(&b'\n'))?;
        }
        for stale in names_in(&directory)?.iter().filter(|name| *name == CANCEL || name.starts_with(".run.json")) {
            fs_err::remove_file(directory.join(stale))?;
        }
        let mut journal = Journal { lost_events, ..Journal::new(run, directory, lock, committed, logs.lengths)? };
        journal.commit()?;
        Ok(journal)
    }
}

impl Journal {
    fn new(run: Run, directory: PathBuf, lock: File, committed: u64, lengths: [u64; LOGS.len()]) -> Result<Self> {
        let open = |(name, length): (&&str, u64)| -> Result<Log> {
            let file = dirs::private_file().create(true).append(true).open(directory.join(name))?;
            if file.metadata()?.len() > length {
                file.set_len(length)?;
            }
            Ok(Log { file, length, unsynced: false })
        };
        let logs = LOGS.iter().zip(lengths).map(open).collect::<Result<_>>()?;
        Ok(Self { run, directory, logs, committed, lost_events: false, disk_is_full: false, _lock: lock })
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Appends `event`, which then survives the death of this process.
    pub fn record(&mut self, event: Event) -> Result<Record> {
        let record = Record { seq: self.run.revision + 1, at: Timestamp::now(), event };
        let refused =
            |refusal| Error::blocked(format!("Soluna stopped on a fault of its own: {refusal}. Please report it."));
        self.run.admit(&record).map_err(refused)?;
        self.append(&record)?;
        self.run.apply(&record).map_err(refused)?;
        Ok(record)
    }

    /// Makes all that is recorded survive a power cut, and publishes it in `run.json`.
    pub fn commit(&mut self) -> Result<()> {
        if self.committed == self.run.revision {
            return Ok(());
        }
        if read_summary(&self.directory).is_ok_and(|stored| stored.revision != self.committed) {
            return Err(Error::blocked("Another process has changed this run meanwhile. Resume it."));
        }
        self.with_reserve(Self::publish)?;
        self.committed = self.run.revision;
        Ok(())
    }

    pub fn is_asked_to_cancel(&self) -> bool {
        self.directory.join(CANCEL).exists()
    }

    /// Sets space aside until [`Self::release`]. Fails if the disk is full already.
    pub fn reserve(&self) -> Result<()> {
        Ok(dirs::write_private(&self.directory.join(RESERVE.0), &vec![1; RESERVE.1]).map(drop)?)
    }

    pub fn release(&self) -> bool {
        fs_err::remove_file(self.directory.join(RESERVE.0)).is_ok()
    }

    fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record).map_err(io::Error::other)?;
        line.push(b'\n');
        self.with_reserve(|journal| {
            let log = &mut journal.logs[log_of(&record.event)];
            if let Err(error) = log.file.write_all(&line) {
                log.file.set_len(log.length)?;
                return Err(error);
            }
            (log.length, log.unsynced) = (log.length + line.len() as u64, true);
            Ok(())
        })
    }

    fn publish(&mut self) -> io::Result<()> {
        for log in self.logs.iter_mut().filter(|log| log.unsynced) {
            log.file.sync_data()?;
            log.unsynced = false;
        }
        let path = self.directory.join(SUMMARY);
        let summary = serde_json::to_vec_pretty(&Summary::of(&self.run))?;
        let write = || {
            let mut file = AtomicWriteFile::options().mode(0o600).open(&path)?;
            file.write_all(&summary)?;
            file.commit()
        };
        write().map_err(|error| io::Error::new(error.kind(), format!("failed to write `{}`: {error}", path.display())))
    }

    fn with_reserve(&mut self, mut write: impl FnMut(&mut Self) -> io::Result<()>) -> Result<()> {
        match write(self) {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) && self.release() =>
            {
                self.disk_is_full = true;
                Ok(write(self)?)
            }
            other => Ok(other?),
        }
    }
}
