//! Pruning: removing dead versions from one page while its index entries keep working.
//!
//! ```text
//! entry -> [1 dead] -> [2 dead] -> [3]     becomes     entry -> [1 redirect] -> [3]    [2 unused]
//! entry -> [1 dead] -> [2 dead]            becomes     entry -> [1 LP_DEAD]            [2 unused]
//! ```

use heapsim_page::{
    BlockNumber, Infomask, LinePointer, OffsetNumber, Page, PageFlags, TransactionId, VmBits,
};
use heapsim_scenario::{SqlError, SqlResult};

use super::{PruneRecord, Visible, newest_xmin};
use crate::context::Cx;
use crate::model::{AccessFacts, Pruning};
use crate::storage::PinRole;
use crate::wal::Redo;
use crate::{ChainLink, Count, Fault, Liveness, Mark, Marks, PruneFacts, PrunePlan, RecordKind, Table};

/// PostgreSQL 18's pruning rule.
pub(crate) fn plan_prune(facts: &PruneFacts<'_>) -> SqlResult<PrunePlan> {
    let (PruneFacts { tuples, free_dead_now, .. }, page) = (*facts, facts.chain.page);
    let dead_root = if free_dead_now { Pruning::Unused } else { Pruning::Dead };
    let mut plan = PrunePlan::with_capacity(tuples.len());
    let mut in_chain = vec![false; tuples.len()];
    let mut chain: Vec<OffsetNumber> = Vec::new();
    for (root, pointer) in page.line_pointers() {
        let mut at = match (pointer, tuples[root.index()]) {
            (LinePointer::Redirect(target), _) => Some(target),
            (_, Some((link, _))) if !link.header.is_heap_only() => Some(root),
            (LinePointer::Dead, _) if free_dead_now => None,
            _ => continue,
        };
        // A dead version proves that all before it are dead too, even those that looked recently dead:
        // their deleter is its inserter, which committed first.
        let mut dead = 0;
        chain.clear();
        while let Some(offset) = at
            && let Some(&Some((link, liveness))) = tuples.get(offset.index())
            && !std::mem::replace(&mut in_chain[offset.index()], true)
        {
            chain.push(offset);
            match liveness {
                Liveness::Dead => dead = chain.len(),
                Liveness::RecentlyDead => {}
                _ => break,
            }
            at = link.successor(page);
        }
        if dead > 0 || chain.is_empty() {
            plan.push((root, chain.get(dead).map_or(dead_root, |&first_kept| Pruning::Redirect(first_kept))));
            plan.extend(chain[..dead].iter().filter(|&&it| it != root).map(|&it| (it, Pruning::Unused)));
        }
    }
    // What is dead and in no chain comes from an aborted HOT update.
    for &(link, liveness) in tuples.iter().flatten() {
        if liveness == Liveness::Dead && !in_chain[link.offset.index()] {
            if link.header.is_hot_updated() {
                let offset = link.offset;
                return Err(SqlError::internal(format!(
                    "dead heap-only tuple {offset} is not linked to from any HOT chain"
                )));
            }
            plan.push((link.offset, Pruning::Unused));
        }
    }
    Ok(plan)
}

#[inline]
pub(crate) fn apply_pruning(page: &mut Page, offset: OffsetNumber, new: Pruning) {
    match new {
        Pruning::Unused => page.set_line_pointer(offset, LinePointer::Unused),
        Pruning::Dead => page.set_line_pointer(offset, LinePointer::Dead),
        Pruning::Redirect(target) => page.set_line_pointer(offset, LinePointer::Redirect(target)),
        Pruning::Stub(stub) => page.set_stub(offset, stub),
    }
}

/// The tuples that are left on a pruned page, as they were judged.
pub(crate) type Pruned = Vec<Option<(ChainLink, Liveness)>>;

impl Cx<'_> {
    /// Pins a heap page for reading. A reader that was not already on it prunes it if that is worthwhile.
    #[inline]
    pub(crate) fn visit_page(&mut self, role: PinRole, table: &Table, block: BlockNumber) -> SqlResult<()> {
        self.scan_page(role, table, block, false)
    }

    /// [`Self::visit_page`] for a scan. In some designs one that `is_read_only` also sets the map.
    #[inline]
    pub(crate) fn scan_page(
        &mut self,
        role: PinRole,
        table: &Table,
        block: BlockNumber,
        is_read_only: bool,
    ) -> SqlResult<()> {
        if !self.pin(role, table.file, block) {
            return Ok(());
        }
        self.arrive_on_page(table, block, is_read_only)
    }

    fn arrive_on_page(&mut self, table: &Table, block: BlockNumber, is_read_only: bool) -> SqlResult<()> {
        self.tally.add(Count::HeapPagesScanned, 1);
        let prune_xid = self.linked_page(table.file, block)?.prune_xid();
        if !prune_xid.is_valid() || self.session.is_on_standby || !self.is_removable(prune_xid) {
            return Ok(());
        }
        let (page, size) = (self.page(table.file, block), self.block_size());
        let wanted = size.reserved_by(table.fillfactor()).max(size.bytes() / 10);
        if !page.flags().contains(PageFlags::PAGE_FULL) && page.heap_free_space() >= wanted {
            return Ok(());
        }
        // Pruning moves tuples, and a pin may stand for a pointer to one.
        if !self.has_cleanup_lock(table.file, block) {
            self.mark(Mark::PruneBlockedByPin);
            return Ok(());
        }
        self.mark(Mark::PruneOnAccess);
        let (tuples, record) = self.prune(table, block, TransactionId::INVALID, false)?;
        let may_mark = is_read_only && self.model().map_rules(self.probe).is_set_on_access;
        let visible = may_mark.then(|| self.visible_on_access(table, block, &tuples)).flatten();
        if visible.is_some() {
            self.cover_with_vm(table.file, block);
            // VACUUM may skip the page from now on, and would never report its space.
            let free = self.page(table.file, block).heap_free_space();
            self.db.storage.fsm(table.file).record(block, free);
        }
        self.log_prune(RecordKind::PruneOnAccess, table, block, record, visible);
        Ok(())
    }

    /// Whether the design has a reader mark a page that it has pruned.
    fn visible_on_access(&mut self, table: &Table, block: BlockNumber, tuples: &Pruned) -> Option<Visible> {
        let is_live = |(link, liveness): &(ChainLink, Liveness)| {
            *liveness == Liveness::Live && link.header.has(Infomask::XMIN_COMMITTED)
        };
        if !tuples.iter().flatten().all(is_live) || !self.db.storage.map_bits(table.file, block).is_empty() {
            return None;
        }
        let newest_xmin = newest_xmin(tuples.iter().flatten().map(|it| &it.0.header));
        let is_seen_by_all = newest_xmin.is_none_or(|xid| self.is_removable(xid));
        let has_dead_pointer =
            self.page(table.file, block).line_pointers().any(|it| it.1 == LinePointer::Dead);
        let marks = self.model().may_be_all_visible(&self.chain(table, block))
            && self.model().marks_on_access(&AccessFacts {
                has_dead_pointer,
                is_seen_by_all,
                probe: self.probe,
            });
        marks.then_some(Visible { is_frozen: false, newest_xmin })
    }

    /// Whether a page is marked all-frozen, really is, and has nothing else for VACUUM to do.
    pub(crate) fn is_settled(&self, table: &Table, block: BlockNumber) -> SqlResult<bool> {
        let page = self.page(table.file, block);
        let is_marked = self.db.storage.map_bits(table.file, block) == VmBits::all();
        let mut headers = page.offsets().filter_map(|offset| page.tuple_header(offset));
        if !is_marked
            || page.prune_xid().is_valid()
            || page.flags().contains(PageFlags::PAGE_FULL)
            || !headers
                .all(|it| it.has(Infomask::XMIN_FROZEN | Infomask::XMAX_INVALID) && !it.raw_xmax.is_valid())
        {
            return Ok(false);
        }
        let live = |offset| Some((self.link(offset, page.tuple_header(offset)?), Liveness::Live));
        let tuples: Pruned = page.offsets().map(live).collect();
        Ok(self
            .model()
            .plan_prune(&PruneFacts {
                chain: self.chain(table, block),
                tuples: &tuples,
                free_dead_now: table.indexes.is_empty(),
            })?
            .is_empty())
    }

    /// Frees the heap-only tuples without a successor that the plan keeps but a newer horizon finds dead.
    fn judge_chain_ends_again(&mut self, tuples: &Pruned, plan: &mut PrunePlan) {
        for (link, liveness) in tuples.iter().flatten() {
            let is_kept =
                *liveness == Liveness::RecentlyDead && plan.iter().all(|(it, _)| *it != link.offset);
            let ends_chain = link.header.is_heap_only() && !link.header.is_hot_updated();
            if is_kept && ends_chain && link.updater.precedes(self.compute_horizon()) {
                plan.push((link.offset, Pruning::Unused));
            }
        }
    }

    /// Prunes a page on which this backend has the cleanup lock. VACUUM passes its `horizon`.
    pub(crate) fn prune(
        &mut self,
        table: &Table,
        block: BlockNumber,
        horizon: TransactionId,
        free_dead_now: bool,
    ) -> SqlResult<(Pruned, PruneRecord)> {
        // Each tuple is judged once, because the horizon may move between two looks and make them disagree.
        let mut tuples: Pruned = vec![None; self.page(table.file, block).max_offset().0.into()];
        let laxity = self.laxity;
        self.examine_page(table.file, block, |judge, offset, header| {
            let liveness = judge.liveness(header);
            let link = ChainLink { offset, header: *header, updater: judge.multis.updater(header), laxity };
            tuples[offset.index()] = Some((link, liveness));
        });
        // PostgreSQL goes backwards, and what it asks first decides when it computes the horizon again.
        for (link, liveness) in tuples.iter_mut().rev().flatten() {
            if *liveness == Liveness::RecentlyDead && self.is_past_horizon(link, horizon) {
                *liveness = Liveness::Dead;
            }
        }
        let mut plan = self.model().plan_prune(&PruneFacts {
            chain: self.chain(table, block),
            tuples: &tuples,
            free_dead_now,
        })?;
        if self.has_fault(Fault::PruneHorizonMoves) {
            self.judge_chain_ends_again(&tuples, &mut plan);
        }
        let mut record = PruneRecord::default();
        record.add_plan(&plan);
        let (page, mut marks) = (self.page(table.file, block), Marks::default());
        for &(offset, new) in &plan {
            let old = page.line_pointer(offset);
            let removed = tuples[offset.index()].take().map(|it| it.0);
            if let Some(deleter) = removed.and_then(|link| self.removal_horizon(&link)) {
                record.removed = Some(record.removed.map_or(deleter, |it| it.newer(deleter)));
            }
            let aborted = removed.is_some_and(|link| link.header.xmin_invalid());
            marks.insert(match (old, new) {
                (Some(LinePointer::Redirect(_)), Pruning::Redirect(_)) => Mark::PruneMovedRedirect,
                (Some(LinePointer::Redirect(_)), _) => Mark::PruneKilledRedirect,
                (_, Pruning::Redirect(_)) => Mark::PruneRedirectedRoot,
                (_, Pruning::Unused) if aborted && !free_dead_now => Mark::PruneAbortedHeapOnly,
                _ => continue,
            });
        }
        self.tally.marks |= marks;
        let watches_inserts = self.model().map_rules(self.probe).sets_prune_xid_on_insert;
        let awaited = tuples.iter().flatten().filter_map(|(link, liveness)| match liveness {
            Liveness::RecentlyDead | Liveness::DeleteInProgress => Some(link.updater),
            Liveness::InsertInProgress if watches_inserts => Some(link.header.raw_xmin),
            _ => None,
        });
        let prune_xid = awaited.reduce(TransactionId::older).unwrap_or_default();
        let page = self.page(table.file, block);
        if !plan.is_empty() || page.prune_xid() != prune_xid || page.flags().contains(PageFlags::PAGE_FULL) {
            let page = self.page_mut(table.file, block);
            page.set_prune_xid(prune_xid);
            page.set_flag(PageFlags::PAGE_FULL, false);
            if !plan.is_empty() {
                plan.iter().for_each(|&(offset, new)| apply_pruning(page, offset, new));
                page.repair_fragmentation();
                self.stage(table.file, block, || Redo::Prune(plan));
            }
        }
        Ok((tuples, record))
    }
}
