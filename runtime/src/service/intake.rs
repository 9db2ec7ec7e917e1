//! Turns a request into a task that is fit to run, or names everything that is wrong with it.

use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Service;
use crate::domain::check::Check;
use crate::domain::glob::Glob;
use crate::domain::path::RelPath;
use crate::domain::problem::Problems;
use crate::domain::schema;
use crate::domain::settings::{Overrides, Settings};
use crate::domain::task::{LARGEST_TASK, Task};
use crate::error::{Error, Result};
use crate::policy::{self, Policy};
use crate::text;
use crate::workspace::context;

/// A task as it arrived, with the choices around it.
#[derive(Clone, Default)]
pub struct Request {
    pub task: Value,
    pub workspace: Option<PathBuf>,
    pub answer: Option<String>,
    pub overrides: Overrides,
    /// What the front has found wrong already.
    pub problems: Problems,
}

pub(super) struct Accepted {
    pub task: Task,
    pub workspace: PathBuf,
    pub policy: Policy,
    pub settings: Settings,
    pub repository: RepositoryFile,
}

/// A repository's `.soluna.toml`. It has no field that could widen a permission.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RepositoryFile {
    pub checks: Vec<Check>,
    pub protect: Vec<Glob>,
    pub volatile: Vec<Glob>,
}

const REPOSITORY_FILE: &str = ".soluna.toml";

impl RepositoryFile {
    pub fn read(workspace: &Path) -> Result<Self> {
        let path = workspace.join(REPOSITORY_FILE);
        Ok(schema::parse(policy::read_toml(&path)?, "file").map_err(|problems| policy::in_file(&path, problems))?)
    }

    fn problems(&self, programs: &[String]) -> Problems {
        let mut problems = Problems::default();
        Check::add_problems(&self.checks, "checks", programs, &mut problems);
        problems.each("protect", &self.protect, Glob::problem);
        problems.each("volatile", &self.volatile, |glob| {
            glob.problem().or(glob.is_everything().then(|| "covers everything".into()))
        });
        policy::in_file(Path::new(REPOSITORY_FILE), problems)
    }
}

/// Reads a task file, in JSON or YAML. `name` is for messages.
pub fn read_task(source: impl Read, name: &str) -> Result<Value> {
    let invalid = |message: String| Error::invalid(name, message);
    let mut bytes = Vec::new();
    // UTF-16 takes twice the room.
    source
        .take(2 * LARGEST_TASK as u64 + 3)
        .read_to_end(&mut bytes)
        .map_err(|error| invalid(format!("cannot be read: {error}")))?;
    let text = text::decode(&bytes);
    if text.as_ref().map_or(bytes.len(), |text| text.len()) > LARGEST_TASK {
        return Err(invalid(TOO_LARGE.into()));
    }
    let text = text.ok_or_else(|| invalid(text::NOT_TEXT.into()))?;
    if text.trim().is_empty() {
        Err(invalid("is empty; a task needs `goal` and `acceptance_criteria`".into()))
    } else if text.trim_start().starts_with(['{', '[']) {
        schema::from_json(&text).map_err(|error| invalid(format!("is not valid JSON: {error}")))
    } else {
        let yaml: serde_yaml::Value =
            serde_yaml::from_str(&text).map_err(|error| invalid(format!("is not valid YAML: {error}")))?;
        serde_json::to_value(yaml).map_err(|error| invalid(format!("has a key that is not text: {error}")))
    }
}

const TOO_LARGE: &str = "is over the limit of 1 MiB; name files in `files` rather than quoting them";

impl Service {
    pub(super) fn accept(&self, request: Request) -> Result<Accepted> {
        if request.task.to_string().len() > LARGEST_TASK {
            return Err(Error::invalid("task", TOO_LARGE));
        }
        let (mut task, mut problems) = schema::salvage::<Task>(request.task, "task")?;
        problems.0.extend(request.problems.0);
        let policy = gather(self.policy(), &mut problems)?.unwrap_or_default();
        let workspace = gather(self.workspace(request.workspace.as_deref()), &mut problems)?;
        let mut repository = RepositoryFile::default();
        if let Some(workspace) = &workspace {
            mark_directories(&mut task, workspace);
            repository = gather(RepositoryFile::read(workspace), &mut problems)?.unwrap_or_default();
        }
        problems.merge(task.problems(&policy.checks.allow));
        problems.0.extend(repository.problems(&policy.checks.allow).0);
        if let Some(workspace) = &workspace {
            problems.merge(context::problems(workspace, &task, &policy.context));
        }
        let limit = policy.limits.max_cycles;
        if self.caller.is_model && request.overrides.max_cycles.is_some_and(|cycles| cycles > limit) {
            problems.add("max_cycles", format!("is above the {limit} that the user's policy allows"));
        }
        let workspace = problems.or(workspace.unwrap_or_default())?;
        let settings = policy.settings(request.overrides);
        Ok(Accepted { task, workspace, policy, settings, repository })
    }
}

/// Moves the problems of an invalid `result` into `problems`, so that the search for more can go on.
fn gather<T>(result: Result<T>, problems: &mut Problems) -> Result<Option<T>> {
    match result {
        Err(Error::Invalid(found)) => {
            problems.0.extend(found.0);
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// A name such as `socket.io` reads as a file, unless the workspace has a directory there.
fn mark_directories(task: &mut Task, workspace: &Path) {
    let of_packets = task.packets.iter_mut().flat_map(|packet| &mut packet.owns);
    for glob in task.owns.iter_mut().flatten().chain(&mut task.protect).chain(of_packets) {
        if glob.is_file() && RelPath::parse(glob.as_str()).is_ok_and(|path| path.under(workspace).is_dir()) {
            *glob = Glob::new(format!("{glob}/"));
        }
    }
}
