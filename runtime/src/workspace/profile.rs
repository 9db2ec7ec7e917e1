//! Recon's profile of a repository: its languages, manifests and test commands.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Workspace;
use crate::domain::check::Check;
use crate::domain::event::Survey;
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::words::Words;

const MANIFESTS: Words = Words(
    "Cargo.toml package.json pyproject.toml setup.py requirements.txt go.mod Makefile CMakeLists.txt pom.xml \
     build.gradle Gemfile",
);
const MOST_MANIFESTS: usize = 50;

impl Workspace {
    pub fn survey(&self) -> Survey {
        let (mut languages, mut manifests) = (BTreeMap::<&str, usize>::new(), Vec::new());
        let (mut files, mut has_python_tests) = (0, false);
        for (path, _) in self.state.tree.files() {
            files += 1;
            if let Some(language) = language(path.extension()) {
                *languages.entry(language).or_default() += 1;
            }
            has_python_tests = has_python_tests || (path.extension() == "py" && kinds::is_test(&path));
            if manifests.len() < MOST_MANIFESTS && MANIFESTS.has(path.name()) {
                manifests.push(path);
            }
        }
        let mut languages: Vec<_> = languages.into_iter().collect();
        languages.sort_by_key(|&(_, count)| Reverse(count));
        Survey {
            tree: self.digest(std::iter::empty()),
            head: self.state.repositories.first().and_then(|repository| repository.head.clone()),
            files,
            languages: languages.into_iter().map(|(language, _)| language.into()).collect(),
            manifests,
            inner_repositories: self.inner_repositories(),
            test_commands: Vec::from_iter(self.test_command(has_python_tests).map(|line| Check::new(line.split(' ')))),
            ..Survey::default()
        }
    }

    fn test_command(&self, has_python_tests: bool) -> Option<&'static str> {
        let has = |name: &str| self.state.tree.get(&RelPath::default().join(name)).is_some();
        let text =
            |name: &str| has(name).then(|| super::read_text(&self.root.join(name))).flatten().unwrap_or_default();
        let package: serde_json::Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
        let has_test_script =
            package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
        let has_target = |target: &str| text("Makefile").lines().any(|line| line.starts_with(target));
        let commands = [
            (has("Cargo.toml"), "cargo test"),
            (has("go.mod"), "go test ./..."),
            (has_test_script && has("pnpm-lock.yaml"), "pnpm test"),
            (has_test_script && has("yarn.lock"), "yarn test"),
            (has_test_script, "npm test"),
            (has_python_tests && has("uv.lock"), "uv run pytest"),
            (has_target("test:"), "make test"),
            (has_python_tests, "python3 -m pytest"),
            (has_target("check:"), "make check"),
            (has("pom.xml"), "mvn --offline test"),
        ];
        commands.into_iter().find(|(applies, _)| *applies).map(|(_, command)| command)
    }
}

fn language(extension: &str) -> Option<&'static str> {
    Some(match extension {
        "rs" => "Rust",
        "py" => "Python",
        "js" | "mjs" | "cjs" | "jsx" => "JavaScript",
        "ts" | "tsx" => "TypeScript",
        "go" => "Go",
        "c" | "h" => "C",
        "cc" | "cpp" | "hpp" => "C++",
        "java" => "Java",
        "kt" => "Kotlin",
        "cs" => "C#",
        "swift" => "Swift",
        "rb" => "Ruby",
        "php" => "PHP",
        "sh" => "Shell",
        _ => return None,
    })
}
