//! The settings that choose a session's plans.
//!
//! The model has no cost model, so it may pick by default a plan that a real planner would not. A session
//! keeps a whole set of settings unless the case fails whichever kind of scan that session uses.

use heapsim_scenario::{Parameter, Query, Statement};

use super::{Shrinker, edits};
use crate::Case;

const KINDS: [Parameter; 3] =
    [Parameter::EnableSeqScan, Parameter::EnableIndexScan, Parameter::EnableBitmapScan];

pub(super) fn is_plan(statements: &[Statement]) -> bool {
    statements.iter().all(|it| matches!(it, Statement::Set { parameter, .. } if KINDS.contains(parameter)))
}

/// The setup that leaves a new session with one kind of scan.
fn only(kind: Parameter) -> Option<Query> {
    let others = KINDS.into_iter().filter(|other| *other != kind);
    Some(
        others
            .map(|parameter| Statement::Set { parameter, value: Some(0), local: false })
            .collect::<Vec<_>>()
            .into(),
    )
}

impl Shrinker<'_> {
    pub(super) fn settle_plans(&mut self) {
        for session in (0..self.best.spec.sessions.len()).rev() {
            let Some(setup) =
                self.best.spec.sessions[session].setup.clone().filter(|it| is_plan(&it.statements))
            else {
                continue;
            };
            let with = |case: &Case, setup| {
                let mut case = case.clone();
                case.spec.sessions[session].setup = setup;
                let steps = case.spec.sessions[session].steps.clone();
                edits::remove_steps(&mut case, |id| {
                    id.session == session && is_plan(&steps[id.step].query.statements)
                });
                case
            };
            let failing: Vec<_> = KINDS
                .map(only)
                .into_iter()
                .filter(|it| (self.still_fails)(&with(&self.best, it.clone())))
                .collect();
            if failing.len() == KINDS.len() && self.attempt(|case| *case = with(case, None)) {
                continue;
            }
            if let Some(first) = failing.first().filter(|_| !failing.contains(&Some(setup.clone()))) {
                self.attempt(|case| *case = with(case, first.clone()));
            } else if !failing.is_empty() {
                self.attempt(|case| *case = with(case, Some(setup)));
            }
        }
    }
}
