//! The smallest project with a failing check: a file that should say 42.

use soluna_tests::prelude::*;

pub fn lab() -> Lab {
    stage(Lab::new())
}

pub fn stage(lab: Lab) -> Lab {
    let check = "grep -qx 42 answer.txt || { echo \"found $(cat answer.txt)\"; exit 1; }";
    lab.project.write("answer.txt", "41\n").script("check.sh", check).commit();
    lab
}

pub fn task() -> Value {
    json!({
        "goal": "Fix the answer",
        "acceptance_criteria": ["It is 42"],
        "owns": ["answer.txt"],
        "checks": [{"argv": ["./check.sh"]}],
    })
}

/// [`task`] with some fields added or replaced.
pub fn task_with(fields: Value) -> Value {
    let mut task = task();
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    task
}

pub fn fix() -> [Step; 2] {
    wrong_fix("42")
}

pub fn wrong_fix(answer: &str) -> [Step; 2] {
    [write("answer.txt", answer), done(&["answer.txt"])]
}

/// What the lab's only run has written to one of its logs so far. Nothing, before there is a run.
pub fn log(lab: &Lab, name: &str) -> String {
    let runs = std::fs::read_dir(lab.state_dir().join("runs")).into_iter().flatten().flatten();
    let logs = runs.filter_map(|run| std::fs::read(run.path().join(format!("{name}.jsonl"))).ok());
    logs.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}
