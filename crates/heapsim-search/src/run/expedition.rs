//! A run that goes back to one state, and tries many short sequences of acts from there.

use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::Arc;

use heapsim_engine::Marks;
use xxhash_rust::xxh3::Xxh3;

use super::branch::COME_BACK;
use super::{Digest, RandomRun, Run};
use crate::generate::Phase;
use crate::learn::{ActSeed, Logbook, Shape};
use crate::{Choices, Corpus, Lineage};

/// An expedition does the work that it took to get to its start once more, and then so many times more, within these bounds.
const WORK_PER_START: u64 = 7;
const WORK: RangeInclusive<u64> = 600..=1800;
/// What it costs to copy a run, in the units of its work.
const COPY_WORK: u64 = 8;

/// The most acts in a sequence. Longer ones pile up open sessions that only get in each other's way, so a deep state is reached
/// by way of the corpus.
const MOST_ACTS: usize = 3;
const MOST_ACTS_FROM_A_SETUP: usize = 4;

/// A state that acts can be tried in.
struct Camp<'a> {
    run: Run<'a>,
    lineage: Arc<Lineage>,
    shapes: Vec<Shape>,
    /// How rare and how cheap it was when it was reached.
    appeal: f64,
    tries: u32,
}

impl Camp<'_> {
    fn weight(&self) -> f64 {
        self.appeal / f64::from(self.tries + 4)
    }
}

/// The states that an expedition has reached, by the phase that they are in, and what it has done.
struct Expedition<'a, 'c> {
    camps: [Vec<Camp<'a>>; Phase::ALL.len()],
    /// The phase whose first camp is the start.
    base: Phase,
    /// No branch gets more acts than this.
    most_acts: usize,
    logbook: Logbook<'c>,
    digest: Xxh3,
    statements: u64,
    steps: u64,
    work: u64,
    marks: Marks,
}

/// A state, and its name.
type Arrival<'a> = (Run<'a>, Arc<Lineage>);

impl<'a> Expedition<'a, '_> {
    fn pitch(&mut self, (run, lineage): Arrival<'a>) {
        let shapes = run.shapes();
        let appeal = self.logbook.arrive(&shapes, &lineage, run.cost());
        self.camps[run.phase() as usize].push(Camp { run, lineage, shapes, appeal, tries: 0 });
    }

    /// A copy of some camp. A start in which something is held is what the expedition is for, so half are of that.
    fn set_out(&mut self, choices: &mut dyn Choices) -> Arrival<'a> {
        let camp = if self.base != Phase::Calm && choices.one_in(2) {
            &self.camps[self.base as usize][0]
        } else {
            let shares = Phase::ALL.map(|it| it.share() * self.camps[it as usize].len().min(3) as u32);
            let camps = &mut self.camps[choices.weighted(&shares)];
            let add = |sum: &mut f64, it: &Camp<'_>| {
                *sum += it.weight();
                Some(*sum)
            };
            let at = choices.among_sums(&camps.iter().scan(0.0, add).collect::<Vec<_>>());
            let camp = &mut camps[at];
            camp.tries += 1;
            camp
        };
        self.logbook.leave(&camp.shapes);
        (camp.run.clone(), camp.lineage.clone())
    }

    /// The error is a branch in which something has gone wrong.
    fn act(&mut self, (mut run, from): Arrival<'a>, seed: ActSeed) -> Result<Arrival<'a>, Box<Arrival<'a>>> {
        let [statements, steps, work] = [run.sim.statements(), run.sim.steps(), run.sim.work()];
        run.notes.marks = Marks::default();
        run.act(seed);
        self.statements += run.sim.statements() - statements;
        self.steps += run.sim.steps() - steps;
        self.work += COPY_WORK + run.sim.work() - work;
        self.marks |= run.notes.marks;
        run.digest.0.digest().hash(&mut self.digest);
        let arrival = (run, Arc::new(from.then(seed)));
        if arrival.0.trouble.is_some() { Err(Box::new(arrival)) } else { Ok(arrival) }
    }

    /// Tries one act. If that changes anything, the sessions that were in the middle of something come back, on a copy.
    fn try_an_act(&mut self, choices: &mut dyn Choices) -> Result<(), Box<Arrival<'a>>> {
        let start = self.set_out(choices);
        let arrival = self.act(start, choices.between(1, ActSeed::MAX.into()) as ActSeed)?;
        let Some(surveyor) = arrival.0.notes.surveyor.as_ref().filter(|it| it.has_news()) else {
            return Ok(());
        };
        let comes_back = match arrival.0.phase() {
            Phase::Calm => false,
            Phase::Hold => surveyor.open_sessions() > 1 && choices.one_in(2),
            _ => true,
        };
        if comes_back {
            let (run, lineage) = self.act(arrival.clone(), COME_BACK)?;
            if choices.one_in(4) {
                self.logbook.arrive(&run.shapes(), &lineage, run.cost());
            }
        }
        if arrival.1.acts() < self.most_acts {
            self.pitch(arrival);
        }
        Ok(())
    }
}

impl Run<'_> {
    /// Returns the branch that went wrong, or else this one, with the counts and the sightings of all.
    pub(crate) fn go_on_expedition(
        self,
        name: &Arc<Lineage>,
        corpus: &Corpus,
        choices: &mut dyn Choices,
    ) -> (Lineage, RandomRun) {
        let mut expedition = Expedition {
            camps: Default::default(),
            base: self.phase(),
            most_acts: if name.acts() == 0 { MOST_ACTS_FROM_A_SETUP } else { name.acts() + MOST_ACTS },
            logbook: Logbook::new(corpus),
            digest: self.digest.0.clone(),
            statements: 0,
            steps: 0,
            work: 0,
            marks: Marks::default(),
        };
        let budget = self.sim.work() + (WORK_PER_START * self.sim.work()).clamp(*WORK.start(), *WORK.end());
        let mut ending = (self, name.clone());
        expedition.pitch(ending.clone());
        while expedition.work < budget && ending.0.trouble.is_none() {
            if let Err(mishap) = expedition.try_an_act(choices) {
                ending = *mishap;
            }
        }
        let Expedition { logbook, digest, statements, steps, marks, .. } = expedition;
        let run = Run { digest: Digest(digest), ..ending.0 }.end();
        let sightings = logbook.into_sightings();
        (Arc::unwrap_or_clone(ending.1), RandomRun { statements, steps, marks, sightings, ..run })
    }
}
