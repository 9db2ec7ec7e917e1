//! Checks that a host really offers Soluna to its model.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use soluna::codex::Codex;
use soluna::domain::settings::Lane;
use soluna::text::list;

use super::{Finding, Report, fail, ok, warn};
use crate::codex::plugin::{self, Server};
use crate::codex::{self, NAME, settings};
use crate::dsh::{self, Profile};
use crate::files::UserFile;
use crate::receipt::{CodexRecord, Receipt};
use crate::site::Site;
use crate::toml_text::TomlText;
use crate::{assets, child};

const REINSTALL: &str = "Run `soluna install --codex`";
/// What Codex allows a tool call that names no limit.
const DEFAULT_TOOL_TIMEOUT_S: f64 = 300.0;
/// Codex waits about a second for a server, which a busy machine can miss.
const TRIES_FOR_TOOLS: usize = 3;

pub fn examine_codex(report: &mut Report, site: &Site, receipt: &Receipt) {
    if let Ok(current) = codex::home(site, receipt)
        && !receipt.codex.contains_key(&current)
    {
        report.add("codex plugin", fail(format!("not installed in {}", current.display()), REINSTALL));
    }
    for (home, record) in &receipt.codex {
        // A missing Codex is reported with the workers.
        if let Ok(codex) = codex::locate(site, home) {
            examine_codex_home(report, site, &codex, record);
        }
    }
}

fn examine_codex_home(report: &mut Report, site: &Site, codex: &Codex, record: &CodexRecord) -> Option<()> {
    let path = codex::config_file(&codex.home);
    let config = UserFile::read(&path).and_then(|file| Ok(TomlText::parse(&file.text.unwrap_or_default())?.document));
    let config = report.need("codex settings", config, format!("Mend {}", path.display()))?;
    report.add(
        "codex settings",
        match settings::drifted(&config, &record.settings).as_slice() {
            [] => ok(format!("{} matches the receipt", path.display())),
            places => warn(
                format!("changed in {} since they were installed: {}", path.display(), list(places, 5)),
                "Unless you meant that, delete them and run `soluna install --codex`",
            ),
        },
    );
    if settings::switch().get(&config).is_some_and(|switch| switch.is_false()) {
        report.add(
            "codex plugin",
            fail("is disabled", format!("Set `{}` to true in {}", settings::switch(), path.display())),
        );
        return None;
    }
    let server = report.need("codex plugin", Server::of(codex), REINSTALL)?;
    report.add("codex plugin", plugin(site, codex, &server));
    report.add("codex timeout", timeout(site, &server));
    let input = report.need("codex tool", model_input(codex), "Mend what Codex names")?;
    report.add(
        "codex tool",
        if offers_run(&input) {
            ok("`run` is a direct tool, so the commander sleeps while it waits")
        } else {
            fail(
                "Codex does not offer `run` as a direct tool",
                format!(
                    "In {}, turn off `features.code_mode_only_strict_3p_tools` and whatever disables Soluna's tools; \
                     then run `soluna install --codex`",
                    path.display()
                ),
            )
        },
    );
    let shown = input.to_string();
    report.add(
        "codex skill",
        if shown.contains(&format!("{NAME}:{NAME}")) {
            ok("is listed")
        } else {
            warn("is not listed", "Turn skills back on in Codex's config, or run `soluna install --codex`")
        },
    );
    let roles = report.need("codex agents", assets::roles(), REINSTALL)?;
    let missing: Vec<_> =
        roles.iter().map(|role| &role.name).filter(|name| !shown.contains(&format!("{name}: "))).collect();
    report.add(
        "codex agents",
        if !record.extras.roles {
            ok("left out on request, so there is no native backend")
        } else if missing.is_empty() {
            ok(format!("all {} roles are offered", roles.len()))
        } else {
            warn(
                format!("the native backend lacks {}", list(missing, 4)),
                "Turn `agents.enabled` back on in Codex's config, or run `soluna install --codex`",
            )
        },
    );
    Some(())
}

fn plugin(site: &Site, codex: &Codex, server: &Server) -> Finding {
    let config = codex::config_file(&codex.home);
    let stripped: Vec<_> = codex
        .forwarded_variables(&site.policy())
        .into_iter()
        .filter(|name| !server.transport.env_vars.contains(name))
        .collect();
    if server.transport.command != Some(site.runtime()) {
        fail(
            format!("another server named `{NAME}` stands in for it"),
            format!("Remove [mcp_servers.{NAME}] from {}", config.display()),
        )
    } else if !server.enabled {
        fail("its server is disabled", format!("Enable it under [plugins] in {}", config.display()))
    } else if !stripped.is_empty() {
        fail(format!("Codex would not pass it {}", list(stripped, 5)), REINSTALL)
    } else if !plugin::copy(&codex.home).is_dir() {
        warn("is from another release than this installer", REINSTALL)
    } else {
        ok("is loaded")
    }
}

fn timeout(site: &Site, server: &Server) -> Finding {
    let policy = site.dirs.policy_file();
    let run = site.policy().limits.run_timeout_s;
    let call = server.tool_timeout_sec.unwrap_or(DEFAULT_TOOL_TIMEOUT_S);
    if call > f64::from(run) {
        ok(format!("a call may take {call} s, and a run {run} s"))
    } else {
        fail(
            format!("Codex ends a call after {call} s, but a run may take {run} s"),
            format!("Lower `limits.run_timeout_s` in {}", policy.display()),
        )
    }
}

/// What Codex would send to Sol at the start of a session.
fn model_input(codex: &Codex) -> Result<Value> {
    let sol = codex.catalog()?.newest(Lane::Sol).map(|model| format!("--config=model={model:?}"));
    let ask = || child::json(codex::command(codex).args(["debug", "prompt-input"]).args(&sol));
    for _ in 1..TRIES_FOR_TOOLS {
        let input = ask()?;
        if offers_run(&input) {
            return Ok(input);
        }
    }
    ask()
}

fn offers_run(input: &Value) -> bool {
    fn tools(holder: &Value) -> impl Iterator<Item = &Value> {
        holder["tools"].as_array().into_iter().flatten()
    }
    let namespaces = input.as_array().into_iter().flatten().flat_map(tools);
    namespaces
        .filter(|namespace| namespace["name"] == format!("mcp__{NAME}"))
        .flat_map(tools)
        .any(|tool| tool["name"] == "run")
}

pub fn examine_dsh(report: &mut Report, site: &Site, receipt: &Receipt, repair: &str) -> Option<()> {
    if receipt.dsh_profiles().is_empty() {
        report.add("dsh", fail("Soluna is in none of its profiles", "Run `soluna install --dsh`"));
        return None;
    }
    report.need("dsh", dsh::check_tools(site), "Do as that says")?;
    report.add("dsh", ok("dsh, Node.js and pnpm are on PATH"));
    // `--dump-config` does not load the module.
    let loaded = child::output(Command::new("node").arg(site.bundle().join("index.js")));
    if report.need("dsh bundle", loaded, format!("Delete {} and run `{repair}`", site.bundle().display())).is_some() {
        report.add("dsh bundle", ok("loads"));
    }
    for (home, names) in &receipt.dsh {
        for name in names {
            report.add(format!("dsh {name}"), profile(site, home, name, repair));
        }
    }
    Some(())
}

fn profile(site: &Site, home: &Path, name: &str, repair: &str) -> Finding {
    let profile = Profile::new(site, home, name);
    let reinstall = format!("Run `soluna install --profile {}`", shell_words::quote(name));
    // Asked first, because a dump would create a profile that was deleted.
    match profile.standing().and_then(|standing| standing.is_active().then(|| profile.is_enabled()).transpose()) {
        Ok(Some(true)) => ok("has the bundle, switched on"),
        Ok(Some(false)) => fail(
            "has the bundle switched off",
            format!("Remove its `disabled: true` from the cordis.patch.yml under {}", home.display()),
        ),
        Ok(None) if !profile.exists() => fail("is gone", format!("Run `{repair}`")),
        Ok(None) => fail("does not have the bundle", reinstall),
        Err(error) => fail(error, reinstall),
    }
}
