//! The list of runs.

use serde_json::{Value, json};

use crate::domain::outcome::Outcome;
use crate::error::Result;
use crate::service::Service;

/// For a commander: one run's short result, or the latest runs of its workspace.
pub fn brief(service: &Service, run: Option<&str>) -> Result<Value> {
    if run.is_some() {
        return Ok(Outcome::of(&service.store.read(&service.find(run)?)?).brief());
    }
    let workspace = service.workspace(None)?;
    let runs = service.store.summaries()?.into_iter().filter(|run| run.workspace == workspace).take(10);
    Ok(
        json!({"runs": runs.map(|run| json!({"status": run.status, "run_id": run.id, "goal": run.goal})).collect::<Vec<_>>()}),
    )
}
