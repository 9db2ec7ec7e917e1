//! The review gate: what a reviewer must answer, and which answers count.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::task::Mode;
use super::{answer, schema};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Verdict {
    Pass,
    Fail,
    Blocked,
    Unknown,
}

/// Pulsar's words for the verdicts.
const PULSAR: [(&str, Verdict); 3] =
    [("ship", Verdict::Pass), ("fix-first", Verdict::Fail), ("rethink", Verdict::Blocked)];

impl Verdict {
    /// The word for this verdict in `mode`.
    pub fn word(self, mode: Mode) -> String {
        match PULSAR.iter().find(|(_, verdict)| *verdict == self) {
            _ if mode != Mode::Pulsar => self.to_string(),
            Some((word, _)) => (*word).into(),
            None => "unknown".into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    pub location: String,
    pub issue: String,
}

impl Finding {
    pub fn is_serious(&self) -> bool {
        self.severity <= Severity::High
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub criterion: String,
    pub status: Verdict,
    pub evidence: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    pub criteria: Vec<Ruling>,
    pub findings: Vec<Finding>,
    pub required_correction: String,
    /// Why the gate set the reviewer's own verdict aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downgraded: Option<String>,
}

/// A criterion, with the name of its required slot in the answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    pub criterion: String,
}

#[derive(Deserialize, JsonSchema)]
struct Answer {
    criteria: Map<String, Value>,
    findings: Vec<Finding>,
    #[serde(default)]
    required_correction: String,
    verdict: String,
}

#[derive(Deserialize, JsonSchema)]
struct SlotAnswer {
    evidence: String,
    status: Verdict,
}

/// The schema of a review. Each criterion has a slot of its own, so none can be dropped or reworded.
pub fn schema(slots: &[Slot], mode: Mode) -> Value {
    let slot = schema::of::<SlotAnswer>();
    let slots: Map<_, _> = slots.iter().map(|Slot { name, .. }| (name.clone(), slot.clone())).collect();
    let mut answer = schema::of::<Answer>();
    answer["properties"]["criteria"] = json!({"type": "object", "properties": slots});
    answer["properties"]["verdict"] = match mode {
        Mode::Pulsar => json!({"type": "string", "enum": PULSAR.map(|(word, _)| word)}),
        _ => schema::of::<Verdict>(),
    };
    schema::strict(answer)
}

impl Review {
    /// Judges a reviewer's answer. One that is malformed or contradicts itself is `UNKNOWN`.
    pub fn gate(answer: &str, slots: &[Slot], mode: Mode) -> Self {
        match Self::parse(answer, slots, mode) {
            Ok(review) => match review.contradiction() {
                Some(reason) => review.downgrade(reason),
                None => review,
            },
            Err(problem) => {
                let unruled = |slot: &Slot| Ruling {
                    criterion: slot.criterion.clone(),
                    status: Verdict::Unknown,
                    evidence: String::new(),
                };
                let downgraded = Some(format!("the review is malformed: {}", text::headline(&problem, 300)));
                let criteria = slots.iter().map(unruled).collect();
                Self {
                    verdict: Verdict::Unknown,
                    criteria,
                    findings: Vec::new(),
                    required_correction: String::new(),
                    downgraded,
                }
            }
        }
    }

    pub fn downgrade(self, reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Unknown, downgraded: Some(reason.into()), ..self }
    }

    fn parse(answer: &str, slots: &[Slot], mode: Mode) -> Result<Self, String> {
        let mut answer: Answer = answer::parse(answer).map_err(|problems| problems.to_string())?;
        let verdicts = [Verdict::Pass, Verdict::Fail, Verdict::Blocked, Verdict::Unknown];
        let verdict = verdicts.into_iter().find(|verdict| verdict.word(mode) == answer.verdict);
        let verdict = verdict.ok_or_else(|| format!("`{}` is no verdict", answer.verdict))?;
        let rule = |Slot { name, criterion }: &Slot| {
            let slot = answer.criteria.shift_remove(name).ok_or_else(|| format!("it has no ruling on {name}"))?;
            let SlotAnswer { status, evidence } =
                schema::parse(slot, name).map_err(|problems| format!("{name}: {problems}"))?;
            Ok(Ruling { criterion: criterion.clone(), status, evidence })
        };
        let criteria = slots.iter().map(rule).collect::<Result<_, String>>()?;
        if let Some(extra) = answer.criteria.keys().next() {
            return Err(format!("it rules on `{extra}`, which is no criterion"));
        }
        Ok(Self {
            verdict,
            criteria,
            findings: answer.findings,
            required_correction: answer.required_correction,
            downgraded: None,
        })
    }

    fn contradiction(&self) -> Option<&'static str> {
        let all_pass = self.criteria.iter().all(|ruling| ruling.status == Verdict::Pass);
        let serious = self.findings.iter().any(Finding::is_serious);
        match self.verdict {
            Verdict::Pass if !all_pass => Some("it passes the change but not every criterion"),
            Verdict::Pass if serious => Some("it passes the change with a high or critical finding"),
            Verdict::Pass if !self.criteria.iter().all(|ruling| is_evidence(&ruling.evidence)) => {
                Some("it passes a criterion without evidence")
            }
            Verdict::Fail if all_pass && !serious => {
                Some("it fails the change but passes every criterion, with no serious finding")
            }
            _ => None,
        }
    }

    /// The reviewer's own account of what stands in the way.
    pub fn objection(&self) -> String {
        let unmet = self.criteria.iter().filter(|ruling| ruling.status != Verdict::Pass).map(|ruling| &ruling.evidence);
        let said = self
            .downgraded
            .iter()
            .chain([&self.required_correction])
            .chain(unmet)
            .chain(self.findings.iter().map(|finding| &finding.issue));
        said.filter(|text| !text.trim().is_empty())
            .take(2)
            .map(|text| text::headline(text, 400))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

fn is_evidence(text: &str) -> bool {
    let words: String = text.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect();
    !matches!(words.as_str(), "" | "na" | "none" | "null" | "todo" | "tbd" | "unknown")
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::domain::testing::seeded;

    const VERDICTS: [&str; 6] = ["PASS", "PASS", "PASS", "FAIL", "BLOCKED", "UNKNOWN"];

    fn slots() -> Vec<Slot> {
        ["c1", "c2"].map(|name| Slot { name: name.into(), criterion: format!("criterion {name}") }).into()
    }

    #[test]
    fn prose_and_repeated_keys_are_malformed() {
        let slot = r#"{"status":"PASS","evidence":"seen"}"#;
        let twice =
            format!(r#"{{"verdict":"FAIL","verdict":"PASS","findings":[],"criteria":{{"c1":{slot},"c2":{slot}}}}}"#);
        assert_eq!(
            Review::gate(&twice.replace(r#""verdict":"FAIL","#, ""), &slots(), Mode::Auto).verdict,
            Verdict::Pass
        );
        for answer in ["PASS", "", "Looks good: {\"verdict\":\"PASS\"}", &twice] {
            assert_eq!(Review::gate(answer, &slots(), Mode::Auto).verdict, Verdict::Unknown, "{answer}");
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn only_a_whole_and_consistent_review_passes(
            verdict in select(&VERDICTS[..]),
            rulings in vec((select(&VERDICTS[..]), select(&["a.rs:1", "a.rs:2", " ", "N/A"][..])), 1..4),
            severities in vec(select(&["low", "medium", "high", "critical"][..]), 0..2),
        ) {
            let answers = rulings.iter().map(|(status, evidence)| json!({"status": status, "evidence": evidence}));
            let criteria: Map<_, _> = (1..).map(|number| format!("c{number}")).zip(answers).collect();
            let finding = |severity| json!({"severity": severity, "location": "a", "issue": "b"});
            let findings: Vec<_> = severities.iter().map(finding).collect();
            let answer = json!({"verdict": verdict, "criteria": criteria, "findings": findings});
            let review = Review::gate(&answer.to_string(), &slots(), Mode::Auto);

            let sound = verdict == "PASS"
                && rulings.len() == 2
                && rulings.iter().all(|(status, evidence)| *status == "PASS" && evidence.starts_with("a.rs"))
                && severities.iter().all(|severity| ["low", "medium"].contains(severity));
            prop_assert_eq!(review.verdict == Verdict::Pass, sound);
            prop_assert_eq!(review.criteria.len(), 2);
            prop_assert!(review.downgraded.is_some() || review.verdict.to_string() == verdict);
        }
    }
}
