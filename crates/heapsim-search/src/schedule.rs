//! Running a spec's steps once each, in an explicit order that may pause inside statements.

use heapsim_check::{Invariant, Violation};
use heapsim_engine::{Interrupt, Point, Progress, Status};
use heapsim_scenario::{Spec, StepId};

use crate::case::backend_of;
use crate::tester::{run_permutations, set_up, tear_down};
use crate::{Case, Entry, Halt, Move, Simulation, Transcript, Until};

/// The sessions of a spec, each somewhere in its steps. Nothing moves unless it is told to.
pub(crate) struct Sessions<'a> {
    pub(crate) sim: &'a mut Simulation,
    spec: &'a Spec,
    out: &'a mut dyn Transcript,
}

impl<'a> Sessions<'a> {
    pub(crate) fn start(
        sim: &'a mut Simulation,
        spec: &'a Spec,
        out: &'a mut dyn Transcript,
    ) -> Result<Self, Halt> {
        set_up(sim, spec, out)?;
        Ok(Self::resume(sim, spec, out))
    }

    /// The sessions of a `sim` that has been set up.
    pub(crate) fn resume(sim: &'a mut Simulation, spec: &'a Spec, out: &'a mut dyn Transcript) -> Self {
        Self { sim, spec, out }
    }

    pub(crate) fn count(&self) -> usize {
        self.spec.sessions.len()
    }

    pub(crate) fn status(&self, session: usize) -> Status {
        self.sim.world().status(backend_of(session))
    }

    /// The step that a session is in or would start next, unless it has finished them all.
    pub(crate) fn current(&self, session: usize) -> Option<StepId> {
        let sent = self.sim.sent(backend_of(session)).step;
        let step = sent.map_or(0, |sent| sent.step + usize::from(self.status(session) == Status::Idle));
        (step < self.spec.sessions[session].steps.len()).then_some(StepId { session, step })
    }

    pub(crate) fn can_run(&self, session: usize) -> bool {
        let may_start =
            |step| !self.sim.world().is_locked_out(backend_of(session), &self.spec.step(step).query);
        !self.is_waiting(session) && self.current(session).is_some_and(may_start)
    }

    pub(crate) fn is_waiting(&self, session: usize) -> bool {
        matches!(self.status(session), Status::WaitingForLock | Status::WaitingForPin)
    }

    pub(crate) fn is_deadlocked(&self, session: usize) -> bool {
        self.status(session) == Status::WaitingForLock && self.sim.world().is_deadlocked(backend_of(session))
    }

    /// The deadlock check of the first session that is in a cycle.
    pub(crate) fn deadlock_check(&self) -> Option<Move> {
        let step = self.current((0..self.count()).find(|it| self.is_deadlocked(*it))?)?;
        Some(Move { step, until: Until::DeadlockCheck })
    }

    /// Starts or resumes the present step of a session that can run.
    pub(crate) fn run(
        &mut self,
        session: usize,
        pauses_at: impl FnMut(Point) -> bool,
    ) -> Result<Progress, Halt> {
        let (backend, step) = (backend_of(session), self.current(session).expect("the session can run"));
        if self.status(session) == Status::Idle {
            self.sim.submit(backend, &self.spec.step(step).query, Some(step));
        }
        let was_reported = self.sim.sent(backend).has_run;
        let progress = self.sim.step_bounded(backend, pauses_at)?;
        self.out.record(match progress {
            Progress::Paused(point) => Entry::Paused(step, point),
            Progress::Blocked => Entry::Waiting(step),
            Progress::Finished if was_reported => Entry::Completed(step),
            Progress::Finished => Entry::Ran(step),
        });
        if progress == Progress::Finished {
            for (_, reply) in self.sim.world_mut().take_replies(backend) {
                self.out.record(Entry::Reply(Some(session), &reply));
            }
        }
        Ok(progress)
    }

    /// Makes a move, as far as it still makes sense. A shrinker may have taken away what it relied on.
    pub(crate) fn play(&mut self, turn: Move) -> Result<(), Halt> {
        let progress = self.attempt(turn)?;
        if let Until::Point(point, nth) = turn.until
            && progress != Some(Progress::Paused(point))
        {
            self.out.record(Entry::MissedPause(turn.step, point, nth));
        }
        Ok(())
    }

    /// Returns how far the move's step got, if it ran at all.
    pub(crate) fn attempt(&mut self, Move { step, until }: Move) -> Result<Option<Progress>, Halt> {
        let session = step.session;
        while self.current(session).is_some_and(|it| it < step) && self.can_run(session) {
            self.run(session, |_| false)?;
        }
        if self.current(session) != Some(step) {
            return Ok(None);
        }
        match until {
            Until::DeadlockCheck | Until::Cancel if !self.is_waiting(session) => return Ok(None),
            Until::DeadlockCheck => {
                self.sim.world_mut().interrupt(backend_of(session), Interrupt::DeadlockCheck)
            }
            Until::Cancel => self.sim.world_mut().interrupt(backend_of(session), Interrupt::Cancel),
            Until::End | Until::Point(..) => {}
        }
        let mut reached = 0;
        let pauses_at =
            |point| matches!(until, Until::Point(it, nth) if it == point && { reached += 1; reached == nth });
        if self.can_run(session) { self.run(session, pauses_at).map(Some) } else { Ok(None) }
    }

    /// What has to happen when no session can run, unless all have finished.
    ///
    /// A deadlock is found by its check. Any other wait is cancelled, as a user would in the end: PostgreSQL
    /// does not notice a cycle that goes through a pin, nor a transaction that is never ended.
    pub(crate) fn way_out(&self) -> Result<Option<Move>, Halt> {
        let stuck: Vec<_> = (0..self.count()).filter_map(|session| self.current(session)).collect();
        let world = self.sim.world();
        let is_hopeless = |step: &&StepId| {
            let blockers = world.blockers(backend_of(step.session));
            self.status(step.session) == Status::WaitingForPin
                || blockers.iter().any(|it| world.status(*it) == Status::Idle)
        };
        if let Some(check) = self.deadlock_check() {
            return Ok(Some(check));
        }
        match (stuck.iter().find(is_hopeless), stuck.first()) {
            (Some(&step), _) => Ok(Some(Move { step, until: Until::Cancel })),
            (None, None) => Ok(None),
            (None, Some(step)) => {
                let violation = Violation::new(
                    Invariant::Progress,
                    "every session is waiting for another, and no deadlock is detected",
                );
                Err(self.sim.violated(backend_of(step.session), Progress::Blocked, *violation))
            }
        }
    }

    /// Runs whatever is left, lowest session first, and then the teardown.
    pub(crate) fn finish(mut self) -> Result<(), Halt> {
        loop {
            if let Some(session) = (0..self.count()).find(|&session| self.can_run(session)) {
                self.run(session, |_| false)?;
            } else if let Some(way_out) = self.way_out()? {
                self.play(way_out)?;
            } else {
                return tear_down(self.sim, self.spec, self.out);
            }
        }
    }
}

/// Runs a case on a fresh `sim`: its schedule if it has one, and otherwise its permutations.
///
/// # Errors
/// The run ended early.
pub fn run_case(sim: &mut Simulation, case: &Case, out: &mut dyn Transcript) -> Result<(), Halt> {
    let Some(schedule) = &case.schedule else { return run_permutations(sim, &case.spec, out) };
    out.record(Entry::Permutation(&case.launch_order()));
    let mut sessions = Sessions::start(sim, &case.spec, out)?;
    schedule.iter().try_for_each(|turn| sessions.play(*turn))?;
    sessions.finish()
}
