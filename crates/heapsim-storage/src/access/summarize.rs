//! Summarizing the ranges of a BRIN index that have no summary, while others write to them.
//!
//! A placeholder goes in first. A writer that comes to a page after the scan has read it widens the placeholder, and the
//! final summary takes that in.

use std::ops::Range;

use heapsim_page::{BlockNumber, ItemPointer, TransactionId};
use heapsim_scenario::SqlResult;

use super::brin::{Bound, Summary, brin_doinsert, brin_doupdate};
use super::build::liveness_for_build;
use super::form_index_datum;
use crate::heap::{formed_tuple, heap_fetch, heap_tuple_conflict_horizon};
use crate::wal::{Effect, RecordHeader, RecordKind, SIZE_OF_OTHER_INDEX, xlog_insert_alone};
use crate::xact::{Liveness, compute_xid_horizons};
use crate::{Bug, Cx, Fault, Index, PinRole, Point, Run, Table};

/// `summarize_range`
#[derive(Clone, Debug, Hash)]
struct RangeScan {
    start: BlockNumber,
    unread: Range<u32>,
    oldest_xmin: TransactionId,
    summary: Summary,
    /// The newest deleter of the dead tuples that have been left out.
    conflict_horizon: Option<TransactionId>,
}

impl RangeScan {
    fn run(&mut self, cx: &mut Cx<'_>, table: &Table, index: &Index) -> Run<()> {
        loop {
            cx.pause(Point::SummarizePage)?;
            let Some(block) = self.unread.next() else { break };
            self.read_page(cx, table, index, BlockNumber(block))?;
        }
        cx.unpin(PinRole::Probe);
        let (place, placeholder) = Summary::find(index, cx.db.storage.relation(index.file), self.start)
            .expect("only a summarization replaces its placeholder");
        if !cx.has_fault(Fault::BrinSummaryIgnoresPlaceholder) {
            self.summary.absorb(index.columns[0].ty, &placeholder);
        }
        // A standby's snapshot may still see what was left out. PostgreSQL 18.6 does not tell the standby.
        if self.conflict_horizon.is_some() && !cx.rules.has_bug(Bug::StandbyUsesNewerIndex) {
            let header = RecordHeader::new(RecordKind::OtherIndex, 0, SIZE_OF_OTHER_INDEX, 0);
            xlog_insert_alone(cx, header.with_conflict_horizon(self.conflict_horizon), || Effect::None);
        }
        Ok(brin_doupdate(cx, index, (place, self.start), &self.summary)?)
    }

    fn read_page(
        &mut self,
        cx: &mut Cx<'_>,
        table: &Table,
        index: &Index,
        block: BlockNumber,
    ) -> SqlResult<()> {
        for tid in cx.page(table.file, block).offsets().map(|offset| ItemPointer::new(block, offset)) {
            // Running writers count too: those that have passed this index will not come back to it.
            let Some((link, liveness)) = liveness_for_build(cx, table, tid, self.oldest_xmin)? else {
                continue;
            };
            if liveness == Liveness::Dead {
                let deleter = heap_tuple_conflict_horizon(cx, &link);
                self.conflict_horizon =
                    self.conflict_horizon.into_iter().chain(deleter).reduce(TransactionId::newer);
                continue;
            }
            // A HOT update may change a summarized column. A new index that leaves out the older version gets
            // `indcheckxmin`, but PostgreSQL 18.6 leaves it out of an existing index's summary too.
            let is_left_out = liveness == Liveness::RecentlyDead
                && link.is_hot_updated()
                && cx.rules.has_bug(Bug::BrinSummarySkipsHotUpdated);
            if !is_left_out {
                // The slot keeps its pin until the next tuple is stored in it, or the range ends.
                cx.pin(PinRole::Probe, table.file, block);
                let tuple = heap_fetch(cx, table, tid)?.bytes().to_vec();
                form_index_datum(cx, table, index, formed_tuple(&tuple), |_, datums| {
                    Ok(self.summary.widen(index.columns[0].ty, &Bound::of(index, &datums[0])))
                })?;
            }
        }
        Ok(())
    }
}

/// `brinsummarize`
#[derive(Clone, Debug, Hash)]
pub struct BrinSummarize {
    /// The pages whose ranges have not been looked at.
    blocks: Range<u32>,
    range: Option<Box<RangeScan>>,
    count: i64,
}

impl BrinSummarize {
    /// Without `partial`, the range that the table ends in is left out, because it is still filling.
    pub fn new(cx: &Cx<'_>, table: &Table, index: &Index, partial: bool) -> Self {
        let end = cx.end_of(table.file).0;
        Self {
            blocks: 0..if partial { end } else { end - end % index.pages_per_range() },
            range: None,
            count: 0,
        }
    }

    /// Says how many ranges it summarized.
    pub fn run(&mut self, cx: &mut Cx<'_>, table: &Table, index: &Index) -> Run<i64> {
        loop {
            if let Some(range) = &mut self.range {
                range.run(cx, table, index)?;
                (self.range, self.count) = (None, self.count + 1);
            }
            if self.blocks.is_empty() {
                return Ok(self.count);
            }
            let start = BlockNumber(self.blocks.start);
            self.blocks.start = self.blocks.end.min(start.0 + index.pages_per_range());
            if Summary::find(index, cx.db.storage.relation(index.file), start).is_none() {
                brin_doinsert(cx, index, start, &Summary::placeholder())?;
                let (unread, oldest_xmin) = (start.0..self.blocks.start, compute_xid_horizons(cx));
                self.range = Some(Box::new(RangeScan {
                    start,
                    unread,
                    oldest_xmin,
                    summary: Summary::default(),
                    conflict_horizon: None,
                }));
            }
        }
    }
}

/// [`BrinSummarize`] in one step.
pub fn brin_summarize(cx: &mut Cx<'_>, table: &Table, index: &Index, partial: bool) -> SqlResult<i64> {
    cx.atomically(|cx| BrinSummarize::new(cx, table, index, partial).run(cx, table, index))
}
