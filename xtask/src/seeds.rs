//! Filling the gaps in seeds/. A case that is there stays, since it must replay in every later release.

use anyhow::{Context, Result};
use heapsim::Simulator;

use crate::bench::faults::{PATIENCE, find};
use crate::program::{Heapsim, in_repository};

/// The most runs to look through for one mark.
const RUNS: u64 = 200_000;

fn keep(folder: &str, name: &str, find: impl FnOnce() -> Result<Option<String>>) -> Result<()> {
    let (folder, file) = (in_repository(folder), format!("{name}.spec"));
    if !folder.join(&file).exists() {
        std::fs::create_dir_all(&folder)?;
        std::fs::write(
            folder.join(&file),
            find()?.with_context(|| format!("nothing was found for {name}"))?,
        )?;
        println!("{file}");
    }
    Ok(())
}

pub(crate) fn run() -> Result<()> {
    let heapsim = Heapsim::build(in_repository("target/seeds"))?;
    for (fault, _) in heapsim::faults() {
        keep("seeds/faults", fault, || Ok(find(&heapsim, fault, 1, 10 * PATIENCE)?.map(|found| found.spec)))?;
    }
    // A design that is not safe has no case that only reaches a mark.
    for (model, _) in heapsim::models().into_iter().filter(|it| it.0 != "phot-2021") {
        let simulator = Simulator::new().model_named(model)?;
        let (folder, shared) = if model == "pg18" { ("", 0) } else { (model, heapsim::marks().len()) };
        for (mark, _) in &simulator.marks()?[shared..] {
            keep(&format!("seeds/marks/{folder}"), mark, || {
                Ok(simulator.fuzz().example_of(mark, RUNS)?.map(|case| case.text().into()))
            })?;
        }
    }
    Ok(())
}
