//! BRIN, as a list of minimum and maximum values for ranges of heap pages.
//!
//! A range without a summary matches everything. Writers only widen summaries; builds and VACUUM make them.

use heapsim_page::{BlockNumber, IndexTuple, ItemPointer, OffsetNumber, TransactionId};
use heapsim_scenario::{CompareOp, SqlResult, Type, Value};

use super::{KeyCondition, KeyTest, values_of};
use crate::context::Cx;
use crate::heap::{decode_inline, view};
use crate::wal::Logged;
use crate::{Index, Liveness, Mark, RecordKind, Relation, Table};

/// What a BRIN index knows of one range.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The least and greatest values, if any is not null.
    bounds: Option<(Value, Value)>,
    has_nulls: bool,
}

impl Summary {
    fn decode(index: &Index, tuple: IndexTuple<'_>) -> Self {
        let datums = tuple.datums(&index.attributes).zip(&index.stored_types);
        let mut values = datums.map(|(datum, ty)| decode_inline(*ty, &datum).unwrap_or_default());
        let bounds = values.next().zip(values.next()).filter(|(min, _)| !min.is_null());
        Self { bounds, has_nulls: values.next().is_some_and(|it| it.is_true()) }
    }

    /// The summary of the range that holds `block`, if there is one, and where in `relation` it is.
    pub fn find(index: &Index, relation: &Relation, block: BlockNumber) -> Option<(ItemPointer, Self)> {
        let start = range_start(index, block);
        relation.pages().find_map(|(number, page)| {
            let mut tuples = page.offsets().filter_map(|offset| Some((offset, page.index_tuple(offset)?)));
            let (offset, tuple) = tuples.find(|(_, tuple)| tuple.raw_tid().block == start)?;
            Some((ItemPointer::new(number, offset), Self::decode(index, tuple)))
        })
    }

    /// Whether the range may hold `value`.
    pub fn covers(&self, ty: Type, value: &Value) -> bool {
        self.may_match(
            ty,
            &if value.is_null() { KeyTest::IsNull } else { KeyTest::Compare(CompareOp::Eq, value.clone()) },
        )
    }

    fn may_match(&self, ty: Type, test: &KeyTest) -> bool {
        match (test, &self.bounds) {
            (KeyTest::IsNull, _) => self.has_nulls,
            (_, None) => false,
            (KeyTest::IsNotNull | KeyTest::Compare(CompareOp::Ne, _), _) => true,
            (KeyTest::AnyOf(values), _) => values.iter().any(|value| self.covers(ty, value)),
            (KeyTest::Compare(op, value), Some((min, max))) => match op {
                CompareOp::Lt | CompareOp::Le => op.accepts(ty.compare(min, value)),
                CompareOp::Gt | CompareOp::Ge => op.accepts(ty.compare(max, value)),
                _ => ty.compare(min, value).is_le() && ty.compare(max, value).is_ge(),
            },
        }
    }

    fn widen(&mut self, ty: Type, value: &Value) {
        if value.is_null() {
            self.has_nulls = true;
            return;
        }
        let (min, max) = self.bounds.get_or_insert_with(|| (value.clone(), value.clone()));
        if ty.compare(value, min).is_lt() {
            *min = value.clone();
        } else if ty.compare(value, max).is_gt() {
            *max = value.clone();
        }
    }
}

fn range_start(index: &Index, block: BlockNumber) -> BlockNumber {
    BlockNumber(block.0 - block.0 % index.pages_per_range())
}

impl Cx<'_> {
    fn store_summary(&mut self, index: &Index, block: BlockNumber, summary: Summary) -> SqlResult<()> {
        let (min, max) = summary.bounds.unwrap_or_default();
        let start = ItemPointer::new(range_start(index, block), OffsetNumber::FIRST);
        self.append_entry(index, &[min, max, Value::Bool(summary.has_nulls)], start)
    }

    pub(crate) fn widen_summary(
        &mut self,
        index: &Index,
        value: &Value,
        block: BlockNumber,
    ) -> SqlResult<()> {
        let ty = index.columns[0].ty;
        let found = Summary::find(index, self.db.storage.relation(index.file), block);
        let Some((place, mut summary)) = found.filter(|(_, summary)| !summary.covers(ty, value)) else {
            return Ok(());
        };
        self.mark(Mark::SummaryWidened);
        summary.widen(ty, value);
        self.store_summary(index, block, summary)?;
        self.logged_page(index.file, place.block).delete_items(&[place.offset]);
        self.log(Logged::new(RecordKind::OtherIndex, 1, 2, 2));
        Ok(())
    }

    /// Gives an empty summary to each range below `end`, for a build to widen.
    pub(crate) fn open_summaries(&mut self, index: &Index, end: BlockNumber) -> SqlResult<()> {
        let starts = (0..end.0.max(1)).step_by(index.pages_per_range() as usize).map(BlockNumber);
        starts.into_iter().try_for_each(|start| self.store_summary(index, start, Summary::default()))
    }

    /// Summarizes the ranges that have no summary, and counts them. Without `partial`, the range that the
    /// table ends in is left out, because it is still filling.
    pub(crate) fn summarize(&mut self, table: &Table, index: &Index, partial: bool) -> SqlResult<i64> {
        let (end, step) = (self.end_of(table.file).0, index.pages_per_range());
        let mut count = 0;
        for start in (0..end).step_by(step as usize).filter(|start| partial || start + step <= end) {
            if Summary::find(index, self.db.storage.relation(index.file), BlockNumber(start)).is_some() {
                continue;
            }
            let mut summary = Summary::default();
            for block in (start..end.min(start + step)).map(BlockNumber) {
                for tid in
                    self.page(table.file, block).offsets().map(|offset| ItemPointer::new(block, offset))
                {
                    // Running writers count too: those that have passed this index will not come back to it.
                    if self
                        .liveness(table.file, tid, TransactionId::INVALID)
                        .is_some_and(|(_, it)| it != Liveness::Dead)
                    {
                        let tuple = self.tuple(table, tid)?.bytes().to_vec();
                        let values = self.with_index_datums(table, index, view(&tuple), |_, it| {
                            Ok(values_of(index, it))
                        })?;
                        values.iter().flatten().for_each(|value| summary.widen(index.columns[0].ty, value));
                    }
                }
            }
            self.store_summary(index, BlockNumber(start), summary)?;
            count += 1;
        }
        Ok(count)
    }

    /// The heap pages that may hold a match.
    pub(crate) fn matching_pages(
        &self,
        table: &Table,
        index: &Index,
        conditions: &[KeyCondition],
    ) -> Vec<BlockNumber> {
        let (end, step, ty) = (self.end_of(table.file).0, index.pages_per_range(), index.columns[0].ty);
        let ranges = (0..end).step_by(step as usize).filter(|&start| {
            let found = Summary::find(index, self.db.storage.relation(index.file), BlockNumber(start));
            found.is_none_or(|(_, summary)| conditions.iter().all(|it| summary.may_match(ty, &it.test)))
        });
        ranges.flat_map(|start| start..end.min(start + step)).map(BlockNumber).collect()
    }
}
