//! Crashes and full disks, injected from outside so that the product needs no failpoints.
//!
//! The library in `shim/fault.rs` is preloaded into a command. It sees what goes through libc, as
//! all of `std::fs` does, but not the raw system calls of `rustix`. Linux only.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::hosts;
use crate::process::Launch;

const SOURCE: &str = include_str!("../shim/fault.rs");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// SIGKILL just before the call.
    Kill,
    /// SIGKILL after half of a write's bytes, or just after any other call.
    Tear,
    /// This call and all later ones fail with `ENOSPC`.
    DiskFull,
    /// The same, until the program deletes a file there that is not empty.
    DiskFullUntilUnlink,
}

/// Watches one program's writes, renames and syncs under one directory.
pub struct Shim {
    program: String,
    directory: PathBuf,
    log: NamedTempFile,
}

impl Shim {
    /// `program` is the file name of an executable. Other processes are left alone.
    pub fn new(program: &str, directory: impl Into<PathBuf>) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self { program: program.to_owned(), directory: directory.into(), log }
    }

    /// Has `command` record its calls and fail none.
    pub fn observe<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("LD_PRELOAD", library())
            .env("FAULT_PROGRAM", &self.program)
            .env("FAULT_DIRECTORY", &self.directory)
            .env("FAULT_LOG", self.log.path())
    }

    /// Has `command` meet `fault` at the call with this index in [`calls`](Self::calls).
    pub fn inject<'a>(&self, command: &'a mut Command, fault: Fault, index: usize) -> &'a mut Command {
        self.observe(command).env("FAULT_KIND", format!("{fault:?}")).env("FAULT_INDEX", index.to_string())
    }

    /// The calls seen so far, such as `write runs/1/run.json`.
    pub fn calls(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.log.path()).unwrap();
        log.lines().map(str::to_owned).collect()
    }
}

fn library() -> PathBuf {
    let compile = |directory: &Path| {
        Command::new("rustc")
            .args(["-", "--edition=2024", "--crate-type=cdylib", "--crate-name=fault", "-O"])
            .args(["-Cpanic=abort", "-Cstrip=symbols", "--out-dir"])
            .arg(directory)
            .input(SOURCE)
            .outcome()
            .expect(0);
    };
    hosts::cached(&hosts::versioned("fault", SOURCE), compile).join("libfault.so")
}
