//! `heapsim diff`

use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;

use super::console::{Ending, Failure, Progress, Verdict, count, note, print, quoted, stop_on_interrupt};
use super::json;
use super::options::{Common, Sizes, read_scenario};
use super::seed::Seed;
use crate::Simulator;
use crate::diff::{Comparison, Difference, Kind, Server};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("server").required(true), after_help = "Examples:
  heapsim diff --pg-bin \"$(pg_config --bindir)\" --runs 500
  heapsim diff --pg-bin /tmp/pg/8k/bin --pauses --keep-going
  heapsim diff hot.sql --pg postgresql://postgres@localhost/postgres")]
pub(crate) struct Args {
    /// A script, a spec or a kept case, whose schedule is followed; without one, scenarios are generated
    file: Option<PathBuf>,
    /// Starts a private cluster with the programs in this folder, and removes it afterwards
    #[arg(long, value_name = "DIR", group = "server")]
    pg_bin: Option<PathBuf>,
    /// Works in a scratch database on this server, as a superuser, and drops it afterwards
    #[arg(long, value_name = "URL", group = "server")]
    pg: Option<String>,
    /// The seed of the first scenario, from which the others' follow; `random` draws one
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "file")]
    seed: Seed,
    /// How many scenarios to generate
    #[arg(long, value_name = "N", default_value_t = 100, conflicts_with = "file")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// The most connections in a generated scenario [default: 1, or 3 with --pauses]
    #[arg(long, value_name = "N", conflicts_with = "file")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=4))]
    sessions: Option<u32>,
    /// Generates schedules that pause statements; the server must be built from `heapsim instrument`'s copy
    #[arg(long, conflicts_with = "file")]
    pauses: bool,
    /// Gives every scenario a feature that few tables use, such as a rewrite or a foreign key
    #[arg(long, conflicts_with_all = ["file", "pauses"])]
    features: bool,
    /// Goes on after a difference, and reports each that is not like an earlier one
    #[arg(long)]
    keep_going: bool,
    /// Where to write a shrunk scenario
    #[arg(long, value_name = "DIR", default_value = "heapsim-out")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct DiffJson<'a> {
    server_version: &'a str,
    block_size: String,
    warnings: &'a [String],
    seed: Option<u64>,
    runs: u64,
    statements: u64,
    pauses: u64,
    pages: u64,
    wal_records: u64,
    replanned: u64,
    skipped: u64,
    unsteady: u64,
    unsteady_seeds: &'a [u64],
    catalog_reads: u64,
    catalog_read_seeds: &'a [u64],
    seconds: f64,
    differences: Vec<DifferenceJson<'a>>,
}

#[derive(Serialize)]
struct DifferenceJson<'a> {
    kind: String,
    field: &'a str,
    server: &'a str,
    model: &'a str,
    sql: &'a str,
    line: Option<u32>,
    pause: Option<&'a str>,
    seed: Option<u64>,
    scenarios: u64,
    repeats: bool,
    due_to_plans: bool,
    plans: Option<&'a str>,
    shrunk: &'a str,
    case: Option<String>,
}

/// A difference, and the file that its scenario was written to.
type Kept<'a> = (&'a Difference, Option<PathBuf>);

fn to_json<'a>(
    server: &'a Server,
    comparison: &'a Comparison,
    kept: &[Kept<'a>],
    warnings: &'a [String],
    seed: Option<u64>,
    seconds: f64,
) -> DiffJson<'a> {
    let differences = kept.iter().map(|(it, path)| DifferenceJson {
        kind: it.kind.to_string(),
        field: &it.field,
        server: &it.server,
        model: &it.model,
        sql: &it.sql,
        line: it.line,
        pause: it.pause,
        seed: it.seed,
        scenarios: it.scenarios,
        repeats: it.repeats,
        plans: it.plans.as_deref(),
        due_to_plans: it.is_due_to_plans,
        shrunk: it.shrunk.text(),
        case: path.as_ref().map(|path| path.to_string_lossy().into()),
    });
    DiffJson {
        server_version: server.version(),
        block_size: server.block_size().to_string(),
        warnings,
        seed,
        runs: comparison.scenarios,
        statements: comparison.statements,
        pauses: comparison.pauses,
        unsteady: comparison.unsteady,
        unsteady_seeds: &comparison.unsteady_seeds,
        catalog_reads: comparison.catalog_reads,
        catalog_read_seeds: &comparison.catalog_read_seeds,
        pages: comparison.pages,
        wal_records: comparison.wal_records,
        replanned: comparison.replanned,
        skipped: comparison.skipped,
        seconds,
        differences: differences.collect(),
    }
}

fn summary(it: &Comparison) -> String {
    let pauses = if it.pauses == 0 { String::new() } else { format!("{}, ", count(it.pauses, "pause")) };
    format!(
        "{}, {}, {pauses}{}, {}",
        count(it.scenarios, "scenario"),
        count(it.statements, "statement"),
        count(it.pages, "page"),
        count(it.wal_records, "WAL record")
    )
}

fn print_difference((difference, path): &Kept<'_>) -> Result<(), Failure> {
    let origin = difference.seed.map_or(String::new(), |seed| format!(" from seed {seed}"));
    let place =
        path.as_ref().map_or(String::new(), |path| format!(", in {}", quoted(&path.to_string_lossy())));
    let others = match difference.scenarios {
        1 => String::new(),
        scenarios => format!("{} differed in this way.\n", count(scenarios, "scenario")),
    };
    print(format_args!("\n{difference}{others}\nShrunk{origin}{place}:\n\n{}", difference.shrunk.text()))
}

fn print_text(
    server: &Server,
    comparison: &Comparison,
    kept: &[Kept<'_>],
    seed: Option<u64>,
) -> Result<(), Failure> {
    let seed = seed.map_or(String::new(), |seed| format!("; seed {seed}"));
    print(format_args!(
        "PostgreSQL {} at {}: {}{seed}\n",
        server.version(),
        server.block_size(),
        summary(comparison)
    ))?;
    if let (replanned @ 1.., skipped) | (replanned, skipped @ 1..) =
        (comparison.replanned, comparison.skipped)
    {
        print(format_args!(
            "where the plans were not known to agree: {replanned} run as sequential scans, {skipped} left out\n"
        ))?;
    }
    let recognised = [
        (comparison.unsteady, &comparison.unsteady_seeds, "gave two results", "when sent again"),
        (
            comparison.catalog_reads,
            &comparison.catalog_read_seeds,
            "read a catalog page",
            "once the model did the same",
        ),
    ];
    for (scenarios, seeds, cause, cure) in recognised.into_iter().filter(|it| it.0 > 0) {
        let seeds: String = seeds.iter().map(|seed| format!("; seed {seed}")).collect();
        let scenarios = count(scenarios, "scenario");
        print(format_args!(
            "where the server {cause}: {scenarios} differed, and matched {cure}{seeds}
"
        ))?;
    }
    let of_kind = |kind| format!("{} in {kind}", kept.iter().filter(|it| it.0.kind == kind).count());
    match kept.len() {
        0 => print("no difference\n")?,
        1 => {}
        all => {
            let kinds = [Kind::Answers, Kind::Waits, Kind::Bytes].map(of_kind);
            print(format_args!("{}: {}\n", count(all, "difference"), kinds.join(", ")))?;
        }
    }
    kept.iter().try_for_each(print_difference)
}

/// Writes each shrunk scenario. A difference whose file cannot be written is still reported.
fn keep<'a>(comparison: &'a Comparison, args: &Args) -> Vec<Kept<'a>> {
    let write =
        |it: &Difference| it.write_to(&args.out).inspect_err(|it| note(format_args!("heapsim: {it}"))).ok();
    let mut kept: Vec<_> = comparison.differences().map(|it| (it, write(it))).collect();
    kept.sort_by_key(|it| it.0.kind);
    kept
}

pub(crate) fn run(args: &Args, base: &Simulator) -> Ending {
    let (simulator, scenario) =
        (args.common.simulator(base)?, args.file.as_deref().map(read_scenario).transpose()?);
    let sessions = args.sessions.unwrap_or(if args.pauses { 3 } else { 1 });
    if args.pauses && sessions == 1 {
        return Err(Failure(
            "--pauses needs at least two sessions, since a pause is for another to act in".into(),
        ));
    }
    // From here on a signal must not end the program at once, or the cluster or the database would be left.
    let stop = stop_on_interrupt();
    let mut server = match (&args.pg_bin, &args.pg) {
        (Some(bin), _) => Server::start(bin)?,
        (None, url) => Server::connect(url.as_deref().unwrap_or_default())?,
    };
    server.stop_when(stop.clone());
    if args.keep_going {
        server.keep_going();
    }
    if args.features {
        server.features();
    }
    if args.common.block_size.is_some_and(|it| it != Sizes::One(server.block_size())) {
        let advice = "`cargo xtask pg` builds servers with the others";
        return Err(Failure(format!("this server's only block size is {}; {advice}", server.block_size())));
    }
    let mut warnings = server.warnings().to_vec();
    warnings.extend(scenario.iter().flat_map(|it| server.warnings_for(it)));
    for warning in &warnings {
        note(format_args!("heapsim: warning: {warning}"));
    }
    let seed = args.seed.choose();
    let (started, mut progress) = (Instant::now(), Progress::start());
    let show = |it: &Comparison| progress.show(summary(it));
    let comparison = match &scenario {
        Some(scenario) => server.compare(&simulator, scenario),
        None if args.pauses => {
            server.compare_generated_with_pauses(&simulator, seed, args.runs, sessions, show)
        }
        None => server.compare_generated(&simulator, seed, args.runs, sessions, show),
    }?;
    drop(progress);
    if stop.load(std::sync::atomic::Ordering::Relaxed) && comparison.difference.is_none() {
        return Err(Failure(format!("interrupted after {}", summary(&comparison))));
    }
    if comparison.statements == 0 && comparison.difference.is_none() {
        return Err(Failure("nothing was compared, because there is no statement to run".into()));
    }
    let seed = scenario.is_none().then_some(seed);
    let kept = keep(&comparison, args);
    if args.common.json {
        json::print(&to_json(&server, &comparison, &kept, &warnings, seed, started.elapsed().as_secs_f64()))?;
    } else {
        print_text(&server, &comparison, &kept, seed)?;
    }
    Ok(Verdict::fails_if(comparison.difference.is_some()))
}
