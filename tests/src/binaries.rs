//! Soluna's own executables, built once per process in the profile of the running test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

/// The runtime.
pub fn soluna() -> PathBuf {
    built("soluna")
}

/// The installer, which lies beside the runtime.
pub fn installer() -> PathBuf {
    built("soluna-installer")
}

/// The root of this repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo's target directory.
pub fn target_dir() -> PathBuf {
    profile_dir().parent().unwrap().to_owned()
}

/// Tests, examples and benchmarks all run from `target/PROFILE/KIND/`.
fn profile_dir() -> PathBuf {
    let this = env::current_exe().unwrap();
    this.ancestors().nth(2).unwrap().to_owned()
}

fn built(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(build);
    profile_dir().join(name)
}

fn build() {
    let mut cargo = Command::new(env!("CARGO"));
    // Asking for examples makes Cargo resolve features as `cargo test` did, so that no
    // dependency is compiled twice.
    cargo.args(["build", "--quiet", "--workspace", "--bins", "--examples"]);
    cargo.arg("--target-dir").arg(target_dir());
    let profile = profile_dir();
    if !profile.ends_with("debug") {
        cargo.arg("--profile").arg(profile.file_name().unwrap());
    }
    // Some build scripts watch the variables that Cargo set for this process, and would rerun.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.current_dir(checkout()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "Soluna does not build:\n{errors}");
}
