//! Gives a task its level, L0 to L5, from its structure. Words can only raise it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::settings::Routing;
use super::task::{Flag, Risk, Task};
use crate::text;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
pub enum Level {
    #[default]
    L0,
    L1,
    L2,
    L3,
    L4,
    L5,
}

impl Level {
    fn nth(index: usize) -> Self {
        *<Self as strum::VariantArray>::VARIANTS.get(index).unwrap_or(&Self::L5)
    }

    /// What auto mode does at this level.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::L0 => "too small to delegate",
            Self::L1 | Self::L2 => "Luna implements, and a fresh Luna reviews",
            Self::L3 | Self::L4 => "Sol plans, Luna implements in parallel, and a fresh Sol reviews",
            Self::L5 => "Sol plans, Luna implements in parallel, and a fresh Sol reviews, with Sol at xhigh",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classification {
    pub level: Level,
    pub score: u32,
    pub reasons: Vec<String>,
}

impl fmt::Display for Classification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.level, self.level.meaning())?;
        self.reasons.iter().try_for_each(|reason| write!(f, "\n- {reason}"))
    }
}

pub fn classify(task: &Task, routing: &Routing) -> Classification {
    let points: Vec<_> = points(task).into_iter().filter(|(points, _)| *points > 0).collect();
    let score = points.iter().map(|(points, _)| *points as u32).sum();
    let mut level = Level::nth(routing.thresholds.iter().filter(|&&threshold| score >= threshold).count());
    let mut reasons: Vec<_> = points.into_iter().map(|(points, what)| format!("+{points} for {what}")).collect();
    reasons.push(format!("a score of {score} is {level}; levels begin at {}", text::list(routing.thresholds, 5)));

    for (applies, floor, why) in [
        (!task.packets.is_empty(), Level::L1, "a packet"),
        (task.packets.len() > 1, Level::L3, "several packets"),
        (task.flags.contains(&Flag::DeepDiagnosis), Level::L3, "a deep diagnosis"),
        (!task.confirm.is_empty(), Level::L3, "an action to confirm"),
        (task.risk == Risk::High, Level::L4, "high risk"),
    ] {
        if applies && level < floor {
            level = floor;
            reasons.push(format!("raised to {level} by {why}"));
        }
    }
    let topics = sensitive_topics(task);
    if !topics.is_empty() && level < Level::L5 {
        level = Level::nth(level as usize + 1);
        reasons.push(format!("raised to {level} by words about {}", text::list(topics, 5)));
    }
    Classification { level, score, reasons }
}

fn points(task: &Task) -> [(usize, String); 8] {
    let criteria = task.acceptance_criteria.len();
    // Owning everything is the default, and says nothing about size.
    let owned: Vec<_> = task.owns.iter().flatten().filter(|glob| !glob.is_everything()).collect();
    let checks = task.stated_checks().len();
    let flags: BTreeSet<_> = task.flags.iter().filter(|flag| **flag != Flag::Mechanical).collect();
    [
        // Up to five criteria describe one change; more usually describe several.
        (
            if criteria <= 5 { criteria.saturating_sub(1) } else { (criteria + 2).min(14) },
            format!("{criteria} criteria"),
        ),
        (owned.len().saturating_sub(1).min(6), format!("{} owned paths", owned.len())),
        (usize::from(owned.iter().any(|glob| !glob.is_file())), "owning more than single files".into()),
        (checks.min(2), if checks == 1 { "a check".into() } else { format!("{checks} checks") }),
        ((task.constraints.len() / 3).min(2), format!("{} constraints", task.constraints.len())),
        ((task.files.len() / 4).min(2), format!("{} files to read", task.files.len())),
        (flags.len() * 2, format!("being flagged {}", text::list(&flags, 7))),
        (task.risk as usize * 2, "its declared risk".into()),
    ]
}

fn sensitive_topics(task: &Task) -> Vec<&'static str> {
    let prose = [&task.goal].into_iter().chain(&task.acceptance_criteria).map(|line| line.to_lowercase());
    let prose = prose.collect::<Vec<_>>().join("\n");
    // A Latin stem must begin a word; other scripts put no spaces between words.
    let mentions = |stem: &str| {
        let begins_word = |at: usize| !prose[..at].ends_with(|before: char| before.is_ascii_alphabetic());
        prose.match_indices(stem).any(|(at, _)| !stem.is_ascii() || begins_word(at))
    };
    let topics = include_str!("../../data/sensitive.txt").lines().filter_map(|line| line.split_once(": "));
    topics.filter(|(_, stems)| stems.split(", ").any(mentions)).map(|(topic, _)| topic).collect()
}
