//! `status`, `evidence`, `watch` and `clean` without a terminal, and which stream gets what.

use soluna_tests::binaries;
use soluna_tests::prelude::*;

use crate::answer;
use crate::views_scenes::{assert_in_order, passing};

fn runs(lab: &Lab, flags: &[&str]) -> Vec<Value> {
    lab.soluna(&["status", "--json"]).args(flags).outcome().json()["runs"].as_array().unwrap().clone()
}

#[test]
fn without_a_terminal_progress_is_plain_lines_and_a_watch_sees_the_same() {
    let gate = Gate::new();
    let lab = passing([gate.hold()]);
    let running = lab.run_command(&answer::task()).start();
    gate.wait_for(1);
    let watching = lab.soluna(&["watch"]).start();
    wait_until("the watch has caught up", || watching.stderr().contains("started"));
    gate.open();

    let (ran, watched) = (running.wait(), watching.wait());

    let story = [
        "baseline",
        "failed",
        "executor",
        "started on gpt-6-luna max",
        "check",
        "passed",
        "reviewer",
        "PASS · $0.0003",
    ];
    assert_in_order(&ran.stderr, &story);
    assert!(!ran.stderr.contains(['\x1b', '\r']));
    assert_eq!(watched.stderr, ran.stderr);
    assert_eq!(watched.expect(0).json()["tree_digest"], ran.expect(0).json()["tree_digest"]);
}

#[test]
fn a_run_whose_controller_died_is_marked() {
    let gate = Gate::new();
    let lab = passing([gate.hold()]);
    let running = lab.run_command(&answer::task()).start();
    gate.wait_for(1);
    let watching = lab.soluna(&["watch"]).start();
    assert_eq!(runs(&lab, &[])[0]["interrupted"], false);
    assert_eq!(lab.soluna(&["status", "--json"]).outcome().json()["status"], "RUNNING");

    drop(running);

    assert_eq!(watching.wait().expect(20).json()["interrupted"], true);
    assert_in_order(&lab.soluna(&["status"]).outcome().stdout, &["INTERRUPTED", "Fix the answer", "soluna resume 2"]);
    assert_eq!(lab.mcp(Sandbox::ReadOnly).call("status", json!({}))["runs"][0]["interrupted"], true);
    assert_eq!(
        (runs(&lab, &["--workspace", "../home"]).len(), runs(&lab, &["--workspace", "../home", "--all"]).len()),
        (0, 1)
    );
}

#[test]
fn evidence_tells_the_whole_story_and_views_change_nothing() {
    let lab = answer::lab();
    lab.project
        .write("other.txt", "mine\n")
        .script("check.sh", "echo ran | tee test.log; grep -qx 42 answer.txt")
        .commit();
    lab.model
        .on(Executor, [write("answer.txt", "42"), write("other.txt", "theirs"), done(&["answer.txt", "other.txt"])])
        .on(Fixer, [done(&[])])
        .on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(0);
    let state = Project::at(lab.state_dir());
    let before = (state.tree(), lab.project.tree());

    let text = lab.soluna(&["evidence"]).outcome().expect(0).stdout.clone();

    assert!(text.starts_with("PASS · "), "{text}");
    assert_in_order(
        &text,
        &[
            "Fix the answer",
            "== routes",
            "requested gpt-6-luna max · observed unknown",
            "== checks",
            "baseline · failed",
            "│ ran",
            "== reviews",
            "PASS It is 42",
            "== files",
            "put back:\n  other.txt",
            "By-products, which the proof leaves out:\n  test.log",
            "== diff\n--- a/answer.txt\n+++ b/answer.txt\n@@ -1 +1 @@\n-41\n+42\n",
        ],
    );
    let copy = text.split("kept at ").nth(1).unwrap().split(")\n").next().unwrap();
    assert_eq!(state.read(copy), "theirs\n");
    let json = lab.soluna(&["evidence", "--json"]).outcome().json();
    assert_eq!([&json["diff"][0]["path"], &json["files"]["restored"][0]["path"]], ["answer.txt", "other.txt"]);
    assert_eq!(lab.soluna(&["evidence", "--scorecard"]).outcome().json()["trial"], 1);

    for view in ["status", "status 2", "watch", "usage", "report --json", "clean --older-than 0", "undo --dry-run"] {
        lab.soluna(&view.split(' ').collect::<Vec<_>>()).outcome().expect(0);
    }
    assert_eq!((state.tree(), lab.project.tree()), before);
}

#[test]
fn a_long_diff_comes_in_pages_that_a_host_passes_whole() {
    let lab = answer::lab();
    lab.model.on(Executor, [shell("seq 20000 > answer.txt"), done(&["answer.txt"])]).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(0);
    let mut mcp = lab.mcp(Sandbox::ReadOnly);

    let mut pages = Vec::new();
    while pages.last().is_none_or(|page: &String| page.contains("[continued on page")) {
        let call = mcp.begin("evidence", json!({"section": "diff", "page": pages.len() + 1}));
        pages.push(mcp.finish(call));
    }

    assert!(
        pages.len() > 3 && pages.iter().all(|page| page.starts_with("PASS") && json!(page).to_string().len() < 40_000)
    );
    let numbers = |text: &str| text.lines().filter_map(|line| line.get(1..)?.parse().ok()).collect::<Vec<u32>>();
    assert_eq!(numbers(&pages.concat()), Vec::from_iter(1..=20_000));
    assert_eq!(numbers(&lab.soluna(&["evidence", "--section", "diff", "--all"]).outcome().stdout).len(), 20_000);
    lab.soluna(&["evidence", "--page", "99"]).outcome().expect(23).says("page: expected 1 to");
}

#[test]
fn clean_removes_only_what_it_is_told_to() {
    let (lab, gate) = (answer::lab(), Gate::new());
    lab.model.on(Executor, answer::fix()).on(Executor, [gate.hold()]).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(0);
    let report = lab.soluna(&["report", "--json"]).outcome().json()["path"].as_str().unwrap().to_owned();
    let running = lab.run_command(&answer::task()).start();
    gate.wait_for(1);
    let live = runs(&lab, &[])[0]["run_id"].as_str().unwrap().to_owned();
    let clean = |flags: &str, code| {
        let outcome = lab.soluna(&["clean"]).args(flags.split(' ')).outcome();
        (outcome.expect(code).to_string(), runs(&lab, &[]).len())
    };
    let check = |flags, said, left| {
        let (output, count) = clean(flags, 0);
        assert!(output.contains(said) && count == left, "{flags} left {count}: {output}");
    };

    check("--yes", "No run to remove", 2);
    check("--older-than 0", "Add --yes", 2);
    check("--older-than 0 --yes --dry-run", "Would remove 1 run", 2);
    check("--older-than 0 --yes --workspace ../home", "No run to remove", 2);
    assert!(lab.home.exists(&report));
    check("--older-than 0 --yes --unfinished", "Removed 1 run", 1);
    assert!(!lab.home.exists(&report));
    assert_eq!(clean(&format!("{live} --yes"), 20).1, 1);
    running.signal(Signal::TERM);
    running.wait().expect(130);
    check("--older-than 0 --yes", "Keeping 1 old run", 1);
    check(&format!("{live} --yes"), "Removed 1 run", 0);
}

#[test]
fn a_run_that_waits_for_a_hosts_worker_is_in_progress() {
    let lab = answer::lab();
    let dispatch = lab.run(&answer::task_with(json!({"backend": "native"}))).expect(24).json();

    lab.soluna(&["clean", "--older-than", "0", "--unfinished", "--yes"]).outcome().says("No run to remove");
    lab.soluna(&["clean", "2", "--yes"]).outcome().expect(20).says("soluna cancel");

    // From above, the run is listed, but is not the one that a command would mean.
    let from_above = lab.soluna(&["status", "--json", "--workspace", ".."]).outcome().json();
    assert_eq!((&from_above["runs"][0]["run_id"], &from_above["run_id"]), (&dispatch["run_id"], &Value::Null));
}

#[test]
fn a_flag_before_an_installers_command_reaches_it() {
    assert!(Lab::new().soluna(&["--json", "doctor"]).outcome().stdout.starts_with(['{', '[']));
}

#[test]
fn a_result_file_is_tried_before_anything_is_spent() {
    let lab = passing([]);
    lab.scratch.write("task.json", answer::task().to_string());
    let run = |file| lab.soluna(&["run", "--packet", "../task.json", "--result-file", file]).outcome();

    for unfit in ["answer.txt/result.json", "../home", "../task.json"] {
        assert_eq!(run(unfit).expect(23).json()["problems"][0]["field"], "--result-file");
    }
    assert!(lab.model.requests().is_empty());

    let ran = run("../new/result.json");
    assert_eq!(lab.scratch.read("new/result.json"), ran.expect(0).stdout);
    let full = lab.soluna(&["resume", "--result-file", "/dev/full"]).outcome();
    assert_eq!(full.expect(20).says("The result is not in its file").json()["status"], "PASS");
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let gate = Gate::new();
    let lab = passing([gate.hold()]);
    let mut nohup = lab.command("nohup", &[binaries::soluna().to_str().unwrap(), "run", "--packet", "-"]);
    let running = nohup.input(answer::task().to_string()).start();
    gate.wait_for(1);

    running.signal(Signal::HUP);
    gate.open();

    running.wait().expect(0);
}

#[test]
fn an_unfinished_run_does_not_pass_off_old_checks_as_current() {
    let lab = answer::lab();
    lab.project.write("answer.txt", "42\n");
    let gate = Gate::new();
    lab.model.on(Executor, [write("answer.txt", "broken"), gate.hold()]);
    let running = lab.run_command(&answer::task()).start();
    gate.wait_for(1);
    let status = || lab.soluna(&["status", "2"]).outcome().stdout;
    assert_in_order(&status(), &["RUNNING", "None recorded so far", "not recorded yet", "soluna watch", "so far"]);

    lab.soluna(&["cancel"]).outcome().expect(0);

    running.wait().expect(130);
    assert_in_order(&status(), &["CANCELLED", "No reviewer has ruled", "last passed before the latest change"]);
}

#[test]
fn errors_are_json_where_results_are() {
    let lab = Lab::new();
    for (line, is_json) in [
        ("run --bogus", true),
        ("--workspace . undo", true),
        ("evidence --json", true),
        ("evidence", false),
        ("bogus", false),
    ] {
        let outcome = lab.soluna(&line.split(' ').collect::<Vec<_>>()).outcome();
        assert!(!outcome.expect(23).stderr.is_empty(), "{line}");
        assert_eq!(outcome.stdout.contains("\"status\": \"INVALID_INPUT\""), is_json, "{line}");
    }
    lab.soluna(&["status"]).outcome().expect(0).says("No runs yet");
    let to_full_disk = format!("'{}' status > /dev/full", binaries::soluna().display());
    lab.command("sh", &["-c", &to_full_disk]).outcome().expect(20).says("failed to write to stdout");
    assert!(!lab.state_dir().exists());
}

#[test]
fn bash_completes_commands_and_values() {
    let lab = Lab::new();
    lab.scratch.write("completions", &lab.soluna(&["completions", "bash"]).outcome().expect(0).stdout);
    let script = "source ../completions; COMP_WORDS=(soluna evidence --section re); COMP_CWORD=3
                  _soluna soluna re --section; echo ${COMPREPLY[@]}";
    assert_eq!(lab.command("bash", &["-c", script]).outcome().stdout, "reviews\n");
}
