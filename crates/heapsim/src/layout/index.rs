//! An index page as text.

use heapsim_engine::Index;
use heapsim_page::{BlockNumber, BtreeFlags, IndexTuple, OffsetNumber, Page};
use heapsim_scenario::IndexMethod;

use super::{show_values, words};

/// How many of a posting list's TIDs go on one line.
const TIDS_PER_LINE: usize = 4;

fn link(block: Option<BlockNumber>) -> String {
    block.map_or("-".into(), |block| block.to_string())
}

fn key(index: &Index, tuple: IndexTuple<'_>) -> String {
    let types = index.stored_types.iter().copied().take(tuple.pivot_columns().unwrap_or(usize::MAX));
    format!("({})", show_values(types, tuple.datums(&index.attributes)))
}

fn pivot(index: &Index, tuple: IndexTuple<'_>) -> String {
    tuple.heap_tids().fold(key(index, tuple), |text, tid| format!("{text} {tid}"))
}

fn entry_lines(index: &Index, page: &Page, offset: OffsetNumber, tuple: IndexTuple<'_>) -> Vec<String> {
    let killed = if page.is_killed(offset) { "killed " } else { "" };
    let tids: Vec<_> = tuple.heap_tids().map(|tid| tid.to_string()).collect();
    let mut lead = format!("{offset:>5}  {killed}{} ->", key(index, tuple));
    let line =
        |tids: &[String]| format!("{} {}", std::mem::replace(&mut lead, " ".repeat(10)), tids.join(" "));
    tids.chunks(TIDS_PER_LINE).map(line).collect()
}

fn draw_btree(index: &Index, page: &Page) -> Vec<String> {
    let opaque = page.btree_opaque();
    let has = |flag| opaque.flags.contains(flag);
    if has(BtreeFlags::META) {
        let meta = page.btree_meta();
        return vec![format!("metapage, root {}, level {}", link(meta.root), meta.level)];
    }
    let kind = words([
        (has(BtreeFlags::DELETED), "deleted"),
        (has(BtreeFlags::HALF_DEAD), "half-dead"),
        (has(BtreeFlags::ROOT), "root"),
        (has(BtreeFlags::LEAF), "leaf"),
        (!has(BtreeFlags::LEAF), &format!("level {}", opaque.level)),
    ]);
    let mut lines = vec![format!("{kind}, prev {}, next {}", link(opaque.prev), link(opaque.next))];
    if has(BtreeFlags::DELETED) {
        return lines;
    }
    lines[0] += &format!(", {} bytes free", page.exact_free_space());
    for offset in page.offsets() {
        match page.index_tuple(offset) {
            None => lines.push(format!("{offset:>5}  damaged")),
            Some(tuple) if offset < opaque.first_data_offset() => {
                lines.push(format!("{offset:>5}  high key {}", pivot(index, tuple)))
            }
            Some(tuple) if has(BtreeFlags::LEAF) => lines.extend(entry_lines(index, page, offset, tuple)),
            Some(tuple) => {
                lines.push(format!("{offset:>5}  {} -> block {}", pivot(index, tuple), tuple.downlink()))
            }
        }
    }
    lines
}

/// The lines of an index page. The first continues the page's name.
pub(super) fn draw(index: &Index, page: &Page) -> Vec<String> {
    if index.method == IndexMethod::Btree {
        return draw_btree(index, page);
    }
    let mut lines = vec![format!("{} items of a logical {} index", page.max_offset(), index.method.name())];
    for offset in page.offsets().filter(|_| !index.is_summarizing()) {
        lines.extend(
            page.index_tuple(offset).into_iter().flat_map(|tuple| entry_lines(index, page, offset, tuple)),
        );
    }
    lines
}
