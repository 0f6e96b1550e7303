//! Designs that are wrong on purpose, to show that the checks notice what no fault does.

use heapsim::Simulator;
use heapsim::model::{
    Liveness, Model, NewEntry, Pg18, PruneFacts, PrunePlan, Pruning, SqlResult, UpdateFacts, UpdatePlan,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    HotWhateverChanged,
    NoEntryInTheFirstIndex,
    EntriesForHeapOnlyTuples,
    PrunesRecentlyDead,
    KeepsAbortedInserts,
    KillsRootsInsteadOfRedirecting,
}

impl Model for Mistake {
    fn name(&self) -> &'static str {
        "mistake"
    }

    fn description(&self) -> &'static str {
        "PostgreSQL 18 with one mistake"
    }

    fn plan_update(&self, update: &UpdateFacts<'_>) -> UpdatePlan {
        let mut plan = Pg18.plan_update(update);
        match self {
            Self::HotWhateverChanged if update.same_page => plan = UpdatePlan::hot([]),
            Self::NoEntryInTheFirstIndex => plan.entries.retain(|entry| entry.index > 0),
            Self::EntriesForHeapOnlyTuples if plan.entries.is_empty() => plan
                .entries
                .extend((0..update.table.indexes.len()).map(|index| NewEntry { index, unchanged: true })),
            _ => {}
        }
        plan
    }

    fn plan_prune(&self, facts: &PruneFacts<'_>) -> SqlResult<PrunePlan> {
        let mut tuples = facts.tuples.to_vec();
        for (_, liveness) in tuples.iter_mut().flatten() {
            if *self == Self::PrunesRecentlyDead && *liveness == Liveness::RecentlyDead {
                *liveness = Liveness::Dead;
            }
        }
        let mut facts = *facts;
        facts.tuples = &tuples;
        let mut plan = Pg18.plan_prune(&facts)?;
        plan.retain(|(at, _)| {
            *self != Self::KeepsAbortedInserts || tuples[at.index()].is_some_and(|it| it.0.updater.is_valid())
        });
        for (_, pointer) in &mut plan {
            if *self == Self::KillsRootsInsteadOfRedirecting && matches!(pointer, Pruning::Redirect(_)) {
                *pointer = Pruning::Dead;
            }
        }
        Ok(plan)
    }
}

#[test]
fn each_mistake_is_found_blind_and_replays() {
    for (mistake, invariant) in [
        (Mistake::HotWhateverChanged, "index-complete"),
        (Mistake::NoEntryInTheFirstIndex, "index-complete"),
        (Mistake::EntriesForHeapOnlyTuples, "index-sound"),
        (Mistake::PrunesRecentlyDead, "retain"),
        (Mistake::KeepsAbortedInserts, "progress"),
        (Mistake::KillsRootsInsteadOfRedirecting, "chain"),
    ] {
        // A mistake can break several invariants, and a campaign stops at the first.
        let simulator = Simulator::new().model(mistake);
        let campaigns = (1..=10).map(|seed| simulator.fuzz().seed(seed).runs(500).run().unwrap());
        let finding = campaigns
            .filter_map(|it| it.finding().cloned())
            .find(|it| it.violation().invariant() == invariant);
        let finding = finding.unwrap_or_else(|| panic!("{mistake:?} never broke {invariant}"));
        assert_eq!(simulator.replay(finding.case()).unwrap().violation().unwrap().invariant(), invariant);
        Simulator::new().model(Pg18).replay(finding.case()).unwrap().assert_holds();
    }
}
