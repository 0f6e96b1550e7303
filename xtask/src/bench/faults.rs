//! How long a blind campaign takes to find each fault, shrinking included.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::{Targets, median};
use crate::program::{Heapsim, count, items, measure};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A fault that was found.
pub(crate) struct Found {
    pub(crate) seconds: f64,
    pub(crate) runs: u64,
    /// The name of the run that it was shrunk from.
    run: String,
    /// The file that the shrunk case was written to.
    case: String,
    /// The statements of the shrunk case, beyond its setup and teardown.
    pub(crate) statements: usize,
    /// Whether isolationtester can run it on a stock server.
    pub(crate) is_portable: bool,
    pub(crate) spec: String,
}

/// `fault` may have more options after it.
pub(crate) fn find(heapsim: &Heapsim, fault: &str, seed: u64, time: Duration) -> Result<Option<Found>> {
    let ran = measure(
        &mut heapsim
            .search(&format!("fuzz --fault {fault} --seed {seed} --time {}ms", time.as_millis().max(1))),
    )?;
    let report = ran.json()?;
    let Some(violation) = items(&report["violations"]).first() else { return Ok(None) };
    let text = violation["spec"].as_str().unwrap_or_default();
    let spec = heapsim_sql::read_spec(text).map_err(|error| anyhow!("{error:?}"))?;
    Ok(Some(Found {
        seconds: ran.seconds,
        runs: count(&report["runs"]),
        run: violation["run"].as_str().unwrap_or_default().into(),
        case: violation["case"].as_str().unwrap_or_default().into(),
        statements: spec.step_ids().map(|id| spec.step(id).query.statements.len()).sum(),
        is_portable: items(&violation["obstacles"]).is_empty(),
        spec: text.into(),
    }))
}

/// The same, but a finding that does not need the fault is an error, since its time would pass for the fault's.
fn find_planted(heapsim: &Heapsim, fault: &str, seed: u64, time: Duration) -> Result<Option<Found>> {
    let Some(found) = find(heapsim, fault, seed, time)? else { return Ok(None) };
    let unplanted = measure(heapsim.command("replay --no-faults").arg(&found.case))?;
    ensure!(unplanted.status == Some(0), "{} fails with nothing planted", found.case);
    Ok(Some(found))
}

/// The faults that a campaign may take several minutes to find. Only their kept cases test them.
const RARE: [&str; 4] = [
    "btree-left-link-returns",
    "btree-scan-ends-early",
    "update-inherits-ended-locker",
    "toast-gone-before-its-row",
];

/// The faults that have targets for their median time and their length too.
const WITH_TARGETS: [&str; 15] = [
    "bitmap-skip-fetch",
    "gist-ios-no-interlock",
    "btree-ios-drops-pin",
    "btree-kill-stale-tid",
    "index-vacuum-misses-moved-entry",
    "vacuum-skips-an-index",
    "prune-horizon-moves",
    "hot-chain-no-xmin-check",
    "lock-chain-no-xmin-check",
    "horizon-underflow",
    "hot-skips-summarizing-index",
    "cic-not-in-horizon",
    "freeze-the-dead",
    "lock-keeps-all-frozen",
    "update-misses-all-visible",
];

/// Learning is to find so many of the faults, the hardest, so many times as fast.
const HARDEST: usize = 10;
const LEAST_GAIN: f64 = 5.0;
/// How often they are timed without it, which takes up to five minutes each time.
const UNLEARNT_SAMPLES: u64 = 3;

/// How much longer a search may take, as a factor and then in seconds, before it counts as slower.
const NOISE: (f64, f64) = (1.1, 0.1);

/// The faults that five minutes should be enough for.
pub(crate) fn findable() -> Vec<&'static str> {
    heapsim::faults().into_iter().map(|it| it.0).filter(|it| !RARE.contains(it)).collect()
}

pub(super) fn run(
    heapsim: &Heapsim,
    before: Option<&Heapsim>,
    only: &[String],
    seeds: usize,
    targets: &mut Targets,
) -> Result<()> {
    println!(
        "\nfuzz --fault F --time 60s, seeds 1 to {seeds}; portable cases run on a stock server as they are"
    );
    println!("  {:36} found  tried  median s  slowest s  median runs  most statements  portable", "fault");
    let (mut missed, mut slower) = (Vec::new(), Vec::new());
    let mut medians = Vec::new();
    for fault in heapsim::faults()
        .into_iter()
        .map(|it| it.0)
        .filter(|it| only.is_empty() || only.iter().any(|name| name == it))
    {
        let (mut searches, mut earlier) = (Vec::new(), Vec::new());
        // The builds take turns, so that a machine whose speed drifts treats them alike.
        for seed in 1..=seeds as u64 {
            searches.push(find_planted(heapsim, fault, seed, PATIENCE)?);
            if let Some(before) = before {
                earlier.push(find(before, fault, seed, PATIENCE)?.map_or(f64::INFINITY, |it| it.seconds));
            }
            // More seeds would not meet the target any more.
            if 10 * searches.iter().filter(|it| it.is_none()).count() > seeds.max(10) {
                break;
            }
        }
        let figures =
            |of: fn(&Found) -> f64| searches.iter().map(move |it| it.as_ref().map_or(f64::INFINITY, of));
        let (seconds, runs) =
            (median(figures(|it| it.seconds).collect()), median(figures(|it| it.runs as f64).collect()));
        let slowest = figures(|it| it.seconds).fold(0.0, f64::max);
        let found: Vec<_> = searches.iter().flatten().collect();
        let statements = found.iter().map(|it| it.statements).max().unwrap_or(0);
        let portable = found.iter().filter(|it| it.is_portable).count();
        println!(
            "  {fault:36} {:5} {:6} {seconds:9.1} {slowest:10.1} {runs:12} {statements:16} {portable:9}",
            found.len(),
            searches.len()
        );
        if before.is_some() {
            let earlier = median(earlier);
            println!("    {:47} {earlier:9.1}", "the earlier build");
            slower.extend((seconds > NOISE.0 * earlier + NOISE.1).then_some(fault));
        }
        medians.push((seconds, fault));
        let is_slow_or_long = WITH_TARGETS.contains(&fault) && (seconds >= 10.0 || statements > 12);
        missed.extend((10 * found.len() < 9 * seeds || is_slow_or_long).then_some(fault));
    }
    let list = |names: &[&str]| if names.is_empty() { "none".into() } else { names.join(", ") };
    if before.is_some() {
        targets.report("faults found more slowly", list(&slower), "none", slower.is_empty());
    }
    let target =
        format!("9 of 10 found; for {} of them, a median under 10 s and 12 statements", WITH_TARGETS.len());
    targets.report("faults that fall short", list(&missed), &target, missed.is_empty());
    medians.sort_by(|a, b| b.0.total_cmp(&a.0));
    compare_learning(heapsim, &medians[..medians.len().min(HARDEST)], targets)
}

/// The position of the design that `fault` brings with it, if it is a design's own.
fn design_of(fault: &str) -> Option<usize> {
    heapsim_models::all().iter().position(|model| model.all_faults().any(|it| it.0 == fault))
}

/// How long each of one design's `faults` takes to show. They come with their medians with learning.
///
/// Runs that do not learn are independent of each other, so the faults are planted together, and each is taken out once it is found.
fn time_without_learning(heapsim: &Heapsim, faults: &[(f64, &str)], mut seed: u64) -> Result<Vec<f64>> {
    let (mut times, mut spent) = (vec![f64::INFINITY; faults.len()], 0.0);
    // A search that takes five times as long has made the point.
    let patience = |at: usize| LEAST_GAIN * faults[at].0.min(PATIENCE.as_secs_f64());
    loop {
        let left: Vec<_> =
            (0..faults.len()).filter(|at| times[*at].is_infinite() && spent < patience(*at)).collect();
        let Some(end) = left.iter().map(|at| patience(*at)).reduce(f64::max) else { return Ok(times) };
        let planted: Vec<_> = left.iter().map(|at| faults[*at].1).collect();
        seed += 1;
        let options = format!("{} --no-learning", planted.join(" --fault "));
        let Some(found) = find_planted(heapsim, &options, seed, Duration::from_secs_f64(end - spent))? else {
            return Ok(times);
        };
        spent += found.seconds;
        for at in left {
            let alone =
                measure(&mut heapsim.search(&format!("fuzz --fault {} --run {}", faults[at].1, found.run)))?;
            if alone.status == Some(1) {
                times[at] = spent;
            }
        }
    }
}

/// Times the `hardest` faults, which come with their medians, without learning.
fn compare_learning(heapsim: &Heapsim, hardest: &[(f64, &str)], targets: &mut Targets) -> Result<()> {
    println!(
        "\nThe hardest of them, median s with learning and without; inf is more than {LEAST_GAIN} times as long"
    );
    let mut by_design = BTreeMap::<_, Vec<_>>::new();
    for &(with, fault) in hardest {
        by_design.entry(design_of(fault)).or_default().push((with, fault));
    }
    let mut gains = Vec::new();
    for faults in by_design.values() {
        let samples = (0..UNLEARNT_SAMPLES).map(|it| time_without_learning(heapsim, faults, it << 32));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        for (at, &(with, fault)) in faults.iter().enumerate() {
            let without = median(samples.iter().map(|it| it[at]).collect());
            println!("  {fault:36} {with:9.1} {without:9.1}");
            gains.push(if with.is_finite() { without / with } else { 0.0 });
        }
    }
    ensure!(!gains.is_empty(), "no fault has that name");
    let gain = median(gains);
    targets.report(
        "learning, in the median",
        format!("{gain:.1} times as fast"),
        &LEAST_GAIN.to_string(),
        gain >= LEAST_GAIN,
    );
    Ok(())
}
