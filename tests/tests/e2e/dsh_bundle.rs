//! The bundle in real dsh, with a shell script for a runtime, to see exactly what a runtime is given.

use std::fs;

use soluna_tests::binaries;
use soluna_tests::dsh_web::WebSession;
use soluna_tests::prelude::*;

/// A lab whose headless profile has the bundle, with one tool that runs `commands`.
fn lab_with_runtime(commands: &str) -> Lab {
    let lab = Lab::named("dsh bundle").with_dsh();
    for file in ["package.json", "cordis.patch.yml", "index.js"] {
        let source = binaries::checkout().join("dsh").join(file);
        lab.scratch.write(format!("bundle/{file}"), fs::read(source).unwrap());
    }
    let runtime = json!({
        "command": lab.scratch.script("runtime", commands).path("runtime"),
        "env": {"PINNED": "by the installer"},
        "instructions": "Delegate with care, {{{even}}} here.",
        "tools": [{"name": "echo", "description": "Echoes.", "parameters": {"type": "object"}}],
    });
    lab.scratch.write("bundle/runtime.json", runtime.to_string());
    add_bundle(&lab, "headless");
    lab
}

fn add_bundle(lab: &Lab, profile: &str) {
    let link = format!("link:{}", lab.scratch.path("bundle").display());
    lab.dsh(&["plugin", "--profile", profile, "add", "-w", &link]).outcome().expect(0);
}

fn call_once(lab: &Lab, sandbox: Sandbox) -> String {
    lab.deepseek.call("soluna_echo", json!({"text": "两行\nof text"}));
    lab.dsh_commander(sandbox).outcome().expect(0);
    lab.deepseek.results().remove(0)
}

#[test]
fn a_call_carries_its_arguments_and_the_callers_limits() {
    let lab = lab_with_runtime(r#"[ "$*" = "call echo" ] && head -n 1"#);

    for sandbox in [Sandbox::ReadOnly, Sandbox::WorkspaceWrite, Sandbox::FullAccess] {
        let request: Value = serde_json::from_str(&call_once(&lab, sandbox)).unwrap();

        let caller = json!({
            "workspace": lab.project.root,
            "sandbox": sandbox.name(),
            "plan_mode": false,
        });
        assert_eq!(request, json!({"arguments": {"text": "两行\nof text"}, "caller": caller}));
    }
    assert!(lab.deepseek.requests()[0].system_prompt().contains("Delegate with care"));
}

#[test]
fn a_repository_cannot_set_the_runtimes_environment() {
    let mut lab = lab_with_runtime(r#"echo "${SOLUNA_CODEX-unset}, $PINNED, $MINE""#);
    lab.set_env("MINE", "the user's").set_env("PINNED", "stale");
    lab.project.write(".env", "SOLUNA_CODEX=./planted\n");

    assert_eq!(call_once(&lab, Sandbox::WorkspaceWrite), "unset, by the installer, the user's");
}

#[test]
fn a_failing_or_missing_runtime_is_an_error_of_the_call() {
    let lab = lab_with_runtime("echo 'out of order' >&2; exit 3");
    let failed = call_once(&lab, Sandbox::WorkspaceWrite);
    fs::remove_file(lab.scratch.path("runtime")).unwrap();
    let missing = call_once(&lab, Sandbox::WorkspaceWrite);

    assert!(failed.contains("out of order") && failed.contains("soluna doctor"), "{failed}");
    assert!(missing.contains("runtime ENOENT") && missing.contains("soluna doctor"), "{missing}");
}

#[test]
fn dsh_starts_whatever_became_of_the_runtime_file() {
    let lab = lab_with_runtime("true");
    let boots = || {
        lab.dsh_commander(Sandbox::WorkspaceWrite).outcome().expect(0).says("Finished.");
    };
    let taken_twice = json!({"name": "a", "description": "", "parameters": {}});

    for broken in ["{\"tools\": [".to_owned(), json!({"tools": [taken_twice, taken_twice]}).to_string()] {
        lab.scratch.write("bundle/runtime.json", broken);
        boots();
    }
    fs::remove_file(lab.scratch.path("bundle/runtime.json")).unwrap();
    boots();
}

#[test]
fn a_web_session_gives_its_own_workspace_and_plan_mode() {
    let lab = lab_with_runtime("head -n 1");
    add_bundle(&lab, "web");
    let session = WebSession::start(&lab);

    session.command("/plan");
    lab.deepseek.call("soluna_echo", json!({}));
    session.prompt();

    wait_until("the call returns", || !lab.deepseek.results().is_empty());
    let request: Value = serde_json::from_str(&lab.deepseek.results()[0]).unwrap();
    assert_eq!(request["caller"]["workspace"], json!(lab.project.root));
    assert_eq!(request["caller"]["plan_mode"], true);
}
