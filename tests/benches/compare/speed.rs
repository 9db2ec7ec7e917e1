//! Whole runs with a model that answers at once, and installation.

use soluna_tests::prelude::*;

use crate::Scale;
use crate::stage::{BOTH, Contender, PEER, Stage};
use crate::system::timed_command;
use crate::table::{Row, Unit, grouped, median};
use crate::timeline::Timeline;
use crate::trees::fill;

const MOST_OVERHEAD: f64 = 0.1;
const CHILDREN: &[&str] = &["worker", "check"];

pub fn one_packet(scale: Scale) -> Vec<Row> {
    let whole = BOTH.map(|who| median_call(scale, 5, &Stage::new(who, 1)));

    let mut stage = Stage::new(Contender::Soluna, 1);
    stage.lab = stage.lab.with_dsh();
    let (lab, mut server) = (&stage.lab, stage.warm_server());
    lab.installer(&["install", "--yes", "--dsh", "--profile", "headless"]).outcome().expect(0);
    let overhead = |front: &str, run: &mut dyn FnMut() -> f64| {
        let seconds = scale.median(5, || run() - Timeline::latest(lab).busy(CHILDREN));
        Row::new(format!("Time with no worker or check running, through {front}"), Unit::Seconds, seconds)
            .at_most(MOST_OVERHEAD)
    };
    vec![
        Row::pair("One packet, small repository", Unit::Seconds, whole),
        overhead("the CLI", &mut || through_cli(&stage)),
        overhead("MCP", &mut || stage.call(&mut server)),
        overhead("DSH", &mut || through_dsh(&stage)),
    ]
}

pub fn parallel(scale: Scale, files: usize) -> Vec<Row> {
    let files = scale.of(files);
    let [(peer, _), (soluna, stage)] = BOTH.map(|who| {
        let stage = Stage::new(who, 3);
        fill(&stage.lab, files);
        (median_call(scale, 3, &stage), stage)
    });
    let shares = scale.samples(3, || {
        let (whole, timeline) = (stage.call(&mut stage.serve()), Timeline::latest(&stage.lab));
        [timeline.busy(&["worker"]), whole - timeline.busy(CHILDREN)]
    });
    let [workers, own] = [0, 1].map(|index| median(shares.iter().map(|share| share[index])));
    vec![
        Row::pair(format!("Three parallel packets, {} files", grouped(files)), Unit::Seconds, [peer, soluna])
            .better_by(5.0),
        Row::new("Of that, time with a worker or the reviewer running", Unit::Seconds, workers),
        Row::new("Of that, time with no worker or check running", Unit::Seconds, own),
    ]
}

pub fn install(scale: Scale) -> Vec<Row> {
    let seconds = BOTH.map(|who| {
        scale.median(5, || {
            let lab = Contender::lab();
            let (seconds, _) = timed_command(&mut who.install(&lab));
            let server = if who == Contender::Peer { PEER } else { "soluna" };
            lab.codex(&["mcp", "list"]).outcome().expect(0).says(server);
            seconds
        })
    });
    vec![Row::pair("Install into Codex", Unit::Seconds, seconds).at_most(1.0)]
}

/// The median seconds of a call over MCP, after one that is not counted.
pub fn median_call(scale: Scale, runs: usize, stage: &Stage) -> f64 {
    let mut server = stage.warm_server();
    scale.median(runs, || stage.call(&mut server))
}

/// The seconds from the start of `soluna run` to its exit.
pub fn through_cli(stage: &Stage) -> f64 {
    let (seconds, result) = timed_command(stage.lab.run_command(&stage.task).arg("--json"));
    stage.verify(&result);
    seconds
}

/// The seconds from the request that DSH's model answers with the call, to the one that brings the result.
fn through_dsh(stage: &Stage) -> f64 {
    let deepseek = stage.lab.deepseek.call("soluna_run", stage.task.clone());
    stage.lab.dsh_commander(Sandbox::WorkspaceWrite).outcome().expect(0);
    stage.verify(&deepseek.results()[0]);
    let [.., dispatch, wake] = &deepseek.requests()[..] else { panic!("DSH made no call") };
    (wake.received - dispatch.received).as_secs_f64()
}
