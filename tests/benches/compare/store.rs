//! The views over many stored runs.

use soluna_tests::prelude::*;

use crate::Scale;
use crate::stage::{Contender, Stage};
use crate::system::timed_command;
use crate::table::{Row, Unit, grouped};
use crate::timeline::latest_run;

const VIEWS: [&str; 2] = ["status", "usage"];

/// Each view with 1,000 runs, and with ten times as many, which may take ten times as long.
pub fn views(scale: Scale) -> Vec<Row> {
    let stage = Stage::new(Contender::Soluna, 1);
    stage.warm_server();
    let (lab, original) = (&stage.lab, Project::at(latest_run(&stage.lab)));
    let id = original.root.file_name().unwrap().to_str().unwrap();
    let files = original.tree();
    let mut stored = 1;
    let mut time_views = |runs: usize| {
        for number in stored..runs {
            let new_id = format!("{}{number:06x}", &id[..id.len() - 6]);
            let copy = Project::at(original.root.with_file_name(&new_id));
            for (path, (_, content)) in files.iter().filter(|(path, _)| original.path(path).is_file()) {
                match str::from_utf8(content) {
                    Ok(text) => copy.write(path, text.replace(id, &new_id)),
                    Err(_) => copy.write(path, content),
                };
            }
        }
        stored = runs;
        VIEWS.map(|view| scale.median(5, || time_view(lab, view, runs)))
    };
    let [few, many] = [1000, 10_000].map(|runs| scale.of(runs));
    let (with_few, with_many) = (time_views(few), time_views(many));
    let row =
        |view, runs, seconds| Row::new(format!("`{view}` with {} stored runs", grouped(runs)), Unit::Seconds, seconds);
    let rows = |(index, view): (usize, &'static str)| {
        [
            row(view, few, with_few[index]).at_most(0.1),
            row(view, many, with_many[index]).at_most(with_few[index] * 10.0),
        ]
    };
    VIEWS.into_iter().enumerate().flat_map(rows).collect()
}

fn time_view(lab: &Lab, view: &str, runs: usize) -> f64 {
    let (seconds, text) = timed_command(&mut lab.soluna(&[view, "--json"]));
    let answer: Value = serde_json::from_str(&text).unwrap();
    let counted = match answer["runs"].as_array() {
        Some(listed) => answer["older"].as_u64().map(|older| older + listed.len() as u64),
        None => answer["all"]["runs"].as_u64(),
    };
    assert_eq!(counted, Some(runs as u64), "{text}");
    seconds
}
