//! A scripted DeepSeek API, for the model that commands a real dsh.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use crate::http::{Response, Server};
use crate::model::{items, text_of};

/// Makes the queued tool calls one after another, and ends its turn when none is left.
pub struct DeepSeek {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    calls: VecDeque<(String, Value)>,
    requests: Vec<ChatRequest>,
}

#[derive(Clone, Debug)]
pub struct ChatRequest {
    pub received: Instant,
    pub body: Value,
}

impl DeepSeek {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |path, body| match path {
            "/chat/completions" => shared.lock().unwrap().respond(body),
            _ => Response::not_found(),
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Queues a tool call.
    pub fn call(&self, tool: &str, arguments: Value) -> &Self {
        self.state.lock().unwrap().calls.push_back((tool.to_owned(), arguments));
        self
    }

    /// Every request but those for a session's title.
    pub fn requests(&self) -> Vec<ChatRequest> {
        self.state.lock().unwrap().requests.clone()
    }

    /// What the model has read from each tool call of the latest session.
    pub fn results(&self) -> Vec<String> {
        self.requests().last().map(|last| last.said_by("tool")).unwrap_or_default()
    }
}

impl ChatRequest {
    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<String> {
        items(&self.body["tools"]).map(|tool| text_of(&tool["function"]["name"])).collect()
    }

    pub fn system_prompt(&self) -> String {
        self.said_by("system").concat()
    }

    fn said_by(&self, role: &str) -> Vec<String> {
        let messages = items(&self.body["messages"]).filter(|message| message["role"] == role);
        messages.map(|message| text_of(&message["content"])).collect()
    }
}

impl State {
    fn respond(&mut self, body: &[u8]) -> Response {
        let request = ChatRequest { received: Instant::now(), body: serde_json::from_slice(body).unwrap() };
        if request.tools().is_empty() {
            return stream(json!({"content": "A title"}), "stop");
        }
        self.requests.push(request);
        let Some((name, arguments)) = self.calls.pop_front() else {
            return stream(json!({"content": "Finished."}), "stop");
        };
        let call = json!({
            "index": 0,
            "id": format!("call_{}", self.requests.len()),
            "type": "function",
            "function": {"name": name, "arguments": arguments.to_string()},
        });
        stream(json!({"tool_calls": [call]}), "tool_calls")
    }
}

fn stream(delta: Value, finish_reason: &str) -> Response {
    let chunk = json!({
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    });
    Response::new(200, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
