//! The cooperative backend, driven by a real Codex commander through its own sub-agents.

use soluna_tests::mcp::McpClient;
use soluna_tests::prelude::*;
use soluna_tests::{binaries, sample};

use crate::answer;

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
            "message": prompt,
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

/// Hands in `answer` for the dispatch in `result`, with `extra` arguments.
fn submit(host: &mut McpClient, result: &Value, agent: &str, answer: Value, extra: Value) -> Value {
    let mut arguments =
        json!({"run": result["run_id"], "token": result["dispatch"]["token"], "agent": agent, "answer": answer});
    arguments.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    host.call("submit", arguments)
}

#[test]
fn a_used_or_stale_token_and_a_reused_agent_are_refused() {
    let lab = answer::lab();
    let mut host = lab.mcp(Sandbox::WorkspaceWrite);
    let refused = |result: Value, field: &str| {
        assert!(result["status"] == "INVALID_INPUT" && result["error"].as_str().unwrap().starts_with(field), "{result}")
    };
    let done = json!({"outcome": "DONE", "changed_files": ["answer.txt"]});

    let stale = host.call("run", answer::task_with(json!({"backend": "native"})));
    lab.run(&answer::task()).expect(20).says(&format!("Run {} is working", stale["run_id"].as_str().unwrap()));
    let writing = host.call("resume", json!({}));
    lab.project.write("answer.txt", "42\n");
    refused(submit(&mut host, &stale, "writer", done.clone(), json!({})), "token");
    let reviewing = submit(&mut host, &writing, "/root/writer", done.clone(), json!({}));
    refused(submit(&mut host, &writing, "other", done, json!({})), "token");
    let pass = passing_review(&reviewing["dispatch"]["schema"]);
    refused(submit(&mut host, &reviewing, "Writer", pass.clone(), json!({})), "agent");

    let rerouted = submit(&mut host, &reviewing, "first", pass.clone(), json!({"model": "gpt-5.5"}));
    assert_eq!(rerouted["status"], "TRANSPORT_ERROR", "{rerouted}");
    let reviewing = host.call("resume", json!({}));
    let result = submit(&mut host, &reviewing, "second", pass, json!({"model": "gpt-6-luna", "effort": "max"}));
    assert!(
        result["status"] == "PASS" && result["proof"].as_str().unwrap().contains("the host, not Soluna, vouches"),
        "{result}"
    );
    assert!(lab.model.requests().is_empty());
}

#[test]
fn the_hosts_agents_meet_the_same_scope_and_review_gate() {
    let lab = answer::lab();
    let mut host = lab.mcp(Sandbox::WorkspaceWrite);
    let check = lab.project.read("check.sh");

    let writing = host.call("run", answer::task_with(json!({"backend": "native"})));
    lab.project.write("answer.txt", "42\n").write("check.sh", "#!/bin/sh\n");
    let fixing = submit(
        &mut host,
        &writing,
        "a",
        json!({"outcome": "DONE", "changed_files": ["answer.txt", "check.sh"]}),
        json!({}),
    );
    assert_eq!((&fixing["dispatch"]["role"], lab.project.read("check.sh")), (&json!("fixer"), check));

    let reviewing = submit(&mut host, &fixing, "b", json!({"outcome": "DONE", "changed_files": []}), json!({}));
    let pass = passing_review(&reviewing["dispatch"]["schema"]);
    lab.project.write("answer.txt", "42\nby the reviewer\n");
    let again = submit(&mut host, &reviewing, "c", pass.clone(), json!({}));
    assert!(again["dispatch"]["prompt"].as_str().unwrap().contains("-41\n+42\n+by the reviewer"), "{again}");
    assert_eq!(submit(&mut host, &again, "d", pass, json!({}))["question"]["options"], json!(["keep", "restore"]));
}

#[test]
fn a_dispatch_fits_a_hosts_result_however_large_the_files() {
    let lab = answer::lab();
    let mut host = lab.mcp(Sandbox::WorkspaceWrite);
    let long = "a line of text\n".repeat(10_000);
    lab.project.write("long.txt", &long);

    let writing = host.call("run", answer::task_with(json!({"backend": "native", "files": ["long.txt"]})));
    lab.project.write("answer.txt", format!("42\n{long}"));
    let reviewing = submit(&mut host, &writing, "a", json!({"outcome": "DONE", "changed_files": []}), json!({}));

    for result in [writing, reviewing] {
        assert!(result["status"] == "DISPATCH" && result.to_string().len() < 40_000);
    }
}
