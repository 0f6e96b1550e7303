//! A page as the cells that the viewer draws. film.js has their types.

use std::collections::BTreeMap;

use heapsim_engine::Index;
use heapsim_page::{BlockNumber, ItemPointer, LinePointer, Page, VmBits};
use heapsim_scenario::IndexMethod;
use serde_json::{Value, json};

use crate::layout::{NEW_PAGE, Schema, heap, index};

/// A relation's number in one timeline, and a block.
pub(super) type Place = (usize, BlockNumber);

/// Values by the page that they are drawn on, and their name there.
pub(super) type Cells = BTreeMap<(Place, String), Value>;

const HEADER: &str = "header";

pub(super) fn of_heap(schema: Schema<'_>, place: Place, page: &Page, map: VmBits) -> Cells {
    let about = if page.is_new() {
        NEW_PAGE.into()
    } else {
        format!(
            "lower {}, upper {}, prune_xid {}, flags: {}",
            page.lower(),
            page.upper(),
            page.prune_xid(),
            heap::page_flags(page)
        )
    };
    let mut cells = Cells::from([((place, HEADER.into()), json!([about, heap::map_bits(map)]))]);
    for (offset, pointer) in page.line_pointers() {
        let line = match (pointer, page.heap_tuple_at(pointer)) {
            (LinePointer::Unused, _) => json!(["unused", 0, "unused"]),
            (LinePointer::Dead, _) => json!(["dead", 0, "dead"]),
            (LinePointer::Redirect(to), _) => json!(["redirect", to.0, format!("redirect to {to}")]),
            _ if let Some(stub) = page.stub(offset) => {
                json!(["redirect", stub.next.0, heap::stub_text(schema, stub)])
            }
            (_, Some(tuple)) => {
                let (header, tid) = (tuple.header(), ItemPointer::new(place.1, offset));
                let to = if header.ctid.block == tid.block && header.ctid != tid {
                    header.ctid.offset.0
                } else {
                    0
                };
                let [xmin, xmax, next, flags, row] = heap::tuple_cells(schema, tid, tuple);
                json!([
                    if header.is_hot_updated() { "chained" } else { "tuple" },
                    to,
                    xmin,
                    xmax,
                    next,
                    flags,
                    row
                ])
            }
            (_, None) => json!(["dead", 0, "damaged"]),
        };
        cells.insert((place, offset.to_string()), line);
    }
    cells
}

/// An index page's entries go on the pages of `table` that they name, if those are drawn.
pub(super) fn of_index(
    index: &Index,
    (place, is_drawn): (Place, bool),
    page: &Page,
    table: usize,
    draws: impl Fn(BlockNumber) -> bool,
) -> Cells {
    let (mut cells, is_btree) = (Cells::new(), index.method == IndexMethod::Btree);
    let has_entries = if is_btree { page.btree_opaque().is_live_leaf() } else { !index.is_summarizing() };
    let skipped = usize::from(is_btree && page.high_key().is_some());
    for offset in page.offsets().skip(skipped).filter(|_| has_entries) {
        let Some(tuple) = page.index_tuple(offset) else { continue };
        for tid in tuple.heap_tids().filter(|tid| draws(tid.block)) {
            let name = format!("{} {} {}", tid.offset, place.0, place.1);
            let entry = json!([index::key(Schema::Index(index), tuple), page.is_killed(offset)]);
            if let Value::Array(entries) = cells.entry(((table, tid.block), name)).or_insert(json!([])) {
                entries.push(entry);
            }
        }
    }
    if is_drawn || !cells.is_empty() {
        let about = if page.is_new() { NEW_PAGE.into() } else { index::heading(index, page) };
        cells.insert((place, HEADER.into()), json!([about, "none"]));
    }
    cells
}
