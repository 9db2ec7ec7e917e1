//! The main job: a real Codex commander dispatches once, sleeps, and wakes to a reviewed PASS.

use std::env;

use soluna_tests::prelude::*;
use soluna_tests::sample;

use crate::answer;

const RUN: &str = "mcp__soluna.run";

/// Longer than the 30 s after which Codex wakes a model that waits in any other way.
fn long_wait() -> Duration {
    Duration::from_secs(env::var("SOLUNA_TEST_HOLD").map_or(32, |seconds| seconds.parse().unwrap()))
}

fn main_job(codex: &str, wait: Duration) {
    let lab = Lab::named("main job");
    lab.use_codex(codex).install();
    sample::stage(&lab, [hold(wait)]);
    lab.model.on(Commander, [call(RUN, sample::task()), say("Done.")]);

    lab.commander(Sandbox::WorkspaceWrite).start().wait_longer(wait).expect(0);

    let requests = lab.model.requests_of(Commander);
    let [dispatch, wake] = &requests[..] else { panic!("the commander was woken: {requests:#?}") };
    assert!(dispatch.tools().contains(&RUN.to_owned()), "{:?}", dispatch.tools());
    let result = wake.tool_json();
    assert_eq!(result["status"], "PASS", "{result:#}");
    assert!(wake.received - dispatch.received >= wait);
    assert_eq!(lab.project.read(sample::FILE), sample::FIXED);
    assert_eq!(lab.project.git(&["status", "--short"]), " M median.mjs\n");

    assert_eq!(lab.model.roles(), [Commander, Executor, Fixer, Reviewer]);
    assert!(lab.model.requests_of(Fixer)[0].prompt.contains("an even count averages the middle two"));
    for worker in &lab.model.conversations()[1..] {
        assert!(worker.model.ends_with("luna") && worker.effort == "max", "{worker:?}");
        let delegates = |tool: &String| tool.starts_with("mcp__") || tool.starts_with("collaboration.");
        assert!(!worker.tools().iter().any(delegates), "{:?}", worker.tools());
    }
    lab.expect_no_processes();
}

#[test]
fn a_long_task_costs_the_commander_two_requests() {
    // Side by side, since both only wait.
    std::thread::scope(|scope| {
        for codex in [hosts::CODEX, hosts::OLDEST_CODEX] {
            scope.spawn(move || main_job(codex, long_wait()));
        }
    });
}

#[test]
fn a_read_only_commander_starts_no_worker() {
    let lab = Lab::new();
    sample::stage(lab.install(), []);
    lab.model.on(Commander, [call(RUN, sample::task()), say("Refused.")]);

    lab.commander(Sandbox::ReadOnly).outcome().expect(0);

    let refusal = lab.model.requests().pop().unwrap();
    assert!(refusal.tool_output().contains("read-only"), "{refusal:?}");
    assert_eq!(lab.model.roles(), [Commander]);
    assert_eq!(lab.project.read(sample::FILE), sample::BROKEN);
}

#[test]
fn a_variable_that_the_policy_grants_reaches_a_check_or_costs_nothing() {
    let mut lab = answer::lab();
    lab.project.script("check.sh", "grep -qx $EXPECTED answer.txt").commit();
    lab.set_env("EXPECTED", "42").install().policy("sandbox.env = ['EXPECTED']");
    lab.model.on(Executor, answer::fix()).on(Reviewer, [review_pass()]);
    lab.model.on(Commander, [call(RUN, answer::task_with(json!({"mode": "cycle"}))), say("Done.")]);
    let dispatch = || {
        lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);
        lab.model.requests().pop().unwrap().tool_json()
    };

    assert!(dispatch()["error"].as_str().unwrap().contains("does not pass EXPECTED"));
    assert_eq!(lab.model.roles(), [Commander]);

    lab.install();
    assert_eq!(dispatch()["status"], "PASS");
}

#[test]
fn the_codex_that_the_user_names_wins_over_the_commanders() {
    let mut lab = answer::lab();
    let wrapper = format!("touch ~/wrapped; exec '{}' \"$@\"", hosts::native_codex(hosts::CODEX).display());
    lab.fake_program("mine", &wrapper);
    lab.set_env("SOLUNA_CODEX", "mine").install();
    std::fs::remove_file(lab.home.path("wrapped")).unwrap();
    lab.model.on(Executor, answer::fix()).on(Reviewer, [review_pass()]);
    lab.model.on(Commander, [call(RUN, answer::task_with(json!({"mode": "cycle"}))), say("Done.")]);

    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);

    assert!(lab.status() == "PASS" && lab.home.exists("wrapped"));
}

#[test]
fn a_commander_is_not_told_to_spend_past_a_limit() {
    let lab = answer::lab();
    lab.policy("limits.max_cycles = 1").model.on(Executor, answer::wrong_fix("43"));

    let result = lab.mcp(Sandbox::WorkspaceWrite).call("run", answer::task_with(json!({"mode": "cycle"})));

    assert_eq!(result["next"], format!("Ask the user; only on their word, call the tool: resume {}", lab.only_run()));
}

#[test]
fn stopping_the_commander_stops_its_workers() {
    for signal in [Signal::INT, Signal::KILL] {
        let (lab, gate) = (Lab::new(), Gate::new());
        // Signals must reach Codex itself, not the script that npm puts before it.
        lab.add_program("codex", &hosts::native_codex(hosts::CODEX)).install();
        sample::stage(&lab, [gate.hold()]);
        lab.model.on(Commander, [call(RUN, sample::task())]);
        let commander = lab.commander(Sandbox::WorkspaceWrite).start();
        gate.wait_for(1);

        commander.signal(signal);
        commander.wait();

        lab.expect_no_processes();
        assert_eq!(lab.status(), "CANCELLED", "{signal:?}");
    }
}
