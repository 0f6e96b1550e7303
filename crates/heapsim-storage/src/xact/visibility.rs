//! The visibility rules, and the hint bits that each sets on its way.
//!
//! The rules differ in which hints they leave, and that difference is part of the bytes.

use std::cell::Cell;

use heapsim_page::{CommandId, Infomask, MultiXactId, TransactionId, TupleHeader};

use super::log::{TransactionLog, XidStatus};
use super::multixact::MultiXacts;
use super::snapshot::Snapshot;
use crate::Tracked;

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
pub(crate) enum TmResult {
    Ok,
    Invisible,
    /// This command, or a later one of this transaction, has changed it.
    SelfModified,
    /// Some holder is running, perhaps this transaction itself.
    BeingModified,
    /// A committed transaction updated or deleted it.
    Updated,
}

/// Whether a version exists or may come to, counting running transactions (the dirty snapshot).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirtyResult {
    /// It does not exist.
    Absent,
    /// It exists.
    Present,
    /// It stays only if this inserter commits.
    BeingInserted(TransactionId),
    /// It stays only if this deleter aborts.
    BeingDeleted(TransactionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum XidState {
    Mine,
    Running,
    Committed,
    Aborted,
}

/// What a tuple's xmax amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum XmaxState {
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
pub struct TupleVisibility<'a> {
    pub(crate) log: &'a Tracked<TransactionLog>,
    pub(crate) multis: &'a Tracked<MultiXacts>,
    /// Its transaction's xids, less those rolled back.
    pub(crate) own_xids: &'a [TransactionId],
    /// The (cmin, cmax) behind each of its combo command ids.
    pub(crate) combos: &'a [(CommandId, CommandId)],
    /// Where a rule notes the multixact whose members it has read.
    pub(crate) read_multi: &'a Cell<Option<MultiXactId>>,
}

impl TupleVisibility<'_> {
    fn commands(&self, header: &TupleHeader) -> (CommandId, CommandId) {
        let combo = self.combos.get(header.cid.0 as usize).filter(|_| header.has(Infomask::COMBOCID));
        combo.copied().unwrap_or((header.cid, header.cid))
    }

    /// The command that inserted a version made by this transaction.
    pub(crate) fn cmin(&self, header: &TupleHeader) -> CommandId {
        self.commands(header).0
    }

    /// The command that deleted a version, if this transaction did.
    pub fn cmax(&self, header: &TupleHeader) -> CommandId {
        self.commands(header).1
    }

    /// What has become of `xid`: by `snapshot`'s time if there is one, and otherwise by now.
    #[inline]
    fn fate(&self, xid: TransactionId, snapshot: Option<&Snapshot>) -> XidState {
        if self.own_xids.contains(&xid) {
            return XidState::Mine;
        }
        if snapshot.is_some_and(|snapshot| snapshot.xid_in_mvcc_snapshot(xid)) {
            return XidState::Running;
        }
        match self.log.status(xid) {
            XidStatus::InProgress | XidStatus::Committing | XidStatus::Aborting => XidState::Running,
            XidStatus::Committed => XidState::Committed,
            XidStatus::Aborted => XidState::Aborted,
        }
    }

    /// The inserter's fate, which is hinted once it is final.
    #[inline]
    fn inserter(&self, header: &mut TupleHeader, snapshot: Option<&Snapshot>) -> XidState {
        if header.has(Infomask::XMIN_COMMITTED) {
            let too_new = snapshot.is_some_and(|snapshot| snapshot.xid_in_mvcc_snapshot(header.xmin()));
            return if too_new { XidState::Running } else { XidState::Committed };
        }
        if header.xmin_invalid() {
            return XidState::Aborted;
        }
        let fate = self.fate(header.raw_xmin, snapshot);
        match fate {
            XidState::Committed => header.infomask |= Infomask::XMIN_COMMITTED,
            XidState::Aborted => header.infomask |= Infomask::XMIN_INVALID,
            XidState::Mine | XidState::Running => {}
        }
        fate
    }

    /// `HeapTupleHeaderGetUpdateXid`
    #[inline]
    fn updater(&self, header: &TupleHeader) -> TransactionId {
        self.read_multi.set(header.multi());
        self.multis.updater(header)
    }

    /// `UpdateXmaxHintBits`: hints a plain xmax whose transaction has been waited out.
    pub(crate) fn update_xmax_hint_bits(&self, header: &mut TupleHeader) {
        self.hinted_deletion(header, XidState::Committed, false);
    }

    pub(crate) fn any_holder_runs(&self, header: &TupleHeader) -> bool {
        self.read_multi.set(header.multi());
        match header.multi() {
            Some(multi) => self.multis.members(multi).iter().any(|member| self.log.is_running(member.xid)),
            None => self.log.is_running(header.raw_xmax),
        }
    }

    #[inline]
    fn deletion(&self, header: &TupleHeader) -> XmaxState {
        if header.has(Infomask::XMAX_INVALID) {
            return XmaxState::None;
        }
        if !header.has(Infomask::XMAX_LOCK_ONLY) {
            if header.has(Infomask::XMAX_COMMITTED) {
                return XmaxState::Committed;
            }
            match self.fate(self.updater(header), None) {
                XidState::Mine => return XmaxState::Mine,
                XidState::Running => return XmaxState::Running,
                XidState::Committed => return XmaxState::Committed,
                XidState::Aborted => {}
            }
        }
        if self.any_holder_runs(header) { XmaxState::Locked } else { XmaxState::None }
    }

    /// [`Self::deletion`], hinted if it is final. A multixact is never hinted as committed, and is hinted
    /// as invalid only with `hint_multi`. A lock on this transaction's own insert is not hinted.
    #[inline]
    fn hinted_deletion(&self, header: &mut TupleHeader, inserter: XidState, hint_multi: bool) -> XmaxState {
        let deletion = self.deletion(header);
        let is_multi = header.multi().is_some();
        let may_hint = match inserter {
            XidState::Mine => !is_multi && !header.has(Infomask::XMAX_LOCK_ONLY),
            _ => !is_multi || hint_multi,
        };
        match deletion {
            XmaxState::None if may_hint => header.infomask |= Infomask::XMAX_INVALID,
            XmaxState::Committed if !is_multi => header.infomask |= Infomask::XMAX_COMMITTED,
            _ => {}
        }
        deletion
    }

    /// `HeapTupleSatisfiesMVCC`: whether `snapshot` sees the version.
    #[inline]
    pub fn satisfies_mvcc(&self, header: &mut TupleHeader, snapshot: &Snapshot) -> bool {
        let inserter = self.inserter(header, Some(snapshot));
        match inserter {
            XidState::Committed => {}
            XidState::Mine if self.cmin(header) < snapshot.cid => {}
            _ => return false,
        }
        if header.infomask.intersects(Infomask::XMAX_INVALID | Infomask::XMAX_LOCK_ONLY) {
            return true;
        }
        if header.has(Infomask::XMAX_COMMITTED) {
            return snapshot.xid_in_mvcc_snapshot(header.raw_xmax);
        }
        // Only an aborted subtransaction of ours can have deleted our own insert, and no snapshot matters.
        let fate = self.fate(self.updater(header), Some(snapshot).filter(|_| inserter != XidState::Mine));
        let (hint, visible) = match fate {
            XidState::Mine => return self.cmax(header) >= snapshot.cid,
            XidState::Running => return true,
            XidState::Committed => (Infomask::XMAX_COMMITTED, false),
            XidState::Aborted => (Infomask::XMAX_INVALID, true),
        };
        if header.multi().is_none() {
            header.infomask |= hint;
        }
        visible
    }

    /// `HeapTupleSatisfiesDirty`: whether the version exists or may come to.
    pub fn satisfies_dirty(&self, header: &mut TupleHeader) -> DirtyResult {
        match self.inserter(header, None) {
            XidState::Aborted => DirtyResult::Absent,
            XidState::Running => DirtyResult::BeingInserted(header.raw_xmin),
            inserter => match self.hinted_deletion(header, inserter, false) {
                XmaxState::None | XmaxState::Locked => DirtyResult::Present,
                XmaxState::Running => DirtyResult::BeingDeleted(self.updater(header)),
                XmaxState::Mine | XmaxState::Committed => DirtyResult::Absent,
            },
        }
    }

    /// `HeapTupleSatisfiesUpdate`: whether command `cid` may change the version.
    #[inline]
    pub(crate) fn satisfies_update(&self, header: &mut TupleHeader, cid: CommandId) -> TmResult {
        let inserter = self.inserter(header, None);
        match inserter {
            XidState::Committed => {}
            XidState::Mine if self.cmin(header) < cid => {}
            _ => return TmResult::Invisible,
        }
        match self.hinted_deletion(header, inserter, true) {
            XmaxState::None => TmResult::Ok,
            XmaxState::Mine if self.cmax(header) >= cid => TmResult::SelfModified,
            XmaxState::Mine => TmResult::Invisible,
            XmaxState::Committed if !self.any_holder_runs(header) => TmResult::Updated,
            XmaxState::Locked | XmaxState::Running | XmaxState::Committed => TmResult::BeingModified,
        }
    }

    /// `HeapTupleSatisfiesVacuumHorizon`: the version's state, leaving the caller to compare a recently dead one's updater with a horizon.
    #[inline(always)]
    pub fn satisfies_vacuum_horizon(&self, header: &mut TupleHeader) -> Liveness {
        match self.inserter(header, None) {
            XidState::Aborted => Liveness::Dead,
            XidState::Mine if self.deletion(header) == XmaxState::Mine => Liveness::DeleteInProgress,
            XidState::Mine | XidState::Running => Liveness::InsertInProgress,
            XidState::Committed => match self.hinted_deletion(header, XidState::Committed, true) {
                XmaxState::None | XmaxState::Locked => Liveness::Live,
                XmaxState::Mine | XmaxState::Running => Liveness::DeleteInProgress,
                XmaxState::Committed => Liveness::RecentlyDead,
            },
        }
    }
}
