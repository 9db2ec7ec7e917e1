//! Everything that can happen to a run. A run is the sum of its events, and they are its stored form.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::check::{Check, CheckResult};
use super::classify::Classification;
use super::digest::Digest;
use super::files::Change;
use super::path::RelPath;
use super::problem::Problems;
use super::review::Review;
use super::settings::{Lane, Settings};
use super::state::{Ending, Reply, State};
use super::task::{Packet, PacketId, Task};
use super::worker::{Activity, Job, Report, WorkerId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 1, across all of a run's files.
    pub seq: u64,
    pub at: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Always the first.
    Received(Box<Intake>),
    Moved(State),
    Classified(Classification),
    Surveyed(Box<Survey>),
    Routed {
        lane: Lane,
        reasons: Vec<String>,
    },
    /// No packets means one worker for the whole task.
    Planned(Vec<Packet>),
    PlanRejected(Problems),
    WorkerStarted {
        job: Job,
        briefing: Briefing,
    },
    WorkerActive {
        worker: WorkerId,
        activity: Activity,
    },
    WorkerEnded {
        worker: WorkerId,
        report: Report,
    },
    CheckStarted {
        check: Check,
        purpose: Purpose,
        fences: Vec<RelPath>,
    },
    CheckEnded {
        check: CheckId,
        result: CheckResult,
    },
    Observed {
        changes: Vec<Change>,
        tree: Digest,
        head: Option<String>,
    },
    Restored(BTreeSet<RelPath>),
    Inspected(Inspection),
    Reviewed {
        worker: WorkerId,
        review: Review,
    },
    /// The run will end this way once all that runs has stopped.
    Stopping(Ending),
    Ended(Ending),
    Resumed {
        reply: Option<Reply>,
        settings: Box<Settings>,
        /// Committed events were lost, so anything may have written to the tree.
        #[serde(default)]
        after_loss: bool,
    },
    Undone(BTreeSet<RelPath>),
}

pub type RunId = String;

/// A check's position in its run.
pub type CheckId = usize;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intake {
    pub id: RunId,
    pub workspace: PathBuf,
    pub task: Task,
    pub settings: Settings,
    /// The checks that the repository adds to every task.
    pub repository_checks: Vec<Check>,
    pub caller_model: Option<String>,
    /// How many of the task's `confirm` actions have their yes already.
    pub confirmed: usize,
}

/// What recon learns without a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub tree: Digest,
    pub head: Option<String>,
    pub files: usize,
    /// The commonest first.
    pub languages: Vec<String>,
    pub manifests: Vec<RelPath>,
    pub test_commands: Vec<Check>,
    /// The `.git` directories of the user's repositories inside the workspace.
    #[serde(default)]
    pub inner_repositories: Vec<RelPath>,
    pub codex_version: String,
    /// Whether Codex's catalog has each lane's model and effort. Only Pulsar asks.
    pub supported: BTreeMap<String, bool>,
}

/// What a worker was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    pub prompt: Digest,
    pub estimated_tokens: usize,
    pub files: BTreeMap<RelPath, Digest>,
    pub fences: Vec<RelPath>,
    /// The digest of a dispatch's token.
    pub token: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Baseline,
    Packet(PacketId),
    Final,
}

/// What the controller finds in the whole change, before its review.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspection {
    /// Tests and check configuration that lost lines or gained skips.
    pub weakened: Vec<RelPath>,
    /// Installed dependencies that differ from the start.
    pub dependencies: Vec<RelPath>,
    /// Changed requirements that what is installed does not meet.
    pub uninstalled: Vec<String>,
    /// Whether a worker could install them.
    pub network: bool,
}
