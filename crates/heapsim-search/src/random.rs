//! The random scheduler.
//!
//! A race needs one session to stand still at a particular point while another does a lot. So each run picks
//! the points that it pauses at, and a session that pauses is often left waiting for a long while.

use std::hash::Hash;
use std::sync::Arc;

use heapsim_engine::{Marks, Point, Progress, Rules};
use xxhash_rust::xxh3::Xxh3;

use crate::schedule::Sessions;
use crate::{Case, Choices, Entry, Failure, Halt, Move, Profile, Seeded, Transcript, Until, generate};

/// After this many pauses a run's statements go through whole, which bounds its cost.
const MAX_PAUSES: u32 = 150;
/// The weights that a session's turn can have.
const SPEEDS: [u32; 4] = [16, 16, 64, 256];

/// A generated scenario that has been run.
#[derive(Clone, Debug)]
pub struct RandomRun {
    /// The scenario, with the moves that were made.
    pub case: Case,
    /// The violation that ended it, if one did.
    pub failure: Option<Box<Failure>>,
    /// How many statements ended.
    pub statements: u64,
    /// How many steps were checked.
    pub steps: u64,
    /// The rare branches that it reached.
    pub marks: Marks,
    /// A hash of every result and of the final state.
    pub digest: u64,
}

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

fn interleave(
    sessions: &mut Sessions<'_>,
    count: usize,
    choices: &mut dyn Choices,
    moves: &mut Vec<Move>,
) -> Result<(), Halt> {
    // For each point, one arrival in how many pauses there; 0 for none.
    let share = choices.pick(&[2, 2, 4, 8, 1, u32::MAX]);
    let rarity: Vec<_> =
        Point::ALL.iter().map(|_| if choices.one_in(share) { choices.scaled(32) } else { 0 }).collect();
    let mut speeds: Vec<_> = (0..count).map(|_| choices.pick(&SPEEDS)).collect();
    let (mut weights, mut pauses) = (vec![0; count], 0);
    loop {
        for (session, weight) in weights.iter_mut().enumerate() {
            *weight = if sessions.can_run(session) || sessions.is_deadlocked(session) {
                speeds[session]
            } else {
                0
            };
        }
        let session = weights.iter().any(|weight| *weight > 0).then(|| choices.weighted(&weights));
        let Some(step) = session.filter(|&it| sessions.can_run(it)).and_then(|it| sessions.current(it))
        else {
            let check = session
                .and_then(|it| sessions.current(it))
                .map(|step| Move { step, until: Until::DeadlockCheck });
            let Some(interrupt) = check.map_or_else(|| sessions.way_out(), |it| Ok(Some(it)))? else {
                return Ok(());
            };
            moves.push(interrupt);
            sessions.play(interrupt)?;
            continue;
        };
        let (mut reached, mut until) = ([0; Point::ALL.len()], Until::End);
        let progress = sessions.run(step.session, |point| {
            let rarity = rarity[point as usize];
            reached[point as usize] += 1;
            let stops = count > 1 && rarity > 0 && pauses < MAX_PAUSES && choices.one_in(rarity);
            if stops {
                until = Until::Point(point, reached[point as usize]);
            }
            stops
        });
        moves.push(Move { step, until });
        let is_paused = matches!(progress?, Progress::Paused(_));
        pauses += u32::from(is_paused);
        if is_paused && choices.one_in(3) {
            speeds[step.session] = 1;
        } else if speeds[step.session] == 1 || choices.one_in(4) {
            speeds[step.session] = choices.pick(&SPEEDS);
        }
    }
}

/// Generates a scenario and runs it under a random schedule, with every invariant on.
pub fn run_random(rules: &Arc<Rules>, profile: &Profile, choices: &mut dyn Choices) -> RandomRun {
    let mut case = generate(profile, choices);
    let (mut sim, mut digest, mut moves) = (case.simulation(rules, true), Digest(Xxh3::new()), Vec::new());
    let outcome = Sessions::start(&mut sim, &case.spec, &mut digest)
        .and_then(|mut sessions| interleave(&mut sessions, case.spec.sessions.len(), choices, &mut moves));
    let failure = match outcome {
        Ok(()) => None,
        Err(Halt::Violated(failure)) => Some(failure),
        Err(halt) => panic!("the generator made a scenario that cannot be run: {halt:?}"),
    };
    case.schedule = Some(moves);
    sim.world_mut().fingerprint().hash(&mut digest.0);
    RandomRun {
        case,
        failure,
        statements: sim.statements(),
        steps: sim.steps(),
        marks: sim.world().marks(),
        digest: digest.0.digest(),
    }
}

/// The run that `seed` stands for.
pub fn run_seed(rules: &Arc<Rules>, profile: &Profile, seed: u64) -> RandomRun {
    let _span = tracing::info_span!("run", seed).entered();
    run_random(rules, profile, &mut Seeded::new(seed))
}
