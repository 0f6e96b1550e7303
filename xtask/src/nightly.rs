//! One shard of a night's search.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use heapsim::BlockSize;
use serde_json::{Value, json};

use crate::bench::faults::{PATIENCE, find, findable};
use crate::program::{Heapsim, cargo, in_repository, items, measure};

/// Each fuzz target gets one part in this many of the time.
const TARGET_SHARE: u32 = 8;

#[derive(Clone, Copy)]
struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    fn parse(text: &str) -> Result<Self> {
        let (index, count) = text.split_once('/').context("give two numbers, such as 1/4")?;
        let (index, count) = (index.parse::<u64>()?, count.parse()?);
        ensure!(count > 0 && index <= count, "there is no shard {index} of {count}");
        Ok(Self { index: index % count, count })
    }

    /// This shard's part of some jobs.
    fn of<T>(self, jobs: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        jobs.into_iter().skip(self.index as usize).step_by(self.count as usize)
    }
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long to search, such as 2h; the scopes and the fault table go first, and are never cut short
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Does part I of N; parts may be numbered from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = Shard::parse, default_value = "1/1")]
    shard: Shard,
    /// The same for all shards of a night [default: the number of the day]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Ends the campaign after this many runs of all shards together, rather than when the time is up
    #[arg(long, value_name = "N")]
    runs: Option<u64>,
    /// Where to write the report and the shrunk cases
    #[arg(long, value_name = "DIR", default_value = "heapsim-out")]
    out: PathBuf,
}

/// Runs a fuzz target, and turns any input that ended it into a file that `heapsim replay` takes.
fn fuzz_target(heapsim: &Heapsim, name: &str, seed: u64, time: Duration, out: &Path) -> Result<Value> {
    let (corpus, crash) =
        (in_repository(&format!("target/corpus/{name}")), out.join(format!("{name}-{seed}.input")));
    std::fs::create_dir_all(&corpus)?;
    let fuzz = |verb: &str| {
        let mut command = cargo();
        command.args(["fuzz", verb, "-O", "--sanitizer=none", "--fuzz-dir=crates/heapsim-fuzz", name]);
        command
    };
    ensure!(
        fuzz("build").status()?.success(),
        "the fuzz targets do not build; `cargo install cargo-fuzz` may be needed"
    );
    let mut command = fuzz("run");
    command.arg(corpus).args((name == "readers").then(|| in_repository("seeds")));
    // libFuzzer's seed has 32 bits, and 0 asks for a random one.
    command.args([
        "--",
        "-max_len=8192",
        "-len_control=0",
        "-timeout=60",
        &format!("-seed={}", seed % u64::from(u32::MAX) + 1),
    ]);
    command
        .arg(format!("-max_total_time={}", time.as_secs().max(1)))
        .arg(format!("-exact_artifact_path={}", crash.display()));
    let ran = command.output()?;
    let log = String::from_utf8_lossy(&ran.stderr);
    let runs = log
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix('#')?.split_whitespace().next()?.parse::<u64>().ok());
    if !ran.status.success() {
        std::fs::write(crash.with_extension("log"), &ran.stderr)?;
        if name == "scenario" {
            measure(heapsim.search("fuzz").arg("--input").arg(&crash))?;
        }
    }
    Ok(json!({ "name": name, "runs": runs, "crashed": !ran.status.success() }))
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let (out, shard) = (std::path::absolute(&args.out)?, args.shard);
    std::fs::create_dir_all(&out)?;
    // What the fault table finds is expected, so it is kept apart from real findings.
    let (heapsim, planted) = (Heapsim::build(out.clone())?, Heapsim::build(in_repository("target/planted"))?);
    let seed = args.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs() / 86_400);
    let (started, mut scopes, mut faults) = (Instant::now(), Vec::new(), Vec::new());

    let all = heapsim::scopes();
    for (scope, size) in
        shard.of(all.iter().flat_map(|scope| BlockSize::ALL.map(|size| (scope.name(), size))))
    {
        let explore = format!("explore --scope {} --block-size {size}", scope.trim_end_matches(".spec"));
        let report = measure(&mut heapsim.search(&explore))?.json()?;
        let holds = report["complete"] == true && items(&report["violations"]).is_empty();
        scopes.push(json!({ "name": scope, "block_size": size.to_string(), "states": report["states"], "holds": holds }));
    }
    for fault in shard.of(findable()) {
        let found = find(&planted, fault, seed, 5 * PATIENCE)?;
        faults.push(json!({ "name": fault, "runs": found.as_ref().map(|it| it.runs), "seconds": found.map(|it| it.seconds) }));
    }

    let (left, own_seed) = (
        args.time.saturating_sub(started.elapsed()),
        seed.wrapping_mul(shard.count).wrapping_add(shard.index),
    );
    let each = left / TARGET_SHARE;
    let targets = [
        fuzz_target(&heapsim, "scenario", own_seed, each, &out)?,
        fuzz_target(&heapsim, "readers", own_seed, each, &out)?,
    ];
    let limit = args
        .runs
        .map_or(format!("--time {}", (left - 2 * each).as_secs().max(1)), |runs| format!("--runs {runs}"));
    let campaign = measure(
        &mut heapsim.search(&format!("fuzz --seed {seed} --shard {}/{} {limit}", shard.index, shard.count)),
    )?
    .json()?;

    let report = json!({
        "seed": seed,
        "shard": shard.index,
        "shards": shard.count,
        "campaign": campaign,
        "targets": targets,
        "scopes": scopes,
        "faults": faults,
    });
    std::fs::write(out.join(format!("nightly-{}.json", shard.index)), format!("{report:#}\n"))?;
    crate::merge::conclude(&crate::merge::add_up(&[report]))
}
