//! `doctor` passes a sound installation, and names each broken link with its fix.

use std::fs;

use soluna_tests::binaries;
use soluna_tests::prelude::*;

use crate::support::*;

/// Expects each of `checks` to have `status` and a fix.
#[track_caller]
pub fn expect(lab: &Lab, status: &str, checks: &[&str]) {
    let outcome = lab.installer(&["doctor", "--json"]).outcome();
    let report = outcome.expect((status == "fail").into()).json();
    for name in checks {
        let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == *name);
        assert!(check.is_some_and(|check| check["status"] == status && check["fix"].is_string()), "{name}: {report:#}");
    }
}

#[track_caller]
pub fn fix(lab: &Lab, name: &str) -> String {
    let report = lab.installer(&["doctor", "--json"]).outcome().json();
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    check.and_then(|check| check["fix"].as_str()).unwrap_or_else(|| panic!("{name}: {report:#}")).to_owned()
}

#[test]
fn a_fresh_installation_passes_without_a_model_call() {
    for codex in BOTH_CODEXES {
        let lab = Lab::named("a doctor");
        lab.use_codex(codex).succeed(INSTALL);
        lab.add_program("soluna", &lab.home.path(".local/bin/soluna"));

        let report = lab.succeed(&["doctor", "--json"]).json();

        let checks = report["checks"].as_array().unwrap();
        assert!(report["ok"] == true && checks.iter().all(|check| check["status"] == "ok"), "{report:#}");
        for name in ["codex", "codex tool", "codex skill", "codex agents", "codex timeout", "worker flags", "sandbox"] {
            assert!(checks.iter().any(|check| check["name"] == name), "{name} was not checked");
        }
        assert!(lab.model.requests().is_empty());
    }
}

#[test]
fn a_missing_installation_or_codex() {
    let lab = Lab::new();
    lab.installer(&["doctor"]).outcome().expect(1).says("not installed");
    let installer = binaries::installer().canonicalize().unwrap();
    let fix = fix(&lab, "receipt");
    assert!(fix.contains(installer.to_str().unwrap()) && fix.ends_with(" install`"), "{fix}");
    lab.intercept_codex("plugin add", "kill -9 $PPID");
    lab.installer(INSTALL).outcome().expect(137);
    expect(&lab, "fail", &["receipt"]);
    lab.use_codex(hosts::CODEX).install().use_codex(hosts::UNSUPPORTED_CODEX);
    expect(&lab, "fail", &["codex"]);
    lab.intercept_codex("agents.enabled", "echo 'unknown key' >&2; exit 1");
    expect(&lab, "fail", &["worker flags"]);
    lab.intercept_codex("sandbox", "exit 1");
    expect(&lab, "fail", &["sandbox"]);
}

#[test]
fn settings_that_hide_soluna_from_the_model() {
    let lab = Lab::new();
    let sound = lab.install().config();
    let with = |from, to| lab.set_config(&sound).edit_config(from, to);
    expect(with("enabled = true", "enabled = false"), "fail", &["codex plugin"]);
    expect(with("[features]", "[features]\ncode_mode_only_strict_3p_tools = true"), "fail", &["codex tool"]);
    expect(with("wire_api", "env_key = 'NEW_KEY'\nwire_api"), "fail", &["codex plugin", "login"]);
    expect(with("wire_api", "requires_openai_auth = true\nwire_api"), "fail", &["login"]);
    expect(
        with("[features]", "[mcp_servers.soluna]\ncommand = 'true'\n[features]"),
        "fail",
        &["codex plugin", "codex timeout"],
    );
    let bare = "agents.enabled = false\nskills.include_instructions = false\n[features]";
    expect(with("[features]", bare), "warn", &["codex agents", "codex skill"]);
    expect(with("Soluna dispatch only.", "Mine"), "warn", &["codex settings", "command"]);
}

#[test]
fn solunas_own_files() {
    let lab = Lab::new();
    lab.install().policy("lanes.sol.model = 'gpt-6-sol'");
    lab.home.write(lab.data("marketplace/agents/soluna_fixer.toml"), "developer_instructions = 'Mine'");
    expect(&lab, "warn", &["lane sol", "files"]);

    lab.policy("lanes.luna.model = 'gone'\nlanes.sol.effort = 'bogus'\nlimits.run_timeout_s = 90000");
    lab.home.write(lab.state_dir().join("runs/x"), "");
    chmod(lab.state_dir(), 0o755);
    expect(&lab, "fail", &["lane luna", "lane sol", "codex timeout", "state"]);

    lab.policy("limits = 3");
    fs::remove_file(lab.data("bin/soluna")).unwrap();
    expect(&lab, "fail", &["policy", "files", "runtime", "codex tool"]);
}
