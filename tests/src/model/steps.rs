//! The vocabulary of scripts.
//!
//! Most steps answer one request. Those that wait, run a closure or set a header or usage answer
//! none: they apply to the request that the next step answers.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::request::{Request, items};
use super::wire::{self, Reply};

#[derive(Clone)]
pub struct Step(pub(super) Action);

type Expand = dyn Fn(&Request) -> Vec<Step> + Send + Sync;

#[derive(Clone)]
pub(super) enum Action {
    Reply(Reply),
    Header(String, String),
    Usage(Value),
    Expand(Arc<Expand>),
}

fn reply(reply: Reply) -> Step {
    Step(Action::Reply(reply))
}

// Tool calls

/// Runs a shell command in the worker's sandbox.
pub fn shell(command: &str) -> Step {
    javascript(&format!("text(await tools.exec_command({}))", json!({"cmd": command})))
}

/// Creates or replaces a file with Codex's patch tool, which ends every line with a newline.
pub fn write(path: &str, text: &str) -> Step {
    let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
    patch(&format!("*** Add File: {path}\n{lines}"))
}

/// Deletes a file with Codex's patch tool.
pub fn delete(path: &str) -> Step {
    patch(&format!("*** Delete File: {path}\n"))
}

/// Applies hunks in Codex's patch format.
pub fn patch(hunks: &str) -> Step {
    let patch = json!(format!("*** Begin Patch\n{hunks}*** End Patch"));
    javascript(&format!("text(await tools.apply_patch({patch}))"))
}

/// Runs a cell of Codex's code mode.
pub fn javascript(source: &str) -> Step {
    reply(Reply::script(source))
}

/// Calls a tool directly, by the name that [`Request::tools`] gives it, such as `mcp__soluna.run`.
pub fn call(tool: &str, arguments: Value) -> Step {
    reply(Reply::call(tool, &arguments))
}

// Final answers

pub fn say(text: &str) -> Step {
    reply(Reply::message(text))
}

pub fn answer(value: Value) -> Step {
    say(&value.to_string())
}

/// A writer that has finished and admits to these files.
pub fn done(changed_files: &[&str]) -> Step {
    answer(json!({"outcome": "DONE", "summary": "Made the change.", "changed_files": changed_files}))
}

/// A writer that gives up.
pub fn blocked(reason: &str) -> Step {
    answer(json!({"outcome": "BLOCKED", "summary": reason, "changed_files": []}))
}

/// A review that passes every criterion it is asked about.
pub fn review_pass() -> Step {
    review(|_| {})
}

/// A review that fails the first criterion, with `issue` as a high finding and as the correction.
pub fn review_fail(issue: &str) -> Step {
    let issue = issue.to_owned();
    review(move |review| {
        review["criteria"]["c1"] = json!({"status": "FAIL", "evidence": issue});
        review["findings"] = json!([{"severity": "high", "location": "the change", "issue": issue}]);
        review["required_correction"] = json!(issue);
        let in_pulsar = review["verdict"] == "ship";
        review["verdict"] = json!(if in_pulsar { "fix-first" } else { "FAIL" });
    })
}

/// A passing review, after `edit` has had its way with it.
pub fn review(edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Step {
    react(move |request| {
        // A sub-agent has no output schema, so its prompt states one.
        let in_prompt = || serde_json::from_str(request.prompt.split_once("ANSWER SCHEMA\n")?.1.lines().next()?).ok();
        let schema = request.schema().cloned().or_else(in_prompt);
        let mut review = passing_review(&schema.expect("a reviewer is given a schema"));
        edit(&mut review);
        [answer(review)]
    })
}

/// The answer that passes every slot of a reviewer's `schema`.
pub fn passing_review(schema: &Value) -> Value {
    let property = |name: &str| {
        let property = &schema["properties"][name];
        let target = property["$ref"].as_str().and_then(|to| schema.pointer(&to[1..]));
        target.unwrap_or(property)
    };
    let pass = json!({"status": "PASS", "evidence": "Read the change and the output of the checks."});
    let criteria: Map<String, Value> = items(&property("criteria")["required"])
        .map(|slot| (slot.as_str().unwrap().to_owned(), pass.clone()))
        .collect();
    let in_pulsar = items(&property("verdict")["enum"]).any(|verdict| verdict == "ship");
    json!({
        "criteria": criteria,
        "findings": [],
        "required_correction": "",
        "verdict": if in_pulsar { "ship" } else { "PASS" },
    })
}

// Faults. As a script's last step, a fault also answers each of Codex's retries.

/// An HTTP error whose body is `{"error": error}`.
pub fn http_error(status: u16, error: Value) -> Step {
    reply(Reply::Refused(status, error))
}

/// A stream that begins well and then reports an error.
pub fn stream_failure(code: &str, message: &str) -> Step {
    reply(Reply::Failed(json!({"code": code, "message": message})))
}

/// A stream that is cut before it completes.
pub fn dropped_stream() -> Step {
    reply(Reply::Dropped)
}

// Steps that answer nothing

pub fn header(name: &str, value: &str) -> Step {
    Step(Action::Header(name.to_owned(), value.to_owned()))
}

/// Has the service say that another model answered.
pub fn reroute(model: &str) -> Step {
    header("openai-model", model)
}

/// The tokens of the next reply, in place of 1000, 400 and 50. `input` includes `cached`.
pub fn usage(input: u64, cached: u64, output: u64) -> Step {
    Step(Action::Usage(wire::usage(input, cached, output)))
}

/// Thinks for a while. To wait for the test instead, see [`Gate`](super::Gate).
pub fn hold(duration: Duration) -> Step {
    meanwhile(move || thread::sleep(duration))
}

/// Runs `action` outside any sandbox while the worker waits for its reply.
pub fn meanwhile(action: impl Fn() + Send + Sync + 'static) -> Step {
    react(move |_| {
        action();
        []
    })
}

/// Decides the next steps on seeing the request, and so the result of the last tool call.
pub fn react<Steps: IntoIterator<Item = Step>>(decide: impl Fn(&Request) -> Steps + Send + Sync + 'static) -> Step {
    let expand = move |request: &Request| decide(request).into_iter().collect();
    Step(Action::Expand(Arc::new(expand)))
}
