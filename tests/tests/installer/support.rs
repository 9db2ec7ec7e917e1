//! What the installer's tests share.

use std::fs::{self, Permissions};
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use soluna_tests::prelude::*;
use soluna_tests::project::Tree;
use soluna_tests::{binaries, sample};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const RICH: &str = include_str!("rich.toml");
pub const BOTH_CODEXES: [&str; 2] = [hosts::CODEX, hosts::OLDEST_CODEX];
/// An installation with every setting.
pub const INSTALL: &[&str] = &["install", "--codex", "--commander", "--hooks"];
pub const PURGE: &[&str] = &["uninstall", "--purge"];

pub trait Installing {
    fn config_file(&self) -> PathBuf;
    fn config(&self) -> String;
    fn settings(&self) -> Value;
    fn set_config(&self, text: impl AsRef<[u8]>) -> &Self;
    fn edit_config(&self, from: &str, to: &str) -> &Self;
    fn data(&self, relative: &str) -> PathBuf;
    /// The home, without the helpers that Codex unpacks whenever it starts.
    fn files(&self) -> Tree;
    fn assert_files(&self, expected: &Tree, when: &str);
    fn succeed(&self, arguments: &[&str]) -> Outcome;
    /// Expects an error that mentions `cause`, and no change.
    fn refuse(&self, arguments: &[&str], cause: &str) -> Outcome;
    /// Runs `action` in place of a Codex command that contains `words`. `$real` is Codex.
    fn intercept_codex(&self, words: &str, action: &str);
    /// Has a Codex commander dispatch the staged sample, and expects a PASS.
    fn expect_the_main_job(&self);
}

impl Installing for Lab {
    fn config_file(&self) -> PathBuf {
        self.codex_home().join("config.toml")
    }

    fn config(&self) -> String {
        self.home.read(self.config_file())
    }

    fn settings(&self) -> Value {
        toml_edit::de::from_str(&self.config()).unwrap()
    }

    fn set_config(&self, text: impl AsRef<[u8]>) -> &Self {
        self.home.write(self.config_file(), text);
        self
    }

    #[track_caller]
    fn edit_config(&self, from: &str, to: &str) -> &Self {
        let config = self.config();
        assert!(config.contains(from), "no {from:?} in:\n{config}");
        self.set_config(config.replacen(from, to, 1))
    }

    fn data(&self, relative: &str) -> PathBuf {
        Path::new(self.env("XDG_DATA_HOME")).join("soluna").join(relative)
    }

    fn files(&self) -> Tree {
        let mut tree = self.home.tree();
        tree.retain(|path, _| !self.home.path(path).starts_with(self.codex_home().join("tmp")));
        tree
    }

    #[track_caller]
    fn assert_files(&self, expected: &Tree, when: &str) {
        let found = self.files();
        let show = |tree: &Tree, path| {
            tree.get(path).map(|(mode, bytes)| format!("{mode:o} {:.2000}", String::from_utf8_lossy(bytes)))
        };
        if let Some(path) = found.keys().chain(expected.keys()).find(|path| found.get(*path) != expected.get(*path)) {
            panic!(
                "{when}, {} is\n{:?}\nand should be\n{:?}",
                path.display(),
                show(&found, path),
                show(expected, path)
            );
        }
    }

    #[track_caller]
    fn succeed(&self, arguments: &[&str]) -> Outcome {
        self.installer(arguments).outcome().expect(0).clone()
    }

    #[track_caller]
    fn refuse(&self, arguments: &[&str], cause: &str) -> Outcome {
        let before = self.files();
        let outcome = self.installer(arguments).outcome().expect(1).says(cause).clone();
        self.assert_files(&before, &format!("after refusing for {cause:?}"));
        outcome
    }

    fn intercept_codex(&self, words: &str, action: &str) {
        let real = hosts::native_codex(hosts::CODEX);
        let script = format!(
            "real='{}'\ncase \"$*\" in *'{words}'*) {action};; *) exec \"$real\" \"$@\";; esac",
            real.display()
        );
        self.fake_program("codex", &script);
    }

    fn expect_the_main_job(&self) {
        self.model.on(Commander, [call("mcp__soluna.run", sample::task()), say("Done.")]);
        self.commander(Sandbox::WorkspaceWrite).outcome().expect(0);
        assert_eq!(self.model.requests_of(Commander).pop().unwrap().tool_json()["status"], "PASS");
        assert_eq!(self.project.read(sample::FILE), sample::FIXED);
    }
}

pub fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Writes a zip with its checksum beside it, and returns its path.
pub fn zip(lab: &Lab, name: &str, entries: &[(&str, Vec<u8>)]) -> String {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        zip.start_file(*name, SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    let bytes = zip.finish().unwrap().into_inner();
    lab.scratch.write(format!("{name}.sha256"), sha256(&bytes)).write(name, bytes);
    lab.scratch.path(name).to_str().unwrap().to_owned()
}

/// What [`next_release`] has in place of some of the embedded text.
pub const NEW_WORDS: [(&str, &str); 2] =
    [("You are the commander.", "You are the new chief."), ("Soluna dispatch only.", "Soluna dispatch ONLY.")];

/// A version that is later than the current one, and as long.
pub fn next_version() -> String {
    format!("9{}", &VERSION[1..])
}

/// A release zip of the built programs, with a later version and [`NEW_WORDS`] patched into them.
pub fn next_release(lab: &Lab) -> String {
    let next = next_version();
    let patched = |path| {
        let mut bytes = fs::read(path).unwrap();
        for (old, new) in NEW_WORDS.into_iter().chain([(VERSION, next.as_str())]) {
            for at in memchr::memmem::find_iter(&bytes, old).collect::<Vec<_>>() {
                bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
            }
        }
        bytes
    };
    let programs =
        [("next/soluna", patched(binaries::soluna())), ("next/soluna-installer", patched(binaries::installer()))];
    zip(lab, "next.zip", &programs)
}
