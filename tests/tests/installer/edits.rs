//! What the user or Codex changes after the installation stays.

use std::fs;

use soluna_tests::prelude::*;

use crate::support::*;

const CONFIG: &str = ".codex/config.toml";

#[test]
fn the_users_edits_survive_install_update_and_uninstall() {
    for codex in BOTH_CODEXES {
        let lab = Lab::new();
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        lab.use_codex(codex).set_config(windows(RICH)).succeed(INSTALL);
        lab.edit_config("max_threads = 3", "max_threads = 5");
        lab.edit_config("\r\n\r\n[marketplaces.soluna]", "\r\n# a note\r\n\r\n[marketplaces.soluna]");
        lab.succeed(&["update", "--from", &next_release(&lab)]);
        lab.edit_config("animations = false", "animations = true");

        lab.succeed(&["uninstall"]);

        let expected = RICH.replace("threads = 3", "threads = 5").replace("animations = false", "animations = true");
        assert_eq!(lab.config(), windows(&expected.replace("\"untrusted\"\n", "\"untrusted\"\n# a note\n")));
    }
}

#[test]
fn codexs_own_edits_survive() {
    for codex in BOTH_CODEXES {
        let lab = Lab::new();
        let mut expected = lab.use_codex(codex).settings();
        lab.succeed(INSTALL);
        lab.codex(&["mcp", "add", "theirs", "--", "true"]).outcome().expect(0);
        lab.succeed(INSTALL).says("already installed");

        lab.succeed(&["uninstall"]);

        expected["mcp_servers"] = json!({"theirs": {"command": "true"}});
        assert_eq!(lab.settings(), expected);
    }
}

#[test]
fn a_changed_value_is_left_and_listed() {
    let lab = Lab::new();
    lab.set_config("model = 'before'\n").succeed(INSTALL);
    let sol = lab.settings()["model"].to_string();
    lab.edit_config(&sol, "'mine'")
        .edit_config("[agents.soluna_fixer]\n", "[agents.soluna_fixer]\nnickname_candidates = ['Fix']\n");
    let role = lab.data("marketplace/agents/soluna_planner.toml");
    lab.home.write(&role, "developer_instructions = 'Mine'");

    lab.succeed(&["install"]).says("Kept `model`").says("soluna_planner.toml: you changed it");
    let outcome = lab.succeed(&["uninstall"]);

    outcome.says("Left `model`").says("you changed it").says("Left `agents.soluna_fixer`").says("you added to it");
    assert!(lab.config().starts_with("model = 'mine'\n\n[agents.soluna_fixer]\nnickname_candidates = ['Fix']\n"));
    // Codex complains of a role that has no description, or whose file is gone.
    let fixer = lab.settings()["agents"]["soluna_fixer"].take();
    assert!(fixer["description"].is_string() && fixer.get("config_file").is_none(), "{fixer}");
    assert_eq!(lab.home.read(role), "developer_instructions = 'Mine'");
}

#[test]
fn an_update_keeps_the_policy_and_a_disabled_plugin() {
    for codex in BOTH_CODEXES {
        let lab = Lab::new();
        let before = lab.use_codex(codex).config();
        lab.install().policy("limits.max_cycles = 7").edit_config("enabled = true", "enabled = false");

        lab.succeed(&["update", "--from", &next_release(&lab)]);

        let listed = lab.codex(&["plugin", "list", "--json", "-m", "soluna"]).outcome().json()["installed"][0].take();
        assert_eq!((&listed["version"], &listed["enabled"]), (&json!(next_version()), &json!(false)));
        assert_eq!(lab.home.read(lab.policy_file()), "limits.max_cycles = 7");
        assert_eq!(lab.succeed(&["uninstall"]).stdout.matches("Left").count(), 0);
        assert_eq!(lab.config(), before);
    }
}

#[test]
fn update_respects_a_removal_and_install_repairs_it() {
    let lab = Lab::new();
    let installed = lab.install().settings();
    lab.codex(&["plugin", "remove", "soluna@soluna"]).outcome().expect(0);
    lab.home.write(lab.data("bin/soluna"), "damaged");
    fs::remove_file(lab.data("marketplace/agents/soluna_fixer.toml")).unwrap();

    lab.succeed(&["install", "--refresh"]).says("you removed it");
    assert_eq!(lab.settings().get("plugins"), None);

    assert_eq!(lab.install().settings(), installed);
    lab.succeed(&["doctor"]);
}

#[test]
fn the_extras_are_remembered_until_they_are_declined() {
    let lab = Lab::new();
    let plain = lab.set_config(RICH).install().config();
    lab.succeed(INSTALL);
    lab.succeed(&["install"]).says("already installed");
    assert_eq!(lab.settings()["hooks"]["SessionStart"].as_array().unwrap().len(), 2);

    lab.succeed(&["install", "--no-commander", "--no-hooks"]);

    assert_eq!(lab.config(), plain);
    lab.succeed(&["install", "--no-roles"]);
    assert_eq!(lab.install().settings()["agents"], json!({"max_threads": 3, "mine": {"description": "Mine"}}));
    lab.succeed(&["install", "--roles"]);
    assert_eq!(lab.config(), plain);
}

#[test]
fn a_lost_receipt_is_made_again() {
    let lab = Lab::new();
    let before = lab.config();
    lab.install().home.write(lab.data("receipt.json"), "{");
    lab.refuse(&["uninstall"], "is damaged");
    lab.home.write(lab.data("receipt.json"), r#"{"schema_version": 2}"#);
    lab.refuse(&["uninstall"], "has format 2");

    fs::remove_file(lab.data("receipt.json")).unwrap();
    lab.refuse(&["uninstall"], "is lost");
    lab.install().succeed(PURGE);

    assert_eq!(lab.config(), before);
    assert!(!lab.data("").exists());
}

#[test]
fn a_lost_receipt_does_not_bring_the_roles_back() {
    let lab = Lab::new();
    lab.succeed(&["install", "--no-roles"]);
    fs::remove_file(lab.data("receipt.json")).unwrap();

    assert_eq!(lab.install().settings().get("agents"), None);

    lab.home.write(".codex/agents/soluna_fixer.toml", "");
    lab.refuse(&["install", "--roles"], "already taken");
}

#[test]
fn update_and_uninstall_follow_a_moved_codex_home_and_their_own_data_directory() {
    let mut lab = Lab::new();
    lab.set_config(RICH).succeed(INSTALL);
    let (runtime, moved) = (lab.data("bin/soluna"), lab.home.path("moved"));
    fs::rename(lab.codex_home(), &moved).unwrap();
    fs::create_dir(lab.codex_home()).unwrap();
    let elsewhere = lab.home.path("elsewhere");
    lab.set_env("CODEX_HOME", moved).set_env("XDG_DATA_HOME", elsewhere);

    lab.command(&runtime, &["update", "--from", &next_release(&lab)]).outcome().expect(0).says("in Codex");
    lab.command(&runtime, &["uninstall"]).outcome().expect(0).says("Uninstalled");

    assert_eq!((lab.config().as_str(), runtime.exists()), (RICH, false));
    lab.codex(&["plugin", "list"]).outcome().expect(0);
}

#[test]
fn after_a_lost_receipt_the_hook_is_adopted_and_the_model_is_named() {
    for (flags, is_hooked) in [(&["install"][..], true), (&["install", "--no-hooks"], false)] {
        let lab = Lab::new();
        lab.set_config("model = 'before'\n").succeed(INSTALL);
        let sol = lab.settings()["model"].to_string();
        fs::remove_file(lab.data("receipt.json")).unwrap();

        lab.succeed(flags).says("cannot give the earlier one back");
        assert_eq!(lab.config().matches("SessionStart").count(), usize::from(is_hooked));

        lab.succeed(&["uninstall"]);
        assert_eq!(lab.config(), format!("model = {sol}\n"));
    }
}

#[test]
fn asking_for_the_commander_again_outweighs_an_edit() {
    for mine in ["model = 'mine'\n", ""] {
        let lab = Lab::new();
        lab.set_config("model = 'before'\n").succeed(INSTALL);
        let sol = lab.settings()["model"].take();
        lab.edit_config(&format!("model = {sol}\n"), mine).succeed(INSTALL);
        assert_eq!(lab.settings()["model"], sol);

        lab.succeed(&["uninstall"]);
        assert_eq!(lab.config(), mine);
    }
}

#[test]
fn the_trust_in_the_hook_goes_with_it_and_other_trust_stays_with_its_hooks() {
    for arguments in [&["uninstall"][..], &["install", "--no-hooks"]] {
        let lab = Lab::new();
        lab.set_config(RICH).succeed(INSTALL);
        let key = |file: &str, index| format!("{}:session_start:{index}:0", lab.home.path(file).display());
        let ([first, second, third], project) = ([0, 1, 2].map(|index| key(CONFIG, index)), key("project/a.toml", 1));
        let trust = [(&third, "later"), (&first, "earlier"), (&second, "soluna"), (&project, "project")]
            .map(|(key, hash)| format!("\n[hooks.state.{key:?}]\ntrusted_hash = '{hash}'\n"));
        let later = "\n[[hooks.SessionStart]]\nhooks = [{ type = 'command', command = 'true' }]\n";

        lab.set_config(lab.config() + later + &trust.concat()).succeed(arguments);

        let note = |hash| json!({"trusted_hash": hash});
        let expected = json!({first: note("earlier"), second: note("later"), project: note("project")});
        assert_eq!(lab.settings()["hooks"]["state"], expected);
    }
}
