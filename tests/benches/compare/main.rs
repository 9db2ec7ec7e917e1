//! `cargo compare`: Soluna beside sol-luna-orchestrator, on one scripted model. See `docs/performance.md`.

mod commander;
mod plans;
mod server;
mod speed;
mod stage;
mod store;
mod system;
mod table;
mod timeline;
mod trees;

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use soluna_tests::{binaries, hosts};

use crate::table::Row;

type Measure = (&'static str, fn(Scale) -> Vec<Row>);

const USUAL: [Measure; 16] = [
    ("requests", commander::requests),
    ("tools", commander::tools),
    ("result", commander::result),
    ("skill", commander::skill),
    ("worker", commander::worker),
    ("server", server::start),
    ("idle", server::idle),
    ("flood", server::flood),
    ("one-packet", speed::one_packet),
    ("parallel", |scale| speed::parallel(scale, 20_000)),
    ("snapshot", |scale| trees::snapshot(scale, 1)),
    ("awkward", trees::awkward),
    ("install", speed::install),
    ("graphs", plans::graphs),
    ("validation", plans::validation),
    ("stored-runs", store::views),
];

const LARGE: [Measure; 4] = [
    ("packets-500", plans::most_packets),
    ("flood-x10", server::deluge),
    ("parallel-x10", |scale| speed::parallel(scale.once(), 200_000)),
    ("snapshot-x10", |scale| trees::snapshot(scale.once(), 10)),
];

/// Measures Soluna beside sol-luna-orchestrator, and prints a Markdown table
#[derive(Parser)]
#[command(bin_name = "cargo compare")]
struct Options {
    /// The measures to take [default: all but the last four]
    #[arg(value_parser = PossibleValuesParser::new(USUAL.iter().chain(&LARGE).map(|(name, _)| name)))]
    measures: Vec<String>,
    /// Also take the last four, which need much time and 15 GB of disk
    #[arg(long, conflicts_with = "measures")]
    large: bool,
    /// Take each measure once at a fiftieth of its size, only to see that it works
    #[arg(long)]
    smoke: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

/// How much of each measure to take.
#[derive(Clone, Copy)]
pub struct Scale {
    divisor: usize,
    most_runs: usize,
}

impl Scale {
    const FULL: Self = Self { divisor: 1, most_runs: usize::MAX };
    const SMOKE: Self = Self { divisor: 50, most_runs: 1 };

    pub fn of(self, size: usize) -> usize {
        size.div_ceil(self.divisor)
    }

    /// The results of up to `runs` calls of `take`.
    pub fn samples<T>(self, runs: usize, take: impl FnMut() -> T) -> Vec<T> {
        std::iter::repeat_with(take).take(runs.min(self.most_runs)).collect()
    }

    pub fn median(self, runs: usize, take: impl FnMut() -> f64) -> f64 {
        table::median(self.samples(runs, take))
    }

    fn once(self) -> Self {
        Self { most_runs: 1, ..self }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let scale = if options.smoke { Scale::SMOKE } else { Scale::FULL };
    let usual = USUAL.iter().map(|measure| (measure, true));
    let chosen = usual.chain(LARGE.iter().map(|measure| (measure, options.large))).filter(|((name, _), by_default)| {
        if options.measures.is_empty() { *by_default } else { options.measures.iter().any(|wanted| wanted == name) }
    });

    // Building and fetching must be over before any clock starts.
    let _ = (binaries::soluna(), hosts::codex(hosts::CODEX), hosts::node(), stage::peer());
    println!("{}\n", system::description());
    if options.smoke {
        println!("A smoke run: its figures mean nothing.\n");
    }
    println!("{}", table::HEAD);
    let mut exit = ExitCode::SUCCESS;
    for (&(name, take), _) in chosen {
        match panic::catch_unwind(AssertUnwindSafe(|| take(scale))) {
            Ok(rows) => rows.iter().for_each(|row| println!("| `{name}` {row}")),
            Err(_) => {
                println!("| `{name}` | | | | | **failed** |");
                exit = ExitCode::FAILURE;
            }
        }
    }
    exit
}
