//! Runs that earlier releases stored. Each format keeps a sample in `tests/stored`, which never changes.

use std::path::Path;

use soluna_tests::prelude::*;

#[test]
fn a_run_of_format_1_opens_whole() {
    const ID: &str = "20270102-190121-d1287a";
    let (lab, sample) = (Lab::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("stored/format-1"));
    let runs = Project::at(lab.state_dir().join("runs"));
    lab.command("cp", &["-R"]).arg(sample.join(ID)).arg(runs.path("")).outcome().expect(0);
    let result: Value = serde_json::from_str(&Project::at(sample).read("result.json")).unwrap();

    let opened = lab.soluna(&["status", ID, "--json"]).outcome().expect(0).json();

    result.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&opened[field], value, "{field}"));
    lab.soluna(&["status", "--all"]).outcome().expect(0).says("Fix the answer");
    lab.soluna(&["evidence", ID, "--all"])
        .outcome()
        .expect(0)
        .says("-41 (draft)")
        .says("Quota exceeded")
        .says("notes.txt");
    // This reads the baseline too.
    lab.soluna(&["undo", ID, "--dry-run"]).outcome().expect(0).says("answer.txt");

    runs.write(format!("{ID}/run.json"), r#"{"format": 999}"#);
    lab.soluna(&["status", ID]).outcome().expect(20).says("written by a newer Soluna");
}
