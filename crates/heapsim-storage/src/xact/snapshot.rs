//! MVCC snapshots.

use heapsim_page::{CommandId, TransactionId};
use heapsim_scenario::Isolation;
use smallvec::SmallVec;

use crate::{Cx, Event};

/// `SnapshotData`, for MVCC.
#[derive(Clone, Debug, Hash)]
pub struct Snapshot {
    /// Every older xid had ended.
    pub xmin: TransactionId,
    /// This xid and all newer ones had not.
    xmax: TransactionId,
    /// The xids in between that others were running, subtransactions included.
    running: SmallVec<[TransactionId; 4]>,
    /// Of its own transaction, it sees the commands before this one.
    pub cid: CommandId,
}

impl Snapshot {
    /// The snapshot of a backend whose own xid is `own`, when one past the newest ended xid is `xmax` and
    /// the others are running these lists of xids.
    pub(crate) fn new<'a>(
        xmax: TransactionId,
        own: Option<TransactionId>,
        others: impl Iterator<Item = &'a [TransactionId]>,
        cid: CommandId,
    ) -> Self {
        let mut snapshot =
            Self { xmin: own.map_or(xmax, |own| xmax.older(own)), xmax, running: SmallVec::new(), cid };
        for xids in others.filter(|xids| xids.first().is_some_and(|top| top.precedes(xmax))) {
            snapshot.xmin = snapshot.xmin.older(xids[0]);
            snapshot.running.extend_from_slice(xids);
        }
        snapshot
    }

    /// It as `pg_current_snapshot` shows it. `is_top_level` tells a transaction's xid from a savepoint's.
    pub fn show(&self, log: &super::TransactionLog, is_top_level: impl Fn(TransactionId) -> bool) -> String {
        let mut running: Vec<_> =
            self.running.iter().filter(|it| is_top_level(**it)).map(|it| log.widen(*it).0).collect();
        running.sort_unstable();
        let running: Vec<_> = running.iter().map(u64::to_string).collect();
        format!("{}:{}:{}", log.widen(self.xmin).0, log.widen(self.xmax).0, running.join(","))
    }

    /// `XidInMVCCSnapshot`: whether `xid` had not ended when the snapshot was taken.
    #[inline]
    pub(crate) fn xid_in_mvcc_snapshot(&self, xid: TransactionId) -> bool {
        !xid.precedes(self.xmin) && (!xid.precedes(self.xmax) || self.running.contains(&xid))
    }
}

/// `GetSnapshotData`: a snapshot of this moment. It holds back the horizon until the backend's xmin is reset.
pub fn get_snapshot_data(cx: &mut Cx<'_>) -> Snapshot {
    let others = cx.db.procs().filter(|(backend, proc)| *backend != cx.id && !proc.in_vacuum).map(|it| it.1);
    let (xmax, own) = (cx.db.log.completed_end(), cx.proc().xids.first().copied());
    let mut snapshot =
        Snapshot::new(xmax, own, others.clone().map(|proc| &proc.xids[..]), cx.session.txn.cid);
    // Once a list has overflowed, a subtransaction counts as running if its top-level transaction does, even an aborted one.
    let listed = others.filter(|proc| proc.xids.first().is_some_and(|top| top.precedes(xmax)));
    let has_overflowed = listed.clone().any(|proc| proc.has_overflowed);
    snapshot
        .running
        .extend(listed.filter(|_| has_overflowed).flat_map(|proc| proc.aborted_xids.iter().copied()));
    cx.proc_mut().xmin.get_or_insert(snapshot.xmin);
    cx.session.vis.note_snapshot(snapshot.xmin);
    snapshot
}

/// `GetTransactionSnapshot`: the snapshot for a statement, as the isolation level wants it.
pub fn get_transaction_snapshot(cx: &mut Cx<'_>) -> Snapshot {
    if let Some(remote) = cx.model().remote(cx.probe) {
        cx.session.txn.isolation = remote.isolation;
    }
    let isolation = cx.session.txn.isolation;
    cx.emit(Event::SnapshotNeeded { isolation });
    cx.session.txn.took_snapshot = true;
    if let Some(first) = &cx.session.txn.snapshot {
        return Snapshot { cid: cx.session.txn.cid, ..first.clone() };
    }
    let snapshot = get_snapshot_data(cx);
    if isolation == Isolation::RepeatableRead {
        cx.session.txn.snapshot = Some(snapshot.clone());
    }
    snapshot
}

/// `SnapshotResetXmin`: lets the horizon pass all of this backend's snapshots except the transaction's and `kept`.
pub fn snapshot_reset_xmin(cx: &mut Cx<'_>, kept: impl IntoIterator<Item = TransactionId>) {
    let first = cx.session.txn.snapshot.as_ref().map(|snapshot| snapshot.xmin);
    let xmin = first.into_iter().chain(kept).reduce(TransactionId::older);
    if xmin != cx.proc().xmin {
        cx.proc_mut().xmin = xmin;
    }
}
