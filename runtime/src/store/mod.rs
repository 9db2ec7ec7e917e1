//! The runs on disk. Each is a directory of append-only event logs, with `run.json` as its commit point.

mod journal;
mod lock;
pub mod pulsar;
mod reader;
mod versions;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::journal::Journal;
pub use self::lock::WorkspaceLock;
pub use self::reader::Reader;
pub use self::versions::Versions;
use crate::dirs::{self, Dirs, Shelf};
use crate::domain::digest::Digest;
use crate::domain::event::RunId;
use crate::domain::pulsar::card::Card;
use crate::domain::receipt;
use crate::domain::run::Run;
use crate::domain::state::{State, Status};
use crate::domain::task::Mode;
use crate::error::{Error, Result};
use crate::text;

/// The version of everything in a run's directory.
pub const FORMAT: u32 = 1;
const SUMMARY: &str = "run.json";
/// Appears in a run's directory to ask its controller to stop.
const CANCEL: &str = "cancel";

#[derive(Clone)]
pub struct Store {
    dirs: Dirs,
}

/// The content of `run.json`: the last committed revision, and enough of it to list the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub id: RunId,
    pub revision: u64,
    pub state: State,
    pub status: Status,
    pub workspace: PathBuf,
    pub goal: String,
    pub card: Digest,
    pub mode: Mode,
    pub started: Timestamp,
    pub updated: Timestamp,
    pub cycles: u32,
    pub undone: bool,
    pub plan_only: bool,
    pub spend: Vec<receipt::Line>,
}

impl Summary {
    /// Of `summaries`, the newest first, the run that a command in `workspace` means when it names none.
    pub fn latest<'a>(summaries: &'a [Self], workspace: &Path) -> Option<&'a Self> {
        let latest_in = |directory| summaries.iter().find(|run| run.workspace == directory && !run.plan_only);
        workspace.ancestors().find_map(latest_in)
    }

    pub fn of(run: &Run) -> Self {
        Self {
            format: FORMAT,
            id: run.id.clone(),
            revision: run.revision,
            state: run.state,
            status: run.status(),
            workspace: run.workspace.clone(),
            goal: text::headline(&run.task.goal, 200),
            card: Card::of(&run.task).digest(),
            mode: run.task.mode,
            started: run.started,
            updated: run.updated,
            cycles: run.cycles(),
            undone: run.undone,
            plan_only: run.settings.plan_only,
            spend: receipt::lines(run),
        }
    }
}

impl Store {
    pub fn new(dirs: &Dirs) -> Self {
        Self { dirs: dirs.clone() }
    }

    pub fn directory(&self, id: &str) -> PathBuf {
        self.dirs.shelf(Shelf::Runs).join(id)
    }

    /// Every readable run, the newest first.
    pub fn summaries(&self) -> Result<Vec<Summary>> {
        let mut summaries: Vec<_> = self.ids()?.par_iter().filter_map(|id| self.summary(id).ok()).collect();
        summaries.sort_by(|a, b| (b.started, &b.id).cmp(&(a.started, &a.id)));
        Ok(summaries)
    }

    /// From the events if `run.json` is missing or damaged, or an older run would pass for the latest.
    pub fn summary(&self, id: &str) -> Result<Summary> {
        read_summary(&self.directory(id)).or_else(|_| Ok(Summary::of(&self.read(id)?)))
    }

    /// The run whose id has `part` in it; without one, the latest run of `workspace` or a directory above it.
    pub fn find(&self, part: Option<&str>, workspace: &Path) -> Result<RunId> {
        let see = "`soluna status` lists them";
        let Some(part) = part.map(str::trim).filter(|part| !part.is_empty()) else {
            let summaries = self.summaries()?;
            let none = || Error::invalid("run", format!("{} has no run; name one ({see})", workspace.display()));
            return Summary::latest(&summaries, workspace).map(|run| run.id.clone()).ok_or_else(none);
        };
        let mut matches: Vec<_> = self.ids()?.into_iter().filter(|id| id.contains(&part.to_lowercase())).collect();
        match matches.len() {
            0 => Err(Error::invalid("run", format!("no run's id has `{part}` in it; {see}"))),
            1 => Ok(matches.remove(0)),
            _ => Err(Error::invalid("run", format!("`{part}` fits several runs: {}", text::list(matches, 5)))),
        }
    }

    /// The run as far as it is recorded. Takes no lock and changes nothing.
    pub fn read(&self, id: &str) -> Result<Run> {
        Ok(Reader::open(&self.directory(id), |_, _| {})?.run)
    }

    /// Whether a controller is working on the run.
    pub fn is_live(&self, id: &str) -> bool {
        lock::is_held(&self.directory(id))
    }

    pub fn request_cancel(&self, id: &str) -> Result<()> {
        Ok(dirs::write_private(&self.directory(id).join(CANCEL), &[]).map(drop)?)
    }

    /// Deletes a run that no controller is working on.
    pub fn remove(&self, id: &str) -> Result<()> {
        let directory = self.directory(id);
        let _lock = lock::run(&directory, id)?;
        Ok(fs_err::remove_dir_all(directory)?)
    }

    fn ids(&self) -> Result<Vec<RunId>> {
        names_in(&self.dirs.shelf(Shelf::Runs))
    }
}

fn read_summary(directory: &Path) -> Result<Summary> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let file = directory.join(SUMMARY);
    let bytes = fs_err::read(&file)?;
    match (serde_json::from_slice::<Summary>(&bytes), || serde_json::from_slice(&bytes)) {
        (Ok(summary), _) if summary.format <= FORMAT => Ok(summary),
        (_, version) if version().is_ok_and(|Version { format }| format > FORMAT) => {
            Err(Error::blocked(format!("{} was written by a newer Soluna. Update Soluna to open it.", file.display())))
        }
        _ => Err(Error::Io(std::io::Error::other(format!("{} is damaged", file.display())))),
    }
}

fn names_in(directory: &Path) -> Result<Vec<String>> {
    match fs_err::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries?.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect()),
    }
}
