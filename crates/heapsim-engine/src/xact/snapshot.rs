//! MVCC snapshots.

use heapsim_page::{CommandId, TransactionId};
use heapsim_scenario::Isolation;
use smallvec::SmallVec;

use crate::Event;
use crate::context::Cx;

#[derive(Clone, Debug, Hash)]
pub(crate) struct Snapshot {
    /// Every older xid had ended.
    pub(crate) xmin: TransactionId,
    /// This xid and all newer ones had not.
    xmax: TransactionId,
    /// The xids in between that others were running, subtransactions included.
    running: SmallVec<[TransactionId; 4]>,
    /// Of its own transaction, it sees the commands before this one.
    pub(crate) cid: CommandId,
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

    /// Whether `xid` had not ended when the snapshot was taken.
    #[inline]
    pub(crate) fn sees_as_running(&self, xid: TransactionId) -> bool {
        !xid.precedes(self.xmin) && (!xid.precedes(self.xmax) || self.running.contains(&xid))
    }
}

impl Cx<'_> {
    /// A snapshot of this moment. It holds back the horizon until the backend's xmin is reset.
    pub(crate) fn fresh_snapshot(&mut self) -> Snapshot {
        let others = self.db.procs().filter(|(backend, proc)| *backend != self.id && !proc.in_vacuum);
        let (xmax, own) = (self.db.log.completed_end(), self.proc().xids.first().copied());
        let snapshot = Snapshot::new(xmax, own, others.map(|(_, proc)| &proc.xids[..]), self.session.txn.cid);
        self.proc_mut().xmin.get_or_insert(snapshot.xmin);
        self.session.vis.note_snapshot(snapshot.xmin);
        snapshot
    }

    /// The snapshot for a statement, as the isolation level wants it.
    pub(crate) fn statement_snapshot(&mut self) -> Snapshot {
        if let Some(remote) = self.model().remote(self.probe) {
            self.session.txn.isolation = remote.isolation;
        }
        let isolation = self.session.txn.isolation;
        self.emit(Event::SnapshotNeeded { isolation });
        self.session.txn.took_snapshot = true;
        if let Some(first) = &self.session.txn.snapshot {
            return Snapshot { cid: self.session.txn.cid, ..first.clone() };
        }
        let snapshot = self.fresh_snapshot();
        if isolation == Isolation::RepeatableRead {
            self.session.txn.snapshot = Some(snapshot.clone());
        }
        snapshot
    }

    /// Lets the horizon pass all of this backend's snapshots except the transaction's and `kept`.
    pub(crate) fn reset_xmin(&mut self, kept: impl IntoIterator<Item = TransactionId>) {
        let first = self.session.txn.snapshot.as_ref().map(|snapshot| snapshot.xmin);
        let xmin = first.into_iter().chain(kept).reduce(TransactionId::older);
        if xmin != self.proc().xmin {
            self.proc_mut().xmin = xmin;
        }
    }
}
