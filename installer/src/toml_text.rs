//! Edits TOML so that every line the edit does not concern keeps its bytes.
//!
//! `toml_edit` keeps comments and spacing, but drops a BOM and carriage returns, adds a final
//! newline, gathers scattered dotted keys, and deletes a comment with the key below it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::iter::repeat;

use anyhow::{Context, Result, anyhow};
use similar::{DiffOp, DiffTag, TextDiff};
use toml_edit::{DocumentMut, TomlError};

const BOM: &str = "\u{feff}";

/// A TOML document and the text it came from.
pub struct TomlText<'a> {
    source: &'a str,
    /// How `toml_edit` prints the document before any edit.
    unedited: String,
    pub document: DocumentMut,
}

impl<'a> TomlText<'a> {
    pub fn parse(source: &'a str) -> Result<Self> {
        let document: DocumentMut = source.parse().map_err(|error: TomlError| {
            // Only the first line of the error: the rest quotes the file, which may hold a credential.
            anyhow!("{}: {}", error.to_string().lines().next().unwrap_or_default(), error.message().trim())
        })?;
        Ok(Self { source, unedited: print(&document), document })
    }

    /// The source with the edits made to `document`.
    pub fn render(&self) -> Result<String> {
        let edited = print(&self.document);
        if edited == self.unedited {
            return Ok(self.source.to_owned());
        }
        let body = self.source.trim_start_matches(BOM);
        let bom = &self.source[..self.source.len() - body.len()];
        let newline = if body.matches("\r\n").count() * 2 > body.matches('\n').count() { "\r\n" } else { "\n" };
        let missing_newline = if body.is_empty() || body.ends_with('\n') { "" } else { newline };
        let transplanted = transplant(&(body.to_owned() + missing_newline), &self.unedited, &edited, newline);
        // Moving lines and changing their endings know nothing of TOML, so a result counts only if it means the same.
        let wanted = meaning(&edited);
        let text = [transplanted, edited.replace('\n', newline)]
            .into_iter()
            .find(|text| wanted.is_some() && meaning(text) == wanted)
            .context("it cannot be edited without changing the meaning of your own settings")?;
        Ok(bom.to_owned() + text.strip_suffix(missing_newline).unwrap_or(&text))
    }
}

/// With LF throughout: `toml_edit` keeps the carriage returns within a multi-line string.
fn print(document: &DocumentMut) -> String {
    document.to_string().replace("\r\n", "\n")
}

fn meaning(text: &str) -> Option<serde_json::Value> {
    toml_edit::de::from_str(&print(&text.parse().ok()?)).ok()
}

/// Makes in `source` the change from `old`, which is `source` reprinted, to `new`. Comments stay.
fn transplant(source: &str, old: &str, new: &str, newline: &str) -> String {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let origins = origins(source, &old);
    // By line number, so that slot 0 is before the first line.
    let mut slots: Vec<_> = [""].into_iter().chain(source.split_inclusive('\n')).map(str::to_owned).collect();
    let mut furthest = 0;
    for (tag, removed, added) in TextDiff::from_slices(&old, &new).ops().iter().map(DiffOp::as_tag_tuple) {
        furthest = origins[removed.clone()].iter().copied().fold(furthest, usize::max);
        if tag == DiffTag::Equal {
            continue;
        }
        // A new line takes the place and the ending of the one that it replaces. The rest follow all lines so far.
        let replaced = origins[removed.clone()].iter();
        let places: Vec<_> =
            replaced.map(|&slot| (slot, if slots[slot].ends_with("\r\n") { "\r\n" } else { "\n" })).collect();
        let mut is_comment = false;
        for index in removed.clone().rev() {
            // A blank line goes with what is below it.
            is_comment = old[index].trim_start().chars().next().map_or(is_comment, |first| first == '#');
            if !is_comment {
                slots[origins[index]].clear();
            }
        }
        for (line, (slot, newline)) in new[added].iter().zip(places.into_iter().chain(repeat((furthest, newline)))) {
            slots[slot].extend([line, newline]);
        }
    }
    slots.concat()
}

/// The number in `source` of each of its `reprinted` lines, which may have been moved or respelled.
fn origins(source: &str, reprinted: &[&str]) -> Vec<usize> {
    let mut unmatched: HashMap<_, VecDeque<_>> = HashMap::new();
    for (line, number) in source.lines().zip(1..) {
        unmatched.entry(line).or_default().push_back(number);
    }
    let matched: Vec<_> = reprinted.iter().map(|line| unmatched.get_mut(line)?.pop_front()).collect();
    let mut respelled: BTreeSet<_> = unmatched.into_values().flatten().collect();
    matched.into_iter().map(|number| number.or_else(|| respelled.pop_first()).unwrap_or(0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sets `new = 1` and removes `old`.
    #[track_caller]
    fn check(source: &str, expected: &str) {
        let mut text = TomlText::parse(source).unwrap();
        text.document["new"] = toml_edit::value(1);
        text.document.remove("old");
        assert_eq!(text.render().unwrap(), expected);
    }

    #[test]
    fn the_bom_and_line_endings_stay() {
        check("", "new = 1\n");
        check("\u{feff}a = 1\r\n", "\u{feff}a = 1\r\nnew = 1\r\n");
        check("a = 1\r\nb = 2", "a = 1\r\nb = 2\r\nnew = 1");
        check("a = 1\nnew = 0\r\nc = 3\n", "a = 1\nnew = 1\r\nc = 3\n");
        check("a = 1\nb = 2\r\nc = 3\n", "a = 1\nb = 2\r\nc = 3\nnew = 1\n");
        check("a = '''\r\nx\r\n'''\r\n", "a = '''\r\nx\r\n'''\r\nnew = 1\r\n");
    }

    #[test]
    fn dotted_keys_keep_their_place_and_spelling() {
        check("a.x = 1\nb = 2\n'a' . y = 3\n", "a.x = 1\nb = 2\n'a' . y = 3\nnew = 1\n");
        check("a.x = 1\nb = 2\na.y = 3\nc = 4\n", "a.x = 1\nb = 2\na.y = 3\nc = 4\nnew = 1\n");
    }

    #[test]
    fn a_comment_outlives_the_table_below_it() {
        check("new = 1\n\n# mine\n\n[old]\nx = 1\n", "new = 1\n\n# mine\n");
    }

    #[test]
    fn a_line_between_dotted_keys_is_changed_in_place() {
        for newline in ["\n", "\r\n"] {
            let source = "s = '''\nx\n'''\na.x = 1\nb = 2\na.y = 3\n".replace('\n', newline);
            let mut text = TomlText::parse(&source).unwrap();
            text.document["b"] = toml_edit::value(4);
            text.document["t"] = toml_edit::table();
            assert_eq!(text.render().unwrap(), source.replace('2', "4") + &"\n[t]\n".replace('\n', newline));
        }
    }

    #[test]
    fn the_meaning_wins_over_the_layout() {
        let mut text = TomlText::parse("s = '''\r\n'''\r\na.x = 1\r\nb = 2\r\nc = 2\r\na.y = 3\r\n").unwrap();
        text.document.retain(|key, _| !matches!(key, "b" | "c"));
        text.document["t"] = toml_edit::table();
        assert_eq!(text.render().unwrap(), "s = '''\r\n'''\r\na.x = 1\r\na.y = 3\r\n\r\n[t]\r\n");
    }
}
