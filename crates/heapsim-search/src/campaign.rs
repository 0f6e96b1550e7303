//! Many random runs, on many threads, with a result that does not depend on how many.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use heapsim_engine::{Marks, Rules};
use heapsim_page::BlockSize;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::distinct::Distinct;
use crate::learn::{Sighting, Surveyor};
use crate::run::{Run, run_lineage, survey_seed};
use crate::{Case, Choices, Corpus, Lineage, Profile, RandomRun, Seeded, Trouble, nth_seed};

/// The runs of a round are planned together, from what earlier rounds have taught, and are counted in order. A larger round idles
/// threads less, and learns and reports later. So rounds grow with the campaign, between these sizes.
const ROUND_RUNS: RangeInclusive<u64> = 32..=2048;

/// Once expeditions have begun, one run in so many is still that of a seed. Those have larger tables and more kinds of statement.
const FRESH_PERIOD: u64 = 4;

/// When a campaign ends if it finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// After this many runs.
    Runs(u64),
    /// After this long. The runs counted are still the first so many.
    Time(Duration),
}

/// One of several parts of a campaign, which share its runs out in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Which part, from 0.
    pub index: u64,
    /// How many parts there are.
    pub count: u64,
}

impl Shard {
    /// The campaign in one part.
    pub const WHOLE: Self = Self { index: 0, count: 1 };
}

/// What some runs did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// How many they were.
    pub runs: u64,
    /// Their statements.
    pub statements: u64,
    /// Their checked steps.
    pub steps: u64,
}

/// A run that went wrong, before shrinking.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Which run it was.
    pub lineage: Lineage,
    /// Its scenario and schedule.
    pub case: Case,
    /// What went wrong.
    pub trouble: Trouble,
}

/// What a campaign has done so far.
#[derive(Clone, Debug)]
pub struct Summary {
    /// For each of [`BlockSize::ALL`].
    pub by_block_size: [Totals; 6],
    /// For each block size and each mark, by its number, how many runs reached it.
    pub marks: [[u64; Marks::CAPACITY]; 6],
    /// The sum of a hash of each run's seed, results and final state. The shards' digests add up to the whole's.
    pub digest: u64,
    /// The run that ended the campaign, if one did.
    pub finding: Option<Finding>,
    /// How many of the runs were expeditions.
    pub branches: u64,
    /// What it knows, if it learns.
    pub corpus: Option<Corpus>,
    distinct: Distinct,
}

impl Summary {
    /// The totals over all block sizes.
    pub fn totals(&self) -> Totals {
        let sum = |of: fn(&Totals) -> u64| self.by_block_size.iter().map(of).sum();
        Totals { runs: sum(|it| it.runs), statements: sum(|it| it.statements), steps: sum(|it| it.steps) }
    }

    /// How many runs differed in their results or final state, and whether that is exact or an estimate.
    pub fn distinct_runs(&self) -> (u64, bool) {
        (self.distinct.count().min(self.totals().runs), self.distinct.is_exact())
    }

    fn add(&mut self, mut run: Outcome, choices: &mut dyn Choices) {
        self.branches += u64::from(run.lineage.seed().is_none());
        self.corpus.iter_mut().for_each(|it| it.learn(std::mem::take(&mut run.sightings), choices));
        let totals = &mut self.by_block_size[run.block_size as usize];
        totals.runs += 1;
        totals.statements += run.totals.statements;
        totals.steps += run.totals.steps;
        run.marks.iter().for_each(|mark| self.marks[run.block_size as usize][mark] += 1);
        self.distinct.insert(run.digest);
        self.digest =
            self.digest.wrapping_add(xxh3_64_with_seed(&run.digest.to_le_bytes(), run.lineage.root()));
        self.finding = run.finding.map(|finding| *finding);
    }
}

/// What is kept of one run.
struct Outcome {
    lineage: Lineage,
    sightings: Vec<Sighting>,
    block_size: BlockSize,
    totals: Totals,
    marks: Marks,
    digest: u64,
    finding: Option<Box<Finding>>,
}

impl Outcome {
    fn of(lineage: Lineage, run: RandomRun) -> Self {
        let RandomRun { case, trouble, statements, steps, marks, digest, sightings } = run;
        let (block_size, totals) = (case.block_size, Totals { runs: 1, statements, steps });

        let finding = trouble.map(|trouble| Box::new(Finding { lineage: lineage.clone(), case, trouble }));
        Self { lineage, sightings, block_size, totals, marks, digest, finding }
    }
}

/// What one thread does at a time.
enum Work {
    Whole(Lineage),
    /// An expedition from this state, and the seed of its choices.
    Expedition(Arc<Lineage>, u64),
}

/// How a campaign learns.
#[derive(Clone, Debug, Default)]
pub struct Learning {
    /// What it knows at its start.
    pub corpus: Corpus,
    /// The number of the mark that most branches are to start near.
    pub focus: Option<usize>,
    /// How many runs that are no branches have to come first, those of the corpus included.
    pub first_runs: u64,
}

/// A series of random runs that stops at the first violation.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// The design and its faults.
    pub rules: Arc<Rules>,
    /// What is generated.
    pub profile: Profile,
    /// The first run. The others follow from its seed.
    pub first: Lineage,
    /// Without it, each run is that of a seed.
    pub learning: Option<Learning>,
    /// When to stop.
    pub limit: Limit,
    /// How many threads to use.
    pub jobs: usize,
    /// Which of the runs to do. [`Limit::Runs`] counts those of all shards.
    pub shard: Shard,
    /// Set from outside to end the campaign early.
    pub stop: Arc<AtomicBool>,
}

impl Campaign {
    /// The run at `index` among those of all shards that are no branches.
    fn fresh_run(&self, index: u64) -> Lineage {
        if index == 0 { self.first.clone() } else { nth_seed(self.first.root(), index).into() }
    }

    /// The runs of the next round.
    fn plan(&self, summary: &Summary, next_fresh: &mut u64, choices: &mut dyn Choices) -> Vec<Work> {
        let done = summary.totals().runs;
        let runs = (done / 32).clamp(*ROUND_RUNS.start(), *ROUND_RUNS.end());
        let first_runs = self.learning.as_ref().map_or(0, |it| it.first_runs);
        let corpus = summary.corpus.as_ref().filter(|it| done.saturating_add(it.fresh_runs) >= first_runs);
        let states = corpus.map_or(Vec::new(), |it| it.draw(runs - runs / FRESH_PERIOD, choices));
        let mut work: Vec<_> = states.into_iter().map(|it| Work::Expedition(it, choices.seed())).collect();
        work.resize_with(runs as usize, || {
            let index = *next_fresh;
            *next_fresh = index.wrapping_add(self.shard.count);
            Work::Whole(self.fresh_run(index))
        });
        work
    }

    fn run_one(&self, work: &Work, corpus: Option<&Corpus>) -> Outcome {
        let (rules, profile) = (&self.rules, &self.profile);
        let surveyor = Surveyor::new(self.learning.as_ref().and_then(|it| it.focus));
        match (work, corpus) {
            (Work::Expedition(start, seed), Some(corpus)) => {
                let _span = tracing::info_span!("run", seed = %start).entered();
                let (lineage, run) = Run::retrace(rules, profile, Some(surveyor), start).go_on_expedition(
                    start,
                    corpus,
                    &mut Seeded::new(*seed),
                );
                Outcome::of(lineage, run)
            }
            (Work::Whole(lineage), Some(corpus)) if lineage.seed().is_some() => {
                Outcome::of(lineage.clone(), survey_seed(rules, profile, surveyor, corpus, lineage.root()))
            }
            (Work::Whole(lineage), _) => Outcome::of(lineage.clone(), run_lineage(rules, profile, lineage)),
            (Work::Expedition(..), None) => unreachable!("expeditions are drawn from the corpus"),
        }
    }

    /// Runs it, and calls `progress` now and then.
    ///
    /// # Errors
    /// The threads could not be started.
    pub fn run(&self, mut progress: impl FnMut(&Summary)) -> std::io::Result<Summary> {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(self.jobs).build().map_err(std::io::Error::other)?;
        let (end, deadline) = match self.limit {
            Limit::Runs(runs) => (runs.saturating_sub(self.shard.index).div_ceil(self.shard.count), None),
            Limit::Time(time) => (u64::MAX, Instant::now().checked_add(time)),
        };
        // No run from this index on is needed. It only falls, so every run before it does get done.
        let end = AtomicU64::new(end);
        let mut summary = Summary {
            by_block_size: Default::default(),
            marks: [[0; Marks::CAPACITY]; 6],
            digest: 0,
            finding: None,
            branches: 0,
            corpus: self.learning.as_ref().map(|it| it.corpus.clone()),
            distinct: Distinct::default(),
        };
        let earlier = summary.corpus.as_ref().map_or(0, |it| it.fresh_runs);
        let mut next_fresh = earlier.wrapping_add(self.shard.index);
        let choices = &mut Seeded::new(!nth_seed(self.first.root(), next_fresh));
        while summary.totals().runs < end.load(Ordering::Relaxed) {
            let (round, next) = (self.plan(&summary, &mut next_fresh, choices), AtomicUsize::new(0));
            let done = summary.totals().runs;
            let worker = |_| {
                let mut outcomes = Vec::new();
                loop {
                    let at = next.fetch_add(1, Ordering::Relaxed);
                    let index = done + at as u64;
                    let Some(work) = round.get(at).filter(|_| index < end.load(Ordering::Relaxed)) else {
                        return outcomes;
                    };
                    let outcome = self.run_one(work, summary.corpus.as_ref());
                    let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
                    if outcome.finding.is_some() || is_late || self.stop.load(Ordering::Relaxed) {
                        end.fetch_min(index + 1, Ordering::Relaxed);
                    }
                    outcomes.push((index, outcome));
                }
            };
            let mut outcomes: Vec<_> =
                pool.install(|| (0..self.jobs).into_par_iter().flat_map_iter(worker).collect());
            outcomes.sort_unstable_by_key(|(index, _)| *index);
            let needed = outcomes.into_iter().take_while(|(index, _)| *index < end.load(Ordering::Relaxed));
            needed.for_each(|(_, outcome)| summary.add(outcome, choices));
            progress(&summary);
        }
        let fresh = (summary.totals().runs - summary.branches).saturating_mul(self.shard.count);
        summary.corpus.iter_mut().for_each(|it| it.fresh_runs = earlier.saturating_add(fresh));
        Ok(summary)
    }
}
