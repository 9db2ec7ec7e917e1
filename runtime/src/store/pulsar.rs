//! Pulsar's private directory: the card, the tracker and the ledger. It lies in a directory that all
//! users share, so nothing in its path is followed or repaired.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self as at, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::domain::event::RunId;
use crate::domain::pulsar::card::Card;
use crate::domain::run::Run;
use crate::error::{Error, Result};

const CARD: &str = "card.txt";
const TRACKER: &str = "phase-state.txt";
const LEDGER: &str = "ledger.txt";

/// Where the private directory of one card in one workspace is, or will be.
pub struct PulsarState {
    temp: PathBuf,
    key: String,
    card: Card,
}

/// An open directory that is known to be ours alone.
struct Private {
    handle: File,
    path: PathBuf,
}

/// The directory that holds all of this user's Pulsar runs.
pub fn parent_name() -> String {
    format!("astral-orchestrator-measured-{}", geteuid().as_raw())
}

impl PulsarState {
    pub fn of(card: Card, workspace: &Path) -> Result<Self> {
        Ok(Self { temp: fs_err::canonicalize("/tmp")?, key: card.key(workspace), card })
    }

    /// Validates all that exists of the state, writing nothing. Returns the run that it belongs to.
    pub fn owner(&self) -> Result<Option<RunId>> {
        let Some(parent) = self.temp()?.directory(&parent_name())? else { return Ok(None) };
        let Some(directory) = parent.directory(&self.key)? else { return Ok(None) };
        directory.read(TRACKER)?;
        let card = directory.read(CARD)?;
        let ledger = directory.read(LEDGER)?;
        if card.is_none() && ledger.is_none() {
            return Ok(None);
        }
        // Files that name no run of ours are still a match, which only archiving can clear.
        let intact = card.is_none_or(|card| card == self.card.0);
        Ok(Some(ledger.as_deref().and_then(owner_of).filter(|_| intact).unwrap_or_default().to_owned()))
    }

    /// Brings the three files up to date with `run`, one entry at a time.
    pub fn reconcile(&self, run: &Run) -> Result<()> {
        let directory = self.temp()?.create(&parent_name())?.create(&self.key)?;
        let mut ledger = directory.read(LEDGER)?.unwrap_or_default();
        if !ledger.is_empty() && owner_of(&ledger) != Some(&run.id) {
            return Err(Error::blocked(format!(
                "This Pulsar run was archived: {} is another run's now.",
                directory.path.display()
            )));
        }
        let written = ledger.lines().filter(|line| line.starts_with("EVENT ")).count();
        for (index, entry) in run.ledger.entries.iter().enumerate().skip(written) {
            // The card is written between the start of the freeze and its end.
            if index == 1 {
                directory.replace(CARD, &self.card.0)?;
            }
            directory.replace(TRACKER, &entry.tracker)?;
            ledger += &entry.text;
            directory.replace(LEDGER, &ledger)?;
        }
        Ok(())
    }

    /// Moves the directory to a dated sibling.
    pub fn archive(&self) -> Result<()> {
        if self.owner()?.is_some() {
            let parent = self.temp()?.create(&parent_name())?;
            let archived = format!("{}-archived-{}", self.key, jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%6f"));
            at::renameat(&parent.handle, &self.key, &parent.handle, archived)
                .map_err(|errno| parent.failed(&self.key, errno))?;
        }
        Ok(())
    }

    fn temp(&self) -> Result<Private> {
        Ok(Private { handle: fs_err::File::open(&self.temp)?.into_file(), path: self.temp.clone() })
    }
}

fn owner_of(ledger: &str) -> Option<&str> {
    Some(ledger.lines().next()?.rsplit_once(", run ")?.1)
}

impl Private {
    fn directory(&self, name: &str) -> Result<Option<Self>> {
        Ok(self.open(name, true)?.map(|handle| Self { handle, path: self.path.join(name) }))
    }

    fn create(&self, name: &str) -> Result<Self> {
        match at::mkdirat(&self.handle, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => self.directory(name)?.ok_or_else(|| self.failed(name, Errno::NOENT)),
            Err(errno) => Err(self.failed(name, errno)),
        }
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        let Some(mut file) = self.open(name, false)? else { return Ok(None) };
        let mut text = String::new();
        file.read_to_string(&mut text).map_err(|error| self.failed(name, error))?;
        Ok(Some(text))
    }

    fn replace(&self, name: &str, text: &str) -> Result<()> {
        let temporary = format!(".{name}.new");
        let write = || -> io::Result<()> {
            // One may be left from a controller that died here.
            let _ = at::unlinkat(&self.handle, &temporary, AtFlags::empty());
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let mut file = File::from(at::openat(&self.handle, &temporary, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(text.as_bytes())?;
            file.sync_all()
        };
        self.open(name, false)?;
        write().map_err(|error| self.failed(name, error))?;
        self.open(name, false)?;
        at::renameat(&self.handle, &temporary, &self.handle, name).map_err(|errno| self.failed(name, errno))
    }

    fn open(&self, name: &str, is_directory: bool) -> Result<Option<File>> {
        let refuse = |why: &str| {
            let path = self.path.join(name);
            Err(Error::blocked(format!(
                "Pulsar's state path is unsafe: {} {why}. Nothing was changed; inspect it and move it away.",
                path.display()
            )))
        };
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match at::openat(&self.handle, name, flags, Mode::empty()) {
            Ok(handle) => File::from(handle),
            Err(Errno::NOENT) => return Ok(None),
            Err(Errno::LOOP) => return refuse("is a symlink"),
            Err(errno) => return refuse(&format!("cannot be opened ({errno})")),
        };
        let metadata = file.metadata()?;
        if metadata.uid() != geteuid().as_raw() {
            refuse("has another owner")
        } else if metadata.mode() & 0o077 != 0 {
            refuse("has loose permissions")
        } else if !(if is_directory { metadata.is_dir() } else { metadata.is_file() }) {
            refuse("is the wrong kind of file")
        } else {
            Ok(Some(file))
        }
    }

    fn failed(&self, name: &str, error: impl Into<io::Error>) -> Error {
        let error = error.into();
        io::Error::new(error.kind(), format!("failed to use `{}`: {error}", self.path.join(name).display())).into()
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, chown, symlink};

    use super::*;
    use crate::domain::task::Task;

    #[test]
    fn an_unsafe_path_is_refused_at_every_depth_and_left_alone() {
        type Spoil = fn(&Path) -> io::Result<()>;
        let mut spoils: Vec<(&str, Spoil)> = vec![
            ("loose permissions", |path| fs::set_permissions(path, Permissions::from_mode(0o750))),
            ("a symlink", |path| {
                fs::rename(path, path.with_extension("moved"))
                    .and_then(|()| symlink(path.with_extension("moved"), path))
            }),
        ];
        // Only root can give a file away.
        spoils.extend(geteuid().is_root().then_some(("another owner", (|path| chown(path, Some(1), None)) as Spoil)));
        for (why, spoil) in spoils {
            for target in ["..", "", CARD, TRACKER, LEDGER] {
                let temp = tempfile::tempdir().unwrap();
                let state =
                    PulsarState { temp: temp.path().into(), key: "key".into(), card: Card::of(&Task::default()) };
                let directory = state.temp().unwrap().create(&parent_name()).unwrap().create("key").unwrap();
                [CARD, TRACKER, LEDGER].iter().for_each(|name| directory.replace(name, "text").unwrap());
                assert!(state.owner().is_ok());

                let path = directory.path.join(target).canonicalize().unwrap();
                spoil(&path).unwrap();
                let facts = || {
                    fs::symlink_metadata(&path)
                        .map(|metadata| (metadata.mode(), metadata.uid(), metadata.ino()))
                        .unwrap()
                };
                let spoiled = facts();
                for refusal in [state.owner().map(drop), state.archive()] {
                    assert!(refusal.unwrap_err().to_string().contains(why), "{why} at `{target}`");
                }
                assert_eq!(facts(), spoiled);
            }
        }
    }
}
