//! The versions of files that a run has saved, in one append-only file.
//!
//! Each record is the file's digest, a length, and its bytes with secret values redacted.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::path::Path;

use fs_err::File;
use fs_err::os::unix::fs::FileExt;

use crate::dirs;
use crate::domain::diff::FileDiff;
use crate::domain::digest::Digest;
use crate::domain::files::{Entry, Kind};
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::run::Run;
use crate::text;

const FILE: &str = "versions";
const HEADER: u64 = 32 + 8;

pub struct Versions {
    file: File,
    /// The offset and length of each version.
    index: HashMap<Digest, (u64, u64)>,
    /// The end of the last whole record.
    end: u64,
    unsynced: bool,
}

impl Versions {
    /// Opens the versions of the run in `directory`. Only the holder of its journal may add to them.
    pub fn open(directory: &Path) -> io::Result<Self> {
        Self::index(dirs::private_file().create(true).read(true).write(true).open(directory.join(FILE))?)
    }

    /// Opens them only to read, which works in a store that cannot be written.
    pub fn read(directory: &Path) -> io::Result<Self> {
        Self::index(File::open(directory.join(FILE))?)
    }

    fn index(file: File) -> io::Result<Self> {
        let (size, mut reader) = (file.metadata()?.len(), BufReader::new(file.file()));
        let (mut index, mut end) = (HashMap::new(), 0);
        let (mut digest, mut length) = ([0; 32], [0; 8]);
        while reader.read_exact(&mut digest).and_then(|()| reader.read_exact(&mut length)).is_ok() {
            let length = u64::from_le_bytes(length);
            if length > size.saturating_sub(end + HEADER) {
                break;
            }
            index.insert(Digest(digest), (end + HEADER, length));
            end += HEADER + length;
            reader.seek_relative(length as i64)?;
        }
        Ok(Self { file, index, end, unsynced: false })
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.index.contains_key(&digest)
    }

    pub fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        let &(offset, length) = self.index.get(&digest)?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    pub fn add(&mut self, digest: Digest, redacted: &[u8]) -> io::Result<()> {
        if !self.unsynced {
            // Drops the torn record of a controller that died while writing.
            self.file.set_len(self.end)?;
        }
        let length = redacted.len() as u64;
        self.file.write_all_at(&[&digest.0[..], &length.to_le_bytes(), redacted].concat(), self.end)?;
        self.index.insert(digest, (self.end + HEADER, length));
        (self.end, self.unsynced) = (self.end + HEADER + length, true);
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.unsynced) { self.file.sync_data() } else { Ok(()) }
    }

    /// Every file that differs from the run's baseline, by path.
    pub fn diffs<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = FileDiff> + 'a {
        run.files.all().into_iter().map(|(path, edit)| {
            let texts =
                self.text(path, edit.delta.before).and_then(|before| Ok((before, self.text(path, edit.delta.after)?)));
            FileDiff { path: path.clone(), edit, texts }
        })
    }

    fn text(&self, path: &RelPath, entry: Option<Entry>) -> Result<String, &'static str> {
        match entry {
            None => Ok(String::new()),
            Some(_) if kinds::is_secret(path) => Err("a secret file"),
            Some(Entry { kind: Kind::Opaque, .. }) => Err("too large, or no regular file"),
            Some(Entry { digest, .. }) => {
                let bytes = self.get(digest).ok_or("its content was not saved")?;
                text::decode(&bytes).map(String::from).ok_or("not UTF-8 text")
            }
        }
    }
}
