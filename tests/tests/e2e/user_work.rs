//! The user's own work outlasts a run, however it ends; and `undo` and `verify` after it.

use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

/// Staged, unstaged, untracked and ignored work, some of it in the file that the task owns.
fn busy_lab() -> Lab {
    let lab = answer::lab();
    let project = &lab.project;
    project.write(".gitignore", "*.local\n").write("clean.txt", "clean\n").write("gone.txt", "gone\n").commit();
    project.write("answer.txt", "41\nstaged\n").write("notes/staged.txt", "staged\n").git(&["add", "."]);
    project.write("answer.txt", b"\xef\xbb\xbf41\r\nunstaged").write("notes/staged.txt", "unstaged\n");
    project.write("untracked.txt", "untracked\n").write("settings.local", "ignored\n");
    std::fs::remove_file(project.path("gone.txt")).unwrap();
    lab
}

fn user_writes(lab: &Lab, path: &'static str, text: &'static str) -> Step {
    let project = lab.project.clone();
    meanwhile(move || {
        project.write(path, text);
    })
}

fn undo(lab: &Lab, flags: &[&str]) -> Value {
    lab.soluna(&["undo", "--yes", "--json"]).args(flags).outcome().json()
}

cases! { expect_work_to_survive:
    work_survives_a_pass: "42", |_| done(&[]), 0;
    work_survives_exhaustion: "43", |_| done(&[]), 21;
    work_survives_a_block: "43", |_| blocked("No key."), 20;
    work_survives_a_transport_error: "43", |_| http_error(400, json!({"message": "No."})), 22;
    work_survives_a_cancellation: "43", Gate::hold, 130;
    work_survives_a_kill: "43", Gate::hold, 137;
}

fn expect_work_to_survive(answer: &str, last: fn(&Gate) -> Step, code: i32) {
    let (lab, gate) = (busy_lab(), Gate::new());
    let git = Project::at(lab.project.path(".git"));
    let (mut before, git_before) = (lab.project.tree(), git.tree());
    let verdict = if code == 20 { "BLOCKED" } else { "PASS" };
    lab.model.on(
        Executor,
        [user_writes(&lab, "untracked.txt", "typed meanwhile"), write("answer.txt", answer), last(&gate)],
    );
    lab.model.on(Reviewer, [review(move |review| review["verdict"] = json!(verdict))]);

    let run = lab.run_command(&answer::task()).args(["--max-cycles", "1"]).start();
    if code > 128 {
        gate.wait_for(1);
        wait_until("the patch is recorded", || answer::log(&lab, "workers").contains("\"patch\""));
        run.signal(if code == 130 { Signal::INT } else { Signal::KILL });
    }
    run.wait().expect(code);

    assert_eq!(lab.project.read("answer.txt"), format!("{answer}\n"));
    assert_eq!(undo(&lab, &[])["reverted"], json!(["answer.txt"]));
    before.get_mut(std::path::Path::new("untracked.txt")).unwrap().1 = "typed meanwhile".into();
    assert_eq!(lab.project.tree(), before);
    assert!(git.tree() == git_before, "nothing writes to the index, or elsewhere in .git");
}

#[test]
fn an_edit_that_may_be_the_users_is_left_alone_and_can_be_kept() {
    let lab = busy_lab();
    lab.model.on(Executor, [user_writes(&lab, "clean.txt", "mine")].into_iter().chain(fix()));
    lab.model.on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(20).says("clean.txt");
    lab.soluna(&["resume"]).outcome().expect(20).says("clean.txt");
    lab.soluna(&["resume", "--answer", "keep"]).outcome().expect(0);

    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
    assert_eq!(undo(&lab, &["--all"])["reverted"], json!(["answer.txt"]));
    assert_eq!(lab.project.read("clean.txt"), "mine");
}

#[test]
fn restoring_keeps_what_it_overwrites_and_spares_a_later_edit() {
    let lab = busy_lab();
    let edits = [user_writes(&lab, "clean.txt", "mine"), user_writes(&lab, "settings.local", "mine too")];
    lab.model.on(Executor, edits.into_iter().chain(fix())).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(20);
    lab.project.write("settings.local", "after the question");

    lab.soluna(&["resume", "--answer", "restore"]).outcome().expect(20).says("settings.local");

    assert_eq!([lab.project.read("clean.txt"), lab.project.read("settings.local")], ["clean\n", "after the question"]);
    let state = Project::at(lab.state_dir()).tree();
    assert!(state.iter().any(|(path, (_, content))| path.ends_with("clean.txt") && content == b"mine"));
}

#[test]
fn an_editors_way_of_saving_is_no_alarm() {
    let lab = busy_lab();
    let project = lab.project.clone();
    let save = meanwhile(move || {
        project.write("notes/.staged.txt.swp", "swap").write("notes/new", "saved");
        std::fs::rename(project.path("notes/new"), project.path("notes/staged.txt")).unwrap();
    });
    lab.model.on(Executor, [save].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(0);

    assert_eq!(lab.project.read("notes/staged.txt"), "saved");
}

#[test]
fn an_edit_during_the_review_is_checked_and_reviewed_before_it_passes() {
    let lab = busy_lab();
    lab.model.on(Executor, fix()).on(Reviewer, [user_writes(&lab, "answer.txt", "42\nmine\n"), review_pass()]);
    lab.model.on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(0);

    assert_eq!(lab.model.roles(), [Executor, Reviewer, Reviewer]);
    assert!(lab.model.requests_of(Reviewer)[1].prompt.contains("+mine"));
    assert_eq!(undo(&lab, &["--all"])["left"], json!({"answer.txt": "it has changed since"}));
}

#[test]
fn an_edit_during_the_review_that_breaks_a_check_does_not_pass() {
    let lab = busy_lab();
    lab.model.on(Executor, fix()).on(Reviewer, [user_writes(&lab, "check.sh", "#!/bin/sh\nfalse"), review_pass()]);

    lab.run_command(&answer::task()).args(["--max-cycles", "1"]).outcome().expect(21);

    assert_eq!(lab.project.read("check.sh"), "#!/bin/sh\nfalse");
}

#[test]
fn an_edit_after_a_crash_is_not_taken_for_the_dead_workers() {
    let lab = busy_lab();
    lab.model.on(Executor, [write("answer.txt", "42"), write("clean.txt", "trespass"), Gate::new().hold()]);
    let run = lab.run_command(&answer::task()).start();
    wait_until("both patches are recorded", || answer::log(&lab, "workers").matches("\"patch\"").count() == 2);
    run.signal(Signal::KILL);
    run.wait();
    std::thread::sleep(Duration::from_millis(2100));
    lab.project.write("answer.txt", "mine").write("clean.txt", "mine");

    assert_eq!(undo(&lab, &[])["reverted"], json!([]));

    assert_eq!([lab.project.read("answer.txt"), lab.project.read("clean.txt")], ["mine", "mine"]);
}

#[test]
fn an_undo_that_is_killed_halfway_is_finished_by_the_next() {
    let lab = busy_lab();
    let before = lab.project.tree();
    lab.model.on(Executor, [write("untracked.txt", "x")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);
    lab.run(&answer::task_with(json!({"owns": ["*.txt"]}))).expect(0);

    let shim = Shim::new("soluna", &lab.project.root);
    shim.inject(&mut lab.soluna(&["undo", "--yes"]), Fault::Tear, 2).outcome().expect(137);
    assert_eq!(lab.project.read("untracked.txt"), "x\n");

    undo(&lab, &[]);
    assert_eq!(lab.project.tree(), before);
}

#[test]
fn the_user_may_commit_during_a_run() {
    let lab = busy_lab();
    let (project, before) = (lab.project.clone(), lab.project.tree());
    let commit = meanwhile(move || {
        project.commit();
    });
    lab.model.on(Executor, [write("answer.txt", "42"), commit, done(&[])]).on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    assert_eq!(result["head"], lab.project.git(&["rev-parse", "HEAD"]).trim());
    undo(&lab, &[]);
    assert_eq!(lab.project.tree(), before);
}

#[test]
fn undo_reverts_every_kind_of_change_byte_for_byte() {
    let lab = busy_lab();
    lab.project.write("data.bin", [0, 159, 146, 150]).write("was/directory", "x").write("was-file", "y");
    lab.project.write("é \"odd\"\nname", "odd").write(".gitattributes", "*.crlf text\n").write("a.crlf", "a\r\n");
    std::os::unix::fs::symlink("clean.txt", lab.project.path("link")).unwrap();
    lab.project.git(&["add", "a.crlf", "data.bin"]);
    lab.project.git(&["commit", "--message=Line endings", "a.crlf", "data.bin"]);
    let before = lab.project.tree();
    let changes = "echo 42 | tee answer.txt data.bin a.crlf é* settings.local gone.txt; chmod 600 clean.txt; ln -sfn nowhere link
        mkdir -p new/deep; mv untracked.txt was/directory new/deep; rmdir was; mv was-file was; mkdir was-file; touch was-file/x";
    lab.model.on(Executor, [shell(changes), done(&["answer.txt"])]).on(Reviewer, [review_pass()]);
    let result = lab.run(&answer::task_with(json!({"owns": ["**"]}))).expect(0).json();
    let after = lab.project.tree();
    assert_eq!(result["changed_files"].as_array().unwrap().len(), 15, "{result:#}");

    let cautious = undo(&lab, &["--dry-run"]);
    assert_eq!(cautious["reverted"], json!(["answer.txt"]));
    assert!(cautious["left"]["data.bin"].as_str().unwrap().contains("--all"));
    assert_eq!(lab.project.tree(), after);

    for _ in 0..2 {
        assert_eq!(undo(&lab, &["--all"])["left"], json!({}));
        assert_eq!(lab.project.tree(), before);
    }
    lab.soluna(&["resume"]).outcome().expect(20).says("undone");
}

#[test]
fn undo_names_what_has_changed_since_and_keeps_what_it_overwrites() {
    let lab = busy_lab();
    lab.model.on(Executor, [write("new.txt", "new")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);
    lab.run(&answer::task_with(json!({"owns": ["*.txt"]}))).expect(0);
    lab.project.write("new.txt", "mine now");

    let undone = undo(&lab, &[]);

    assert_eq!(undone["left"], json!({"new.txt": "it has changed since"}));
    assert_eq!(lab.project.read("new.txt"), "mine now");
    assert_eq!(Project::at(undone["kept_in"].as_str().unwrap()).read("answer.txt"), "42\n");
}

#[test]
fn undo_follows_no_symlink_out_of_the_workspace() {
    let lab = busy_lab();
    lab.model.on(Executor, [write("made/file", "new")].into_iter().chain(fix())).on(Reviewer, [review_pass()]);
    lab.run(&answer::task_with(json!({"owns": ["**"]}))).expect(0);
    std::fs::rename(lab.project.path("made"), lab.home.path("moved")).unwrap();
    std::os::unix::fs::symlink(lab.home.path("moved"), lab.project.path("made")).unwrap();

    undo(&lab, &[]);

    assert_eq!(lab.home.read("moved/file"), "new\n");
}

#[test]
fn verify_says_whether_a_pass_still_holds() {
    let lab = answer::lab();
    lab.project.script("check.sh", "grep -qx 42 answer.txt && test ! -e ~/broken").commit();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(0);
    lab.model.reset();
    let verify = |code| lab.soluna(&["verify", "--json"]).outcome().expect(code).json();

    lab.project.commit();
    assert_eq!(verify(0)["holds"], true);

    lab.project.write("answer.txt", "42\nunreviewed\n");
    assert_eq!(verify(20)["changed_since"], json!(["answer.txt"]));
    lab.soluna(&["resume"]).outcome().expect(20).says("changed since");

    lab.project.write("answer.txt", "42\n");
    lab.home.write("broken", "");
    let rerun = verify(20);
    assert_eq!((&rerun["changed_since"], &rerun["checks"][0]["status"]), (&json!([]), &json!("failed")));
    assert!(lab.model.requests().is_empty());
}

#[test]
fn a_failed_review_is_asked_again_once_the_user_has_mended_its_cause() {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Fixer, [done(&[])]);
    lab.model.on(Reviewer, [review_fail("README.md must say 42")]).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(21);

    lab.project.write("README.md", "42\n");

    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(lab.model.roles(), [Executor, Reviewer, Fixer, Reviewer]);
}

#[test]
fn a_second_executor_does_not_take_the_firsts_work_for_the_users() {
    let lab = answer::lab();
    lab.model.on(Executor, [write("half.txt", "half"), http_error(400, json!({"message": "No."}))]);
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);
    lab.run(&answer::task_with(json!({"owns": ["*.txt"]}))).expect(22);

    lab.soluna(&["resume"]).outcome().expect(0);

    assert!(lab.model.requests_of(Executor).pop().unwrap().prompt.contains("SO FAR BY THIS RUN\nhalf.txt\n"));
}
