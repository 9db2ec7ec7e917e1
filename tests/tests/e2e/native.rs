//! The cooperative backend, driven by a real Codex commander through its own sub-agents.

use soluna_tests::prelude::*;
use soluna_tests::{binaries, sample};

/// Does with the latest result what the skill's reference tells a commander to do.
fn follow_dispatch() -> Step {
    react(|request| {
        let result = request.tool_json();
        if result["status"] != "DISPATCH" {
            return vec![say("Finished.")];
        }
        let dispatch = &result["dispatch"];
        let (role, prompt) = (dispatch["role"].as_str().unwrap(), dispatch["prompt"].as_str().unwrap());
        let spawn = json!({
            "agent_type": format!("soluna_{role}"),
            "task_name": format!("{role}_{}", request.number),
            "fork_turns": "none",
            "model": dispatch["model"],
            "reasoning_effort": dispatch["effort"],
            "message": format!("{prompt}\n{}", dispatch["schema"]),
        });
        let await_it = move |spawned: &Request| {
            [submit_when_done(result.clone(), spawned.tool_json()["task_name"].as_str().unwrap().to_owned())]
        };
        vec![call("collaboration.spawn_agent", spawn), react(await_it), follow_dispatch()]
    })
}

fn submit_when_done(result: Value, agent: String) -> Step {
    react(move |request| {
        let Some(answer) = request.message_from(&agent) else {
            let wait = call("collaboration.wait_agent", json!({"timeout_ms": 60_000}));
            return vec![wait, submit_when_done(result.clone(), agent.clone())];
        };
        let submission = json!({
            "run": result["run_id"],
            "token": result["dispatch"]["token"],
            "agent": agent,
            "answer": serde_json::from_str::<Value>(&answer).unwrap(),
            "model": result["dispatch"]["model"],
            "effort": result["dispatch"]["effort"],
        });
        vec![call("mcp__soluna.submit", submission)]
    })
}

fn role_instructions(role: Role) -> String {
    let file = format!("marketplace/agents/soluna_{role:?}.toml").to_lowercase();
    let definition = Project::at(binaries::checkout()).read(file);
    definition.split("\"\"\"").nth(1).unwrap().trim().to_owned()
}

#[test]
fn a_commander_completes_a_run_with_a_repair_through_its_sub_agents() {
    let lab = Lab::new();
    sample::stage(lab.install(), []);
    let mut task = sample::task();
    task["backend"] = json!("native");
    lab.model.on(Commander, [call("mcp__soluna.run", task), follow_dispatch()]);

    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);

    let last = lab.model.requests_of(Commander).pop().unwrap();
    let result = last.tool_json();
    assert_eq!(result["status"], "PASS", "{result:#}");
    assert!(last.tool_output().contains("host"), "the result must say who vouches for the workers: {result:#}");
    for tool in ["mcp__soluna.submit", "collaboration.spawn_agent"] {
        assert!(last.tools().contains(&tool.to_owned()), "{tool} is not offered");
    }
    assert_eq!(lab.project.read(sample::FILE), sample::FIXED);
    assert_eq!(lab.model.roles(), [Commander, Executor, Fixer, Reviewer]);
    for worker in &lab.model.conversations()[1..] {
        assert!(worker.model.ends_with("luna") && worker.effort == "max", "{worker:?}");
        assert_eq!(worker.body["client_metadata"]["session_id"], last.thread, "not a sub-agent: {worker:?}");
        assert!(worker.mentions(&role_instructions(worker.role)), "the installed role was not applied: {worker:?}");
    }
}
