//! The skill and the roles, as a commander meets them.

use soluna_tests::prelude::*;
use soluna_tests::{binaries, budget};

use crate::support::*;

#[test]
fn the_skill_is_short_and_its_links_lead_somewhere() {
    let skill = Project::at(binaries::checkout().join("skills/soluna"));
    let text = skill.read("SKILL.md");
    let tokens = budget::tokens(&text);
    assert!(tokens <= budget::SKILL, "{tokens} tokens");
    let mut links: Vec<_> = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0).collect();
    links.sort_unstable();
    let references = skill.tree().into_keys().filter(|path| path.parent() == Some("references".as_ref()));
    assert_eq!(links, references.map(|path| path.display().to_string()).collect::<Vec<_>>());
}

#[test]
fn naming_the_skill_gives_it_to_the_commander() {
    let lab = Lab::new();
    lab.install().model.otherwise(|_| vec![say("Read.")]);
    lab.codex(&["exec", "--ephemeral", "Use $soluna:soluna"]).outcome().expect(0);
    assert!(lab.model.requests()[0].mentions("Only `PASS` is success"));
}

#[test]
fn the_example_task_is_valid() {
    let lab = Lab::new();
    let guide =
        lab.install().home.read(lab.data("marketplace/plugins/soluna/skills/soluna/references/writing-a-task.md"));
    let example = guide.split("```").nth(1).unwrap().trim_start_matches("json");
    lab.project.write("src/auth/session.rs", "").commit();
    lab.soluna(&["classify", "--packet", "-"]).input(example).outcome().expect(0);
}

#[test]
fn the_roles_name_no_model() {
    let lab = Lab::new();
    let settings = lab.install().settings();
    for role in ["planner", "executor", "reviewer", "fixer"] {
        let file = settings["agents"][format!("soluna_{role}")]["config_file"].as_str().unwrap();
        let role: Value = toml_edit::de::from_str(&lab.home.read(file)).unwrap();
        assert!(role.as_object().unwrap().keys().all(|key| !key.starts_with("model")), "{role}");
    }
}
