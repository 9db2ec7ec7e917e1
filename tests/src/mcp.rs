//! An MCP client that speaks as Codex does, for tests that need no commander.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};
use url::Url;

use crate::lab::Sandbox;
use crate::process::PATIENCE;

/// Dropping it kills the server.
pub struct McpClient {
    pub server: Child,
    /// The server's answer to `initialize`.
    pub greeting: Value,
    /// The `_meta` of every call, which tells the server about its caller.
    pub meta: Value,
    lines: Receiver<String>,
    replies: HashMap<u64, Value>,
    last_id: u64,
}

impl McpClient {
    /// Starts a server for a session in the command's working directory, and shakes hands.
    pub fn start(command: &mut Command, sandbox: Sandbox) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut client = Self {
            server,
            greeting: Value::Null,
            meta: caller_meta(command.get_current_dir().unwrap(), sandbox),
            lines,
            replies: HashMap::new(),
            last_id: 0,
        };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "soluna-tests", "version": "0"},
        });
        client.greeting = client.request("initialize", hello)["result"].take();
        client.notify("notifications/initialized", json!({}));
        client
    }

    /// The tool definitions.
    pub fn tools(&mut self) -> Vec<Value> {
        let mut reply = self.request("tools/list", json!({}));
        serde_json::from_value(reply["result"]["tools"].take()).unwrap()
    }

    /// Calls a tool and returns the JSON that the model would read.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        let text = self.finish(id);
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("{tool} gave no JSON: {text}"))
    }

    /// Starts a call and returns its id.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments, "_meta": self.meta}))
    }

    /// Waits for a call and returns the text that the model would read.
    #[track_caller]
    pub fn finish(&mut self, id: u64) -> String {
        let reply = self.reply_to(id);
        let text = reply["result"]["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("the call gave no text: {reply}")).to_owned()
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// Closes the server's input, which is all it sees when its host is killed.
    pub fn hang_up(&mut self) {
        self.server.stdin = None;
    }

    /// Sends any request and returns the whole reply.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.reply_to(id)
    }

    fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    fn send(&mut self, message: Value) {
        let stdin = self.server.stdin.as_mut().unwrap();
        stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    fn reply_to(&mut self, id: u64) -> Value {
        loop {
            if let Some(reply) = self.replies.remove(&id) {
                return reply;
            }
            let line = self.lines.recv_timeout(PATIENCE).expect("the server replies");
            let message: Value =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("stdout must carry only the protocol: {line}"));
            if let Some(id) = message["id"].as_u64() {
                self.replies.insert(id, message);
            }
        }
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn caller_meta(cwd: &Path, sandbox: Sandbox) -> Value {
    let read_all = json!({"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"});
    let write_cwd = json!({"path": {"type": "path", "path": cwd}, "access": "write"});
    let managed = |entries: &[Value]| {
        let file_system = json!({"type": "restricted", "entries": entries});
        json!({"type": "managed", "network": "restricted", "file_system": file_system})
    };
    let profile = match sandbox {
        Sandbox::ReadOnly => managed(&[read_all]),
        Sandbox::WorkspaceWrite => managed(&[read_all, write_cwd]),
        Sandbox::FullAccess => json!({"type": "disabled"}),
    };
    let cwd = Url::from_file_path(cwd).unwrap();
    let state = json!({"sandboxCwd": cwd.as_str(), "permissionProfile": profile});
    json!({
        "x-codex-turn-metadata": {"model": "gpt-6-sol", "sandbox_mode": sandbox.name()},
        "codex/sandbox-state": state,
        "codex/sandbox-state-meta": state,
    })
}
