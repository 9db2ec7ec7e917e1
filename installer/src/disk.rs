//! Files and links as values, and changes to them that a crash cannot leave half done.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::{OpenOptionsExt, symlink};
use sha2::{Digest, Sha256};

pub const PRIVATE: u32 = 0o600;
pub const READABLE: u32 = 0o644;
pub const EXECUTABLE: u32 = 0o755;

/// As many links as Linux follows before it reports a loop.
const MAX_LINKS: usize = 40;

/// What a path holds.
#[derive(Clone, PartialEq, Eq)]
pub enum Node {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

/// Nodes by absolute path.
pub type Tree = BTreeMap<PathBuf, Node>;

impl Node {
    pub fn file(bytes: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self::File { bytes: bytes.into(), mode }
    }

    /// Reads `path` without following it, if it exists.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let Some(metadata) = if_found(fs_err::symlink_metadata(path))? else {
            return Ok(None);
        };
        Ok(Some(if metadata.is_symlink() {
            Self::Link(fs_err::read_link(path)?)
        } else {
            Self::file(fs_err::read(path)?, metadata.mode() & 0o7777)
        }))
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File { bytes, .. } => Some(bytes),
            Self::Link(_) => None,
        }
    }

    /// Names the content, whatever its mode.
    pub fn fingerprint(&self) -> String {
        match self {
            Self::File { bytes, .. } => format!("sha256:{}", sha256(bytes)),
            Self::Link(target) => format!("link:{}", target.display()),
        }
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Makes `path` hold `node`, or nothing, in one step.
pub fn put(path: &Path, node: Option<&Node>) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let draft = discard_draft(path)?;
    let sync_directory = || fs_err::File::open(directory)?.sync_all();
    let Some(node) = node else {
        return if_found(fs_err::remove_file(path))?.map_or(Ok(()), |()| sync_directory());
    };
    fs_err::create_dir_all(directory)?;
    match node {
        Node::Link(target) => symlink(target, &draft)?,
        Node::File { bytes, mode } => {
            let mut file = fs_err::OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(&draft)?;
            file.write_all(bytes)?;
            if let Ok(old) = fs_err::metadata(path) {
                // Only root may give a file away, and only root needs to.
                fchown(file.file(), Some(old.uid()), Some(old.gid())).ok();
            }
            file.set_permissions(Permissions::from_mode(*mode))?;
            file.sync_all()?;
        }
    }
    fs_err::rename(&draft, path)?;
    sync_directory()
}

/// Removes what an interrupted [`put`] left beside `path`, and returns its name.
///
/// The name is fixed so that it can be found again; the installer's lock keeps it to one writer.
pub fn discard_draft(path: &Path) -> io::Result<PathBuf> {
    let mut name = OsString::from(".");
    name.extend(path.file_name());
    name.push(".soluna-draft");
    let draft = path.with_file_name(name);
    if fs_err::symlink_metadata(&draft).is_ok() {
        fs_err::remove_file(&draft)?;
    }
    Ok(draft)
}

/// The end of a chain of symlinks, which need not exist.
pub fn follow(path: &Path) -> io::Result<PathBuf> {
    let mut end = path.to_owned();
    for _ in 0..MAX_LINKS {
        if !end.is_symlink() {
            return Ok(end);
        }
        end = end.with_file_name("").join(fs_err::read_link(&end)?);
    }
    Err(io::Error::other(format!("{} is a loop of symlinks", path.display())))
}

/// Everything below `directory`, which need not exist.
pub fn read_tree(directory: &Path) -> io::Result<Tree> {
    let mut tree = Tree::new();
    for entry in if_found(fs_err::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            tree.extend(read_tree(&entry.path())?);
        } else if let Some(node) = Node::read(&entry.path())? {
            tree.insert(entry.path(), node);
        }
    }
    Ok(tree)
}

pub fn remove_tree(directory: &Path) -> io::Result<()> {
    if_found(fs_err::remove_dir_all(directory)).map(drop)
}

/// The directories that must be made before `path` can be.
pub fn missing_parents(path: &Path) -> impl Iterator<Item = PathBuf> {
    path.ancestors().skip(1).take_while(|parent| !parent.exists()).map(Path::to_owned)
}

/// Removes those of `directories` that are empty, children first.
pub fn prune(directories: &BTreeSet<PathBuf>) {
    for directory in directories.iter().rev() {
        fs_err::remove_dir(directory).ok();
    }
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    matches!((fs_err::canonicalize(one), fs_err::canonicalize(other)), (Ok(one), Ok(other)) if one == other)
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
