//! What a person sees and is asked in a terminal.

use soluna_tests::prelude::*;

use crate::answer;
use crate::views_scenes::{Terminal, assert_in_order, passing, stray};

const RUN: &str = "soluna run 'Fix the answer' --accept 'It is 42' --owns answer.txt --check ./check.sh";

#[test]
fn a_run_shows_its_worker_live_and_ends_in_a_summary() {
    let gate = Gate::new();
    let lab = passing([shell(&format!("echo {}", "long ".repeat(40))), gate.hold()]);
    let terminal = Terminal::open(&lab, 80);

    let live = terminal.start(RUN).wait_for("$ echo long");
    assert_in_order(
        &live,
        &["baseline", "failed", "executor", "gpt-6-luna", "0:", "$ echo long", "…\n", "cycle 1/3", "so far"],
    );
    gate.open();

    let screen = terminal.wait_for("exit=0");
    assert_in_order(
        &screen,
        &[
            "✓ PASS  Fix the answer",
            "a check went from red to green · 1 cycle",
            "Criteria  ✓ It is 42\n            Read the change",
            "Checks    ✓ ./check.sh  passed, failed before",
            "Files     modified  +1  -1  answer.txt",
            "Cost      $0.0004 for 2 workers and 4,200 tokens",
            "Estimate:",
            "Next      soluna report ",
        ],
    );
    assert!(!screen.contains("so far"), "the board was left behind:\n{screen}");
    assert!(terminal.has_colour());

    terminal.start("NO_COLOR=1 soluna watch").wait_for("exit=0");
    assert!(!terminal.has_colour());
}

#[test]
fn a_workers_text_cannot_drive_the_terminal() {
    const TITLE: &str = "\x1b]2;driven\x07\u{9b}2J";
    let (lab, gate) = (answer::lab(), Gate::new());
    let claim = json!({"outcome": "DONE", "summary": TITLE, "changed_files": ["answer.txt"]});
    lab.model
        .on(
            Executor,
            [write("answer.txt", &format!("42\n{TITLE}")), shell(&format!(": '{TITLE}'")), gate.hold(), answer(claim)],
        )
        .on(Reviewer, [review(|review| review["criteria"]["c1"]["evidence"] = json!(TITLE))]);
    let terminal = Terminal::open(&lab, 200);
    let spelled = r"\u{1b}]2;driven\u{7}\u{9b}2J";

    terminal.start(RUN).wait_for(spelled);
    gate.open();
    assert_eq!(terminal.wait_for("exit=0").matches(spelled).count(), 2);
    assert_eq!(terminal.start("soluna evidence").wait_for("exit=0").matches(spelled).count(), 3);
    terminal.start("soluna status 2 --json | grep driven").wait_for(r"\u001b]2;driven\u0007\u009b2J");
    assert_ne!(terminal.tmux(&["display", "-p", "#{pane_title}"]).trim(), "driven");
}

#[test]
fn a_question_is_asked_and_its_answer_carries_the_run_on() {
    let lab = stray();
    let terminal = Terminal::open(&lab, 80);

    let asked = terminal.start(RUN).wait_for("Answer keep, restore, or Enter");
    assert_in_order(&asked, &["BLOCKED", "notes.md", "outside the scope", "--answer keep", "--answer restore"]);
    terminal.interrupt().wait_for("exit=130");

    terminal.start("soluna resume").wait_for("Answer keep");
    terminal.enter("").wait_for("exit=20");

    terminal.start("soluna resume").wait_for("Answer keep");
    assert_in_order(&terminal.enter("what").enter("K").wait_for("exit=0"), &["what", "Answer keep", "✓ PASS"]);
    assert_eq!(lab.project.read("notes.md"), "stray\n");
}

#[test]
fn undo_and_clean_ask_first() {
    let lab = passing([]);
    lab.run(&answer::task()).expect(0);
    let terminal = Terminal::open(&lab, 80);

    terminal.start("soluna verify").wait_for("still holds");
    terminal.wait_for("exit=0");
    assert_in_order(&terminal.start("soluna undo").wait_for("[y/N]"), &["Would revert 1 file", "answer.txt"]);
    terminal.enter("").wait_for("exit=130");
    assert_eq!(lab.project.read("answer.txt"), "42\n");
    terminal.start("soluna undo").wait_for("[y/N]");
    assert_in_order(&terminal.enter("y").wait_for("exit=0"), &["Reverted 1 file", "kept in"]);
    assert_eq!(lab.project.read("answer.txt"), "41\n");

    terminal.start("soluna clean --older-than 0").wait_for("[y/N]");
    assert_in_order(&terminal.interrupt().wait_for("exit=130"), &["PASS (undone)", "copies of replaced files"]);
    terminal.start("soluna clean --older-than 0").wait_for("[y/N]");
    assert!(terminal.enter("yes").wait_for("exit=0").contains("Removed 1 run"));
}

#[test]
fn ctrl_c_cancels_a_run_but_only_leaves_a_watch() {
    let gate = Gate::new();
    let lab = passing([gate.hold()]);
    let terminal = Terminal::open(&lab, 80);
    let elsewhere = lab.run_command(&answer::task()).start();
    gate.wait_for(1);

    terminal.start("soluna watch").wait_for("thinking");
    assert!(terminal.interrupt().wait_for("exit=130").contains("The run goes on"));
    lab.soluna(&["status"]).outcome().says("RUNNING");
    drop(elsewhere);

    terminal.start("soluna resume");
    gate.wait_for(2);
    assert_in_order(&terminal.interrupt().wait_for("exit=130"), &["CANCELLED", "At least $0", "soluna resume"]);
}

#[test]
fn ctrl_c_works_while_a_task_is_being_typed() {
    let lab = Lab::new();
    let terminal = Terminal::open(&lab, 80);
    terminal.start("soluna run --packet -").wait_for("Ctrl-D");
    terminal.interrupt().wait_for("exit=130");
}

#[test]
fn a_plan_is_drawn_for_people_and_saved_for_run() {
    let (lab, task) = crate::views_scenes::packets();
    lab.scratch.write("task.json", task.to_string());
    let terminal = Terminal::open(&lab, 200);

    let screen = terminal.start("soluna plan --packet ../task.json").wait_for("exit=0");

    assert_in_order(&screen, &["3 packets in 3 waves", "Wave 1", "Write a.txt", "Wave 3", "after a, b · owns c.txt"]);
    let saved = screen.split("soluna run --packet ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!(lab.soluna(&["classify", "--packet", saved]).outcome().json()["level"], "L3");
    let refused = terminal.start("soluna run 'No criteria'").wait_for("exit=23");
    assert!(refused.contains("--accept: say how") && !refused.contains('{'), "{refused}");
}
