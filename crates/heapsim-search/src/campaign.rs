//! Many random runs, on many threads, with a result that does not depend on how many.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use heapsim_engine::{Marks, Rules};
use heapsim_page::BlockSize;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::distinct::Distinct;
use crate::{Case, Profile, RandomRun, Trouble, nth_seed, run_seed};

/// Runs are counted in order a batch at a time. A larger batch idles threads less and reports progress later.
const RUNS_PER_JOB_AND_BATCH: u64 = 256;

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
    /// Its seed.
    pub seed: u64,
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

    fn add(&mut self, run: Outcome) {
        let totals = &mut self.by_block_size[run.block_size as usize];
        totals.runs += 1;
        totals.statements += run.totals.statements;
        totals.steps += run.totals.steps;
        run.marks.iter().for_each(|mark| self.marks[run.block_size as usize][mark] += 1);
        self.distinct.insert(run.digest);
        self.digest = self.digest.wrapping_add(xxh3_64_with_seed(&run.digest.to_le_bytes(), run.seed));
        self.finding = run.finding.map(|finding| *finding);
    }
}

/// What is kept of one run.
struct Outcome {
    seed: u64,
    block_size: BlockSize,
    totals: Totals,
    marks: Marks,
    digest: u64,
    finding: Option<Box<Finding>>,
}

/// A series of random runs that stops at the first violation.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// The design and its faults.
    pub rules: Arc<Rules>,
    /// What is generated.
    pub profile: Profile,
    /// The seed of the first run, from which the others' follow.
    pub seed: u64,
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
    /// The seed of this shard's run at `index`.
    fn seed_of(&self, index: u64) -> u64 {
        let index = index.wrapping_mul(self.shard.count).wrapping_add(self.shard.index);
        nth_seed(self.seed, index)
    }

    fn run_one(&self, index: u64) -> Outcome {
        let seed = self.seed_of(index);
        let RandomRun { case, trouble, statements, steps, marks, digest } =
            run_seed(&self.rules, &self.profile, seed);
        let (block_size, totals) = (case.block_size, Totals { runs: 1, statements, steps });
        Outcome {
            seed,
            block_size,
            totals,
            marks,
            digest,
            finding: trouble.map(|trouble| Box::new(Finding { seed, case, trouble })),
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
            distinct: Distinct::default(),
        };
        let next = AtomicU64::new(0);
        let mut counted = 0;
        while counted < end.load(Ordering::Relaxed) {
            let batch_end = counted.saturating_add(RUNS_PER_JOB_AND_BATCH * self.jobs as u64);
            let take = || {
                next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| {
                    (it < batch_end.min(end.load(Ordering::Relaxed))).then_some(it + 1)
                })
            };
            let work = |index: u64| {
                let outcome = self.run_one(index);
                let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
                if outcome.finding.is_some() || is_late || self.stop.load(Ordering::Relaxed) {
                    end.fetch_min(index + 1, Ordering::Relaxed);
                }
                (index, outcome)
            };
            let worker = |_| std::iter::from_fn(|| take().ok().map(work)).collect::<Vec<_>>();
            let mut batch: Vec<_> =
                pool.install(|| (0..self.jobs).into_par_iter().flat_map_iter(worker).collect());
            batch.sort_unstable_by_key(|(index, _)| *index);
            for (_, outcome) in
                batch.into_iter().take_while(|(index, _)| *index < end.load(Ordering::Relaxed))
            {
                summary.add(outcome);
                counted += 1;
            }
            progress(&summary);
        }
        Ok(summary)
    }
}
