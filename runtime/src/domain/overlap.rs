//! Compares sets of globs: roughly by their outlines, then exactly by walking their automata together.

use std::collections::{HashSet, VecDeque};

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use super::glob::SPECIAL;

const LARGEST_AUTOMATON: usize = 2 << 20;
const LARGEST_SEARCH: usize = 200_000;

pub type Dfa = dense::DFA<Vec<u32>>;

/// The globs are too intricate to compare exactly.
#[derive(Debug, PartialEq, Eq)]
pub struct TooComplex;

/// The names of a glob whose depth is known, counted from either end. A plan has many pairs of globs,
/// and this tells nearly all of them apart without a search.
#[derive(Clone, Debug)]
pub struct Outline {
    first: Vec<Ends>,
    last: Vec<Ends>,
}

/// The plain text with which a name begins and ends.
#[derive(Clone, Debug)]
struct Ends {
    head: String,
    tail: String,
    is_plain: bool,
}

impl Outline {
    pub fn of(glob: &str) -> Self {
        Self {
            first: glob.split('/').map_while(Ends::of).collect(),
            last: glob.rsplit('/').map_while(Ends::of).collect(),
        }
    }

    /// `false` only if no path matches both globs.
    pub fn may_meet(&self, other: &Self) -> bool {
        let mut pairs = self.first.iter().zip(&other.first).chain(self.last.iter().zip(&other.last));
        pairs.all(|(ours, theirs)| ours.may_meet(theirs))
    }
}

impl Ends {
    /// `None` for what may stand for more or less than one name.
    fn of(name: &str) -> Option<Self> {
        let is_whole = name.matches('{').count() == name.matches('}').count() && name.find('{') <= name.find('}');
        let (head, tail) = (name.split(SPECIAL).next()?, name.rsplit(SPECIAL).next()?);
        (is_whole && !name.contains("**") && !name.contains(['[', ']', '\\'])).then(|| Self {
            head: head.into(),
            tail: tail.into(),
            is_plain: head == name,
        })
    }

    fn may_meet(&self, other: &Self) -> bool {
        let may_begin = |a: &Self, b: &Self| a.head.starts_with(&b.head) && (!b.is_plain || a.head == b.head);
        let may_end = |a: &Self, b: &Self| a.tail.ends_with(&b.tail);
        (may_begin(self, other) || may_begin(other, self)) && (may_end(self, other) || may_end(other, self))
    }
}

/// `None` if it would be too large.
pub fn automaton(globs: &[globset::Glob]) -> Option<Dfa> {
    let limit = Some(LARGEST_AUTOMATON);
    let config = dense::Config::new().start_kind(StartKind::Anchored).match_kind(MatchKind::All).accelerate(false);
    dense::Builder::new()
        .configure(config.dfa_size_limit(limit).determinize_size_limit(limit))
        .syntax(syntax::Config::new().utf8(false).dot_matches_new_line(true))
        .thompson(thompson::Config::new().utf8(false))
        .build_many(&globs.iter().map(globset::Glob::regex).collect::<Vec<_>>())
        .ok()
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
pub fn search(ours: &Dfa, theirs: &Dfa, in_theirs: bool) -> Result<Option<String>, TooComplex> {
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
