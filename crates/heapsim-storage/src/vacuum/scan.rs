//! VACUUM's first pass over the heap.

use heapsim_page::{BlockNumber, ItemPointer, LinePointer, PAGE_HEADER_SIZE, PageFlags, VmBits};
use heapsim_scenario::IndexCleanup;

use super::next_block::{ChosenBlock, NextBlock};
use super::table::VacuumParams;
use crate::heap::{
    Cleaning, NewRelfrozen, PageVisibility, PruneRecord, PruneResult, Visible, design_marks_page,
    find_cleanings, heap_page_prune_and_freeze, heap_tuple_should_freeze, is_settled,
    log_heap_prune_and_freeze, visibilitymap_pin,
};
use crate::model::{Caller, Phase, VacuumPlan};
use crate::wal::{PageEdit, RecordHeader, stage_edit, xlog_insert};
use crate::xact::{Liveness, note_multixact_read};
use crate::{Cx, Fault, FileId, Mark, PinRole, Point, Run, Table, Wait};

/// How far the read stream has got. It stays one page ahead, as it does when every page is in shared buffers.
#[derive(Clone, Copy, Debug, Hash)]
enum Stream {
    Unstarted,
    /// The page to take next, which is already pinned.
    Between(Option<ChosenBlock>),
    /// The page being scanned, and the one after it.
    Scanning(ChosenBlock, Option<ChosenBlock>),
}

/// `LVRelState`: what `lazy_scan_heap` has found so far.
#[derive(Clone, Debug, Hash)]
pub(super) struct LvRelState {
    pub(super) plan: VacuumPlan,
    /// `do_index_vacuuming`: whether the dead line pointers will be freed by a second pass.
    pub(super) cleans_indexes: bool,
    /// The table's length when VACUUM started.
    pub(super) end: BlockNumber,
    blocks: NextBlock,
    stream: Stream,
    kept: NewRelfrozen,
    pub(super) dead: Vec<ItemPointer>,
    pub(super) cleanings: Vec<Cleaning>,
    pub(super) pages_with_dead: u32,
    pub(super) scanned_pages: u32,
    /// Whether the present page has been found to need freezing, and so its cleanup lock.
    needs_cleanup_lock: bool,
    pub(super) live_tuples: u64,
    /// Those that it had to leave, for the statistics.
    pub(super) dead_tuples: crate::Unhashed<u64>,
    /// One past the last page seen to hold a tuple.
    pub(super) used_end: BlockNumber,
}

impl LvRelState {
    pub(super) fn new(cx: &Cx<'_>, table: &Table, plan: VacuumPlan, params: VacuumParams) -> Self {
        Self {
            plan,
            cleans_indexes: params.index_cleanup != IndexCleanup::Off,
            end: cx.end_of(table.file),
            blocks: NextBlock::new(cx, table.file, &plan, !params.disable_page_skipping),
            stream: Stream::Unstarted,
            kept: NewRelfrozen::at_start(&plan.cutoffs),
            dead: Vec::new(),
            cleanings: Vec::new(),
            pages_with_dead: 0,
            scanned_pages: 0,
            needs_cleanup_lock: false,
            live_tuples: 0,
            dead_tuples: Default::default(),
            used_end: BlockNumber(0),
        }
    }

    /// The oldest ids that are left in the table, unless a skipped page may hold older ones.
    pub(super) fn new_relfrozen(&self) -> Option<NewRelfrozen> {
        (!self.blocks.has_skipped_unfrozen).then_some(self.kept)
    }

    /// Whether every page has been scanned or skipped.
    pub(super) fn is_complete(&self) -> bool {
        self.end.0 == 0 || matches!(self.stream, Stream::Between(None))
    }

    /// Scans to the end of the table, or until there is no room for more dead TIDs.
    pub(super) fn run(&mut self, cx: &mut Cx<'_>, table: &Table) -> Run<()> {
        while !self.is_complete() {
            let Stream::Scanning(chosen, ahead) = self.stream else {
                self.read_stream_next_buffer(cx, table.file)?;
                continue;
            };
            if cx.has_fault(Fault::EffectBeforePause) {
                self.scanned_pages += 1;
            }
            cx.pause(Point::VacuumScanPage)?;
            self.scan_page(cx, table, chosen)?;
            cx.unpin(PinRole::Page);
            self.scanned_pages += 1;
            self.needs_cleanup_lock = false;
            self.stream = Stream::Between(ahead);
            if self.dead.len() >= self.plan.max_dead_items.max(1) as usize {
                break;
            }
        }
        Ok(())
    }

    /// Takes the next page, and chooses and pins the one after it.
    fn read_stream_next_buffer(&mut self, cx: &mut Cx<'_>, file: FileId) -> Run<()> {
        let waiting = if let Stream::Between(waiting) = self.stream { waiting } else { None };
        if waiting.is_none_or(|it| it.follows_search) {
            cx.pause(Point::VacuumReadMap)?;
        }
        let chosen = waiting.or_else(|| self.blocks.choose(cx)).expect("the scan is not complete");
        cx.pin(PinRole::Page, file, chosen.block);
        let ahead = self.blocks.choose(cx);
        cx.read_ahead(file, ahead.map(|it| it.block));
        self.stream = Stream::Scanning(chosen, ahead);
        Ok(())
    }

    fn scan_page(&mut self, cx: &mut Cx<'_>, table: &Table, chosen: ChosenBlock) -> Run<()> {
        let (file, block) = (table.file, chosen.block);
        visibilitymap_pin(cx, file, block);
        let page = cx.page(file, block);
        if page.is_new() {
            let whole_page = cx.block_size().bytes() - PAGE_HEADER_SIZE;
            let fsm = cx.db.storage.fsm(file);
            if !fsm.has_space_on(block) {
                fsm.record(block, whole_page);
            }
            return Ok(());
        }

        if page.max_offset().0 == 0 {
            if !page.flags().contains(PageFlags::ALL_VISIBLE) {
                // Nothing may have logged that the page exists.
                if page.lsn() == 0 && cx.wal.is_some() {
                    let logged = RecordHeader::of_image(page);
                    stage_edit(cx, (file, block), PageEdit::Image);
                    xlog_insert(cx, logged);
                }
                let visible = Some(Visible { is_frozen: true, newest_xmin: None });
                log_heap_prune_and_freeze(
                    cx,
                    Phase::FirstPass,
                    table,
                    block,
                    PruneRecord::default(),
                    visible,
                );
            }
        } else if !self.needs_cleanup_lock && is_settled(cx, table, block)? {
            // Pruning would come to the same, so who else has a pin makes no difference.
            self.lazy_scan_noprune(cx, table, block)?;
        } else if !cx.lock_buffer((file, block), cx.model().buffer_lock(Phase::FirstPass, cx.probe))? {
            cx.mark(Mark::VacuumWithoutCleanupLock);
            self.lazy_scan_noprune(cx, table, block)?;
        } else {
            self.lazy_scan_prune(cx, table, chosen)?;
        }

        let page = cx.page(file, block);
        let before = self.dead.len();
        let dead = page.line_pointers().filter(|(_, pointer)| *pointer == LinePointer::Dead);
        self.dead.extend(dead.map(|(offset, _)| ItemPointer::new(block, offset)));
        let has_dead = self.dead.len() > before;
        // Dead pointers do not keep a page from being cut off if they are about to be freed.
        let stays_in_use = |pointer| {
            pointer != LinePointer::Unused && (pointer != LinePointer::Dead || !table.has_ready_index())
        };
        if page.line_pointers().any(|(_, pointer)| stays_in_use(pointer)) {
            self.used_end = block.next();
        }
        self.pages_with_dead += u32::from(has_dead);
        // Otherwise the second pass will know better.
        if !table.has_ready_index() || !self.cleans_indexes || !has_dead {
            let free = cx.heap_free_space(file, block);
            cx.db.storage.fsm(file).record(block, free);
        }
        Ok(())
    }

    fn lazy_scan_prune(&mut self, cx: &mut Cx<'_>, table: &Table, chosen: ChosenBlock) -> Run<()> {
        let (file, block, cutoffs, kept) = (table.file, chosen.block, &self.plan.cutoffs, &mut self.kept);
        let count_before = cx.page(file, block).max_offset().0;
        let PruneResult { tuples, record, newest_xmin, visibility } =
            heap_page_prune_and_freeze(cx, table, block, Caller::Vacuum, Some((cutoffs, kept)))?;
        if !table.has_ready_index() && tuples.iter().flatten().count() < count_before.into() {
            cx.mark(Mark::VacuumSinglePass);
        }
        self.live_tuples +=
            tuples.iter().flatten().filter(|(_, liveness)| counts_as_live(*liveness)).count() as u64;
        self.dead_tuples.0 +=
            tuples.iter().flatten().filter(|it| it.1 == Liveness::RecentlyDead).count() as u64;

        let mut visible = None;
        if design_marks_page(cx, table, block, Caller::Vacuum, visibility != PageVisibility::NotAllVisible) {
            // What the map said when this page was chosen may be stale. Going by it costs only a missed bit.
            let (known, is_frozen) =
                (cx.db.storage.map_bits(file, block), visibility == PageVisibility::AllFrozen);
            let was_all_visible = chosen.was_all_visible || known.contains(VmBits::ALL_VISIBLE);
            if !was_all_visible || (is_frozen && !known.contains(VmBits::ALL_FROZEN)) {
                visible = Some(Visible { is_frozen, newest_xmin });
            }
        }
        let trusts_map = chosen.was_all_visible && cx.has_fault(Fault::VacuumTrustsStaleMap);
        let is_only_frozen = trusts_map && !cx.db.storage.map_bits(file, block).contains(VmBits::ALL_VISIBLE);
        log_heap_prune_and_freeze(cx, Phase::FirstPass, table, block, record, visible);
        if is_only_frozen && visible.is_some() {
            cx.db.storage.put_vm(file, block, VmBits::ALL_FROZEN);
        }
        if chosen.is_eager {
            self.blocks.count_eager(visible.is_some_and(|it| it.is_frozen));
        }
        // This reads long values, and so may prune a TOAST page. Any sooner, that record would take this page's edits with it.
        if cx.has_stale_entries {
            self.cleanings.extend(find_cleanings(cx, table, block, &tuples)?);
        }
        Ok(())
    }

    /// Only reads a page, unless it must be frozen. Then it waits for the others' pins to go.
    fn lazy_scan_noprune(&mut self, cx: &mut Cx<'_>, table: &Table, block: BlockNumber) -> Run<()> {
        if self.needs_cleanup_lock {
            return cx.wait(Wait::Pins((table.file, block)));
        }
        let mut kept = self.kept;
        let (mut live, mut dead) = (0, 0);
        for offset in cx.page(table.file, block).offsets() {
            let tid = ItemPointer::new(block, offset);
            let Some(header) = cx.header(table.file, tid) else { continue };
            if let Some(multi) = header.multi() {
                note_multixact_read(cx, multi);
            }
            if heap_tuple_should_freeze(cx, &header, &self.plan.cutoffs, &mut kept) && self.plan.is_aggressive
            {
                cx.mark(Mark::VacuumWaitedForHeapPin);
                self.needs_cleanup_lock = true;
                return cx.wait(Wait::Pins((table.file, block)));
            }
            let examined =
                cx.examine(table.file, tid, |visibility, header| visibility.satisfies_vacuum_horizon(header));
            live += u64::from(examined.is_some_and(|(_, liveness)| counts_as_live(liveness)));
            dead +=
                u64::from(examined.is_some_and(|it| matches!(it.1, Liveness::Dead | Liveness::RecentlyDead)));
        }

        self.kept = kept;
        self.live_tuples += live;
        self.dead_tuples.0 += dead;
        Ok(())
    }
}

fn counts_as_live(liveness: Liveness) -> bool {
    matches!(liveness, Liveness::Live | Liveness::DeleteInProgress)
}
