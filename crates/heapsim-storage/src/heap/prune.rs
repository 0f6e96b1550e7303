//! Pruning and freezing a page, on access or for VACUUM.

use heapsim_page::{BlockNumber, Infomask, LinePointer, PageFlags, TransactionId, VmBits};
use heapsim_scenario::SqlResult;

use super::chain::{chain_link, page_chains};
use super::examine::examine_tuples;
use super::freeze::{NewRelfrozen, PageFreeze};
use super::prune_record::{PruneRecord, Visible, apply_plan, log_heap_prune_and_freeze, newest_xmin};
use super::visibilitymap::{PageVisibility, design_marks_page, visibility_horizon, visibilitymap_pin};
use crate::model::{
    BufferLock, Caller, ChainLink, PageVisit, Phase, PruneFacts, PrunePlan, Pruning, VacuumCutoffs,
};
use crate::xact::{Liveness, compute_xid_horizons, is_removable_from};
use crate::{Count, Cx, Fault, FileId, Mark, PinRole, Run, Table};

/// For each line pointer that has a tuple, the tuple and its `HTSV_Result`.
pub(crate) type PageTuples = Vec<Option<(ChainLink, Liveness)>>;

/// `PruneFreezeResult`
pub(crate) struct PruneResult {
    /// The tuples that are left, as they now are.
    pub(crate) tuples: PageTuples,
    /// What has been staged and not yet logged.
    pub(crate) record: PruneRecord,
    /// `visibility_cutoff_xid`: the newest xmin that was not frozen before.
    pub(crate) newest_xmin: Option<TransactionId>,
    /// Whether the page is all-visible and all-frozen, `LP_DEAD` items aside.
    pub(crate) visibility: PageVisibility,
}

/// Pins a heap page for reading. A reader that was not already on it may prune it.
#[inline]
pub fn visit_page(
    cx: &mut Cx<'_>,
    role: PinRole,
    table: &Table,
    block: BlockNumber,
    caller: Caller,
) -> Run<()> {
    let is_newly_pinned = cx.pin(role, table.file, block);
    if cx.session.examination.is_some() {
        return prune_on_access(cx, table, block, caller);
    }
    if !is_newly_pinned {
        return Ok(());
    }
    cx.tally.add(Count::HeapPagesScanned, 1);
    heap_page_prune_opt(cx, table, block, caller)
}

/// Prunes a page if the design wants that and its lock can be had without a wait.
pub(super) fn heap_page_prune_opt(
    cx: &mut Cx<'_>,
    table: &Table,
    block: BlockNumber,
    caller: Caller,
) -> Run<()> {
    let page = cx.linked_page(table.file, block)?;
    if cx.session.is_on_standby || page.is_new() {
        return Ok(());
    }
    // PostgreSQL's writers do not come here, and so must not refresh `GlobalVisState` unless the design has them prune.
    let (prune_xid, is_writer) = (page.prune_xid(), matches!(caller, Caller::Insert | Caller::Update));
    let is_prunable = prune_xid.is_valid()
        && if is_writer {
            cx.session.vis.may_be_removable(prune_xid)
        } else {
            is_removable_from(cx, table.file, prune_xid)
        };
    let (page, max_heap_tuples) = (cx.page(table.file, block), cx.max_heap_tuples);
    if !cx.model().wants_prune(&PageVisit {
        caller,
        table,
        page,
        is_prunable,
        probe: cx.probe,
        max_heap_tuples,
    }) {
        return Ok(());
    }
    // Pruning moves tuples, and a pin may stand for a pointer to one. A reader's must be the only pin, even among its own.
    let lock = cx.model().buffer_lock(Phase::OnAccess, cx.probe);
    let is_granted = if is_writer || lock == BufferLock::Exclusive {
        cx.try_lock_buffer((table.file, block), lock)
    } else {
        cx.has_cleanup_lock(table.file, block)
    };
    if !is_granted {
        cx.mark(Mark::PruneBlockedByPin);
        return Ok(());
    }
    cx.mark(Mark::PruneOnAccess);
    prune_on_access(cx, table, block, caller)
}

fn prune_on_access(cx: &mut Cx<'_>, table: &Table, block: BlockNumber, caller: Caller) -> Run<()> {
    // A tuple that leaves an `LP_DEAD` line pointer still counts as dead.
    let count = |cx: &Cx<'_>| {
        cx.page(table.file, block)
            .line_pointers()
            .filter(|it| matches!(it.1, LinePointer::Normal { .. } | LinePointer::Dead))
            .count() as i64
    };
    let before = count(cx);
    let result = heap_page_prune_and_freeze(cx, table, block, caller, None)?;
    let removed = before - count(cx);
    crate::report_tuples(cx, table.oid, |it| it.dead -= removed);
    let visible = visible_on_access(cx, table, block, caller, &result);
    if visible.is_some() {
        visibilitymap_pin(cx, table.file, block);
        // VACUUM may skip the page from now on, and would never report its space.
        let free = cx.heap_free_space(table.file, block);
        cx.db.storage.fsm(table.file).record(block, free);
    }
    log_heap_prune_and_freeze(cx, Phase::OnAccess, table, block, result.record, visible);
    Ok(())
}

/// Whether the design has `caller` mark a page that it has pruned.
fn visible_on_access(
    cx: &mut Cx<'_>,
    table: &Table,
    block: BlockNumber,
    caller: Caller,
    pruned: &PruneResult,
) -> Option<Visible> {
    let rules = cx.model().map_rules(cx.probe);
    if !(rules.is_set_by_any_caller || (rules.is_set_on_access && caller == Caller::ReadOnlyScan)) {
        return None;
    }
    let is_live = |(link, liveness): &(ChainLink, Liveness)| {
        *liveness == Liveness::Live && link.header.has(Infomask::XMIN_COMMITTED)
    };
    if !pruned.tuples.iter().flatten().all(is_live) || !cx.db.storage.map_bits(table.file, block).is_empty() {
        return None;
    }
    let newest_xmin = pruned.newest_xmin;
    let is_seen_by_all = newest_xmin.is_none_or(|xid| is_removable_from(cx, table.file, xid));
    let is_frozen = pruned.record.frozen_tuples > 0 && pruned.visibility == PageVisibility::AllFrozen;
    design_marks_page(cx, table, block, caller, is_seen_by_all).then_some(Visible { is_frozen, newest_xmin })
}

/// Whether a page is marked all-frozen, really is, and has nothing else for VACUUM to do.
pub(crate) fn is_settled(cx: &Cx<'_>, table: &Table, block: BlockNumber) -> SqlResult<bool> {
    let page = cx.page(table.file, block);
    let is_marked = cx.db.storage.map_bits(table.file, block) == VmBits::all();
    let mut headers = page.offsets().filter_map(|offset| page.tuple_header(offset));
    if !is_marked
        || page.prune_xid().is_valid()
        || page.flags().contains(PageFlags::PAGE_FULL)
        || !headers
            .all(|it| it.has(Infomask::XMIN_FROZEN | Infomask::XMAX_INVALID) && !it.raw_xmax.is_valid())
    {
        return Ok(false);
    }
    let live = |offset| Some((chain_link(cx, offset, page.tuple_header(offset)?), Liveness::Live));
    let tuples: PageTuples = page.offsets().map(live).collect();
    Ok(cx.model().plan_prune(&prune_facts(cx, table, block, Caller::Vacuum, &tuples))?.is_empty())
}

pub(super) fn prune_facts<'a>(
    cx: &'a Cx<'_>,
    table: &'a Table,
    block: BlockNumber,
    caller: Caller,
    tuples: &'a PageTuples,
) -> PruneFacts<'a> {
    let free_dead_now = caller == Caller::Vacuum && !table.has_ready_index();
    PruneFacts { caller, chain: page_chains(cx, table, block), tuples, free_dead_now }
}

/// Frees the heap-only tuples without a successor that the plan keeps but a newer horizon finds dead.
fn examine_chain_ends_again(cx: &mut Cx<'_>, tuples: &PageTuples, plan: &mut PrunePlan) {
    for (link, liveness) in tuples.iter().flatten() {
        let is_kept = *liveness == Liveness::RecentlyDead && plan.iter().all(|(it, _)| *it != link.offset);
        let ends_chain = link.is_heap_only() && !link.is_hot_updated();
        if is_kept && ends_chain && link.updater.precedes(compute_xid_horizons(cx)) {
            plan.push((link.offset, Pruning::Unused));
        }
    }
}

/// Notes which kinds of pruning `plan` is about to do.
fn mark_plan(cx: &mut Cx<'_>, facts: (&Table, BlockNumber, Caller), tuples: &PageTuples, plan: &PrunePlan) {
    let (table, block, caller) = facts;
    let is_single_pass = caller == Caller::Vacuum && !table.has_ready_index();
    for &(offset, new) in plan {
        let old = cx.page(table.file, block).line_pointer(offset);
        let is_aborted =
            matches!(tuples.get(offset.index()), Some(Some((link, _))) if link.header.xmin_invalid());
        cx.mark(match (old, new) {
            (Some(LinePointer::Redirect(_)), Pruning::Redirect(_)) => Mark::PruneMovedRedirect,
            (Some(LinePointer::Redirect(_)), _) => Mark::PruneKilledRedirect,
            (_, Pruning::Redirect(_)) => Mark::PruneRedirectedRoot,
            (_, Pruning::Unused) if is_aborted && !is_single_pass => Mark::PruneAbortedHeapOnly,
            _ => continue,
        });
    }
}

/// Sets `pd_prune_xid` to the oldest xid that could make one of `tuples` dead, and clears `PD_PAGE_FULL`. Both are hints.
fn reset_prune_hints(cx: &mut Cx<'_>, file: FileId, block: BlockNumber, tuples: &PageTuples) {
    let watches_inserts = cx.model().map_rules(cx.probe).sets_prune_xid_on_insert;
    let awaited = tuples.iter().flatten().filter_map(|(link, liveness)| match liveness {
        Liveness::RecentlyDead | Liveness::DeleteInProgress => Some(link.updater),
        Liveness::InsertInProgress if watches_inserts => Some(link.header.raw_xmin),
        _ => None,
    });
    let (prune_xid, page) = (awaited.reduce(TransactionId::older).unwrap_or_default(), cx.page(file, block));
    if page.prune_xid() != prune_xid || page.flags().contains(PageFlags::PAGE_FULL) {
        let page = cx.page_mut(file, block);
        page.set_prune_xid(prune_xid);
        page.set_flag(PageFlags::PAGE_FULL, false);
    }
}

/// Prunes and freezes a page on which `caller` has its lock. VACUUM passes its cutoffs, and the oldest ids that it has
/// left behind so far. The caller logs the result.
pub(crate) fn heap_page_prune_and_freeze(
    cx: &mut Cx<'_>,
    table: &Table,
    block: BlockNumber,
    caller: Caller,
    vacuum: Option<(&VacuumCutoffs, &mut NewRelfrozen)>,
) -> Run<PruneResult> {
    let (phase, prunes_by) = match &vacuum {
        Some(_) if cx.has_fault(Fault::VacuumHorizonBehindCutoff) => {
            (Phase::FirstPass, compute_xid_horizons(cx))
        }
        Some((cutoffs, _)) => (Phase::FirstPass, cutoffs.oldest_xmin),
        None => (Phase::OnAccess, TransactionId::INVALID),
    };
    let (mut tuples, horizon_before) = examine_tuples(cx, table.file, block, prunes_by)?;
    let mut plan = cx.model().plan_prune(&prune_facts(cx, table, block, caller, &tuples))?;
    if cx.has_fault(Fault::PruneHorizonMoves) {
        examine_chain_ends_again(cx, &tuples, &mut plan);
    }
    mark_plan(cx, (table, block, caller), &tuples, &plan);
    let mut record = apply_plan(cx, table, block, (caller, Some(phase)), &mut plan)?;
    for &(offset, new) in &plan {
        let tuple = &mut tuples[offset.index()];
        *tuple = match (new, *tuple) {
            (Pruning::Header(header), Some((_, liveness))) => {
                Some((chain_link(cx, offset, header), liveness))
            }
            _ => None,
        };
    }
    reset_prune_hints(cx, table.file, block, &tuples);

    let newest_xmin = newest_xmin(tuples.iter().flatten().map(|it| &it.0.header));
    // `GlobalVisState` may have moved either way while the tuples were examined. Freezing goes by the older of the two,
    // or it could meet a committed xmax behind its cutoff on a tuple that pruning kept.
    let on_access = horizon_before.older(cx.session.vis.maybe_needed);
    let oldest_xmin = vacuum.as_ref().map_or(on_access, |(cutoffs, _)| cutoffs.oldest_xmin);
    let freeze = PageFreeze { table, block, caller, oldest_xmin, has_pruned: !plan.is_empty() };
    record.add_frozen(&freeze.run(cx, &mut tuples, vacuum)?);
    let horizon = visibility_horizon(cx, table.file, block, oldest_xmin);
    let visibility = PageVisibility::of(tuples.iter().flatten().copied(), horizon);
    if record.frozen_tuples > 0 {
        record.frozen =
            if visibility == PageVisibility::AllFrozen { newest_xmin } else { Some(oldest_xmin.back(1)) };
    }
    Ok(PruneResult { tuples, record, newest_xmin, visibility })
}
