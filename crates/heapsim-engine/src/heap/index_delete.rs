//! The heap's side of index deletion: which entries lead only to dead versions.

use std::cmp::Reverse;

use heapsim_page::{ItemPointer, LinePointer, TransactionId};
use heapsim_scenario::{SqlError, SqlResult};

use crate::context::Cx;
use crate::xact::XidStatus;
use crate::{Fault, Index, Table};

/// The most heap pages that a bottom-up pass reads.
const MAX_BLOCKS: usize = 6;
/// Blocks this close count as neighbours, which are cheap to read together.
const NEIGHBOUR_DISTANCE: u32 = 3;

/// A heap TID on a leaf that is short of room.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) tid: ItemPointer,
    /// Whether its entry is already marked dead.
    pub(crate) killed: bool,
    /// Whether it has duplicates, and so may well be an old version.
    pub(crate) promising: bool,
    /// The bytes that deleting it would free.
    pub(crate) worth: usize,
}

impl Cx<'_> {
    fn is_deletable(&mut self, table: &Table, index: &Index, candidate: &Candidate) -> SqlResult<bool> {
        let tid = candidate.tid;
        let page = self.linked_page(table.file, tid.block)?;
        let problem = match page.line_pointer(tid.offset) {
            None => "past the end of the line pointer array",
            Some(LinePointer::Unused) => "to an unused line pointer",
            Some(LinePointer::Normal { .. })
                if self.model().chain_start(&self.chain(table, tid.block), tid.offset).is_none() =>
            {
                "to a heap-only tuple"
            }
            _ => return Ok(candidate.killed || self.is_chain_dead(table, index, tid)?),
        };
        Err(SqlError::internal(format!("heap tid {tid} from index \"{}\" points {problem}", index.name)))
    }

    /// The newest deleter of the dead versions behind these entries, if the WAL is kept. The records that pruned
    /// earlier members had their horizons.
    pub(crate) fn deletion_horizon(&self, table: &Table, dead: &[ItemPointer]) -> Option<TransactionId> {
        self.wal.as_ref().filter(|_| !self.has_fault(Fault::IndexDeleteNoHorizon))?;
        let deleters = |tid: &ItemPointer| {
            let (chain, model) = (self.chain(table, tid.block), self.model());
            let most = if self.has_fault(Fault::IndexDeleteHorizonRootOnly) {
                1
            } else {
                chain.page.max_offset().0.into()
            };
            let first = model.chain_start(&chain, tid.offset).and_then(|hop| chain.link(hop.to));
            let links =
                std::iter::successors(first, move |link| chain.link(model.chain_next(&chain, link)?.to))
                    .take(most);
            links
                .filter_map(|link| self.removal_horizon(&link))
                .filter(|&xid| self.db.log.status(xid) == XidStatus::Committed)
        };
        dead.iter().flat_map(deleters).reduce(TransactionId::newer)
    }

    /// Only VACUUM may free a dead line pointer, since other indexes still name it.
    fn free_if_faulty(&mut self, table: &Table, tid: ItemPointer) {
        if self.has_fault(Fault::BottomUpFreesHeapSlot)
            && self.page(table.file, tid.block).line_pointer(tid.offset) == Some(LinePointer::Dead)
        {
            self.page_mut(table.file, tid.block).set_line_pointer(tid.offset, LinePointer::Unused);
        }
    }

    /// The TIDs of all deletable `candidates`, in order.
    pub(crate) fn dead_among(
        &mut self,
        table: &Table,
        index: &Index,
        candidates: &mut [Candidate],
    ) -> SqlResult<Vec<ItemPointer>> {
        candidates.sort_unstable_by_key(|it| it.tid);
        let mut dead = Vec::new();
        for candidate in candidates.iter() {
            if self.is_deletable(table, index, candidate)? {
                dead.push(candidate.tid);
            }
        }
        Ok(dead)
    }

    /// The TIDs, in order, of the deletable `candidates` in the most promising heap pages. It stops once it
    /// has `target` bytes, or when a page yields nothing.
    pub(crate) fn dead_bottom_up(
        &mut self,
        table: &Table,
        index: &Index,
        candidates: &mut [Candidate],
        mut target: usize,
    ) -> SqlResult<Vec<ItemPointer>> {
        candidates.sort_unstable_by_key(|it| it.tid);
        let mut blocks: Vec<&[Candidate]> = candidates.chunk_by(|a, b| a.tid.block == b.tid.block).collect();
        // Counts are rounded so that small differences leave the blocks in their physical order.
        blocks.sort_by_cached_key(|group| {
            let promising = group.iter().filter(|it| it.promising).count();
            Reverse((promising.max(4).next_power_of_two(), group.len().next_power_of_two()))
        });
        blocks.truncate(MAX_BLOCKS);
        let is_near = |pair: &&[&[Candidate]]| {
            pair[0][0].tid.block.0.abs_diff(pair[1][0].tid.block.0) <= NEIGHBOUR_DISTANCE
        };
        let favourable = 1 + blocks.windows(2).take_while(is_near).count();

        let (mut dead, mut freed) = (Vec::new(), 0);
        for (visited, group) in blocks.into_iter().enumerate() {
            if visited >= favourable {
                target /= 2;
            }
            let before = freed;
            for candidate in group {
                let is_trusted = candidate.promising && self.has_fault(Fault::BottomUpTrustsDuplicates);
                if is_trusted || self.is_deletable(table, index, candidate)? {
                    self.free_if_faulty(table, candidate.tid);
                    dead.push(candidate.tid);
                    freed += candidate.worth;
                }
            }
            if freed == before || freed >= target {
                break;
            }
        }
        dead.sort_unstable();
        Ok(dead)
    }
}
