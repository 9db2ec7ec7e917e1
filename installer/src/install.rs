//! `install`: decides what the machine should have, and plans the difference.

use anyhow::{Context, Result, bail, ensure};
use soluna::codex::Codex;
use soluna::text::list;

use crate::cli::{self, Hosts, Install};
use crate::codex;
use crate::disk::{self, Node};
use crate::plan::Plan;
use crate::programs::Programs;
use crate::receipt::{Extras, Receipt};
use crate::site::Site;
use crate::ui::Questions;
use crate::{VERSION, dsh, files, policy};

/// What the user asked for. A refresh asks for nothing new.
#[derive(Default)]
struct Choices {
    codex: Option<Extras>,
    profiles: Vec<String>,
}

pub fn run(site: &Site, options: &Install) -> Result<()> {
    // Whichever the host, the workers are Codex.
    let codex = Codex::locate(None, &site.env)?;
    let _lock = site.lock()?;
    let mut plan = Plan::new(site)?;
    check_version(&plan.before, options)?;
    let named = options.hosts.named(&options.profiles);
    let choices = if options.refresh { Choices::default() } else { choose(&plan, &codex, options, named)? };

    install_programs(&mut plan, &Programs::find()?)?;
    let sol = policy::install(&mut plan, &codex.catalog()?)?;
    if choices.codex.is_some() || (named.unwrap_or(Hosts::BOTH).codex && !plan.before.codex.is_empty()) {
        codex::install(&mut plan, &codex, choices.codex, &sol)?;
    }
    // The bundle describes the runtime's tools, so the two are always renewed together.
    if !choices.profiles.is_empty() || !plan.before.dsh.is_empty() {
        dsh::install(&mut plan, &choices.profiles)?;
    }
    plan.after.version = Some(crate::version());

    let outcome = outcome(&plan);
    if plan.step_count() > 0 && !options.care.dry_run {
        advise(&mut plan, &choices);
    }
    plan.finish(options.care.dry_run, &outcome)?;
    if let Some((problem, fix)) = site.path_problem().filter(|_| !options.care.dry_run) {
        crate::ui::note(&format!("{problem}. {fix}."));
    }
    Ok(())
}

fn check_version(receipt: &Receipt, options: &Install) -> Result<()> {
    match &receipt.version {
        Some(installed) if installed.cmp_precedence(&crate::version()).is_gt() && !options.source.downgrade => {
            bail!("Soluna {installed} is installed, and {VERSION} is older. Pass --downgrade to go back to it")
        }
        None if options.refresh => bail!(crate::update::NOT_INSTALLED),
        _ => Ok(()),
    }
}

fn choose(plan: &Plan, codex: &Codex, options: &Install, named: Option<Hosts>) -> Result<Choices> {
    let (site, before) = (plan.site, &plan.before);
    let questions = Questions::new(options.care.yes);
    let hosts = match named {
        Some(hosts) => hosts,
        None if site.which("dsh").is_none() => Hosts { codex: true, dsh: false },
        None => {
            let chosen = questions.choose("Install into", vec!["Codex", "DeepSeek Harness"])?;
            Hosts { codex: chosen.contains(&"Codex"), dsh: chosen.contains(&"DeepSeek Harness") }
        }
    };
    let mut choices = Choices::default();
    if hosts.dsh {
        let tools = dsh::check_tools(site);
        if named.is_some() {
            tools?
        } else {
            tools.context("DSH was found but cannot be used (pass --codex to leave it out)")?
        }
        let home = dsh::home(site)?;
        choices.profiles = match before.dsh.get(&home) {
            _ if !options.profiles.is_empty() => options.profiles.clone(),
            Some(recorded) if named.is_none() => dsh::known_profiles(&home)?.intersection(recorded).cloned().collect(),
            _ => questions.choose("DSH profiles", dsh::default_profiles(&home)?)?,
        };
    }
    if hosts.codex {
        let last = before.codex.get(&codex::recorded_home(plan, codex)).map(|record| record.extras);
        let decide = |flag: Option<bool>, earlier: Option<bool>, question| {
            flag.or(earlier).map_or_else(|| questions.confirm(question, false), Ok)
        };
        choices.codex = Some(Extras {
            roles: cli::either(options.roles, options.no_roles).unwrap_or(last.is_none_or(|last| last.roles)),
            commander: decide(
                cli::either(options.commander, options.no_commander),
                last.map(|last| last.commander),
                "Make Sol the default model in Codex?",
            )?,
            hooks: decide(
                cli::either(options.hooks, options.no_hooks),
                last.map(|last| last.hooks),
                "Add a hook that tells a new session about an unfinished run?",
            )?,
        });
    } else {
        ensure!(!options.commander && !options.hooks, "--commander and --hooks are settings of Codex. Add --codex");
    }
    ensure!(
        hosts.codex || !choices.profiles.is_empty(),
        "no host or profile was chosen, so there is nothing to install into"
    );
    Ok(choices)
}

fn install_programs(plan: &mut Plan, programs: &Programs) -> Result<()> {
    let site = plan.site;
    let copies =
        programs.contents()?.map(|(name, bytes)| (site.programs().join(name), Node::file(bytes, disk::EXECUTABLE)));
    files::install(plan, &site.programs(), copies.into())?;
    // The user may keep the release itself there, as `cargo install --root ~/.local` does.
    let link = site.command_link();
    let holds_a_release =
        !link.is_symlink() && link.is_file() && link.with_file_name(crate::programs::INSTALLER).is_file();
    if !holds_a_release {
        files::install(plan, &link, [(link.clone(), Node::Link(site.runtime()))].into())?;
    }
    Ok(())
}

fn outcome(plan: &Plan) -> String {
    let profiles = plan.after.dsh_profiles();
    let codex = (!plan.after.codex.is_empty()).then(|| "Codex".to_owned());
    let dsh = (!profiles.is_empty()).then(|| format!("DSH ({})", list(profiles, 10)));
    let hosts =
        codex.into_iter().chain(dsh).reduce(|codex, dsh| format!("{codex} and {dsh}")).unwrap_or("no host".into());
    match &plan.before.version {
        _ if plan.step_count() == 0 => format!("Soluna {VERSION} is already installed in {hosts}."),
        Some(old) if *old != crate::version() => format!("Updated Soluna from {old} to {VERSION} in {hosts}."),
        _ => format!("Installed Soluna {VERSION} in {hosts}."),
    }
}

fn advise(plan: &mut Plan, choices: &Choices) {
    plan.note("Start a new session and ask it to have Soluna do a task. `soluna doctor` checks the setup.");
    plan.note(format!("Models and limits are set in {}.", plan.site.dirs.policy_file().display()));
    if choices.codex.is_some_and(|extras| extras.hooks) {
        plan.note("Codex skips the hook until you trust it: type /hooks in Codex.");
    }
}
