//! Install, then uninstall: the home is as it was, byte for byte.

use std::fs;
use std::os::unix::fs::symlink;

use soluna_tests::prelude::*;

use crate::support::*;

/// Also checks that Codex loads the result, and that a second install changes nothing.
#[track_caller]
fn round_trip(lab: &Lab, case: &str) -> String {
    let before = lab.files();
    lab.succeed(INSTALL);
    let (installed, config) = (lab.files(), lab.config());
    assert_eq!(
        lab.codex(&["plugin", "list", "--json", "-m", "soluna"]).outcome().json()["installed"][0]["enabled"],
        true
    );
    lab.succeed(INSTALL).says("already installed");
    lab.assert_files(&installed, &format!("{case}: after a second install"));
    lab.succeed(PURGE);
    lab.assert_files(&before, &format!("{case}: after uninstall"));
    config
}

#[test]
fn every_kind_of_config_comes_back() {
    let crlf = RICH.replace('\n', "\r\n");
    let configs = [
        ("empty", String::new()),
        ("rich", RICH.to_owned()),
        ("BOM and CRLF", format!("\u{feff}{crlf}")),
        ("no final newline", RICH.trim_end().to_owned()),
        ("mixed endings", crlf.replacen("\r\n", "\n", 3)),
    ];
    for codex in BOTH_CODEXES {
        let lab = Lab::new();
        lab.use_codex(codex);
        for (case, text) in &configs {
            chmod(lab.set_config(text).config_file(), 0o640);
            let installed = round_trip(&lab, case);
            let style = |text: &str| (text.starts_with('\u{feff}'), text.is_empty() || text.ends_with('\n'));
            assert_eq!(style(&installed), style(text), "{case}");
            if text.contains('\r') {
                let bare_newlines = |text: &str| text.replace("\r\n", "").matches('\n').count();
                assert_eq!(bare_newlines(&installed), bare_newlines(text), "{case}");
            }
        }
        fs::remove_file(lab.config_file()).unwrap();
        round_trip(&lab, "no file");
    }
}

#[test]
fn while_installed_the_users_lines_and_mode_stay() {
    let lab = Lab::new();
    chmod(lab.set_config(RICH).config_file(), 0o664);
    lab.succeed(&["install"]);

    let config = lab.config();
    let theirs: Vec<_> = RICH.trim_end().lines().filter(|line| !line.starts_with("agents")).collect();
    assert_eq!(
        config.lines().filter(|line| !line.starts_with("agents")).take(theirs.len()).collect::<Vec<_>>(),
        theirs
    );
    assert_eq!(lab.files()[std::path::Path::new(".codex/config.toml")].0 & 0o777, 0o664);
}

#[test]
fn symlinks_stay_symlinks_in_a_home_with_spaces() {
    for codex in BOTH_CODEXES {
        let mut lab = Lab::named("it's a café");
        let codex_home = lab.home.path("my tools/codex home");
        lab.set_env("CODEX_HOME", &codex_home).use_codex(codex);
        fs::create_dir_all(&codex_home).unwrap();
        lab.home.write("dot files/real.toml", RICH);
        symlink("real.toml", lab.home.path("dot files/current")).unwrap();
        symlink("../../dot files/current", lab.config_file()).unwrap();
        round_trip(&lab, "a chain of symlinks");

        lab.succeed(INSTALL);
        assert!(lab.config_file().is_symlink() && lab.home.read("dot files/real.toml").contains("soluna@soluna"));
        lab.succeed(PURGE);

        fs::remove_file(lab.home.path("dot files/real.toml")).unwrap();
        round_trip(&lab, "a dangling symlink");
    }
}

#[test]
fn codex_may_never_have_run() {
    let lab = Lab::new();
    fs::remove_dir_all(lab.codex_home()).unwrap();
    lab.installer(&["install"]).env_remove("CODEX_HOME").outcome().expect(0);
    assert_eq!(lab.settings()["plugins"]["soluna@soluna"]["enabled"], true);
    lab.succeed(PURGE);
    assert!(lab.files().keys().all(|path| path.as_os_str() == ".codex"), "{:?}", lab.files().keys());
}

#[test]
fn one_uninstall_cleans_every_codex_home() {
    let lab = Lab::new();
    lab.home.write("work/config.toml", RICH);
    fs::create_dir(lab.home.path("twin")).unwrap();
    symlink(lab.config_file(), lab.home.path("twin/config.toml")).unwrap();
    let before = lab.files();
    for home in [".codex", "work", "twin"] {
        lab.installer(&["install"]).env("CODEX_HOME", lab.home.path(home)).outcome().expect(0);
        assert!(lab.home.exists(format!("{home}/plugins/cache/soluna")));
    }

    lab.succeed(PURGE);

    for home in ["work", "twin"] {
        fs::remove_dir_all(lab.home.path(home).join("tmp")).unwrap();
    }
    lab.assert_files(&before, "after uninstall");
}

#[test]
fn the_policy_is_pinned_from_the_catalog_and_outlives_the_installation() {
    for codex in BOTH_CODEXES {
        let lab = Lab::new();
        lab.use_codex(codex).succeed(INSTALL).says("is not on PATH");
        let policy = lab.home.read(lab.policy_file());
        let lanes = toml_edit::de::from_str::<Value>(&policy).unwrap()["lanes"].take();
        let catalog = lab.codex(&["debug", "models", "--bundled"]).outcome().json();
        for lane in ["luna", "sol", "astra"] {
            let model = lanes[lane]["model"].as_str().unwrap();
            assert!(
                model.ends_with(lane)
                    && catalog["models"].as_array().unwrap().iter().any(|known| known["slug"] == model)
            );
        }
        assert_eq!(lab.settings()["model"], lanes["sol"]["model"]);

        lab.home.write(lab.state_dir().join("runs/1/notes"), "mine");
        lab.succeed(&["uninstall"]).says("Kept the policy").says("the runs");
        assert_eq!(lab.home.read(lab.policy_file()), policy);
        assert!(!lab.data("").exists() && lab.state_dir().exists());
        lab.succeed(PURGE);
        assert!(!lab.policy_file().parent().unwrap().exists() && !lab.state_dir().exists());
    }
}

#[test]
fn purge_spares_a_directory_that_the_user_named() {
    let lab = Lab::new();
    lab.home.write("documents/thesis", "mine");
    lab.installer(PURGE).env("SOLUNA_STATE_DIR", lab.home.path("documents")).outcome().expect(0).says("Left the runs");
    assert!(lab.home.exists("documents/thesis"));
}

#[test]
fn purge_deletes_only_what_is_solunas_and_sees_through_a_symlink() {
    let lab = Lab::new();
    lab.install().home.write("disk/runs/1/notes", "ours").write(".cache/soluna/thesis", "mine");
    lab.home.write(".cache/soluna/reports/1.html", "ours").write(".local/state/other", "");
    std::os::unix::fs::symlink(lab.home.path("disk"), lab.state_dir()).unwrap();

    lab.succeed(PURGE);

    let left = ["disk/runs", ".cache/soluna/reports", ".cache/soluna/thesis"].map(|path| lab.home.exists(path));
    assert_eq!(left, [false, false, true]);
}

#[test]
fn a_purge_that_fails_says_what_is_left_and_still_uninstalls() {
    let lab = Lab::new();
    let before = lab.config();
    lab.install().home.write(".cache/soluna/reports", "no directory");

    lab.installer(PURGE).outcome().expect(1).says("Uninstalled").says("soluna/reports").says("by hand");

    assert_eq!(lab.config(), before);
}

#[test]
fn a_dry_run_shows_the_diff_and_writes_nothing() {
    let lab = Lab::new();
    let before = lab.set_config(RICH).home.tree();
    let outcome = lab.succeed(&["install", "--commander", "--dry-run"]);
    outcome.says("\n-model   =   'gpt-5.5'").says("\n+[marketplaces.soluna]").says("$ codex plugin add soluna@soluna");
    assert_eq!(lab.home.tree(), before);

    let installed = lab.install().files();
    lab.succeed(&["uninstall", "--purge", "--dry-run"]).says("\n-[marketplaces.soluna]");
    lab.assert_files(&installed, "after a dry uninstall");
}

#[test]
fn the_hook_runs_only_once_it_is_trusted() {
    let lab = Lab::named("hook's lab");
    lab.succeed(INSTALL).says("trust");
    // In place of the runtime, to see whether Codex starts it.
    lab.scratch.script(lab.data("bin/soluna").to_str().unwrap(), r#"[ "$1" = hook ] && echo "the hook ran""#);
    lab.model.otherwise(|_| vec![say("Hello.")]);

    lab.commander(Sandbox::ReadOnly).outcome().expect(0);
    lab.commander(Sandbox::ReadOnly).arg("--dangerously-bypass-hook-trust").outcome().expect(0);

    let told: Vec<_> = lab.model.requests().iter().map(|request| request.mentions("the hook ran")).collect();
    assert_eq!(told, [false, true]);
}

#[test]
fn a_setting_between_dotted_keys_is_changed_in_place() {
    let theirs =
        "developer_instructions = \"\"\"\na\n\"\"\"\nfeatures.apps = false\nmodel = \"x\"\nfeatures.goals = false\n";
    for newline in ["\n", "\r\n"] {
        let lab = Lab::new();
        let theirs = theirs.replace('\n', newline);
        lab.set_config(&theirs).succeed(INSTALL);
        let expected = theirs.replace("\"x\"", &lab.settings()["model"].to_string());
        assert_eq!(lab.config()[..expected.len()], expected);
    }
}

#[test]
fn a_dry_run_does_not_show_a_last_line_that_stays() {
    let lab = Lab::new();
    for newline in ["\n", "\r\n"] {
        lab.set_config(format!("[model_providers.mine]{newline}experimental_bearer_token = 'hunter2'"));
        let outcome = lab.succeed(&["install", "--dry-run"]);
        assert!(!outcome.says("+[marketplaces.soluna]").stdout.contains("hunter2"), "{outcome}");
    }
}

#[test]
fn on_a_terminal_purge_names_what_it_deletes_and_needs_a_yes() {
    let lab = Lab::new();
    lab.install().home.write(lab.state_dir().join("runs/1/notes"), "mine");
    let runs = format!("the runs ({})", lab.state_dir().display());
    let answer = |keys| {
        let script = r#"echo "$0" | script -qec '"$INSTALLER" uninstall --purge' /dev/null"#;
        lab.command("sh", &["-c", script, keys]).env("INSTALLER", soluna_tests::binaries::installer()).outcome()
    };
    let installed = lab.files();

    answer("").expect(1).says(&runs).says("[y/N]");
    lab.assert_files(&installed, "after Enter");

    answer("y").expect(0).says("Deleted the policy");
    assert!(!lab.state_dir().exists());
}
