//! The `heapsim` program. It uses only the library's public API.

mod compare;
mod console;
mod diff;
mod explore;
mod finding;
mod fuzz;
mod json;
mod list;
mod options;
mod replay;
mod run;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::console::{Failure, Verdict};

/// A deterministic simulator and model checker for PostgreSQL's heap
#[derive(Parser)]
#[command(name = "heapsim", version, after_help = EXIT_STATUS)]
enum Command {
    /// Runs random scenarios and schedules until one breaks an invariant, and shrinks it
    Fuzz(fuzz::Args),
    /// Runs an SQL script or an isolationtester spec, and prints what psql or isolationtester would
    Run(run::Args),
    /// Runs kept cases again, with the settings and the schedule in their headers
    Replay(replay::Args),
    /// Searches every interleaving of a spec's sessions, inside statements too
    Explore(explore::Args),
    /// Runs a file or generated scenarios on the model and on a real server, and compares results and pages
    Diff(diff::Args),
    /// Runs one workload under several designs, and shows their work and space side by side
    Compare(compare::Args),
    /// Lists the models, faults, invariants, coverage marks, scopes or workloads
    List(list::Args),
}

const EXIT_STATUS: &str = "Exit status:
  0  everything held
  1  a violation or a difference
  2  bad or unsupported input
  3  a bound ended a search that was meant to be complete
Any other status is a bug in heapsim. RUST_LOG=debug traces statements, and RUST_LOG=trace steps.";

/// A run allocates and frees many small things, which this does faster than the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Command::parse();
    if std::env::var_os(EnvFilter::DEFAULT_ENV).is_some() {
        let subscriber = tracing_subscriber::fmt().with_env_filter(EnvFilter::from_default_env());
        subscriber
            .without_time()
            .with_target(false)
            .with_ansi(false)
            .with_writer(std::io::stderr)
            .log_internal_errors(false)
            .init();
    }
    let ending = match command {
        Command::Fuzz(args) => fuzz::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Explore(args) => explore::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::List(args) => list::run(&args),
    };
    ExitCode::from(match ending {
        Ok(Verdict::Holds) => 0,
        Ok(Verdict::Fails) => 1,
        Ok(Verdict::Incomplete) => 3,
        Err(Failure(message)) => {
            console::note(format_args!("heapsim: {message}"));
            2
        }
    })
}
