//! Installed dependencies: whether they changed, and whether they meet requirements that did.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use super::file::Stat;
use super::{Workspace, read_text};
use crate::domain::diff::FileDiff;
use crate::domain::path::RelPath;

/// A number for each installed package, which changes when any of its files does.
pub(super) type Fingerprints = BTreeMap<RelPath, u64>;

/// A requirement on a Python package.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PythonRequirement {
    pub name: String,
    specifiers: String,
    pub manifest: RelPath,
}

impl Workspace {
    /// The installed packages that differ from the baseline's.
    pub fn changed_dependencies(&self) -> Vec<RelPath> {
        let (before, after) = (&self.state.installed, fingerprints(&self.root, &self.state.tree.installed));
        let packages: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        packages.into_iter().filter(|package| before.get(*package) != after.get(*package)).cloned().collect()
    }

    /// The npm requirements that `diff` changed and that `node_modules` does not meet.
    pub fn unmet_npm_requirements(&self, diff: &FileDiff) -> Vec<String> {
        let requirements: fn(&str) -> BTreeSet<(String, String)> = match diff.path.name() {
            "package.json" => npm_ranges,
            "package-lock.json" => npm_pins,
            _ => return Vec::new(),
        };
        let Ok((before, after)) = &diff.texts else { return Vec::new() };
        let directory = diff.path.parent().under(&self.root);
        let (before, after) = (requirements(before), requirements(after));
        let unmet = after.difference(&before).filter_map(|(name, wanted)| {
            let range = nodejs_semver::Range::parse(wanted).ok()?;
            let manifest = directory
                .ancestors()
                .find_map(|above| read_text(&above.join("node_modules").join(name).join("package.json")));
            let installed = manifest.and_then(|text| json(&text)["version"].as_str().map(String::from));
            let meets = installed
                .as_deref()
                .and_then(|version| nodejs_semver::Version::parse(version).ok())
                .is_some_and(|version| range.satisfies(&version));
            (!meets).then(|| describe(name, wanted, &diff.path, installed.as_deref()))
        });
        unmet.collect()
    }
}

impl PythonRequirement {
    /// The requirements that `diff` added or changed. Those with markers or in extras may rightly be absent.
    pub fn changed_in(diff: &FileDiff) -> Vec<Self> {
        let name = diff.path.name();
        let lines = |text: &str| -> Vec<String> {
            if name == "pyproject.toml" {
                let manifest: Value = toml_edit::de::from_str(text).unwrap_or_default();
                let lists = [&manifest["project"]["dependencies"], &manifest["dependency-groups"]["dev"]];
                lists
                    .into_iter()
                    .filter_map(Value::as_array)
                    .flatten()
                    .filter_map(Value::as_str)
                    .map(String::from)
                    .collect()
            } else {
                text.lines().map(String::from).collect()
            }
        };
        let all = |text: &str| -> BTreeSet<_> {
            lines(text).iter().filter_map(|line| Self::parse(line, &diff.path)).collect()
        };
        match &diff.texts {
            Ok((before, after))
                if name == "pyproject.toml"
                    || (diff.path.as_str().contains("requirements") && name.ends_with(".txt")) =>
            {
                let before = all(before);
                all(after).into_iter().filter(|requirement| !before.contains(requirement)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// What is wrong, if the `installed` version does not meet this.
    pub fn unmet_by(&self, installed: Option<&str>) -> Option<String> {
        let specifiers: pep440_rs::VersionSpecifiers = self.specifiers.parse().ok()?;
        let meets =
            installed.and_then(|version| version.parse().ok()).is_some_and(|version| specifiers.contains(&version));
        (!meets).then(|| describe(&self.name, &self.specifiers, &self.manifest, installed))
    }

    fn parse(line: &str, manifest: &RelPath) -> Option<Self> {
        let line = line.split(['#', '\\']).next()?.split(" --").next()?.trim();
        let end = line
            .find(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character))
            .unwrap_or(line.len());
        let specifiers = line[end..].rsplit(']').next()?.replace(' ', "");
        let is_plain =
            line.starts_with(|character: char| character.is_ascii_alphanumeric()) && !line.contains([';', '@', '/']);
        is_plain.then(|| Self { name: line[..end].to_owned(), specifiers, manifest: manifest.clone() })
    }
}

fn describe(name: &str, wanted: &str, manifest: &RelPath, installed: Option<&str>) -> String {
    format!("{name} {wanted} ({manifest}; installed: {})", installed.unwrap_or("none"))
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn npm_ranges(text: &str) -> BTreeSet<(String, String)> {
    let manifest = json(text);
    let entries = ["dependencies", "devDependencies"].into_iter().filter_map(|key| manifest[key].as_object()).flatten();
    entries.filter_map(|(name, range)| Some((name.clone(), range.as_str()?.to_owned()))).collect()
}

fn npm_pins(text: &str) -> BTreeSet<(String, String)> {
    let lockfile = json(text);
    let entries =
        lockfile["packages"].as_object().into_iter().flatten().filter(|(_, package)| package["optional"] != true);
    entries
        .filter_map(|(path, package)| {
            Some((path.strip_prefix("node_modules/")?.to_owned(), package["version"].as_str()?.to_owned()))
        })
        .collect()
}

pub(super) fn fingerprints(root: &Path, installed: &BTreeSet<RelPath>) -> Fingerprints {
    let packages: Vec<_> = installed.iter().flat_map(|directory| packages(root, directory)).collect();
    packages.into_par_iter().map(|package| (package.clone(), fingerprint(&package.under(root)))).collect()
}

/// The entries of `directory`, looking inside those that only group packages.
fn packages(root: &Path, directory: &RelPath) -> Vec<RelPath> {
    let entries =
        std::fs::read_dir(directory.under(root)).into_iter().flatten().flatten().filter(|entry| !is_cache(entry));
    let expand = |entry: std::fs::DirEntry| {
        let path = directory.join(RelPath::from_bytes(entry.file_name().as_encoded_bytes()).as_str());
        let groups = matches!(path.name(), "lib" | "site-packages" | ".pnpm")
            || path.name().starts_with('@')
            || path.name().starts_with("python3.");
        if groups && entry.file_type().is_ok_and(|kind| kind.is_dir()) { packages(root, &path) } else { vec![path] }
    };
    entries.flat_map(expand).collect()
}

fn fingerprint(path: &Path) -> u64 {
    let of_file = |metadata: std::fs::Metadata| {
        Stat::of(&metadata).digest().0.first_chunk().copied().map_or(0, u64::from_le_bytes)
    };
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            let entries = std::fs::read_dir(path).into_iter().flatten().flatten().filter(|entry| !is_cache(entry));
            entries.map(|entry| fingerprint(&entry.path())).fold(0, u64::wrapping_add)
        }
        other => other.map_or(0, of_file),
    }
}

fn is_cache(entry: &std::fs::DirEntry) -> bool {
    ["__pycache__", ".cache", ".vite", ".vite-temp", ".tmp", ".lock"].iter().any(|name| entry.file_name() == *name)
}
