//! Soluna's entries in Codex's `config.toml`, merged in and taken out as text. No IO.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use toml_edit::{Array, DocumentMut, InlineTable};

use super::{NAME, PLUGIN_ID};
use crate::ledger::{self, Claim, Decision, Deleted, Ledger};
use crate::place::{Place, Toml};
use crate::receipt::CodexRecord;
use crate::toml_text::TomlText;
use crate::{assets, disk};

/// The settings that an installation should have, in the order they are written.
pub struct Wanted(Vec<(Place, Toml, Claim)>);

impl Wanted {
    pub fn new(marketplace: &Path) -> Self {
        Self(vec![
            (Place::new(&["marketplaces", NAME], "source_type"), Toml::of("local"), Claim::Name),
            (Place::new(&["marketplaces", NAME], "source"), path(marketplace), Claim::Name),
            (switch(), Toml::of(true), Claim::Switch),
        ])
    }

    pub fn roles(&mut self, marketplace: &Path) -> Result<()> {
        for role in assets::roles()? {
            let table = ["agents", &role.name];
            self.0.push((Place::new(&table, "description"), Toml::of(&role.description), Claim::Name));
            self.0.push((Place::new(&table, "config_file"), path(&marketplace.join(&role.file)), Claim::Name));
        }
        Ok(())
    }

    pub fn default_model(&mut self, model: &str) {
        self.0.insert(0, (Place::new(&[], "model"), Toml::of(model), Claim::Loan));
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

/// Merges `wanted` into `config`, and brings `record` up to date.
pub fn merge(config: Option<&str>, record: &mut CodexRecord, wanted: &Wanted, deleted: Deleted) -> Result<Edited> {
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
    let mut spared = release(&mut text.document, record, stale)?;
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
    record.prior_config = take_out(config, &before)?.text;
    let merged = text.render();
    record.installed_config = disk::sha256(merged.as_bytes());
    Ok(Edited { text: Some(merged), spared })
}

/// Takes what is still Soluna's out of `config`.
pub fn take_out(config: Option<&str>, record: &CodexRecord) -> Result<Edited> {
    let mut text = TomlText::parse(config.unwrap_or_default())?;
    let mut spared = release(&mut text.document, &mut record.clone(), record.settings.keys().cloned().collect())?;
    let tables: BTreeSet<_> = record.settings.keys().filter_map(Place::own_table).collect();
    for table in tables.into_iter().filter(|table| table.get(&text.document).is_some()) {
        if spared.keys().all(|place| place.own_table().as_ref() != Some(&table)) {
            spared.insert(table, "you added to it");
        }
    }
    let text = match config {
        None => None,
        Some(config) if disk::sha256(config.as_bytes()) == record.installed_config => record.prior_config.clone(),
        Some(_) => Some(text.render()).filter(|text| record.prior_config.is_some() || !text.trim().is_empty()),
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
    document: &mut DocumentMut,
    record: &mut CodexRecord,
    places: Vec<Place>,
) -> Result<BTreeMap<Place, &'static str>> {
    let original = record.prior_config.as_deref().unwrap_or_default().parse()?;
    let mut spared = BTreeMap::new();
    for place in places {
        let found = place.get(document);
        match ledger::release(&mut record.settings, &place, found.as_ref()) {
            Decision::Put(Some(prior)) => place.set(document, &prior)?,
            Decision::Put(None) => place.remove(document, &original),
            // On or off, the switch goes with its plugin, as it does with `codex plugin remove`.
            _ if place == switch() => place.remove(document, &original),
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
