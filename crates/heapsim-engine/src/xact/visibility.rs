//! The visibility rules, and the hint bits that each sets on its way.
//!
//! The rules differ in which hints they leave, and that difference is part of the bytes.

use heapsim_page::{CommandId, Infomask, TransactionId, TupleHeader};

use super::{MultiXacts, Snapshot, TransactionLog, XidStatus};
use crate::footprint::Tracked;

/// Whether anyone can still see a version (`HTSV_Result`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Liveness {
    /// Nobody can.
    Dead,
    /// Its deleter committed, but some snapshot may be older.
    RecentlyDead,
    /// It is committed and not deleted.
    Live,
    /// Its inserter is running.
    InsertInProgress,
    /// Its deleter is running.
    DeleteInProgress,
}

/// Whether a command may change a version (`TM_Result`, before any wait).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Modifiability {
    Free,
    Invisible,
    /// This command, or a later one of this transaction, has changed it.
    SelfModified,
    /// Some holder is running, perhaps this transaction itself.
    Held,
    /// A committed transaction updated or deleted it.
    Superseded,
}

/// Whether a version exists or may come to, counting running transactions (the dirty snapshot).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Absent,
    Present,
    /// It stays only if this inserter commits.
    BeingInserted(TransactionId),
    /// It stays only if this deleter aborts.
    BeingDeleted(TransactionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Mine,
    Running,
    Committed,
    Aborted,
}

/// What a tuple's xmax amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Deletion {
    /// No deleter that counts, and no running locker.
    None,
    /// No deleter that counts, but a running locker.
    Locked,
    Mine,
    Running,
    Committed,
}

/// What one backend knows when it judges a tuple.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) log: &'a Tracked<TransactionLog>,
    pub(crate) multis: &'a Tracked<MultiXacts>,
    /// Its transaction's xids, less those rolled back.
    pub(crate) own_xids: &'a [TransactionId],
    /// The (cmin, cmax) behind each of its combo command ids.
    pub(crate) combos: &'a [(CommandId, CommandId)],
}

impl Judge<'_> {
    fn commands(&self, header: &TupleHeader) -> (CommandId, CommandId) {
        let combo = self.combos.get(header.cid.0 as usize).filter(|_| header.has(Infomask::COMBOCID));
        combo.copied().unwrap_or((header.cid, header.cid))
    }

    /// The command that inserted a version made by this transaction.
    pub(crate) fn cmin(&self, header: &TupleHeader) -> CommandId {
        self.commands(header).0
    }

    fn cmax(&self, header: &TupleHeader) -> CommandId {
        self.commands(header).1
    }

    /// What has become of `xid`: by `snapshot`'s time if there is one, and otherwise by now.
    #[inline]
    fn fate(&self, xid: TransactionId, snapshot: Option<&Snapshot>) -> Fate {
        if self.own_xids.contains(&xid) {
            return Fate::Mine;
        }
        if snapshot.is_some_and(|snapshot| snapshot.sees_as_running(xid)) {
            return Fate::Running;
        }
        match self.log.status(xid) {
            XidStatus::InProgress | XidStatus::Committing => Fate::Running,
            XidStatus::Committed => Fate::Committed,
            XidStatus::Aborted => Fate::Aborted,
        }
    }

    /// The inserter's fate, which is hinted once it is final.
    #[inline]
    fn inserter(&self, header: &mut TupleHeader, snapshot: Option<&Snapshot>) -> Fate {
        if header.has(Infomask::XMIN_COMMITTED) {
            let too_new = snapshot.is_some_and(|snapshot| snapshot.sees_as_running(header.xmin()));
            return if too_new { Fate::Running } else { Fate::Committed };
        }
        if header.xmin_invalid() {
            return Fate::Aborted;
        }
        let fate = self.fate(header.raw_xmin, snapshot);
        match fate {
            Fate::Committed => header.infomask |= Infomask::XMIN_COMMITTED,
            Fate::Aborted => header.infomask |= Infomask::XMIN_INVALID,
            Fate::Mine | Fate::Running => {}
        }
        fate
    }

    pub(crate) fn any_holder_runs(&self, header: &TupleHeader) -> bool {
        match header.multi() {
            Some(multi) => self.multis.members(multi).iter().any(|member| self.log.is_running(member.xid)),
            None => self.log.is_running(header.raw_xmax),
        }
    }

    #[inline]
    fn deletion(&self, header: &TupleHeader) -> Deletion {
        if header.has(Infomask::XMAX_INVALID) {
            return Deletion::None;
        }
        if !header.has(Infomask::XMAX_LOCK_ONLY) {
            if header.has(Infomask::XMAX_COMMITTED) {
                return Deletion::Committed;
            }
            match self.fate(self.multis.updater(header), None) {
                Fate::Mine => return Deletion::Mine,
                Fate::Running => return Deletion::Running,
                Fate::Committed => return Deletion::Committed,
                Fate::Aborted => {}
            }
        }
        if self.any_holder_runs(header) { Deletion::Locked } else { Deletion::None }
    }

    /// [`Self::deletion`], hinted if it is final. A multixact is never hinted as committed, and is hinted
    /// as invalid only with `hint_multi`. A lock on this transaction's own insert is not hinted.
    #[inline]
    fn hinted_deletion(&self, header: &mut TupleHeader, inserter: Fate, hint_multi: bool) -> Deletion {
        let deletion = self.deletion(header);
        let is_multi = header.multi().is_some();
        let may_hint = match inserter {
            Fate::Mine => !is_multi && !header.has(Infomask::XMAX_LOCK_ONLY),
            _ => !is_multi || hint_multi,
        };
        match deletion {
            Deletion::None if may_hint => header.infomask |= Infomask::XMAX_INVALID,
            Deletion::Committed if !is_multi => header.infomask |= Infomask::XMAX_COMMITTED,
            _ => {}
        }
        deletion
    }

    /// Whether `snapshot` sees the version.
    #[inline]
    pub(crate) fn is_visible(&self, header: &mut TupleHeader, snapshot: &Snapshot) -> bool {
        let inserter = self.inserter(header, Some(snapshot));
        match inserter {
            Fate::Committed => {}
            Fate::Mine if self.cmin(header) < snapshot.cid => {}
            _ => return false,
        }
        if header.infomask.intersects(Infomask::XMAX_INVALID | Infomask::XMAX_LOCK_ONLY) {
            return true;
        }
        if header.has(Infomask::XMAX_COMMITTED) {
            return snapshot.sees_as_running(header.raw_xmax);
        }
        // Only an aborted subtransaction of ours can have deleted our own insert, and no snapshot matters.
        let fate = self.fate(self.multis.updater(header), Some(snapshot).filter(|_| inserter != Fate::Mine));
        let (hint, visible) = match fate {
            Fate::Mine => return self.cmax(header) >= snapshot.cid,
            Fate::Running => return true,
            Fate::Committed => (Infomask::XMAX_COMMITTED, false),
            Fate::Aborted => (Infomask::XMAX_INVALID, true),
        };
        if header.multi().is_none() {
            header.infomask |= hint;
        }
        visible
    }

    /// Whether the version exists or may come to.
    pub(crate) fn presence(&self, header: &mut TupleHeader) -> Presence {
        match self.inserter(header, None) {
            Fate::Aborted => Presence::Absent,
            Fate::Running => Presence::BeingInserted(header.raw_xmin),
            inserter => match self.hinted_deletion(header, inserter, false) {
                Deletion::None | Deletion::Locked => Presence::Present,
                Deletion::Running => Presence::BeingDeleted(self.multis.updater(header)),
                Deletion::Mine | Deletion::Committed => Presence::Absent,
            },
        }
    }

    /// Whether command `cid` may change the version.
    #[inline]
    pub(crate) fn modifiability(&self, header: &mut TupleHeader, cid: CommandId) -> Modifiability {
        let inserter = self.inserter(header, None);
        match inserter {
            Fate::Committed => {}
            Fate::Mine if self.cmin(header) < cid => {}
            _ => return Modifiability::Invisible,
        }
        match self.hinted_deletion(header, inserter, true) {
            Deletion::None => Modifiability::Free,
            Deletion::Mine if self.cmax(header) >= cid => Modifiability::SelfModified,
            Deletion::Mine => Modifiability::Invisible,
            Deletion::Committed if !self.any_holder_runs(header) => Modifiability::Superseded,
            Deletion::Locked | Deletion::Running | Deletion::Committed => Modifiability::Held,
        }
    }

    /// The version's state, leaving the caller to compare a recently dead one's updater with a horizon.
    #[inline(always)]
    pub(crate) fn liveness(&self, header: &mut TupleHeader) -> Liveness {
        match self.inserter(header, None) {
            Fate::Aborted => Liveness::Dead,
            Fate::Mine if self.deletion(header) == Deletion::Mine => Liveness::DeleteInProgress,
            Fate::Mine | Fate::Running => Liveness::InsertInProgress,
            Fate::Committed => match self.hinted_deletion(header, Fate::Committed, true) {
                Deletion::None | Deletion::Locked => Liveness::Live,
                Deletion::Mine | Deletion::Running => Liveness::DeleteInProgress,
                Deletion::Committed => Liveness::RecentlyDead,
            },
        }
    }
}
