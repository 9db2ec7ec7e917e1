//! One job, set up alike for either contender: in each of some parts of a repository, turn 41 into 42.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;

use soluna_tests::mcp::McpClient;
use soluna_tests::prelude::*;

use crate::system::timed;

pub const PEER: &str = "sol-luna-orchestrator";
const CONFIG: &str = ".codex/config.toml";

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Peer,
    Soluna,
}

/// In the order of the table's columns.
pub const BOTH: [Contender; 2] = [Contender::Peer, Contender::Soluna];

/// The peer's command.
pub fn peer() -> PathBuf {
    hosts::locked("peer").join("node_modules/.bin").join(PEER)
}

/// Both figures at once, for a measure that only waits.
pub fn side_by_side(measure: impl Fn(Contender) -> f64 + Sync) -> [f64; 2] {
    let measure = &measure;
    thread::scope(|scope| BOTH.map(|who| scope.spawn(move || measure(who))).map(|thread| thread.join().unwrap()))
}

/// The file that a part's worker must change.
pub fn file(part: usize) -> String {
    format!("parts/p{part}/answer.txt")
}

pub fn fix(part: usize) -> Step {
    write(&file(part), "42")
}

impl Contender {
    /// A lab that has what both need, with nothing installed.
    pub fn lab() -> Lab {
        let lab = Lab::named("compare");
        lab.add_program("node", &hosts::node());
        lab
    }

    /// The installation that its README prescribes.
    pub fn install(self, lab: &Lab) -> Command {
        match self {
            Self::Peer => lab.command(peer(), &["init"]),
            Self::Soluna => lab.installer(&["install", "--yes"]),
        }
    }
}

pub struct Stage {
    pub lab: Lab,
    pub who: Contender,
    /// The arguments of the tool that does the job.
    pub task: Value,
    parts: usize,
}

impl Stage {
    /// The job with workers that answer at once, and `who` installed.
    pub fn new(who: Contender, parts: usize) -> Self {
        let lab = Contender::lab();
        who.install(&lab).outcome().expect(0);
        if who == Contender::Peer {
            // Or else, on a busy machine, Codex begins its turn before the peer's server is up.
            let table = format!("[mcp_servers.{PEER}]\n");
            lab.home.write(CONFIG, lab.home.read(CONFIG).replace(&table, &format!("{table}required = true\n")));
        }
        for part in 0..parts {
            lab.project.write(file(part), "41\n");
        }
        lab.project.write("check.mjs", include_str!("check.mjs")).commit();
        let task = match who {
            Contender::Peer => peer_task(parts),
            Contender::Soluna => soluna_task(parts),
        };
        let stage = Self { lab, who, task, parts };
        stage.script(|part| vec![fix(part)]);
        stage
    }

    /// Has each part's worker take these steps, and then report success.
    pub fn script(&self, steps: impl Fn(usize) -> Vec<Step>) {
        self.lab.model.reset().on(Reviewer, [review_pass()]);
        for part in 0..self.parts {
            let (role, packet, last) = match self.who {
                // The rig takes a prompt without a role for a commander's, and the label tells them apart.
                Contender::Peer => (Commander, id(part), peer_answer(part)),
                Contender::Soluna if self.parts == 1 => (Executor, "task".into(), done(&[&file(part)])),
                Contender::Soluna => (Executor, id(part), done(&[&file(part)])),
            };
            self.lab.model.on_packet(role, &packet, steps(part).into_iter().chain([last]));
        }
    }

    pub fn tool(&self) -> &'static str {
        match self.who {
            Contender::Peer if self.parts == 1 => "delegate_task",
            Contender::Peer => "delegate_tasks",
            Contender::Soluna => "run",
        }
    }

    /// The command with which Codex would start the MCP server.
    pub fn server_command(&self) -> Command {
        if self.who == Contender::Soluna {
            return self.lab.soluna(&["mcp"]);
        }
        let config: Value = toml_edit::de::from_str(&self.lab.home.read(CONFIG)).unwrap();
        let server = &config["mcp_servers"][PEER];
        let mut command = self.lab.command(server["command"].as_str().unwrap(), &[server["args"][0].as_str().unwrap()]);
        command.envs(server["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        command.stderr(Stdio::null());
        command
    }

    pub fn serve(&self) -> McpClient {
        McpClient::start(&mut self.server_command(), Sandbox::WorkspaceWrite)
    }

    /// Does the job over MCP, and returns the seconds that the call took.
    pub fn call(&self, server: &mut McpClient) -> f64 {
        let (seconds, result) = timed(|| {
            let call = server.begin(self.tool(), self.task.clone());
            server.finish(call)
        });
        self.verify(&result);
        seconds
    }

    /// A server that has done the job once, so that Codex's home and every cache exist.
    pub fn warm_server(&self) -> McpClient {
        let mut server = self.serve();
        self.call(&mut server);
        server
    }

    /// Asserts that the job was reported as passed and really done, and sets it up again.
    #[track_caller]
    pub fn verify(&self, result: &str) {
        let passed = match self.who {
            Contender::Peer => result.contains("VERIFIED_COMPLETE"),
            Contender::Soluna => serde_json::from_str::<Value>(result).is_ok_and(|result| result["status"] == "PASS"),
        };
        assert!(passed, "the run did not pass: {result}");
        for part in 0..self.parts {
            assert!(self.lab.project.read(file(part)).starts_with("42"), "part {part} is not done: {result}");
        }
        self.lab.project.git(&["checkout", "--", "parts"]);
    }
}

/// A part's name as a packet.
pub fn id(part: usize) -> String {
    format!("p{part}")
}

fn objective(part: usize) -> String {
    format!("Correct the answer in {}.", file(part))
}

fn criterion(part: usize) -> String {
    format!("{} begins with 42", file(part))
}

fn check(part: usize) -> [String; 3] {
    ["node".into(), "check.mjs".into(), file(part)]
}

fn soluna_task(parts: usize) -> Value {
    let work = |part, mut fields: Value| {
        fields["acceptance_criteria"] = json!([criterion(part)]);
        fields["owns"] = json!([file(part)]);
        fields["checks"] = json!([{"argv": check(part)}]);
        fields
    };
    if parts == 1 {
        return work(0, json!({"goal": objective(0)}));
    }
    let packets =
        Value::from_iter((0..parts).map(|part| work(part, json!({"id": id(part), "objective": objective(part)}))));
    json!({"goal": "Correct every answer.", "acceptance_criteria": ["Each begins with 42"], "packets": packets})
}

fn peer_task(parts: usize) -> Value {
    let work = |part| {
        json!({
            "objective": format!("{}\nPACKET: {}", objective(part), id(part)),
            "effortReason": "A small change.",
            "acceptanceCriteria": [criterion(part)],
            "allowedFiles": [file(part)],
            "verificationCommands": [check(part).join(" ")],
        })
    };
    if parts == 1 { work(0) } else { json!({"mode": "parallel", "tasks": Value::from_iter((0..parts).map(work))}) }
}

fn peer_answer(part: usize) -> Step {
    answer(json!({
        "status": "PASS",
        "failureCauses": [],
        "summary": "Made the change.",
        "filesChanged": [{"path": file(part), "change": "modified", "why": "The answer was wrong."}],
        "verification": [{"command": check(part).join(" "), "exitCode": 0, "passed": true, "evidence": "It passed."}],
        "notes": "",
        "followUps": [],
    }))
}
