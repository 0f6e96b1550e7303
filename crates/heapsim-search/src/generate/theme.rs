//! The part of the heap that a run leans on.
//!
//! A deep state needs a schema, operations and pauses that suit each other, and independent draws rarely give
//! all three. A theme only shifts the odds. It names a subsystem, never a bug, and a seventh of runs have none.

use heapsim_engine::Point;

use super::Scale;
use super::mix::Operation;
use crate::Choices;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Theme {
    Anything,
    /// A handful of rows that everyone locks, updates and fails to update.
    Contention,
    /// Indexes with many leaves, which split, empty and are used again.
    Leaves,
    /// Short transactions, so that pages keep becoming all-visible and ceasing to be.
    VisibilityMap,
    /// Indexes that come and go while the table is written.
    Builds,
    /// A few rows under several indexes, with expressions and predicates, whose keys change back and forth.
    Keys,
    /// Transactions that lock, change, delete and insert the same few wide rows, and wait for each other.
    Locks,
}

impl Theme {
    pub(crate) fn draw(choices: &mut dyn Choices) -> Self {
        let themes = [
            Self::Anything,
            Self::Contention,
            Self::Leaves,
            Self::VisibilityMap,
            Self::Builds,
            Self::Keys,
            Self::Locks,
        ];
        themes[choices.weighted(&[4, 5, 7, 4, 2, 3, 3])]
    }

    /// Most miniatures have leaves. Shapes say little of those, so the corpus does not bring a campaign back to them.
    pub(crate) fn draw_for(scale: Scale, choices: &mut dyn Choices) -> Self {
        if scale == Scale::Miniature && choices.one_in(2) { Self::Leaves } else { Self::draw(choices) }
    }

    /// The operations that belong to it, if not all do.
    pub(super) fn operations(self) -> Option<&'static [Operation]> {
        use Operation::*;
        Some(match self {
            Self::Anything => return None,
            Self::Contention => &[LockRows, UpdateUnindexed, UpdateAny, InsertOne, Upsert, Select, Savepoint],
            Self::Leaves => &[InsertMany, UpdateAny, UpdateId, Delete, Select, Cursor, Upsert],
            Self::VisibilityMap => &[UpdateAny, UpdateUnindexed, Delete, InsertOne, Select, Cursor],
            Self::Builds => &[
                CreateIndex,
                DropIndex,
                Redefine,
                UpdateKey,
                UpdateUnindexed,
                UpdateAny,
                InsertMany,
                Delete,
                Select,
            ],
            Self::Keys => &[UpdateKey, UpdateUnindexed, Select, Cursor, ChoosePlan, Upsert, UpdateId],
            Self::Locks => &[
                LockRows,
                LockingCursor,
                UpdateUnindexed,
                UpdateAny,
                UpdateId,
                Delete,
                Upsert,
                InsertFromTable,
                Begin,
                Savepoint,
                LockTable,
            ],
        })
    }

    /// The pause points that belong to it.
    pub(crate) fn points(self) -> &'static [Point] {
        use Point::*;
        match self {
            Self::Anything => &[],
            Self::Contention => &[
                UpdateTuple,
                LockTuple,
                FollowUpdate,
                CheckConflict,
                FinishSpeculation,
                EndTransaction,
                EndAbort,
                JudgeTuple,
                VacuumScanPage,
            ],
            Self::Leaves => &[
                ReadLeaf,
                KillEntries,
                InsertEntry,
                VacuumIndexPage,
                VacuumDeleteLeaf,
                InsertDownlink,
                VacuumUnlinkLeaf,
                FetchConflict,
            ],
            Self::VisibilityMap => {
                &[TestMap, PrunePage, InsertTuple, PlaceVersion, FillPage, VacuumScanPage, VacuumFreeSlots]
            }
            Self::Builds => &[BuildPhase, BuildReadPage, InsertEntry, SummarizePage],
            Self::Keys => &[FetchTuple, InsertEntry, UpdateTuple, JudgeTuple],
            Self::Locks => &[
                PlaceVersion,
                DeleteTuple,
                LockTuple,
                FollowUpdate,
                InsertTuple,
                InsertEntry,
                RecordCommit,
                EndAbort,
            ],
        }
    }
}
