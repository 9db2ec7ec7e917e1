//! Sets of paths, written as globs, and exact answers on how two sets relate.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::path::RelPath;

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];
const LARGEST_AUTOMATON: usize = 2 << 20;
const LARGEST_SEARCH: usize = 200_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Glob(String);

impl Glob {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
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
    matcher: OnceLock<Option<GlobSet>>,
    automaton: OnceLock<Option<Dfa>>,
}

type Dfa = dense::DFA<Vec<u32>>;

/// The globs are too intricate to compare exactly.
#[derive(Debug, PartialEq, Eq)]
pub struct TooComplex;

impl Paths {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a Glob>) -> Self {
        let mut paths = Self::default();
        for glob in globs.into_iter().filter(|glob| glob.problem().is_none()) {
            paths.globs.extend(glob.compile().unwrap_or_default());
            paths.prefixes.push(glob.prefix());
        }
        paths
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        let matcher = || self.matcher.get_or_init(|| GlobSet::new(&self.globs).ok());
        self.prefixes.iter().any(|prefix| path.as_str().starts_with(prefix))
            && matcher().as_ref().is_some_and(|matcher| matcher.is_match(path.as_str()))
    }

    /// A shortest path in both sets, whether or not it exists.
    pub fn shared_with(&self, other: &Self) -> Result<Option<String>, TooComplex> {
        let agree =
            |ours: &String| other.prefixes.iter().any(|theirs| ours.starts_with(theirs) || theirs.starts_with(ours));
        if self.prefixes.iter().any(agree) { search(self.automaton()?, other.automaton()?, true) } else { Ok(None) }
    }

    /// A shortest path in this set and not in the other.
    pub fn beyond(&self, other: &Self) -> Result<Option<String>, TooComplex> {
        search(self.automaton()?, other.automaton()?, false)
    }

    fn automaton(&self) -> Result<&Dfa, TooComplex> {
        let build = || {
            let limit = Some(LARGEST_AUTOMATON);
            let config =
                dense::Config::new().start_kind(StartKind::Anchored).match_kind(MatchKind::All).accelerate(false);
            dense::Builder::new()
                .configure(config.dfa_size_limit(limit).determinize_size_limit(limit))
                .syntax(syntax::Config::new().utf8(false).dot_matches_new_line(true))
                .thompson(thompson::Config::new().utf8(false))
                .build_many(&self.globs.iter().map(globset::Glob::regex).collect::<Vec<_>>())
                .ok()
        };
        self.automaton.get_or_init(build).as_ref().ok_or(TooComplex)
    }
}

/// How much of a name has been read. No name is empty, `.` or `..`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Empty,
    Dot,
    DotDot,
    Valid,
}

impl Name {
    fn next(self, byte: u8) -> Option<Self> {
        match (self, byte) {
            (Self::Valid, b'/') => Some(Self::Empty),
            (_, b'/') => None,
            (Self::Empty, b'.') => Some(Self::Dot),
            (Self::Dot, b'.') => Some(Self::DotDot),
            _ => Some(Self::Valid),
        }
    }
}

/// Walks both automata together, breadth first, for a path that `ours` accepts and `theirs` does or does not.
fn search(ours: &Dfa, theirs: &Dfa, in_theirs: bool) -> Result<Option<String>, TooComplex> {
    let start = |dfa: &Dfa| dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).map_err(|_| TooComplex);
    let accepts = |dfa: &Dfa, state| dfa.is_match_state(dfa.next_eoi_state(state));
    let alphabet = alphabet(ours, theirs);
    let first = (start(ours)?, start(theirs)?, Name::Empty);
    let mut seen = HashSet::from([first]);
    let mut queue = VecDeque::from([(first, Vec::new())]);
    while let Some(((a, b, name), path)) = queue.pop_front() {
        if name == Name::Valid && accepts(ours, a) && accepts(theirs, b) == in_theirs {
            return Ok(Some(String::from_utf8_lossy(&path).into_owned()));
        }
        if seen.len() > LARGEST_SEARCH {
            return Err(TooComplex);
        }
        for &byte in &alphabet {
            let (a, b) = (ours.next_state(a, byte), theirs.next_state(b, byte));
            let hopeless = ours.is_dead_state(a) || (in_theirs && theirs.is_dead_state(b));
            if let Some(name) = name.next(byte).filter(|&name| !hopeless && seen.insert((a, b, name))) {
                queue.push_back(((a, b, name), [path.as_slice(), &[byte]].concat()));
            }
        }
    }
    Ok(None)
}

/// One byte of each kind that the automata tell apart, letters first so that examples read well.
fn alphabet(ours: &Dfa, theirs: &Dfa) -> Vec<u8> {
    let kind = |byte| (ours.byte_classes().get(byte), theirs.byte_classes().get(byte), byte == b'.', byte == b'/');
    let starts_kind = |&byte: &u8| matches!(byte, 1 | b'0' | b'a') || kind(byte) != kind(byte - 1);
    (b'a'..=b'z').chain(b'!'..b'a').chain(b'{'..=u8::MAX).chain(1..b'!').filter(starts_kind).collect()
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
        let name = prop::sample::select(vec!["a", "b", "ab", "*", "a*", "*b", "?", "**", "{a,bb}", "[ab]"]);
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
