//! Crashes and full disks at every write to the store, and processes that race.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

const RACERS: usize = 20;

cases! { expect_recovery:
    killed_before_every_write: Fault::Kill, |_, _| true;
    killed_halfway_through_a_write_to_each_file: Fault::Tear, is_telling;
    disk_full_at_a_write_to_each_file: Fault::DiskFull, is_telling;
}

/// The last write to each file, and every one that records a worker.
fn is_telling(call: &String, later: &[String]) -> bool {
    call.ends_with("workers.jsonl") || !(later.contains(call) || call.contains(".run.json"))
}

fn expect_recovery(fault: Fault, is_tried: fn(&String, &[String]) -> bool) {
    let calls = trial(fault, usize::MAX);
    assert!(calls.len() > 30, "{calls:#?}");
    // To the next process, a fault at a sync is one at the call beside it.
    let is_tried = |&index: &usize| !calls[index].starts_with("sync") && is_tried(&calls[index], &calls[index + 1..]);
    let writes = Mutex::new((0..calls.len()).filter(is_tried));
    let next = || writes.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(index) = next() {
                    trial(fault, index);
                }
            });
        }
    });
}

/// A run that meets `fault` at the call `index`, and is then brought to its PASS. Returns its calls.
fn trial(fault: Fault, index: usize) -> Vec<String> {
    let lab = answer::lab();
    lab.project.write("answer.txt", "uncommitted\n");
    let before = lab.project.tree();
    let shim = Arc::new(Shim::new("soluna", lab.state_dir()));
    let answers = Arc::new(AtomicUsize::new(0));
    let counted = |answer: Step| {
        let answers = answers.clone();
        react(move |_| {
            answers.fetch_add(1, SeqCst);
            [answer.clone()]
        })
    };
    // An answer that races the fault would be neither finished nor unfinished, so it waits for a quiet store.
    let unless_struck = |answer: Step| {
        let (shim, answer) = (shim.clone(), counted(answer));
        react(move |_| {
            let mut calls = 0;
            while calls != shim.calls().len() {
                calls = shim.calls().len();
                thread::sleep(Duration::from_millis(150));
            }
            [if calls > index { dropped_stream() } else { answer.clone() }]
        })
    };
    lab.model.on(Executor, [write("answer.txt", "42"), unless_struck(done(&["answer.txt"]))]);
    lab.model.on(Reviewer, [unless_struck(review_pass())]);

    let first = shim.inject(&mut lab.run_command(&answer::task()), fault, index).outcome();

    let calls = shim.calls();
    let at = format!("{fault:?} at {index}, {:?}, gave {first}", calls.get(index));
    let expected = match fault {
        _ if calls.len() <= index => 0,
        Fault::Kill | Fault::Tear => 137,
        Fault::DiskFull | Fault::DiskFullUntilUnlink => 20,
    };
    assert_eq!(first.code, expected, "{at}");
    assert!(expected != 20 || first.stdout.contains("No space left"), "{at}");
    lab.expect_no_processes();

    let has_spent = !lab.model.requests().is_empty();
    lab.model.reset().on(Executor, [write("answer.txt", "42"), counted(done(&["answer.txt"]))]);
    lab.model.on(Reviewer, [counted(review_pass())]);
    let has_begun = answer::log(&lab, "lifecycle").contains('\n');
    assert!(has_begun || !has_spent, "{at}");
    let second = if has_begun { lab.soluna(&["resume"]).outcome() } else { lab.run(&answer::task()) };
    assert_eq!(second.code, 0, "{at}\nand then {second}");
    assert_eq!(answers.load(SeqCst), 2, "a finished call was repeated: {at}");
    // If the record of the patch is what was lost, the change has no known author.
    lab.soluna(&["undo", "--yes", "--all"]).outcome().expect(0);
    assert_eq!(lab.project.tree(), before, "{at}");
    calls
}

#[test]
fn a_disk_that_fills_up_still_has_room_for_an_answer_that_is_paid_for() {
    let staged = || {
        let lab = answer::lab();
        lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);
        (Shim::new("soluna", lab.state_dir()), lab)
    };
    let (shim, lab) = staged();
    shim.observe(&mut lab.run_command(&answer::task())).outcome().expect(0);
    let calls = shim.calls();
    let last = calls.iter().rposition(|call| call.starts_with("write") && call.ends_with("workers.jsonl")).unwrap();
    let (shim, lab) = staged();

    shim.inject(&mut lab.run_command(&answer::task()), Fault::DiskFullUntilUnlink, last)
        .outcome()
        .expect(20)
        .says("is full");

    assert_eq!(lab.soluna(&["resume"]).outcome().expect(0).json()["usage"]["lower_bound"], false);
    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

cases! { expect_to_open_after_damage:
    torn_last_line: "workers.jsonl", |text| text + "{\"seq\": 9";
    torn_committed_line: "lifecycle.jsonl", |text| text[..text.len() - 9].to_owned();
    zeros_after_a_power_cut: "workspace.jsonl", |text| text + "\0\0\0\0\n\0\0";
    empty_summary: "run.json", |_| String::new();
}

fn expect_to_open_after_damage(file: &str, damage: fn(String) -> String) {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Reviewer, [http_error(400, json!({}))]).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(22);
    let run = run_directory(&lab);
    run.write(file, damage(run.read(file)));

    lab.soluna(&["resume"]).outcome().expect(0);

    assert_eq!(lab.model.roles(), [Executor, Reviewer, Reviewer]);
    lab.soluna(&["verify"]).outcome().expect(0);
}

/// Of the racers, one must reach the gate and pass, and the rest be refused meanwhile.
fn expect_one_winner(lab: &Lab, gate: &Gate, mut racers: Vec<Running>) {
    gate.wait_for(1);
    wait_until("the losers have left", || {
        racers.iter_mut().map(Running::has_ended).filter(|ended| !ended).count() == 1
    });
    gate.open();
    let (winners, losers): (Vec<_>, Vec<_>) = racers.into_iter().map(Running::wait).partition(|racer| racer.code == 0);
    assert_eq!(winners.len(), 1, "{losers:#?}");
    for loser in losers {
        loser.expect(20).says("soluna cancel");
    }
    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

#[test]
fn twenty_runs_in_one_workspace_or_below_it_start_one_writer() {
    let (lab, gate) = (answer::lab(), Gate::new());
    let below = Project::at(lab.project.path("below"));
    lab.model.on(Executor, [gate.hold()].into_iter().chain(fix())).on(Reviewer, [review_pass()]);
    let task = answer::task_with(json!({"checks": []}));

    let places = [&lab.project.root, &below.root].into_iter().cycle().take(RACERS);
    expect_one_winner(&lab, &gate, places.map(|place| lab.run_command(&task).current_dir(place).start()).collect());
}

#[test]
fn twenty_resumes_of_one_run_start_one_writer_and_lose_no_event() {
    let (lab, gate) = (answer::lab(), Gate::new());
    lab.run(&answer::task()).expect(22);
    lab.model.reset().on(Executor, [gate.hold()].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    expect_one_winner(&lab, &gate, (0..RACERS).map(|_| lab.soluna(&["resume"]).start()).collect());

    expect_every_event_once(&lab);
}

#[test]
fn twenty_cancels_and_undos_of_one_run_revert_it_once() {
    let (lab, gate) = (answer::lab(), Gate::new());
    lab.model.on(Executor, [write("answer.txt", "42"), gate.hold()]);
    let run = lab.run_command(&answer::task()).start();
    wait_until("the patch is recorded", || answer::log(&lab, "workers").contains("\"patch\""));
    run.signal(Signal::KILL);
    run.wait();

    let commands = [&["cancel"][..], &["undo", "--yes"]].into_iter().cycle().take(RACERS);
    let racers: Vec<_> = commands.map(|arguments| lab.soluna(arguments).start()).collect();

    for racer in racers.into_iter().map(Running::wait).filter(|racer| racer.code != 0) {
        racer.expect(20).says("Wait for it");
    }
    lab.soluna(&["undo", "--yes"]).outcome().expect(0);
    assert_eq!(lab.project.read("answer.txt"), "41\n");
    expect_every_event_once(&lab);
}

fn expect_every_event_once(lab: &Lab) {
    let number = |json: &str, field: &str| serde_json::from_str::<Value>(json).unwrap()[field].as_u64().unwrap();
    let logs =
        ["lifecycle", "workers", "workspace", "verification", "reviews"].map(|name| answer::log(lab, name)).concat();
    let mut numbers: Vec<_> = logs.lines().map(|line| number(line, "seq")).collect();
    numbers.sort_unstable();
    let revision = number(&run_directory(lab).read("run.json"), "revision");
    assert_eq!(numbers, Vec::from_iter(1..=revision));
}

fn run_directory(lab: &Lab) -> Project {
    Project::at(lab.state_dir().join("runs").join(lab.only_run()))
}
