//! `doctor`: proves each link from a host to a worker, and says how to mend a broken one.

mod hosts;
mod installation;
mod workers;

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use soluna::setup::{Doctor, Hosts};

use crate::receipt::Receipt;
use crate::site::Site;
use crate::{dsh, ui};

pub fn run(site: &Site, options: &Doctor) -> Result<ExitCode> {
    let mut report = Report::default();
    {
        let _progress = ui::progress("Checking");
        let receipt = installation::receipt(&mut report, site);
        let installed = &site.as_installed(&receipt)?;
        let repair = repair_command(site, &receipt);
        installation::examine(&mut report, installed, &receipt, &repair);
        installation::examine_shell(&mut report, site, &receipt, &repair);
        workers::examine(&mut report, installed, &repair);
        examine_hosts(&mut report, installed, &receipt, options.hosts.named(&[]), &repair);
    }
    let failures = report.0.iter().filter(|(_, finding)| finding.status == Status::Fail).count();
    if options.json {
        let checks: Vec<_> = report.0.iter().map(|(name, finding)| Named { name, finding }).collect();
        ui::json(&json!({ "schema_version": 1, "ok": failures == 0, "checks": checks }));
    } else {
        report.print(failures);
    }
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The `install` that renews what is there. A bare one would add every host that it finds.
fn repair_command(site: &Site, receipt: &Receipt) -> String {
    let profiles = dsh::home(site, receipt).and_then(|home| dsh::recorded_profiles(receipt, &home)).ok().flatten();
    let profiles = profiles.iter().flatten().flat_map(|name| ["--profile", name]);
    let codex = (!receipt.codex.is_empty()).then_some("--codex");
    shell_words::join(["soluna", "install"].into_iter().chain(codex).chain(profiles))
}

fn examine_hosts(report: &mut Report, site: &Site, receipt: &Receipt, named: Option<Hosts>, repair: &str) {
    let selected = named.unwrap_or(Hosts { codex: !receipt.codex.is_empty(), dsh: !receipt.dsh_profiles().is_empty() });
    if selected.codex {
        hosts::examine_codex(report, site, receipt);
    }
    if selected.dsh {
        hosts::examine_dsh(report, site, receipt, repair);
    }
}

#[derive(Default)]
struct Report(Vec<(String, Finding)>);

#[derive(Serialize)]
struct Finding {
    status: Status,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    #[serde(flatten)]
    finding: &'a Finding,
}

fn ok(detail: impl Display) -> Finding {
    Finding { status: Status::Ok, detail: detail.to_string(), fix: None }
}

fn warn(detail: impl Display, fix: impl Display) -> Finding {
    Finding { status: Status::Warn, ..fail(detail, fix) }
}

fn fail(detail: impl Display, fix: impl Display) -> Finding {
    Finding { status: Status::Fail, detail: format!("{detail:#}"), fix: Some(fix.to_string()) }
}

impl Report {
    fn add(&mut self, name: impl Into<String>, finding: Finding) {
        self.0.push((name.into(), finding));
    }

    /// The value that later checks build on, or else a failure of the check `name`.
    fn need<T>(&mut self, name: &str, result: Result<T, impl Display>, fix: impl Display) -> Option<T> {
        result.map_err(|error| self.add(name, fail(error, fix))).ok()
    }

    fn print(&self, failures: usize) {
        let width = self.0.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let margin = format!("\n{:1$}", "", width + 8);
        for (name, finding) in &self.0 {
            let (style, label) = match finding.status {
                Status::Ok => (ui::GOOD, "ok    "),
                Status::Warn => (ui::DOUBTFUL, "warn  "),
                Status::Fail => (ui::BAD, "FAIL  "),
            };
            let fix = finding.fix.as_ref().map(|fix| format!("\nFix: {fix}.")).unwrap_or_default();
            ui::print(style, label, &format!("{name:width$}  {}{fix}", finding.detail).replace('\n', &margin));
        }
        ui::headline(&match failures {
            0 => "Soluna is ready.".to_owned(),
            _ => format!("{failures} of {} checks failed.", self.0.len()),
        });
    }
}
