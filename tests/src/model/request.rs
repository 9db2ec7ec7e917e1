//! One request to the scripted model, read for what tests assert on.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

/// Who is asking: the `ROLE:` line of the prompt, or the commander if there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    Commander,
    Executor,
    Fixer,
    Reviewer,
    Planner,
    Probe,
}

#[derive(Clone)]
pub struct Request {
    /// Its place among all requests, from 0.
    pub number: usize,
    pub opens_conversation: bool,
    pub thread: String,
    pub role: Role,
    /// The `PACKET:` line of the prompt.
    pub packet: Option<String>,
    pub model: String,
    pub effort: String,
    /// The last message from the user, or from a sub-agent's parent.
    pub prompt: String,
    /// The size of the body as sent.
    pub bytes: usize,
    pub received: Instant,
    pub body: Arc<Value>,
    tool_output: String,
}

impl Request {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        let received = Instant::now();
        let body: Value = serde_json::from_slice(bytes).expect("Codex sends JSON");
        let text = |pointer| body.pointer(pointer).map(text_of).unwrap_or_default();
        let latest = |wanted: fn(&Value) -> bool, field| {
            let item = items(&body["input"]).rfind(|item| wanted(item));
            item.map(|item| text_of(&item[field])).unwrap_or_default()
        };
        let prompt = latest(is_prompt, "content");
        Self {
            number: 0,
            opens_conversation: false,
            thread: text("/client_metadata/thread_id"),
            role: match labelled(&prompt, "ROLE:") {
                Some("executor") => Role::Executor,
                Some("fixer") => Role::Fixer,
                Some("reviewer") => Role::Reviewer,
                Some("planner") => Role::Planner,
                Some("probe") => Role::Probe,
                _ => Role::Commander,
            },
            packet: labelled(&prompt, "PACKET:").map(str::to_owned),
            model: text("/model"),
            effort: text("/reasoning/effort"),
            prompt,
            bytes: bytes.len(),
            received,
            tool_output: latest(is_tool_output, "output"),
            body: Arc::new(body),
        }
    }

    /// The output schema that the service is asked to enforce.
    pub fn schema(&self) -> Option<&Value> {
        self.body.pointer("/text/format/schema")
    }

    /// The tools that the model may call directly, as `namespace.name`.
    ///
    /// Codex also runs a call that it never offered, so only this shows what a real model could do.
    pub fn tools(&self) -> Vec<String> {
        let in_input = items(&self.body["input"]).flat_map(|item| items(&item["tools"]));
        let mut names = Vec::new();
        for tool in items(&self.body["tools"]).chain(in_input) {
            let name = text_of(&tool["name"]);
            if tool["type"] == "namespace" {
                let members = items(&tool["tools"]).map(|member| text_of(&member["name"]));
                names.extend(members.map(|member| format!("{name}.{member}")));
            } else {
                names.push(name);
            }
        }
        names
    }

    /// The text of the latest tool result in the conversation, or nothing.
    pub fn tool_output(&self) -> &str {
        &self.tool_output
    }

    /// The JSON in the latest tool result. For a shell step it has `exit_code` and `output`.
    #[track_caller]
    pub fn tool_json(&self) -> Value {
        let output = self.tool_output();
        let json = output.split_once("Output:").map_or(output, |(_, json)| json);
        serde_json::from_str(json).unwrap_or_else(|_| panic!("the tool gave no JSON: {output}"))
    }

    /// The latest message from the sub-agent with this name, such as `/root/fixer`.
    pub fn message_from(&self, agent: &str) -> Option<String> {
        let message = items(&self.body["input"]).rfind(|item| item["author"] == agent)?;
        Some(text_of(&message["content"]).split_once("Payload:\n")?.1.to_owned())
    }

    /// Whether `text` is anywhere in what the model was sent.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("role", &self.role)
            .field("packet", &self.packet)
            .field("model", &self.model)
            .field("effort", &self.effort)
            .field("tool_output", &self.tool_output)
            .finish_non_exhaustive()
    }
}

fn is_prompt(item: &Value) -> bool {
    item["role"] == "user" || (item["type"] == "agent_message" && item["author"] == "/root")
}

fn is_tool_output(item: &Value) -> bool {
    item["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output"))
}

fn labelled<'a>(prompt: &'a str, label: &str) -> Option<&'a str> {
    prompt.lines().find_map(|line| line.strip_prefix(label)).map(str::trim)
}

/// The elements of an array, and none of anything else.
pub(crate) fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The text of a string, or of a list of content parts.
pub(crate) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        // A sub-agent's task travels as `encrypted_content`, which is whatever the model wrote.
        parts => items(parts).filter_map(|part| part["text"].as_str().or(part["encrypted_content"].as_str())).collect(),
    }
}
