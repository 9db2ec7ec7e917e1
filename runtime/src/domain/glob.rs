//! Sets of paths, written as globs, and exact answers on how two sets relate.

use std::fmt;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::overlap::TooComplex;
use super::overlap::{self, Dfa, Outline, search};
use super::path::RelPath;

pub(super) const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Glob(String);

impl Glob {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The glob of one path, whatever characters are in it.
    pub fn literal(path: &RelPath) -> Self {
        Self(globset::escape(path.as_str()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Why this is no glob of the workspace, if it is not.
    pub fn problem(&self) -> Option<String> {
        if self.0.trim().is_empty() {
            return Some("is empty; write `**` to mean everything".into());
        }
        if self.0.starts_with('!') {
            return Some("starts with `!`; list exceptions under `protect`".into());
        }
        if self.0.split('\\').skip(1).any(|rest| !rest.is_empty() && !rest.starts_with(['[', ']', '{', '}', '?'])) {
            return Some("has a backslash; separate directories with `/`".into());
        }
        let compiled = || self.compile().err().map(|error| format!("is not a glob: {}", error.kind()));
        RelPath::parse(&self.0).err().map(String::from).or_else(compiled)
    }

    pub fn is_everything(&self) -> bool {
        matches!(self.bare().as_str(), "" | "**" | "**/*")
    }

    /// Whether this names exactly one file: a plain name with a lower-case extension, or a famous one.
    pub fn is_file(&self) -> bool {
        let path = self.bare();
        let extension = path.extension();
        let has_extension = path.name().len() > extension.len() + 1
            && matches!(extension.len(), 1..=5)
            && extension != "d"
            && extension.bytes().all(|byte| byte.is_ascii_lowercase());
        let famous = matches!(path.name(), "Makefile" | "Dockerfile" | "LICENSE" | "Gemfile" | ".gitignore");
        !self.0.ends_with('/') && !self.0.contains(SPECIAL) && (has_extension || famous)
    }

    fn bare(&self) -> RelPath {
        RelPath::parse(&self.0).unwrap_or_default()
    }

    fn compile(&self) -> Result<Vec<globset::Glob>, globset::Error> {
        let bare = if self.is_everything() { "**".to_owned() } else { self.bare().to_string() };
        let is_directory = self.0.ends_with('/') || !(self.is_file() || bare.contains(['*', '?']));
        let mut forms = vec![bare.clone()];
        // Web frameworks name directories like `[id]`.
        if bare.contains('[') && !bare.contains('\\') {
            forms.push(bare.replace('[', "\\[").replace(']', "\\]"));
        }
        if is_directory {
            forms.extend(forms.clone().into_iter().map(|form| form + "/**"));
        }
        forms.iter().map(|form| GlobBuilder::new(form).literal_separator(true).backslash_escape(true).build()).collect()
    }

    /// The text that every match starts with.
    pub fn prefix(&self) -> String {
        self.bare().as_str().split(SPECIAL).next().unwrap_or_default().to_owned()
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The paths that any of some globs match. Invalid globs match nothing.
#[derive(Clone, Debug, Default)]
pub struct Paths {
    globs: Vec<globset::Glob>,
    prefixes: Vec<String>,
    outlines: Vec<Outline>,
    matcher: OnceLock<Option<GlobSet>>,
    automaton: OnceLock<Option<Dfa>>,
}

impl Paths {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a Glob>) -> Self {
        let mut paths = Self::default();
        for glob in globs.into_iter().filter(|glob| glob.problem().is_none()) {
            paths.globs.extend(glob.compile().unwrap_or_default());
            paths.prefixes.push(glob.prefix());
        }
        paths.outlines = paths.globs.iter().map(|glob| Outline::of(glob.glob())).collect();
        paths
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        let matcher = || self.matcher.get_or_init(|| GlobSet::new(&self.globs).ok());
        self.prefixes.iter().any(|prefix| path.as_str().starts_with(prefix))
            && matcher().as_ref().is_some_and(|matcher| matcher.is_match(path.as_str()))
    }

    /// A shortest path in both sets, whether or not it exists.
    pub fn shared_with(&self, other: &Self) -> Result<Option<String>, TooComplex> {
        let may_meet = |ours: &Outline| other.outlines.iter().any(|theirs| ours.may_meet(theirs));
        if self.outlines.iter().any(may_meet) { search(self.automaton()?, other.automaton()?, true) } else { Ok(None) }
    }

    /// A shortest path in this set and not in the other.
    pub fn beyond(&self, other: &Self) -> Result<Option<String>, TooComplex> {
        search(self.automaton()?, other.automaton()?, false)
    }

    fn automaton(&self) -> Result<&Dfa, TooComplex> {
        self.automaton.get_or_init(|| overlap::automaton(&self.globs)).as_ref().ok_or(TooComplex)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::testing::seeded;

    fn paths(glob: &str) -> Paths {
        Paths::new([&Glob::new(glob)])
    }

    fn path(text: &str) -> RelPath {
        RelPath::parse(text).unwrap()
    }

    #[test]
    fn a_directory_name_covers_what_is_below_it() {
        for (glob, file, expected) in [
            ("src", "src/a/b.rs", true),
            ("./src/", "src/a", true),
            ("src", "src2/a", false),
            ("src/*.rs", "src/a/b.rs", false),
            ("app/[id]/page.tsx", "app/[id]/page.tsx", true),
            ("socket.io/", "socket.io/a", true),
            (".", "a/b", true),
            ("文档/**", "文档/说明.md", true),
        ] {
            assert_eq!(paths(glob).contains(&path(file)), expected, "{glob} on {file}");
        }
    }

    #[test]
    fn overlap_comes_with_an_example() {
        let shared = |a, b| paths(a).shared_with(&paths(b)).unwrap();
        assert_eq!(shared("src/**/new_*.rs", "src/auth/*_test.rs").unwrap(), "src/auth/new_test.rs");
        assert_eq!(shared("README.md", "**/*.rs"), None);
        assert_eq!(paths("src/**").beyond(&paths("src/*")).unwrap().unwrap(), "src/a/a");
        assert_eq!(paths("**/*a????????????????????").shared_with(&paths("**")), Err(TooComplex));
    }

    fn any_glob() -> impl Strategy<Value = String> {
        let name = prop::sample::select(vec![
            "a", "b", "ab", "*", "a*", "*b", "?", "**", "{a,bb}", "[ab]", "{a/b,c}", "a[!c]b",
        ]);
        prop::collection::vec(name, 1..4).prop_map(|names| names.join("/"))
    }

    fn short_paths() -> Vec<RelPath> {
        let names = ["a", "b", "c", "ab", "bb"];
        let deeper =
            |level: &Vec<RelPath>| Some(level.iter().flat_map(|path| names.map(|name| path.join(name))).collect());
        std::iter::successors(Some(vec![RelPath::default()]), deeper).skip(1).take(4).flatten().collect()
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn the_search_agrees_with_brute_force(a in any_glob(), b in any_glob()) {
            let (a, b) = (paths(&a), paths(&b));
            for (found, in_b) in [(a.shared_with(&b), true), (a.beyond(&b), false)] {
                let fits = |path: &RelPath| a.contains(path) && b.contains(path) == in_b;
                match found.unwrap() {
                    Some(example) => prop_assert!(fits(&path(&example)), "{example}"),
                    None => prop_assert_eq!(short_paths().into_iter().find(fits), None),
                }
            }
        }
    }
}
