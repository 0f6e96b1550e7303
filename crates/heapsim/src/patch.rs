//! Checking a build of PostgreSQL: running scenarios on private clusters of it, and holding it to the invariants.
//!
//! The server is never compared with the model, so a patch may change any byte that it likes.
//!
//! ```no_run
//! use heapsim::patch::ServerFuzz;
//!
//! let campaign = ServerFuzz::new(&heapsim::Simulator::new(), "/tmp/patched/bin").runs(500).run()?;
//! assert!(campaign.findings.is_empty(), "{}", campaign.findings[0]);
//! # Ok::<(), heapsim::Error>(())
//! ```

mod aim;
mod campaign;
mod finding;
mod inspect;
mod judge;
mod kept;
mod link;
mod problem;
mod race;
mod rig;
mod trial;
mod twin;
mod wire;
mod workaround;
mod worker;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use campaign::ServerCampaign;
pub use finding::ServerFinding;
use heapsim_engine::Rules;
pub use rig::Build;

use self::problem::Halt;
use self::race::Race;
use self::worker::{REPLAYS, Worker};
use crate::header::Header;
use crate::real::Sends;
use crate::{Error, Fuzz, Scenario, Simulator};

/// A campaign on a real server that is about to run: by default from seed 1, for a minute, with a cluster for each core.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerFuzz {
    /// The design, the seed, the limit, the jobs, the shard and the schedulers.
    settings: Fuzz,
    bin: PathBuf,
    baseline: Option<PathBuf>,
    reads_pages: bool,
    runs_kept_cases: bool,
    keeps_going: bool,
}

impl ServerFuzz {
    /// One for the build whose programs are in `bin`. Its pages are those of `simulator`'s design. Run as root, it runs the servers
    /// as `nobody`.
    pub fn new(simulator: &Simulator, bin: impl Into<PathBuf>) -> Self {
        Self::like(simulator.fuzz().time(Duration::from_secs(60)), bin)
    }

    /// One with the design, seed, limit, jobs, shard and scheduler of a campaign in the model.
    pub fn like(settings: Fuzz, bin: impl Into<PathBuf>) -> Self {
        Self {
            settings,
            bin: bin.into(),
            baseline: None,
            reads_pages: true,
            runs_kept_cases: true,
            keeps_going: false,
        }
    }

    /// Sets the seed from which the scenarios follow.
    pub fn seed(self, seed: u64) -> Self {
        Self { settings: self.settings.seed(seed), ..self }
    }

    /// Ends after this many generated scenarios.
    pub fn runs(self, runs: u64) -> Self {
        Self { settings: self.settings.runs(runs), ..self }
    }

    /// Sets the number of clusters.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { settings: self.settings.jobs(jobs), ..self }
    }

    /// Ends early, with what has been done, once `stop` is set.
    pub fn stop_when(self, stop: Arc<AtomicBool>) -> Self {
        Self { settings: self.settings.stop_when(stop), ..self }
    }

    /// Runs each finding on the build in `bin` too, which is the same without the patch.
    pub fn baseline(self, bin: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(bin.into()), ..self }
    }

    /// Does not read the server's pages, whose format the patch changes. amcheck and pg_visibility are still asked.
    pub fn without_page_checks(self) -> Self {
        Self { reads_pages: false, ..self }
    }

    /// Leaves out the kept cases, which otherwise run first.
    pub fn generated_only(self) -> Self {
        Self { runs_kept_cases: false, ..self }
    }

    /// Goes on after a finding, and reports each that is not like an earlier one.
    pub fn keep_going(self) -> Self {
        Self { keeps_going: true, ..self }
    }

    fn rules(&self) -> Result<Arc<Rules>, Error> {
        let rules = self.settings.simulator.rules(&Header::default()).map_err(Error::new)?;
        if rules.remote().is_some() {
            return Err(Error::new(format!(
                "not supported: {} on a real server, since it needs two",
                rules.model.name()
            )));
        }
        Ok(rules)
    }

    fn start_worker<'a>(&self, bin: &'a std::path::Path, rules: &Rules) -> Result<Worker<'a>, Error> {
        let worker = Worker::start(bin, rules, self.reads_pages)?;
        match self.settings.simulator.block_size.filter(|it| *it != worker.build.block_size) {
            Some(_) => Err(Error::new(format!(
                "the only block size of the server in {} is {}",
                bin.display(),
                worker.build.block_size
            ))),
            None => Ok(worker),
        }
    }

    /// Says in `finding` whether the baseline, if there is one, has its problem too.
    fn try_on_baseline(&self, rules: &Rules, finding: &mut ServerFinding) -> Result<(), Error> {
        if let Some(bin) = &self.baseline {
            let (mut baseline, sends) =
                (self.start_worker(bin, rules)?, Sends::runs_of(&finding.case).next().unwrap_or_default());
            // A baseline that cannot follow the schedule would seem to be sound.
            refuse_pauses(&baseline, &sends, "the baseline").map_err(Error::new)?;
            finding.is_in_baseline = Some(baseline.has_too(finding)?);
        }
        Ok(())
    }

    /// Runs each scenario, with the audit after it, and gives the build and what went wrong in each.
    ///
    /// # Errors
    /// The server does not start or lacks a pause point, or a run cannot be judged.
    pub fn replay(&self, scenarios: &[Scenario]) -> Result<(Build, Vec<Option<ServerFinding>>), Error> {
        let rules = self.rules()?;
        let mut worker = self.start_worker(&self.bin, &rules)?;
        let findings =
            scenarios.iter().map(|it| self.replay_on(&mut worker, &rules, it)).collect::<Result<_, _>>()?;
        Ok((worker.build, findings))
    }

    fn replay_on(
        &self,
        worker: &mut Worker<'_>,
        rules: &Rules,
        scenario: &Scenario,
    ) -> Result<Option<ServerFinding>, Error> {
        let refuse = |why: String| Error::at(scenario.name(), None, why);
        let size =
            scenario.header.as_ref().and_then(|it| it.block_size).filter(|it| *it != worker.build.block_size);
        if let Some(size) = size {
            return Err(refuse(format!(
                "it is for a block size of {size}, and the server has {}",
                worker.build.block_size
            )));
        }
        if let Some(race) = Race::of(scenario) {
            for _ in 0..REPLAYS {
                if self.settings.is_stopped() {
                    return Err(Error::new("interrupted"));
                }
                if let Some(problem) = worker.race(&race, 1, &|_| true)? {
                    let mut finding = worker.describe_race(&race, problem, "replayed");
                    return self.try_on_baseline(rules, &mut finding).map(|()| Some(finding));
                }
            }
            return Ok(None);
        }
        if scenario.needs_answers {
            return Err(Error::at(
                scenario.name(),
                None,
                "not supported on a server: \\gset and ON_ERROR_STOP",
            ));
        }
        for sends in Sends::runs_of(scenario) {
            if self.settings.is_stopped() {
                return Err(Error::new("interrupted"));
            }
            refuse_pauses(worker, &sends, "the server").map_err(refuse)?;
            let record = worker.run(&sends)?;
            match &record.ending {
                Ok(()) if record.played.list.is_empty() => {
                    return Err(refuse("nothing was checked, because it has no statement".into()));
                }
                Ok(()) => {}
                Err(Halt::Unjudged(reason)) => {
                    return Err(refuse(format!("it cannot be judged, because {reason}")));
                }
                Err(Halt::Found(problem)) => {
                    let mut finding = worker.describe(*problem.clone(), &record, "replayed");
                    return self.try_on_baseline(rules, &mut finding).map(|()| Some(finding));
                }
            }
        }
        Ok(None)
    }
}

fn refuse_pauses(worker: &Worker<'_>, sends: &Sends, whose: &str) -> Result<(), String> {
    match sends.pauses().find(|it| !worker.points.contains(it)) {
        Some(point) if worker.build.has_pause_points => {
            Err(format!("the case pauses at {point}, where {whose} cannot be held"))
        }
        Some(point) => Err(format!(
            "the case pauses at {point}, and {whose} has no pause points; `heapsim instrument` adds them to its source"
        )),
        None => Ok(()),
    }
}
