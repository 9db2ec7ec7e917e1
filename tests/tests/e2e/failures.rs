//! Workers that cannot run, and budgets that run out.

use soluna_tests::prelude::*;

use crate::answer::{self, fix, wrong_fix};
use crate::cases::cases;

/// A lab whose Codex gives up at the first fault, so that every retry is Soluna's.
fn impatient_lab() -> Lab {
    let lab = answer::lab();
    lab.home.write(".codex/config.toml", lab.codex_config() + "request_max_retries = 0\nstream_max_retries = 0\n");
    lab.model.on(Reviewer, [review_pass()]);
    lab
}

fn usage_limit() -> Step {
    http_error(429, json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": 4_102_488_000_u64}))
}

fn overload() -> Step {
    http_error(503, json!({"code": "server_is_overloaded"}))
}

cases! { expect_one_attempt:
    rejected_model: http_error(404, json!({"code": "model_not_found", "message": "The model `x` does not exist."})), ["The model `x` does not exist.", "[lanes]"];
    rejected_request: http_error(400, json!({"message": "Your request timed out last time."})), ["Your request timed out last time.", "[lanes]"];
    bad_login: http_error(401, json!({"message": "Incorrect API key."})), ["Incorrect API key.", "codex login"];
    no_quota: http_error(429, json!({"type": "insufficient_quota"})), ["Quota exceeded", "has reset"];
    usage_limit_with_its_reset_time: usage_limit(), ["2100", "has reset"];
    full_context: stream_failure("context_length_exceeded", "Too long."), ["context window", "resume"];
}

fn expect_one_attempt(fault: Step, words: [&str; 2]) {
    let lab = impatient_lab();
    lab.model.on(Executor, [fault]).on(Executor, fix());

    lab.run(&answer::task()).expect(22).says(words[0]).says(words[1]);
    assert_eq!(lab.model.roles(), [Executor]);

    assert_eq!(lab.soluna(&["resume"]).outcome().expect(0).json()["cycles"], 1);
}

#[test]
fn a_missing_key_is_named() {
    let lab = answer::lab();
    lab.home.write(".codex/config.toml", lab.codex_config() + "env_key = 'ABSENT_KEY'\n");

    lab.run(&answer::task()).expect(22).says("Missing environment variable: `ABSENT_KEY`");

    assert_eq!(answer::log(&lab, "workers").matches("worker_started").count(), 1);
}

#[test]
fn a_usage_limit_starts_no_one_else_and_loses_no_finished_work() {
    let (lab, gate) = (impatient_lab(), Gate::new());
    lab.policy("limits.max_workers = 2");
    let packet =
        |id: &str, priority| json!({"id": id, "objective": id, "owns": [format!("{id}.txt")], "priority": priority});
    let packets = [packet("answer", 2), packet("limited", 1), packet("later", 0)];
    lab.model.on_packet(Executor, "answer", [gate.hold()].into_iter().chain(fix()));
    lab.model.on_packet(Executor, "limited", [usage_limit()]).on_packet(Executor, "limited", [done(&[])]);
    lab.model.on_packet(Executor, "later", [done(&[])]);

    let run = lab.run_command(&answer::task_with(json!({"owns": ["*.txt"], "packets": packets}))).start();
    gate.wait_for(1);
    wait_until("the limit is recorded", || answer::log(&lab, "workers").contains("usage_limit"));
    gate.open();
    run.wait().expect(22);
    assert_eq!(lab.model.roles(), [Executor; 2]);

    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(lab.model.roles(), [Executor, Executor, Executor, Executor, Reviewer]);
}

cases! { expect_a_free_retry:
    overloaded_service: overload();
    server_error: http_error(500, json!({}));
    too_many_requests: http_error(429, json!({}));
    stream_that_drops: dropped_stream();
}

fn expect_a_free_retry(fault: Step) {
    let lab = impatient_lab();
    lab.model.on(Executor, [fault]).on(Executor, fix());

    assert_eq!(lab.run(&answer::task()).expect(0).json()["cycles"], 1);

    let workers = lab.model.conversations();
    assert_eq!(lab.model.roles(), [Executor, Executor, Reviewer]);
    assert_eq!(workers[0].model, workers[1].model);
}

#[test]
fn retries_are_bounded() {
    let lab = impatient_lab();
    lab.policy("limits.retries = 1").model.on(Executor, [overload()]);

    lab.run(&answer::task()).expect(22).says("at capacity").says("retries are used up");

    assert_eq!(lab.model.roles(), [Executor; 2]);
}

#[test]
fn reconnecting_is_no_failure() {
    let lab = answer::lab();
    lab.model.on(Executor, [dropped_stream()].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(0);

    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

/// Has `commands` run before the real Codex does.
fn wrap_codex(lab: &Lab, commands: &str) {
    lab.fake_program("codex", &format!("{commands}\nexec '{}' \"$@\"", hosts::native_codex(hosts::CODEX).display()));
}

#[test]
fn a_locked_database_at_the_start_is_retried() {
    let lab = impatient_lab();
    wrap_codex(&lab, "[ $1 = exec ] && mkdir ~/once 2>/dev/null && { echo 'Error: database is locked' >&2; exit 1; }");
    lab.model.on(Executor, fix());

    assert_eq!(lab.run(&answer::task()).expect(0).json()["cycles"], 1);

    assert!(lab.home.exists("once"));
}

#[test]
fn a_silent_worker_is_stopped() {
    let lab = answer::lab();
    lab.policy("limits.worker_silence_s = 1").model.on(Executor, [Gate::new().hold()]);

    lab.run(&answer::task()).expect(22).says("was silent for 1 s");

    lab.expect_no_processes();
}

cases! { expect_an_environment_error:
    sandbox_that_never_started: false, answer::task();
    sandbox_that_stopped_starting: true, answer::task();
    sandbox_that_stopped_starting_with_no_check_to_show_it: true, answer::task_with(json!({"checks": []}));
}

/// Codex prefers the system's bubblewrap, which fails like this where user namespaces are off.
fn expect_an_environment_error(worked_once: bool, task: Value) {
    let lab = answer::lab();
    lab.model.on(Executor, [shell("echo 42 > answer.txt"), done(&["answer.txt"])]).on(Reviewer, [review_pass()]);
    if worked_once {
        lab.run(&task).expect(0);
        lab.project.write("answer.txt", "41\n");
    }
    let help = "[ $1 = --help ] && { echo --argv0 --perms --as-pid-1 --ro-bind-fd; exit; }";
    lab.fake_program("bwrap", &format!("{help}\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1"));

    lab.run(&task).expect(22).says("bwrap: No permissions to create a new namespace");

    assert_eq!(lab.project.read("answer.txt"), "41\n");
}

#[test]
fn the_last_cycle_ends_with_its_evidence_and_resuming_grants_more() {
    let lab = answer::lab();
    lab.model.on(Executor, wrong_fix("43")).on(Fixer, wrong_fix("44")).on(Fixer, fix()).on(Reviewer, [review_pass()]);

    let result = lab.run_command(&answer::task()).args(["--max-cycles", "2"]).outcome().expect(21).json();

    assert_eq!((&result["cycles"], &result["checks"][0]["output"]), (&json!(2), &json!("found 44")));
    assert_eq!(lab.soluna(&["resume"]).outcome().expect(0).json()["cycles"], 3);
}

#[test]
fn a_repair_that_changes_nothing_ends_the_run() {
    let lab = answer::lab();
    lab.model.on(Executor, wrong_fix("43")).on(Fixer, wrong_fix("43"));

    lab.run(&answer::task()).expect(21).says("A repair changed nothing");

    assert_eq!(lab.model.roles(), [Executor, Fixer]);
}

cases! { expect_a_spent_budget:
    token_budget: "max_tokens = 2000";
    money_budget: "max_usd = 0.0001";
}

fn expect_a_spent_budget(limit: &str) {
    let lab = answer::lab();
    lab.policy(&format!("limits.{limit}")).model.on(Executor, wrong_fix("43"));

    let result = lab.run(&answer::task()).expect(21).says(limit.split(' ').next().unwrap()).json();

    assert_eq!(result["checks"][0]["output"], "found 43");
    assert_eq!(lab.model.roles(), [Executor]);
}

#[test]
fn the_time_budget_stops_a_worker_and_keeps_the_last_evidence() {
    let lab = impatient_lab();
    // The first act gathers the evidence, so that a slow machine cannot spend the budget before there is any.
    lab.model.on(Executor, wrong_fix("43")).on(Fixer, [usage_limit()]).on(Fixer, [Gate::new().hold()]);
    lab.run(&answer::task()).expect(22);

    let result =
        lab.policy("limits.run_timeout_s = 4").soluna(&["resume"]).outcome().expect(21).says("run_timeout_s").json();

    assert_eq!(result["checks"][0]["output"], "found 43");
    lab.expect_no_processes();
}

#[test]
fn a_check_that_hangs_fails() {
    let lab = answer::lab();
    lab.project.script("check.sh", "grep -qx 42 answer.txt && sleep 600").commit();
    lab.model.on(Executor, fix());

    let task = answer::task_with(json!({"checks": [{"argv": ["./check.sh"], "timeout_s": 1}]}));
    let result = lab.run_command(&task).args(["--max-cycles", "1"]).outcome().expect(21).json();

    assert_eq!(result["checks"][0]["status"], "timed_out");
    lab.expect_no_processes();
}
