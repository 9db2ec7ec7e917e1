//! The release zip: how one is made, fetched, verified and unpacked.

use std::env::consts::{ARCH, OS};
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::disk::{self, Node};
use crate::programs::{INSTALLER, Programs, RUNTIME};
use crate::{VERSION, ui};

/// For the archive, and for each program in it.
const MAX_MIB: u64 = 200;
const MAX_SILENCE: Duration = Duration::from_secs(60);
const LICENSE: &[u8] = include_bytes!("../../LICENSE");

/// A verified release's programs, in a temporary directory.
pub struct Release(TempDir);

impl Release {
    /// Fetches the zip at `source`, a path or a URL, and checks it against `sha256` or else `SOURCE.sha256`.
    pub fn open(source: &str, sha256: Option<&str>) -> Result<Self> {
        let location = Location::parse(source);
        ensure!(
            sha256.is_some() || !location.is_open_to_tampering(),
            "a checksum fetched over plain HTTP proves nothing. Use an https URL, or pass --sha256"
        );
        let archive = location.fetch().with_context(|| format!("cannot read the release {source}"))?;
        let checksum = match sha256 {
            Some(given) => given.to_owned(),
            None => {
                let bytes = location.of_checksum().fetch();
                let bytes =
                    bytes.context("the release has no `.sha256` file beside it. Put one there, or pass --sha256")?;
                soluna::text::decode(&bytes).unwrap_or_default().into_owned()
            }
        };
        let (expected, actual) = (checksum.split_whitespace().next().unwrap_or_default(), disk::sha256(&archive));
        ensure!(
            actual.eq_ignore_ascii_case(expected),
            "the SHA-256 of {source} is {actual}, but should be {expected:.64}. Download it again"
        );
        Self::unpack(archive).with_context(|| format!("{source} is not a usable Soluna release"))
    }

    pub fn installer(&self) -> PathBuf {
        self.0.path().join(INSTALLER)
    }

    /// Takes out the two programs, under names of our choosing: no name in the archive becomes a path.
    fn unpack(archive: Vec<u8>) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(archive))?;
        let release = Self(tempfile::tempdir()?);
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = entry.name()?.into_owned();
            let Some(path) = entry.enclosed_name().filter(|_| !name.starts_with('/') && !entry.is_symlink()) else {
                bail!("its entry `{name}` could lead outside the archive");
            };
            if let Some(program) =
                [RUNTIME, INSTALLER].into_iter().find(|program| entry.is_file() && path.ends_with(program))
            {
                let destination = release.0.path().join(program);
                ensure!(!destination.exists(), "it has more than one `{program}`");
                disk::put(&destination, Some(&Node::file(read_capped(entry)?, disk::EXECUTABLE)))?;
            }
        }
        for program in [RUNTIME, INSTALLER] {
            ensure!(release.0.path().join(program).exists(), "it has no `{program}`");
        }
        Ok(release)
    }
}

/// Writes the release zip and its checksum into `directory`, and returns their paths.
pub fn package(programs: &Programs, directory: &Path) -> Result<[PathBuf; 2]> {
    let root = format!("soluna-{VERSION}-{ARCH}-{OS}");
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let executables = programs.contents()?.map(|(name, bytes)| (name, bytes, disk::EXECUTABLE));
    for (name, bytes, mode) in executables.into_iter().chain([("LICENSE", LICENSE.to_vec(), disk::READABLE)]) {
        zip.start_file(format!("{root}/{name}"), SimpleFileOptions::DEFAULT.unix_permissions(mode))?;
        zip.write_all(&bytes)?;
    }
    let archive = zip.finish()?.into_inner();
    let checksum = format!("{}  {root}.zip\n", disk::sha256(&archive));
    let paths = ["zip", "zip.sha256"].map(|extension| directory.join(format!("{root}.{extension}")));
    disk::put(&paths[0], Some(&Node::file(archive, disk::READABLE)))?;
    disk::put(&paths[1], Some(&Node::file(checksum, disk::READABLE)))?;
    Ok(paths)
}

enum Location {
    File(PathBuf),
    Web(Url),
}

impl Location {
    fn parse(source: &str) -> Self {
        match Url::parse(source) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Self::Web(url),
            Ok(url) if url.scheme() == "file" => Self::File(url.to_file_path().unwrap_or_else(|()| source.into())),
            _ => Self::File(source.into()),
        }
    }

    fn is_open_to_tampering(&self) -> bool {
        let is_local = |host| matches!(host, Some("localhost" | "127.0.0.1" | "[::1]"));
        matches!(self, Self::Web(url) if url.scheme() == "http" && !is_local(url.host_str()))
    }

    fn of_checksum(&self) -> Self {
        match self {
            Self::File(path) => Self::File(path.with_added_extension("sha256")),
            Self::Web(url) => {
                let mut checksum = url.clone();
                checksum.set_path(&format!("{}.sha256", url.path()));
                Self::Web(checksum)
            }
        }
    }

    fn fetch(&self) -> Result<Vec<u8>> {
        let url = match self {
            Self::File(path) => return read_capped(fs_err::File::open(path)?),
            Self::Web(url) => url,
        };
        let _progress = ui::progress(format!("Downloading {url}"));
        #[expect(deprecated, reason = "ring lacks post-quantum secrecy, which a public download does not need")]
        let provider = rustls::crypto::ring::default_provider();
        // Fails only if it was done before.
        provider.install_default().ok();
        let client =
            reqwest::blocking::Client::builder().https_only(url.scheme() == "https").timeout(MAX_SILENCE).build()?;
        read_capped(client.get(url.clone()).send()?.error_for_status()?)
    }
}

fn read_capped(reader: impl Read) -> Result<Vec<u8>> {
    let limit = MAX_MIB << 20;
    let mut bytes = Vec::new();
    let length = reader.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= limit, "it is over the limit of {MAX_MIB} MiB");
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_http_to_another_machine_is_open_to_tampering() {
        let sources = ["http://example.invalid/a.zip", "https://example.invalid/a.zip", "http://[::1]/a.zip", "a.zip"];
        assert_eq!(sources.map(|source| Location::parse(source).is_open_to_tampering()), [true, false, false, false]);
    }
}
