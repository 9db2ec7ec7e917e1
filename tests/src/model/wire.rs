//! Replies as the Responses API sends them.

use serde_json::{Value, json};

use crate::http::Response;

#[derive(Clone)]
pub(super) enum Reply {
    /// A completed response with one output item.
    Item(Value),
    /// A stream that ends in `response.failed` with this error.
    Failed(Value),
    /// A stream that stops before it completes.
    Dropped,
    /// An HTTP status with this error, and no stream.
    Refused(u16, Value),
}

impl Reply {
    pub fn message(text: &str) -> Self {
        let content = json!([{"type": "output_text", "text": text}]);
        Self::Item(json!({"type": "message", "role": "assistant", "content": content}))
    }

    pub fn script(source: &str) -> Self {
        Self::Item(json!({"type": "custom_tool_call", "name": "exec", "input": source}))
    }

    /// A call of `name` or `namespace.name`.
    pub fn call(tool: &str, arguments: &Value) -> Self {
        let arguments = arguments.to_string();
        let mut item = json!({"type": "function_call", "name": tool, "arguments": arguments});
        if let Some((namespace, name)) = tool.split_once('.') {
            item["namespace"] = namespace.into();
            item["name"] = name.into();
        }
        Self::Item(item)
    }

    pub fn bad_request(message: &str) -> Self {
        Self::Refused(400, json!({"type": "invalid_request_error", "message": message}))
    }

    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::Item(_))
    }
}

/// The call with which a model must resume a cell or a command that yielded before it finished.
pub(super) fn poll(tool_output: &str) -> Option<Reply> {
    if let Some(rest) = tool_output.strip_prefix("Script running with cell ID ") {
        let cell = rest.split_whitespace().next()?;
        return Some(Reply::call("wait", &json!({"cell_id": cell})));
    }
    let (_, result) = tool_output.split_once("Output:")?;
    let result: Value = serde_json::from_str(result).ok()?;
    let session = result["session_id"].as_u64()?;
    let arguments = json!({"session_id": session, "chars": ""});
    Some(Reply::script(&format!("text(await tools.write_stdin({arguments}))")))
}

/// All of a response but its content.
pub(super) struct Envelope {
    number: usize,
    pub headers: Vec<(String, String)>,
    pub usage: Value,
}

impl Envelope {
    pub fn new(number: usize) -> Self {
        Self { number, headers: Vec::new(), usage: usage(1000, 400, 50) }
    }

    pub fn seal(self, reply: Reply) -> Response {
        let id = format!("resp_{}", self.number);
        let created = json!({"type": "response.created", "response": {"id": id}});
        let mut response = match reply {
            Reply::Item(mut item) => {
                if item["type"] != "message" {
                    item["call_id"] = format!("call_{}", self.number).into();
                }
                stream(&[
                    created,
                    json!({"type": "response.output_item.done", "item": item}),
                    json!({"type": "response.completed", "response": {"id": id, "usage": self.usage}}),
                ])
            }
            Reply::Failed(error) => {
                stream(&[created, json!({"type": "response.failed", "response": {"id": id, "error": error}})])
            }
            Reply::Dropped => stream(&[created]),
            Reply::Refused(status, error) => {
                Response::new(status, "application/json", json!({"error": error}).to_string())
            }
        };
        response.headers.extend(self.headers);
        response
    }
}

pub(super) fn usage(input: u64, cached: u64, output: u64) -> Value {
    json!({
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input + output,
    })
}

fn stream(events: &[Value]) -> Response {
    let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    Response::new(200, "text/event-stream", events.iter().map(frame).collect::<String>())
}
