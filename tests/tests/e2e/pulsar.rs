//! Pulsar mode: the card, the lanes, the verdicts and the ledger.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use soluna_tests::prelude::*;

use crate::answer::{self, fix, wrong_fix};

const FILES: [&str; 3] = ["card.txt", "ledger.txt", "phase-state.txt"];

/// A lab, and the private directory of its task as the specification derives it.
struct Pulsar {
    lab: Lab,
    task: Value,
    directory: PathBuf,
    card: String,
}

impl Pulsar {
    fn new(fields: Value) -> Self {
        let (lab, mut task) = (answer::lab(), answer::task_with(fields));
        task["mode"] = json!("pulsar");
        let oracle = lab.command("python3", &["-c", include_str!("pulsar_card.py")]).input(task.to_string()).outcome();
        let (directory, card) = oracle.expect(0).stdout.split_once('\n').unwrap();
        Self { directory: directory.into(), card: card.into(), lab, task }
    }

    fn mechanical() -> Self {
        Self::new(json!({"flags": ["mechanical"]}))
    }

    fn run(&self, answer: &str) -> Outcome {
        self.lab.run_command(&self.task).args(["--answer", answer]).outcome()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.join(name)).unwrap()
    }

    /// The finished phases with their attempts, once the ledger is known to be well-formed.
    fn phases(&self) -> String {
        let ledger = self.read("ledger.txt");
        let mut events = Vec::new();
        for (entry, number) in ledger.split("EVENT ").skip(1).zip(1..) {
            let lines: Vec<_> = entry.lines().collect();
            let mark = if number % 2 == 1 { "started" } else { "finished" };
            assert!(lines[0].starts_with(&format!("{number}: {} {mark},", lines[3])), "{ledger}");
            events.push((
                format!("event={number} attempt={} phase={} state={mark}\n", lines[6], lines[3]),
                format!("{}{}", lines[3], lines[6]),
            ));
        }
        assert_eq!(self.read("phase-state.txt"), events.last().unwrap().0);
        let finished =
            events.chunks_exact(2).map(|pair| Some(pair[0].1.clone()).filter(|phase| *phase == pair[1].1).unwrap());
        finished.collect::<Vec<_>>().join(" ")
    }

    fn archives(&self) -> Vec<PathBuf> {
        let prefix = format!("{}-", self.directory.display());
        let siblings =
            fs::read_dir(self.directory.parent().unwrap()).into_iter().flatten().map(|entry| entry.unwrap().path());
        siblings.filter(|path| path.to_str().unwrap().starts_with(&prefix)).collect()
    }

    fn models(&self) -> Vec<String> {
        self.lab.model.conversations().into_iter().map(|worker| worker.model).collect()
    }
}

/// The directory is in the real `/tmp`, as specified.
impl Drop for Pulsar {
    fn drop(&mut self) {
        self.archives().iter().chain([&self.directory]).for_each(|path| drop(fs::remove_dir_all(path)));
    }
}

const FIRST_PASS: &str = "freeze0 preflight0 route0 implementation1 verification1 review1 complete1";
const SECOND_PASS: &str =
    "freeze0 preflight0 route0 implementation1 verification1 review1 implementation2 verification2 review2 complete2";

fn probe(lane: &str) -> Step {
    answer(
        json!({"fully_specified": true, "mechanical": true, "exact_checks": true, "flags": [], "facts": "one line", "lane": lane}),
    )
}

#[test]
fn the_card_and_its_key_equal_an_independent_computation() {
    let pulsar = Pulsar::new(json!({
        "goal": " Cafe\u{301}\r\nnext\rlast 👩‍🚀 ",
        "acceptance_criteria": ["tab\t bell\u{7} del\u{7f} \u{2028} \"q\" \\ /", "\u{1112}\u{1161}\u{11ab}\nEVENT 9: complete finished"],
        "constraints": ["A\u{30a}"],
        "checks": [{"argv": ["grep", "-c", "4[12] *$", "answer.txt"]}],
        "flags": ["mechanical"],
    }));
    pulsar.lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    pulsar.run("").expect(0);

    assert_eq!((pulsar.read("card.txt"), pulsar.phases()), (pulsar.card.clone(), FIRST_PASS.into()));
    let mode = |path: PathBuf| fs::metadata(path).unwrap().mode() & 0o777;
    assert_eq!([pulsar.directory.clone(), pulsar.directory.join("..")].map(mode), [0o700; 2]);
    assert_eq!(FILES.map(|name| mode(pulsar.directory.join(name))), [0o600; 3]);
    assert_eq!(fs::read_dir(&pulsar.directory).unwrap().count(), 3);
}

#[test]
fn flags_and_checks_select_the_lane() {
    for (fields, model) in [
        (json!({"flags": ["mechanical"]}), "gpt-6-luna"),
        (json!({"flags": ["mechanical", "moderate ambiguity"]}), "gpt-6.2-sol"),
        (json!({"flags": ["mechanical"], "checks": []}), "gpt-6.2-sol"),
        (json!({"flags": ["deep-diagnosis"]}), "gpt-6.3-astra"),
    ] {
        let pulsar = Pulsar::new(fields);
        pulsar.lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);
        pulsar.run("").expect(0);
        assert_eq!((pulsar.models(), pulsar.phases()), (vec![model.into(), "gpt-6.2-sol".into()], FIRST_PASS.into()));
        let ledger = pulsar.read("ledger.txt");
        assert!(
            ledger.contains("astra/gpt-6.3-astra/medium (in the catalog: yes)")
                && ledger.contains("primary/unknown/unknown/unknown; Codex 0.177.4")
        );
        assert!(
            ledger.contains(&format!("effort: executor/{model}/")) && ledger.contains("id: executor/unknown/unknown/0"),
            "{ledger}"
        );
        assert!(!ledger.contains("found 41") && !ledger.contains("ROLE:"));
    }
}

#[test]
fn two_read_only_probes_settle_an_ambiguous_lane_and_disagreement_selects_sol() {
    for (second, model) in [("luna", "gpt-6-luna"), ("sol", "gpt-6.2-sol")] {
        let (pulsar, together) = (Pulsar::new(json!({})), Gate::new());
        let probes = pulsar.lab.model.on(Probe, [together.hold(), shell("touch probed"), probe("luna")]);
        probes.on(Probe, [together.hold(), probe(second)]).on(Executor, fix()).on(Reviewer, [review_pass()]);

        let running = pulsar.lab.run_command(&pulsar.task).start();
        together.wait_for(2);
        together.open();
        running.wait().expect(0);

        let (mut models, workers) = (pulsar.models(), pulsar.lab.model.conversations());
        models[..2].sort();
        assert_eq!(models, ["gpt-6-luna", "gpt-6.2-sol", model, "gpt-6.2-sol"]);
        assert!(pulsar.read("ledger.txt").contains("effort: probe/gpt-6-luna/max; probe/gpt-6.2-sol/high"));
        assert!(workers[0].prompt == workers[1].prompt && workers[0].prompt.contains(pulsar.card.trim()));
        assert_eq!((pulsar.phases().as_str(), pulsar.lab.project.exists("probed")), (FIRST_PASS, false));
    }
}

#[test]
fn fix_first_starts_a_second_attempt_and_the_scorecard_has_observed_values_only() {
    let pulsar = Pulsar::mechanical();
    let model = pulsar.lab.model.on(Executor, fix()).on(Fixer, wrong_fix("42\nwhy"));
    model.on(Reviewer, [review_fail("say why")]).on(Reviewer, [review_pass()]);

    pulsar.run("").expect(0);

    let ledger = pulsar.read("ledger.txt");
    let verdicts: Vec<_> = ledger
        .lines()
        .filter_map(|line| line.strip_prefix("- Final reviewer verdict: "))
        .filter(|verdict| *verdict != "unknown")
        .collect();
    assert_eq!((pulsar.phases().as_str(), verdicts), (SECOND_PASS, vec!["fix-first", "ship", "ship"]));
    let printed = pulsar.lab.soluna(&["evidence", "--scorecard"]).outcome();
    let scorecard = printed.expect(0).json();
    assert_eq!(printed.stdout.lines().count(), 1);
    let expected = json!({"schema_version": 1, "trial": 1, "strategy": "pulsar", "acceptance_checks": ["./check.sh"], "accepted": true,
        "first_pass_accepted": false, "rework_required": true, "model_calls": 4, "input_tokens": 6000});
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&scorecard[key], value, "{key}"));
    let route = &scorecard["route_evidence"][0];
    assert_eq!([&route["role"], &route["effort"], &route["expected_effort"]], ["executor", "unknown", "max"]);
    assert_eq!(route["task_id"], pulsar.lab.model.conversations()[0].thread);
}

#[test]
fn rethink_asks_to_archive_and_archiving_deletes_nothing() {
    let pulsar = Pulsar::mechanical();
    pulsar.lab.model.on(Executor, fix()).on(Reviewer, [review(|review| review["verdict"] = json!("rethink"))]);

    assert_eq!(pulsar.run("").expect(20).json()["question"]["options"], json!(["archive"]));
    assert_eq!(pulsar.phases(), "freeze0 preflight0 route0 implementation1 verification1 review1");
    assert!(pulsar.read("ledger.txt").ends_with("verdict: rethink\n\n"));
    let before = FILES.map(|name| pulsar.read(name));

    pulsar.lab.soluna(&["resume", "--answer", "archive"]).outcome().expect(130);
    assert_eq!(FILES.map(|name| fs::read_to_string(pulsar.archives()[0].join(name)).unwrap()), before);
    assert!(!pulsar.directory.exists() && pulsar.lab.project.read("answer.txt") == "42\n");
}

#[test]
fn a_matching_run_asks_its_question_before_any_write() {
    let pulsar = Pulsar::mechanical();
    let model = pulsar.lab.model.on(Executor, [http_error(404, json!({"code": "model_not_found", "message": "no"}))]);
    model.on(Executor, fix()).on(Reviewer, [review_pass()]);
    let first = pulsar.run("").expect(22).json();
    let stored = || [&pulsar.directory, &pulsar.lab.state_dir()].map(|directory| Project::at(directory).tree());
    let before = stored();

    let question =
        json!({"text": "Resume this Pulsar run or archive it and start a new one?", "options": ["resume", "archive"]});
    assert_eq!((&pulsar.run("").expect(20).json()["question"], stored()), (&question, before));

    assert_eq!(pulsar.run("resume").expect(0).json()["run_id"], first["run_id"]);
    assert_ne!(pulsar.run("archive").expect(0).json()["run_id"], first["run_id"]);
    assert_eq!((pulsar.archives().len(), pulsar.phases().as_str()), (1, FIRST_PASS));
}

#[test]
fn killed_at_any_write_of_its_ledger_it_resumes_at_the_first_unfinished_phase() {
    let script = |pulsar: &Pulsar| {
        pulsar.lab.model.on(Probe, [probe("luna")]).on(Executor, fix()).on(Reviewer, [review_pass()]);
        Shim::new("soluna", &pulsar.directory)
    };
    let clean = Pulsar::new(json!({}));
    let shim = script(&clean);
    shim.observe(&mut clean.lab.run_command(&clean.task)).outcome().expect(0);
    let writes: Vec<_> = shim
        .calls()
        .iter()
        .enumerate()
        .filter(|(_, call)| call.starts_with("write") && call.contains("ledger"))
        .map(|(index, _)| index)
        .collect();
    assert_eq!(writes.len(), 14);

    // Each of these would finish a phase.
    for &index in writes.iter().skip(1).step_by(2) {
        let pulsar = Pulsar::new(json!({}));
        script(&pulsar).inject(&mut pulsar.lab.run_command(&pulsar.task), Fault::Kill, index).outcome().expect(137);
        pulsar.lab.expect_no_processes();

        pulsar.run("resume").expect(0);
        assert_eq!((pulsar.phases(), pulsar.read("card.txt")), (FIRST_PASS.into(), pulsar.card.clone()));
        let answered = |role| pulsar.lab.model.requests_of(role).len();
        assert!(answered(Executor) <= 3 && answered(Reviewer) <= 2, "{:?}", pulsar.lab.model.roles());
    }
}

#[test]
fn an_unsafe_run_directory_is_refused_and_left_as_it_is() {
    let pulsar = Pulsar::mechanical();
    pulsar.lab.model.on(Executor, [http_error(404, json!({"code": "model_not_found", "message": "no"}))]);
    pulsar.run("").expect(22);
    let elsewhere = pulsar.lab.home.path("elsewhere");
    fs::write(&elsewhere, "mine").unwrap();

    fs::remove_file(pulsar.directory.join("ledger.txt")).unwrap();
    symlink(&elsewhere, pulsar.directory.join("ledger.txt")).unwrap();
    pulsar.run("archive").expect(20).says("ledger.txt is a symlink");
    fs::set_permissions(&pulsar.directory, fs::Permissions::from_mode(0o755)).unwrap();
    pulsar.lab.soluna(&["resume"]).outcome().expect(20).says("has loose permissions");

    assert_eq!(
        (fs::read_to_string(elsewhere).unwrap().as_str(), pulsar.directory.metadata().unwrap().mode() & 0o777),
        ("mine", 0o755)
    );
    assert_eq!(pulsar.lab.model.roles(), [Executor]);
}

#[test]
fn a_high_risk_reviewers_repair_gets_fresh_checks_and_a_fresh_reviewer() {
    let pulsar = Pulsar::new(json!({"flags": ["mechanical"], "confirm": ["Publish"]}));
    pulsar
        .lab
        .model
        .on(Executor, fix())
        .on(Reviewer, [write("answer.txt", "42\ntidy"), review_pass()])
        .on(Reviewer, [review_pass()]);

    pulsar.run("").expect(20).says("Allow this action? Publish");
    let result = pulsar.lab.soluna(&["resume", "--answer", "yes"]).outcome().expect(0).json();

    assert_eq!((pulsar.lab.model.roles(), pulsar.phases()), (vec![Executor, Reviewer, Reviewer], SECOND_PASS.into()));
    assert_eq!((&result["cycles"], pulsar.lab.project.read("answer.txt").as_str()), (&json!(2), "42\ntidy\n"));
}

#[test]
fn packets_run_together_in_the_selected_lane() {
    let packets = ["a", "b"].map(|id| json!({"id": id, "objective": "Write", "owns": [id]}));
    let (pulsar, together) = (
        Pulsar::new(json!({"flags": ["integration"], "owns": ["a", "b"], "checks": [], "packets": packets})),
        Gate::new(),
    );
    for id in ["a", "b"] {
        pulsar.lab.model.on_packet(Executor, id, [together.hold(), write(id, id), done(&[id])]);
    }
    pulsar.lab.model.on(Reviewer, [review_pass()]);

    let running = pulsar.lab.run_command(&pulsar.task).start();
    together.wait_for(2);
    together.open();

    running.wait().expect(0);
    assert_eq!((pulsar.models(), pulsar.phases()), (vec!["gpt-6.2-sol".into(); 3], FIRST_PASS.into()));
}

#[test]
fn a_self_review_needs_the_policy_and_is_never_a_pass() {
    let pulsar = Pulsar::mechanical();
    let unavailable = http_error(404, json!({"code": "model_not_found", "message": "The model does not exist"}));
    pulsar
        .lab
        .model
        .on(Executor, fix())
        .on(Reviewer, [reroute("gpt-6-luna"), review_pass()])
        .on(Reviewer, [unavailable]);
    let resume = || pulsar.lab.soluna(&["resume"]).outcome();
    assert_eq!(pulsar.run("").expect(22).says("rerouted").json()["review"], Value::Null);
    resume().expect(22).says("does not exist");

    pulsar.lab.policy("pulsar.self_review = true");
    let dispatch = resume().expect(24).json()["dispatch"].clone();
    let (token, review) = (dispatch["token"].as_str().unwrap(), passing_review(&dispatch["schema"]).to_string());
    let result = pulsar
        .lab
        .soluna(&["submit", "--token", token, "--agent", "me", "--answer", &review])
        .outcome()
        .expect(25)
        .json();

    assert_eq!((&result["status"], pulsar.phases().as_str()), (&json!("SELF_REVIEWED"), FIRST_PASS));
    assert!(pulsar.read("ledger.txt").ends_with("ship (a self-review by the commander, not a fresh reviewer)\n\n"));
    let scorecard = pulsar.lab.soluna(&["evidence", "--scorecard"]).outcome().json();
    assert_eq!((&scorecard["accepted"], scorecard.get("input_tokens")), (&json!(false), None));
}

#[test]
fn resuming_an_exhausted_run_invents_no_attempt() {
    let pulsar = Pulsar::mechanical();
    pulsar.lab.policy("limits.max_cycles = 1");
    pulsar.lab.model.on(Executor, wrong_fix("43")).on(Fixer, fix()).on(Reviewer, [review_pass()]);

    pulsar.run("").expect(21);
    pulsar.run("resume").expect(0);

    assert_eq!(pulsar.phases(), SECOND_PASS);
    assert!(
        pulsar
            .read("ledger.txt")
            .contains("fix-first (by the controller, on its own evidence; no reviewer was called)")
    );
}
