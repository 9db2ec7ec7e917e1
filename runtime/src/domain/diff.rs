//! The difference between two versions of a file: as a patch, and as a sign of weakened tests.

use std::collections::HashMap;
use std::time::Duration;

use similar::TextDiff;

use super::files::{Edit, Kind};
use super::kinds;
use super::path::RelPath;

const SKIPS: [&str; 22] = [
    "#[ignore",
    "cfg(any())",
    "cfg(false)",
    "mark.skip",
    "mark.xfail",
    "pytest.skip",
    "pytest.xfail",
    "unittest.skip",
    "skiptest(",
    "collect_ignore",
    "it.skip",
    "test.skip",
    "describe.skip",
    "it.only",
    "test.only",
    "describe.only",
    "test.todo",
    "skip: true",
    "t.skip(",
    "t.skipnow(",
    "@disabled",
    "@ignore",
];
const INLINE_TESTS: [&str; 5] = ["#[test]", "::test]", "#[cfg(test)]", "assert", ">>> "];

pub struct FileDiff {
    pub path: RelPath,
    pub edit: Edit,
    /// Both versions, a missing one as empty; or why they cannot be shown.
    pub texts: Result<(String, String), &'static str>,
}

impl FileDiff {
    /// The change in the unified format.
    pub fn patch(&self) -> String {
        let (path, delta) = (&self.path, self.edit.delta);
        let side = |prefix: &str, exists: bool| if exists { format!("{prefix}/{path}") } else { "/dev/null".into() };
        let mut patch =
            format!("--- {}\n+++ {}\n", side("a", delta.before.is_some()), side("b", delta.after.is_some()));
        if let Some((before, after)) = delta.before.zip(delta.after).filter(|(before, after)| before.mode != after.mode)
        {
            patch += &format!("(mode {:o} is now {:o})\n", before.mode, after.mode);
        }
        if delta.after.is_some_and(|entry| entry.kind == Kind::Symlink) {
            patch += "(a symbolic link)\n";
        }
        patch
            + &match &self.texts {
                // Past the timeout the patch is still right, only longer than it need be.
                Ok((before, after)) => TextDiff::configure()
                    .timeout(Duration::from_millis(200))
                    .diff_lines(before, after)
                    .unified_diff()
                    .to_string(),
                Err(why) => format!("({}: {why})\n", delta.verb()),
            }
    }

    /// Whether a test or the configuration of a check lost lines or gained skips.
    /// `is_check` says that a check names this file.
    pub fn weakens_tests(&self, is_check: bool) -> bool {
        let is_configuration = is_check || kinds::is_check_configuration(&self.path);
        let guards = is_configuration || kinds::is_test(&self.path);
        let existed = self.edit.delta.before.is_some();
        let Ok((before, after)) = &self.texts else { return guards && existed };

        let inline_lost = balance(inline_tests(before), inline_tests(after)).into_values().any(isize::is_negative);
        let balance = balance(before, after);
        let lines = |sign: isize| {
            balance.iter().filter(move |(_, count)| count.signum() == sign).map(|(line, _)| line.to_lowercase())
        };
        let has = |line: &str, marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
        let holds_tests = guards || has(before, &["#[test]", "#[cfg(test)]", ">>> "]);
        let lost = inline_lost || lines(-1).any(|line| guards || (holds_tests && has(&line, &INLINE_TESTS)));
        // One added line can switch off a check, or end a test before it asserts anything.
        let bails = |line: &str| {
            existed
                && guards
                && ["return", "exit", "sys.exit", "os._exit", "process.exit"].iter().any(|word| line.starts_with(word))
        };
        let gained =
            lines(1).any(|line| has(&line, &SKIPS) || bails(&line) || (is_configuration && (existed || !is_check)));
        lost || gained
    }
}

/// How many times more each line is in `after` than in `before`.
fn balance<'a>(before: &'a str, after: &'a str) -> HashMap<&'a str, isize> {
    let mut balance = HashMap::new();
    for (text, weight) in [(before, -1), (after, 1)] {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.for_each(|line| *balance.entry(line).or_default() += weight);
    }
    balance
}

/// By custom, all that follows a Rust file's first test is tests too.
fn inline_tests(text: &str) -> &str {
    text.find("#[test]").map_or("", |start| &text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::files::{Author, Delta};
    use crate::domain::testing::entry;

    #[test]
    fn lost_lines_and_new_skips_weaken_tests() {
        for (path, before, after, weakened) in [
            ("tests/a.py", "assert a\nassert b", "assert a", true),
            ("tests/a.py", "assert a", "assert a\nassert b", false),
            ("tests/a.py", "a\nb", "b\n\n  a", false),
            ("tests/a.py", "def test():\n assert a", "def test():\n return\n assert a", true),
            ("a.test.js", "it('a')", "it('a')\nit.only('b')", true),
            ("src/lib.rs", "#[test]\nassert!(a);", "#[test]\n#[ignore]\nassert!(a);", true),
            ("src/lib.rs", "old\n#[test]\nassert!(a);", "new\n#[test]\nassert!(a);", false),
            ("src/lib.rs", "#[test]\nassert!(a);", "#[test]", true),
            ("src/lib.rs", "#[test]\nfor row in [\n(1, 1),\n(2, 4),\n]", "#[test]\nfor row in [\n(1, 1),\n]", true),
            ("src/lib.rs", "if a {\n}\n#[test]\nfn t() {\n}", "#[test]\nfn t() {\n}", false),
            ("conftest.py", "", "def pytest_collection_modifyitems(items): items.clear()", true),
            ("tests/new.py", "", "assert a", false),
        ] {
            let delta = Delta { before: (!before.is_empty()).then(|| entry(before)), after: Some(entry(after)) };
            let edit = Edit { delta, author: Author::Worker };
            let diff = FileDiff { path: RelPath::parse(path).unwrap(), edit, texts: Ok((before.into(), after.into())) };
            assert_eq!(diff.weakens_tests(false), weakened, "{path}: {after}");
        }
    }
}
