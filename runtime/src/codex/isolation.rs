//! Proves that the sandbox starts, and that its loopback reaches nothing outside.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use super::Codex;
use super::sandbox::{Network, Profile};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::{dirs, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Commands can have a private loopback.
    Proven,
    /// Commands get no network at all.
    Unproven,
}

const PROBE: [&str; 3] =
    ["bash", "-c", r#"if (: >"/dev/tcp/127.0.0.1/$0") 2>/dev/null; then echo reached; else echo apart; fi"#];

impl Codex {
    /// Fails if the sandbox cannot start at all.
    pub fn prove_sandbox(&self) -> Result<Isolation> {
        let scratch = tempfile::tempdir()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port().to_string();
        let says = |command: &mut Command, word: &str| {
            let answer = process::capture(command.arg(&port), &Cancel::default());
            answer.is_ok_and(|answer| answer.stdout.trim_ascii() == word.as_bytes())
        };
        // The same probe must succeed outside, or its failure inside would prove nothing.
        let mut outside = Command::new(PROBE[0]);
        outside.args(&PROBE[1..]).env_clear().envs(self.env.only(["PATH"]).iter());
        let mut inside = self.sandboxed(&Profile::bare(scratch.path(), Network::Loopback), scratch.path());
        if says(inside.args(PROBE), "apart") && says(&mut outside, "reached") {
            return Ok(Isolation::Proven);
        }
        let mut offline = self.sandboxed(&Profile::bare(scratch.path(), Network::None), scratch.path());
        self.ask(offline.arg("true")).map_err(|error| {
            Error::Transport(format!(
                "Codex's sandbox cannot start here, and Soluna runs nothing without it. \
                 Mend it until `codex sandbox -- true` succeeds. {error}"
            ))
        })?;
        Ok(Isolation::Unproven)
    }

    /// [`Self::prove_sandbox`], remembered in `proofs` for each version of Codex.
    pub fn isolation(&self, proofs: &Path) -> Result<Isolation> {
        let proof = proofs.join(self.version.to_string());
        if proof.exists() {
            return Ok(Isolation::Proven);
        }
        let isolation = self.prove_sandbox()?;
        if isolation == Isolation::Proven {
            dirs::create_private(proofs)?;
            dirs::write_private(&proof, &[])?;
        }
        Ok(isolation)
    }
}
