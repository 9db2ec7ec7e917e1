//! What Git knows: which files it tracks, and which it can give back. Nothing here writes to a repository.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::domain::path::RelPath;
use crate::env::Env;

#[derive(Clone)]
pub struct Git {
    env: Env,
    root: PathBuf,
}

/// The workspace's repository or one of its submodules, with its HEAD at the baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    directory: RelPath,
    pub head: Option<String>,
}

#[derive(Default)]
pub struct Index {
    /// Outer ones first.
    pub repositories: Vec<Repository>,
    /// The tracked files of each directory, sorted by name.
    pub directories: HashMap<RelPath, Vec<Tracked>>,
}

pub struct Tracked {
    pub name: Box<str>,
    /// Its object id, if HEAD has that same object.
    pub committed: Option<Box<[u8]>>,
}

impl Index {
    fn add(&mut self, path: &RelPath, committed: Option<Box<[u8]>>) {
        let (directory, name) = path.split();
        let file = Tracked { name: name.into(), committed };
        match self.directories.get_mut(directory) {
            Some(files) => files.push(file),
            None => drop(self.directories.insert(path.parent(), vec![file])),
        }
    }
}

impl Git {
    pub fn new(root: &Path, env: &Env) -> Self {
        Self {
            env: crate::process::out_of_reach(env, root).only(["PATH", "HOME", "XDG_CONFIG_HOME"]),
            root: root.to_owned(),
        }
    }

    /// Empty where there is no repository, in which case Soluna saves every file itself.
    pub fn index(&self) -> Index {
        let mut index = Index::default();
        let mut directories = vec![RelPath::default()];
        while let Some(directory) = directories.pop() {
            let staged = || {
                self.ask(
                    &directory,
                    &["diff-index", "--cached", "--name-only", "--relative", "--no-renames", "-z", "HEAD", "--"],
                )
            };
            let (listing, (head, staged)) = rayon::join(
                || self.ask(&directory, &["ls-files", "--stage", "-z"]),
                || (self.head(&directory), staged()),
            );
            let Some(listing) = listing else { continue };
            let staged: Option<HashSet<_>> = staged.as_ref().map(|names| names.split(|&byte| byte == 0).collect());
            for (mode, id, name) in listing.split(|&byte| byte == 0).filter_map(index_entry) {
                let path = directory.join(RelPath::from_bytes(name).as_str());
                if mode != b"160000" {
                    let committed = staged.as_ref().is_some_and(|staged| !staged.contains(name));
                    index.add(&path, hex::decode(id).ok().filter(|_| committed).map(Into::into));
                } else if path.name() != "." && !path.name().is_empty() && path.under(&self.root).join(".git").exists()
                {
                    directories.push(path);
                }
            }
            index.repositories.push(Repository { directory, head });
        }
        // Git's own order differs for names that are not UTF-8.
        index.directories.values_mut().for_each(|files| files.sort_by(|a, b| a.name.cmp(&b.name)));
        index
    }

    pub fn head(&self, directory: &RelPath) -> Option<String> {
        String::from_utf8(self.ask(directory, &["rev-parse", "--quiet", "--verify", "HEAD"])?.trim_ascii().to_vec())
            .ok()
    }

    /// The top of the work tree, and its `info/exclude`.
    pub fn layout(&self) -> Option<(PathBuf, PathBuf)> {
        let answer = self.ask(&RelPath::default(), &["rev-parse", "--show-toplevel", "--git-path", "info/exclude"])?;
        let mut paths =
            answer.split(|&byte| byte == b'\n').map(|line| self.root.join(std::ffi::OsString::from_vec(line.to_vec())));
        paths.next().zip(paths.next())
    }

    /// Gives `take` the committed content of each path that the baseline's HEAD has.
    pub fn committed<'a>(
        &self,
        repositories: &[Repository],
        paths: &[&'a RelPath],
        mut take: impl FnMut(&'a RelPath, Vec<u8>),
    ) {
        for (position, Repository { directory, head }) in repositories.iter().enumerate() {
            let innermost =
                |path: &RelPath| repositories.iter().rposition(|other| path.below(other.directory.as_str()).is_some());
            let own: Vec<_> = paths.iter().copied().filter(|path| innermost(path) == Some(position)).collect();
            if let Some(head) = head.as_ref().filter(|_| !own.is_empty()) {
                self.read_blobs(directory, head, &own, &mut take);
            }
        }
    }

    fn read_blobs<'a>(
        &self,
        directory: &RelPath,
        head: &str,
        paths: &[&'a RelPath],
        take: &mut impl FnMut(&'a RelPath, Vec<u8>),
    ) -> Option<()> {
        let mut child = self
            .command(directory)
            .args(["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .ok()?;
        let (mut requests, mut answers) = (child.stdin.take()?, BufReader::new(child.stdout.take()?));
        let mut fetch = |path: &RelPath| {
            let name = RelPath::default()
                .join(path.below(directory.as_str())?)
                .under(Path::new("."))
                .into_os_string()
                .into_vec();
            if name.contains(&b'\n') || name.ends_with(b"\r") {
                return self
                    .ask(directory, &["cat-file", "blob", &format!("{head}:{}", String::from_utf8(name).ok()?)]);
            }
            requests.write_all(&[head.as_bytes(), b":", &name, b"\n"].concat()).ok()?;
            let mut header = Vec::new();
            answers.read_until(b'\n', &mut header).ok()?;
            let size: usize = String::from_utf8_lossy(&header).trim_end().rsplit(' ').next()?.parse().ok()?;
            let mut content = vec![0; size + 1];
            answers.read_exact(&mut content).ok()?;
            content.pop().map(|_| content)
        };
        for &path in paths {
            if let Some(content) = fetch(path) {
                take(path, content);
            }
        }
        drop(requests);
        child.wait().ok().map(drop)
    }

    fn ask(&self, directory: &RelPath, arguments: &[&str]) -> Option<Vec<u8>> {
        let output = self.command(directory).args(arguments).stdin(Stdio::null()).output().ok()?;
        output.status.success().then_some(output.stdout)
    }

    fn command(&self, directory: &RelPath) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(self.env.iter()).envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1")]);
        command.current_dir(directory.under(&self.root)).stderr(Stdio::null()).args(["-c", "core.fsmonitor=false"]);
        command
    }
}

/// Splits `MODE ID STAGE\tNAME`.
fn index_entry(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let tab = line.iter().position(|&byte| byte == b'\t')?;
    let mut fields = line[..tab].split(|&byte| byte == b' ');
    Some((fields.next()?, fields.next()?, &line[tab + 1..]))
}

/// Whether `content` is the blob `id`, byte for byte. Git's own status would forgive line endings.
pub fn is_blob(id: &[u8], content: &[u8]) -> bool {
    fn matches<Hash: Digest>(id: &[u8], content: &[u8]) -> bool {
        Hash::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize()[..] == *id
    }
    if id.len() == 20 { matches::<Sha1>(id, content) } else { matches::<Sha256>(id, content) }
}
