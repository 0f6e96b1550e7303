//! One cluster's share of the work: running a scenario, and making a finding of what goes wrong.

mod races;

use super::workaround::{may_be_unmasked_combo_cid, workarounds};
use heapsim_scenario::ServerCall;
use std::path::Path;
use std::time::{Duration, Instant};

use heapsim_engine::{Point, Rules};
use heapsim_search::minimize;

pub(super) use self::races::REPLAYS;
use super::finding::{Rehearsal, ServerFinding};
use super::inspect::Inspection;
use super::problem::{Halt, Judged, Problem, Witness};
use super::race::Race;
use super::rig::{Build, Rig};
use super::trial::{self, Record};
use crate::Error;
use crate::real::Sends;

/// How often a scenario is run to see a problem again, since woken sessions race.
const RERUNS: usize = 4;
const SHRINK_ATTEMPTS: u32 = 1500;
const SHRINK_TIME: Duration = Duration::from_secs(60);

/// What became of a scenario.
pub(super) enum Outcome {
    Holds,
    Unjudged,
    /// The oracle objected once, and never again.
    Unsteady,
    Known(&'static str),
    /// It is like a finding that has been made already.
    Repeated,
    Found(Box<ServerFinding>),
}

pub(super) struct Worker<'a> {
    bin: &'a Path,
    /// Absent once the cluster is unfit for another run.
    rig: Option<Rig>,
    pub(super) build: Build,
    pub(super) points: Vec<Point>,
    inspection: Inspection,
    pub(super) statements: u64,
    /// Why a cluster had to be replaced.
    damage: Option<Problem>,
}

impl<'a> Worker<'a> {
    pub(super) fn start(bin: &'a Path, rules: &Rules, reads_pages: bool) -> Result<Self, Error> {
        let rig = Rig::start(bin)?;
        let (build, points) =
            (rig.build.clone(), Point::ALL.iter().copied().filter(|it| rig.can_pause_at(*it)).collect());
        let inspection = Inspection::new(rules, reads_pages, build.major, build.block_size);
        Ok(Self { bin, rig: Some(rig), build, points, inspection, statements: 0, damage: None })
    }

    /// A cluster with an empty database, which `needs_standby` or not. One whose catalogs earlier runs have damaged is replaced.
    fn take_rig(&mut self, needs_standby: bool) -> Result<Rig, Error> {
        if let Some(mut rig) = self.rig.take() {
            match rig.reset(needs_standby) {
                Err(Halt::Found(problem)) => {
                    self.damage = Some(Problem { log: rig.log_of_failure(), ..*problem })
                }
                _ => return Ok(rig),
            }
        }
        let mut rig = Rig::start(self.bin)?;
        match rig.reset(needs_standby) {
            Err(Halt::Found(problem)) => {
                Err(Error::new([vec![problem.message], rig.log_of_failure()].concat().join("\n")))
            }
            _ => Ok(rig),
        }
    }

    /// A finding for a cluster that could not be made ready for `sends`, if there has been one. No one scenario is to blame for that.
    pub(super) fn take_damage(&mut self, sends: &Sends, name: &str) -> Option<ServerFinding> {
        let problem = self.damage.take()?;
        let problem = Problem {
            message: format!("between two runs, in the system catalogs, {}", problem.message),
            ..problem
        };
        let case = Rehearsal::new(sends, self.build.block_size)
            .keep(&format!("server-{}-{name}", problem.invariant));
        Some(ServerFinding {
            problem,
            case,
            known_bug: None,
            lookalikes: Vec::new(),
            repeats: false,
            is_in_baseline: None,
        })
    }

    /// Keeps the cluster for the next run, unless this `ending` has left it unfit. Then its log says why.
    fn keep_rig(&mut self, rig: Rig, ending: &mut Judged) {
        match ending {
            Err(Halt::Found(problem)) if problem.is_fatal() => problem.log = rig.log_of_failure(),
            _ if rig.is_down => {}
            _ => self.rig = Some(rig),
        }
    }

    pub(super) fn run(&mut self, sends: &Sends) -> Result<Record, Error> {
        let mut rig = self.take_rig(trial::has_call(sends, &ServerCall::UseStandby))?;
        let mut record = trial::run(&mut rig, &self.inspection, sends);
        self.keep_rig(rig, &mut record.ending);
        if matches!(&record.ending, Err(Halt::Found(problem)) if may_be_unmasked_combo_cid(sends, &problem.log))
        {
            record.ending = Err(Halt::Unjudged(
                "wal_consistency_checking met a frozen tuple that may have HEAP_COMBOCID",
            ));
        }
        Ok(record)
    }

    /// The problem and the record of the first of so many runs to have one like `wanted`.
    pub(super) fn repeat(
        &mut self,
        sends: &Sends,
        wanted: &Problem,
        runs: usize,
    ) -> Result<Option<(Problem, Record)>, Error> {
        for _ in 0..runs {
            let record = self.run(sends)?;
            if let Err(Halt::Found(problem)) = &record.ending
                && problem.is_like(wanted)
            {
                return Ok(Some((Problem::clone(problem), record)));
            }
        }
        Ok(None)
    }

    /// Whether this build goes wrong in the same way in a finding's case.
    pub(super) fn has_too(&mut self, finding: &ServerFinding) -> Result<bool, Error> {
        if let Some(race) = Race::of(&finding.case) {
            return Ok(self.race(&race, REPLAYS, &|it| it.is_like(&finding.problem))?.is_some());
        }
        let sends = Sends::runs_of(&finding.case).next().unwrap_or_default();
        Ok(self.repeat(&sends, &finding.problem, RERUNS)?.is_some())
    }

    fn shrink(
        &mut self,
        mut best: (Problem, Record),
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<(Problem, Record), Error> {
        let (started, start, wanted, mut error) =
            (Instant::now(), best.1.played.clone(), best.0.clone(), None);
        minimize(start.to_case(), SHRINK_ATTEMPTS, &mut |case| {
            if started.elapsed() > SHRINK_TIME || is_stopped() || error.is_some() {
                return false;
            }
            let again = self.repeat(&start.of_edited(case), &wanted, 1).map_err(|it| error = Some(it));
            again.ok().flatten().map(|found| best = found).is_some()
        });
        error.map_or(Ok(best), Err)
    }

    /// The finding of a run, with its case under `name`.
    pub(super) fn describe(&self, problem: Problem, record: &Record, name: &str) -> ServerFinding {
        let audited = Rehearsal::new(&record.audited, self.build.block_size);
        let known_bug = audited.known_bug().map(|it| it.0).filter(|_| !problem.is_fatal());
        let lookalikes = if known_bug.is_none() { audited.lookalikes(problem.invariant) } else { Vec::new() };
        let case = Rehearsal::new(&record.played, self.build.block_size)
            .keep(&format!("server-{}-{name}", problem.invariant));
        ServerFinding { problem, case, known_bug, lookalikes, repeats: true, is_in_baseline: None }
    }

    /// Runs a scenario. A problem that `is_new` is shrunk, until that is done or `is_stopped`.
    pub(super) fn check(
        &mut self,
        sends: &Sends,
        name: &str,
        is_new: &dyn Fn(&Problem) -> bool,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Outcome, Error> {
        let record = self.run(sends)?;
        self.statements += record.audited.list.len() as u64;
        let problem = match &record.ending {
            Ok(()) => return Ok(Outcome::Holds),
            Err(Halt::Unjudged(reason)) => {
                tracing::debug!(name, reason, "a run cannot be judged");
                return Ok(Outcome::Unjudged);
            }
            Err(Halt::Found(problem)) => Problem::clone(problem),
        };
        tracing::debug!(name, problem.message, problem.statement, "a run has a problem");
        // With no statement sent, it is the cluster that failed.
        if record.played.list.is_empty() {
            return Err(Error::new(
                [problem.message].into_iter().chain(problem.log).collect::<Vec<_>>().join("\n"),
            ));
        }
        if let Some((bug, invariant)) = Rehearsal::new(&record.audited, self.build.block_size).known_bug()
            && invariant == problem.invariant
            && !problem.is_fatal()
        {
            return Ok(Outcome::Known(bug));
        }
        if !is_new(&problem) {
            return Ok(Outcome::Repeated);
        }
        let finding = match self.repeat(&record.played, &problem, RERUNS)? {
            Some(again) => {
                // A hang takes too long for each attempt.
                let (problem, record) =
                    if problem.witness == Witness::Hang { again } else { self.shrink(again, is_stopped)? };
                for (bug, spared) in
                    workarounds(&record.played, problem.invariant).filter(|_| !problem.is_fatal())
                {
                    if self.repeat(&spared, &problem, RERUNS)?.is_none() {
                        return Ok(Outcome::Known(bug.name()));
                    }
                }
                self.describe(problem, &record, name)
            }
            None if problem.witness == Witness::Oracle || problem.witness == Witness::Hang => {
                return Ok(Outcome::Unsteady);
            }
            None => ServerFinding { repeats: false, ..self.describe(problem, &record, name) },
        };
        Ok(finding.known_bug.map_or(Outcome::Found(Box::new(finding)), Outcome::Known))
    }
}
