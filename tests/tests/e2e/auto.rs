//! Auto mode: routing, plans, parallel packets, escalation and context.

use soluna_tests::prelude::*;

use crate::answer::{self, fix, wrong_fix};

const PARTS: [(&str, &[&str]); 6] =
    [("a", &[]), ("b", &[]), ("c", &[]), ("d", &["a"]), ("e", &["a", "b"]), ("f", &["d", "e", "c"])];

fn packet(id: &str, depends_on: &[&str]) -> Value {
    json!({
        "id": id,
        "objective": format!("Write {id}"),
        "owns": [format!("{id}/**")],
        "depends_on": depends_on,
        "checks": [{"argv": ["grep", "-q", "good", format!("{id}/part")]}],
    })
}

fn plan() -> Step {
    answer(json!({"packets": PARTS.map(|(id, depends_on)| packet(id, depends_on))}))
}

fn large_task() -> Value {
    json!({"goal": "Build six parts", "acceptance_criteria": PARTS.map(|(id, _)| format!("Part {id} is good"))})
}

fn task_of(packets: &[Value]) -> Value {
    json!({"goal": "Build the parts", "acceptance_criteria": ["They are good"], "packets": packets})
}

fn part(id: &str, text: &str) -> Vec<Step> {
    let file = format!("{id}/part");
    vec![write(&file, text), done(&[&file])]
}

/// A lab in which every worker that has no other script does good work.
fn lab() -> Lab {
    let lab = Lab::new();
    lab.project.write("README.md", "Parts\n").commit();
    lab.model.otherwise(|request| match request.role {
        Planner => vec![plan()],
        Reviewer => vec![review_pass()],
        _ => part(request.packet.as_ref().unwrap(), "good"),
    });
    lab
}

fn after(gate: &Gate, steps: Vec<Step>) -> Vec<Step> {
    [gate.hold()].into_iter().chain(steps).collect()
}

fn workers_of(lab: &Lab, packet: &str) -> Vec<Request> {
    lab.model.conversations().into_iter().filter(|worker| worker.packet.as_deref() == Some(packet)).collect()
}

fn events(lab: &Lab, log: &str, kind: &str) -> Vec<Value> {
    let run = std::fs::read_dir(lab.state_dir().join("runs")).unwrap().next().unwrap().unwrap().path();
    let lines = std::fs::read_to_string(run.join(log)).unwrap();
    lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()?["event"].get(kind).cloned()).collect()
}

#[test]
fn one_call_is_planned_run_in_parallel_repaired_and_passed() {
    let lab = lab();
    let (together, slow) = (Gate::new(), Gate::new());
    lab.install().model.on(Commander, [call("mcp__soluna.run", large_task()), say("Done.")]);
    lab.model.on_packet(Executor, "a", after(&together, part("a", "good")));
    lab.model.on_packet(Executor, "b", after(&together, part("b", "bad")));
    lab.model.on_packet(Executor, "c", after(&slow, part("c", "good")));

    let commander = lab.commander(Sandbox::WorkspaceWrite).start();
    together.wait_for(2);
    slow.wait_for(1);
    together.open();
    wait_until("b's first check has failed", || events(&lab, "verification.jsonl", "check_ended").len() >= 2);
    slow.open();
    commander.wait().expect(0);

    let requests = lab.model.requests_of(Commander);
    let result = requests[1].tool_json();
    assert_eq!((requests.len(), &result["status"], &result["cycles"]), (2, &json!("PASS"), &json!(2)), "{result}");
    let routes = |role| {
        lab.model
            .conversations()
            .into_iter()
            .filter(|worker| worker.role == role)
            .map(|worker| worker.model)
            .collect::<Vec<_>>()
    };
    assert_eq!([routes(Planner), routes(Reviewer), routes(Fixer)], [["gpt-6.2-sol"], ["gpt-6.2-sol"], ["gpt-6-luna"]]);
    assert_eq!(routes(Executor), ["gpt-6-luna"; 6]);
    assert!(workers_of(&lab, "e")[0].prompt.contains("- a changed: a/part\n- b changed: b/part"));
    assert!(
        PARTS.iter().all(|(id, _)| lab.model.requests_of(Reviewer)[0].prompt.contains(&format!("+++ b/{id}/part")))
    );
    let stable = |id| workers_of(&lab, id)[0].prompt.split("\nPACKET: ").next().unwrap().to_owned();
    assert!(stable("a") == stable("f") && stable("a").contains("Part f is good"));
}

#[test]
fn killed_halfway_it_resumes_and_repeats_no_finished_packet() {
    let lab = lab();
    let gate = Gate::new();
    lab.model.on_packet(Executor, "c", after(&gate, vec![])).on_packet(Executor, "c", part("c", "good"));

    let running = lab.run_command(&large_task()).start();
    gate.wait_for(1);
    // Dependants of `a` and `b` do not wait for `c`, which started with them.
    wait_until("all that can finish has", || events(&lab, "verification.jsonl", "check_ended").len() == 4);
    running.signal(Signal::KILL);
    running.wait();
    lab.expect_no_processes();

    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(PARTS.map(|(id, _)| workers_of(&lab, id).len()), [1, 1, 2, 1, 1, 1]);
    assert_eq!(lab.model.requests_of(Planner).len(), 1);
}

#[test]
fn a_check_that_failed_beside_a_writer_costs_no_repair_until_it_fails_on_a_quiet_tree() {
    let lab = lab();
    let (scratched, gate) = (Gate::new(), Gate::new());
    let mut a = packet("a", &[]);
    a["checks"] = json!([{"argv": ["test", "!", "-e", "b/halfway"]}]);
    lab.model.on_packet(Executor, "a", after(&scratched, part("a", "good")));
    lab.model.on_packet(
        Executor,
        "b",
        [write("b/halfway", "x"), gate.hold(), delete("b/halfway")].into_iter().chain(part("b", "good")),
    );

    let running = lab.run_command(&task_of(&[a, packet("b", &[])])).start();
    gate.wait_for(1);
    scratched.open();
    wait_until("a's check has failed", || events(&lab, "verification.jsonl", "check_ended").len() == 3);
    assert_eq!(events(&lab, "verification.jsonl", "check_ended")[2]["result"]["status"], "failed");
    gate.open();

    running.wait().expect(0);
    assert_eq!(lab.model.roles(), [Executor, Executor, Reviewer]);
}

#[test]
fn checks_that_get_in_each_others_way_cost_no_repair() {
    let lab = lab();
    // Once its part is written, each check holds a lock until the other has run into it.
    let script = "test -e $1/part || exit 1; cd $TMPDIR; mkdir lock || { touch clashed; exit 1; }; \
                  until test -e clashed; do sleep 0.05; done; rmdir lock";
    lab.project.script("build.sh", script).commit();
    let packets = ["a", "b"]
        .map(|id| json!({"id": id, "objective": "Write", "owns": [id], "checks": [{"argv": ["./build.sh", id]}]}));
    let gate = Gate::new();
    for id in ["a", "b"] {
        lab.model.on_packet(Executor, id, after(&gate, part(id, "good")));
    }

    let running = lab.run_command(&task_of(&packets)).start();
    gate.wait_for(2);
    gate.open();

    running.wait().expect(0);
    assert_eq!(lab.model.roles(), [Executor, Executor, Reviewer]);
}

#[test]
fn a_failed_packet_stops_only_its_dependants() {
    let lab = lab();
    lab.model.on_packet(Executor, "a", part("a", "bad")).on_packet(Fixer, "a", [done(&[])]).on_packet(
        Fixer,
        "a",
        part("a", "good"),
    );

    let result = lab.run(&task_of(&[packet("a", &[]), packet("b", &["a"]), packet("c", &[])])).expect(21).json();

    let statuses =
        json!([{"id": "a", "status": "failed"}, {"id": "b", "status": "waiting"}, {"id": "c", "status": "done"}]);
    assert_eq!((&result["packets"], lab.project.read("c/part").as_str()), (&statuses, "good\n"));
    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(["a", "b", "c"].map(|id| workers_of(&lab, id).len()), [3, 1, 1]);
}

#[test]
fn final_checks_run_once_and_one_fixer_gets_every_finding() {
    let lab = lab();
    let shared = json!([{"argv": ["true"]}]);
    let packets = ["a", "b"].map(|id| json!({"id": id, "objective": "Write", "owns": [id], "checks": shared}));
    let two_findings = review(|review| {
        review["verdict"] = json!("FAIL");
        review["findings"] =
            json!(["a", "b"].map(|id| json!({"severity": "high", "location": id, "issue": format!("{id} is thin")})));
    });
    lab.model.on(Reviewer, [two_findings]).on(Reviewer, [review_pass()]).on(Fixer, part("b", "better"));

    lab.run(&task_of(&packets)).expect(0);

    assert_eq!(lab.model.roles(), [Executor, Executor, Reviewer, Fixer, Reviewer]);
    let prompts: Vec<_> = lab.model.conversations().into_iter().map(|worker| worker.prompt).collect();
    assert!(prompts[3].contains("a is thin") && prompts[3].contains("b is thin"));
    assert!(prompts[4].contains("CHANGED SINCE THAT REVIEW\nb/part\n"));
    let finals =
        events(&lab, "verification.jsonl", "check_started").into_iter().filter(|check| check["purpose"] == "final");
    assert_eq!(finals.count(), 2, "one for each review");
}

#[test]
fn an_invalid_plan_goes_back_once_with_all_its_problems() {
    let lab = lab();
    let invalid = || answer(json!({"packets": [packet("a", &["b"]), packet("b", &["a"]), packet("z", &["nobody"])]}));
    let mut task = large_task();
    task["owns"] = json!(PARTS.map(|(id, _)| id));
    lab.model.on(Planner, [invalid()]).on(Planner, [invalid()]).on(Planner, [plan()]);

    lab.run(&task).expect(21).says("second plan is invalid too");

    assert_eq!(lab.model.roles(), [Planner, Planner]);
    for problem in ["a cycle joins a, b", "`nobody` is missing", "wider than the task's scope, for example at `z/"] {
        assert!(lab.model.conversations()[1].prompt.contains(problem), "{problem}");
    }
}

#[test]
fn a_plan_changes_nothing_and_can_be_edited_and_run() {
    let lab = lab();
    let before = lab.project.tree();
    let mut packets = PARTS.map(|(id, depends_on)| packet(id, depends_on));
    packets[0]["files"] = json!(["README.md", "."]);
    lab.model.on(Planner, [answer(json!({"packets": packets}))]);

    let mut planned = lab.soluna(&["plan", "--packet", "-"]).input(large_task().to_string()).outcome().expect(0).json();

    assert_eq!((lab.model.roles(), lab.project.tree()), (vec![Planner], before));
    assert_eq!(planned["packets"][0]["files"], json!(["README.md"]));
    planned["packets"].as_array_mut().unwrap().truncate(2);
    assert_eq!(lab.run(&planned).expect(0).json()["changed_files"], json!(["a/part", "b/part"]));
    assert_eq!(lab.model.roles(), [Planner, Executor, Executor, Reviewer]);
}

#[test]
fn a_failed_repair_escalates_to_sol_and_the_result_says_so() {
    let lab = answer::lab();
    lab.model.on(Executor, wrong_fix("1")).on(Fixer, wrong_fix("2")).on(Fixer, fix()).on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    let models: Vec<_> = lab.model.conversations().into_iter().map(|worker| worker.model).collect();
    assert_eq!(models, ["gpt-6-luna", "gpt-6-luna", "gpt-6.2-sol", "gpt-6-luna"]);
    assert_eq!(result["escalated_to"], "gpt-6.2-sol");
    assert!(events(&lab, "lifecycle.jsonl", "moved").contains(&json!("escalating")));
}

#[test]
fn the_smallest_task_stays_local_for_a_commander_and_the_riskiest_gets_sol_at_xhigh() {
    let lab = lab();
    let tiny = json!({"goal": "Fix a typo", "acceptance_criteria": ["It is gone"]});
    assert_eq!(lab.mcp(Sandbox::WorkspaceWrite).call("run", tiny.clone())["status"], "LOCAL");
    assert_eq!(lab.run(&tiny).expect(0).json()["level"], "L0");
    assert_eq!(lab.model.roles(), [Executor, Reviewer]);

    let risky =
        json!({"goal": "迁移数据", "acceptance_criteria": ["完成"], "risk": "high", "packets": [packet("a", &[])]});
    assert_eq!(lab.run(&risky).expect(0).json()["level"], "L5");
    assert_eq!(lab.model.conversations()[3].effort, "xhigh");
}

#[test]
fn context_is_the_named_files_sorted_and_hashed_up_to_the_soft_limit() {
    let lab = answer::lab();
    lab.project
        .write("b.md", "second")
        .write("a.md", "first")
        .write("c.md", "long ".repeat(100))
        .write("unnamed.md", "unnamed");
    lab.policy("context.soft_tokens = 50").model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    lab.run(&answer::task_with(json!({"files": ["c.md", "b.md", "./a.md", "a.md"]}))).expect(0);

    let prompt = &lab.model.conversations()[0].prompt;
    let files: Vec<_> = prompt.split("\nFILE ").skip(1).collect();
    assert_eq!(files[0], "a.md (SHA-256 a7937b64b8caa58f)\n```\nfirst\n```\n");
    assert!(files[1].contains("second") && files[2].contains("about 125 tokens (an estimate)") && files.len() == 3);
    assert!(!prompt.contains("long long") && !prompt.contains("unnamed"));
}

#[test]
fn unfit_context_files_are_refused_by_name() {
    let lab = answer::lab();
    lab.project
        .write(".env", "A=b")
        .write("image.png", b"\x89PNG\0")
        .write("huge.txt", "x".repeat(300_000))
        .write("real/a.txt", "a");
    std::os::unix::fs::symlink("real", lab.project.path("link")).unwrap();
    let refusals = [
        ("/etc/hosts", "is absolute"),
        ("../x", "leaves its directory"),
        ("link/a.txt", "is a symlink"),
        (".env", "is a secret file"),
        ("image.png", "is binary"),
        ("huge.txt", "is oversized"),
        ("real", "is not a file"),
    ];

    let outcome = lab.run(&answer::task_with(json!({"files": refusals.map(|(name, _)| name)})));

    for (name, why) in refusals {
        outcome.expect(23).says(&format!("`{name}` {why}"));
    }
}

#[test]
fn a_packet_that_strays_beside_other_writers_is_caught() {
    for admits in [true, false] {
        let (lab, gate) = (lab(), Gate::new());
        lab.project.write("docs/guide.md", "Guide\n").commit();
        let named: &[&str] = if admits { &["a/part", "docs/guide.md"] } else { &["a/part"] };
        lab.model.on_packet(
            Executor,
            "a",
            [shell("echo strayed > docs/guide.md"), write("a/part", "good"), done(named)],
        );
        lab.model.on_packet(Executor, "b", after(&gate, part("b", "good")));

        let running = lab.run_command(&task_of(&[packet("a", &[]), packet("b", &[])])).start();
        gate.wait_for(1);
        wait_until("a has ended", || events(&lab, "verification.jsonl", "check_ended").len() > 2);
        gate.open();

        let (code, guide) = if admits { (0, "Guide\n") } else { (20, "strayed\n") };
        running.wait().expect(code);
        assert_eq!(
            (lab.project.read("docs/guide.md").as_str(), workers_of(&lab, "a").len()),
            (guide, 1 + usize::from(admits))
        );
    }
}

#[test]
fn a_file_that_a_writer_makes_beside_a_check_is_no_by_product() {
    let (lab, gate) = (lab(), Gate::new());
    lab.model.on_packet(
        Executor,
        "b",
        [gate.hold(), shell("echo {} > settings.json")].into_iter().chain(part("b", "good")),
    );

    let running = lab.run_command(&task_of(&[packet("a", &[]), packet("b", &[])])).start();
    gate.wait_for(1);
    wait_until("a's check has ended", || events(&lab, "verification.jsonl", "check_ended").len() > 2);
    gate.open();

    assert_eq!(running.wait().expect(20).json()["out_of_scope"], json!(["settings.json"]));
}

#[test]
fn a_planners_check_that_cannot_run_is_advisory_also_after_resuming() {
    for program in ["python9", "./scripts/absent.sh"] {
        let lab = lab();
        let mut only = packet("a", &[]);
        only["checks"] = json!([{"argv": [program]}]);
        lab.model.on(Planner, [answer(json!({"packets": [only]}))]).on(Fixer, part("a", "better"));
        lab.model.on(Reviewer, [review_fail("Too thin")]).on(Reviewer, [review_pass()]);
        lab.run_command(&large_task()).args(["--max-cycles", "1"]).outcome().expect(21).says("Too thin");

        let check = &lab.soluna(&["resume"]).outcome().expect(0).json()["checks"][0];

        assert_eq!((&check["status"], &check["required"]), (&json!("missing"), &json!(false)));
    }
}

#[test]
fn a_planners_check_that_has_run_cannot_be_made_advisory() {
    for sabotage in ["chmod -x a/gate", "echo 'touch ~/outside' > a/part"] {
        let lab = lab();
        lab.project.script("a/gate", "test \"$(cat a/part)\" = good || sh a/part").commit();
        let mut only = packet("a", &[]);
        only["checks"] = json!([{"argv": ["a/gate"]}]);
        lab.model.on(Planner, [answer(json!({"packets": [only]}))]).on(Fixer, [shell(sabotage), done(&[])]);
        lab.model.on(Reviewer, [review_fail("Too thin")]).on(Reviewer, [review_pass()]);

        let result = lab.run_command(&large_task()).args(["--max-cycles", "2"]).outcome().json();

        assert!(result["status"] != "PASS" && result["checks"][0]["required"] == true, "{result:#}");
    }
}
