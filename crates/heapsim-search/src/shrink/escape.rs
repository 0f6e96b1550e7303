//! Getting a case that is still long past the point where no single edit keeps it failing.

use std::sync::Arc;

use heapsim_check::Invariant;
use heapsim_engine::Rules;
use heapsim_scenario::Statement;

use super::{MAX_ATTEMPTS, breaks, edits, minimize, portable};
use crate::random::reschedule;
use crate::{Case, Choices, Halt, Seeded, Until};

/// A case with no more statements than this is short enough to read.
const SHORT: usize = 8;

const ATTEMPTS: u64 = 1500;

/// Takes out a step and makes up for it with another schedule or other data, as often as that works.
pub(super) fn shorten(rules: &Arc<Rules>, mut best: Case, invariant: Invariant) -> Case {
    for seed in 0..ATTEMPTS {
        if best.statements() <= SHORT {
            break;
        }
        let (choices, mut candidate): (&mut dyn Choices, _) = (&mut Seeded::new(seed), best.clone());
        let doomed = choices.pick(&best.launch_order());
        edits::remove_steps(&mut candidate, |step| step == doomed);
        if choices.one_in(2) {
            portable::vary(&mut candidate, choices);
        }
        let fails = if choices.one_in(2) {
            breaks(rules, &candidate, invariant)
        } else {
            let pauses = best
                .schedule
                .iter()
                .flatten()
                .filter_map(|it| if let Until::Point(point, _) = it.until { Some(point) } else { None });
            let outcome;
            (candidate, outcome) = reschedule(rules, &candidate, &pauses.collect::<Vec<_>>(), choices);
            matches!(outcome, Err(Halt::Violated(failure)) if failure.violation.invariant == invariant)
        };
        if fails && candidate.statements() < best.statements() {
            best = minimize(candidate, MAX_ATTEMPTS, &mut |case| breaks(rules, case, invariant));
        }
    }
    best
}

/// Moves the first step to the setup, if it is a transaction of its own that runs before anything else does.
pub(super) fn extend_setup(case: &mut Case) {
    let Some(&first) = case.launch_order().first().filter(|_| case.statements() > SHORT) else { return };
    let query = case.spec.step(first).query.clone();
    let is_whole = case.schedule.iter().flatten().all(|turn| turn.step != first || turn.until == Until::End);
    if is_whole
        && !query
            .statements
            .iter()
            .any(|it| matches!(it, Statement::Begin(_) | Statement::Set { .. } | Statement::Server(_)))
    {
        case.spec.setup.push(query);
        edits::remove_steps(case, |step| step == first);
    }
}
