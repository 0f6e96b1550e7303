//! Deleting entries from a leaf to avoid splitting it.

use heapsim_page::{BlockNumber, BtreeFlags, IndexTuple, ItemPointer, LINE_POINTER_SIZE, Page};
use heapsim_scenario::SqlResult;

use super::key::same_image_columns;
use super::tuple_at;
use crate::context::Cx;
use crate::heap::Candidate;
use crate::wal::Logged;
use crate::{Fault, FileId, Index, Mark, RecordKind, Table};

/// Every TID on a leaf, for a bottom-up pass, and whether any key has several entries.
fn bottom_up_candidates(index: &Index, page: &Page) -> (Vec<Candidate>, bool) {
    let tuples: Vec<_> = page.data_offsets().map(|offset| tuple_at(page, offset)).collect();
    let (mut candidates, mut any_duplicates) = (Vec::with_capacity(tuples.len()), false);
    for group in tuples.chunk_by(|a, b| same_image_columns(index, *a, *b) == index.key_count) {
        any_duplicates |= group.len() > 1;
        for tuple in group {
            let first = candidates.len();
            let worth =
                if tuple.is_posting() { ItemPointer::SIZE } else { tuple.bytes().len() + LINE_POINTER_SIZE };
            candidates.extend(tuple.heap_tids().map(|tid| Candidate {
                tid,
                killed: false,
                promising: false,
                worth,
            }));
            // A posting list gets one vote, for the heap page that most of it is on, if that is at an end.
            let own = &mut candidates[first..];
            let middle = own[own.len() / 2].tid.block;
            if let Some(end) = [0, own.len() - 1].into_iter().find(|&end| own[end].tid.block == middle) {
                own[end].promising = group.len() > 1;
            }
        }
    }
    (candidates, any_duplicates)
}

impl Cx<'_> {
    /// Removes the TIDs in `dead`, which is sorted, from a leaf. Says whether it had any.
    fn remove_tids(&mut self, table: &Table, index: &Index, leaf: BlockNumber, dead: &[ItemPointer]) -> bool {
        let drops_lists = self.has_fault(Fault::IndexDeleteDropsPostingList);
        let is_dead = |tid| dead.binary_search(&tid).is_ok();
        let removed = self.remove_entries(index.file, leaf, |tuple, tid| {
            is_dead(tid) || (drops_lists && tuple.heap_tids().any(is_dead))
        });
        let Some(data) = removed else { return false };
        let horizon = self.deletion_horizon(table, dead);
        self.log(Logged::new(RecordKind::IndexDelete, 1, 9, data).with_horizon(table, horizon));
        true
    }

    /// Removes from a leaf the TIDs that are `doomed`. If it had any, returns the bytes that its record needs for them.
    pub(super) fn remove_entries(
        &mut self,
        file: FileId,
        leaf: BlockNumber,
        doomed: impl Fn(IndexTuple<'_>, ItemPointer) -> bool,
    ) -> Option<usize> {
        let page = self.page(file, leaf);
        let (mut deleted, mut shrunk, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let mut data = 0;
        for offset in page.data_offsets() {
            let tuple = tuple_at(page, offset);
            kept.clear();
            kept.extend(tuple.heap_tids().filter(|tid| !doomed(tuple, *tid)));
            if kept.is_empty() {
                deleted.push(offset);
                data += 2;
            } else if kept.len() < tuple.heap_tids().len() {
                shrunk.push((offset, tuple.with_heap_tids(&kept)));
                data += 4 + 2 * (tuple.heap_tids().len() - kept.len());
            }
        }
        if deleted.is_empty() && shrunk.is_empty() {
            return None;
        }
        if !shrunk.is_empty() {
            self.mark(Mark::PostingListShrunk);
        }
        let page = self.logged_page(file, leaf);
        for (offset, tuple) in shrunk {
            page.overwrite_item(offset, &tuple);
        }
        page.delete_items(&deleted);
        page.update_btree_opaque(|it| it.flags -= BtreeFlags::HAS_GARBAGE);
        Some(data)
    }

    /// Simple deletion: removes the killed entries, if there are any. The heap pages that they and `new`
    /// name must be read anyway, so other entries that lead there are tested too.
    pub(super) fn delete_killed(
        &mut self,
        table: &Table,
        index: &Index,
        leaf: BlockNumber,
        new: IndexTuple<'_>,
    ) -> SqlResult<bool> {
        let page = self.page(index.file, leaf);
        let tids_at = |offset| tuple_at(page, offset).heap_tids();
        let killed = page.data_offsets().filter(|&offset| page.is_killed(offset));
        let mut blocks: Vec<_> = killed.flat_map(tids_at).map(|tid| tid.block).collect();
        if blocks.is_empty() {
            return Ok(false);
        }
        blocks.push(new.raw_tid().block);
        blocks.sort_unstable();
        let all = page.data_offsets().flat_map(|offset| {
            tids_at(offset).map(move |tid| Candidate {
                tid,
                killed: page.is_killed(offset),
                promising: false,
                worth: 0,
            })
        });
        let mut candidates: Vec<_> = all.filter(|it| blocks.binary_search(&it.tid.block).is_ok()).collect();
        let dead = self.dead_among(table, index, &mut candidates)?;
        self.mark(Mark::SimpleDeletion);
        Ok(self.remove_tids(table, index, leaf, &dead))
    }

    /// Bottom-up deletion: asks the heap about duplicates that nobody has marked. Says whether to skip
    /// deduplication, because enough was freed or there is nothing to merge.
    pub(super) fn delete_bottom_up(
        &mut self,
        table: &Table,
        index: &Index,
        leaf: BlockNumber,
        new: IndexTuple<'_>,
    ) -> SqlResult<bool> {
        let (block_bytes, needed) = (self.block_size().bytes(), new.bytes().len() + LINE_POINTER_SIZE);
        let (mut candidates, any_duplicates) = bottom_up_candidates(index, self.page(index.file, leaf));
        let dead = self.dead_bottom_up(table, index, &mut candidates, needed.max(block_bytes / 16))?;
        if !dead.is_empty() && self.remove_tids(table, index, leaf, &dead) {
            self.mark(Mark::BottomUpDeletion);
        }
        Ok(!any_duplicates || self.page(index.file, leaf).exact_free_space() >= needed.max(block_bytes / 24))
    }
}
