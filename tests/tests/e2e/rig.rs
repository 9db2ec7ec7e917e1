//! The rig does to real Codex what it says, so that the other tests mean something.

use soluna_tests::model::strict;
use soluna_tests::prelude::*;
use soluna_tests::sample;

fn worker(lab: &Lab, role: &str, packet: &str, schema: &Value) -> Running {
    lab.scratch.write("schema.json", schema.to_string());
    lab.codex(&["exec", "--ephemeral", "--model", "gpt-6-luna", "--sandbox", "workspace-write"])
        .args(["--output-schema", "../schema.json", "-c", "model_reasoning_effort=max", "-"])
        .input(format!("Do it.\nROLE: {role}\nPACKET: {packet}\n"))
        .start()
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn any_schema() -> Value {
    object(json!({"summary": {"type": "string"}}))
}

#[test]
fn a_worker_edits_the_project_and_nothing_outside_it() {
    for version in [hosts::CODEX, hosts::OLDEST_CODEX] {
        let lab = Lab::new();
        lab.use_codex(version);
        lab.project.write("old.txt", "old").write("gone.txt", "").commit();
        let steps = [
            write("old.txt", "new"),
            delete("gone.txt"),
            shell("echo 'a b' > shell.txt; touch ~/outside"),
            done(&["old.txt"]),
        ];
        lab.model.on(Executor, steps);

        let outcome = worker(&lab, "executor", "task", &any_schema()).wait();

        assert_eq!(outcome.expect(0).json()["changed_files"], json!(["old.txt"]));
        assert_eq!(lab.project.read("old.txt"), "new\n");
        assert_eq!(lab.project.read("shell.txt"), "a b\n");
        assert!(!lab.project.exists("gone.txt") && !lab.home.exists("outside"));
        let last = lab.model.requests().pop().unwrap();
        assert_eq!(last.tool_json()["exit_code"], 1);
        assert_eq!((&*last.model, &*last.effort), ("gpt-6-luna", "max"));
        assert!(last.tools().contains(&"functions.exec".to_owned()));
    }
}

#[test]
fn each_fresh_worker_takes_the_next_script_of_its_role_and_packet() {
    let lab = Lab::new();
    lab.model.on(Fixer, [say("first")]).on(Fixer, [say("later")]).on_packet(Fixer, "b", [say("special")]);

    let said = ["a", "b", "a", "c"].map(|packet| worker(&lab, "fixer", packet, &any_schema()).wait().stdout);

    assert_eq!(said, ["first\n", "special\n", "later\n", "later\n"]);
    worker(&lab, "planner", "task", &any_schema()).wait().expect(1).says("no step is scripted");
    assert_eq!(lab.model.roles(), [Fixer, Fixer, Fixer, Fixer, Planner]);
}

#[test]
fn a_review_fills_the_slots_and_verdicts_of_its_schema() {
    let lab = Lab::new();
    lab.model.on(Reviewer, [review_fail("Off by one")]);
    let schema = object(json!({
        "criteria": object(json!({"c1": any_schema(), "tests_intact": any_schema()})),
        "verdict": {"type": "string", "enum": ["ship", "fix-first", "rethink"]},
    }));

    let review = worker(&lab, "reviewer", "task", &schema).wait().json();

    assert_eq!(review["criteria"]["c1"]["status"], "FAIL");
    assert_eq!(review["criteria"]["tests_intact"]["status"], "PASS");
    assert_eq!(review["verdict"], "fix-first");
}

#[test]
fn faults_reach_codex() {
    let lab = Lab::new();
    let cases = [
        (vec![dropped_stream(), say("recovered")], 0, "recovered"),
        (vec![reroute("gpt-5.5"), say("done")], 0, "model rerouted"),
        (vec![usage(9000, 0, 876), say("done")], 0, "9,876"),
        (vec![http_error(429, json!({"type": "usage_limit_reached"}))], 1, "usage limit"),
        (vec![stream_failure("context_length_exceeded", "full")], 1, "ran out of room"),
    ];
    for (steps, code, text) in cases {
        lab.model.on(Executor, steps);
        worker(&lab, "executor", "task", &any_schema()).wait().expect(code).says(text);
    }
}

#[test]
fn yielded_cells_and_commands_are_polled_until_they_end() {
    let lab = Lab::new();
    let slow = "// @exec: {\"yield_time_ms\": 50}\n\
        text(await tools.exec_command({cmd: 'sleep 2; echo finished', yield_time_ms: 500}))";
    lab.model.on(Executor, [javascript(slow), say("done")]);

    worker(&lab, "executor", "task", &any_schema()).wait().expect(0);

    let requests = lab.model.requests();
    assert!(requests.len() > 2, "{requests:#?}");
    assert_eq!(requests.last().unwrap().tool_json()["exit_code"], 0);
}

#[test]
fn a_gate_holds_a_worker_whose_processes_the_lab_can_see() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on(Executor, [gate.hold(), say("done")]);
    let running = worker(&lab, "executor", "task", &any_schema());

    gate.wait_for(1);
    assert!(lab.processes().iter().any(|process| process.command_line.contains("codex exec")));
    gate.open();

    running.wait().expect(0);
    lab.expect_no_processes();
}

#[test]
fn a_schema_outside_strict_mode_is_refused() {
    let with = |property: Value| object(json!({"a": property}));
    let cases = [
        (json!({"type": "string"}), "the root must be an object"),
        (json!({"type": "object", "properties": {}}), "additionalProperties must be false"),
        (with(json!({"type": ["object", "null"], "properties": {"b": {}}})), "'b' must be required"),
        (with(json!({"type": "object", "required": ["b"]})), "'b' is required but not a property"),
        (with(json!({"oneOf": []})), "'oneOf' is not permitted"),
        (with(json!({"type": "string", "default": ""})), "'default' is not permitted"),
        (with(json!({"type": "integer", "format": "uint32"})), "'uint32' is not a valid format"),
        (with(json!({"type": "array"})), "items: a schema must have a type"),
        (with(json!({"anyOf": [true]})), "anyOf/0: a schema must have a type"),
        (with(json!({"$ref": "#/$defs/b"})), "$ref leads nowhere"),
        (with(json!({"$ref": "#", "description": ""})), "$ref cannot have siblings"),
        (with(json!({"type": "integer", "enum": Vec::from_iter(0..1001)})), "too many enum values"),
        ((0..10).fold(any_schema(), |inner, _| with(inner)), "nested too deeply"),
    ];
    for (schema, problem) in &cases {
        let problems = strict::problems(schema).join("\n");
        assert!(problems.contains(problem), "{schema} gave {problems:?}");
    }

    let lab = Lab::new();
    lab.model.on(Executor, [say("done")]);
    let (schema, problem) = &cases[1];
    worker(&lab, "executor", "task", schema).wait().expect(1).says(problem);
}

#[test]
fn the_shim_counts_calls_and_injects_each_fault() {
    let save = "const fs = require('fs')
        const attempt = (name) => { try { fs.writeFileSync(name, '12345678') } catch (e) { console.log(e.code) } }
        attempt('../elsewhere'); attempt('a'); attempt('b')
        fs.unlinkSync('a'); fs.renameSync('b', 'c')";
    let run = |fault: Option<Fault>| {
        let lab = Lab::new();
        let shim = Shim::new("node", &lab.project.root);
        let mut node = lab.command("node", &["--eval", save]);
        let outcome = match fault {
            Some(fault) => shim.inject(&mut node, fault, 1).outcome(),
            None => shim.observe(&mut node).outcome(),
        };
        let files = lab.project.tree().into_iter();
        let files = files.map(|(path, (_, content))| format!("{}:{}", path.display(), content.len()));
        (outcome.code, outcome.stdout, files.collect::<Vec<_>>().join(" "), shim.calls())
    };

    assert_eq!(run(None).3, ["write a", "write b", "rename c"]);
    for (fault, expected) in [
        (Fault::Kill, (137, "", "a:8 b:0")),
        (Fault::Tear, (137, "", "a:8 b:4")),
        (Fault::DiskFull, (1, "ENOSPC\n", "b:0")),
        (Fault::DiskFullUntilUnlink, (0, "ENOSPC\n", "c:0")),
    ] {
        let (code, stdout, files, _) = run(Some(fault));
        assert_eq!((code, &*stdout, &*files), expected, "{fault:?}");
    }
}

#[test]
fn a_sub_agent_has_its_own_conversation_and_reports_to_its_parent() {
    let lab = Lab::new();
    let spawn = json!({"task_name": "helper", "fork_turns": "none", "message": "ROLE: fixer\nPACKET: a"});
    let wait = json!({"timeout_ms": 300_000});
    lab.model
        .on(Commander, [call("collaboration.spawn_agent", spawn), call("collaboration.wait_agent", wait), say("Done.")])
        .on_packet(Fixer, "a", [shell("sleep 1"), say("Mended.")]);

    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);

    assert_eq!(lab.model.roles(), [Commander, Fixer]);
    let last = lab.model.requests_of(Commander).pop().unwrap();
    assert_eq!(last.message_from("/root/helper").as_deref(), Some("Mended."));
}

#[test]
fn the_mcp_client_is_taken_for_the_caller_that_it_claims_to_be() {
    let lab = Lab::named("an MCP client");
    sample::stage(&lab, []);

    let refused = lab.mcp(Sandbox::ReadOnly).call("run", sample::task());
    let allowed = lab.mcp(Sandbox::WorkspaceWrite).call("run", sample::task());

    assert!(refused.to_string().contains("read-only"), "{refused:#}");
    assert_eq!(allowed["status"], "PASS", "{allowed:#}");
}
