//! The rules that OpenAI's strict mode sets for an output schema, which Codex does not check.

use serde_json::Value;

use super::request::items;

const KEYWORDS: &[&str] = &[
    "$defs",
    "$ref",
    "$schema",
    "additionalProperties",
    "anyOf",
    "const",
    "definitions",
    "description",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "items",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "multipleOf",
    "pattern",
    "properties",
    "required",
    "title",
    "type",
];
const FORMATS: &[&str] = &["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];
const MAX_DEPTH: usize = 10;
const MAX_PROPERTIES: usize = 5000;
const MAX_ENUM_VALUES: usize = 1000;

/// Every reason for which the service would refuse `schema`.
pub fn problems(schema: &Value) -> Vec<String> {
    let mut audit = Audit { root: schema, properties: 0, enum_values: 0, problems: Vec::new() };
    let is_plain_object = schema["type"] == "object" && schema.get("anyOf").is_none();
    audit.require(is_plain_object, "#", "the root must be an object");
    audit.visit(schema, "#", 0);
    audit.require(audit.properties <= MAX_PROPERTIES, "#", "too many properties");
    audit.require(audit.enum_values <= MAX_ENUM_VALUES, "#", "too many enum values");
    audit.problems
}

struct Audit<'a> {
    root: &'a Value,
    properties: usize,
    enum_values: usize,
    problems: Vec<String>,
}

impl Audit<'_> {
    fn visit(&mut self, schema: &Value, at: &str, depth: usize) {
        for (keyword, _) in members(schema) {
            let known = KEYWORDS.contains(&keyword.as_str());
            self.require(known, at, &format!("'{keyword}' is not permitted"));
        }
        if let Some(target) = schema["$ref"].as_str() {
            let found = target.strip_prefix('#').and_then(|path| self.root.pointer(path));
            self.require(found.is_some(), at, "$ref leads nowhere");
            self.require(members(schema).count() == 1, at, "$ref cannot have siblings");
            return;
        }
        let typed = schema.get("type").or(schema.get("anyOf")).is_some();
        self.require(typed, at, "a schema must have a type");
        if let Some(format) = schema["format"].as_str() {
            self.require(FORMATS.contains(&format), at, &format!("'{format}' is not a valid format"));
        }
        self.enum_values += items(&schema["enum"]).len();
        if has_type(schema, "object") {
            self.visit_object(schema, at, depth + 1);
        }
        if has_type(schema, "array") {
            self.visit(&schema["items"], &format!("{at}/items"), depth);
        }
        for (index, choice) in items(&schema["anyOf"]).enumerate() {
            self.visit(choice, &format!("{at}/anyOf/{index}"), depth);
        }
        for section in ["$defs", "definitions"] {
            for (name, definition) in members(&schema[section]) {
                self.visit(definition, &format!("{at}/{section}/{name}"), depth);
            }
        }
    }

    fn visit_object(&mut self, schema: &Value, at: &str, depth: usize) {
        let properties = &schema["properties"];
        self.require(depth <= MAX_DEPTH, at, "objects are nested too deeply");
        self.require(properties.is_object(), at, "an object must list its properties");
        let closed = schema["additionalProperties"] == false;
        self.require(closed, at, "additionalProperties must be false");
        for name in items(&schema["required"]).filter_map(Value::as_str) {
            let declared = properties.get(name).is_some();
            self.require(declared, at, &format!("'{name}' is required but not a property"));
        }
        for (name, property) in members(properties) {
            self.properties += 1;
            let required = items(&schema["required"]).any(|listed| listed == name);
            self.require(required, at, &format!("'{name}' must be required"));
            self.visit(property, &format!("{at}/properties/{name}"), depth);
        }
    }

    fn require(&mut self, holds: bool, at: &str, rule: &str) {
        if !holds {
            self.problems.push(format!("{at}: {rule}"));
        }
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || items(&schema["type"]).any(|listed| listed == name)
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
