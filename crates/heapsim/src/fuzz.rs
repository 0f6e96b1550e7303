//! Random campaigns, and the shrunk cases that they find.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use heapsim_engine::{Mark, Rules};
use heapsim_page::BlockSize;
use heapsim_search::{Limit, Profile, Shard, Summary, shrink};

use crate::files::write_whole;
use crate::header::Header;
use crate::{Error, Scenario, Simulator, Violation};

/// The variable that makes [`Fuzz::seed_from_env`] do one run.
const SEED_VARIABLE: &str = "HEAPSIM_SEED";

/// A random campaign that is about to run: by default from seed 1, for ten seconds, on every core.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fuzz {
    simulator: Simulator,
    seed: u64,
    limit: Limit,
    jobs: Option<NonZeroUsize>,
    shard: Shard,
    stop: Arc<AtomicBool>,
}

impl Fuzz {
    pub(crate) fn new(simulator: Simulator) -> Self {
        let limit = Limit::Time(Duration::from_secs(10));
        Self { simulator, seed: 1, limit, jobs: None, shard: Shard::WHOLE, stop: Arc::default() }
    }

    /// Sets the seed of the first run, from which the others' follow.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Ends after this many runs. The result is then the same on every machine.
    pub fn runs(self, runs: u64) -> Self {
        Self { limit: Limit::Runs(runs), ..self }
    }

    /// Ends after this long.
    pub fn time(self, time: Duration) -> Self {
        Self { limit: Limit::Time(time), ..self }
    }

    /// Sets the number of threads, which changes nothing but the speed.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Does only every `count`th run. Parts may be numbered from 0 or from 1: part `count` is part 0.
    ///
    /// # Errors
    /// There is no such part.
    pub fn shard(self, index: u64, count: u64) -> Result<Self, Error> {
        if count == 0 || index > count {
            return Err(Error::new(format!("there is no shard {index} of {count}")));
        }
        Ok(Self { shard: Shard { index: index % count, count }, ..self })
    }

    /// Ends early, with what has been done, once `stop` is set.
    pub fn stop_when(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// If `HEAPSIM_SEED` is set, does that seed's run alone. Call it after the other settings.
    ///
    /// # Errors
    /// It is not a number.
    pub fn seed_from_env(self) -> Result<Self, Error> {
        let Some(text) = std::env::var_os(SEED_VARIABLE).filter(|text| !text.is_empty()) else {
            return Ok(self);
        };
        let seed = text.to_str().and_then(|text| text.parse().ok());
        let seed =
            seed.ok_or_else(|| Error::new(format!("{SEED_VARIABLE} is {text:?}, which is not a seed")))?;
        Ok(Self { shard: Shard::WHOLE, ..self.seed(seed).runs(1) })
    }

    /// Runs until the limit or the first violation, which is shrunk.
    ///
    /// # Errors
    /// The threads could not be started.
    pub fn run(&self) -> Result<Campaign, Error> {
        self.run_with_progress(|_| {})
    }

    /// [`Self::run`], calling `progress` now and then with what has been done so far.
    ///
    /// # Errors
    /// The threads could not be started.
    pub fn run_with_progress(&self, mut progress: impl FnMut(Totals)) -> Result<Campaign, Error> {
        let rules = self.simulator.rules(&Header::default()).map_err(Error::new)?;
        let block_sizes = self.simulator.block_size.map_or(BlockSize::ALL.into(), |size| vec![size]);
        let campaign = heapsim_search::Campaign {
            rules: rules.clone(),
            profile: Profile { block_sizes: block_sizes.clone(), ..Profile::default() },
            seed: self.seed,
            limit: self.limit,
            jobs: self.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from),
            shard: self.shard,
            stop: self.stop.clone(),
        };
        let summary = campaign.run(|summary| progress(Totals::of(summary.totals())));
        let mut summary =
            summary.map_err(|error| Error::new(format!("cannot start the threads: {error}")))?;
        let finding = summary.finding.take().map(|finding| Finding::new(&self.simulator, &rules, finding));
        Ok(Campaign { summary, block_sizes, finding })
    }
}

/// What some runs did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// How many they were.
    pub runs: u64,
    /// How many statements ended.
    pub statements: u64,
    /// How many times a connection was run and the invariants were checked.
    pub steps: u64,
}

impl Totals {
    fn of(totals: heapsim_search::Totals) -> Self {
        Self { runs: totals.runs, statements: totals.statements, steps: totals.steps }
    }
}

/// A violation that a campaign found, shrunk to a kept case.
#[derive(Clone, Debug)]
pub struct Finding {
    seed: u64,
    case: Scenario,
    violation: Violation,
}

impl Finding {
    fn new(simulator: &Simulator, rules: &Arc<Rules>, found: heapsim_search::Finding) -> Self {
        let (seed, invariant) = (found.seed, found.failure.violation.invariant);
        let case = shrink(rules, found.case, invariant);
        let header = Header {
            model: Some(rules.model.name().into()),
            faults: rules.faults.clone(),
            block_size: Some(case.block_size),
            next_xid: Some(case.first_xid),
            seed: Some(seed),
            expected: Some(invariant),
            moves: case.schedule.unwrap_or_default(),
        };
        let culprit = rules.faults.first().map_or(rules.model.name(), |fault| fault.name());
        let name = crate::files::file_name(&format!("{culprit}-{invariant}-{seed}.spec"));
        // The report is made from the text, which proves that the file will replay.
        let text = format!("{}\n{}", header.to_text(&case.spec), case.spec);
        let replayed =
            Scenario::parse(&name, &text).and_then(|case| Ok((simulator.for_headers().replay(&case)?, case)));
        match replayed.as_ref().map(|(outcome, case)| (outcome.violation(), case)) {
            Ok((Some(violation), case)) => Self { seed, case: case.clone(), violation: violation.clone() },
            other => panic!("a shrunk case does not fail again ({:?}):\n{text}", other.err()),
        }
    }

    /// The seed of the run that it was shrunk from.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The shrunk case, for [`Simulator::replay`].
    pub fn case(&self) -> &Scenario {
        &self.case
    }

    /// What goes wrong in it.
    pub fn violation(&self) -> &Violation {
        &self.violation
    }

    /// Writes the case into `folder`, and returns its path.
    ///
    /// # Errors
    /// It cannot be written.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        write_whole(folder.as_ref(), self.case.name(), [self.case.text()])
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.case.text(), self.violation)
    }
}

/// A random campaign that has ended.
#[derive(Clone, Debug)]
#[must_use]
pub struct Campaign {
    summary: Summary,
    block_sizes: Vec<BlockSize>,
    finding: Option<Finding>,
}

impl Campaign {
    /// The violation that ended it, if one did.
    pub fn finding(&self) -> Option<&Finding> {
        self.finding.as_ref()
    }

    /// Fails a test with the shrunk case and its report, if an invariant was broken.
    #[track_caller]
    pub fn assert_holds(&self) {
        if let Some(finding) = &self.finding {
            panic!("\n{finding}\nThe run that found it is {SEED_VARIABLE}={}", finding.seed);
        }
    }

    /// What all its runs did.
    pub fn totals(&self) -> Totals {
        Totals::of(self.summary.totals())
    }

    /// What its runs did at each block size.
    pub fn by_block_size(&self) -> impl Iterator<Item = (BlockSize, Totals)> {
        self.block_sizes.iter().map(|&size| (size, Totals::of(self.summary.by_block_size[size as usize])))
    }

    /// How many runs differed in their results or their final state. Above about a million it is an estimate,
    /// so that memory stays bounded.
    pub fn distinct_runs(&self) -> u64 {
        self.summary.distinct_runs().0
    }

    /// Whether [`Self::distinct_runs`] is a count rather than an estimate.
    pub fn distinct_runs_is_exact(&self) -> bool {
        self.summary.distinct_runs().1
    }

    /// A hash of every run's results and final state. The digests of shards add up to the whole's, wrapping.
    pub fn digest(&self) -> u64 {
        self.summary.digest
    }

    /// Each coverage mark with the number of runs that reached it, at one block size or at any.
    pub fn marks(&self, size: Option<BlockSize>) -> Vec<(&'static str, u64)> {
        let sizes = BlockSize::ALL.into_iter().filter(|it| size.is_none_or(|size| size == *it));
        let runs =
            |mark: Mark| sizes.clone().map(|size| self.summary.marks[size as usize][mark as usize]).sum();
        Mark::ALL.iter().map(|&mark| (mark.name(), runs(mark))).collect()
    }
}
