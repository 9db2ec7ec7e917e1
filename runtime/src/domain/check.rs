//! A check: a command that must pass, what it may be, and what its ending means.

use std::cmp::max_by_key;
use std::collections::HashMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::path::RelPath;
use super::problem::Problems;
use super::words::Words;

const PROGRAMS: Words = Words(
    "cargo rustc rustfmt go gofmt golangci-lint python pytest uv poetry pdm hatch tox nox coverage ruff mypy pyright \
     black flake8 pylint node npm npx pnpm yarn bun deno tsc eslint biome prettier vitest jest mocha make cmake ctest \
     ninja meson just bazel cc gcc g++ clang clang++ zig mvn gradle java sbt dotnet swift ruby bundle rake rspec php \
     composer phpunit mix cabal stack dart flutter perl prove shellcheck bats git test true false grep diff cmp",
);
const SHELLS: Words = Words("sh bash zsh dash");
const INTERPRETERS: Words = Words("node python ruby perl php");
const SHELL_SYNTAX: Words = Words("&& || | ; > >> < 2>&1 &");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub argv: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cwd: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout_s: Option<u32>,
    #[serde(default = "yes")]
    pub required: bool,
}

fn yes() -> bool {
    true
}

impl Check {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), cwd: String::new(), timeout_s: None, required: true }
    }

    pub fn directory(&self) -> RelPath {
        RelPath::parse(&self.cwd).unwrap_or_default()
    }

    /// The script of the repository that this check starts, if it starts one.
    pub fn script(&self) -> Option<RelPath> {
        let program = self.argv.first()?;
        let script =
            if SHELLS.has(program) { self.argv.get(1) } else { Some(program).filter(|name| name.contains('/')) }?;
        RelPath::parse(self.directory().join(script).as_str()).ok().filter(|_| !script.starts_with(['-', '/']))
    }

    /// The path that must exist for it to start.
    pub fn needs(&self) -> RelPath {
        self.script().unwrap_or_else(|| self.directory())
    }

    /// The file that holds this check's own logic: its script, or what its interpreter is given.
    pub fn source(&self) -> Option<RelPath> {
        let (program, arguments) = self.argv.split_first()?;
        let file =
            arguments.iter().find(|word| !word.starts_with('-')).filter(|_| INTERPRETERS.has(unversioned(program)));
        self.script().or_else(|| RelPath::parse(self.directory().join(file?).as_str()).ok())
    }

    pub fn add_problems(checks: &[Self], field: &str, programs: &[String], problems: &mut Problems) {
        for (index, check) in checks.iter().enumerate() {
            if let Some(problem) = check.argv_problem(programs) {
                problems.add(format!("{field}[{index}].argv"), problem);
            }
            if let Err(problem) = RelPath::parse(&check.cwd) {
                problems.add(format!("{field}[{index}].cwd"), problem);
            }
        }
    }

    fn argv_problem(&self, programs: &[String]) -> Option<String> {
        let Some(program) = self.argv.first() else { return Some("is empty; name a program".into()) };
        let no_shell = "checks run without a shell, so put this in a script of the repository";
        if self.argv.iter().any(|word| word.contains('\0')) {
            Some("contains a NUL character".into())
        } else if let Some(syntax) = self.argv.iter().find(|word| SHELL_SYNTAX.has(word)) {
            Some(format!("has `{syntax}`; {no_shell}, or make it several checks"))
        } else if program.contains('=') {
            // `env`, which starts it, would take it for a variable too.
            Some(format!("starts with `{program}`, which sets a variable; {no_shell}"))
        } else if programs.contains(program) || PROGRAMS.has(unversioned(program)) || self.script().is_some() {
            None
        } else if SHELLS.has(program) {
            Some(format!("needs a shell; {no_shell}"))
        } else if program.contains(' ') {
            Some(format!("starts with `{program}`; give each word as an item of its own"))
        } else {
            Some(format!(
                "`{program}` is not an allowed program or a script in the repository; add it to checks.allow in \
                 the policy"
            ))
        }
    }

    /// Two checks with the same key do the same thing.
    pub fn key(&self) -> CheckKey {
        (self.directory(), self.argv.clone())
    }

    /// Each distinct check once, in order: required if any copy is, with the longest timeout.
    pub fn deduplicate<'a>(checks: impl IntoIterator<Item = &'a Self>, default_timeout_s: u32) -> Vec<Self> {
        let mut distinct: Vec<Self> = Vec::new();
        let mut positions = HashMap::new();
        for check in checks {
            let position = *positions.entry(check.key()).or_insert_with(|| {
                distinct.push(check.clone());
                distinct.len() - 1
            });
            let kept = &mut distinct[position];
            kept.required |= check.required;
            kept.timeout_s = max_by_key(kept.timeout_s, check.timeout_s, |own| own.unwrap_or(default_timeout_s));
        }
        distinct
    }
}

/// `python3.12` as `python`.
fn unversioned(program: &str) -> &str {
    program.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.')
}

pub type CheckKey = (RelPath, Vec<String>);

/// The check as a command line that a shell would run the same way.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let directory = self.directory();
        if !directory.as_str().is_empty() {
            write!(f, "cd {} && ", shell_words::quote(directory.as_str()))?;
        }
        f.write_str(&shell_words::join(&self.argv))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub status: CheckStatus,
    pub exit_code: Option<i32>,
    /// The head and tail of stdout and stderr.
    pub output: String,
    /// For a check that no repair can help: what is in its way, and what to do.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckStatus {
    Passed,
    Failed,
    TimedOut,
    /// Its program or directory does not exist.
    Missing,
    /// The sandbox stopped it.
    Denied,
    Interrupted,
}

const NO_NETWORK: [&str; 13] = [
    "domain not in allowlist",
    "connect tunnel failed",
    "tunnel connection failed",
    "tunnel error",
    "proxy response (403)",
    "npm error 403",
    "network is unreachable",
    "enetunreach",
    "could not resolve host",
    "couldn't resolve host",
    "temporary failure in name resolution",
    "eai_again",
    "\": forbidden",
];

pub const NETWORK_SETTING: &str = "set `network = true` under [sandbox] in Soluna's policy";

impl CheckResult {
    pub fn new(status: CheckStatus, output: impl Into<String>) -> Self {
        Self { status, exit_code: None, output: output.into(), obstacle: None }
    }

    /// Reads the ending of a check that exited by itself, or whose `program` could not be started by `env`.
    pub fn of_exit(program: &str, code: i32, output: String, has_network: bool) -> Self {
        let find = |phrases: &[&str]| {
            let mentions = |line: &&str| {
                let line = line.to_lowercase();
                phrases.iter().any(|phrase| line.contains(phrase))
            };
            output.lines().find(mentions).map(|line| line.trim().to_owned())
        };
        let complaint =
            output.lines().next().and_then(|line| line.trim_start_matches("/usr/bin/").strip_prefix("env: "));
        let (status, obstacle) = if code == 0 {
            (CheckStatus::Passed, None)
        } else if let Some(line) = complaint.filter(|line| matches!(code, 126 | 127) && line.contains(program)) {
            (CheckStatus::Missing, Some(format!("its program cannot start ({line}); install it or put it on PATH")))
        } else if let Some(line) = find(&NO_NETWORK).filter(|_| !has_network) {
            (CheckStatus::Denied, Some(format!("the sandbox has no network ({line}); to allow it, {NETWORK_SETTING}")))
        } else if let Some(line) = find(&["read-only file system"]) {
            let setting = "add the directory to `writable` under [sandbox] in Soluna's policy; \
                           for a file in the workspace, start a new run that `owns` it, or that has it under \
                           `volatile` in .soluna.toml";
            (CheckStatus::Denied, Some(format!("the sandbox refused a write ({line}); to allow it, {setting}")))
        } else {
            (CheckStatus::Failed, None)
        };
        Self { status, exit_code: Some(code), output, obstacle }
    }

    pub fn passed(&self) -> bool {
        self.status == CheckStatus::Passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_toolchains_and_the_repositorys_scripts_may_start() {
        for (line, allowed) in [
            ("cargo test", true),
            ("python3.12 -m pytest", true),
            ("./ci/test.sh", true),
            ("bash test.sh", true),
            ("extra", true),
            ("bash -c true", false),
            ("bash /tmp/x", false),
            ("../x", false),
            ("/bin/rm x", false),
            ("curl x", false),
            ("make && make test", false),
            ("A=1 make", false),
            ("./a=b.sh", false),
        ] {
            let problem = Check::new(line.split(' ')).argv_problem(&["extra".into()]);
            assert_eq!(problem.is_none(), allowed, "{line}: {problem:?}");
        }
    }

    #[test]
    fn a_file_under_test_is_not_the_checks_own_source() {
        let source = |line: &str| Check::new(line.split(' ')).source().map(|path| path.to_string());
        assert_eq!(source("python3 -u verify.py src/a.py").unwrap(), "verify.py");
        assert_eq!(source("./ci/run src/a.py").unwrap(), "ci/run");
        assert_eq!(source("ruff check src/a.py"), None);
    }

    #[test]
    fn copies_of_a_check_get_the_longest_timeout_counting_the_default() {
        let merged = |timeouts: [Option<u32>; 2]| {
            let copies = timeouts.map(|timeout_s| Check { timeout_s, ..Check::new(["make"]) });
            Check::deduplicate(&copies, 600)[0].timeout_s
        };
        assert_eq!([merged([None, Some(5)]), merged([Some(900), None])], [None, Some(900)]);
    }

    #[test]
    fn a_missing_program_is_not_a_failing_test() {
        let status = |output: &str| CheckResult::of_exit("cargo", 127, output.into(), false).status;
        assert_eq!(status("/usr/bin/env: ‘cargo’: No such file or directory"), CheckStatus::Missing);
        assert_eq!(status("env: cargo: No such file or directory"), CheckStatus::Missing);
        assert_eq!(status("env: python: No such file or directory"), CheckStatus::Failed);
        assert_eq!(status("curl: (56) CONNECT tunnel failed, response 403"), CheckStatus::Denied);
        assert_eq!(status("test result: FAILED"), CheckStatus::Failed);
    }
}
