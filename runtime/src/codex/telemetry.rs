//! Reads the JSONL that `codex exec` prints, in bounded memory.

use std::path::PathBuf;

use serde::Deserialize;

use crate::domain::usage::Usage;
use crate::domain::worker::{Activity, Failure, FailureKind};

/// Only a command's output makes a longer line, and that is not needed.
const LONGEST_LINE: usize = 4 << 20;

pub struct Telemetry<F> {
    pub thread: Option<String>,
    pub usage: Option<Usage>,
    pub completed: bool,
    pub last_message: String,
    /// Why the turn failed. "Reconnecting" and other passing errors never land here.
    pub error: Option<String>,
    /// A reason to stop the worker and discard its answer.
    pub verdict: Option<Failure>,
    line: Vec<u8>,
    on_activity: F,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Line {
    #[serde(rename = "thread.started")]
    Thread { thread_id: String },
    #[serde(rename = "item.started")]
    Started { item: Item },
    #[serde(rename = "item.completed")]
    Completed { item: Item },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Option<Usage> },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Message },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    CommandExecution {
        command: String,
        #[serde(default)]
        aggregated_output: String,
    },
    FileChange {
        changes: Vec<FileChange>,
        status: String,
    },
    AgentMessage {
        text: String,
    },
    Error(Message),
}

#[derive(Deserialize)]
struct FileChange {
    path: PathBuf,
}

#[derive(Deserialize)]
struct Message {
    message: String,
}

impl<F: FnMut(Activity)> Telemetry<F> {
    pub fn new(on_activity: F) -> Self {
        Self {
            thread: None,
            usage: None,
            completed: false,
            last_message: String::new(),
            error: None,
            verdict: None,
            line: Vec::new(),
            on_activity,
        }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() < LONGEST_LINE {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                if let Ok(line) = serde_json::from_slice(&self.line) {
                    self.take(line);
                }
                self.line.clear();
            }
        }
    }

    fn take(&mut self, line: Line) {
        match line {
            Line::Thread { thread_id } => self.thread = Some(thread_id),
            Line::Started { item: Item::CommandExecution { command, .. } } => {
                (self.on_activity)(Activity::Command(without_shell(command)));
            }
            Line::Completed { item: Item::FileChange { changes, status } } if status == "completed" => {
                let paths = changes.iter().map(|change| change.path.to_string_lossy().into_owned());
                (self.on_activity)(Activity::Patch(paths.collect()));
            }
            Line::Completed { item: Item::Error(Message { message }) } if message.starts_with("model rerouted") => {
                self.verdict = Some(Failure::new(FailureKind::Rerouted, message));
            }
            Line::Completed { item: Item::CommandExecution { aggregated_output, .. } } => {
                if let Some(failure) = Failure::of_sandbox(&aggregated_output) {
                    self.verdict.get_or_insert(failure);
                }
            }
            Line::Completed { item: Item::AgentMessage { text } } => self.last_message = text,
            Line::TurnCompleted { usage } => {
                self.completed = true;
                // Codex fills in zeros when the provider reported nothing.
                self.usage = usage.filter(|usage| usage.total() > 0);
            }
            Line::TurnFailed { error } => self.error = Some(error.message),
            Line::Started { .. } | Line::Completed { .. } => {}
        }
    }
}

/// `bash -c 'make test'` as `make test`.
fn without_shell(command: String) -> String {
    match shell_words::split(&command).as_deref() {
        Ok([_, flag, script]) if flag == "-c" || flag == "-lc" => script.clone(),
        _ => command,
    }
}
