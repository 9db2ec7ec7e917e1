//! The short form of a result. Every word of it is paid for at the commander's price.

use serde_json::{Value, json};

use super::check::CheckStatus;
use super::outcome::Outcome;
use super::path::RelPath;
use super::review::{Review, Ruling, Verdict};
use super::schedule::PacketStatus;
use crate::text;

impl Outcome {
    pub fn brief(&self) -> Value {
        let mut brief = json!({
            "status": self.status,
            "proof": self.proof,
            "run_id": self.run_id,
            "question": self.question,
            "error": self.error.as_deref().map(|error| text::abridge(error, 6000)),
            "next": self.next.as_deref().map(for_a_commander),
            "dispatch": self.dispatch,
        });
        if let Some(details) = self.details.as_ref().filter(|_| self.dispatch.is_none()) {
            let unfinished = details.packets.iter().filter(|packet| packet.status != PacketStatus::Done);
            let failed = self.checks.iter().filter(|check| check.status != CheckStatus::Passed);
            let failed = failed.take(3).map(|check| match check.output.as_deref().filter(|_| check.required) {
                Some(output) => format!("{}: {}\n{}", check.command, check.status, text::abridge(output, 600)),
                None => format!("{}: {} (advisory)", check.command, check.status),
            });
            let at_least = if self.usage.lower_bound { "at least " } else { "" };
            for (key, value) in [
                ("undone", json!(details.undone.then_some(true))),
                ("cycles", json!(self.cycles)),
                ("criteria", json!(self.review.as_ref().map(criteria))),
                ("findings", json!(self.review.as_ref().map(findings))),
                ("failed_checks", failed.collect()),
                ("changed_files", json!(paths(&self.changed_files))),
                ("weakened_tests", json!(paths(&details.weakened_tests))),
                ("unfinished_packets", json!(text::list(unfinished.map(|packet| &packet.id), 10))),
                ("escalated_to", json!(details.escalated_to)),
                ("tree", json!(details.tree_digest.prefix()[..8])),
                ("cost", json!(format!("{at_least}${:.4}", self.usage.usd))),
            ] {
                brief[key] = value;
            }
        }
        if let Value::Object(fields) = &mut brief {
            fields.retain(|_, value| !value.is_null() && *value != json!("") && *value != json!([]));
        }
        brief
    }
}

/// A commander's own shell is sandboxed, so it must use the tool and not the command. Resuming spends the
/// user's money, perhaps after they have cancelled or set a budget, so it is theirs to decide.
fn for_a_commander(next: &str) -> String {
    match next.strip_prefix("soluna ") {
        Some(call) if call.starts_with("resume") => format!("Ask the user; only on their word, call the tool: {call}"),
        Some(call) => format!("Call the tool: {call}"),
        None => next.into(),
    }
}

/// In the task's order, without the wording, which the commander has. Unmet criteria get more room.
fn criteria(review: &Review) -> Vec<String> {
    let count = review.criteria.len();
    let numbered = review.criteria.iter().zip(1..);
    let (met, unmet): (Vec<_>, Vec<_>) = numbered.clone().partition(|(ruling, _)| ruling.status == Verdict::Pass);
    let line = |&(ruling, number): &(&Ruling, usize)| {
        let room = if ruling.status == Verdict::Pass { 80 } else { 240 };
        format!("{number} {}: {}", ruling.status, text::headline(&ruling.evidence, room))
    };
    if count <= 10 {
        return numbered.map(|ruling| line(&ruling)).collect();
    }
    unmet.iter().take(10).map(line).chain([format!("{} of {count} PASS", met.len())]).collect()
}

/// The paths that begin within a budget of bytes, and how many more there are.
fn paths(paths: &[RelPath]) -> Vec<String> {
    const ROOM: usize = 120;
    let starts = paths.iter().scan(0, |used, path| Some(std::mem::replace(used, *used + path.as_str().len() + 3)));
    let (shown, more) = paths.split_at(starts.take_while(|&start| start < ROOM).count());
    shown
        .iter()
        .map(ToString::to_string)
        .chain((!more.is_empty()).then(|| format!("and {} more", more.len())))
        .collect()
}

fn findings(review: &Review) -> Vec<String> {
    let (serious, minor): (Vec<_>, Vec<_>) = review.findings.iter().partition(|finding| finding.is_serious());
    let serious = serious
        .into_iter()
        .take(5)
        .map(|finding| text::headline(&format!("{} {}: {}", finding.severity, finding.location, finding.issue), 240));
    serious.chain((!minor.is_empty()).then(|| format!("{} minor", minor.len()))).collect()
}
