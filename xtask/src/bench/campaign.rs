//! How a campaign scales with threads and with time.

use anyhow::{Result, ensure};

use super::{MEGABYTE, Targets, median};
use crate::program::{Heapsim, count, measure};

const RUNS: u64 = 3000;

pub(super) fn run(heapsim: &Heapsim, before: Option<&Heapsim>, targets: &mut Targets) -> Result<()> {
    let fuzz = |runs, jobs| measure(&mut heapsim.search(&format!("fuzz --runs {runs} --jobs {jobs}")));
    let (mut pairs, mut runs) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        pairs.push([fuzz(RUNS, 1)?, fuzz(RUNS, 2)?]);
        if let Some(before) = before {
            runs.push(measure(&mut before.search(&format!("fuzz --runs {RUNS} --jobs 1")))?);
        }
    }
    let [one, two] = [0, 1].map(|at| median(pairs.iter().map(|pair| pair[at].seconds).collect()));
    let report = pairs[0][0].json()?;
    ensure!(report["digest"] == pairs[0][1].json()?["digest"], "the digest depends on the number of threads");
    println!("\nA campaign of {RUNS} runs, every check on, same digest, median of 3");
    println!(
        "  one thread: {one:.2} s, {:.0} statements a second",
        count(&report["statements"]) as f64 / one
    );
    println!("  two threads: {two:.2} s");
    targets.report(
        "two threads against one",
        format!("{:.2} times as fast", one / two),
        "1.7",
        one / two >= 1.7,
    );

    if before.is_some() {
        let (earlier, seconds) = (runs[0].json()?, median(runs.iter().map(|it| it.seconds).collect()));
        println!(
            "  the earlier build, one thread: {seconds:.2} s, {:.0} statements a second, {} digest",
            count(&earlier["statements"]) as f64 / seconds,
            if earlier["digest"] == report["digest"] { "same" } else { "another" }
        );
    }

    let (short, long) = (pairs[0][1].peak_bytes / MEGABYTE, fuzz(10 * RUNS, 2)?.peak_bytes / MEGABYTE);
    targets.report(
        "peak memory",
        format!("{short} MB, and {long} MB for ten times the runs"),
        "200 MB",
        long < 200,
    );
    Ok(())
}
