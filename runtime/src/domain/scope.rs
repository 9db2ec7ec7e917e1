//! Which paths a writer may change.

use super::glob::{Glob, Paths};
use super::kinds;
use super::path::RelPath;
use super::task::Task;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    globs: Vec<Glob>,
    owned: Paths,
    protected: Paths,
}

impl Scope {
    pub fn of_task(task: &Task) -> Self {
        let globs = task.owned();
        // A packet that the user wrote can own a briefing file by name for its task.
        let named = task.packets.iter().flat_map(|packet| packet.owns.clone());
        Self {
            owned: Paths::new(&globs),
            globs: globs.into_iter().chain(named).collect(),
            protected: Paths::new(&task.protect),
        }
    }

    /// A packet's claim, which counts only inside its task's scope.
    pub fn of_packet(owns: &[Glob]) -> Self {
        Self { globs: owns.to_vec(), owned: Paths::new(owns), protected: Paths::default() }
    }

    pub fn allows(&self, path: &RelPath) -> bool {
        (self.owned.contains(path) || self.owns_manifest_of(path)) && !self.protects(path)
    }

    pub fn protects(&self, path: &RelPath) -> bool {
        self.protected.contains(path) || kinds::briefing_name(path).is_some_and(|name| !self.names(name, path))
    }

    /// Whether `path` is owned by a glob that spells out `name`, and not by a wildcard alone.
    pub fn names(&self, name: &str, path: &RelPath) -> bool {
        let spells = |glob: &&Glob| glob.as_str().split('/').any(|part| part.eq_ignore_ascii_case(name));
        Paths::new(self.globs.iter().filter(spells)).contains(path)
    }

    /// Whether `path`, or something below it, is owned by more than the default of owning everything.
    pub fn expects(&self, path: &RelPath) -> bool {
        let is_below = |glob: &Glob| glob.prefix().starts_with(&format!("{path}/"));
        self.globs.iter().any(is_below)
            || Paths::new(self.globs.iter().filter(|glob| !glob.is_everything())).contains(path)
    }

    fn owns_manifest_of(&self, lockfile: &RelPath) -> bool {
        let directory = lockfile.parent();
        kinds::manifests_of(lockfile).iter().any(|manifest| {
            // The members of a workspace share the lockfile at its root.
            let member = |glob: &Glob| {
                RelPath::parse(glob.as_str())
                    .is_ok_and(|path| path.name() == *manifest && path.below(directory.as_str()).is_some())
            };
            self.owned.contains(&directory.join(manifest)) || self.globs.iter().any(member)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protection_wins_and_lockfiles_follow_their_manifests() {
        for (owns, file, allowed) in [
            ("**", "src/a.rs", true),
            ("**", "tests/a.rs", false),
            ("**", "AGENTS.md", false),
            ("docs", "docs/agents.md", false),
            ("**", ".codex/config.toml", false),
            ("AGENTS.md", "AGENTS.md", true),
            (".codex/**", ".codex/config.toml", true),
            ("package.json", "package-lock.json", true),
            ("crates/a/Cargo.toml", "Cargo.lock", true),
            ("src", "Cargo.lock", false),
        ] {
            let task = Task { owns: Some(vec![Glob::new(owns)]), protect: vec![Glob::new("tests")], ..Task::default() };
            assert_eq!(Scope::of_task(&task).allows(&RelPath::parse(file).unwrap()), allowed, "{owns} on {file}");
        }
    }
}
