//! Faults in a request, each named by its field.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

/// Every problem found, so that one correction can mend them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.0.push(Problem::new(field, message));
    }

    /// Adds whatever `problem` finds in each item of the list `field`.
    pub fn each<T, M: Into<String>>(
        &mut self,
        field: &str,
        items: impl IntoIterator<Item = T>,
        mut problem: impl FnMut(T) -> Option<M>,
    ) {
        for (index, item) in items.into_iter().enumerate() {
            self.0.extend(problem(item).map(|message| Problem::new(format!("{field}[{index}]"), message)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `later` findings, except on fields that are already known to be unreadable.
    pub fn merge(&mut self, later: Self) {
        let known: std::collections::HashSet<_> = self.0.iter().map(|problem| problem.field.clone()).collect();
        let is_new = |problem: &Problem| {
            let ends = problem.field.match_indices(['.', '[']).map(|(end, _)| end);
            !ends.chain([problem.field.len()]).any(|end| known.contains(&problem.field[..end]))
        };
        self.0.extend(later.0.into_iter().filter(is_new));
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(|Problem { field, message }| format!("{field}: {message}")).collect();
        f.write_str(&lines.join("\n"))
    }
}
