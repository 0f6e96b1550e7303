//! Walking HOT chains.

use heapsim_page::{Infomask, ItemPointer, LinePointer, OffsetNumber, Page, TransactionId, TupleHeader};
use heapsim_scenario::{ColumnSet, SqlError, SqlResult};

use crate::context::Cx;
use crate::storage::PinRole;
use crate::xact::Judge;
use crate::{ChainLink, Event, Fault, FileId, Liveness, Table};

/// The heap-only version that replaced `link`.
pub(crate) fn hot_successor(page: &Page, link: &ChainLink) -> Option<OffsetNumber> {
    let next = link.header.is_hot_updated().then_some(link.header.ctid.offset)?;
    // The successor may have aborted, been pruned, and had its slot taken by another row:
    //   before: [1] -> [2]        after: [1] -> [2: unrelated row]
    link.made(&page.tuple_header(next)?).then_some(next)
}

/// What a walk along a chain found.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Found<T> {
    /// The first version that the rule accepted, and what the rule said.
    Version(ItemPointer, T),
    /// None for us, but someone may see one.
    Nothing,
    /// Nobody can see any version, so the entry that led here may be killed.
    AllDead,
}

impl Cx<'_> {
    #[inline]
    pub(crate) fn link(&self, offset: OffsetNumber, header: TupleHeader) -> ChainLink {
        let made_anything = self.has_fault(Fault::HotChainNoXminCheck);
        ChainLink { offset, header, updater: self.db.multis.updater(&header), made_anything }
    }

    /// For each line pointer that is part of a chain, the chain's root.
    pub(crate) fn root_offsets(&self, page: &Page) -> Vec<Option<OffsetNumber>> {
        let mut roots = vec![None; page.max_offset().0.into()];
        for (root, pointer) in page.line_pointers() {
            let mut at = match pointer {
                LinePointer::Redirect(target) => Some(target),
                _ => page.tuple_header(root).filter(|header| !header.is_heap_only()).map(|_| root),
            };
            while let Some(offset) = at
                && let Some(header) = page.tuple_header(offset)
                && roots[offset.index()].replace(root).is_none()
            {
                at = hot_successor(page, &self.link(offset, header));
            }
        }
        roots
    }

    /// Walks the chain that an entry for `entry` leads to, in indexes that use `columns`, until `accept`
    /// gives something. `passed` sees each version that it did not accept.
    #[inline]
    fn walk_chain<T>(
        &mut self,
        file: FileId,
        entry: ItemPointer,
        columns: ColumnSet,
        mut accept: impl FnMut(&mut Self, ItemPointer) -> Option<(TupleHeader, Option<T>)>,
        mut passed: impl FnMut(&mut Self, &TupleHeader),
    ) -> SqlResult<Option<(ItemPointer, T)>> {
        let page = self.linked_page(file, entry.block)?;
        let mut at = self.model().chain_start(page, entry.offset);
        for _ in 0..=page.max_offset().0 {
            let Some(offset) = at else { return Ok(None) };
            let tid = ItemPointer::new(entry.block, offset);
            let Some((header, verdict)) = accept(self, tid) else { return Ok(None) };
            if let Some(verdict) = verdict {
                return Ok(Some((tid, verdict)));
            }
            passed(self, &header);
            at = self.model().chain_next(self.page(file, entry.block), &self.link(offset, header), columns);
            if let Some(to) = at {
                self.emit(Event::LinkFollowed { file, from: tid, to });
            }
        }
        // More hops than line pointers: one was visited twice.
        Err(SqlError::internal(format!("the HOT chain at {entry} is a cycle")))
    }

    /// Finds the first version in a chain that `rule` accepts.
    #[inline]
    pub(crate) fn search_chain<T>(
        &mut self,
        file: FileId,
        entry: ItemPointer,
        columns: ColumnSet,
        rule: impl Fn(Judge<'_>, &mut TupleHeader) -> Option<T>,
    ) -> SqlResult<Option<(ItemPointer, T)>> {
        self.walk_chain(file, entry, columns, |cx, tid| cx.examine(file, tid, &rule), |_, _| ())
    }

    /// [`Self::search_chain`] for one index entry, which also learns whether the entry is of use to anyone.
    #[inline]
    pub(crate) fn follow_entry<T>(
        &mut self,
        file: FileId,
        entry: ItemPointer,
        columns: ColumnSet,
        rule: impl Fn(Judge<'_>, &mut TupleHeader) -> Option<T>,
    ) -> SqlResult<Found<T>> {
        let mut all_dead = true;
        let passed = |cx: &mut Self, header: &TupleHeader| all_dead = all_dead && cx.is_surely_dead(header);
        Ok(match self.walk_chain(file, entry, columns, |cx, tid| cx.examine(file, tid, &rule), passed)? {
            Some((tid, verdict)) => Found::Version(tid, verdict),
            None if all_dead => Found::AllDead,
            None => Found::Nothing,
        })
    }

    /// [`Self::follow_entry`] outside any scan. It pins the page afresh, and so may prune it.
    pub(crate) fn probe_entry<T>(
        &mut self,
        table: &Table,
        entry: ItemPointer,
        columns: ColumnSet,
        rule: impl Fn(Judge<'_>, &mut TupleHeader) -> Option<T>,
    ) -> SqlResult<Found<T>> {
        self.visit_page(PinRole::Probe, table, entry.block)?;
        let found = self.follow_entry(table.file, entry, columns, rule);
        self.unpin(PinRole::Probe);
        found
    }

    /// Whether nobody can see any version in the chain at `entry`.
    pub(super) fn is_chain_dead(
        &mut self,
        file: FileId,
        entry: ItemPointer,
        columns: ColumnSet,
    ) -> SqlResult<bool> {
        let accept = |cx: &mut Self, tid| {
            let (link, liveness) = cx.liveness(file, tid, TransactionId::INVALID)?;
            Some((link.header, (liveness != Liveness::Dead).then_some(())))
        };
        Ok(self.walk_chain(file, entry, columns, accept, |_, _| ())?.is_none())
    }

    /// Whether the hints alone show that nobody can see the version.
    fn is_surely_dead(&mut self, header: &TupleHeader) -> bool {
        if !header.has(Infomask::XMIN_COMMITTED) {
            return header.xmin_invalid();
        }
        let doubts = Infomask::XMAX_INVALID | Infomask::XMAX_LOCK_ONLY | Infomask::XMAX_IS_MULTI;
        header.has(Infomask::XMAX_COMMITTED)
            && !header.infomask.intersects(doubts)
            && self.is_removable(header.raw_xmax)
    }

    /// Judges the tuple at `tid`. It is dead if its deleter is older than `horizon`, or than this backend's
    /// own idea of the horizon.
    #[inline]
    pub(crate) fn liveness(
        &mut self,
        file: FileId,
        tid: ItemPointer,
        horizon: TransactionId,
    ) -> Option<(ChainLink, Liveness)> {
        let (header, mut liveness) = self.examine(file, tid, |judge, header| judge.liveness(header))?;
        let link = self.link(tid.offset, header);
        if liveness == Liveness::RecentlyDead
            && (link.updater.precedes(horizon) || self.is_removable(link.updater))
            && !(self.has_fault(Fault::FreezeTheDead) && self.judge().any_holder_runs(&header))
        {
            liveness = Liveness::Dead;
        }
        Some((link, liveness))
    }
}
