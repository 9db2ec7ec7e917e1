//! The policy file: written once with this Codex's models, and the user's from then on.

use anyhow::Result;
use soluna::codex::Catalog;
use soluna::domain::settings::{Lane, Lanes};
use soluna::policy::Policy;

use crate::disk::{self, Node};
use crate::plan::Plan;

pub const LANES: [Lane; 3] = [Lane::Luna, Lane::Sol, Lane::Astra];

/// Plans the policy if there is none, and returns the model of the Sol lane.
pub fn install(plan: &mut Plan, catalog: &Catalog) -> Result<String> {
    let (path, defaults) = (plan.site.dirs.policy_file(), Lanes::default());
    let newest = |lane| catalog.newest(lane).unwrap_or(&defaults.get(lane).model);
    if Node::read(&path)?.is_none() {
        let pinned = LANES.iter().fold(Policy::TEMPLATE.to_owned(), |text, &lane| {
            text.replacen(
                &format!("# model = {:?}", defaults.get(lane).model),
                &format!("model = {:?}", newest(lane)),
                1,
            )
        });
        plan.change_file(&path, None, Some(Node::file(pinned, disk::READABLE)));
        return Ok(newest(Lane::Sol).to_owned());
    }
    match Policy::load(&path) {
        Ok(policy) => {
            for route in LANES.map(|lane| policy.lanes.get(lane)).into_iter().filter(|route| !catalog.has(&route.model))
            {
                plan.note(format!(
                    "This Codex does not list `{}`, which {} uses. See `soluna doctor`.",
                    route.model,
                    path.display()
                ));
            }
            Ok(policy.lanes.sol.model)
        }
        Err(error) => {
            plan.note(format!("No run can start until the policy is mended: {error}"));
            Ok(newest(Lane::Sol).to_owned())
        }
    }
}
