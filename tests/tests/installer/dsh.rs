//! Installing into real dsh.

use std::fs;

use soluna_tests::prelude::*;

use crate::doctor;
use crate::support::*;

const INSTALL_DSH: &[&str] = &["install", "--dsh", "--profile", "headless"];
const MANIFEST: &str = ".dsh/profiles/headless/package.json";

/// Boots the profile, and tells whether its model is offered Soluna.
#[track_caller]
fn boot(lab: &Lab) -> bool {
    lab.dsh_commander(Sandbox::ReadOnly).outcome().expect(0);
    lab.deepseek.requests().pop().unwrap().tools().contains(&"soluna_run".to_owned())
}

fn add_plugin(lab: &Lab, name: &str) {
    let manifest =
        json!({"name": name, "version": "1.0.0", "main": "index.mjs", "dsh": {"bundle": {"patch": "patch.yml"}}});
    lab.scratch
        .write("other/package.json", manifest.to_string())
        .write("other/index.mjs", "export function apply() {}");
    lab.scratch.write("other/patch.yml", format!("- insert: [{{id: other, name: {name}}}]"));
    let link = format!("link:{}", lab.scratch.path("other").display());
    lab.dsh(&["plugin", "--profile", "headless", "add", "-w", &link]).outcome().expect(0);
}

/// Runs `action` in place of pnpm. `$real` is pnpm.
fn intercept_pnpm(lab: &Lab, action: &str) {
    lab.fake_program("pnpm", &format!("real='{}'\n{action}", hosts::pnpm().display()));
}

#[test]
fn the_profile_boots_at_every_point_and_keeps_its_other_plugins() {
    let lab = Lab::named("with dsh").with_dsh();
    add_plugin(&lab, "other");
    let theirs = lab.home.read(MANIFEST);

    lab.succeed(&["install", "--dsh"]).says("DSH (headless)");
    let installed = lab.files();
    lab.succeed(INSTALL_DSH).says("already installed");
    lab.assert_files(&installed, "after a second install");
    assert!(boot(&lab));
    assert_eq!(lab.config(), lab.codex_config());
    lab.succeed(&["doctor"]).says("dsh headless");

    lab.succeed(&["update", "--from", &next_release(&lab)]);
    assert!(lab.home.read(".dsh/profiles/headless/node_modules/soluna-dsh/package.json").contains(&next_version()));
    assert!(boot(&lab));

    lab.succeed(PURGE);
    assert!(!boot(&lab));
    assert_eq!(lab.home.read(MANIFEST), theirs);
    assert!(!lab.home.exists(".dsh/profiles/headless/node_modules/soluna-dsh") && !lab.data("").exists());
}

#[test]
fn install_mends_a_profile_whose_home_has_moved_behind_a_symlink() {
    let mut lab = Lab::new().with_dsh();
    lab.succeed(INSTALL_DSH);
    let moved = Project::at(lab.home.path("dotfiles")).path("dsh");
    fs::rename(lab.home.path(".dsh"), &moved).unwrap();
    std::os::unix::fs::symlink(&moved, lab.home.path(".dsh")).unwrap();
    lab.set_env("DSH_HOME", moved);

    lab.succeed(&["install"]).says("DSH (headless)");

    assert!(boot(&lab));
}

#[test]
fn a_missing_prerequisite_creates_nothing() {
    let lab = Lab::new().with_dsh();
    for name in ["hedless", "..", "a/b"] {
        lab.refuse(&["install", "--profile", name], "has no profile").says("headless, web");
    }
    let before = lab.files();
    lab.succeed(&["install", "--dry-run"]).says("$ dsh plugin --profile web add");
    lab.assert_files(&before, "after a dry run");
    lab.remove_program("pnpm").refuse(INSTALL_DSH, "npm install -g pnpm");
    lab.refuse(&["install"], "pass --codex");
    lab.fake_program("node", "echo v20.20.2").refuse(INSTALL_DSH, "Node.js 22 or later");
    lab.remove_program("dsh").refuse(INSTALL_DSH, "`dsh` is not on PATH");
}

#[test]
fn a_failing_or_lying_pnpm_leaves_things_as_they_were() {
    let lab = Lab::new().with_dsh();
    intercept_pnpm(&lab, "echo ERR_PNPM_UNEXPECTED_STORE; exit 1");
    lab.refuse(&["install"], "ERR_PNPM_UNEXPECTED_STORE");
    intercept_pnpm(&lab, "exit 0");
    lab.refuse(INSTALL_DSH, "did not add");
}

#[test]
fn another_package_of_that_name_is_left_alone() {
    let lab = Lab::new().with_dsh();
    add_plugin(&lab, "soluna-dsh");
    let theirs = lab.home.read(MANIFEST);
    lab.refuse(INSTALL_DSH, "already has another");
    lab.succeed(INSTALL);
    lab.succeed(PURGE);
    assert_eq!(lab.home.read(MANIFEST), theirs);
}

#[test]
fn the_files_stay_until_no_profile_needs_them() {
    let lab = Lab::new().with_dsh();
    lab.succeed(&["install", "--codex", "--profile", "web"]);
    let link = format!("link:{}", lab.data("dsh").display());
    lab.dsh(&["plugin", "--profile", "headless", "add", "-w", &link]).outcome().expect(0);

    lab.refuse(&["uninstall", "--codex", "--purge"], "every host");
    lab.succeed(&["uninstall", "--codex", "--profile", "web"]).says("stays installed elsewhere");
    assert_eq!(lab.config(), lab.codex_config());
    let refusal = lab.remove_program("pnpm").refuse(&["uninstall"], "could not boot");
    refusal.says("uninstall --codex").says(&format!("delete {}", lab.home.path(".dsh/profiles/headless").display()));
    assert!(boot(&lab));

    lab.add_program("pnpm", &hosts::pnpm()).succeed(&["uninstall"]);
    assert!(!boot(&lab) && !lab.data("").exists());
}

#[test]
fn dsh_killed_half_way_is_made_good() {
    let lab = Lab::new().with_dsh();
    for (arguments, is_offered) in [(INSTALL_DSH, true), (PURGE, false)] {
        // After pnpm has done its part, and before dsh updates the list of bundles.
        intercept_pnpm(&lab, r#""$real" "$@"; kill -9 $(ps -o ppid= -p $PPID) $PPID"#);
        lab.installer(arguments).outcome().expect(137);
        lab.add_program("pnpm", &hosts::pnpm()).succeed(arguments);
        assert_eq!(boot(&lab), is_offered);
    }
}

#[test]
fn doctor_finds_a_bundle_that_is_off_broken_or_gone() {
    let lab = Lab::new().with_dsh();
    lab.succeed(INSTALL_DSH);
    lab.home.write(".dsh/profiles/headless/cordis.patch.yml", "- {id: soluna, disabled: true}");
    lab.home.write(lab.data("dsh/index.js"), "export syntax error");
    doctor::expect(&lab, "fail", &["dsh headless", "dsh bundle"]);
    assert!(doctor::fix(&lab, "dsh bundle").ends_with("run `soluna install --profile headless`"));

    fs::remove_dir_all(lab.home.path(".dsh")).unwrap();
    doctor::expect(&lab, "fail", &["dsh headless"]);
    assert!(!lab.home.exists(".dsh"));
}

#[test]
fn without_dsh_deleting_the_profile_lets_uninstall_finish() {
    let lab = Lab::new().with_dsh();
    lab.succeed(INSTALL_DSH);
    fs::remove_file(lab.data("dsh/index.js")).unwrap();
    assert_eq!(doctor::fix(&lab, "files"), "Run `soluna install --profile headless`");

    lab.remove_program("dsh").refuse(&["uninstall"], "If you no longer use that profile");
    fs::remove_dir_all(lab.home.path(".dsh/profiles/headless")).unwrap();

    lab.succeed(&["uninstall"]);
    assert!(!lab.data("").exists());
}
