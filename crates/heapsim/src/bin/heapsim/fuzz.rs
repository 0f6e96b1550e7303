//! `heapsim fuzz`

use std::fmt::Write;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use heapsim::{BlockSize, Campaign, Finding, Fuzz, Totals};
use indicatif::HumanCount;
use serde_json::{Map, Value, json};

use crate::console::{Ending, Progress, Verdict, count, note, print, quoted};
use crate::options::Common;

/// More threads than this are surely a slip of the finger.
const MAX_JOBS: usize = 4096;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  heapsim fuzz                              # ten seconds over all six block sizes
  heapsim fuzz --fault bitmap-skip-fetch    # finds a real bug of PostgreSQL 17.4
  heapsim fuzz --seed 7 --runs 100000 --shard 1/4 --json")]
pub(crate) struct Args {
    /// The seed of the first run, from which the others' follow
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Stops after this many runs, counting those of all shards
    #[arg(long, value_name = "N", conflicts_with = "time")]
    runs: Option<NonZeroU64>,
    /// Stops after this long, such as 90s, 5m or 8h
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_time)]
    time: Duration,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_jobs)]
    jobs: Option<NonZeroUsize>,
    /// Does part I of N; parts may be numbered from 0 or from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(u64, u64)>,
    /// Where to write a shrunk case
    #[arg(long, value_name = "DIR", default_value = "heapsim-out")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.ok().filter(|time| !time.is_zero()).ok_or("give a time such as 90s, 5m or 8h".into())
}

pub(crate) fn parse_jobs(text: &str) -> Result<NonZeroUsize, String> {
    let jobs = text.parse::<NonZeroUsize>().ok().filter(|jobs| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("give a number from 1 to {MAX_JOBS}"))
}

fn parse_shard(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers.ok_or("give two numbers, such as 1/4")
}

/// A flag that Ctrl-C or SIGTERM sets. The second such signal ends the program at once.
pub(crate) fn stop_on_interrupt() -> Arc<AtomicBool> {
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    // Without a handler a signal still ends the program, only with no summary.
    let _ = ctrlc::set_handler(move || {
        if flag.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    });
    stop
}

fn run_showing_progress(fuzz: &Fuzz) -> Result<Campaign, heapsim::Error> {
    let mut progress = Progress::start();
    fuzz.run_with_progress(|it| {
        progress.show(format!("{}, {}", count(it.runs, "run"), count(it.statements, "statement")))
    })
}

fn unreached(campaign: &Campaign, size: Option<BlockSize>) -> Vec<&'static str> {
    campaign.marks(size).into_iter().filter(|(_, runs)| *runs == 0).map(|(mark, _)| mark).collect()
}

fn summary(campaign: &Campaign, seconds: f64) -> String {
    let line = |[size, runs, statements, steps, marks]: [&str; 5]| {
        format!("{size:>10} {runs:>12} {statements:>15} {steps:>15} {marks:>7}\n")
    };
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
    let _ = writeln!(text, "\n{about}{distinct} in {seconds:.1} s; digest {:016x}", campaign.digest());
    let unreached = unreached(campaign, None);
    let _ = writeln!(
        text,
        "marks never reached: {}",
        if unreached.is_empty() { "none".into() } else { unreached.join(", ") }
    );
    text
}

fn to_json(args: &Args, campaign: &Campaign, seconds: f64, path: Option<&Path>) -> Value {
    let violation = |finding: &Finding| {
        let mut violation = crate::json::violation(finding.violation());
        violation["seed"] = finding.seed().into();
        violation["case"] = path.map(Path::to_string_lossy).into();
        violation["spec"] = finding.case().text().into();
        violation
    };
    let sizes = campaign.by_block_size().map(|(size, it)| {
        (size.to_string(), json!({ "runs": it.runs, "statements": it.statements, "steps": it.steps }))
    });
    let totals = campaign.totals();
    json!({
        "seed": args.seed,
        "runs": totals.runs,
        "distinct_runs": campaign.distinct_runs(),
        "statements": totals.statements,
        "steps": totals.steps,
        "seconds": seconds,
        "violations": Value::from_iter(campaign.finding().map(violation)),
        "digest": format!("{:016x}", campaign.digest()),
        "block_sizes": Map::from_iter(sizes),
        "marks": Value::from_iter(campaign.marks(None)),
        "unreached_marks": unreached(campaign, None),
    })
}

fn advice(finding: &Finding, path: &Path) -> String {
    let path = quoted(&path.to_string_lossy());
    let on_a_server = if finding.case().has_schedule() {
        "It needs the pauses in its header, so isolationtester alone cannot show it."
    } else {
        "It needs no pause inside a statement, so isolationtester can run it as it is."
    };
    format!("Shrunk from seed {}. {on_a_server}\nReplay it with:\n  heapsim replay {path}\n", finding.seed())
}

pub(crate) fn run(args: &Args) -> Ending {
    let mut fuzz =
        args.common.simulator()?.fuzz().seed(args.seed).time(args.time).stop_when(stop_on_interrupt());
    fuzz = args.runs.into_iter().fold(fuzz, |it, runs| it.runs(runs.get()));
    fuzz = args.jobs.into_iter().fold(fuzz, Fuzz::jobs);
    fuzz = args.shard.into_iter().try_fold(fuzz, |it, (index, count)| it.shard(index, count))?;
    let started = Instant::now();
    let campaign = run_showing_progress(&fuzz)?;
    let seconds = started.elapsed().as_secs_f64();
    // The case is printed even if it cannot be written, so that it is not lost.
    let written = campaign.finding().map(|finding| finding.write_to(&args.out)).transpose();
    let path = written.as_ref().ok().and_then(Option::as_deref);
    if args.common.json {
        crate::json::print(&to_json(args, &campaign, seconds, path))?;
    } else {
        print(summary(&campaign, seconds))?;
        match campaign.finding() {
            Some(finding) => {
                print(format_args!("\n{finding}\n{}", path.map_or(String::new(), |it| advice(finding, it))))?
            }
            None => print("every invariant held\n")?,
        }
    }
    if let Err(error) = written {
        note(format_args!("heapsim: {error}"));
    }
    Ok(Verdict::fails_if(campaign.finding().is_some()))
}
