//! Logging what pruning, freezing and setting the map did to a page.

use heapsim_page::{BlockNumber, Infomask, TransactionId, TupleHeader};

use crate::context::Cx;
use crate::model::{PruneHorizons, Pruning};
use crate::wal::{Effect, Logged};
use crate::xact::XidStatus;
use crate::{ChainLink, Fault, PrunePlan, RecordKind, Table};

/// The changes to one page that have been staged and not yet logged.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PruneRecord {
    /// The bytes that describe them.
    data: usize,
    /// The newest deleter of a removed version.
    pub(super) removed: Option<TransactionId>,
    pub(crate) frozen: Option<TransactionId>,
}

/// That a page is all-visible.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Visible {
    pub(crate) is_frozen: bool,
    /// Its newest xmin that was not frozen already.
    pub(crate) newest_xmin: Option<TransactionId>,
}

pub(crate) fn newest_xmin<'a>(headers: impl Iterator<Item = &'a TupleHeader>) -> Option<TransactionId> {
    headers.map(TupleHeader::xmin).filter(|xid| xid.is_normal()).reduce(TransactionId::newer)
}

impl PruneRecord {
    /// Adds a list of `count` things of `size` bytes.
    pub(crate) fn add_list(&mut self, count: usize, size: usize) {
        self.data += if count > 0 { 2 + count * size } else { 0 };
    }

    pub(super) fn add_plan(&mut self, plan: &PrunePlan) {
        let count = |kind: Pruning| plan.iter().filter(|it| it.1 == kind).count();
        let (dead, unused) = (count(Pruning::Dead), count(Pruning::Unused));
        [(dead, 2), (unused, 2), (plan.len() - dead - unused, 4)]
            .into_iter()
            .for_each(|(count, size)| self.add_list(count, size));
    }

    /// Adds the headers that freezing changed. Those that came out alike share one description.
    pub(super) fn add_frozen(&mut self, headers: &[TupleHeader]) {
        let mut plans: Vec<_> =
            headers.iter().map(|it| (it.raw_xmax.0, it.infomask.bits(), it.infomask2.bits())).collect();
        plans.sort_unstable();
        plans.dedup();
        self.data += if headers.is_empty() { 0 } else { 4 + 12 * plans.len() + 2 * headers.len() };
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.data == 0
    }
}

impl Cx<'_> {
    /// The deleter of a dead version, if any snapshot can ever have seen that version.
    #[inline]
    pub(super) fn removal_horizon(&self, link: &ChainLink) -> Option<TransactionId> {
        let (header, deleter) = (&link.header, link.updater);
        let was_seen = header.has(Infomask::XMIN_COMMITTED)
            || self.db.log.status(header.raw_xmin) == XidStatus::Committed;
        Some(deleter).filter(|it| was_seen && it.is_normal() && *it != header.xmin())
    }

    /// Logs `record`, and marks the page if it is `visible`.
    pub(crate) fn log_prune(
        &mut self,
        kind: RecordKind,
        table: &Table,
        block: BlockNumber,
        record: PruneRecord,
        visible: Option<Visible>,
    ) {
        let is_merged = visible.is_some() && self.model().map_rules(self.probe).has_one_record;
        let merged = visible.filter(|_| is_merged);
        merged.iter().for_each(|it| self.set_all_visible(table.file, block, it.is_frozen));
        if is_merged || !record.is_empty() {
            let (removed, frozen, probe) = (record.removed, record.frozen, self.probe);
            let horizon = self.model().prune_horizon(&PruneHorizons {
                removed,
                frozen,
                visible: merged.and_then(|it| it.newest_xmin),
                probe,
            });
            let logged = Logged::new(
                kind,
                1 + usize::from(is_merged),
                if horizon.is_some() { 6 } else { 2 },
                record.data,
            );
            // Only the second pass frees line pointers that entries named, and only it moves no tuple.
            let frees = kind == RecordKind::PruneVacuumCleanup;
            let effect = |_: &Self| if frees { Effect::outdating(table) } else { Effect::None };
            self.log_with(logged.with_horizon(table, horizon).with_cleanup_lock(!frees), effect);
        }
        if let Some(visible) = visible.filter(|_| !is_merged) {
            self.set_all_visible(table.file, block, visible.is_frozen);
            // Freezing has dealt with the snapshots that a frozen page is wrong for.
            self.log_visible(table, visible.newest_xmin.filter(|_| !visible.is_frozen));
        }
    }

    /// Writes the record that PostgreSQL 18 has for a page that has just been marked.
    pub(super) fn log_visible(&mut self, table: &Table, horizon: Option<TransactionId>) {
        if !self.has_fault(Fault::VmSetNotLogged) {
            self.log(Logged::new(RecordKind::Visible, 2, 5, 0).with_horizon(table, horizon));
        }
    }
}
