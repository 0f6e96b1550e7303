//! Trying a session's next steps on a copy of the world, with no checks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use heapsim_engine::{Point, Progress, Status, Unobserved, World};
use heapsim_scenario::{Reply, Spec, StepId};

use crate::case::backend_of;
use crate::{Choices, Move, Simulation, Until};

/// A step is given up after so many points. If it is in a loop, the checked run says so.
const MAX_POINTS: u32 = 4096;

/// Every statement passes these, so they are chosen less often than the others.
const COMMON_POINTS: [Point; 3] = [Point::RecordCommit, Point::EndTransaction, Point::EndAbort];

#[derive(Default)]
pub(super) struct Rehearsal {
    /// How often each step came to each kind of point.
    arrivals: Vec<(StepId, Point, u32)>,
    /// Where the session has paused, if it has.
    paused_at: Option<Point>,
}

impl Rehearsal {
    /// Tries all the steps that `session` has left.
    pub(super) fn of(sim: &Simulation, spec: &Spec, session: usize) -> Self {
        let (mut world, mut rehearsal) = (sim.world().clone(), Self::default());
        rehearsal.paused_at = world.paused_at(backend_of(session));
        let is_idle = world.status(backend_of(session)) == Status::Idle;
        let first = sim.sent(backend_of(session)).step.map_or(0, |it| it.step + usize::from(is_idle));
        let mut steps = (first..spec.sessions[session].steps.len()).map(|step| StepId { session, step });
        // Steps that panic are to be run, so that the case has them.
        let _ = catch_unwind(AssertUnwindSafe(|| steps.all(|step| rehearsal.run(&mut world, spec, step))));
        rehearsal
    }

    /// Says whether the step succeeds.
    fn run(&mut self, world: &mut World, spec: &Spec, step: StepId) -> bool {
        let (backend, query) = (backend_of(step.session), &spec.step(step).query);
        if world.is_locked_out(backend, query) {
            return false;
        }
        if world.status(backend) == Status::Idle {
            world.submit(backend, query);
        }
        let (mut counts, mut total) = ([0; Point::ALL.len()], 0);
        let mut count = |point: Point| {
            counts[point as usize] += 1;
            total += 1;
            total > MAX_POINTS
        };
        let progress = loop {
            if let Some(progress) = world.step(backend, Some(&mut count), &mut Unobserved) {
                break progress;
            }
        };
        let passed = Point::ALL.iter().zip(counts).filter(|it| it.1 > 0);
        self.arrivals.extend(passed.map(|(point, count)| (step, *point, count)));
        progress == Progress::Finished
            && !world.take_replies(backend).iter().any(|it| matches!(it.1, Reply::Error(_)))
    }

    /// A place to pause at. A kind of point is no likelier for being passed often, but it is if it is `favoured`.
    pub(super) fn draw_pause(&self, favoured: &[Point], choices: &mut dyn Choices) -> Option<Move> {
        // A loop is often taken round just once more.
        if let Some(&(step, point, count)) = self.arrivals.iter().find(|it| Some(it.1) == self.paused_at)
            && choices.one_in(2)
        {
            return Some(Move { step, until: Until::Point(point, choices.between(1, count.min(2))) });
        }
        let weight = |point: Point| match point {
            // A statement that stops here has not begun.
            Point::VacuumGetCutoffs | Point::TakeSnapshot => 0,
            _ if COMMON_POINTS.contains(&point) => {
                if favoured.contains(&point) {
                    4
                } else {
                    1
                }
            }
            Point::ReadLeaf if favoured.contains(&point) => 24,
            _ if favoured.contains(&point) => 12,
            _ => 4,
        };
        let weights: Vec<_> = self.arrivals.iter().map(|it| weight(it.1)).chain([1]).collect();
        let &(step, point, count) = self.arrivals.get(choices.weighted(&weights))?;
        let arrival = if choices.one_in(2) { choices.scaled(count) } else { choices.between(1, count) };
        Some(Move { step, until: Until::Point(point, arrival) })
    }
}
