//! `install`: decides what the machine should have, and plans the difference.

use anyhow::{Context, Result, bail, ensure};
use soluna::codex::Codex;
use soluna::setup::{self, Hosts, Install};
use soluna::text::list;

use crate::codex;
use crate::disk::{self, Node};
use crate::plan::Plan;
use crate::programs::{INSTALLER, Programs, SPARE_RUNTIME};
use crate::receipt::{Extras, Receipt};
use crate::site::Site;
use crate::ui::Questions;
use crate::{VERSION, dsh, files, policy};

/// What the user asked for. A refresh asks for nothing new.
#[derive(Default)]
struct Choices {
    codex: Option<codex::Choice>,
    profiles: Vec<String>,
}

pub fn run(site: &Site, options: &Install) -> Result<()> {
    let _lock = site.lock()?;
    let site = &if options.refresh { site.as_installed(&Receipt::load(&site.receipt())?)? } else { site.clone() };
    // Whichever the host, the workers are Codex.
    let codex = Codex::locate(None, &site.env)?;
    let mut plan = Plan::new(site)?;
    check_version(&plan.before, options)?;
    let named = options.hosts.named(&options.profiles);
    let choices = if options.refresh { Choices::default() } else { choose(&mut plan, options, named)? };

    install_programs(&mut plan, &Programs::find()?)?;
    let sol = policy::install(&mut plan, &codex.catalog()?)?;
    // The hosts share the runs and the policy, so they move together.
    let moved = site.moved_pins(&plan.before);
    let renews_codex = named.unwrap_or(Hosts::BOTH).codex || !moved.is_empty();
    if choices.codex.is_some() || (renews_codex && !plan.before.codex.is_empty()) {
        codex::install(&mut plan, &codex, choices.codex, &sol)?;
    }
    // The bundle describes the runtime's tools, so the two are always renewed together.
    if !choices.profiles.is_empty() || !plan.before.dsh.is_empty() {
        dsh::install(&mut plan, &choices.profiles)?;
    }
    plan.after.version = Some(crate::version());
    plan.after.pins = site.pins();
    if !moved.is_empty() {
        plan.note(format!("Following this shell, the hosts change {}. No run or policy is moved.", moved.join(", ")));
    }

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

fn choose(plan: &mut Plan, options: &Install, named: Option<Hosts>) -> Result<Choices> {
    let site = plan.site;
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
        let home = dsh::home(site, &plan.before)?;
        choices.profiles = match dsh::recorded_profiles(&plan.before, &home)? {
            _ if !options.profiles.is_empty() => options.profiles.clone(),
            Some(recorded) if named.is_none() => recorded,
            _ => questions.choose("DSH profiles", dsh::default_profiles(&home)?)?,
        };
    }
    if hosts.codex {
        let last = codex::recall(plan)?;
        let decide = |flag: Option<bool>, earlier: Option<bool>, question| {
            flag.or(earlier).map_or_else(|| questions.confirm(question, false), Ok)
        };
        let extras = Extras {
            roles: setup::either(options.roles, options.no_roles).unwrap_or(last.is_none_or(|last| last.roles)),
            commander: decide(
                setup::either(options.commander, options.no_commander),
                last.map(|last| last.commander),
                "Make Sol the default model in Codex?",
            )?,
            hooks: decide(
                setup::either(options.hooks, options.no_hooks),
                last.map(|last| last.hooks),
                "Add a hook that tells a new session about an unfinished run?",
            )?,
        };
        choices.codex = Some(codex::Choice { extras, insists_on_sol: options.commander });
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
    let [runtime, installer] =
        programs.contents()?.map(|(name, bytes)| (site.programs().join(name), Node::file(bytes, disk::EXECUTABLE)));
    // The two cannot be replaced in one step. After a kill between them, the new installer repairs from the spare.
    let spare = site.programs().join(SPARE_RUNTIME);
    let mut held = Node::read(&spare)?;
    if Node::read(&installer.0)?.is_some_and(|old| old != installer.1) {
        plan.change_file(&spare, held.replace(runtime.1.clone()), held.clone());
    }
    for (path, program) in [installer, runtime] {
        files::install(plan, &path, [(path.clone(), program)].into())?;
    }
    plan.change_file(&spare, held, None);
    // The user may keep the release itself there, as `cargo install --root ~/.local` does.
    let link = site.command_link();
    let holds_a_release = !link.is_symlink() && link.is_file() && link.with_file_name(INSTALLER).is_file();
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
    if choices.codex.is_some_and(|choice| choice.extras.hooks) {
        plan.note("Codex skips the hook until you trust it: type /hooks in Codex.");
    }
}
