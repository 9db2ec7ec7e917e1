//! Checks of what every run needs, whichever host starts it: the policy, and Codex as a worker.

use std::path::Path;

use soluna::codex::{Catalog, Codex, HOW_TO_GET, Isolation};
use soluna::domain::settings::{Lane, Route};
use soluna::policy::Policy;

use super::{Finding, Report, fail, ok, warn};
use crate::policy::LANES;
use crate::site::Site;

fn update_codex() -> String {
    format!("Run `{HOW_TO_GET}`")
}

pub fn examine(report: &mut Report, site: &Site, repair: &str) {
    let file = site.dirs.policy_file();
    let policy =
        report.need("policy", Policy::load(&file), format!("Mend that, or delete the file and run `{repair}`"));
    if policy.is_some() {
        report.add("policy", ok(file.display()));
    }
    let Some(codex) = report.need("codex", Codex::locate(None, &site.env), update_codex()) else { return };
    report.add("codex", ok(format!("version {}", codex.version)));
    if report
        .need(
            "worker flags",
            codex.try_worker_flags(),
            "Mend Codex's config if that is the cause; otherwise update Soluna",
        )
        .is_some()
    {
        report.add("worker flags", ok("Codex accepts all of them"));
    }
    if report.need("login", codex.require_credentials(), "Set the provider's key, or run `codex login`").is_some() {
        report.add("login", ok("nothing that the provider needs is missing"));
    }
    report.add(
        "sandbox",
        match codex.prove_sandbox() {
            Ok(Isolation::Proven) => ok("starts, and its loopback reaches nothing outside"),
            Ok(Isolation::Unproven) => {
                warn("its loopback is not proven private, so workers and checks get no network at all", update_codex())
            }
            Err(error) => fail(error, "On Linux, allow unprivileged user namespaces"),
        },
    );
    if let (Some(policy), Some(catalog)) = (policy, report.need("lanes", codex.catalog(), update_codex())) {
        for lane in LANES {
            report.add(format!("lane {lane}"), route(lane, policy.lanes.get(lane), &catalog, &file));
        }
    }
}

fn route(lane: Lane, route: &Route, catalog: &Catalog, policy: &Path) -> Finding {
    let (Route { model, effort }, policy) = (route, policy.display());
    let newest = catalog.newest(lane);
    let use_newest = newest
        .map_or_else(update_codex, |newest| format!("Set `model = \"{newest}\"` under [lanes.{lane}] in {policy}"));
    if !catalog.has(model) {
        fail(format!("{model} is not in this Codex's catalog"), use_newest)
    } else if !catalog.supports(route) {
        fail(format!("{model} has no effort `{effort}`"), format!("Change `effort` under [lanes.{lane}] in {policy}"))
    } else if let Some(newest) = newest.filter(|newest| newest != model && model.ends_with(&format!("-{lane}"))) {
        warn(format!("{model} is superseded by {newest}"), use_newest)
    } else {
        ok(format!("{model} at {effort}"))
    }
}
