//! The steps that look at the workspace, or put it right.

use std::collections::HashSet;

use strum::VariantArray;

use super::{Controller, Launcher};
use crate::domain::authorship::Decision;
use crate::domain::check::Check;
use crate::domain::event::{Event, Inspection};
use crate::domain::files::{Change, Treatment};
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::settings::{Access, Lane};
use crate::error::Result;
use crate::workspace::dependencies::PythonRequirement;

impl Controller<'_> {
    pub(super) fn survey(&mut self) -> Result<()> {
        let codex = &self.launcher()?.codex;
        let (saved, mut survey) = rayon::join(
            || self.workspace.save_baseline(self.journal.directory(), &mut self.versions),
            || self.workspace.survey(),
        );
        saved?;
        survey.codex_version = codex.version.to_string();
        if self.pulsar.is_some() {
            let catalog = codex.catalog()?;
            survey.supported = Lane::VARIANTS
                .iter()
                .map(|&lane| (lane.to_string(), catalog.supports(&self.run().route_of(lane))))
                .collect();
        }
        self.record(Event::Surveyed(Box::new(survey)))
    }

    pub(super) fn observe(&mut self) -> Result<()> {
        let run = self.journal.run();
        let (sightings, head) = self.workspace.scan_only(run.focus().as_deref());
        let (mut changes, mut settled) = (Vec::new(), Vec::new());
        for sighting in sightings {
            match run.decide(&sighting) {
                Decision::Later => continue,
                Decision::Irrelevant => {}
                Decision::Treat(treatment) => {
                    changes.push(Change { path: sighting.path.clone(), delta: sighting.delta, treatment })
                }
            }
            settled.push(sighting.path);
        }
        let precious = changes.iter().filter(|change| change.treatment != Treatment::ByProduct);
        self.workspace.save(precious.map(|change| (&change.path, change.delta)), &mut self.versions)?;
        let (by_products, real): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.treatment.is_by_product());
        let still_by_product = |path: &&RelPath| real.binary_search_by_key(path, |change| &change.path).is_err();
        let by_products =
            run.files.by_products.keys().filter(still_by_product).chain(by_products.iter().map(|change| &change.path));
        let tree = self.workspace.digest(by_products);
        self.record(Event::Observed { changes, tree, head })?;
        settled.iter().for_each(|path| self.workspace.accept(path));
        Ok(())
    }

    pub(super) fn restore(&mut self) -> Result<()> {
        self.commit()?;
        let run = self.journal.run();
        let kept = self.journal.directory().join("kept").join(run.revision.to_string());
        let results = self.workspace.restore(&run.files.to_restore, &self.versions, Some(&kept));
        self.record(Event::Restored(
            results.into_iter().filter(|(_, result)| result.is_ok()).map(|(path, _)| path).collect(),
        ))
    }

    pub(super) fn inspect(&mut self) -> Result<()> {
        let launcher = self.launcher()?;
        let run = self.journal.run();
        let checks = run.final_checks();
        let programs: HashSet<_> = checks.iter().filter_map(Check::source).collect();
        let mut inspection = Inspection {
            dependencies: self.workspace.changed_dependencies(),
            network: launcher.has_network(),
            ..Inspection::default()
        };
        let mut python = Vec::new();
        for diff in self.versions.diffs(run) {
            // What no check is run against cannot make one pass falsely.
            if checks.iter().any(|check| check.required) && !kinds::is_sample(&diff.path) {
                inspection.uninstalled.extend(self.workspace.unmet_npm_requirements(&diff));
                python.extend(PythonRequirement::changed_in(&diff));
            }
            if diff.weakens_tests(programs.contains(&diff.path)) {
                inspection.weakened.push(diff.path);
            }
        }
        for requirements in python.chunk_by(|a, b| a.manifest == b.manifest) {
            inspection.uninstalled.extend(self.unmet_python_requirements(&launcher, requirements, &checks)?);
        }
        self.record(Event::Inspected(inspection))
    }

    /// Asks the project's own Python, in the sandbox, since a worker may have changed it.
    fn unmet_python_requirements(
        &self,
        launcher: &Launcher,
        requirements: &[PythonRequirement],
        checks: &[Check],
    ) -> Result<Vec<String>> {
        // These keep the project's environment where only they can find it.
        let manager = checks
            .iter()
            .filter_map(|check| check.argv.get(..2))
            .find(|start| matches!(start[0].as_str(), "poetry" | "pdm" | "hatch") && start[1] == "run");
        let manager = manager.unwrap_or_default().iter().map(String::as_str);
        let program = ["python3", "-c", include_str!("../../data/installed.py")];
        let names = requirements.iter().map(|requirement| requirement.name.as_str());
        let query = Check {
            cwd: requirements[0].manifest.parent().to_string(),
            ..Check::new(manager.chain(program).chain(names))
        };
        let profile = launcher.profile(Access::ReadOnly, &query.directory(), &mut Vec::new());
        let output = launcher.run_check(&query, &profile, 60, &self.cancel)?.output;
        let installed = |name: &str| output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("=="));
        Ok(requirements.iter().filter_map(|requirement| requirement.unmet_by(installed(&requirement.name))).collect())
    }
}
