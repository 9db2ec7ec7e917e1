//! A run's evidence as text.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::service::Service;
use crate::store::Versions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    Diff,
}

pub fn page(service: &Service, run: Option<&str>, _section: Option<Section>, _page: usize) -> Result<String> {
    let run = service.store.read(&service.find(run)?)?;
    let versions = Versions::open(&service.store.directory(&run.id))?;
    Ok(versions.diffs(&run).map(|diff| diff.patch()).collect())
}
