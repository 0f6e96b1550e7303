//! The scans that follow an index's entries one by one.

use heapsim_page::ItemPointer;
use heapsim_scenario::{IndexMethod, Value};
use heapsim_storage::access::{IndexScan, ScanDirection};
use heapsim_storage::heap::{
    ChainSearch, HotSearchResult, decode_inline, heap_hot_search_buffer, visit_page, vm_all_visible,
};
use heapsim_storage::model::Reader;
use heapsim_storage::xact::Snapshot;
use heapsim_storage::{Count, Cx, Fault, Mark, PinRole, Point, Run, Unhashed};

use super::{ScanTuple, Shape};
use crate::plan::{Access, IndexPath};

/// `IndexOnlyNext`: a scan that takes one entry at a time to the heap, or to the visibility map.
#[derive(Clone, Debug, Hash)]
pub(super) struct EntryScan {
    entries: IndexScan,
    /// The entry in hand, and whether the map has still to be asked about it.
    pending: Option<(ItemPointer, bool)>,
    pub(super) heap_fetches: Unhashed<u64>,
}

impl EntryScan {
    pub(super) fn new(cx: &Cx<'_>, path: &IndexPath, index_only: bool, direction: ScanDirection) -> Self {
        // A plain scan may drop its pin: if VACUUM frees a slot meanwhile, whatever takes it is too new
        // for the snapshot. An index-only scan never looks at the slot, so it has no such protection.
        let drops_anyway = path.index.method == IndexMethod::Btree && cx.has_fault(Fault::BtreeIosDropsPin);
        let keeps_pin = (index_only && !drops_anyway)
            || path.index.method == IndexMethod::Hash
            || !cx.needs_wal(path.index.file);
        let copies_tuples = index_only || cx.has_stale_entries;
        let entries = IndexScan::new(&path.index, path.conditions.clone(), copies_tuples, keeps_pin);
        let direction =
            if direction == ScanDirection::Forward { path.direction } else { path.direction.reversed() };
        Self { entries: entries.going(direction), pending: None, heap_fetches: Unhashed(0) }
    }

    pub(super) fn turn(&mut self) {
        self.entries.turn();
    }

    pub(super) fn end(&mut self, cx: &mut Cx<'_>, path: &IndexPath) -> Run<()> {
        self.entries.end(cx, &path.index)
    }

    pub(super) fn next(
        &mut self,
        cx: &mut Cx<'_>,
        shape: &Shape,
        path: &IndexPath,
        snapshot: &Snapshot,
        row: &mut [Value],
    ) -> Run<Option<ScanTuple>> {
        let (table, index) = (&*shape.plan.table, &*path.index);
        let index_only = matches!(shape.plan.access, Access::IndexOnly(_));
        loop {
            let (entry, asks_map) = match self.pending {
                Some(pending) => pending,
                None => match self.entries.advance(cx, index)? {
                    Some(entry) => *self.pending.insert((entry, index_only)),
                    None => return Ok(None),
                },
            };
            if asks_map {
                cx.pause(Point::TestMap)?;
                self.pending = Some((entry, false)).filter(|_| !vm_all_visible(cx, table.file, entry.block));
            }
            let mut place = entry;
            if self.pending.is_none() {
                cx.mark(Mark::IndexOnlySkippedHeap);
            } else {
                cx.pause(Point::FetchTuple)?;
                visit_page(cx, PinRole::Page, table, entry.block, shape.caller)?;
                self.pending = None;
                cx.tally.add(Count::HeapFetches, index_only.into());
                self.heap_fetches.0 += 1;
                let reader = if index_only { Reader::PinnedScan } else { Reader::UnpinnedScan };
                let search = ChainSearch::of(index, reader)
                    .with_entry(cx.has_stale_entries.then(|| self.entries.tuple()));
                match heap_hot_search_buffer(cx, table, entry, search, |visibility, it| {
                    visibility.satisfies_mvcc(it, snapshot).then_some(())
                })? {
                    HotSearchResult::Version(tid, ()) if index_only => place = tid,
                    HotSearchResult::Version(tid, ()) => {
                        return Ok(Some(ScanTuple::Tuple(tid, shape.rechecks)));
                    }
                    HotSearchResult::AllDead => {
                        self.entries.note_dead();
                        continue;
                    }
                    HotSearchResult::Nothing => continue,
                }
            }
            for (datum, column) in self.entries.tuple().datums(&index.attributes).zip(&index.columns) {
                if let Some(position) = column.table_column().filter(|&it| shape.read_columns.contains(it)) {
                    row[position] = decode_inline(column.ty, &datum).unwrap_or_default();
                }
            }
            if shape.plan.outputs.has_forms {
                row[table.ctid_position()] = Value::Bytes(self.entries.tuple().bytes().into());
            }
            return Ok(Some(ScanTuple::Entry(Some(place))));
        }
    }
}
