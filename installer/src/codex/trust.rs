//! Codex's notes of which hooks the user trusts. They go by a hook's file and position.

use std::path::Path;

use toml_edit::{DocumentMut, Item, TableLike};

use crate::disk;
use crate::place::Place;

const EVENT: &str = ":session_start:";

/// For the removal of the session hook at `removed` from `file`: drops its note, and has those of the hooks
/// behind it move up with them. Codex would silently skip them otherwise.
pub fn close_gap(document: &mut DocumentMut, original: &DocumentMut, file: &Path, removed: usize) {
    let mut notes: Vec<_> = states(document)
        .into_iter()
        .flat_map(|states| states.iter().map(|(key, _)| key.to_owned()).collect::<Vec<_>>())
        .filter_map(|key| {
            let (source, position) = key.rsplit_once(EVENT)?;
            let (index, handler) = position.split_once(':')?;
            let index: usize = index.parse().ok().filter(|_| disk::same_file(source.as_ref(), file))?;
            Some((index, format!("{source}{EVENT}{}:{handler}", index.saturating_sub(1)), key))
        })
        .filter(|(index, ..)| *index >= removed)
        .collect();
    notes.sort();
    for (index, new_key, key) in notes {
        if index == removed {
            Place::new(&["hooks", "state"], &key).remove(document, original);
        } else if let Some(states) = states(document)
            && let Some(note) = states.remove(&key)
        {
            states.insert(&new_key, note);
        }
    }
}

fn states(document: &mut DocumentMut) -> Option<&mut dyn TableLike> {
    document.get_mut("hooks")?.as_table_like_mut()?.get_mut("state").and_then(Item::as_table_like_mut)
}
