//! Soluna installed into real dsh, with real Codex workers.

use soluna_tests::dsh_web::WebSession;
use soluna_tests::prelude::*;
use soluna_tests::sample;

const OPERATIONS: [&str; 10] =
    ["run", "resume", "cancel", "status", "evidence", "classify", "plan", "verify", "undo", "submit"];

/// The sample project, with Soluna in Codex and in one profile of dsh.
fn lab(profile: &str, opening: impl IntoIterator<Item = Step>) -> Lab {
    let lab = Lab::new().with_dsh();
    lab.installer(&["install", "--yes", "--codex", "--dsh", "--profile", profile]).outcome().expect(0);
    sample::stage(&lab, opening);
    lab
}

fn parse(result: &str) -> Value {
    serde_json::from_str(result).unwrap_or_else(|_| panic!("the result is not JSON: {result}"))
}

/// What the model reads from each call, in one headless session.
fn in_dsh<const N: usize>(lab: &Lab, sandbox: Sandbox, calls: [(&str, Value); N]) -> [String; N] {
    for (operation, arguments) in calls {
        lab.deepseek.call(&format!("soluna_{operation}"), arguments);
    }
    lab.dsh_commander(sandbox).outcome().expect(0);
    lab.deepseek.results().try_into().unwrap()
}

/// What the model reads from one call about the lab's run, in a Codex session.
fn in_codex(lab: &Lab, operation: &str) -> Value {
    lab.model.on(Commander, [call(&format!("mcp__soluna.{operation}"), json!({"run": lab.only_run()})), say("Done.")]);
    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);
    lab.model.requests_of(Commander).pop().unwrap().tool_json()
}

/// Starts a run in dsh, and sends dsh `signal` while the executor waits at `gate`.
fn interrupt_a_run(lab: &Lab, gate: &Gate, signal: Signal) {
    lab.deepseek.call("soluna_run", sample::task());
    let dsh = lab.dsh_commander(Sandbox::WorkspaceWrite).start();
    gate.wait_for(1);
    dsh.signal(signal);
    dsh.wait();
    lab.expect_no_processes();
}

#[test]
fn dsh_dispatches_once_and_wakes_to_a_pass() {
    let lab = lab("headless", []);

    let [result] = in_dsh(&lab, Sandbox::WorkspaceWrite, [("run", sample::task())]);

    assert_eq!(parse(&result)["status"], "PASS", "{result}");
    assert_eq!(lab.project.read(sample::FILE), sample::FIXED);
    assert_eq!(lab.model.roles(), [Executor, Fixer, Reviewer]);
    let requests = lab.deepseek.requests();
    assert_eq!(requests.len(), 2);
    for operation in OPERATIONS {
        assert!(requests[0].tools().contains(&format!("soluna_{operation}")), "{operation} is not offered");
    }
    assert!(requests[0].system_prompt().contains("Soluna"));
}

#[test]
fn a_task_is_classified_planned_run_inspected_verified_and_undone() {
    let lab = lab("headless", []);
    let mut planned = sample::task();
    planned["mode"] = json!("auto");
    planned["packets"] = json!([{"id": "sorting", "objective": "Sort by value", "owns": [sample::FILE]}]);

    let [class, plan, run, status, evidence, verify, undo] = in_dsh(
        &lab,
        Sandbox::WorkspaceWrite,
        [
            ("classify", planned.clone()),
            ("plan", planned),
            ("run", sample::task()),
            ("status", json!({})),
            ("evidence", json!({})),
            ("verify", json!({})),
            ("undo", json!({})),
        ],
    );

    assert!(parse(&class)["level"].is_string(), "{class}");
    assert_eq!(parse(&plan)["packets"][0]["id"], "sorting", "{plan}");
    assert!(status.contains(parse(&run)["run_id"].as_str().unwrap()), "{status}");
    assert!(evidence.contains(sample::FILE), "{evidence}");
    assert_eq!(parse(&verify)["status"], "PASS", "{verify}");
    assert!(undo.contains(sample::FILE), "{undo}");
    assert_eq!(lab.project.read(sample::FILE), sample::BROKEN);
}

#[test]
fn a_native_run_takes_an_answer_and_can_be_cancelled() {
    let lab = lab("headless", []);
    let mut task = sample::task();
    task["backend"] = json!("native");
    let [first] = in_dsh(&lab, Sandbox::WorkspaceWrite, [("run", task)]).map(|text| parse(&text));
    lab.project.write(sample::FILE, sample::FIXED);
    let submission = json!({
        "run": first["run_id"],
        "token": first["dispatch"]["token"],
        "agent": "writer",
        "answer": {"outcome": "DONE", "summary": "Fixed.", "changed_files": [sample::FILE]},
    });

    let calls = [("submit", submission.clone()), ("submit", submission), ("cancel", json!({}))];
    let [next, replayed, cancelled] = in_dsh(&lab, Sandbox::WorkspaceWrite, calls).map(|text| parse(&text));

    assert_eq!(next["dispatch"]["role"], "reviewer", "{next:#}");
    assert_eq!(replayed["status"], "INVALID_INPUT", "{replayed:#}");
    assert_eq!(cancelled["status"], "CANCELLED", "{cancelled:#}");
    assert_eq!(lab.model.roles(), []);
}

#[test]
fn interrupting_or_killing_dsh_stops_every_worker() {
    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let gate = Gate::new();
        let lab = lab("headless", [gate.hold()]);

        interrupt_a_run(&lab, &gate, signal);

        assert_eq!(lab.status(), "CANCELLED", "{signal:?}");
        assert_eq!(lab.project.git(&["status", "--short"]), "");
    }
}

#[test]
fn the_stop_button_cancels_the_run_and_the_session_can_resume_it() {
    let gate = Gate::new();
    let lab = lab("web", [gate.hold()]);
    let session = WebSession::start(&lab);
    lab.deepseek.call("soluna_run", sample::task());
    session.prompt();
    gate.wait_for(1);

    session.cancel();

    wait_until("only dsh is left", || lab.processes().len() == 1);
    assert_eq!(lab.status(), "CANCELLED");

    gate.open();
    lab.deepseek.call("soluna_resume", json!({}));
    session.prompt();
    wait_until("the run is resumed", || lab.deepseek.results().len() == 2);
    assert_eq!(parse(&lab.deepseek.results()[1])["status"], "PASS");
}

#[test]
fn a_read_only_session_starts_no_writer() {
    let lab = lab("headless", []);

    let [refusal] = in_dsh(&lab, Sandbox::ReadOnly, [("run", sample::task())]);

    assert!(refusal.contains("read-only"), "{refusal}");
    assert_eq!(lab.model.roles(), []);
}

#[test]
fn plan_mode_starts_no_writer_until_it_is_left() {
    let lab = lab("web", []);
    let session = WebSession::start(&lab);
    let run_after = |command: &str| {
        let earlier = lab.deepseek.results().len();
        session.command(command);
        lab.deepseek.call("soluna_run", sample::task());
        session.prompt();
        wait_until("the call returns", || lab.deepseek.results().len() > earlier);
        lab.deepseek.results().remove(earlier)
    };

    let refusal = run_after("/plan");
    assert!(refusal.contains("plan mode"), "{refusal}");
    assert_eq!(lab.model.roles(), []);

    let result = run_after("/plan off");
    assert_eq!(parse(&result)["status"], "PASS", "{result}");
}

#[test]
fn a_run_from_dsh_is_inspected_and_resumed_in_codex_and_undone_in_the_terminal() {
    let gate = Gate::new();
    let lab = lab("headless", [gate.hold()]);
    interrupt_a_run(&lab, &gate, Signal::INT);
    gate.open();

    let (seen, resumed) = (in_codex(&lab, "status"), in_codex(&lab, "resume"));

    assert_eq!((&seen["status"], &resumed["status"]), (&json!("CANCELLED"), &json!("PASS")), "{resumed:#}");
    assert_eq!(lab.status(), "PASS");
    lab.soluna(&["undo", "--yes"]).outcome().expect(0);
    assert_eq!(lab.project.read(sample::FILE), sample::BROKEN);
}

#[test]
fn a_run_from_codex_is_inspected_resumed_and_undone_in_dsh() {
    let lab = lab("headless", []);
    let mut task = sample::task();
    task["max_cycles"] = json!(1);
    lab.model.on(Commander, [call("mcp__soluna.run", task), say("Out of cycles.")]);
    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);

    let calls = ["status", "resume", "undo"].map(|operation| (operation, json!({"run": lab.only_run()})));
    let [seen, resumed, _] = in_dsh(&lab, Sandbox::WorkspaceWrite, calls).map(|text| parse(&text));

    assert_eq!((&seen["status"], &resumed["status"]), (&json!("EXHAUSTED"), &json!("PASS")), "{resumed:#}");
    assert_eq!(lab.model.roles(), [Commander, Executor, Fixer, Reviewer]);
    assert_eq!(lab.project.read(sample::FILE), sample::BROKEN);
}

#[test]
fn a_run_from_dsh_is_resumed_in_the_terminal_and_undone_in_codex() {
    let lab = lab("headless", []);
    let mut task = sample::task();
    task["max_cycles"] = json!(1);
    in_dsh(&lab, Sandbox::WorkspaceWrite, [("run", task)]);

    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(lab.project.read(sample::FILE), sample::FIXED);

    in_codex(&lab, "undo");
    assert_eq!(lab.project.read(sample::FILE), sample::BROKEN);
}
