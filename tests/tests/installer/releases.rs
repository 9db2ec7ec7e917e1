//! The release zip, and updating from one.

use std::fs;

use soluna_tests::http::{Response, Server};
use soluna_tests::prelude::*;
use soluna_tests::{binaries, sample};

use crate::support::*;

#[test]
fn the_packaged_zip_installs_and_runs_the_main_job() {
    let lab = Lab::named("a release");
    let dist = lab.scratch.path("dist");
    let packaged = lab.succeed(&["package", "--output", dist.to_str().unwrap()]).stdout;
    let zip = packaged.lines().next().unwrap();
    let checksum = lab.scratch.read(format!("{zip}.sha256"));
    assert!(checksum.starts_with(&sha256(&fs::read(zip).unwrap())), "{checksum}");
    zip::ZipArchive::new(fs::File::open(zip).unwrap()).unwrap().extract(dist.join("unpacked")).unwrap();
    let unpacked = fs::read_dir(dist.join("unpacked")).unwrap().next().unwrap().unwrap().path();

    lab.command(unpacked.join("soluna-installer"), &["install"]).outcome().expect(0);
    lab.succeed(&["install", "--from", zip]).says("already installed");
    fs::remove_dir_all(dist).unwrap();

    sample::stage(&lab, []);
    lab.expect_the_main_job();
    lab.command(lab.home.path(".local/bin/soluna"), PURGE).outcome().expect(0);
    assert_eq!(lab.config(), lab.codex_config());
    assert!(!lab.data("").exists());
}

#[test]
fn an_update_from_a_url_installs_the_new_releases_files() {
    let lab = Lab::new();
    lab.refuse(&["update", "--from", &next_release(&lab)], "not installed");
    let directory = lab.scratch.root.clone();
    let server = Server::start(move |path, _| {
        fs::read(directory.join(&path[1..]))
            .map_or_else(|_| Response::not_found(), |bytes| Response::new(200, "application/zip", bytes))
    });
    let (url, next) = (format!("{}/next.zip", server.url()), next_version());
    let installed = lab.install().files();
    lab.refuse(&["update", "--from", &format!("{}/gone.zip", server.url())], "404");
    lab.succeed(&["update", "--from", &url, "--dry-run"]).says(NEW_WORDS[0].1);
    lab.assert_files(&installed, "after a dry run");

    lab.succeed(&["update", "--from", &url]).says(&format!("from {VERSION} to {next}"));

    lab.command(lab.home.path(".local/bin/soluna"), &["--version"]).outcome().says(&next);
    let skill = lab.home.read(format!(".codex/plugins/cache/soluna/soluna/{next}/skills/soluna/SKILL.md"));
    assert!(skill.contains(NEW_WORDS[0].1));
    assert_eq!(lab.settings()["agents"]["soluna_fixer"]["description"], NEW_WORDS[1].1);
    lab.succeed(&["update", "--from", &url]).says("already installed");

    lab.refuse(&["install"], "--downgrade");
    lab.succeed(&["install", "--downgrade"]);
    lab.assert_files(&installed, "after going back");
}

#[test]
fn an_update_does_not_disturb_a_run() {
    let (lab, gate) = (Lab::new(), Gate::new());
    sample::stage(lab.install(), [gate.hold()]);
    std::thread::scope(|scope| {
        scope.spawn(|| lab.expect_the_main_job());
        gate.wait_for(1);
        lab.succeed(&["update", "--from", &next_release(&lab)]);
        lab.installer(PURGE).outcome().expect(1).says("is still going");
        gate.open();
    });
}

#[test]
fn a_bad_release_is_refused() {
    let lab = Lab::new();
    let refuse = |zip: &str, cause| lab.refuse(&["install", "--from", zip], cause);
    let program = |name| (name, b"not a program".to_vec());
    for name in ["../soluna", "/soluna", "a/../../soluna"] {
        refuse(&zip(&lab, "bad.zip", &[program(name)]), "outside the archive");
    }
    refuse(&zip(&lab, "bad.zip", &[program("a/soluna")]), "has no `soluna-installer`");
    refuse(&zip(&lab, "bad.zip", &[program("a/soluna"), program("b/soluna")]), "more than one");
    let path = zip(&lab, "bad.zip", &[program("a/soluna"), program("a/soluna-installer")]);
    refuse(&path, "does not run here");
    lab.refuse(&["install", "--from", &path, "--sha256", &sha256(b"other")], "SHA-256");
    lab.scratch.write("bad.zip", "damaged");
    refuse(&path, "SHA-256");
    lab.refuse(
        &["install", "--from", &path, "--sha256", &sha256(b"damaged").to_uppercase()],
        "not a usable Soluna release",
    );
    fs::remove_file(format!("{path}.sha256")).unwrap();
    refuse(&path, "pass --sha256");
    fs::File::create(&path).unwrap().set_len(201 << 20).unwrap();
    refuse(&path, "200 MiB");
}

#[test]
fn programs_of_different_releases_are_not_mixed() {
    let lab = Lab::new();
    lab.scratch.script("mixed/soluna", "echo soluna 0.0.1");
    lab.command("cp", &[]).arg(binaries::installer()).arg(lab.scratch.path("mixed")).outcome().expect(0);
    lab.command(lab.scratch.path("mixed/soluna-installer"), &["install"]).outcome().expect(1).says("from one release");
}

#[test]
fn the_pins_outlast_an_update_from_another_shell() {
    let lab = Lab::new();
    let (state, config) = (lab.home.path("state"), lab.home.path("config"));
    let elsewhere = [
        ("XDG_STATE_HOME", &state),
        ("XDG_CONFIG_HOME", &config),
        ("SOLUNA_CODEX", &hosts::native_codex(hosts::CODEX)),
    ];
    let install_elsewhere = || lab.installer(&["install"]).envs(elsewhere).outcome();
    let pins = || {
        let servers: Value = lab.home.read(lab.data("marketplace/plugins/soluna/.mcp.json")).parse().unwrap();
        servers["mcpServers"]["soluna"]["env"].clone()
    };
    lab.install();
    install_elsewhere().expect(0).says("the hosts change").says("SOLUNA_CODEX from unset to");
    let installed = pins();
    assert_eq!(installed["SOLUNA_STATE_DIR"], json!(state.join("soluna")));
    let moved = format!("SOLUNA_STATE_DIR from {} to {}", state.join("soluna").display(), lab.state_dir().display());
    lab.succeed(&["doctor"]).says("warn  shell").says(&moved);

    lab.succeed(&["update", "--from", &next_release(&lab)]);

    assert_eq!(pins(), installed);
    lab.succeed(PURGE);
    assert!(!config.join("soluna").exists());
}
