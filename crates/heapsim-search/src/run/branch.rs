//! Going on from the middle of a run with a new act.

use heapsim_engine::{Progress, Status};
use heapsim_scenario::Statement;

use super::Run;
use super::rehearsal::Rehearsal;
use crate::case::backend_of;
use crate::generate::{Act, Actor, Cue, Deed, Phase, Seen};
use crate::learn::{ActSeed, Surveyor};
use crate::schedule::Sessions;
use crate::{Choices, Halt, Move, Seeded, Until, nth_seed};

/// The act in which every session goes on and uses what it holds, which shows any damage that has been done to that.
pub(super) const COME_BACK: ActSeed = 0;

impl Run<'_> {
    /// Drops the steps that have not started, and adds the spare sessions.
    pub(super) fn branch_off(&mut self) {
        self.scenery.add_spares(&mut self.case.spec);
        for (at, session) in self.case.spec.sessions.iter_mut().enumerate() {
            session.steps.truncate(self.sim.sent(backend_of(at)).step.map_or(0, |it| it.step + 1));
        }
    }

    fn sessions(&mut self) -> Sessions<'_> {
        Sessions::resume(&mut self.sim, &self.case.spec, &mut self.digest)
    }

    /// Adds a move to the schedule and makes it. Returns how far its step got, if it ran at all.
    fn make(&mut self, turn: Move) -> Result<Option<Progress>, Halt> {
        self.case.schedule.get_or_insert_default().push(turn);
        let progress = self.sessions().attempt(turn)?;
        if let Some(progress) = progress {
            self.notes.after_move(&mut self.sim, (turn.step.session, progress));
        }
        Ok(progress)
    }

    /// Does the act that `seed` stands for in this state.
    pub(super) fn act(&mut self, seed: ActSeed) {
        self.notes.surveyor.iter_mut().for_each(Surveyor::begin_act);
        self.attempt(|run| {
            let choices = &mut Seeded::new(nth_seed(run.sim.steps(), seed.into()));
            let mut branch = Branch { run, seen: Vec::new(), choices };
            branch.look();
            if seed == COME_BACK {
                return branch.come_back();
            }
            let Branch { run, seen, choices } = &mut branch;
            let act = run.scenery.draw_act(run.sim.world(), seen, *choices);
            branch.cast(act)
        });
    }
}

struct Branch<'r, 'a> {
    run: &'r mut Run<'a>,
    /// By session.
    seen: Vec<Seen>,
    choices: &'r mut dyn Choices,
}

impl Branch<'_, '_> {
    fn look(&mut self) {
        let sessions = self.run.sessions();
        let see = |at| Seen {
            held: sessions.sim.world().holdings(backend_of(at)),
            is_busy: sessions.current(at).is_some(),
            can_move: sessions.can_run(at),
            is_vacuuming: sessions.status(at) != Status::Idle
                && matches!(sessions.sim.sent(backend_of(at)).query.statements[0], Statement::Vacuum(_)),
        };
        self.seen.clear();
        self.seen.extend((0..sessions.count()).map(see));
    }

    fn come_back(&mut self) -> Result<(), Halt> {
        self.run.scenery.phase = Phase::Calm;
        let first = self.choices.below(self.seen.len() as u32) as usize;
        let order = (first..self.seen.len()).chain(0..first);
        let (on_standby, on_primary): (Vec<_>, Vec<_>) =
            order.partition(|it| self.seen[*it].held.connection_to_standby);
        on_primary.into_iter().try_for_each(|it| self.call_back(it))?;
        self.break_deadlock()?;
        self.cast(Act { deed: Deed::CatchUp, pauses: false })?;
        on_standby.into_iter().try_for_each(|it| self.call_back(it))?;
        if self.seen.iter().any(|it| it.held.xid) {
            self.cast(Act { deed: Deed::Give(Actor::Outsider, Cue::Grab), pauses: false })?;
        }
        Ok(())
    }

    /// If some sessions wait for each other, one has its deadlock check, and then the others go on.
    fn break_deadlock(&mut self) -> Result<(), Halt> {
        let Some(check) = self.run.sessions().deadlock_check() else { return Ok(()) };
        self.run.make(check)?;
        self.look();
        (0..self.seen.len()).try_for_each(|it| self.perform(it, None))
    }

    fn call_back(&mut self, session: usize) -> Result<(), Halt> {
        let Run { scenery, case, .. } = &mut *self.run;
        scenery.call_back(session, &mut case.spec, &self.seen, self.choices);
        self.perform(session, None)
    }

    /// Finds a session and steps for an act, and runs them.
    fn cast(&mut self, Act { deed, pauses }: Act) -> Result<(), Halt> {
        let Run { scenery, case, sim, .. } = &mut *self.run;
        let Some(session) = scenery.assign(deed, &mut case.spec, &self.seen, self.choices) else {
            return Ok(());
        };
        let rehearsal = pauses.then(|| Rehearsal::of(sim, &case.spec, session));
        let pause = rehearsal.and_then(|it| it.draw_pause(scenery.theme.points(), self.choices));
        self.perform(session, pause)
    }

    /// Runs the steps that `session` has left, until it has to wait or comes to its `pause`.
    fn perform(&mut self, session: usize, pause: Option<Move>) -> Result<(), Halt> {
        let mut progress = None;
        while progress.is_none_or(|it| it == Progress::Finished) && self.run.sessions().can_run(session) {
            let step = self.run.sessions().current(session).expect("the session can run");
            let turn = pause.filter(|it| it.step == step).unwrap_or(Move { step, until: Until::End });
            progress = Some(self.run.make(turn)?.expect("the session can run"));
        }
        if progress.is_some() {
            self.look();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use heapsim_engine::Rules;
    use heapsim_models::Pg18;

    use super::*;
    use crate::tester::set_up;
    use crate::{Case, Profile};

    const CROSSED: &str = "
        setup { CREATE TABLE t (id int, v int); INSERT INTO t VALUES (1, 0), (2, 0); }
        session a
        setup { BEGIN; UPDATE t SET v = 1 WHERE id = 1; }
        step a2 { UPDATE t SET v = 1 WHERE id = 2; }
        session b
        setup { BEGIN; UPDATE t SET v = 2 WHERE id = 2; }
        step b1 { UPDATE t SET v = 2 WHERE id = 1; }";

    #[test]
    fn a_deadlock_gets_its_check_and_the_survivor_goes_on() {
        let (rules, profile) = (Arc::new(Rules::new(Arc::new(Pg18))), Profile::default());
        let case = Case::new(heapsim_sql::read_spec(CROSSED).unwrap());
        let (sim, choices) = (case.simulation(&rules, true), &mut Seeded::new(0));
        let mut run = Run { case, sim, ..Run::start(&rules, &profile, None, 0, choices, &mut |_, _, _| {}) };
        set_up(&mut run.sim, &run.case.spec, &mut run.digest).unwrap();
        let mut branch = Branch { run: &mut run, seen: Vec::new(), choices };
        (0..2).try_for_each(|session| branch.perform(session, None)).unwrap();
        assert!(branch.run.sessions().is_deadlocked(0));

        branch.break_deadlock().unwrap();
        assert_eq!([0, 1].map(|session| run.sessions().status(session)), [Status::Idle; 2]);
        let moves: Vec<_> = run.case.schedule.unwrap().iter().map(|it| (it.step.session, it.until)).collect();
        assert_eq!(moves[2..], [(0, Until::DeadlockCheck), (1, Until::End)]);
    }
}
