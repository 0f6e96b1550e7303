//! Walking chains from index entries, by the design's rules.

use heapsim_page::{
    BlockNumber, Datum, IndexTuple, Infomask, ItemPointer, OffsetNumber, Page, TransactionId, TupleHeader,
};
use heapsim_scenario::{ColumnSet, SqlError, SqlResult, Value};

use super::{decode_inline, view};
use crate::access::values_of;
use crate::context::Cx;
use crate::model::{Chain, Comparison, EntryFacts, Hop, Probe, Reader, Trust};
use crate::storage::PinRole;
use crate::xact::Judge;
use crate::{ChainLink, Event, Fault, FileId, Index, Liveness, Table, entry_keys};

/// Who walks from an entry, and what they know of it.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    reader: Reader,
    columns: ColumnSet,
    index: Option<&'a Index>,
    /// The entry itself, if the design may want its key.
    entry: Option<IndexTuple<'a>>,
}

impl<'a> Route<'a> {
    pub(crate) fn of(index: &'a Index, reader: Reader) -> Self {
        Self { reader, columns: index.inputs, index: Some(index), entry: None }
    }

    /// For a bitmap made from indexes that use these columns.
    pub(crate) fn of_bitmap(columns: ColumnSet) -> Self {
        Self { reader: Reader::Bitmap, columns, index: None, entry: None }
    }

    pub(crate) fn with_entry(self, entry: Option<IndexTuple<'a>>) -> Self {
        Self { entry, ..self }
    }

    pub(crate) fn facts<'b>(&self, probe: &'b Probe<'b>) -> EntryFacts<'b> {
        let stored =
            |index: &Index| index.columns.iter().fold(ColumnSet::EMPTY, |all, it| all | it.value.columns());
        let stored_columns = self.index.map_or(self.columns, stored);
        EntryFacts {
            reader: self.reader,
            columns: self.columns,
            stored_columns,
            crossed: ColumnSet::EMPTY,
            probe,
        }
    }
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
        ChainLink { offset, header, updater: self.db.multis.updater(&header), laxity: self.laxity }
    }

    /// A page that is known to exist, as the design is shown it.
    #[inline]
    pub(crate) fn chain<'b>(&'b self, table: &'b Table, block: BlockNumber) -> Chain<'b> {
        self.chain_on(table, self.page(table.file, block))
    }

    #[inline]
    pub(super) fn chain_on<'b>(&'b self, table: &'b Table, page: &'b Page) -> Chain<'b> {
        Chain { table, page, probe: self.probe, multis: &self.db.multis, laxity: self.laxity }
    }

    /// The first hop from an entry for `entry`.
    #[inline]
    fn first_hop(&self, table: &Table, entry: ItemPointer) -> SqlResult<Option<Hop>> {
        let page = self.linked_page(table.file, entry.block)?;
        Ok(self.model().chain_start(&self.chain_on(table, page), entry.offset))
    }

    /// Walks on from the first `hop` of an entry for `entry`, until `accept` gives something or the entry turns
    /// stale. `passed` sees each version that was not accepted.
    #[inline]
    fn walk_chain<T>(
        &mut self,
        table: &Table,
        (entry, mut hop): (ItemPointer, Option<Hop>),
        route: Route<'_>,
        mut accept: impl FnMut(&mut Self, ItemPointer) -> Option<(TupleHeader, Option<T>)>,
        mut passed: impl FnMut(&mut Self, &TupleHeader),
    ) -> SqlResult<Option<(ItemPointer, T, Trust)>> {
        let model = self.model();
        let mut facts = self.has_stale_entries.then(|| route.facts(self.probe));
        for hops in 1.. {
            let Some(Hop { to, changed }) = hop else { return Ok(None) };
            let trust = facts.as_mut().map_or(Trust::Sure, |facts| {
                facts.crossed |= changed;
                model.trust(facts)
            });
            let tid = ItemPointer::new(entry.block, to);
            let Some((header, verdict)) = (trust != Trust::Stale).then(|| accept(self, tid)).flatten() else {
                return Ok(None);
            };
            // A unique check can accept two versions, the one being replaced and its successor, with different keys.
            if let Some(verdict) = verdict
                && (trust == Trust::Sure || self.has_key(table, tid, route, trust)?)
            {
                return Ok(Some((tid, verdict, trust)));
            }
            passed(self, &header);
            let chain = self.chain(table, entry.block);
            let most = chain.page.max_offset().0;
            hop = model.chain_next(&chain, &self.link(to, header));
            if let Some(hop) = hop {
                self.emit(Event::LinkFollowed { file: table.file, from: tid, to: hop.to });
            }
            if hops > most {
                break;
            }
        }
        // More hops than line pointers: one was visited twice.
        Err(SqlError::internal(format!("the HOT chain at {entry} is a cycle")))
    }

    /// Finds the first version in a chain that `rule` accepts, and says whether it is sure to match the entry.
    #[inline]
    pub(crate) fn search_chain(
        &mut self,
        table: &Table,
        entry: ItemPointer,
        route: Route<'_>,
        rule: impl Fn(Judge<'_>, &mut TupleHeader) -> Option<()>,
    ) -> SqlResult<Option<(ItemPointer, bool)>> {
        let found = self.walk_chain(
            table,
            (entry, self.first_hop(table, entry)?),
            route,
            |cx, tid| cx.examine(table.file, tid, &rule),
            |_, _| (),
        )?;
        Ok(found.map(|(tid, (), trust)| (tid, trust == Trust::Sure)))
    }

    /// Whether the version at `tid` would get the entry that `route` came from, if that is in doubt and known.
    #[inline(never)]
    fn has_key(
        &mut self,
        table: &Table,
        tid: ItemPointer,
        route: Route<'_>,
        trust: Trust,
    ) -> SqlResult<bool> {
        let (Trust::If(how), Some(index), Some(entry)) = (trust, route.index, route.entry) else {
            return Ok(true);
        };
        let count =
            if route.reader == Reader::UniqueCheck { index.key_count } else { index.stored_types.len() };
        let stored: Vec<_> = entry.datums(&index.attributes).zip(&index.stored_types).take(count).collect();
        let is_same = |((datum, ty), value): (&(Datum<'_>, &heapsim_scenario::Type), &Value)| {
            let held = decode_inline(**ty, datum).unwrap_or_default();
            held == *value
                || (how == Comparison::Operator
                    && !held.is_null()
                    && !value.is_null()
                    && ty.compare(&held, value).is_eq())
        };
        let is_compressed = |datum: &Datum<'_>| matches!(datum, Datum::Compressed(_));
        let tuple = self.tuple(table, tid)?.bytes().to_vec();
        let matches = self.with_index_datums(table, index, view(&tuple), |_, datums| {
            let same_form = stored
                .iter()
                .zip(datums)
                .all(|((held, _), datum)| is_compressed(held) == is_compressed(datum));
            let keys = entry_keys(index, values_of(index, datums));
            Ok((same_form || how != Comparison::Bytes)
                && keys.iter().any(|key| stored.iter().zip(key).all(is_same)))
        });
        Ok(matches? == Some(true))
    }

    /// [`Self::search_chain`] for one index entry, which also learns whether the entry is of use to anyone.
    #[inline]
    pub(crate) fn follow_entry<T>(
        &mut self,
        table: &Table,
        entry: ItemPointer,
        route: Route<'_>,
        rule: impl Fn(Judge<'_>, &mut TupleHeader) -> Option<T>,
    ) -> SqlResult<Found<T>> {
        let mut all_dead = !self.session.is_on_standby;
        let passed = |cx: &mut Self, header: &TupleHeader| all_dead = all_dead && cx.is_surely_dead(header);
        Ok(
            match self.walk_chain(
                table,
                (entry, self.first_hop(table, entry)?),
                route,
                |cx, tid| cx.examine(table.file, tid, &rule),
                passed,
            )? {
                Some((tid, verdict, _)) => Found::Version(tid, verdict),
                None if all_dead => Found::AllDead,
                None => Found::Nothing,
            },
        )
    }

    /// [`Self::follow_entry`] outside any scan. It pins the page afresh, and so may prune it.
    pub(crate) fn probe_entry<T>(
        &mut self,
        table: &Table,
        entry: ItemPointer,
        route: Route<'_>,
        rule: impl Fn(Judge<'_>, &mut TupleHeader) -> Option<T>,
    ) -> SqlResult<Found<T>> {
        self.visit_page(PinRole::Probe, table, entry.block)?;
        let found = self.follow_entry(table, entry, route, rule);
        self.unpin(PinRole::Probe);
        found
    }

    /// Whether nobody can see any version that `index`'s entry for `entry` stands for.
    #[inline(always)]
    pub(super) fn is_chain_dead(
        &mut self,
        table: &Table,
        index: &Index,
        entry: ItemPointer,
        first: Hop,
    ) -> SqlResult<bool> {
        // Mostly the first version has no committed deleter, which settles it without a walk.
        if !self.has_stale_entries
            && let Some((_, liveness)) =
                self.examine(table.file, ItemPointer::new(entry.block, first.to), |judge, it| {
                    judge.liveness(it)
                })
            && !matches!(liveness, Liveness::Dead | Liveness::RecentlyDead)
        {
            return Ok(false);
        }
        self.is_every_version_dead(table, index, entry, first)
    }

    #[inline(never)]
    fn is_every_version_dead(
        &mut self,
        table: &Table,
        index: &Index,
        entry: ItemPointer,
        first: Hop,
    ) -> SqlResult<bool> {
        let accept = |cx: &mut Self, tid| {
            let (link, liveness) = cx.liveness(table.file, tid, TransactionId::INVALID)?;
            let is_dead = liveness == Liveness::Dead
                || (liveness == Liveness::RecentlyDead && cx.has_fault(Fault::IndexDeleteIgnoresSnapshots));
            let ends_walk = is_dead && cx.has_fault(Fault::IndexDeleteTestsOnlyRoot);
            (!ends_walk).then_some((link.header, (!is_dead).then_some(())))
        };
        Ok(self
            .walk_chain(table, (entry, Some(first)), Route::of(index, Reader::Deletion), accept, |_, _| ())?
            .is_none())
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
    #[inline(always)]
    pub(crate) fn liveness(
        &mut self,
        file: FileId,
        tid: ItemPointer,
        horizon: TransactionId,
    ) -> Option<(ChainLink, Liveness)> {
        let (header, liveness) = self.examine(file, tid, |judge, header| judge.liveness(header))?;
        let link = self.link(tid.offset, header);
        let is_dead = liveness == Liveness::RecentlyDead && self.is_past_horizon(&link, horizon);
        Some((link, if is_dead { Liveness::Dead } else { liveness }))
    }

    /// Whether a version whose deleter has committed is dead, by the rule of [`Self::liveness`].
    #[inline]
    pub(super) fn is_past_horizon(&mut self, link: &ChainLink, horizon: TransactionId) -> bool {
        (link.updater.precedes(horizon) || self.is_removable(link.updater))
            && !(self.has_fault(Fault::FreezeTheDead) && self.judge().any_holder_runs(&link.header))
    }
}
