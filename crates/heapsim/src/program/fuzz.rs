//! `heapsim fuzz`

use std::collections::BTreeMap;
use std::fmt::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use serde::Serialize;

use super::console::note;
use super::console::{
    Ending, Failure, Progress, Verdict, count, except_waived, print, repaired, stop_on_interrupt,
    untested_design,
};
use super::finding::{FindingJson, Kept};
use super::html::HtmlFile;
use super::json;
use super::memory::Memory;
use super::options::{Common, parse_jobs, parse_time};
use super::patch::{self, Builds};
use super::seed::Seed;
use crate::table::Column::Right;
use crate::table::Table;
use crate::{BlockSize, Campaign, Fuzz, Simulator, Totals};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  heapsim fuzz                              # ten seconds over all six block sizes
  heapsim fuzz --fault bitmap-skip-fetch    # finds a real bug of PostgreSQL 17.4
  heapsim fuzz --pg-bin /tmp/patched/bin    # checks a build of PostgreSQL
  heapsim fuzz --seed 7 --runs 100000 --shard 1/4 --json")]
pub(crate) struct Args {
    /// The seed of the first run, from which the others' follow; `random` draws one
    #[arg(long, value_name = "N", default_value = "1")]
    seed: Seed,
    /// Stops after this many runs, counting those of all shards
    #[arg(long, value_name = "N", conflicts_with = "time")]
    runs: Option<NonZeroU64>,
    /// Stops after this long, such as 90s, 5m or 8h [default: 10s, or 1m with --pg-bin]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    time: Option<Duration>,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_jobs)]
    jobs: Option<NonZeroUsize>,
    /// Does part I of N; parts may be numbered from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(u64, u64)>,
    /// Uses one scheduler for every run: uniform or pct [default: each run draws one]
    #[arg(long, value_name = "NAME")]
    scheduler: Option<String>,
    /// Makes every run that of a seed of its own, with no branches from rare states
    #[arg(long, conflicts_with_all = ["input", "pg_bin", "focus", "corpus"])]
    no_learning: bool,
    /// Goes back mostly to states in which this coverage mark has been reached; see `heapsim list marks`
    #[arg(long, value_name = "MARK", conflicts_with_all = ["input", "pg_bin"])]
    focus: Option<String>,
    /// Goes on from what campaigns have left in this folder, and leaves there what it learns
    #[arg(long, value_name = "DIR", conflicts_with_all = ["input", "pg_bin"])]
    corpus: Option<PathBuf>,
    /// Does the one run that a finding was shrunk from
    #[arg(long, value_name = "NAME", conflicts_with_all = ["seed", "runs", "time", "shard", "input", "corpus", "pg_bin"])]
    run: Option<String>,
    /// Gives every scenario a feature that few tables use, such as a rewrite or a foreign key
    #[arg(long, conflicts_with_all = ["input", "pg_bin"])]
    features: bool,
    /// Does the one run that an input of the `scenario` fuzz target stands for
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "runs", "time", "shard", "pg_bin"])]
    input: Option<PathBuf>,
    /// Where to write a shrunk case
    #[arg(long, value_name = "DIR", default_value = "heapsim-out")]
    out: PathBuf,
    #[command(flatten)]
    html: HtmlFile,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    builds: Builds,
    /// Leaves out the kept cases, which otherwise run first
    #[arg(long, requires = "pg_bin")]
    generated_only: bool,
    /// Goes on after a finding, and reports each that is not like an earlier one
    #[arg(long, requires = "pg_bin")]
    keep_going: bool,
    #[command(flatten)]
    memory: Memory,
}

fn parse_shard(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers.ok_or("give two numbers, such as 1/4")
}

fn run_showing_progress(fuzz: &Fuzz) -> Result<Campaign, crate::Error> {
    let mut progress = Progress::start();
    fuzz.run_with_progress(|it| {
        progress.show(format!("{}, {}", count(it.runs, "run"), count(it.statements, "statement")))
    })
}

fn unreached(campaign: &Campaign, size: Option<BlockSize>) -> Vec<&'static str> {
    campaign.marks(size).into_iter().filter(|(_, runs)| *runs == 0).map(|(mark, _)| mark).collect()
}

fn summary(campaign: &Campaign, seconds: f64) -> String {
    let table = Table::new([10, 12, 15, 15, 7].map(Right), 1);
    let line = |cells: [&str; 5]| table.line(&cells) + "\n";
    let row = |size: Option<BlockSize>, totals: Totals| {
        let [runs, statements, steps] =
            [totals.runs, totals.statements, totals.steps].map(|it| HumanCount(it).to_string());
        let all = campaign.marks(size).len();
        let marks = format!("{}/{all}", all - unreached(campaign, size).len());
        line([&size.map_or("all".into(), |size| size.to_string()), &runs, &statements, &steps, &marks])
    };
    let mut text = line(["block size", "runs", "statements", "steps", "marks"]);
    text.extend(campaign.by_block_size().map(|(size, totals)| row(Some(size), totals)));
    text += &row(None, campaign.totals());
    let about = if campaign.distinct_runs_is_exact() { "" } else { "about " };
    let distinct = count(campaign.distinct_runs(), "distinct run");
    let (seed, digest) = (campaign.seed(), campaign.digest());
    let _ = writeln!(text, "\n{about}{distinct} in {seconds:.1} s; seed {seed}; digest {digest:016x}");
    if campaign.branches() > 0 {
        let (branches, shapes) = (count(campaign.branches(), "run"), count(campaign.shapes(), "shape"));
        let _ = writeln!(text, "{branches} branched off earlier ones, guided by {shapes}");
    }
    text += &repaired(campaign.repairs());
    let unreached = unreached(campaign, None);
    let _ = writeln!(
        text,
        "marks never reached: {}",
        if unreached.is_empty() { "none".into() } else { unreached.join(", ") }
    );
    text + &untested_design(&campaign.unreached_design_marks())
}

#[derive(Serialize)]
struct FuzzJson<'a> {
    seed: u64,
    #[serde(flatten)]
    totals: TotalsJson,
    distinct_runs: u64,
    branches: u64,
    shapes: usize,
    seconds: f64,
    digest: String,
    repairs: &'a [&'static str],
    waived: &'a [&'static str],
    block_sizes: BTreeMap<String, TotalsJson>,
    /// The number of runs that reached each.
    marks: BTreeMap<&'static str, u64>,
    unreached_marks: Vec<&'static str>,
    unreached_design_marks: Vec<&'static str>,
    checked_nothing: bool,
    violations: Vec<FindingJson<'a>>,
}

#[derive(Serialize)]
struct TotalsJson {
    runs: u64,
    statements: u64,
    steps: u64,
}

impl TotalsJson {
    fn of(totals: Totals) -> Self {
        Self { runs: totals.runs, statements: totals.statements, steps: totals.steps }
    }
}

/// What `--input` prints.
#[derive(Serialize)]
struct InputJson<'a> {
    waived: &'a [&'static str],
    violations: Vec<FindingJson<'a>>,
}

fn to_json<'a>(campaign: &'a Campaign, seconds: f64, kept: Option<&Kept<'a>>) -> FuzzJson<'a> {
    FuzzJson {
        seed: campaign.seed(),
        totals: TotalsJson::of(campaign.totals()),
        distinct_runs: campaign.distinct_runs(),
        branches: campaign.branches(),
        shapes: campaign.shapes(),
        seconds,
        digest: format!("{:016x}", campaign.digest()),
        repairs: campaign.repairs(),
        waived: campaign.waived(),
        block_sizes: campaign
            .by_block_size()
            .map(|(size, it)| (size.to_string(), TotalsJson::of(it)))
            .collect(),
        marks: campaign.marks(None).into_iter().collect(),
        unreached_marks: unreached(campaign, None),
        unreached_design_marks: campaign.unreached_design_marks(),
        checked_nothing: campaign.checked_nothing(),
        violations: kept.into_iter().map(Kept::to_json).collect(),
    }
}

fn conclusion(finding: Option<&crate::Finding>, waived: &[&str]) -> String {
    if finding.is_none() { format!("every invariant held{}\n", except_waived(waived)) } else { String::new() }
}

/// Does the run that a fuzz target's input stands for.
fn run_input(args: &Args, base: &Simulator, fuzz: &Fuzz, path: &Path) -> Ending {
    let bytes =
        std::fs::read(path).map_err(|error| Failure(format!("cannot read {}: {error}", path.display())))?;
    let (finding, waived) = (fuzz.run_bytes(&bytes)?, args.common.simulator(base)?.waived()?);
    let conclusion = conclusion(finding.as_ref(), &waived);
    let kept = finding.as_ref().map(|finding| Kept::write(finding, &args.out, base));
    match &kept {
        _ if args.common.json => {
            json::print(&InputJson { waived: &waived, violations: kept.iter().map(Kept::to_json).collect() })?
        }
        Some(kept) => print(kept)?,
        None => print(&conclusion)?,
    }
    let summary = format!("one run, from {}\n{conclusion}", path.display());
    args.html.write_search(base, "heapsim fuzz", finding.as_ref(), &summary)?;
    Ok(Verdict::fails_if(kept.is_some()))
}

pub(crate) fn run(args: &Args, base: &Simulator) -> Ending {
    args.html.check(&args.input)?;
    let mut fuzz = args
        .common
        .simulator(base)?
        .fuzz()
        .seed(args.seed.choose())
        .time(args.time.unwrap_or(Duration::from_secs(if args.builds.are_given() { 60 } else { 10 })))
        .keep_crashes_in(&args.out);
    fuzz = args.runs.into_iter().fold(fuzz, |it, runs| it.runs(runs.get()));
    fuzz = if args.features { fuzz.features() } else { fuzz };
    fuzz = if args.no_learning { fuzz.without_learning() } else { fuzz };
    fuzz = args.focus.iter().fold(fuzz, |it, mark| it.focus(mark));
    fuzz = args.corpus.iter().fold(fuzz, Fuzz::corpus);
    fuzz = args.run.iter().try_fold(fuzz, |it, run| it.only_run(run))?;
    fuzz = args.jobs.into_iter().fold(fuzz, Fuzz::jobs);
    fuzz = args.shard.into_iter().try_fold(fuzz, |it, (index, count)| it.shard(index, count))?;
    fuzz = args.scheduler.iter().try_fold(fuzz, |it, name| it.scheduler(name))?;
    if let Some(mut on_server) = args.builds.fuzz(fuzz.clone(), &args.common)? {
        if args.memory.given().is_some() {
            return Err(Failure("--memory is for the model, and does not bound a server".into()));
        }
        on_server = if args.generated_only { on_server.generated_only() } else { on_server };
        on_server = if args.keep_going { on_server.keep_going() } else { on_server };
        return patch::fuzz(&on_server, &args.builds, (&args.out, &args.html), &args.common, base);
    }
    if let Some(path) = &args.input {
        args.memory.limit();
        return run_input(args, base, &fuzz, path);
    }
    let (started, stop) = (Instant::now(), stop_on_interrupt());
    let budget = args.memory.limit_search(&stop);
    let campaign = run_showing_progress(&fuzz.stop_when(stop))?;
    let seconds = started.elapsed().as_secs_f64();
    campaign.corpus_error().iter().for_each(|error| note(format_args!("heapsim: {error}")));
    let kept = campaign.finding().map(|finding| Kept::write(finding, &args.out, base));
    let conclusion = if campaign.checked_nothing() {
        "nothing was checked\n".into()
    } else {
        conclusion(campaign.finding(), campaign.waived())
    };
    if args.common.json {
        json::print(&to_json(&campaign, seconds, kept.as_ref()))?;
    } else {
        print(summary(&campaign, seconds))?;
        kept.as_ref().map_or_else(|| print(&conclusion), print)?;
    }
    args.html.write_search(
        base,
        "heapsim fuzz",
        campaign.finding(),
        &(summary(&campaign, seconds) + &conclusion),
    )?;
    if campaign.checked_nothing() {
        return Err(Failure(
            "no run falls to this shard; give at least as many --runs as there are shards".into(),
        ));
    }
    if budget.is_spent() && kept.is_none() {
        note(format_args!("heapsim: the campaign ended early, because {}", budget.complaint()));
        return Ok(Verdict::Incomplete);
    }
    Ok(Verdict::fails_if(kept.is_some()))
}
