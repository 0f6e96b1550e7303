//! `heapsim run` against isolationtester, on every order of one spec.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use heapsim::diff::Server;

use super::{Targets, median};
use crate::program::{Heapsim, in_repository, measure};

fn first_line(command: &mut Command) -> Result<String> {
    let ran = measure(command)?;
    ensure!(ran.status == Some(0), "{} failed", command.get_program().display());
    Ok(ran.output.lines().next().unwrap_or_default().into())
}

pub(super) fn run(heapsim: &Heapsim, bin: Option<PathBuf>, targets: &mut Targets) -> Result<()> {
    let bin = match bin.or_else(|| Some(std::env::var_os("HEAPSIM_PG_BIN")?.into())) {
        Some(bin) => bin,
        None => first_line(&mut Command::new(in_repository(".ci/postgres"))).context("give --pg-bin")?.into(),
    };
    let configured = |option| first_line(Command::new(bin.join("pg_config")).arg(option));
    let flags = configured("--cflags")?;
    let level = flags.split_whitespace().rfind(|flag| flag.starts_with("-O"));
    ensure!(matches!(level, Some("-O2" | "-O3")), "the server in {} is not optimised", bin.display());
    let tester = Path::new(&configured("--pgxs")?).with_file_name("../test/isolation/isolationtester");

    let (server, spec) = (Server::start(&bin)?, in_repository("xtask/specs/all-orders.spec"));
    let real = measure(Command::new(tester).args(server.connection_string()).stdin(File::open(&spec)?))?;
    let models = (0..5).map(|_| measure(heapsim.command("run").arg(&spec))).collect::<Result<Vec<_>>>()?;
    ensure!(models[0].status == Some(0) && models[0].output == real.output, "the two outputs differ");

    let (count, seconds) = (
        real.output.matches("starting permutation").count(),
        median(models.iter().map(|it| it.seconds).collect()),
    );
    println!("\n{count} permutations over 40 rows, every check on, same output");
    println!("  isolationtester on {}, fsync off: {:.2} s", server.version(), real.seconds);
    println!("  heapsim run, median of 5: {seconds:.3} s");
    let ratio = real.seconds / seconds;
    targets.report("run against isolationtester", format!("{ratio:.0} times as fast"), "30", ratio >= 30.0);
    Ok(())
}
