//! `heapsim fuzz --pg-bin` and `heapsim replay --pg-bin`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;

use super::console::{Ending, Failure, Progress, Verdict, count, note, print, quoted, stop_on_interrupt};
use super::html::HtmlFile;
use super::json;
use super::options::{Common, Sizes};
use crate::patch::{Build, ServerCampaign, ServerFinding, ServerFuzz};
use crate::{Fuzz, Html, Scenario, Simulator};

/// Which build to check in place of the model.
#[derive(clap::Args)]
#[command(next_help_heading = "Checking a patch")]
pub(crate) struct Builds {
    /// Checks the PostgreSQL whose programs are in this folder, on private clusters
    #[arg(long, value_name = "DIR", conflicts_with_all = ["faults", "repairs", "no_repairs"])]
    pg_bin: Option<PathBuf>,
    /// Runs each finding on this build too, and says whether the patch is to blame
    #[arg(long, value_name = "DIR", requires = "pg_bin")]
    baseline_bin: Option<PathBuf>,
    /// Does not read the server's pages, whose format the patch changes
    #[arg(long, requires = "pg_bin")]
    no_page_checks: bool,
}

impl Builds {
    /// The campaign with these settings, if a build was named.
    pub(crate) fn fuzz(&self, settings: Fuzz, common: &Common) -> Result<Option<ServerFuzz>, Failure> {
        let Some(bin) = &self.pg_bin else { return Ok(None) };
        if common.block_size == Some(Sizes::All) {
            return Err(Failure(
                "a server has only one block size; `cargo xtask pg` builds servers with the others".into(),
            ));
        }
        let fuzz = self
            .baseline_bin
            .iter()
            .fold(ServerFuzz::like(settings, bin), ServerFuzz::baseline)
            .stop_when(stop_on_interrupt());
        Ok(Some(if self.no_page_checks { fuzz.without_page_checks() } else { fuzz }))
    }

    pub(crate) fn are_given(&self) -> bool {
        self.pg_bin.is_some()
    }

    fn replay_command(&self, base: &Simulator, common: &Common, case: &Path) -> String {
        let (case, bin) = (
            quoted(&case.to_string_lossy()),
            quoted(&self.pg_bin.clone().unwrap_or_default().to_string_lossy()),
        );
        let model = common.model.as_ref().map_or(String::new(), |name| format!(" --model {}", quoted(name)));
        format!(
            "{} replay {case} --pg-bin {bin}{model}{}",
            base.command(),
            if self.no_page_checks { " --no-page-checks" } else { "" }
        )
    }
}

#[derive(Serialize)]
struct BuildJson<'a> {
    server_version: &'a str,
    block_size: String,
    pause_points: bool,
}

impl<'a> BuildJson<'a> {
    fn of(build: &'a Build) -> Self {
        Self {
            server_version: &build.version,
            block_size: build.block_size.to_string(),
            pause_points: build.has_pause_points,
        }
    }
}

#[derive(Serialize)]
struct FindingJson<'a> {
    invariant: &'a str,
    witness: &'a str,
    message: &'a str,
    sql: Option<&'a str>,
    log: &'a [String],
    known_bug: Option<&'a str>,
    lookalikes: &'a [&'static str],
    repeats: bool,
    in_baseline: Option<bool>,
    case: Option<String>,
    spec: &'a str,
}

impl<'a> FindingJson<'a> {
    fn of(it: &'a ServerFinding, case: Option<String>) -> Self {
        Self {
            invariant: it.invariant(),
            witness: it.witness(),
            message: it.message(),
            sql: it.statement(),
            log: it.log(),
            known_bug: it.known_bug(),
            lookalikes: it.lookalikes(),
            repeats: it.repeats(),
            in_baseline: it.is_in_baseline(),
            case,
            spec: it.case().text(),
        }
    }
}

#[derive(Serialize)]
struct FuzzJson<'a> {
    #[serde(flatten)]
    build: BuildJson<'a>,
    seed: u64,
    kept_cases: u64,
    runs: u64,
    races: u64,
    statements: u64,
    model_runs: u64,
    unjudged: u64,
    unsteady: u64,
    seconds: f64,
    known_bugs: &'a BTreeMap<&'static str, u64>,
    checked_nothing: bool,
    violations: Vec<FindingJson<'a>>,
}

#[derive(Serialize)]
struct ReplayJson<'a> {
    #[serde(flatten)]
    build: BuildJson<'a>,
    cases: Vec<CaseJson<'a>>,
    violations: Vec<FindingJson<'a>>,
}

#[derive(Serialize)]
struct CaseJson<'a> {
    case: &'a str,
    found: Option<&'a str>,
}

fn name_of(build: &Build) -> String {
    format!(
        "PostgreSQL {} at {}{}",
        build.version,
        build.block_size,
        if build.has_pause_points { ", with pause points" } else { "" }
    )
}

fn work_done(it: &ServerCampaign) -> String {
    format!(
        "{}, {}, {}",
        count(it.kept_cases, "kept case"),
        count(it.runs, "generated scenario"),
        count(it.statements, "statement")
    )
}

/// A line for each known bug and each finding so far.
fn news_of(it: &ServerCampaign) -> impl Iterator<Item = String> {
    let found = |it: &ServerFinding| match it.lookalikes() {
        [] => format!("found a violation of {}: {}", it.invariant(), it.message()),
        faults => format!("found a violation of {}, as with {}", it.invariant(), faults.join(" or ")),
    };
    it.known_bugs.keys().map(|bug| format!("met the known bug {bug}")).chain(it.findings.iter().map(found))
}

fn summary(it: &ServerCampaign, seconds: f64) -> String {
    let mut text = format!("{}: {} in {seconds:.1} s; seed {}\n", name_of(&it.build), work_done(it), it.seed);
    let _ = writeln!(
        text,
        "{} among them; the others were chosen from {} of the model",
        count(it.races, "race"),
        count(it.model_runs, "run")
    );
    if it.unjudged + it.unsteady > 0 {
        let _ = writeln!(
            text,
            "not judged: {} given up, and {} that failed once and never again",
            count(it.unjudged, "run"),
            it.unsteady
        );
    }
    let known: Vec<_> =
        it.known_bugs.iter().map(|(bug, runs)| format!("{bug} in {}", count(*runs, "run"))).collect();
    text + &format!(
        "known bugs of 18.6 passed over: {}\n",
        if known.is_empty() { "none".into() } else { known.join(", ") }
    )
}

pub(crate) fn fuzz(
    fuzz: &ServerFuzz,
    builds: &Builds,
    (out, html): (&Path, &HtmlFile),
    common: &Common,
    base: &Simulator,
) -> Ending {
    let (started, mut progress) = (Instant::now(), Progress::start());
    let mut announced = BTreeSet::new();
    let campaign = fuzz.run_with_progress(|it| {
        news_of(it).filter(|news| announced.insert(news.clone())).for_each(|news| progress.announce(&news));
        progress.show(work_done(it));
    })?;
    let seconds = started.elapsed().as_secs_f64();
    drop(progress);

    // A finding whose file cannot be written is still reported.
    let write = |it: &ServerFinding| {
        it.write_to(out).inspect_err(|error| note(format_args!("heapsim: {error}"))).ok()
    };
    let kept: Vec<_> = campaign.findings.iter().map(|it| (it, write(it))).collect();
    let mut text = summary(&campaign, seconds);
    for (finding, path) in &kept {
        let _ = write!(text, "\n{}\n{finding}", finding.case().text());
        text.extend(
            path.iter()
                .map(|path| format!("Replay it with:\n  {}\n", builds.replay_command(base, common, path))),
        );
    }
    match (kept.is_empty(), campaign.checked_nothing()) {
        (true, true) => text += "nothing was checked\n",
        (true, false) if campaign.known_bugs.is_empty() => text += "every invariant held\n",
        (true, false) => text += "every invariant held, apart from the known bugs\n",
        (false, _) => {}
    }
    if common.json {
        json::print(&FuzzJson {
            build: BuildJson::of(&campaign.build),
            seed: campaign.seed,
            kept_cases: campaign.kept_cases,
            runs: campaign.runs,
            races: campaign.races,
            statements: campaign.statements,
            model_runs: campaign.model_runs,
            unjudged: campaign.unjudged,
            unsteady: campaign.unsteady,
            seconds,
            known_bugs: &campaign.known_bugs,
            checked_nothing: campaign.checked_nothing(),
            violations: kept
                .iter()
                .map(|(it, path)| FindingJson::of(it, path.as_ref().map(|it| it.to_string_lossy().into())))
                .collect(),
        })?;
    } else {
        print(&text)?;
    }
    html.write(|| Html::new("heapsim fuzz").text(&text))?;
    if kept.is_empty() && campaign.checked_nothing() {
        return Err(Failure("no run was judged; give more --time, or 128 --runs for each shard".into()));
    }
    Ok(Verdict::fails_if(!kept.is_empty()))
}

pub(crate) fn replay(fuzz: &ServerFuzz, cases: &[Scenario], html: &HtmlFile, common: &Common) -> Ending {
    let (build, findings) = fuzz.replay(cases)?;
    let replayed = || cases.iter().map(Scenario::name).zip(findings.iter().map(Option::as_ref));
    let line = |(case, finding): (&str, Option<&ServerFinding>)| match finding {
        Some(finding) => {
            format!("{finding}\n{case} on {}: violates {}\n", name_of(&build), finding.invariant())
        }
        None => format!("{case} on {}: holds\n", name_of(&build)),
    };
    let text: String = replayed().map(line).collect();
    if common.json {
        json::print(&ReplayJson {
            build: BuildJson::of(&build),
            cases: replayed()
                .map(|(case, finding)| CaseJson { case, found: finding.map(ServerFinding::invariant) })
                .collect(),
            violations: replayed()
                .filter_map(|(case, finding)| Some(FindingJson::of(finding?, Some(case.into()))))
                .collect(),
        })?;
    } else {
        print(&text)?;
    }
    html.write(|| Html::new("heapsim replay").text(&text))?;
    Ok(Verdict::fails_if(findings.iter().any(Option::is_some)))
}
