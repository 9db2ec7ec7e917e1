//! What checks and tools write is no alarm, and what the user saves meanwhile is not taken for it.

use soluna_tests::binaries;
use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

const SAVED: &str = "an hour of work\n";

/// A run of `task` whose first check lasts until the user has saved `notes.txt`.
fn save_during_recon(lab: &Lab, task: &Value) -> Outcome {
    lab.project.script("check.sh", "until [ -e ~/saved ]; do sleep 0.05; done; grep -qx 42 answer.txt");
    lab.project.git(&["commit", "--message=Wait", "check.sh"]);
    let run = lab.run_command(task).start();
    wait_until("recon runs the check", || answer::log(lab, "verification").contains("check_started"));
    lab.project.write("notes.txt", SAVED);
    lab.home.write("saved", "");
    run.wait()
}

cases! { expect_the_save_to_survive:
    new_file_saved_during_recon_and_patched: None, write("notes.txt", "x"), "answer.txt", None;
    new_file_saved_during_recon_and_overwritten: None, shell("echo x > notes.txt"), "answer.txt", Some(RESTORE);
    draft_saved_during_recon_and_overwritten: Some("draft"), shell("echo x > notes.txt"), "answer.txt", Some(RESTORE);
    draft_saved_during_recon_and_worked_on: Some("draft"), write("notes.txt", "x"), "**", Some(&["undo", "--yes"]);
}

const RESTORE: &[&str] = &["resume", "--answer", "restore"];

fn expect_the_save_to_survive(draft: Option<&str>, edit: Step, owns: &str, way_back: Option<&[&str]>) {
    let lab = answer::lab();
    if let Some(draft) = draft {
        lab.project.write("notes.txt", draft);
    }
    lab.model.on(Executor, [edit].into_iter().chain(fix())).on(Fixer, [done(&[])]).on(Reviewer, [review_pass()]);

    let outcome = save_during_recon(&lab, &answer::task_with(json!({"mode": "cycle", "owns": [owns]})));

    outcome.expect(if way_back == Some(RESTORE) { 20 } else { 0 });
    if let Some(arguments) = way_back {
        lab.soluna(arguments).outcome().expect(0);
    }
    assert_eq!(lab.project.read("notes.txt"), SAVED);
}

cases! { expect_no_alarm:
    generated_source: "echo '#define V 1' > version.h";
    report_of_each_run: "date +%N > report.json";
    ignored_database: "date +%N >> local.db";
    incremental_build_into_an_ignored_directory: "cmp -s answer.txt out/answer.js || cp answer.txt out/answer.js";
}

/// The check does `effect`, and the worker runs the check too, before its fix.
fn expect_no_alarm(effect: &str) {
    let lab = answer::lab();
    lab.project.write(".gitignore", "out/\nlocal.db\n").write("out/answer.js", "41\n").write("local.db", "");
    lab.project.script("check.sh", &format!("{effect}; grep -qx 42 answer.txt")).commit();
    lab.model.on(Executor, [shell("./check.sh")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    assert_eq!((&result["changed_files"], lab.model.roles()), (&json!(["answer.txt"]), vec![Executor, Reviewer]));
    lab.soluna(&["verify"]).outcome().expect(0);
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
