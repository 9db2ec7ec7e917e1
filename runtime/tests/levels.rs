//! The classifier on varied tasks, each in English and in Chinese.

use serde_json::json;
use soluna::domain::classify::classify;
use soluna::domain::settings::Routing;
use soluna::domain::task::Task;

fn labelled() -> Vec<(&'static str, [Task; 2])> {
    let rows = include_str!("levels.txt").lines().filter(|line| !line.starts_with('#'));
    let read = |row: &'static str| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let [level, criteria, owns, checks, risk, flags, english, chinese] = cells[..] else { panic!("{row}") };
        let words = |cell: &'static str| cell.split_whitespace().collect::<Vec<_>>();
        let task = |goal: &str| {
            json!({
                "goal": goal,
                "acceptance_criteria": vec![goal; criteria.parse().unwrap()],
                "owns": (!owns.is_empty()).then(|| words(owns)),
                "checks": vec![json!({"argv": ["make"]}); checks.parse().unwrap()],
                "risk": risk,
                "flags": words(flags),
            })
        };
        (level, [english, chinese].map(|goal| serde_json::from_value(task(goal)).unwrap()))
    };
    rows.map(read).collect()
}

#[test]
fn each_task_gets_its_level_in_both_languages() {
    let tasks = labelled();
    assert!(tasks.len() >= 60);
    let wrong = tasks.iter().flat_map(|(level, tasks)| tasks.iter().map(move |task| (level, task))).filter_map(
        |(level, task)| {
            let classification = classify(task, &Routing::default());
            (classification.level.to_string() != *level)
                .then(|| format!("{} should be {level}, not {classification}", task.goal))
        },
    );
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn sensitive_words_never_lower_a_level_and_thresholds_are_policy() {
    for (_, [task, _]) in labelled() {
        let level = |task: &Task, thresholds| classify(task, &Routing { thresholds }).level;
        let usual = Routing::default().thresholds;
        let alarming = Task { goal: format!("{} with the Production password", task.goal), ..task.clone() };
        assert!(level(&alarming, usual) >= level(&task, usual));
        assert_eq!(level(&task, [0; 5]).to_string(), "L5");
    }
}
