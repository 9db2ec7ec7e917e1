//! One Rust type gives a JSON Schema, a check that names every problem, and the parser.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::problem::Problems;
use crate::text;

/// The schema of `T`, without references, titles or nullable types.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    visit(&mut schema, &mut |node| {
        node.retain(|key, _| !matches!(key.as_str(), "title" | "default" | "format"));
        // An absent field is the only way to say "none".
        if let Some(Value::Array(choices)) = node.shift_remove("anyOf")
            && let Some(Value::Object(first)) = choices.into_iter().next()
        {
            node.extend(first);
        }
        if let Some(kind) = node.get_mut("type").filter(|kind| kind.is_array()) {
            *kind = kind[0].take();
        }
        if let Some(Value::Array(choices)) = node.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    });
    schema
}

/// `schema` as OpenAI's strict mode wants it: every property required, and no others.
pub fn strict(mut schema: Value) -> Value {
    visit(&mut schema, &mut |node| {
        node.retain(|key, _| matches!(key.as_str(), "type" | "properties" | "items" | "enum"));
        if let Some(Value::Object(properties)) = node.get("properties") {
            let names: Vec<_> = properties.keys().cloned().collect();
            node.insert("required".into(), json!(names));
            node.insert("additionalProperties".into(), json!(false));
        }
    });
    schema
}

/// Calls `edit` on `schema` and on every schema inside it.
pub fn visit(schema: &mut Value, edit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(node) = schema else { return };
    edit(node);
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(|child| visit(child, edit)),
            ("items" | "additionalProperties", child) => visit(child, edit),
            _ => {}
        }
    }
}

/// Reads JSON, refusing a repeated key, of which a plain parser would silently keep the last.
pub fn from_json(text: &str) -> Result<Value, serde_json::Error> {
    serde_json::from_str::<serde_yaml::Value>(text).and_then(serde_json::to_value)
}

/// Parses `value`, or names every field that is unknown, missing or mistyped.
pub fn parse<T: JsonSchema + DeserializeOwned>(value: Value, name: &str) -> Result<T, Problems> {
    let (parsed, problems) = salvage(value, name)?;
    problems.or(parsed)
}

/// Like [`parse`], but puts a blank in place of each bad field, so that the caller can go on to
/// find the problems in the good ones.
pub fn salvage<T: JsonSchema + DeserializeOwned>(mut value: Value, name: &str) -> Result<(T, Problems), Problems> {
    let mut problems = Problems::default();
    if !value.is_object() {
        problems.add(name, format!("expected an object with fields, found {}", describe(&value)));
        return Err(problems);
    }
    conform(&mut value, &of::<T>(), "", &mut problems);
    match serde_path_to_error::deserialize(value) {
        Ok(parsed) => Ok((parsed, problems)),
        Err(error) => {
            problems.merge(super::problem::Problem::new(error.path().to_string(), error.inner().to_string()).into());
            Err(problems)
        }
    }
}

fn conform(value: &mut Value, schema: &Value, field: &str, problems: &mut Problems) {
    if let Some(choice) = choices(schema).find(|choice| value.as_str().is_some_and(|text| same_word(text, choice))) {
        *value = choice.into();
    } else if let Some(expected) = mismatch(value, schema) {
        problems.add(field, format!("expected {expected}, found {}", describe(value)));
        *value = blank(schema);
    } else if let Value::Array(items) = value {
        for (index, item) in items.iter_mut().enumerate() {
            conform(item, &schema["items"], &format!("{field}[{index}]"), problems);
        }
    } else if let Value::Object(fields) = value {
        conform_fields(fields, schema, field, problems);
    }
}

fn conform_fields(fields: &mut Map<String, Value>, schema: &Value, parent: &str, problems: &mut Problems) {
    let path = |name: &str| if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") };
    fields.retain(|name, value| {
        let inner = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
        if inner == false {
            problems.add(path(&text::headline(name, 60)), unknown_field(name, schema));
            return false;
        }
        let present = !value.is_null();
        if present {
            conform(value, inner, &path(name), problems);
        }
        present
    });
    for name in strings(&schema["required"]) {
        if !fields.contains_key(name) {
            problems.add(path(name), "is required");
            fields.insert(name.to_owned(), blank(&schema["properties"][name]));
        }
    }
}

fn unknown_field(name: &str, schema: &Value) -> String {
    let known: Vec<&str> =
        schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect();
    match similar::get_close_matches(name.to_lowercase().as_str(), &known, 1, 0.7).first() {
        Some(near) => format!("unknown field; did you mean `{near}`?"),
        None => format!("unknown field; the fields are {}", known.join(", ")),
    }
}

/// What `schema` expects, if `value` is not that.
fn mismatch(value: &Value, schema: &Value) -> Option<String> {
    if schema.get("enum").is_some() {
        return Some(format!("one of {}", text::list(choices(schema), usize::MAX)));
    }
    let (fits, expected) = match schema["type"].as_str()? {
        "string" => (value.is_string(), "text"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (value.is_i64(), "a whole number"),
        "number" => (value.is_number(), "a number"),
        "array" => (value.is_array(), "a list"),
        _ => (value.is_object(), "an object with fields"),
    };
    match (value.as_f64(), schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        _ if !fits => Some(expected.to_owned()),
        (Some(number), Some(least), _) if number < least => Some(format!("at least {least}")),
        (Some(number), _, Some(most)) if number > most => Some(format!("at most {most}")),
        _ => None,
    }
}

fn blank(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("string") => choices(schema).next().unwrap_or_default().into(),
        Some("boolean") => json!(false),
        Some("integer" | "number") => json!(1),
        Some("array") => json!([]),
        _ => strings(&schema["required"]).map(|name| (name, blank(&schema["properties"][name]))).collect(),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        scalar => text::headline(&scalar.to_string(), 40),
    }
}

fn choices(schema: &Value) -> impl Iterator<Item = &str> {
    strings(&schema["enum"])
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn same_word(typed: &str, choice: &str) -> bool {
    typed.trim().replace([' ', '_'], "-").eq_ignore_ascii_case(&choice.replace('_', "-"))
}
