//! Repositories that are large or awkward.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Stdio;

use jiff::Timestamp;
use soluna_tests::prelude::*;

use crate::Scale;
use crate::speed::median_call;
use crate::stage::{BOTH, Contender, Stage, file};
use crate::system::{peak_memory, timed_command};
use crate::table::{Row, Unit, grouped, median};
use crate::timeline::Timeline;

/// The snapshots of 200,000 files, or `times` as many, for which the targets grow in step.
pub fn snapshot(scale: Scale, times: usize) -> Vec<Row> {
    let (files, times) = (scale.of(200_000 * times), times as f64);
    let stage = Stage::new(Contender::Soluna, 1);
    fill(&stage.lab, files);
    stage.warm_server();
    let samples = scale.samples(3, || {
        let (mut server, start) = (stage.serve(), Timestamp::now());
        stage.call(&mut server);
        let timeline = Timeline::latest(&stage.lab);
        let (first, seen) = timeline.survey(start);
        assert!(seen >= files, "the snapshot has only {seen} files");
        [first, median(timeline.observations()), peak_memory(&server.server)]
    });
    let row = |index: usize, what: &str, unit| {
        let measure = format!("Snapshot of {} files: {what}", grouped(files));
        Row::new(measure, unit, median(samples.iter().map(|sample| sample[index])))
    };
    vec![
        row(0, "first", Unit::Seconds).at_most(1.5 * times),
        row(1, "later", Unit::Seconds).at_most(0.4 * times),
        row(2, "memory", Unit::Bytes).at_most(150e6 * times),
    ]
}

pub fn awkward(scale: Scale) -> Vec<Row> {
    let one_packet = |what: String, prepare: &dyn Fn(&Stage)| {
        let seconds = BOTH.map(|who| {
            let stage = Stage::new(who, 1);
            prepare(&stage);
            median_call(scale, 3, &stage)
        });
        Row::pair(format!("One packet, {what}"), Unit::Seconds, seconds)
    };
    let size = |bytes: usize| Unit::Bytes.show(bytes as f64);
    let [ignored, depth, dirty, diff] = [5_000_000_000, 500, 5000, 10_000_000].map(|size| scale.of(size));
    vec![
        one_packet(format!("an ignored file of {}", size(ignored)), &|stage| {
            let project = stage.lab.project.write(".gitignore", "weights.bin\n").commit();
            File::create(project.path("weights.bin")).unwrap().set_len(ignored as u64).unwrap();
        }),
        one_packet(format!("a tree {depth} directories deep"), &|stage| {
            for level in 1..=depth {
                stage.lab.project.write("d/".repeat(level) + "file.txt", level.to_string());
            }
            stage.lab.project.commit();
        }),
        one_packet(format!("{} dirty files", grouped(dirty)), &|stage| {
            fill(&stage.lab, dirty);
            for number in 0..dirty {
                stage.lab.project.write(source_path(number), source(number) + "// Not committed yet.\n");
            }
        }),
        one_packet(format!("a diff of {}", size(diff)), &|stage| {
            // Each line is in the diff twice: removed and added.
            let lines: String = (0..diff / 100).map(|number| format!("old {number:045}\n")).collect();
            stage.lab.project.write(file(0), format!("41\n{lines}")).commit();
            // The peer believes in an edit only if Codex's patch tool had a part in it.
            let first_line = patch(&format!("*** Update File: {}\n@@\n-41\n+42\n", file(0)));
            stage.script(|part| vec![shell(&format!("sed -i s/old/new/ {}", file(part))), first_line.clone()]);
        }),
    ]
}

/// Commits `files` different sources of 1 kB, packed as in a clone, and waits until they are on disk.
pub fn fill(lab: &Lab, files: usize) {
    let mut import = lab.command("git", &["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stream = BufWriter::new(import.stdin.take().unwrap());
    let commit =
        "commit refs/heads/main\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\nfrom refs/heads/main^0";
    writeln!(stream, "{commit}").unwrap();
    for number in 0..files {
        let source = source(number);
        writeln!(stream, "M 100644 inline {}\ndata {}\n{source}", source_path(number), source.len()).unwrap();
    }
    drop(stream);
    assert!(import.wait().unwrap().success());
    timed_command(&mut lab.command("git", &["reset", "--quiet", "--hard"]));
    timed_command(&mut lab.command("sync", &["--file-system", "."]));
}

fn source_path(number: usize) -> String {
    format!("src/a{}/b{}/f{number}.js", number / 2000, number / 20 % 100)
}

fn source(number: usize) -> String {
    (0..25).map(|line| format!("export const value{line:02} = 1{number:015}\n")).collect()
}
