//! An index page as text.

use heapsim_engine::Index;
use heapsim_page::{BlockNumber, BtreeFlags, IndexTuple, OffsetNumber, Page};
use heapsim_scenario::IndexMethod;

use super::{Schema, words};

/// How many of a posting list's TIDs go on one line.
const TIDS_PER_LINE: usize = 4;

fn link(block: Option<BlockNumber>) -> String {
    block.map_or("-".into(), |block| block.to_string())
}

pub(crate) fn key(schema: Schema<'_>, tuple: IndexTuple<'_>) -> String {
    format!("({})", schema.show(tuple.data(), |it| tuple.datums(it)))
}

fn pivot(schema: Schema<'_>, tuple: IndexTuple<'_>) -> String {
    tuple.heap_tids().fold(key(schema, tuple), |text, tid| format!("{text} {tid}"))
}

fn entry_lines(schema: Schema<'_>, page: &Page, offset: OffsetNumber, tuple: IndexTuple<'_>) -> Vec<String> {
    let killed = if page.is_killed(offset) { "killed " } else { "" };
    let tids: Vec<_> = tuple.heap_tids().map(|tid| tid.to_string()).collect();
    let mut lead = format!("{offset:>5}  {killed}{} ->", key(schema, tuple));
    let line =
        |tids: &[String]| format!("{} {}", std::mem::replace(&mut lead, " ".repeat(10)), tids.join(" "));
    tids.chunks(TIDS_PER_LINE).map(line).collect()
}

fn btree_heading(page: &Page) -> String {
    let opaque = page.btree_opaque();
    let has = |flag| opaque.flags.contains(flag);
    if has(BtreeFlags::META) {
        let meta = page.btree_meta();
        return format!("metapage, root {}, level {}", link(meta.root), meta.level);
    }
    let kind = words([
        (has(BtreeFlags::DELETED), "deleted"),
        (has(BtreeFlags::HALF_DEAD), "half-dead"),
        (has(BtreeFlags::ROOT), "root"),
        (has(BtreeFlags::LEAF), "leaf"),
        (!has(BtreeFlags::LEAF), &format!("level {}", opaque.level)),
    ]);
    let free = if has(BtreeFlags::DELETED) {
        String::new()
    } else {
        format!(", {} bytes free", page.exact_free_space())
    };
    format!("{kind}, prev {}, next {}{free}", link(opaque.prev), link(opaque.next))
}

/// What follows the page's name.
pub(crate) fn heading(index: &Index, page: &Page) -> String {
    match index.method {
        IndexMethod::Btree => btree_heading(page),
        method => format!("{} items of a logical {} index", page.max_offset(), method.name()),
    }
}

pub(crate) fn draw_btree(schema: Schema<'_>, page: &Page) -> Vec<String> {
    let (opaque, mut lines) = (page.btree_opaque(), vec![btree_heading(page)]);
    if opaque.flags.intersects(BtreeFlags::META | BtreeFlags::DELETED) {
        return lines;
    }
    for offset in page.offsets() {
        match page.index_tuple(offset) {
            None => lines.push(format!("{offset:>5}  damaged")),
            Some(tuple) if offset < opaque.first_data_offset() => {
                lines.push(format!("{offset:>5}  high key {}", pivot(schema, tuple)))
            }
            Some(tuple) if opaque.flags.contains(BtreeFlags::LEAF) => {
                lines.extend(entry_lines(schema, page, offset, tuple))
            }
            Some(tuple) => {
                lines.push(format!("{offset:>5}  {} -> block {}", pivot(schema, tuple), tuple.downlink()))
            }
        }
    }
    lines
}

/// The lines of an index page. The first continues the page's name.
pub(crate) fn draw(index: &Index, page: &Page) -> Vec<String> {
    if index.method == IndexMethod::Btree {
        return draw_btree(Schema::Index(index), page);
    }
    let mut lines = vec![heading(index, page)];
    for offset in page.offsets().filter(|_| !index.is_summarizing()) {
        lines.extend(
            page.index_tuple(offset)
                .into_iter()
                .flat_map(|tuple| entry_lines(Schema::Index(index), page, offset, tuple)),
        );
    }
    lines
}
