//! One run of a campaign, which can be stopped midway and copied.

mod branch;
mod expedition;
mod rehearsal;

use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use heapsim_engine::{Marks, Progress, Rules};
use heapsim_scenario::{Name, Statement, Step};
use xxhash_rust::xxh3::Xxh3;

use crate::generate::{Phase, SPARE_SESSIONS, Scale, Scenery, Theme, draw_workload, generate_with_scenery};
use crate::learn::{Logbook, Shape, Sighting, Surveyor};
use crate::random::interleave_up_to;
use crate::schedule::Sessions;
use crate::scheduler;
use crate::shrink::remove_steps;
use crate::tester::set_up;
use crate::{Case, Choices, Corpus, Entry, Failure, Halt, Lineage, Profile, Seeded, Simulation, Transcript};

/// A campaign makes the resume check after one step in so many.
const RESUME_PERIOD: u64 = 16;

/// What ended a run early.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// An invariant is broken.
    Violation(Box<Failure>),
    /// One of the design's workloads cannot be run, for this reason.
    Workload(String),
    /// There is a bug in heapsim or in the model's code.
    Panic,
}

/// A generated scenario that has been run.
#[derive(Clone, Debug)]
pub struct RandomRun {
    /// The scenario, with the moves that were made.
    pub case: Case,
    /// What ended it early, if anything did.
    pub trouble: Option<Trouble>,
    /// How many statements ended. An expedition counts those of all its branches, and none before them.
    pub statements: u64,
    /// How many steps were checked.
    pub steps: u64,
    /// The rare branches that it reached.
    pub marks: Marks,
    /// A hash of every result and of the final state.
    pub digest: u64,
    pub(crate) sightings: Vec<Sighting>,
}

#[derive(Clone)]
struct Digest(Xxh3);

impl Transcript for Digest {
    fn record(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Reply(session, reply) => (session, reply).hash(&mut self.0),
            Entry::Ran(step) | Entry::Completed(step) => step.hash(&mut self.0),
            _ => {}
        }
    }
}

/// What a run has come upon.
#[derive(Clone)]
struct Notes {
    marks: Marks,
    surveyor: Option<Surveyor>,
}

impl Notes {
    fn after_move(&mut self, sim: &mut Simulation, turn: (usize, Progress)) {
        let reached = sim.world_mut().take_marks();
        self.marks |= reached;
        self.surveyor.iter_mut().for_each(|it| it.after_move(sim, turn, reached));
    }
}

/// A run that is under way.
#[derive(Clone)]
pub(crate) struct Run<'a> {
    scenery: Scenery<'a>,
    case: Case,
    sim: Simulation,
    digest: Digest,
    trouble: Option<Trouble>,
    notes: Notes,
}

/// What it costs to go on from a state. Each session that is in the middle of something gets in the way of the next steps.
fn cost(sim: &Simulation, surveyor: &Surveyor) -> u32 {
    let open = surveyor.open_sessions() + 2 * sim.world().waits().count();
    (sim.work() * [2, 2, 3, 6, 24][open.min(4)]).clamp(1, u32::MAX.into()) as u32
}

impl<'a> Run<'a> {
    /// Generates a scenario, and makes at most so many `moves` in it. One that is to have none is a miniature.
    pub(crate) fn start(
        rules: &Arc<Rules>,
        profile: &'a Profile,
        surveyor: Option<Surveyor>,
        moves: usize,
        choices: &mut dyn Choices,
        on_move: &mut dyn FnMut(&Simulation, &mut Surveyor, u32),
    ) -> Self {
        let scale = if moves == 0 { Scale::Miniature } else { Scale::Full };
        let (theme, workload) = (Theme::draw_for(scale, choices), draw_workload(profile, choices));
        let (case, scenery) = generate_with_scenery(theme, workload, profile, scale, choices);
        let (mut sim, digest) = (
            case.simulation_for(case.spec.sessions.len() + SPARE_SESSIONS, rules, true),
            Digest(Xxh3::new()),
        );
        sim.check_resumption(RESUME_PERIOD);
        let (case, notes) =
            (Case { schedule: Some(Vec::new()), ..case }, Notes { marks: Marks::default(), surveyor });
        let mut run = Self { scenery, case, sim, digest, trouble: None, notes };
        run.attempt(|Self { scenery, case, sim, digest, notes, .. }| {
            sim.trail = notes.surveyor.is_some().then(Vec::new);
            set_up(sim, &case.spec, digest)?;
            notes.marks = sim.world_mut().take_marks();
            notes
                .surveyor
                .iter_mut()
                .for_each(|it| it.after_move(sim, (0, Progress::Finished), Marks::default()));
            let mut scheduler =
                scheduler::draw(profile.schedulers, &case.spec, scenery.theme.points(), choices);
            let (sessions, made) =
                (&mut Sessions::resume(sim, &case.spec, digest), case.schedule.get_or_insert_default());
            interleave_up_to(moves, sessions, &mut *scheduler, choices, made, &mut |sim, turn, count| {
                notes.surveyor.iter_mut().for_each(Surveyor::begin_act);
                notes.after_move(sim, turn);
                notes.surveyor.iter_mut().for_each(|it| on_move(sim, it, count));
            })
        });
        run
    }

    /// Does again what a `lineage` names.
    pub(crate) fn retrace(
        rules: &Arc<Rules>,
        profile: &'a Profile,
        surveyor: Option<Surveyor>,
        lineage: &Lineage,
    ) -> Self {
        let moves = lineage.branch.as_ref().map_or(usize::MAX, |it| it.after_moves as usize);
        let mut run =
            Self::start(rules, profile, surveyor, moves, &mut Seeded::new(lineage.root), &mut |_, _, _| {});
        if let Some(branch) = &lineage.branch {
            run.branch_off();
            for seed in &branch.acts {
                run.act(*seed);
            }
        }
        run
    }

    fn shapes(&self) -> Vec<Shape> {
        self.notes.surveyor.as_ref().map_or(Vec::new(), |it| it.shapes(self.sim.world()))
    }

    fn phase(&self) -> Phase {
        let is_calm = self.notes.surveyor.as_ref().is_some_and(|it| it.open_sessions() == 0);
        if is_calm { Phase::Calm } else { self.scenery.phase }
    }

    fn cost(&self) -> u32 {
        self.notes.surveyor.as_ref().map_or(1, |it| cost(&self.sim, it))
    }

    /// Does some work, unless the run has ended early, and notes how it does so.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Halt>) {
        if self.trouble.is_some() {
            return;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| match work(self) {
            Ok(()) => None,
            Err(Halt::Violated(failure)) => Some(Trouble::Violation(failure)),
            Err(Halt::Refused { feature: reason, .. } | Halt::Abandoned { reason, .. })
                if self.scenery.workload.is_some() =>
            {
                Some(Trouble::Workload(reason))
            }
            Err(halt) => panic!("the generator made a scenario that cannot be run: {halt:?}"),
        }));
        self.trouble = outcome.unwrap_or(Some(Trouble::Panic));
    }

    pub(crate) fn end(mut self) -> RandomRun {
        self.sim.world_mut().fingerprint().hash(&mut self.digest.0);
        self.notes.marks |= self.sim.world().marks();
        if self.trouble.is_some() {
            tidy_sessions(&mut self.case);
        }

        RandomRun {
            case: self.case,
            trouble: self.trouble,
            statements: self.sim.statements(),
            steps: self.sim.steps(),
            marks: self.notes.marks,
            digest: self.digest.0.digest(),
            sightings: Vec::new(),
        }
    }
}

/// A branch can leave a session without steps, which no spec has. It goes, unless it has a setup.
fn tidy_sessions(case: &mut Case) {
    for session in case.spec.sessions.iter_mut().filter(|it| it.steps.is_empty() && it.setup.is_some()) {
        session.steps.push(Step { name: Name::new(), query: [Statement::Rollback].into() });
    }
    remove_steps(case, |_| false);
}

/// Generates a scenario and runs it under a random schedule, with every invariant on.
pub fn run_random(rules: &Arc<Rules>, profile: &Profile, choices: &mut dyn Choices) -> RandomRun {
    Run::start(rules, profile, None, usize::MAX, choices, &mut |_, _, _| {}).end()
}

/// The run that `seed` stands for.
pub fn run_seed(rules: &Arc<Rules>, profile: &Profile, seed: u64) -> RandomRun {
    run_lineage(rules, profile, &seed.into())
}

pub(crate) fn run_lineage(rules: &Arc<Rules>, profile: &Profile, lineage: &Lineage) -> RandomRun {
    let _span = tracing::info_span!("run", seed = %lineage).entered();
    Run::retrace(rules, profile, None, lineage).end()
}

/// The run of `seed`, with the shapes that it has met.
pub(crate) fn survey_seed(
    rules: &Arc<Rules>,
    profile: &Profile,
    surveyor: Surveyor,
    corpus: &Corpus,
    seed: u64,
) -> RandomRun {
    let _span = tracing::info_span!("run", seed).entered();
    let mut logbook = Logbook::new(corpus);
    let mut on_move = |sim: &Simulation, surveyor: &mut Surveyor, moves| {
        if surveyor.has_news() {
            logbook.arrive(
                &surveyor.shapes(sim.world()),
                &Lineage::within(seed, moves).into(),
                cost(sim, surveyor),
            );
        }
    };
    let run =
        Run::start(rules, profile, Some(surveyor), usize::MAX, &mut Seeded::new(seed), &mut on_move).end();
    RandomRun { sightings: logbook.into_sightings(), ..run }
}
