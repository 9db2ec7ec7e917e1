//! What each worker is told: its role, the task, and only the evidence that it needs. Text that is the
//! same for many workers comes first, so that the provider can cache it.

use std::fmt::{Display, Write};

use serde_json::Value;

use super::answer::{Claim, Probe, Proposal};
use super::check::Check;
use super::diff::FileDiff;
use super::digest::Digest;
use super::files::Author;
use super::path::RelPath;
use super::pulsar::card::Card;
use super::review::{self, Review, Verdict};
use super::run::{CheckRun, Run};
use super::schema;
use super::task::{Mode, Packet};
use super::worker::{Job, Role, Runner};
use crate::text;

const CHECK_OUTPUT_BYTES: usize = 4000;
const MOST_CHECK_OUTPUTS: usize = 5;
const DIFF_BYTES: usize = 60_000;
/// A dispatch travels in a tool's result, which both hosts cut at about 40 kB, so it quotes less.
const HOSTED_BYTES: usize = 12_000;
const MOST_PATHS: usize = 100;

/// A file that the task names, as the context compiler found it.
pub struct Excerpt {
    pub path: RelPath,
    pub digest: Option<Digest>,
    /// Its text, or why it is not quoted.
    pub text: Result<String, String>,
}

/// The JSON Schema of the answer to `job`.
pub fn answer_schema(run: &Run, job: &Job) -> Value {
    match job.role {
        Role::Executor | Role::Fixer => schema::strict(schema::of::<Claim>()),
        Role::Planner => schema::strict(schema::of::<Proposal>()),
        Role::Probe => schema::strict(schema::of::<Probe>()),
        Role::Reviewer => review::schema(&run.slots(), run.task.mode),
    }
}

/// The files that `job` is to read first.
pub fn files_for<'a>(run: &'a Run, job: &Job) -> Vec<&'a String> {
    match job.role {
        Role::Reviewer | Role::Probe => Vec::new(),
        _ => run
            .task
            .files
            .iter()
            .chain(job.packet.iter().filter_map(|id| run.packet(id)).flat_map(|packet| &packet.files))
            .collect(),
    }
}

/// How many estimated tokens of those files may be quoted.
pub fn room_for_files(run: &Run, job: &Job, soft_limit: usize) -> usize {
    let room = soft_limit.saturating_sub(text::estimated_tokens(&run.task.context));
    if job.runner == Runner::Exec { room } else { room.min(HOSTED_BYTES / 4) }
}

/// `diffs` are needed for a reviewer only.
pub fn compose(run: &Run, job: &Job, excerpts: &[Excerpt], diffs: &[FileDiff]) -> String {
    let mut prompt = Prompt { run, text: format!("ROLE: {}\n", job.role) };
    prompt.instructions(job);
    if job.role == Role::Probe {
        prompt.section("FROZEN WORK CARD", Card::of(&run.task).0);
    } else {
        prompt.task(job);
    }
    let _ = write!(prompt.text, "\nPACKET: {}\n", job.packet_name());
    match job.role {
        Role::Executor | Role::Fixer => prompt.work(job),
        Role::Planner => prompt.planning(),
        Role::Reviewer => {
            prompt.evidence(diffs);
            prompt.diff(diffs, if job.runner == Runner::Exec { DIFF_BYTES } else { HOSTED_BYTES });
        }
        Role::Probe => {}
    }
    prompt.excerpts(excerpts);
    prompt.text
}

struct Prompt<'a> {
    run: &'a Run,
    text: String,
}

impl Prompt<'_> {
    fn instructions(&mut self, job: &Job) {
        let is_pulsar = self.run.task.mode == Mode::Pulsar;
        let parts = [
            (job.role.is_writer(), include_str!("../../prompts/writer.md")),
            (job.role == Role::Fixer, include_str!("../../prompts/fixer.md")),
            (job.role == Role::Planner, include_str!("../../prompts/planner.md")),
            (job.role == Role::Probe, include_str!("../../prompts/probe.md")),
            (job.role == Role::Reviewer, include_str!("../../prompts/reviewer.md")),
            (job.role == Role::Reviewer && is_pulsar, include_str!("../../prompts/pulsar-verdicts.md")),
            (job.repairs, include_str!("../../prompts/repairing-reviewer.md")),
            (job.runner != Runner::Exec, include_str!("../../prompts/hosted.md")),
        ];
        self.text.extend(parts.into_iter().filter(|(applies, _)| *applies).map(|(_, part)| part));
        if job.runner != Runner::Exec {
            self.section("ANSWER SCHEMA", answer_schema(self.run, job));
        }
    }

    fn task(&mut self, job: &Job) {
        let (run, task) = (self.run, &self.run.task);
        self.section("WORKSPACE", run.workspace.display());
        self.section("GOAL", &task.goal);
        let slots = if job.role == Role::Reviewer { usize::MAX } else { task.acceptance_criteria.len() };
        self.list(
            "ACCEPTANCE CRITERIA",
            run.slots().iter().take(slots).map(|slot| format!("{}: {}", slot.name, slot.criterion)),
        );
        self.list("CONSTRAINTS", &task.constraints);
        self.list("ACTIONS THAT THE USER HAS ALLOWED", task.confirm.iter().take(run.confirmed));
        if job.role != Role::Reviewer {
            self.section("CONTEXT", &task.context);
        }
        if job.packet.is_none() {
            self.section("OWNED PATHS", text::list(task.owned(), usize::MAX));
        }
        self.section("PROTECTED PATHS", text::list(&task.protect, usize::MAX));
    }

    fn work(&mut self, job: &Job) {
        let run = self.run;
        let progress = run.progress(job.packet.as_ref());
        let packet = job.packet.as_ref().and_then(|id| run.packet(id));
        let checks = packet.map_or_else(|| run.final_checks(), |packet| packet.checks.clone());
        if let Some(packet) = packet {
            self.packet(packet);
        }
        self.list(
            "CHECKS",
            checks.iter().map(|check| format!("{check}{}", if check.required { "" } else { " (advisory)" })),
        );
        // An executor may follow one that was stopped halfway, and must not take that work for the user's.
        self.section(
            "CHANGED SO FAR BY THIS RUN",
            text::list(run.files.changed.keys().filter(|path| run.may_change(job, path)), MOST_PATHS),
        );
        if job.role == Role::Executor {
            return self.failures("FAILING BEFORE YOUR WORK", checks.iter().filter_map(|check| run.at_baseline(check)));
        }
        self.section(
            "CHANGED OUTSIDE THE SCOPE, AND NOW RESTORED; DO WITHOUT THESE",
            text::list(&progress.trespassed, MOST_PATHS),
        );
        // Not the results for this tree: a fixer that was stopped halfway has outdated those that called for it.
        let results = run.latest_checks();
        let latest = |check: &Check| {
            let own = progress.checks.get(&check.key()).map(|&id| &run.checks[id]);
            own.or(results.get(&check.key()).copied())
        };
        self.failures("FAILED CHECKS", checks.iter().filter(|check| check.required).filter_map(latest));
        if packet.is_none() {
            self.list("DEPENDENCIES TO INSTALL", &run.inspection.uninstalled);
            let blocked = run.blocked_claims().filter_map(|(job, _)| run.packet(job.packet.as_ref()?));
            self.list("UNFINISHED PACKETS, NOW YOURS", blocked.map(|packet| &packet.objective));
            self.open_findings("FAILED REVIEW");
        }
    }

    fn packet(&mut self, packet: &Packet) {
        self.text += include_str!("../../prompts/packet.md");
        self.section("OBJECTIVE", &packet.objective);
        self.section("OWNED PATHS", text::list(&packet.owns, usize::MAX));
        self.list("PACKET CRITERIA", &packet.acceptance_criteria);
        self.list("INTERFACES", &packet.interfaces);
        self.list("INVARIANTS", &packet.invariants);
        self.list("NON-GOALS", &packet.non_goals);
        let run = self.run;
        let dependencies = packet.depends_on.iter().filter_map(|id| {
            let job = &run.workers[run.progress(Some(id)).writer?].job;
            let changed = text::list(run.files.changed.keys().filter(|path| run.may_change(job, path)), MOST_PATHS);
            let interfaces = run.packet(id)?.interfaces.iter().map(|interface| format!("; provides {interface}"));
            Some(format!("{id} changed: {changed}{}", interfaces.collect::<String>()))
        });
        self.list("FINISHED DEPENDENCIES", dependencies);
    }

    fn planning(&mut self) {
        let run = self.run;
        if let Some(survey) = &run.survey {
            let (languages, manifests) = (text::list(&survey.languages, 5), text::list(&survey.manifests, 20));
            self.section(
                "REPOSITORY",
                format!("{} files. Languages: {languages}. Manifests: {manifests}.", survey.files),
            );
        }
        let checks = run.baseline_checks();
        self.list("CHECKS OF THE WHOLE TASK", &checks);
        self.failures("FAILING NOW", checks.iter().filter_map(|check| run.at_baseline(check)));
        if let Some(problems) = run.rejected_plans.last() {
            let plan = run.workers_in(Role::Planner).filter_map(|planner| planner.answer()).last().unwrap_or_default();
            self.section("AN INVALID PLAN", quoted(&text::abridge(plan, DIFF_BYTES)));
            self.section("ITS PROBLEMS; ANSWER WITH A PLAN THAT HAS NONE", problems);
        }
    }

    fn evidence(&mut self, diffs: &[FileDiff]) {
        let run = self.run;
        let expected = run.packets().iter().flat_map(|packet| {
            packet.acceptance_criteria.iter().map(move |criterion| format!("{}: {criterion}", packet.id))
        });
        self.list("PACKET CRITERIA; AN UNMET ONE IS A HIGH FINDING", expected);
        let checks = run.final_checks();
        let results = checks.iter().filter_map(|check| {
            let status = |run: Option<&CheckRun>| Some(run?.result.as_ref()?.status.to_string());
            let before = status(run.at_baseline(check)).unwrap_or("not run".into());
            let advisory = if check.required { "" } else { ", advisory" };
            Some(format!("{check}: {} (before the change: {before}{advisory})", status(run.on_this_tree(check))?))
        });
        self.list("CHECKS THAT THE CONTROLLER RAN ON THIS TREE", results);
        self.failures("FAILING CHECKS", checks.iter().filter_map(|check| run.on_this_tree(check)));
        let claims = run
            .blocked_claims()
            .map(|(job, claim)| format!("{}: {}", job.packet_name(), text::headline(&claim.summary, 2000)));
        self.list("WRITERS THAT CLAIM TO BE BLOCKED; CONFIRM OR REFUTE", claims);

        let unknown = diffs.iter().filter(|diff| diff.edit.author != Author::Worker).map(|diff| &diff.path);
        self.section("CHANGED FILES", text::list(diffs.iter().map(|diff| &diff.path), 10 * MOST_PATHS));
        self.section("OF THOSE, CHANGED BY THE USER OR AN UNKNOWN AUTHOR", text::list(unknown, MOST_PATHS));
        self.section("BY-PRODUCTS, NOT PART OF THE CHANGE", text::list(run.files.by_products.keys(), MOST_PATHS));
        self.section("INSTALLED DEPENDENCIES THAT CHANGED", text::list(&run.inspection.dependencies, MOST_PATHS));
        if let Some(earlier) = run.reviews.iter().rfind(|earlier| earlier.review.downgraded.is_none()) {
            self.open_findings("THE LAST REVIEW; LOOK HERE FIRST, THEN RULE ON EVERY CRITERION");
            let is_fix = |diff: &&FileDiff| {
                earlier
                    .saw
                    .binary_search(&(diff.path.clone(), diff.edit.delta.after.map(|entry| entry.digest)))
                    .is_err()
            };
            self.section(
                "CHANGED SINCE THAT REVIEW",
                text::list(diffs.iter().filter(is_fix).map(|diff| &diff.path), MOST_PATHS),
            );
        }
    }

    fn diff(&mut self, diffs: &[FileDiff], room: usize) {
        // The reviewer cannot read what a test has lost anywhere else, so those files come first.
        let (weakened, others): (Vec<_>, Vec<_>) =
            diffs.iter().partition(|diff| self.run.inspection.weakened.binary_search(&diff.path).is_ok());
        let mut patches = String::new();
        for diff in weakened.into_iter().chain(others) {
            if patches.len() > room {
                patches += "[… the rest is left out; read those files …]\n";
                break;
            }
            patches += &text::abridge(&diff.patch(), room / diffs.len().min(4));
        }
        self.section(
            "DIFF FROM THE START OF THE RUN",
            if diffs.is_empty() { "Nothing changed.".into() } else { quoted(&patches) },
        );
    }

    fn open_findings(&mut self, title: &str) {
        let last = self.run.reviews.last().map(|run| &run.review).filter(|review| review.verdict != Verdict::Pass);
        let Some(Review { criteria, findings, required_correction, downgraded, .. }) = last else { return };
        let unmet = criteria.iter().filter(|ruling| ruling.status != Verdict::Pass);
        let unmet = unmet.map(|ruling| format!("{}: {} ({})", ruling.status, ruling.criterion, ruling.evidence));
        let findings =
            findings.iter().map(|finding| format!("{} at {}: {}", finding.severity, finding.location, finding.issue));
        let correction =
            Some(required_correction).filter(|text| !text.is_empty()).map(|text| format!("Required: {text}"));
        self.list(title, downgraded.clone().into_iter().chain(unmet).chain(findings).chain(correction));
    }

    fn failures<'r>(&mut self, title: &str, runs: impl Iterator<Item = &'r CheckRun>) {
        let failed = runs.filter(|run| !run.passed()).filter_map(|run| Some((&run.check, run.result.as_ref()?)));
        let described = failed.enumerate().map(|(index, (check, result))| {
            let output = if index < MOST_CHECK_OUTPUTS {
                quoted(&text::abridge(&result.output, CHECK_OUTPUT_BYTES))
            } else {
                String::new()
            };
            format!("$ {check}: {}\n{output}", result.status)
        });
        self.section(title, described.collect::<String>());
    }

    fn excerpts(&mut self, excerpts: &[Excerpt]) {
        for Excerpt { path, digest, text } in excerpts {
            let digest = digest.map(|digest| format!(" (SHA-256 {})", digest.prefix())).unwrap_or_default();
            self.section(
                &format!("FILE {path}{digest}"),
                text.as_deref().map_or_else(|why| format!("Not quoted: it {why}."), quoted),
            );
        }
    }

    fn list(&mut self, title: &str, items: impl IntoIterator<Item = impl Display>) {
        let lines = items.into_iter().map(|item| format!("- {}\n", item.to_string().replace('\n', "\n  ")));
        self.section(title, lines.collect::<String>());
    }

    fn section(&mut self, title: &str, body: impl Display) {
        let body = body.to_string();
        if !body.trim().is_empty() {
            let _ = write!(self.text, "\n{title}\n{}\n", body.trim_end());
        }
    }
}

/// `text` between fences that it cannot close.
fn quoted(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end())
}
