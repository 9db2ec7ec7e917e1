//! What Soluna may cost in tokens and bytes, and how that is counted, for tests and benchmark alike.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::model::Role::{Executor, Reviewer};
use crate::model::steps::{done, review, shell};
use crate::model::{Request, items};

/// Tokens of the tool definitions and the server's instructions.
pub const TOOLS: usize = 1200;
/// Tokens of a PASS with five criteria.
pub const RESULT: usize = 300;
/// Tokens of `SKILL.md`.
pub const SKILL: usize = 800;
/// Bytes of a worker's first request, for a small task.
pub const FIRST_REQUEST: usize = 40_000;

/// The o200k tokens of `text`.
pub fn tokens(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
}

/// Soluna's instructions and tool definitions, as Codex sent them to the model.
pub fn definitions(request: &Request) -> &Value {
    let mut tools = items(&request.body["input"]).flat_map(|item| items(&item["tools"]));
    tools.find(|tool| tool["name"] == "mcp__soluna").expect("Soluna's tools are on offer")
}

/// Stages a task that passes with five criteria, eight changed files and a wordy reviewer, and returns it.
pub fn stage_five_criteria(lab: &Lab) -> Value {
    let mut sample: Value = serde_json::from_str(include_str!("../sample/five-criteria.json")).unwrap();
    let files: Vec<_> = items(&sample["files"]).map(|file| file.as_str().unwrap()).collect();
    for file in &files {
        lab.project.write(file, "before\n");
    }
    lab.project.script("check.sh", &format!("grep -q after {}", files[0])).commit();
    let edit = shell(&format!("echo after | tee -a {}", files.join(" ")));
    lab.model.on(Executor, [edit, done(&files)]);

    let (evidence, findings) = (sample["evidence"].take(), sample["findings"].take());
    let wordy = review(move |review| {
        for (number, evidence) in (1..).zip(items(&evidence)) {
            review["criteria"][format!("c{number}")] = json!({"status": "PASS", "evidence": evidence});
        }
        review["findings"] = findings.clone();
    });
    lab.model.on(Reviewer, [wordy]);
    sample["task"].take()
}
