//! Task files and policies as people write them: right, wrong, and saved in every way.

use soluna_tests::prelude::*;

use crate::answer;

fn run_file(lab: &Lab, bytes: impl AsRef<[u8]>) -> Outcome {
    lab.soluna(&["run", "--packet", "-"]).input(bytes).outcome()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn every_problem_is_named_by_its_field_before_anything_is_spent() {
    let lab = answer::lab();
    let task = json!({
        "goal": " ",
        "acceptance_criteria": ["fine", 7],
        "constraint": ["x"],
        "owns": ["../up", "src/[", "src"],
        "checks": [{"argv": "cargo test"}, {"argv": ["curl", "x"], "cwd": "/etc", "timeout_s": 0}],
        "files": ["absent.txt"],
        "mode": "turbo",
    });

    let result = lab.run(&task).expect(23).says("did you mean `constraints`?").json();

    let fields: Vec<_> =
        result["problems"].as_array().unwrap().iter().map(|problem| problem["field"].as_str().unwrap()).collect();
    let shapes = ["acceptance_criteria[1]", "constraint", "checks[0].argv", "checks[1].timeout_s", "mode"];
    assert_eq!(
        fields,
        [&shapes[..], &["goal", "owns[0]", "owns[1]", "checks[1].argv", "checks[1].cwd", "files[0]"]].concat()
    );
    assert_eq!(result["status"], "INVALID_INPUT");
    assert!(lab.model.requests().is_empty() && !lab.state_dir().exists());
}

#[test]
fn a_file_that_is_no_task_says_why() {
    let lab = answer::lab();
    let packets = vec![json!({"id": "a", "objective": "b", "owns": ["c"]}); 501];
    let with = |fields| answer::task_with(fields).to_string().into_bytes();
    for (bytes, why) in [
        (b" \r\n".to_vec(), "is empty"),
        (b"{\"goal\": \"a\",}".to_vec(), "not valid JSON: trailing comma at line 1"),
        (b"{\"goal\": \"a\", \"goal\": \"b\"}".to_vec(), "duplicate entry"),
        (b"goal: a\n  b: [".to_vec(), "not valid YAML"),
        (b"Please fix the answer".to_vec(), "expected an object with fields"),
        (b"{}".to_vec(), "acceptance_criteria: is required"),
        (b"goal: caf\xe9".to_vec(), "save it as UTF-8"),
        (with(json!({"context": "x".repeat(1 << 20)})), "limit of 1 MiB"),
        (with(json!({"context": "x".repeat(600_000)})), "past the hard limit of 128000"),
        (with(json!({"acceptance_criteria": vec!["c"; 201]})), "the limit is 200"),
        (with(json!({"packets": packets})), "the limit is 500"),
    ] {
        run_file(&lab, bytes).expect(23).says(why);
    }
    lab.soluna(&["run", "--packet", "absent.json"]).outcome().expect(23).says("absent.json");
    lab.soluna(&["run", "--max-cycles", "many"]).outcome().expect(23).says("--max-cycles");
    assert!(lab.model.requests().is_empty());
}

#[test]
fn a_task_reads_the_same_however_it_was_saved() {
    let lab = answer::lab();
    let task = json!({"goal": "修正 la réponse", "acceptance_criteria": ["Это 42"], "risk": "medium"});
    let json = format!("{task:#}\n");
    let yaml = "goal: 修正 la réponse\nacceptance_criteria:\n  - Это 42\nrisk: Medium\ncontext:\n";
    let read = |bytes: &[u8]| lab.soluna(&["plan", "--packet", "-"]).input(bytes).outcome().expect(0).json();
    let clean = read(json.as_bytes());
    assert_eq!((&clean["goal"], &clean["acceptance_criteria"]), (&task["goal"], &task["acceptance_criteria"]));

    for text in [&json, yaml] {
        let windows = text.replace('\n', "\r\n");
        for bytes in [
            format!("\u{feff}{windows}").into_bytes(),
            utf16(&windows, u16::to_le_bytes),
            utf16(text, u16::to_be_bytes),
        ] {
            assert_eq!(read(&bytes), clean);
        }
    }
}

#[test]
fn a_policy_is_read_in_any_encoding_and_its_faults_name_the_file() {
    let lab = answer::lab();
    let classify = || lab.soluna(&["classify", "Fix it", "--accept", "Fixed", "--json"]).outcome();
    lab.policy("[limits]\nmax_cycle = 2");
    classify().expect(23).says("config.toml: limits.max_cycle");
    lab.policy("\n[limits");
    classify().expect(23).says("not valid TOML at line 2");

    std::fs::write(lab.policy_file(), utf16("[routing]\r\nthresholds = [0, 0, 9, 9, 9]\r\n", u16::to_le_bytes))
        .unwrap();
    assert_eq!(classify().expect(0).json()["level"], "L2");
}

#[test]
fn a_repository_can_add_checks_and_protection_but_no_permission() {
    let lab = answer::lab();
    lab.project.write(".soluna.toml", "[sandbox]\nnetwork = true");
    lab.run(&answer::task()).expect(23).says(".soluna.toml: sandbox: unknown field");

    lab.project.write(".soluna.toml", "protect = ['check.sh']\nchecks = [{ argv = ['false'] }]").commit();
    lab.model.on(Executor, answer::fix()).on(Fixer, [done(&[])]);
    lab.run(&answer::task()).expect(21).says("The check `false` fails");
    assert!(lab.model.conversations()[0].prompt.contains("PROTECTED PATHS\ncheck.sh"));
}
