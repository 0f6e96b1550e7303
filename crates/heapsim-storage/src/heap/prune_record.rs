//! Applying a design's plan to a page, and logging that with what freezing and setting the map did.

use heapsim_page::{BlockNumber, Infomask, ItemPointer, TransactionId, TupleHeader};
use heapsim_scenario::{SqlError, SqlResult};

use super::chain::page_chains;
use super::visibilitymap::visibilitymap_set;
use crate::access::index_retail_delete;
use crate::model::{BufferLock, Caller, ChainLink, Phase, PruneHorizons, PrunePlan, Pruning};
use crate::wal::{
    Effect, PageEdit, RecordHeader, RecordKind, SIZE_OF_FREEZE_PLAN, SIZE_OF_FREEZE_PLANS,
    SIZE_OF_HEAP_PRUNE, SIZE_OF_HEAP_VISIBLE, SIZE_OF_OFFSET_NUMBER, SIZE_OF_PRUNE_ITEMS,
    SIZE_OF_TRANSACTION_ID, edit_page, item_edit_suits, xlog_insert, xlog_insert_with,
};
use crate::xact::XidStatus;
use crate::{Cx, Fault, Table};

/// The changes to one page that have been staged and not yet logged.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PruneRecord {
    /// The bytes that describe them.
    pub(super) data: usize,
    /// The newest xmax of the tuples that were removed.
    removed: Option<TransactionId>,
    /// How many tuples freezing changed, and the newest xid that it may have taken out.
    pub(super) frozen_tuples: usize,
    pub(super) frozen: Option<TransactionId>,
    /// Whether line pointers that index tuples pointed to were freed.
    frees_indexed: bool,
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
    /// Adds a list of `count` items, each of so many `offsets`.
    fn add_list(&mut self, count: usize, offsets: usize) {
        if count > 0 {
            self.data += SIZE_OF_PRUNE_ITEMS + count * offsets * SIZE_OF_OFFSET_NUMBER;
        }
    }

    fn add_plan(&mut self, plan: &PrunePlan) {
        let (mut redirected, mut dead, mut unused) = (0, 0, 0);
        for (_, new) in plan {
            match new {
                Pruning::Redirect(_) | Pruning::Stub(_) => redirected += 1,
                Pruning::Dead => dead += 1,
                Pruning::Unused | Pruning::Unindexed => unused += 1,
                Pruning::Header(_) => self.data += SIZE_OF_FREEZE_PLAN + SIZE_OF_OFFSET_NUMBER,
            }
        }
        self.add_list(redirected, 2);
        self.add_list(dead, 1);
        self.add_list(unused, 1);
    }

    /// Adds the headers that freezing changed. Those that came out alike share one freeze plan.
    pub(super) fn add_frozen(&mut self, headers: &[TupleHeader]) {
        if headers.is_empty() {
            return;
        }
        let mut plans: Vec<_> =
            headers.iter().map(|it| (it.raw_xmax.0, it.infomask.bits(), it.infomask2.bits())).collect();
        plans.sort_unstable();
        plans.dedup();
        self.frozen_tuples = headers.len();
        self.data +=
            SIZE_OF_FREEZE_PLANS + SIZE_OF_FREEZE_PLAN * plans.len() + SIZE_OF_OFFSET_NUMBER * headers.len();
    }
}

/// `HeapTupleHeaderAdvanceConflictHorizon`: the deleter of a dead version, if any snapshot can ever have seen that version.
#[inline]
pub(crate) fn heap_tuple_conflict_horizon(cx: &Cx<'_>, link: &ChainLink) -> Option<TransactionId> {
    let (header, deleter) = (&link.header, link.updater);
    let was_seen =
        header.has(Infomask::XMIN_COMMITTED) || cx.db.log.status(header.raw_xmin) == XidStatus::Committed;
    Some(deleter).filter(|it| was_seen && it.is_normal() && *it != header.xmin())
}

/// `heap_page_prune_execute`: makes and stages the edits that one of the design's hooks returned. In an update there is no
/// phase. `plan` is left as it was carried out.
pub(crate) fn apply_plan(
    cx: &mut Cx<'_>,
    table: &Table,
    block: BlockNumber,
    (caller, phase): (Caller, Option<Phase>),
    plan: &mut PrunePlan,
) -> SqlResult<PruneRecord> {
    let mut record = PruneRecord::default();
    if plan.is_empty() {
        return Ok(record);
    }
    let (chain, mut unindexed) = (page_chains(cx, table, block), Vec::new());
    for &(offset, new) in plan.iter() {
        let tid = ItemPointer::new(block, offset);
        if !item_edit_suits(chain.page, offset, new) {
            return Err(SqlError::internal(format!(
                "item {tid} of \"{}\" is not there to be made {new:?}",
                table.name
            )));
        }
        if new == Pruning::Unindexed {
            unindexed.push(tid);
        }
        if !matches!(new, Pruning::Header(_))
            && let Some(xmax) = chain.link(offset).and_then(|link| heap_tuple_conflict_horizon(cx, &link))
        {
            record.removed = Some(record.removed.map_or(xmax, |it| it.newer(xmax)));
        }
    }
    if !unindexed.is_empty() {
        unindexed.sort_unstable();
        record.frees_indexed = index_retail_delete(cx, table, &unindexed, caller)?;
        for (_, new) in plan.iter_mut() {
            if *new == Pruning::Unindexed && !record.frees_indexed {
                *new = Pruning::Dead;
            }
        }
    }
    record.frees_indexed |= phase == Some(Phase::SecondPass);
    record.add_plan(plan);
    let page = cx.page(table.file, block);
    let min_line_pointers =
        phase.map_or(u16::MAX, |phase| cx.model().min_line_pointers(phase, page, cx.probe));
    let defragments = matches!(phase, Some(Phase::OnAccess | Phase::FirstPass));
    edit_page(
        cx,
        (table.file, block),
        PageEdit::Items { plan: plan[..].into(), defragments, min_line_pointers },
    );
    Ok(record)
}

/// Logs `record`, and marks the page if it is `visible`.
pub(crate) fn log_heap_prune_and_freeze(
    cx: &mut Cx<'_>,
    phase: Phase,
    table: &Table,
    block: BlockNumber,
    record: PruneRecord,
    visible: Option<Visible>,
) {
    let (model, probe) = (cx.model(), cx.probe);
    let (in_record, afterwards) =
        if model.map_rules(probe).has_one_record { (visible, None) } else { (None, visible) };
    if let Some(visible) = in_record {
        visibilitymap_set(cx, table.file, block, visible.is_frozen);
    }
    if in_record.is_some() || record.data > 0 {
        let PruneRecord { removed, frozen, .. } = record;
        let visible = in_record.and_then(|it| it.newest_xmin);
        let horizon = model.prune_horizon(&PruneHorizons { removed, frozen, visible, probe });
        let kind = match phase {
            Phase::FirstPass => RecordKind::PruneVacuumScan,
            Phase::SecondPass => RecordKind::PruneVacuumCleanup,
            _ => RecordKind::PruneOnAccess,
        };
        let main = SIZE_OF_HEAP_PRUNE + if horizon.is_some() { SIZE_OF_TRANSACTION_ID } else { 0 };
        let logged = RecordHeader::new(kind, 1 + usize::from(in_record.is_some()), main, record.data)
            .with_horizon(table, horizon)
            .with_cleanup_lock(model.buffer_lock(phase, probe) != BufferLock::Exclusive);
        xlog_insert_with(cx, logged, |_| {
            if record.frees_indexed { Effect::outdating(table) } else { Effect::None }
        });
    }
    if let Some(visible) = afterwards {
        visibilitymap_set(cx, table.file, block, visible.is_frozen);
        // The record that froze the page has cancelled the snapshots that it is wrong for.
        log_heap_visible(cx, table, visible.newest_xmin.filter(|_| !visible.is_frozen));
    }
}

/// Writes `xl_heap_visible` for a page that has just been marked.
pub(super) fn log_heap_visible(cx: &mut Cx<'_>, table: &Table, horizon: Option<TransactionId>) {
    if !cx.has_fault(Fault::VmSetNotLogged) {
        xlog_insert(
            cx,
            RecordHeader::new(RecordKind::Visible, 2, SIZE_OF_HEAP_VISIBLE, 0).with_horizon(table, horizon),
        );
    }
}
