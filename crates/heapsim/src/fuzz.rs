//! Random campaigns, and the shrunk cases that they find.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arbitrary::Unstructured;
use heapsim_check::Invariant;
use heapsim_engine::{Mark, Marks, Rules, digest_of};
use heapsim_page::BlockSize;
use heapsim_search::{
    Case, Features, Learning, Limit, Lineage, Profile, Schedulers, Shard, Summary, Trouble, nth_seed,
    run_random, run_seed, shrink, shrink_to_example, with_names,
};

use crate::corpus;
use crate::header::Header;
use crate::names::unknown;
use crate::simulator::threads;
use crate::witness::{add_witness, with_wrong_answer};
use crate::{Error, Finding, Scenario, Simulator};

/// The variable that makes [`Fuzz::seed_from_env`] do one run.
const SEED_VARIABLE: &str = "HEAPSIM_SEED";

/// If a shrunk case has more statements than this, a few short campaigns look for a better start.
const READABLE_STATEMENTS: usize = 12;
const FRESH_STARTS: u64 = 3;
const FRESH_START_RUNS: u64 = 2000;

/// So many runs come before the first expedition, since most bugs are found sooner by fresh runs. With a focus or a corpus, fewer do.
const FIRST_RUNS: u64 = 2048;
const FEW_FIRST_RUNS: u64 = 256;

/// A random campaign that is about to run: by default from seed 1, for ten seconds, on every core.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fuzz {
    pub(crate) simulator: Simulator,
    /// The first run. The others follow from its seed.
    pub(crate) first: Lineage,
    pub(crate) limit: Limit,
    pub(crate) jobs: Option<NonZeroUsize>,
    pub(crate) shard: Shard,
    pub(crate) schedulers: Schedulers,
    features: Features,

    learns: bool,
    focus: Option<String>,
    corpus: Option<PathBuf>,
    stop: Arc<AtomicBool>,
    crashes: Option<PathBuf>,
}

impl Fuzz {
    pub(crate) fn new(simulator: Simulator) -> Self {
        let limit = Limit::Time(Duration::from_secs(10));
        Self {
            simulator,
            first: 1.into(),
            limit,
            jobs: None,
            shard: Shard::WHOLE,
            schedulers: Schedulers::default(),
            features: Features::default(),
            learns: true,
            focus: None,
            corpus: None,
            stop: Arc::default(),
            crashes: None,
        }
    }

    /// Sets the seed of the first run, from which the others' follow.
    pub fn seed(self, seed: u64) -> Self {
        Self { first: seed.into(), ..self }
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

    /// Uses one scheduler for every run: `uniform` or `pct`. By default each run draws one.
    ///
    /// # Errors
    /// There is no such scheduler.
    pub fn scheduler(self, name: &str) -> Result<Self, Error> {
        let known = [("uniform", Schedulers::Uniform), ("pct", Schedulers::Pct)];
        let found = known.iter().find(|(it, _)| *it == name);
        let (_, schedulers) =
            *found.ok_or_else(|| Error::new(unknown("scheduler", name, known.map(|it| it.0))))?;
        Ok(Self { schedulers, ..self })
    }

    /// Gives every run a feature that few tables use, such as a rewrite or a foreign key. By default one in five has.
    pub fn features(self) -> Self {
        Self { features: Features::Always, ..self }
    }

    /// Makes every run that of a seed of its own. Otherwise most later runs branch off earlier ones, where those reached a rare state.
    pub fn without_learning(self) -> Self {
        Self { learns: false, ..self }
    }

    /// Goes back mostly to states in which one of [`Simulator::marks`] has been reached.
    pub fn focus(self, mark: &str) -> Self {
        Self { focus: Some(mark.into()), ..self }
    }

    /// Goes on from all that earlier campaigns and other shards have left in `folder`, and leaves there what it has learnt.
    pub fn corpus(self, folder: impl Into<PathBuf>) -> Self {
        Self { corpus: Some(folder.into()), ..self }
    }

    /// Does one run alone: a seed's, or the one that [`Finding::run`] names.
    ///
    /// # Errors
    /// It is neither.
    pub fn only_run(self, run: &str) -> Result<Self, Error> {
        let run: Lineage =
            run.parse().map_err(|_| Error::new(format!("{run:?} is not a seed, nor the name of a run")))?;
        Ok(Self { shard: Shard::WHOLE, first: run, corpus: None, ..self.runs(1) })
    }

    /// If a run panics, writes it to `folder` as a kept case before the panic is passed on.
    pub fn keep_crashes_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { crashes: Some(folder.into()), ..self }
    }

    /// Ends early, with what has been done, once `stop` is set.
    pub fn stop_when(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    #[cfg(feature = "server")]
    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// If `HEAPSIM_SEED` is set, does [that run alone](Self::only_run). Call it after the other settings.
    ///
    /// # Errors
    /// It names no run.
    pub fn seed_from_env(self) -> Result<Self, Error> {
        let Some(text) = std::env::var_os(SEED_VARIABLE).filter(|text| !text.is_empty()) else {
            return Ok(self);
        };
        let run = self.only_run(&text.to_string_lossy());
        run.map_err(|_| Error::new(format!("{SEED_VARIABLE} is {text:?}, which is not a seed")))
    }

    /// Runs until the limit or the first violation, which is shrunk.
    ///
    /// # Errors
    /// The threads could not be started, or one of the design's workloads cannot be run.
    pub fn run(&self) -> Result<Campaign, Error> {
        self.run_with_progress(|_| {})
    }

    /// [`Self::run`], calling `progress` now and then with what has been done so far.
    ///
    /// # Errors
    /// The threads could not be started, or one of the design's workloads cannot be run.
    pub fn run_with_progress(&self, mut progress: impl FnMut(Totals)) -> Result<Campaign, Error> {
        let (rules, profile) = self.prepare()?;
        let campaign = heapsim_search::Campaign {
            rules: rules.clone(),
            profile,
            first: self.first.clone(),
            learning: self.learning(&rules)?,
            limit: self.limit,
            jobs: threads(self.jobs),
            shard: self.shard,
            stop: self.stop.clone(),
        };
        let summary = campaign.run(|summary| progress(Totals::of(summary.totals())));
        let mut summary =
            summary.map_err(|error| Error::new(format!("cannot start the threads: {error}")))?;
        if let Some(found) = &summary.finding {
            refuse_workload(&rules, &found.trouble)?;
        }

        let corpus = summary.corpus.take();
        let saving = self
            .corpus
            .as_ref()
            .zip(corpus.as_ref())
            .map(|(folder, it)| corpus::save(folder, self.shard, it));
        let shapes = corpus.as_ref().map_or(0, |it| it.shapes());
        let learning = corpus.map(|corpus| Learning { corpus, focus: None, first_runs: FIRST_RUNS });
        let campaign = heapsim_search::Campaign { learning, ..campaign };
        let finding = summary.finding.take().map(|found| self.keep_shortest(&campaign, found));
        // A finding is worth more than a corpus.
        let unsaved = match saving {
            Some(Err(error)) if finding.is_none() => return Err(error),
            saving => saving.and_then(Result::err),
        };
        Ok(Campaign {
            seed: self.first.root(),
            shapes,
            unsaved,
            repairs: rules.repair_names(),
            waived: crate::names::waived_by(&*rules.model),
            mark_names: mark_names(&rules),
            summary,
            block_sizes: campaign.profile.block_sizes,
            finding,
        })
    }

    /// Does one run whose every choice comes from `bytes`, as a coverage-guided fuzzer wants.
    ///
    /// # Errors
    /// The settings do not go together.
    pub fn run_bytes(&self, bytes: &[u8]) -> Result<Option<Finding>, Error> {
        let (rules, profile) = self.prepare()?;
        let run = run_random(&rules, &profile, &mut Unstructured::new(bytes));
        if let Some(trouble) = &run.trouble {
            refuse_workload(&rules, trouble)?;
        }
        Ok(run.trouble.map(|trouble| {
            let origin = format!("{:016x}", digest_of(&bytes) as u64);
            let (case, invariant) = self.shrunk(&rules, run.case, trouble, None, &origin);
            Finding::new(&self.simulator, &rules, &case, invariant, None, &origin)
        }))
    }

    /// A small kept case that reaches one of [`Simulator::marks`], if one of the first `runs` runs does.
    ///
    /// # Errors
    /// There is no such mark.
    pub fn example_of(&self, mark: &str, runs: u64) -> Result<Option<Scenario>, Error> {
        let (rules, profile) = self.prepare()?;
        let (name, mark) = (mark, mark_number(&rules, mark)?);
        let mut runs = (0..runs).map(|index| run_seed(&rules, &profile, nth_seed(self.first.root(), index)));
        let case = runs
            .find(|run| run.trouble.is_none() && run.marks.contains(mark))
            .map(|run| shrink_to_example(&rules, run.case, mark));
        Ok(case.map(|case| Scenario::kept(name, &Header::of(&rules, &case), &case.spec)))
    }

    fn learning(&self, rules: &Rules) -> Result<Option<Learning>, Error> {
        if !self.learns && (self.focus.is_some() || self.corpus.is_some()) {
            return Err(Error::new("a campaign that does not learn can have no focus and no corpus"));
        }
        let focus = self.focus.as_deref().map(|mark| mark_number(rules, mark)).transpose()?;
        let corpus = self.corpus.as_deref().map(corpus::load).transpose()?.unwrap_or_default();
        let is_asked_for = focus.is_some() || self.corpus.is_some();
        let is_short = matches!(self.limit, Limit::Runs(runs) if runs <= FIRST_RUNS);
        let first_runs = if is_asked_for { FEW_FIRST_RUNS } else { FIRST_RUNS };
        Ok((is_asked_for || (self.learns && !is_short)).then_some(Learning { corpus, focus, first_runs }))
    }

    fn prepare(&self) -> Result<(Arc<Rules>, Profile), Error> {
        let rules = self.simulator.rules(&Header::default()).map_err(Error::new)?;
        let block_sizes: Vec<_> = self.simulator.block_size.map_or(BlockSize::ALL.into(), |size| vec![size]);
        let (is_remote, workloads) = (rules.remote().is_some(), crate::workloads::of(&rules, &block_sizes)?);
        Ok((
            rules,
            Profile {
                block_sizes,
                is_remote,
                workloads,
                schedulers: self.schedulers,
                features: self.features,
                ..Profile::default()
            },
        ))
    }

    /// Shrinks what `campaign` found. If that stays long, another run that breaks the same invariant is often
    /// the quickest way to a short case.
    fn keep_shortest(&self, campaign: &heapsim_search::Campaign, found: heapsim_search::Finding) -> Finding {
        let shrunk = |it: heapsim_search::Finding| {
            (
                self.shrunk(
                    &campaign.rules,
                    it.case,
                    it.trouble,
                    it.lineage.seed(),
                    &it.lineage.root().to_string(),
                ),
                it.lineage,
            )
        };
        let ((mut case, invariant), mut run) = shrunk(found);
        let first_seed = run.root();
        for attempt in 1..=FRESH_STARTS {
            if case.statements() <= READABLE_STATEMENTS {
                break;
            }
            let (next, limit) = (first_seed.wrapping_add(attempt), Limit::Runs(FRESH_START_RUNS));
            let again = heapsim_search::Campaign {
                first: next.into(),
                limit,
                shard: Shard::WHOLE,
                ..campaign.clone()
            }
            .run(|_| {});
            if let Some(((other, broken), other_run)) = again
                .ok()
                .and_then(|it| it.finding)
                .filter(|it| !matches!(it.trouble, Trouble::Workload(_)))
                .map(shrunk)
                && broken == invariant
                && other.statements() < case.statements()
            {
                (case, run) = (other, other_run);
            }
        }
        Finding::new(&self.simulator, &campaign.rules, &case, invariant, Some(&run), &run.root().to_string())
    }

    /// The shrunk case of a violation. A panic is passed on.
    fn shrunk(
        &self,
        rules: &Arc<Rules>,
        case: Case,
        trouble: Trouble,
        seed: Option<u64>,
        origin: &str,
    ) -> (Case, Invariant) {
        let Trouble::Violation(failure) = trouble else {
            let case = with_names(case);
            let kept = Scenario::kept(
                &format!("crash-{origin}"),
                &Header { seed, ..Header::of(rules, &case) },
                &case.spec,
            );
            let place = match self.crashes.as_deref().map(|folder| kept.write_to(folder)) {
                Some(Ok(path)) => {
                    format!("`{} replay {}` repeats it", self.simulator.command(), path.display())
                }
                _ => format!("this case repeats it:\n{}", kept.text()),
            };
            panic!("that panic is a bug in heapsim or in the model; {place}");
        };
        let invariant = failure.violation.invariant;
        let is_telling =
            |case: &Case| rules.fault_names().is_empty() || with_wrong_answer(rules, case).is_some();
        (add_witness(rules, shrink(rules, case, invariant, &is_telling)), invariant)
    }
}

/// Some SQL is refused only in the states that a run comes to.
fn refuse_workload(rules: &Rules, trouble: &Trouble) -> Result<(), Error> {
    match trouble {
        Trouble::Workload(reason) => {
            Err(Error::new(format!("a workload of {} cannot be run: {reason}", rules.model.name())))
        }
        _ => Ok(()),
    }
}

fn mark_number(rules: &Rules, name: &str) -> Result<usize, Error> {
    let known = mark_names(rules);
    known.iter().position(|it| *it == name).ok_or_else(|| Error::new(unknown("mark", name, &known)))
}

fn mark_names(rules: &Rules) -> Vec<&'static str> {
    Marks::all(&*rules.model).into_iter().map(|it| it.0).collect()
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

/// A random campaign that has ended.
#[derive(Clone, Debug)]
#[must_use]
pub struct Campaign {
    seed: u64,
    shapes: usize,
    unsaved: Option<Error>,
    summary: Summary,
    repairs: Vec<&'static str>,
    waived: Vec<&'static str>,
    mark_names: Vec<&'static str>,
    block_sizes: Vec<BlockSize>,
    finding: Option<Finding>,
}

impl Campaign {
    /// The violation that ended it, if one did.
    pub fn finding(&self) -> Option<&Finding> {
        self.finding.as_ref()
    }

    /// Fails a test with the shrunk case and its report if an invariant was broken, and also if no run was done.
    #[track_caller]
    pub fn assert_holds(&self) {
        if let Some(finding) = &self.finding {
            panic!(
                "\n{finding}\nThe run that found it is {SEED_VARIABLE}={}",
                finding.run().unwrap_or_default()
            );
        }
        assert!(!self.checked_nothing(), "the campaign checked nothing: it did no run");
    }

    /// Whether it did no run, because none was asked for or none fell to its shard.
    pub fn checked_nothing(&self) -> bool {
        self.totals().runs == 0
    }

    /// The seed of its first run, from which the others' follow.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Why its corpus could not be saved, if it has a finding. Without one, that is the error of [`Fuzz::run`].
    pub fn corpus_error(&self) -> Option<&Error> {
        self.unsaved.as_ref()
    }

    /// How many of its runs branched off earlier ones.
    pub fn branches(&self) -> u64 {
        self.summary.branches
    }

    /// How many shapes of state it knows, those of its corpus included.
    pub fn shapes(&self) -> usize {
        self.shapes
    }

    /// The design's own marks that no run reached. It says nothing about the code behind them.
    pub fn unreached_design_marks(&self) -> Vec<&'static str> {
        let own = self.marks(None).into_iter().skip(Mark::ALL.len());
        own.filter(|(_, runs)| *runs == 0).map(|(mark, _)| mark).collect()
    }

    /// The structural invariants that the design waives, and that were therefore not checked.
    pub fn waived(&self) -> &[&'static str] {
        &self.waived
    }

    /// The known bugs that were repaired, so that it could get past them.
    pub fn repairs(&self) -> &[&'static str] {
        &self.repairs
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

    /// A hash of every run's results and final state. Without learning, the digests of shards add up to the whole's, wrapping.
    pub fn digest(&self) -> u64 {
        self.summary.digest
    }

    /// Each coverage mark with the number of runs that reached it, at one block size or at any.
    pub fn marks(&self, size: Option<BlockSize>) -> Vec<(&'static str, u64)> {
        let sizes = BlockSize::ALL.into_iter().filter(|it| size.is_none_or(|size| size == *it));
        let runs = |mark: usize| sizes.clone().map(|size| self.summary.marks[size as usize][mark]).sum();
        self.mark_names.iter().enumerate().map(|(mark, name)| (*name, runs(mark))).collect()
    }
}
