//! Chores for heapsim's developers: `cargo xtask --help`.

mod pg;

use clap::Parser;

/// Chores for heapsim's developers
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Builds PostgreSQL at each block size, for `heapsim diff`
    Pg(pg::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Pg(args) => pg::run(&args),
    }
}
