//! Copying a heap into a new one, for CLUSTER and VACUUM FULL.
//!
//! Every version that someone may see is copied with its xmin and xmax, and is frozen if it can be. A version's `t_ctid` must
//! name its successor's new place, so a version that is met before its successor is held back until that has been stored.

use crate::btree::pg_qsort;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use heapsim_page::{
    BlockNumber, Datum, Infomask, Infomask2, ItemPointer, Page, TransactionId, TupleHeader, maxalign,
};
use heapsim_scenario::{SortKey, SqlError, SqlResult, Value};

use super::freeze::heap_prepare_freeze_tuple;
use super::toast::{
    has_outlived_its_chunks, toast_copy_datum, toast_save_datum, toast_save_datum_as, toast_to_fit,
};
use super::{
    InsertOptions, MOVED_PARTITIONS, formed_tuple, heap_fetch, page_chains, read_row, stored_datums,
};
use crate::model::VacuumCutoffs;
use crate::vacuum::cutoffs_for_rewrite;
use crate::wal::{PageEdit, RecordHeader, stage_edit, xlog_insert};
use crate::xact::{Liveness, XidStatus};
use crate::{Bug, ClassStats, Cx, Event, Index, Table};

/// `HEAP_XACT_MASK`
const VISIBILITY_BITS: u16 = 0xfff0;

/// Names a version by its xmin and its old place, which is all that its predecessor knows of it.
type Link = (u32, ItemPointer);

/// `RewriteState`
struct Rewrite<'a> {
    old: &'a Table,
    new: &'a Arc<Table>,
    cutoffs: VacuumCutoffs,
    /// The versions that are held back, by their successors.
    unresolved: BTreeMap<Link, (ItemPointer, TupleHeader)>,
    /// The new places of the versions whose predecessors may yet come.
    stored: BTreeMap<Link, ItemPointer>,
    /// The out-of-line values that have been copied. Several versions may share one.
    values: BTreeMap<u32, Datum<'static>>,
    moves: Vec<(ItemPointer, ItemPointer)>,
}

impl Rewrite<'_> {
    fn options(cx: &mut Cx<'_>) -> InsertOptions {
        InsertOptions { cid: cx.session.txn.get_current_command_id(), frozen: false, skip_fsm: true }
    }

    /// `reform_and_rewrite_tuple`: the version at `tid` with every column, and with nulls in those that were dropped.
    fn reform(&mut self, cx: &mut Cx<'_>, tid: ItemPointer) -> SqlResult<Vec<u8>> {
        let (old, copy) = (self.old, heap_fetch(cx, self.old, tid)?.bytes().to_vec());
        let mut datums = stored_datums(old, formed_tuple(&copy));
        let mut ids = vec![None; datums.len()];
        for ((datum, column), id) in datums.iter_mut().zip(&old.columns).zip(&mut ids) {
            match *datum {
                _ if column.is_dropped => *datum = Datum::Null,
                Datum::External(pointer) => {
                    (*datum, *id) = (toast_copy_datum(cx, old, pointer, column.storage)?, Some(pointer.value))
                }
                _ => {}
            }
        }
        // A value that goes out of line again keeps its id.
        let options = Self::options(cx);
        toast_to_fit(cx, self.new, datums, |cx, toast, column, datum| {
            let Some(id) = ids[column] else { return toast_save_datum(cx, toast, datum, options) };
            Ok(match self.values.entry(id.0) {
                Entry::Occupied(copied) => copied.get().clone(),
                Entry::Vacant(place) => {
                    place.insert(toast_save_datum_as(cx, toast, datum, id, options)?).clone()
                }
            })
        })
    }

    /// `raw_heap_insert`: stores the version that was at `from`. `header` links to itself unless it has a `next` version.
    fn insert(
        &mut self,
        cx: &mut Cx<'_>,
        from: ItemPointer,
        header: TupleHeader,
        next: Option<ItemPointer>,
    ) -> SqlResult<ItemPointer> {
        let (tuple, file, size) = (self.reform(cx, from)?, self.new.file, cx.block_size());
        let (length, most) = (maxalign(tuple.len()), size.max_heap_tuple_size());
        if length > most {
            return Err(SqlError::new(format!("row is too big: size {length}, maximum size {most}")));
        }
        let needed = length + size.bytes() * usize::from(100 - self.new.fillfactor()) / 100;
        let last = cx.end_of(file).0.checked_sub(1).map(BlockNumber);
        let block = match last.filter(|&block| needed <= cx.heap_free_space(file, block)) {
            Some(block) => block,
            None => cx.db.storage.extend(file, Page::new(size, 0)),
        };
        let kept = if cx.rules.has_bug(Bug::RewriteClearsKeysUpdated) {
            Infomask2::empty()
        } else {
            header.infomask2 & Infomask2::KEYS_UPDATED
        };
        let (page, formed) = (cx.page_mut(file, block), formed_tuple(&tuple).header());
        let tid = ItemPointer::new(block, page.next_heap_offset());
        let infomask = formed.infomask | (header.infomask & Infomask::from_bits_retain(VISIBILITY_BITS));
        page.add_heap_tuple(tid, &tuple);
        let header = TupleHeader {
            infomask,
            infomask2: formed.infomask2 | kept,
            hoff: formed.hoff,
            ctid: next.unwrap_or(tid),
            ..header
        };
        page.set_tuple_header(tid.offset, &header);
        self.moves.push((from, tid));
        Ok(tid)
    }

    /// `rewrite_heap_tuple`
    fn copy(&mut self, cx: &mut Cx<'_>, mut tid: ItemPointer, old: TupleHeader) -> SqlResult<()> {
        let mut header = old;
        heap_prepare_freeze_tuple(
            cx,
            &mut header,
            &VacuumCutoffs { oldest_xmin: self.cutoffs.freeze_limit, ..self.cutoffs },
        )?;
        let updater = cx.db.multis.updater(&old);
        let has_aborted = |xid: TransactionId| cx.db.log.status(xid) == XidStatus::Aborted;
        // No hint says so if the tuple's own insert is still in progress. PostgreSQL 18.6 then waits for a successor that is dead.
        let is_updated = !old.infomask.intersects(Infomask::XMAX_INVALID | Infomask::XMAX_LOCK_ONLY)
            && ![tid, MOVED_PARTITIONS].contains(&old.ctid)
            && updater.is_valid()
            && !(has_aborted(updater) && (old.multi().is_some() || !cx.rules.has_bug(Bug::RewriteLosesRow)));
        let mut next = None;
        if is_updated {
            next = self.stored.remove(&(updater.0, old.ctid));
            if next.is_none() {
                self.unresolved.insert((updater.0, old.ctid), (tid, header));
                return Ok(());
            }
        }
        loop {
            let stored = self.insert(cx, tid, header, next)?;
            if !header.has(Infomask::UPDATED) || header.xmin().precedes(self.cutoffs.oldest_xmin) {
                return Ok(());
            }
            let Some(predecessor) = self.unresolved.remove(&(header.xmin().0, tid)) else {
                self.stored.insert((header.xmin().0, tid), stored);
                return Ok(());
            };
            ((tid, header), next) = (predecessor, Some(stored));
        }
    }
}

/// A row's key in the index that it is clustered on.
#[derive(PartialEq, Eq)]
struct ClusterKey<'a>(&'a [SortKey], &'a [Value]);

impl Ord for ClusterKey<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let mut orders = self.0.iter().zip(self.1.iter().zip(other.1)).map(|(key, (a, b))| key.compare(a, b));
        orders.find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for ClusterKey<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// How a rewrite comes by its order.
#[derive(Clone, Copy)]
pub enum RewriteOrder<'a> {
    /// That of the pages.
    Physical,
    /// It sorts the tuples that it keeps. The sort does not leave equal keys in their order.
    Sorted(&'a Index),
    /// It scans this index, and takes each member of each chain.
    Scanned(&'a Index),
}

/// Puts `tids` in `order`.
fn arrange(cx: &mut Cx<'_>, table: &Table, order: RewriteOrder<'_>, tids: &mut Vec<ItemPointer>) {
    let (RewriteOrder::Sorted(index) | RewriteOrder::Scanned(index)) = order else { return };
    let mut row = vec![Value::Null; table.scope.len()];
    // Only a dead tuple can have lost its chunks.
    let mut key_of = |tid| {
        read_row(cx, table, tid, index.inputs, &mut row).and_then(|()| index.values_for(&row)).ok().flatten()
    };
    let keys: Vec<_> =
        tids.iter().map(|tid| key_of(*tid).unwrap_or(vec![Value::Null; index.key_count])).collect();
    let columns: Vec<_> = index
        .keys()
        .iter()
        .map(|it| SortKey { value: it.value.clone(), descending: it.descending, nulls_first: it.nulls_first })
        .collect();
    let mut positions: Vec<_> = (0..tids.len()).collect();
    if let RewriteOrder::Sorted(_) = order {
        pg_qsort(&mut positions, &|&at| ClusterKey(&columns, &keys[at]));
    } else {
        let mut entries = Vec::new();
        for page in tids.chunk_by(|a, b| a.block == b.block) {
            let roots = cx.model().entry_points(&page_chains(cx, table, page[0].block), index);
            entries.extend(
                page.iter()
                    .map(|tid| ItemPointer::new(tid.block, roots[tid.offset.index()].unwrap_or(tid.offset))),
            );
        }
        positions.sort_by_key(|&at| (ClusterKey(&columns, &keys[at]), entries[at]));
    }
    *tids = positions.into_iter().map(|at| tids[at]).collect();
}

/// `copy_table_data`: fills the empty heap of `new` from that of `old`, in `order`.
pub fn copy_table_data(
    cx: &mut Cx<'_>,
    old: &Table,
    new: &Arc<Table>,
    order: RewriteOrder<'_>,
) -> SqlResult<()> {
    let (cutoffs, (unresolved, stored, values, moves)) = (cutoffs_for_rewrite(cx, old), Default::default());
    let mut rewrite = Rewrite { old, new, cutoffs, unresolved, stored, values, moves };
    let blocks = (0..cx.end_of(old.file).0).map(BlockNumber);
    let mut tids: Vec<_> = blocks
        .flat_map(|block| cx.page(old.file, block).offsets().map(move |it| ItemPointer::new(block, it)))
        .collect();
    tids.retain(|tid| cx.header(old.file, *tid).is_some());
    if let RewriteOrder::Scanned(_) = order {
        arrange(cx, old, order, &mut tids);
    }
    let mut unsorted = Vec::new();
    for tid in tids {
        let examined =
            cx.examine(old.file, tid, |visibility, header| visibility.satisfies_vacuum_horizon(header));
        let (header, liveness) = examined.expect("nobody else has the table");
        let is_past = liveness == Liveness::RecentlyDead
            && (cx.db.multis.updater(&header).precedes(cutoffs.oldest_xmin)
                || has_outlived_its_chunks(cx, old, tid, cutoffs.oldest_xmin)?);
        if liveness == Liveness::Dead || is_past {
            // `rewrite_heap_dead_tuple` takes a version whose successor is dead to be dead too.
            rewrite.unresolved.remove(&(header.xmin().0, tid));
        } else if let RewriteOrder::Sorted(_) = order {
            unsorted.push(tid);
        } else {
            rewrite.copy(cx, tid, header)?;
        }
    }
    arrange(cx, old, order, &mut unsorted);
    for tid in unsorted {
        let header = cx.header(old.file, tid).expect("nobody else has the table");
        rewrite.copy(cx, tid, header)?;
    }
    for (tid, header) in std::mem::take(&mut rewrite.unresolved).into_values() {
        rewrite.insert(cx, tid, header, None)?;
    }
    for block in (0..cx.end_of(new.file).0).map(BlockNumber) {
        let logged = RecordHeader::of_image(cx.page(new.file, block));
        stage_edit(cx, (new.file, block), PageEdit::Image);
        xlog_insert(cx, logged);
    }
    *cx.db.storage.stats_mut(new.file) = ClassStats {
        frozen_xid: cutoffs.freeze_limit,
        min_multi: cutoffs.multixact_cutoff,
        pages: cx.end_of(new.file).0,
        tuples: Some(rewrite.moves.len() as u64),
        has_index: cx.db.storage.stats(old.file).has_index,
        ..ClassStats::default()
    };
    cx.emit(Event::Rewritten { from: old.file, table: new, moves: &rewrite.moves });
    Ok(())
}
