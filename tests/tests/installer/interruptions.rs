//! An installer that is killed, runs out of space, or meets another.

use soluna_tests::prelude::*;
use soluna_tests::project::Tree;

use crate::doctor;
use crate::support::*;

/// A lab with a delicate config, and its home without and with Soluna.
fn lab() -> (Lab, Tree, Tree) {
    let lab = Lab::new();
    chmod(lab.set_config(format!("\u{feff}{}", RICH.replace('\n', "\r\n"))).config_file(), 0o640);
    // Directories that exist already are not the installer's to remove, so a kill cannot strand them.
    lab.home.write(".local/share/other", "").write(".config/other", "");
    let without = lab.files();
    lab.succeed(INSTALL);
    let with = lab.files();
    lab.succeed(PURGE);
    (lab, without, with)
}

/// The calls of one `kind` that `arguments` makes, with only one of the many in the marketplace.
fn steps(lab: &Lab, arguments: &[&str], kind: &str) -> Vec<(usize, String)> {
    let shim = Shim::new("soluna-installer", &lab.home.root);
    shim.observe(&mut lab.installer(arguments)).outcome().expect(0);
    let mut steps: Vec<_> = shim.calls().into_iter().enumerate().filter(|(_, call)| call.starts_with(kind)).collect();
    steps.dedup_by(|(_, one), (_, other)| one.contains("marketplace") && other.contains("marketplace"));
    assert!(steps.len() > 1, "{:?}", shim.calls());
    steps
}

fn stop(lab: &Lab, arguments: &[&str], fault: Fault, index: usize) -> Outcome {
    Shim::new("soluna-installer", &lab.home.root).inject(&mut lab.installer(arguments), fault, index).outcome()
}

fn expect_installed(lab: &Lab, with: &Tree, when: &str) {
    // The receipt may list its directories differently.
    let mut expected = with.clone();
    expected.extend(lab.files().into_iter().filter(|(path, _)| path.ends_with("receipt.json")));
    lab.assert_files(&expected, when);
}

#[test]
fn a_killed_install_is_finished_or_undone() {
    let (lab, without, with) = lab();
    let steps = steps(&lab, INSTALL, "rename");
    lab.succeed(PURGE);
    for (index, call) in steps {
        stop(&lab, INSTALL, Fault::Kill, index).expect(137);
        lab.succeed(PURGE);
        lab.assert_files(&without, &format!("killed before {call}, then uninstalled"));

        stop(&lab, INSTALL, Fault::Tear, index).expect(137);
        lab.succeed(INSTALL);
        expect_installed(&lab, &with, &format!("killed after {call}, then installed"));
        lab.succeed(PURGE);
        lab.assert_files(&without, &format!("killed after {call}, then installed and uninstalled"));
    }
}

#[test]
fn a_killed_uninstall_is_finished_or_undone() {
    let (lab, without, with) = lab();
    lab.succeed(INSTALL);
    let steps = steps(&lab, PURGE, "sync");
    for (index, call) in steps {
        lab.succeed(INSTALL);
        stop(&lab, PURGE, Fault::Kill, index).expect(137);
        lab.succeed(INSTALL);
        expect_installed(&lab, &with, &format!("killed at {call}, then installed"));

        stop(&lab, PURGE, Fault::Kill, index).expect(137);
        lab.succeed(PURGE);
        lab.assert_files(&without, &format!("killed at {call}, then uninstalled"));
    }
}

#[test]
fn killed_during_a_codex_command() {
    let (lab, without, with) = lab();
    let next = next_release(&lab);
    let kill = |words| lab.intercept_codex(words, r#""$real" "$@"; kill -9 $PPID"#);
    for (arguments, words) in [(INSTALL, "plugin add"), (PURGE, "plugin remove")] {
        kill(words);
        lab.installer(arguments).outcome().expect(137);
        lab.use_codex(hosts::CODEX).succeed(&["install"]);
        assert_eq!(lab.config().as_bytes(), with[std::path::Path::new(".codex/config.toml")].1);
    }

    // The files are the new release's by now, and the settings still the old one's.
    kill("plugin add");
    lab.installer(&["update", "--from", &next]).outcome().expect(1);
    let outcome = lab.use_codex(hosts::CODEX).succeed(&["update", "--from", &next]);
    assert!(lab.config().contains(NEW_WORDS[1].1) && !outcome.stdout.contains("Kept"), "{outcome}");
    lab.succeed(PURGE);
    lab.assert_files(&without, "after uninstall");
}

#[test]
fn a_full_disk_is_reported_and_costs_nothing() {
    let (lab, without, _) = lab();
    let steps = steps(&lab, INSTALL, "rename");
    lab.succeed(PURGE);
    let (at_config, _) = steps.iter().find(|(_, call)| call.contains(".codex/")).unwrap();
    for index in [0, at_config - 2] {
        stop(&lab, INSTALL, Fault::DiskFull, index).expect(1).says("No space left");
        lab.succeed(PURGE);
        lab.assert_files(&without, "after uninstall");
    }
}

#[test]
fn installers_at_once_take_turns() {
    let (lab, without, with) = lab();
    for (arguments, expected) in [(INSTALL, &with), (PURGE, &without)] {
        for installer in [(); 3].map(|()| lab.installer(arguments).start()) {
            installer.wait().expect(0);
        }
        lab.assert_files(expected, arguments[0]);
    }
}

#[test]
fn an_update_killed_among_the_programs_is_repaired_as_doctor_advises() {
    let lab = Lab::new();
    let expect_gone = |when: &str| {
        lab.succeed(PURGE);
        assert!(lab.config() == lab.codex_config() && !lab.data("").exists(), "{when}");
    };
    let next = next_release(&lab);
    let update = ["update", "--from", &next];
    let soluna = |arguments| lab.command(lab.home.path(".local/bin/soluna"), arguments).outcome();
    lab.succeed(INSTALL);
    let shim = Shim::new("soluna-installer", &lab.home.root);
    shim.observe(&mut lab.installer(&update)).outcome().expect(0);
    let calls = shim.calls().into_iter().enumerate();
    let renames: Vec<_> =
        calls.filter(|(_, call)| call.starts_with("rename") && call.contains("soluna/bin/")).collect();
    assert_eq!(renames.len(), 3, "{renames:?}");
    lab.succeed(PURGE);

    for ((index, call), version) in renames.iter().zip([VERSION, &next_version(), &next_version()]) {
        lab.succeed(INSTALL);
        stop(&lab, &update, Fault::Tear, *index).expect(1);
        assert_eq!(doctor::fix(&lab, "receipt"), "Run `soluna install --codex` or `soluna uninstall`");

        soluna(&["install", "--codex"]).expect(0).says(version);

        soluna(&["--version"]).says(version);
        assert!(!lab.data("bin/soluna.next").exists());
        expect_gone(&format!("killed after {call}, then installed and uninstalled"));
    }

    lab.succeed(INSTALL);
    stop(&lab, &update, Fault::Tear, renames[1].0).expect(1);
    expect_gone("killed between the programs, then uninstalled");
}
