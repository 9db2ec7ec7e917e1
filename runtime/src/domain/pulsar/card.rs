//! The frozen work card, and the key that it gives a run.

use std::path::Path;

use serde::Serialize;
use unicode_normalization::UnicodeNormalization;

use crate::domain::digest::Digest;
use crate::domain::task::Task;

/// The canonical text of a task's card.
pub struct Card(pub String);

#[derive(Serialize)]
struct Fields {
    schema_version: u32,
    outcome: String,
    done_when: Vec<String>,
    boundaries: Vec<String>,
    checks: Vec<String>,
}

impl Card {
    pub fn of(task: &Task) -> Self {
        let canonical = |text: &String| text.replace("\r\n", "\n").replace('\r', "\n").nfc().collect();
        let fields = Fields {
            schema_version: 1,
            outcome: canonical(&task.goal),
            done_when: task.acceptance_criteria.iter().map(canonical).collect(),
            boundaries: task.constraints.iter().map(canonical).collect(),
            checks: task.stated_checks().iter().map(|check| canonical(&check.to_string())).collect(),
        };
        Self(format!("{}\n", serde_json::json!(fields)))
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }

    /// The name of the private directory of this card's run in `workspace`, which must be canonical.
    pub fn key(&self, workspace: &Path) -> String {
        format!("{}-{}", Digest::of(workspace.as_os_str().as_encoded_bytes()).prefix(), self.digest().prefix())
    }
}
