//! Soluna's entries in Codex's `config.toml`, merged in and taken out as text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use toml_edit::{Array, DocumentMut, InlineTable};

use super::{NAME, PLUGIN_ID, trust};
use crate::files::UserFile;
use crate::ledger::{self, Claim, Decision, Deleted, Entry, Ledger};
use crate::place::{Place, Toml};
use crate::receipt::{CodexRecord, Extras};
use crate::toml_text::TomlText;
use crate::{assets, disk};

const ROLES: &str = "agents";

/// The settings that an installation should have, in the order they are written.
pub struct Wanted(Vec<(Place, Toml, Claim)>);

impl Wanted {
    pub fn new(marketplace: &Path) -> Self {
        Self(vec![
            (Place::new(&["marketplaces", NAME], "source_type"), Toml::of("local"), Claim::Name),
            (source(), path(marketplace), Claim::Name),
            (switch(), Toml::of(true), Claim::Switch),
        ])
    }

    pub fn roles(&mut self, marketplace: &Path) -> Result<()> {
        for role in assets::roles()? {
            let table = [ROLES, &role.name];
            self.0.push((Place::new(&table, "description"), Toml::of(&role.description), Claim::Name));
            self.0.push((Place::new(&table, "config_file"), path(&marketplace.join(&role.file)), Claim::Name));
        }
        Ok(())
    }

    pub fn default_model(&mut self, model: &str, claim: Claim) {
        self.0.insert(0, (default_model(), Toml::of(model), claim));
    }

    pub fn session_hook(&mut self, command: &str) {
        let handler = InlineTable::from_iter([("type", "command"), ("command", command)]);
        let group = InlineTable::from_iter([("hooks", Array::from_iter([handler]))]);
        self.0.push((Place::new(&["hooks"], "SessionStart").element_with(command), Toml::of(group), Claim::Name));
    }
}

fn path(path: &Path) -> Toml {
    Toml::of(path.to_string_lossy().as_ref())
}

fn source() -> Place {
    Place::new(&["marketplaces", NAME], "source")
}

pub fn default_model() -> Place {
    Place::new(&[], "model")
}

/// Turns the plugin on or off.
pub fn switch() -> Place {
    Place::new(&["plugins", PLUGIN_ID], "enabled")
}

/// A config after an edit.
pub struct Edited {
    /// `None` if there should be no file.
    pub text: Option<String>,
    /// The settings that stay as the user has them, each with the reason.
    pub spared: BTreeMap<Place, &'static str>,
}

/// A record of those `possible` settings that `config` has, if they show that this Soluna was installed there.
pub fn adopt(config: &TomlText, possible: Wanted) -> Option<CodexRecord> {
    let document = &config.document;
    // The hook is known by its command, whatever else the user changed in it.
    let is_hook = |place: &Place| place.index(document).is_some();
    let ours = possible
        .0
        .into_iter()
        .filter(|(place, value, _)| is_hook(place) || place.get(document).as_ref() == Some(value));
    let settings: Ledger<_, _> = ours.map(|(place, value, _)| (place, Entry::new(None, value))).collect();
    let extras = Extras { commander: false, hooks: settings.keys().any(is_hook), roles: has_roles(&settings) };
    (extras.hooks || settings.contains_key(&source())).then(|| CodexRecord {
        extras,
        settings,
        prior_config: Some(document.to_string()),
        installed_config: String::new(),
    })
}

pub fn has_roles(settings: &Ledger<Place, Toml>) -> bool {
    settings.keys().any(|place| place.is_below(ROLES))
}

/// Merges `wanted` into `file`, and brings `record` up to date.
pub fn merge(file: &UserFile, record: &mut CodexRecord, wanted: &Wanted, deleted: Deleted) -> Result<Edited> {
    let config = file.text.as_deref();
    let mut text = TomlText::parse(config.unwrap_or_default())?;
    if record.settings.is_empty() {
        record.prior_config = config.map(str::to_owned);
        // A server of that name would silently stand in for the plugin's.
        let server = Place::new(&["mcp_servers"], NAME);
        if server.get(&text.document).is_some() {
            return taken(&server);
        }
    }
    let mut before = record.clone();
    let stale =
        record.settings.keys().filter(|place| wanted.0.iter().all(|(wanted, ..)| wanted != *place)).cloned().collect();
    let mut spared = release(&file.path, &mut text.document, record, stale)?;
    for (place, value, claim) in &wanted.0 {
        let found = place.get(&text.document);
        match ledger::claim(&mut record.settings, place, found.as_ref(), (value, *claim), deleted) {
            Decision::Put(Some(value)) if found.as_ref() != Some(&value) => place.set(&mut text.document, &value)?,
            Decision::Put(_) => {}
            Decision::Keep => {
                spared.insert(place.clone(), if found.is_some() { CHANGED } else { "you removed it" });
            }
            Decision::Taken => return taken(place),
        }
    }
    // Entries that were there with no record, as after a lost receipt, are not part of the prior config.
    before.settings = ledger::during(&before.settings, &record.settings);
    record.prior_config = take_out(file, &before)?.text;
    let merged = text.render()?;
    record.installed_config = disk::sha256(merged.as_bytes());
    Ok(Edited { text: Some(merged), spared })
}

/// Takes what is still Soluna's out of `file`.
pub fn take_out(file: &UserFile, record: &CodexRecord) -> Result<Edited> {
    let config = file.text.as_deref();
    let mut text = TomlText::parse(config.unwrap_or_default())?;
    let mut spared =
        release(&file.path, &mut text.document, &mut record.clone(), record.settings.keys().cloned().collect())?;
    let tables: BTreeSet<_> = record.settings.keys().filter_map(Place::own_table).collect();
    for table in tables.into_iter().filter(|table| table.get(&text.document).is_some()) {
        if spared.keys().all(|place| place.own_table().as_ref() != Some(&table)) {
            spared.insert(table, "you added to it");
        }
    }
    let text = match config {
        None => None,
        Some(config) if disk::sha256(config.as_bytes()) == record.installed_config => record.prior_config.clone(),
        Some(_) => Some(text.render()?).filter(|text| record.prior_config.is_some() || !text.trim().is_empty()),
    };
    Ok(Edited { text, spared })
}

/// The recorded settings whose value in `config` is no longer the installed one.
pub fn drifted<'a>(config: &DocumentMut, settings: &'a Ledger<Place, Toml>) -> Vec<&'a Place> {
    let drifted =
        settings.iter().filter(|(place, entry)| **place != switch() && !entry.accounts_for(place.get(config).as_ref()));
    drifted.map(|(place, _)| place).collect()
}

const CHANGED: &str = "you changed it";

fn release(
    file: &Path,
    document: &mut DocumentMut,
    record: &mut CodexRecord,
    mut places: Vec<Place>,
) -> Result<BTreeMap<Place, &'static str>> {
    let original = record.prior_config.as_deref().unwrap_or_default().parse()?;
    let mut spared = BTreeMap::new();
    // Codex complains in every session of a role with no description, so that goes last, and only with its role.
    let describes_a_role = |place: &Place| place.is_below(ROLES) && place.key() == "description";
    places.sort_by_key(describes_a_role);
    for place in places {
        let found = place.get(document);
        match ledger::release(&mut record.settings, &place, found.as_ref()) {
            Decision::Put(None) if describes_a_role(&place) && place.has_neighbours(document) => {}
            Decision::Put(Some(prior)) => place.set(document, &prior)?,
            Decision::Put(None) => {
                place.index(document).into_iter().for_each(|index| trust::close_gap(document, &original, file, index));
                place.remove(document, &original);
            }
            // On or off, the switch goes with its plugin, as it does with `codex plugin remove`.
            _ if place == switch() => place.remove(document, &original),
            _ if place.index(document).is_some() => {
                spared.insert(place, "you changed it. It fails once Soluna is gone, so delete it then");
            }
            Decision::Keep | Decision::Taken => {
                spared.insert(place, CHANGED);
            }
        }
    }
    Ok(spared)
}

fn taken<T>(place: &Place) -> Result<T> {
    bail!("`{place}` is already taken by something that is not this Soluna. Rename or remove it")
}
