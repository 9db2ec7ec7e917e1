//! Plans the installation into DeepSeek Harness, whose profiles change only through `dsh plugin`.
//!
//! A profile that links to a missing bundle cannot boot, so the files come first and go last.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use soluna::text::list;

use crate::plan::{Plan, Step};
use crate::receipt::{self, Receipt};
use crate::site::Site;
use crate::{assets, child, disk, files, programs, ui};

pub const PACKAGE: &str = "soluna-dsh";
/// The profiles that dsh creates on first use. It creates any other name too, as one that cannot boot.
const TEMPLATES: [&str; 2] = ["headless", "web"];
const OLDEST_NODE: u64 = 22;

/// `DSH_HOME`, read as dsh reads it, by the name that `receipt` has for it.
pub fn home(site: &Site, receipt: &Receipt) -> Result<PathBuf> {
    let given = Path::new(site.env.get("DSH_HOME").unwrap_or("~/.dsh"));
    let home = given.strip_prefix("~").map_or_else(|_| given.to_owned(), |rest| site.dirs.home.join(rest));
    Ok(receipt::name_of(&receipt.dsh, std::path::absolute(home)?))
}

/// The profiles to offer: those that exist, or else the ones that dsh would create.
pub fn default_profiles(home: &Path) -> Result<Vec<String>> {
    let existing = existing_profiles(home)?;
    Ok(if existing.is_empty() { TEMPLATES.map(String::from).into() } else { Vec::from_iter(existing) })
}

/// The profiles that it is safe to name to dsh.
fn known_profiles(home: &Path) -> Result<BTreeSet<String>> {
    Ok(existing_profiles(home)?.into_iter().chain(TEMPLATES.map(String::from)).collect())
}

/// The profiles of `home` that Soluna was installed into and can be again, if it ever was there.
pub fn recorded_profiles(receipt: &Receipt, home: &Path) -> Result<Option<Vec<String>>> {
    let known = known_profiles(home)?;
    Ok(receipt.dsh.get(home).map(|recorded| known.intersection(recorded).cloned().collect()))
}

/// Fails unless dsh and what it needs are on PATH.
pub fn check_tools(site: &Site) -> Result<()> {
    let find = |program, fix| site.which(program).with_context(|| format!("`{program}` is not on PATH. {fix}"));
    find("dsh", "Get DeepSeek Harness with: npm install -g @deepseek-ai/dsh")?;
    let node = programs::version_of(&find("node", "dsh needs Node.js")?)?;
    ensure!(
        node.major >= OLDEST_NODE,
        "dsh needs Node.js {OLDEST_NODE} or later, and the one on PATH is {node}. Put a newer one first on PATH"
    );
    find("pnpm", "dsh installs plugins with it. Get it with: npm install -g pnpm").map(drop)
}

/// Writes the bundle, and adds it to the `chosen` profiles of the current home.
pub fn install(plan: &mut Plan, chosen: &[String]) -> Result<()> {
    let (site, home) = (plan.site, home(plan.site, &plan.before)?);
    files::install(plan, &site.bundle(), assets::bundle(site)?)?;
    // Forget the profiles that the user has deleted or taken the bundle out of.
    for (home, names) in &mut plan.after.dsh {
        names.retain(|name| Profile::new(site, home, name).standing().map_or(true, |standing| standing.is_present()));
    }
    let known = known_profiles(&home)?;
    for name in chosen {
        ensure!(known.contains(name), "DSH has no profile `{name}`. It has: {}", list(&known, 20));
        let profile = Profile::new(site, &home, name);
        let standing = profile.standing()?;
        if let Some(spec) = &standing.rival {
            bail!(
                "the profile `{name}` already has another `{PACKAGE}` ({spec}). Remove it with `dsh plugin \
                 --profile {name} remove -w {PACKAGE}`"
            );
        }
        plan.after.dsh.entry(home.clone()).or_default().insert(name.clone());
        // The link is relative, so moving the home breaks it.
        if !standing.is_active() || !profile.has_link() {
            plan.will_create(&profile.directory);
            plan.push(Addition { existed: profile.exists(), profile });
        }
    }
    Ok(())
}

/// Takes the bundle out of the profiles named in `only`, or if there are none, of every profile.
pub fn uninstall(plan: &mut Plan, only: &[String]) -> Result<()> {
    let site = plan.site;
    let mut homes: BTreeSet<_> = std::mem::take(&mut plan.after.dsh).into_keys().collect();
    let current = home(site, &plan.before)?;
    let known = existing_profiles(&current)?;
    if let Some(name) = only.iter().find(|name| !known.contains(*name)) {
        bail!("DSH has no profile `{name}`. It has: {}", list(&known, 20));
    }
    homes.insert(current.clone());
    // Every profile and not only the recorded ones: the user may have added or copied the link.
    for home in homes {
        for name in existing_profiles(&home)? {
            let profile = Profile::new(site, &home, &name);
            let is_recorded = plan.before.dsh.get(&home).is_some_and(|names| names.contains(&name));
            let standing = match profile.standing() {
                Err(_) if !is_recorded => continue,
                standing => standing?,
            };
            let is_chosen = only.is_empty() || (home == current && only.contains(&name));
            if is_chosen && standing.is_present() {
                check_tools(site).map_err(|error| {
                    anyhow!(
                        "the DSH profile `{name}` could not boot without Soluna's files, so they must stay: {error:#}\n\
                         If you no longer use that profile, delete {} and try again.\n\
                         `soluna uninstall --codex` takes Soluna out of Codex alone.",
                        profile.directory.display()
                    )
                })?;
            }
            if is_chosen && (standing.is_present() || profile.has_link()) {
                plan.push(Removal { was_active: standing.is_active(), profile });
            } else if standing.is_present() {
                plan.after.dsh.entry(home.clone()).or_default().insert(name);
            }
        }
    }
    if plan.after.dsh.is_empty() {
        files::uninstall(plan, &site.bundle())?;
    }
    Ok(())
}

fn existing_profiles(home: &Path) -> Result<BTreeSet<String>> {
    let entries = disk::if_found(fs_err::read_dir(home.join("profiles")))?.into_iter().flatten().flatten();
    let profiles = entries.filter(|entry| entry.path().join("package.json").is_file());
    Ok(profiles.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

pub struct Profile {
    name: String,
    home: PathBuf,
    directory: PathBuf,
    bundle: PathBuf,
}

/// What a profile's manifest says of the bundle. Exit codes of `dsh plugin` do not tell.
#[derive(Default)]
pub struct Standing {
    is_dependency: bool,
    is_listed: bool,
    /// The source of a package that has the name and is not ours.
    rival: Option<String>,
}

impl Standing {
    pub fn is_active(&self) -> bool {
        self.is_dependency && self.is_listed
    }

    fn is_present(&self) -> bool {
        self.is_dependency || self.is_listed
    }
}

impl Profile {
    pub fn new(site: &Site, home: &Path, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            home: home.to_owned(),
            directory: home.join("profiles").join(name),
            bundle: site.bundle(),
        }
    }

    pub fn exists(&self) -> bool {
        self.directory.exists()
    }

    pub fn standing(&self) -> Result<Standing> {
        #[derive(Deserialize)]
        struct Manifest {
            #[serde(default)]
            dependencies: BTreeMap<String, String>,
            #[serde(default)]
            dsh: serde_json::Value,
        }
        let path = self.directory.join("package.json");
        let Some(bytes) = disk::if_found(fs_err::read(&path))? else {
            return Ok(Standing::default());
        };
        let manifest: Manifest = serde_json::from_str(&soluna::text::decode(&bytes).unwrap_or_default())
            .with_context(|| format!("{} is broken. Mend it and try again", path.display()))?;
        let spec = manifest.dependencies.get(PACKAGE);
        if spec.is_some_and(|spec| {
            !spec.strip_prefix("link:").is_some_and(|target| self.is_bundle(&self.directory.join(target)))
        }) {
            return Ok(Standing { rival: spec.cloned(), ..Standing::default() });
        }
        let is_listed =
            manifest.dsh["profile"]["bundles"].as_array().is_some_and(|bundles| bundles.contains(&PACKAGE.into()));
        Ok(Standing { is_dependency: spec.is_some(), is_listed, rival: None })
    }

    /// Whether the bundle's row is on in the configuration that dsh would boot. Fails if there is no row.
    pub fn is_enabled(&self) -> Result<bool> {
        let dump = child::output(self.dsh().args(["--profile", &self.name, "--dump-config"]))?;
        let rows: Vec<serde_yaml::Value> =
            serde_yaml::from_str(&dump).context("cannot read the output of `dsh --dump-config`")?;
        let row = rows.iter().find(|row| row["name"] == PACKAGE);
        let absent = || format!("`dsh --profile {} --dump-config` does not show `{PACKAGE}`", self.name);
        Ok(row.with_context(absent)?["disabled"] != true)
    }

    fn add(&self) -> Result<()> {
        self.plugin(&self.add_arguments())?;
        ensure!(
            self.standing()?.is_active(),
            "dsh reported success, but did not add `{PACKAGE}` to the bundles of the profile `{}`",
            self.name
        );
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        let standing = self.standing()?;
        if standing.is_present() {
            // dsh was stopped half way through a removal, and can only remove what is a dependency.
            if !standing.is_dependency {
                self.plugin(&self.add_arguments())?;
            }
            self.plugin(&Self::remove_arguments())?;
            ensure!(
                !self.standing()?.is_present(),
                "dsh reported success, but left `{PACKAGE}` in the profile `{}`",
                self.name
            );
        }
        // Some versions of pnpm leave their link behind.
        if self.has_link() {
            fs_err::remove_file(self.link())?;
        }
        Ok(())
    }

    fn add_arguments(&self) -> [String; 3] {
        ["add".into(), "-w".into(), format!("link:{}", self.bundle.display())]
    }

    fn remove_arguments() -> [String; 3] {
        ["remove", "-w", PACKAGE].map(String::from)
    }

    fn plugin(&self, arguments: &[String]) -> Result<()> {
        let _progress = ui::progress(self.command_line(arguments));
        child::output(self.dsh().args(["plugin", "--profile", &self.name]).args(arguments)).map(drop)
    }

    fn command_line(&self, arguments: &[String]) -> String {
        format!("$ dsh plugin --profile {} {}", shell_words::quote(&self.name), shell_words::join(arguments))
    }

    fn dsh(&self) -> Command {
        let mut command = Command::new("dsh");
        // dsh takes settings from a `.env` in the directory it starts in.
        command.env("DSH_HOME", &self.home).current_dir("/");
        command
    }

    fn link(&self) -> PathBuf {
        self.directory.join("node_modules").join(PACKAGE)
    }

    fn has_link(&self) -> bool {
        self.link().is_symlink() && self.is_bundle(&self.link())
    }

    fn is_bundle(&self, path: &Path) -> bool {
        path == self.bundle || disk::same_file(path, &self.bundle)
    }
}

struct Addition {
    profile: Profile,
    existed: bool,
}

impl Step for Addition {
    fn preview(&self) -> String {
        self.profile.command_line(&self.profile.add_arguments())
    }

    fn apply(&self) -> Result<()> {
        // Later versions of dsh list only a dependency that is new.
        if self.profile.standing()?.is_dependency {
            self.profile.remove()?;
        }
        self.profile.add()?;
        self.profile.is_enabled().map(drop)
    }

    fn undo(&self) -> Result<()> {
        if self.existed { self.profile.remove() } else { Ok(disk::remove_tree(&self.profile.directory)?) }
    }
}

struct Removal {
    profile: Profile,
    was_active: bool,
}

impl Step for Removal {
    fn preview(&self) -> String {
        self.profile.command_line(&Profile::remove_arguments())
    }

    fn apply(&self) -> Result<()> {
        self.profile.remove()
    }

    fn undo(&self) -> Result<()> {
        if self.was_active && !self.profile.standing()?.is_active() {
            self.profile.add()?;
        }
        Ok(())
    }
}
