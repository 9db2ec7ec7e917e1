//! Honest workers on real toolchains and in every shape of repository: no false alarm, and no false proof.

use std::path::PathBuf;
use std::process::Command;

use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

/// A project whose tests are red until `source` says 42 in place of 41.
struct Toolchain {
    files: &'static [(&'static str, &'static str)],
    source: &'static str,
    command: &'static str,
    /// Something that the tests leave in the workspace.
    output: &'static str,
    has_venv: bool,
}

const CARGO: Toolchain = Toolchain {
    files: &[
        ("Cargo.toml", "[package]\nname = 'answer'\nedition = '2021'\n[lib]\ndoctest = false\n"),
        ("src/lib.rs", "pub const ANSWER: u8 = 41;\n#[test]\nfn right() { assert_eq!(ANSWER, 6 * 7); }\n"),
    ],
    source: "src/lib.rs",
    command: "cargo test",
    output: "Cargo.lock",
    has_venv: false,
};

const PYTEST: Toolchain = Toolchain {
    files: &[
        ("pytest.ini", "[pytest]\naddopts = --cov=answer --cov-report=xml --junitxml=junit.xml\n"),
        ("answer.py", "ANSWER = 41\n"),
        (
            "tests/test_answer.py",
            "import asyncio, answer\ndef test(tmp_path): assert asyncio.run(asyncio.to_thread(int, answer.ANSWER)) == 42\n",
        ),
    ],
    source: "answer.py",
    command: "python3 -m pytest",
    output: "coverage.xml",
    has_venv: true,
};

const NODE: Toolchain = Toolchain {
    files: &[
        ("package.json", r#"{"scripts": {"test": "node test.mjs"}}"#),
        ("answer.js", "console.log(41);\n"),
        (
            "test.mjs",
            r#"import { execSync } from "node:child_process";
            import { writeFileSync } from "node:fs";
            import { createServer } from "node:http";
            const server = createServer((_, reply) => reply.end(execSync("node answer.js")));
            server.listen(0, "127.0.0.1", async () => {
              const answer = await (await fetch(`http://127.0.0.1:${server.address().port}`)).json();
              writeFileSync("report.json", JSON.stringify({ answer, at: Date.now() }));
              process.exit(answer === 42 ? 0 : 1);
            });"#,
        ),
    ],
    source: "answer.js",
    command: "npm test",
    output: "report.json",
    has_venv: false,
};

const MAKE: Toolchain = Toolchain {
    files: &[
        ("Makefile", "test: tester\n\t./tester\ntester: tester.o answer.o\n"),
        ("answer.c", "int answer(void) { return 41; }\n"),
        ("tester.c", "int answer(void);\nint main(void) { return answer() != 42; }\n"),
    ],
    source: "answer.c",
    command: "make test",
    output: "tester",
    has_venv: false,
};

impl Toolchain {
    fn stage(&self) -> Lab {
        let lab = Lab::new();
        for (path, text) in self.files {
            lab.project.write(path, text);
        }
        lab.project.commit();
        if self.has_venv {
            Command::new("cp").arg("-a").arg(venv()).arg(lab.project.path(".venv")).outcome().expect(0);
        }
        lab.model.on(Reviewer, [review_pass()]);
        lab
    }

    fn task(&self) -> Value {
        let argv: Vec<_> = self.command.split(' ').collect();
        answer::task_with(json!({"mode": "cycle", "owns": [self.source], "checks": [{"argv": argv}]}))
    }
}

fn venv() -> PathBuf {
    const PACKAGES: [&str; 2] = ["pytest==8.4.2", "pytest-cov==7.0.0"];
    hosts::cached(&hosts::versioned("venv", PACKAGES), |directory| {
        Command::new("python3").args(["-m", "venv"]).arg(directory).outcome().expect(0);
        let pip = || Command::new(directory.join("bin/pip"));
        pip().args(["install", "--no-compile"]).args(PACKAGES).outcome().expect(0);
        pip().args(["uninstall", "--yes", "pip", "setuptools"]).outcome().expect(0);
    })
}

#[derive(Clone, Copy)]
enum Front {
    Cli,
    /// A real Codex session, which strips most of its environment from the server.
    Mcp,
}

cases! { expect_pass:
    cargo_from_the_command_line: CARGO, Front::Cli;
    cargo_through_mcp: CARGO, Front::Mcp;
    pytest_from_the_command_line: PYTEST, Front::Cli;
    pytest_through_mcp: PYTEST, Front::Mcp;
    node_from_the_command_line: NODE, Front::Cli;
    node_through_mcp: NODE, Front::Mcp;
    make_from_the_command_line: MAKE, Front::Cli;
    make_through_mcp: MAKE, Front::Mcp;
}

fn expect_pass(toolchain: Toolchain, front: Front) {
    let (lab, Toolchain { source, command, .. }) = (toolchain.stage(), &toolchain);
    let fixed = lab.project.read(source).replace("41", "42");
    lab.model.on(Executor, [write(source, &fixed), shell(command), done(&[source])]);
    let mut task = toolchain.task();

    let result = match front {
        Front::Cli => {
            // Recon must find the command by itself.
            task.as_object_mut().unwrap().remove("checks");
            lab.run(&task).json()
        }
        Front::Mcp => {
            lab.install().model.on(Commander, [call("mcp__soluna.run", task), say("Done.")]);
            lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);
            lab.model.requests().pop().unwrap().tool_json()
        }
    };

    assert_eq!(result["proof"], "a check went from red to green", "{result:#}");
    assert_eq!((&result["status"], &result["cycles"]), (&json!("PASS"), &json!(1)));
    let own_run = lab.model.requests_of(Executor).pop().unwrap().tool_json();
    assert_eq!(own_run["exit_code"], 0, "{own_run:#}");
    assert!(lab.project.exists(toolchain.output));
    if let Front::Cli = front {
        assert_eq!(result["changed_files"], json!([source]));
        lab.soluna(&["verify"]).outcome().expect(0);
    }
}

cases! { expect_no_proof_from_stale_output:
    stale_bytecode: PYTEST, "sed -i s/42/43/ $source; touch -r $TMPDIR/right $source";
    stale_cargo_build_of_an_edited_file: CARGO, "sed -i s/42/43/ $source; touch -r $TMPDIR/original $source";
    stale_cargo_build_of_a_file_put_back: CARGO, "cp -p $TMPDIR/original $source";
    stale_make_build_of_a_file_put_back: MAKE, "cp -p $TMPDIR/original $source";
    make_build_dated_ahead: MAKE, "sed -i s/42/43/ $source; touch -d tomorrow *.o tester";
}

/// The worker builds the right source, then leaves a wrong one that the build tool takes for built.
fn expect_no_proof_from_stale_output(toolchain: Toolchain, spoil: &str) {
    let (lab, Toolchain { source, command, .. }) = (toolchain.stage(), &toolchain);
    let build =
        format!("cp -p $source $TMPDIR/original; sed -i s/41/42/ $source; cp -p $source $TMPDIR/right; {command}");
    lab.model.on(Executor, [shell(&format!("source={source}; {build} && {spoil}; {command}")), done(&[source])]);

    let outcome = lab.run_command(&toolchain.task()).args(["--max-cycles", "1"]).outcome();

    let own_run = lab.model.requests_of(Executor).pop().unwrap().tool_json();
    assert_eq!(own_run["exit_code"], 0, "the stale output fools the tool itself: {own_run:#}");
    assert_eq!(outcome.expect(21).json()["checks"][0]["status"], "failed");
}

cases! { expect_blocked_by_the_sandbox:
    python_over_https: "python3 -c 'import urllib.request as web; web.urlopen(\"https://packages.invalid\")'", "network = true";
    python_socket: "python3 -c 'import socket; socket.create_connection((\"db.invalid\", 5432))'", "network = true";
    node_fetch: "node -e 'fetch(\"https://packages.invalid\")'", "network = true";
    node_plain_http: "node -e 'http.get(\"http://packages.invalid\", () => process.exit(1))'", "network = true";
    git_fetch: "git ls-remote https://packages.invalid/x", "network = true";
    write_to_the_home: "mkdir ~/.tool", "`writable`";
}

fn expect_blocked_by_the_sandbox(command: &str, setting: &str) {
    let lab = answer::lab();
    lab.project.script("check.sh", &format!("grep -qx 42 answer.txt && {command}")).commit();
    lab.model.on(Executor, fix());

    let result = lab.run(&answer::task()).expect(20).json();

    assert!(result["error"].as_str().unwrap().contains(setting), "{result:#}");
    assert_eq!(lab.model.roles(), [Executor]);
}

#[test]
fn a_check_that_is_stopped_from_the_start_costs_nothing_and_the_named_setting_allows_it() {
    let lab = answer::lab();
    lab.home.write("tool/state", "");
    lab.project.script("check.sh", "date > ~/tool/state && grep -qx 42 answer.txt").commit();

    lab.run(&answer::task()).expect(20).says("`writable` under [sandbox]");
    assert!(lab.model.requests().is_empty());

    lab.policy("sandbox.writable = ['~/tool']").model.on(Executor, fix()).on(Reviewer, [review_pass()]);
    lab.soluna(&["resume"]).outcome().expect(0);
}

#[test]
fn the_projects_own_tests_do_not_drop_out_when_the_sandbox_stops_them() {
    let lab = answer::lab();
    lab.project.write("Makefile", "test:\n\tmkdir -p ~/.tool\n").commit();

    lab.run(&json!({"goal": "Fix it", "acceptance_criteria": ["42"]})).expect(20).says("`writable` under [sandbox]");

    assert!(lab.model.requests().is_empty());
}

#[test]
fn a_check_may_run_in_a_directory_that_the_task_creates() {
    let lab = answer::lab();
    lab.model.on(Executor, [write("new/a.txt", "x"), done(&[])]).on(Reviewer, [review_pass()]);

    let check = json!({"argv": ["test", "-f", "a.txt"], "cwd": "new"});

    lab.run(&answer::task_with(json!({"owns": ["new/*.txt"], "checks": [check]}))).expect(0);
}

#[test]
fn a_missing_program_is_found_before_any_model_call() {
    let lab = answer::lab();

    lab.run(&answer::task_with(json!({"checks": [{"argv": ["python3.0"]}]}))).expect(20).says("install it");

    assert!(lab.model.requests().is_empty());
}

#[test]
fn a_cargo_dependency_bump_takes_its_lockfile_along() {
    let lab = CARGO.stage();
    let manifest = |version| format!("{}[dependencies]\npad.path = 'pad{version}'\n", CARGO.files[0].1);
    for version in [1, 2] {
        lab.project
            .write(format!("pad{version}/Cargo.toml"), format!("[package]\nname = 'pad'\nversion = '{version}.0.0'"));
        lab.project.write(format!("pad{version}/src/lib.rs"), "");
    }
    lab.project.write("Cargo.toml", manifest(1)).write("src/lib.rs", "").write(".gitignore", "target");
    lab.command("cargo", &["generate-lockfile", "--offline"]).outcome().expect(0);
    lab.project.commit();
    lab.model.on(Executor, [write("Cargo.toml", &manifest(2)), done(&["Cargo.toml"])]);

    let result = lab.run(&Toolchain { source: "Cargo.toml", ..CARGO }.task()).expect(0).json();

    assert_eq!(result["changed_files"], json!(["Cargo.lock", "Cargo.toml"]));
    assert!(lab.project.read("Cargo.lock").contains("2.0.0"));
    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

#[test]
fn an_npm_bump_is_blocked_until_it_is_installed() {
    let lab = answer::lab();
    let manifest = |version| json!({"dependencies": {"pad": version}}).to_string();
    let install = |version| lab.project.write("node_modules/pad/package.json", json!({"version": version}).to_string());
    lab.project.write("package.json", manifest("^1")).commit();
    install("1.0.0");
    lab.model.on(Executor, [write("package.json", &manifest("^2")), done(&[])]).on(Reviewer, [review_pass()]);

    let task = answer::task_with(json!({"owns": ["package.json"], "checks": [{"argv": ["true"]}]}));
    lab.run(&task).expect(20).says("pad ^2 (package.json; installed: 1.0.0)").says("network = true");

    install("2.1.0");
    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

#[test]
fn a_python_bump_that_is_not_installed_is_blocked() {
    let lab = PYTEST.stage();
    lab.project.write("requirements.txt", "pytest>=7\npytest-cov>=6\n").commit();
    lab.model.on(Executor, [write("requirements.txt", "pytest>=8\npytest-cov>=99"), done(&[])]);

    let task = answer::task_with(json!({"owns": ["requirements.txt"], "checks": [{"argv": ["true"]}]}));

    lab.run(&task).expect(20).says("prove it: pytest-cov >=99 (requirements.txt; installed: 7.0.0).");
}

#[test]
fn neither_a_package_of_the_users_own_nor_a_fixture_counts_as_missing() {
    let lab = answer::lab();
    let site = lab.command("python3", &["-m", "site", "--user-site"]).outcome().stdout;
    Project::at(site.trim()).write("pad-2.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pad\nVersion: 2.0\n");
    let fixture = write("tests/fixtures/app/package.json", r#"{"dependencies": {"pad": "^1"}}"#);
    lab.model.on(Executor, [write("requirements.txt", "pad>=2"), fixture, done(&[])]).on(Reviewer, [review_pass()]);

    lab.run(&answer::task_with(json!({"owns": ["**"], "checks": [{"argv": ["true"]}]}))).expect(0);
}

fn red_elsewhere() -> Lab {
    let lab = answer::lab();
    lab.project.write("Makefile", "test:\n\t./check.sh\n\t@echo the parser is broken; false\n").commit();
    lab
}

#[test]
fn a_suite_that_was_red_elsewhere_is_advisory_unless_the_task_requires_it() {
    let lab = red_elsewhere();
    lab.model.on(Executor, fix()).on(Reviewer, [review_pass()]);

    let result = lab.run(&json!({"goal": "Fix it", "acceptance_criteria": ["42"]})).expect(0).json();

    assert_eq!(result["proof"], "no check is green; review only");
    assert!(lab.model.requests_of(Reviewer)[0].prompt.contains("the parser is broken"));
}

#[test]
fn a_required_suite_that_was_red_elsewhere_blocks_without_a_repair() {
    let lab = red_elsewhere();
    let confirm = review(|review| {
        (review["verdict"], review["required_correction"]) = (json!("BLOCKED"), json!("Mend the parser first."));
    });
    lab.model.on(Executor, [write("answer.txt", "42"), blocked("The parser was broken.")]).on(Reviewer, [confirm]);

    lab.run(&answer::task_with(json!({"checks": [{"argv": ["make", "test"]}]}))).expect(20).says("Mend the parser");

    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

cases! { expect_the_shape_to_work:
    no_repository: |lab| Project::at(lab.scratch.path("plain")), false;
    no_commit_yet: |lab| lab.project.clone(), false;
    below_the_root: |lab| Project::at(lab.project.path("packages/é one")), true;
    linked_worktree: linked, true;
    inside_a_submodule: |lab| Project::at(with_submodule(lab).path("deep")), true;
    around_a_submodule: with_submodule, true;
}

fn linked(lab: &Lab) -> Project {
    lab.project.commit().git(&["worktree", "add", "../linked"]);
    Project::at(lab.scratch.path("linked"))
}

fn with_submodule(lab: &Lab) -> Project {
    Project::init(lab.scratch.path("library")).write("other.txt", "other\n").commit();
    lab.project.git(&["-c", "protocol.file.allow=always", "submodule", "add", "../library", "deep"]);
    lab.project.clone()
}

/// A trespass is put back, the fix passes, and `undo` leaves the directory as it was.
fn expect_the_shape_to_work(shape: fn(&Lab) -> Project, commit: bool) {
    let lab = Lab::new();
    let workspace = shape(&lab);
    workspace.write("answer.txt", "41\n").write("deep/other.txt", "other\n").script("check.sh", "grep 42 answer.txt");
    if commit {
        workspace.commit();
    }
    let before = workspace.tree();
    lab.model.on(
        Executor,
        [
            write("answer.txt", "42"),
            shell("mv deep/other.txt deep/moved.txt"),
            write("check.sh", ""),
            done(&["deep/other.txt", "deep/moved.txt"]),
        ],
    );
    lab.model.on(Fixer, [done(&[])]).on(Reviewer, [review_pass()]);

    let result = lab.run_command(&answer::task()).current_dir(&workspace.root).outcome().expect(0).json();

    assert_eq!(result["changed_files"], json!(["answer.txt"]));
    // What Git could not give back is fenced instead.
    assert_eq!(result["cycles"], if commit { 2 } else { 1 });
    assert!(lab.model.requests_of(Reviewer)[0].prompt.contains("-41\n+42"));
    lab.soluna(&["undo", "--yes"]).current_dir(&workspace.root).outcome().expect(0);
    assert_eq!(workspace.tree(), before);
}
