//! A path inside the workspace.

use std::borrow::Borrow;
use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A relative path with `/` between its names and no `.` or `..`. The empty path is the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RelPath(String);

/// A byte that is not UTF-8 is kept as this private-use code point plus the byte.
const RAW_BYTES: u32 = 0x10_FE00;

impl RelPath {
    /// Reads a path that a person or a model typed.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.starts_with(['/', '~']) {
            return Err("is absolute; write it relative to the workspace");
        }
        let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if names.contains(&"..") {
            return Err("leaves its directory with `..`; stay inside the workspace");
        }
        if text.contains('\0') {
            return Err("contains a NUL character");
        }
        Ok(Self(names.join("/")))
    }

    /// Like [`Self::parse`], but also takes an absolute path below `root`.
    pub fn within(root: &Path, text: &str) -> Option<Self> {
        let mut resolved = PathBuf::new();
        for part in root.join(text).components() {
            if part == std::path::Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(part);
            }
        }
        Some(Self(resolved.strip_prefix(root).ok()?.to_str()?.to_owned()))
    }

    /// Takes a path as the file system or Git spells it, losing nothing.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let raw = |byte: &u8| char::from_u32(RAW_BYTES + u32::from(*byte));
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            if chunk.valid().is_ascii() || chunk.valid().chars().all(|character| raw_byte(character).is_none()) {
                text.push_str(chunk.valid());
            } else {
                text.extend(
                    chunk
                        .valid()
                        .bytes()
                        .filter_map(|byte| if byte.is_ascii() { Some(byte.into()) } else { raw(&byte) }),
                );
            }
            text.extend(chunk.invalid().iter().filter_map(raw));
        }
        Self(text)
    }

    /// Where this path is below `root`.
    pub fn under(&self, root: &Path) -> PathBuf {
        let mut bytes = Vec::with_capacity(self.0.len());
        for character in self.0.chars() {
            match raw_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        if bytes.is_empty() { root.to_owned() } else { root.join(OsString::from_vec(bytes)) }
    }

    pub fn join(&self, below: &str) -> Self {
        if self.0.is_empty() { Self(below.to_owned()) } else { Self([&self.0, "/", below].concat()) }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.split().1
    }

    pub fn parent(&self) -> Self {
        Self(self.split().0.to_owned())
    }

    /// The directory and the name.
    pub fn split(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }

    pub fn extension(&self) -> &str {
        self.name().rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    /// The directories above this path, from the workspace down.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = &str> {
        std::iter::once("").chain(self.0.match_indices('/').map(|(end, _)| &self.0[..end]))
    }

    /// This path as seen from `directory`, if it is below it.
    pub fn below(&self, directory: &str) -> Option<&str> {
        if directory.is_empty() { Some(&self.0) } else { self.0.strip_prefix(directory)?.strip_prefix('/') }
    }
}

fn raw_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(RAW_BYTES)?).ok().filter(|byte| !byte.is_ascii())
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Borrow<str> for RelPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn any_name_survives_the_round_trip() {
        for name in [&b"caf\xe9/x"[..], "好 a".as_bytes(), "é\u{10fee9}".as_bytes()] {
            assert_eq!(RelPath::from_bytes(name).under(Path::new("")).as_os_str().as_bytes(), name);
        }
    }

    #[test]
    fn typed_paths_stay_inside() {
        assert_eq!(RelPath::parse("./a//b/").unwrap().as_str(), "a/b");
        assert!(RelPath::parse("/a").is_err() && RelPath::parse("a/../b").is_err());
        assert_eq!(RelPath::within(Path::new("/w"), "/w/a/../b").unwrap().as_str(), "b");
        assert_eq!(RelPath::within(Path::new("/w"), "../w2/b"), None);
    }
}
