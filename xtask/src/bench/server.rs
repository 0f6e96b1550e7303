//! The real server that is a baseline.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::program::{in_repository, measure};

fn first_line(command: &mut Command) -> Result<String> {
    let ran = measure(command)?;
    ensure!(ran.status == Some(0), "{} failed", command.get_program().display());
    Ok(ran.output.lines().next().unwrap_or_default().into())
}

pub(super) fn pg_config(bin: &Path, option: &str) -> Result<String> {
    first_line(Command::new(bin.join("pg_config")).arg(option))
}

/// The folder of an optimised PostgreSQL's programs.
pub(super) fn optimised(given: Option<PathBuf>) -> Result<PathBuf> {
    let bin = match given.or_else(|| Some(std::env::var_os("HEAPSIM_PG_BIN")?.into())) {
        Some(bin) => bin,
        None => first_line(&mut Command::new(in_repository(".ci/postgres"))).context("give --pg-bin")?.into(),
    };
    let flags = pg_config(&bin, "--cflags")?;
    let level = flags.split_whitespace().rfind(|flag| flag.starts_with("-O"));
    ensure!(matches!(level, Some("-O2" | "-O3")), "the server in {} is not optimised", bin.display());
    Ok(bin)
}
