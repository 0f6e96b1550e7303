//! Walking chains from index entries, by the design's rules.

use heapsim_page::{
    BlockNumber, Datum, IndexTuple, Infomask, ItemPointer, OffsetNumber, Page, PageFlags, TransactionId,
    TupleHeader,
};
use heapsim_scenario::{ColumnSet, SqlError, SqlResult, Value};

use super::index_delete::design_deletes_entry;
use super::prune::visit_page;
use super::row::{decode_inline, formed_tuple, heap_fetch};
use crate::access::{entry_keys, form_index_datum, values_of};
use crate::model::{Caller, Chain, ChainLink, Comparison, Deleter, EntryFacts, Hop, Probe, Reader, Trust};
use crate::xact::{Liveness, Snapshot, TupleVisibility, is_removable_from};
use crate::{Cx, Event, Fault, FileId, Index, PinRole, Table};

/// Who walks from an entry, and what they know of it.
#[derive(Clone, Copy)]
pub struct ChainSearch<'a> {
    reader: Reader,
    columns: ColumnSet,
    index: Option<&'a Index>,
    /// The entry itself, if the design may want its key.
    entry: Option<IndexTuple<'a>>,
}

impl<'a> ChainSearch<'a> {
    /// A search from a tuple of `index`.
    pub fn of(index: &'a Index, reader: Reader) -> Self {
        Self { reader, columns: index.inputs, index: Some(index), entry: None }
    }

    /// For a bitmap made from indexes that use these columns.
    pub fn of_bitmap(columns: ColumnSet) -> Self {
        Self { reader: Reader::Bitmap, columns, index: None, entry: None }
    }

    /// Adds the index tuple itself, for a design that compares keys.
    pub fn with_entry(self, entry: Option<IndexTuple<'a>>) -> Self {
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
pub enum HotSearchResult<T> {
    /// The first version that the rule accepted, and what the rule said.
    Version(ItemPointer, T),
    /// None for us, but someone may see one.
    Nothing,
    /// Nobody can see any version, so the entry that led here may be killed.
    AllDead,
}

#[inline]
pub(crate) fn chain_link(cx: &Cx<'_>, offset: OffsetNumber, header: TupleHeader) -> ChainLink {
    ChainLink { offset, header, updater: cx.db.multis.updater(&header), rules: cx.chain_rules }
}

/// A page that is known to exist, as the design is shown it.
#[inline]
pub(crate) fn page_chains<'b>(cx: &'b Cx<'_>, table: &'b Table, block: BlockNumber) -> Chain<'b> {
    chains_of(cx, table, cx.page(table.file, block))
}

#[inline]
pub(super) fn chains_of<'b>(cx: &'b Cx<'_>, table: &'b Table, page: &'b Page) -> Chain<'b> {
    Chain { table, page, probe: cx.probe, multis: &cx.db.multis, rules: cx.chain_rules }
}

/// The first hop from an entry for `entry`.
#[inline]
fn first_hop(cx: &Cx<'_>, table: &Table, entry: ItemPointer) -> SqlResult<Option<Hop>> {
    let page = cx.linked_page(table.file, entry.block)?;
    Ok(cx.model().chain_start(&chains_of(cx, table, page), entry.offset))
}

/// Walks on from the first `hop` of an entry for `entry`, until `accept` gives something or the entry turns
/// stale. `passed` sees each version that was not accepted.
#[inline]
fn walk_chain<T>(
    cx: &mut Cx<'_>,
    table: &Table,
    (entry, mut hop): (ItemPointer, Option<Hop>),
    search: ChainSearch<'_>,
    mut accept: impl FnMut(&mut Cx<'_>, ItemPointer) -> Option<(TupleHeader, Option<T>)>,
    mut passed: impl FnMut(&mut Cx<'_>, &TupleHeader),
) -> SqlResult<Option<(ItemPointer, T, Trust)>> {
    let model = cx.model();
    let mut facts = cx.has_stale_entries.then(|| search.facts(cx.probe));
    for hops in 1.. {
        let Some(Hop { to, changed }) = hop else { return Ok(None) };
        let trust = facts.as_mut().map_or(Trust::Sure, |facts| {
            facts.crossed |= changed;
            model.trust(facts)
        });
        let tid = ItemPointer::new(entry.block, to);
        let Some((header, verdict)) = (trust != Trust::Stale).then(|| accept(cx, tid)).flatten() else {
            return Ok(None);
        };
        // A unique check can accept two versions, the one being replaced and its successor, with different keys.
        if let Some(verdict) = verdict
            && (trust == Trust::Sure || has_key(cx, table, tid, search, trust)?)
        {
            return Ok(Some((tid, verdict, trust)));
        }
        passed(cx, &header);
        let chain = page_chains(cx, table, entry.block);
        let most = chain.page.max_offset().0;
        hop = model.chain_next(&chain, &chain_link(cx, to, header));
        if let Some(hop) = hop {
            cx.emit(Event::LinkFollowed { file: table.file, from: tid, to: hop.to });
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
pub fn heap_hot_search(
    cx: &mut Cx<'_>,
    table: &Table,
    entry: ItemPointer,
    search: ChainSearch<'_>,
    rule: impl Fn(TupleVisibility<'_>, &mut TupleHeader) -> Option<()>,
) -> SqlResult<Option<(ItemPointer, bool)>> {
    let found = walk_chain(
        cx,
        table,
        (entry, first_hop(cx, table, entry)?),
        search,
        |cx, tid| cx.examine(table.file, tid, &rule),
        |_, _| (),
    )?;
    Ok(found.map(|(tid, (), trust)| (tid, trust == Trust::Sure)))
}

/// Whether the version at `tid` would get the entry that `search` came from, if that is in doubt and known.
#[inline(never)]
fn has_key(
    cx: &mut Cx<'_>,
    table: &Table,
    tid: ItemPointer,
    search: ChainSearch<'_>,
    trust: Trust,
) -> SqlResult<bool> {
    let (Trust::If(how), Some(index), Some(entry)) = (trust, search.index, search.entry) else {
        return Ok(true);
    };
    let count = if search.reader == Reader::UniqueCheck { index.key_count } else { index.stored_types.len() };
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
    let tuple = heap_fetch(cx, table, tid)?.bytes().to_vec();
    let matches = form_index_datum(cx, table, index, formed_tuple(&tuple), |_, datums| {
        let same_form =
            stored.iter().zip(datums).all(|((held, _), datum)| is_compressed(held) == is_compressed(datum));
        let keys = entry_keys(index, values_of(index, datums));
        Ok((same_form || how != Comparison::Bytes)
            && keys.iter().any(|key| stored.iter().zip(key).all(is_same)))
    });
    Ok(matches? == Some(true))
}

/// [`heap_hot_search`] for one index entry, which also learns whether the entry is of use to anyone.
#[inline]
pub fn heap_hot_search_buffer<T>(
    cx: &mut Cx<'_>,
    table: &Table,
    entry: ItemPointer,
    search: ChainSearch<'_>,
    rule: impl Fn(TupleVisibility<'_>, &mut TupleHeader) -> Option<T>,
) -> SqlResult<HotSearchResult<T>> {
    let mut all_dead = !cx.session.is_on_standby;
    let passed = |cx: &mut Cx<'_>, header: &TupleHeader| {
        all_dead = all_dead && heap_tuple_is_surely_dead(cx, table.file, header)
    };
    let start = (entry, first_hop(cx, table, entry)?);
    let found = walk_chain(cx, table, start, search, |cx, tid| cx.examine(table.file, tid, &rule), passed)?;
    if let Some((tid, verdict, _)) = found {
        return Ok(HotSearchResult::Version(tid, verdict));
    }
    let kills = !cx.session.is_on_standby
        && search
            .index
            .is_some_and(|index| design_deletes_entry(cx, Deleter::Scan, (table, index), entry, all_dead));
    Ok(if kills { HotSearchResult::AllDead } else { HotSearchResult::Nothing })
}

/// [`heap_hot_search_buffer`] outside any scan. It pins the page afresh, and so may prune it.
pub(crate) fn table_index_fetch_tuple_check<T>(
    cx: &mut Cx<'_>,
    table: &Table,
    entry: ItemPointer,
    search: ChainSearch<'_>,
    rule: impl Fn(TupleVisibility<'_>, &mut TupleHeader) -> Option<T>,
) -> SqlResult<HotSearchResult<T>> {
    cx.atomically(|cx| visit_page(cx, PinRole::Probe, table, entry.block, Caller::UniqueCheck))?;
    let found = heap_hot_search_buffer(cx, table, entry, search, rule);
    cx.unpin(PinRole::Probe);
    found
}

/// Whether nobody can see any version that `index`'s entry for `entry` stands for.
#[inline(always)]
pub(super) fn is_chain_dead(
    cx: &mut Cx<'_>,
    table: &Table,
    index: &Index,
    entry: ItemPointer,
    first: Hop,
) -> SqlResult<bool> {
    // Mostly the first version has no committed deleter, which settles it without a walk.
    if !cx.has_stale_entries
        && let Some((_, liveness)) =
            cx.examine(table.file, ItemPointer::new(entry.block, first.to), |visibility, it| {
                visibility.satisfies_vacuum_horizon(it)
            })
        && !matches!(liveness, Liveness::Dead | Liveness::RecentlyDead)
    {
        return Ok(false);
    }
    is_every_version_dead(cx, table, index, entry, first)
}

#[inline(never)]
fn is_every_version_dead(
    cx: &mut Cx<'_>,
    table: &Table,
    index: &Index,
    entry: ItemPointer,
    first: Hop,
) -> SqlResult<bool> {
    let accept = |cx: &mut Cx<'_>, tid| {
        let (link, liveness) = heap_prune_satisfies_vacuum(cx, table.file, tid, TransactionId::INVALID)?;
        let is_dead = liveness == Liveness::Dead
            || (liveness == Liveness::RecentlyDead && cx.has_fault(Fault::IndexDeleteIgnoresSnapshots));
        let ends_walk = is_dead && cx.has_fault(Fault::IndexDeleteTestsOnlyRoot);
        (!ends_walk).then_some((link.header, (!is_dead).then_some(())))
    };
    Ok(walk_chain(
        cx,
        table,
        (entry, Some(first)),
        ChainSearch::of(index, Reader::Deletion),
        accept,
        |_, _| (),
    )?
    .is_none())
}

/// `HeapTupleIsSurelyDead`: whether the hints alone show that nobody can see the version.
fn heap_tuple_is_surely_dead(cx: &mut Cx<'_>, file: FileId, header: &TupleHeader) -> bool {
    if !header.has(Infomask::XMIN_COMMITTED) {
        return header.xmin_invalid();
    }
    let doubts = Infomask::XMAX_INVALID | Infomask::XMAX_LOCK_ONLY | Infomask::XMAX_IS_MULTI;
    header.has(Infomask::XMAX_COMMITTED)
        && !header.infomask.intersects(doubts)
        && is_removable_from(cx, file, header.raw_xmax)
}

/// Judges the tuple at `tid`. It is dead if its deleter is older than `horizon`, or than this backend's
/// own idea of the horizon.
#[inline(always)]
pub(crate) fn heap_prune_satisfies_vacuum(
    cx: &mut Cx<'_>,
    file: FileId,
    tid: ItemPointer,
    horizon: TransactionId,
) -> Option<(ChainLink, Liveness)> {
    let (header, liveness) =
        cx.examine(file, tid, |visibility, header| visibility.satisfies_vacuum_horizon(header))?;
    let link = chain_link(cx, tid.offset, header);
    let is_dead = liveness == Liveness::RecentlyDead && is_past_horizon(cx, file, &link, horizon);
    Some((link, if is_dead { Liveness::Dead } else { liveness }))
}

/// Whether a version whose deleter has committed is dead, by the rule of [`heap_prune_satisfies_vacuum`].
#[inline]
fn is_past_horizon(cx: &mut Cx<'_>, file: FileId, link: &ChainLink, horizon: TransactionId) -> bool {
    (link.updater.precedes(horizon) || is_removable_from(cx, file, link.updater))
        && !(cx.has_fault(Fault::FreezeTheDead) && cx.visibility().any_holder_runs(&link.header))
}

/// Adds the offsets of the page's tuples that `snapshot` sees. With `trusts_flag`, an all-visible page's
/// are taken without a look, and so get no hints.
pub fn page_collect_tuples(
    cx: &mut Cx<'_>,
    table: &Table,
    block: BlockNumber,
    snapshot: &Snapshot,
    trusts_flag: bool,
    visible: &mut Vec<OffsetNumber>,
) {
    let page = cx.page(table.file, block);
    // On a standby the flag can come before the snapshots that it is wrong for are ended.
    let all_visible =
        trusts_flag && !cx.session.is_on_standby && page.flags().contains(PageFlags::ALL_VISIBLE);
    visible.reserve(page.max_offset().0.into());
    cx.examine_page(table.file, block, |visibility, offset, header| {
        if all_visible || visibility.satisfies_mvcc(header, snapshot) {
            visible.push(offset);
        }
    });
}
