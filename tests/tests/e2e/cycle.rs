//! The zero-wake cycle from the command line, to each of its endings.

use soluna_tests::prelude::*;

use crate::answer::{self, fix, wrong_fix};

#[test]
fn a_failed_check_and_a_failed_review_each_get_a_fresh_fixer() {
    let lab = answer::lab();
    lab.model
        .on(Executor, wrong_fix("43"))
        .on(Fixer, fix())
        .on(Fixer, [write("answer.txt", "42\nexplained"), done(&["answer.txt"])])
        .on(Reviewer, [review_fail("it is not explained")])
        .on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    assert_eq!(lab.model.roles(), [Executor, Fixer, Reviewer, Fixer, Reviewer]);
    assert_eq!((&result["status"], &result["cycles"]), (&json!("PASS"), &json!(3)));
    assert_eq!(result["proof"], "a check went from red to green");
    assert_eq!(result["changed_files"], json!(["answer.txt"]));
    assert_eq!(result["review"]["criteria"][0]["criterion"], "It is 42");
    assert_eq!(result["usage"]["input_tokens"], 8000);
    let workers = lab.model.conversations();
    for (worker, expected) in
        workers.iter().zip(["found 41", "found 43", "-41\n+42", "it is not explained", "it is not explained"])
    {
        assert!(worker.prompt.contains(expected), "{}", worker.prompt);
    }
    assert_eq!(lab.project.git(&["status", "--porcelain", "--ignored"]).trim(), "M answer.txt");
    assert!(!lab.project.exists(".codex"));
}

#[test]
fn a_packet_for_the_zero_wake_script_runs_with_its_flags() {
    let lab = answer::stage(Lab::named("sp ace é"));
    let packet = lab.home.path("my packet.json");
    let result_file = lab.home.path("out/result.json");
    let fields = json!({"goal": "Fix it", "acceptance_criteria": ["It is 42"], "constraints": ["Keep it short"], "context": "A hint"});
    std::fs::write(&packet, fields.to_string()).unwrap();
    lab.policy("lanes.luna.effort = 'low'").model.on(Executor, fix()).on(Reviewer, [review_pass()]);
    let codex = lab.home.path("codex elsewhere");
    std::os::unix::fs::symlink(hosts::codex(hosts::CODEX), &codex).unwrap();
    lab.remove_program("codex");

    let mut command = lab.soluna(&["run", "--mode", "cycle", "--max-cycles", "2", "--model", "gpt-5.6-luna"]);
    command
        .args(["--executor-sandbox", "workspace-write", "--reviewer-sandbox", "read-only"])
        .current_dir(lab.home.path(""));
    command.arg("--packet").arg(packet).arg("--workspace").arg(lab.project.path("")).arg("--codex-bin").arg(codex);
    let result = command.arg("--result-file").arg(&result_file).outcome().expect(0).json();

    assert_eq!(result["proof"], "no checks; review only");
    assert_eq!(serde_json::from_slice::<Value>(&std::fs::read(result_file).unwrap()).unwrap(), result);
    let [executor, reviewer] = &lab.model.conversations()[..] else { panic!("{:?}", lab.model.roles()) };
    assert_ne!(executor.thread, reviewer.thread);
    for worker in [executor, reviewer] {
        assert_eq!((worker.model.as_str(), worker.effort.as_str()), ("gpt-5.6-luna", "max"));
        assert!(worker.prompt.contains("Keep it short") && !worker.mentions("spawn_agent"));
    }
    assert!(executor.prompt.contains("A hint") && !reviewer.prompt.contains("A hint"));
}

#[test]
fn flags_alone_make_a_task() {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    let flags = [
        "run",
        "修正答案",
        "--accept",
        "答案是 42",
        "--check",
        "grep -qx '42' answer.txt",
        "--reasoning-effort",
        "high",
    ];
    let result = lab.soluna(&flags).outcome().expect(0).json();

    assert_eq!(result["review"]["criteria"][0]["criterion"], "答案是 42");
    assert_eq!((&result["checks"][0]["baseline"], &result["owns"]), (&json!("failed"), &json!(["**"])));
    assert_eq!(lab.model.conversations()[0].effort, "high");
}

#[test]
fn a_writers_claim_to_be_blocked_ends_the_run_only_if_a_reviewer_confirms_it() {
    let lab = answer::lab();
    let confirm = review(|review| {
        review["verdict"] = json!("BLOCKED");
        review["criteria"]["c1"]["status"] = json!("BLOCKED");
        review["required_correction"] = json!("The oracle is offline");
    });
    lab.model.on(Executor, [blocked("too hard")]).on(Fixer, [blocked("no oracle")]);
    lab.model.on(Reviewer, [review_fail("just write it")]).on(Reviewer, [confirm]);

    let result = lab.run(&answer::task()).expect(20).json();

    assert_eq!(lab.model.roles(), [Executor, Reviewer, Fixer, Reviewer]);
    assert!(lab.model.conversations()[3].prompt.contains("no oracle"));
    assert!(result["error"].as_str().unwrap().starts_with("The oracle is offline"), "{result}");
    assert_eq!((&result["status"], &result["last_execution"]["outcome"]), (&json!("BLOCKED"), &json!("BLOCKED")));
}

#[test]
fn the_cycle_limit_ends_in_exhausted_with_the_last_review_and_cycle_mode_never_escalates() {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Fixer, wrong_fix("42\na")).on(Fixer, wrong_fix("42\nb"));
    lab.model.on(Reviewer, [review_fail("still unclear")]);

    let result = lab.run(&answer::task_with(json!({"mode": "cycle"}))).expect(21).json();

    assert_eq!(lab.model.roles(), [Executor, Reviewer, Fixer, Reviewer, Fixer, Reviewer]);
    assert!(lab.model.requests().iter().all(|request| request.model == "gpt-6-luna"));
    assert_eq!((&result["status"], &result["cycles"]), (&json!("EXHAUSTED"), &json!(3)));
    assert_eq!(result["review"]["findings"][0]["issue"], "still unclear");
}

#[test]
fn an_inconsistent_pass_is_downgraded_and_gets_one_new_reviewer_before_a_fixer() {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Fixer, [done(&[])]);
    lab.model.on(Reviewer, [review(|review| review["criteria"]["c1"]["evidence"] = json!(""))]);

    let result = lab.run(&answer::task()).expect(21).json();

    assert_eq!(lab.model.roles(), [Executor, Reviewer, Reviewer, Fixer]);
    assert_eq!(result["review"]["verdict"], "UNKNOWN");
    assert!(result["error"].as_str().unwrap().starts_with("A repair changed nothing."), "{result}");
}

#[test]
fn a_rejected_model_is_a_transport_error_in_codexs_words_and_resumes_with_another() {
    let lab = answer::lab();
    let error = json!({"code": "model_not_found", "message": "The model `gpt-6-luna` does not exist"});
    lab.model.on(Executor, [http_error(404, error)]).on(Executor, fix()).on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(22).says("The model `gpt-6-luna` does not exist").json();
    assert_eq!((&result["status"], lab.model.requests().len()), (&json!("TRANSPORT_ERROR"), 1));

    lab.policy("lanes.luna.model = 'gpt-5.6-luna'").soluna(&["resume"]).outcome().expect(0);
    assert_eq!(lab.model.conversations()[1].model, "gpt-5.6-luna");
}

#[test]
fn without_codex_the_error_says_how_to_get_it() {
    let lab = answer::lab();
    let mut command = lab.run_command(&answer::task());
    command.args(["--codex-bin", "no-such-codex"]).outcome().expect(22).says("npm install -g @openai/codex");
}

#[test]
fn each_action_to_confirm_is_asked_before_any_worker_starts() {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);
    let task = answer::task_with(json!({"mode": "cycle", "confirm": ["Publish it", "Drop the table"]}));
    let answer = |answer| lab.soluna(&["resume", "--answer", answer]).outcome();

    let first = lab.run(&task).expect(20).json();
    assert_eq!(first["question"], json!({"text": "Allow this action? Publish it", "options": ["yes", "no"]}));
    answer("maybe").expect(23).says("expected one of yes, no");
    answer("Yes").expect(20).says("Drop the table");
    answer("no").expect(130);
    lab.soluna(&["resume"]).outcome().expect(20).says("Drop the table");
    assert_eq!(lab.model.roles(), []);

    answer("yes").expect(0);
    assert!(lab.model.conversations()[0].prompt.contains("- Publish it\n- Drop the table"));
}

#[test]
fn checks_that_passed_on_the_old_dependency_run_again_once_the_new_one_is_installed() {
    let lab = answer::lab();
    let manifest = |range| json!({"dependencies": {"pad": range}}).to_string();
    let installed = "node_modules/pad/package.json";
    lab.project.write("package.json", manifest("^1")).commit().write(installed, r#"{"version": "1.0.0"}"#);
    lab.model.on(Executor, [write("package.json", &manifest("^2")), done(&[])]).on(Fixer, [done(&[])]);
    let works_with_the_old = json!([{"argv": ["grep", "-q", "1.0.0", installed]}]);
    lab.run(&answer::task_with(json!({"owns": ["package.json"], "checks": works_with_the_old}))).expect(20);

    lab.project.write(installed, r#"{"version": "2.0.0"}"#);

    assert_eq!(lab.soluna(&["resume"]).outcome().expect(21).json()["checks"][0]["status"], "failed");
}

#[test]
fn a_failure_that_only_looks_like_the_sandboxs_can_be_handed_to_a_worker() {
    let lab = answer::lab();
    lab.project.script("check.sh", "grep -qx 42 answer.txt || { echo 'Network is unreachable'; false; }").commit();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(20).says("resume with the answer `repair`");
    lab.soluna(&["resume"]).outcome().expect(20);
    assert_eq!(lab.model.roles(), []);

    lab.soluna(&["resume", "--answer", "repair"]).outcome().expect(0);
}

#[test]
fn each_extension_grants_the_whole_budget_however_far_it_was_overshot() {
    let lab = answer::lab();
    lab.policy("limits.max_tokens = 100").model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(21);
    lab.soluna(&["resume"]).outcome().expect(0);
}
