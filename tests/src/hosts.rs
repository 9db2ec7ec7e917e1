//! The real hosts at pinned versions, fetched on first use and kept for later runs.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, path};

use walkdir::WalkDir;

use crate::binaries;
use crate::process::Launch;

/// The Codex that a lab has unless told otherwise.
pub const CODEX: &str = "0.177.4";
/// The oldest Codex that Soluna supports.
pub const OLDEST_CODEX: &str = "0.169.1";
/// A Codex that Soluna must refuse.
pub const UNSUPPORTED_CODEX: &str = "0.160.0";

const OLDEST_NODE_FOR_DSH: u32 = 22;

/// The `codex` command as npm installs it: a Node script that starts the native binary.
pub fn codex(version: &str) -> PathBuf {
    codex_package(version).join("node_modules/.bin/codex")
}

/// The native binary behind [`codex`].
pub fn native_codex(version: &str) -> PathBuf {
    WalkDir::new(codex_package(version))
        .into_iter()
        .flatten()
        .find(|entry| entry.file_type().is_file() && entry.file_name() == "codex")
        .expect("Codex's package has a binary for this platform")
        .into_path()
}

/// The `dsh` command. It needs [`node`] on `PATH`.
pub fn dsh() -> PathBuf {
    locked("dsh").join("node_modules/.bin/dsh")
}

/// The `pnpm` that `dsh plugin` runs. It needs [`node`] on `PATH`.
pub fn pnpm() -> PathBuf {
    locked("dsh").join("node_modules/.bin/pnpm")
}

/// A Node that is new enough for dsh: the one on `PATH`, or else conda-forge's.
pub fn node() -> PathBuf {
    static NODE: LazyLock<PathBuf> = LazyLock::new(|| recent_node_on_path().unwrap_or_else(node_from_conda_forge));
    NODE.clone()
}

/// The directory `name` in the cache, which `fill` fills unless an earlier run did.
pub fn cached(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let cache = match env::var_os("SOLUNA_TEST_HOSTS") {
        Some(dir) => path::absolute(dir).unwrap(),
        None => binaries::target_dir().join("hosts"),
    };
    let dir = cache.join(name);
    let ready = cache.join(format!("{name}.ready"));
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    if !ready.exists() {
        if dir.exists() {
            fs::remove_dir_all(&dir).unwrap();
        }
        fs::create_dir(&dir).unwrap();
        fill(&dir);
        File::create(ready).unwrap();
    }
    dir
}

/// A cache name that changes whenever `source` does.
pub fn versioned(name: &str, source: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    format!("{name}-{:016x}", hasher.finish())
}

/// `npm` with `arguments`, for the package in `dir`.
pub fn npm(dir: &Path, arguments: &[&str]) {
    let npm = which::which("npm").expect("the hosts are fetched with npm: install Node.js and npm");
    Command::new(npm)
        .args(arguments)
        .args(["--no-audit", "--no-fund", "--ignore-scripts", "--prefix"])
        .arg(dir)
        .current_dir(dir)
        .outcome()
        .expect(0);
}

/// What the lockfile in `tests/hosts/NAME` installs.
pub fn locked(name: &str) -> PathBuf {
    let source = binaries::checkout().join("tests/hosts").join(name);
    let manifests = [".npmrc", "package.json", "package-lock.json"]
        .map(|file| (file, fs::read_to_string(source.join(file)).unwrap()));
    cached(&versioned(name, &manifests), |dir| {
        for (file, text) in &manifests {
            fs::write(dir.join(file), text).unwrap();
        }
        npm(dir, &["ci"]);
    })
}

fn codex_package(version: &str) -> PathBuf {
    cached(&format!("codex-{version}"), |dir| {
        npm(dir, &["install", &format!("@openai/codex@{version}")]);
    })
}

fn recent_node_on_path() -> Option<PathBuf> {
    // Asking Node for its own path sees through version managers, whose shims need the real home.
    let probe = "process.versions.node.split('.')[0] + ' ' + process.execPath";
    let output = Command::new("node").args(["--print", probe]).output().ok()?;
    let answer = String::from_utf8(output.stdout).ok()?;
    let (major, path) = answer.trim_end().split_once(' ')?;
    (major.parse::<u32>().ok()? >= OLDEST_NODE_FOR_DSH).then(|| path.into())
}

fn node_from_conda_forge() -> PathBuf {
    let prefix = cached("node", |dir| {
        let micromamba = which::which("micromamba").unwrap_or_else(|_| {
            panic!("dsh needs Node.js {OLDEST_NODE_FOR_DSH} or later: put it, or micromamba, on PATH")
        });
        // micromamba refuses a prefix that already exists.
        fs::remove_dir(dir).unwrap();
        Command::new(micromamba)
            .args(["create", "--yes", "--channel", "conda-forge", "nodejs=24", "--prefix"])
            .arg(dir)
            .outcome()
            .expect(0);
    });
    prefix.join("bin/node")
}
