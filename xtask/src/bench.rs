//! The benchmark. Each figure is measured beside its baseline in the same run.

mod campaign;
mod explore;
pub(crate) mod faults;
mod patches;
mod permutations;
mod server;
mod workloads;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::program::{Heapsim, in_repository};

const MEGABYTE: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// `heapsim run` against isolationtester
    Run,
    /// The write-back workload against psql
    WriteBack,
    /// Point updates against psql
    Points,
    /// Ten times the rows, the statements, the tables and the values in a list
    Scale,
    /// A campaign's rate, threads and memory
    Fuzz,
    /// `heapsim explore` against stateright
    Explore,
    /// The time to find each fault
    Faults,
    /// Bugs and harmless changes in PostgreSQL's C, against its own tests
    Patches,
    /// The zz workload at its published size, which needs 16 GB
    Zz,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure [default: all but zz]
    parts: Vec<Part>,
    /// The programs of an optimised PostgreSQL 18 [default: HEAPSIM_PG_BIN, or those that .ci/postgres installs]
    #[arg(long, value_name = "DIR")]
    pg_bin: Option<PathBuf>,
    /// An earlier build of heapsim, whose campaign, write-back workload and faults are timed beside this one's
    #[arg(long, value_name = "PROGRAM")]
    before: Option<PathBuf>,
    /// Times only this fault, which may be given more than once
    #[arg(long = "fault", value_name = "NAME")]
    faults: Vec<String>,
    /// How many seeds each fault is timed with
    #[arg(long, value_name = "N", default_value = "10")]
    seeds: std::num::NonZeroUsize,
    #[command(flatten)]
    patches: patches::Args,
}

/// The targets that were missed.
#[derive(Default)]
struct Targets(Vec<String>);

impl Targets {
    fn report(&mut self, what: &str, figure: String, target: &str, is_met: bool) {
        println!("  {what}: {figure} (target: {target}){}", if is_met { "" } else { "  MISSED" });
        self.0.extend((!is_met).then(|| what.to_owned()));
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let (heapsim, mut targets) = (Heapsim::build(in_repository("target/bench"))?, Targets::default());
    println!("{} cores", std::thread::available_parallelism()?);
    let before = args.before.clone().map(|path| heapsim.at(path));
    let is_usual =
        |part: &Part| *part != Part::Zz && (*part != Part::Patches || args.patches.source.is_some());
    let usual: Vec<_> = Part::value_variants().iter().copied().filter(is_usual).collect();
    let bin = || server::optimised(args.pg_bin.clone());
    for part in if args.parts.is_empty() { &usual } else { &args.parts } {
        match part {
            Part::Run => permutations::run(&heapsim, &bin()?, &mut targets)?,
            Part::WriteBack => workloads::write_back(&heapsim, before.as_ref(), &bin()?, &mut targets)?,
            Part::Points => workloads::points(&heapsim, &bin()?, &mut targets)?,
            Part::Scale => workloads::scale(&heapsim, &mut targets)?,
            Part::Fuzz => campaign::run(&heapsim, before.as_ref(), &mut targets)?,
            Part::Explore => explore::run(&heapsim, &mut targets)?,
            Part::Faults => {
                faults::run(&heapsim, before.as_ref(), &args.faults, args.seeds.get(), &mut targets)?
            }
            Part::Patches => patches::run(&heapsim, &args.patches, &mut targets)?,
            Part::Zz => workloads::zz(&heapsim, &mut targets)?,
        }
    }
    ensure!(targets.0.is_empty(), "targets missed: {}", targets.0.join("; "));
    Ok(())
}

/// The middle one of some figures, or the upper of the two in the middle.
fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
