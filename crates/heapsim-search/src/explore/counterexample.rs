//! From the actions that led to a violation to a short schedule.

use std::sync::Arc;

use heapsim_check::Invariant;
use heapsim_engine::Rules;

use super::{Action, Space};
use crate::case::backend_of;
use crate::shrink::{breaks, prefer_permutation};
use crate::{Case, Halt, Move, Until};

/// One move for each run of actions by one step.
fn to_moves(space: &Space, actions: &[Action]) -> Vec<Move> {
    let (mut state, mut moves, mut points) = (space.start(), Vec::<Move>::new(), Vec::new());
    for &action in actions {
        let step = space.sessions(&mut state).current(action.session()).expect("the session acted");
        // The last action is the one that fails.
        let _ = space.apply(&mut state, action);
        if moves.pop_if(|last| last.step == step && matches!(last.until, Until::Point(..))).is_none() {
            points.clear();
        }
        let point = state.sim.world().paused_at(backend_of(step.session));
        points.extend(point);
        let until = point
            .map_or(Until::End, |it| Until::Point(it, points.iter().filter(|at| **at == it).count() as u32));
        moves.push(if let Action::Interrupt(turn) = action { turn } else { Move { step, until } });
    }
    moves
}

/// `case` with a schedule that breaks `invariant`, and that has no move or pause which it can do without.
pub(super) fn shorten(
    rules: &Arc<Rules>,
    case: &Case,
    space: &Space,
    actions: &[Action],
    invariant: Invariant,
) -> Case {
    let fails_within = |moves: &[Move]| {
        let mut state = space.start();
        let outcome = moves.iter().try_for_each(|turn| space.sessions(&mut state).play(*turn));
        matches!(outcome, Err(Halt::Violated(failure)) if failure.violation.invariant == invariant)
    };
    let mut moves = to_moves(space, actions);
    // Each round that is not the last takes away a move or a pause.
    loop {
        let without = |at: usize| [&moves[..at], &moves[at + 1..]].concat();
        let unpaused =
            |at: usize| [&moves[..at], &[Move { until: Until::End, ..moves[at] }], &moves[at + 1..]].concat();
        // A later move of the same session would run a step that is taken out, so only last moves go.
        let is_last = |at: &usize| {
            moves[at + 1..]
                .iter()
                .all(|it| it.step.session != moves[*at].step.session || it.step == moves[*at].step)
        };
        let mut candidates =
            (0..moves.len()).rev().filter(is_last).map(without).chain((0..moves.len()).map(unpaused));
        match candidates.find(|candidate| *candidate != moves && fails_within(candidate)) {
            Some(shorter) => moves = shorter,
            None => break,
        }
    }
    prefer_permutation(Case { schedule: Some(moves), ..case.clone() }, &mut |case| {
        breaks(rules, case, invariant)
    })
}
