//! The scans that read the heap a page at a time.

use heapsim_page::{BlockNumber, ItemPointer, OffsetNumber};
use heapsim_scenario::SqlResult;
use heapsim_storage::heap::{ChainSearch, heap_hot_search, page_collect_tuples, visit_page, vm_all_visible};
use heapsim_storage::xact::{Snapshot, TupleVisibility};
use heapsim_storage::{Cx, PinRole, Point, Run};

use super::{ScanTuple, Shape};
use crate::plan::TidRange;

/// `heapgettup_pagemode`: a scan that reads whole pages, or the TIDs that a bitmap names on them.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct PageScan {
    /// The bitmap's TIDs, where offset 0 stands for a whole page. `None` for every page of the table.
    bitmap: Option<Vec<ItemPointer>>,
    /// What a TID range scan is confined to.
    range: Option<TidRange>,
    /// The next page's position in the bitmap, or its number.
    next: usize,
    /// The table's length when the scan began.
    end: Option<BlockNumber>,
    /// Whether the next page is pinned and pruned, but not read.
    visited: bool,
    block: BlockNumber,
    /// The visible tuples of the page last read, last first. The pin keeps them in place.
    visible: Vec<OffsetNumber>,
    /// Rows to return without any column or any look at the heap.
    unread: usize,
    /// Whether the bitmap, or a walk on some page so far, cannot vouch for the conditions.
    is_inexact: bool,
}

impl PageScan {
    pub(super) fn of_bitmap(bitmap: Vec<ItemPointer>, is_inexact: bool) -> Self {
        Self { bitmap: Some(bitmap), is_inexact, ..Self::default() }
    }

    /// `heap_set_tidrange`
    pub(super) fn of_range(range: TidRange) -> Self {
        Self { range: Some(range), next: range.first.block.index(), ..Self::default() }
    }

    /// Whether it has ended at a tuple past its range. It then keeps that page pinned.
    pub(super) fn has_stopped_short(&self) -> bool {
        !self.visible.is_empty()
    }

    /// The page at `position`, the TIDs wanted from it if not all, and the position after it.
    fn page_at(&self, position: usize) -> Option<(BlockNumber, Option<&[ItemPointer]>, usize)> {
        let Some(bitmap) = &self.bitmap else {
            let block = BlockNumber(position as u32);
            let is_wanted = self.range.is_none_or(|it| it.first <= it.last && block <= it.last.block);
            return (is_wanted && Some(block) < self.end).then_some((block, None, position + 1));
        };
        let tids = bitmap[position..].chunk_by(|a, b| a.block == b.block).next()?;
        Some((tids[0].block, Some(tids).filter(|it| it[0].offset.0 != 0), position + tids.len()))
    }

    pub(super) fn next(
        &mut self,
        cx: &mut Cx<'_>,
        shape: &Shape,
        snapshot: &Snapshot,
    ) -> Run<Option<ScanTuple>> {
        let table = &*shape.plan.table;
        loop {
            if let Some(&offset) = self.visible.last() {
                let tid = ItemPointer::new(self.block, offset);
                if self.range.is_some_and(|it| tid > it.last) {
                    return Ok(None);
                }
                self.visible.pop();
                if self.range.is_some_and(|it| tid < it.first) {
                    continue;
                }
                return Ok(Some(ScanTuple::Tuple(tid, shape.rechecks || self.is_inexact)));
            }
            if self.unread > 0 {
                self.unread -= 1;
                return Ok(Some(ScanTuple::Entry));
            }
            if !self.visited {
                cx.unpin(PinRole::Page);
                cx.pause(Point::PrunePage)?;
                self.end.get_or_insert(cx.end_of(table.file));
            }
            let Some((block, tids, after)) = self.page_at(self.next) else { return Ok(None) };
            if !self.visited {
                if let Some(tids) =
                    tids.filter(|_| shape.skips_fetch && vm_all_visible(cx, table.file, block))
                {
                    (self.unread, self.next) = (tids.len(), after);
                    continue;
                }
                cx.read_ahead(table.file, self.page_at(after).map(|it| it.0));
                visit_page(cx, PinRole::Page, table, block, shape.caller)?;
                self.visited = true;
                continue;
            }
            cx.pause(Point::ReadPage)?;
            let mut visible = Vec::new();
            match tids {
                Some(tids) => self.is_inexact |= !collect_chains(cx, shape, tids, snapshot, &mut visible)?,
                None => page_collect_tuples(cx, table, block, snapshot, self.bitmap.is_none(), &mut visible),
            }
            visible.reverse();
            (self.block, self.visible, self.next, self.visited) = (block, visible, after, false);
        }
    }
}

/// Adds the visible versions that `tids` lead to, and says whether the entries are sure to stand for them.
fn collect_chains(
    cx: &mut Cx<'_>,
    shape: &Shape,
    tids: &[ItemPointer],
    snapshot: &Snapshot,
    visible: &mut Vec<OffsetNumber>,
) -> SqlResult<bool> {
    let (search, merges, mut all_sure) =
        (ChainSearch::of_bitmap(shape.index_columns), cx.model().merges_duplicates(cx.probe), true);
    for &tid in tids {
        let rule = |visibility: TupleVisibility<'_>, header: &mut _| {
            visibility.satisfies_mvcc(header, snapshot).then_some(())
        };
        if let Some((tid, is_sure)) = heap_hot_search(cx, &shape.plan.table, tid, search, rule)? {
            all_sure &= is_sure;
            visible.extend(Some(tid.offset).filter(|offset| !(merges && visible.contains(offset))));
        }
    }
    Ok(all_sure)
}
