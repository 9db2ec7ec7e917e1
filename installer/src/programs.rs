//! Finds the runtime that belongs with this installer, building it if need be.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::Deserialize;
pub use soluna::setup::INSTALLER;
use tempfile::TempDir;

use crate::{VERSION, child, ui};

pub const RUNTIME: &str = "soluna";
/// A release's runtime, kept beside its installer while the one named [`RUNTIME`] is still the last release's.
pub const SPARE_RUNTIME: &str = "soluna.next";

/// Where this installer's source was when it was compiled.
const CRATE_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");

/// The two programs that make up a release.
pub struct Programs {
    pub runtime: PathBuf,
    installer: PathBuf,
    _build_directory: Option<TempDir>,
}

impl Programs {
    pub fn find() -> Result<Self> {
        let installer = fs_err::canonicalize(std::env::current_exe()?)?;
        let spare = installer.with_file_name(SPARE_RUNTIME);
        let is_ours = spare.is_file() && version_of(&spare).is_ok_and(|found| found == crate::version());
        let beside = if is_ours { spare } else { installer.with_file_name(RUNTIME) };
        let run_by_cargo = std::env::var_os("CARGO_MANIFEST_DIR").is_some_and(|directory| directory == CRATE_DIRECTORY);
        // Under `cargo run` a runtime beside the installer may be a stale build.
        let programs = if beside.is_file() && !run_by_cargo {
            Self { runtime: beside, installer, _build_directory: None }
        } else {
            Self::build(installer)?
        };
        let found = version_of(&programs.runtime)?;
        ensure!(
            found == crate::version(),
            "{} is version {found}, and this installer is {VERSION}. Take both programs from one release",
            programs.runtime.display(),
        );
        Ok(programs)
    }

    /// Each program's name and bytes.
    pub fn contents(&self) -> Result<[(&'static str, Vec<u8>); 2]> {
        Ok([(RUNTIME, fs_err::read(&self.runtime)?), (INSTALLER, fs_err::read(&self.installer)?)])
    }

    fn build(installer: PathBuf) -> Result<Self> {
        let manifest = Path::new(CRATE_DIRECTORY).with_file_name("Cargo.toml");
        ensure!(
            manifest.is_file(),
            "there is no `{RUNTIME}` beside {}, and no checkout to build it from. Install both programs \
             (`cargo install --git URL {RUNTIME} {INSTALLER}`), or pass --from with a release zip",
            installer.display(),
        );
        // Reuse the target directory that the installer is in. After `cargo install` there is none.
        let target = installer
            .ancestors()
            .nth(2)
            .filter(|target| target.join(".rustc_info.json").is_file() || target.join("CACHEDIR.TAG").is_file());
        let temporary = target.is_none().then(tempfile::tempdir).transpose()?;
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or(OsString::from("cargo")));
        cargo.args(["build", "--locked", "--bin", RUNTIME, "--message-format=json-render-diagnostics"]);
        cargo.args((!cfg!(debug_assertions)).then_some("--release")).arg("--manifest-path").arg(&manifest);
        cargo.arg("--target-dir").args(target.or(temporary.as_ref().map(TempDir::path)));
        // What `cargo run` set for this program would make build scripts that watch it run again.
        for (name, _) in std::env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                cargo.env_remove(name);
            }
        }
        ui::status(&format!("Building the runtime from {}", manifest.display()));
        let output = cargo.stderr(Stdio::inherit()).output().context("cannot start `cargo` to build the runtime")?;
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<CargoMessage>();
        let runtime = messages.map_while(Result::ok).find_map(|message| message.executable);
        let runtime = runtime
            .filter(|_| output.status.success())
            .context("the runtime did not build; Cargo's errors are above")?;
        Ok(Self { runtime, installer, _build_directory: temporary })
    }
}

#[derive(Deserialize)]
struct CargoMessage {
    executable: Option<PathBuf>,
}

/// The last word of `PROGRAM --version`.
pub fn version_of(program: &Path) -> Result<Version> {
    let line = child::output(Command::new(program).arg("--version"))?;
    let word = line.split_whitespace().last().unwrap_or_default();
    Version::parse(word.trim_start_matches('v'))
        .with_context(|| format!("{} did not report its version", program.display()))
}
