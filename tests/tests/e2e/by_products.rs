//! What checks and tools write is no alarm, and what the user saves meanwhile is not taken for it.

use soluna_tests::binaries;
use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

const SAVED: &str = "an hour of work\n";

/// A run of `task` whose first check lasts until the user has saved `path`.
fn save_during_recon(lab: &Lab, task: &Value, path: &str) -> Outcome {
    lab.project.script("check.sh", "until [ -e ~/saved ]; do sleep 0.05; done; grep -qx 42 answer.txt");
    lab.project.git(&["commit", "--message=Wait", "check.sh"]);
    let run = lab.run_command(task).start();
    wait_until("recon runs the check", || answer::log(lab, "verification").contains("check_started"));
    lab.project.write(path, SAVED);
    lab.home.write("saved", "");
    run.wait()
}

cases! { expect_the_save_to_survive:
    new_file_saved_during_recon_and_patched: None, write("notes.txt", "x"), "answer.txt", RESTORE;
    new_file_saved_during_recon_and_overwritten: None, shell("echo x > notes.txt"), "answer.txt", RESTORE;
    draft_saved_during_recon_and_overwritten: Some("draft"), shell("echo x > notes.txt"), "answer.txt", RESTORE;
    draft_saved_during_recon_and_worked_on: Some("draft"), write("notes.txt", "x"), "**", &["undo", "--yes"];
}

const RESTORE: &[&str] = &["resume", "--answer", "restore"];

fn expect_the_save_to_survive(draft: Option<&str>, edit: Step, owns: &str, way_back: &[&str]) {
    let lab = answer::lab();
    if let Some(draft) = draft {
        lab.project.write("notes.txt", draft);
    }
    lab.model.on(Executor, [edit].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    let outcome = save_during_recon(&lab, &answer::task_with(json!({"mode": "cycle", "owns": [owns]})), "notes.txt");

    outcome.expect(if way_back == RESTORE { 20 } else { 0 });
    lab.soluna(way_back).outcome().expect(0);
    assert_eq!(lab.project.read("notes.txt"), SAVED);
}

#[test]
fn a_source_saved_during_recon_is_fenced_and_the_user_can_keep_typing() {
    let lab = answer::lab();
    lab.project.write("mine.py", "").commit();
    let project = lab.project.clone();
    let typing = meanwhile(move || _ = project.write("mine.py", "more"));
    lab.model.on(Executor, [typing, shell("echo x > mine.py")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    save_during_recon(&lab, &answer::task(), "mine.py").expect(0);

    assert_eq!(lab.project.read("mine.py"), "more");
}

#[test]
fn a_formatter_among_the_checks_hides_no_edit_of_the_users_source() {
    let lab = answer::lab();
    lab.project.script("check.sh", "sed -i 's/ $//' *.py; grep -qx 42 answer.txt").commit().write("mine.py", SAVED);
    lab.model.on(Executor, [shell("echo x > mine.py")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    assert_eq!(lab.run(&answer::task()).expect(20).json()["out_of_scope"], json!(["mine.py"]));
}

#[test]
fn a_reviewer_that_may_write_can_run_the_checks() {
    let lab = answer::lab();
    lab.project.script("check.sh", "date +%N > report.json; grep -qx 42 answer.txt").commit();
    lab.model.on(Executor, fix()).on(Reviewer, [shell("./check.sh"), review_pass()]);

    lab.run_command(&answer::task()).args(["--reviewer-sandbox", "workspace-write"]).outcome().expect(0);

    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

cases! { expect_no_alarm:
    repository_that_a_test_makes: "rm -r sample/.git; git init --quiet sample";
    generated_source: "echo '#define V 1' > version.h";
    report_of_each_run: "date +%N > report.json";
    ignored_database: "date +%N >> local.db";
    report_that_follows_the_code: "cp answer.txt report.json";
}

/// The check does `effect`. The worker runs the check too, and lists all that it may have written.
fn expect_no_alarm(effect: &str) {
    let lab = answer::lab();
    lab.project.write(".gitignore", "local.db\n").write("local.db", "");
    lab.project.script("check.sh", &format!("{effect}; grep -qx 42 answer.txt")).commit();
    lab.model.on(Executor, [write("answer.txt", "42"), shell("./check.sh"), done(&["report.json", "local.db"])]);
    lab.model.on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    assert_eq!((&result["changed_files"], lab.model.roles()), (&json!(["answer.txt"]), vec![Executor, Reviewer]));
    lab.soluna(&["verify"]).outcome().expect(0);
}

#[test]
fn an_ignored_directory_that_was_up_to_date_may_be_rebuilt() {
    let lab = answer::lab();
    lab.project.write(".gitignore", "out/\n").write("out/answer.js", "41\n");
    lab.project.script("check.sh", "cmp answer.txt out/answer.js || cp answer.txt out/answer.js").commit();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(0);

    assert_eq!(lab.project.read("out/answer.js"), "42\n");
}

#[test]
fn a_tracked_file_that_a_check_regenerates_can_be_kept_and_verified() {
    let lab = answer::lab();
    lab.project.write("schema.json", "41\n").script("check.sh", "cp answer.txt schema.json && grep 42 schema.json");
    lab.project.commit();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(20).says("schema.json");

    lab.soluna(&["resume", "--answer", "keep"]).outcome().expect(0);
    lab.soluna(&["verify"]).outcome().expect(0);
}

cases! { expect_one_review:
    progress_in_an_ignored_log: "server.log";
    progress_in_nohups_file: "nohup.out";
}

fn expect_one_review(log: &str) {
    let lab = answer::lab();
    lab.project.write(".gitignore", "*.log\n").commit();
    lab.model.on(Executor, fix()).on(Reviewer, [shell("sleep 0.3"), review_pass()]);

    let script = r#""$0" run 'Fix it' --accept 42 2>> "$1""#;
    lab.command("sh", &["-c", script]).arg(binaries::soluna()).arg(log).outcome().expect(0);

    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}
