//! Reads and writes one value of a TOML document, in whichever form its tables are written.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Key, Table, TableLike, TomlError, Value};

/// Where a setting lives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Place {
    tables: Vec<String>,
    key: String,
    /// Narrows an array that others share to the element in which this string appears.
    element: Option<String>,
}

/// A TOML value that equals any other spelling of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Toml(Value);

impl Place {
    pub fn new(tables: &[&str], key: &str) -> Self {
        Self { tables: tables.iter().map(|&name| name.to_owned()).collect(), key: key.to_owned(), element: None }
    }

    pub fn element_with(self, text: &str) -> Self {
        Self { element: Some(text.to_owned()), ..self }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn is_below(&self, top_table: &str) -> bool {
        self.tables.first().is_some_and(|table| table == top_table)
    }

    /// Whether its table holds any other key.
    pub fn has_neighbours(&self, document: &DocumentMut) -> bool {
        let table = self.holder(document).and_then(Item::as_table_like);
        table.is_some_and(|table| table.iter().any(|(key, _)| key != self.key))
    }

    /// The table that holds this place, unless that is a top-level one, which everybody shares.
    pub fn own_table(&self) -> Option<Self> {
        let (key, tables) = self.tables.split_last().filter(|(_, tables)| !tables.is_empty())?;
        Some(Self { tables: tables.to_vec(), key: key.clone(), element: None })
    }

    pub fn get(&self, document: &DocumentMut) -> Option<Toml> {
        let value = self.whole_value(document)?;
        match self.element {
            None => Some(value.into()),
            Some(_) => value.as_array()?.get(self.index(document)?).cloned().map(Toml::from),
        }
    }

    /// Where in its array the element is, if this place is one.
    pub fn index(&self, document: &DocumentMut) -> Option<usize> {
        let text = self.element.as_ref()?;
        self.whole_value(document)?.as_array()?.iter().position(|value| mentions(value, text))
    }

    fn whole_value(&self, document: &DocumentMut) -> Option<Value> {
        self.holder(document)?.get(&self.key)?.clone().into_value().ok()
    }

    fn holder<'a>(&self, document: &'a DocumentMut) -> Option<&'a Item> {
        self.tables.iter().try_fold(document.as_item(), |table, name| table.get(name))
    }

    /// Fails rather than overwrite a value that stands where a table or an array is needed.
    pub fn set(&self, document: &mut DocumentMut, Toml(value): &Toml) -> Result<()> {
        let mut item = document.as_item_mut();
        let mut is_new_section = false;
        for name in &self.tables {
            let empty = if item.is_table() { implicit_table() } else { toml_edit::value(InlineTable::new()) };
            let table = self.table(item)?;
            is_new_section = empty.is_table() && !table.contains_key(name);
            item = table.entry(name).or_insert(empty);
        }
        if self.element.is_some() {
            return self.append(item, value.clone());
        }
        let table = self.table(item)?;
        let mut value = value.clone();
        if let Some(Item::Value(old)) = table.get_mut(&self.key) {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        } else {
            table.insert(&self.key, Item::Value(value));
        }
        if is_new_section {
            self.move_section_to_end(document);
        }
        Ok(())
    }

    /// Removes the value and the tables that this empties, except shared ones that `original` has.
    pub fn remove(&self, document: &mut DocumentMut, original: &DocumentMut) {
        self.remove_below(document.as_item_mut(), Some(original.as_item()), &self.tables);
    }

    fn remove_below(&self, item: &mut Item, original: Option<&Item>, tables: &[String]) {
        let name = tables.first().unwrap_or(&self.key);
        let original = original.and_then(|table| table.get(name));
        let Some(table) = item.as_table_like_mut() else { return };
        let Some(child) = table.get_mut(name) else { return };
        match (tables, &self.element, &mut *child) {
            ([_, deeper @ ..], _, child) => self.remove_below(child, original, deeper),
            ([], Some(text), Item::Value(Value::Array(array))) => array.retain(|value| !mentions(value, text)),
            ([], Some(text), Item::ArrayOfTables(array)) => {
                array.retain(|table| !mentions(&table.clone().into_inline_table().into(), text));
            }
            ([], Some(_), _) => {}
            ([], None, _) => {
                table.remove(name);
                return;
            }
        }
        let is_own_table = tables.len() == 1 && self.own_table().is_some();
        if (is_own_table || original.is_none()) && is_empty(child) {
            table.remove(name);
        }
    }

    fn append(&self, parent: &mut Item, value: Value) -> Result<()> {
        let empty =
            if parent.is_table() { ArrayOfTables::new().into() } else { toml_edit::value(toml_edit::Array::new()) };
        match (self.table(parent)?.entry(&self.key).or_insert(empty), value) {
            (Item::ArrayOfTables(array), Value::InlineTable(table)) => array.push(table.into_table()),
            (Item::Value(Value::Array(array)), value) => array.push(value),
            _ => return Err(self.obstructed()),
        }
        Ok(())
    }

    /// Puts a new section after all else, closing comments included: they belong to what is above them.
    fn move_section_to_end(&self, document: &mut DocumentMut) {
        let position = last_position(document.as_table()) + 1;
        let trailing = document.trailing().as_str().unwrap_or_default().to_owned();
        let end_of_comments =
            trailing.rfind('#').map(|at| trailing[at..].find('\n').map_or(trailing.len(), |end| at + end + 1));
        let (comments, blanks) = trailing.split_at(end_of_comments.unwrap_or(0));
        let section = self.tables.iter().fold(document.as_item_mut(), |table, name| &mut table[name]);
        let Some(section) = section.as_table_mut() else { return };
        section.set_position(Some(position));
        if !comments.is_empty() {
            section.decor_mut().set_prefix(format!("{}\n\n", comments.strip_suffix('\n').unwrap_or(comments)));
            document.set_trailing(blanks);
        }
    }

    fn table<'a>(&self, item: &'a mut Item) -> Result<&'a mut dyn TableLike> {
        item.as_table_like_mut().ok_or_else(|| self.obstructed())
    }

    fn obstructed(&self) -> anyhow::Error {
        anyhow!("`{self}` cannot be set, because a value of another type is in its way")
    }
}

fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    table.into()
}

fn last_position(table: &Table) -> isize {
    let children = table
        .iter()
        .flat_map(|(_, item)| item.as_table().into_iter().chain(item.as_array_of_tables().into_iter().flatten()));
    children.map(last_position).fold(table.position().unwrap_or(0), isize::max)
}

fn is_empty(item: &Item) -> bool {
    match item {
        Item::ArrayOfTables(array) => array.is_empty(),
        Item::Value(Value::Array(array)) => array.is_empty(),
        _ => item.as_table_like().is_some_and(TableLike::is_empty),
    }
}

fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(array) => array.iter().any(|value| mentions(value, text)),
        Value::InlineTable(table) => table.iter().any(|(_, value)| mentions(value, text)),
        _ => value.as_str() == Some(text),
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for table in &self.tables {
            write!(f, "{}.", Key::new(table))?;
        }
        write!(f, "{}", Key::new(&self.key))?;
        self.element.iter().try_for_each(|text| write!(f, "[{text}]"))
    }
}

impl From<Place> for String {
    fn from(place: Place) -> Self {
        place.to_string()
    }
}

impl TryFrom<String> for Place {
    type Error = TomlError;

    fn try_from(text: String) -> Result<Self, TomlError> {
        let split = text.strip_suffix(']').and_then(|text| text.split_once('['));
        let keys = Key::parse(split.map_or(&text, |(keys, _)| keys))?;
        let mut tables: Vec<_> = keys.iter().map(|key| key.get().to_owned()).collect();
        let key = tables.pop().unwrap_or_default();
        Ok(Self { tables, key, element: split.map(|(_, element)| element.to_owned()) })
    }
}

impl Toml {
    pub fn of(value: impl Into<Value>) -> Self {
        value.into().into()
    }

    pub fn is_false(&self) -> bool {
        self.0.as_bool() == Some(false)
    }

    fn meaning(&self) -> Option<serde_json::Value> {
        Deserialize::deserialize(self.0.clone().into_deserializer()).ok()
    }
}

impl PartialEq for Toml {
    fn eq(&self, other: &Self) -> bool {
        self.meaning() == other.meaning()
    }
}

impl From<Value> for Toml {
    fn from(mut value: Value) -> Self {
        value.decor_mut().clear();
        Self(value)
    }
}

impl From<Toml> for String {
    fn from(Toml(value): Toml) -> Self {
        value.to_string()
    }
}

impl TryFrom<String> for Toml {
    type Error = TomlError;

    fn try_from(text: String) -> Result<Self, TomlError> {
        text.parse().map(Self)
    }
}
