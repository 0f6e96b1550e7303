//! What may happen next in a branch, and how likely each thing is while the sessions stand as they do.

use super::feature::Feature;
use super::mix::Operation::*;
use super::mix::{Mix, Operation};
use super::odds::NEVER;
use super::phase::Phase;
use super::sequel::Seen;
use super::session::Cue;
use crate::Choices;

/// Something for one of the sessions to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    /// An idle session gets new steps.
    Give(Actor, Cue),
    /// A use of the run's feature, or one of the design's own statements.
    Special(Actor),
    /// A checkpoint, a crash or replay.
    ServerCall,
    /// The standby replays all that the primary has done.
    CatchUp,
    /// A session that is in a step goes on.
    GoOn,
}

/// Which sessions a deed is for, if any of them is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    /// One that is in a transaction block.
    Holder,
    /// One that is not.
    Outsider,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Act {
    pub(crate) deed: Deed,
    /// Whether it is to stop inside a statement.
    pub(crate) pauses: bool,
}

/// The writes in a table of a few rows, with their weights.
const ROW_WRITES: &[(Operation, u32)] = &[
    (UpdateUnindexed, 6),
    (UpdateAny, 3),
    (UpdateKey, 4),
    (UpdateId, 1),
    (Delete, 3),
    (InsertOne, 2),
    (InsertMany, 1),
    (Upsert, 2),
];
/// Those that fill and empty the leaves of an index.
const LEAF_WRITES: &[(Operation, u32)] =
    &[(UpdateAny, 1), (UpdateKey, 3), (Delete, 3), (InsertOne, 3), (InsertMany, 6), (Upsert, 1)];

/// What a run has to work with.
#[derive(Clone, Copy)]
pub(super) struct Props {
    pub(super) mix: Mix,
    /// Whether the run has a feature or a workload.
    pub(super) has_special: bool,
    pub(super) has_standby: bool,
    pub(super) has_server_calls: bool,
    /// The features that the table can be rebuilt with.
    pub(super) rebuilds: &'static [Feature],
    /// Whether an index has many leaves.
    pub(super) has_leaves: bool,
    /// Whether few of the table's rows are left.
    pub(super) is_drained: bool,
}

impl Props {
    /// Among a few rows, an operation of the run's mix is three times as likely as another.
    fn weight(&self, operation: Operation, weight: u32) -> u32 {
        weight * if self.mix.weight(operation) > 1 && !self.has_leaves { 3 } else { 1 }
    }

    fn write(&self, phase: Phase, choices: &mut dyn Choices) -> Operation {
        let writes = if self.has_leaves { LEAF_WRITES } else { ROW_WRITES };
        let weight = |&(operation, weight): &(Operation, u32)| match operation {
            Delete if phase == Phase::Reuse => 1,
            InsertOne | InsertMany if phase == Phase::Reuse => 2 * self.weight(operation, weight),
            _ => self.weight(operation, weight),
        };
        let weights: Vec<_> = writes.iter().map(weight).collect();
        writes[choices.weighted(&weights)].0
    }

    fn rebuild(&self, choices: &mut dyn Choices) -> Cue {
        match self.rebuilds {
            [_, ..] if !choices.one_in(3) => Cue::Exercise(choices.pick(self.rebuilds)),
            _ => Cue::Operate(choices.pick(&[CreateIndex, CreateIndex, CreateIndex, Redefine])),
        }
    }

    /// The deeds of a phase, each with its weight, and with how seldom it pauses.
    fn deeds(&self, phase: Phase, seen: &[Seen], choices: &mut dyn Choices) -> Vec<(Deed, u32, u32)> {
        use Actor::{Holder, Outsider};
        use Deed::Give;
        let [rows, leaves, special, calls] =
            [!self.has_leaves, self.has_leaves, self.has_special, self.has_server_calls].map(u32::from);
        let may_write =
            |it: &Seen| !it.is_busy && it.held.transaction_block && !it.held.connection_to_standby;
        let holder = u32::from(seen.iter().any(may_write));
        let (builds, locks) = (rows * self.weight(CreateIndex, 1), rows * self.weight(LockRows, 1));
        let (write, other) = (self.write(phase, choices), self.mix.pick(choices));
        let vacuum = u32::from(!seen.iter().any(|it| it.is_vacuuming));
        let unhindered = if seen.iter().any(|it| it.held.table_lock) { 1 } else { 8 };
        match phase {
            Phase::Calm => vec![
                (Give(Outsider, Cue::Operate(write)), 12, NEVER),
                (Give(Outsider, Cue::Refill), 24 * u32::from(self.is_drained), NEVER),
                (Give(Outsider, Cue::Operate(Vacuum)), 2, NEVER),
                (Give(Outsider, Cue::Operate(other)), 1, NEVER),
                (Deed::Special(Outsider), 4 * special, NEVER),
                (Deed::ServerCall, 3 * calls, NEVER),
            ],
            Phase::Hold => vec![
                (Give(Outsider, Cue::Begin(write)), 1 + 7 * rows, 6),
                (Give(Outsider, Cue::Operate(write)), 6 - 2 * leaves, 1),
                (Give(Outsider, Cue::Widen), 2 * rows, 1),
                (Give(Outsider, Cue::Operate(Upsert)), 2 * rows, 1),
                (Give(Outsider, Cue::Begin(LockRows)), 4 * locks, 4),
                (Give(Outsider, Cue::Begin(TakeXid)), 6 * rows, NEVER),
                (Give(Outsider, Cue::TakeSnapshot), 1 + 6 * rows + 6 * u32::from(self.has_standby), NEVER),
                (Give(Outsider, Cue::Park), 3 + 9 * leaves, 8),
                (Give(Outsider, Cue::Scan), 1 + 19 * leaves, 1),
                (Give(Outsider, Cue::Operate(Select)), 1, 1),
                (Give(Outsider, Cue::Operate(Vacuum)), 4 * vacuum, 1),
                (Give(Outsider, self.rebuild(choices)), builds, 1),
                (Give(Outsider, Cue::Begin(other)), 1, 3),
                (Deed::Special(Outsider), 3 * special, 1),
            ],
            Phase::Change | Phase::Reuse => vec![
                (Give(Outsider, Cue::Operate(write)), 16, 12),
                (Give(Holder, Cue::Operate(write)), holder * (2 + 10 * rows), 12),
                (Give(Holder, Cue::Finish(write)), holder * rows * 5, NEVER),
                (Give(Holder, Cue::Widen), holder * rows * 4, 12),
                (Give(Outsider, Cue::Widen), rows * 4, 12),
                (Give(Holder, Cue::Operate(LockRows)), holder * locks, 8),
                (Give(Outsider, Cue::Operate(other)), 1, 4),
                (Give(Holder, Cue::Operate(other)), holder, 4),
                (Deed::Special(if choices.one_in(2) { Holder } else { Outsider }), 6 * special, 4),
            ],
            Phase::End => vec![(Give(Holder, Cue::End), 1, 6)],
            Phase::Clean => vec![
                (Give(Outsider, Cue::Operate(Vacuum)), 20 * vacuum, 2 + 2 * leaves),
                (Give(Outsider, Cue::Recycle), 6 * leaves * vacuum, NEVER),
                (Give(Outsider, Cue::Operate(Select)), 1 + rows, NEVER),
                (Give(Outsider, self.rebuild(choices)), (builds + rows) * unhindered, 6),
                (Give(Holder, self.rebuild(choices)), holder * (builds + rows), NEVER),
                (Deed::Special(Outsider), 4 * special, 4),
                (Deed::ServerCall, calls * if self.has_standby { 3 } else { 24 }, 6),
                (Deed::CatchUp, 6 * u32::from(self.has_standby), 4),
            ],
            Phase::GoOn => {
                vec![(Deed::GoOn, 1, if seen.iter().filter(|it| it.is_open()).count() > 1 { 2 } else { 1 })]
            }
        }
    }

    pub(super) fn draw(&self, phase: Phase, seen: &[Seen], choices: &mut dyn Choices) -> Act {
        let busy = seen.iter().filter(|it| it.is_busy).count();
        let deeds = self.deeds(phase, seen, choices);
        let (deed, _, pauses_one_in) =
            deeds[choices.weighted(&deeds.iter().map(|it| it.1).collect::<Vec<_>>())];
        Act { deed, pauses: (busy < 2 || deed == Deed::GoOn) && choices.one_in(pauses_one_in) }
    }
}
