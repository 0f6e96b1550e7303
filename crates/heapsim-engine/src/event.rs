//! What backends tell an observer: the logical story of a run, free of pages' contents.

use std::sync::Arc;

use heapsim_page::{ItemPointer, OffsetNumber, TransactionId};
use heapsim_scenario::{ColumnSet, Isolation, Scalar, SqlError, Value};

use crate::{BackendId, FileId, Index, Table};

/// Names what a backend is reading with: its present statement, or one of its cursors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortalId(pub(crate) u32);

impl PortalId {
    /// The present statement.
    pub const STATEMENT: Self = Self(0);
}

/// Something that a backend did. A TID is only a label for a row version here.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields are named in each variant's description")]
pub enum Event<'a> {
    /// The statement gets its view of the database now, by the rules of `isolation`.
    SnapshotNeeded { isolation: Isolation },
    /// The statement is over, and with it any snapshot of its own.
    StatementEnded,
    /// The statement failed.
    Failed(&'a SqlError),

    /// The transaction (depth 1) or one of its savepoints got an xid.
    XidAssigned { xid: TransactionId, depth: usize },
    /// The savepoints from `depth` on were merged into the level above.
    Released { depth: usize },
    /// Everything from `depth` on was undone.
    RolledBack { depth: usize },
    /// The transaction's commit record is written, so it will outlast a crash.
    CommitRecorded,
    /// The transaction committed, for every snapshot taken from now on.
    Committed,

    /// `portal` will read the `columns` of the rows of `table` that satisfy all of `filter`.
    ScanOpened { portal: PortalId, table: &'a Arc<Table>, filter: &'a [Scalar], columns: ColumnSet },
    /// It returned `row`, which came from the version at `tid` if it visited the heap.
    ScanRow { portal: PortalId, tid: Option<ItemPointer>, row: &'a [Value] },
    /// A walk along a chain went from one version to the one at `to`, on the same page.
    LinkFollowed { file: FileId, from: ItemPointer, to: OffsetNumber },
    /// It has no more rows.
    ScanExhausted { portal: PortalId },
    /// The portal is gone.
    PortalClosed { portal: PortalId },

    /// `xid` stored a new row at `tid`. COPY FREEZE has no `xid`: every snapshot sees its rows.
    Inserted { table: &'a Arc<Table>, xid: Option<TransactionId>, tid: ItemPointer, values: &'a [Value] },
    /// `xid` replaced `old` by `new`, which differs in `changes`. `set` is the statement's SET list, if that
    /// alone decided them.
    Updated {
        table: &'a Arc<Table>,
        xid: TransactionId,
        old: ItemPointer,
        new: ItemPointer,
        changes: &'a [(usize, Value)],
        set: &'a [(usize, Scalar)],
    },
    /// `xid` deleted the version at `tid`.
    Deleted { table: &'a Arc<Table>, xid: TransactionId, tid: ItemPointer },
    /// The version just stored at `tid` has all its index entries, and passed the unique checks.
    Indexed { table: &'a Arc<Table>, tid: ItemPointer },
    /// The speculative insert at `tid` never happened.
    Withdrawn { table: &'a Arc<Table>, tid: ItemPointer },
    /// The statement is to change, by whatever means, each row of `table` that it sees and that satisfies
    /// `filter`. An UPDATE has a `set`, and then `triggers` over the new row followed by the old.
    WriteIntended {
        table: &'a Arc<Table>,
        filter: &'a [Scalar],
        set: &'a [(usize, Scalar)],
        triggers: &'a [(usize, Scalar)],
    },
    /// It believes that it has.
    WriteDone,
    /// The transaction wants to lock or change the row that has a version at `tid`.
    LockRequested { table: &'a Arc<Table>, tid: ItemPointer },
    /// The version at `tid` was refused because `index` already has `key`.
    DuplicateKey { table: &'a Arc<Table>, index: &'a Arc<Index>, tid: ItemPointer, key: &'a [Value] },

    /// VACUUM is about to compute its horizon for `table`.
    VacuumStarted { table: &'a Arc<Table> },
    /// VACUUM is done with `table`. With `must_clean_indexes`, it was not allowed to leave dead slots.
    VacuumFinished { table: &'a Arc<Table>, must_clean_indexes: bool },

    /// The primary has crashed and recovered. All since the last flush of the WAL never happened.
    Crashed,
    /// The backend is on the standby from now on.
    MovedToStandby,
    /// These xids have committed, for every snapshot taken on the standby from now on.
    CommitReplayed { xids: &'a [TransactionId] },
    /// Replay has ended the backend's transaction on the standby.
    Cancelled,
}

impl Event<'_> {
    /// Whether it only says how a scan is getting on, which has no bearing on any other backend.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::ScanRow { .. } | Self::LinkFollowed { .. } | Self::ScanExhausted { .. })
    }
}

/// Listens to a run. It cannot change it.
pub trait Observer {
    /// Called as `backend` does `event`.
    fn observe(&mut self, backend: BackendId, event: Event<'_>);
}

/// The observer that ignores everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unobserved;

impl Observer for Unobserved {
    fn observe(&mut self, _: BackendId, _: Event<'_>) {}
}
