//! A session in dsh's `web` profile, driven as its page would drive it.
//!
//! Unlike the headless profile, it has plan mode and outlives an interrupted turn.

use serde_json::{Value, json};

use crate::http;
use crate::lab::Lab;
use crate::process::{Launch, Running, wait_until};

/// Dropping it kills dsh.
pub struct WebSession {
    pub dsh: Running,
    port: u16,
    id: Value,
}

impl WebSession {
    /// Starts dsh in the lab's home, and a session in its project.
    pub fn start(lab: &Lab) -> Self {
        let mut command = lab.dsh(&["web", "--no-open", "--host", "127.0.0.1", "--port", "0"]);
        let mut dsh = command.current_dir(&lab.home.root).start();
        wait_until("dsh prints its address", || {
            assert!(!dsh.has_ended(), "dsh ended: {}", dsh.stderr());
            dsh.stdout().contains('\n')
        });
        let port = dsh.stdout().trim().rsplit(':').next().unwrap().parse().unwrap();
        let mut session = Self { dsh, port, id: Value::Null };
        let created = session.request("session.create", json!({"cwd": lab.project.root, "agentPreset": "standard"}));
        session.id = created["sessionId"].clone();
        session
    }

    /// Types a slash command, such as `/plan`.
    pub fn command(&self, line: &str) {
        self.request("commands/execute", json!({"args": {"agentId": self.id, "line": line, "images": []}}));
    }

    /// Starts a turn, which makes the calls queued on the lab's `deepseek`.
    pub fn prompt(&self) {
        let content = json!([{"type": "text", "text": "Go on."}]);
        self.request("session.prompt", json!({"sessionId": self.id, "mode": "queue", "content": content}));
    }

    /// Presses the stop button.
    pub fn cancel(&self) {
        self.request("session.cancel", json!({"sessionId": self.id}));
    }

    fn request(&self, method: &str, payload: Value) -> Value {
        let message = json!({"type": "client-request", "rpcId": method, "method": method, "payload": payload});
        let mut reply = http::post(self.port, &format!("/api/{method}"), &message);
        assert_eq!(reply["result"]["ok"], true, "{method}: {reply}");
        reply["result"]["value"].take()
    }
}
