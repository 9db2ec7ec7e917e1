//! The ten operations as tools: their descriptions, arguments and answers, for every host alike.

use std::collections::HashMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use crate::domain::outcome::Outcome;
use crate::domain::schema;
use crate::domain::settings::Overrides;
use crate::domain::task::Task;
use crate::error::{Error, Result};
use crate::service::{Planned, Request, Service, Submission, UndoOptions};
use crate::{text, view};

/// Both hosts cut a result at about this many bytes.
const LARGEST_RESULT: usize = 40_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Run,
    Resume,
    Cancel,
    Status,
    Evidence,
    Classify,
    Plan,
    Verify,
    Undo,
    Submit,
}

#[derive(Serialize)]
pub struct Catalog {
    pub instructions: String,
    pub tools: Vec<Tool>,
}

#[derive(Serialize)]
pub struct Tool {
    pub name: Operation,
    pub description: String,
    /// Inside the subset of JSON Schema that DSH accepts.
    pub parameters: Value,
}

/// What `run` takes beside the task's own fields.
#[derive(Default, Deserialize, JsonSchema)]
struct RunOptions {
    workspace: Option<PathBuf>,
    answer: Option<String>,
    #[schemars(range(min = 1))]
    max_cycles: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OneRun {
    run: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    run: Option<String>,
    answer: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Evidence {
    run: Option<String>,
    section: Option<view::evidence::Section>,
    #[schemars(range(min = 1))]
    page: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Undo {
    run: Option<String>,
    #[serde(default)]
    all: bool,
    #[serde(default)]
    dry_run: bool,
}

pub fn catalog() -> Catalog {
    #[derive(Deserialize)]
    struct Wording {
        instructions: String,
        tools: HashMap<String, String>,
    }
    let Wording { instructions, tools } =
        toml_edit::de::from_str(include_str!("../prompts/tools.toml")).expect("the shipped wording is valid");
    let tool =
        |&name: &Operation| Tool { name, description: tools[&name.to_string()].clone(), parameters: name.parameters() };
    Catalog { instructions, tools: Operation::VARIANTS.iter().map(tool).collect() }
}

impl Operation {
    /// Whether it leaves the workspace and every run as they are.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Status | Self::Evidence | Self::Classify)
    }

    /// Performs the operation, and returns the text for the model. A failure is such a text too.
    pub fn call(self, service: &Service, arguments: Value) -> String {
        let text = self.perform(service, arguments).unwrap_or_else(refusal);
        // A dispatch and a plan are of no use unless they are whole.
        if matches!(self, Self::Verify | Self::Undo) { text::abridge(&text, LARGEST_RESULT) } else { text }
    }

    fn perform(self, service: &Service, arguments: Value) -> Result<String> {
        fn parse<T: JsonSchema + serde::de::DeserializeOwned>(arguments: Value) -> Result<T> {
            Ok(schema::parse(arguments, "arguments")?)
        }
        let unobserved = &mut |_: &_, _: &_| {};
        let answer = match self {
            Self::Run => service.run(request(arguments)?, unobserved)?.brief(),
            Self::Resume => {
                let Resume { run, answer } = parse(arguments)?;
                service.resume(run.as_deref(), answer.as_deref(), unobserved)?.brief()
            }
            Self::Cancel => service.cancel(parse::<OneRun>(arguments)?.run.as_deref())?.brief(),
            Self::Status => view::status::brief(service, parse::<OneRun>(arguments)?.run.as_deref())?,
            Self::Evidence => {
                let Evidence { run, section, page } = parse(arguments)?;
                return view::evidence::page(service, run.as_deref(), section, page.unwrap_or(1));
            }
            Self::Classify => json!(service.classify(request(arguments)?)?),
            Self::Plan => match service.plan(request(arguments)?, unobserved)? {
                Planned::Task(task, classification) => {
                    json!({"status": "PLANNED", "level": classification.level, "packets": task.packets})
                }
                Planned::Failed(outcome) => outcome.brief(),
            },
            Self::Verify => json!(service.verify(parse::<OneRun>(arguments)?.run.as_deref())?),
            Self::Undo => {
                let Undo { run, all, dry_run } = parse(arguments)?;
                json!(service.undo(run.as_deref(), UndoOptions { all, dry_run })?)
            }
            Self::Submit => service.submit(parse(arguments)?, unobserved)?.brief(),
        };
        Ok(answer.to_string())
    }

    fn parameters(self) -> Value {
        let mut parameters = match self {
            Self::Run => {
                let mut task = schema::of::<Task>();
                for (name, option) in run_option_schemas() {
                    task["properties"][name] = option;
                }
                // Few commanders write packets, and `plan` shows their fields to one that does.
                task["properties"]["packets"]["items"] = json!({"type": "object", "additionalProperties": true});
                task
            }
            Self::Classify | Self::Plan => json!({"type": "object", "properties": {}, "additionalProperties": true}),
            Self::Cancel | Self::Status | Self::Verify => schema::of::<OneRun>(),
            Self::Resume => schema::of::<Resume>(),
            Self::Evidence => schema::of::<Evidence>(),
            Self::Undo => schema::of::<Undo>(),
            Self::Submit => schema::of::<Submission>(),
        };
        schema::visit(&mut parameters, &mut |node| {
            node.retain(|key, value| {
                matches!(key.as_str(), "type" | "properties" | "items" | "enum" | "required") || *value == true
            });
        });
        parameters
    }
}

/// The text for a call that could not be served.
pub fn refusal(error: Error) -> String {
    Outcome::from(error).brief().to_string()
}

fn run_option_schemas() -> Map<String, Value> {
    schema::of::<RunOptions>()["properties"].as_object().cloned().unwrap_or_default()
}

fn request(mut task: Value) -> Result<Request> {
    let options =
        run_option_schemas().into_iter().filter_map(|(name, _)| task.as_object_mut()?.shift_remove_entry(&name));
    let (RunOptions { workspace, answer, max_cycles }, problems) =
        schema::salvage(Value::Object(options.collect()), "arguments")?;
    Ok(Request { task, workspace, answer, overrides: Overrides { max_cycles, ..Overrides::default() }, problems })
}
