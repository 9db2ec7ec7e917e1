//! The models that a Codex knows.

use serde::Deserialize;

use crate::domain::settings::{Lane, Route};

#[derive(Debug, Deserialize)]
pub struct Catalog {
    models: Vec<Model>,
}

#[derive(Debug, Deserialize)]
struct Model {
    slug: String,
    visibility: String,
    supported_reasoning_levels: Vec<Level>,
}

#[derive(Debug, Deserialize)]
struct Level {
    effort: String,
}

impl Catalog {
    /// The newest listed model of the lane's family.
    pub fn newest(&self, lane: Lane) -> Option<&str> {
        let generation = |slug: &str| -> Option<Vec<u32>> {
            let number = slug.strip_prefix("gpt-")?.strip_suffix(&format!("-{lane}"))?;
            number.split('.').map(|part| part.parse().ok()).collect()
        };
        let listed = self.models.iter().filter(|model| model.visibility == "list");
        listed.filter_map(|model| Some((generation(&model.slug)?, model.slug.as_str()))).max().map(|(_, slug)| slug)
    }

    pub fn has(&self, slug: &str) -> bool {
        self.models.iter().any(|model| model.slug == slug)
    }

    /// Whether the model is known and takes that effort.
    pub fn supports(&self, route: &Route) -> bool {
        let models = self.models.iter().filter(|model| model.slug == route.model);
        models.flat_map(|model| &model.supported_reasoning_levels).any(|level| level.effort == route.effort)
    }
}
