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
        let Run { sim, case, digest, .. } = &mut *self.run;
        let sessions = Sessions::resume(sim, &case.spec, digest);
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
        let Run { case, sim, digest, notes, .. } = &mut *self.run;
        let mut sessions = Sessions::resume(sim, &case.spec, digest);
        let Some(check) = sessions.deadlock_check() else { return Ok(()) };
        case.schedule.get_or_insert_default().push(check);
        if let Some(progress) = sessions.attempt(check)? {
            notes.after_move(sessions.sim, (check.step.session, progress));
        }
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
        let Run { case, sim, digest, notes, .. } = &mut *self.run;
        let (mut sessions, moves) =
            (Sessions::resume(sim, &case.spec, digest), case.schedule.get_or_insert_default());
        let made = moves.len();
        while let Some(step) = sessions.current(session).filter(|_| sessions.can_run(session)) {
            let turn = *moves
                .push_mut(pause.filter(|it| it.step == step).unwrap_or(Move { step, until: Until::End }));
            let progress = sessions.attempt(turn)?.expect("the session can run");
            notes.after_move(sessions.sim, (session, progress));
            if progress != Progress::Finished {
                break;
            }
        }
        if moves.len() > made {
            self.look();
        }
        Ok(())
    }
}
