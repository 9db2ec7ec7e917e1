//! Reads one file for evidence: never through a symlink, and never more than is safe to hold.

use std::fs::{Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;

use crate::domain::digest::Digest;
use crate::domain::files::{Entry, Kind};

/// Larger files are tracked by their stat identity.
pub const LARGEST_READ: u64 = 32 << 20;

/// ELF, `ar`, WebAssembly, Mach-O, and Java's class files.
const BINARY_MAGIC: [&[u8]; 5] = [b"\x7fELF", b"!<arch>\n", b"\0asm", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// What changes whenever a file does. A program can set `modified` back, but not `changed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub inode: u64,
    pub size: u64,
    /// In nanoseconds.
    pub modified: i64,
    pub changed: i64,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(
            [self.inode, self.size, self.modified as u64, self.changed as u64].map(u64::to_le_bytes).as_flattened(),
        )
    }

    /// Whether a write just after `moment` could have left this stat as it is, the clock being coarse.
    pub fn is_racy(&self, moment: i64) -> bool {
        let tick = if self.changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        self.changed > moment - tick
    }
}

/// The version of the file at `path`, with its content unless it is opaque.
pub fn read(path: &Path, metadata: &Metadata) -> (Entry, Option<Vec<u8>>) {
    let content = if metadata.is_symlink() {
        std::fs::read_link(path).ok().map(|target| target.into_os_string().into_vec())
    } else {
        (metadata.is_file() && metadata.len() <= LARGEST_READ).then(|| content(path, metadata.len()).ok()).flatten()
    };
    let (kind, digest) = match &content {
        None => (Kind::Opaque, Stat::of(metadata).digest()),
        Some(bytes) if metadata.is_symlink() => (Kind::Symlink, Digest::of(bytes)),
        Some(bytes) if BINARY_MAGIC.iter().any(|magic| bytes.starts_with(magic)) => (Kind::Binary, Digest::of(bytes)),
        Some(bytes) => (Kind::File, Digest::of(bytes)),
    };
    let mode = if metadata.is_symlink() { 0o777 } else { metadata.mode() & 0o7777 };
    (Entry { kind, mode, digest }, content)
}

/// [`read`], or `None` where there is no file.
pub fn read_if_any(path: &Path) -> Option<(Entry, Option<Vec<u8>>)> {
    std::fs::symlink_metadata(path).ok().filter(|metadata| !metadata.is_dir()).map(|metadata| read(path, &metadata))
}

fn content(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut file =
        OpenOptions::new().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)?;
    // One call reads all of a file that has not changed since its stat.
    let mut bytes = vec![0; size as usize + 1];
    let count = file.read(&mut bytes)?;
    bytes.truncate(count);
    if count as u64 != size {
        file.take(LARGEST_READ).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
