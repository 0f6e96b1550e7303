//! The removal horizon, and each backend's lazily refreshed idea of it.

use heapsim_page::TransactionId;

use crate::Mark;
use crate::context::Cx;

/// `GlobalVisState`: bounds on the horizon, which save most tests from computing it.
///
/// A backend recomputes only when an xid falls between the bounds and its own snapshots have moved on since
/// the last time. So it may keep a version that is already removable, which shows in the pages.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct GlobalVis {
    /// Deletions by older xids are visible to all.
    maybe_needed: TransactionId,
    /// Deletions by this xid and newer ones are not.
    definitely_needed: TransactionId,
    /// `RecentXmin`: the xmin of the last snapshot taken.
    pub(crate) recent_xmin: TransactionId,
    /// What `recent_xmin` was when the horizon was last computed.
    computed_at: Option<TransactionId>,
}

impl GlobalVis {
    pub(crate) fn new(first_xid: TransactionId) -> Self {
        Self {
            maybe_needed: first_xid,
            definitely_needed: first_xid,
            recent_xmin: first_xid,
            computed_at: None,
        }
    }

    pub(super) fn note_snapshot(&mut self, xmin: TransactionId) {
        self.recent_xmin = xmin;
        self.definitely_needed = self.definitely_needed.newer(xmin);
    }
}

impl Cx<'_> {
    /// `OldestXmin`: no snapshot, now or later, sees an older xid as running.
    pub(crate) fn compute_horizon(&mut self) -> TransactionId {
        let holders = self.db.procs().filter(|(_, proc)| !proc.in_vacuum);
        let held = holders.flat_map(|(_, proc)| proc.xmin.into_iter().chain(proc.xids.first().copied()));
        let horizon = held.fold(self.db.log.completed_end(), TransactionId::older);
        let vis = &mut self.session.vis;
        vis.maybe_needed = horizon;
        vis.definitely_needed = vis.definitely_needed.newer(horizon);
        vis.computed_at = Some(vis.recent_xmin);
        horizon
    }

    /// Whether this backend knows that everyone sees `xid` as ended.
    #[inline]
    pub(crate) fn is_removable(&mut self, xid: TransactionId) -> bool {
        let vis = self.session.vis;
        if xid.precedes(vis.maybe_needed) {
            return true;
        }
        if !xid.precedes(vis.definitely_needed) || vis.computed_at == Some(vis.recent_xmin) {
            return false;
        }
        self.mark(Mark::HorizonRefreshed);
        xid.precedes(self.compute_horizon())
    }
}
