//! Whatever stops the installer is named, and leaves things as they were.

use std::fs;

use soluna_tests::prelude::*;
use soluna_tests::sample;

use crate::support::*;

#[test]
fn without_a_recent_codex_it_says_how_to_get_one() {
    let lab = Lab::new();
    lab.use_codex(hosts::UNSUPPORTED_CODEX).refuse(INSTALL, "too old").says("npm install -g @openai/codex");
    lab.remove_program("codex").refuse(INSTALL, "Codex was not found").says("npm install -g @openai/codex");
}

#[test]
fn a_config_that_cannot_be_edited() {
    for codex in BOTH_CODEXES {
        let lab = Lab::new();
        lab.use_codex(codex);
        let outcome = lab.set_config("a = 1\ntoken = \"hunter2\n").refuse(INSTALL, "line 2");
        assert!(!outcome.says("config.toml").stderr.contains("hunter2"));
        lab.set_config(b"\xff\xfe#\0\n\0").refuse(INSTALL, "not UTF-8");
        lab.set_config("agents = 3").refuse(INSTALL, "another type");
        lab.set_config("hooks.SessionStart = 'x'").refuse(INSTALL, "another type");
        // Valid TOML that only Codex knows to be wrong.
        lab.set_config("sandbox_mode = 'porous'").refuse(INSTALL, "porous");
        chmod(lab.set_config(RICH).config_file(), 0o444);
        lab.refuse(INSTALL, "read-only");
    }
}

#[test]
fn uninstall_waits_for_a_config_to_be_mended() {
    let lab = Lab::new();
    let before = lab.files();
    let installed = lab.install().config();
    lab.set_config(format!("{installed}[oops")).refuse(PURGE, "config.toml");
    lab.set_config(installed).succeed(PURGE);
    lab.assert_files(&before, "after uninstall");
}

#[test]
fn a_name_that_is_taken() {
    let lab = Lab::new();
    lab.set_config("[agents.soluna_fixer]\ndescription = 'Mine'")
        .refuse(INSTALL, "`agents.soluna_fixer.description` is already taken");
    lab.set_config("marketplaces.soluna = { source_type = 'local', source = '/mine' }")
        .refuse(INSTALL, "already taken");
    lab.set_config("[mcp_servers.soluna]\ncommand = 'mine'").refuse(INSTALL, "`mcp_servers.soluna` is already taken");
    lab.set_config("");
    for file in [".codex/agents/soluna_fixer.toml", ".local/bin/soluna"] {
        lab.home.write(file, "mine");
        lab.refuse(INSTALL, file);
        fs::remove_file(lab.home.path(file)).unwrap();
    }
}

#[test]
fn a_failing_codex_command() {
    let lab = Lab::new();
    lab.set_config(RICH);
    let fail_late = r#""$real" "$@"; echo "out of luck" >&2; exit 3"#;
    for command in ["marketplace add", "plugin add", "mcp list"] {
        lab.intercept_codex(command, fail_late);
        lab.refuse(INSTALL, "out of luck").says(command).says("Nothing was changed");
    }
    lab.intercept_codex("plugin add", "exit 0");
    lab.refuse(INSTALL, "did not make");

    lab.use_codex(hosts::CODEX).succeed(INSTALL);
    lab.intercept_codex("plugin add", fail_late);
    lab.refuse(&["update", "--from", &next_release(&lab)], "out of luck");
    lab.intercept_codex("plugin remove", fail_late);
    lab.refuse(PURGE, "out of luck");
}

#[test]
fn an_edit_during_the_installation_is_not_overwritten() {
    let lab = Lab::new();
    let edit = format!(r#"echo '# just now' >>'{}'; exec "$real" "$@""#, lab.config_file().display());
    lab.intercept_codex("plugin add", &edit);

    lab.installer(INSTALL).outcome().expect(1).says("changed by another program");

    assert_eq!(lab.config(), lab.codex_config() + "# just now\n");
}

#[test]
fn uninstall_needs_no_codex() {
    let lab = Lab::new();
    let before = lab.files();
    lab.succeed(&["uninstall"]).says("not installed");
    lab.install().remove_program("codex").succeed(PURGE);
    lab.assert_files(&before, "after uninstall");
}

#[test]
fn purge_waits_for_a_run_that_a_hosts_agent_is_working_on() {
    let lab = Lab::new();
    sample::stage(lab.install(), []);
    let mut task = sample::task();
    task["backend"] = json!("native");
    lab.run(&task).expect(24);

    lab.refuse(PURGE, "is still going");

    lab.soluna(&["cancel"]).outcome().says("CANCELLED");
    lab.succeed(PURGE).says("Deleted the policy");
}

#[test]
fn update_says_where_a_release_comes_from() {
    let lab = Lab::new();
    lab.install().refuse(&["update"], "--from").says("git pull && cargo run --release -- install");
}
